//! A CMake or Meson project inside one that has build files: configuring it, and what it offers.
//!
//! Neither generator says what a library requires of its users. So each library gets a user, a
//! program that is never built, and the answer is read from the commands that would build it.

mod graft;
mod usage;
mod users;

pub(crate) use users::restore_paths;

use crate::generator::{ConfigureRunner, read_json};
use crate::{Configuration, Project};
use anyhow::{Context, Result};
use hone_base::layout::{PACKAGE_RECORD, STATE_DIRECTORY};
use hone_base::{Environment, KeyBuilder, Stamp, path, remove_tree};
use hone_graph::{Fact, FactSource, Flags, Graph, Memo, QueryKind, Value};
use hone_ninja::{Files, Manifest};
use serde::{Deserialize, Serialize};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

/// Where CMake's `FetchContent` keeps what it has fetched.
const DOWNLOADS: &str = "_deps";

/// Its methods expect the outer project's build directory to be the current one.
#[derive(Clone, Serialize, Deserialize)]
pub struct Vendored {
    /// Absolute.
    pub source: PathBuf,
    /// Where all that is made of it goes, from the outer build directory.
    pub directory: String,
    pub is_cmake: bool,
    pub configuration: Configuration,
    /// A generator does not notice that a compiler has been replaced.
    pub compiler_version: String,
}

/// What a vendored project offers. Its paths are those of the outer graph.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Offer {
    pub targets: Vec<OfferedTarget>,
    /// Each file that a user of some target links.
    pub libraries: Vec<LibraryFile>,
    /// Its commands run in its own build directory.
    is_nested: bool,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct OfferedTarget {
    pub name: String,
    pub files: Vec<String>,
    pub is_program: bool,
    pub usage: Option<Usage>,
}

/// What a library requires of its users.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Usage {
    /// A flag and its value are one group.
    pub flags: Vec<Vec<String>>,
    pub c_flags: Vec<String>,
    pub cxx_flags: Vec<String>,
    /// The oldest that will do, such as `gnu++20`.
    pub cxx_standard: Option<String>,
    /// Each of the project's own directories that is searched, and its path in a copy of its headers.
    pub searched: Vec<(String, String)>,
    /// By their paths in that copy: directories of the sources, and generated files.
    pub header_directories: Vec<(String, String)>,
    pub generated_headers: Vec<(String, String)>,
    /// What has to be built before a compile, and before a link.
    pub before_compile: Vec<String>,
    pub before_link: Vec<String>,
    pub link: Vec<LinkWord>,
    pub is_cxx: bool,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub enum LinkWord {
    Flag(Vec<String>),
    /// One of [`Offer::libraries`].
    Library(String),
    Object(String),
}

#[derive(Clone, Serialize, Deserialize)]
pub struct LibraryFile {
    pub path: String,
    pub is_shared: bool,
    pub soname: Option<String>,
    /// The objects that the generator has compiled for it.
    pub members: Vec<String>,
    /// It is an archive of its members and no more.
    pub is_plain_archive: bool,
}

/// Reads a manifest's files from the directory in which its commands run.
struct FilesFrom(PathBuf);

impl Files for FilesFrom {
    fn read(&mut self, name: &[u8]) -> io::Result<(Vec<u8>, u128)> {
        let file = self.0.join(path::from_bytes(name));
        Ok((std::fs::read(&file)?, file.metadata()?.ino().into()))
    }
}

impl Vendored {
    /// Runs the generator, unless nothing that it was told or has read has changed.
    pub fn configure(
        &self,
        outer: &Project,
        facts: &dyn FactSource,
        announce: &dyn Fn(&Path),
        runner: ConfigureRunner<'_>,
    ) -> Result<Memo<Offer>> {
        let top = outer.build_directory();
        let (_, configuration) = users::prepare(self, outer, false)?;
        let key = KeyBuilder::new("vendored").with(serde_json::to_vec(&(self, &configuration))?);
        let key = key.with(path::to_bytes(top)).with([u8::from(outer.is_portable())]).finish();
        self.check_globs(outer.environment());
        let was_nested = match self.recorded() {
            Some(memo) if memo.holds(key, facts) => return Ok(memo),
            memo => memo.is_some_and(|it| it.key == key && it.value.is_nested),
        };

        let (build, started) = (top.join(self.build()), Stamp::now());
        let run_generator = |is_nested: bool| {
            // An earlier run may have left a header that this one would not write. The store has the objects.
            remove_tree(&self.memo_file());
            let entries = build.read_dir().into_iter().flatten().flatten();
            entries
                .filter(|it| it.file_name() != DOWNLOADS)
                .for_each(|it| _ = remove_tree(&it.path()));
            let (source, configuration) = users::prepare(self, outer, is_nested)?;
            let project = outer.for_vendored(source, build.clone(), self.is_cmake, configuration);
            project.prepare()?;
            project.configure(&|| announce(&build), runner)?;
            anyhow::Ok((project, self.graph(&self.nesting(top, is_nested))?, is_nested))
        };
        let (project, graph, is_nested) = match run_generator(was_nested || !self.is_cmake)? {
            // CMake writes wrong paths for the outer directory wherever it scans for modules.
            (_, graph, false) if graph.actions().any(|it| it.expansion().is_some()) => {
                run_generator(true)?
            }
            configured => configured,
        };
        let value = usage::offer(self, &project.targets()?, &graph, self.nesting(top, is_nested))?;

        let regenerating = graph.actions().filter(|it| it.is(Flags::REGENERATES));
        let files = regenerating.flat_map(|it| it.inputs().iter().chain(it.outputs()));
        let files = files.map(|&it| top.join(path::from_bytes(graph.path(it))));
        let files =
            files.chain(self.configuration.packages.iter().map(|it| it.join(PACKAGE_RECORD)));
        let fact = |file: PathBuf| {
            // The check of globs only touches this file.
            let is_stamp = file.ends_with("cmake.verify_globs");
            let kind = if is_stamp { QueryKind::Identity } else { QueryKind::Content };
            let fact = facts.fact(kind, path::to_bytes(&file));
            let is_newer = |it: std::fs::Metadata| Stamp::from(&it).modified >= started;
            let was_saved_meanwhile = !file.starts_with(top) && file.metadata().is_ok_and(is_newer);
            if was_saved_meanwhile { Fact::new(fact.query, Value::Unknown) } else { fact }
        };
        let memo = Memo { key, facts: files.map(fact).collect(), value };
        memo.save(&self.memo_file())?;
        Ok(memo)
    }

