//! How much of a profile no longer fits the sources.
//!
//! A function keeps its counts while its name and the hash of its branches stay. An object that is
//! as it was has the functions that it had. Any other is compiled again with counters, to list them.

use crate::counts::{Counts, split_name};
use crate::elf::Binary;
use crate::file_names::Depths;
use crate::layout::{drivers, steps_of};
use crate::memo::files_in;
use crate::profile::FUNCTIONS;
use crate::tools::Tools;
use crate::tuning::spell;
use crate::{Built, Layout, Profile, Tuning};
use anyhow::{Context, Result};
use hone_base::{Digest, Environment, checksum, path, remove_tree};
use hone_cc::response_file;
use hone_graph::{ActionText, FileId, Flags, Graph, NewAction};
use md5::{Digest as _, Md5};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::{Path, PathBuf};

const DIRECTORY: &str = ".hone/tuning/census";
const MAX_NAMED: usize = 5;

/// The functions of the program and its libraries that ran in training.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Functions {
    /// Each function's name, the hash of its branches in hexadecimal, and the sum of its counters.
    functions: Vec<(String, String, f64)>,
    /// The indexes of each object's functions, by the object's short digest.
    objects: BTreeMap<String, BTreeSet<usize>>,
}

pub struct Census<'a> {
    profile: &'a Profile,
    build: &'a Path,
    layout: &'a Layout,
    known: Functions,
    is_identical: bool,
    unchanged: Vec<String>,
    /// Each changed object, and the path at which it is compiled again with counters.
    changed: Vec<(&'a Path, PathBuf)>,
}

impl Functions {
    /// `training` is the instrumented build, and what it counted.
    pub fn of(variant: &Built, training: Option<(&Built, &Counts)>) -> Result<Self> {
        let ran = training.iter().flat_map(|(_, counts)| {
            counts.0.keys().map(|it| (it.0.clone(), format!("{:x}", it.1), counts.weight(it)))
        });
        let all = Self { functions: ran.collect(), ..Self::default() };
        // Tests that trained have functions of their own, which are left out.
        let (index, mut own, mut numbers) = (all.index(), Self::default(), HashMap::new());
        for object in &variant.layout.objects {
            let counted =
                training.map(|it| listed(&it.0.directory.join(object), &index)).unwrap_or_default();
            let renumber = |old: usize| {
                *numbers.entry(old).or_insert_with(|| {
                    own.functions.push(all.functions[old].clone());
                    own.functions.len() - 1
                })
            };
            let counted = counted.into_iter().map(renumber).collect();
            own.objects.insert(Digest::of_file(&variant.directory.join(object))?.short(), counted);
        }
        Ok(own)
    }

    /// The index of each function, by the two hashes that an instrumented object records for it.
    fn index(&self) -> HashMap<(u64, u64), usize> {
        let entry = |(index, (name, hash, _)): (usize, &(String, String, f64))| {
            let name = u64::from_le_bytes(*Md5::digest(name).first_chunk()?);
            Some(((name, u64::from_str_radix(hash, 16).ok()?), index))
        };
        self.functions.iter().enumerate().filter_map(entry).collect()
    }
}

fn listed(object: &Path, index: &HashMap<(u64, u64), usize>) -> Vec<usize> {
    let pairs = Binary::read(object).map(|it| it.counted_functions()).unwrap_or_default();
    pairs.iter().filter_map(|it| index.get(it).copied()).collect()
}

impl<'a> Census<'a> {
    /// The program is up to date in `build`.
    pub fn new(profile: &'a Profile, build: &'a Path, layout: &'a Layout) -> Result<Self> {
        let is_as_measured = |(file, digest): (&PathBuf, &String)| {
            Digest::of_file(&build.join(file)).is_ok_and(|it| it.to_string() == *digest)
        };
        let is_identical = profile.manifest.binaries.iter().all(is_as_measured);
        let mut census = Self {
            profile,
            build,
            layout,
            known: Functions::default(),
            is_identical,
            unchanged: Vec::new(),
            changed: Vec::new(),
        };
        if !is_identical {
            census.known =
                serde_json::from_slice(&std::fs::read(profile.directory.join(FUNCTIONS))?)?;
            for object in &layout.objects {
                let digest = Digest::of_file(&build.join(object))?.short();
                let name = Digest::of(path::to_bytes(object)).short();
                match census.known.objects.contains_key(&digest) {
                    true => census.unchanged.push(digest),
                    false => census.changed.push((object, format!("{DIRECTORY}/{name}.o").into())),
                }
            }
        }
        Ok(census)
    }

    pub fn needs_build(&self) -> bool {
        !self.changed.is_empty() && !self.known.functions.is_empty()
    }

