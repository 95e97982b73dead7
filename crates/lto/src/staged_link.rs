//! The expansion itself: each time the engine asks, a link gets its next stages or its last command.

use crate::backend::{Backends, NewStage};
use crate::declined::{About, Declined, Staged};
use crate::detect::Detector;
use crate::driver_output::{DriverOutput, loaded_libraries};
use crate::gather::gather;
use crate::layout::{self, Layout};
use crate::linker_line::LinkerLine;
use crate::plan::Plan;
use crate::shell_line::ShellLine;
use crate::unpack::{Copies, Unpacked, unpack};
use bstr::{BString, ByteSlice};
use foldhash::HashMap;
use hone_cc::Invocation;
use hone_cc::shell::{self, quote};
use hone_graph::{
    ActionId, Command, Graph, Kind, PoolId, Stage, Staging, Step, Work, create_state_directory,
    path,
};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::mpsc::{Receiver, channel};

/// The ThinLTO links of one build.
pub struct Links {
    root: PathBuf,
    /// Also say when a link is not staged for want of any ThinLTO bitcode.
    explains_all: bool,
    detector: Detector,
    copies: Arc<Copies>,
    under_way: HashMap<ActionId, (Link, Phase)>,
}

struct Link {
    parent: ActionId,
    name: BString,
    layout: Layout,
    shell: ShellLine,
}

/// What is known of a link once it is unpacked.
struct Known {
    linker: PathBuf,
    version: u32,
    line: LinkerLine,
    unpacked: Unpacked,
}

/// The stage that a link is waiting for. A step's result comes through a channel.
enum Phase {
    Driver,
    Unpack(Receiver<Staged<Known>>),
    Index(Known),
    Plan(Receiver<Staged<(Known, Plan, Vec<NewStage>)>>),
    Backends(Known, Plan),
    Gather(Receiver<Staged<PathBuf>>),
}

enum Next {
    Await(Vec<NewStage>, Box<Phase>),
    Link(PathBuf),
}

impl Links {
    /// The stages keep their files under `root`.
    pub fn new(root: &Path, explains_all: bool, _options: crate::Options) -> Self {
        let (detector, copies, under_way) = Default::default();
        Self { root: root.to_owned(), explains_all, detector, copies, under_way }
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
            ShellLine::cut(line, steps, link)
        };
        match shell {
            Ok(shell) => {
                // If this fails, so does the first stage, which says why.
                let _ = create_state_directory(&self.root);
                let link = Link { parent: id, layout: Layout::new(&self.root, &name), name, shell };
                let stages = vec![link.ask_driver()];
                self.wait(graph, link, stages, Phase::Driver)
            }
            Err(declined) => Ok(self.unchanged(&name, None, declined)),
        }
    }

    /// `None` unless the action is a link whose stages have just finished.
    pub fn resume(&mut self, graph: &mut Graph, id: ActionId) -> Option<Result<Staging, String>> {
        let (link, phase) = self.under_way.remove(&id)?;
        Some(match link.advance(phase, &self.copies) {
            Ok(Next::Await(stages, phase)) => self.wait(graph, link, stages, *phase),
            Ok(Next::Link(linker)) => {
                let command =
                    [link.run_linker(&linker, layout::LINK_ARGUMENTS), link.shell.after].concat();
                Ok(Staging::Run {
                    kind: Kind::LTO_LINK,
                    command: Some(command),
                    note: None,
                    consulted: Vec::new(),
                })
            }
            // The steps before the link have run, and must not run again.
            Err(declined) => Ok(self.unchanged(&link.name, Some(link.shell.unchanged), declined)),
        })
    }

    fn wait(
        &mut self,
        graph: &mut Graph,
        link: Link,
        stages: Vec<NewStage>,
        phase: Phase,
    ) -> Result<Staging, String> {
        let (mut ids, mut previous) = (Vec::new(), None);
        for NewStage { stage, output, follows } in stages {
            let file = graph.file(path::to_bytes(&output));
            let inputs = previous.replace(file).filter(|_| follows);
            let added = graph.add_stage(stage, &[file], inputs.as_slice());
            ids.push(added.map_err(|_| format!("multiple rules generate {}", output.display()))?);
        }
        self.under_way.insert(link.parent, (link, phase));
        Ok(Staging::Await(ids))
    }

    fn unchanged(&self, name: &BString, command: Option<Vec<u8>>, declined: Declined) -> Staging {
        let note = match declined {
            Declined::NotThinLto => self.explains_all.then(|| {
                format!("{name} is linked unchanged: hone found no ThinLTO bitcode in it")
            }),
            Declined::Toolchain(reason) => {
                Some(format!("ThinLTO links run unchanged, with no caching by module: {reason}"))
            }
            Declined::Link(reason) => {
                Some(format!("{name} is linked unchanged, with no caching by module: {reason}"))
            }
        };
        Staging::Run { kind: Kind::LINK, command, note, consulted: Vec::new() }
    }
}

