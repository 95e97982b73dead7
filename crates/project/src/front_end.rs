//! The front end of a graph of shell commands: prepares each, and stages the links among them.

use crate::checkout;
use bstr::ByteSlice;
use foldhash::{HashMap, HashSet};
use hone_base::shell::{self, Step};
use hone_base::{Command, CommandLine, Environment, Error, OrCannot, Streams, lock, path};
use hone_cc::{
    Changes, Checkout, CommandModel, Invocation, ListedProgram, Recognized, Scanner, kind,
    kind_behind_wrappers, precompile, shield, watch_node,
};
use hone_graph::{
    Action, ActionId, CachePolicy, Capabilities, Discovery, FileId, Flags, FrontEnd, Graph, Inputs,
    Kind, Listed, Locality, Places, PoolId, Preparation, Prepared, Stage, Traced, Work,
};
use hone_lto::{Links, Options as LtoOptions, Staging};
use hone_ninja::Discoveries;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

const PORTABLE: &str = "portable commands";
const GENERATORS: &str = "generators";
const LTO: &str = "ThinLTO";
const PRECOMPILE: &str = "precompiled headers";

/// Runs the expansions of a graph that build files describe, as [`FrontEnd::expand`] does.
pub type Expander = Box<dyn FnMut(&mut Graph, FileId) -> Result<Vec<ActionId>, String>>;

/// All that shapes commands besides the graph.
#[derive(Clone, Default)]
pub struct CommandSettings {
    pub lto: LtoOptions,
    pub generators: Vec<ListedProgram>,
    /// Present if commands are to be independent of where the checkout is.
    pub checkout: Option<Arc<Checkout>>,
    /// The source directory, as commands spell it.
    pub source: Option<PathBuf>,
    pub keeps_depfiles: bool,
    pub precompiles: bool,
    /// Let compilers and linkers believe that they print to a terminal.
    pub colour: bool,
    /// hone stands in for one link. The link gets hone's own streams, and any reason why it is not staged is shown.
    pub is_single_link: bool,
}

impl CommandSettings {
    /// By the names in [`Prepared::settings`].
    pub fn values(&self) -> Vec<(&'static str, String)> {
        vec![
            (PORTABLE, self.checkout.is_some().to_string()),
            (GENERATORS, self.generators.iter().map(ListedProgram::fingerprint).collect()),
            (LTO, self.lto.fingerprint()),
            (PRECOMPILE, self.precompiles.to_string()),
        ]
    }
}

/// An action's command as it is to be run.
struct Line {
    text: Vec<u8>,
    steps: Vec<Step>,
    /// The line is no plain compile, archive or link, and is traced only because its author vouches for it.
    is_vouched: bool,
}

pub struct CommandFrontEnd {
    environment: Arc<Environment>,
    settings: CommandSettings,
    discoveries: Discoveries,
    expander: Option<Expander>,
    stage_directory: PathBuf,
    /// By the flags that their actions give their backends. Most give none.
    links: HashMap<Vec<u8>, Links>,
    /// The links that wait for their stages, each as it would run if it had none.
    staged: HashMap<ActionId, Prepared>,
    links_made: HashSet<Vec<u8>>,
    scanner: Arc<Scanner>,
    /// Opened when it is first needed.
    precompiling: Option<Arc<precompile::Workspace>>,
    /// Found when they are first needed, which takes a walk of the graph.
    places: Option<Arc<Places>>,
}

impl CommandFrontEnd {
    pub fn new(
        environment: Arc<Environment>,
        settings: CommandSettings,
        stage_directory: &Path,
        expander: Option<Expander>,
    ) -> Self {
        Self {
            discoveries: Discoveries::new(settings.keeps_depfiles),
            environment,
            settings,
            expander,
            stage_directory: stage_directory.into(),
            links: Default::default(),
            staged: Default::default(),
            links_made: Default::default(),
            scanner: Default::default(),
            precompiling: None,
            places: Default::default(),
        }
    }

    fn links(&mut self, action: Action<'_>) -> &mut Links {
        let (flags, settings) = (action.text().stage_arguments, &self.settings);
        let new = || {
            let options = settings.lto.clone().with_backend_flags(flags);
            Links::new(
                &self.stage_directory,
                settings.is_single_link,
                options,
                self.environment.clone(),
            )
        };
        self.links.entry(flags.to_vec()).or_insert_with(new)
    }

