//! A command whose result a build file asks for while it is evaluated.

use crate::Action;
use crate::action::{assignments, command_line, quote};
use hone_graph::{Digest, KeyBuilder, Kind};
use serde::{Deserialize, Serialize};
use std::io::{self, Read};

const LARGEST_ANSWER: u64 = 16 << 20;
/// The statuses of a command that is killed from outside, and what tools say of that or of a lack of room.
/// A line of source that a compiler quotes has a bar or a quotation mark before such words.
const ACCIDENTS: &str = "^(137|143|152|153)$|^[^|\"]*(No space left on device|Disk quota exceeded|Cannot allocate memory\
    |out of memory|memory exhausted|Too many open files|(Killed|Terminated) signal\
    |unable to execute command: (Killed|Terminated)|terminated with signal (9|15) )";

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Probe {
    pub(crate) arguments: Vec<String>,
    pub(crate) variables: Vec<(String, String)>,
    pub(crate) input: String,
    pub(crate) directory: Option<String>,
    /// Stands, in its arguments and variables, for a directory of its own.
    pub(crate) scratch: Option<String>,
    pub(crate) is_opaque: bool,
    pub(crate) sees_all_variables: bool,
    /// Without a trace, it runs again when one of these changes; with none, or after a failure, in every build.
    pub(crate) witnesses: Vec<String>,
}

#[derive(Clone)]
pub struct Answer {
    pub(crate) status: i32,
    pub(crate) stdout: Vec<u8>,
    pub(crate) stderr: Vec<u8>,
}

impl Probe {
    /// Relative to the build directory.
    pub const DIRECTORY: &str = ".hone/probes";

    /// A failure is an answer like any other, so its command fails only by an accident.
    pub fn action(&self) -> Action {
        let stem = self.stem();
        let [stdout, stderr, status] = ["out", "err", "status"].map(|it| format!("{stem}.{it}"));
        let (input, scratch) = (format!("{stem}.in"), format!("{stem}.scratch"));
        let place = |text: &String| {
            self.scratch
                .as_ref()
                .map_or_else(|| text.clone(), |marker| text.replace(marker, &scratch))
        };
        let variables: Vec<_> =
            self.variables.iter().map(|it| (it.0.clone(), place(&it.1))).collect();
        let arguments: Vec<_> = self.arguments.iter().map(place).collect();
        let mut command = assignments(&variables) + &command_line(&arguments);
        if let Some(directory) = &self.directory {
            command = format!("(cd {} && {command})", quote(directory));
        }
        command = format!("{command} <{input} >{stdout} 2>{stderr}; echo $? >{status} || exit 1");
        if self.scratch.is_some() {
            command = format!("mkdir -p {scratch}; {command}; rm -rf {scratch}");
        }
        command += &format!(
            "; grep -qx 0 {status} || if grep -aqE {} {status} {stderr}; then echo {}; cat {stderr}; exit 1; fi",
            quote(ACCIDENTS),
            quote("it was killed, or ran out of space or memory, so it has no answer")
        );
        // What a check has missed may have been installed since, which only a trace would show.
        let has_failed = std::fs::read(&status).is_ok_and(|text| text != b"0\n");
        Action {
            outputs: vec![status, stdout, stderr],
            inputs: self.witnesses.clone(),
            command,
            category: Kind::PROBE.0.into(),
            description: format!("probe {}", self.arguments[0]),
            response_file: input,
            response_content: self.input.clone(),
            is_opaque: self.is_opaque,
            sees_all_variables: self.sees_all_variables,
            is_local: true,
            is_volatile: self.witnesses.is_empty() || has_failed,
            ..Action::default()
        }
    }

    /// Whether the files that its action needs are still there.
    pub fn can_run(&self) -> bool {
        self.witnesses.iter().all(|file| std::path::Path::new(file).exists())
    }

    /// Once its action is up to date, in the build directory.
    pub fn answer(&self) -> Result<Answer, String> {
        let stem = self.stem();
        let read = |suffix: &str| {
            let mut text = Vec::new();
            std::fs::File::open(format!("{stem}.{suffix}"))?
                .take(LARGEST_ANSWER + 1)
                .read_to_end(&mut text)?;
            match text.len() as u64 > LARGEST_ANSWER {
                true => Err(io::Error::other("it printed more than 16 MiB")),
                false => Ok(text),
            }
        };
        let answer = || {
            let status = String::from_utf8_lossy(&read("status")?)
                .trim()
                .parse()
                .map_err(io::Error::other)?;
            io::Result::Ok(Answer { status, stdout: read("out")?, stderr: read("err")? })
        };
        answer()
            .map_err(|error| format!("cannot read the result of {}: {error}", self.arguments[0]))
    }

    fn stem(&self) -> String {
        let name = Digest::of(&serde_json::to_vec(self).unwrap_or_default()).short();
        format!("{}/{name}", Self::DIRECTORY)
    }
}

impl Answer {
    pub fn digest(&self) -> Digest {
        KeyBuilder::new("answer")
            .with(self.status.to_le_bytes())
            .with(&self.stdout)
            .with(&self.stderr)
            .finish()
    }
}
