//! Each shape of link must come out as lld's own does: behaviour, symbols, exports and the order
//! of constructors.

use super::{LINK, MEMBERS, NATIVE, THIN, compiled, links_as_lld_does, mixture, part};
use crate::sandbox::{LLVMS, Sandbox, count};

#[test]
fn objects_and_lazy_whole_and_thin_archives_of_mixed_members() {
    for llvm in LLVMS.iter() {
        let sandbox = mixture(llvm);
        sandbox.ok(&format!("mkdir lib; llvm-ar rc lib/libreal.a {MEMBERS}; llvm-ar rcT lib/libthin.a {MEMBERS}; llvm-ar rc empty.a"));
        sandbox
            .write("all.rsp", "main.o\n\"lib/libreal.a\"")
            .write("libscript.so", "GROUP(lib/libreal.a AS_NEEDED(-lm))");
        for (inputs, has_idle) in [
            (format!("main.o {MEMBERS}"), true),
            (format!("main.o -Wl,--start-lib {MEMBERS} -Wl,--end-lib"), false),
            ("./main.o empty.a lib/../lib/libreal.a lib/libreal.a".into(), false),
            ("-Llib -Wl,--start-group -lthin -Wl,--end-group main.o".into(), false),
            ("-Wl,--whole-archive lib/libreal.a -Wl,--no-whole-archive main.o".into(), true),
            (
                "main.o -Wl,--whole-archive -Llib -l:libthin.a -Wl,--no-whole-archive -no-pie"
                    .into(),
                true,
            ),
            ("@all.rsp -static -Wl,--gc-sections".into(), false),
            ("main.o -L. -lscript".into(), false),
        ] {
            let (events, printed) =
                links_as_lld_does(&sandbox, &format!("clang {inputs}"), "./out");
            assert!(
                printed.ends_with(" 111")
                    && ["thin ", "native ", "regular ", "deep "]
                        .iter()
                        .all(|name| printed.contains(name))
            );
            assert_eq!(
                [printed.contains("idle_thin"), printed.contains("idle_native")],
                [has_idle; 2],
                "{inputs}"
            );
            assert!(
                has_idle || !events.iter().any(|event| event.output.contains("idle")),
                "an unloaded member got a backend"
            );
        }
    }
}

#[test]
fn aarch64_programs_run_as_llds_do() {
    for llvm in LLVMS.iter() {
        let sandbox = Sandbox::new().with_llvm(llvm);
        let main = "#include <cstdio>\nint twice(int); thread_local int calls;\n\
            int main() { try { twice(-1); } catch (int at) { printf(\"%d %d\", twice(21), at); } }";
        let twice = "extern thread_local int calls; int twice(int x) { if (++calls, x < 0) throw calls; return 2 * x; }";
        sandbox.write("main.cc", main).write("twice.cc", twice);
        let target = "--target=aarch64-linux-gnu";
        sandbox
            .ok(&format!("clang++ {target} -O2 -g -flto=thin -c *.cc; llvm-ar rc lib.a twice.o"));
        let command = format!("clang++ {target} main.o lib.a");
        let run = if cfg!(target_arch = "aarch64") {
            "./out"
        } else {
            "qemu-aarch64 -L /usr/aarch64-linux-gnu ./out"
        };
        assert_eq!(links_as_lld_does(&sandbox, &command, run).1, "42 1");
    }
}

#[test]
fn a_linker_script_is_staged_unless_it_goes_by_the_names_of_files() {
    let main = "extern int first[], last[]; __attribute__((section(\".table\"), used)) int a = 1;\n\
        int main(void) { printf(\"%d\", (int)(last - first)); }";
    let entry = "__attribute__((section(\".table\"), used)) int b = 2;";
    let sandbox = compiled(&LLVMS[0], &[("main.c", THIN, main), ("entry.c", THIN, entry)]);
    let script =
        "SECTIONS { .table : { first = .; KEEP(*(.table)) last = .; } } INSERT AFTER .data;";
    sandbox.write("table.ld", script);
    let command = "clang main.o entry.o -Wl,-T,table.ld";
    assert_eq!(links_as_lld_does(&sandbox, command, "./out").1, "2");
    sandbox.edit("table.ld", "*(.table)", "*entry.o(.table)");
    let output = sandbox.run(&format!("hone link -- {command} {LINK}"));
    assert!(output.status == 0 && output.stderr.contains("table.ld names files"), "{output:?}");
}

#[test]
fn a_warning_about_an_option_is_given_once() {
    let sandbox = compiled(&LLVMS[0], &[("main.c", THIN, "int main(void) { return 0; }")]);
    let output = sandbox.run(&format!("hone link -- clang {LINK} main.o -Wl,-z,nonsense"));
    assert_eq!((output.stderr.lines().count(), output.stderr.matches("nonsense").count()), (1, 1));

    // Only the native link finds the second fault, and its failure is still one.
    sandbox.write("it's", "main\nmain\nabsent\n");
    let link = format!("clang {LINK} main.o \"-Wl,--symbol-ordering-file=it's\"");
    let expected = sandbox.ok(&format!("{link} 2>&1 | sort"));
    assert_eq!(expected.lines().count(), 2);
    assert_eq!(sandbox.ok(&format!("hone link -- {link} 2>&1 | sort")), expected);
    sandbox.fails(&format!("hone link -- {link} -nostdlib -Wl,--defsym=x=missing"), &["missing"]);
}

