//! How Make is run for one build directory, and what its compilers are to do besides.

use super::System;
use crate::record::Record;
use anyhow::{Context, Result, ensure};
use bstr::ByteSlice;
use hone_base::{
    Environment, OrCannot, path, publish_if_changed, publish_link, remove_tree, shell,
};
use hone_cc::{Invocation, Tool, kind, own_launcher};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;

const VERSION: u32 = 2;
pub(super) const FILE: &str = ".hone/make.json";
/// The directory of the links, which is first on Make's `PATH`.
const LINKS: &str = ".hone/compilers";
/// The link that stands for `hone compile`, before a compiler that is named by its path.
pub const LAUNCHER: &str = "hone-compile";

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct MakePlan {
    pub(crate) version: u32,
    pub system: System,
    pub source: PathBuf,
    /// Where hone keeps its state.
    pub build: PathBuf,
    /// Where Make runs: the build directory, or else the source directory.
    pub work: PathBuf,
    /// A digest of the configuration. Files that were built under another one are stale.
    pub identity: String,
    /// The configuration is the one with no options.
    pub is_plain: bool,
    /// For Make's environment. An empty value unsets one.
    pub(crate) variables: BTreeMap<String, String>,
    /// For Make's command line.
    pub(crate) arguments: Vec<String>,
    /// The command that runs in place of a tool of each name.
    pub(crate) replacements: BTreeMap<String, Vec<String>>,
    /// For compiles and links.
    pub(crate) flags: Vec<String>,
    pub(crate) link_flags: Vec<String>,
}

impl MakePlan {
    pub fn exists(build: &Path) -> bool {
        build.join(FILE).is_file()
    }

    pub fn load(build: &Path) -> Option<Self> {
        let plan = serde_json::from_slice::<Self>(&std::fs::read(build.join(FILE)).ok()?).ok();
        plan.filter(|it| it.version == VERSION)?.moved_to(build)
    }

    /// The plan of a checkout that has been copied must not lead to the original.
    fn moved_to(self, build: &Path) -> Option<Self> {
        if self.build == build || self.build.canonicalize().ok() == build.canonicalize().ok() {
            return Some(self);
        }
        let (build, inner) =
            (build.canonicalize().ok()?, self.build.strip_prefix(&self.source).ok()?);
        let source =
            build.ancestors().nth(inner.components().count()).filter(|_| build.ends_with(inner))?;
        let work = if self.work == self.source { source } else { &build };
        Some(Self { source: source.into(), work: work.into(), build: build.clone(), ..self })
    }

    /// Also makes the links, which lead to `program`.
    pub(crate) fn save(mut self, program: &Path, environment: &Environment) -> Result<()> {
        let links = self.build.join(LINKS);
        ensure!(
            !path::to_bytes(&links).contains(&b':'),
            "{} has a colon in it, so it cannot be put on Make's PATH",
            self.build.display()
        );
        remove_tree(&links);
        let mut names = own_launcher::tools_on_path(environment);
        names.extend(self.replacements.keys().cloned().chain([LAUNCHER.into()]));
        for link in names.iter().map(|it| links.join(it)) {
            publish_link(&link, program).or_cannot("make the link", &link)?;
        }
        self.version = VERSION;
        let file = self.build.join(FILE);
        Ok(publish_if_changed(&file, &serde_json::to_vec_pretty(&self)?)
            .or_cannot("write", file)?)
    }

    /// The plan of the build that this process runs for, if any. Takes its links off `PATH`.
    pub fn enclosing(environment: &mut Environment) -> Option<Self> {
        let directories = environment.variable("PATH")?.split_str(":");
        let (links, others): (Vec<_>, Vec<_>) = directories.partition(|it| it.ends_with_str(LINKS));
        let plan = Self::load(path::from_bytes(links.first()?).ancestors().nth(2)?);
        environment.variables.insert(b"PATH".into(), others.join(&b':'));
        plan
    }

    /// The tool's command as this configuration has it. The flags come last, so that they override the Makefile's.
    pub fn adjust(&self, command: &[OsString]) -> Vec<OsString> {
        let mut words = command.to_vec();
        if let Some(other) = command[0].to_str().and_then(|it| self.replacements.get(it)) {
            words.splice(..1, other.iter().map(Into::into));
        }
        if self.flags.is_empty() && self.link_flags.is_empty() {
            return words;
        }
        let steps =
            shell::split(&bstr::join(" ", command.iter().map(shell::quote))).unwrap_or_default();
        let driver = steps.first().and_then(Invocation::of).filter(|it| it.tool == Tool::Driver);
        let has_file =
            |it: &Invocation<'_>| it.arguments.iter().any(|it| it == b"-" || !it.starts_with(b"-"));
        if let Some(driver) = driver.filter(has_file) {
            let links = driver.kind() == kind::LINK;
            // Clang warns of flags that its assembler does not use.
            let only_assembles = driver.sources().map(|it| it.ends_with(b".s")).min() == Some(true);
            let flags = self.flags.iter().filter(|_| links || !only_assembles);
            words.extend(flags.chain(self.link_flags.iter().filter(|_| links)).map(Into::into));
        }
        words
    }

    /// Make, with the variables of this configuration, and with the links on its `PATH`.
    pub fn make(&self, environment: &Environment) -> Result<Command> {
        let program = hone_cc::find_program("make", environment);
        let mut make =
            Command::new(program.context(
                "make is not on PATH\nhint: on Debian or Ubuntu, `apt-get install make`",
            )?);
        set_variables(&mut make, &self.variables);
        let rest = environment.variable("PATH").unwrap_or_default();
        let search_path = [path::to_bytes(&self.build.join(LINKS)), rest].join(&b':');
        make.current_dir(&self.work)
            .env("PWD", &self.work)
            .env("PATH", path::from_bytes(&search_path));
        // ccache would not see the flags that are added behind it.
        make.env("CCACHE_DISABLE", "1").args(&self.arguments);
        Ok(make)
    }

    pub fn is_automake(&self) -> bool {
        ["Makefile.am", "GNUmakefile.am"].iter().any(|it| self.source.join(it).is_file())
    }

    /// Whether hone changes the commands, so that what another Make has built is not what was asked for.
    pub fn changes_commands(&self) -> bool {
        !self.flags.is_empty() || !self.link_flags.is_empty() || !self.replacements.is_empty()
    }

    /// Before `make clean`, so that a file which is missing already is not taken for one that it removes.
    pub fn note_cleaning(&self) -> Result<()> {
        super::Mirror::load(&self.source, &self.build).forget_missing()
    }

    /// After `make clean`. A copy of the sources leaves out what that has removed, and a script
    /// runs again, since what it wrote may be among that.
    pub fn note_clean(&self) -> Result<()> {
        if let Some(record) = Record::load(&self.build).filter(|_| self.system == System::Script) {
            Record { complete: false, ..record }.save()?;
        }
        super::Mirror::load(&self.source, &self.build).forget_removed()
    }

    /// Like [`Self::built_with`], but among the built files, where it outlasts the removal of `hone-out`.
    pub fn mark_among_sources(&self) -> Option<PathBuf> {
        (self.work != self.build).then(|| self.work.join(".hone/built-with"))
    }

    /// The file that has the identity under which the built files were made.
    pub fn built_with(&self) -> PathBuf {
        self.build.join(".hone/built-with")
    }
}

pub(crate) fn set_variables(command: &mut Command, variables: &BTreeMap<String, String>) {
    for (name, value) in variables {
        match value.is_empty() {
            true => command.env_remove(name),
            false => command.env(name, value),
        };
    }
}
