//! What a front end says of a command that may be pure, before it runs and once it has been traced.

use crate::{Places, Probe, Relocation, Time};
use serde::{Deserialize, Serialize};
use std::ffi::OsString;
use std::sync::Arc;

/// The variable that holds the root of a worker's inputs, in [`Forecast::rooted_line`].
pub const WORKER_ROOT: &str = "HONE_WORKER_ROOT";

/// Called on worker threads.
pub trait Purity: Send + Sync {
    fn terms(&self) -> &Terms;

    /// The command and its response file, less whatever differs between checkouts. Places are
    /// [anonymized](Places::anonymize).
    fn identify(&self, command: &[u8], response: Option<&[u8]>) -> Vec<u8>;

    /// A path of the graph as the command spells it.
    fn spell(&self, path: &[u8]) -> Vec<u8>;

    /// Whether `line` reaches this file of the build directory by a full path that it has made itself.
    fn derives_full_path(&self, line: &[u8], file: &[u8]) -> bool;

    fn review(&self, evidence: &Evidence<'_>) -> Review;

    /// Whether a file belongs to a tool's own cache, and is neither an input nor an output.
    fn is_private(&self, file: &[u8]) -> bool;

    /// Whether another machine may learn this variable's value.
    fn is_public(&self, variable: &[u8]) -> bool;

    /// Whether `line` makes nothing of its place, given that its result is [movable](Review::is_movable)
    /// and names no old place. `read` are its inputs. `run` gives the output of a line that succeeds.
    fn ignores_place(
        &self,
        line: &[u8],
        relocation: &Relocation,
        read: &[&[u8]],
        run: &dyn Fn(Vec<u8>) -> Option<Vec<u8>>,
    ) -> bool;

    fn relocate_depfile(&self, text: &[u8], relocation: &Relocation) -> Vec<u8>;

    /// Whether the command may well write `file` beside its `outputs`. A result from another
    /// machine is believed no further.
    fn may_write(&self, outputs: &[Vec<u8>], file: &[u8]) -> bool;

    /// A guess at what `line` will read, given that it reads the files `also`. The error completes
    /// "it ran here, because …", and is empty if that needs no saying.
    fn forecast(&self, line: &[u8], also: &[Vec<u8>]) -> Result<Forecast, String>;
}

/// What to give a command that is to run on another machine. A wrong guess costs only time.
#[derive(Default)]
pub struct Forecast {
    /// The command as it runs in the build directory, and as it runs in any other.
    pub line: Vec<u8>,
    pub portable_line: Vec<u8>,
    /// The same command for a worker that has this machine's paths under [`WORKER_ROOT`], and not `/`.
    pub rooted_line: Option<Vec<u8>>,
    pub files: Vec<Vec<u8>>,
    /// It may look for anything in these.
    pub directories: Vec<Vec<u8>>,
    /// The names of those that it heeds.
    pub variables: Vec<&'static str>,
    /// Its outputs will depend on the path of the build directory.
    pub needs_place: bool,
}

/// Which of a command's calls are worth the cost of tracing.
#[derive(Clone, Copy, Debug, Default, PartialEq, PartialOrd, Serialize, Deserialize)]
pub enum Scope {
    /// Those that open or look for files. Compilers read links by the thousand.
    #[default]
    Files,
    /// Also `readlink`: the command may resolve a link, and open only what it leads to.
    Links,
    /// Also `getrandom` and every form of `stat`: it may care about links, modes or anything else.
    All,
}

#[derive(Default)]
pub struct Terms {
    /// Added to the command's environment.
    pub variables: Vec<(OsString, OsString)>,
    /// What it was traced to read is wanted even if it fails.
    pub explains_failure: bool,
    pub scope: Scope,
    /// The command looks for a directory only in order to search it for names.
    pub only_searches: bool,
    /// The command may build on what its outputs held before, as an archiver does.
    pub updates_outputs: bool,
    /// What the command writes to a file may depend on whether it was there.
    pub minds_existing_files: bool,
    /// Its first output is read only by later actions, and so may stay on a server.
    pub is_intermediate: bool,
    /// Its output is of no use without its inputs, as a thin archive is.
    pub refers_to_inputs: bool,
    /// The root of the sources, if the command is spelled so as not to name it.
    pub checkout: Option<Vec<u8>>,
    /// All that the command may name, if it is spelled as it was written.
    pub places: Arc<Places>,
    /// The directory of stages' files, which are made again whenever they are needed.
    pub scratch: Vec<u8>,
}

/// What the tracer saw of a command that succeeded.
#[derive(Default)]
pub struct Evidence<'a> {
    pub executed: Vec<&'a [u8]>,
    /// Every other path that it opened, or tried to.
    pub opened: Vec<&'a [u8]>,
    pub written: Vec<&'a [u8]>,
    pub printed: bool,
    /// A time before it started.
    pub began: Time,
    /// The places that the command names.
    pub places: Places,
}

#[derive(Default)]
pub struct Review {
    pub objection: Option<Objection>,
    /// What it depends on that no tracer sees.
    pub probes: Vec<Probe>,
    /// Its outputs hold the date of each file that it read and for which this is true.
    pub records_date: Option<fn(&[u8]) -> bool>,
    /// Whether it may care if two files with this content are one.
    pub minds_sameness: Option<fn(&[u8]) -> bool>,
    /// The directories that it listed have no bearing on its outputs.
    pub lists_idly: bool,
    /// A place can reach its outputs only as a copy, or in ways that [`Purity::ignores_place`] finds.
    pub is_movable: bool,
}

/// Why a result cannot be kept. Each text completes "it is not cached, because …".
#[derive(Clone, Debug)]
pub enum Objection {
    /// All that it read is known, and still counts towards running it again.
    Unrepeatable(String),
    /// It may have read or written anything, so only its programs count.
    Opaque(String),
}

impl Objection {
    pub fn text(&self) -> &str {
        let (Self::Unrepeatable(text) | Self::Opaque(text)) = self;
        text
    }
}

pub enum Assessment {
    MayBePure(Arc<dyn Purity>),
    /// With the reason, unless nobody would expect it to be cached.
    Opaque(Option<String>),
}

/// What the engine can do with a command that may be pure.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Means {
    Nothing,
    Tracer,
    TracerAndStore,
}
