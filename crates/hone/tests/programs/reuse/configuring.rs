//! A configure step is restored whole while all that it used is the same, and else its checks are.

use crate::sandbox::{Sandbox, count};

pub const CMAKE: &str = "cmake_minimum_required(VERSION 3.21)\nproject(p C)\ninclude(CheckIncludeFile)\ninclude(CheckTypeSize)\n\
    check_include_file(extra.h HAVE_EXTRA)\ncheck_type_size(long SIZE)\nfile(READ version VERSION)\n\
    file(WRITE ${CMAKE_BINARY_DIR}/config.h \"extra=${HAVE_EXTRA} size=${SIZE} version=${VERSION} flavour=$ENV{FLAVOUR}\")\n";
const MESON: &str = "project('p', 'c')\ncc = meson.get_compiler('c')\ndependency('no-such-thing', required: false)\nflavour = run_command('sh', '-c', 'printf %s \"$FLAVOUR\"', check: true).stdout()\n\
    configure_file(input: 'config.in', output: 'config.h', configuration: {'E': cc.has_header('extra.h') ? '1' : '', 'S': cc.sizeof('long'), 'V': import('fs').read('version'), 'F': flavour})\n";

/// What became of the whole step, how many checks ran, and the file that it wrote.
fn configure(sandbox: &Sandbox, variables: &str) -> (String, usize, String) {
    let events = sandbox.events(&format!(
        "rm -rf out; C_INCLUDE_PATH=$PWD/installed {variables} hone build -B out"
    ));
    let (whole, checks): (Vec<_>, Vec<_>) =
        events.into_iter().partition(|it| it.output == "configure");
    assert!(checks.iter().all(|it| it.kind == "configure"), "{checks:?}");
    (
        whole[0].result.clone(),
        count(&checks, "configure", "ran"),
        sandbox.read("out/config.h").trim().into(),
    )
}

#[test]
fn a_header_a_file_and_a_variable_are_noticed_and_the_other_checks_are_restored() {
    for (file, text, is_current) in [
        ("CMakeLists.txt", CMAKE, false),
        ("CMakeLists.txt", CMAKE, true),
        ("meson.build", MESON, false),
        ("meson.build", MESON, true),
    ] {
        let sandbox = if is_current {
            Sandbox::named("plain").with_current_generators()
        } else {
            Sandbox::named("plain")
        };
        sandbox.write(file, text).write("version", "1").write("installed/other.h", "");
        sandbox.write("config.in", "extra=@E@ size=@S@ version=@V@ flavour=@F@\n");
        let expect = |whole: &str, checks, text: &str| (whole.to_owned(), checks, text.to_owned());
        let (first, checks, text) = configure(&sandbox, "");
        assert!(first == "ran" && checks >= 2, "{file}");
        assert_eq!(configure(&sandbox, "GITHUB_RUN_ID=9"), expect("restored", 0, &text), "{file}");
        assert_eq!(sandbox.ran("C_INCLUDE_PATH=$PWD/installed hone build -B out"), "", "{file}");
        sandbox.assert_lacks("hone/checks", "out/build.ninja");

        sandbox.write("version", "2");
        assert_eq!(
            configure(&sandbox, ""),
            expect("ran", 0, "extra= size=8 version=2 flavour="),
            "{file}"
        );
        sandbox.write("installed/extra.h", "");
        assert_eq!(
            configure(&sandbox, ""),
            expect("ran", 1, "extra=1 size=8 version=2 flavour="),
            "{file}"
        );
        assert!(sandbox.ok("hone why -B out configure").contains("extra.h now exists"), "{file}");
        assert_eq!(
            configure(&sandbox, "FLAVOUR=mint"),
            expect("ran", 0, "extra=1 size=8 version=2 flavour=mint"),
            "{file}"
        );
    }
}

#[test]
fn an_edit_to_a_listed_source_does_not_count_unless_it_is_read() {
    let for_cmake = "cmake_minimum_required(VERSION 3.21)\nproject(p C)\nadd_library(a a.c b.c)\nfile(READ b.c B)";
    let for_meson = "project('p', 'c')\nlibrary('a', 'a.c', 'b.c')\nb = import('fs').read('b.c')";
    for (file, text) in [("CMakeLists.txt", for_cmake), ("meson.build", for_meson)] {
        let sandbox = Sandbox::new();
        sandbox
            .write(file, text)
            .write("a.c", "int a;")
            .write("b.c", "int b;")
            .ok("CC=cc hone configure -B out");
        let after = |change: &str| {
            sandbox.ok(&format!(
                "rm -r out; {change}; CC=cc hone configure -B out; hone why -B out configure"
            ))
        };
        assert!(after("echo 'int c;' >>a.c").contains("was restored"), "{file}");
        assert!(after("echo 'int d;' >>b.c").contains("b.c changed"), "{file}");
    }
}

#[test]
fn the_clock_chance_and_a_new_commit_are_noticed() {
    let commit = "git -c user.name=a -c user.email=a@example.org commit -q --allow-empty -m next";
    for (call, change, is_steady) in [
        ("string(TIMESTAMP V %M)", ":", false),
        ("string (RANDOM V)", ":", false),
        ("execute_process(COMMAND od -N8 /dev/urandom OUTPUT_VARIABLE V)", ":", false),
        ("execute_process(COMMAND perl -e \"print rand\" OUTPUT_VARIABLE V)", ":", false),
        ("execute_process(COMMAND date +%N OUTPUT_VARIABLE V)", ":", false),
        (
            "execute_process(COMMAND git rev-parse HEAD WORKING_DIRECTORY ${CMAKE_SOURCE_DIR} OUTPUT_VARIABLE V)",
            commit,
            true,
        ),
        ("file(GLOB V *.c)", "touch new.c", true),
    ] {
        let sandbox = Sandbox::new();
        let text = format!(
            "cmake_minimum_required(VERSION 3.21)\nproject(p NONE)\n{call}\nfile(WRITE ${{CMAKE_BINARY_DIR}}/config.h \"${{V}}\")"
        );
        sandbox.write("CMakeLists.txt", &text).ok(&format!("git init -q; {commit}"));
        let first = configure(&sandbox, "").2;
        assert_eq!(configure(&sandbox, "").0, if is_steady { "restored" } else { "ran" }, "{call}");
        sandbox.ok(change);
        assert!(!is_steady || configure(&sandbox, "").2 != first, "{call}");
    }
}

#[test]
fn a_check_that_was_killed_is_not_remembered() {
    let sandbox = Sandbox::named("plain");
    sandbox.write("CMakeLists.txt", CMAKE).write("version", "1").write("installed/extra.h", "");
    // The name of a process is no input.
    sandbox.write("bin/cc", "#!/bin/sh\ncase \"$*\" in *CheckIncludeFile.c) ! grep -qs hone-killer /proc/[0-9]*/comm || kill -9 $$;; esac\nexec gcc \"$@\"");
    sandbox.ok("chmod +x bin/cc; ln -s \"$(command -v timeout)\" hone-killer");
    assert!(configure(&sandbox, "CC=$PWD/bin/cc ./hone-killer 100").2.starts_with("extra= "));
    assert!(configure(&sandbox, "CC=$PWD/bin/cc").2.starts_with("extra=1 "));
}

#[test]
fn no_file_names_the_links_by_which_checks_are_cached() {
    let sandbox = Sandbox::named("plain");
    sandbox.write("meson.build", "project('p', 'c')\nconfigure_file(output: 'config.h', configuration: {'CC': find_program('gcc').full_path()})");
    assert!(configure(&sandbox, "").2.ends_with("#define CC /usr/bin/gcc"));
}
