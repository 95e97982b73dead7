//! Evaluation: errors, limits, files as people save them, directories, and when it happens at all.

use super::{EVALUATED, printing, project};

#[test]
fn an_error_shows_its_place_an_excerpt_and_the_calls() {
    let sandbox = project("load('rules/help.star', 'helper')\n\nhelper('mian.c')\n");
    sandbox.write("main.c", "").write(
        "rules/help.star",
        "def helper(file: str) -> None:\n    cc_binary('é', srcs = [file])\n",
    );
    let expected = "\
hone: error: rules/help.star:2:5: in `srcs` of cc_binary: there is no file or directory 'mian.c', did you mean 'main.c'?
  2 |     cc_binary('é', srcs = [file])
    |     ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^
call stack, innermost first:
  rules/help.star:2, in helper
  BUILD.hone:3, in the top level
";
    let output = sandbox.run("hone build");
    assert!(output.status == 1 && output.stderr.ends_with(expected), "{}", output.stderr);
    sandbox.write("rules/help.star", "x = [1,\n  2 3]\n");
    sandbox.fails(
        "hone build",
        &["rules/help.star:2:5: ", "  2 |   2 3]", "BUILD.hone:1, in the top level"],
    );
}

#[test]
fn each_mistake_says_what_is_allowed() {
    let sandbox = project("");
    sandbox.write("a.c", "").write("a.txt", "").write("d/BUILD.hone", "load('//BUILD.hone', 'x')");
    for (code, expected) in [
        ("cc_binary('a', src = ['a.c'])", "did you mean 'srcs'"),
        ("cc_binary('a', srcs = 'a.c')", "must be list[source], but has the string \"a.c\""),
        ("cc_binary('a', srcs = ['a.txt'])", "the sources end in"),
        ("cc_binary('a', srcs = glob(['*.cc']))", "has no sources"),
        ("cc_binary('a/b', srcs = ['a.c'])", "no `/` or `:`"),
        ("cc_binary('a', srcs = ['a.c'], deps = [write_file('w', content = '')])", "has no CcInfo"),
        ("cc_binary('a', srcs = ['a.c'], includes = ['a.c'])", "a file, not a directory"),
        ("cc_library('a', kind = 'dynamic')", "\"static\" | \"shared\" | \"object\""),
        (
            "cc_binary('a', srcs = ['a.c'])\ncc_binary('a', srcs = ['a.c'])",
            "(BUILD.hone:1) has that name already",
        ),
        (
            "cc_binary('a', srcs = ['a.c'])\ncc_test('a', srcs = ['a.c'])",
            "bin/a is an output of cc_binary 'a'",
        ),
        ("cc_binery('a')", "cc_binary"),
        ("genrule('g', outs = ['../x'], cmd = ':')", "no `..`"),
        ("genrule('g', outs = ['x'], cmd = 'cp ${in[2]} $out')", "out of range"),
        ("subdirectory('nowhere')", "cannot read nowhere/BUILD.hone"),
        ("subdirectory('d')", "this is a cycle"),
        ("project('a', version = 1)", "argument `version`"),
        ("install(write_file('w', content = ''))", "with `dir`"),
    ] {
        sandbox.write("BUILD.hone", code).fails("hone build", &[expected, "BUILD.hone:", "^^^"]);
    }
}

#[test]
fn endless_and_absurd_code_is_refused_at_a_stated_limit() {
    let sandbox = project("");
    for (code, expected) in [
        (
            "for i in range(2000000000):\n  for j in range(2000000000):\n    pass".to_owned(),
            "10 million steps",
        ),
        ("def f():\n  f()\nf()".into(), "at most 500 deep"),
        (format!("x = {}{}", "[".repeat(20000), "]".repeat(20000)), "at most 100 deep"),
        (format!("x = 1{}", " + 1".repeat(200000)), "at most 5000 operators"),
        (
            "x = []\nfor i in range(50000):\n  x = [x]\ncc_binary('a', srcs = x)".into(),
            "at most 100 deep",
        ),
        ("x = []\nx.append(x)\ncc_binary('a', srcs = x)".into(), "cannot contain itself"),
        ("load('BUILD.hone', 'x')".into(), "this is a cycle"),
        ("read_file('/dev/zero')".into(), "no regular file"),
        (
            "s = 'x'\nfor i in range(26):\n  s += s\nx = [s + str(i) for i in range(900)]".into(),
            "2 GiB of memory",
        ),
    ] {
        sandbox.write("BUILD.hone", &code).fails("hone build", &[expected]);
    }
    sandbox.write("BUILD.hone", &format!("print(0{})", " + 1".repeat(4900)));
    assert_eq!(sandbox.printed("hone build"), "4900");
}

#[test]
fn a_byte_order_mark_crlf_and_odd_names_just_work() {
    let sandbox = project(
        "\u{feff}project('p', version = read_file('VERSION').strip())\r\nprint(project_settings().version, repr('''a\r\nb'''))\r\n\
         cc_binary('l’été $x', srcs = glob(['*/*.c']), includes = ['-my dir'])\r\n",
    );
    sandbox.write("VERSION", "\u{feff}1.2\r\n").write("-my dir/x.h", "int f(void), g(void);");
    sandbox.write("-my dir/a b;$(touch no)'.c", &printing("#include <x.h>", "f() + g()"));
    sandbox
        .write("@s/#1 100%.c", "int f(void) { return 3; }")
        .write("@s/é:*.c", "int g(void) { return 4; }");
    assert_eq!(sandbox.printed("hone build"), "1.2 \"a\\nb\"");
    assert_eq!(sandbox.ok("hone run 'l’été $x'"), "7\n");
    assert_eq!(
        (sandbox.ran("hone build"), sandbox.ok("find . -name no")),
        (String::new(), String::new())
    );
    assert_eq!(
        sandbox.ran(
            "HONE_TRACE=off hone build -B b >&2; : >$HONE_EVENTS; HONE_TRACE=off hone build -B b"
        ),
        ""
    );
}

