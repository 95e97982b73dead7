//! Whatever goes wrong, nothing is half installed, and hone says what happened and where the log is.

use super::{MAKEFILE, Yard};
use crate::sandbox::finish;

/// Writes straight to its prefix, and then waits for the file `go`, having written its process to `waiting`.
fn slow_package(yard: &Yard) {
    let here = yard.directory.display();
    let makefile = format!(
        "all:\n\techo built >>{here}/builds\ninstall:\n\tmkdir $(PREFIX); touch $(PREFIX)/first\n\
         \techo $$$$ >{here}/new; mv {here}/new {here}/waiting; until [ -e {here}/go ]; do sleep 0.05; done\n\ttouch $(PREFIX)/second\n"
    );
    yard.package("slow", "makefile", &[("Makefile", &makefile)], "");
}

#[track_caller]
fn fails_cleanly(yard: &Yard, name: &str, reasons: &[&str]) {
    let output = yard.run(&format!("hone pkg install {name}"));
    assert!(
        output.status == 1 && reasons.iter().all(|it| output.stderr.contains(it)),
        "{output:?}"
    );
    let log = output.stderr.split("the log is ").nth(1).unwrap().split([',', '\n']).next().unwrap();
    assert!(yard.read(log).contains(reasons[0]), "{}", yard.read(log));
    assert_eq!((yard.prefixes(), yard.ok("hone pkg list")), Default::default());
}

#[test]
fn a_wrong_checksum_unpacks_and_keeps_nothing() {
    let yard = Yard::new();
    yard.plain("a", "");
    let expected = yard.sum("served/a-1.tar.gz");
    yard.ok("echo >>served/a-1.tar.gz");
    fails_cleanly(&yard, "a", &["wrong checksum", &expected, &yard.sum("served/a-1.tar.gz")]);
    assert!(!yard.exists("site/work") && yard.ok("ls site/downloads").is_empty());
}

#[test]
fn a_cut_download_is_tried_again_and_never_kept() {
    let yard = Yard::new();
    yard.plain("a", "");
    yard.write("served/a-1.tar.gz.cut", "");
    fails_cleanly(&yard, "a", &["cut short after", "/a-1.tar.gz"]);
    assert_eq!((yard.server.requests().len(), yard.ok("ls site/downloads")), (3, String::new()));
    yard.ok("rm served/*.cut; hone pkg install a");
    assert_eq!(yard.prefixes(), "a-1");
}

#[test]
fn a_patch_that_does_not_apply_is_named() {
    let yard = Yard::new();
    yard.plain("a", "patch('fix.patch')");
    yard.write("recipes/a/fix.patch", "--- a/text\n+++ b/text\n@@ -1 +1 @@\n-other\n+two\n");
    fails_cleanly(&yard, "a", &["the patch fix.patch failed", "Hunk #1 FAILED"]);
}

#[test]
fn a_failing_build_shows_the_compilers_error() {
    let yard = Yard::new();
    yard.library("a", "", "undeclared", "");
    fails_cleanly(
        &yard,
        "a",
        &["the build failed", "error: ", "undeclared", "the sources and the build are in"],
    );
}

#[test]
fn an_installation_that_fails_halfway_or_installs_nothing_leaves_no_prefix() {
    let yard = Yard::new();
    yard.package(
        "a",
        "makefile",
        &[("Makefile", "all:\ninstall:\n\tmkdir $(PREFIX); touch $(PREFIX)/f; false\n")],
        "",
    );
    fails_cleanly(&yard, "a", &["installing failed"]);
    yard.package(
        "b",
        "makefile",
        &[("Makefile", &MAKEFILE.replace("$(PREFIX)", "/opt")), ("text", "")],
        "",
    );
    fails_cleanly(&yard, "b", &["installed nothing under its prefix", "/opt/share/made"]);
}

#[test]
fn tests_run_only_when_asked_for_and_one_that_fails_prevents_installing() {
    let yard = Yard::new();
    let makefile = format!("{MAKEFILE}check:\n\tcat {}/verdict\n", yard.directory.display());
    yard.package("a", "makefile", &[("Makefile", &makefile), ("text", "")], "");
    fails_cleanly(&yard, "a --test", &["testing failed"]);
    yard.ok("hone pkg install a");
    yard.fails("hone pkg install a --test", &["testing failed"]);
    assert_eq!(yard.prefixes(), "a-1");
    yard.ok("touch verdict; hone pkg install a --test; rm verdict; hone pkg install a --test");
}

#[test]
fn an_archive_stays_in_its_folder_and_within_its_limit() {
    let yard = Yard::new();
    yard.ok(
        "touch escaped; tar -cPf served/a.tar --transform 's,^,../../../,' escaped; rm escaped",
    );
    yard.recipe("a", "a.tar", "makefile", "");
    fails_cleanly(&yard, "a", &["outside the archive's folder"]);
    assert_eq!(yard.ok("find . -name escaped"), "");
    yard.ok("truncate -s 1T zeros; tar -cSzf served/b.tgz zeros; rm zeros");
    yard.recipe("b", "b.tgz", "makefile", "");
    fails_cleanly(&yard, "b", &["which is the limit", "pkg.unpack-limit"]);
}

#[test]
fn a_kill_ends_the_build_and_the_next_installation_starts_afresh() {
    for (signal, status) in [("KILL", -1), ("TERM", 130)] {
        let yard = Yard::new();
        slow_package(&yard);
        let child = yard.start("exec hone pkg install slow");
        yard.wait_for("waiting");
        yard.ok(&format!("kill -s {signal} {}", child.id()));
        let output = finish(child);
        assert!(
            output.status == status && output.stderr.contains("site/logs/slow-1-"),
            "{output:?}"
        );
        let state = format!("/proc/{}/cwd", yard.read("waiting").trim());
        yard.wait_until("the end of the build", || std::fs::read_link(&state).is_err());
        yard.wait_until("the removal of the prefix", || yard.prefixes().is_empty());
        assert_eq!(
            yard.ok("touch go; hone pkg install slow >/dev/null; ls site/prefixes/*; ls site/work"),
            "first\nsecond\n"
        );
    }
}

#[test]
fn two_installations_at_once_download_and_build_once() {
    let yard = Yard::new();
    slow_package(&yard);
    let both = ["one", "two"].map(|name| yard.start(&format!("hone pkg install slow 2>{name}")));
    yard.wait_for("waiting");
    yard.wait_until("the second to wait", || {
        yard.run("grep 'waiting for another installation' one two").status == 0
    });
    assert_eq!(yard.ok("hone pkg list; touch go"), "");
    let [one, two] = both.map(finish);
    assert!(one.status == 0 && one == two, "{one:?} {two:?}");
    assert_eq!((yard.read("builds"), yard.server.requests().len()), ("built\n".into(), 1));
}

#[test]
fn independent_packages_are_installed_side_by_side_and_a_failure_stops_the_others() {
    let yard = Yard::new();
    slow_package(&yard);
    let here = yard.directory.display();
    let meets = format!(
        "all:\ninstall:\n\tuntil [ -e {here}/waiting ]; do sleep 0.05; done; cat {here}/go\n"
    );
    yard.package("other", "makefile", &[("Makefile", &meets)], "");
    yard.plain("top", "depends_on('slow')\ndepends_on('other')");
    fails_cleanly(&yard, "top -j2", &["other@1 is not installed: installing failed"]);
    assert!(yard.ok("ls site/work").starts_with("other-1-"));
    assert_eq!(yard.ok("ls site/work | wc -l; ls site/logs | wc -l"), "1\n2\n");
}
