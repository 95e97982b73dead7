//! How the commands of a build directory are changed to count, to use a profile, or to run BOLT.
//!
//! The graph is changed, and the generator is not told. So a project that overwrites its flags
//! loses nothing, its configure checks are undisturbed, and a new profile needs no new configure.

use crate::bolt;
use crate::file_names::{BARE, Depths, FileNames, STRIPPED};
use crate::layout::{Layout, TUNING_DIRECTORY, drivers, steps_of};
use anyhow::{Context, Result};
use bstr::ByteSlice;
use hone_base::publish_link;
use hone_base::{
    Digest, Environment, OrCannot, checksum, path, publish_if_changed, remove_tree, shell,
};
use hone_cc::{Invocation, Toolchain, response_file};
use hone_graph::{ActionId, ActionText, Flags, Graph};
use hone_project::make::LoggedCommand;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, HashMap};
use std::fs;
use std::path::{Path, PathBuf};

const VERSION: u32 = 1;
const MARK: &str = ".hone/tuning/tuning.json";
const PROFILES: &str = ".hone/tuning/profiles";

/// Counters that can be mapped onto their file, and no file unless a variable names one: a program
/// that runs during the build must leave nothing behind.
const COUNTING: [&str; 2] = ["-Xclang", "-fprofile-instrument-path=/dev/null"];
const MAPPED_COUNTERS: &str = "-runtime-counter-relocation";
/// A profile that has aged must not fail a build that has `-Werror`.
const TOLERANT: [&str; 3] =
    ["-Wno-backend-plugin", "-Wno-profile-instr-unprofiled", "-Wno-profile-instr-out-of-date"];
const TOLERANT_LLD: &str = "-Wl,--no-lto-pgo-warn-mismatch";
const STRIPPING: [&str; 3] = ["-s", "-Wl,-s", "-Wl,--strip-all"];

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Tuning {
    version: u32,
    program: PathBuf,
    /// For Clang's compiles and links.
    flags: Vec<String>,
    /// For LLVM, wherever it makes code.
    options: Vec<String>,
    /// For the link of the program.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    link_flags: Vec<String>,
    /// Only an ELF program gets a run path, to find its libraries beside itself once delivered.
    is_elf: bool,
    /// The arguments of the BOLT step, for each output of a link that has one.
    rewrites: BTreeMap<PathBuf, Vec<String>>,
    /// Each file that a flag names, and where it comes from.
    #[serde(skip)]
    files: BTreeMap<String, PathBuf>,
}

impl Tuning {
    pub(crate) fn new(names: FileNames) -> Self {
        let options = names.option().into_iter().map(Into::into).collect();
        Self { version: VERSION, is_elf: true, options, ..Self::default() }
    }

    /// Adds counters, and turns LTO off so that the functions of each object can be listed.
    pub(crate) fn counting(self) -> Self {
        self.with(["-fprofile-generate", "-fno-lto", "-fno-whole-program-vtables"]).with_counters()
    }

    /// Adds context-sensitive counters, which count after the inlining that the first profile
    /// guides.
    pub(crate) fn counting_in_context(self) -> Self {
        self.with(["-fcs-profile-generate"]).with_counters()
    }

    pub(crate) fn using_counts(mut self, profile: &Path) -> Result<Self> {
        let flag = format!("-fprofile-use={}", self.adopt(profile)?);
        Ok(self.with([flag.as_str()]).with(TOLERANT))
    }

    pub(crate) fn using_samples(mut self, profile: &Path) -> Result<Self> {
        let flag = format!("-fprofile-sample-use={}", self.adopt(profile)?);
        // An ordinary build does not tell apart the blocks of one line, so neither does its recording.
        let inferring = ["-mllvm=-no-discriminators", "-fsample-profile-use-profi"];
        Ok(self.with([flag.as_str()]).with(inferring).with(TOLERANT))
    }

    pub(crate) fn linking(self, link_flags: Vec<String>) -> Self {
        Self { link_flags, ..self }
    }

    pub(crate) fn rewriting(mut self, binary: &Path, step: bolt::Step<'_>) -> Result<Self> {
        let arguments = step.arguments(&mut |file| self.adopt(file))?;
        self.rewrites.insert(binary.to_owned(), arguments);
        Ok(self)
    }

