//! A scratch directory in which shell lines run with hone and its peers on PATH.

use serde_json::Value;
use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;
use std::time::{Duration, Instant};
use tempfile::TempDir;

pub const REPOSITORY: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../..");

/// The directory of each LLVM that can be staged, newest first.
pub static LLVMS: LazyLock<Vec<PathBuf>> = LazyLock::new(|| {
    let names =
        (19..=22).rev().map(|version| format!("clang-{version}")).chain(["clang".to_owned()]);
    let toolchains = names.filter_map(|name| {
        hone_cc::Toolchain::find(Some(name.as_ref()), &hone_os::environment()).ok()
    });
    let usable = toolchains.filter(|toolchain| toolchain.version >= hone_cc::OLDEST_STAGED_LLVM);
    let mut directories: Vec<_> = usable
        .map(|toolchain| toolchain.clang.canonicalize().unwrap().with_file_name(""))
        .collect();
    directories.dedup();
    assert!(directories.len() > 1, "the tests need two LLVMs, 19 or later; run scripts/test");
    directories
});

pub struct Sandbox {
    root: TempDir,
    /// Where lines run. Its name has a space and an accent, as people's directories do.
    pub directory: PathBuf,
    search_path: Vec<PathBuf>,
    variables: Vec<(&'static str, String)>,
}

#[derive(Debug, PartialEq)]
pub struct Output {
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

#[derive(Debug)]
pub struct Event {
    pub kind: String,
    pub output: String,
    pub result: String,
}

impl Sandbox {
    pub fn new() -> Self {
        Self::named("my café")
    }

    /// `real-ninja` is Ninja 1.13 and `old-ninja` 1.11. Nothing is called `ninja`.
    pub fn named(name: &str) -> Self {
        let root = tempfile::tempdir().unwrap();
        let (directory, programs) =
            (root.path().canonicalize().unwrap().join(name), root.path().join("bin"));
        [&directory, &programs]
            .into_iter()
            .for_each(|directory| fs::create_dir(directory).unwrap());
        for (name, program) in [("real-ninja", "bin/ninja"), ("old-ninja", "old/bin/ninja")] {
            symlink(tools().join(program), programs.join(name)).unwrap();
        }
        let ours = Path::new(env!("CARGO_BIN_EXE_hone")).with_file_name("");
        Self { root, directory, search_path: vec![ours, programs], variables: Vec::new() }
    }

    /// Puts one LLVM's tools on PATH under their plain names.
    pub fn with_llvm(mut self, llvm: &Path) -> Self {
        self.search_path.push(llvm.to_owned());
        self
    }

    /// A remote build uploads `hone-ninja`, and a worker copies it for each action. Two thirds of
    /// it are debug info.
    pub fn with_stripped_programs(mut self) -> Self {
        static STRIPPED: LazyLock<PathBuf> = LazyLock::new(|| {
            let directory = Path::new(env!("CARGO_TARGET_TMPDIR")).join("stripped");
            for program in [env!("CARGO_BIN_EXE_hone"), env!("CARGO_BIN_EXE_hone-ninja")] {
                let copy = directory.join(Path::new(program).file_name().unwrap());
                let new = hone_base::temporary_beside(&copy);
                fs::create_dir_all(&directory).unwrap();
                let strip = Command::new("strip").args([program, "-o"]).arg(&new).status();
                assert!(strip.unwrap().success());
                fs::rename(new, copy).unwrap();
            }
            directory
        });
        self.search_path[0] = STRIPPED.clone();
        self
    }

    /// Puts the current CMake and Meson before the system's.
    pub fn with_current_generators(self) -> Self {
        for name in ["cmake", "ctest", "meson"] {
            symlink(tools().join("bin").join(name), self.search_path[1].join(name)).unwrap();
        }
        self
    }

