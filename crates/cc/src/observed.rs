//! What hone knows of tests, configure steps and their checks, and that no tracer can see.

mod configuring;
mod input_scan;
mod variables;

pub use configuring::has_only_plain_options;

use crate::word_list::is_one_of;
use bstr::ByteSlice;
use hone_base::{Environment, Transcript, is_temporary, path};
use hone_graph::{
    CachePolicy, InputScan, ProcessTraits, Query, QueryKind, Review, ToolModel, TraceSummary,
    Uncacheable,
};

/// Variables that say how to build or run, and hold no secret.
const PUBLIC: &str = "CC CXX CFLAGS CXXFLAGS CPPFLAGS LDFLAGS CI TERM TMPDIR USER LOGNAME SHELL \
    ASAN_OPTIONS UBSAN_OPTIONS MSAN_OPTIONS TSAN_OPTIONS LSAN_OPTIONS CCACHE_DISABLE NINJA \
    CTEST_INTERACTIVE_DEBUG_MODE CMAKE_CONFIG_TYPE MESON_TEST_ITERATION";

#[derive(Clone, Copy, PartialEq)]
pub enum Step {
    Test,
    Configure,
    /// One trial compile of a configure step. Its failure is an answer like any other.
    Check,
}

pub struct ObservedModel {
    pub step: Step,
    /// All that decides the result besides the command, its variables and its files.
    pub identity: Vec<u8>,
    pub words: Vec<Vec<u8>>,
    /// With the command's own variables.
    pub environment: Environment,
    /// The variables whose values are a part of `identity`.
    pub defined: Vec<Vec<u8>>,
    /// hone's own programs and directories, by their real paths.
    pub private: Vec<Vec<u8>>,
    /// The name of this machine.
    pub host: Vec<u8>,
    pub policy: CachePolicy,
}

impl ObservedModel {
    /// Whether its command or its definition has the value of one of the user's variables that
    /// may be secret. A short value is there by chance, and a path is no secret.
    pub fn quotes_secret_of(&self, users: &Environment) -> bool {
        let defined = self.defined.iter().filter_map(|it| self.environment.variable(it));
        let texts: Vec<_> = self.words.iter().map(Vec::as_slice).chain(defined).collect();
        let may_be_secret = |(name, value): &(&Vec<u8>, &Vec<u8>)| {
            value.len() >= 8 && !value.starts_with(b"/") && !is_public_everywhere(name)
        };
        let mut secrets = users.variables.iter().filter(may_be_secret);
        secrets.any(|(_, value)| texts.iter().any(|it| it.contains_str(value)))
    }
}

/// Whether it is a file, or is soon to be made, and so is no secret that happens to start with a slash.
fn is_known_path(value: &[u8]) -> bool {
    let mut near = path::from_bytes(value).ancestors().take(3);
    value.starts_with(b"/") && near.any(|it| it.parent().is_some() && it.exists())
}

fn is_public_everywhere(variable: &[u8]) -> bool {
    crate::is_known_variable(variable)
        || is_one_of(variable, PUBLIC)
        || is_one_of(variable, variables::OF_THE_SYSTEM)
}

impl ToolModel for ObservedModel {
    fn policy(&self) -> &CachePolicy {
        &self.policy
    }

    fn identify(&self, command: &[u8], _response: Option<&[u8]>) -> Vec<u8> {
        [command, &self.identity].join(&b' ')
    }

    fn review(&self, summary: &TraceSummary<'_>) -> Review {
        let no_transcript = Transcript::default();
        let transcript = summary.transcript.unwrap_or(&no_transcript);
        let mut review = Review { queries: variables::queries(self, summary), ..Review::default() };
        // A program may choose its code by the processor, and a compiler may be asked about it.
        review.queries.push(Query::new(QueryKind::Processor, ""));
        let fault = match self.step {
            Step::Test => None,
            Step::Check => {
                configuring::accident_in(&transcript.text())
                    .or((transcript.status >= 126)
                        .then(|| "it was killed, or could not be run".into()))
            }
            Step::Configure => configuring::review(self, summary, transcript, &mut review.queries),
        };
        Review { uncacheable: fault.map(Uncacheable::Unrepeatable), ..review }
    }

