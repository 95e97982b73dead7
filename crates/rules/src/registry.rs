//! The outputs and actions that one evaluation, or one expansion, declares.

use crate::values::{Artifact, FileSet, Uses};
use crate::{Action, Compile, Dynamic};
use anyhow::{Result, bail, ensure};
use foldhash::{HashMap, HashSet};
use std::sync::Arc;

/// By the path of each output that a `dynamic_output` will bind, the alias that stands for it.
pub type Deferred = HashMap<String, String>;

struct Output {
    owner: Arc<str>,
    is_directory: bool,
    is_bound: bool,
}

#[derive(Default)]
pub struct Registry {
    pub actions: Vec<Action>,
    pub compiles: Vec<Compile>,
    pub dynamics: Vec<Dynamic>,
    pub deferred: Deferred,
    outputs: HashMap<Arc<str>, Output>,
    /// The outputs that the running rule has declared.
    open: Vec<Arc<str>>,
    sets: HashSet<Arc<str>>,
}

impl Registry {
    /// `owner` names the target and where it was declared.
    pub fn declare(&mut self, artifact: &Artifact, owner: &Arc<str>) -> Result<()> {
        let output =
            Output { owner: owner.clone(), is_directory: artifact.is_directory, is_bound: false };
        if let Some(other) = self.outputs.insert(artifact.path.clone(), output) {
            match other.owner == *owner {
                true => bail!("{owner} has the output {} twice", artifact.path),
                false => bail!("{} is an output of {} already", artifact.path, other.owner),
            }
        }
        self.open.push(artifact.path.clone());
        Ok(())
    }

    pub fn bind(&mut self, artifact: &Artifact) -> Result<()> {
        let Some(output) = self.outputs.get_mut(&artifact.path) else {
            bail!("{} is no output that this rule has declared", artifact.path);
        };
        ensure!(!output.is_bound, "an action of {} makes {} already", output.owner, artifact.path);
        output.is_bound = true;
        Ok(())
    }

    /// Checks, at the end of a rule, that an action makes each output that it declared.
    pub fn close(&mut self) -> Result<()> {
        match self.open.drain(..).find(|path| !self.outputs[path].is_bound) {
            Some(path) => bail!(
                "no action makes the declared output {path}\nhint: pass it to an action with `.as_output()`"
            ),
            None => Ok(()),
        }
    }

    /// The graph's files for the inputs of a command. Each set is one alias, however often it is used.
    pub fn files(&mut self, uses: &Uses) -> Vec<String> {
        let mut pending: Vec<&FileSet> = uses.sets.iter().map(|set| &**set).collect();
        while let Some(set) = pending.pop() {
            if self.sets.insert(set.name.clone()) {
                self.actions.push(Action::alias(set.name.to_string(), set.members().collect()));
                pending.extend(set.children.iter().map(|set| &**set));
            }
        }
        let mut seen = HashSet::default();
        let names =
            uses.inputs.iter().map(|it| &it.path).chain(uses.sets.iter().map(|it| &it.name));
        names.filter(|&name| seen.insert(name)).map(|name| name.to_string()).collect()
    }

    /// Makes each action wait for the expansions that bind its inputs.
    pub fn finish(&mut self) -> Result<()> {
        let files =
            self.actions.iter_mut().flat_map(|it| it.inputs.iter_mut().chain(&mut it.after));
        files.for_each(|file| defer(&self.deferred, file));
        let mut clashes = Vec::new();
        for (path, output) in &self.outputs {
            let parents = path.match_indices('/').map(|(end, _)| &path[..end]);
            clashes.extend(parents.filter_map(|parent| {
                let other = self.outputs.get(parent)?;
                let what = if other.is_directory { "directory" } else { "file" };
                Some(format!(
                    "{path}, an output of {}, is inside the {what} {parent}, an output of {}",
                    output.owner, other.owner
                ))
            }));
        }
        clashes.into_iter().min().map_or(Ok(()), |clash| bail!(clash))
    }
}

pub fn defer(deferred: &Deferred, file: &mut String) {
    if let Some(alias) = deferred.get(file) {
        file.clone_from(alias);
    }
}