    pub fn with_variables(
        mut self,
        variables: impl IntoIterator<Item = (&'static str, String)>,
    ) -> Self {
        self.variables.extend(variables);
        self
    }

    pub fn with_portable_commands(self) -> Self {
        self.with_variables([("HONE_CACHE_PORTABLE", "on".into())])
    }

    pub fn with_zig(self) -> Self {
        symlink(tools().join("bin/python-zig"), self.search_path[1].join("python-zig")).unwrap();
        self
    }

    pub fn write(&self, name: &str, content: &str) -> &Self {
        let path = self.directory.join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
        self
    }

    pub fn read(&self, name: &str) -> String {
        String::from_utf8_lossy(&fs::read(self.directory.join(name)).unwrap()).into_owned()
    }

    pub fn exists(&self, name: &str) -> bool {
        self.directory.join(name).symlink_metadata().is_ok()
    }

    /// Replaces text in a file, at a date later than that of anything built so far.
    #[track_caller]
    pub fn edit(&self, name: &str, from: &str, to: &str) {
        let content = self.read(name);
        assert!(content.contains(from), "{name} has no {from}");
        tick();
        self.write(name, &content.replace(from, to));
    }

    pub fn start(&self, line: &str) -> Child {
        let system = std::env::var_os("PATH").unwrap();
        let path = std::env::join_paths(
            self.search_path.iter().cloned().chain(std::env::split_paths(&system)),
        )
        .unwrap();
        let mut command = Command::new("/bin/sh");
        command
            .arg("-ec")
            .arg(line)
            .current_dir(&self.directory)
            .env_clear()
            .env("PATH", path)
            .env("LANG", "C.UTF-8");
        command.envs(std::env::vars_os().filter(|(name, _)| {
            ["HOME", "XDG_CACHE_HOME", "CORPUS_CACHE", "http_proxy"].iter().any(|kept| name == kept)
        }));
        command
            .env("HONE_CACHE_DIR", self.root.path().join("store"))
            .env("XDG_CONFIG_HOME", self.root.path().join("config"))
            .env("HONE_EVENTS", self.root.path().join("events"))
            .env("HONE_PKG_DIR", self.root.path().join("packages"))
            .env("HONE_PKG_OFFLINE", "on")
            .envs(self.variables.iter().cloned());
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
    }

    pub fn run(&self, line: &str) -> Output {
        finish(self.start(line))
    }

    /// Runs a line that must succeed, and returns its standard output.
    #[track_caller]
    pub fn ok(&self, line: &str) -> String {
        let output = self.run(line);
        assert!(
            output.status == 0,
            "`{line}` gave status {}:\n{}{}",
            output.status,
            output.stdout,
            output.stderr
        );
        output.stdout
    }

    /// Runs a line that must fail and print each of `expected`.
    #[track_caller]
    pub fn fails(&self, line: &str, expected: &[&str]) {
        let Output { status, stdout, stderr } = self.run(line);
        let text = stdout + &stderr;
        assert!(
            status != 0 && expected.iter().all(|part| text.contains(part)),
            "`{line}` gave status {status}:\n{text}"
        );
    }

    /// The files must all be there, and none may have `text`.
    #[track_caller]
    pub fn assert_lacks(&self, text: &str, files: &str) {
        let output = self.run(&format!("grep -r -e '{text}' {files}"));
        assert_eq!(output.status, 1, "{text} in {files}: {output:?}");
    }

    /// Runs a line that must succeed, and returns the events of its actions.
    #[track_caller]
    pub fn events(&self, line: &str) -> Vec<Event> {
        let file = self.root.path().join("events");
        fs::write(&file, "").unwrap();
        self.ok(line);
        let text = fs::read_to_string(file).unwrap();
        let actions = text
            .lines()
            .map(|line| serde_json::from_str::<Value>(line).unwrap())
            .filter(|value| value["event"] == "action");
        let event = |value: Value| {
            assert!(value["ms"].is_u64());
            let [kind, output, result] = [&value["kind"], &value["outputs"][0], &value["result"]]
                .map(|text| text.as_str().unwrap().to_owned());
            Event { kind, output, result }
        };
        actions.map(event).collect()
    }

    /// The first outputs of the actions that a line runs, sorted and joined by spaces.
    #[track_caller]
    pub fn ran(&self, line: &str) -> String {
        let mut outputs: Vec<_> = self.events(line).into_iter().map(|event| event.output).collect();
        outputs.sort();
        outputs.join(" ")
    }

    /// What a page has become in a browser, which may read the files beside it and nothing else.
    #[track_caller]
    pub fn browse(&self, page: &str) -> String {
        // Chromium refuses to run as root with its own sandbox.
        let as_root = if rustix::process::geteuid().is_root() { "--no-sandbox" } else { "" };
        self.ok(&format!(
            "timeout 120 chromium --headless {as_root} --disable-gpu --allow-file-access-from-files --user-data-dir=browser \
             --disable-background-networking --disable-component-update --host-resolver-rules='MAP * ~NOTFOUND' \
             --dump-dom {page}"
        ))
    }

    #[track_caller]
    pub fn json(&self, line: &str) -> Value {
        serde_json::from_str(&self.ok(line)).unwrap()
    }

    /// The limit is no measure of speed: it only turns a hang into a failure.
    #[track_caller]
    pub fn wait_until(&self, what: &str, mut condition: impl FnMut() -> bool) {
        let started = Instant::now();
        while !condition() {
            assert!(started.elapsed() < Duration::from_secs(120), "gave up waiting for {what}");
            tick();
        }
    }

    #[track_caller]
    pub fn wait_for(&self, name: &str) {
        self.wait_until(name, || self.exists(name));
    }
}

pub fn finish(child: Child) -> Output {
    let output = child.wait_with_output().unwrap();
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
    Output {
        status: output.status.code().unwrap_or(-1),
        stdout: text(&output.stdout),
        stderr: text(&output.stderr),
    }
}

pub fn count(events: &[Event], kind: &str, result: &str) -> usize {
    events.iter().filter(|event| event.kind == kind && event.result == result).count()
}

/// Lets the file system's clock move on.
pub fn tick() {
    std::thread::sleep(Duration::from_millis(12));
}

fn tools() -> PathBuf {
    let tools = Path::new(REPOSITORY).join("target/tools");
    assert!(tools.join("installed").exists(), "the peers are not installed; run scripts/test");
    tools
}

/// For a random test, unless `HONE_TEST_STEPS` and `HONE_TEST_SEED` say otherwise.
pub fn steps_and_seed(steps: u64) -> (u64, u64) {
    let setting =
        |name, default| std::env::var(name).map_or(default, |text: String| text.parse().unwrap());
    (setting("HONE_TEST_STEPS", steps), setting("HONE_TEST_SEED", 1))
}
