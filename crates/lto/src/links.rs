//! The expansion itself: each time the engine asks, a link gets its next stages or its last command.

use crate::Options;
use crate::consulted::Consulted;
use crate::declined::{Declined, Staged};
use crate::detect::Detector;
use crate::layout::{self, Layout};
use crate::link::{Next, Then};
use crate::link_state::{Link, NewStage};
use crate::modules::Modules;
use crate::shell_line::ShellLine;
use crate::stale::{self, Used};
use bstr::BString;
use foldhash::{HashMap, HashSet};
use hone_base::layout::create_state_directory;
use hone_base::{Digest, Environment, path, shell};
use hone_cc::Invocation;
use hone_graph::{ActionId, Graph, Kind, PoolId};
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// What a link does next.
pub enum Staging {
    /// These new stages come first.
    Await(Vec<ActionId>),
    Run {
        kind: Kind,
        /// Runs in place of the action's own command.
        command: Option<Vec<u8>>,
        /// Why the link is not staged, if the user should know.
        note: Option<String>,
        /// Every path that the untraced stages read or looked for, but for the stages' own files.
        consulted: Vec<PathBuf>,
    },
}

/// The ThinLTO links of one build.
pub struct Links {
    root: PathBuf,
    /// Also say when a link is not staged for want of any ThinLTO bitcode.
    explains_all: bool,
    options: Arc<Options>,
    detector: Detector,
    modules: Arc<Modules>,
    /// The first stage with each key. Later stages with that key wait for it.
    first: HashMap<Digest, ActionId>,
    under_way: HashMap<ActionId, (Arc<Link>, Then)>,
    /// Shared files that some link has stopped using.
    dropped: HashSet<stale::Id>,
    environment: Arc<Environment>,
}

impl Links {
    /// The stages keep their files under `root`.
    pub fn new(
        root: &Path,
        explains_all: bool,
        options: Options,
        environment: Arc<Environment>,
    ) -> Self {
        let (detector, modules, first, under_way, dropped) = Default::default();
        let (root, options) = (root.to_owned(), Arc::new(options));
        Self {
            root,
            explains_all,
            options,
            detector,
            modules,
            first,
            under_way,
            dropped,
            environment,
        }
    }

    /// Whether any link has left files under `root` that a later one, or a person, may want.
    pub fn has_files(root: &Path) -> bool {
        root.join(layout::MODULES).exists()
    }

    /// Starts on an action whose command, `line`, has `link` among its `steps`.
    pub fn begin(
        &mut self,
        graph: &mut Graph,
        id: ActionId,
        line: &[u8],
        steps: &[shell::Step],
        link: &Invocation<'_>,
    ) -> Result<Staging, String> {
        let name = BString::from(graph.action(id).name());
        let shell = if !self.detector.may_be_thin_lto(link) {
            Err(Declined::NotThinLto)
        } else if graph.action(id).pool() == PoolId::CONSOLE {
            Err(Declined::Link("it is in the console pool".into()))
        } else {
            ShellLine::cut(line, steps, link, &self.environment)
        };
        let shell = match shell {
            Ok(shell) => shell,
            Err(declined) => {
                let note = self.note(&name, declined);
                let kind = hone_cc::kind::LINK;
                return Ok(Staging::Run { kind, command: None, note, consulted: Vec::new() });
            }
        };
        // If this fails, so does the first stage, which says why.
        let _ = create_state_directory(&self.root);
        let link = Arc::new(Link {
            environment: self.environment.clone(),
            parent: id,
            layout: Layout::new(&self.root, &name),
            name,
            shell,
            options: self.options.clone(),
            modules: self.modules.clone(),
            consulted: Consulted::default(),
            used: Used::default(),
        });
        let next = link.ask_driver();
        self.follow(graph, link, Ok(next))
    }

    /// `None` unless the action is a link whose stages have just finished.
    pub fn resume(&mut self, graph: &mut Graph, id: ActionId) -> Option<Result<Staging, String>> {
        let (link, then) = self.under_way.remove(&id)?;
        let next = then(&link);
        Some(self.follow(graph, link, next))
    }

    fn follow(
        &mut self,
        graph: &mut Graph,
        link: Arc<Link>,
        next: Staged<Next>,
    ) -> Result<Staging, String> {
        let (kind, command, note) = match next {
            Ok(Next::Await(stages, then)) => {
                let added = stages.into_iter().map(|stage| self.add(graph, stage));
                let ids = added.collect::<Result<_, _>>()?;
                self.under_way.insert(link.parent, (link, then));
                return Ok(Staging::Await(ids));
            }
            Ok(Next::Run(line, dropped)) => {
                self.dropped.extend(dropped);
                (crate::kind::LINK, [&line[..], &link.shell.after].concat(), None)
            }
            // The steps before the link have run, and must not run again.
            Err(declined) => {
                (hone_cc::kind::LINK, link.shell.unchanged.clone(), self.note(&link.name, declined))
            }
        };
        if self.under_way.is_empty() && !self.dropped.is_empty() {
            self.modules.forget(&stale::sweep(&self.root, std::mem::take(&mut self.dropped)));
        }
        Ok(Staging::Run { kind, command: Some(command), note, consulted: link.consulted.sorted() })
    }

    /// If another link already has a stage with this key, the new one waits and reuses its result.
    fn add(&mut self, graph: &mut Graph, new: NewStage) -> Result<ActionId, String> {
        let NewStage { stage, outputs: paths, inputs, key } = new;
        let [outputs, mut inputs] = [&paths, &inputs].map(|files| {
            files.iter().map(|file| graph.file(path::to_bytes(file))).collect::<Vec<_>>()
        });
        let first = key.and_then(|key| self.first.get(&key)).map(|&id| graph.action(id));
        inputs.extend(first.map(|it| it.outputs()[0]));
        let added = graph.add_stage(stage, &outputs, &inputs);
        let id = added.map_err(|_| format!("multiple rules generate {}", paths[0].display()))?;
        key.into_iter().for_each(|key| _ = self.first.entry(key).or_insert(id));
        Ok(id)
    }

    fn note(&self, name: &BString, declined: Declined) -> Option<String> {
        match declined {
            Declined::NotThinLto => self.explains_all.then(|| {
                format!("{name} is linked unchanged: hone found no ThinLTO bitcode in it")
            }),
            Declined::Toolchain(reason) => {
                Some(format!("ThinLTO links run unchanged, with no caching by module: {reason}"))
            }
            Declined::Link(reason) => {
                Some(format!("{name} is linked unchanged, with no caching by module: {reason}"))
            }
        }
    }
}
