//! Externals that `hone.toml` declares.

use super::Yard;

/// A static `libseven` in `opt`, and a program that calls it.
fn with_prefix() -> Yard {
    let yard = Yard::new();
    yard.write("opt/include/seven.h", "int seven(void);\n");
    yard.ok("mkdir opt/lib; echo 'int seven(void) { return 7; }' | cc -xc -c - -o s.o; ar rc opt/lib/libseven.a s.o");
    yard.write("a.c", "#include <seven.h>\nint main(void) { return seven() != 7; }\n");
    yard
}

fn declare(yard: &Yard, spec: &str, prefix: &str, rest: &str) {
    let table = format!("[[pkg.externals]]\nspec = '{spec}'\nprefix = '{prefix}'\n{rest}\n");
    yard.write("hone.toml", &format!("# The table is on the second line.\n{table}"));
}

#[test]
fn a_declared_external_is_linked_with_or_without_a_recipe() {
    let yard = with_prefix();
    declare(&yard, "seven@7.1 +fast kind=a", "opt", "");
    let build = "it = dependency('seven +fast')\nprint(it[PackageInfo].version)\ncc_binary('app', srcs = ['a.c'], deps = [it])";
    yard.write("BUILD.hone", build);
    assert!(yard.said("hone run app").contains("7.1\n"));
    assert!(yard.ok("hone pkg list").starts_with("seven@7.1 +fast kind=a  (of the system)"));
    yard.fails(
        "hone pkg solve seven~fast",
        &["hone.toml:2: seven is declared as the external seven@7.1 +fast"],
    );
    yard.fails("hone pkg solve seven@8", &["hone.toml:2", "it has 7.1"]);

    yard.plain("seven", "variant('fast')\nvariant('kind', default = 'b')");
    yard.edit("hone.toml", "7.1", "0.9");
    assert!(yard.said("hone run app").contains("0.9\n"));
    assert_eq!(yard.prefixes(), "");
    yard.fails("hone pkg solve seven@1", &["hone.toml:2: seven is declared", "buildable = true"]);
    // A program beside the library does not make it one for another machine.
    yard.ok("install -D /bin/true opt/bin/seven");
    assert_eq!(
        yard.ok("hone pkg solve seven --target aarch64-linux-gnu"),
        "seven@1 ~fast kind=b\n"
    );
    declare(&yard, "seven@0.9 +fast", "opt", "buildable = true");
    assert_eq!(yard.ok("hone pkg solve seven@1"), "seven@1 ~fast kind=b\n");
    declare(&yard, "seven@0.9", "opt", "target = 'aarch64-linux-gnu'");
    assert!(yard.ok("hone pkg solve seven --target aarch64-linux-gnu").starts_with("seven@0.9"));
    assert!(yard.ok("hone pkg solve seven").starts_with("seven@1"));
}

#[test]
fn the_projects_externals_hide_the_users_and_an_unused_one_is_not_checked() {
    let yard = with_prefix();
    let users = "[pkg]\nexternals = [{ spec = 'seven@9', prefix = '../../opt' }, { spec = 'gone@1', prefix = 'gone' }]";
    yard.write("own/hone/hone.toml", users);
    let solve = "XDG_CONFIG_HOME=$PWD/own hone pkg solve seven";
    assert!(yard.ok(solve).starts_with("seven@9"));
    declare(&yard, "seven@7", "opt", "");
    assert!(yard.ok(solve).starts_with("seven@7"));
}

#[test]
fn a_wrong_external_is_an_error_with_its_line_and_cause() {
    let yard = with_prefix();
    yard.plain("seven", "variant('shared')\nvariant('kind', default = 'a', values = ['a', 'b'])");
    yard.write("pc/lib/pkgconfig/seven.pc", "Name: x\nDescription: x\nVersion: 6.2\n");
    yard.write("cmake/lib/cmake/Seven/SevenConfigVersion.cmake", "set(PACKAGE_VERSION \"5.1\")\n");
    yard.ok("mkdir empty");
    for (spec, prefix, rest, cause) in [
        ("seven@7", "absent", "", "absent: No such file"),
        ("seven@7", "empty", "", "empty is empty"),
        ("seven", "opt", "", "one exact version"),
        ("seven@7:", "opt", "", "one exact version"),
        ("seven@7 ^zlib", "opt", "", "only a name, a version and variants"),
        ("seven@7 +shraed", "opt", "", "no variant 'shraed', did you mean 'shared'"),
        ("seven@7 kind=c", "opt", "", "one of a, b, and not c"),
        ("seven@7 +shared", "opt", "", "libseven.a, which is not shared"),
        ("seven@7", "opt", "libraries = ['eight']", "has no library libeight"),
        ("seven@7", "opt", "modules = ['seven']", "has no module 'seven'"),
        ("seven@7", "pc", "", "seven.pc says that the version is 6.2"),
        ("seven@7", "cmake", "", "SevenConfigVersion.cmake says that the version is 5.1"),
        ("seven@7", "/usr", "", "/usr has no module, library or program of seven"),
    ] {
        declare(&yard, spec, prefix, rest);
        yard.fails("hone pkg solve seven", &["hone.toml:2: the external", cause]);
    }
    declare(&yard, "seven@7", "", "");
    yard.fails("hone pkg solve seven", &["hone.toml:4", "prefix is empty"]);
    yard.write("hone.toml", "\n[[pkg.externals]]\nspec = 'seven@7'");
    yard.fails("hone pkg solve seven", &["hone.toml:2", "has no `prefix`"]);

    declare(&yard, "seven@6", "pc", "");
    yard.write("BUILD.hone", "dependency('seven')").ok("hone build");
    yard.edit("pc/lib/pkgconfig/seven.pc", "6.2", "7.0");
    yard.fails("hone build", &["hone.toml:2", "the version is 7.0"]);
}
