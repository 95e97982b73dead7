//! `hone targets`, `--dry-run`, and what only a library's users get.

use super::{printing, project};
use crate::sandbox::Sandbox;

fn chain() -> Sandbox {
    let sandbox = project(
        "table = genrule('table', outs = ['t.h'], cmd = 'touch $out')
low = cc_library('low', srcs = ['low.c', table.outputs[0]], interface_defines = {'USER': 3}, interface_flags = ['-funsigned-char'])
app = cc_binary('app', srcs = ['main.c'], deps = [cc_library('mid', deps = [low])])
cc_binary('alone', srcs = ['alone.c'])
step('mark', deps = [app], cmd = 'touch marked')",
    );
    sandbox
        .write("low.c", "#ifdef USER\n#error\n#endif\nint low(void) { return (char)-1; }")
        .write("main.c", &printing("int low(void);", "USER * 1000 + (char)-1 + low()"))
        .write("alone.c", "int main(void) {}");
    sandbox
}

#[test]
fn interface_defines_and_flags_reach_only_the_users() {
    assert_eq!(
        chain().ok("CFLAGS= hone run app"),
        format!("{}\n", 3255 + (u8::MAX as std::ffi::c_char) as i32)
    );
}

#[test]
fn targets_are_listed_and_queried_both_ways() {
    let sandbox = chain();
    let names = |line: &str| sandbox.ok(&format!("hone targets {line} | cut -d' ' -f1 | xargs"));
    assert_eq!(names(""), "table low mid app alone mark\n");
    assert_eq!(names("app --deps"), "table low mid\n");
    assert_eq!(names("'l*' --users"), "mid app mark\n");
    assert_eq!(names("low.c --users"), "low mid app mark\n");
    let expected = serde_json::json!({
        "name": "low", "kind": "cc_library", "place": "BUILD.hone:2", "outputs": ["lib/liblow.a"], "deps": ["table"], "users": ["mid"],
    });
    assert_eq!(sandbox.json("hone targets low --json")["targets"][0], expected);
    sandbox.fails("hone targets aap", &["did you mean 'app'"]);
}

#[test]
fn the_targets_of_cmake_and_meson_are_queried_too() {
    let sandbox = Sandbox::new().with_current_generators();
    sandbox
        .write("CMakeLists.txt", "cmake_minimum_required(VERSION 3.20)\nproject(p C)\nadd_library(l l.c)\nadd_executable(a a.c)\nadd_executable(b a.c)\ntarget_link_libraries(a l)")
        .write("meson.build", "project('p', 'c')\nexecutable('a', 'a.c', link_with: static_library('l', 'l.c'))\nexecutable('b', 'a.c')")
        .write("l.c", "int l;")
        .write("a.c", "int main(void) {}");
    for generator in ["cmake", "meson"] {
        let hone = |line: &str| sandbox.ok(&format!("hone {line} --generator {generator}"));
        assert_eq!(hone("targets l --users"), "a  executable  needs l\n");
        assert_eq!(
            sandbox.ok(&format!("hone build -n --generator {generator} 2>&1 | grep -c '^\\['")),
            "6\n"
        );
    }
    assert_eq!(sandbox.ok("find hone-out -name l.c.o"), "");
}

#[test]
fn a_dry_run_lists_what_is_out_of_date_and_does_none_of_it() {
    let sandbox = chain();
    let listed = sandbox.ok("hone build mark --dry-run -B out 2>&1");
    assert!(listed.contains("compile low.c") && !listed.contains("alone"), "{listed}");
    assert!(!sandbox.exists("marked") && !sandbox.exists("out/lib"));
    assert!(
        sandbox.ok("hone build -B out >&2; hone build -n -B out 2>&1").contains("no work to do")
    );
    sandbox.edit("alone.c", "{}", "{ return 1; }");
    assert!(sandbox.ok("hone build -n -B out 2>&1; out/bin/alone").contains("compile alone.c"));
    assert_eq!(sandbox.ran_of("compile", "hone build -B out").len(), 1);
}
