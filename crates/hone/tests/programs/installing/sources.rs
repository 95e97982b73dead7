//! Where sources come from, how they are patched and built, and what a prefix's name depends on.

use super::{MAKEFILE, Yard};
use crate::sandbox::count;

const MADE: &str = "cat \"$(hone pkg install --prefixes ARGS)\"/share/made";

fn made(yard: &Yard, arguments: &str) -> String {
    yard.ok(&MADE.replace("ARGS", arguments))
}

#[test]
fn every_kind_of_archive_is_known_by_its_content() {
    let yard = Yard::new();
    yard.plain("a", "");
    for (index, pack) in
        ["tar -cJf", "tar -cjf", "tar -cf", "python3 -m zipfile -c"].iter().enumerate()
    {
        yard.ok(&format!("cd trees; echo {index} >a-1/text; {pack} ../served/download a-1"));
        yard.recipe("a", "download", "makefile", "");
        assert_eq!(made(&yard, "a"), format!("{index}\n"));
    }
}

#[test]
fn mirrors_come_first_and_offline_nothing_is_asked_for() {
    let yard = Yard::new();
    yard.plain("a", "");
    yard.fails("hone pkg install a --offline", &["offline", "a-1.tar.gz"]);
    assert!(yard.server.requests().is_empty());

    yard.ok("mkdir -p served/bad served/good/a; echo >served/bad/a-1.tar.gz; mv served/a-1.tar.gz served/good/a");
    yard.write(
        "hone.toml",
        &format!("[pkg]\nmirrors = ['{0}/bad', '{0}/moved/good/']\n", yard.server.url),
    );
    assert!(yard.said("hone pkg fetch a").contains("bad/a-1.tar.gz: wrong checksum"));
    assert_eq!(yard.server.requests().last().unwrap(), "/good/a/a-1.tar.gz");
    assert_eq!(yard.prefixes(), "");
    yard.ok("hone pkg install a --offline; HONE_PKG_DIR=other hone pkg install a --offline --mirror site/downloads");
    assert!(yard.server.requests().is_empty());

    // A download that has been damaged since is fetched again.
    yard.ok("for file in site/downloads/*; do echo >>$file; done; hone pkg install a --mode debug");
    assert!(!yard.server.requests().is_empty());
}

#[test]
fn a_branch_is_followed_unless_it_is_locked_and_a_tag_or_a_commit_stays() {
    let yard = Yard::new();
    yard.write("git/Makefile", MAKEFILE);
    let commit = |text: &str| {
        let git = "git -C git -c user.name=a -c user.email=a@b";
        yard.ok(&format!("echo {text} >git/text; {git} init -qb main; {git} add .; {git} commit -qm {text}; {git} tag -am t {text}; {git} rev-parse HEAD"))
    };
    let first = commit("one");
    commit("two");
    let versions = format!(
        "version('main', branch = 'main')\nversion('2', tag = 'two')\nversion('1', commit = '{}')\nversion('0', tag = 'none')",
        first.trim()
    );
    yard.write(
        "recipes/a/recipe.hone",
        &format!(
            "git = 'file://{}/git'\n{versions}\nbuild_system('makefile')\n",
            yard.directory.display()
        ),
    );
    assert_eq!(["a@1", "a@2", "a@main"].map(|it| made(&yard, it)), ["one\n", "two\n", "two\n"]);
    let named = ["a@git.one=2", "a@git.main=7", &format!("a@git.{}=7", first.trim())];
    assert_eq!(named.map(|it| made(&yard, it)), ["one\n", "two\n", "one\n"]);
    yard.write("own/BUILD.hone", "print(dependency('a@main')[PackageInfo].prefix)");
    yard.ok("hone pkg lock -C own");
    commit("three");
    assert_eq!(["a@2", "a@main"].map(|it| made(&yard, it)), ["two\n", "three\n"]);
    assert_eq!(made(&yard, "-C own"), "two\n");
    let built = "cat $(hone build -C own 2>&1 | grep ^/)/share/made";
    assert_eq!(yard.ok(&format!("hone pkg lock -C own >/dev/null; {built}")), "two\n");
    assert_eq!(yard.ok(&format!("hone pkg lock -C own --update a >/dev/null; {built}")), "three\n");
    yard.fails("hone pkg install a@0", &["it has no refs/tags/none"]);
    yard.ok("mv git gone");
    assert_eq!(made(&yard, "a@main --mode debug"), "three\n");
}

