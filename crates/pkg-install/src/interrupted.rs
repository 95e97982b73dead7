//! The error of an installation that has been stopped.

use hone_base::Cancel;

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Interrupted(pub(crate) String);

impl Interrupted {
    /// `step` is such as "unpacking".
    pub(crate) fn check(stop: &Cancel, step: &str) -> Result<(), Self> {
        if stop.is_cancelled() { Err(Self(format!("{step} was interrupted"))) } else { Ok(()) }
    }
}
