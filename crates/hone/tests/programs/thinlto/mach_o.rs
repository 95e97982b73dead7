//! Mach-O links against `ld64.lld`'s own. Linux cannot run them, so what they hold is compared.

use super::generated;
use crate::sandbox::{Event, LLVMS, Sandbox, count};
use std::path::Path;

const ARCHITECTURES: [&str; 2] = ["arm64", "x86_64"];
const THIN: &str = "-flto=thin";

/// What it takes of an SDK: a text stub for each library.
fn stub(name: &str, symbols: &str) -> String {
    let targets = "targets: [ x86_64-macos, arm64-macos ]";
    format!(
        "--- !tapi-tbd\ntbd-version: 4\n{targets}\ninstall-name: {name}\nexports:\n  - {targets}\n    symbols: [ {symbols} ]\n...\n"
    )
}

fn clang(architecture: &str) -> String {
    format!("clang --target={architecture}-apple-macos13 -isysroot sdk -O2")
}

fn compiled(llvm: &Path, architecture: &str, sources: &[(&str, &str, &str)]) -> Sandbox {
    let sandbox = Sandbox::new().with_llvm(llvm);
    let system = "_puts, _printf, _memset, _bzero, ___udivti3, dyld_stub_binder, ___gxx_personality_v0, __Unwind_Resume";
    sandbox.write("sdk/usr/lib/libSystem.tbd", &stub("/usr/lib/libSystem.B.dylib", system));
    for (name, flags, text) in sources {
        let stem = name.rsplit_once('.').unwrap().0;
        sandbox
            .write(name, text)
            .ok(&format!("{} {flags} -c '{name}' -o '{stem}.o'", clang(architecture)));
    }
    sandbox
}

/// Links `out` in process and in stages. Returns the events, and the symbols in order of address.
#[track_caller]
fn links_as_ld64_does(
    sandbox: &Sandbox,
    architecture: &str,
    arguments: &str,
) -> (Vec<Event>, String) {
    let look = "{ llvm-nm --arch=all -m out; llvm-objdump --macho --arch=all --dylibs-used --bind --unwind-info -d out; \
        llvm-objdump --macho --arch=all --exports-trie --weak-bind out | sort; \
        llvm-objdump --macho --arch=all -s out; } | sed -E 's/\\.llvm\\.[0-9]+//'";
    compare(sandbox, architecture, arguments, look)
}

#[track_caller]
fn compare(
    sandbox: &Sandbox,
    architecture: &str,
    arguments: &str,
    look: &str,
) -> (Vec<Event>, String) {
    let link = format!("{} {THIN} -fuse-ld=lld {arguments} -o out", clang(architecture));
    let warnings = sandbox.ok(&format!("{link} 2>&1; ({look}) > expected; rm out"));
    let events = sandbox.events(&format!("hone link -- {link} 2> said || {{ cat said; false; }}"));
    assert_eq!(
        (count(&events, "lto-link", "ran"), sandbox.read("said")),
        (1, warnings),
        "{arguments}"
    );
    let differences = sandbox.run(&format!("({look}) | diff expected -"));
    assert_eq!(differences.status, 0, "{architecture} {arguments}:\n{}", differences.stdout);
    (events, sandbox.ok("llvm-nm -njU out | xargs"))
}

fn part(name: &str, value: &str) -> String {
    format!(
        "int puts(const char *); __attribute__((constructor)) static void init_{name}(void) {{ puts(\"{name}\"); }}\n__attribute__((noinline)) int {name}(void) {{ return puts(\"\") + {value}; }}"
    )
}

const MEMBERS: &str = "deep.o idle_thin.o thin.o idle_native.o regular.o native.o";

fn mixture(llvm: &Path, architecture: &str) -> Sandbox {
    let main = "int thin(void), native(void), regular(void), printf(const char *, ...);\n\
        int main(void) { printf(\"%d\", thin() + native() + regular()); }";
    compiled(
        llvm,
        architecture,
        &[
            ("main.c", THIN, main),
            ("thin.c", THIN, &part("thin", "1")),
            ("native.c", "", &format!("int deep(void);\n{}", part("native", "deep()"))),
            ("regular.c", "-flto", &part("regular", "100")),
            ("deep.c", THIN, &part("deep", "10")),
            ("idle_thin.c", THIN, &part("idle_thin", "0")),
            ("idle_native.c", "", &part("idle_native", "0")),
        ],
    )
}