#[test]
fn it_is_evaluated_only_when_something_that_it_asked_has_changed() {
    let asks = "load('a.star', 'x')\nglob(['src/*.c'])\nread_file('VERSION')\nexists('marker')\ngetenv('WISH')\n\
        find_program('helper', paths = ['tools'], required = False)\nhas_header('maybe.h', flags = ['-I' + absolute_path('inc')])\n";
    let sandbox = project(&(EVALUATED.to_owned() + asks));
    sandbox
        .write("a.star", "x = 1")
        .write("VERSION", "1")
        .write("src/a.c", "")
        .write("inc/other.h", "");
    assert_eq!(sandbox.printed("hone build"), "evaluated");
    for harmless in [
        ":",
        "touch BUILD.hone a.star VERSION",
        "echo >src/a.c; touch src/a.c~ src/.a.c.swp",
        "export OTHER=1",
    ] {
        assert_eq!(sandbox.printed(&format!("{harmless}; hone build")), "", "{harmless}");
    }
    for change in [
        "echo >>a.star",
        "touch src/b.c",
        "rm src/a.c",
        "echo 2 >VERSION; touch -d 2001-01-01 VERSION",
        "touch marker",
        "mkdir tools; cp /bin/true tools/helper",
        "touch inc/maybe.h",
        "rm hone-out/debug/compile_commands.json",
        "truncate -s 900 hone-out/debug/.hone/graph",
        "export WISH=1",
    ] {
        assert_eq!(
            sandbox.printed(&format!("{change}; hone build; hone build")),
            "evaluated",
            "{change}"
        );
    }
}

#[test]
fn directories_share_targets_and_a_subproject_keeps_to_itself() {
    let sandbox = project(
        "project('top', defines = {'TOP': 1})\nlevel = option.int('level', default = 1)\n\
         tiny = subproject('vendor/tiny', options = {'level': 30})\nload('core/BUILD.hone', 'core')\n\
         apps = subdirectory('apps', libs = [core, tiny.lib], level = level)\ninstall(apps.app)",
    );
    sandbox
        .write("core/BUILD.hone", "core = cc_library('core', srcs = ['core.c'])")
        .write("core/core.c", "int core = 200 * TOP;");
    sandbox.write(
        "apps/BUILD.hone",
        "app = cc_binary('app', srcs = ['main.c'], deps = libs, defines = {'LEVEL': level})",
    );
    sandbox.write("apps/main.c", &printing("extern int core, tiny;", "core + tiny + LEVEL"));
    sandbox.write(
        "vendor/tiny/BUILD.hone",
        "project('tiny')\nlib = cc_library('core', srcs = ['//t.c'], defines = {'LEVEL': option.int('level', default = 0)})\n\
         cc_test('app', srcs = ['broken.c'])\ninstall(lib)",
    );
    sandbox
        .write("vendor/tiny/t.c", "#ifndef TOP\nint tiny = LEVEL;\n#endif")
        .write("vendor/tiny/broken.c", "broken");
    assert_eq!(
        sandbox.ok("hone build; hone run app; hone run app -D tiny:level=50 -D level=2"),
        "231\n252\n"
    );
    assert_eq!(
        sandbox.ok("hone install --prefix p; find p -type f; hone test"),
        "p/bin/app\n0 passed, 0 skipped, 0 failed\n"
    );
    sandbox.fails("hone test tiny:app", &["broken.c"]);
    sandbox.edit("BUILD.hone", "{'level'", "{'levle'");
    sandbox.fails("hone build", &["subproject tiny", "did you mean 'tiny:level'"]);
}

#[test]
fn a_copied_checkout_restores_all_and_names_its_own_sources() {
    let sandbox = project("").with_portable_commands();
    sandbox.write("a/BUILD.hone", "t = genrule('t', srcs = ['t'], outs = ['t.h'], cmd = 'sort $in > $out')\ncc_binary('app', srcs = ['m.c', t])");
    sandbox.write("a/t", "5").write("a/m.c", &printing("", "\n#include \"t.h\"\n"));
    sandbox.ok("hone build -C a; cp -a a moved; mkdir b; cp a/BUILD.hone a/t a/m.c b");
    let events = sandbox.events("UNRELATED=1 hone build -C b -B elsewhere");
    assert!(
        events.len() == 3 && events.iter().all(|event| event.result == "restored"),
        "{events:?}"
    );
    sandbox.edit("moved/t", "5", "6");
    assert_eq!(sandbox.ok("hone run -C moved app; hone run -C a app"), "6\n5\n");
    assert!(sandbox.read("moved/hone-out/compile_commands.json").contains("/moved/m.c\""));
    assert_eq!(sandbox.ok("find . -type l -xtype d"), "");
    sandbox.fails("hone build -C a -B elsewhere", &["is the build directory of"]);
    sandbox.fails("hone build -C a -B a", &["has the sources in it"]);
}