#[test]
fn members_with_one_name_stay_apart() {
    let sandbox = compiled(
        &LLVMS[0],
        &[
            (
                "main.c",
                THIN,
                "int a(void), b(void), d(void); int main(void) { printf(\"%d\", a() + b() + d()); }",
            ),
            ("1/x.c", THIN, &part("a", "1")),
            ("2/x.c", THIN, &part("b", "2")),
            ("3/x.c", NATIVE, &part("c", "4")),
            ("4/x.c", NATIVE, &part("d", "8")),
        ],
    );
    sandbox.ok("llvm-ar qc bitcode.a 1/x.o 2/x.o; llvm-ar qc native.a 3/x.o 4/x.o");
    assert_eq!(
        links_as_lld_does(&sandbox, "clang main.o bitcode.a native.a", "./out").1,
        "d a b 11"
    );
}

#[test]
fn code_generation_may_call_a_native_member_that_the_thin_link_did_not_load() {
    let sandbox = compiled(
        &LLVMS[0],
        &[
            (
                "main.c",
                THIN,
                "volatile unsigned __int128 a = 100, b = 7; int main(void) { printf(\"%d\", (int)(a / b)); }",
            ),
            (
                "divide.c",
                NATIVE,
                "unsigned __int128 __udivti3(unsigned __int128 a, unsigned __int128 b) { return 42; }",
            ),
            ("idle.c", THIN, &part("idle", "0")),
        ],
    );
    sandbox.ok("llvm-ar rc mixed.a divide.o idle.o; llvm-ar rc native.a divide.o");
    for archive in ["mixed.a", "native.a"] {
        assert_eq!(
            links_as_lld_does(&sandbox, &format!("clang main.o {archive} -static-libgcc"), "./out")
                .1,
            "42"
        );
        // Here a shared library has the function too.
        links_as_lld_does(&sandbox, &format!("clang main.o {archive}"), "./out");
    }
}

#[test]
fn the_definition_that_wins_in_lld_wins() {
    let source = |name: &str, value: u32| {
        format!(
            "__attribute__((weak)) int weak() {{ return {value}; }}\n__attribute__((noinline)) inline int shared() {{ return {value}; }}\n\
             inline int variable = printf(\"init{value} \");\nstatic int own = printf(\"own{value} \");\n\
             int {name}() {{ return 10 * weak() + shared() + 0 * variable; }}"
        )
    };
    let main = "int thin(), native(); int main() { printf(\"%d %d\", thin(), native()); }";
    let sandbox = compiled(
        &LLVMS[0],
        &[
            ("thin.cc", THIN, &source("thin", 1)),
            ("native.cc", "-fPIC -O0", &source("native", 2)),
            ("main.cc", THIN, main),
        ],
    );
    sandbox.ok("llvm-ar rc native.a native.o");
    for (inputs, expected) in
        [("thin.o native.o", "11 11"), ("thin.o native.a", "11 11"), ("native.o thin.o", "22 22")]
    {
        assert!(
            links_as_lld_does(&sandbox, &format!("clang++ main.o {inputs}"), "./out")
                .1
                .ends_with(expected)
        );
    }
}

#[test]
fn bitcode_that_overrides_a_library_function_loads_no_second_copy() {
    let sandbox = compiled(
        &LLVMS[0],
        &[
            ("main.c", NATIVE, "int value(void); int main(void) { printf(\"%d\", value()); }"),
            ("own.c", THIN, "int value(void) { return 1; }"),
            ("library.c", NATIVE, &part("value", "2")),
        ],
    );
    sandbox.ok("llvm-ar rc library.a library.o");
    assert_eq!(links_as_lld_does(&sandbox, "clang main.o own.o library.a", "./out").1, "1");
}

#[test]
fn a_declaration_that_is_optimised_away_still_counts() {
    let sandbox = compiled(
        &LLVMS[0],
        &[
            (
                "main.c",
                THIN,
                "__attribute__((weak)) int w(void); int main(void) { printf(\"%d\", w ? w() : 7); }",
            ),
            ("strong.c", THIN, "int w(void); int dead(void) { return w(); }"),
            (
                "hidden.c",
                THIN,
                "__attribute__((weak, visibility(\"hidden\"))) int w(void); int dead(void) { return w(); }",
            ),
            ("w.c", NATIVE, "int w(void) { return 3; }"),
        ],
    );
    sandbox.ok("clang -shared w.o -o libw.so");
    for (inputs, expected) in [("strong.o -Wl,--as-needed", "3"), ("hidden.o", "7")] {
        assert_eq!(
            links_as_lld_does(&sandbox, &format!("clang main.o {inputs} ./libw.so"), "./out").1,
            expected
        );
    }
}

