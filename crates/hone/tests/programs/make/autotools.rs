//! Autoconf, Automake and Libtool.

use crate::sandbox::{Sandbox, count};

const CONFIGURE_AC: &str = "AC_INIT([demo], [1])
AM_INIT_AUTOMAKE([foreign])
AC_PROG_CC
AC_ARG_ENABLE([loud], [], [AC_DEFINE([LOUD], [1], [Loud])])
AC_CONFIG_FILES([Makefile tests/Makefile])
AC_OUTPUT
";
const TESTS: &str = "check_PROGRAMS = unit\nTESTS = unit data.sh skip.sh\nAM_TESTS_ENVIRONMENT = export WANTED=yes;\n";

#[test]
fn an_autotools_project_is_restored_whole_and_an_edit_reruns_only_its_test() {
    let sandbox = Sandbox::new();
    sandbox
        .write("origin/configure.ac", CONFIGURE_AC)
        .write("origin/Makefile.am", "SUBDIRS = . tests\nbin_PROGRAMS = demo\n")
        .write("origin/demo.c", "int main(void) { return LOUD - 1; }\n")
        .write("origin/tests/Makefile.am", TESTS)
        .write("origin/tests/unit.c", "int main(void) { return 0; }\n")
        .write("origin/tests/data.sh", "#!/bin/sh\n../demo && grep -q $WANTED \"$srcdir/data\"\n")
        .write("origin/tests/skip.sh", "#!/bin/sh\nexit 77\n")
        .write("origin/tests/data", "yes\n")
        .ok("chmod +x origin/tests/*.sh");
    let test = "hone test -C src -D enable-loud=yes";
    let afresh = format!("rm -rf src; cp -r origin src; {test}");
    let cold = sandbox.events(&afresh);
    assert_eq!(count(&cold, "test", "ran"), 3, "{cold:?}");
    let warm = sandbox.events(&afresh);
    let ran: Vec<_> =
        warm.iter().filter(|it| it.result != "restored").map(|it| &it.output).collect();
    assert_eq!(ran, ["tests/skip.sh"], "{}", sandbox.ok("hone why configure -C src"));
    assert!(!sandbox.exists("src/config.status"));

    sandbox.edit("src/tests/data", "yes", "no");
    sandbox.fails(test, &["FAIL: data.sh", "reused 1 of 3 tests"]);
    assert!(sandbox.ok("hone why tests/data.sh -C src").contains("tests/data changed"));
    assert_eq!(sandbox.ok(&format!("{test} --list")), "tests/unit\ntests/data.sh\ntests/skip.sh\n");
    let one = sandbox.ok(&format!("{test} unit --again --junit results.xml"));
    assert!(one.contains("# TOTAL: 1") && !one.contains("reused"), "{one}");
    assert!(sandbox.read("results.xml").contains("<testcase name=\"tests/unit\""));
    sandbox.ok("hone install -C src -D enable-loud=yes --prefix prefix; prefix/bin/demo");
}
