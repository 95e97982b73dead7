//! Answers the engine's questions about a graph of shell commands.

use crate::checkout;
use crate::described::Expansions;
use bstr::ByteSlice;
use foldhash::{HashMap, HashSet};
use hone_cc::shell::{self, Step};
use hone_cc::{
    Changes, Checkout, CommandPurity, Generator, Invocation, Recognized, Scanner, shield,
};
use hone_graph::{
    Action, ActionId, Assessment, FileId, Flags, FrontEnd, Graph, Kind, Listed, Means, Places,
    Staging, Terms, path,
};
use hone_lto::{Links, Options as LtoOptions};
use hone_ninja::{Discoveries, stage_directory};
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock, Mutex, PoisonError};

const PORTABLE: &str = "portable commands";
const GENERATORS: &str = "generators";
const LTO: &str = "ThinLTO";

/// All that shapes commands besides the graph.
#[derive(Clone, Default)]
pub struct CommandSettings {
    pub lto: LtoOptions,
    pub generators: Vec<Generator>,
    /// Present if commands are to be independent of where it is.
    pub checkout: Option<Arc<Checkout>>,
    /// The source directory, as commands spell it.
    pub source: Option<PathBuf>,
}

impl CommandSettings {
    /// By the names that [`FrontEnd::conclude`] gives.
    pub fn values(&self) -> Vec<(&'static str, String)> {
        vec![
            (PORTABLE, self.checkout.is_some().to_string()),
            (GENERATORS, self.generators.iter().map(Generator::fingerprint).collect()),
            (LTO, self.lto.fingerprint()),
        ]
    }
}

/// An action's command as it is to be run.
struct Line {
    text: Vec<u8>,
    steps: Vec<Step>,
    /// It is no plain compile, archive or link, and is traced only because its author vouches for it.
    is_vouched: bool,
}

pub struct CommandFrontEnd {
    discoveries: Discoveries,
    expansions: Option<Expansions>,
    /// By the flags that their actions give their backends. Most give none.
    links: HashMap<Vec<u8>, Links>,
    stages: PathBuf,
    explains_all: bool,
    settings: CommandSettings,
    scratch: Vec<u8>,
    /// Those that have been assessed, and not yet staged.
    lines: HashMap<ActionId, Line>,
    /// The settings that have shaped each action that is under way, if it is traced.
    shaped_by: HashMap<ActionId, Vec<&'static str>>,
    links_made: HashSet<Vec<u8>>,
    scanner: Arc<Scanner>,
    /// Found when they are first needed, which takes a walk of the graph.
    places: Option<Arc<Places>>,
}

impl CommandFrontEnd {
    pub fn for_manifest(
        log_directory: &Path,
        keep_depfiles: bool,
        settings: CommandSettings,
    ) -> Self {
        Self::new(Discoveries::new(keep_depfiles), &stage_directory(log_directory), false, settings)
    }

    pub fn for_single_link(state_directory: &Path, settings: CommandSettings) -> Self {
        Self::new(Discoveries::default(), state_directory, true, settings)
    }

    fn new(
        discoveries: Discoveries,
        stages: &Path,
        explains_all: bool,
        settings: CommandSettings,
    ) -> Self {
        Self {
            discoveries,
            expansions: None,
            links: HashMap::default(),
            stages: stages.to_owned(),
            explains_all,
            settings,
            scratch: path::tidy(path::to_bytes(stages)).into(),
            lines: HashMap::default(),
            shaped_by: HashMap::default(),
            links_made: HashSet::default(),
            scanner: Arc::default(),
            places: None,
        }
    }

    /// For a graph that build files describe.
    #[must_use]
    pub fn with(self, expansions: Option<Expansions>) -> Self {
        Self { expansions, ..self }
    }

    fn links(&mut self, backend_flags: &[u8]) -> &mut Links {
        let Self { links, stages, explains_all, settings, .. } = self;
        links.entry(backend_flags.to_vec()).or_insert_with(|| {
            Links::new(
                stages,
                *explains_all,
                settings.lto.clone().with_backend_flags(backend_flags),
            )
        })
    }

    /// The line of an action that may be pure, or else any reason why it is not.
    fn recognize(&self, action: Action<'_>, line: &mut Line) -> Result<Recognized, Option<String>> {
        if action.is(Flags::OPAQUE) {
            return Err(Some("its rule says `cache = False`".into()));
        } else if action.is(Flags::GENERATOR) || *IS_TRIAL {
            return Err(None);
        }
        let generators =
            if action.is(Flags::DECLARED) { &[][..] } else { &self.settings.generators };
        match Recognized::of(&line.steps, generators) {
            Err(_) if action.is(Flags::DECLARED) => {
                line.is_vouched = true;
                Recognized::vouched(&line.steps, !action.is(Flags::SEES_ALL_VARIABLES))
            }
            recognized => recognized,
        }
        .map_err(Some)
    }