    /// What [`Self::configure`] last gave.
    pub fn recorded(&self) -> Option<Memo<Offer>> {
        Memo::load(&self.memo_file())
    }

    /// Has CMake repeat its `CONFIGURE_DEPENDS` globs. A difference breaks one of the memo's facts.
    pub fn check_globs(&self, environment: &Environment) {
        let script = Path::new(&self.build()).join("CMakeFiles/VerifyGlobs.cmake");
        if script.exists()
            && let Some(cmake) = hone_cc::find_program("cmake", environment)
        {
            let mut command = Command::new(cmake);
            drop(
                command.arg("-P").arg(script).stdout(Stdio::null()).stderr(Stdio::null()).status(),
            );
        }
    }

    /// Adds all the actions that `offer` may need to the outer graph.
    pub fn join(&self, offer: &Offer, top: &Path, outer: &mut Graph) -> Result<()> {
        let graph = self.graph(&self.nesting(top, offer.is_nested))?;
        let usages = offer.targets.iter().filter_map(|it| it.usage.as_ref());
        let needed = usages.flat_map(|it| it.before_compile.iter().chain(&it.before_link));
        let roots = needed.chain(offer.targets.iter().flat_map(|it| &it.files));
        let roots = roots.filter_map(|it| graph.find(it.as_bytes()));
        graft::copy(&graph, &graft::ancestors(&graph, roots), outer, None)
    }

    /// The entries of its `compile_commands.json`.
    pub fn compiles(&self, offer: &Offer, top: &Path) -> Vec<serde_json::Value> {
        let file = Path::new(&self.build()).join(crate::editor::DATABASE);
        let mut entries: Vec<serde_json::Value> = read_json(&file).unwrap_or_default();
        let name =
            |it: &serde_json::Value| it["file"].as_str().map(PathBuf::from).unwrap_or_default();
        entries.retain(|it| name(it).file_stem() != Some(users::USER.as_ref()));
        let nesting = self.nesting(top, offer.is_nested);
        for entry in &mut entries {
            // An editor knows a source by its own path, and not through a link.
            let file = nesting.outer(path::to_bytes(&name(entry)));
            entry["file"] = top.join(path::from_bytes(&file)).to_string_lossy().into();
            if !offer.is_nested {
                entry["directory"] = top.to_string_lossy().into();
            }
        }
        entries
    }

    fn build(&self) -> String {
        format!("{}/build", self.directory)
    }

    fn manifest_file(&self) -> String {
        format!("{}/build.ninja", self.build())
    }

    fn memo_file(&self) -> PathBuf {
        Path::new(&self.build()).join(STATE_DIRECTORY).join("offer")
    }

    /// With paths from the outer build directory.
    fn graph(&self, nesting: &graft::Nesting<'_>) -> Result<Graph> {
        let file = self.manifest_file();
        let mut files =
            FilesFrom(nesting.top.join(if nesting.is_nested { &*nesting.build } else { "" }));
        let whole = nesting.top.join(&file);
        let manifest = Manifest::parse(path::to_bytes(&whole), &mut files, Default::default());
        let graph = manifest.with_context(|| format!("cannot read {file}"))?.graph;
        let (mut moved, all) = (Graph::default(), Vec::from_iter(graph.actions().map(|it| it.id)));
        graft::copy(&graph, &all, &mut moved, Some(nesting))?;
        Ok(moved)
    }

    fn nesting<'a>(&'a self, top: &'a Path, is_nested: bool) -> graft::Nesting<'a> {
        let (build, link) = (self.build(), users::source_link(self));
        graft::Nesting { top, build, is_nested, link, source: &self.source }
    }
}
