//! The graph that build files describe, kept so that a build with nothing to do evaluates none of them.

mod compile_commands;
mod dependencies;
mod expansions;
mod install;
mod probes;
mod targets;

pub use dependencies::Packages;
pub use install::{InstallOptions, Report};

use crate::{Catalog, Description, Interpreter, Probe, Setup, add_actions};
use anyhow::{Context, Error, Result, bail};
use dependencies::Provided;
use expansions::Expansions;
use hone_base::layout::{self, stage_directory};
use hone_base::{Digest, path, remove_tree};
use hone_graph::{Builder, FactSource, Flags, Graph, Memo, Snapshot};
use hone_ninja::Manifest;
use hone_project::checkout::{self, Linked};
use hone_project::vendored::{Offer, Vendored};
use hone_project::{Configuration, Evaluating, Expander, Project, directories, editor};
use probes::ProbeRunner;
use serde::{Deserialize, Serialize};
use std::cell::RefCell;
use std::path::Path;
use std::rc::Rc;
use std::sync::Arc;

/// The version of the format of [`Origin`] and of recorded expansions.
const VERSION: u32 = 4;

/// What an evaluation needs of the program.
#[derive(Clone)]
pub struct HostServices {
    pub facts: Arc<dyn FactSource>,
    pub print: fn(&str),
    pub peak_kb: fn() -> Option<u64>,
}

pub type ConfigureVendored<'a> = &'a dyn Fn(&Vendored) -> Result<Memo<Offer>>;

pub struct Request<'a> {
    pub lists_options: bool,
    /// Builds probes.
    pub builder: &'a mut dyn Builder,
    pub packages: &'a mut dyn Packages,
    pub configure: ConfigureVendored<'a>,
    /// Called if the build files have to be evaluated.
    pub announce: &'a mut dyn FnMut(),
    pub services: HostServices,
}

/// What is saved with the graph: the inputs of its evaluation, and the catalog.
#[derive(Serialize, Deserialize)]
struct Origin {
    setup: Setup,
    observations: crate::Observations,
    /// Each with the digest of its answer.
    probes: Vec<(Probe, Digest)>,
    packages: Provided,
    catalog: Catalog,
}

/// The methods expect the build directory to be the current one, unless they say otherwise.
pub struct BuildFileGraph {
    origin: Rc<Origin>,
    /// Kept open, so that another build which replaces the file does not affect this one.
    snapshot: Option<Snapshot>,
    /// Kept from this process's own evaluation, if an expansion may need it.
    interpreter: Rc<RefCell<Option<Interpreter>>>,
    /// Why a listing of the options may lack some.
    pub stopped_by: Option<String>,
}

impl Request<'_> {
    fn setup(
        &self,
        Evaluating { project, asked, defaults, remembered }: Evaluating<'_>,
    ) -> Result<Setup> {
        let (source, build) = (project.source_directory(), project.build_directory());
        if let Some(odd) =
            [source, build].iter().find(|it| it.to_str().is_none_or(|it| it.contains('\n')))
        {
            bail!(
                "build files need a path that is one line of UTF-8, and {} is not",
                odd.display()
            );
        }
        let configuration = asked.over_defaults(defaults);
        // Defaults from `hone.toml` act as a preset, so that an option's variable overrides them.
        let name = configuration.preset.clone();
        let name = name.or((!defaults.defines.is_empty()).then(|| "[defaults]".into()));
        let prefix = configuration.prefix.clone().unwrap_or(directories::DEFAULT_PREFIX.into());
        Ok(Setup {
            directories: directories::resolve(&prefix, &configuration.directories),
            prefix,
            source: source.to_owned(),
            build: build.to_owned(),
            is_portable: project.is_portable(),
            mode: configuration.mode.unwrap_or_default().name().into(),
            thin_lto: configuration.is_thin(),
            sanitizers: configuration.sanitizers().to_vec(),
            target: configuration.target,
            defines: asked.defines.clone(),
            preset: name.map(|name| (name, defaults.defines.clone())),
            variables: configuration.variables,
            remembered,
            language: None,
            lists_options: self.lists_options,
        })
    }
}

impl BuildFileGraph {
    /// Opens the saved graph, without checking that it is current.
    pub fn open() -> Option<Self> {
        let snapshot = Snapshot::open(layout::BUILD_FILE_GRAPH.as_ref())?;
        let bytes = snapshot.origin()?;
        let origin = postcard::from_bytes(bytes.strip_prefix(&VERSION.to_le_bytes())?).ok()?;
        snapshot.graph()?.verify_texts().then_some(())?;
        let (origin, snapshot) = (Rc::new(origin), Some(snapshot));
        Some(Self { origin, snapshot, interpreter: Rc::default(), stopped_by: None })
    }

    /// Evaluates the project's build files, unless their last graph still holds.
    pub fn of(project: &Project, request: Request<'_>) -> Result<Self> {
        project.describe(!request.lists_options, |it| Self::refresh(request.setup(it)?, request))
    }

