//! Whatever a link tells its backends reaches them, and is part of their keys.

use super::{LINK, THIN, compiled, generated, generates_as_lld_does, links_as_lld_does};
use crate::sandbox::{LLVMS, Sandbox};
use std::path::Path;

const SUM: &str = "_Thread_local int calls; static int square(int x) { return x * x; }
int sum(int *v, int n) {
  int s = calls++;
  for (int i = 0; i < n; i++)
    if (v[i] % 3) s += square(v[i]);
  return s;
}";
const MAIN: &str = "int sum(int *, int);
int main(int n, char **v) {
  int values[99], total = 0;
  for (int i = 0; i < 99; i++) values[i] = i * n;
  for (int i = 0; i < 99; i++) total += sum(values, i);
  return putchar('a' + total % 26) < 0;
}";

fn two_modules(llvm: &Path, flags: &str) -> Sandbox {
    let flags = format!("{THIN} {flags}");
    compiled(llvm, &[("sum.c", &flags, SUM), ("main.c", &flags, MAIN)])
}

#[test]
fn the_objects_are_those_of_llds_own_backends() {
    for llvm in LLVMS.iter() {
        let sandbox = two_modules(llvm, "-g");
        for flags in [
            "",
            "-O3",
            "-O1",
            "-Wl,--lto-O0",
            "-Wl,--lto-O3,--lto-CGO1",
            "-ggdb -gdwarf-aranges -no-pie",
            "-shared -femulated-tls -fstack-size-section",
            "-Wl,-mllvm,-inline-threshold=0,-mllvm,-unroll-count=3",
            "-Wl,-mllvm,-inline-threshold=0,-mllvm,-unroll-count=5",
        ] {
            let events =
                generates_as_lld_does(&sandbox, &format!("sum.o main.o {flags}"), "sum main");
            assert_eq!(generated(&events), "main.o sum.o", "{flags}");
        }
    }
}

#[test]
fn the_target_of_the_link_reaches_the_backends() {
    let source = "_Thread_local int t; void fill(int *v, int n) { while (n--) v[n] = t * n; }";
    let sandbox = super::sandbox();
    sandbox.write("a.c", source);
    for target in [
        "--target=aarch64-linux-gnu",
        "--target=x86_64-linux-gnu -march=haswell -mtls-dialect=gnu2",
    ] {
        sandbox.ok(&format!("clang {target} -O2 {THIN} -c a.c"));
        generates_as_lld_does(&sandbox, &format!("{target} -nostdlib -shared a.o"), "a");
    }
}

#[test]
fn extra_flags_reach_the_backends_alone() {
    let sandbox = two_modules(&LLVMS[0], "");
    let link = |flags: &str| {
        format!("HONE_LTO_BACKEND_FLAGS='{flags}' hone link -- clang {LINK} sum.o main.o")
    };
    for (flags, sections) in
        [("", "0\n"), ("-fstack-size-section -mllvm -inline-threshold=0 -O1", "1\n")]
    {
        assert_eq!(generated(&sandbox.events(&link(flags))), "main.o sum.o");
        assert_eq!(sandbox.ok("llvm-readelf -S a.out | grep -c stack_sizes || :"), sections);
    }
    sandbox.assert_lacks("inline-threshold", ".hone/*/*/*.rsp");
    sandbox.fails(&link("-fnonsense"), &["unknown argument", "-fnonsense"]);
}

#[test]
fn a_file_that_an_llvm_option_names_is_part_of_the_key() {
    let sandbox = two_modules(&LLVMS[0], "");
    let arguments = "sum.o main.o -shared -Wl,-mllvm,-forceattrs-csv-path=attributes";
    for attributes in ["sum,cold", "sum,noinline"] {
        sandbox.write("attributes", attributes);
        assert_eq!(
            generated(&generates_as_lld_does(&sandbox, arguments, "sum main")),
            "main.o sum.o"
        );
    }
}

#[test]
fn a_sample_profile_that_is_replaced_at_the_same_path_is_heeded() {
    let source = "void one(void), other(void);\nvoid f(int x) {\n  if (x)\n    one();\n  else\n    other();\n  one();\n}";
    let profile = |one: u32, other: u32| {
        format!("f:90000:9000\n 1: 9000\n 2: {one}\n 4: {other}\n 5: 9000\n")
    };
    for llvm in LLVMS.iter() {
        let sandbox = Sandbox::new().with_llvm(llvm);
        sandbox.write("f.c", source).write("profile", &profile(4500, 4500));
        sandbox.ok(&format!("clang -O2 -g {THIN} -fprofile-sample-use=profile -c f.c"));
        let objects = [profile(9000, 1), profile(1, 9000)].map(|text| {
            sandbox.write("profile", &text);
            let arguments =
                "f.o -shared -fprofile-sample-use=profile -Wl,-mllvm,-overwrite-existing-weights";
            generates_as_lld_does(&sandbox, arguments, "f");
            sandbox.ok("cksum out.lto.*.o")
        });
        assert_ne!(objects[0], objects[1], "the profile makes no difference");
    }
}

#[test]
fn context_sensitive_counts_are_gathered_and_used() {
    let sandbox = two_modules(&LLVMS[0], "-fprofile-generate=first");
    links_as_lld_does(&sandbox, "clang sum.o main.o -fprofile-generate=first", "./out");
    let second = "-fprofile-use=first.profdata -fcs-profile-generate=second";
    sandbox.ok(&format!(
        "llvm-profdata merge first -o first.profdata; clang -O2 {THIN} {second} -c *.c"
    ));
    let run = "rm -rf second; ./out; llvm-profdata show --showcs --all-functions --counts second/*";
    let (_, counts) = links_as_lld_does(&sandbox, &format!("clang sum.o main.o {second}"), run);
    assert!(counts.contains("main:"), "{counts}");

    let mut objects = Vec::new();
    for arguments in ["", "1 2"] {
        sandbox.ok(&format!("[ -e trainer ] || cp out trainer; rm -r second; ./trainer {arguments}; llvm-profdata merge first.profdata second -o both"));
        sandbox.ok(&format!(
            "[ -e compiled ] || clang -O2 {THIN} -fprofile-use=both -c *.c; touch compiled"
        ));
        generates_as_lld_does(&sandbox, "sum.o main.o -fprofile-use=both", "sum main");
        objects.push(sandbox.ok("cksum out.lto.*.o"));
    }
    assert_ne!(objects[0], objects[1], "the profile makes no difference");
}

#[test]
fn split_dwarf_is_left_where_debuggers_look_even_when_it_is_restored() {
    for llvm in LLVMS.iter() {
        let sandbox = two_modules(llvm, "-g -gsplit-dwarf");
        let look = "llvm-dwp -e out -o packed; llvm-dwarfdump --debug-info packed | grep -E 'DW_TAG|DW_AT_name' | cut -c12-; \
            gdb -batch -ex 'info scope main' out | grep -o '^Symbol [a-z]*'; \
            llvm-dwarfdump --debug-line out | grep md5; rm -r out?dwo";
        for expected in ["main.o sum.o", ""] {
            sandbox.ok("rm -rf .hone");
            let (events, found) =
                links_as_lld_does(&sandbox, "clang sum.o main.o -g -gsplit-dwarf", look);
            assert!(found.contains("Symbol total") && found.contains("\"sum\""), "{found}");
            assert_eq!(generated(&events), expected);
        }
    }
}
