//! Packages whose source is a directory that is being edited.

use super::{MAKEFILE, Yard};

#[test]
fn an_edit_reaches_the_program_and_compiles_only_its_file() {
    let yard = Yard::new();
    yard.library("base", "", "1", "");
    yard.library("top", "#include <base.h>", "10 * base()", "depends_on('base')");
    yard.write("app/BUILD.hone", "cc_binary('app', srcs = ['a.c'], deps = [dependency('top')])");
    yard.write(
        "app/a.c",
        "#include <stdio.h>\n#include <top.h>\nint main(void) { printf(\"%d\", top()); }\n",
    );
    yard.write("app/hone.toml", "[pkg.develop]\nbase = '../my base'\n");
    yard.ok("cp -r trees/base-1 'my base'; cd 'my base'; echo 'int more;' >more.c; sed -i 's/base.c/base.c more.c/' CMakeLists.txt");
    assert_eq!(yard.ok("hone run -C app app"), "10");

    yard.edit("my base/base.c", "return 1", "return 2");
    let listing = "ls -lAR --full-time 'my base'";
    let before = yard.ok(listing);
    let events = yard.ok(
        "HONE_EVENTS=$PWD/events hone build -C app; grep '\"compile\"' events | grep '\"ran\"'",
    );
    assert!(events.lines().count() == 1 && events.contains("base.c"), "{events}");
    assert_eq!(yard.ok("hone run -C app app"), "20");
    assert_eq!((yard.ok(listing), yard.prefixes()), (before, "base-1 top-1".into()));
    assert!(!yard.said("hone build -C app").contains("building"));

    yard.edit("my base/base.c", "return 2", "return wrong");
    yard.fails("hone build -C app", &["base@1 is not installed", "my base/base.c:"]);
    yard.edit("my base/base.c", "return wrong", "return 3");
    assert_eq!(yard.ok("hone run -C app app"), "30");
    assert_eq!(yard.ok("rm app/hone.toml; hone run -C app app"), "10");
    yard.fails("hone build -C app --develop bsae=.", &["no recipe, did you mean 'base'"]);
    yard.fails(
        "hone build -C app --develop base=absent",
        &["cannot open the sources in", "absent"],
    );
}

#[test]
fn a_version_with_a_path_is_built_from_all_that_is_source_there() {
    let yard = Yard::new();
    yard.write(
        "recipes/a/recipe.hone",
        "version('dev', path = '../../a')\nbuild_system('makefile')",
    );
    let makefile = MAKEFILE
        .replace("cp text made", "cat *.txt >made; ls | xargs >>made; echo spoilt >link.txt");
    yard.write("a/Makefile", &makefile)
        .write("outside", "one\n")
        .write("a/.gitignore", "ignored\n");
    yard.write("a/build/CMakeCache.txt", "")
        .write("a/old.o", "")
        .write("a/program", "\x7fELF")
        .write("a/ignored", "");
    yard.ok("cd a; git init -q; ln -s ../outside link.txt; ln -s .. up");
    yard.write("own/BUILD.hone", "dependency('a')");
    let made = || yard.ok("hone build -C own; cat site/prefixes/a-*/share/made");
    assert_eq!(made(), "one\nMakefile link.txt made\n");
    assert_eq!(yard.read("outside"), "one\n");
    yard.write("outside", "two\n");
    assert_eq!(made(), "two\nMakefile link.txt made\n");
    yard.write("a/new.txt", "new\n");
    assert_eq!(made(), "two\nnew\nMakefile link.txt made new.txt\n");
    yard.ok("rm -r a/new.txt site");
    assert_eq!(made(), "two\nMakefile link.txt made\n");
    yard.write("a/ignored", "edited");
    assert!(!yard.said("hone build -C own").contains("building"));
}

#[test]
fn a_patch_that_does_not_fit_is_left_out_and_cmakes_checks_follow_an_edit() {
    let yard = Yard::new();
    yard.library("base", "", "1", "patch('old.patch')");
    yard.write("recipes/base/old.patch", "--- a/base.c\n+++ b/base.c\n@@ -1 +1 @@\n-gone\n+new\n");
    yard.write(
        "app/hone.toml",
        "[pkg]\nspecs = ['base']\ndevelop = { base = '../trees/base-1' }\n",
    )
    .write(
        "app/CMakeLists.txt",
        "cmake_minimum_required(VERSION 3.16)\nproject(p C)\ninclude(CheckSymbolExists)\n\
         check_symbol_exists(MORE base.h HAS)\nfile(WRITE ${CMAKE_BINARY_DIR}/has \"${HAS}\")",
    );
    assert!(yard.said("hone build -C app -B out").contains("old.patch does not fit the checkout"));
    assert_eq!(yard.read("out/has"), "");
    assert_eq!(
        yard.ok(
            "echo '#define MORE 1' >>trees/base-1/base.h; hone build -C app -B out; cat out/has"
        ),
        "1"
    );
}
