//! `hone ci`.

use crate::sandbox::{LLVMS, REPOSITORY, Sandbox, finish};

const GIT: &str = "export GIT_AUTHOR_NAME=t GIT_COMMITTER_NAME=t EMAIL=t@example.org";

fn recipes(text: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("CI.hone", text);
    sandbox
}

/// Without times, paths and the ends of logs.
fn verdicts(output: &str) -> Vec<&str> {
    let lines = output.lines().filter(|line| !line.contains(": in /") && !line.starts_with("    "));
    lines.map(|line| line.trim().split(" (").next().unwrap()).collect()
}

#[test]
fn tcc_bootstraps_to_a_fixed_point_and_passes_its_checks() {
    // Its own build cannot take a space in a path.
    let sandbox = Sandbox::named("plain");
    let output = sandbox.ok(&format!("'{REPOSITORY}/scripts/corpus' tcc .; cp '{REPOSITORY}/examples/tcc/CI.hone' .; hone ci run bootstrap"));
    assert!(
        verdicts(&output).ends_with(&[
            "ok      third: identical",
            "ok      third: programs",
            "ok      third: preprocessor",
            "1 passed, 0 skipped, 0 failed"
        ]),
        "{output}"
    );
    assert_eq!(sandbox.run("cd hone-out/ci/bootstrap; cmp first/tcc second/tcc").status, 1);
}

#[test]
fn the_sanitizers_builder_finds_undefined_behaviour() {
    let sandbox = Sandbox::new().with_llvm(&LLVMS[0]);
    sandbox.ok(&format!("cp -r '{REPOSITORY}/examples/wordstats/.' .; hone ci run sanitizers"));
    sandbox.ok("echo '__attribute__((constructor)) static void f(void) { volatile int n = 2147483647; n += 1; }' >> src/text.c");
    sandbox.fails(
        "hone ci run --tag quick",
        &["FAILED  test", "signed integer overflow", "1 passed, 0 skipped, 1 failed: sanitizers"],
    );
}

#[test]
fn a_failed_check_lets_the_others_run_and_anything_else_ends_the_builder() {
    let sandbox = recipes(
        "first = stage('first', checks = [run('echo \"<why>\"; exit 3', name = 'bad'), run(['true'], name = 'good')])
builder('checks & more', script = 'true', stages = [first, stage('second')])
builder('breaks', script = ['no-such-program'], checks = [run('true')])
builder('hangs', script = 'sleep 1000', timeout = 1)
builder('works', script = 'echo \"$HONE_BUILDER\"')",
    );
    let output = sandbox.run("hone ci run --junit out.xml");
    let expected = [
        "ok      first: script",
        "FAILED  first: bad",
        "ok      first: good",
        "FAILED  script",
        "TIMEOUT script",
        "ok      script",
    ];
    assert_eq!(
        (output.status, &verdicts(&output.stdout)[..6]),
        (1, &expected[..]),
        "{}",
        output.stdout
    );
    assert!(sandbox.read("hone-out/ci/works/.logs/01-script.log").ends_with("\nworks\n"));
    let read = "import xml.etree.ElementTree as E\nsuites = E.parse('out.xml').getroot()\nprint(suites[0][1].find('system-out').text.split()[-1])
for s in suites: print(s.get('name'), s.get('tests'), s.get('failures'), s.get('skipped'))";
    assert_eq!(
        sandbox.write("read.py", read).ok("python3 read.py"),
        "<why>\nchecks & more 4 1 1\nbreaks 2 1 1\nhangs 1 1 0\nworks 1 0 0\n"
    );
}