    fn refresh(setup: Setup, request: Request<'_>) -> Result<Self> {
        let was_ours = Path::new(layout::PROBES).exists();
        std::fs::create_dir_all(layout::PROBES).context("cannot write to the build directory")?;
        let linked =
            setup.is_portable.then(|| Linked::for_source(&setup.source, &setup.build, None));
        let linked = linked.transpose().map_err(Error::msg)?;
        if linked.is_none() {
            checkout::unmark(&setup.build);
        }
        let (mut prober, earlier) =
            (ProbeRunner::new(Some(request.builder), request.services.clone()), Self::open());
        prober.configure = Some(request.configure);
        let is_current = |earlier: &Self| {
            let Origin { setup: old, probes, catalog, .. } = &*earlier.origin;
            catalog
                .vendored
                .iter()
                .for_each(|it| it.check_globs(request.services.facts.environment()));
            postcard::to_stdvec(old).ok() == postcard::to_stdvec(&setup).ok()
                && catalog.prefix.as_ref().is_none_or(|it| *it == setup.prefix)
                && earlier.facts_hold(&*request.services.facts)
                && Path::new(editor::DATABASE).exists()
                && prober.still_hold(probes)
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
            dependencies::evaluate(&setup, &mut prober, request.packages, guess)?;
        let Description { actions, compiles, observations, catalog, offers, stopped_by, .. } =
            description;
        let interpreter =
            Rc::new(RefCell::new(Some(interpreter).filter(|_| !catalog.dynamics.is_empty())));
        let origin =
            Rc::new(Origin { setup, observations, probes: prober.asked, packages, catalog });
        if origin.setup.lists_options {
            return Ok(Self { origin, snapshot: None, interpreter, stopped_by });
        }

        let (mut graph, setup) = (Graph::default(), &origin.setup);
        let mut vendored = Vec::new();
        for (project, offer) in origin.catalog.vendored.iter().zip(&offers) {
            vendored.extend(project.compiles(offer, &setup.build));
            project.join(offer, &setup.build, &mut graph)?;
        }
        let (added, database) = std::thread::scope(|scope| {
            let writer = scope.spawn(|| compile_commands::write(setup, &compiles, &vendored));
            (add_actions(&mut graph, &actions), writer.join())
        });
        let database = database.unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        added.map_err(Error::msg)?;
        // Freeing these is slow, so another thread does it.
        drop(std::thread::Builder::new().spawn(move || drop((actions, compiles))));
        for file in origin.catalog.targets.iter().flat_map(|it| &it.files) {
            graph.file(file.as_bytes());
        }
        graph.end_declarations();
        // Remove outputs that are no longer declared, or a compile could still find a stale header.
        let old_outputs = earlier.iter().flat_map(Self::outputs);
        for gone in old_outputs.chain(expansions::forget_others(&origin.catalog.dynamics)) {
            remove_unless_made(&graph, &gone);
        }
        // Without the old graph the stale outputs are unknown, so each target's directory is cleared.
        for directory in origin.catalog.directories.iter().filter(|_| was_ours && earlier.is_none())
        {
            remove_tree(directory.trim_end_matches('/').as_ref());
        }
        probes::forget_others(&origin.probes);
        database.context("cannot write compile_commands.json")?;
        let bytes = postcard::to_extend(&*origin, VERSION.to_le_bytes().to_vec())?;
        Snapshot::save(layout::BUILD_FILE_GRAPH.as_ref(), &graph, &bytes)
            .with_context(|| format!("cannot write {}", layout::BUILD_FILE_GRAPH))?;
        let snapshot = Snapshot::open(layout::BUILD_FILE_GRAPH.as_ref());
        Ok(Self { origin, snapshot, interpreter, stopped_by })
    }

    /// Whether all that the build files read is as it was.
    pub fn facts_hold(&self, facts: &dyn FactSource) -> bool {
        self.origin.observations.hold(facts)
    }

    pub fn catalog(&self) -> &Catalog {
        &self.origin.catalog
    }

    /// The packages that the build files have asked for.
    pub fn dependencies(&self) -> impl Iterator<Item = &crate::Dependency> {
        self.origin.packages.iter().map(|it| &it.0)
    }

    /// How its code is compiled, with any preset applied.
    pub fn configuration(&self) -> Configuration {
        configuration_of(&self.origin.setup)
    }

    pub fn manifest(&self) -> Result<Manifest, String> {
        let graph = self.snapshot.as_ref().and_then(Snapshot::graph);
        Ok(Manifest::from_graph(graph.ok_or(format!("cannot read {}", layout::BUILD_FILE_GRAPH))?))
    }

    /// For one graph that [`Self::manifest`] has given.
    pub fn expander(&self, services: HostServices) -> Expander {
        let mut expansions =
            Expansions::new(self.origin.clone(), self.interpreter.clone(), services);
        Box::new(move |graph, file| expansions.expand(graph, file))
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
        // What a vendored project writes among its sources may be under version control.
        let is_inside = |it: &&[u8]| !it.starts_with(b"/") && !it.starts_with(b"../");
        commands
            .flat_map(|action| action.output_paths())
            .filter(is_inside)
            .map(<[u8]>::to_vec)
            .collect()
    }
}

/// The graph of the current directory, as it was last configured.
pub fn manifest_here() -> Result<Manifest> {
    match BuildFileGraph::open() {
        Some(graph) => graph.manifest().map_err(Error::msg),
        None => Ok(Manifest::load(b"build.ninja", Default::default())?),
    }
}

/// Also removes the directories that this leaves empty, where a file may be wanted next.
fn remove_unless_made(graph: &Graph, output: &[u8]) -> bool {
    let file = path::from_bytes(output);
    let is_removed =
        graph.find(output).and_then(|it| graph.producer(it)).is_none() && remove_tree(file);
    let parents = file.ancestors().skip(1);
    parents.take_while(|parent| is_removed && std::fs::remove_dir(parent).is_ok()).count();
    is_removed
}

/// The parts of a setup that decide how code is compiled.
pub(crate) fn configuration_of(setup: &Setup) -> Configuration {
    Configuration {
        mode: hone_cc::Mode::named(&setup.mode),
        lto: setup.thin_lto.then_some(hone_project::Lto::Thin),
        sanitizers: Some(setup.sanitizers.clone()),
        target: setup.target.clone(),
        variables: setup.variables.clone(),
        ..Configuration::default()
    }
}
