//! Why an action must run. The wording is that of `ninja -d explain` wherever Ninja has the reason.

use bstr::ByteSlice;
use foldhash::HashSet;
use hone_graph::{FileId, Graph, Time};

#[derive(Clone, Debug)]
pub enum Reason {
    InputDirty(FileId),
    InputMissing(FileId),
    /// A source's content changed, although its date does not say so.
    InputReplaced(FileId),
    OutputMissing(FileId),
    PhonyMissing(FileId),
    OutputOlder {
        output: FileId,
        time: Time,
        input: FileId,
        input_time: Time,
    },
    RecordOlder {
        output: FileId,
        time: Time,
        input: FileId,
        input_time: Time,
    },
    CommandChanged(FileId),
    NeverRan(FileId),
    Unfinished(FileId),
    DiscoveredMissing(FileId),
    DiscoveredOutdated {
        output: FileId,
        recorded: Time,
        time: Time,
    },
    DiscoveredCycle(FileId),
    Depfile(String),
    DeclaresOthers(FileId),
    /// Something that a traced action found out is no longer so.
    FactsChanged(FileId),
    Checking,
    Volatile,
}

impl Reason {
    pub fn describe(&self, graph: &Graph) -> String {
        let name = |file: &FileId| graph.path(*file).as_bstr();
        match self {
            Self::InputDirty(input) => format!("{} is dirty", name(input)),
            Self::InputMissing(input) => format!("{} has no in-edge and is missing", name(input)),
            Self::InputReplaced(input) => {
                format!("the content of {} changed after it was read", name(input))
            }
            Self::OutputMissing(output) => format!("output {} doesn't exist", name(output)),
            Self::PhonyMissing(output) => {
                format!("output {} of phony edge with no inputs doesn't exist", name(output))
            }
            Self::OutputOlder { output, time, input, input_time } => {
                format!(
                    "output {} older than most recent input {} ({time} vs {input_time})",
                    name(output),
                    name(input)
                )
            }
            Self::RecordOlder { output, time, input, input_time } => format!(
                "recorded mtime of {} older than most recent input {} ({time} vs {input_time})",
                name(output),
                name(input)
            ),
            Self::CommandChanged(output) => format!("command line changed for {}", name(output)),
            Self::NeverRan(output) => format!("command line not found in log for {}", name(output)),
            Self::Unfinished(output) => {
                format!("the last command for {} did not succeed", name(output))
            }
            Self::DiscoveredMissing(output) => format!("deps for '{}' are missing", name(output)),
            Self::DiscoveredOutdated { output, recorded, time } => {
                format!(
                    "stored deps info out of date for '{}' ({recorded} vs {time})",
                    name(output)
                )
            }
            Self::DiscoveredCycle(output) => {
                format!("stored deps for '{}' would form a cycle", name(output))
            }
            Self::Depfile(reason) => reason.clone(),
            Self::DeclaresOthers(output) => {
                format!("the inputs or outputs declared for {} changed", name(output))
            }
            Self::FactsChanged(output) => {
                format!("something that {} was made from changed", name(output))
            }
            Self::Volatile => "hone cannot tell what it depends on".into(),
            Self::Checking => "a check was asked for".into(),
        }
    }
}

/// The words that a command has gained and lost. `None` if it is the same.
pub fn command_difference(old: &[u8], new: &[u8]) -> Option<String> {
    const MOST_WORDS: usize = 12;
    let only_in = |verb: &str, one: &[u8], other: &[u8]| {
        let is_gap = |c: char| c.is_whitespace() || c == '\0';
        let other: HashSet<_> = other.fields_with(is_gap).collect();
        let words: Vec<_> = one.fields_with(is_gap).filter(|word| !other.contains(word)).collect();
        let more = if words.len() > MOST_WORDS { " …" } else { "" };
        let shown = words[..words.len().min(MOST_WORDS)].join(&b' ');
        (!words.is_empty()).then(|| format!("{verb} {}{more}", shown.as_bstr()))
    };
    let changes: Vec<_> =
        [only_in("gained", new, old), only_in("lost", old, new)].into_iter().flatten().collect();
    (old != new).then(|| match changes[..] {
        [] => "the command has the same words in another order or number".into(),
        _ => format!("the command {}", changes.join(" and ")),
    })
}
