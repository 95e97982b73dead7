//! How much code generation a build's ThinLTO links were spared.

use hone_engine::{Event, Outcome, Sink};
use hone_graph::Kind;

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

impl Sink for LtoSummary {
    fn hear(&mut self, event: &Event<'_>) {
        if let Event::Finished(finished) = event
            && finished.kind == Kind::LTO_CODEGEN
        {
            self.generated +=
                usize::from(matches!(finished.outcome, Outcome::Ran | Outcome::Remote));
            self.reused += usize::from(matches!(
                finished.outcome,
                Outcome::Restored | Outcome::RemoteRestored | Outcome::UpToDate
            ));
        }
    }
}
