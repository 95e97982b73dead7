//! `hone init`, `run`, `test` and `install`, and steps.

use super::{printing, project};
use crate::sandbox::{Sandbox, finish};

#[test]
fn init_makes_a_project_that_works_and_overwrites_nothing() {
    let sandbox = Sandbox::new();
    for (directory, flag, name) in [(".", "", "my_caf"), ("2d-lib", "--cxx", "2d-lib")] {
        let line = format!(
            "hone init {flag} {directory}; cd {directory}; hone run {name}; hone test >&2; hone install --prefix p"
        );
        assert_eq!(sandbox.ok(&line), "2 + 3 = 5\n");
    }
    sandbox.fails("hone init", &["BUILD.hone is there already"]);
    sandbox.write("old/src/main.c", &printing("", "9"));
    assert_eq!(sandbox.ok("hone init old; hone run -C old old; ls old/src"), "9\nmain.c\n");
}

#[test]
fn run_passes_arguments_input_and_status_and_steps_run_in_order() {
    let sandbox = project(
        "app = cc_binary('app', srcs = ['main.c'])\ncc_library('lib', srcs = ['main.c'])
first = step('first', cmd = 'echo first; test -f main.c')
second = step('second', cmd = [app, source_file('main.c')], deps = [first], cwd = 'sub', env = {'WISH': 'w'})
step('all', deps = [first, second])\nstep('never', cmd = ['echo', 'never'], deps = [step('bad', cmd = 'exit 4')])",
    );
    let main = "#include <stdio.h>\n#include <stdlib.h>\nint main(int n, char **v) { printf(\"%d %s %s\\n\", !!fopen(v[1], \"r\"), v[n - 1][0] == '/' ? \"\" : v[n - 1], getenv(\"WISH\") ?: \"-\"); return n > 3; }";
    sandbox.write("main.c", main).write("sub/x", "");
    assert_eq!(sandbox.ok("hone build; cd sub; hone run -C .. app -- x 'a b'"), "1 a b -\n");
    assert_eq!(sandbox.run("hone run app -- 1 2 3").status, 1);
    assert_eq!(
        sandbox.ok("hone build all; hone run second -- more"),
        "first\n1  w\nfirst\n1 more w\n"
    );
    assert!(
        matches!(sandbox.run("hone build never"), output if output.status == 4 && output.stdout.is_empty())
    );
    sandbox.fails("hone run lib", &["the cc_library 'lib' is not a program"]);
    sandbox.fails("hone build ap", &["did you mean 'app'"]);
}

#[test]
fn tests_are_filtered_limited_in_time_and_reported_as_junit() {
    let sandbox = project(
        r#"project('p & q')
test('net_a', cmd = 'test -f BUILD.hone', labels = ['quick'])
test('net_<b>', cmd = r'printf "]]> \033[1m \377 &"; exit 3')
test('hangs', cmd = 'sleep 1000 & echo $! > child; wait', timeout = 1)
test('skips', cmd = 'exit 77', labels = ['quick'])
test('crashes', cmd = 'kill -SEGV $$$$')
test('expected', cmd = ['false'], should_fail = True)
cc_test('broken', srcs = ['broken.c'])"#,
    );
    sandbox.write("broken.c", "broken");
    assert_eq!(sandbox.ok("hone test --list 'net_*' quick --exclude net_a"), "net_<b>\nskips\n");
    assert!(sandbox.ok("hone test quick expected").ends_with("2 passed, 1 skipped, 0 failed\n"));
    sandbox.fails("hone test skip", &["did you mean 'skips'"]);
    let expected = [
        "net_<b> (",
        "exit status 3",
        "TIMEOUT hangs",
        "killed by SIGSEGV",
        "2 passed, 1 skipped, 3 failed: net_<b>, hangs, crashes",
    ];
    sandbox.fails("hone test --exclude broken --junit r/out.xml", &expected);
    let read = "import xml.etree.ElementTree as E; s = E.parse('r/out.xml').find('testsuite'); c = s[1]
print(s.get('name'), s.get('tests'), s.get('failures'), s.get('skipped'), c.get('name'), c.find('failure').get('message'), c.find('system-out').text[:3])";
    assert_eq!(
        sandbox.write("read.py", read).ok("python3 read.py"),
        "p & q 6 3 1 net_<b> exit status 3 ]]>\n"
    );
    sandbox.wait_until("the test's child to end", || {
        sandbox.run("grep -q '^State:.[RS]' /proc/$(cat child)/status").status != 0
    });
}

#[test]
fn tests_run_side_by_side_and_ctrl_c_ends_them() {
    let sandbox = project(
        "for me, other in [('a', 'b'), ('b', 'a')]:
    test(me, cmd = 'touch {}; until test -f {}; do sleep 0.01; done'.format(me, other), timeout = 100)
test('long', cmd = 'touch started; sleep 1000', timeout = 0)",
    );
    sandbox.ok("hone test -j2 a b");
    let child = sandbox.start("exec hone test long");
    sandbox.wait_for("started");
    sandbox.ok(&format!("kill -INT {}", child.id()));
    assert_eq!(finish(child).status, 130);
}

#[test]
fn what_is_installed_under_destdir_can_be_moved_and_built_against() {
    let sandbox = project(
        "project('p', version = '3.4', description = 'A #1 ${library}')
shared = option.bool('shared', default = False)
base = cc_library('base', srcs = ['base.c'], libs = ['m'], private_deps = [pkg_config('zlib')])
config = configure_file('config', out = 'p/config.h', values = {'N': 5})
core = cc_library('core', srcs = ['core.cc'], shared = shared, version = '3.4.1', public_includes = ['include'], public_headers = [config],
    public_defines = {'TEXT': c_string('a b')}, private_deps = [base])
install(core, cc_binary('app', srcs = ['main.c'], deps = [core]))\ninstall('data', dir = 'share/p')",
    );
    sandbox.write("base.c", "#include <math.h>\n#include <zlib.h>\nint base(int n) { return cbrt(n) + !zlibVersion(); }");
    sandbox.write(
        "core.cc",
        "extern \"C\" { int base(int); int core() { return base(*new int(1000)); } }",
    );
    sandbox
        .write("include/p/core.h", "#include <p/config.h>\nint core(void);")
        .write("include/notes.txt", "")
        .write("data/deep/x", "");
    sandbox.write("include/p/Dense", "").ok("ln -s .. data/deep/up");
    sandbox.write("main.c", &printing("#include <p/core.h>", "core() + N + (int)sizeof TEXT"));
    for (shared, libraries) in
        [("false", "libbase.a libcore.a"), ("true", "libcore.so libcore.so.3 libcore.so.3.4.1")]
    {
        let line = format!(
            "rm -rf stage ../moved; umask 077; DESTDIR=stage hone install -D shared={shared} --prefix /opt/p; mv stage/opt/p ../moved; rm -r hone-out
            ../moved/bin/app; export PKG_CONFIG_PATH=$(realpath ../moved/lib/pkgconfig); pkg-config --modversion core
            eval \"cc main.c -o user $(pkg-config --cflags --libs core)\"; LD_LIBRARY_PATH=../moved/lib ./user
            cd ../moved; echo $(cd lib; ls lib*) $(find include share -type f | LC_ALL=C sort) $(stat -c %a bin/app include/p/core.h include/p)"
        );
        let files =
            "include/p/Dense include/p/config.h include/p/core.h share/p/data/deep/x 755 644 755";
        assert_eq!(sandbox.ok(&line), format!("19\n3.4.1\n19\n{libraries} {files}\n"));
    }
}
