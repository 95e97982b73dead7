//! The targets, tests and installer of a project that has a manifest.

use super::Project;
use crate::generator::Target;
use crate::record::Record;
use anyhow::{Context, Result, bail, ensure};
use hone_graph::{FileId, did_you_mean, path};
use hone_ninja::{Manifest, targets};
use std::path::{Path, PathBuf};
use std::process::Command;

impl Project {
    /// The files of the graph for targets named as the generator or as Ninja names them.
    pub fn resolve(&self, manifest: &mut Manifest, names: &[String]) -> Result<Vec<FileId>> {
        if names.is_empty() {
            return targets::resolve(manifest, &[]).map_err(anyhow::Error::msg);
        }
        let mut files = Vec::new();
        for name in names {
            match targets::resolve_one(manifest, name.as_bytes()) {
                // In Meson's manifest, a target's name can be that of a source directory.
                Ok(file) if manifest.graph.producer(file).is_some() => files.push(file),
                outcome => {
                    let known = self.targets()?;
                    let own = known
                        .iter()
                        .filter(|target| target.name == *name)
                        .flat_map(|target| &target.files);
                    match (
                        own.filter_map(|file| manifest.graph.find(path::to_bytes(file)))
                            .collect::<Vec<_>>(),
                        outcome,
                    ) {
                        (own, Err(message)) if own.is_empty() => {
                            match suggestion(name, known.iter()) {
                                near if near.is_empty() => bail!(message),
                                near => bail!("unknown target '{name}'{near}"),
                            }
                        }
                        (own, outcome) => files.extend(own.into_iter().chain(outcome)),
                    }
                }
            }
        }
        Ok(files)
    }

    /// The file of the program with this name or path, relative to the build directory.
    pub fn program(&self, manifest: &Manifest, name: &str) -> Result<PathBuf> {
        let known = self.targets()?;
        let is_it = |target: &&Target| {
            target.name == name || target.files.iter().any(|file| file == Path::new(name))
        };
        let files: Vec<_> = known
            .iter()
            .filter(is_it)
            .filter(|target| target.is_program)
            .filter_map(|target| target.files.first())
            .collect();
        let is_made = manifest
            .graph
            .find(&path::canonical(name.as_bytes()))
            .is_some_and(|file| manifest.graph.producer(file).is_some());
        match files[..] {
            [only] => Ok(only.clone()),
            [] if known.iter().any(|target| is_it(&target)) => {
                bail!("the target '{name}' is not a program")
            }
            [] if is_made => Ok(name.into()),
            [] => bail!(
                "there is no program '{name}'{}",
                suggestion(name, known.iter().filter(|target| target.is_program))
            ),
            _ => bail!("several programs are called '{name}'; name one by its path: {files:?}"),
        }
    }

    /// What to build before the tests run. Without a generator, the manifest's `test` runs them.
    pub fn test_prerequisites(
        &self,
        manifest: &mut Manifest,
        names: &[String],
    ) -> Result<Vec<FileId>> {
        match self.generator {
            None if names.is_empty() => self.resolve(manifest, &["test".to_owned()]),
            None => self.resolve(manifest, names),
            Some(generator) => {
                let files = generator.test_prerequisites(&self.build, names)?;
                Ok(files
                    .iter()
                    .filter_map(|file| manifest.graph.find(path::to_bytes(file)))
                    .collect())
            }
        }
    }

    pub fn test_command(&self, names: &[String], jobs: usize) -> Result<Option<Command>> {
        self.generator.map(|generator| generator.test(&self.place(), names, jobs)).transpose()
    }

    pub fn install_command(&self, prefix: &Path) -> Result<Command> {
        let generator =
            self.generator.context("a build.ninja does not say how to install under a prefix")?;
        ensure!(
            Record::load(&self.build).is_some() || generator.program() == "cmake",
            "{} was not configured by hone, which cannot change its prefix\nhint: use `meson install`, or another -B",
            self.build.display()
        );
        generator.install(&self.place(), prefix)
    }

    fn targets(&self) -> Result<Vec<Target>> {
        self.generator.map_or(Ok(Vec::new()), |generator| generator.targets(&self.build))
    }
}

fn suggestion<'a>(name: &str, targets: impl Iterator<Item = &'a Target>) -> String {
    did_you_mean(name.as_bytes(), targets.map(|target| target.name.as_bytes()))
}
