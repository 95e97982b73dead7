//! The lock file, which has a solution for each configuration that has been locked.

use super::Lock;
use crate::{Machine, Request};
use anyhow::{Context, Result, anyhow, bail, ensure};
use serde::{Deserialize, Serialize};
use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::path::Path;

const FORMAT: u64 = 2;
/// Format 1 had one solution, and did not say for which configuration.
const UNNAMED: &str = "unnamed";

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct LockFile {
    format: u64,
    solutions: Vec<Entry>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct Entry {
    /// The names of the configurations that ask for it. Locking one again moves its name, and an entry
    /// goes with its last name.
    configurations: BTreeSet<String>,
    #[serde(flatten)]
    purpose: Purpose,
    #[serde(flatten)]
    lock: Lock,
}

/// What a solution answers. A build finds its pins by this, however its options are spelt.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Purpose {
    machine: String,
    specs: BTreeSet<String>,
}

impl Purpose {
    pub fn of(request: &Request) -> Self {
        let machine = Machine { compiler_version: None, ..request.machine.clone() }.to_string();
        Self { machine, specs: request.specs.iter().map(ToString::to_string).collect() }
    }
}

impl Default for LockFile {
    fn default() -> Self {
        Self { format: FORMAT, solutions: Vec::new() }
    }
}

impl LockFile {
    /// `None` if the file does not exist.
    pub fn read(file: &Path) -> Result<Option<Self>> {
        let bytes = match hone_base::text::read_bytes(file) {
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => return Ok(None),
            bytes => bytes,
        };
        let parse = || {
            let text = hone_base::text::decode(&bytes?).map_err(|reason| anyhow!(reason))?;
            ensure!(
                !text.lines().any(|it| it.starts_with("<<<<<<<")),
                "it has the marks of a merge conflict\nhint: take either side's file, and run `hone pkg lock` for each configuration"
            );
            let value: serde_json::Value = serde_json::from_str(&text)?;
            match value["format"].as_u64().context("it has no \"format\"")? {
                1 => {
                    let (configurations, purpose) = ([UNNAMED.into()].into(), Purpose::default());
                    let entry =
                        Entry { configurations, purpose, lock: serde_json::from_str(&text)? };
                    Ok(Some(Self { format: FORMAT, solutions: vec![entry] }))
                }
                FORMAT => Ok(Some(serde_json::from_str(&text)?)),
                format => bail!("its format is {format}, and this hone knows only 1 and {FORMAT}"),
            }
        };
        parse().with_context(|| format!("cannot read the lock file {}", file.display()))
    }

    /// Leaves a file that would not change alone.
    pub fn write(&self, file: &Path) -> Result<()> {
        let text = serde_json::to_string_pretty(self)? + "\n";
        if hone_base::text::read_bytes(file).is_ok_and(|old| old == text.as_bytes()) {
            return Ok(());
        }
        hone_base::publish(file, text.as_bytes())
            .with_context(|| format!("cannot write {}", file.display()))
    }

    /// Each package as the most alike solution that has it pins it, so that a configuration which is
    /// not locked yet agrees with the others.
    pub fn pins(&self, purpose: &Purpose, configuration: Option<&str>) -> Lock {
        let mut entries = Vec::from_iter(&self.solutions);
        entries.sort_by_key(|it| {
            let is_named = configuration.is_some_and(|name| it.configurations.contains(name));
            let differences = it.purpose.specs.symmetric_difference(&purpose.specs).count();
            let is_same_machine = it.purpose.machine == purpose.machine;
            (Reverse((it.purpose == *purpose, is_named)), differences, !is_same_machine)
        });
        let mut pins = Lock::default();
        entries.iter().for_each(|it| pins.fill_from(&it.lock));
        pins
    }

    /// Replaces the pins of one configuration, and of those that ask for just the same.
    pub fn set(&mut self, configuration: &str, purpose: Purpose, lock: Lock) {
        let mut configurations = BTreeSet::from([configuration.to_owned()]);
        for entry in &mut self.solutions {
            entry.configurations.remove(configuration);
            if entry.lock.roots == lock.roots {
                entry.configurations.remove(UNNAMED);
            }
            if entry.purpose == purpose {
                configurations.append(&mut entry.configurations);
            }
        }
        self.solutions.push(Entry { configurations, purpose, lock });
        self.retain(|_| true);
    }

    pub fn configurations(&self) -> impl Iterator<Item = (&str, &Lock)> {
        let entries = self.solutions.iter();
        entries.flat_map(|entry| entry.configurations.iter().map(|it| (&**it, &entry.lock)))
    }

    pub fn remove(&mut self, configuration: &str) -> Result<()> {
        let known = Vec::from_iter(self.configurations().map(|it| it.0));
        ensure!(
            known.contains(&configuration),
            "the lock file has no configuration '{configuration}'; it has:\n  {}",
            known.join("\n  ")
        );
        self.retain(|it| it != configuration);
        Ok(())
    }

    /// Keeps the pins of the configurations whose names `keeps` accepts.
    pub fn retain(&mut self, keeps: impl Fn(&str) -> bool) {
        self.solutions.iter_mut().for_each(|it| it.configurations.retain(|name| keeps(name)));
        self.solutions.retain(|it| !it.configurations.is_empty());
        self.solutions.sort_by(|a, b| a.configurations.cmp(&b.configurations));
    }
}
