//! The ways in which a build can stop. The wording is Ninja's, which scripts look for.

#[derive(Debug, thiserror::Error)]
pub enum BuildError {
    /// Commands failed, and their events have said how.
    #[error("{summary}")]
    Failed { code: i32, summary: &'static str },
    #[error("interrupted by user")]
    Interrupted,
    /// The graph's recipes did not match their checksum. Load the graph from its source again.
    #[error("the snapshot of the graph is damaged")]
    DamagedSnapshot,
    /// The outputs that could not be fetched are now missing. Plan the build again.
    #[error("outputs that had stayed on the remote server cannot be fetched")]
    LostOutputs,
    /// In the mode in which a failure of the server is an error.
    #[error("{0}")]
    Remote(String),
    /// A fault of the build's description or of the machine.
    #[error("{0}")]
    Other(String),
}

impl BuildError {
    pub fn exit_code(&self) -> i32 {
        match self {
            Self::Failed { code, .. } => *code,
            Self::Interrupted => hone_exec::Exit::INTERRUPTED,
            Self::DamagedSnapshot | Self::LostOutputs | Self::Remote(_) | Self::Other(_) => 1,
        }
    }

    pub(crate) fn journal(error: std::io::Error) -> Self {
        Self::Other(format!("cannot write the journal: {error}"))
    }
}

impl From<String> for BuildError {
    fn from(message: String) -> Self {
        Self::Other(message)
    }
}