#[test]
fn a_stage_is_incremental_until_it_is_clean_or_its_recipe_or_compiler_changes() {
    let sandbox = recipes(
        "tool = stage('tool', script = 'cp \"$HONE_SOURCE_DIR/cc\" cc')
user = stage('user', compiler = output(tool, 'cc'), env = {'N': 1}, script = 'test -f \"$CC\"; printf x >> count')
builder('b', directory = 'work', stages = [tool, user])",
    );
    sandbox.write("cc", "1");
    let count = |line: &str| sandbox.ok(&format!("{line} >&2; cat work/user/count")).len();
    let lines = [
        "hone ci run",
        "hone ci run",
        "hone ci run --clean",
        "hone ci run",
        "echo 2 >cc; hone ci run",
        "hone ci run",
        "sed -i 's/: 1/: 2/' CI.hone; hone ci run",
    ];
    assert_eq!(lines.map(count), [1, 2, 1, 2, 1, 2, 1]);
    sandbox.write("precious/user/file", "").edit("CI.hone", "'work'", "'precious'");
    sandbox.fails("hone ci run --clean", &["is no builder's directory"]);
    assert!(sandbox.exists("precious/user/file"));
}

#[test]
fn cmake_gets_its_cache_file_options_targets_and_checks_and_forgets_those_that_go() {
    let sandbox = recipes(
        "builder('b', source = 'sub', cache_file = 'my cache.cmake', options = {'ONE': \"it's $(x)\", 'DIR': source('sub')}, configure_args = ['-DTWO:BOOL=ON'],
    targets = ['first'], checks = ['check-all', run('cat seen')])",
    );
    sandbox.write(
        "my cache.cmake",
        "set(CMAKE_BUILD_TYPE Special CACHE STRING \"\")\nset(EARLY yes CACHE STRING \"\")",
    );
    sandbox.write(
        "sub/CMakeLists.txt",
        "cmake_minimum_required(VERSION 3.20)\nset(SEEN ${EARLY})\nproject(p NONE)\nget_filename_component(LAST \"${DIR}\" NAME)
file(WRITE ${CMAKE_BINARY_DIR}/seen \"${SEEN} ${CMAKE_BUILD_TYPE} ${ONE} ${LAST} ${TWO}|\")
add_custom_target(first touch first.done)\nadd_custom_target(check-all test -f first.done)\nadd_custom_target(other ALL false)",
    );
    assert!(sandbox.ok("hone ci run -v").contains("yes Special it's $(x) sub ON|"));
    sandbox.edit("CI.hone", "['-DTWO:BOOL=ON']", "[]");
    assert!(sandbox.ok("hone ci run -v").contains("sub |"));
    sandbox.ok("hone ci run --clean --dry-run | grep -F 'build -C'; test -f hone-out/ci/b/build/first.done");
    sandbox.ok("hone ci run --clean --rehearse -v | grep -F 'first.done'; test ! -f hone-out/ci/b/build/first.done");
}

#[test]
fn a_stage_is_optimised_and_the_next_compiles_with_the_result() {
    let sandbox = recipes(
        "fast = optimized('wrapper', train = '{} --version', args = ['--stages=pgo', '--prefer=pgo', '--rounds=2'])
first = stage('first', targets = ['wrapper'], optimize = fast)
second = stage('second', compiler = [output(first, 'optimized/wrapper')], targets = ['app'], checks = [run('bin/app')])
builder('b', mode = 'release', stages = [first, second], checks = [])",
    )
    .with_llvm(&LLVMS[0]);
    sandbox.write(
        "BUILD.hone",
        "cc_binary('wrapper', srcs = ['wrapper.c'])\ncc_binary('app', srcs = ['app.c'])",
    );
    let wrapper = "#include <stdlib.h>\n#include <sys/wait.h>\n#include <unistd.h>\nint main(int n, char **v) {
        if (!fork()) { char *all[n + 2]; all[0] = \"gcc\"; all[1] = \"-DSTATUS=0\"; for (int i = 1; i <= n; i++) all[i + 1] = v[i]; execvp(\"gcc\", all); }
        wait(&n); return WEXITSTATUS(n); }";
    sandbox.write("wrapper.c", wrapper).write("app.c", "int main(void) { return STATUS; }");
    let output = sandbox.ok("hone ci run");
    assert!(
        ["ok      first: optimize", "ok      second: run"].iter().all(|it| output.contains(it)),
        "{output}"
    );
    assert!(sandbox.read("hone-out/ci/b/.logs/02-first-optimize.log").contains("pgo"));
}