    /// Prepares an action to run as one command. `line` becomes that command's.
    fn prepare_whole(
        &mut self,
        action: Action<'_>,
        line: &mut Line,
        capabilities: &dyn Fn() -> Capabilities,
    ) -> Result<Prepared, Error> {
        let (mut settings, mut notes) = (Vec::new(), Vec::new());
        let mut command = Command::shell("");
        let reads_only_declared =
            line.steps.iter().all(only_follows_a_link) && !line.steps.is_empty();
        let opaque = |reason| Inputs::Opaque { reason, reads_only_declared };
        let has_console = action.pool() == PoolId::CONSOLE || self.settings.is_single_link;
        let inputs = match self.recognize(action, line) {
            Err(reason) => opaque(reason),
            Ok(recognized) => {
                // The line is changed with or without a tracer, so that both give the same files.
                let is_shielded = line.is_vouched && !action.is(Flags::SEES_ALL_VARIABLES);
                let shield = if is_shielded { shield(&self.environment) } else { Vec::new() };
                line.text.splice(..0, shield.iter().copied());
                let changes = self.make_portable(line, action.text().response_file)?;
                match (!has_console).then(capabilities) {
                    None => opaque(
                        (!self.settings.is_single_link).then(|| "it uses the console".into()),
                    ),
                    Some(Capabilities { tracer: Err(reason), .. }) => {
                        notes.push(format!("{reason}, so compiles, archives and links go by dates and are not cached; ThinLTO's modules still are"));
                        opaque(Some(reason))
                    }
                    // With hone's store off, the launcher's is all the caching that there is.
                    Some(Capabilities { has_cache: false, .. }) if recognized.has_launcher() => {
                        opaque(None)
                    }
                    Some(_) => {
                        settings.push(PORTABLE);
                        settings.extend(
                            (recognized.has_generator() && !line.is_vouched).then_some(GENERATORS),
                        );
                        command.variables = recognized.variables();
                        if recognized.has_generator() && !line.is_vouched {
                            // Without it a generator in Node runs all the same, and is not cached.
                            let directory = self.stage_directory.with_file_name("");
                            command
                                .variables
                                .extend(watch_node(&directory, &self.environment).ok());
                        }
                        settings.extend(recognized.only_compiles().then_some(PRECOMPILE));
                        let model = self.model(action, &line.text, recognized, changes, shield);
                        let (model, locality) = (Arc::new(model), Locality::Any);
                        Inputs::Traced(Traced { model, locality, read_by_stages: Vec::new() })
                    }
                }
            }
        };
        command.line = CommandLine::Shell(line.text.clone());
        command.streams = if has_console { Streams::Console } else { Streams::Captured };
        Ok(Prepared { kind: Kind::COMMAND, work: Work::Command(command, inputs), settings, notes })
    }

    /// The error is any reason why the action cannot be pure.
    fn recognize(&self, action: Action<'_>, line: &mut Line) -> Result<Recognized, Option<String>> {
        // CMake's trial builds have random names, so no result of theirs would be asked for again.
        let directory = path::to_bytes(&self.environment.directory);
        let is_trial = ["/CMakeFiles/CMakeScratch/", "/CMakeFiles/CMakeTmp"]
            .iter()
            .any(|it| directory.contains_str(it));
        if action.is(Flags::OPAQUE) {
            return Err(Some("its rule says `cache = False`".into()));
        } else if action.is(Flags::REGENERATES) || is_trial {
            return Err(None);
        }
        let generators =
            if action.is(Flags::DECLARED) { &[][..] } else { &self.settings.generators };
        let recognized = Recognized::of(&line.steps, generators, &self.environment);
        let is_plain = recognized.as_ref().is_ok_and(|it| !it.has_other_tool());
        match recognized {
            _ if action.is(Flags::DECLARED) && !is_plain => {
                line.is_vouched = true;
                let hides_variables = !action.is(Flags::SEES_ALL_VARIABLES);
                Recognized::vouched(&line.steps, hides_variables, &self.environment)
            }
            recognized => recognized,
        }
        .map_err(Some)
    }

    fn model(
        &mut self,
        action: Action<'_>,
        line: &[u8],
        recognized: Recognized,
        changes: Changes,
        shield: Vec<u8>,
    ) -> CommandModel {
        let open = || Arc::new(precompile::Workspace::open(&self.stage_directory));
        let is_asked = self.settings.precompiles && recognized.only_compiles();
        let precompiling = is_asked.then(|| self.precompiling.get_or_insert_with(open).clone());
        let is_precompiled = is_asked && precompile::is_fit(line, &self.environment);
        let policy = CachePolicy { is_precompiled, ..self.policy(action, &recognized) };
        let (checkout, scanner) = (self.settings.checkout.clone(), self.scanner.clone());
        CommandModel { policy, recognized, checkout, changes, shield, scanner, precompiling }
    }

