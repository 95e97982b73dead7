//! After any series of changes to a project, an incremental build gives what a clean one does.

use super::project;
use proptest::prelude::*;
use proptest::strategy::ValueTree;
use proptest::test_runner::{Config, RngSeed, TestRunner};

const BUILD: &str = r##"names = [it.removeprefix('parts/') for it in glob(['parts/*'])]
def _sum(ctx):
    out, plan = ctx.actions.declare_output('sum.h'), ctx.attrs.plan
    def expand(ctx, artifacts, outputs):
        terms = [ctx.actions.write('t{}'.format(n), '+' + it) for n, it in enumerate(artifacts[plan].read_string().split())]
        ctx.actions.run(shell_command('cat /dev/null $terms > $out', {'terms': terms, 'out': out.as_output()}), category = 'sum')
    ctx.actions.dynamic_output(dynamic = [plan], outputs = [out], f = expand)
    return [DefaultInfo(default_output = out)]
tree = genrule('tree', srcs = ['parts/' + it for it in names], outs = ['t/'], cmd = 'for f in $in; do cp "$f" $out; done')
plan = genrule('plan', srcs = [tree], outs = ['plan'], cmd = 'find $in -type f | sort | xargs cat /dev/null ../unnamed > $out')
total = rule(impl = _sum, attrs = {'plan': attrs.source()})('sum', plan = plan)
headers = [write_file(it + '.h', content = '#define {} 100'.format(it)) for it in names]
lib = cc_library('lib', srcs = ['lib.c', total] + headers, includes = ['first', 'second'], shared = read_file('shared') == '1\n')
cc_binary('app', srcs = ['main.c'], deps = [lib], defines = {'KIND': read_file('shared').strip()})
"##;
const LIBRARY: &str = "#if __has_include(<a.h>)\n#include <a.h>\n#else\n#define a 0\n#endif\nint lib = a +\n#include <value.h>\n#include <sum.h>\n;";

fn change() -> impl Strategy<Value = String> {
    let file = || prop::sample::select(vec!["parts/a", "parts/b", "parts/c", "first/value.h"]);
    let any_file = || prop_oneof![file(), Just("unnamed"), Just("second/value.h"), Just("shared")];
    prop_oneof![
        4 => (any_file(), 0..3).prop_map(|(file, value)| format!("echo {value} >{file}")),
        2 => file().prop_map(|file| format!("rm -f {file}")),
        1 => (any_file(), 0..3).prop_map(|(file, value)| format!("echo {value} >{file}; touch -d 2001-01-01 {file}")),
        1 => prop::sample::select(vec!["gen/tree", "gen/sum", "lib", ".hone/expansions", ".hone/graph"]).prop_map(|it| format!("hone configure -B o; rm -rf o/{it}; hone configure -B o")),
    ]
}

#[test]
fn an_incremental_build_equals_a_clean_one() {
    let number = |name, default| std::env::var(name).map_or(default, |text| text.parse().unwrap());
    let mut runner = TestRunner::new(Config {
        rng_seed: RngSeed::Fixed(number("HONE_TEST_SEED", 1)),
        ..Config::default()
    });
    let sandbox = project(BUILD);
    sandbox
        .write("lib.c", LIBRARY)
        .write("main.c", &super::printing("extern int lib;", "lib + KIND"));
    sandbox.ok("mkdir parts first second; echo 1 | tee unnamed shared second/value.h parts/a");
    let files = |build: &str| {
        format!(
            "hone build -B {build} --mode release && cd {build} && bin/app && find bin lib gen -type f ! -name '*.d' | sort | xargs sha1sum"
        )
    };
    for _ in 0..number("HONE_TEST_STEPS", 12) {
        let change = prop::collection::vec(change(), 1..3)
            .new_tree(&mut runner)
            .unwrap()
            .current()
            .join("; ");
        let incremental = sandbox.ok(&format!("{change}; {}", files("o")));
        assert_eq!(sandbox.ran("hone build -B o"), "", "{change}");
        assert_eq!(
            incremental,
            sandbox.ok(&format!("rm -rf clean; export HONE_CACHE=off; {}", files("clean"))),
            "{change}"
        );
    }
}
