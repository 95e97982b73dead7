//! pkg-config, checks of the compiler, and commands whose output a build file asks for.

use super::{printing, project};
use crate::sandbox::Sandbox;

fn module(sandbox: &Sandbox, name: &str, version: &str, fields: &str) {
    sandbox.write(
        &format!("pc/{name}.pc"),
        &format!("Name: {name}\nDescription: x\nVersion: {version}\n{fields}\n"),
    );
}

/// Prints the flags that a target gives a compile and a link.
const SHOW: &str = "def show(*targets):
    info = cc_library('all', deps = list(targets))[CcInfo]
    print(' '.join(cmd_args(info.usage.project_as_args('flags'), info.link.project_as_args('arguments', ordering = 'topological')).words()))\n";

#[test]
fn all_that_is_missing_or_of_the_wrong_version_is_reported_together() {
    let sandbox = project(
        "pkg_config(['old >= 2', 'good >= 1.2, < 2', 'absent', 'needy', 'early >= 1.2.0'], search_path = 'pc')",
    );
    for (name, version, fields) in [
        ("old", "1.9", ""),
        ("good", "1.10", ""),
        ("needy", "1", "Requires: nothing"),
        ("early", "1.2.0rc1", ""),
    ] {
        module(&sandbox, name, version, fields);
    }
    let expected = [
        "old is 1.9, but must be >= 2\n  absent was not found\n  needy cannot be used: ",
        "nothing",
        "early is 1.2.0rc1",
    ];
    sandbox.fails("hone build", &expected);
    sandbox
        .write("BUILD.hone", "pkg_config('absent', version = '=> 1', required = False)")
        .fails("hone build", &["no range of versions"]);
}

#[test]
fn an_optional_module_is_noticed_when_it_comes_and_when_it_changes() {
    let sandbox = project(
        "it = pkg_config('maybe', required = False, variables = ['data'])\nprint(it and (it[PkgConfigInfo].versions, it[PkgConfigInfo].variables))",
    );
    for tracing in ["on", "off"] {
        let build = format!(
            "export HONE_TRACE={tracing} PKG_CONFIG_PATH=\"$PWD/pc\"; hone build -B {tracing}; hone build -B {tracing}"
        );
        assert_eq!(sandbox.printed(&format!("rm -rf pc; {build}")), "None");
        for version in ["1", "2"] {
            module(&sandbox, "maybe", version, "data=/x");
            assert_eq!(
                sandbox.printed(&build),
                format!("({{\"maybe\": \"{version}\"}}, {{\"data\": \"/x\"}})")
            );
        }
    }
    assert_eq!(sandbox.printed("hone build -B on"), "None");
}

#[test]
fn pairs_of_flags_stay_whole() {
    let sandbox = project(&format!(
        "{SHOW}show(pkg_config(['a', 'b'], search_path = 'pc'), pkg_config('c', search_path = 'pc'))"
    ));
    module(
        &sandbox,
        "a",
        "1",
        "Libs: -framework One -framework Two\nCflags: -include x.h -include y.h",
    );
    module(&sandbox, "b", "1", "Libs: -framework Three");
    module(&sandbox, "c", "1", "Libs: -framework One");
    assert_eq!(
        sandbox.printed("hone build"),
        "-include x.h -include y.h -framework One -framework Two -framework Three -framework One"
    );
}