#[test]
fn patches_apply_in_order_under_their_conditions_however_they_were_saved() {
    let (yard, diff) = (Yard::new(), |from: &str, to: &str| {
        format!("--- a/text\n+++ b/text\n@@ -1 +1 @@\n-{from}\n+{to}\n")
    });
    yard.write("served/last.patch", &diff("three", "two"));
    yard.write(
        "recipes/a/my fix.patch",
        &format!("\u{feff}{}", diff("one", "two").replace('\n', "\r\n")),
    );
    let (url, sum) = (&yard.server.url, yard.sum("served/last.patch"));
    yard.plain("a", &format!("variant('more', default = False)\npatch('my fix.patch')\npatch('{url}/last.patch', sha256 = '{sum}', reverse = True, when = '+more')"));
    assert_eq!(["a~more", "a+more"].map(|it| made(&yard, it)), ["two\n", "three\n"]);

    yard.write("recipes/b/crlf.patch", &diff("one\r", "two\r"));
    yard.package(
        "b",
        "makefile",
        &[("Makefile", MAKEFILE), ("text", "one\r\n")],
        "patch('crlf.patch')",
    );
    assert_eq!(made(&yard, "b"), "two\r\n");
}

#[test]
fn a_prefix_follows_what_is_built_and_not_how_the_recipe_is_worded() {
    let yard = Yard::new();
    yard.plain("b", "patch('p')\nbuild_targets = ['A=1']");
    yard.write("recipes/b/p", "--- a/text\n+++ b/text\n@@ -1 +1 @@\n-one\n+two\n");
    yard.plain("a", "depends_on('b')");
    let prefix =
        |start: &str, end: &str| yard.ok(&format!("{start} hone pkg install --prefixes a {end}"));
    let mut seen = vec![prefix("", "")];
    yard.edit("recipes/b/recipe.hone", "patch(", "# A comment.\ndescription = 'B'\npatch(");
    assert_eq!(prefix("UNRELATED=1", "-j1"), seen[0]);
    yard.edit("recipes/b/p", "+two", "+2");
    seen.push(prefix("", ""));
    yard.edit("recipes/b/recipe.hone", "A=1", "A=2");
    seen.extend(
        [
            ("", ""),
            ("CFLAGS=-DX", ""),
            ("CC=gcc", ""),
            ("", "--lto thin"),
            ("", "--sanitize address"),
        ]
        .map(|it| prefix(it.0, it.1)),
    );
    assert_eq!(seen.iter().collect::<std::collections::HashSet<_>>().len(), seen.len());

    yard.fails("hone pkg uninstall b", &["needed by a-1-"]);
    yard.ok("hone pkg uninstall a b");
    assert_eq!(yard.prefixes(), "");
}

#[test]
fn autotools_gets_its_arguments_its_environment_and_its_tools_and_its_compiles_are_cached() {
    let yard = Yard::new();
    let tool = "all:\ninstall:\n\tmkdir -p $(DESTDIR)$(PREFIX)/bin\n\tprintf '#!/bin/sh\\necho 7' >$(DESTDIR)$(PREFIX)/bin/seven\n\tchmod +x $(DESTDIR)$(PREFIX)/bin/seven\n";
    yard.package("tool", "makefile", &[("Makefile", tool)], "");
    yard.library("base", "", "5", "");
    let configure = "printf '%s\\n' \"$@\" \"$WORD\" \"${STRAY-unset}\" >said\necho \"P=${1#*=}\" >config.mk\necho \"#define N $(seven)\" >n.h\n";
    let makefile = "include config.mk\nCFLAGS = -O1\napp: app.o\n\tgcc app.o -lbase -o app\ninstall:\n\tmkdir -p $(DESTDIR)$P\n\tcp app said $(DESTDIR)$P\n";
    let main = "#include <base.h>\n#include <stdio.h>\n#include \"n.h\"\nint main(void) { printf(\"%d\\n\", N * base()); }\n";
    let rest = "depends_on('base')\ndepends_on('tool', type = 'build')\nvariant('x', default = True)\nsource_directory = 'sub'\n\
                def configure_args(self):\n    return self.enable_or_disable('x') + ['a $b; \"c\"']\n\
                def setup_build_environment(self, env):\n    env.set('WORD', self.spec['base'].version)\n";
    yard.package(
        "a",
        "autotools",
        &[("sub/configure", configure), ("sub/Makefile", makefile), ("sub/app.c", main)],
        rest,
    );
    let printed =
        yard.ok("cd \"$(STRAY=1 hone pkg install --prefixes a)\"; ./app; tail -n +2 said");
    assert_eq!(printed, "35\n--enable-x\na $b; \"c\"\n1\nunset\n");
    let events = yard.events("hone pkg install a~x");
    assert_eq!((count(&events, "compile", "restored"), count(&events, "compile", "ran")), (1, 0));
}

