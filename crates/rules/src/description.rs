//! What an evaluation is given, and what it gives.

use crate::{Action, Dynamic, Language};
use hone_project::vendored::{Offer, Vendored};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

/// All that an evaluation depends on besides its observations and probes.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Setup {
    /// Both are absolute, and have no links in them.
    pub source: PathBuf,
    pub build: PathBuf,
    /// Commands reach the sources through a link in the build directory.
    pub is_portable: bool,
    pub mode: String,
    pub thin_lto: bool,
    pub sanitizers: Vec<String>,
    pub target: Option<String>,
    /// The values of options: from `-D`, and from the preset.
    pub defines: BTreeMap<String, String>,
    pub preset: Option<(String, BTreeMap<String, String>)>,
    /// `CC`, `CFLAGS` and the like.
    pub variables: BTreeMap<String, String>,
    /// Where to install, by such names as `libdir`.
    pub directories: BTreeMap<String, String>,
    /// It counts only if the evaluation asks for it.
    #[serde(skip)]
    pub prefix: PathBuf,
    /// The `defines` that the build directory remembered. It is no error if their options are gone.
    #[serde(skip)]
    pub remembered: Vec<String>,
    /// Another kind of file to evaluate, in place of the build files.
    #[serde(skip)]
    pub language: Option<(Language, PathBuf)>,
    /// Only the options are wanted, so a wrong or missing value is no error.
    pub lists_options: bool,
}

#[derive(Default)]
pub struct Description {
    pub actions: Vec<Action>,
    pub compiles: Vec<Compile>,
    pub observations: crate::Observations,
    pub catalog: Catalog,
    /// What each of the catalog's vendored projects offers.
    pub offers: Vec<Arc<Offer>>,
    /// The declarations of a [`Setup::language`] file, which has no other result.
    pub declared: Vec<serde_json::Value>,
    /// With [`Setup::lists_options`], why the evaluation ended early.
    pub stopped_by: Option<String>,
}

/// What the commands of `hone` need to know besides the graph.
#[derive(Default, Serialize, Deserialize)]
pub struct Catalog {
    pub project: String,
    pub targets: Vec<CatalogTarget>,
    pub options: Vec<OptionEntry>,
    pub installed: Vec<Installed>,
    pub dynamics: Vec<Dynamic>,
    /// The output directory of each target.
    pub directories: Vec<String>,
    pub vendored: Vec<Vendored>,
    /// The name of the project's own folder in `libdir`.
    pub folder: String,
    /// The prefix, if the build files have asked for it.
    pub prefix: Option<PathBuf>,
    /// The command that separates debug information.
    pub objcopy: Vec<String>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct CatalogTarget {
    /// In a subproject, `SUBPROJECT:NAME`.
    pub name: String,
    pub rule: String,
    /// The file and line that declare it.
    pub place: String,
    /// The indexes of the targets that it was given.
    pub deps: Vec<usize>,
    pub is_default: bool,
    pub is_in_subproject: bool,
    /// The files of the graph that building it and running it take.
    pub files: Vec<String>,
    pub program: Option<Launch>,
    pub test: Option<Test>,
    /// What a step runs, in order.
    pub commands: Vec<Launch>,
}

/// A command for any directory: its paths are absolute.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Launch {
    pub arguments: Vec<String>,
    pub variables: Vec<(String, String)>,
    pub directory: Option<PathBuf>,
    /// Why this machine cannot run it.
    #[serde(rename = "obstacle")]
    pub why_not_runnable: Option<String>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Test {
    pub launch: Launch,
    pub timeout_seconds: u64,
    pub labels: Vec<String>,
    pub should_fail: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct OptionEntry {
    pub name: String,
    /// The values that it takes, in words.
    pub allowed: String,
    pub help: String,
    pub variable: Option<String>,
    /// Each is `None` if there is none.
    pub default: Option<String>,
    pub value: Option<String>,
    pub is_required: bool,
    /// Where the value came from, unless it is the default.
    pub origin: Option<String>,
}

/// The path is relative to the prefix.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub enum Installed {
    /// `source` is relative to the build directory, and `built` is the graph's file for it.
    Copy {
        path: String,
        source: String,
        built: Option<String>,
    },
    Link {
        path: String,
        target: String,
    },
}

impl Installed {
    pub fn path(&self) -> &str {
        let (Self::Copy { path, .. } | Self::Link { path, .. }) = self;
        path
    }
}

/// An entry of `compile_commands.json`, with the paths that its action has.
pub struct Compile {
    pub source: String,
    pub output: String,
    /// Runs of words. A run that compiles share, such as a target's flags, is allocated once.
    pub arguments: Vec<Arc<[Arc<str>]>>,
}
