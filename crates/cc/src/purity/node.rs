//! Generators in Node. It seeds itself at every start, and its packages speak of chance and the clock
//! whether or not they use them. So Node loads a script of hone's, which shows each real use to the tracer.

use crate::word_list::is_one_of;
use bstr::ByteSlice;
use hone_base::{Environment, path};
use hone_graph::TraceSummary;
use std::ffi::OsString;
use std::io::{self, Write};
use std::path::Path;

const SCRIPT: &str = include_str!("node_watch.cjs");
const SCRIPT_NAME: &str = "hone-node-watch.cjs";

/// Puts the script in `directory`, and returns the variable that has Node load it.
pub fn watch_node(directory: &Path, environment: &Environment) -> io::Result<(OsString, OsString)> {
    let file = environment.directory.join(directory).join(SCRIPT_NAME);
    if !std::fs::read(&file).is_ok_and(|text| text == SCRIPT.as_bytes()) {
        hone_base::publish_with(&file, |out| out.write_all(SCRIPT.as_bytes()))?;
    }
    let quoted = path::to_bytes(&file).replace("\\", "\\\\").replace("\"", "\\\"");
    let own = environment.variable("NODE_OPTIONS").unwrap_or_default();
    let options = [b"--require \"", &quoted[..], b"\" ", own].concat();
    Ok(("NODE_OPTIONS".into(), path::from_bytes(options.trim_ascii_end()).into()))
}

pub fn is_watching_script(file: &[u8]) -> bool {
    path::split(file).1 == SCRIPT_NAME.as_bytes()
}

pub fn is_node(name: &[u8]) -> bool {
    is_one_of(name, "node nodejs")
}

/// Whether the script has told of `event`: `start`, `chance` or `clock`.
pub fn has_told(summary: &TraceSummary<'_>, event: &str) -> bool {
    summary.opened.iter().any(|it| it.strip_prefix(b"/dev/null/hone-") == Some(event.as_bytes()))
}
