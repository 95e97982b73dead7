//! The ways in which a build can stop. The wording is Ninja's, which scripts look for.

use hone_base::Error;

#[derive(Debug, thiserror::Error)]
pub enum BuildError {
    /// Commands failed, and their events have said how.
    #[error("{summary}")]
    Failed { code: i32, summary: &'static str },
    #[error("interrupted by user")]
    Interrupted,
    /// The graph's texts did not match their checksum. Load the graph from its source again.
    #[error("the snapshot of the graph is damaged")]
    DamagedSnapshot,
    /// The deferred outputs that could not be downloaded are now missing. Plan the build again.
    #[error("outputs that had stayed on the remote server cannot be fetched")]
    LostOutputs,
    /// In the mode in which a failure of the server is an error.
    #[error(transparent)]
    Remote(Error),
    #[error(transparent)]
    Other(#[from] Error),
}

impl BuildError {
    pub fn exit_code(&self) -> i32 {
        match self {
            Self::Failed { code, .. } => *code,
            Self::Interrupted => hone_os::Exit::INTERRUPTED,
            _ => 1,
        }
    }
}

pub(crate) fn journal_error(error: std::io::Error) -> Error {
    Error::machine(format_args!("cannot write the journal: {error}"))
}
