//! `hone-ninja` as a Ninja.

mod cases;
mod command_line;
mod differential;
mod dyndep;
mod processes;
mod stored_state;

use crate::sandbox::Sandbox;

/// `run` runs each statement's own `cmd`.
const RULES: &str = "\
rule cat
  command = cat $in > $out
rule run
  command = $cmd
";

fn with_manifest(statements: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("build.ninja", &format!("{RULES}{statements}"));
    sandbox
}

/// A shell command for a manifest that waits, though not for ever, until a file exists.
fn wait_for(name: &str) -> String {
    format!("timeout 100 sh -c 'until [ -e {name} ]; do sleep 0.01; done'")
}
