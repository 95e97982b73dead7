//! The graph that build files describe, kept so that a build with nothing to do evaluates none of them.

mod compile_commands;
mod dependencies;
mod expansions;
mod install;
mod probes;
mod targets;

pub use dependencies::Packages;
pub use expansions::Expansions;

use crate::checkout::{self, Linked};
use crate::{Configuration, editor};
use anyhow::{Context, Error, Result, bail};
use dependencies::Provided;
use hone_graph::{Builder, Digest, Flags, Graph, Snapshot, path, remove_tree};
use hone_ninja::{Manifest, stage_directory};
use hone_rules::{Catalog, Description, Interpreter, Observation, Probe, Setup, add_actions};
use probes::Answers;
use serde::{Deserialize, Serialize};
use std::cell::RefCell;
use std::path::Path;
use std::rc::Rc;

/// Of [`Origin`] and of recorded expansions.
const VERSION: u32 = 2;

/// What an evaluation needs of the program.
#[derive(Clone, Copy)]
pub struct Surroundings {
    pub print: fn(&str),
    pub peak_kb: fn() -> Option<u64>,
}

pub struct Request<'a> {
    pub lists_options: bool,
    /// Builds probes.
    pub builder: &'a mut dyn Builder,
    pub packages: &'a mut dyn Packages,
    /// Called if the build files have to be evaluated.
    pub announce: &'a mut dyn FnMut(),
    pub surroundings: Surroundings,
}

/// All that the graph came from, and all else that came from it.
#[derive(Serialize, Deserialize)]
struct Origin {
    setup: Setup,
    observations: Vec<Observation>,
    /// Each with the digest of its answer.
    probes: Vec<(Probe, Digest)>,
    packages: Provided,
    catalog: Catalog,
}

/// Its methods work in the build directory, unless they say otherwise.
pub struct Described {
    origin: Rc<Origin>,
    /// It stays open, so another build that replaces the file changes nothing for this one.
    snapshot: Option<Snapshot>,
    /// Kept from this process's own evaluation, if an expansion may need it.
    interpreter: Rc<RefCell<Option<Interpreter>>>,
    /// Why a listing of the options may lack some.
    pub stopped_by: Option<String>,
}

impl Request<'_> {
    pub(crate) fn setup(
        &self,
        source: &Path,
        build: &Path,
        asked: &Configuration,
        defaults: &Configuration,
    ) -> Result<Setup> {
        if let Some(odd) =
            [source, build].iter().find(|it| it.to_str().is_none_or(|it| it.contains('\n')))
        {
            bail!(
                "build files need a path that is one line of UTF-8, and {} is not",
                odd.display()
            );
        }
        let configuration = asked.over_defaults(defaults);
        // The variables of options count for more than what `hone.toml` says of them.
        let name = configuration.preset.clone();
        let name = name.or((!defaults.defines.is_empty()).then(|| "[defaults]".into()));
        Ok(Setup {
            source: source.to_owned(),
            build: build.to_owned(),
            is_portable: false,
            mode: configuration.mode.unwrap_or_default().name().into(),
            thin_lto: configuration.is_thin(),
            sanitizers: configuration.sanitizers().to_vec(),
            target: configuration.target,
            defines: asked.defines.clone(),
            preset: name.map(|name| (name, defaults.defines.clone())),
            variables: configuration.variables,
            remembered: Vec::new(),
            language: None,
            lists_options: self.lists_options,
        })
    }
}

impl Described {
    pub(crate) const FILE: &str = ".hone/graph";

    /// As it was last saved, whether or not that still holds.
    pub fn open() -> Option<Self> {
        let snapshot = Snapshot::open(Self::FILE.as_ref())?;
        let bytes = snapshot.origin()?;
        let origin = postcard::from_bytes(bytes.strip_prefix(&VERSION.to_le_bytes())?).ok()?;
        snapshot.graph()?.verify_recipes().then_some(())?;
        Some(Self {
            origin: Rc::new(origin),
            snapshot: Some(snapshot),
            interpreter: Rc::default(),
            stopped_by: None,
        })
    }

