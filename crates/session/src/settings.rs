//! The settings, from variables and from `hone.toml`, and what follows from them.

mod bucket;
mod credentials;
mod remote;
mod sources;
mod values;

pub use values::{parse_switch, user_directory, with_home};

use crate::settings_file::packages;
use anyhow::{Context, Result};
use hone_base::{Environment, size};
use hone_os::{JobSlots, machine};
use hone_project::{CommandSettings, LtoOptions, Preset, ProjectSettings};
use hone_remote::{Address, Client};
use hone_report::StatusFormat;
use hone_store::{DEFAULT_LIMIT, Store};
use sources::{SETTINGS_OF, Sources, variable_for};
use std::env;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;
use std::time::SystemTime;

#[derive(Clone)]
pub struct Settings {
    pub(crate) store_directory: Option<PathBuf>,
    store: Option<Arc<Store>>,
    uses_store: bool,
    pub(crate) traces: bool,
    /// Whether commands are made independent of where the checkout is.
    pub is_portable: bool,
    pub precompiles: bool,
    pub events: Option<PathBuf>,
    pub(crate) jobs: Option<usize>,
    memory: Memory,
    pub(crate) serves_job_slots: bool,
    pub makeflags: String,
    /// Without the checkout, which belongs to a build directory.
    pub commands: CommandSettings,
    pub remote: Option<Arc<Client>>,
    /// The variables that name the remote settings' files, with absolute paths.
    remote_paths: Vec<(String, PathBuf)>,
    /// No output is to stay on the server.
    pub downloads_all: bool,
    /// The names and patterns of the tests whose passes are never reused.
    pub tests_again: Vec<String>,
    package_tables: Vec<packages::PackageTable>,
    pub(crate) read_at: SystemTime,
    /// As the program was started. The process may have changed directory since.
    pub environment: Arc<Environment>,
}

#[derive(Clone)]
enum Memory {
    Available,
    Unlimited,
    Kilobytes(u64),
}

/// How many jobs to run, as the command line has it.
#[derive(Clone, Copy, Default)]
pub struct Parallelism {
    pub jobs: Option<usize>,
    pub load: Option<f64>,
}

impl Settings {
    /// `source` is the project's directory. Call it before changing directory, since paths may be relative.
    pub fn read(source: &Path, environment: &Environment) -> Result<Rc<Self>> {
        let sources = Sources::load(source, environment)?;
        let path = |name| {
            let absolute = environment.non_empty(name).map(std::path::absolute).transpose();
            absolute.with_context(|| format!("cannot use {name}"))
        };
        let (store_directory, limit) = store_settings(&sources)?;
        let lto = LtoOptions {
            merges_modules: sources.optional_switch("lto.merge-modules")?.unwrap_or(false),
            orders_inputs: sources.optional_switch("lto.order-inputs")?.unwrap_or(false),
            ..LtoOptions::default()
        };
        let (backend_flags, _) = sources.text("lto.backend-flags").unwrap_or_default();
        let parse_jobs = |text: &str| text.parse().ok().map(unlimited_if_zero);
        let store = store_directory.as_deref().map(|it| Arc::new(Store::new(it, limit)));
        let uses_store = sources.switch("cache.enabled")?;
        let remote = sources.remote()?;
        // A plain cache promises to keep nothing, so no output is left in it.
        let is_plain = remote.as_ref().is_some_and(|it| it.address.is_plain());
        let client = |it| Arc::new(Client::new(it, store.clone().filter(|_| uses_store)));
        Ok(Rc::new(Self {
            read_at: SystemTime::now(),
            environment: sources.environment.clone(),
            remote: remote.map(client),
            remote_paths: sources.remote_paths(),
            downloads_all: sources.downloads_all()? || is_plain,
            tests_again: sources
                .text("test.again")
                .iter()
                .flat_map(|it| it.0.split(','))
                .map(|it| it.trim().into())
                .collect(),
            store,
            store_directory,
            uses_store,
            traces: sources.switch("trace")?,
            is_portable: sources.is_portable()?,
            precompiles: sources.optional_switch("precompile")?.unwrap_or(false),
            events: path("HONE_EVENTS")?,
            jobs: sources.parsed("jobs", "a number of jobs, or 0 for no limit", parse_jobs)?,
            memory: sources
                .parsed("memory", "a size such as 512M or 8G, or off", parse_memory)?
                .unwrap_or(Memory::Available),
            serves_job_slots: sources.switch("jobserver")?,
            makeflags: environment.text("MAKEFLAGS").unwrap_or_default().into(),
            package_tables: sources.files.iter().filter_map(|file| file.packages.clone()).collect(),
            commands: CommandSettings {
                lto: lto.with_backend_flags(backend_flags.as_bytes()),
                generators: sources.files.iter().flat_map(|file| file.generators.clone()).collect(),
                ..CommandSettings::default()
            },
        }))
    }

    /// What decides how the project in `source` is configured. It is needed before the project is known.
    pub fn project_settings(source: &Path, environment: &Environment) -> Result<ProjectSettings> {
        let sources = Sources::load(source, environment)?;
        // A package gets its whole configuration from the project that uses it.
        let files =
            || sources.files.iter().filter(|_| environment.non_empty(SETTINGS_OF).is_none());
        Ok(ProjectSettings {
            // The project's file is first, and wins.
            defaults: files().fold(Preset::default(), |first, file| first.over(&file.defaults)),
            presets: files().rev().flat_map(|file| file.presets.clone()).collect(),
            is_portable: sources.is_portable()?,
        })
    }

    /// Call it before changing directory.
    pub fn packages(&self) -> Result<packages::PackageTable> {
        packages::merge(&self.package_tables, &self.environment)
    }

