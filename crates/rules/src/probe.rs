//! A command whose result a build file asks for while it is evaluated.

use crate::Action;
use crate::action::{assignments, command_line, quote};
use hone_base::{Digest, KeyBuilder, layout};
use hone_graph::Kind;
use serde::{Deserialize, Serialize};
use std::io::{self, Read};

const MAX_ANSWER_BYTES: u64 = 16 << 20;
/// Matches the status or the message of a command that was killed or ran out of a resource. The prefix
/// skips source lines that a compiler quotes, which have a bar or a quotation mark.
const TRANSIENT_FAILURES: &str = "^(137|143|152|153)$|^[^|\"]*(No space left on device|Disk quota exceeded|Cannot allocate memory\
    |out of memory|memory exhausted|Too many open files|(Killed|Terminated) signal\
    |unable to execute command: (Killed|Terminated)|terminated with signal (9|15) )";

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Probe {
    pub(crate) arguments: Vec<String>,
    pub(crate) variables: Vec<(String, String)>,
    pub(crate) input: String,
    pub(crate) directory: Option<String>,
    /// Text that is replaced, in the arguments and variables, by a temporary directory.
    pub(crate) scratch: Option<String>,
    pub(crate) is_opaque: bool,
    pub(crate) sees_all_variables: bool,
    /// Without a trace, the probe reruns when one of these files changes. If there are none, or it
    /// failed, it reruns in every build.
    // The name of the field is a part of the digest that names the probe's files.
    #[serde(rename = "witnesses")]
    pub(crate) rerun_with: Vec<String>,
}

#[derive(Clone)]
pub struct Answer {
    pub(crate) status: i32,
    pub(crate) stdout: Vec<u8>,
    pub(crate) stderr: Vec<u8>,
}

impl Probe {
    /// A non-zero status is a valid answer, so the action fails only for [`TRANSIENT_FAILURES`].
    pub fn action(&self) -> Action {
        let stem = self.stem();
        let [stdout, stderr, status] = ["out", "err", "status"].map(|it| format!("{stem}.{it}"));
        let (input, scratch) = (format!("{stem}.in"), format!("{stem}.scratch"));
        let place = |text: &String| match &self.scratch {
            Some(marker) => text.replace(marker, &scratch),
            None => text.clone(),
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
            quote(TRANSIENT_FAILURES),
            quote("it was killed, or ran out of space or memory, so it has no answer")
        );
        // A failed check reruns, since what it did not find may have been installed since.
        let has_failed = std::fs::read(&status).is_ok_and(|text| text != b"0\n");
        Action {
            outputs: vec![status, stdout, stderr],
            inputs: self.rerun_with.clone(),
            command,
            category: Kind::PROBE.0.into(),
            description: format!("probe {}", self.arguments[0]),
            response_file: input,
            response_content: self.input.clone(),
            is_opaque: self.is_opaque,
            sees_all_variables: self.sees_all_variables,
            is_local: true,
            is_volatile: self.rerun_with.is_empty() || has_failed,
            ..Action::default()
        }
    }

    /// Whether the files that its action needs are still there.
    pub fn can_run(&self) -> bool {
        self.rerun_with.iter().all(|file| std::path::Path::new(file).exists())
    }

    /// Reads the result from the build directory. The action must be up to date.
    pub fn answer(&self) -> Result<Answer, String> {
        let stem = self.stem();
        let read = |suffix: &str| {
            let mut text = Vec::new();
            let file = std::fs::File::open(format!("{stem}.{suffix}"))?;
            file.take(MAX_ANSWER_BYTES + 1).read_to_end(&mut text)?;
            match text.len() as u64 > MAX_ANSWER_BYTES {
                true => Err(io::Error::other("it printed more than 16 MiB")),
                false => Ok(text),
            }
        };
        let answer = || {
            let status = String::from_utf8_lossy(&read("status")?).trim().parse();
            let status = status.map_err(io::Error::other)?;
            io::Result::Ok(Answer { status, stdout: read("out")?, stderr: read("err")? })
        };
        answer()
            .map_err(|error| format!("cannot read the result of {}: {error}", self.arguments[0]))
    }

    fn stem(&self) -> String {
        let name = Digest::of(&serde_json::to_vec(self).unwrap_or_default()).short();
        format!("{}/{name}", layout::PROBES)
    }
}

impl Answer {
    pub fn digest(&self) -> Digest {
        let key = KeyBuilder::new("answer").with(self.status.to_le_bytes());
        key.with(&self.stdout).with(&self.stderr).finish()
    }
}
