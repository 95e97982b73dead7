//! Packages in projects: `dependency`, and `pkg.specs` for CMake and Meson.

use super::Yard;
use crate::sandbox::Sandbox;

const MAIN: &str =
    "#include <stdio.h>\n#include <top.h>\nint main(void) { printf(\"%d\\n\", top()); }\n";
const BIG: &str = "variant('big', default = False)\ndef cmake_args(self):\n    return ['-DCMAKE_C_FLAGS=-DBIG'] if '+big' in self.spec else []\n";

/// `top` gives 10 times what `base` does, which is 2 or with `+big` 3. The site's path has a space.
fn two_libraries() -> Yard {
    let yard = Yard::of(Sandbox::new());
    yard.library("base", "#ifndef BIG\n#define BIG 0\n#endif", "2 + BIG", BIG);
    yard.library("top", "#include <base.h>", "10 * base()", "depends_on('base')");
    yard.write("main.c", MAIN);
    yard
}

#[test]
fn all_calls_are_solved_together_and_a_build_with_nothing_to_do_reads_no_recipe() {
    let yard = two_libraries();
    let build = "print('before')\ntop = dependency('top')\nbase = dependency('base +big')\nprint(base[PackageInfo].variants['big'])\n\
                 cc_binary('app', srcs = ['main.c'], deps = [top])\n";
    yard.write("BUILD.hone", build);
    let said = yard.said("hone run app");
    let printed: Vec<_> =
        said.lines().filter(|it| !it.starts_with("hone: ") && !it.starts_with('[')).collect();
    assert_eq!((printed, yard.prefixes()), (vec!["before", "True", "30"], "base-1 top-1".into()));
    // The memo is written only when it has solved.
    let memo = yard.ok("stat -c %i%y hone-out/debug/.hone/packages");
    assert_eq!(yard.said("hone build"), "hone: no work to do.\n");
    assert_eq!(yard.ok("stat -c %i%y hone-out/debug/.hone/packages"), memo);

    yard.edit("recipes/base/recipe.hone", "-DBIG", "-DBIG=2");
    assert_eq!(yard.ok("hone run app"), "40\n");
    assert_eq!(yard.ok("hone pkg uninstall top >/dev/null; hone run app"), "40\n");
    for (spec, reason) in [("top ^base~big", "BUILD.hone:2"), ("top@@", "^"), ("tpo", "tpo")] {
        yard.write("BUILD.hone", &build.replace("'top'", &format!("'{spec}'")));
        yard.fails("hone build", &[reason, "BUILD.hone:2"]);
    }
}

#[test]
fn a_lock_file_keeps_a_version_until_it_is_updated() {
    let yard = Yard::new();
    yard.plain("a", "");
    yard.write("BUILD.hone", "print(dependency('a')[PackageInfo].version)");
    assert_eq!(
        (yard.said("hone pkg lock"), yard.prefixes()),
        ("a@1\nhone: wrote ./hone.lock\n".into(), String::new())
    );
    let recipe = yard.read("recipes/a/recipe.hone");
    yard.write(
        "recipes/a/recipe.hone",
        &(recipe.lines().next().unwrap().replace("'1'", "'2'") + "\n" + &recipe),
    );
    assert!(yard.said("rm -r hone-out; hone build").contains("\n1\n"));
    assert!(yard.said("hone pkg lock --update a; hone build").contains("\n2\n"));
}

