//! The generators that hone knows, those in Node, and what it says of the others.

use super::{REBUILD, project};

#[test]
fn well_known_generators_are_cached_with_what_they_include() {
    let statements = "\
build a.pb.cc: run a.proto
  cmd = cd . && protoc --cpp_out=. --c_out=. a.proto
build a.txt: run a.proto
  cmd = protoc --plugin=protoc-gen-mine=./plugin --mine_out=. a.proto && cmake -E touch a.txt
build b.c: run b.y
  cmd = cmake -E env A=b bison -d -o b.c b.y
build l.c: run l.l
  cmd = cmake -E chdir . flex -o l.c l.l
build t.inc: run t.td
  cmd = bin/llvm-min-tblgen t.td -I . -o t.inc --write-if-changed
  restat = 1
";
    let sandbox = project("gcc", "", statements);
    let proto = "syntax = \"proto3\"; import \"b.proto\"; message A { B b = 1; }";
    sandbox.write("a.proto", proto).write("b.proto", "syntax = \"proto3\"; message B {}");
    sandbox.write("b.y", "%%\ns: ;\n").write("l.l", "%%\na ;\n");
    sandbox.write("t.td", "include \"u.td\"\n").write("u.td", "def One;\n");
    sandbox.script("plugin", "#!/bin/sh\ncat >/dev/null\n");
    sandbox.ok("mkdir bin; ln -s \"$(command -v llvm-tblgen)\" bin/llvm-min-tblgen; hone-ninja");
    assert_eq!(
        sandbox.results(&format!("rm b.h a.pb-c.c; {REBUILD}; cat b.h a.pb-c.c")),
        "a.pb.cc=restored a.txt=restored b.c=restored l.c=restored t.inc=restored"
    );
    sandbox.edit("b.proto", "{}", "{ int32 c = 1; }");
    sandbox.edit("u.td", "One", "Two");
    assert_eq!(sandbox.results("hone-ninja"), "a.pb.cc=ran a.txt=ran t.inc=ran");
    assert!(sandbox.read("t.inc").contains("Two"));

    sandbox.script("plugin", "#!/bin/sh\ndate >&2; cat >/dev/null\n");
    assert!(sandbox.ok("hone-ninja; hone why a.txt").contains("it runs date"));
    sandbox.script("my-m4", "#!/bin/sh\nuname >/dev/null; exec m4 \"$@\"\n");
    assert_eq!(sandbox.results("M4=./my-m4 hone-ninja b.c l.c"), "b.c=ran l.c=ran");
}

#[test]
fn a_generator_in_node_is_cached_unless_it_really_uses_chance_or_the_clock() {
    let sandbox = project("gcc", "", "build v.h: run gen.js\n  cmd = node gen.js\n");
    let package =
        "exports.v = () => 1; exports.id = () => Math.random(); exports.now = () => new Date();";
    sandbox.write("node_modules/p/index.js", package);
    sandbox.write("hone.toml", "cache.generators = ['gen.js']");
    let results = |value: &str| {
        let script = format!(
            "const p = require('p'); require('fs').promises.writeFile('v.h', `${{{value}}}`);"
        );
        sandbox.write("gen.js", &script).results(&format!("hone-ninja; {REBUILD}"))
    };
    let steady =
        "p.v() + new Date(0).getTime() + require('crypto').createHash('md5').digest('hex')";
    assert_eq!(results(steady), "v.h=ran v.h=restored", "{}", sandbox.ok("hone why v.h"));
    sandbox.edit("node_modules/p/index.js", "1", "2");
    assert!(sandbox.ok("hone-ninja >&2; cat v.h").starts_with("2d41d8"));
    for value in [
        "p.id()",
        "p.now() % 7",
        "require('crypto').randomInt(9)",
        "process.hrtime.bigint() % 7n",
        "performance.now() % 7",
    ] {
        assert_eq!(results(value), "v.h=ran v.h=ran", "{value}");
    }
}

#[test]
fn a_variable_of_a_ci_system_counts_for_what_names_it() {
    let statements = "build v.h: run\n  cmd = sh gen.sh > v.h\nbuild w.h: run\n  cmd = printenv CI_JOB_ID > w.h\n\
        build a.o: cc a.c\n  cc = ./wrap-cc\n  flags = -Dunused\n\
        build b.o: cc a.c\n  cc = clang\n  flags = -fplugin=./plugin.so\n";
    let sandbox = project("gcc", "", statements);
    let wrapper = "#include <stdlib.h>\n#include <unistd.h>\n\
        int main(int n, char **v) { v[0] = \"gcc\"; v[1] = getenv(\"BUILD_TAG\"); execvp(\"gcc\", v); }";
    let plugin = "#include <stdlib.h>\nchar *number(void) { return getenv(\"BUILD_NUMBER\"); }";
    sandbox.write("hone.toml", "cache.generators = ['gen.sh', 'printenv']").write("a.c", "int a;");
    sandbox.write("gen.sh", "echo $GITHUB_SHA").write("wrap.c", wrapper).write("plugin.c", plugin);
    let set = "export CI_JOB_ID=1 BUILD_TAG=-Da=b";
    sandbox.ok(&format!(
        "gcc wrap.c -o wrap-cc; gcc -shared -fPIC plugin.c -o plugin.so; {set}; hone-ninja"
    ));
    for (variable, expected) in [
        ("GITHUB_RUN_ID=2", ""),
        ("GITHUB_SHA=2", "v.h=ran"),
        ("CI_JOB_ID=2", "w.h=ran"),
        ("BUILD_TAG=-Da=c", "a.o=ran"),
        ("BUILD_NUMBER=2", "b.o=ran"),
    ] {
        let results = sandbox.results(&format!("{set}; export {variable}; {REBUILD}"));
        let ran: Vec<_> = results.split(' ').filter(|it| it.ends_with("=ran")).collect();
        assert_eq!(ran.join(" "), expected, "{variable}");
    }
}

#[test]
fn the_statistics_rank_uncached_commands_by_time_and_say_how_to_list_them() {
    let statements = "build a: run\n  cmd = sh quick.sh > a\nbuild b: run\n  cmd = sh quick.sh > b\n\
        build c: run\n  cmd = cd . && sh tools/slow.sh > c\nbuild d: run\n  cmd = date > d\n";
    let sandbox = project("gcc", "", statements);
    sandbox.write("quick.sh", "").write("tools/slow.sh", "sleep 1").ok("hone-ninja");
    let line = "cache.generators = [\"slow.sh\"]";
    let stats = sandbox.ok("hone cache stats");
    assert!(stats.find(line).unwrap() < stats.find("quick.sh").unwrap(), "{stats}");
    assert_eq!(stats.matches("hone.toml").count(), 2, "{stats}");
    let first = &sandbox.json("hone cache stats --json")["reasons"][0];
    assert!(first["setting"] == line && first["ms"].as_u64() >= Some(1000), "{first}");
    let results = sandbox.write("hone.toml", line).results("rm c; hone-ninja; rm c; hone-ninja");
    assert_eq!(results, "c=ran c=restored");
}
