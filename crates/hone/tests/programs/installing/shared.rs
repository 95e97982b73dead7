//! A second machine installs what the first has built.

use super::Yard;

/// A shared library, a program that uses it and a script that names its prefix. `extra` is a part of the library.
fn yard(extra: &str) -> Yard {
    let yard = Yard::new();
    let cmake = "cmake_minimum_required(VERSION 3.16)\nproject(tool C)\nfind_library(BASE base)\n\
        add_library(own SHARED own.c)\ntarget_link_libraries(own ${BASE})\nadd_library(kept STATIC own.c)\n\
        add_compile_definitions(PREFIX=\"${CMAKE_INSTALL_PREFIX}\")\nadd_executable(tool main.c)\ntarget_link_libraries(tool own)\n\
        configure_file(where.in where)\ninstall(TARGETS own kept tool)\ninstall(PROGRAMS ${CMAKE_BINARY_DIR}/where DESTINATION bin)\n";
    let own = format!(
        "#include <base.h>\n#include <string.h>\nint own(void) {{ return base() + 2; }}\n{extra}"
    );
    let main = "#include <stdio.h>\nint own(void);\nint main(void) { printf(\"%d \", own()); }\n";
    let files = [
        ("CMakeLists.txt", cmake),
        ("own.c", &own),
        ("main.c", main),
        ("where.in", "#!/bin/sh\necho @CMAKE_INSTALL_PREFIX@\n"),
    ];
    yard.library("base", "", "40", "");
    yard.package("tool", "cmake", &files, "depends_on('base')");
    yard
}

/// Installs as a machine that has nothing, into `site`. Returns the packages that it builds.
#[track_caller]
fn built_afresh(yard: &Yard, site: &str, before: &str, options: &str) -> String {
    yard.server.requests();
    let start = format!(
        "rm -rf site* \"$HONE_CACHE_DIR\"; export HONE_PKG_DIR=\"$PWD/{site}\" CFLAGS=-fPIC; {before}"
    );
    let said = yard.said(&format!("{start}; hone pkg install tool {options}"));
    let prefix = yard.ok(&format!("echo \"$PWD/{site}\"/prefixes/tool-*"));
    assert_eq!(
        yard.ok(&format!("cd '{}'; bin/tool; bin/where", prefix.trim_end())),
        format!("42 {prefix}")
    );
    let built = said.lines().filter_map(|it| it.strip_prefix("hone: building ")?.split('@').next());
    let built: Vec<_> = built.collect();
    assert_eq!(yard.server.requests().len(), built.len(), "only what is built is downloaded");
    built.join(" ")
}

const FOLDER: &str = "export HONE_REMOTE=\"file://$PWD/shared\"";

#[test]
fn a_package_is_restored_from_a_shared_cache_into_any_directory() {
    let yard = yard("");
    assert_eq!(built_afresh(&yard, "site-one", FOLDER, "--mode debug"), "base tool");
    for site in ["site-one", "site", "site-with/a/much/longer/path"] {
        assert_eq!(built_afresh(&yard, site, FOLDER, "--mode debug"), "", "{site}");
        assert_eq!(yard.ok(&format!("ls -A {site}/work")), "");
    }
    assert_eq!(built_afresh(&yard, "site", FOLDER, "--lto thin"), "base tool");
    assert_eq!(built_afresh(&yard, "site-two", FOLDER, "--lto thin"), "");
    let damage = "for it in $(find shared -type f); do truncate -s -1 $it; done";
    assert_eq!(
        built_afresh(&yard, "site", &format!("{FOLDER}; {damage}"), "--mode debug"),
        "base tool"
    );
}

#[test]
fn a_package_that_knows_its_prefix_is_built_again_for_another() {
    for (extra, options) in [
        ("const char *data = PREFIX \"/share\";", ""),
        ("void get(char *to) { strcpy(to, PREFIX); }", ""),
        ("const void *wide = L\"\" PREFIX;", ""),
        ("const char *data = PREFIX;", "--lto thin"),
        ("const char *data = PREFIX;", "--mode release"),
    ] {
        let yard = yard(extra);
        if !options.is_empty() {
            // Only the archive has the string, in LLVM's bitcode or in GCC's.
            yard.ok("echo 'target_compile_options(kept PRIVATE $<$<C_COMPILER_ID:GNU>:-flto>)' >>trees/tool-1/CMakeLists.txt");
            yard.ok("sed -i 's/^add_compile_definitions(/target_compile_definitions(kept PRIVATE /' trees/tool-1/CMakeLists.txt; \
                sed -i 's/^const.*/#ifdef PREFIX\\n&\\n#endif/' trees/tool-1/own.c; tar -czf served/tool-1.tar.gz -C trees tool-1");
            yard.recipe("tool", "tool-1.tar.gz", "cmake", "depends_on('base')");
        }
        assert_eq!(built_afresh(&yard, "site-one", FOLDER, options), "base tool");
        assert_eq!(built_afresh(&yard, "site-two", FOLDER, options), "tool", "{extra}");
        assert_eq!(built_afresh(&yard, "site-one", FOLDER, options), "", "{extra}");
    }
}

#[test]
fn a_package_is_for_one_processor_if_it_or_a_library_in_it_has_chosen_one() {
    let yard = yard("");
    let suits_any = |name: &str| {
        yard.json(&format!("cat site/prefixes/{name}-*/.hone/package.json"))["shared"]["suits_any_processor"].clone()
    };
    built_afresh(&yard, "site", ":", "");
    assert_eq!(["base", "tool"].map(suits_any), [true, true]);
    let makefile = "all:\n\t@$(CC) -march=native -fPIC -c base.c && ar rc libbase.a base.o\ninstall:\n\t\
        install -Dt $(DESTDIR)$(PREFIX)/lib libbase.a && install -Dt $(DESTDIR)$(PREFIX)/include base.h\n";
    yard.package("base", "makefile", &[("Makefile", makefile)], "");
    built_afresh(&yard, "site", ":", "");
    assert_eq!(["base", "tool"].map(suits_any), [false, false]);
}

#[test]
fn packages_go_through_an_export_with_a_project_or_without() {
    let yard = yard("");
    yard.plain("unused", "");
    built_afresh(&yard, "site", ":", "");
    yard.ok("hone cache export all.cache");
    assert_eq!(built_afresh(&yard, "site-two", "hone cache import all.cache", ""), "");

    yard.write("p/BUILD.hone", "project('p')\ndependency('tool', host = True)\n");
    let said = yard.said(
        "hone pkg install unused; hone build -C p; hone cache export -C p p.cache; rm -r site p/hone-out \"$HONE_CACHE_DIR\"; \
         hone cache import p.cache; echo second; hone build -C p; hone pkg install unused",
    );
    let second = said.split_once("second").unwrap().1;
    assert!(second.contains("restored tool@1") && second.contains("building unused"), "{said}");
    assert!(yard.said("hone pkg uninstall tool; hone pkg install tool").contains("building tool"));
}
