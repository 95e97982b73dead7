//! The expansions of dynamic outputs, each recorded under all that it depends on.

use super::dependencies::GuessingHost;
use super::probes::ProbeRunner;
use super::{HostServices, Origin, remove_unless_made};
use crate::{Dynamic, Expansion, Interpreter};
use foldhash::HashMap;
use hone_base::{Digest, KeyBuilder, OrCannot, layout};
use hone_graph::{ActionId, FileId, Graph, Memo};
use std::cell::{OnceCell, RefCell};
use std::fs;
use std::path::Path;
use std::rc::Rc;

pub struct Expansions {
    origin: Rc<Origin>,
    interpreter: Rc<RefCell<Option<Interpreter>>>,
    services: HostServices,
    identity: OnceCell<Digest>,
    /// By id, the files that each expansion reads, and the key of the enclosing one.
    pending: HashMap<String, (Vec<String>, Option<Digest>)>,
}

impl Expansions {
    pub(super) fn new(
        origin: Rc<Origin>,
        interpreter: Rc<RefCell<Option<Interpreter>>>,
        services: HostServices,
    ) -> Self {
        let dynamics = origin.catalog.dynamics.iter();
        let pending = dynamics.map(|it| (it.id.clone(), (it.reads.clone(), None))).collect();
        Self { origin, interpreter, services, identity: OnceCell::new(), pending }
    }

    pub(crate) fn expand(
        &mut self,
        graph: &mut Graph,
        file: FileId,
    ) -> Result<Vec<ActionId>, String> {
        let Some((id, (reads, outer))) =
            Dynamic::id_of(graph.path(file)).and_then(|id| self.pending.remove_entry(id))
        else {
            return Ok(Vec::new());
        };
        let identity = || Digest::of(&postcard::to_stdvec(&*self.origin).unwrap_or_default());
        let key = || {
            let outer = outer.unwrap_or_else(|| *self.identity.get_or_init(identity));
            let mut key = KeyBuilder::new("expansion").with(outer);
            for file in &reads {
                let content = Digest::of_file(file.as_ref()).or_cannot("read", file);
                key = key.with(content.map_err(|error| error.to_string())?);
            }
            Ok::<_, String>(key.finish())
        };
        let (record, before) = (Path::new(layout::EXPANSIONS).join(&id), key()?);
        let (expansion, gone) = match Memo::<Expansion>::load(&record) {
            Some(memo) if memo.key == before => (memo.value, Vec::new()),
            earlier => {
                let expansion = self.call(&id)?;
                // A source may have been saved while it was read.
                let key = if key()? == before { before } else { Digest::default() };
                let memo = Memo { key, facts: Vec::new(), value: expansion };
                memo.save(&record).map_err(|error| error.to_string())?;
                let expansion = memo.value;
                let inner = forget(|other| {
                    other.strip_prefix(&format!("{id}.")).is_some()
                        && !is_among(other, &expansion.dynamics)
                });
                let gone = earlier.into_iter().flat_map(|it| outputs(it.value)).chain(inner);
                (expansion, gone.collect())
            }
        };
        self.pending.extend(
            expansion.dynamics.iter().map(|it| (it.id.clone(), (it.reads.clone(), Some(before)))),
        );
        let changed = expansion.apply(graph)?;
        for output in gone {
            remove_unless_made(graph, &output);
        }
        Ok(changed)
    }

    fn call(&self, id: &str) -> Result<Expansion, String> {
        let mut slot = self.interpreter.borrow_mut();
        let interpreter = match slot.take() {
            Some(interpreter) => interpreter,
            None => {
                let mut silent =
                    ProbeRunner::new(None, HostServices { print: |_| (), ..self.services.clone() });
                let mut setup = self.origin.setup.clone();
                setup.prefix = self.origin.catalog.prefix.clone().unwrap_or_default();
                setup.remembered = setup.defines.keys().cloned().collect();
                let mut host = GuessingHost::new(&mut silent, &self.origin.packages, true);
                let (interpreter, description) = Interpreter::evaluate(&setup, &mut host)?;
                if !description.observations.are_like(&self.origin.observations) {
                    return Err("the build files changed during the build; run it again".into());
                }
                interpreter
            }
        };
        slot.insert(interpreter).expand(id, &mut ProbeRunner::new(None, self.services.clone()))
    }
}

/// Removes the records of all but these and their nested expansions. Returns the removed outputs.
pub fn forget_others(dynamics: &[Dynamic]) -> Vec<Vec<u8>> {
    forget(|id| !is_among(id, dynamics))
}

fn forget(is_unwanted: impl Fn(&str) -> bool) -> Vec<Vec<u8>> {
    let mut gone = Vec::new();
    for entry in Path::new(layout::EXPANSIONS).read_dir().into_iter().flatten().flatten() {
        if is_unwanted(&entry.file_name().to_string_lossy()) {
            gone.extend(Memo::load(&entry.path()).into_iter().flat_map(|it| outputs(it.value)));
            let _ = fs::remove_file(entry.path());
        }
    }
    gone
}

fn is_among(id: &str, dynamics: &[Dynamic]) -> bool {
    dynamics.iter().any(|dynamic| id.starts_with(&dynamic.id))
}

fn outputs(expansion: Expansion) -> impl Iterator<Item = Vec<u8>> {
    let commands = expansion.actions.into_iter().filter(|action| !action.is_alias());
    commands.flat_map(|action| action.outputs).map(String::into_bytes)
}
