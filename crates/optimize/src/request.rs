//! What an optimisation is asked to do, and what it needs of the program that runs it.

use crate::{Layout, Tuning};
use anyhow::Result;
use hone_graph::FactSource;
use hone_project::Configuration;
use serde::{Deserialize, Serialize};
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Stage {
    Lto,
    Pgo,
    CsPgo,
    Bolt,
    Allocator,
    StaticCxx,
}

impl Stage {
    pub const ALL: [Self; 6] =
        [Self::Lto, Self::Pgo, Self::CsPgo, Self::Bolt, Self::Allocator, Self::StaticCxx];

    pub fn name(self) -> &'static str {
        match self {
            Self::Lto => "lto",
            Self::Pgo => "pgo",
            Self::CsPgo => "cs-pgo",
            Self::Bolt => "bolt",
            Self::Allocator => "allocator",
            Self::StaticCxx => "static-cxx",
        }
    }

    pub fn needs_profile(self) -> bool {
        matches!(self, Self::Pgo | Self::CsPgo | Self::Bolt)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Timing {
    /// All variants at once on one core, by CPU time. They then share every disturbance.
    Together,
    /// One after another, by the clock.
    InTurn,
    /// One after another, by CPU time, which leaves out any waiting for a core.
    InTurnByCpu,
}

/// What is run with a variant.
#[derive(Clone)]
pub enum Work {
    /// A line for the shell, in which `{}` is the program.
    Line(String),
    /// The project's tests, which this `hone` runs.
    Tests(PathBuf),
}

/// All paths are absolute.
pub struct Request {
    pub target: String,
    pub source: PathBuf,
    /// Holds a build directory for each variant, and all that is remembered.
    pub directory: PathBuf,
    pub output: PathBuf,
    pub profile: PathBuf,
    pub train: Vec<Work>,
    pub recording: Option<PathBuf>,
    /// If empty, the training work is measured.
    pub measure: Vec<Work>,
    /// Commands that verify a variant. If there are any, only their output is compared.
    pub check: Vec<Work>,
    pub compares_output: bool,
    pub stages: Vec<Stage>,
    /// The stage whose variant is delivered unless it is wrong or slower.
    pub preferred: Option<Stage>,
    /// For this and `timing`, `None` lets hone choose.
    pub rounds: Option<usize>,
    pub timing: Option<Timing>,
    pub limit: Option<Duration>,
    /// Runs every command again, whatever is remembered.
    pub is_fresh: bool,
    /// Whether commands are independent of where the checkout is.
    pub is_portable: bool,
    pub can_trace: bool,
    /// For the directory in which the commands run.
    pub facts: Arc<dyn FactSource>,
}

impl Request {
    /// The tuning that every variant starts from.
    pub(crate) fn plain_tuning(&self) -> Tuning {
        Tuning::new(crate::file_names::FileNames::for_new_profile(self.is_portable))
    }
}

/// A build directory in which the target is up to date.
#[derive(Clone)]
pub struct Built {
    pub directory: PathBuf,
    pub configuration: Configuration,
    pub layout: Layout,
    /// All that was linked, which may include tests and plug-ins.
    pub linked: Vec<PathBuf>,
}

impl Built {
    pub fn program(&self) -> PathBuf {
        self.directory.join(&self.layout.program)
    }
}

pub trait Host {
    /// Builds the target as the baseline is configured, with ThinLTO if `thin`. The error is
    /// [`Interrupted`] if the user has stopped the build.
    fn build(&mut self, directory: &Path, thin: bool, tuning: &Tuning) -> Result<Built>;

    fn inform(&mut self, message: &str);

    fn warn(&mut self, message: &str);
}

#[derive(Debug)]
pub struct Interrupted;

impl fmt::Display for Interrupted {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("interrupted; the same command goes on from here")
    }
}

impl std::error::Error for Interrupted {}
