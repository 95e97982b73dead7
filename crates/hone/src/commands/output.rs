//! A command's answer on standard output, and its error on standard error.

use anyhow::{Context, Result};
use std::io::Write;
use std::sync::Mutex;

/// The first failure to write to standard output.
static UNPRINTED: Mutex<Option<std::io::Error>> = Mutex::new(None);

/// A reader that has gone away is no error, but a full disk is.
pub fn print(text: &str) {
    let mut out = std::io::stdout().lock();
    if let Err(error) = out.write_all(text.as_bytes()).and_then(|()| out.flush())
        && error.kind() != std::io::ErrorKind::BrokenPipe
        && let Ok(mut unprinted) = UNPRINTED.lock()
    {
        unprinted.get_or_insert(error);
    }
}

/// Success becomes an error if some of the answer has been lost.
pub fn check_printed(status: i32) -> Result<i32> {
    match UNPRINTED.lock().ok().and_then(|mut error| error.take()) {
        Some(error) if status == 0 => Err(error).context("cannot write to standard output"),
        _ => Ok(status),
    }
}

/// Returns the exit status.
pub fn complain(error: &anyhow::Error) -> i32 {
    let cause = |it: &(dyn std::error::Error + 'static)| {
        it.downcast_ref().map_or_else(|| it.to_string(), hone_base::strerror)
    };
    let causes: Vec<_> = error.chain().map(cause).collect();
    let _ = writeln!(std::io::stderr(), "hone: error: {}", causes.join(": "));
    if error.is::<hone_pkg_install::Interrupted>() { hone_os::Exit::INTERRUPTED } else { 1 }
}

/// Prints help, or what is wrong with the arguments. Returns the exit status.
pub fn explain_usage(usage: &clap::Error) -> i32 {
    if usage.render().to_string().starts_with("error:") {
        let _ = write!(std::io::stderr(), "hone: ");
    }
    let _ = usage.print();
    usage.exit_code()
}
