//! Random changes to a small project, its links, modes, variables and compiler, in several checkouts
//! that share a store. After each, the outputs must be those of a clean build by Ninja.
//! `HONE_TEST_STEPS` and `HONE_TEST_SEED` make it longer or different.

use super::RULES;
use crate::sandbox::{LLVMS, Sandbox};
use proptest::prelude::Rng;
use proptest::test_runner::{RngAlgorithm, TestRng};
use std::collections::{BTreeMap, HashMap};
use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

const UNITS: usize = 3;
/// In the order of the search.
const INCLUDE_DIRECTORIES: [&str; 3] = ["src", "src/first", "src/second"];
const FLAGS: [&str; 5] = ["", "-O1", "-DEXTRA=3", "-O2 -ffunction-sections", "-Isrc/third"];

const CHECKOUTS: [&str; 3] = ["one", "two", "deep/three"];
/// It enters a link, heeds a variable, and copies a mode.
const GENERATOR: &str = "#!/bin/sh\nset -e\n(cd src/current && cat table.in) > out/table.h\n\
    echo \"#define FLAVOR ${FLAVOR:-0}\" >> out/table.h\nrm -f out/copy\ncp -p src/data out/copy\n";
const SETTINGS: &str =
    "[cache]\ngenerators = [{ program = './generate', variables = ['FLAVOR'] }]\n";

#[derive(Clone, PartialEq, Eq, Hash)]
enum Entry {
    File(String, u32),
    Link(PathBuf),
}

/// All that decides the outputs.
#[derive(Clone, PartialEq, Eq, Hash)]
struct State {
    files: BTreeMap<String, String>,
    units: [String; UNITS],
    flags: &'static str,
    is_thin_archive: bool,
    links: BTreeMap<&'static str, PathBuf>,
    data_mode: u32,
    variables: [&'static str; 2],
    checkout: &'static str,
    /// A source has its own full path in its object.
    names_itself: bool,
}

impl State {
    fn new(compiler: &str) -> Self {
        let mut state = Self {
            files: BTreeMap::new(),
            units: std::array::from_fn(|n| format!("u{n}")),
            flags: "",
            is_thin_archive: false,
            links: [
                ("tools/cc", program(compiler)),
                ("src/current", "v1".into()),
                ("src/v2/sdk.h", "../v1/sdk.h".into()),
            ]
            .into(),
            data_mode: 0o644,
            variables: ["", ""],
            checkout: CHECKOUTS[0],
            names_itself: false,
        };
        (0..UNITS).for_each(|n| state.write_unit(n, 0, 0));
        let calls = "int f0(void), f1(void), f2(void);\nint main(void) { return (f0() + f1() + f2()) % 100; }\n";
        for (name, text) in [
            ("main.c", calls),
            ("second/h0.h", "#define H0 1\n"),
            ("second/h1.h", "#define H1 1\n"),
            ("data", "1"),
            ("v1/table.in", "#define TABLE 1\n"),
            ("v2/table.in", "#define TABLE 2\n"),
            ("v1/sdk.h", "#pragma once\n+ 3\n"),
            ("v1/twin.h", "#pragma once\n+ 3\n"),
            ("v1/other.h", "+ 5\n"),
            ("third/optional.h", "#define OPTIONAL 7\n"),
        ] {
            state.files.insert(format!("src/{name}"), text.into());
        }
        state
    }

    fn write_unit(&mut self, n: usize, value: usize, comment: usize) {
        let text = format!(
            "#include \"h{h}.h\"\n#include \"table.h\"\n#if __has_include(\"optional.h\")\n#include \"optional.h\"\n#else\n#define OPTIONAL 0\n#endif\n\
             #ifndef EXTRA\n#define EXTRA 0\n#endif\n{data}int f{n}(void) {{ return {value} + H{h} + TABLE + FLAVOR + OPTIONAL + EXTRA\n{sdk}; }} // {comment}\n\
             #ifdef NAMES_ITSELF\nchar size{n}[sizeof __FILE__];\n#endif\n",
            sdk = if n == 0 { "#include <sdk.h>\n" } else { "" },
            h = n % 2,
            data = if n == 2 {
                "__asm__(\".pushsection .data\\n.incbin \\\"src/data\\\"\\n.popsection\");\n"
            } else {
                ""
            },
        );
        self.files.insert(format!("src/{}.c", self.units[n]), text);
    }