#[test]
fn a_static_library_follows_all_its_users() {
    let sandbox = project(
        "cc_binary('app', srcs = ['main.c'], deps = [pkg_config(it, static = True, search_path = 'pc') for it in [['a', 'base'], 'b', 'zlib']])",
    );
    sandbox.ok("mkdir l; cd l; c() { echo \"$2\" | cc -fPIC -c -xc - -o $1.o; }; c x 'int x = 1;'; c y 'int y = 20;'; ar rc libbase.a x.o y.o
        c a 'extern int x; int a(void) { return x; }'; c b 'extern int y; int b(void) { return y; }'; ar rc liba.a a.o; ar rc libb.a b.o; echo broken >liba.so");
    for (name, requires) in [("a", "base"), ("b", "base"), ("base", "")] {
        module(
            &sandbox,
            name,
            "1",
            &format!("Requires.private: {requires}\nLibs: -L${{pcfiledir}}/../l -l{name}"),
        );
    }
    sandbox.write(
        "main.c",
        &printing("#include <zlib.h>\nint a(void), b(void);", "a() + b() + !zlibVersion()"),
    );
    assert_eq!(
        sandbox.ok("CC=gcc hone run -B o app; objdump -p o/bin/app | awk '/NEEDED/ { print $2 }'"),
        "21\nlibc.so.6\n"
    );
}

#[test]
fn a_sysroot_is_applied_once_and_a_cross_build_does_not_see_the_hosts_modules() {
    let sandbox = project(&format!("{SHOW}show(pkg_config('a', search_path = 'pc'))"));
    module(&sandbox, "a", "1", "Cflags: -I/sys/inc -I/system/inc");
    for (sysroot, expected) in
        [("/", "-I/sys/inc -I/system/inc"), ("/sys/", "-I/sys/inc -I/sys/system/inc")]
    {
        assert_eq!(
            sandbox.printed(&format!("PKG_CONFIG_SYSROOT_DIR={sysroot} hone build")),
            expected
        );
    }
    let sandbox = project("print(pkg_config('zlib', required = False) != None)").with_zig();
    assert_eq!(sandbox.printed("hone build; hone build --target aarch64-macos"), "True\nFalse");
}

#[test]
fn checks_are_right_for_each_compiler_and_target_and_are_cached() {
    let sandbox = project(
        "project('p', flags = ['-Wall', '-Wextra', '-pedantic', '-Werror'])
answers = [has_header('stdio.h'), has_header('vector', language = 'c++'), has_function('puts'), has_function('cos', headers = 'math.h', libs = ['m']),
    has_function('isdigit', headers = 'ctype.h'), has_flag('-Wshadow'), has_flag('-Wl,--gc-sections', link = True), has_flag('-Wno-unused'), compiles('int main(void) { return 0; }', link = True),
    not has_header('nowhere.h'), not has_function('nowhere'), not has_function('nowhere', headers = 'stdio.h'), not has_flag('-Wno-such-thing'),
    not has_flag('-std=c++17'), not has_flag('-Wl,--nowhere', link = True)]
print('wrong:', [n for n, it in enumerate(answers) if not it], size_of('long'), size_of('struct tm', headers = 'time.h') > 8, size_of('nothing'))",
    )
    .with_zig();
    assert_eq!(
        sandbox.printed("hone build; CC=gcc hone build"),
        "wrong: [] 8 True None\nwrong: [] 8 True None"
    );
    assert_eq!(
        sandbox.printed("CC='zig cc' hone build --target x86_64-windows"),
        "wrong: [] 4 True None"
    );
    assert_eq!(sandbox.ran("hone build; CC=gcc hone build"), "");
    // Zig's links cannot be traced, so those that have failed are tried again.
    let again = sandbox.ran("CC='zig cc' hone build --target x86_64-windows");
    assert_eq!(again.split_whitespace().count(), 7);
    assert_eq!(sandbox.ran_of("probe", "rm -r hone-out; hone build"), [""; 0]);
}

#[test]
fn a_check_whose_compiler_is_missing_is_an_error() {
    for check in ["has_header('vector', language = 'c++')", "size_of('bool', language = 'c++')"] {
        let sandbox = project(&format!("print(has_header('stdio.h'), {check})"));
        sandbox
            .fails("CC=gcc CXX=\"$PWD/g++\" hone build", &["needs the C++ compiler", "not found"]);
        sandbox.ok("ln -s \"$(command -v g++)\" g++; CC=gcc CXX=\"$PWD/g++\" hone build");
    }
}

#[test]
fn a_command_is_asked_again_when_what_it_read_changes_or_if_it_cannot_be_known() {
    let sandbox =
        project("print(command_output('cat value'), command_output(['./tool'], required = False))");
    sandbox.write("value", "1\n");
    assert_eq!(
        sandbox.printed("hone build; hone build; echo 2 >value; hone build"),
        "1 None\n2 None"
    );
    assert_eq!(sandbox.ran("hone build"), "");
    assert_eq!(
        sandbox.printed("printf '#!/bin/sh\\necho 3' >tool; chmod +x tool; hone build"),
        "2 3"
    );
    sandbox.write("BUILD.hone", "print(len(command_output(['date', '+%N'])))");
    assert_eq!(sandbox.printed("hone build; hone build"), "9\n9");
    sandbox
        .write("BUILD.hone", "command_output('echo why >&2; exit 3')")
        .fails("hone build", &["status 3", "why"]);
    sandbox
        .write("BUILD.hone", "find_program(['no-such', 'nor-this'])")
        .fails("hone build", &["no program no-such or nor-this"]);
}

#[test]
fn a_probe_sees_only_the_variables_that_count_and_zigs_checks_notice_a_new_header() {
    let sandbox = project(
        "print(command_output('echo [$WISH$GIVEN]', env = {'GIVEN': getenv('GIVEN', '')}))",
    );
    assert_eq!(sandbox.printed("WISH=1 hone build; WISH=2 GIVEN=3 hone build"), "[]\n[3]");
    let sandbox =
        project("print(has_header('new.h', flags = ['-I' + absolute_path('.')]))").with_zig();
    let (zig, untraced) = ("hone build --target aarch64-macos", "HONE_TRACE=off hone build");
    let line = format!("{zig}; {untraced}; touch new.h; {zig}; hone clean; {untraced}");
    assert_eq!(sandbox.printed(&line), "False\nFalse\nTrue\nTrue");
}

#[test]
fn a_missing_type_has_no_size() {
    let sandbox = Sandbox::new();
    let text = "project('p', defines = {'BARE': None})
cc_binary('t', srcs = ['m.c'], defines = {'SIZEOF_X': size_of('no_such_t'), 'INT': size_of('int'), '_GNU_SOURCE': None})";
    let main = "#ifdef SIZEOF_X\n#error\n#endif\nint main(void) { return BARE + INT - 5; }";
    sandbox.write("BUILD.hone", text).write("m.c", main).ok("hone run t");
    sandbox.edit("BUILD.hone", "SIZEOF_X", "WIDTH");
    sandbox.fails("hone run t", &["WIDTH is None", "no_such_t"]);
}

#[test]
fn without_a_tracer_a_header_is_found_once_it_is_installed() {
    let sandbox = Sandbox::new();
    sandbox.write("BUILD.hone", "print('has', has_header('new.h'))").write("sdk/other.h", "");
    let line = "CPATH=$PWD/sdk HONE_TRACE=off hone build 2>&1";
    assert!(sandbox.ok(line).contains("has False"));
    assert!(!sandbox.ok(line).contains("has"));
    assert!(sandbox.write("sdk/new.h", "").ok(line).contains("has True"));
}
