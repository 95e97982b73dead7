//! Random changes to a small project. After each, the outputs must be those of a clean build by Ninja.
//! `HONE_TEST_STEPS` and `HONE_TEST_SEED` make it longer or different.

use super::RULES;
use crate::sandbox::{LLVMS, Sandbox};
use proptest::prelude::Rng;
use proptest::test_runner::{RngAlgorithm, TestRng};
use std::collections::{BTreeMap, HashMap};

const UNITS: usize = 3;
/// In the order of the search.
const INCLUDE_DIRECTORIES: [&str; 3] = ["src", "src/first", "src/second"];
const FLAGS: [&str; 5] = ["", "-O1", "-DEXTRA=3", "-O2 -ffunction-sections", "-Isrc/third"];

/// All that decides the outputs.
#[derive(Clone, PartialEq, Eq, Hash)]
struct State {
    files: BTreeMap<String, String>,
    units: [String; UNITS],
    flags: &'static str,
    is_thin_archive: bool,
    cpath: &'static str,
}

impl State {
    fn new() -> Self {
        let mut state = Self {
            files: BTreeMap::new(),
            units: std::array::from_fn(|n| format!("u{n}")),
            flags: "",
            is_thin_archive: false,
            cpath: "",
        };
        (0..UNITS).for_each(|n| state.write_unit(n, 0, 0));
        let calls = "int f0(void), f1(void), f2(void);\nint main(void) { return (f0() + f1() + f2()) % 100; }\n";
        for (name, text) in [
            ("main.c", calls),
            ("second/h0.h", "#define H0 1\n"),
            ("second/h1.h", "#define H1 1\n"),
            ("data", "1"),
            ("table.in", "#define TABLE 1\n"),
            ("third/optional.h", "#define OPTIONAL 7\n"),
        ] {
            state.files.insert(format!("src/{name}"), text.into());
        }
        state
    }

    fn write_unit(&mut self, n: usize, value: usize, comment: usize) {
        let text = format!(
            "#include \"h{h}.h\"\n#include \"table.h\"\n#if __has_include(\"optional.h\")\n#include \"optional.h\"\n#else\n#define OPTIONAL 0\n#endif\n\
             #ifndef EXTRA\n#define EXTRA 0\n#endif\n{data}int f{n}(void) {{ return {value} + H{h} + TABLE + OPTIONAL + EXTRA; }} // {comment}\n",
            h = n % 2,
            data = if n == 2 {
                "__asm__(\".pushsection .data\\n.incbin \\\"src/data\\\"\\n.popsection\");\n"
            } else {
                ""
            },
        );
        self.files.insert(format!("src/{}.c", self.units[n]), text);
    }

    fn tree(&self, cc: &str) -> BTreeMap<String, String> {
        let compiles: String = self
            .units
            .iter()
            .map(|unit| format!("build out/{unit}.o: cc src/{unit}.c || out/table.h\n"))
            .collect();
        let objects: String = self.units.iter().map(|unit| format!(" out/{unit}.o")).collect();
        let manifest = format!(
            "cc = {cc}\nflags = -Isrc/first -Isrc/second -Iout {}\n{RULES}{compiles}\
             build out/table.h: run src/table.in\n  cmd = cp src/table.in out/table.h\n\
             build out/lib.a: run{objects}\n  cmd = rm -f out/lib.a && ar qcsD{} out/lib.a{objects}\n\
             build out/main.o: cc src/main.c\nbuild out/app: link out/main.o out/lib.a\n\
             build out/report: run out/app\n  cmd = out/app; echo $$? > out/report\n",
            self.flags,
            if self.is_thin_archive { "T" } else { "" },
        );
        self.files.clone().into_iter().chain([("build.ninja".into(), manifest)]).collect()
    }

    fn build(&self, program: &str) -> String {
        let objects = self.units.each_ref().map(|unit| format!("{unit}.o")).join(" ");
        format!(
            "export CPATH={}; {program} >&2; cd out; sha256sum {objects} main.o lib.a app report",
            self.cpath
        )
    }
}

