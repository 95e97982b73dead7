//! Faults that build tools have shipped, with depfiles and with manifests.

use super::{wait_for, with_manifest};
use crate::sandbox::{LLVMS, Sandbox, finish, tick};

#[test]
fn odd_names_survive_commands_depfiles_and_response_files() {
    let sandbox = with_manifest(
        "rule cc\n  command = gcc -MD -MF $out.d -x c -c $in -o $out && cp $out.rsp $out.seen\n  depfile = $out.d\n  \
         deps = gcc\n  rspfile = $out.rsp\n  rspfile_content = $in\nbuild o$ [1]$:%#$$.o: cc it's$ a$ \\.c\n",
    );
    let headers = ["a b.h", "c:d.h", "e\\f.h", "[g].h", "100%.h", "#i.h", "$j.h", "é;*.h"];
    headers.iter().for_each(|header| _ = sandbox.write(header, "//\n"));
    sandbox
        .write("it's a \\.c", &headers.map(|header| format!("#include \"{header}\"\n")).concat());
    assert_eq!(sandbox.ran("hone-ninja"), "o [1]:%#$.o");
    assert_eq!(sandbox.read("o [1]:%#$.o.seen"), r"'it'\''s a \.c'");
    for header in headers {
        assert_eq!(sandbox.ran("hone-ninja"), "", "before {header}");
        sandbox.edit(header, "//", "///");
        assert_eq!(sandbox.ran("hone-ninja"), "o [1]:%#$.o", "{header}");
    }
}

#[test]
fn a_depfile_may_have_crlf_be_empty_or_never_be_written() {
    let sandbox = with_manifest(
        "rule dep\n  command = touch $out; $cmd\n  depfile = $out.d\n  deps = gcc\n\
         build crlf: dep\n  cmd = printf 'crlf: \\\\\\r\\n h\\r\\n' > crlf.d\nbuild empty: dep\n  cmd = : > empty.d\nbuild never: dep\n",
    );
    sandbox.write("h", "1");
    assert_eq!(sandbox.ran("hone-ninja"), "crlf empty never");
    assert_eq!(sandbox.ran("hone-ninja"), "");
    sandbox.edit("h", "1", "2");
    assert_eq!(sandbox.ran("hone-ninja"), "crlf");
}

#[test]
fn a_depfiles_rules_are_united_and_apply_to_all_outputs() {
    for deps in ["gcc", ""] {
        let sandbox = with_manifest(&format!(
            "build one two: run\n  cmd = touch one two; printf 'two: a\\ntwo: b\\n\\na:\\nb:\\n' > d\n  depfile = d\n  deps = {deps}\n\
             build after: cat one\n"
        ));
        sandbox.write("a", "1").write("b", "1").ok("hone-ninja");
        for header in ["a", "b"] {
            assert_eq!(sandbox.ran("hone-ninja"), "");
            sandbox.edit(header, "1", "2");
            assert_eq!(sandbox.ran("hone-ninja"), "after one");
        }
        assert_eq!(sandbox.ran("rm b; hone-ninja"), "after one");
    }
}

#[test]
fn inputs_discovered_earlier_form_no_cycle() {
    let statement = |name: &str, inputs: &str| {
        format!(
            "build {name}: run {name}.src {inputs}\n  cmd = cat {name}.src {inputs} > {name}; echo {name}: {inputs} > {name}.d\n  depfile = {name}.d\n  deps = gcc\n"
        )
    };
    for target in ["a", "b"] {
        let sandbox = with_manifest(&(statement("a", "") + &statement("b", "a")));
        sandbox.write("a.src", "A").write("b.src", "B").ok("hone-ninja");
        sandbox.edit(
            "build.ninja",
            &(statement("a", "") + &statement("b", "a")),
            &(statement("a", "b") + &statement("b", "")),
        );
        sandbox.ok(&format!("hone-ninja {target} a"));
        assert_eq!((sandbox.read("a"), sandbox.ran("hone-ninja")), ("AB".into(), "".into()));
    }
}

#[test]
fn a_step_that_always_runs_and_changes_nothing_is_no_regeneration_loop() {
    let sandbox = with_manifest(
        "build force: phony\nbuild globs: run force\n  cmd = [ -e globs ] || touch globs\n  restat = 1\n\
         build build.ninja: run globs\n  cmd = touch build.ninja\n  generator = 1\nbuild out: run\n  cmd = touch out\ndefault out\n",
    );
    sandbox.ok("hone-ninja");
    assert_eq!(sandbox.ran("hone-ninja"), "globs");
}

