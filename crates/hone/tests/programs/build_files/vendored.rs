//! Subprojects that CMake or Meson describes.

use super::{printing, project};
use crate::sandbox::Sandbox;

const CMAKE: &str = r#"cmake_minimum_required(VERSION 3.16)
project(tiny C CXX)
set(LEVEL 1 CACHE STRING "")
add_definitions(-DOWN -DBOTH)
configure_file(level.h.in level.h)
add_executable(make-table make.c)
add_custom_command(OUTPUT table.h COMMAND make-table > table.h DEPENDS make-table)
add_library(inner inner.cc)
file(GLOB sources CONFIGURE_DEPENDS src/*.c)
add_library(tiny-lib ${sources} table.h)
set_target_properties(tiny-lib PROPERTIES VERSION 1.2 SOVERSION 1)
target_include_directories(tiny-lib PUBLIC include ${CMAKE_BINARY_DIR})
target_compile_definitions(tiny-lib INTERFACE BOTH "TEXT=\"a b\"")
target_link_libraries(tiny-lib PRIVATE inner m)
add_library(modern INTERFACE)
target_compile_features(modern INTERFACE cxx_std_20)
target_compile_options(modern INTERFACE $<$<COMPILE_LANGUAGE:CXX>:-fno-rtti>)
"#;

const MESON: &str = r#"project('tiny', 'c', 'cpp', default_options: ['default_library=static'])
level = configure_file(input: 'level.h.in', output: 'level.h', configuration: {'LEVEL': get_option('LEVEL')})
maker = executable('make-table', 'make.c', native: true)
table = custom_target('table', output: 'table.h', command: maker, capture: true)
includes = include_directories('include', '.')
inner = library('inner', 'inner.cc')
lib = library('tiny', 'src/tiny.c', table, c_args: '-DOWN', include_directories: includes, link_with: inner, version: '1.2')
tiny_lib = declare_dependency(link_with: lib, sources: table, include_directories: includes, compile_args: ['-DBOTH', '-DTEXT="a b"'])
foreach inner : ['m']
endforeach
if false
  unset = declare_dependency()
endif
"#;

fn vendoring(generator: &str) -> Sandbox {
    let sandbox = project(&format!(
        "project('p', version = '1.0')
tiny = subproject('third party/tiny', generator = '{generator}', options = {{'LEVEL': 2}})
core = cc_library('core', srcs = ['core.c'], deps = [tiny.tiny_lib])
install(cc_binary('app', srcs = ['main.c'], deps = [core]), core)"
    ));
    let checks =
        "#include <tiny.h>\n#if defined OWN || !defined BOTH\n#error\n#endif\nint core(void);";
    for (name, text) in [
        ("CMakeLists.txt", CMAKE),
        ("meson.build", MESON),
        ("meson_options.txt", "option('LEVEL', type: 'integer', value: 1)"),
        ("level.h.in", "#define LEVEL @LEVEL@\n"),
        ("make.c", "#include <stdio.h>\nint main(void) { puts(\"#define TABLE 30\"); }"),
        (
            "inner.cc",
            "#include <string>\nextern \"C\" int inner() { return std::to_string(12345).size() * 100; }",
        ),
        (
            "include/tiny.h",
            "#include <level.h>\n#include <table.h>\nint tiny(void);\n#define MORE 0\n",
        ),
        (
            "src/tiny.c",
            "#include <tiny.h>\nint inner(void);\nconst char *file = __FILE__;\nint tiny(void) { return inner() + LEVEL + MORE; }",
        ),
    ] {
        sandbox.write(&format!("third party/tiny/{name}"), text);
    }
    sandbox.write("core.c", "#include <tiny.h>\nint core(void) { return tiny() + TABLE; }");
    sandbox.write("main.c", &printing(checks, "core() + (int)sizeof TEXT * 1000"));
    sandbox
}

fn follows_edits(sandbox: &Sandbox, start: &str) {
    let run = format!("{start} hone run app -B out");
    assert_eq!(sandbox.ok(&run), "4532\n");
    assert_eq!(sandbox.events(&run).len(), 0);
    sandbox.edit("third party/tiny/include/tiny.h", "MORE 0", "MORE 1");
    assert_eq!(sandbox.ok(&run), "4533\n");
    sandbox.edit("third party/tiny/make.c", "30", "40");
    sandbox.edit("third party/tiny/level.h.in", "@LEVEL@", "(@LEVEL@ + 1)");
    assert_eq!(sandbox.ok(&run), "4544\n");
    assert_eq!(sandbox.ok(&format!("{run} -D tiny:LEVEL=5")), "4547\n");
    assert_eq!(sandbox.ok(&format!("hone clean -B out >&2; {run}")), "4547\n");
}

#[test]
fn a_cmake_library_gives_its_users_what_it_requires_and_follows_edits() {
    let sandbox = vendoring("cmake");
    follows_edits(&sandbox, "");
    sandbox.write("third party/tiny/src/new.c", "#error new");
    sandbox.fails("hone build -B out", &["error: new"]);
    assert!(sandbox.read("out/compile_commands.json").contains("inner.cc"));
}

#[test]
fn so_does_a_meson_library() {
    follows_edits(&vendoring("meson").with_current_generators(), "");
}

#[test]
fn they_follow_edits_without_a_tracer_and_with_portable_commands() {
    follows_edits(&vendoring("meson").with_current_generators(), "HONE_TRACE=off CC=gcc");
    follows_edits(&vendoring("cmake").with_current_generators(), "HONE_CACHE_PORTABLE=on");
}

#[test]
fn they_get_the_mode_thin_lto_and_sanitizers() {
    for generator in ["cmake", "meson"] {
        let sandbox = vendoring(generator).with_current_generators();
        let events = sandbox.events("hone build -B thin --mode release --lto thin");
        let has_code =
            |name| events.iter().any(|it| it.kind == "lto-codegen" && it.output.contains(name));
        assert!(["main.c", "tiny.c", "inner.cc"].into_iter().all(has_code), "{generator}");
        assert_eq!(sandbox.ok("thin/bin/app"), "4532\n");
        sandbox.edit(
            "third party/tiny/src/tiny.c",
            "return",
            "int a[1], i = LEVEL; a[i - 1] = 0; return",
        );
        sandbox.fails("hone run app --sanitize address", &["stack-buffer-overflow", "tiny.c"]);
    }
}

#[test]
fn a_cross_build_has_them_for_the_target_and_their_tools_for_this_machine() {
    for generator in ["cmake", "meson"] {
        let sandbox = vendoring(generator).with_current_generators();
        let more = "\ngenrule('t', tools = [tiny.targets['make-table']], outs = ['t.h'], cmd = '$tool > $out')";
        sandbox.write("BUILD.hone", &(sandbox.read("BUILD.hone") + more));
        let line = "hone build -B out --target aarch64-linux-gnu && hone run app -B out && cat out/gen/t/t.h";
        assert_eq!(sandbox.ok(line), "4532\n#define TABLE 30\n", "{generator}");
    }
}

#[test]
fn what_is_installed_needs_neither_the_checkout_nor_its_build() {
    let shared = [("cmake", "BUILD_SHARED_LIBS=ON"), ("meson", "default_library=shared")];
    for (generator, option) in shared.into_iter().flat_map(|it| [it, (it.0, "LEVEL=2")]) {
        let sandbox = vendoring(generator).with_current_generators();
        sandbox.ok(&format!("hone install --prefix first -B out -D tiny:{option} --lto thin"));
        assert_eq!(sandbox.ok("out/bin/app"), "4532\n");
        sandbox.ok("mv first second && rm -r out 'third party' && ! grep -r \"$PWD\" second");
        assert_eq!(sandbox.ok("second/bin/app"), "4532\n");
        let flags = "$(PKG_CONFIG_PATH=second/lib/pkgconfig pkg-config --cflags --libs core)";
        let line = format!("eval \"gcc main.c {flags} -Wl,-rpath,second/lib/p\" && ./a.out");
        assert_eq!(sandbox.ok(&line), "4532\n", "{option}");
        let user = "cmake_minimum_required(VERSION 3.16)\nproject(u C)\nfind_package(p REQUIRED)\nadd_executable(u ../main.c)\ntarget_link_libraries(u p::core)";
        sandbox.write("user/CMakeLists.txt", user);
        assert_eq!(
            sandbox.ok("hone run -C user u -D CMAKE_PREFIX_PATH=\"$PWD/second\""),
            "4532\n",
            "{option}"
        );
    }
}

#[test]
fn a_standard_and_flags_for_one_language_reach_only_that() {
    let sandbox = vendoring("cmake");
    sandbox.write(
        "BUILD.hone",
        "tiny = subproject('third party/tiny')\ncc_binary('app', srcs = ['a.c', 'b.cc'], cxx_standard = 14, flags = ['-Werror'], deps = [tiny.modern])",
    );
    sandbox
        .write("a.c", "int a;")
        .write("b.cc", "#if __cplusplus < 202002 || __GXX_RTTI\n#error\n#endif\nint main() {}");
    sandbox.ok("hone run app");
    assert_eq!(sandbox.ok("hone targets tiny:inner --users | cut -d' ' -f1"), "tiny:tiny-lib\n");
}

#[test]
fn what_a_c_project_requires_holds_for_cxx_and_odd_archives_are_installed_as_they_are() {
    let sandbox = project(
        "project('p', cxx_standard = 11)\nv = subproject('v')\ninstall(cc_library('l', deps = [v.both]))\ncc_binary('app', srcs = ['main.cc'], deps = [v.both])",
    );
    let cmake = r#"cmake_minimum_required(VERSION 3.16)
project(v C)
option(EXTRA "" ON)
if(EXTRA)
  file(WRITE ${CMAKE_BINARY_DIR}/extra.h "")
endif()
add_library(a a.c)
add_custom_command(OUTPUT libb.a COMMAND ${CMAKE_C_COMPILER} -c ${CMAKE_SOURCE_DIR}/b.c COMMAND ar rc libb.a b.o DEPENDS b.c VERBATIM)
add_custom_target(make-b DEPENDS libb.a)
add_library(both INTERFACE)
add_dependencies(both make-b)
target_link_libraries(both INTERFACE -Wl,--whole-archive a ${CMAKE_BINARY_DIR}/libb.a -Wl,--no-whole-archive)
target_include_directories(both INTERFACE .. ${CMAKE_BINARY_DIR})
target_compile_options(both INTERFACE -funsigned-char)
target_compile_features(both INTERFACE cxx_std_17)
target_precompile_headers(both INTERFACE <stdio.h>)
"#;
    let part = |name| {
        format!(
            "int puts(const char *);\n__attribute__((constructor({}))) static void f(void) {{ puts(\"{name}\"); }}",
            100 + name as u32
        )
    };
    sandbox
        .write("v/CMakeLists.txt", cmake)
        .write("v/a.c", &part('a'))
        .write("v/b.c", &part('b'))
        .write("v/v.h", "");
    sandbox.write("main.cc", &printing("#include <v/v.h>\nstatic_assert((char)-1 > 0 && __cplusplus == 201703, \"\");\n#if __has_include(<extra.h>)\n#define X 1\n#else\n#define X 0\n#endif", "X"));
    assert_eq!(sandbox.ok("hone run app -B out"), "a\nb\n1\n");
    assert_eq!(sandbox.ok("hone run app -B out -D v:EXTRA=OFF"), "a\nb\n0\n");
    let user = "cmake_minimum_required(VERSION 3.16)\nproject(u CXX)\nset(CMAKE_CXX_STANDARD 11)\nfind_package(p REQUIRED)\nadd_executable(u ../main.cc)\ntarget_link_libraries(u p::l)";
    sandbox
        .write("user/CMakeLists.txt", user)
        .ok("hone install -B out --prefix p && rm -r v out && ! grep -r \"$PWD\" p");
    assert_eq!(sandbox.ok("hone run -C user u -D CMAKE_PREFIX_PATH=\"$PWD/p\""), "a\nb\n0\n");
}

#[test]
fn an_old_library_gets_the_prefix_and_cppflags_and_a_private_one_installs_no_headers() {
    for generator in ["cmake", "meson"] {
        let sandbox = project(&format!(
            "v = subproject('v', generator = '{generator}')\nl = cc_library('l', srcs = ['l.c'], private_deps = [v.v])\ninstall(l, cc_binary('app', deps = [l]))"
        ))
        .with_current_generators();
        sandbox
            .write("v/CMakeLists.txt", "cmake_minimum_required(VERSION 3.16)\nproject(v C)\nadd_library(v s/v.c)\ntarget_compile_definitions(v PRIVATE P=\"${CMAKE_INSTALL_PREFIX}\")")
            .write("v/meson.build", "project('v', 'c')\nv = static_library('v', 's/v.c', c_args: '-DP=\"@0@\"'.format(get_option('prefix')), implicit_include_directories: false)")
            .write("v/s/v.h", "void v(int);")
            .write("v/s/v.c", "#include <stdio.h>\nvoid v(int n) { printf(\"%s %s %d\\n\", P, __FILE__, n + N); }")
            .write("l.c", "#include <v.h>\nint main(void) { v(N); }");
        let line = "CPPFLAGS=-DN=2 DESTDIR=$PWD/d hone install --prefix /opt/x; d/opt/x/bin/app; find d -name '*.h'";
        assert_eq!(sandbox.ok(line), "/opt/x v/s/v.c 4\n");
        sandbox.fails("hone build app", &["café/v/s/v.c:2:"]);
    }
}

#[test]
fn projects_with_modules_and_the_same_names_stay_apart() {
    let sandbox = project(
        "install(cc_binary('app', srcs = ['main.cc'], deps = [subproject('a').util, subproject('mid').b]))",
    );
    let sandbox = sandbox.with_current_generators();
    for (directory, name) in [("a", "a"), ("mid/b", "b")] {
        let cmake = "cmake_minimum_required(VERSION 3.28)\nproject(p CXX)\nadd_library(util u.cpp)\n\
            target_sources(util PRIVATE FILE_SET own TYPE CXX_MODULES FILES m.cppm)\ntarget_compile_features(util PRIVATE cxx_std_20)";
        sandbox
            .write(&format!("{directory}/CMakeLists.txt"), cmake)
            .write(
                &format!("{directory}/m.cppm"),
                &format!("export module {name};\nexport inline constexpr int v = 1;\n"),
            )
            .write(
                &format!("{directory}/u.cpp"),
                &format!("import {name};\nint {name}() {{ return v; }}\n"),
            );
    }
    sandbox
        .write("mid/BUILD.hone", "b = subproject('b').util")
        .write("main.cc", &printing("int a(), b();", "10 * a() + b()"));
    let said = sandbox.ok("hone run app 2>&1");
    assert!(said.ends_with("\n11\n") && !said.contains("Warning"), "{said}");
    sandbox.edit("mid/b/m.cppm", "= 1", "= 2");
    assert_eq!(sandbox.ok("hone run app"), "12\n");
    assert_eq!(sandbox.events("hone build").len(), 0);
}

#[test]
fn a_failure_to_configure_names_the_project_and_the_cause() {
    let sandbox = vendoring("cmake");
    sandbox.edit(
        "third party/tiny/CMakeLists.txt",
        "set(LEVEL",
        "find_package(Absent REQUIRED)\nset(LEVEL",
    );
    sandbox.fails(
        "hone build",
        &[
            "FindAbsent.cmake",
            "the subproject tiny in 'third party/tiny'",
            "could not configure",
            "BUILD.hone:2",
        ],
    );
    sandbox.edit("third party/tiny/CMakeLists.txt", "REQUIRED", "QUIET");
    assert_eq!(sandbox.ok("hone run app"), "4532\n");
    sandbox.edit("BUILD.hone", "tiny.tiny_lib", "tiny.tiny_lob");
    sandbox
        .fails("hone build", &["the libraries of 'third party/tiny' are: inner, modern, tiny-lib"]);
    sandbox
        .write("BUILD.hone", "subproject('empty')")
        .fails("mkdir empty; hone build", &["has no BUILD.hone, CMakeLists.txt or meson.build"]);
}
