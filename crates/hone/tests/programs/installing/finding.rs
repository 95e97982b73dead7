//! Packages that are on the system already.

use super::Yard;

fn found(yard: &Yard, line: &str) -> String {
    let listing: serde_json::Value =
        serde_json::from_str(&yard.ok(&format!("{line} --json"))).unwrap();
    let packages = listing["packages"].as_array().unwrap().iter();
    packages
        .map(|it| format!("{}@{} ", it["name"].as_str().unwrap(), it["version"].as_str().unwrap()))
        .collect()
}

#[test]
fn the_systems_zlib_is_used_unless_the_spec_or_the_target_rules_it_out() {
    let yard = Yard::new();
    let expected = format!("zlib@{} ", yard.ok("pkg-config --modversion zlib").trim());
    assert_eq!(found(&yard, "hone pkg find zlib"), expected);
    yard.plain("cmake", "patch('missing')");
    yard.fails("hone pkg install cmake", &["after `hone pkg find cmake`"]);
    assert!(found(&yard, "hone pkg find").contains("cmake@"));
    yard.write("BUILD.hone", "cc_binary('app', srcs = ['a.c'], deps = [dependency('zlib-api')])");
    yard.write("a.c", "#include <stdio.h>\n#include <zlib.h>\nint main(void) { printf(\"zlib@%s \", zlibVersion()); }\n");
    assert_eq!(yard.ok("hone run app"), expected);
    yard.fails("hone pkg install --offline zlib~shared", &["cannot download"]);
    yard.fails("hone pkg install --offline zlib --target aarch64-linux-gnu", &["cannot download"]);
    yard.fails(
        "hone pkg find --forget zlib; hone pkg install --offline zlib",
        &["cannot download"],
    );
    yard.fails("hone pkg find no-such-thing", &["found no no-such-thing"]);
    assert!(yard.server.requests().is_empty());
}

#[test]
fn programs_and_libraries_give_their_versions_and_are_read_again_when_they_change() {
    let yard = Yard::new();
    let method = "def determine_version(self, path):\n    return Executable(path)('-V', output = str).split()[1]\n";
    yard.plain("told", &format!("executables = ['^told']\n{method}"));
    yard.plain("guessed", "executables = ['^guessed$']");
    yard.plain("lib", "libraries = ['^libseven']");
    yard.write("opt/bin/told", "#!/bin/sh\n[ $1 = -V ] && echo told 4b 9.9\n");
    yard.write("opt/bin/told-2", "#!/bin/sh\nexit 1\n");
    yard.write("opt/bin/guessed", "#!/bin/sh\necho x86 guessed, version 2.10.1\n");
    yard.write("opt/include/seven.h", "int seven(void);\n");
    yard.ok("chmod +x opt/bin/*; mkdir opt/lib; cd opt/lib; echo 'int seven(void) { return 7; }' | cc -xc -shared - -Wl,-soname,libseven.so.3 -o libseven.so.3.1; ln -s libseven.so.3.1 libseven.so.3");
    assert_eq!(found(&yard, "hone pkg find --path opt"), "guessed@2.10.1 lib@3.1 told@4b ");

    yard.write("a.c", "#include <seven.h>\nint main(void) { return seven() != 7; }\n");
    yard.write("BUILD.hone", "cc_binary('app', srcs = ['a.c'], deps = [dependency('lib')])\nprint(dependency('guessed', host = True)[PackageInfo].version)");
    assert!(yard.said("hone run app").contains("2.10.1\n"));
    yard.edit("opt/bin/guessed", "2.10.1", "2.11");
    assert!(yard.said("hone run app").contains("2.11\n"));
    yard.ok("rm opt/bin/guessed; hone run app");
    assert_eq!(yard.prefixes(), "guessed-1");
}

#[test]
fn a_recipe_that_says_nothing_of_the_system_does_not_hide_its_module() {
    let yard = Yard::new();
    let lost = "executables = ['^lost$']\nunconverted('a:1', 'in `determine_version`', affects = 'nothing')";
    for (name, rest, module, version) in [
        ("thing", "", "thing", "3.0"),
        ("lost", lost, "lost", "4.0"),
        ("sqlite", "executables = ['^sqlite3$']", "sqlite3", "3.40"),
        ("libnear", "version('1.8.0')", "Near-1.0", "1.8.4"),
        ("libfar", "", "far", "7.1"),
        ("form", "", "form", "6.4"),
    ] {
        yard.plain(name, rest);
        let text = format!("Name: x\nDescription: x\nVersion: {version}\nCflags: -DIS_{name}\n");
        yard.write(&format!("opt/lib/pkgconfig/{module}.pc"), &text);
    }
    yard.write("opt/bin/sqlite3", "#!/bin/sh\necho 3.40.1\n").ok("chmod +x opt/bin/*");
    assert_eq!(
        found(&yard, "hone pkg find --path opt"),
        "libnear@1.8.4 lost@4.0 sqlite@3.40.1 thing@3.0 "
    );
    yard.write("a.c", "int main(void) { return IS_sqlite - 1; }\n");
    yard.write("BUILD.hone", "cc_binary('app', srcs = ['a.c'], deps = [dependency('sqlite')])");
    yard.ok("hone run app");
}
