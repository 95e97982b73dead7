//! The stages of one link, in order. Each function here adds some, and says what follows them.

use crate::consulted::Consulted;
use crate::declined::Staged;
use crate::driver_output::DriverOutput;
use crate::files::{read, update};
use crate::imports::Imports;
use crate::layout::{self, Layout};
use crate::linker_line::{Arguments, Linker, LinkerLine};
use crate::merge::{self, Group};
use crate::modules::Modules;
use crate::plan::{self, Plan};
use crate::shell_line::ShellLine;
use crate::stale::{self, Used};
use crate::thin_link::{self, Names};
use crate::unpack::{Unpacked, unpack};
use crate::{Options, backend, gather, mach_o, repeats};
use bstr::BString;
use foldhash::HashSet;
use hone_cc::shell::quote;
use hone_graph::{ActionId, Command, Digest, Kind, Stage, Step, Work, path};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::mpsc::channel;

/// Enough to keep any machine busy, and few enough to cost little in a link of any size.
const MOST_IMPORT_STEPS: usize = 512;

pub struct Link {
    pub parent: ActionId,
    pub name: BString,
    pub layout: Layout,
    pub shell: ShellLine,
    pub options: Arc<Options>,
    pub modules: Arc<Modules>,
    pub consulted: Consulted,
    pub used: Used,
}

/// One run of the linker. A universal output has one for each architecture.
pub struct Part {
    pub linker: PathBuf,
    /// Clang's.
    pub version: u32,
    pub layout: Layout,
    pub line: LinkerLine,
    pub unpacked: Unpacked,
    pub names: Names,
    pub plan: Plan,
    pub imports: Imports,
}

/// What passes from each step to the next.
struct Progress {
    parts: Vec<Part>,
    later_commands: Vec<Arguments>,
}

pub struct NewStage {
    pub stage: Stage,
    pub outputs: Vec<PathBuf>,
    /// The outputs of stages that it waits for.
    pub inputs: Vec<PathBuf>,
    /// Equal for stages that, given the same tools, do the same work.
    pub key: Option<Digest>,
}

impl NewStage {
    pub fn new(stage: Stage, output: PathBuf) -> Self {
        Self { stage, outputs: vec![output], inputs: Vec::new(), key: None }
    }
}

pub type Then = Box<dyn FnOnce(&Arc<Link>) -> Staged<Next> + Send>;

pub enum Next {
    Await(Vec<NewStage>, Then),
    /// The native link, and the shared files that the link no longer uses.
    Run(Vec<u8>, HashSet<stale::Id>),
}

impl Link {
    /// Runs the steps before the link, then asks Clang what it would run and what it is made of.
    pub fn ask_driver(&self) -> Next {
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
        let output = self.layout.file(layout::DRIVER_OUTPUT);
        let stage = self.own_stage(Kind::LTO_DRIVER, "Preparing to link", output, shell(line));
        Next::Await(vec![stage], Box::new(|link| Ok(link.unpack())))
    }

    fn unpack(self: &Arc<Self>) -> Next {
        let work = |link: &Link, said: &mut String| {
            let DriverOutput { version, links, mut later_commands, warnings } =
                DriverOutput::parse(&read(&link.layout.file(layout::DRIVER_OUTPUT))?)?;
            let (is_universal, mut parts, mut groups, mut stages) =
                (links.len() > 1, Vec::new(), Vec::new(), Vec::new());
            for (linker, arguments) in links {
                let mut part =
                    link.part(linker, arguments, version, is_universal, &mut later_commands)?;
                let own =
                    if link.options.merges_modules { merge::groups(&part) } else { Vec::new() };
                if own.is_empty() {
                    part.names = thin_link::write(link, &part)?;
                } else {
                    stages.extend(merge::stages(link, &part, &own)?);
                }
                groups.push(own);
                parts.push(part);
            }
            *said = warnings;
            Ok((Progress { parts, later_commands }, groups, stages))
        };
        self.step(
            Kind::LTO_UNPACK,
            "Unpacking the inputs of",
            "unpack",
            work,
            |link, (progress, groups, stages)| match stages.is_empty() {
                true => link.index(progress),
                false => Next::Await(stages, Box::new(|link| Ok(link.adopt(progress, groups)))),
            },
        )
    }

