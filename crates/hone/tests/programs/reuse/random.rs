//! After each random change, every verdict and configured file is that of a run with no cache.
//!
//! `HONE_TEST_STEPS` and `HONE_TEST_SEED` make it longer or different.

use super::configuring::CMAKE;
use crate::sandbox::{Sandbox, tick};
use proptest::prelude::Rng;
use proptest::test_runner::{RngAlgorithm, TestRng};

const TESTS: &str = r#"enable_testing()
add_library(part SHARED part.c)
add_executable(app app.c)
target_link_libraries(app part)
add_test(NAME program COMMAND app ${CMAKE_SOURCE_DIR}/data)
add_test(NAME writer COMMAND sh -c "mkdir -p left; cat ${CMAKE_SOURCE_DIR}/data >left/f")
add_test(NAME reader COMMAND grep -q 1 left/f)
add_test(NAME config COMMAND grep -q extra=1 config.h)
add_test(NAME variable COMMAND sh -c "test \"$MODE\" = 1")
set_tests_properties(reader PROPERTIES DEPENDS writer)
set_tests_properties(config PROPERTIES WILL_FAIL ON)
"#;
const APP: &str = r#"#include <stdio.h>
#include <stdlib.h>
#include <value.h>
int part(void);
int main(int count, char **words) {
    char *run = getenv("CI_JOB_ID");
    return (getc(fopen(words[1], "r")) + part() + VALUE + (run ? atoi(run) : 0)) % 2;
}"#;

#[test]
fn verdicts_and_configured_files_are_those_of_a_run_with_no_cache() {
    let (steps, seed) = crate::sandbox::steps_and_seed(12);
    let mut random =
        TestRng::from_seed(RngAlgorithm::XorShift, &[seed, 18].map(u64::to_le_bytes).concat());
    let sandbox = Sandbox::named("plain");
    sandbox.write("CMakeLists.txt", &[CMAKE, TESTS].concat()).write("app.c", APP);
    let (mut state, mut references) = ([0; 8], std::collections::HashMap::new());
    for step in 0..steps {
        state[random.next_u32() as usize % 8] ^= 1;
        let [part, value, data, version, extra, mode, flavour, job] = state;
        tick();
        sandbox.write("part.c", &format!("int part(void) {{ return {part}; }}"));
        sandbox.write("installed/value.h", &format!("#define VALUE {value}"));
        sandbox.write("data", &data.to_string()).write("version", &version.to_string());
        sandbox.ok(if extra == 1 { "touch installed/extra.h" } else { "rm -f installed/extra.h" });
        let outcome = |cache: &str, directory: &str, start: &str| {
            let variables = format!(
                "C_INCLUDE_PATH=$PWD/installed MODE={mode} FLAVOUR={flavour} CI_JOB_ID={job} HONE_CACHE={cache}"
            );
            sandbox.ok(&format!(
                "{start}; {variables} hone test -B {directory} >said 2>&1 || :
                 grep -Eo '(program|writer|reader|config|variable) [.]+ *[*]*(Passed|Failed)' said | sort; cat {directory}/config.h {directory}/left/f"
            ))
        };
        let expected =
            references.entry(state).or_insert_with(|| outcome("off", "ref", "rm -rf ref"));
        assert_eq!(expected.lines().count(), 6, "{expected}");
        assert_eq!(outcome("on", "out", "rm -rf out"), *expected, "seed {seed}, step {step}");
        assert_eq!(outcome("on", "out", ":"), *expected, "seed {seed}, step {step}, again");
    }
}
