//! What the store did for a build.

use bstr::ByteSlice;
use hone_engine::{Event, Outcome, Sink};
use hone_store::Statistics;

#[derive(Default)]
pub struct CacheTally {
    /// What the store has yet to be told.
    pub unsettled: Statistics,
    restored: usize,
    pure: usize,
    /// The outputs that a check found to differ.
    pub differing: Vec<String>,
}

impl CacheTally {
    /// `None` if nothing was restored.
    pub fn line(&self) -> Option<String> {
        let Self { restored, pure, .. } = self;
        (*restored > 0).then(|| format!("restored {restored} of {pure} cacheable actions"))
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

impl Sink for CacheTally {
    fn hear(&mut self, event: &Event<'_>) {
        let Event::Finished(finished) = event else { return };
        let account = finished.account;
        self.differing
            .extend(account.differing.iter().map(|file| file.to_str_lossy().into_owned()));
        if finished.action.stage().is_some() || matches!(finished.outcome, Outcome::Failed { .. }) {
            return;
        }
        let is_restored = finished.outcome == Outcome::Restored;
        if let Some(reason) = account.objection {
            self.unsettled.refuse(reason, 1, || finished.action.name().to_str_lossy().into_owned());
        } else if account.is_pure {
            self.pure += 1;
            self.restored += usize::from(is_restored);
            self.unsettled.restored += u64::from(is_restored);
            self.unsettled.missed += u64::from(!is_restored);
        }
    }
}