/// Changes the state, or returns a line to run on the tree. Also returns what it did.
fn change(
    state: &mut State,
    past: &[State],
    pick: &mut impl FnMut(usize) -> usize,
) -> (&'static str, &'static str) {
    let toggle = |state: &mut State, name: String, text: String| {
        if state.files.remove(&name).is_none() {
            state.files.insert(name, text);
        }
    };
    match pick(17) {
        0 | 1 => state.write_unit(pick(UNITS), pick(2), pick(3)),
        2 => {
            drop(state.files.insert("src/second/h0.h".into(), format!("#define H0 {}\n", pick(3))))
        }
        3 => {
            let h = pick(2);
            toggle(
                state,
                format!("{}/h{h}.h", INCLUDE_DIRECTORIES[pick(2)]),
                format!("#define H{h} {}\n", 4 + pick(2)),
            );
        }
        4 => toggle(
            state,
            format!("{}/optional.h", INCLUDE_DIRECTORIES[pick(3)]),
            "#define OPTIONAL 9\n".into(),
        ),
        5 => drop(state.files.insert("src/data".into(), pick(3).to_string())),
        6 => {
            drop(state.files.insert(
                "src/table.in".into(),
                format!("#define TABLE {} // {}\n", pick(2), pick(2)),
            ))
        }
        7 => state.flags = FLAGS[pick(FLAGS.len())],
        8 => {
            let n = pick(UNITS);
            let old =
                std::mem::replace(&mut state.units[n], format!("{}{n}", ["u", "renamed"][pick(2)]));
            let text = state.files.remove(&format!("src/{old}.c")).unwrap();
            state.files.insert(format!("src/{}.c", state.units[n]), text);
        }
        9 => state.is_thin_archive ^= true,
        10 => state.cpath = ["", "src/third"][pick(2)],
        11 | 12 => state.clone_from(&past[past.len() - 1 - pick(past.len().min(8))]),
        13 => return ("clean", "hone-ninja -t clean"),
        14 => return ("touch", "find src -type f -exec touch {} +"),
        15 => return ("damage", "printf x >> out/main.o; rm out/lib.a"),
        _ => {
            return (
                "forget",
                ["rm .ninja_hone_journal; rm -r out", "hone cache gc --max-size 100K"][pick(2)],
            );
        }
    }
    ("edit", ":")
}

fn matches_a_clean_build_after_every_step(cc: &str) {
    let setting =
        |name, default| std::env::var(name).map_or(default, |text: String| text.parse().unwrap());
    let (steps, seed): (u64, u64) = (setting("HONE_TEST_STEPS", 40), setting("HONE_TEST_SEED", 1));
    let mut random = TestRng::from_seed(
        RngAlgorithm::XorShift,
        &[seed, cc.len() as u64].map(u64::to_le_bytes).concat(),
    );
    let mut pick = move |count: usize| random.next_u32() as usize % count;
    let sandbox = Sandbox::new().with_llvm(&LLVMS[0]);
    let (mut state, mut past) = (State::new(), vec![State::new()]);
    let (mut on_disk, mut references) = (BTreeMap::new(), HashMap::new());
    for step in 0..steps {
        let (what, line) =
            if step == 0 { ("start", ":") } else { change(&mut state, &past, &mut pick) };
        let tree = state.tree(cc);
        for name in on_disk.keys().filter(|name| !tree.contains_key(*name)) {
            std::fs::remove_file(sandbox.directory.join(name)).unwrap();
        }
        for (name, text) in tree.iter().filter(|&(name, text)| on_disk.get(name) != Some(text)) {
            sandbox.write(name, text);
            // An old date, as an unpacked archive gives, hides nothing.
            if pick(2) == 0 {
                let file = std::fs::File::open(sandbox.directory.join(name)).unwrap();
                file.set_modified(std::time::UNIX_EPOCH + std::time::Duration::from_secs(1 << 30))
                    .unwrap();
            }
        }
        on_disk = tree;
        let expected = references.entry(state.clone()).or_insert_with(|| {
            sandbox.ok(&format!(
                "rm -rf ref; mkdir ref; cp -r src build.ninja ref; cd ref; {}",
                state.build("real-ninja")
            ))
        });
        let program = [
            "hone-ninja",
            "hone-ninja",
            "HONE_CACHE=off hone-ninja",
            "hone-ninja out/lib.a >&2; hone-ninja",
        ][pick(4)];
        let built = sandbox.ok(&format!("({line}) >&2; {}", state.build(program)));
        assert_eq!(built, *expected, "seed {seed}, step {step}: {what}");
        assert_eq!(sandbox.ran(&state.build("hone-ninja")), "", "seed {seed}, step {step}: {what}");
        past.push(state.clone());
    }
}

#[test]
fn with_gcc() {
    matches_a_clean_build_after_every_step("gcc");
}

#[test]
fn with_clang() {
    matches_a_clean_build_after_every_step("clang");
}