    fn policy(&mut self, action: Action<'_>, recognized: &Recognized) -> CachePolicy {
        CachePolicy {
            explains_failure: action.is(Flags::DECLARED),
            scope: recognized.scope(),
            only_searches: recognized.only_searches(),
            updates_outputs: recognized.updates_outputs,
            runs_outputs: recognized.lists_tests(),
            state: recognized.state(),
            output_tree: recognized.output_tree(),
            minds_existing_files: recognized.has_archiver || recognized.has_generator(),
            is_intermediate: recognized.makes_plain_object() && action.name().ends_with(b".o"),
            is_precompiled: false,
            refers_to_inputs: recognized.makes_thin_archive,
            checkout: self.settings.checkout.as_ref().map(|checkout| checkout.root.clone()),
            places: self.places(action.graph()),
            scratch: path::tidy(path::to_bytes(&self.stage_directory)).into(),
        }
    }

    /// The places that commands may name. Portable commands name none.
    fn places(&mut self, graph: &Graph) -> Arc<Places> {
        let find = || {
            let source =
                self.settings.source.as_ref().filter(|_| self.settings.checkout.is_none())?;
            let build = &self.environment.directory;
            let root = if self.expander.is_some() {
                source.clone()
            } else {
                checkout::root_of(source, build, graph)
            };
            Some(Checkout::new(path::to_bytes(&root).into(), path::to_bytes(build).into()).places())
        };
        let places = self.places.take().unwrap_or_else(|| find().unwrap_or_default().into());
        self.places.insert(places).clone()
    }

    fn make_portable(&mut self, line: &mut Line, response_file: &[u8]) -> Result<Changes, Error> {
        let Some(checkout) = self.settings.checkout.as_ref().filter(|_| !line.is_vouched) else {
            return Ok(Changes::default());
        };
        let respelled = checkout.respell(&line.text, &line.steps, response_file);
        if let Some(content) = respelled.response {
            let file = path::from_bytes(response_file);
            fs::write(file, content).or_cannot("write", file)?;
        }
        for (link, target) in respelled.links {
            if self.links_made.insert(link.clone()) {
                let link = path::from_bytes(&link);
                checkout::point(link, path::from_bytes(&target))
                    .or_cannot("make the link", link)?;
            }
        }
        *line = Line::new(respelled.line);
        Ok(respelled.changes)
    }

    /// Finds what kind of action it is, and begins the stages of a ThinLTO link.
    fn begin_staging(
        &mut self,
        graph: &mut Graph,
        id: ActionId,
        line: &Line,
    ) -> Result<Staging, String> {
        let run =
            |kind, note| Ok(Staging::Run { kind, command: None, note, consulted: Vec::new() });
        let action = graph.action(id);
        let is_plain = !line.is_vouched && !action.is(Flags::OPAQUE);
        let invocations: Vec<_> =
            line.steps.iter().filter(|_| is_plain).filter_map(Invocation::of).collect();
        match invocations.iter().find(|invocation| invocation.kind() == kind::LINK) {
            _ if action.is(Flags::REGENERATES) => run(Kind::REGENERATE, None),
            Some(link) => self.links(action).begin(graph, id, &line.text, &line.steps, link),
            None if is_plain && invocations.is_empty() && looks_like_thin_link(&line.text) => {
                let reason = "their commands start with a launcher that hone does not know";
                let note = "some ThinLTO links run unchanged, with no caching by module";
                run(kind::LINK, Some(format!("{note}: {reason}")))
            }
            None => {
                let wrapped = || is_plain.then(|| kind_behind_wrappers(&line.steps)).flatten();
                let kind = invocations.first().map(Invocation::kind).or_else(wrapped);
                run(kind.unwrap_or(Kind::COMMAND), None)
            }
        }
    }

    /// A stage's shell line is traced if its link is.
    fn prepare_stage(&self, stage: &Stage) -> Prepared {
        let work = match (stage.work.clone(), self.staged.get(&stage.parent).map(|link| &link.work))
        {
            (
                Work::Command(own, Inputs::Opaque { .. }),
                Some(Work::Command(link, traced @ Inputs::Traced(_))),
            ) if !own.is_isolated => {
                Work::Command(Command { variables: link.variables.clone(), ..own }, traced.clone())
            }
            (work, _) => work,
        };
        Prepared::new(stage.kind, work)
    }
}

impl Line {
    fn new(text: Vec<u8>) -> Self {
        Self { steps: shell::split(&text).unwrap_or_default(), text, is_vouched: false }
    }
}

