//! Why an action must run. The wording is that of `ninja -d explain` wherever Ninja has the reason.

use bstr::ByteSlice;
use hone_base::Time;
use hone_graph::{FileId, Graph};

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
                let (output, input) = (name(output), name(input));
                format!(
                    "output {output} older than most recent input {input} ({time} vs {input_time})"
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
                let output = name(output);
                format!("stored deps info out of date for '{output}' ({recorded} vs {time})")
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