    /// The variables that give the builds of the packages of the project in `source` these settings.
    pub fn for_package_builds(&self, source: &Path) -> Vec<(OsString, OsString)> {
        let mut variables = self.for_children();
        variables.push((
            SETTINGS_OF.into(),
            self.environment.non_empty(SETTINGS_OF).unwrap_or(source.as_os_str()).into(),
        ));
        // A package's build gets neither Amazon's variables nor a proxy's. The package is shared whole.
        let needs_variables = self.remote.as_ref().map(|it| it.settings()).is_some_and(|it| {
            matches!(it.address, Address::S3(..))
                || it.proxies.http.is_some()
                || it.proxies.https.is_some()
        });
        variables.extend(needs_variables.then(|| ("HONE_REMOTE".into(), "off".into())));
        variables
    }

    /// `None` if the cache is off.
    pub fn store(&self) -> Option<Arc<Store>> {
        self.store.clone().filter(|_| self.uses_store)
    }

    pub fn store_even_if_off(&self) -> Option<Arc<Store>> {
        self.store.clone()
    }

    pub fn status_format(environment: &Environment) -> Result<StatusFormat, String> {
        environment.os_str("NINJA_STATUS").map_or(Ok(StatusFormat::default()), |format| {
            StatusFormat::new(&format.to_string_lossy())
        })
    }

    pub fn wants_colour(on_terminal: bool, environment: &Environment) -> bool {
        environment.os_str("CLICOLOR_FORCE").is_some_and(|value| value != "0")
            || (on_terminal && environment.non_empty("NO_COLOR").is_none())
    }

    pub fn jobs(&self, parallelism: Parallelism) -> usize {
        parallelism.jobs.or(self.jobs).unwrap_or_else(default_jobs)
    }

    /// The jobserver of whoever started hone. As in Ninja, `-j` overrides it.
    pub fn inherited_job_slots(
        &self,
        parallelism: Parallelism,
    ) -> Option<std::io::Result<JobSlots>> {
        parallelism.jobs.is_none().then(|| JobSlots::join(&self.makeflags)).flatten()
    }

    /// The most memory that a build's jobs may expect to use at once.
    pub(crate) fn memory_kb(&self) -> Option<u64> {
        match self.memory {
            Memory::Available => machine::available_memory_kb().map(|available| available / 10 * 9),
            Memory::Unlimited => None,
            Memory::Kilobytes(limit) => Some(limit),
        }
    }

    pub(crate) fn for_children(&self) -> Vec<(OsString, OsString)> {
        // A build that a step starts may be in another directory.
        let paths = [("HONE_CACHE_DIR", &self.store_directory), ("HONE_EVENTS", &self.events)];
        let moved = paths
            .into_iter()
            .filter_map(|(name, path)| Some((name, path.clone()?)))
            .chain(self.remote_paths.iter().map(|(name, path)| (name.as_str(), path.clone())))
            .filter(|(name, path)| {
                self.environment.non_empty(name).is_some_and(|given| given != path.as_os_str())
            });
        // Meson looks for Ninja again each time that it regenerates or tests.
        let for_meson = (self.environment.non_empty("NINJA").is_none()
            && Path::new("meson-private").is_dir())
        .then(|| ninja_program(&self.environment))
        .and_then(Result::ok);
        let all = moved.chain(for_meson.map(|program| ("NINJA", program)));
        all.map(|(name, path)| (name.into(), path.into())).collect()
    }
}

/// The store's directory and limit. A project cannot shrink a store that is not its own.
fn store_settings(sources: &Sources) -> Result<(Option<PathBuf>, u64)> {
    let read = |sources: &Sources| {
        let usual =
            || Some(user_directory("XDG_CACHE_HOME", ".cache", &sources.environment)?.join("hone"));
        let limit = sources.parsed("cache.size", "a size such as 500M or 20G", size::parse)?;
        anyhow::Ok((sources.path("cache.dir").or_else(usual), limit.unwrap_or(DEFAULT_LIMIT)))
    };
    let (directory, limit) = read(sources)?;
    let (shared, shared_limit) = read(&sources.only(true, |it| it.is_users))?;
    let real = |it: &Option<PathBuf>| it.as_ref().map(|it| it.canonicalize().unwrap_or(it.clone()));
    let is_shared = real(&directory) == real(&shared);
    Ok((directory, if is_shared { limit.max(shared_limit) } else { limit }))
}

/// `hone-ninja`, which is installed beside `hone`.
pub fn ninja_program(environment: &Environment) -> Result<PathBuf> {
    let own = env::current_exe().context("cannot find hone's own program")?;
    let beside = own.with_file_name("hone-ninja");
    match beside.is_file() {
        true => Ok(beside),
        // A copy of hone-ninja may go by another name.
        false if !own.ends_with("hone") => Ok(own),
        false => hone_cc::find_program("hone-ninja", environment)
            .with_context(|| format!("{} is missing; install it beside hone", beside.display())),
    }
}

/// Ninja's choice: a little more than the cores, which keeps them busy while jobs wait for the disk.
pub fn default_jobs() -> usize {
    match machine::cores() {
        cores @ (1 | 2) => cores + 1,
        cores => cores + 2,
    }
}

pub fn unlimited_if_zero(count: usize) -> usize {
    if count == 0 { usize::MAX } else { count }
}

fn parse_memory(text: &str) -> Option<Memory> {
    match text.eq_ignore_ascii_case("off") {
        true => Some(Memory::Unlimited),
        false => size::parse(text)
            .filter(|&bytes| bytes > 0)
            .map(|bytes| Memory::Kilobytes(bytes / 1024)),
    }
}
