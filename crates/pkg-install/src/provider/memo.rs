//! The last answer that a build directory was given, and all that it depended on.

use crate::{Installed, Schedule, Settings, Tuning};
use anyhow::{Context, Result};
use hone_cc::{Platform, Toolset, find_program};
use hone_graph::{Digest, Stamp, Time, publish};
use hone_project::Configuration;
use hone_rules::{Dependency, Package};
use serde::{Deserialize, Serialize};
use std::path::{Path, PathBuf};

const VERSION: u32 = 1;
const FILE: &str = ".hone/packages.json";

#[derive(Serialize, Deserialize)]
pub struct Memo {
    version: u32,
    /// Absent if a witness may have changed while it was read.
    question: Option<String>,
    witnesses: Vec<(PathBuf, Option<Stamp>)>,
    records: Vec<PathBuf>,
    pub answer: Answer,
}

#[derive(Serialize, Deserialize)]
pub struct Answer {
    pub packages: Vec<Package>,
    pub prefixes: Vec<PathBuf>,
}

pub fn question(
    wanted: &[Dependency],
    configuration: &Configuration,
    tuning: &Tuning,
    settings: &Settings,
    source: &Path,
) -> Digest {
    let wanted: Vec<_> = wanted.iter().map(|it| (&it.spec, it.is_tool, &it.modules)).collect();
    let platform = configuration.target.as_deref().and_then(|it| Platform::parse(it).ok());
    let named = ["CC", "CXX"]
        .iter()
        .filter_map(|it| configuration.variable(it))
        .flat_map(str::split_whitespace);
    let compilers = Toolset::candidates(platform.as_ref()).into_iter().chain(named.map(Into::into));
    let compilers: Vec<_> = compilers.map(|it| find_program(it)?.canonicalize().ok()).collect();
    let is_heeded = |name: &str| name == "SDKROOT" || name.ends_with("_FOR_BUILD");
    let mut variables: Vec<_> =
        std::env::vars_os().filter(|it| it.0.to_str().is_some_and(is_heeded)).collect();
    variables.sort();
    let configuration = Configuration { prefix: None, ..configuration.clone() };
    let flags = (&tuning.compile_flags, &tuning.backend_flags);
    let text = |path: &Path| path.to_string_lossy().into_owned();
    let compilers: Vec<_> = compilers.iter().map(|it| it.as_deref().map(text)).collect();
    let places = [&settings.site.root].into_iter().chain(&settings.recipes);
    let places: Vec<_> = places.map(|it| text(it)).chain([text(source)]).collect();
    let question = (wanted, configuration, compilers, variables, places, &settings.specs, flags);
    Digest::of(&serde_json::to_vec(&question).unwrap_or_default())
}

impl Memo {
    /// `started` is a time before anything was read.
    pub fn new(
        question: Digest,
        answer: Answer,
        schedule: &Schedule<'_>,
        settings: &Settings,
        lock: &Path,
        started: Time,
    ) -> Self {
        let mut files = vec![lock.to_owned(), settings.site.externals_file()];
        files.extend(std::env::current_exe());
        for role in [crate::Role::Library, crate::Role::Tool] {
            files.extend(schedule.flavor(role).compiler_files().iter().map(|it| it.0.clone()));
        }
        for directory in &settings.recipes {
            let recipes = schedule
                .solution
                .packages
                .keys()
                .map(|name| directory.join(name).join(hone_pkg::RECIPE_FILE));
            files.extend(recipes.chain([directory.clone()]));
        }
        files.extend(schedule.witnesses.iter().cloned());
        files.extend(
            schedule
                .records()
                .filter_map(|it| it.evidence.as_ref())
                .flat_map(|it| it.files().cloned()),
        );
        let witnesses: Vec<_> =
            files.into_iter().map(|file| (file.clone(), Stamp::of(&file).ok())).collect();
        let is_settled =
            witnesses.iter().filter_map(|it| it.1).all(|stamp| stamp.is_settled(started));
        let own = schedule.records().filter(|it| it.evidence.is_none());
        let records = own.map(|it| Installed::record(&it.prefix)).collect();
        Self {
            version: VERSION,
            question: is_settled.then(|| question.to_string()),
            witnesses,
            records,
            answer,
        }
    }

    pub fn load(build: &Path) -> Option<Self> {
        let memo: Self = serde_json::from_slice(&std::fs::read(build.join(FILE)).ok()?).ok()?;
        (memo.version == VERSION).then_some(memo)
    }

    pub fn holds(&self, question: Digest) -> bool {
        self.question == Some(question.to_string())
            && self.witnesses.iter().all(|(file, stamp)| Stamp::of(file).ok() == *stamp)
            && self.records.iter().all(|it| it.exists())
    }

    pub fn save(&self, build: &Path) -> Result<()> {
        let file = build.join(FILE);
        publish(&file, &serde_json::to_vec(self)?)
            .with_context(|| format!("cannot write {}", file.display()))
    }
}