#[test]
fn builders_whose_paths_are_untouched_are_skipped() {
    let sandbox = Sandbox::new();
    let text = "for name, paths in {'src': ['src'], 'c': ['**/*.c'], 'outer': ['../shared é'], 'always': []}.items():\n    builder(name, paths = paths, script = 'true')";
    sandbox
        .write("p/CI.hone", text)
        .write("p/src/a.h", "")
        .write("p/src2/x", "")
        .write("shared é/s", "");
    sandbox.ok(&format!("{GIT}; git init -q; git add .; git commit -qm first; git tag base"));
    let ran = |change: &str| {
        let line = format!(
            "{GIT}; git reset -q --hard base; git clean -qfd; {change}; hone ci run -C p --changed-since base | sed -n 's/: in .*//p'"
        );
        sandbox.ok(&line).replace('\n', " ")
    };
    assert_eq!(ran("echo >p/src2/x"), "always ");
    assert_eq!(ran("git mv p/src/a.h p/src2; git commit -qm moved"), "src always ");
    assert_eq!(ran("touch p/src2/new.c 'shared é/new'"), "c outer always ");
    assert_eq!(ran("echo >>p/CI.hone"), "src c outer always ");
    assert_eq!(ran("touch p/hone.lock"), "src c outer always ");
    sandbox
        .fails("hone ci run -C p --changed-since nowhere", &["cannot find the revision 'nowhere'"]);
}

#[test]
fn a_builder_runs_when_the_submodule_that_holds_its_path_has_changed() {
    let sandbox = Sandbox::new();
    let text = "for name, path in {'inner': 'lib/src', 'glob': '**/*.c', 'other': 'library'}.items():\n    builder(name, paths = [path], script = 'true')";
    sandbox.write("CI.hone", text).write("lib/src/x.c", "");
    let commit = "git -C lib add .; git -C lib commit -qm next; git add .; git commit -qm next";
    sandbox.ok(&format!(
        "{GIT}; git init -q; git init -q lib; {commit}; echo > lib/src/x.c; {commit}"
    ));
    assert_eq!(
        sandbox.ok("hone ci run --changed-since HEAD~ | sed -n 's/: in .*//p'"),
        "inner\nglob\n"
    );
}

#[test]
fn further_repositories_are_checked_out_at_their_revisions() {
    let sandbox = Sandbox::new();
    sandbox.ok(&format!("{GIT}; git init -q 'the suite'; cd 'the suite'; for n in 1 2; do echo $n >n; git add n; git commit -qm $n; done"));
    let old = sandbox.ok("git -C 'the suite' rev-parse --short HEAD~");
    let text = format!(
        "new, old = repository('the suite'), repository('the suite', revision = '{}', name = 'old')
builder('b', repositories = [new, old], script = ['sh', '-c', 'cat \"$@\" > seen', 'sh', output(new, 'n'), output(old, 'n')])",
        old.trim()
    );
    let line = "hone ci run >&2; cat hone-out/ci/b/build/seen";
    assert_eq!(sandbox.write("CI.hone", &text).ok(line), "2\n1\n");
    assert_eq!(
        sandbox.ok(&format!("{GIT}; (cd 'the suite'; echo 3 >n; git commit -qam 3); {line}")),
        "3\n1\n"
    );
}

