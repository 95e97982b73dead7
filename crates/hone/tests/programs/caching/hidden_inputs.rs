//! What decides a result without being a file that the command opens.

use super::{PROGRAM, REBUILD, printing, project};
use crate::sandbox::Sandbox;

/// `out/gen/g/g` is made by `command`, a line for the shell.
pub fn generating(command: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    let command = command.replace("TOP", &format!("'{}'", sandbox.ok("pwd").trim_end()));
    sandbox.write("BUILD.hone", &format!("genrule('g', outs = ['g'], cmd = '''{command} ''')"));
    sandbox
}

pub const GENERATE: &str = "hone build -B out >&2; cat out/gen/g/g";

#[test]
fn a_link_that_gcc_resolves_is_an_input() {
    for (link, target) in [("the-sdk", "v"), ("the-sdk/sdk.h", "../v")] {
        let sandbox = project("gcc", "-isystem \"SDK\"", PROGRAM);
        sandbox.edit("build.ninja", "SDK", &format!("{}/the-sdk", sandbox.ok("pwd").trim_end()));
        sandbox.write("a.c", &printing("#include <sdk.h>", "%d", "V"));
        let file = if link.ends_with(".h") { "/sdk.h" } else { "" };
        for version in ["1", "2"] {
            sandbox.write(&format!("v{version}/sdk.h"), &format!("#define V {version}\n"));
            sandbox
                .ok(&format!("mkdir -p $(dirname {link}); ln -sfn {target}{version}{file} {link}"));
            assert_eq!(sandbox.build_and_run(), version, "{link}");
        }
    }
}

#[test]
fn so_is_a_link_that_only_a_wrapper_of_gcc_names() {
    let sandbox = project("./gcc", "", PROGRAM);
    let top = sandbox.ok("pwd");
    sandbox.script(
        "gcc",
        &format!("#!/bin/sh\nexec gcc -isystem '{}/the-sdk' \"$@\"\n", top.trim_end()),
    );
    sandbox.write("a.c", &printing("#include <sdk.h>", "%d", "V"));
    for version in ["1", "2"] {
        sandbox.write(&format!("v{version}/sdk.h"), &format!("#define V {version}\n"));
        sandbox.ok(&format!("ln -sfn v{version} the-sdk"));
        assert_eq!(sandbox.build_and_run(), version);
    }
}

#[test]
fn a_link_that_a_command_enters_is_an_input() {
    let sandbox = generating("(cd TOP/current && cat name) > $out");
    sandbox.write("one/name", "one").write("two/name", "two").ok("ln -s chosen current");
    for name in ["one", "two"] {
        assert_eq!(sandbox.ok(&format!("ln -sfn {name} chosen; {GENERATE}")), name);
    }
}

#[test]
fn two_virtualenvs_of_one_interpreter_differ() {
    let sandbox = generating("python3 -c 'import which; print(which.NAME)' > $out");
    for name in ["one", "two"] {
        let line = format!(
            "/usr/bin/python3 -m venv --without-pip {name}; (cd {name}/lib/*/site-packages; echo 'NAME = \"{name}\"' > which.py)\n\
             PATH=\"$PWD/{name}/bin:$PATH\"; {GENERATE}"
        );
        assert_eq!(sandbox.ok(&line), format!("{name}\n"));
    }
}

#[test]
fn the_home_directory_is_an_input_of_a_rule() {
    let sandbox = generating("cat ~/name > $out");
    for name in ["one", "two"] {
        sandbox.write(&format!("{name}/name"), name);
        assert_eq!(sandbox.ok(&format!("export HOME=\"$PWD/{name}\"; {GENERATE}")), name);
    }
}

#[test]
fn a_variable_that_a_specs_file_reads_is_an_input() {
    let sandbox = project("gcc", "-specs=hardened", PROGRAM);
    sandbox.write("hardened", "*cpp:\n+ -DV=%:getenv(THE_VERSION 0)\n\n");
    sandbox.write("a.c", &printing("", "%d", "V"));
    for version in ["1", "2"] {
        let printed = sandbox.ok(&format!("THE_VERSION={version} hone-ninja >&2; ./app"));
        assert_eq!(printed, format!("{version}0"));
    }
}

#[test]
fn a_result_does_not_outlive_the_list_of_variables_that_it_was_kept_under() {
    let sandbox = project("gcc", "", "build out: run\n  cmd = ./gen\n");
    sandbox.script("gen", "#!/bin/sh\nprintf %s \"$MODE\" > out\n");
    for (list, mode) in [(", variables = []", "a"), (", variables = ['MODE']", "b"), ("", "c")] {
        sandbox.write("hone.toml", &format!("cache.generators = [{{ program = 'gen'{list} }}]"));
        assert_eq!(sandbox.ok(&format!("export MODE={mode}; ({REBUILD}) >&2; cat out")), mode);
    }
}

