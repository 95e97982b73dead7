//! The findings of `hone doctor`.

use hone_base::Environment;
use hone_cc::find_program;
use serde::Serialize;

#[derive(Serialize)]
pub struct Check {
    pub topic: &'static str,
    pub status: Status,
    pub text: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub remedy: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Ok,
    /// Some feature is lost.
    Gap,
    /// No build can work.
    Fatal,
}

/// The checks so far, and the topic of the next.
pub struct Checks {
    pub topic: &'static str,
    pub all: Vec<Check>,
}

impl Checks {
    pub fn ok(&mut self, text: impl Into<String>) {
        let check =
            Check { topic: self.topic, status: Status::Ok, text: text.into(), remedy: None };
        self.all.push(check);
    }

    /// A hint in the text becomes the remedy.
    pub fn lack(&mut self, status: Status, text: impl ToString) {
        let text = text.to_string();
        let (text, remedy) = match text.split_once("\nhint: ") {
            Some((text, hint)) => (text.to_owned(), Some(hint.to_owned())),
            None => (text, None),
        };
        self.all.push(Check { topic: self.topic, status, text, remedy });
    }

    pub fn lack_package(&mut self, text: &str, packages: &str, environment: &Environment) {
        self.lack(Status::Gap, format!("{text}\nhint: {}", installing(packages, environment)));
    }
}

/// The command that installs what Debian calls `packages`.
pub fn installing(packages: &str, environment: &Environment) -> String {
    let sudo = if hone_os::machine::user() == 0 { "" } else { "sudo " };
    match find_program("apt-get", environment) {
        Some(_) => format!("{sudo}apt-get install {packages}"),
        None => format!("install what Debian calls {packages}"),
    }
}