#[test]
fn cmake_and_meson_get_the_prefixes_that_a_build_file_does() {
    let yard = two_libraries();
    yard.write(
        "own/BUILD.hone",
        "cc_binary('app', srcs = ['../main.c'], deps = [dependency('top')])",
    );
    yard.write(
        "cmake/CMakeLists.txt",
        "cmake_minimum_required(VERSION 3.16)\nproject(p C)\nfind_library(TOP top REQUIRED)\nfind_library(BASE base REQUIRED)\n\
         find_path(TOP_H top.h)\nadd_executable(app ../main.c)\ntarget_include_directories(app PRIVATE ${TOP_H})\ntarget_link_libraries(app ${TOP} ${BASE})\n\
         add_executable(bare ../main.c)\ntarget_link_libraries(bare top base)\n",
    );
    yard.write(
        "meson/meson.build",
        "project('p', 'c')\ncc = meson.get_compiler('c')\nexecutable('app', '../main.c', dependencies: [cc.find_library('top'), cc.find_library('base')])\n",
    );
    for (spec, printed) in [("top", "20\n"), ("top ^base+big", "30\n")] {
        for project in ["own", "cmake", "meson"] {
            yard.write(&format!("{project}/hone.toml"), &format!("[pkg]\nspecs = ['{spec}']\n"));
            assert_eq!(
                yard.ok(&format!("CC=cc hone run -C {project} --mode release app")),
                printed
            );
        }
    }
    // With no options, they are those for release by the compiler that a generator finds.
    assert_eq!(yard.ok("hone run -C cmake bare"), "30\n");
    assert_eq!(yard.prefixes(), "base-1 base-1 top-1 top-1");
    yard.write("recipes/a/recipe.hone", "version('1')\nbuild_system('bundle')\n");
    yard.write("cmake/hone.toml", "[pkg]\nspecs = ['a']\n");
    assert!(
        yard.ok("hone pkg install -C cmake -DCMAKE_BUILD_TYPE=MinSizeRel").contains("(small, ")
    );
    yard.fails("rm cmake/hone.toml; hone build -C cmake", &["Could not find TOP"]);
}

#[test]
fn packages_are_cross_compiled_and_sanitised_as_the_program_is() {
    let yard = Yard::new();
    let source = "#include <stdlib.h>\nint top(void) { volatile char *p = calloc(1, 1); return p[getenv(\"BEYOND\") != 0] + 4; }\n";
    let makefile = "CC = gcc\nCFLAGS = -O1\nlibtop.a: top.o\n\tar rc $@ $<\ninstall:\n\tinstall -Dt $(PREFIX)/lib libtop.a\n\tinstall -Dt $(PREFIX)/include top.h\n";
    yard.package(
        "top",
        "makefile",
        &[("Makefile", makefile), ("top.c", source), ("top.h", "int top(void);\n")],
        "",
    );
    yard.write("main.c", MAIN)
        .write("BUILD.hone", "cc_binary('app', srcs = ['main.c'], deps = [dependency('top')])");
    assert_eq!(yard.ok("hone run app --target aarch64-linux-gnu"), "4\n");
    yard.fails("BEYOND=1 hone run app --sanitize address", &["heap-buffer-overflow"]);
}

#[test]
fn optimize_counts_and_uses_the_branches_of_a_static_package() {
    let yard = Yard::new();
    let collatz = "__attribute__((noinline)) static int steps(long n) { int s = 0; for (; n > 1; s++) n = n % 2 ? 3 * n + 1 : n / 2; return s; }\n\
                   static int sum(void) { int s = 0; for (int i = 1; i < 20000; i++) s += steps(i); return s; }";
    yard.library("top", collatz, "sum()", "");
    yard.write("main.c", MAIN)
        .write("BUILD.hone", "cc_binary('app', srcs = ['main.c'], deps = [dependency('top')])");
    yard.ok("hone optimize app --train '{}' --stages lto,pgo --prefer pgo --rounds 6 -o out");
    let llvm = crate::sandbox::LLVMS[0].display();
    assert!(
        yard.ok(&format!("{llvm}/llvm-profdata show --all-functions site/.hone/profiles/*"))
            .contains("steps:")
    );
    let guided = yard.ok("hone pkg list | grep 'thin LTO, profile' | sed 's/.*  //'");
    let module =
        yard.ok(&format!("{llvm}/llvm-ar p '{}/lib/libtop.a' | {llvm}/llvm-dis", guided.trim()));
    assert!(module.contains("!\"function_entry_count\", i64 19999"), "{module}");
    let before = yard.prefixes();
    assert!(
        yard.said("hone build --profile out.profile")
            .contains("the very program that was measured")
    );
    assert_eq!(yard.prefixes(), before);
}

