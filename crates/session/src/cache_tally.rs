//! What the store did for a build.

use bstr::ByteSlice;
use hone_base::path;
use hone_engine::{Event, EventSink, Outcome};
use hone_store::{Refusal, Statistics};

#[derive(Default)]
pub struct CacheTally {
    /// The counts that have yet to be added to the store's ledger.
    pub unsettled: Statistics,
    restored: usize,
    pure: usize,
    /// How many of the restored results came from the server.
    from_server: usize,
    /// How many actions and stages ran on workers.
    pub on_workers: usize,
    /// What a check has found, as a sentence for each output.
    pub differing: Vec<String>,
}

impl CacheTally {
    /// `None` if nothing was restored, or ran remotely.
    pub fn line(&self) -> Option<String> {
        let Self { restored, pure, from_server, on_workers, .. } = *self;
        let parts = [
            (restored, format!("restored {restored} of {pure} cacheable actions")),
            (from_server, format!("{from_server} of them from the remote cache")),
            (on_workers, format!("ran {on_workers} on remote workers")),
        ];
        let parts: Vec<_> = parts.into_iter().filter(|it| it.0 > 0).map(|it| it.1).collect();
        (!parts.is_empty()).then(|| parts.join(", "))
    }

    pub fn check_line(&self) -> String {
        match self.differing.len() {
            0 => format!("ran {} cacheable actions, and no result differs", self.pure),
            count => {
                format!("ran {} cacheable actions, and {count} of their outputs differ", self.pure)
            }
        }
    }
}

impl EventSink for CacheTally {
    fn on_event(&mut self, event: &Event<'_>) {
        let Event::Finished(finished) = event else { return };
        let account = finished.account;
        let earlier =
            |file: &Vec<u8>| format!("{} differs from its earlier result", file.as_bstr());
        self.differing.extend(account.differing.iter().map(earlier));
        let unlike_plain = account.precompilation.and_then(|it| it.unlike_plain.as_ref());
        self.differing.extend(unlike_plain.map(|file| {
            format!("{file} has other code, data or warnings than a plain compile gives")
        }));
        self.on_workers += usize::from(finished.outcome == Outcome::Remote);
        if finished.action.stage().is_some() || matches!(finished.outcome, Outcome::Failed { .. }) {
            return;
        }
        let is_restored = matches!(finished.outcome, Outcome::Restored | Outcome::RemoteRestored);
        self.from_server += usize::from(finished.outcome == Outcome::RemoteRestored);
        if let Some(reason) = account.uncacheable {
            let action = finished.action;
            let mut programs = hone_cc::programs_to_list(action.text().command, reason);
            // A command that does not make its outputs runs every time, listed or not.
            programs.retain(|_| action.output_paths().all(|it| path::from_bytes(it).exists()));
            self.unsettled.refuse(Refusal {
                reason: reason.into(),
                programs,
                count: 1,
                ms: finished.ms.into(),
                example: action.name().to_str_lossy().into_owned(),
            });
        } else if account.is_cacheable {
            self.pure += 1;
            self.restored += usize::from(is_restored);
            self.unsettled.restored += u64::from(is_restored);
            self.unsettled.missed += u64::from(!is_restored);
            self.unsettled.missed_by_place += u64::from(account.missed_by_place);
        }
    }
}
