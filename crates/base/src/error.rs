//! Errors that say who is at fault, and so who can mend them.

use std::io;
use std::path::Path;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// The project, the arguments or the settings. The same input fails anywhere.
    Input,
    /// This machine or a server. The same input may succeed later, or elsewhere.
    Machine,
    Hone,
}

#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}{}", if *fault == Fault::Hone { " [this is a bug]" } else { "" })]
pub struct Error {
    pub fault: Fault,
    message: String,
}

impl Error {
    pub fn input(message: impl ToString) -> Self {
        Self { fault: Fault::Input, message: message.to_string() }
    }

    pub fn machine(message: impl ToString) -> Self {
        Self { fault: Fault::Machine, message: message.to_string() }
    }

    pub fn bug(message: impl ToString) -> Self {
        Self { fault: Fault::Hone, message: message.to_string() }
    }
}

impl Fault {
    /// Looks through an error and its causes. A plain message is a complaint about the input.
    pub fn of(error: &(dyn std::error::Error + 'static)) -> Self {
        let mut causes = std::iter::successors(Some(error), |error| error.source());
        let fault = causes.find_map(|cause| match cause.downcast_ref::<Error>() {
            Some(error) => Some(error.fault),
            None => cause.is::<io::Error>().then_some(Self::Machine),
        });
        fault.unwrap_or(Self::Input)
    }
}

/// Names the file in a failure to use it.
pub trait OrCannot<T> {
    /// The message is "cannot VERB FILE: CAUSE".
    fn or_cannot(self, verb: &str, file: impl AsRef<Path>) -> Result<T, Error>;
}

impl<T> OrCannot<T> for io::Result<T> {
    fn or_cannot(self, verb: &str, file: impl AsRef<Path>) -> Result<T, Error> {
        let file = file.as_ref().display();
        self.map_err(|cause| {
            Error::machine(format_args!("cannot {verb} {file}: {}", strerror(&cause)))
        })
    }
}

/// An error of the operating system, without the number that Rust adds to it.
pub fn strerror(error: &io::Error) -> String {
    let text = error.to_string();
    text.split(" (os error ").next().unwrap_or(&text).to_owned()
}