#[test]
fn mistakes_in_a_recipe_are_named_with_their_place() {
    let sandbox = recipes("");
    sandbox.fails("hone ci list", &["declares no builder"]);
    for (text, expected) in [
        ("builder('a')\nbuilder('a')", "has been declared already"),
        ("builder('a', tagz = [])", "tagz"),
        ("builder('a', mode = 'fast')", "one of debug, release"),
        ("builder('a', script = 'make', targets = ['x'])", "takes the place of"),
        (
            "s = stage('s')\nbuilder('a', stages = [stage('t', compiler = output(s, 'cc')), s])",
            "does not come before it",
        ),
        ("builder('a\\nb')", "one line"),
        ("builder('a', checks = [1])", "a check is a target"),
    ] {
        sandbox.write("CI.hone", text).fails("hone ci list", &[expected, "CI.hone:", "^^^"]);
    }
    sandbox.write("CI.hone", "\u{feff}builder('linux', tags = ['quick'])\r\n");
    sandbox.fails("hone ci run linus", &["did you mean 'linux'"]);
    sandbox.fails("hone ci run --tag slow", &["there is no tag 'slow'"]);
}

#[test]
fn ctrl_c_ends_the_step_and_starts_no_other() {
    let sandbox = recipes(
        "builder('a', script = 'touch \"$HONE_SOURCE_DIR/started\"; sleep 1000')\nbuilder('b', script = 'true')",
    );
    let child = sandbox.start("exec hone ci run");
    sandbox.wait_for("started");
    sandbox.ok(&format!("kill -INT {}", child.id()));
    assert!(finish(child).status == 130 && !sandbox.exists("hone-out/ci/b"));
}

#[test]
fn names_stay_text_in_both_exports() {
    let name = "-it's \"${{ github.token }}\" $(touch no) @id@ \\ é😀";
    let sandbox = recipes(&format!(
        "builder({name:?}, workers = ['big one'], tags = ['a\"b'], script = 'true')\nbuilder('A', collapse = False, script = 'false')\nbuilder('a', script = 'false')"
    ));
    let tools = format!("{REPOSITORY}/target/tools/bin");
    sandbox.ok("hone ci export github > w.yml; hone ci export buildbot > b.py");
    sandbox.ok(&format!("'{REPOSITORY}/target/actionlint/bin/actionlint' w.yml"));
    // Runs the workflow's script as a runner would, and the command that Buildbot is given.
    let run = r#"import ast, os, subprocess, yaml
step = next(iter(yaml.safe_load(open("w.yml"))["jobs"].values()))["steps"]
step = next(it for it in step if it.get("name") == "Run the builder")
name = step["env"]["BUILDER"].removeprefix("${{ '").removesuffix("' }}").replace("''", "'")
subprocess.run(["bash", "-ec", step["run"]], env=os.environ | step["env"] | {"BUILDER": name, "BASE": "", "RUNNER_TEMP": "t", "HONE_REMOTE": "off", "HONE_REMOTE_READ_ONLY": "off"}, check=True)
listed = next(it for it in ast.parse(open("b.py").read()).body if isinstance(it, ast.Assign))
subprocess.run(ast.literal_eval(listed.value)[0]["command"], check=True)
"#;
    let output = sandbox
        .write("run.py", run)
        .ok(&format!("'{tools}/python3' run.py; test -f t/logs/junit.xml; find . -name no"));
    assert_eq!(
        (output.matches(&format!("{name}: in /")).count(), output.contains("/no\n")),
        (2, false),
        "{output}"
    );
}

