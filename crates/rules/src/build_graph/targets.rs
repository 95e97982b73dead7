//! From the names on a command line to targets and tests. These work in any directory.

use super::BuildFileGraph;
use crate::{CatalogTarget, Test};
use anyhow::{Result, anyhow, bail};
use hone_base::{no_such, path};
use hone_graph::{FileId, Graph};
use hone_project::{Nameable, Selection};

impl BuildFileGraph {
    /// With no names, the default ones. A name that is no target's may be an output's path.
    pub fn files(&self, graph: &mut Graph, names: &[String]) -> Result<Vec<FileId>> {
        let all = &self.catalog().targets;
        let defaults =
            all.iter().filter(|it| names.is_empty() && it.is_default && !it.is_in_subproject);
        let mut files = Self::files_of(graph, defaults);
        for name in names {
            let output = graph.find(&path::canonical(name.as_bytes()));
            let output = output.filter(|&it| graph.producer(it).is_some());
            match (self.named(name).next(), output) {
                (Some(_), _) => files.extend(Self::files_of(graph, self.named(name))),
                (None, Some(output)) => files.push(output),
                (None, None) => return Err(unknown("target", name, all.iter())),
            }
        }
        Ok(files)
    }

    pub fn files_of<'a>(
        graph: &mut Graph,
        targets: impl IntoIterator<Item = &'a CatalogTarget>,
    ) -> Vec<FileId> {
        let files = targets.into_iter().flat_map(|target| &target.files);
        files.map(|file| graph.file(file.as_bytes())).collect()
    }

    pub fn named<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a CatalogTarget> {
        self.catalog().targets.iter().filter(move |target| target.name == name)
    }

    /// The program or step with this name, or whose first output has this path.
    pub fn runnable(&self, name: &str) -> Result<&CatalogTarget> {
        let all = &self.catalog().targets;
        let runs = all.iter().filter(|it| it.program.is_some() || !it.commands.is_empty());
        let is_it = |it: &&CatalogTarget| {
            it.name == name || it.files.first().is_some_and(|file| file == name)
        };
        match runs.clone().filter(is_it).collect::<Vec<_>>()[..] {
            [only] => Ok(only),
            [] if let Some(other) = self.named(name).next() => {
                bail!("the {} '{name}' is not a program", other.rule)
            }
            [] => Err(unknown("program or step", name, runs)),
            _ => bail!("several programs or steps are called '{name}'; rename one"),
        }
    }

    /// With no names, all but those of subprojects.
    pub fn tests(&self, selection: Selection<'_>) -> Result<Vec<(&CatalogTarget, &Test)>> {
        let all: Vec<_> =
            self.catalog().targets.iter().filter_map(|it| Some((it, it.test.as_ref()?))).collect();
        let programs = self.catalog().targets.iter().filter(|it| it.test.is_none());
        let programs: foldhash::HashMap<_, _> = programs
            .filter_map(|it| Some((it.program.as_ref()?.arguments.last()?, &it.name)))
            .collect();
        let groups_of = |(_, test): &(_, &Test)| {
            let run = test.launch.arguments.iter().filter_map(|it| programs.get(it).copied());
            test.labels.iter().chain(run).cloned().collect()
        };
        let groups: Vec<Vec<_>> = all.iter().map(groups_of).collect();
        let nameable = all.iter().zip(&groups).map(|((target, _), groups)| Nameable {
            name: &target.name,
            groups,
            is_default: !target.is_in_subproject,
        });
        Ok(selection.choose(&nameable.collect::<Vec<_>>())?.into_iter().map(|it| all[it]).collect())
    }
}

fn unknown<'a>(
    what: &str,
    name: &str,
    known: impl Iterator<Item = &'a CatalogTarget>,
) -> anyhow::Error {
    anyhow!(no_such(what, name, known.map(|target| target.name.as_str())))
}