#[test]
fn a_package_with_a_build_file_gets_the_dependencies_of_its_recipe() {
    let yard = Yard::new();
    yard.library("base", "", "5", "");
    let build = "install(cc_binary('app', srcs = ['a.c'], deps = [dependency('base@1')], defines = {'N': option.int('n')}))";
    let main = "#include <base.h>\nint main(void) { return base() != N; }\n";
    yard.package(
        "a",
        "hone",
        &[("BUILD.hone", build), ("a.c", main)],
        "depends_on('base')\nhone_args = ['-Dn=5']",
    );
    yard.ok("\"$(hone pkg install --prefixes a --test)\"/bin/app");
    yard.edit("recipes/a/recipe.hone", "depends_on('base')", "");
    yard.fails("hone pkg install a", &["recipe does not depend on base"]);
}

#[test]
fn submodules_and_archives_may_lie_beside_a_recipe() {
    let yard = Yard::new();
    yard.write("more/a/git/Makefile", &MAKEFILE.replace("cp text", "cp sub/text"));
    yard.write("more/a/inner/text", "inner\n");
    let git = "git -c user.name=a -c user.email=a@b -c protocol.file.allow=always";
    let commit = format!("{git} add .; {git} commit -qm one");
    yard.ok(&format!(
        "cd more/a/inner; git init -q; {commit}; cd ../git; git init -qb main; {git} submodule -q add ../inner sub; {commit}"
    ));
    let sum = yard.ok("cd more/a; echo packed >git/sub/text; tar -cf a.tar git; sha256sum a.tar");
    let versions = format!(
        "version('2', git = 'git', branch = 'main', submodules = True)\nversion('1', url = 'a.tar', sha256 = '{}')",
        &sum[..64]
    );
    yard.write("more/a/recipe.hone", &format!("{versions}\nbuild_system('makefile')\n"));
    let texts = ["a@2", "a@1"].map(|it| made(&yard, &format!("{it} --recipes more --offline")));
    assert_eq!(texts, ["inner\n", "packed\n"]);
}

#[test]
fn a_recipe_may_give_its_prefix_as_destdir() {
    let yard = Yard::new();
    yard.plain("a", "def install_targets(self):\n    return ['install', 'DESTDIR=' + self.prefix]");
    assert_eq!(made(&yard, "a"), "one\n");
}

#[test]
fn cmake_finds_dependencies_unasked_keeps_the_users_flags_and_installs_the_targets_of_the_recipe() {
    let yard = Yard::of(crate::sandbox::Sandbox::new());
    yard.library("base", "", "5", "");
    let cmake = "cmake_minimum_required(VERSION 3.16)\nproject(a C)\nadd_executable(app a.c)\ntarget_link_libraries(app base)\n\
                 string(REPLACE \" \" \";\" WORDS ${CMAKE_C_FLAGS})\n\
                 add_custom_target(split ALL ${CMAKE_C_COMPILER} ${WORDS} -fsyntax-only ${CMAKE_SOURCE_DIR}/a.c VERBATIM)\n\
                 install(TARGETS app COMPONENT one)\ninstall(FILES a.c DESTINATION bin)\n\
                 add_custom_target(install-one ${CMAKE_COMMAND} -DCOMPONENT=one -P cmake_install.cmake)\n";
    let main = "#include <base.h>\nint main(void) { return base() != OWN + USERS; }\n";
    let rest = "depends_on('base')\ncmake_args = ['-DCMAKE_C_FLAGS=-DOWN=2']\ninstall_targets = ['install-one']\n\
                def setup_build_environment(self, env):\n    env.set('LDFLAGS', '-lm')\n";
    yard.package("a", "cmake", &[("CMakeLists.txt", cmake), ("a.c", main)], rest);
    assert_eq!(
        yard.ok("cd \"$(CFLAGS=-DUSERS=3 hone pkg install --prefixes a)\"; bin/app; ls bin"),
        "app\n"
    );
}

#[test]
fn a_terminal_shows_the_progress_of_a_download() {
    let yard = Yard::new();
    yard.plain("a", "");
    let on_terminal =
        "TERM=xterm python3 -c 'import pty; pty.spawn([\"hone\", \"pkg\", \"fetch\", \"a\"])'";
    let shown = yard.ok(on_terminal);
    assert!(shown.contains("####] 100% of ") && shown.contains("  a-1.tar.gz"), "{shown:?}");
    assert!(!yard.said("rm -r site; hone pkg fetch a").contains(['%', '\r']));
}
