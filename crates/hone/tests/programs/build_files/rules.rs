//! Rules of the user's own.

use super::{EVALUATED, project};
use crate::sandbox::count;

#[test]
fn commands_are_made_of_formats_hidden_inputs_and_argument_files() {
    let sandbox = project(
        r#"def _impl(ctx):
    out, hidden, a = ctx.actions.declare_output('out'), ctx.actions.write('hidden', ['h', 1]), ctx.attrs.src
    args = cmd_args(cmd_args(['x y', 2], format = '<{}>', prepend = '-p'), cmd_args(a, 'b', delimiter = ','), hidden = hidden)
    args.add(cmd_args(a, parent = 1), cmd_args("it's", quote = 'shell'), None)
    script = 'o=$1; f=${2#@}; shift 2; { printf "%s|" "$@"; cat "$f" ' + hidden.path + '; } > $o'
    ctx.actions.run(['sh', '-c', script, 'sh', out.as_output(), cmd_args('in file', a, argfile = '@{}'), args], category = 'own_kind', local_only = True)
    json = ctx.actions.write_json('j.json', {'a': a, 'args': cmd_args(1, 'x'), 's': struct(n = [None, 1.5, 'é"'])}, with_inputs = True)
    copy = ctx.actions.copy('copy', a)
    tree = ctx.actions.symlinked_dir('tree', {'s/a': a, 'o': out, 'd': ctx.actions.copy('d', source_file('sub'))})
    return [DefaultInfo(default_outputs = [out, copy, tree], other_outputs = [json])]
mine = rule(impl = _impl, attrs = {'src': attrs.source()})
mine('m', src = 'sub/a')"#,
    ).with_portable_commands();
    sandbox.write("sub/a", "A\n");
    assert_eq!(count(&sandbox.events("hone build -B o"), "own_kind", "ran"), 1);
    let out = "-p|<x y>|-p|<2>|.hone/src/sub/a,b|.hone/src/sub|'it'\\''s'|in\\ file\n.hone/src/sub/a\nh\n1\n";
    let json = r#"{"a":".hone/src/sub/a","args":["1","x"],"s":{"n":[null,1.5,"é\""]}}"#;
    assert_eq!(
        sandbox.ok("cd o/gen/m; cat tree/o j.json copy tree/s/a tree/d/a"),
        format!("{out}{json}\nA\nA\nA\n")
    );
    assert_eq!(sandbox.ran("hone build -B o"), "");
}

#[test]
fn a_rules_mistakes_are_named() {
    let sandbox = project("");
    for (body, expected) in [
        ("ctx.actions.declare_output('x')", "no action makes the declared output gen/t/x"),
        ("ctx.actions.write('x', ''); ctx.actions.write('x', '')", "has the output gen/t/x twice"),
        ("x = ctx.actions.write('x', ''); ctx.actions.write(x, '')", "makes gen/t/x already"),
        (
            "ctx.actions.symlinked_dir('x', {}); ctx.actions.write('x/y', '')",
            "is inside the directory gen/t/x",
        ),
        ("ctx.actions.run(['true'], category = 'c')", "needs an output"),
        ("ctx.actions.write('//.hone/graph', '')", "hone's own"),
        ("cmd_args({})", "not of a value of type dict"),
        ("return [Info(n = 'x')]", "`n` of Info must be int"),
        ("return [Info(m = 1)]", "there is no field 'm'"),
        ("return [Info(n = 1), Info(n = 2)]", "returns Info twice"),
        ("return 3", "must return a list of providers"),
        ("write_file('w', content = '')", "cannot declare a target"),
        ("ctx.attrs.nothing", "nothing"),
    ] {
        let code = format!(
            "Info = provider(fields = {{'n': int}})\ndef _impl(ctx: Context):\n    {body}\n    return []\nr = rule(impl = _impl)\nr('t')"
        );
        sandbox.write("BUILD.hone", &code).fails("hone build", &[expected]);
    }
}

const SETS: &str = "Set = transitive_set(
    args_projections = {'files': lambda value: value.file, 'unseen': lambda value: cmd_args(hidden = value.file)},
    json_projections = {'name': lambda value: value.name},
    reductions = {'depth': lambda children, value: 1 + max(children + [0])})
Info = provider(fields = ['set'])
def _node(ctx):
    value = struct(name = ctx.name, file = ctx.actions.write('f', ctx.attrs.text or ctx.name))
    return [Info(set = ctx.actions.tset(Set, value = value, children = [it[Info].set for it in ctx.attrs.deps]))]