impl Link {
    fn advance(&self, phase: Phase, copies: &Arc<Copies>) -> Staged<Next> {
        let layout = self.layout.clone();
        let (stage, phase) = match phase {
            Phase::Driver => {
                let copies = copies.clone();
                let (stage, result) = self.step(
                    Kind::LTO_UNPACK,
                    "Unpacking the inputs of",
                    layout::INDEX_ARGUMENTS,
                    move || {
                        let DriverOutput { version, linker, arguments, warnings } =
                            DriverOutput::parse(&read(&layout, layout::DRIVER_OUTPUT)?)?;
                        let line = LinkerLine::parse(arguments)?;
                        let unpacked = unpack(&line, &layout, &copies)?;
                        Ok((Known { linker, version, line, unpacked }, warnings))
                    },
                );
                (stage, Phase::Unpack(result))
            }
            Phase::Unpack(result) => {
                let known = receive(&result)?;
                (self.thin_link(&known.linker), Phase::Index(known))
            }
            Phase::Index(known) => {
                let (parent, clang) = (self.parent, self.shell.clang.clone());
                let (stage, result) =
                    self.step(Kind::LTO_PLAN, "Planning", layout::PLAN, move || {
                        let mut plan = Plan::read(&known.unpacked, &layout, known.version)?;
                        let libraries: Vec<_> =
                            loaded_libraries(&read(&layout, layout::LIBRARIES)?).collect();
                        let mut backends =
                            Backends::new(parent, &layout, &known.line, &clang, &libraries);
                        let stages = plan
                            .backends
                            .iter()
                            .flat_map(|backend| backends.stages(backend))
                            .collect();
                        let warnings = std::mem::take(&mut plan.warnings);
                        Ok(((known, plan, stages), warnings))
                    });
                (stage, Phase::Plan(result))
            }
            Phase::Plan(result) => {
                let (known, plan, stages) = receive(&result)?;
                return Ok(Next::Await(stages, Box::new(Phase::Backends(known, plan))));
            }
            Phase::Backends(known, plan) => {
                let (stage, result) = self.step(
                    Kind::LTO_GATHER,
                    "Gathering the objects of",
                    layout::LINK_ARGUMENTS,
                    move || {
                        gather(&known.line, &known.unpacked, &plan, &layout)
                            .map(|()| (known.linker, String::new()))
                    },
                );
                (stage, Phase::Gather(result))
            }
            Phase::Gather(result) => return receive(&result).map(Next::Link),
        };
        Ok(Next::Await(vec![stage], Box::new(phase)))
    }

    /// Runs the steps before the link, then asks Clang what it would run and what it is made of.
    fn ask_driver(&self) -> NewStage {
        let ShellLine { before, driver, arguments, clang, .. } = &self.shell;
        let [output, libraries] =
            [layout::DRIVER_OUTPUT, layout::LIBRARIES].map(|name| quote(self.layout.file(name)));
        let line = bstr::concat([
            &before[..],
            b"{ ",
            driver,
            b" -### ",
            arguments,
            b" 2>",
            &output,
            b"; LD_TRACE_LOADED_OBJECTS=1 ",
            &quote(clang),
            b" >",
            &libraries,
            b" 2>/dev/null; true; }",
        ]);
        self.stage(
            Kind::LTO_DRIVER,
            "Preparing to link",
            layout::DRIVER_OUTPUT,
            Work::Opaque(Command::Shell(line)),
        )
    }

    /// A failure only removes the list of modules, so that the unchanged link can report it.
    fn thin_link(&self, linker: &Path) -> NewStage {
        let [trace, errors, modules] =
            [layout::INDEX_TRACE, layout::INDEX_ERRORS, layout::INDEX_MODULES]
                .map(|name| quote(self.layout.file(name)));
        // lld writes no list when it loads no bitcode.
        let line = bstr::concat([
            b": >",
            &modules[..],
            b" && ",
            &self.run_linker(linker, layout::INDEX_ARGUMENTS),
            b" >",
            &trace,
            b" 2>",
            &errors,
            b" || rm -f ",
            &modules,
        ]);
        self.stage(
            Kind::LTO_INDEX,
            "Indexing",
            layout::INDEX_MODULES,
            Work::Opaque(Command::Shell(line)),
        )
    }

    fn run_linker(&self, linker: &Path, arguments: &str) -> Vec<u8> {
        [quote(linker), b" @".to_vec(), quote(self.layout.file(arguments))].concat()
    }

    /// `work` returns its result and any warnings. The stage succeeds even if `work` declines.
    fn step<T: Send + 'static>(
        &self,
        kind: Kind,
        verb: &str,
        output: &str,
        work: impl FnOnce() -> Staged<(T, String)> + Send + 'static,
    ) -> (NewStage, Receiver<Staged<T>>) {
        let (sender, receiver) = channel();
        let step = Step::new(move || {
            let (result, warnings) = work().map_or_else(
                |declined| (Err(declined), String::new()),
                |(value, warnings)| (Ok(value), warnings),
            );
            sender.send(result).map(|()| warnings).map_err(|_| "the link was abandoned".to_owned())
        });
        (self.stage(kind, verb, output, Work::Step(step)), receiver)
    }

    fn stage(&self, kind: Kind, verb: &str, output: &str, work: Work) -> NewStage {
        let stage = Stage {
            kind,
            parent: self.parent,
            description: format!("{verb} {}", self.name.as_bstr()),
            estimate_ms: 50,
            work,
        };
        NewStage { stage, output: self.layout.file(output), follows: false }
    }
}

fn receive<T>(result: &Receiver<Staged<T>>) -> Staged<T> {
    result
        .try_recv()
        .unwrap_or_else(|_| Err(Declined::Link("one of its stages gave no result".into())))
}

fn read(layout: &Layout, name: &str) -> Staged<Vec<u8>> {
    let file = layout.file(name);
    std::fs::read(&file).about(&file)
}
