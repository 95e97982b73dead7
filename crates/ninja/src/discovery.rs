//! Reads the files in which actions say what else they read and write: depfiles and dyndep files.

use crate::{depfile, dyndep, show_includes, unreadable};
use bstr::ByteSlice;
use foldhash::{HashMap, HashSet};
use hone_base::{path, strerror};
use hone_graph::{ActionId, FileId, Flags, Graph, Listed};
use std::borrow::Cow;
use std::{fs, io};

/// The methods are those of [`hone_graph::FrontEnd`], for one graph.
#[derive(Default)]
pub struct Discoveries {
    keep_depfiles: bool,
    /// The actions bound to each dyndep file that has not been loaded. Made on first use.
    bound: Option<HashMap<FileId, Vec<ActionId>>>,
}

impl Discoveries {
    pub fn new(keep_depfiles: bool) -> Self {
        Self { keep_depfiles, bound: None }
    }

    pub fn expand(&mut self, graph: &mut Graph, file: FileId) -> Result<Vec<ActionId>, String> {
        let Some(bound) = self.bound(graph).remove(&file) else { return Ok(Vec::new()) };
        let name = graph.path(file).to_vec();
        let text = fs::read(path::from_bytes(&name)).map_err(|error| unreadable(&name, &error))?;
        let amendments = dyndep::parse(&name, &text, graph).map_err(|error| error.to_string())?;

        let mentioned: HashSet<_> = amendments.iter().map(|amendment| amendment.action).collect();
        let (name, output) = (name.as_bstr(), |id| graph.action(id).name().as_bstr());
        if let Some(&id) = bound.iter().find(|id| !mentioned.contains(id)) {
            return Err(format!("'{}' not mentioned in its dyndep file '{name}'", output(id)));
        }
        if let Some(stray) = amendments
            .iter()
            .find(|amendment| graph.action(amendment.action).expansion() != Some(file))
        {
            return Err(format!(
                "dyndep file '{name}' mentions output '{}' whose build statement does not have a dyndep binding for the file",
                output(stray.action)
            ));
        }
        for dyndep::Amendment { action, outputs, inputs, restat } in amendments {
            let amended = graph.amend(action, &outputs, &inputs, Flags::RESTAT.when(restat));
            amended.map_err(|twice| {
                format!("multiple rules generate {}", graph.path(twice.file).as_bstr())
            })?;
        }
        Ok(bound)
    }

    /// Loads every dyndep file that can be loaded, for tools that want the whole graph.
    pub fn expand_all(&mut self, graph: &mut Graph) {
        let mut files: Vec<_> = self.bound(graph).keys().copied().collect();
        files.sort();
        files.into_iter().for_each(|file| drop(self.expand(graph, file)));
    }

    pub fn reported_inputs(
        &self,
        graph: &mut Graph,
        id: ActionId,
        output: &mut Vec<u8>,
    ) -> Result<Vec<FileId>, String> {
        let action = graph.action(id);
        if action.is(Flags::PRINTS_INPUTS) {
            let inputs = show_includes::extract(output, action.text().input_prefix);
            return Ok(inputs.iter().map(|input| graph.file(input)).collect());
        }
        let name = action.text().depfile.to_vec();
        if name.is_empty() {
            return Err("edge with deps=gcc but no depfile makes no sense".into());
        }
        let text = read_if_present(&name)?;
        let depfile = depfile::parse(&name, &text).map_err(|error| error.to_string())?;
        if !self.keep_depfiles && !text.is_empty() {
            fs::remove_file(path::from_bytes(&name))
                .map_err(|error| format!("deleting depfile: {}", strerror(&error)))?;
        }
        Ok(intern(graph, id, &depfile.inputs))
    }

    pub fn listed_inputs(&self, graph: &mut Graph, id: ActionId) -> Result<Listed, String> {
        let action = graph.action(id);
        let name = action.text().depfile.as_bstr().to_owned();
        let text = read_if_present(&name)?;
        if text.is_empty() {
            return Ok(Listed::Unknown(format!("depfile '{name}' is missing")));
        }
        let depfile = depfile::parse(&name, &text).map_err(|error| error.to_string())?;
        let directory = action.directory().unwrap_or_default();
        let is_ours = |target: &[u8]| {
            graph
                .find(&path::canonical(path::to_bytes(&directory.join(path::from_bytes(target)))))
                .is_some_and(|file| graph.producer(file) == Some(id))
        };
        let first =
            depfile.targets.first().ok_or_else(|| format!("{name}: no outputs declared"))?;
        if !is_ours(first) {
            let (expected, found) = (action.name().as_bstr(), path::canonical(first));
            return Ok(Listed::Unknown(format!(
                "expected depfile '{name}' to mention '{expected}', got '{}'",
                found.as_bstr()
            )));
        }
        if let Some(stray) = depfile.targets.iter().find(|target| !is_ours(target)) {
            return Err(format!(
                "{name}: depfile mentions '{}' as an output, but no such output was declared",
                stray.as_bstr()
            ));
        }
        Ok(Listed::Inputs(intern(graph, id, &depfile.inputs)))
    }

    fn bound(&mut self, graph: &Graph) -> &mut HashMap<FileId, Vec<ActionId>> {
        self.bound.get_or_insert_with(|| {
            let mut bound = HashMap::<_, Vec<_>>::default();
            for action in graph.actions() {
                if let Some(file) = action.expansion() {
                    bound.entry(file).or_default().push(action.id);
                }
            }
            bound
        })
    }
}

fn intern(graph: &mut Graph, id: ActionId, names: &[Cow<'_, [u8]>]) -> Vec<FileId> {
    let (mut spelling, directory) =
        (Vec::new(), graph.action(id).directory().unwrap_or_default().join(""));
    let intern = |name: &Cow<'_, [u8]>| {
        let start = if name.starts_with(b"/") { &[] } else { path::to_bytes(&directory) };
        start.clone_into(&mut spelling);
        spelling.extend_from_slice(name);
        path::canonicalize(&mut spelling);
        graph.file(&spelling)
    };
    names.iter().map(intern).collect()
}

fn read_if_present(name: &[u8]) -> Result<Vec<u8>, String> {
    match fs::read(path::from_bytes(name)) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Vec::new()),
        other => other.map_err(|error| unreadable(name, &error)),
    }
}