    /// Those that commands may name. Portable commands name none.
    fn places(&mut self, graph: &Graph) -> Arc<Places> {
        let find = || {
            let source =
                self.settings.source.as_ref().filter(|_| self.settings.checkout.is_none())?;
            let build = std::env::current_dir().ok()?;
            let root = if self.expansions.is_some() {
                source.clone()
            } else {
                checkout::root_of(source, &build, graph)
            };
            Some(
                Checkout::new(path::to_bytes(&root).into(), path::to_bytes(&build).into()).places(),
            )
        };
        let places = self.places.take().unwrap_or_else(|| find().unwrap_or_default().into());
        self.places.insert(places).clone()
    }

    fn make_portable(&mut self, line: &mut Line, response_file: &[u8]) -> Result<Changes, String> {
        let Some(checkout) = &self.settings.checkout else { return Ok(Changes::default()) };
        let respelled = checkout.respell(&line.text, &line.steps, response_file);
        if let Some(content) = respelled.response {
            let written = fs::write(path::from_bytes(response_file), content);
            written
                .map_err(|error| format!("cannot write {}: {error}", response_file.as_bstr()))?;
        }
        for (link, target) in respelled.links {
            if self.links_made.insert(link.clone()) {
                checkout::point(path::from_bytes(&link), path::from_bytes(&target))
                    .map_err(|error| format!("cannot make the link {}: {error}", link.as_bstr()))?;
            }
        }
        *line = Line::new(respelled.line);
        Ok(respelled.changes)
    }
}

impl Line {
    fn new(text: Vec<u8>) -> Self {
        Self { steps: shell::split(&text).unwrap_or_default(), text, is_vouched: false }
    }
}

impl FrontEnd for CommandFrontEnd {
    fn expand(&mut self, graph: &mut Graph, file: FileId) -> Result<Vec<ActionId>, String> {
        match &mut self.expansions {
            Some(expansions) => expansions.expand(graph, file),
            None => self.discoveries.expand(graph, file),
        }
    }

    fn assess(
        &mut self,
        graph: &Graph,
        id: ActionId,
        means: &mut dyn FnMut() -> Means,
    ) -> Result<Assessment, String> {
        let action = graph.action(id);
        let mut line = Line::new(action.recipe().command.to_vec());
        let recognized = match self.recognize(action, &mut line) {
            Ok(recognized) => recognized,
            Err(reason) => {
                self.lines.insert(id, line);
                return Ok(Assessment::Opaque(reason));
            }
        };
        let means = means();
        let is_vouched = line.is_vouched;
        // With or without a tracer, so that both give the same files.
        let shield =
            if is_vouched && !action.is(Flags::SEES_ALL_VARIABLES) { shield() } else { Vec::new() };
        line.text.splice(..0, shield.iter().copied());
        let changes = match is_vouched {
            true => Changes::default(),
            false => self.make_portable(&mut line, action.recipe().response_file)?,
        };
        self.lines.insert(id, line);
        if means == Means::Tracer && recognized.has_launcher() {
            // With hone's store off, the launcher's is all the caching that there is.
            return Ok(Assessment::Opaque(None));
        }
        let settings = [(PORTABLE, true), (GENERATORS, recognized.has_generator() && !is_vouched)];
        self.shaped_by.insert(id, settings.iter().filter(|it| it.1).map(|it| it.0).collect());
        let checkout = self.settings.checkout.clone();
        let terms = Terms {
            variables: recognized.variables(),
            explains_failure: action.is(Flags::DECLARED),
            scope: recognized.scope(),
            only_searches: recognized.only_searches(),
            updates_outputs: recognized.updates_outputs,
            minds_existing_files: recognized.has_archiver || recognized.has_generator(),
            is_intermediate: recognized.makes_plain_object() && action.name().ends_with(b".o"),
            refers_to_inputs: recognized.makes_thin_archive,
            checkout: checkout.as_ref().map(|checkout| checkout.root.clone()),
            places: self.places(graph),
            scratch: self.scratch.clone(),
        };
        Ok(Assessment::MayBePure(Arc::new(CommandPurity {
            terms,
            recognized,
            checkout,
            changes,
            shield,
            scanner: self.scanner.clone(),
        })))
    }

