//! What is the user's stays as it is, and what the user has built is not taken for hone's.

use crate::sandbox::Sandbox;

const PRINTS_V: &str =
    "#include <stdio.h>\n#include \"config.h\"\nint main(void) { printf(\"%d\", V); }\n";

#[test]
fn clean_in_a_copy_of_the_checkout_leaves_the_original() {
    let sandbox = Sandbox::new();
    sandbox
        .write("one/Makefile", "m:\nclean:\n\trm -f m\n")
        .write("one/m.c", "int main(void) {}\n");
    sandbox
        .ok("hone build -C one; cp -a one two; hone clean -C two; test -e one/m; test ! -e two/m");
}

#[test]
fn only_what_hone_has_made_and_nobody_has_changed_is_removed() {
    let sandbox = Sandbox::new();
    sandbox
        .write(
            "Makefile",
            "all: own.o own.s\n\tar r vendor.a own.o\nown.s: own.c\n\t$(CC) -S own.c\n",
        )
        .write("own.c", "int own;\n")
        .write("vendor.c", "int vendor;\n")
        .ok("cc -c vendor.c; ar rc vendor.a vendor.o; rm vendor.c vendor.o");
    sandbox.ok("hone build; hone build --mode release; echo '# mine' >>own.s; hone clean");
    assert_eq!(
        sandbox.ok("ar t vendor.a; tail -1 own.s; test ! -e own.o"),
        "vendor.o\nown.o\n# mine\n"
    );
}

#[test]
fn what_plain_make_has_built_is_built_again_with_hones_flags() {
    let sandbox = Sandbox::new();
    sandbox
        .write("Makefile", "m: m.o\n")
        .write("m.c", "int main(int n, char **w) { return !*w; }\n");
    for (before, directory) in [("make", ""), ("make -B", ""), ("make -B", "out")] {
        let option = if directory.is_empty() { "" } else { "-B out" };
        sandbox.ok(&format!(
            "{before}; hone build {option} --sanitize address; nm ./{directory}/m.o | grep -q asan"
        ));
    }
}

#[test]
fn a_copy_takes_a_new_source_over_what_make_wrote_and_keeps_links_inside() {
    let sandbox = Sandbox::named("plain");
    sandbox
        .write("Makefile", "m: m.c config.h\n\t$(CC) m.c -o m; echo new >link/data\nconfig.h:\n\techo '#define V 1' >$@\n")
        .write("m.c", PRINTS_V)
        .write("real/data", "old");
    assert_eq!(sandbox.ok("ln -s \"$PWD/real\" link; hone run m -B out"), "1");
    sandbox.write("config.h", "#define V 2\n");
    assert_eq!(sandbox.ok("hone run m -B out; cat real/data"), "2old");
    sandbox.ok("rm out/config.h; hone clean -B out");
    sandbox.write("config.h", "#define V 3\n");
    assert_eq!(sandbox.ok("hone run m -B out"), "3");
    sandbox.ok("echo \"TOP = $PWD\" >top.mk");
    sandbox.fails("hone build -B other", &["top.mk names", "would build among the sources"]);
}

#[test]
fn a_tree_that_the_users_script_has_configured_is_built_as_it_is() {
    let sandbox = Sandbox::new();
    sandbox.write("Makefile", "m:\n").write("m.c", PRINTS_V);
    sandbox.write("configure", "echo \"#define V ${1:-1}\" > config.h\n");
    assert_eq!(sandbox.ok("sleep 0.02; sh configure 2; hone run m"), "2");
}

#[test]
fn a_compiler_named_by_its_path_does_not_override_a_makefiles_own() {
    let sandbox = Sandbox::new();
    sandbox
        .write("configure", "echo \"CC = $CC\" >config.mak\n")
        .write("Makefile", "include config.mak\nCC += -DV=2\nm:\n")
        .write("config.h", "")
        .write("m.c", PRINTS_V);
    assert_eq!(sandbox.ok("CC=$(command -v gcc) hone run m"), "2");
    sandbox.fails("CC=$(command -v gcc) hone build --mode release", &["can add no flags"]);
}

#[test]
fn a_dry_run_that_stops_early_does_not_vouch_for_the_prefix() {
    let sandbox = Sandbox::named("plain");
    let rules = "all:\ninstall:\n\tmkdir -p stage\n\tcd stage && $(MAKE) -f ../Makefile put\nput:\n\ttouch ../fixed\n";
    sandbox.write("Makefile", rules).fails("hone install --prefix here", &["heeds neither"]);
    assert!(!sandbox.exists("fixed"));
}

#[test]
fn binutils_are_found_beside_the_compiler() {
    let sandbox = Sandbox::named("plain");
    let rules =
        "BIN := $(dir $(shell which gcc))\nm.bin: m.o\n\t$(BIN)objcopy -O binary -j .data m.o $@\n";
    sandbox.write("Makefile", rules).write("m.c", "char word[2] = \"hi\";\n");
    assert_eq!(sandbox.ok("hone build; cat m.bin"), "hi");
}

#[test]
fn options_are_remembered_without_hone_out_and_a_new_tree_is_not_cleaned() {
    let sandbox = Sandbox::new();
    sandbox.write("Makefile", "m: m.o\ntest:\nclean:\n\trm -f m *.o *.log\n").write("my.log", "");
    sandbox.write("m.c", "int main(int n, char **w) { return !*w; }\n");
    sandbox
        .ok("hone build --sanitize address; test -e my.log; hone test --list; nm m | grep -q asan");
    sandbox.ok("rm -r hone-out; hone build; test ! -e .hone");
    sandbox.assert_lacks("asan", "m");
}

#[test]
fn an_edit_in_a_copy_is_set_aside() {
    let sandbox = Sandbox::new();
    sandbox.write("Makefile", "m:\n").write("m.c", "int main(void) {}\n");
    sandbox.ok("hone build -B out; echo '// mine' >>out/m.c; echo >>m.c; hone build -B out");
    assert!(sandbox.read("out/.hone/set-aside/m.c").contains("mine"));
}

#[test]
fn a_tree_that_is_configured_for_another_prefix_is_not_installed() {
    let sandbox = Sandbox::named("plain");
    sandbox.write("configure", "").write("config.mak", "prefix = /opt/other\n");
    sandbox.write("Makefile", "all:\ninstall:\n\tmkdir $(prefix)\n");
    sandbox.fails("hone install --prefix here", &["was configured for the prefix /opt/other"]);
}