    fn part(
        &self,
        linker: Linker,
        mut arguments: Arguments,
        version: u32,
        is_universal: bool,
        later_commands: &mut [Arguments],
    ) -> Staged<Part> {
        let program = path::from_bytes(&arguments.remove(0)).to_owned();
        let mut line =
            LinkerLine::parse(linker, self.consulted.expand(arguments), &self.consulted)?;
        if linker == Linker::MachO && !mach_o::is_staged(&line.apple.architecture) {
            return Err(plan::unsupported(&line.apple.architecture));
        }
        let mut layout = self.layout.clone();
        if is_universal {
            // The driver chose a temporary file at random.
            layout = layout.within(&line.apple.architecture);
            let name = path::from_bytes(path::split(&line.output).1);
            let own = path::to_bytes(&layout.file("").join(name)).to_vec();
            let words = later_commands.iter_mut().flatten();
            words.filter(|word| **word == line.output).for_each(|word| word.clone_from(&own));
            line.output = own;
        }
        let unpacked = unpack(self, &line, &layout, version)?;
        let (names, plan, imports) = Default::default();
        Ok(Part { linker: program, version, layout, line, unpacked, names, plan, imports })
    }

    fn adopt(self: &Arc<Self>, mut progress: Progress, groups: Vec<Vec<Group>>) -> Next {
        let work = move |link: &Link, _: &mut String| {
            for (part, groups) in progress.parts.iter_mut().zip(groups) {
                merge::adopt(link, part, &groups)?;
                part.names = thin_link::write(link, part)?;
            }
            Ok(progress)
        };
        self.step(Kind::LTO_UNPACK, "Unpacking the merged modules of", "adopt", work, Self::index)
    }

    /// A failure only removes the list of modules, so that the unchanged link can report it.
    fn index(self: &Arc<Self>, progress: Progress) -> Next {
        let stage = |part: &Part| {
            let [trace, errors, modules] =
                [layout::INDEX_TRACE, layout::INDEX_ERRORS, layout::INDEX_MODULES]
                    .map(|name| quote(part.layout.file(name)));
            let probe =
                self.probe(part).map(|line| bstr::concat([&line[..], b" 2>", &errors, b" && "]));
            // The linker writes no list when it loads no bitcode.
            let line = bstr::concat([
                b": >",
                &modules[..],
                b" && ",
                &probe.unwrap_or_default(),
                &part.run_linker(layout::INDEX_ARGUMENTS),
                b" >",
                &trace,
                b" 2>",
                &errors,
                b" || rm -f ",
                &modules,
            ]);
            self.own_stage(
                Kind::LTO_INDEX,
                "Indexing",
                part.layout.file(layout::INDEX_MODULES),
                shell(line),
            )
        };
        let stages = progress.parts.iter().map(stage).collect();
        Next::Await(stages, Box::new(|link| Ok(link.read_plans(progress))))
    }

    /// A command that fails unless Clang takes the options that the linker was given for its backends.
    fn probe(&self, part: &Part) -> Option<Vec<u8>> {
        let code = Some(&part.line.code).filter(|code| code.needs_probe)?;
        let module = part.unpacked.objects.iter().find_map(|object| object.module())?;
        let start = ["-cc1", "-triple", &module.facts.triple].into_iter();
        let flags = start.chain(code.flags.iter().map(String::as_str));
        let arguments = flags.chain(["-fsyntax-only", "-x", "c", "/dev/null"]).map(Into::into);
        Some(backend::shell_line(&backend::clang(self, arguments.collect())))
    }

    fn read_plans(self: &Arc<Self>, mut progress: Progress) -> Next {
        let work = move |_: &Link, said: &mut String| {
            for part in &mut progress.parts {
                part.plan = Plan::read(part)?;
                part.imports = Imports::read(part)?;
                said.push_str(&part.plan.warnings);
            }
            Ok(progress)
        };
        self.step(Kind::LTO_PLAN, "Reading the thin link of", "loaded", work, Self::read_offers)
    }

    /// Fingerprints the modules that have changed, side by side. Planning would do it otherwise.
    fn read_offers(self: &Arc<Self>, progress: Progress) -> Next {
        let mut stages = Vec::new();
        for part in progress.parts.iter().filter(|part| backend::goes_by_fingerprints(self, part)) {
            let objects = &part.unpacked.objects;
            let modules = part.plan.thin.iter().filter_map(|&it| Some((it, objects[it].module()?)));
            let unread: Vec<_> = modules.filter(|(_, module)| module.claim_reading()).collect();
            for batch in unread.chunks(unread.len().div_ceil(MOST_IMPORT_STEPS).max(1)) {
                let modules: Vec<_> = batch
                    .iter()
                    .map(|&(it, module)| (module.clone(), part.imports.wanted[it].clone()))
                    .collect();
                let output = part.layout.named_after(layout::NATIVE, &batch[0].1.file, "offers");
                let step = Step::new(move || {
                    modules.iter().for_each(|(module, wanted)| _ = module.offers(wanted));
                    Ok(String::new())
                });
                let description =
                    format!("Reading what others import from {}", objects[batch[0].0].name);
                let stage = self.stage(Kind::LTO_IMPORT, description, 10, Work::Step(step));
                stages.push(NewStage::new(stage, output));
            }
        }
        Next::Await(stages, Box::new(|link| Ok(link.generate(progress))))
    }