#[test]
fn objects_groups_and_archives_make_programs_dylibs_and_bundles() {
    for (llvm, architecture) in LLVMS.iter().cycle().zip(ARCHITECTURES) {
        let sandbox = mixture(llvm, architecture);
        sandbox.ok(&format!(
            "mkdir lib; llvm-ar rc lib/libreal.a {MEMBERS}; llvm-ar rcT lib/libthin.a {MEMBERS}; llvm-ar rc empty.a; \
             llvm-ar rc native.a native.o idle_native.o; echo {MEMBERS} | tr ' ' '\\n' > list"
        ));
        sandbox.write("exports", "_main\n_thin\n");
        for (inputs, has_idle) in [
            (&format!("main.o {MEMBERS}")[..], true),
            ("main.o -Wl,-filelist,list -Wl,-dead_strip", true),
            (&format!("-Wl,--start-lib {MEMBERS} -Wl,--end-lib main.o"), false),
            ("main.o empty.a native.a lib/libreal.a lib/libreal.a", false),
            ("-Llib -lthin main.o -bundle", false),
            ("main.o -Wl,-force_load,lib/libreal.a", true),
            ("main.o -Llib -lthin -Wl,-all_load -dynamiclib -Wl,-install_name,@rpath/out", true),
            ("main.o lib/libreal.a -dynamiclib -Wl,-exported_symbols_list,exports", false),
            ("main.o -Llib -Wl,-hidden-lreal -dynamiclib -Wl,--icf=safe,--lto-O3", false),
        ] {
            let (events, symbols) = links_as_ld64_does(&sandbox, architecture, inputs);
            assert!(
                symbols.contains("_init_deep") && symbols.contains("_init_regular"),
                "{symbols}"
            );
            assert_eq!(
                symbols.matches("_init_idle").count(),
                2 * usize::from(has_idle),
                "{inputs}"
            );
            assert!(has_idle || !events.iter().any(|event| event.output.contains("idle")));
        }
    }
}

#[test]
fn the_objects_are_those_of_llds_own_backends_for_each_deployment_target() {
    let sources = [
        ("a.c", "_Thread_local int t; void fill(int *v, int n) { while (n--) v[n] = t * n; }"),
        ("b.c", "void fill(int *, int); int main(int n, char **v) { fill((int *)v, n); }"),
    ];
    for (llvm, architecture) in LLVMS.iter().flat_map(|llvm| ARCHITECTURES.map(|name| (llvm, name)))
    {
        let sandbox = compiled(llvm, architecture, &[]);
        sources.iter().for_each(|(name, text)| _ = sandbox.write(name, text));
        for (version, flags) in [("11.0", "-g"), ("14.2", "")] {
            let clang = format!(
                "clang --target={architecture}-apple-macos -isysroot sdk -mmacos-version-min={version} -O2 {THIN} {flags}"
            );
            let link =
                format!("{clang} -fuse-ld=lld a.o b.o -Wl,-U,__tlv_bootstrap,-object_path_lto");
            sandbox.ok(&format!("{clang} -c a.c b.c; {link},theirs"));
            assert_eq!(generated(&sandbox.events(&format!("hone link -- {link},ours"))), "a.o b.o");
            let object = format!("{architecture}.lto.o");
            sandbox.ok(&format!(
                "cmp theirs/1.{object} ours/1.{object}; cmp theirs/2.{object} ours/2.{object}"
            ));
            assert!(
                sandbox
                    .ok(&format!("llvm-otool -l ours/1.{object}"))
                    .contains(&format!("minos {version}"))
            );
        }
    }
}

#[test]
fn stubs_frameworks_and_what_objects_ask_for_are_linked() {
    let main = "int kit(void), weak(void), inner(void), automatic(void), gone(void), own(void);\n\
        int unused(void) { return gone(); }\nint main(void) { return kit() + weak() + inner() + automatic() + own(); }";
    let asks = "__asm__(\".linker_option \\\"-lauto\\\"\");";
    let category = "__attribute__((used, section(\"__DATA,__objc_catlist\"))) void *category = 0;";
    let sandbox = compiled(
        &LLVMS[0],
        "arm64",
        &[
            ("main.c", THIN, main),
            ("inner.c", THIN, &part("inner", "1")),
            ("own.c", THIN, &part("own", "1")),
            ("asks.c", "", asks),
            ("automatic.c", "", &part("automatic", "1")),
            ("category.c", "", category),
        ],
    );
    sandbox
        .write("sdk/System/Library/Frameworks/Kit.framework/Kit.tbd", &stub("/Kit", "_kit"))
        .write("sdk/usr/lib/libweak.tbd", &stub("/libweak.dylib", "_weak"))
        .write("gone.tbd", &stub("/libgone.dylib", "_gone"))
        .write("module.swiftmodule", "");
    sandbox.ok("mkdir -p f/Inner.framework; llvm-ar rc f/Inner.framework/Inner inner.o category.o; llvm-ar rc libauto.a automatic.o");
    links_as_ld64_does(&sandbox, "arm64", "own.o -dynamiclib -Wl,-install_name,/libown.dylib");
    let arguments = "main.o asks.o -framework Kit -Wl,-weak-lweak gone.tbd -Ff -framework Inner -L. -lown -ObjC \
        -Wl,-dead_strip_dylibs,-add_ast_path,module.swiftmodule,-map,map,-dependency_info,read";
    sandbox.ok("mv out libown.dylib");
    let (_, symbols) = links_as_ld64_does(&sandbox, "arm64", arguments);
    assert!(
        ["_category", "_automatic", "_init_inner"].iter().all(|name| symbols.contains(name)),
        "{symbols}"
    );
    sandbox.ok("llvm-nm -a out | grep -q module.swiftmodule; grep -q _main map; grep -q f/Inner.framework/Inner read");
    sandbox.assert_lacks(".hone", "read");
}

