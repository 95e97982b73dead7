//! Answers the engine's questions about a graph of shell commands.

use crate::checkout;
use bstr::ByteSlice;
use foldhash::{HashMap, HashSet};
use hone_cc::shell::{self, Step};
use hone_cc::{Changes, Checkout, CommandPurity, Generator, Invocation, Recognized, SOURCE_LINK};
use hone_graph::{
    ActionId, Assessment, FileId, Flags, FrontEnd, Graph, Kind, Listed, Means, Staging, Terms, path,
};
use hone_lto::{Links, Options as LtoOptions};
use hone_ninja::{Discoveries, stage_directory};
use std::fs;
use std::path::Path;
use std::sync::{Arc, LazyLock};

const PORTABLE: &str = "portable commands";
const GENERATORS: &str = "generators";
const LTO: &str = "ThinLTO";
const UNMASKING: &str = "the compiler behind ccache, which PATH chooses,";

/// All that shapes commands besides the graph.
#[derive(Clone, Default)]
pub struct CommandSettings {
    pub lto: LtoOptions,
    pub generators: Vec<Generator>,
    /// Present if commands are to be independent of where it is.
    pub checkout: Option<Arc<Checkout>>,
}

impl CommandSettings {
    /// By the names that [`FrontEnd::conclude`] gives.
    pub fn values(&self) -> Vec<(&'static str, String)> {
        vec![
            (PORTABLE, self.checkout.is_some().to_string()),
            (GENERATORS, format!("{:?}", self.generators)),
            (LTO, self.lto.fingerprint()),
            (UNMASKING, std::env::var_os("PATH").unwrap_or_default().display().to_string()),
        ]
    }
}

/// An action's command as it is to be run.
struct Line {
    text: Vec<u8>,
    steps: Vec<Step>,
}

pub struct CommandFrontEnd {
    discoveries: Discoveries,
    links: Links,
    settings: CommandSettings,
    scratch: Vec<u8>,
    /// Those that have been assessed, and not yet staged.
    lines: HashMap<ActionId, Line>,
    /// The settings that have shaped each action that is under way, if it is traced.
    shaped_by: HashMap<ActionId, Vec<&'static str>>,
    links_made: HashSet<Vec<u8>>,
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
        let (lines, shaped_by, links_made) = Default::default();
        let links = Links::new(stages, explains_all, settings.lto.clone());
        let scratch = path::tidy(path::to_bytes(stages)).into();
        Self { discoveries, links, settings, scratch, lines, shaped_by, links_made }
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
                checkout::point(path::from_bytes(&link), path::from_bytes(&target))?;
            }
        }
        *line = Line::new(respelled.line);
        Ok(respelled.changes)
    }
}

impl Line {
    fn new(text: Vec<u8>) -> Self {
        Self { steps: shell::split(&text).unwrap_or_default(), text }
    }
}

impl FrontEnd for CommandFrontEnd {
    fn expand(&mut self, graph: &mut Graph, file: FileId) -> Result<Vec<ActionId>, String> {
        self.discoveries.expand(graph, file)
    }

    fn assess(
        &mut self,
        graph: &Graph,
        id: ActionId,
        means: &mut dyn FnMut() -> Means,
    ) -> Result<Assessment, String> {
        let action = graph.action(id);
        let mut line = Line::new(action.recipe().command.to_vec());
        let recognized = match action.is(Flags::GENERATOR) || *IS_TRIAL {
            true => Err(None),
            false => Recognized::of(&line.steps, &self.settings.generators).map_err(Some),
        };
        let recognized = match recognized {
            Ok(recognized) => recognized,
            Err(reason) => {
                self.lines.insert(id, line);
                return Ok(Assessment::Opaque(reason));
            }
        };
        let means = means();
        if means == Means::TracerAndStore && recognized.has_launcher() {
            line = Line::new(recognized.without_launchers(&line.text));
        }
        let changes = self.make_portable(&mut line, action.recipe().response_file)?;
        self.lines.insert(id, line);
        if means == Means::Tracer && recognized.has_launcher() {
            // With hone's store off, the launcher's is all the caching that there is.
            return Ok(Assessment::Opaque(None));
        }
        let settings = [
            (PORTABLE, true),
            (GENERATORS, recognized.has_generator()),
            (UNMASKING, recognized.is_unmasked()),
        ];
        self.shaped_by.insert(id, settings.iter().filter(|it| it.1).map(|it| it.0).collect());
        let checkout = self.settings.checkout.clone();
        let terms = Terms {
            variables: recognized.variables(means == Means::TracerAndStore),
            reads_links: recognized.has_generator(),
            only_searches: recognized.only_searches(),
            updates_outputs: recognized.updates_outputs,
            minds_existing_files: recognized.has_archiver || recognized.has_generator(),
            checkout: checkout.as_ref().map(|checkout| checkout.root.clone()),
            scratch: self.scratch.clone(),
        };
        Ok(Assessment::MayBePure(Arc::new(CommandPurity { terms, recognized, checkout, changes })))
    }

    fn stage(&mut self, graph: &mut Graph, id: ActionId) -> Result<Staging, String> {
        if let Some(staging) = self.links.resume(graph, id) {
            return staging;
        }
        let Line { text, steps } =
            self.lines.remove(&id).ok_or("an action was staged before it was assessed")?;
        let run = |kind, note| Staging::Run { kind, command: None, note, consulted: Vec::new() };
        if graph.action(id).is(Flags::GENERATOR) {
            return Ok(run(Kind::REGENERATE, None));
        }
        let invocations: Vec<_> = steps.iter().filter_map(Invocation::of).collect();
        let mut staging =
            match invocations.iter().find(|invocation| invocation.kind() == Kind::LINK) {
                Some(link) => self.links.begin(graph, id, &text, &steps, link)?,
                None if invocations.is_empty() && looks_like_thin_link(&text) => {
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
        if let Staging::Run { command, .. } = &mut staging {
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

    fn respell(&self, text: &[u8]) -> Option<Vec<u8>> {
        let mut restored = self.settings.checkout.as_ref()?.restore_paths(text, false)?;
        // As `#include __FILE__` gives, from Clang and from GCC.
        let is_lost = |line: &[u8]| {
            ["error: '", "error: "]
                .iter()
                .any(|lead| line.contains_str([lead, SOURCE_LINK].concat()))
        };
        if text.lines().any(is_lost) {
            let hint = format!(
                "hint: hone gave the compiler its sources as {SOURCE_LINK}/…; `cache.portable = false` in hone.toml keeps full paths\n"
            );
            restored.extend(hint.bytes());
        }
        Some(restored)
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
