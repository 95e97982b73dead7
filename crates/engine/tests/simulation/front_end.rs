//! Prepares the actions of a simulated project, with all three kinds of inputs.

use crate::project::{Project, Style};
use hone_base::{Command, CommandLine, Digest, Error};
use hone_graph::{
    ActionId, CachePolicy, Capabilities, Declared, FrontEnd, Function, Graph, InputSets, Inputs,
    Kind, Locality, Preparation, Prepared, Stage, ToolModel, Traced, Work,
};
use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;

pub struct SimulatedFrontEnd<'a> {
    project: &'a Project,
    /// How often each action has been prepared.
    rounds: HashMap<ActionId, usize>,
}

struct Model(CachePolicy);

impl ToolModel for Model {
    fn policy(&self) -> &CachePolicy {
        &self.0
    }
}

impl<'a> SimulatedFrontEnd<'a> {
    pub fn new(project: &'a Project) -> Self {
        Self { project, rounds: HashMap::new() }
    }
}

impl FrontEnd for SimulatedFrontEnd<'_> {
    fn prepare(
        &mut self,
        graph: &mut Graph,
        id: ActionId,
        _: &dyn Fn() -> Capabilities,
    ) -> Result<Preparation, Error> {
        let ready = |work| Ok(Preparation::Ready(Prepared::new(Kind::COMMAND, work)));
        if let Some(stage) = graph.action(id).stage() {
            return ready(stage.work.clone());
        }
        let (action, round) =
            (&self.project.actions[id.index()], self.rounds.entry(id).or_default());
        let (stages, line) = action.lines(id.index());
        let mut add_stage = |output: &str, work| {
            let stage = Stage {
                kind: Kind::COMMAND,
                parent: id,
                description: String::new(),
                estimate_ms: 1,
                work,
                change: None,
            };
            let outputs = [graph.file(output.as_bytes())];
            graph.add_stage(stage, &outputs, &[]).unwrap()
        };
        *round += 1;
        match (action.style, *round) {
            (Style::Opaque, _) => ready(Work::opaque(program(&line))),
            // Like a real link's, the first stage makes sure that the inputs are on this machine.
            (Style::Staged, 1) => {
                let work = Work::Function(Function::new(|_| Ok(String::new())));
                Ok(Preparation::Stages(vec![add_stage(&format!("stages/{}", id.index()), work)]))
            }
            (Style::Staged, 2) => {
                let add = |(line, input): (&String, &String)| {
                    let (file, output) = (PathBuf::from(input), line.split(' ').nth(2).unwrap());
                    let declared =
                        Declared::new(Digest::of(b"stage"), InputSets::default().file(&file));
                    add_stage(
                        output,
                        Declared { reads: Some(Box::new(move || vec![file.clone()])), ..declared }
                            .into_work(program(line)),
                    )
                };
                Ok(Preparation::Stages(stages.iter().zip(&action.inputs).map(add).collect()))
            }
            _ => {
                let policy = CachePolicy {
                    is_intermediate: true,
                    scratch: b"stages".into(),
                    ..Default::default()
                };
                let read_by_stages = action.inputs.iter().map(PathBuf::from).collect();
                let traced = Traced {
                    model: Arc::new(Model(policy)),
                    locality: Locality::Any,
                    read_by_stages,
                };
                ready(Work::Command(Command::shell(line), Inputs::Traced(traced)))
            }
        }
    }
}

fn program(line: &str) -> Command {
    let (tool, arguments) = line.split_once(' ').unwrap();
    Command::new(CommandLine::Program(tool.into(), arguments.split(' ').map(Into::into).collect()))
}
