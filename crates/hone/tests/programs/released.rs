//! What a release has stored opens whole. Each folder of `released` was written by the commit of its name.

use crate::sandbox::{LLVMS, REPOSITORY, Sandbox, count};

const OLD_PREFIX: &str = "site/prefixes/note-1.0-c34202a56ea90b85";

fn first_release() -> Sandbox {
    let sandbox = Sandbox::named("plain").with_llvm(&LLVMS[0]);
    let here = sandbox.directory.display().to_string();
    sandbox.ok(&format!(
        "cp -r '{REPOSITORY}/crates/hone/tests/programs/released/45f1696/.' .
        sed -i 's|@HERE@|{here}|' site/externals.json {OLD_PREFIX}/.hone/package.json"
    ));
    let folders =
        [("HONE_PKG_DIR", "site"), ("HONE_PKG_RECIPES", "recipes"), ("HONE_PKG_MIRRORS", "mirror")];
    sandbox.with_variables(folders.map(|(name, folder)| (name, format!("{here}/{folder}"))))
}

#[test]
fn its_lock_file_holds_a_solve_to_its_version_and_variants() {
    let sandbox = first_release();
    sandbox.ok("rm -r site; cp hone.lock before");
    assert_eq!(sandbox.ok("hone pkg solve --locked note"), "note@1.0 +loud\n");
    assert_eq!(sandbox.ok("cmp hone.lock before; hone pkg solve --fresh note"), "note@2.0 ~loud\n");
}

#[test]
fn its_lock_file_keeps_its_pins_when_it_is_written_again() {
    let sandbox = first_release();
    sandbox.write("BUILD.hone", "dependency(option.string('spec', default = 'note'))");
    sandbox.ok(
        "rm -r site/prefixes; hone build --locked; rm -r site/prefixes; hone pkg lock -D spec=sys",
    );
    assert_eq!(sandbox.ok("hone pkg lock"), "note@1.0 +loud\n");
    assert!(!sandbox.read("hone.lock").contains("unnamed"));
}

#[test]
fn its_packages_and_externals_are_listed_used_and_removed() {
    let sandbox = first_release();
    let list = || sandbox.ok("hone pkg list | sed \"s|$PWD/||\"");
    let external = "sys@4.5  (of the system)  sysroot\n";
    assert_eq!(
        list(),
        format!("note@1.0 +loud  (release, clang 22.1.8)  {OLD_PREFIX}\n{external}")
    );
    assert_eq!(
        sandbox.ok("rm hone.lock; hone pkg install --prefixes sys | sed \"s|$PWD/||\""),
        "sysroot\n"
    );
    // What is installed is preferred to the newer version, and installing it anew leaves the old prefix alone.
    assert_eq!(sandbox.ok("hone pkg solve note"), "note@1.0 +loud\n");
    let line =
        format!("cat \"$(hone pkg install --prefixes note)/share/note\" {OLD_PREFIX}/share/note");
    assert_eq!(sandbox.ok(&line), "kept\nkept\n");
    sandbox.ok("hone pkg uninstall note");
    assert_eq!((list(), sandbox.exists(OLD_PREFIX)), (external.into(), false));
}

#[test]
fn its_profile_guides_a_build() {
    let sandbox = first_release();
    let said =
        sandbox.ok("rm hone.lock; hone build --profile app.profile -B out 2>&1; out/bin/app");
    assert!(said.contains("profile") && !said.contains("warning"), "{said}");
    // Only counts put a function among the hot ones.
    sandbox.ok("llvm-objdump -h $(find out -name 'app.c.o') | grep -q text.hot");
}

#[test]
fn its_cache_export_is_imported_whole() {
    let sandbox = first_release();
    assert!(
        sandbox
            .ok("hone cache import export 2>&1; hone cache verify")
            .contains("imported 1 result")
    );
    sandbox.ok("grep -rq twice \"$HONE_CACHE_DIR\"");
    // What it holds gets in the way of no build.
    assert_eq!(count(&sandbox.events("rm hone.lock; hone build -B out"), "link", "ran"), 1);
}
