//! A variable counts if a test may read it, and those of a CI run count only then.

use super::{TEST, scripted};

#[test]
fn a_variable_counts_for_the_tests_that_may_read_it() {
    let sandbox = scripted(&[
        ("plain", "\"$1/plain\"", ""),
        ("script", "test \"${MODE:-}\" != bad", ""),
        ("literal", "\"$1/literal\"", ""),
        ("computed", "\"$1/computed\"", ""),
        (
            "python",
            "/usr/bin/python3 -c 'import os; assert os.environ.get(\"edom\"[::-1].upper()) != \"bad\"'",
            "",
        ),
    ]);
    sandbox.write("plain.c", "int main(void) {}");
    sandbox.write("literal.c", "#include <stdlib.h>\nint main(void) { char *v = getenv(\"CI_JOB_ID\"); return v && *v == '7'; }");
    sandbox.write("computed.c", "#include <stdlib.h>\nint main(void) { char n[] = \"NPEF\"; for (int i = 0; i < 4; i++) n[i]--; return !!getenv(n); }");
    sandbox.ok("for p in plain literal computed; do cc $p.c -o $p; done");
    assert_eq!(sandbox.tested(TEST), "computed literal plain python script");
    assert_eq!(
        sandbox.tested(&format!(
            "GITHUB_RUN_ID=5 GITHUB_SHA=abc BUILD_NUMBER=3 CI=true PATH=/nowhere:$PATH {TEST}"
        )),
        ""
    );
    assert_eq!(sandbox.tested(&format!("CI_JOB_ID=7 {TEST}")), "literal=failed");
    assert_eq!(
        sandbox.tested(&format!("MODE=bad {TEST}")),
        "computed=failed literal python=failed script=failed"
    );
    assert!(sandbox.ok("hone why -B out script").contains("the variable MODE is now set"));
    assert_eq!(sandbox.tested(TEST), "");
}