    /// Adds the compiles with counters to the graph, before it is tuned. Returns what to build.
    pub fn add_actions(&self, graph: &mut Graph, environment: &Environment) -> Result<Vec<FileId>> {
        let stems: BTreeSet<_> = self.changed.iter().map(|it| it.1.file_stem()).collect();
        let idle =
            files_in(DIRECTORY.as_ref()).into_iter().filter(|it| !stems.contains(&it.file_stem()));
        idle.for_each(|it| _ = remove_tree(&it));
        self.changed
            .iter()
            .filter_map(|(object, counted)| {
                self.add_action(graph, object, counted, environment).transpose()
            })
            .collect()
    }

    fn add_action(
        &self,
        graph: &mut Graph,
        object: &Path,
        counted: &Path,
        environment: &Environment,
    ) -> Result<Option<FileId>> {
        let object = graph.file(path::to_bytes(object));
        let Some(action) = graph.producer(object).map(|it| graph.action(it)) else {
            return Ok(None);
        };
        let (texts, steps) = (action.text(), steps_of(action));
        let Some(compile) =
            drivers(&steps, &texts).next().filter(|it| crate::tuning::is_clang(it, environment))
        else {
            return Ok(None);
        };
        let mut words = Vec::new();
        for word in &compile.step.words[compile.program..] {
            match word.text.strip_prefix(b"@") == Some(texts.response_file) {
                true => words.extend(response_file::split(texts.response_content)),
                false => words.push(word.text.clone()),
            }
        }
        // The last of each flag wins, so nothing of the real compile is written over.
        let mut added = Tuning::new(self.profile.manifest.file_names())
            .counting()
            .flags_for(&compile, &mut Depths::here());
        let beside = |extension| counted.with_extension(extension).display().to_string();
        added.extend(["-w", "-g0", "-MF", &beside("d"), "-o", &beside("o")].map(String::from));
        let makes_module = compile.arguments.iter().any(|it| it.starts_with(b"-fmodule-output"));
        added.extend(makes_module.then(|| format!("-fmodule-output={}", beside("pcm"))));
        let command = [spell(words.iter().map(|it| path::from_bytes(it))), spell(added)].concat();
        let description = [b"Comparing ", action.name(), b" with the profile"].concat();

        let output = graph.file(path::to_bytes(counted));
        let new = NewAction { outputs: &[output], inputs: &[object], ..NewAction::default() };
        let id = graph.add_action(&new).ok().context("an object is compared twice")?;
        let texts = ActionText {
            command: command.trim_ascii(),
            description: &description,
            ..ActionText::default()
        };
        graph.set_text(id, &texts, checksum(&command), Flags::NONE);
        Ok(Some(output))
    }

    /// What to tell the user, and whether any of the profile is stale.
    pub fn conclude(&self, environment: &Environment) -> (String, bool) {
        let (manifest, all) = (&self.profile.manifest, &self.known.functions);
        let (program, variant) = (self.layout.program.display(), &manifest.variant);
        let objects = format!(
            "{} of {} objects differ from those that were measured",
            self.changed.len(),
            self.layout.objects.len()
        );
        let has_other_profile =
            manifest.profiles.samples.is_some() || !manifest.profiles.bolt.is_empty();
        if self.is_identical {
            let reason = format!("{program} is the very program that was measured ({variant})");
            return (format!("0% of the profile is stale: {reason}"), false);
        } else if all.is_empty() && !has_other_profile {
            let text =
                format!("the variant '{variant}' has no counts that could go stale; {objects}");
            return (text, false);
        } else if all.is_empty() {
            let share = 100.0 * self.changed.len() as f64 / self.layout.objects.len().max(1) as f64;
            let text =
                format!("the profile may be stale for {share:.0}% of the objects: {objects}");
            return (text, share > 0.0);
        }
        let index = self.known.index();
        let kept = self.unchanged.iter().flat_map(|it| self.known.objects[it].iter().copied());
        let current: BTreeSet<_> = kept
            .chain(self.changed.iter().flat_map(|it| listed(&self.build.join(&it.1), &index)))
            .collect();
        let mut stale: Vec<_> =
            all.iter().enumerate().filter(|it| !current.contains(&it.0)).map(|it| it.1).collect();
        if stale.is_empty() {
            return (format!("0% of the profile is stale, though {objects}"), false);
        }
        stale.sort_by(|a, b| b.2.total_cmp(&a.2));
        let share = 100.0 * stale.iter().map(|it| it.2).sum::<f64>()
            / all.iter().map(|it| it.2).sum::<f64>();
        let mut names: Vec<_> =
            stale.iter().take(MAX_NAMED).map(|it| split_name(&it.0).0.to_owned()).collect();
        if let Some(tools) =
            self.layout.driver.as_ref().and_then(|it| Tools::of(it, environment).ok())
        {
            names = tools.demangle(names);
        }
        let more = if stale.len() > MAX_NAMED { ", …" } else { "" };
        let text = format!(
            "{share:.1}% of the profile is stale, by its counts: {} of {} functions have changed or gone ({}{more})",
            stale.len(),
            all.len(),
            names.join(", ")
        );
        (text, true)
    }
}
