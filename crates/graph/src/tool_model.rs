//! What a front end knows of the tools in a traced command, and that no tracer can see.

use crate::{Places, Precompiler, Query, Relocation, SecondKey};
use hone_base::{Time, TraceScope};
use std::sync::Arc;

/// The variable that holds the root of a worker's inputs, in [`InputScan::rooted_line`].
pub const WORKER_ROOT: &str = "HONE_WORKER_ROOT";

/// Why a command that [asks the date](Review::asks_date) is not kept, if it is not.
pub const EXPANDS_CLOCK: &str = "it expands __DATE__, __TIME__ or __TIMESTAMP__";

/// Called on worker threads. The defaults suit a command that needs no tracer.
pub trait ToolModel: Send + Sync {
    fn policy(&self) -> &CachePolicy;

    /// The command and its response file, less whatever differs between checkouts. Places are
    /// [anonymized](Places::anonymize).
    fn identify(&self, command: &[u8], _response: Option<&[u8]>) -> Vec<u8> {
        command.to_vec()
    }

    /// A path of the graph as the command spells it.
    fn spell(&self, path: &[u8]) -> Vec<u8> {
        path.to_vec()
    }

    /// Whether `line` reaches this file of the build directory by a full path that it has made itself.
    fn derives_full_path(&self, _line: &[u8], _file: &[u8]) -> bool {
        false
    }

    /// Judges a run that has succeeded.
    fn review(&self, _summary: &TraceSummary<'_>) -> Review {
        Review::default()
    }

    /// Whether a file belongs to a tool's own cache, and is neither an input nor an output.
    fn is_private(&self, _file: &[u8]) -> bool {
        false
    }

    /// Whether `program` opens `file` as one of the plugins that it loads whether or not it needs them.
    fn plugin(&self, _program: &[u8], _file: &[u8]) -> Option<Plugin> {
        None
    }

    /// What is known of one process of an observed command, from its words.
    fn process_traits(&self, _words: &[Vec<u8>]) -> ProcessTraits {
        ProcessTraits::default()
    }

    /// The file whose new content the command writes to `draft`, to replace it only if the two differ.
    fn drafted_in<'a>(&self, _draft: &'a [u8]) -> Option<&'a [u8]> {
        None
    }

    /// Whether the command leaves this output and its date alone if it has the right content already.
    fn spares(&self, _output: &[u8]) -> bool {
        false
    }

    /// Whether a call that a signal interrupts is sure to be made again, in a command that has
    /// started these programs, in this order.
    fn restarts_calls(&self, _programs: &[&[u8]]) -> bool {
        false
    }

    /// Whether another machine may learn this variable's value.
    fn is_public(&self, _variable: &[u8]) -> bool {
        false
    }

    /// Whether a file is where a user keeps settings of their own, which a result may then hold.
    fn is_personal(&self, _file: &[u8]) -> bool {
        false
    }

    /// Whether `line` makes nothing of its place, given that its result is [movable](Review::is_movable)
    /// and names no old place. `read` are its inputs. `run` gives the output of a line that succeeds.
    fn ignores_place(
        &self,
        _line: &[u8],
        _relocation: &Relocation,
        _read: &[&[u8]],
        _run: &dyn Fn(Vec<u8>) -> Option<Vec<u8>>,
    ) -> bool {
        false
    }

    /// For a command that [asks the date](Review::asks_date): whether it makes no use of the time of day.
    fn expands_only_date(&self, _line: &[u8], _run: &dyn Fn(Vec<u8>) -> Option<Vec<u8>>) -> bool {
        false
    }

    fn second_key(&self, _line: &[u8]) -> Option<Box<dyn SecondKey + '_>> {
        None
    }

    /// The error says why a command of the right kind is run as it stands.
    fn precompiler(&self, _line: &[u8]) -> Option<Result<Box<dyn Precompiler + '_>, String>> {
        None
    }

    fn relocate_depfile(&self, text: &[u8], _relocation: &Relocation) -> Vec<u8> {
        text.to_vec()
    }

    /// Whether the command may well write `file` beside its `outputs`. A result from another
    /// machine is believed no further.
    fn may_write(&self, _outputs: &[Vec<u8>], _file: &[u8]) -> bool {
        false
    }

    /// Whether a command that wants `file` is likely to want the like files of its directory too.
    fn is_read_in_groups(&self, _file: &[u8]) -> bool {
        false
    }

    /// A guess at what `line` will read, given that it reads the files `also`. The error completes
    /// "it ran here, because …", and is empty if that needs no saying.
    fn scan_inputs(&self, line: &[u8], _also: &[Vec<u8>]) -> Result<InputScan, String> {
        Ok(InputScan { line: line.to_vec(), portable_line: line.to_vec(), ..InputScan::default() })
    }
}

#[derive(Clone, Copy)]
pub struct Plugin {
    /// It and its libraries do nothing unless a file that the program handles has these bytes.
    pub mark: Option<&'static [u8]>,
}