    /// Its commands name the sources by their full paths, under `root`.
    fn tree(&self, root: &Path) -> BTreeMap<String, Entry> {
        let src = root.join(self.checkout).join("src").display().to_string();
        let compiles: String = self
            .units
            .iter()
            .map(|unit| format!("build out/{unit}.o: cc {src}/{unit}.c || out/table.h\n"))
            .collect();
        let objects: String = self.units.iter().map(|unit| format!(" out/{unit}.o")).collect();
        let manifest = format!(
            "cc = cc\nflags = -I{src}/first -Isrc/second -Iout -isystem {src}/current {} {}\n{RULES}{compiles}\
             build out/table.h out/copy: run\n  cmd = ./generate\n\
             build out/lib.a: run{objects}\n  cmd = rm -f out/lib.a && ar qcsD{} out/lib.a{objects}\n\
             build out/main.o: cc src/main.c\nbuild out/app: link out/main.o out/lib.a\n\
             build out/report: run out/app\n  cmd = out/app; echo $$? > out/report\n",
            self.flags,
            if self.names_itself { "-DNAMES_ITSELF" } else { "" },
            if self.is_thin_archive { "T" } else { "" },
        );
        let own =
            [("build.ninja", &manifest[..]), ("hone.toml", SETTINGS), ("generate", GENERATOR)];
        let files = self.files.iter().map(|(name, text)| (&name[..], &text[..])).chain(own);
        let mode = |name| match name {
            "generate" => 0o755,
            "src/data" => self.data_mode,
            _ => 0o644,
        };
        let files = files.map(|(name, text)| (name.into(), Entry::File(text.into(), mode(name))));
        let links = self.links.iter().map(|(name, to)| (name.to_string(), Entry::Link(to.clone())));
        files.chain(links).collect()
    }