    fn generate(self: &Arc<Self>, progress: Progress) -> Next {
        let work = move |link: &Link, _: &mut String| {
            let mut stages = Vec::new();
            progress.parts.iter().try_for_each(|part| backend::stages(link, part, &mut stages))?;
            Ok((progress, stages))
        };
        self.step(Kind::LTO_PLAN, "Planning", layout::PLAN, work, |_, (progress, stages)| {
            Next::Await(stages, Box::new(|link| Ok(link.gather(progress))))
        })
    }

    fn gather(self: &Arc<Self>, Progress { parts, later_commands }: Progress) -> Next {
        let work = move |link: &Link, _: &mut String| {
            parts.iter().try_for_each(|part| gather::gather(link, part))?;
            let later = later_commands.iter().map(|words| {
                bstr::join(" ", words.iter().map(|word| quote(path::from_bytes(word))))
            });
            let links = parts.iter().map(|part| part.run_linker(layout::LINK_ARGUMENTS));
            let mut line = bstr::join(" && ", links.chain(later));
            let said: String = parts.iter().map(|part| &part.plan.warnings[..]).collect();
            line = repeats::left_out(line, &said, &link.layout.file(layout::LINK_ERRORS));
            // The driver removes what a linker leaves when it fails.
            if let [part] = &parts[..] {
                let output = quote(path::from_bytes(&part.line.output));
                let removal =
                    [b" || { [ ! -f ", &output[..], b" ] || rm -f ", &output, b"; false; }"];
                line.extend(removal.concat());
            }
            link.write_replay(&parts, &line)?;
            Ok((line, link.used.record(&link.layout, parts.iter().map(|part| &part.layout))?))
        };
        let verb = "Gathering the objects of";
        self.step(Kind::LTO_GATHER, verb, layout::LINK_ARGUMENTS, work, |_, (line, dropped)| {
            Next::Run(line, dropped)
        })
    }

    fn write_replay(&self, parts: &[Part], link: &[u8]) -> Staged<()> {
        let mut lines = vec![
            b"# Runs this link's commands again, from the directory of the build.\nset -e".to_vec(),
        ];
        for part in parts {
            lines.push([&part.run_linker(layout::INDEX_ARGUMENTS)[..], b" >/dev/null"].concat());
            lines
                .push([b"sh -e ", &quote(part.layout.file(layout::BACKEND_COMMANDS))[..]].concat());
        }
        lines.push([link, b"\n"].concat());
        update(&self.layout.file(layout::REPLAY), &bstr::join("\n", lines)).map(drop)
    }

    /// Clang and its libraries.
    pub fn tools(&self) -> Staged<Vec<PathBuf>> {
        let libraries = read(&self.layout.file(layout::LIBRARIES))?;
        let files: Vec<_> =
            hone_cc::loaded_libraries(&libraries).chain([self.shell.clang.clone()]).collect();
        files.iter().for_each(|file| _ = self.consulted.note(file));
        Ok(files)
    }

    pub fn stage(&self, kind: Kind, description: String, estimate_ms: u32, work: Work) -> Stage {
        Stage { kind, parent: self.parent, description, estimate_ms, work, change: None }
    }

    /// Does `work` on a worker thread, and then goes on with its result. The stage succeeds even if
    /// `work` declines, and prints the warnings that it leaves.
    fn step<T: Send + 'static>(
        self: &Arc<Self>,
        kind: Kind,
        verb: &str,
        output: &str,
        work: impl FnOnce(&Link, &mut String) -> Staged<T> + Send + 'static,
        then: fn(&Arc<Link>, T) -> Next,
    ) -> Next {
        let ((sender, receiver), link) = (channel(), self.clone());
        let step = Step::new(move || {
            let mut said = String::new();
            let result = work(&link, &mut said);
            let said = if result.is_ok() { said } else { String::new() };
            sender.send(result).map(|()| said).map_err(|_| "the link was abandoned".to_owned())
        });
        let stage = self.own_stage(kind, verb, self.layout.file(output), Work::Step(step));
        let lost = || crate::declined::decline("one of its stages gave no result");
        let go_on =
            move |link: &Arc<Link>| Ok(then(link, receiver.try_recv().unwrap_or_else(|_| lost())?));
        Next::Await(vec![stage], Box::new(go_on))
    }

    fn own_stage(&self, kind: Kind, verb: &str, output: PathBuf, work: Work) -> NewStage {
        NewStage::new(self.stage(kind, format!("{verb} {}", self.name), 50, work), output)
    }
}

impl Part {
    fn run_linker(&self, arguments: &str) -> Vec<u8> {
        [quote(&self.linker), b" @".to_vec(), quote(self.layout.file(arguments))].concat()
    }
}

fn shell(line: Vec<u8>) -> Work {
    Work::Opaque(Command::Shell(line))
}
