//! Installing as packagers expect, and using what is installed.

use super::{printing, project};
use crate::sandbox::{REPOSITORY, Sandbox};

/// Meson cannot read what pkg-config prints for a path with an accent.
fn product() -> Sandbox {
    let sandbox = Sandbox::named("my product");
    sandbox.write(
        "BUILD.hone",
        r##"project("Demo", version = "1.4.2")
base = cc_library("base", srcs = ["base.cc"], whole_archive = True)
core = cc_library(
    "core", srcs = ["core.c"], public_includes = ["include"], pkg_config_name = "demo-core", version = "1.4.2",
    interface_defines = {"TEXT": c_string("a; $b \"#")}, deps = [pkg_config("zlib >= 1.2")], private_deps = [base], libs = ["m"],
    shared = option.bool("shared", default = False),
)
top = cc_library("top", deps = [core])
install(cc_binary("app", srcs = ["main.c"], deps = [core]), top)
install(cc_binary("helper", srcs = ["main.c"], deps = [core]), dir = install_directory("libexecdir") + "/demo")
install("main.c", dir = install_directory("sysconfdir"))
"##,
    );
    sandbox
        .write(
            "base.cc",
            "#include <string>\nextern \"C\" int base() { return std::to_string(123).size(); }",
        )
        .write("core.c", "int base(void);\nint core(void) { return base(); }")
        .write("include/core.h", "#include <zlib.h>\nint core(void);")
        .write(
            "main.c",
            &printing("#include <core.h>", "core() + 10 * (int)sizeof TEXT + !zlibVersion()"),
        );
    sandbox
}

#[test]
fn cmake_and_meson_use_a_prefix_that_has_been_moved() {
    for options in ["--lto thin --mode release", "-D shared=true --libdir lib/x --includedir inc/y"]
    {
        let sandbox = product().with_current_generators();
        sandbox.ok(&format!(
            "hone install --prefix first {options} && mv first 'a [b]' && rm -r hone-out include"
        ));
        let cmake = "cmake_minimum_required(VERSION 3.16)\nproject(u C)\nfind_package(Demo ${V} CONFIG REQUIRED)\nfind_package(Demo)\n\
            add_executable(u ../main.c)\ntarget_link_libraries(u Demo::top)\nadd_executable(v ../main.c)\ntarget_link_libraries(v Demo::core)";
        sandbox.write("c/CMakeLists.txt", cmake);
        let hone = "hone run u -C c -D Demo_DIR=\"$(find \"$PWD/a [b]\" -name Demo)\"";
        assert_eq!(sandbox.ok(&format!("{hone} -D V=1.2")), "93\n", "{options}");
        for wrong in ["1.5", "0.9", "1.0...1.3"] {
            sandbox.fails(&format!("{hone} -D V={wrong}"), &["1.4.2"]);
        }
        sandbox.write("m/meson.build", "project('u', 'c')\nexecutable('u', '../main.c', dependencies: dependency('top', version: '>=1.2'))");
        let line = "mv 'a [b]' second; PKG_CONFIG_PATH=$(find \"$PWD/second\" -name pkgconfig) hone run u -C m";
        assert_eq!(sandbox.ok(line), "93\n", "{options}");
    }
}

#[test]
fn a_distribution_gets_its_directories_and_separate_debug_files() {
    let sandbox = product();
    sandbox.ok("DESTDIR=$PWD/d hone install --prefix /usr --libdir /usr/lib/triple -D shared=true --separate-debug");
    let files = sandbox
        .ok("cd d; find . ! -type d ! -name '*.cmake' ! -name '*.pc' | LC_ALL=C sort | xargs");
    assert_eq!(
        files,
        "./etc/main.c ./usr/bin/app ./usr/include/core.h ./usr/lib/debug/usr/bin/app.debug \
         ./usr/lib/debug/usr/lib/triple/libcore.so.1.4.2.debug ./usr/lib/debug/usr/libexec/demo/helper.debug \
         ./usr/lib/triple/libcore.so ./usr/lib/triple/libcore.so.1 ./usr/lib/triple/libcore.so.1.4.2 ./usr/libexec/demo/helper\n"
    );
    assert_eq!(sandbox.ok("rm -r hone-out; d/usr/bin/app; d/usr/libexec/demo/helper"), "93\n93\n");
}