#[test]
fn a_package_that_overwrites_cmakes_flags_keeps_its_linker_its_headers_and_its_run_path() {
    let yard = Yard::new();
    let headers = "all:\ninstall:\n\tinstall -Dt $(PREFIX)/include base.h\n";
    yard.package("base", "makefile", &[("Makefile", headers), ("base.h", "#define BASE 4\n")], "");
    let cmake = "cmake_minimum_required(VERSION 3.16)\nproject(a C)\nset(CMAKE_C_FLAGS -O1)\n\
                 set(CMAKE_EXE_LINKER_FLAGS -s)\nset(CMAKE_SHARED_LINKER_FLAGS -s)\nadd_library(top SHARED top.c)\n\
                 add_executable(app main.c)\ntarget_link_libraries(app top)\ninstall(TARGETS top app)\n";
    let files = [
        ("CMakeLists.txt", cmake),
        ("top.c", "#include <base.h>\nint top(void) { return BASE; }\n"),
        ("main.c", "int top(void);\nint main(void) { return top() != 4; }\n"),
    ];
    yard.package("top", "cmake", &files, "depends_on('base', type = 'link')");
    let prefix = yard.ok("hone pkg install --prefixes top --target aarch64-linux-gnu");
    yard.ok(&format!("qemu-aarch64 -L /usr/aarch64-linux-gnu '{}/bin/app'", prefix.trim()));
}

#[test]
fn a_make_package_has_the_modes_flags_and_follows_the_content_of_its_compiler() {
    let yard = Yard::new();
    let makefile =
        "all:\n\tcc -E -P text.c > made\ninstall:\n\tinstall -D made $(DESTDIR)$(PREFIX)/made\n";
    yard.package("note", "makefile", &[("Makefile", makefile), ("text.c", "NDEBUG BY\n")], "");
    let made = |by: &str, mode: &str| {
        yard.write("wrapper", &format!("#!/bin/sh\nexec gcc -DBY={by} \"$@\"\n"));
        yard.ok(&format!(
            "install -D wrapper tools/mycc; cat \"$(CC=$PWD/tools/mycc hone pkg install --prefixes --mode {mode} note)/made\""
        ))
    };
    assert_eq!(made("one", "debug"), "NDEBUG one\n");
    assert_eq!(made("one", "release"), "1 one\n");
    assert_eq!(made("two", "release"), "1 two\n");
}

#[test]
fn the_variables_of_a_make_that_runs_hone_do_not_reach_a_package() {
    let yard = Yard::new();
    let makefile = "WORD = own\nall:\n\techo $(WORD) > made\ninstall:\n\tinstall -D made $(DESTDIR)$(PREFIX)/made\n";
    yard.package("note", "makefile", &[("Makefile", makefile)], "");
    let line = "cat \"$(MAKEFLAGS=' -- WORD=outer' hone pkg install -j2 --prefixes note)/made\"";
    assert_eq!(yard.ok(line), "own\n");
}

#[test]
fn a_package_gets_the_job_slots_of_the_installation() {
    let yard = Yard::new();
    // Each target waits for the other, so they end only if they run at once.
    let makefile = "all: a b\na b:\n\ttouch $@; timeout 60 sh -c 'until [ -e a -a -e b ]; do sleep 0.01; done'\n\
        install:\n\tinstall -D a $(DESTDIR)$(PREFIX)/a\n";
    yard.package("pair", "makefile", &[("Makefile", makefile)], "");
    assert_eq!(yard.ok("ls \"$(hone pkg install -j2 --prefixes pair)\""), "a\n");
}

