//! Answers the engine's questions about a graph of shell commands.

use hone_cc::{Invocation, shell};
use hone_graph::{ActionId, FileId, Flags, FrontEnd, Graph, Kind, Listed, Staging};
use hone_lto::{Links, Options as LtoOptions};
use hone_ninja::{Discoveries, stage_directory};
use std::path::Path;

pub struct CommandFrontEnd {
    discoveries: Discoveries,
    links: Links,
}

impl CommandFrontEnd {
    pub fn for_manifest(log_directory: &Path, keep_depfiles: bool, lto: LtoOptions) -> Self {
        Self {
            discoveries: Discoveries::new(keep_depfiles),
            links: Links::new(&stage_directory(log_directory), false, lto),
        }
    }

    pub fn for_single_link(state_directory: &Path, lto: LtoOptions) -> Self {
        Self { discoveries: Discoveries::default(), links: Links::new(state_directory, true, lto) }
    }
}

impl FrontEnd for CommandFrontEnd {
    fn expand(&mut self, graph: &mut Graph, file: FileId) -> Result<Vec<ActionId>, String> {
        self.discoveries.expand(graph, file)
    }

    fn stage(&mut self, graph: &mut Graph, id: ActionId) -> Result<Staging, String> {
        if let Some(staging) = self.links.resume(graph, id) {
            return staging;
        }
        let run =
            |kind| Ok(Staging::Run { kind, command: None, note: None, consulted: Vec::new() });
        if graph.action(id).is(Flags::GENERATOR) {
            return run(Kind::REGENERATE);
        }
        let line = graph.action(id).recipe().command.to_vec();
        let steps = shell::split(&line).unwrap_or_default();
        let invocations: Vec<_> = steps.iter().filter_map(Invocation::of).collect();
        match invocations.iter().find(|invocation| invocation.kind() == Kind::LINK) {
            Some(link) => self.links.begin(graph, id, &line, &steps, link),
            None if invocations.is_empty() && looks_like_thin_link(&line) => {
                let reason = "their commands start with a launcher that hone does not know";
                let note = Some(format!(
                    "some ThinLTO links run unchanged, with no caching by module: {reason}"
                ));
                Ok(Staging::Run { kind: Kind::LINK, command: None, note, consulted: Vec::new() })
            }
            None => run(invocations.first().map_or(Kind::COMMAND, Invocation::kind)),
        }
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

fn looks_like_thin_link(line: &[u8]) -> bool {
    let has = |wanted: &[u8]| line.split(|&byte| byte == b' ').any(|word| word == wanted);
    has(b"-flto=thin") && has(b"-o") && !has(b"-c")
}