#[test]
fn the_workflow_keeps_results_between_runs_and_a_pull_request_only_reads_them() {
    let sandbox = Sandbox::new();
    // Runs the scripts as a runner would. The folder stays, as if the cache's actions had carried it.
    let run = r#"import os, re, subprocess, sys, yaml
steps = next(iter(yaml.safe_load(open("../w.yml"))["jobs"].values()))["steps"]
temp = os.path.abspath("../temp")
names = {"vars.HONE_REMOTE": "", "vars.HONE_GIT_URL": "", "runner.temp": temp, "github.event_name": sys.argv[1],
    "github.event.pull_request.base.sha": "", "github.event.before": "", "steps.hone.outputs.commit": ""}
def value(found):
    text = re.sub(r"\b(vars|runner|github|steps)\.[\w.]+", lambda it: repr(names[it[0]]), found[1])
    return eval(text.replace("||", "or").replace("&&", "and"), {"format": str.format})
for step in (it for it in steps if "run" in it):
    variables = {name: re.sub(r"\$\{\{(.*)}}", value, text) for name, text in step.get("env", {}).items()}
    subprocess.run(["bash", "-ec", step["run"]], env=os.environ | variables | {"RUNNER_TEMP": temp}, check=True)
"#;
    sandbox
        .write("run.py", run)
        .write("p/CI.hone", "builder('all')")
        .write("p/BUILD.hone", "project('p')\ncc_test('app', srcs = ['app.c'])")
        .write("p/app.c", "int main(void) { return 0; }")
        .ok("mkdir temp; cd p; hone ci export github > ../w.yml");
    let python = format!("'{REPOSITORY}/target/tools/bin/python3'");
    for (event, expected) in
        [("pull_request", "ran"), ("push", "ran"), ("pull_request", "remote-restored")]
    {
        let events = sandbox.events(&format!(
            "cd p; rm -rf hone-out \"$HONE_CACHE_DIR\"; {python} ../run.py {event}"
        ));
        let result = |kind: &str| &events.iter().find(|it| it.kind == kind).unwrap().result;
        assert_eq!(["compile", "link", "test"].map(result), [expected; 3], "{event}");
    }
}

#[test]
fn a_builder_is_not_skipped_when_anything_that_it_names_has_changed() {
    let sandbox = Sandbox::new();
    let text = "load('common.star', 'NAME')
builder(NAME, paths = ['src'], script = 'true')
builder('script', paths = ['src'], script = ['sh', source('../check')])
builder('follower', paths = ['src'], script = 'true', repositories = [repository('../other')])";
    sandbox.write("p/CI.hone", text).write("p/common.star", "NAME = 'plain'").write("check", "");
    sandbox.ok(&format!(
        "{GIT}; git init -q; git add .; git commit -qm first; git clone -q . other; echo other >.git/info/exclude"
    ));
    let ran = |change: &str| {
        let line = format!(
            "git reset -q --hard; {change}; hone ci run -C p --changed-since HEAD | sed -n 's/: in .*//p' | xargs"
        );
        sandbox.ok(&line)
    };
    assert_eq!(ran(":"), "follower\n");
    assert_eq!(ran("echo >>check"), "script follower\n");
    assert_eq!(ran("echo >>p/common.star"), "plain script follower\n");
}

#[test]
fn a_builder_installs_and_tests_the_program_that_it_has_optimised() {
    let cmake = "cmake_minimum_required(VERSION 3.20)\nproject(p C)\nadd_executable(app app.c)\ninstall(TARGETS app)\n\
        enable_testing()\nadd_test(NAME app COMMAND app)";
    for (file, text) in
        [("BUILD.hone", "install(cc_test('app', srcs = ['app.c']))"), ("CMakeLists.txt", cmake)]
    {
        let sandbox = Sandbox::new().with_llvm(&LLVMS[0]);
        sandbox
            .write(file, text)
            .write("app.c", "int main(void) {\n#ifndef __OPTIMIZE__\nreturn 1;\n#endif\n}");
        let fast =
            "optimized('app', train = '{}', args = ['--stages=pgo', '--prefer=pgo', '--rounds=2'])";
        sandbox.write("CI.hone", &format!("builder('b', install = True, optimize = {fast})"));
        sandbox.ok("for _ in 1 2; do hone ci run; cmp hone-out/ci/b/build/installed/bin/app hone-out/ci/b/build/optimized/app; done");
    }
}