    fn build(&self, program: &str) -> String {
        let objects = self.units.each_ref().map(|unit| format!("{unit}.o")).join(" ");
        let (checkout, [cpath, flavor]) = (self.checkout, self.variables);
        format!(
            "cd {checkout}; export PATH=\"$PWD/tools:$PATH\" CPATH={cpath} FLAVOR={flavor}; {program} >&2
            cd out; sha256sum {objects} main.o lib.a app report copy; stat -c %a copy app"
        )
    }
}

fn program(name: &str) -> PathBuf {
    if name == "clang" {
        LLVMS[0].join(name)
    } else {
        hone_cc::find_program(name, &hone_os::environment()).unwrap()
    }
}

fn put(file: &Path, entry: &Entry, old: Option<&Entry>, has_old_date: bool) {
    fs::create_dir_all(file.parent().unwrap()).unwrap();
    match (entry, old) {
        (Entry::Link(target), _) => {
            old.iter().for_each(|_| fs::remove_file(file).unwrap());
            symlink(target, file).unwrap();
        }
        (Entry::File(text, mode), _) => {
            if !matches!(old, Some(Entry::File(same, _)) if same == text) {
                fs::write(file, text).unwrap();
            }
            fs::set_permissions(file, PermissionsExt::from_mode(*mode)).unwrap();
            // An old date, as an unpacked archive gives, hides nothing.
            if has_old_date {
                let date = std::time::UNIX_EPOCH + std::time::Duration::from_secs(1 << 30);
                fs::File::open(file).unwrap().set_modified(date).unwrap();
            }
        }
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
    match pick(24) {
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
        6 => drop(state.files.insert(
            format!("src/v{}/table.in", 1 + pick(2)),
            format!("#define TABLE {} // {}\n", pick(2), pick(2)),
        )),
        7 => state.flags = FLAGS[pick(FLAGS.len())],
        8 => {
            let n = pick(UNITS);
            let old =
                std::mem::replace(&mut state.units[n], format!("{}{n}", ["u", "renamed"][pick(2)]));
            let text = state.files.remove(&format!("src/{old}.c")).unwrap();
            state.files.insert(format!("src/{}.c", state.units[n]), text);
        }
        9 => state.is_thin_archive ^= true,
        10 => state.variables[0] = ["", "src/third"][pick(2)],
        16 => state.variables[1] = ["", "1", "2"][pick(3)],
        17 => drop(state.links.insert("src/current", ["v1", "v2"][pick(2)].into())),
        18 => {
            let target = ["../v1/sdk.h", "../v1/twin.h", "../v1/other.h"][pick(3)];
            state.links.insert("src/v2/sdk.h", target.into());
        }
        19 => drop(state.links.insert("tools/cc", program(["gcc", "gcc", "clang"][pick(3)]))),
        20 => state.data_mode = [0o644, 0o600, 0o755][pick(3)],
        21 => state.checkout = CHECKOUTS[pick(CHECKOUTS.len())],
        22 => state.names_itself ^= true,
        11 | 12 => state.clone_from(&past[past.len() - 1 - pick(past.len().min(8))]),
        13 => return ("clean", "hone-ninja -t clean"),
        14 => return ("touch", "find src -type f -exec touch {} +"),
        15 => return ("damage", "mkdir -p out; printf x >> out/main.o; rm -f out/lib.a"),
        _ => {
            return (
                "forget",
                ["rm -rf .ninja_hone_journal out", "hone cache gc --max-size 100K"][pick(2)],
            );
        }
    }
    ("edit", ":")
}

fn matches_a_clean_build_after_every_step(cc: &str) {
    let (steps, seed) = crate::sandbox::steps_and_seed(40);
    let mut random = TestRng::from_seed(
        RngAlgorithm::XorShift,
        &[seed, cc.len() as u64].map(u64::to_le_bytes).concat(),
    );
    let mut pick = move |count: usize| random.next_u32() as usize % count;
    let sandbox = Sandbox::named("plain");
    let (mut state, mut past) = (State::new(cc), vec![State::new(cc)]);
    let (mut checkouts, mut references) = (HashMap::<_, BTreeMap<_, _>>::new(), HashMap::new());
    for step in 0..steps {
        let (what, line) =
            if step == 0 { ("start", ":") } else { change(&mut state, &past, &mut pick) };
        let (tree, top) = (state.tree(&sandbox.directory), sandbox.directory.join(state.checkout));
        let on_disk = checkouts.entry(state.checkout).or_default();
        for name in on_disk.keys().filter(|name| !tree.contains_key(*name)) {
            fs::remove_file(top.join(name)).unwrap();
        }
        for (name, entry) in tree.iter().filter(|&(name, entry)| on_disk.get(name) != Some(entry)) {
            put(&top.join(name), entry, on_disk.get(name), pick(2) == 0);
        }
        *on_disk = tree;
        let expected = references.entry(state.clone()).or_insert_with(|| {
            let copy = "rm -rf ref; mkdir ref; cd ref; ln -s ../src ../generate ../build.ninja .";
            sandbox.ok(&state.build(&format!("{copy}; real-ninja -j1")))
        });
        let (signal, ms) = (["INT", "TERM", "KILL"][pick(3)], 2 + pick(60));
        let program = match pick(8) {
            0 => "HONE_CACHE=off hone-ninja".into(),
            1 => "hone-ninja out/lib.a >&2; hone-ninja".into(),
            2 | 3 => format!(
                "timeout --foreground -s {signal} 0.{ms:03} hone-ninja >&2 || :; hone-ninja"
            ),
            _ => "hone-ninja".to_owned(),
        };
        let context = format!("seed {seed}, step {step}: {what}, then {program}");
        let built = sandbox.ok(&state.build(&format!("({line}) >&2; {program}")));
        assert_eq!(built, *expected, "{context}");
        assert_eq!(sandbox.ran(&state.build("hone-ninja")), "", "{context}");
        past.push(state.clone());
    }
}

#[test]
fn starting_with_gcc() {
    matches_a_clean_build_after_every_step("gcc");
}

#[test]
fn starting_with_clang() {
    matches_a_clean_build_after_every_step("clang");
}