#[test]
fn a_shared_librarys_reference_to_a_hidden_definition_loads_no_other() {
    let sandbox = compiled(
        &LLVMS[0],
        &[
            (
                "hidden.c",
                THIN,
                "__attribute__((visibility(\"hidden\"))) int callback(void) { return 1; }",
            ),
            ("user.c", NATIVE, "int callback(void); int user(void) { return callback(); }"),
            ("other.c", NATIVE, &part("callback", "2")),
        ],
    );
    sandbox.ok("clang -shared user.o -o libuser.so; llvm-ar rc other.a other.o");
    assert_eq!(
        sandbox.ok(&format!(
            "hone link -- clang {LINK} -shared hidden.o libuser.so other.a; llvm-nm -DjU a.out"
        )),
        ""
    );
}

#[test]
fn shared_libraries_export_what_llds_export() {
    for llvm in LLVMS.iter() {
        let sandbox = mixture(llvm);
        sandbox.write("hides.c", "__attribute__((visibility(\"hidden\"))) int idle_native(void); static int dead(void) { return idle_native(); }\nint gone(void) { return dead(); }");
        sandbox
            .write("v.map", "V1 { global: main; thin; local: deep; *; };")
            .write("hide.map", "{ local: gone; };");
        sandbox.ok(&format!("clang -O2 {THIN} -c hides.c; llvm-ar rc libparts.a thin.o deep.o native.o; llvm-ar rc libother.a 'idle thin.o'"));
        for (inputs, exported) in [
            (
                "main.o regular.o libparts.a -Wl,-soname,out -lm -Wl,--as-needed -lresolv",
                "deep first main native regular thin",
            ),
            ("main.o regular.o libparts.a -Wl,--version-script=v.map", "main@@V1 thin@@V1"),
            ("main.o regular.o libparts.a -Wl,--exclude-libs,ALL", "first main regular"),
            (
                "main.o regular.o libparts.a -Wl,--whole-archive libother.a -Wl,--no-whole-archive,--exclude-libs=libparts.a",
                "first idle_thin main regular",
            ),
            ("hides.o idle_native.o thin.o -Wl,--version-script=hide.map", "thin"),
        ] {
            let (_, found) = links_as_lld_does(
                &sandbox,
                &format!("clang -shared {inputs}"),
                "llvm-nm -DjU out | xargs",
            );
            assert_eq!(found.trim(), exported, "{inputs}");
        }
    }
}

#[test]
fn a_program_and_a_shared_library_call_each_other() {
    let sandbox = compiled(
        &LLVMS[0],
        &[
            (
                "main.cc",
                THIN,
                "void library(); int callback() { return 7; }\nint main() { try { library(); } catch (int value) { printf(\"%d\", value); } }",
            ),
            ("library.cc", THIN, "int callback(); void library() { throw callback(); }"),
        ],
    );
    sandbox.ok(&format!("mkdir sub; hone link -- clang++ {LINK} -shared library.o -o sub/libx.so"));
    for library in ["sub/libx.so", "-Lsub -lx '-Wl,-rpath,$ORIGIN/sub'"] {
        assert_eq!(
            links_as_lld_does(&sandbox, &format!("clang++ main.o {library}"), "./out").1,
            "7"
        );
    }
}

#[test]
fn wrapped_symbols_maps_sanitizers_and_profiles() {
    let main = "int value(void), __real_value(void); int __wrap_value(void) { return 1 + __real_value(); }";
    for flags in ["-Wl,-Map=map", "-fsanitize=address,undefined", "-fprofile-generate"] {
        let compile = format!("{THIN} {}", flags.replace("-Wl,-Map=map", ""));
        let sources = [
            ("wrap.c", &compile[..], main),
            ("main.c", &compile, "int value(void); int main(void) { printf(\"%d\", value()); }"),
            ("value.c", &compile, "int value(void) { return 1; }"),
        ];
        let sandbox = compiled(&LLVMS[0], &sources);
        let command = format!("clang main.o wrap.o value.o -Wl,--wrap=value {flags}");
        assert_eq!(
            links_as_lld_does(
                &sandbox,
                &command,
                "if [ -e map ]; then grep -q main map; rm map; echo mapped; fi; ./out"
            )
            .1
            .replace("mapped\n", ""),
            "2"
        );
        if flags == "-fprofile-generate" {
            sandbox.ok(&format!("llvm-profdata merge *.profraw -o profile; clang -O2 {THIN} -fprofile-use=profile -c main.c wrap.c value.c"));
            links_as_lld_does(&sandbox, &command.replace(flags, "-fprofile-use=profile"), "./out");
        }
    }
}

#[test]
fn a_command_too_long_for_the_shell_is_staged() {
    let sandbox = compiled(&LLVMS[0], &[("main.c", THIN, "int main(void) { return 0; }")]);
    let events = sandbox.events(&format!("hone link -- clang {LINK} $(yes -- -Lsome/long/directory/of/libraries | head -5000) main.o; ./a.out"));
    assert_eq!(count(&events, "lto-link", "ran"), 1);
}
