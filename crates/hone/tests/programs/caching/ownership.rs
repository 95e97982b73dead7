//! hone deletes only what it has made, and heeds only its user's settings.

use super::hidden_inputs::{GENERATE, generating};
use crate::sandbox::Sandbox;

#[test]
fn a_directory_with_other_files_is_no_store() {
    let sandbox = generating("echo made > $out");
    sandbox
        .write("data/v2/results/run/table.csv", "mine")
        .ok("touch -d yesterday data/v2/*/*/*; chmod 755 data/v2");
    let said = sandbox.ok(&format!("export HONE_CACHE_DIR=data; ({GENERATE}) 2>&1"));
    assert!(said.contains("has files that are not hone's") && said.ends_with("made\n"), "{said}");
    assert_eq!(
        sandbox.ok("stat -c %a data/v2; find data -type f"),
        "755\ndata/v2/results/run/table.csv\n"
    );

    // Nor is a file collected that has strayed into a real store.
    let stray = "\"$HONE_CACHE_DIR\"/v2/commands/a/notes";
    sandbox.ok(&format!(
        "rm -r out; {GENERATE}; mkdir -p \"$(dirname {stray})\"; touch -d yesterday {stray}"
    ));
    sandbox.ok(&format!("hone cache gc --max-size 1K; test -e {stray}"));
}

#[test]
fn neither_a_projects_limit_nor_a_huge_output_empties_a_shared_store() {
    let sandbox = generating("seq 200000 > $out");
    sandbox.ok("mkdir -p \"$XDG_CONFIG_HOME/hone\"; echo 'cache.size = \"8M\"' > \"$XDG_CONFIG_HOME/hone/hone.toml\"");
    sandbox.ok(GENERATE);
    sandbox.write("other/hone.toml", "cache.size = '100K'");
    for count in [10, 2_000_000] {
        sandbox.write(
            "other/BUILD.hone",
            &format!("genrule('h', outs = ['h'], cmd = 'seq {count} > $out')"),
        );
        sandbox.ok("hone build -C other");
        assert_eq!(sandbox.results("rm -r out; hone build -B out"), "gen/g/g=restored");
    }
}

#[test]
fn a_directory_with_other_files_is_no_build_directory() {
    let sandbox = generating("echo > $out");
    for (line, file) in [
        ("hone build -B work", "work/gen/g/notes"),
        ("hone optimize g --train true -o dist -B work", "work/output/notes"),
        ("hone optimize g --train true -o dist -B work", "work/report.html"),
        ("hone build -B work", "work/compile_commands.json"),
    ] {
        sandbox.write(file, "mine").fails(line, &["a build could delete its files in"]);
        assert_eq!(sandbox.ok("find work -type f; rm -r work"), format!("{file}\n"));
    }
    sandbox.write("work/log", "").ok("hone build -B work; hone clean -B work; hone build -B work");
    sandbox.ok("hone build -B outer/inner; hone build -B outer");
}

#[test]
fn a_preset_cannot_shrink_the_store() {
    let sandbox = Sandbox::new();
    let presets = r#"{"version": 3, "configurePresets": [{"name": "p", "environment": {"HONE_CACHE_SIZE": "1K"}}]}"#;
    let lists = "cmake_minimum_required(VERSION 3.20)\nproject(p C)\nadd_library(a OBJECT a.c)";
    sandbox
        .write("CMakePresets.json", presets)
        .write("CMakeLists.txt", lists)
        .write("a.c", "int a;");
    sandbox.ok("hone build --preset p; hone clean");
    assert_eq!(sandbox.results("hone build --preset p"), "CMakeFiles/a.dir/a.c.o=restored");
}

#[test]
fn the_settings_of_another_user_do_not_count() {
    let sandbox = generating("echo > $out");
    sandbox.write("hone.toml", "jobs = 'many'").fails("hone build", &["jobs"]);
    // Only root can give a file away, but anyone can seem to.
    let source = "#define _GNU_SOURCE\n#include <dlfcn.h>\n#include <string.h>\n#include <sys/stat.h>
        int statx(int at, const char *name, int flags, unsigned mask, struct statx *found) {
          int result = ((__typeof__(statx) *)dlsym(RTLD_NEXT, \"statx\"))(at, name, flags, mask, found);
          if (!result && strstr(name, \"hone.toml\")) found->stx_uid = 54321;
          return result;
        }";
    sandbox.write("owner.c", source).ok("gcc -shared -fPIC owner.c -o \"$XDG_CONFIG_HOME.so\"");
    let said = sandbox.ok("LD_PRELOAD=\"$XDG_CONFIG_HOME.so\" hone build 2>&1");
    assert!(
        said.contains("hone.toml is ignored, since it belongs to another user (54321)"),
        "{said}"
    );
}

#[test]
fn an_export_leaves_out_what_depends_on_a_variable_that_may_be_secret() {
    let sandbox = super::project("gcc", "", "build out: run\n  cmd = ./gen\n");
    sandbox.script("gen", "#!/bin/sh\necho > out\n");
    for (list, exported) in [("", 0), (", variables = ['PIN']", 0), (", variables = ['UNSET']", 1)]
    {
        sandbox.write("hone.toml", &format!("cache.generators = [{{ program = 'gen'{list} }}]"));
        let counts = sandbox.json("PIN=1234 hone build >&2; hone cache export --json file");
        assert_eq!(
            (&counts["results"], &counts["private"]),
            (&exported.into(), &(1 - exported).into())
        );
    }
}