node = rule(impl = _node, attrs = {'deps': attrs.list(attrs.dep([Info]), default = []), 'text': attrs.option(attrs.string())})
def _join(ctx):
    out = ctx.actions.declare_output('out')
    files = ctx.attrs.of[Info].set.project_as_args('files', ordering = 'topological')
    ctx.actions.run(shell_command('cat $files > $out', {'files': files, 'out': out.as_output()}), category = 'join')
    return [DefaultInfo(default_output = out)]
join = rule(impl = _join, attrs = {'of': attrs.dep([Info])})
";

#[test]
fn a_transitive_set_has_each_member_once_in_each_order_and_its_files_are_inputs() {
    let sandbox = project(
        "load('sets.star', 'Info', 'join', 'node')\nd = node('d', text = 'd')\ntop = node('a', deps = [node('b', deps = [d]), node('c', deps = [d])])
set = top[Info].set\njoin('j', of = top)
print(set.reduce('depth'), *[''.join(set.project_as_json('name', ordering = it)) for it in ['preorder', 'postorder', 'bfs', 'topological']])",
    );
    sandbox.write("sets.star", SETS);
    assert_eq!(
        sandbox.printed("hone build -B o j; cat o/gen/j/out"),
        "3 abdc dbca abcd abcd\nabcd"
    );
    sandbox.edit("BUILD.hone", "text = 'd'", "text = 'D'");
    assert_eq!(sandbox.ok("hone build -B o j; cat o/gen/j/out"), "abcD");
}

#[test]
fn a_long_chain_of_sets_costs_the_graph_no_more_than_its_length() {
    let sandbox = project("");
    sandbox.write("sets.star", &SETS.replace("as_args('files'", "as_args('unseen'"));
    let size = |length: usize| {
        let code = format!(
            "load('sets.star', 'join', 'node')\nlast = []\nfor n in range({length}):\n    last = [node(str(n), deps = last)]\n    join('j' + str(n), of = last[0])"
        );
        sandbox
            .write("BUILD.hone", &code)
            .ok("hone configure -B o; wc -c < o/.hone/graph")
            .trim()
            .parse::<usize>()
            .unwrap()
    };
    assert!(size(2000) < 5 * size(500));
}

const PLANNED: &str = r#"def _impl(ctx):
    plan, out = ctx.actions.copy('plan', ctx.attrs.plan), ctx.actions.declare_output('all.h')
    def outer(ctx, artifacts, outputs):
        print('outer')
        parts = [ctx.actions.write(name, text) for name, text in artifacts[plan].read_json().items()]
        def inner(ctx, artifacts, outputs):
            print('inner')
            ctx.actions.write(outputs[out], ' + '.join([artifacts[it].read_string() for it in parts]))
        ctx.actions.dynamic_output(dynamic = parts, outputs = [outputs[out]], f = inner)
    ctx.actions.dynamic_output(dynamic = [plan], inputs = [], outputs = [out.as_output()], f = outer)
    return [DefaultInfo(default_output = out)]
planned = rule(impl = _impl, attrs = {'plan': attrs.source()})
cc_binary('app', srcs = ['main.c', planned('p', plan = 'plan.json')])
"#;

#[test]
fn dynamic_outputs_nest_and_are_recorded() {
    let sandbox = project(&(EVALUATED.to_owned() + PLANNED));
    sandbox
        .write("main.c", &super::printing("", "\n#include \"all.h\"\n"))
        .write("plan.json", r#"{"a": "1", "b": "20"}"#);
    assert_eq!(sandbox.printed("hone run -B o app"), "evaluated\nouter\ninner\n21");
    assert_eq!(
        (sandbox.printed("touch plan.json; hone build -B o"), sandbox.ran("hone build -B o")),
        (String::new(), String::new())
    );
    sandbox.edit("plan.json", r#""b": "20""#, r#""c": "300""#);
    assert_eq!(
        sandbox.printed("hone run -B o app; echo $(ls o/gen/p)"),
        "outer\ninner\n301\na all.h c plan"
    );
    assert_eq!(sandbox.printed("rm o/gen/p/c o/gen/p/all.h; hone run -B o app"), "301");
    assert_eq!(
        sandbox.printed("rm o/.hone/expansions/*.*; hone run -B o app"),
        "outer\ninner\n301"
    );
    assert_eq!(sandbox.ok("hone clean -B o; ls o"), "compile_commands.json\n");
    sandbox.write("plan.json", "{").fails("hone build -B o", &["is not JSON", "BUILD.hone:6"]);
}
