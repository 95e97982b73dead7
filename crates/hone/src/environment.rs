//! The settings that come from environment variables, and the resources that follow from them.

use anyhow::{Context, Result, bail};
use hone_engine::{Limits, Resources};
use hone_exec::{DirectoryLock, JobSlots, LocalRunner, machine};
use hone_project::LtoOptions;
use hone_report::StatusFormat;
use hone_store::Store;
use std::env;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub struct Environment {
    /// `None` if the cache is off.
    store: Option<PathBuf>,
    pub events: Option<PathBuf>,
    jobs: Option<usize>,
    memory: Memory,
    serves_job_slots: bool,
    pub makeflags: String,
    pub lto: LtoOptions,
}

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

impl Environment {
    /// Call it before changing directory, since paths may be relative.
    pub fn read() -> Result<Self> {
        let path = |name| {
            variable(name)
                .map(std::path::absolute)
                .transpose()
                .with_context(|| format!("cannot use {name}"))
        };
        let user_cache = || {
            variable("XDG_CACHE_HOME")
                .map(PathBuf::from)
                .filter(|path| path.is_absolute())
                .or_else(|| Some(env::home_dir()?.join(".cache")))
        };
        let store = path("HONE_CACHE_DIR")?.or_else(|| Some(user_cache()?.join("hone")));
        Ok(Self {
            store: if switch("HONE_CACHE")? { store } else { None },
            events: path("HONE_EVENTS")?,
            jobs: parsed("HONE_JOBS", "a number of jobs, or 0 for no limit", |text| {
                text.parse().ok().map(unlimited_if_zero)
            })?,
            memory: parsed("HONE_MEMORY", "a size such as 512M or 8G, or off", parse_memory)?
                .unwrap_or(Memory::Available),
            serves_job_slots: switch("HONE_JOBSERVER")?,
            makeflags: env::var("MAKEFLAGS").unwrap_or_default(),
            lto: LtoOptions::read(&|name| {
                env::var(format!("HONE_LTO_{}", name.to_uppercase().replace('-', "_")))
                    .ok()
                    .filter(|value| !value.is_empty())
            })
            .map_err(anyhow::Error::msg)?,
        })
    }

    pub fn status_format() -> Result<StatusFormat, String> {
        env::var_os("NINJA_STATUS").map_or(Ok(StatusFormat::default()), |format| {
            StatusFormat::new(&format.to_string_lossy())
        })
    }

    pub fn wants_colour(on_terminal: bool) -> bool {
        env::var_os("CLICOLOR_FORCE").is_some_and(|value| value != "0")
            || (on_terminal && variable("NO_COLOR").is_none())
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

    /// For one run of the engine, in the current directory.
    pub fn resources(&self, parallelism: Parallelism, spares_stdout: bool) -> Resources {
        let (jobs, slots) = match self.inherited_job_slots(parallelism) {
            Some(Ok(slots)) => (self.jobs.unwrap_or(usize::MAX), Some(slots)),
            // Children do without slots if none can be served.
            _ => (
                self.jobs(parallelism),
                self.serves_job_slots
                    .then(|| JobSlots::serve(self.jobs(parallelism)).ok())
                    .flatten(),
            ),
        };
        let memory_kb = match self.memory {
            Memory::Available => machine::available_memory_kb().map(|available| available / 10 * 9),
            Memory::Unlimited => None,
            Memory::Kilobytes(limit) => Some(limit),
        };
        let mut variables = self.for_children();
        variables.push(DirectoryLock::variable_for_children());
        variables.extend(
            slots
                .as_ref()
                .and_then(|slots| slots.makeflags(&self.makeflags))
                .map(|flags| ("MAKEFLAGS".into(), flags)),
        );
        Resources {
            runner: Arc::new(LocalRunner::new(variables, spares_stdout)),
            store: self.store.as_deref().map(|directory| Arc::new(Store::new(directory))),
            limits: Limits { jobs, load: parallelism.load, memory_kb, slots },
        }
    }

    fn for_children(&self) -> Vec<(OsString, OsString)> {
        // A build that a step starts may be in another directory.
        let paths = [("HONE_CACHE_DIR", &self.store), ("HONE_EVENTS", &self.events)];
        let moved = paths
            .into_iter()
            .filter_map(|(name, path)| Some((name, path.clone()?)))
            .filter(|(name, path)| variable(name).is_some_and(|given| given != *path));
        // Meson looks for Ninja again each time that it regenerates or tests.
        let for_meson = (variable("NINJA").is_none() && Path::new("meson-private").is_dir())
            .then(ninja_program)
            .and_then(Result::ok);
        moved
            .chain(for_meson.map(|program| ("NINJA", program)))
            .map(|(name, path)| (name.into(), path.into()))
            .collect()
    }
}

/// `hone-ninja`, which is installed beside `hone`.
pub fn ninja_program() -> Result<PathBuf> {
    let own = env::current_exe().context("cannot find hone's own program")?;
    let beside = own.with_file_name("hone-ninja");
    match beside.is_file() {
        true => Ok(beside),
        // A copy of hone-ninja may go by another name.
        false if !own.ends_with("hone") => Ok(own),
        false => hone_cc::find_program("hone-ninja")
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

fn variable(name: &str) -> Option<OsString> {
    env::var_os(name).filter(|value| !value.is_empty())
}

fn parsed<T>(name: &str, expected: &str, parse: impl Fn(&str) -> Option<T>) -> Result<Option<T>> {
    let Some(value) = variable(name) else { return Ok(None) };
    match value.to_str().map(str::trim).and_then(parse) {
        Some(parsed) => Ok(Some(parsed)),
        None => bail!("{name} is '{}', but must be {expected}", value.display()),
    }
}

fn switch(name: &str) -> Result<bool> {
    let parse = |text: &str| {
        ["off", "0", "on", "1"]
            .iter()
            .position(|word| text.eq_ignore_ascii_case(word))
            .map(|index| index > 1)
    };
    Ok(parsed(name, "on or off", parse)?.unwrap_or(true))
}

fn parse_memory(text: &str) -> Option<Memory> {
    let text = text.to_ascii_uppercase();
    if text == "OFF" {
        return Some(Memory::Unlimited);
    }
    let text = text.trim_end_matches("IB").trim_end_matches('B');
    let power = "KMGT".find(text.chars().last()?)?;
    let number =
        text[..text.len() - 1].trim().parse::<f64>().ok().filter(|&number| number > 0.0)?;
    Some(Memory::Kilobytes((number * 1024f64.powi(power as i32)) as u64))
}
