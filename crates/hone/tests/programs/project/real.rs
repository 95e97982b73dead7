//! Small real projects, unmodified. `scripts/test-projects` has the large ones.

use crate::sandbox::{REPOSITORY, Sandbox, count};

fn builds_passes_its_tests_and_settles(name: &str) {
    let sandbox = Sandbox::named("plain");
    let events = sandbox.events(&format!("'{REPOSITORY}/scripts/corpus' {name} source; hone build -C source -B out --mode release --lto thin"));
    assert!(count(&events, "lto-link", "ran") > 1 && count(&events, "link", "ran") == 0);
    sandbox.ok("hone test -B out");
    assert_eq!(sandbox.ran("hone build -B out"), "");
}

#[test]
fn brotli_with_cmake() {
    builds_passes_its_tests_and_settles("brotli");
}

#[test]
fn inih_with_meson() {
    builds_passes_its_tests_and_settles("inih");
}

#[test]
fn the_demos_example_generates_one_module_after_its_edit() {
    let sandbox = Sandbox::new();
    sandbox.ok(&format!(
        "cp -r '{REPOSITORY}/examples/wordstats/.' .; hone test --mode release --lto thin"
    ));
    sandbox.edit("src/text.c", "joiners = \"\"", "joiners = \"'\"");
    let events = sandbox.events("hone test --mode release --lto thin");
    assert_eq!((count(&events, "lto-import", "ran"), count(&events, "lto-codegen", "ran")), (1, 1));
}