    /// Python's compiled modules stand for their sources, which it looks at.
    fn is_private(&self, file: &[u8]) -> bool {
        let name = path::split(file).1;
        let is_state = || {
            name.starts_with(b".ninja_")
                || name == b"hone.toml"
                // It has random names, and only hone reads it.
                || (self.step == Step::Check && name == b"CMakeCache.txt")
                || is_temporary(path::from_bytes(file))
                || self.private.iter().any(|it| path::within(file, it).is_some())
        };
        name == b"__pycache__"
            || file.contains_str("/__pycache__/")
            || (self.step != Step::Test && is_state())
    }

    fn process_traits(&self, words: &[Vec<u8>]) -> ProcessTraits {
        let [program, arguments @ ..] = words else { return ProcessTraits::default() };
        let has_flag = |letters: &str| {
            let mut flags = arguments.iter().filter_map(|it| it.strip_prefix(b"-"));
            flags.any(|it| it.iter().any(|letter| letters.as_bytes().contains(letter)))
        };
        let name = path::split(program).1;
        let (overwrites_blindly, removes_trees) = match (name, arguments) {
            (b"as" | b"ld" | b"ld.lld" | b"collect2", _) => (true, false),
            (b"cmake", [mode, command, ..]) if mode == b"-E" => match &command[..] {
                b"rm" => (has_flag("f"), has_flag("rR")),
                b"remove_directory" => (true, true),
                command => (is_one_of(command, "copy make_directory remove"), false),
            },
            _ if arguments.iter().any(|it| it.starts_with(b"--")) => (false, false),
            (b"rm", _) => (has_flag("f"), has_flag("rR")),
            (b"ln", _) => (has_flag("f"), false),
            (b"mkdir", _) => (has_flag("p"), false),
            (b"cp" | b"mv", _) => (!has_flag("nuibrRa"), false),
            _ => (false, false),
        };
        let restarts_calls = is_one_of(name, "cmake ctest bash make gmake hone-ninja");
        // These draw names for temporary files.
        let draws_names = is_one_of(name, "cmake ctest git meson mktemp")
            || variables::is_compilers(name)
            || name.starts_with(b"python")
            // Perl seeds its hashes at every start. Its scripts are read later.
            || (name.starts_with(b"perl") && !arguments.iter().any(|it| configuring::is_unsteady_perl(it)));
        let minds_chance = self.step == Step::Configure && !draws_names;
        let is_generator =
            name == b"cmake" || words.iter().take(2).any(|it| path::split(it).1 == b"meson");
        let only_finds =
            (self.step == Step::Configure && is_generator).then_some(configuring::is_code as _);
        ProcessTraits {
            overwrites_blindly,
            removes_trees,
            restarts_calls,
            minds_chance,
            only_finds,
        }
    }

    fn is_public(&self, variable: &[u8]) -> bool {
        let is_plain = |value: &[u8]| {
            is_one_of(value.to_ascii_lowercase().as_slice(), "0 1 on off true false yes no")
                || value.split_str(":").next().is_some_and(is_known_path)
        };
        is_public_everywhere(variable)
            || self.environment.variable(variable).is_some_and(is_plain)
            || self.defined.iter().any(|it| it == variable)
    }

    fn is_personal(&self, file: &[u8]) -> bool {
        is_one_of(path::split(file).1, "CMakeUserPresets.json .env .netrc")
    }

    /// A test that reads one file of its data tends to read the others.
    fn is_read_in_groups(&self, file: &[u8]) -> bool {
        !path::split(file).1.contains_str(".so")
            && !hone_base::is_installed(file)
            && is_small_data(file)
    }

    fn scan_inputs(&self, _line: &[u8], _also: &[Vec<u8>]) -> Result<InputScan, String> {
        Ok(input_scan::scan(self))
    }

    fn may_write(&self, _outputs: &[Vec<u8>], file: &[u8]) -> bool {
        !file.split_str("/").any(|part| part == b".git" || part == b"hone.toml")
    }
}

fn is_small_data(file: &[u8]) -> bool {
    use std::os::unix::fs::MetadataExt;
    let metadata = path::from_bytes(file).metadata();
    metadata.is_ok_and(|it| it.is_file() && it.mode() & 0o100 == 0 && it.len() < 1 << 20)
}
