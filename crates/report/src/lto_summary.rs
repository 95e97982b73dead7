//! How much code generation a build's ThinLTO links were spared.

use hone_engine::{Event, EventSink, Outcome};

#[derive(Default)]
pub struct LtoSummary {
    generated: usize,
    reused: usize,
}

impl LtoSummary {
    /// `None` if no link was staged.
    pub fn line(&self) -> Option<String> {
        let (total, Self { generated, reused }) = (self.generated + self.reused, self);
        let modules = if total == 1 { "module" } else { "modules" };
        (total > 0).then(|| {
            format!(
                "ThinLTO generated code for {generated} of {total} {modules} and reused {reused}"
            )
        })
    }
}

impl EventSink for LtoSummary {
    fn on_event(&mut self, event: &Event<'_>) {
        if let Event::Finished(finished) = event
            && finished.kind == hone_lto::kind::CODEGEN
        {
            match finished.outcome {
                Outcome::Ran | Outcome::Remote => self.generated += 1,
                Outcome::Restored | Outcome::RemoteRestored | Outcome::UpToDate => self.reused += 1,
                _ => {}
            }
        }
    }
}