    pub(crate) fn refresh(setup: Setup, request: Request<'_>) -> Result<Self> {
        let was_ours = Path::new(Probe::DIRECTORY).exists();
        std::fs::create_dir_all(Probe::DIRECTORY).context("cannot write to the build directory")?;
        let linked = setup.is_portable.then(|| Linked::for_source(&setup.source, None));
        let linked = linked.transpose().map_err(Error::msg)?;
        if linked.is_none() {
            checkout::unmark(&setup.build);
        }
        let (mut answers, earlier) =
            (Answers::new(Some(request.builder), request.surroundings), Self::open());
        let is_current = |earlier: &Self| {
            let Origin { setup: old, probes, .. } = &*earlier.origin;
            postcard::to_stdvec(old).ok() == postcard::to_stdvec(&setup).ok()
                && earlier.observations_hold()
                && Path::new(editor::DATABASE).exists()
                && answers.still_hold(probes)
        };
        let is_current = earlier.as_ref().is_some_and(is_current);
        let mut guess = earlier.as_ref().map(|it| it.origin.packages.clone()).unwrap_or_default();
        if is_current {
            guess = dependencies::refresh(&guess, &setup, request.packages)?;
        }
        let earlier = match earlier {
            Some(earlier) if is_current && earlier.origin.packages == guess => {
                return Ok(earlier);
            }
            earlier => earlier,
        };
        (!setup.lists_options).then(request.announce);
        let (interpreter, description, packages) =
            dependencies::evaluate(&setup, &mut answers, request.packages, guess)?;
        let Description { actions, compiles, observations, catalog, stopped_by, .. } = description;
        let interpreter =
            Rc::new(RefCell::new(Some(interpreter).filter(|_| !catalog.dynamics.is_empty())));
        let origin =
            Rc::new(Origin { setup, observations, probes: answers.asked, packages, catalog });
        if origin.setup.lists_options {
            return Ok(Self { origin, snapshot: None, interpreter, stopped_by });
        }

        let (mut graph, setup) = (Graph::default(), &origin.setup);
        let (added, database) = std::thread::scope(|scope| {
            let writer = scope.spawn(|| compile_commands::write(setup, &compiles));
            (add_actions(&mut graph, &actions), writer.join())
        });
        let database = database.unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        added.map_err(Error::msg)?;
        // Freeing them takes long enough to be felt, and nothing waits for it.
        drop(std::thread::Builder::new().spawn(move || drop((actions, compiles))));
        for file in origin.catalog.targets.iter().flat_map(|it| &it.files) {
            graph.file(file.as_bytes());
        }
        graph.end_declarations();
        // A header that is no longer made must no longer be found.
        for gone in earlier
            .iter()
            .flat_map(Self::outputs)
            .chain(expansions::forget_others(&origin.catalog.dynamics))
        {
            remove_unless_made(&graph, &gone);
        }
        // If the old graph is lost, nobody knows what those were.
        for directory in origin.catalog.directories.iter().filter(|_| was_ours && earlier.is_none())
        {
            remove_tree(directory.trim_end_matches('/').as_ref());
        }
        probes::forget_others(&origin.probes);
        database.context("cannot write compile_commands.json")?;
        let bytes = postcard::to_extend(&*origin, VERSION.to_le_bytes().to_vec())?;
        Snapshot::save(Self::FILE.as_ref(), &graph, &bytes)
            .with_context(|| format!("cannot write {}", Self::FILE))?;
        Ok(Self { origin, snapshot: Snapshot::open(Self::FILE.as_ref()), interpreter, stopped_by })
    }

    /// Whether all that the build files read is as it was.
    pub fn observations_hold(&self) -> bool {
        self.origin.observations.iter().all(Observation::holds)
    }

    pub fn catalog(&self) -> &Catalog {
        &self.origin.catalog
    }

    /// The packages that the build files have asked for.
    pub fn dependencies(&self) -> impl Iterator<Item = &hone_rules::Dependency> {
        self.origin.packages.iter().map(|it| &it.0)
    }

    /// How its code is compiled, with any preset applied.
    pub fn configuration(&self) -> Configuration {
        Configuration::of_setup(&self.origin.setup)
    }

    pub fn manifest(&self) -> Result<Manifest, String> {
        let graph = self.snapshot.as_ref().and_then(Snapshot::graph);
        Ok(Manifest::from_graph(graph.ok_or(format!("cannot read {}", Self::FILE))?))
    }

    /// For one graph that [`Self::manifest`] has given.
    pub fn expansions(&self, surroundings: Surroundings) -> Expansions {
        Expansions::new(self.origin.clone(), self.interpreter.clone(), surroundings)
    }

    /// Removes all that builds and probes have made, and returns how many outputs there were.
    pub fn clean(&self) -> usize {
        remove_tree(&stage_directory("".as_ref()));
        let outputs = self.outputs().into_iter().chain(expansions::forget_others(&[]));
        let count = outputs.filter(|output| remove_unless_made(&Graph::default(), output)).count();
        // What commands wrote there besides their outputs goes too.
        for directory in &self.catalog().directories {
            remove_unless_made(&Graph::default(), directory.trim_end_matches('/').as_bytes());
        }
        probes::forget_others(&[]);
        count
    }

    fn outputs(&self) -> Vec<Vec<u8>> {
        let graph = self.snapshot.as_ref().and_then(Snapshot::graph).unwrap_or_default();
        let commands = graph.actions().filter(|action| !action.is(Flags::PHONY));
        commands.flat_map(|action| action.output_paths()).map(<[u8]>::to_vec).collect()
    }
}

/// Also removes the directories that this leaves empty, where a file may be wanted next.
fn remove_unless_made(graph: &Graph, output: &[u8]) -> bool {
    let file = path::from_bytes(output);
    let is_removed =
        graph.find(output).and_then(|it| graph.producer(it)).is_none() && remove_tree(file);
    file.ancestors()
        .skip(1)
        .take_while(|parent| is_removed && std::fs::remove_dir(parent).is_ok())
        .count();
    is_removed
}