#[test]
fn devirtualisation_sanitizers_profiles_and_llvm_options_reach_the_backends() {
    let base = "struct Base { virtual int value(int); }; Base *make();\n";
    let sandbox =
        compiled(&LLVMS[0], "x86_64", &[("runtime.c", "", "int __llvm_profile_runtime;")]);
    sandbox.write(
        "main.cc",
        &format!("{base}int main(int n, char **) {{ return make()->value(n); }}"),
    );
    sandbox.write("base.cc", &format!("{base}int Base::value(int n) {{ return n > 3 ? n : value(n + 2) * 3; }}\nBase *make() {{ return new Base; }}"));
    for (flags, link_flags, symbol) in [
        (
            "-fvisibility=hidden -fwhole-program-vtables",
            "-Wl,-mllvm,-inline-threshold=0,--lto-O1",
            "_main",
        ),
        ("-fvisibility=hidden -fsplit-lto-unit -fsanitize=cfi", "", "_main"),
        ("-fsanitize=address", "-fno-sanitize-link-runtime", "asan"),
        ("-fcs-profile-generate", "-noprofilelib runtime.o", "profile_runtime_user"),
    ] {
        sandbox.ok(&format!("{} {THIN} {flags} -c main.cc base.cc", clang("x86_64")));
        let arguments = format!("main.o base.o {flags} {link_flags} -Wl,-undefined,dynamic_lookup");
        let (_, symbols) = links_as_ld64_does(&sandbox, "x86_64", &arguments);
        assert!(symbols.contains(symbol), "{flags}: {symbols}");
    }
}

#[test]
fn the_weak_definition_that_wins_in_lld_wins() {
    let source = |name: &str, value: u32| {
        format!(
            "int thrower(); struct Guard {{ ~Guard(); }};\n\
             __attribute__((weak)) int chosen() {{ Guard guard; return thrower() + {value}; }}\nint {name}() {{ return chosen() + 1; }}"
        )
    };
    let main = "int thin(), native(); int main() { return thin() + native(); }";
    for architecture in ARCHITECTURES {
        let sources = [
            ("thin.cc", THIN, &source("thin", 1111)[..]),
            ("native.cc", "", &source("native", 2222)),
            ("main.cc", THIN, main),
        ];
        let sandbox = compiled(&LLVMS[0], architecture, &sources);
        for inputs in ["thin.o native.o", "native.o thin.o"] {
            let arguments = format!("main.o {inputs} -Wl,-undefined,dynamic_lookup");
            links_as_ld64_does(&sandbox, architecture, &format!("{arguments} -Wl,-dead_strip"));
            // Without stripping, the code that lost stays, and moves what follows it.
            let look = "llvm-nm -m out | cut -c18-; llvm-objdump --macho -d --dis-symname __Z6chosenv out | grep -oE '0x457|1111|0x8ae|2222'";
            compare(&sandbox, architecture, &arguments, look);
        }
    }
}