#[test]
fn a_static_package_brings_the_maths_library_and_only_the_modules_that_it_requires() {
    let yard = Yard::new();
    let makefile = "all:\n\tcc -c *.c && ar rc liblow.a low.o && ar rc libextra.a extra.o\n\
        install:\n\tmkdir -p $(DESTDIR)$(PREFIX)/lib/pkgconfig && cp *.a $(DESTDIR)$(PREFIX)/lib && cp *.pc $(DESTDIR)$(PREFIX)/lib/pkgconfig\n";
    let module = |rest: &str| format!("Name: x\nDescription: x\nVersion: 1\n{rest}\n");
    let low = "#include <math.h>\nint low(double x) { return cbrt(x); }";
    let (needed, other) = (module("Libs: -llow\nLibs.private: -lm"), module("Libs: -lextra"));
    let files = [
        ("Makefile", makefile),
        ("low.c", low),
        ("extra.c", "int e;"),
        ("low.pc", &needed),
        ("extra.pc", &other),
    ];
    yard.package("low", "makefile", &files, "");
    let makefile = "all:\ninstall:\n\tinstall -D top.pc $(DESTDIR)$(PREFIX)/lib/pkgconfig/top.pc\n";
    yard.package(
        "top",
        "makefile",
        &[("Makefile", makefile), ("top.pc", &module("Requires: low >= 1"))],
        "depends_on('low')",
    );
    yard.write("main.c", "int low(double);\nint main(void) { return low(28) != 3; }");
    yard.write("BUILD.hone", "cc_binary('app', srcs = ['main.c'], deps = [dependency('top')])");
    let said = yard.said("hone run app -v");
    let link = said.lines().find(|it| it.contains("-o bin/app")).unwrap();
    assert!(link.contains("liblow.a") && !link.contains("extra"), "{link}");

    yard.write("hone.toml", "[pkg]\nspecs = ['low']").write(
        "CMakeLists.txt",
        "cmake_minimum_required(VERSION 3.16)\nproject(p C)\nfind_library(LOW low)\nadd_executable(app main.c)\ntarget_link_libraries(app ${LOW})",
    );
    yard.ok("hone run app --generator cmake");
}

#[test]
fn mesons_own_options_for_flags_leave_it_the_packages() {
    let yard = Yard::of(Sandbox::named("project").with_current_generators());
    yard.library("top", "", "7", "");
    yard.write("main.c", MAIN).write("hone.toml", "[pkg]\nspecs = ['top']");
    yard.write("meson.build", "project('p', 'c', default_options: ['c_args=-Wall'])\nexecutable('app', 'main.c', link_args: '-ltop')");
    assert_eq!(yard.ok("hone run app -B out -D c_link_args=-lm"), "7\n");
    assert_eq!(
        yard.ok(
            "hone run app -B out -D c_args=-Dtop=top; grep -c 'Dtop=top' out/compile_commands.json"
        ),
        "7\n1\n"
    );
}

#[test]
fn a_package_of_the_system_is_built_if_it_would_bring_a_second_copy_of_another() {
    let yard = Yard::new();
    yard.plain("low", "pkg_config = ['low']");
    yard.plain("top", "pkg_config = ['top']\ndepends_on('low')");
    for (name, rest) in [("low", "Version: 0.5"), ("top", "Version: 1\nRequires.private: low")] {
        yard.write(
            &format!("system/lib/pkgconfig/{name}.pc"),
            &format!("Name: x\nDescription: x\n{rest}\n"),
        );
    }
    yard.ok("PKG_CONFIG_PATH=$PWD/system/lib/pkgconfig hone pkg find --path system low top");
    yard.ok("hone pkg install top");
    assert!(!yard.exists("site/prefixes"));
    yard.ok("hone pkg install top low@1");
    assert_eq!(yard.prefixes(), "low-1 top-1");
}

#[test]
fn a_lock_file_has_no_secret_option_and_pins_a_tag_against_another_kind_of_source() {
    let yard = Yard::new();
    let git = "git -c user.name=a -c user.email=a@localhost";
    yard.ok(&format!("git init -q a; cd a; {git} commit -q --allow-empty -m 1; git tag v1; {git} commit -q --allow-empty -m 2"));
    let recipe =
        |source: &str| format!("git = '../../a'\nversion('1', {source})\nbuild_system('generic')");
    yard.write("recipes/a/recipe.hone", &recipe("tag = 'v1'"));
    yard.write("BUILD.hone", "option.string('token', default = '')\ndependency('a')");
    yard.ok("hone pkg lock -D token=S3cret && ! grep S3cret hone.lock");
    yard.write(
        "recipes/a/recipe.hone",
        &recipe(&format!("commit = '{}'", yard.ok("git -C a rev-parse HEAD").trim())),
    );
    yard.fails("hone build --locked", &["the source of a@1 has changed"]);
    yard.fails("sed -i '1i <<<<<<< HEAD' hone.lock; hone build", &["merge conflict"]);
}
