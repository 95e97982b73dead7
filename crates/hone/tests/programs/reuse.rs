//! Passes of tests and configure steps are reused while nothing that they used has changed.

mod configuring;
mod random;
mod runners;
mod variables;
mod verdicts;

use crate::sandbox::Sandbox;

/// A CMake project with no compiler. Each test is a name, a shell script and its properties.
/// Scripts run in the build directory `out`, and have the source directory as `$1`.
fn scripted(tests: &[(&str, &str, &str)]) -> Sandbox {
    let sandbox = Sandbox::new();
    let mut text =
        "cmake_minimum_required(VERSION 3.21)\nproject(p NONE)\nenable_testing()\n".to_owned();
    for (name, script, properties) in tests {
        sandbox.write(&format!("{name}.sh"), script);
        text += &format!(
            "add_test(NAME {name} COMMAND sh -e ${{CMAKE_SOURCE_DIR}}/{name}.sh ${{CMAKE_SOURCE_DIR}})\n"
        );
        text += &format!("set_tests_properties({name} PROPERTIES LABELS all {properties})\n");
    }
    sandbox.write("CMakeLists.txt", &text);
    sandbox
}

impl Sandbox {
    /// Each test that a line runs or fails, sorted. The line itself may fail.
    #[track_caller]
    fn tested(&self, line: &str) -> String {
        let events = self.events(&format!("{line} >said 2>&1 || :"));
        let tests: Vec<_> = events.iter().filter(|it| it.kind == "test").collect();
        assert!(!tests.is_empty(), "{line}: {}", self.read("said"));
        let shown = tests.iter().filter(|it| it.result != "restored").map(|it| match &*it.result {
            "ran" => it.output.clone(),
            other => format!("{}={other}", it.output),
        });
        Vec::from_iter(std::collections::BTreeSet::from_iter(shown)).join(" ")
    }
}

const TEST: &str = "hone test -B out";