#[test]
fn universal_inputs_are_thinned_and_universal_outputs_are_joined_with_their_debug_information() {
    let sandbox = compiled(&LLVMS[0], "arm64", &[]);
    sandbox.write(
        "main.c",
        "int thin(void), native(void);\nint main(void) { return thin() + native(); }",
    );
    sandbox.write("thin.c", &part("thin", "1")).write("native.c", &part("native", "2"));
    let build = || {
        for architecture in ARCHITECTURES {
            let clang = clang(architecture);
            sandbox.ok(&format!(
                "{clang} -g {THIN} -c main.c thin.c; {clang} -g -c native.c; mv main.o {architecture}.o; \
                 rm -f {architecture}.a; llvm-ar rc {architecture}.a thin.o native.o; llvm-ar rc n-{architecture}.a native.o"
            ));
        }
        sandbox.ok("llvm-lipo -create arm64.o x86_64.o -output main.o; llvm-lipo -create n-*.a -output native.a");
        std::fs::write(sandbox.directory.join("lib.a"), universal(&sandbox, "a")).unwrap();
    };
    build();
    links_as_ld64_does(&sandbox, "x86_64", "main.o native.a lib.a -Wl,-S");
    sandbox.ok("mkdir bin; ln -s \"$(command -v llvm-lipo)\" bin/lipo");
    let both = "-Bbin -arch arm64 -arch x86_64 main.o lib.a";
    links_as_ld64_does(&sandbox, "arm64", &format!("{both} -Wl,-S"));

    sandbox.edit("thin.c", "+ 1", "+ 3");
    build();
    let link = format!("{} {THIN} -fuse-ld=lld {both} -o app", clang("arm64"));
    sandbox.write(
        "build.ninja",
        &format!(
            "rule link\n  command = {link} && dsymutil app && llvm-strip app\nbuild app: link\n"
        ),
    );
    for expected in ["thin.o thin.o", ""] {
        let events = sandbox.events("rm -rf app* .hone; PATH=$PWD/bin:$PATH hone-ninja --quiet > said 2>&1 || { cat said; false; }");
        assert_eq!((&generated(&events)[..], &sandbox.read("said")[..]), (expected, ""));
        sandbox
            .ok("llvm-dwarfdump --verify --quiet app.dSYM; ! llvm-nm --arch=all app | grep init_");
        assert_eq!(
            sandbox.ok("llvm-dwarfdump --uuid app | cut -d' ' -f2,3"),
            sandbox.ok("llvm-dwarfdump --uuid app.dSYM | cut -d' ' -f2,3")
        );
        for function in ["main", "thin", "native"] {
            let found = sandbox.ok(&format!("llvm-dwarfdump --name {function} app.dSYM"));
            assert_eq!(found.matches("DW_AT_low_pc").count(), 2, "{function}: {found}");
        }
    }
}

/// Joins `arm64.EXTENSION` and `x86_64.EXTENSION`. `llvm-lipo` refuses archives of mixed members.
fn universal(sandbox: &Sandbox, extension: &str) -> Vec<u8> {
    const ALIGNMENT: u32 = 12;
    let (mut header, mut body) = (vec![0xcafe_babe, 2], Vec::new());
    for (architecture, processor) in ARCHITECTURES.iter().zip([[0x0100_000c, 0], [0x0100_0007, 3]])
    {
        let bytes =
            std::fs::read(sandbox.directory.join(format!("{architecture}.{extension}"))).unwrap();
        body.resize((body.len() + 1).next_multiple_of(1 << ALIGNMENT), 0);
        header.extend(processor.into_iter().chain([
            body.len() as u32,
            bytes.len() as u32,
            ALIGNMENT,
        ]));
        body.extend(bytes);
    }
    let header: Vec<_> = header.into_iter().flat_map(u32::to_be_bytes).collect();
    body[..header.len()].copy_from_slice(&header);
    body
}

/// Make would take what is left for a finished program.
#[test]
fn a_link_that_fails_while_writing_leaves_no_output() {
    let far =
        "__attribute__((visibility(\"hidden\"))) extern int far; int main(void) { return far; }";
    let sandbox = compiled(&LLVMS[0], "x86_64", &[("main.c", THIN, far)]);
    let link =
        format!("{} {THIN} -fuse-ld=lld main.o -Wl,-undefined,dynamic_lookup", clang("x86_64"));
    sandbox.fails(&format!("hone link -- {link}"), &["out of range"]);
    assert!(!sandbox.exists("a.out"));
}

#[test]
fn members_with_one_name_stay_apart_and_damage_is_named() {
    let main =
        "int a(void), b(void), c(void), d(void); int main(void) { return a() + b() + c() + d(); }";
    let parts = [
        ("1/x.c", THIN, part("a", "1")),
        ("2/x.c", THIN, part("b", "2")),
        ("3/x.c", "-g", part("c", "3")),
        ("4/x.c", "-g", part("d", "4")),
    ];
    let sources: Vec<_> = parts
        .iter()
        .map(|(name, flags, text)| (*name, *flags, &text[..]))
        .chain([("main.c", THIN, main)])
        .collect();
    let sandbox = compiled(&LLVMS[0], "arm64", &sources);
    sandbox.ok("llvm-ar qc bitcode.a 1/x.o 2/x.o; llvm-ar qc native.a 3/x.o 4/x.o; head -c 900 1/x.o > cut.o; head -c 900 bitcode.a > cut.a");
    links_as_ld64_does(&sandbox, "arm64", "main.o bitcode.a native.a");
    sandbox.ok(
        "dsymutil out; for f in c d; do llvm-dwarfdump --name $f out.dSYM | grep -q low_pc; done",
    );
    for file in ["cut.o", "cut.a"] {
        sandbox.fails(
            &format!("hone link -- {} {THIN} -fuse-ld=lld main.o {file}", clang("arm64")),
            &["error", file],
        );
    }
}