    #[must_use]
    pub fn for_elf(self, is_elf: bool) -> Self {
        Self { is_elf, ..self }
    }

    fn with<'a>(mut self, flags: impl IntoIterator<Item = &'a str>) -> Self {
        self.flags.extend(flags.into_iter().map(str::to_owned));
        self
    }

    fn with_counters(mut self) -> Self {
        self.options.push(MAPPED_COUNTERS.into());
        self.with(COUNTING)
    }

    /// Names a profile by its content. No depfile lists it, so a change must show in the command.
    fn adopt(&mut self, file: &Path) -> Result<String> {
        let digest = Digest::of_file(file).or_cannot("read", file)?;
        let name = format!("{PROFILES}/{}", digest.short());
        self.files.insert(name.clone(), file.to_owned());
        Ok(name)
    }

    /// For code that is built outside the graph, in which each profile is named by [`Self::profiles`].
    /// Returns the flags of its compiles, and those of links that make code.
    pub fn flags_for_packages(&self) -> (Vec<String>, Vec<String>) {
        if self.flags.is_empty() {
            return Default::default();
        }
        // A package's sources are in no checkout, so they go by their bare names.
        let own = || self.options.iter().map(|it| if it == STRIPPED { BARE } else { it });
        let options = |prefix: &'static str| own().map(move |it| format!("{prefix}{it}"));
        let compile = ["-Qunused-arguments".to_owned()].into_iter().chain(self.flags.clone());
        (compile.chain(options("-mllvm=")).collect(), options("-Wl,-plugin-opt=").collect())
    }

    /// Each name in the flags that stands for a file, and that file.
    pub fn profiles(&self) -> &BTreeMap<String, PathBuf> {
        &self.files
    }

    /// Makes every later build in `directory` use this tuning for `program`, a path within it.
    pub fn mark(&self, directory: &Path, program: &Path) -> Result<()> {
        let write = || {
            for (name, source) in &self.files {
                publish_if_changed(&directory.join(name), &fs::read(source)?)?;
            }
            let text =
                serde_json::to_vec_pretty(&Self { program: program.into(), ..self.clone() })?;
            publish_if_changed(&directory.join(MARK), &text)?;
            for entry in fs::read_dir(directory.join(PROFILES)).into_iter().flatten().flatten() {
                if !self.files.contains_key(&format!("{PROFILES}/{}", entry.file_name().display()))
                {
                    remove_tree(&entry.path());
                }
            }
            anyhow::Ok(())
        };
        write().with_context(|| {
            format!("cannot write to {}", directory.join(TUNING_DIRECTORY).display())
        })
    }

    pub fn is_marked(directory: &Path) -> bool {
        directory.join(MARK).exists()
    }

    /// Changes whenever the tuning of a directory does.
    pub fn digest_of_mark(directory: &Path) -> Option<Digest> {
        let tuning = serde_json::from_slice::<Self>(&fs::read(directory.join(MARK)).ok()?).ok()?;
        Some(Digest::of(&serde_json::to_vec(&Self { program: PathBuf::new(), ..tuning }).ok()?))
    }

    /// Whether the current directory is marked with a tuning that was made for portable commands.
    pub fn is_marked_portable() -> bool {
        Self::marked().is_some_and(|it| !it.options.iter().any(|it| it == BARE || it == STRIPPED))
    }

    fn marked() -> Option<Self> {
        let marked = serde_json::from_slice::<Self>(&fs::read(MARK).ok()?).ok();
        marked.filter(|it| it.version == VERSION)
    }

    pub fn unmark(directory: &Path) {
        remove_tree(&directory.join(TUNING_DIRECTORY));
    }

    /// Changes the graph of the current directory as its mark says, if it has one.
    pub fn apply_marked(graph: &mut Graph, environment: &Environment) -> Result<()> {
        let Some(tuning) = Self::marked() else { return Ok(()) };
        let ids: Vec<_> = graph.actions().map(|action| action.id).collect();
        if !graph.verify_texts() {
            // The engine reloads a damaged graph only if it finds work, so make every action dirty.
            for id in ids {
                graph.set_text(id, &ActionText::default(), 0, Flags::NONE);
            }
            return Ok(());
        }
        if !tuning.rewrites.is_empty() {
            bolt::provide_step()?;
        }
        let (layout, mut clangs) = (Layout::of(graph, &tuning.program), HashMap::new());
        let mut depths = Depths::here();
        ids.into_iter()
            .for_each(|id| tuning.apply(graph, id, &layout, &mut clangs, &mut depths, environment));
        Ok(())
    }

    /// Changes the graph of one command that Make runs in or below `build`, which is marked.
    pub fn apply_to_command(
        graph: &mut Graph,
        build: &Path,
        command: &LoggedCommand,
        environment: &Environment,
    ) -> Result<()> {
        // Flags name the tuning's files from the current directory.
        if !Self::is_marked("".as_ref()) {
            publish_link(TUNING_DIRECTORY.as_ref(), &build.join(TUNING_DIRECTORY))
                .or_cannot("make the link", TUNING_DIRECTORY)?;
        }
        let (Some(mut tuning), Some(action)) = (Self::marked(), graph.actions().next()) else {
            return Ok(());
        };
        let (id, program) = (action.id, path::from_bytes(action.name()).to_owned());
        let own = command.outputs.first().and_then(|it| tuning.rewrites.remove(it));
        tuning.rewrites = own.map(|it| (program.clone(), it)).into_iter().collect();
        if !tuning.rewrites.is_empty() {
            bolt::provide_step()?;
        }
        // Any link may turn out to be the program's or one of its libraries'.
        let is_shared = |it: &&PathBuf| {
            it.is_relative() && path::split(path::to_bytes(it)).1.contains_str(".so")
        };
        let libraries = command.inputs.iter().filter(is_shared).cloned().collect();
        let layout = Layout { program, libraries, ..Layout::default() };
        tuning.apply(
            graph,
            id,
            &layout,
            &mut HashMap::new(),
            &mut Depths::in_build(build),
            environment,
        );
        Ok(())
    }

    fn apply(
        &self,
        graph: &mut Graph,
        id: ActionId,
        layout: &Layout,
        clangs: &mut HashMap<Vec<u8>, bool>,
        depths: &mut Depths,
        environment: &Environment,
    ) {
        let action = graph.action(id);
        let (texts, steps, output) =
            (action.text(), steps_of(action), path::from_bytes(action.name()));
        if output.starts_with(TUNING_DIRECTORY) {
            return;
        }
        let (mut edits, mut response, mut flags) = (Vec::new(), None, action.flags());
        for invocation in drivers(&steps, &texts) {
            let (words, end) = (&invocation.step.words[invocation.program..], invocation.step.end);
            let is_link = invocation.kind() == hone_cc::kind::LINK;
            let is_delivered =
                output == layout.program || layout.libraries.iter().any(|it| it == output);
            if is_link && is_delivered && self.is_elf && !layout.libraries.is_empty() {
                edits.push((words[0].end..words[0].end, spell(["-Wl,-rpath,$ORIGIN"])));
            }
            let is_clang = !self.flags.is_empty()
                && *clangs
                    .entry(words[0].text.clone())
                    .or_insert_with(|| is_clang(&invocation, environment));
            let mut added =
                if is_clang { spell(self.flags_for(&invocation, depths)) } else { Vec::new() };
            if is_link && output == layout.program && self.is_elf && !invocation.has("-shared") {
                added.extend(spell(&self.link_flags));
            }
            if let Some(arguments) = self.rewrites.get(output).filter(|_| is_link) {
                // BOLT needs symbols and relocations, so stripping has to wait for it.
                let strips = |word: &[u8]| STRIPPING.iter().any(|it| it.as_bytes() == word);
                let stripping = words.iter().filter(|it| strips(&it.text));
                edits.extend(stripping.map(|it| (it.start..it.end, Vec::new())));
                let mut listed = response_file::split(texts.response_content);
                if listed.iter().any(|it| strips(it)) {
                    listed.retain(|it| !strips(it));
                    response = Some(response_file::join(&listed));
                }
                // BOLT's instrumentation reads its own sections when it runs, so it is never stripped.
                let is_final = !bolt::instruments(arguments);
                let is_stripped = is_final && invocation.arguments.iter().any(|it| strips(it));
                let later = steps.iter().map(|it| &it.words[0]).filter(|it| it.start > end);
                let idle = later.filter(|it| !is_final && is_strip(&it.text));
                edits.extend(idle.map(|it| (it.start..it.end, b":".to_vec())));
                added.extend(spell(bolt::link_flags(&invocation)));
                added.extend(b" &&");
                added.extend(spell(bolt::step_command(arguments, output, is_stripped)));
                // A link with a step of its own is staged only as a command of a manifest is.
                flags = flags.without(Flags::DECLARED);
            }
            edits.extend((!added.is_empty()).then_some((end..end, added)));
        }
        if !edits.is_empty() {
            edits.sort_by_key(|(range, _)| range.start);
            let command = shell::edit(texts.command, edits);
            let content = response.unwrap_or_else(|| texts.response_content.to_vec());
            let [description, depfile, response_file, input_prefix, stage_arguments] = [
                texts.description,
                texts.depfile,
                texts.response_file,
                texts.input_prefix,
                texts.stage_arguments,
            ]
            .map(<[u8]>::to_vec);
            let hash = checksum(&[&action.command_hash().to_le_bytes()[..], &command].concat());
            let texts = ActionText {
                command: &command,
                description: &description,
                depfile: &depfile,
                response_file: &response_file,
                response_content: &content,
                input_prefix: &input_prefix,
                stage_arguments: &stage_arguments,
            };
            graph.set_text(id, &texts, hash, flags);
        }
    }

    pub(crate) fn flags_for(
        &self,
        invocation: &Invocation<'_>,
        depths: &mut Depths,
    ) -> Vec<String> {
        let is_lto = |flag: &Vec<u8>| flag == b"-flto" || flag.starts_with(b"-flto=");
        let makes_code = self.is_elf
            && invocation.kind() == hone_cc::kind::LINK
            && invocation.arguments.iter().any(is_lto)
            && !self.flags.iter().any(|it| it == "-fno-lto");
        let mut flags = [vec!["-Qunused-arguments".to_owned()], self.flags.clone()].concat();
        // With `--fatal-warnings`, lld would fail on a function that has changed since training.
        let uses_counts = self.flags.iter().any(|it| it.starts_with("-fprofile-use="));
        let has_lld = invocation.arguments.iter().any(|it| {
            (it.starts_with(b"-fuse-ld=") || it.starts_with(b"--ld-path="))
                && it.contains_str("lld")
        });
        flags.extend((makes_code && uses_counts && has_lld).then(|| TOLERANT_LLD.into()));
        for option in &self.options {
            if option == STRIPPED {
                // A link finds each function's name in the bitcode.
                if invocation.compiles() {
                    flags.push(format!("-mllvm={option}{}", depths.of(invocation)));
                }
                continue;
            }
            flags.extend(invocation.compiles().then(|| format!("-mllvm={option}")));
            flags.extend(makes_code.then(|| format!("-Wl,-plugin-opt={option}")));
        }
        flags
    }
}

/// Whether the program is `strip`, allowing a target before the name and a version after it.
fn is_strip(program: &[u8]) -> bool {
    path::split(program).1.split(|&it| it == b'-').any(|part| part == b"strip")
}

pub(crate) fn is_clang(invocation: &Invocation<'_>, environment: &Environment) -> bool {
    invocation.real_program(environment).is_some_and(|program| {
        let name = program.file_name().unwrap_or_default().to_string_lossy();
        name.contains("clang")
            || Toolchain::clang_version(program.as_os_str(), environment).is_some()
    })
}

/// Quotes the words for the shell, with a space before each.
pub(crate) fn spell<W: AsRef<std::ffi::OsStr>>(words: impl IntoIterator<Item = W>) -> Vec<u8> {
    words.into_iter().flat_map(|word| [b" ".to_vec(), shell::quote(word)]).flatten().collect()
}
