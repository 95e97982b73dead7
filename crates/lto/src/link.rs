//! The stages of one link, in order. Each function here adds some, and says what follows them.

use crate::declined::Staged;
use crate::driver_output::DriverOutput;
use crate::files::{read, update};
use crate::link_state::{Link, NewStage};
use crate::linker_line::{self, Arguments, Linker};
use crate::merge::{self, Group};
use crate::part::Part;
use crate::shell_line::ShellLine;
use crate::unpack::unpack;
use crate::{backend, gather, imports, kind, layout, mach_o, plan, repeats, stale, thin_link};
use foldhash::HashSet;
use hone_base::shell::quote;
use hone_base::{Command, path};
use hone_graph::{Function, Kind, Work};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::mpsc::channel;

/// Enough to keep any machine busy, and few enough to cost little in a link of any size.
const MAX_IMPORT_STEPS: usize = 512;

/// What passes from each step to the next.
struct Progress {
    parts: Vec<Part>,
    later_commands: Vec<Arguments>,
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
        let stage = self.own_stage(kind::DRIVER, "Preparing to link", output, shell(line));
        Next::Await(vec![stage], Box::new(|link| Ok(link.unpack())))
    }

    fn unpack(self: &Arc<Self>) -> Next {
        let work = |link: &Link, warnings: &mut String| {
            let DriverOutput { version, links, mut later_commands, warnings: of_driver } =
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
            *warnings = of_driver;
            Ok((Progress { parts, later_commands }, groups, stages))
        };
        self.step(kind::UNPACK, "Unpacking the inputs of", "unpack", work, |link, unpacked| {
            let (progress, groups, stages) = unpacked;
            match stages.is_empty() {
                true => link.index(progress),
                false => Next::Await(stages, Box::new(|link| Ok(link.adopt(progress, groups)))),
            }
        })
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
            linker_line::parse(linker, self.consulted.expand(arguments), &self.consulted)?;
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
        self.step(kind::UNPACK, "Unpacking the merged modules of", "adopt", work, Self::index)
    }

    /// Runs the thin link. If it fails, the stage only removes the list of modules, so that the
    /// unchanged link reports the error.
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
            let output = part.layout.file(layout::INDEX_MODULES);
            self.own_stage(kind::INDEX, "Indexing", output, shell(line))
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
        Some(backend::clang(self, arguments.collect()).shell_line())
    }

    fn read_plans(self: &Arc<Self>, mut progress: Progress) -> Next {
        let work = move |_: &Link, warnings: &mut String| {
            for part in &mut progress.parts {
                part.plan = plan::read(part)?;
                part.imports = imports::read(part)?;
                warnings.push_str(&part.plan.warnings);
            }
            Ok(progress)
        };
        self.step(kind::PLAN, "Reading the thin link of", "loaded", work, Self::read_exports)
    }

    /// Fingerprints the changed modules in parallel, which planning would do on one thread.
    fn read_exports(self: &Arc<Self>, progress: Progress) -> Next {
        let mut stages = Vec::new();
        for part in progress.parts.iter().filter(|part| backend::goes_by_fingerprints(self, part)) {
            let objects = &part.unpacked.objects;
            let modules = part.plan.thin.iter().filter_map(|&it| Some((it, objects[it].module()?)));
            let unread: Vec<_> = modules.filter(|(_, module)| module.claim_reading()).collect();
            for batch in unread.chunks(unread.len().div_ceil(MAX_IMPORT_STEPS).max(1)) {
                let modules: Vec<_> = batch
                    .iter()
                    .map(|&(it, module)| (module.clone(), part.imports.wanted[it].clone()))
                    .collect();
                let output = part.layout.named_after(layout::NATIVE, &batch[0].1.file, "offers");
                let step = Function::new(move |_| {
                    modules.iter().for_each(|(module, wanted)| _ = module.exports(wanted));
                    Ok(String::new())
                });
                let description =
                    format!("Reading what others import from {}", objects[batch[0].0].name);
                let stage = self.stage(kind::IMPORT, description, 10, Work::Function(step));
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
        self.step(kind::PLAN, "Planning", layout::PLAN, work, |_, (progress, stages)| {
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
            let warnings: String = parts.iter().map(|part| &part.plan.warnings[..]).collect();
            line = repeats::left_out(line, &warnings, &link.layout.file(layout::LINK_ERRORS));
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
        self.step(kind::GATHER, verb, layout::LINK_ARGUMENTS, work, |_, (line, dropped)| {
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

    /// Runs `work` on a worker thread, and passes its result to `then`. The stage succeeds even if
    /// `work` declines, since the link then runs unchanged. It prints the warnings of `work`.
    fn step<T: Send + 'static>(
        self: &Arc<Self>,
        kind: Kind,
        verb: &str,
        output: &str,
        work: impl FnOnce(&Link, &mut String) -> Staged<T> + Send + 'static,
        then: fn(&Arc<Link>, T) -> Next,
    ) -> Next {
        let ((sender, receiver), link) = (channel(), self.clone());
        let step = Function::new(move |_| {
            let mut warnings = String::new();
            let result = work(&link, &mut warnings);
            let warnings = if result.is_ok() { warnings } else { String::new() };
            sender.send(result).map(|()| warnings).map_err(|_| "the link was abandoned".to_owned())
        });
        let stage = self.own_stage(kind, verb, self.layout.file(output), Work::Function(step));
        let lost = || crate::declined::decline("one of its stages gave no result");
        let go_on =
            move |link: &Arc<Link>| Ok(then(link, receiver.try_recv().unwrap_or_else(|_| lost())?));
        Next::Await(vec![stage], Box::new(go_on))
    }

    fn own_stage(&self, kind: Kind, verb: &str, output: PathBuf, work: Work) -> NewStage {
        NewStage::new(self.stage(kind, format!("{verb} {}", self.name), 50, work), output)
    }
}

fn shell(line: Vec<u8>) -> Work {
    Work::opaque(Command::shell(line))
}