#[test]
fn a_compiler_without_glibc_cannot_hide_the_clock() {
    let sandbox = project("./clang clang", "", "build a.o: cc a.c\n").with_zig();
    sandbox.ok("ln -s \"$(dirname \"$(readlink -f \"$(command -v python-zig)\")\")\"/../lib/*/site-packages/ziglang/zig clang");
    for (value, result) in [("__TIME__", "a.o=ran"), ("\"noon\"", "a.o=restored")] {
        sandbox.write("a.c", &format!("const char *when = {value};")).ok("TZ=UTC hone-ninja");
        assert_eq!(sandbox.results(&format!("export TZ=UTC; {REBUILD}")), result);
    }
}

#[test]
fn a_stat_that_is_marked_as_of_a_descriptor_is_seen() {
    let sandbox = generating("TOP/look TOP/flag > $out");
    let source = "#define _GNU_SOURCE\n#include <fcntl.h>\n#include <stdio.h>\n#include <sys/stat.h>\n\
        int main(int n, char **v) { struct stat s; printf(\"%d\", !fstatat(AT_FDCWD, v[1], &s, AT_EMPTY_PATH)); }";
    sandbox.write("look.c", source).ok("gcc look.c -o look");
    assert_eq!(sandbox.ok(GENERATE), "0");
    assert_eq!(sandbox.ok(&format!("touch flag; {GENERATE}")), "1");
}

#[test]
fn the_modes_of_outputs_and_inputs_count() {
    for (command, file, mode) in [
        ("echo > $out && chmod 600 $out", "g", "600"),
        ("echo > $out && chmod 4755 $out", "g", "4755"),
        ("echo > $out && mkdir -m 700 $out.d", "g.d", "700"),
    ] {
        let sandbox = generating(command);
        for umask in ["077", "022", "022"] {
            let line = format!(
                "rm -rf out; umask {umask}; hone build -B out >&2; stat -c %a out/gen/g/{file}"
            );
            assert_eq!(sandbox.ok(&line).trim_end(), mode);
        }
    }
    let sandbox = generating("cp -p TOP/key $out");
    sandbox.write("key", "k");
    for mode in ["644", "600"] {
        let line = format!("chmod {mode} key; hone build -B out >&2; stat -c %a out/gen/g/g");
        assert_eq!(sandbox.ok(&line).trim_end(), mode);
    }
}

#[test]
fn a_variable_that_only_leads_to_files_counts_for_a_command_that_names_it() {
    let sandbox = generating("echo \\\"[$$TMPDIR]\\\" > $out");
    assert_eq!(sandbox.ok(GENERATE), "[]\n");
    assert_eq!(sandbox.ok(&format!("export TMPDIR=/tmp; {GENERATE}")), "[/tmp]\n");
}

#[test]
fn an_archive_follows_the_dates_of_what_it_holds() {
    let sandbox = generating("tar -cf a.tar -C TOP data && tar --utc -tvf a.tar > $out");
    for year in ["2001", "2002"] {
        assert!(sandbox.ok(&format!("touch -d {year}-06-01 data; {GENERATE}")).contains(year));
    }
}

#[test]
fn two_paths_that_stop_being_one_file_are_both_included() {
    super::with_each_compiler("", super::PROGRAM, |sandbox, _| {
        let twice = "0\n#include \"x.h\"\n#include \"y.h\"\n";
        sandbox.write(
            "a.c",
            &super::printing("int n =", "%d", "n").replace("=", &format!("= {twice};")),
        );
        sandbox.write("x.h", "#pragma once\n+ 1\n").ok("ln -s x.h y.h");
        assert_eq!(sandbox.build_and_run(), "1");
        sandbox.ok("rm y.h; cp x.h y.h; touch -d 2001-01-01 y.h");
        assert_eq!(sandbox.build_and_run(), "2");
    });
}

#[test]
fn a_large_source_that_is_replaced_under_its_date_is_noticed() {
    let sandbox = super::project("", "", "build sum: run data\n  cmd = cksum data > sum\n");
    sandbox.ok("truncate -s 17M data; echo > new; truncate -s 17M new; touch -d 2020-01-01 data new; hone-ninja");
    crate::sandbox::tick();
    sandbox.ok("mv new data; hone-ninja; cksum data | cmp - sum");
}

#[test]
fn a_generator_that_writes_a_part_of_its_directory_serves_no_other() {
    for command in ["basename \\\"$$PWD\\\" > $out", "realpath . | sed s,.*/,, > $out"] {
        let sandbox = generating(command);
        for name in ["one", "two"] {
            let line = format!("hone build -B {name} >&2; cat {name}/gen/g/g");
            assert_eq!(sandbox.ok(&line).trim_end(), name, "{command}");
        }
    }
}

#[test]
fn a_generator_that_compares_dates_follows_them() {
    for command in [
        "ls -t TOP/d | head -1 > $out",
        "if [ TOP/d/a -nt TOP/d/b ]; then echo a; else echo b; fi > $out",
    ] {
        let sandbox = generating(command);
        sandbox.write("d/a", "").write("d/b", "").ok("touch -d 2000-01-01 d/a d/b");
        for (name, year) in [("a", 2001), ("b", 2002)] {
            let line = format!("touch -d {year}-01-01 d/{name}; {GENERATE}");
            assert_eq!(sandbox.ok(&line).trim_end(), name, "{command}");
        }
    }
}
