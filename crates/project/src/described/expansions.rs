//! The expansions of dynamic outputs, each recorded under all that it depends on.

use super::dependencies::Guessing;
use super::probes::Answers;
use super::{Origin, Surroundings, VERSION, remove_unless_made};
use foldhash::HashMap;
use hone_graph::{ActionId, Digest, FileId, Graph, KeyBuilder, publish, sealed, unsealed};
use hone_rules::{Dynamic, Expansion, Interpreter};
use std::cell::{OnceCell, RefCell};
use std::fs;
use std::path::Path;
use std::rc::Rc;

const DIRECTORY: &str = ".hone/expansions";

pub struct Expansions {
    origin: Rc<Origin>,
    interpreter: Rc<RefCell<Option<Interpreter>>>,
    surroundings: Surroundings,
    identity: OnceCell<Digest>,
    /// By id: the files that each reads, and the key of any that it is inside.
    pending: HashMap<String, (Vec<String>, Option<Digest>)>,
}

impl Expansions {
    pub(super) fn new(
        origin: Rc<Origin>,
        interpreter: Rc<RefCell<Option<Interpreter>>>,
        surroundings: Surroundings,
    ) -> Self {
        let pending = origin
            .catalog
            .dynamics
            .iter()
            .map(|it| (it.id.clone(), (it.reads.clone(), None)))
            .collect();
        Self { origin, interpreter, surroundings, identity: OnceCell::new(), pending }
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
            let start = KeyBuilder::new("expansion")
                .with(outer.unwrap_or_else(|| *self.identity.get_or_init(identity)));
            let content = |file: &String| {
                Digest::of_file(file.as_ref())
                    .map_err(|error| format!("cannot read {file}: {error}"))
            };
            reads
                .iter()
                .try_fold(start, |key, file| content(file).map(|it| key.with(it)))
                .map(KeyBuilder::finish)
        };
        let (record, before) = (Path::new(DIRECTORY).join(&id), key()?);
        let (expansion, gone) = match load(&record) {
            Some((recorded, expansion)) if recorded == before => (expansion, Vec::new()),
            earlier => {
                let expansion = self.call(&id)?;
                // A source may have been saved while it was read.
                save(
                    &record,
                    if key()? == before { before } else { Digest::default() },
                    &expansion,
                )?;
                let inner = forget(|other| {
                    other.strip_prefix(&format!("{id}.")).is_some()
                        && !is_among(other, &expansion.dynamics)
                });
                (expansion, earlier.into_iter().flat_map(|it| outputs(it.1)).chain(inner).collect())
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
                    Answers::new(None, Surroundings { print: |_| (), ..self.surroundings });
                let mut setup = self.origin.setup.clone();
                setup.remembered = setup.defines.keys().cloned().collect();
                let mut host = Guessing::new(&mut silent, &self.origin.packages, true);
                let (interpreter, description) = Interpreter::evaluate(&setup, &mut host)?;
                if description.observations != self.origin.observations {
                    return Err("the build files changed during the build; run it again".into());
                }
                interpreter
            }
        };
        slot.insert(interpreter).expand(id, &mut Answers::new(None, self.surroundings))
    }
}

/// Drops the records of all but these and those inside them. Returns the outputs that they had.
pub fn forget_others(dynamics: &[Dynamic]) -> Vec<Vec<u8>> {
    forget(|id| !is_among(id, dynamics))
}

fn forget(is_unwanted: impl Fn(&str) -> bool) -> Vec<Vec<u8>> {
    let mut gone = Vec::new();
    for entry in Path::new(DIRECTORY).read_dir().into_iter().flatten().flatten() {
        if is_unwanted(&entry.file_name().to_string_lossy()) {
            gone.extend(load(&entry.path()).into_iter().flat_map(|it| outputs(it.1)));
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

fn load(record: &Path) -> Option<(Digest, Expansion)> {
    let bytes = fs::read(record).ok()?;
    postcard::from_bytes(unsealed(&bytes)?.strip_prefix(&VERSION.to_le_bytes())?).ok()
}

fn save(record: &Path, key: Digest, expansion: &Expansion) -> Result<(), String> {
    let write = || {
        let bytes = postcard::to_extend(&(key, expansion), VERSION.to_le_bytes().to_vec())?;
        anyhow::Ok(publish(record, &sealed(bytes))?)
    };
    write().map_err(|error| format!("cannot write {}: {error}", record.display()))
}