    fn stage(&mut self, graph: &mut Graph, id: ActionId) -> Result<Staging, String> {
        let backend_flags = graph.action(id).recipe().backend_flags.to_vec();
        if let Some(staging) = self.links(&backend_flags).resume(graph, id) {
            return staging;
        }
        let Line { text, steps, is_vouched } =
            self.lines.remove(&id).ok_or("an action was staged before it was assessed")?;
        let run = |kind, note| Staging::Run { kind, command: None, note, consulted: Vec::new() };
        if graph.action(id).is(Flags::GENERATOR) {
            return Ok(run(Kind::REGENERATE, None));
        }
        let action = graph.action(id);
        let declared = action.is(Flags::DECLARED).then(|| category(action.label()));
        let is_plain = !is_vouched && !action.is(Flags::OPAQUE);
        let invocations: Vec<_> =
            steps.iter().filter(|_| is_plain).filter_map(Invocation::of).collect();
        let mut staging =
            match invocations.iter().find(|invocation| invocation.kind() == Kind::LINK) {
                Some(link) => self.links(&backend_flags).begin(graph, id, &text, &steps, link)?,
                None if is_plain && invocations.is_empty() && looks_like_thin_link(&text) => {
                    let reason = "their commands start with a launcher that hone does not know";
                    run(
                        Kind::LINK,
                        Some(format!(
                            "some ThinLTO links run unchanged, with no caching by module: {reason}"
                        )),
                    )
                }
                None => run(invocations.first().map_or(Kind::COMMAND, Invocation::kind), None),
            };
        if let Staging::Run { kind, command, .. } = &mut staging {
            *kind = declared.unwrap_or(*kind);
            command.get_or_insert(text);
        }
        Ok(staging)
    }

    fn conclude(
        &mut self,
        graph: &Graph,
        id: ActionId,
        kind: Kind,
        was_traced: bool,
    ) -> Result<Vec<&'static str>, String> {
        let depfile = path::from_bytes(graph.action(id).recipe().depfile);
        if let Some(checkout) = &self.settings.checkout
            && let Some(text) =
                fs::read(depfile).ok().and_then(|it| checkout.restore_paths(&it, true))
        {
            fs::write(depfile, text)
                .map_err(|error| format!("cannot write {}: {error}", depfile.display()))?;
        }
        let traced = self.shaped_by.remove(&id).filter(|_| was_traced).into_iter().flatten();
        Ok(traced.chain((kind == Kind::LTO_LINK).then_some(LTO)).collect())
    }

    /// Generators put one of these after each shared library.
    fn keeps_to_inputs(&self, graph: &Graph, id: ActionId) -> bool {
        let is_known = |step: &Step| match &step.words[..] {
            [only] => only.text == b":",
            [_, mode, name, ..] => matches!(
                (&mode.text[..], &name.text[..]),
                (b"-E", b"cmake_symlink_library" | b"cmake_symlink_executable")
                    | (b"--internal", b"symbolextractor")
            ),
            _ => false,
        };
        shell::split(graph.action(id).recipe().command).is_some_and(|it| it.iter().all(is_known))
    }

    fn respell(&self, text: &[u8]) -> Option<Vec<u8>> {
        self.settings.checkout.as_ref()?.restore_paths(text, false)
    }

    fn reported_inputs(
        &mut self,
        graph: &mut Graph,
        id: ActionId,
        output: &mut Vec<u8>,
    ) -> Result<Vec<FileId>, String> {
        self.discoveries.reported_inputs(graph, id, output)
    }

    fn listed_inputs(&mut self, graph: &mut Graph, id: ActionId) -> Result<Listed, String> {
        self.discoveries.listed_inputs(graph, id)
    }
}

/// A build has few categories, and each lasts as long as the build does.
fn category(label: &[u8]) -> Kind {
    static KNOWN: Mutex<Vec<Kind>> = Mutex::new(Vec::new());
    let mut known = KNOWN.lock().unwrap_or_else(PoisonError::into_inner);
    known.iter().find(|kind| kind.0.as_bytes() == label).copied().unwrap_or_else(|| {
        let kind = Kind(label.to_str_lossy().into_owned().leak());
        known.push(kind);
        kind
    })
}

/// CMake's trial builds have random names, so no result of theirs would be asked for again.
static IS_TRIAL: LazyLock<bool> = LazyLock::new(|| {
    let directory = std::env::current_dir().unwrap_or_default();
    ["/CMakeFiles/CMakeScratch/", "/CMakeFiles/CMakeTmp"]
        .iter()
        .any(|part| path::to_bytes(&directory).contains_str(part))
});

fn looks_like_thin_link(line: &[u8]) -> bool {
    let has = |wanted: &[u8]| line.split(|&byte| byte == b' ').any(|word| word == wanted);
    has(b"-flto=thin") && has(b"-o") && !has(b"-c")
}