#[test]
fn a_validation_may_depend_on_what_it_validates() {
    let sandbox = with_manifest("build out: cat in |@ checked\nbuild checked: cat out\n");
    assert_eq!(sandbox.write("in", "").ran("hone-ninja out"), "checked out");
    assert_eq!(sandbox.ran("rm checked; hone-ninja out"), "checked");
}

#[test]
fn a_console_step_ends_when_its_process_does() {
    let sandbox = with_manifest(&format!(
        "build out: run\n  cmd = ({}; touch gone) >/dev/null 2>&1 & touch out\n  pool = console\n",
        wait_for("go")
    ));
    sandbox.ok("hone-ninja");
    assert!(!sandbox.exists("gone"));
    // Nor does the daemon hold the directory's lock.
    assert_eq!(sandbox.run("hone-ninja").stderr, "");
    sandbox.write("go", "").wait_for("gone");
}

#[test]
fn directories_and_symbolic_links_as_outputs_settle() {
    let sandbox = with_manifest(
        "build dir: run in\n  cmd = mkdir -p dir\nbuild dangling: run in\n  cmd = ln -sfn nowhere dangling\n\
         build link: run in\n  cmd = ln -sfn old link\nbuild copy: cat link\n",
    );
    sandbox.write("old", "1").write("in", "1").ok("hone-ninja");
    sandbox.edit("in", "1", "2");
    assert_eq!(sandbox.ran("hone-ninja"), "copy dangling dir link");
    assert_eq!(sandbox.ran("hone-ninja"), "");
    sandbox.edit("old", "1", "2");
    assert_eq!(sandbox.ran("hone-ninja"), "copy");
    sandbox.fails("rm old; hone-ninja", &["ln -sfn old link"]);
}

#[test]
fn a_file_saved_while_it_is_being_read_is_read_again() {
    for (input, binding) in
        [("in", ""), ("in", "  restat = 1\n"), ("", "  depfile = d\n  deps = gcc\n")]
    {
        let sandbox = with_manifest(&format!(
            "build out: run {input}\n  cmd = cp in read; touch begun; {}; cp read out; echo out: in > d\n{binding}",
            wait_for("go")
        ));
        let build = sandbox.write("in", "old").start("hone-ninja");
        sandbox.wait_for("begun");
        sandbox.edit("in", "old", "new");
        tick();
        sandbox.write("go", "");
        assert_eq!(finish(build).status, 0);
        assert_eq!(
            (sandbox.ran("hone-ninja"), sandbox.read("out")),
            ("out".into(), "new".into()),
            "{binding}"
        );
        assert_eq!(sandbox.ran("hone-ninja"), "");
    }
}

#[test]
fn a_header_replaced_under_an_older_or_the_same_date_is_seen() {
    let sandbox = with_manifest(
        "build out: run\n  cmd = cp h out; echo out: h > d\n  depfile = d\n  deps = gcc\nbuild direct: cat h\n",
    );
    sandbox.write("h", "1").ok("hone-ninja");
    for (content, change) in [
        ("2", "touch -r h date; printf 2 > h; touch -r date h"),
        ("3", "printf 3 > new; touch -d 2001-01-01 new; mv new h"),
    ] {
        assert_eq!(sandbox.ran(&format!("{change}; hone-ninja")), "direct out");
        assert_eq!((sandbox.read("out"), sandbox.ran("hone-ninja")), (content.into(), "".into()));
    }
    assert_eq!(sandbox.ran("chmod 600 h; ln h hard; touch -d 2000-01-01 h; hone-ninja"), "");
}

#[test]
fn a_generators_input_from_the_future_regenerates_once() {
    let sandbox = with_manifest(
        "build config: phony\nbuild build.ninja: run config\n  cmd = touch build.ninja\n  generator = 1\n",
    );
    assert_eq!(sandbox.ran("touch -d '+1 day' config; hone-ninja"), "build.ninja");
    assert_eq!(sandbox.ran("hone-ninja"), "");
}

#[test]
fn a_real_regeneration_loop_names_its_cause() {
    let sandbox = with_manifest(
        "build build.ninja: run config\n  cmd = touch build.ninja; sleep 0.02; touch config\n  generator = 1\n",
    );
    tick();
    sandbox
        .write("config", "")
        .fails("hone-ninja", &["still dirty after 5 tries, because", "most recent input config"]);
    with_manifest("build gone: phony\nbuild build.ninja: run gone\n  cmd = touch build.ninja\n  generator = 1\n").fails("hone-ninja", &["output gone of phony"]);
}

