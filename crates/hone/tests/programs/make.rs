//! Projects that Make builds: plain Makefiles and hand-written `configure` scripts.

mod autotools;
mod launcher;
mod users_files;

use crate::sandbox::{LLVMS, Sandbox, count};

/// It names its compiler, overwrites `CFLAGS`, and has a library in a directory of its own.
const MAKEFILE: &str = "CC = gcc
CFLAGS = -O1 -g
PREFIX = /nowhere
.PHONY: test clean lib/libsum.a
app: main.o lib/libsum.a
\t$(CC) -o $@ main.o -Llib -lsum
main.o: main.c
\t$(CC) $(CFLAGS) $(EXTRA) -c main.c
lib/libsum.a:
\t$(MAKE) -C lib
test: app
\t./app
install: app
\tmkdir -p $(PREFIX)/bin && cp app $(PREFIX)/bin
clean:
\trm -f app *.o lib/*.o lib/*.a
";
const MAIN: &str = r#"#include <stdio.h>
#ifndef WORD
#define WORD 0
#endif
int sum(int);
int main(void) { printf("%d\n", sum(4) + WORD); }
"#;

fn project(sandbox: Sandbox) -> Sandbox {
    sandbox
        .write("Makefile", MAKEFILE)
        .write("main.c", MAIN)
        .write("lib/Makefile", "libsum.a: sum.o\n\tar rc $@ sum.o\n\tranlib $@\nsum.o: sum.h\n")
        .write("lib/sum.h", "#define START 0\n")
        .write(
            "lib/sum.c",
            "#include \"sum.h\"\nint sum(int n) { int s = START; while (n) s += n--; return s; }\n",
        );
    sandbox
}

#[test]
fn a_plain_makefile_gives_the_bytes_of_plain_make_cold_and_restored() {
    let sandbox = project(Sandbox::new());
    let sums = "sha256sum app main.o lib/sum.o lib/libsum.a";
    let expected = sandbox.ok(&format!("make -s >/dev/null; {sums}; make -s clean"));
    let cold = sandbox.events("hone build");
    assert_eq!(["compile", "archive", "link"].map(|it| count(&cold, it, "ran")), [2, 1, 1]);
    assert_eq!(sandbox.ok(sums), expected);
    sandbox.ok("hone clean; test ! -e app");
    let warm = sandbox.events("hone build");
    assert_eq!(["compile", "archive", "link"].map(|it| count(&warm, it, "restored")), [2, 1, 1]);
    assert_eq!(sandbox.ok(sums), expected);

    sandbox.edit("lib/sum.h", "0", "5");
    assert_eq!(sandbox.ok("hone run app"), "15\n");
    assert!(sandbox.ok("hone why lib/sum.o").contains("the content of sum.h changed"));
    assert!(sandbox.ok("hone report --json").contains("lib/sum.o"));
    assert!(sandbox.ok("hone test --junit results.xml").contains("15\n"));
    assert!(sandbox.read("results.xml").contains("tests=\"1\" failures=\"0\""));
}

#[test]
fn another_configuration_in_place_starts_from_a_clean_tree() {
    let sandbox = project(Sandbox::new());
    sandbox.ok("make -s; hone build --sanitize address; nm lib/sum.o | grep -q asan");
    assert_eq!(sandbox.ok("hone run app -D EXTRA=-DWORD=7"), "17\n");
    assert_eq!(sandbox.ok("hone run app"), "10\n");
    sandbox.assert_lacks("asan", "app");
    sandbox.edit("main.c", "int sum", "oops sum");
    sandbox.fails("hone build", &["oops"]);
}

#[test]
fn a_build_directory_follows_the_sources_and_leaves_them_alone() {
    let sandbox = project(Sandbox::new());
    sandbox.write("old.txt", "").ok("make -s EXTRA=-DWORD=1");
    assert_eq!(sandbox.ok("hone run app -B out"), "10\n");
    assert_eq!(sandbox.ran("hone build -B out"), "app");
    sandbox.write("out/mine.txt", "").edit("lib/sum.h", "0", "5");
    sandbox.ok("rm old.txt; touch -d 2001-01-01 lib/sum.h; make -s -B EXTRA=-DWORD=2");
    assert_eq!(sandbox.ok("hone run app -B out; ./app"), "15\n17\n");
    assert!(!sandbox.exists("out/old.txt") && sandbox.exists("out/mine.txt"));
    sandbox
        .write("taken/main.c", "mine")
        .fails("hone build -B taken", &["not known as a build directory"]);
}

#[test]
fn thin_lto_replaces_a_makefiles_compiler_and_stages_its_link() {
    let sandbox = project(Sandbox::new().with_llvm(&LLVMS[0]));
    let cold = sandbox.events("hone build --lto thin --mode release");
    assert_eq!((count(&cold, "lto-codegen", "ran"), count(&cold, "lto-link", "ran")), (2, 1));
    assert_eq!(sandbox.ok("./app; hone clean; test ! -e .hone"), "10\n");
    let warm = sandbox.events("hone build --lto thin --mode release");
    assert_eq!((count(&warm, "lto-codegen", "ran"), count(&warm, "compile", "restored")), (0, 2));
}

#[test]
fn a_script_configures_in_place_unless_the_user_has() {
    let sandbox = project(Sandbox::named("plain"));
    let script = "#!/bin/sh\necho \"EXTRA = -DWORD=${1#--with-word=}\" >config.mak\necho \"CC = ${CC:-cc}\" >>config.mak\n";
    sandbox.write("configure", script).edit("Makefile", "CC = gcc", "include config.mak");
    sandbox.ok("sh configure --with-word=3");
    assert_eq!(sandbox.ok("hone run app"), "13\n");
    sandbox.ok("rm config.mak");
    let events = sandbox.events("CC=$(command -v gcc) hone build -D with-word=4");
    assert_eq!((count(&events, "configure", "ran"), count(&events, "link", "ran")), (1, 1));
    assert_eq!(sandbox.ok("./app"), "14\n");
}

#[test]
fn install_needs_a_makefile_that_heeds_the_prefix() {
    let sandbox = project(Sandbox::named("plain"));
    assert_eq!(sandbox.ok("hone install --prefix here >/dev/null; here/bin/app"), "10\n");
    sandbox.fails("hone install --prefix 'a b'", &["has ' ' in it"]);
    sandbox.edit("Makefile", "$(PREFIX)", "elsewhere");
    sandbox.fails("hone install --prefix there", &["heeds neither PREFIX nor prefix"]);
    assert!(!sandbox.exists("elsewhere"));
}

#[test]
fn make_runs_no_more_jobs_than_hone_has_slots() {
    let sandbox = Sandbox::new();
    let job = "touch $@.on; sleep 0.2; ls *.on | wc -l >>counts; rm $@.on";
    sandbox.write("Makefile", &format!("all: a b c d\na b c d:\n\t{job}\n"));
    assert_eq!(sandbox.ok("hone build -j2; sort -r counts | head -1").trim(), "2");
}

#[test]
fn optimize_builds_its_variants_in_copies_and_its_profile_gives_the_same_program() {
    let sandbox = project(Sandbox::new().with_llvm(&LLVMS[0]));
    sandbox.ok("hone optimize app --train {} --stages lto,pgo --prefer pgo --rounds 6 -o fast");
    assert!(!sandbox.exists("app"));
    assert_eq!(sandbox.ok("./fast"), "10\n");
    sandbox.ok("hone build -B again --profile fast.profile; strip fast again/app; ./again/app");
}

#[test]
fn another_machine_restores_a_make_build_from_the_shared_cache() {
    let (sandbox, server) = (project(Sandbox::new()), crate::remote::server::Server::casd());
    let build = format!("{} hone build", server.mode("cache"));
    sandbox.ok(&format!("{build}; hone clean; rm -r \"$HONE_CACHE_DIR\""));
    assert_eq!(
        Vec::from_iter(sandbox.events(&build).iter().map(|it| &it.result)),
        ["remote-restored"; 4]
    );
    assert_eq!(sandbox.ok("./app"), "10\n");
}