impl FrontEnd for CommandFrontEnd {
    fn prepare(
        &mut self,
        graph: &mut Graph,
        id: ActionId,
        capabilities: &dyn Fn() -> Capabilities,
    ) -> Result<Preparation, Error> {
        if let Some(stage) = graph.action(id).stage() {
            return Ok(Preparation::Ready(self.prepare_stage(stage)));
        }
        let (mut prepared, staging) = match self.staged.remove(&id) {
            Some(prepared) => {
                let resumed = self.links(graph.action(id)).resume(graph, id);
                (prepared, resumed.ok_or_else(|| Error::bug("a staged link has been forgotten"))?)
            }
            None => {
                let mut line = Line::new(graph.action(id).text().command.to_vec());
                if let Some(direct) =
                    hone_cc::own_launcher::without_hone(&line.text, &line.steps, &self.environment)
                {
                    line = Line::new(direct);
                }
                let whole = self.prepare_whole(graph.action(id), &mut line, capabilities)?;
                (whole, self.begin_staging(graph, id, &line))
            }
        };
        let (kind, line, note, consulted) = match staging.map_err(Error::input)? {
            Staging::Run { kind, command, note, consulted } => (kind, command, note, consulted),
            Staging::Await(stages) => {
                self.staged.insert(id, prepared);
                return Ok(Preparation::Stages(stages));
            }
        };
        let action = graph.action(id);
        let has_category = action.is(Flags::DECLARED) && kind != hone_lto::kind::LINK;
        prepared.kind = if has_category { category(action.label()) } else { kind };
        prepared.notes.extend(note);
        prepared.settings.extend((prepared.kind == hone_lto::kind::LINK).then_some(LTO));
        let is_link = [kind::LINK, hone_lto::kind::LINK].contains(&prepared.kind);
        if let Work::Command(command, inputs) = &mut prepared.work {
            line.into_iter().for_each(|line| command.line = CommandLine::Shell(line));
            if self.settings.colour
                && (is_link || prepared.kind == kind::COMPILE)
                && matches!(command.streams, Streams::Captured)
            {
                command.streams = Streams::CapturedInColour;
            }
            if let Inputs::Traced(traced) = inputs {
                traced.read_by_stages = consulted;
                traced.locality = match prepared.kind {
                    kind::COMPILE => Locality::Remote,
                    other if is_link || other == kind::ARCHIVE => Locality::PrefersLocal,
                    _ => Locality::Any,
                };
            }
        }
        Ok(Preparation::Ready(prepared))
    }

    fn expand(&mut self, graph: &mut Graph, file: FileId) -> Result<Vec<ActionId>, Error> {
        // A vendored project brings dyndep files into the graph of build files.
        let is_dyndep = graph.producer(file).is_none_or(|it| !graph.action(it).is(Flags::PHONY));
        match self.expander.as_mut().filter(|_| !is_dyndep) {
            Some(expand) => expand(graph, file),
            None => self.discoveries.expand(graph, file),
        }
        .map_err(Error::input)
    }

    fn finish(
        &mut self,
        graph: &mut Graph,
        id: ActionId,
        has_succeeded: bool,
        output: &mut Vec<u8>,
    ) -> Result<Vec<FileId>, Error> {
        self.staged.remove(&id);
        self.respell(output);
        if let Some(directory) = graph.action(id).directory() {
            crate::vendored::restore_paths(&directory, output);
        }
        let depfile = path::from_bytes(graph.action(id).text().depfile);
        if let Some(checkout) = self.settings.checkout.as_ref().filter(|_| has_succeeded)
            && let Some(text) =
                fs::read(depfile).ok().and_then(|it| checkout.restore_paths(&it, true))
        {
            fs::write(depfile, text).or_cannot("write", depfile)?;
        }
        match graph.action(id).discovery() {
            Discovery::Journal => {
                self.discoveries.reported_inputs(graph, id, output).map_err(Error::input)
            }
            _ => Ok(Vec::new()),
        }
    }

    fn listed_inputs(&mut self, graph: &mut Graph, id: ActionId) -> Result<Listed, Error> {
        self.discoveries.listed_inputs(graph, id).map_err(Error::input)
    }

    fn respell(&self, text: &mut Vec<u8>) {
        if let Some(respelled) =
            self.settings.checkout.as_ref().and_then(|it| it.restore_paths(text, false))
        {
            *text = respelled;
        }
    }
}

/// Whether a step is one of those that generators put after each shared library.
fn only_follows_a_link(step: &Step) -> bool {
    match &step.words[..] {
        [only] => only.text == b":",
        [_, mode, name, ..] => matches!(
            (&mode.text[..], &name.text[..]),
            (b"-E", b"cmake_symlink_library" | b"cmake_symlink_executable")
                | (b"--internal", b"symbolextractor")
        ),
        _ => false,
    }
}

/// A build has few categories, and each lasts as long as the build does.
fn category(label: &[u8]) -> Kind {
    static KNOWN: Mutex<Vec<Kind>> = Mutex::new(Vec::new());
    let mut known = lock(&KNOWN);
    known.iter().find(|kind| kind.0.as_bytes() == label).copied().unwrap_or_else(|| {
        let kind = Kind(label.to_str_lossy().into_owned().leak());
        known.push(kind);
        kind
    })
}

fn looks_like_thin_link(line: &[u8]) -> bool {
    let has = |wanted: &[u8]| line.split(|&byte| byte == b' ').any(|word| word == wanted);
    has(b"-flto=thin") && has(b"-o") && !has(b"-c")
}
