//! Autoconf and Automake.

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
        .write("src/configure.ac", CONFIGURE_AC)
        .write("src/Makefile.am", "SUBDIRS = . tests\nbin_PROGRAMS = demo\n")
        .write("src/demo.c", "int main(void) { return LOUD - 1; }\n")
        .write("src/tests/Makefile.am", TESTS)
        .write("src/tests/unit.c", "int main(void) { return 0; }\n")
        .write("src/tests/data.sh", "#!/bin/sh\n../demo && grep -q $WANTED \"$srcdir/data\"\n")
        .write("src/tests/skip.sh", "#!/bin/sh\nexit 77\n")
        .write("src/tests/data", "yes\n")
        .ok("chmod +x src/tests/*.sh; cp -a src pristine");
    let test = "hone test -C src -D enable-loud=yes";
    let cold = sandbox.events(test);
    assert_eq!(count(&cold, "test", "ran"), 3, "{cold:?}");
    let warm = sandbox.events(&format!("rm -r src; cp -a pristine src; {test}"));
    let ran = warm.iter().filter(|it| it.result != "restored");
    assert_eq!(Vec::from_iter(ran.map(|it| &it.output)), ["tests/skip.sh"]);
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

#[test]
fn a_redirected_input_counts_and_no_selection_hides_a_failure() {
    let sandbox = Sandbox::named("plain");
    let top = "SUBDIRS = unit\ncheck-local:\n\t$(MAKE) -C extra check\n";
    sandbox
        .write("configure.ac", "AC_INIT([d], [1])\nAM_INIT_AUTOMAKE([foreign])\nAC_CONFIG_FILES([Makefile unit/Makefile extra/Makefile])\nAC_OUTPUT\n")
        .write("Makefile.am", top)
        .write("unit/Makefile.am", "TESTS = in.sh ../extra/up.sh\nAM_TESTS_FD_REDIRECT = <$(srcdir)/input\n")
        .write("unit/in.sh", "#!/bin/sh\ngrep -q good\n")
        .write("unit/input", "good\n")
        .write("extra/Makefile.am", "TESTS = unlisted.sh\n")
        .write("extra/up.sh", "#!/bin/sh\nexit 1\n")
        .write("extra/unlisted.sh", "#!/bin/sh\nexit 1\n")
        .ok("chmod +x */*.sh; hone test in.sh");
    sandbox.fails("hone test up.sh", &["FAIL: ../extra/up.sh"]);
    sandbox.fails("hone test --exclude up.sh", &["FAIL: unlisted.sh"]);
    sandbox.write("unit/input", "bad\n").fails("hone test in.sh", &["FAIL: in.sh"]);
}