#[derive(Clone, Copy, Default)]
pub struct ProcessTraits {
    /// It leaves the same, whatever was at the paths that it writes.
    pub overwrites_blindly: bool,
    /// It would remove a whole tree at each path that it looks at.
    pub removes_trees: bool,
    /// A call that one of its signals interrupts is made again.
    pub restarts_calls: bool,
    /// Random bytes that it reads may reach a result that is to be the same each time.
    pub minds_chance: bool,
    /// It looks at a file of this kind only to see that it is there.
    pub only_finds: Option<fn(&[u8]) -> bool>,
}

/// What to send with a command that is to run on another machine. A wrong guess costs only time.
#[derive(Default)]
pub struct InputScan {
    /// The command as it runs in the build directory, and as it runs in any other.
    pub line: Vec<u8>,
    pub portable_line: Vec<u8>,
    /// The same command for a worker that has this machine's paths under [`WORKER_ROOT`], and not `/`.
    pub rooted_line: Option<Vec<u8>>,
    pub files: Vec<Vec<u8>>,
    /// The command may look for anything in these.
    pub directories: Vec<Vec<u8>>,
    /// The names of the variables that it heeds.
    pub variables: Vec<Vec<u8>>,
    /// Its outputs will depend on the path of the build directory.
    pub needs_place: bool,
}

/// How a command is to be traced, and what its results may be used for.
#[derive(Default)]
pub struct CachePolicy {
    /// The trace is wanted even if the command fails.
    pub explains_failure: bool,
    pub scope: TraceScope,
    /// The command looks for a directory only in order to search it for names.
    pub only_searches: bool,
    /// The command may build on what its outputs held before, as an archiver does.
    pub updates_outputs: bool,
    /// The command may run a program that it has made. The review then finds it among those executed.
    pub runs_outputs: bool,
    /// Files by which the command would skip work that it has done before. They are removed before it runs.
    pub state: Vec<Vec<u8>>,
    /// The command makes each directory in this one that it looks for, unless it is there.
    pub output_tree: Option<Vec<u8>>,
    /// What the command writes to a file may depend on whether it was there.
    pub minds_existing_files: bool,
    /// Its first output is read only by later actions, and so may stay on a server.
    pub is_intermediate: bool,
    /// Its output is of no use without its inputs, as a thin archive is.
    pub refers_to_inputs: bool,
    /// It has a [`Precompiler`], whose parts a worker would lack.
    pub is_precompiled: bool,
    /// The root of the sources, if the command is spelled so as not to name it.
    pub checkout: Option<Vec<u8>>,
    /// All that the command may name, if it is spelled as it was written.
    pub places: Arc<Places>,
    /// The directory of stages' files, which are made again whenever they are needed.
    pub scratch: Vec<u8>,
}

/// What the tracer saw of a command that succeeded.
#[derive(Default)]
pub struct TraceSummary<'a> {
    pub executed: Vec<&'a [u8]>,
    /// Every other path that it opened, or tried to.
    pub opened: Vec<&'a [u8]>,
    pub written: Vec<&'a [u8]>,
    pub printed: bool,
    /// A time before it started.
    pub began: Time,
    /// The places that the command names.
    pub places: Places,
    /// Only for an observed command, which need not have succeeded.
    pub transcript: Option<&'a hone_base::Transcript>,
    /// Its result may go to a server.
    pub may_be_shared: bool,
}

#[derive(Default)]
pub struct Review {
    pub uncacheable: Option<Uncacheable>,
    /// What it depends on that no tracer sees.
    pub queries: Vec<Query>,
    /// Its outputs hold the date of each file that it read and for which this is true.
    pub records_date: Option<fn(&[u8]) -> bool>,
    /// It has read the clock, perhaps only for the date. It can be kept for the day if an output has that,
    /// as `__DATE__` spells it, and [`ToolModel::expands_only_date`] holds.
    pub asks_date: bool,
    /// Whether it may care if two files with this content are one.
    pub minds_sameness: Option<fn(&[u8]) -> bool>,
    /// The directories that it listed have no bearing on its outputs.
    pub lists_idly: bool,
    /// A place can reach its outputs only as a copy, or in ways that [`ToolModel::ignores_place`] finds.
    pub is_movable: bool,
    /// Its line shows all that it does, so the [`SecondKey`] may lead to its result.
    pub is_as_it_seems: bool,
}

/// Why a result cannot be kept. Each text completes "it is not cached, because …".
#[derive(Clone, Debug)]
pub enum Uncacheable {
    /// All that it read is known, and still counts towards running it again.
    Unrepeatable(String),
    /// It may have read or written anything, so only its programs count.
    Opaque(String),
}

impl Uncacheable {
    pub fn text(&self) -> &str {
        let (Self::Unrepeatable(text) | Self::Opaque(text)) = self;
        text
    }
}