#[test]
fn nothing_installed_names_the_checkout_and_a_debugger_still_finds_the_source() {
    for (compiler, options) in
        [("gcc", "--separate-debug"), ("", "-D shared=true"), ("", "--lto thin")]
    {
        let sandbox = product();
        let said = sandbox.ok(&format!("CC={compiler} hone install --prefix p {options} 2>&1"));
        assert!(!said.contains("warning"), "{said}");
        sandbox.ok("! grep -r \"$PWD\" p");
        assert!(
            sandbox
                .ok("gdb -batch -ex 'directory ..' -ex 'list main' p/bin/app")
                .contains("core() + 10")
        );
    }
    let sandbox = project(
        "install(cc_binary('app', srcs = ['a.c'], defines = {'P': c_string(absolute_path('a.c'))}))",
    );
    sandbox.write("a.c", "const char *p = P; int main(void) {}");
    assert!(
        sandbox.ok("hone install --prefix p 2>&1").contains("p/bin/app has a path of the checkout")
    );
}

#[test]
fn a_build_file_that_asks_for_the_prefix_follows_it() {
    let sandbox = project(
        "install(cc_binary('app', srcs = ['a.c'], defines = {'P': c_string(install_directory('datadir', absolute = True))}))",
    );
    sandbox.write("a.c", "int puts(const char *); int main(void) { puts(P); }");
    assert_eq!(sandbox.ok("hone run app"), "/usr/local/share\n");
    let line = "DESTDIR=$PWD/d hone install --prefix /a --datadir x; d/a/bin/app; hone run app; DESTDIR=$PWD/d hone install --prefix /b; d/b/bin/app";
    assert_eq!(sandbox.ok(line), "/a/x\n/a/x\n/b/share\n");
    sandbox
        .write("BUILD.hone", "install_directory('libdr')")
        .fails("hone build", &["did you mean 'libdir'"]);
}

#[test]
fn directories_follow_the_prefix_and_a_projects_own_cmake_package_stays() {
    let sandbox = project(
        "project('Foo')\ninstall(cc_library('l', srcs = ['l.c']))\ninstall('FooConfig.cmake', dir = 'lib/cmake/Foo')",
    );
    sandbox.write("l.c", "int l;").write("FooConfig.cmake", "# own");
    assert_eq!(sandbox.ok("hone install --prefix p; cat p/lib/cmake/Foo/*"), "# own");
    sandbox.ok("hone install -B out --prefix a --libdir \"$PWD/a/lib64\"; rm -r a; hone install -B out --prefix b");
    assert!(sandbox.exists("b/lib64/libl.a") && !sandbox.exists("a"));
    sandbox.ok("hone configure --prefix c --libdir x; hone install --prefix c; hone install --prefix d; ls c/x/libl.a d/lib/libl.a");
}

#[test]
fn a_generator_gets_the_directories_too() {
    let sandbox = Sandbox::new().with_current_generators();
    sandbox
        .write("CMakeLists.txt", "cmake_minimum_required(VERSION 3.20)\nproject(p C)\ninclude(GNUInstallDirs)\nadd_library(l l.c)\ninstall(TARGETS l)")
        .write("meson.build", "project('p', 'c')\nstatic_library('l', 'l.c', install: true)")
        .write("l.c", "int l;");
    sandbox.ok("for g in cmake meson; do hone install --generator $g --prefix $g --libdir odd && test -f $g/odd/libl.a || exit; done");
    sandbox.fails("hone install --prefix p --bundle", &["BUILD.hone"]);
}

#[test]
fn a_bundle_runs_without_its_packages_and_a_subproject_finds_them() {
    let sandbox = Sandbox::named("project");
    sandbox
        .write(
            "BUILD.hone",
            "dependency('zlib +shared')\ninstall(cc_binary('app', srcs = ['main.c'], deps = [subproject('v').v]))",
        )
        .write("hone.toml", "[pkg]\nmirrors = ['.']")
        .write("v/CMakeLists.txt", "cmake_minimum_required(VERSION 3.16)\nproject(v C)\nfind_package(ZLIB REQUIRED)\nadd_library(v SHARED v.c)\ntarget_link_libraries(v PRIVATE ZLIB::ZLIB)")
        .write("v/v.c", "#include <zlib.h>\nconst char *v(void) { return zlibVersion(); }")
        .write("main.c", "int puts(const char *); const char *v(void); int main(void) { puts(v()); }");
    sandbox.ok(&format!("ln -s \"$('{REPOSITORY}/scripts/corpus' --archive zlib)\" ."));
    let line = "export HONE_PKG_DIR=$PWD/../packages; hone install --prefix plain && hone install --prefix all --bundle";
    assert_eq!(
        sandbox.ok(&format!("{line} && plain/bin/app && ls plain/lib plain/lib/project")),
        "1.3.1\nplain/lib:\nproject\n\nplain/lib/project:\nlibv.so\n"
    );
    assert_eq!(
        sandbox.ok("rm -r ../packages hone-out; mv all moved; moved/bin/app; ls moved/lib"),
        "1.3.1\nlibz.so.1\nproject\n"
    );
}