#[test]
fn half_an_output_from_a_failed_command_is_made_again() {
    for next in ["hone-ninja", "real-ninja"] {
        let sandbox = with_manifest(
            "build out: run\n  cmd = printf half > out; [ ! -e broken ] && printf whole > out\n",
        );
        sandbox.ok("hone-ninja; rm out; touch broken");
        sandbox.fails("hone-ninja", &["FAILED: [code=1] out"]);
        assert_eq!(sandbox.ok(&format!("rm broken; {next} --quiet; cat out")), "whole");
    }
}

#[test]
fn a_log_cut_in_a_record_loses_only_that_record() {
    let sandbox = with_manifest("build a: cat in\nbuild b: cat a\nbuild c: cat b\n");
    sandbox.write("in", "").ok("hone-ninja");
    assert_eq!(sandbox.ran("truncate -s -3 .ninja_hone_journal; hone-ninja"), "");
    assert_eq!(sandbox.ran("truncate -s -20 .ninja_log; hone-ninja"), "c");
    assert_eq!(sandbox.ok("hone-ninja; real-ninja"), "ninja: no work to do.\n".repeat(2));
}

#[test]
fn a_generator_that_relinks_to_the_same_bytes_generates_again() {
    let sandbox = with_manifest(
        "build libv.so: run v.c\n  cmd = gcc -shared -fPIC v.c -o libv.so\n\
         build gen: run gen.c libv.so\n  cmd = gcc gen.c -L. -lv -o gen\nbuild out: run gen\n  cmd = LD_LIBRARY_PATH=. ./gen > out\n",
    );
    sandbox
        .write("v.c", "const char *v(void) { return \"1\"; }")
        .write("gen.c", "int puts(const char *); const char *v(void); int main() { puts(v()); }");
    sandbox.ok("hone-ninja; cp gen before");
    sandbox.edit("v.c", "1", "2");
    assert_eq!(sandbox.ok("hone-ninja --quiet; cmp gen before; cat out"), "2\n");
}

#[test]
fn each_step_of_a_chain_of_empty_stamps_reruns() {
    let sandbox = with_manifest(
        "rule stamp\n  command = touch $out\n  restat = 1\nbuild s1: stamp in\nbuild s2: stamp s1\nbuild s3: stamp s2\n",
    );
    sandbox.write("in", "1").ok("hone-ninja");
    sandbox.edit("in", "1", "2");
    assert_eq!(sandbox.ran("hone-ninja"), "s1 s2 s3");
}

#[test]
fn a_compiler_may_print_its_inputs() {
    let sandbox = Sandbox::named("plain").with_llvm(&LLVMS[0]);
    sandbox.write("build.ninja", "rule cl\n  command = clang --driver-mode=cl /nologo /showIncludes /c $in /Fo$out\n  deps = msvc\nbuild a.obj: cl a.c\n");
    assert!(
        !sandbox
            .write("a.c", "#include \"a.h\"")
            .write("a.h", "int a;")
            .ok("hone-ninja")
            .contains("including")
    );
    assert_eq!(sandbox.ran("hone-ninja"), "");
    sandbox.edit("a.h", "a", "b");
    assert_eq!(sandbox.ran("hone-ninja"), "a.obj");
}

#[test]
fn a_chain_of_a_million_edges_does_not_overflow_the_stack() {
    let chain: String =
        (0..1_000_000).map(|number| format!("build {}: phony {number}\n", number + 1)).collect();
    let sandbox = with_manifest(&format!(
        "build 0: run\n  cmd = touch 0\n{chain}build end: run 1000000\n  cmd = touch end\n"
    ));
    assert_eq!(sandbox.ran("ulimit -s 1024; hone-ninja"), "0 end");
    assert_eq!(sandbox.ok("ulimit -s 1024; hone-ninja -t commands"), "touch 0\ntouch end\n");
}

#[test]
fn a_generator_may_take_many_rounds_to_settle_an_included_file() {
    let sandbox = with_manifest(
        "include more\nbuild build.ninja: run config\n  cmd = echo '#' >> more; touch build.ninja; \
         if [ $$(wc -l < more) -lt 7 ]; then sleep 0.02; touch config; fi\n  generator = 1\n",
    );
    tick();
    assert_eq!(sandbox.write("more", "").write("config", "").events("hone-ninja").len(), 7);
}
