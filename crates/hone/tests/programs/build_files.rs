//! Projects with a `BUILD.hone`.

mod commands;
mod cross;
mod examples;
mod generated;
mod language;
mod libraries;
mod modules;
mod options;
mod probes;
mod random;
mod reference;
mod rules;
mod shipping;
mod targets;
mod vendored;

use crate::sandbox::Sandbox;

/// A `BUILD.hone` that prints this shows whether it has been evaluated.
const EVALUATED: &str = "print('evaluated')\n";

/// A program that prints what a C expression gives, as a number.
fn printing(declarations: &str, expression: &str) -> String {
    format!(
        "#include <stdio.h>\n{declarations}\nint main(void) {{ printf(\"%d\\n\", {expression}); }}\n"
    )
}

fn project(build_file: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("BUILD.hone", build_file);
    sandbox
}

impl Sandbox {
    /// What the build file prints, when a line that must succeed evaluates it.
    #[track_caller]
    fn printed(&self, line: &str) -> String {
        let text = self.ok(&format!("{{ {line}; }} 2>&1"));
        let is_ours = |line: &&str| {
            line.starts_with("hone: ") || line.starts_with('[') && line.contains("] ")
        };
        text.lines().filter(|line| !is_ours(line)).collect::<Vec<_>>().join("\n")
    }

    /// The first outputs of the actions of a kind that a line runs, and does not restore.
    #[track_caller]
    fn ran_of(&self, kind: &str, line: &str) -> Vec<String> {
        let events = self.events(line).into_iter();
        events.filter(|it| it.kind == kind && it.result == "ran").map(|it| it.output).collect()
    }
}
