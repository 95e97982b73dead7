//! The stages that make one module's object.
//!
//! They run `clang -cc1`, which unlike the driver reads no configuration file or variable, with
//! the settings that the linker gives its own backends.

use crate::bitcode::Exports;
use crate::consulted::Consulted;
use crate::declined::{About, Staged, decline};
use crate::keys::{self, Backend, Keying};
use crate::link_state::{Link, NewStage};
use crate::linker_line::Linker;
use crate::modules::{FORMAT, Module};
use crate::part::Part;
use crate::{changes, layout, plan};
use bstr::{BString, ByteSlice};
use foldhash::HashMap;
use hone_base::{Command, CommandLine, Digest, KeyBuilder, path, publish};
use hone_graph::{Change, Declared, InputSet, InputSets, Shortcut, Work};
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// The endings that `-save-temps` adds to the name of the output.
const IMPORTED: &str = ".3.import.bc";
const UNWANTED: [&str; 7] = [
    "",
    ".resolution.txt",
    ".0.preopt.bc",
    ".1.promote.bc",
    ".2.internalize.bc",
    ".4.opt.bc",
    ".5.precodegen.bc",
];

const BITCODE_BYTES_PER_MS: usize = 200;
const START_UP_MS: u32 = 40;

/// Where a module's backend leaves its object.
pub fn object(part: &Part, module: &Module) -> PathBuf {
    part.layout.named_after(layout::NATIVE, &module.file, "o")
}

/// With split DWARF: the `.dwo` file that the backend writes, and where debuggers look for it.
pub fn split_debug_files(part: &Part, module: &Module) -> Option<[PathBuf; 2]> {
    let own = part.layout.named_after(layout::NATIVE, &module.file, "dwo");
    let sought = part.line.code.split_debug_directory.as_ref()?.join(own.file_name()?);
    Some([own, sought])
}

/// Whether fingerprints cover everything that this link's backends import.
pub fn goes_by_fingerprints(link: &Link, part: &Part) -> bool {
    let mut flags = part.line.code.flags.iter().chain(&link.options.backend_flags);
    Exports::knows_release(part.version) && !flags.any(|flag| flag.contains("import"))
}

/// Adds the stages of all the part's modules, and writes down the plan and their commands.
pub fn stages(link: &Link, part: &Part, stages: &mut Vec<NewStage>) -> Staged<()> {
    let backends = Backends::new(link, part)?;
    let code = &part.line.code;
    // A sample profile is matched against the index after importing.
    let is_simple = code.sample_profile.is_none()
        && code.split_debug_directory.is_none()
        && backends.levels[0] == backends.levels[1];
    let otherwise = if is_simple { Keying::ImportedModule } else { Keying::WholeModules };
    let best =
        if goes_by_fingerprints(link, part) { Keying::ImportedDefinitions } else { otherwise };
    let planned = keys::backends(part, best, otherwise)?;
    plan::describe(part, &planned)?;

    let mut script = Vec::new();
    for (backend, change) in
        planned.iter().zip(changes::since_last_plan(part, backends.identity, &planned))
    {
        let (first, last) = backends.programs(backend);
        let line = bstr::join(" && ", first.iter().chain([&last]).map(Command::shell_line));
        script.extend(line.iter().chain(b"\n"));
        backends.add(backend, first, last, line, change, stages);
    }
    let file = part.layout.file(layout::BACKEND_COMMANDS);
    publish(&file, &script).about(&file)
}

/// Runs Clang with only the variables that tune its allocator and find its libraries. The libraries
/// are declared inputs, so the result does not depend on the environment.
pub fn clang(link: &Link, arguments: Vec<OsString>) -> Command {
    let libraries = link
        .environment
        .os_str("LD_LIBRARY_PATH")
        .map(|value| ("LD_LIBRARY_PATH".into(), value.into()));
    let environment =
        [("GLIBC_TUNABLES".into(), hone_cc::CLANG_TUNABLES.into())].into_iter().chain(libraries);
    let line = CommandLine::Program(link.shell.clang.clone(), arguments);
    Command { variables: environment.collect(), is_isolated: true, ..Command::new(line) }
}

struct Backends<'a> {
    link: &'a Link,
    part: &'a Part,
    /// For optimising, and for selecting instructions.
    levels: [u8; 2],
    flags: Vec<String>,
    /// Flags that name profiles. They are no part of `identity`, since only a profile's content
    /// counts.
    profile_flags: Vec<OsString>,
    /// A digest of `levels`, `flags`, and the way in which profiles are used.
    identity: Digest,
    /// Clang, its libraries, the profiles, and any file that a flag names.
    tools: InputSet,
    /// The names of the part's objects.
    names: Arc<[BString]>,
    /// The files in `tools` other than Clang and its libraries.
    data: Arc<[PathBuf]>,
    /// The files of the part's modules, by object.
    modules: Arc<HashMap<usize, PathBuf>>,
}

impl<'a> Backends<'a> {
    fn new(link: &'a Link, part: &'a Part) -> Staged<Self> {
        let (linker, code) = (part.line.linker, &part.line.code);
        let mut levels = match linker {
            Linker::Gnu => [code.level; 2],
            _ => [code.level, code.code_level.unwrap_or(code.level.max(2))],
        };
        let mut extra = link.options.backend_flags.clone();
        extra.retain(|flag| match flag.as_bytes() {
            &[b'-', b'O', digit @ b'0'..=b'3'] => {
                levels = [digit - b'0'; 2];
                false
            }
            _ => true,
        });
        let mut modules =
            part.plan.thin.iter().filter_map(|&it| part.unpacked.objects[it].module());
        // Clang would run twice, and the second run ignores a module's code model.
        if levels[0] != levels[1] && modules.any(|module| module.facts.names_code_model) {
            return decline(
                "it has a code model of its own, and generates code at another level than it optimises",
            );
        }
        let mut flags = linker_flags(part, levels[0]);
        flags.extend(code.flags.iter().cloned().chain(extra));

        let mut files = link.tools()?;
        let (clang_files, mut profile_flags) = (files.len(), Vec::new());
        let mut profile = |flag: &str, file: &Path| {
            link.consulted.note(file);
            files.push(file.to_owned());
            profile_flags.push(joined(flag, file));
        };
        if let Some(file) = &code.sample_profile {
            profile("-fprofile-sample-use=", file);
            // With a sample profile, the linker's backends ignore any other profile.
        } else if code.instruments {
            flags.push("-fprofile-instrument=csllvm".into());
            let output = code.context_profile.as_ref().map(|file| file.display());
            flags.extend(output.map(|file| format!("-fprofile-instrument-path={file}")));
        } else if let Some(file) = &code.context_profile {
            // Any profile adds a pass to the linker's backends, though they read only context-sensitive counts.
            if !is_context_sensitive(&link.consulted, file)? && part.version < 22 {
                return decline(
                    "Clang before 22 gives its backends no profile but a context-sensitive one",
                );
            }
            profile("-fprofile-instrument-use-path=", file);
            // Before release 22, Clang read the kind of profile from the file.
            flags.extend((part.version >= 22).then(|| "-fprofile-instrument-use=csllvm".into()));
        }
        let named = code.flags.iter().chain(&link.options.backend_flags).filter_map(|flag| {
            let value = flag.rsplit_once('=').map(|(_, value)| value);
            Some(Path::new(value.or((!flag.starts_with('-')).then_some(flag))?))
        });
        files.extend(
            named.filter(|file| !file.is_dir() && link.consulted.exists(file)).map(Into::into),
        );

        let identity = KeyBuilder::new("thinlto backend").with(FORMAT.to_le_bytes()).with(levels);
        let identity =
            identity.with([code.sample_profile.is_some().into(), profile_flags.len() as u8]);
        let identity = flags.iter().fold(identity, KeyBuilder::with).finish();
        let names = part.unpacked.objects.iter().map(|object| object.name.clone()).collect();
        Ok(Self {
            link,
            part,
            levels,
            flags,
            profile_flags,
            identity,
            tools: set_of(&files, None),
            names,
            data: files[clang_files..].into(),
            modules: Arc::new(part.names.modules.clone()),
        })
    }

    /// Clang has one level for both halves of a backend, so where they differ it is run twice.
    fn programs(&self, backend: &Backend) -> (Option<Command>, Command) {
        let (object, [first, second]) = (object(self.part, &backend.module), self.level_flags());
        let mut emit: Vec<OsString> = vec![second.clone(), "-emit-obj".into()];
        if let Some([own, sought]) = split_debug_files(self.part, &backend.module) {
            emit.extend(["-split-dwarf-file".into(), sought.into()]);
            emit.extend(["-split-dwarf-output".into(), own.into()]);
        }
        if first == second {
            return (None, self.importing(backend, &emit, &object));
        }
        let optimised = object.with_extension("bc");
        let optimise = [first, "-emit-llvm-bc".into(), "-emit-llvm-uselists".into()];
        emit.push("-disable-llvm-passes".into());
        let generate = self.program(&backend.module, &emit, &optimised, &object);
        (Some(self.importing(backend, &optimise, &optimised)), generate)
    }

    fn add(
        &self,
        backend: &Backend,
        first: Option<Command>,
        last: Command,
        line: Vec<u8>,
        change: Change,
        stages: &mut Vec<NewStage>,
    ) {
        let module = &backend.module;
        let name = &self.part.unpacked.objects[backend.object].name;
        let debug_files = split_debug_files(self.part, module);
        let mut outputs = vec![object(self.part, module)];
        outputs.extend(debug_files.iter().map(|[own, _]| own.clone()));
        let identity = |stage: &str, key: &[u8]| {
            let sought = debug_files.as_ref().map_or(&[][..], |[_, sought]| path::to_bytes(sought));
            KeyBuilder::new(stage).with(self.identity).with(sought).with(key).finish()
        };
        let (mut inputs, mut key) = (Vec::new(), None);
        let work = match backend.keying {
            Keying::Never => Work::opaque(Command::shell(line)),
            Keying::ImportedModule => {
                let import = self.import(backend, identity("import", &backend.key.0));
                inputs = import.outputs.clone();
                stages.push(import);
                let identity = identity("after import", &backend.index_flags.to_le_bytes());
                let declared = Declared::new(identity, set_of(&inputs, Some(&self.tools)));
                Declared { reads: Some(self.reads(backend)), ..declared }.into_work(last)
            }
            keying => {
                let stage = if keying == Keying::WholeModules { "whole" } else { "definitions" };
                let identity = *key.insert(identity(stage, &backend.key.0));
                let temporary_files =
                    first.iter().map(|_| outputs[0].with_extension("bc")).collect();
                Declared { first, temporary_files, ..self.declared(backend, identity) }
                    .into_work(last)
            }
        };
        let estimate_ms = START_UP_MS + (module.facts.size / BITCODE_BYTES_PER_MS) as u32;
        let description = format!("Generating code for {name}");
        let mut stage = self.link.stage(crate::kind::CODEGEN, description, estimate_ms, work);
        stage.change = Some(Box::new(change));
        stages.push(NewStage { stage, outputs, inputs, key });
    }

    /// Code generation starts from the original files again, so that an object is the same however
    /// it came to be made. The imported module serves only as its key.
    fn import(&self, backend: &Backend, identity: Digest) -> NewStage {
        let object = object(self.part, &backend.module);
        let temporary = |ending: &str| object.with_extension(format!("stage{ending}"));
        let (scratch, [level, _]) = (temporary(""), self.level_flags());
        let saving = |level: OsString, emit: &str| {
            self.importing(backend, &[level, emit.into(), "-save-temps=obj".into()], &scratch)
        };
        let shortcut = Shortcut {
            subject: set_of(std::slice::from_ref(&backend.module.file), Some(&self.tools)),
            command: saving(level, "-emit-obj"),
            leaves: scratch.clone(),
        };
        let declared = Declared {
            temporary_files: UNWANTED.map(temporary).to_vec(),
            shortcut: Some(shortcut),
            ..self.declared(backend, identity)
        };
        let description =
            format!("Importing into {}", self.part.unpacked.objects[backend.object].name);
        let work = declared.into_work(saving("-O0".into(), "-emit-llvm-only"));
        let stage = self.link.stage(crate::kind::IMPORT, description, START_UP_MS, work);
        NewStage::new(stage, temporary(IMPORTED))
    }

    /// Clang does not say which import it could not read, so a failure lists all of them.
    fn declared(&self, backend: &Backend, identity: Digest) -> Declared {
        let (names, imports) = (self.names.clone(), backend.imports.clone());
        let suspects = move || {
            let names = bstr::join(", ", imports.iter().map(|&import| &names[import as usize]));
            format!(
                "hone: one of the modules that it imports from may be damaged: {}\n",
                names.as_bstr()
            )
        };
        let mut declared = Declared::new(identity, self.tools.clone());
        declared.suspects = (!backend.imports.is_empty()).then(|| Box::new(suspects) as _);
        Declared { reads: Some(self.reads(backend)), ..declared }
    }

    fn reads(&self, backend: &Backend) -> Box<dyn Fn() -> Vec<PathBuf> + Send + Sync> {
        let (modules, data) = (self.modules.clone(), self.data.clone());
        let (own, imports) = (backend.object, backend.imports.clone());
        let index = backend.index.clone();
        Box::new(move || {
            let objects = imports.iter().map(|&import| import as usize).chain([own]);
            let modules = objects.filter_map(|object| modules.get(&object));
            modules.chain(&*data).chain([&index]).cloned().collect()
        })
    }

    fn level_flags(&self) -> [OsString; 2] {
        self.levels.map(|level| format!("-O{level}").into())
    }

    fn importing(&self, backend: &Backend, mode: &[OsString], output: &Path) -> Command {
        let input = &self.part.names.modules[&backend.object];
        let index = joined("-fthinlto-index=", &backend.index);
        let mode = [mode, &self.profile_flags, &[index]].concat();
        self.program(&backend.module, &mode, input, output)
    }

    /// The triple is the module's own, and carries the deployment target that it was compiled for.
    fn program(&self, module: &Module, mode: &[OsString], input: &Path, output: &Path) -> Command {
        let start = ["-cc1", "-triple", &module.facts.triple].map(OsString::from);
        let end = ["-o".into(), output.into(), "-x".into(), "ir".into(), input.into()];
        let flags = self.flags.iter().map(OsString::from);
        clang(self.link, start.into_iter().chain(flags).chain(mode.to_vec()).chain(end).collect())
    }
}

/// What each linker sets for its backends, whatever its options.
fn linker_flags(part: &Part, level: u8) -> Vec<String> {
    let (linker, code) = (part.line.linker, &part.line.code);
    let relocation = if part.line.is_position_independent { "pic" } else { "static" };
    let mut flags = vec!["-mrelocation-model", relocation, "-funroll-loops"];
    flags.extend(["-disable-free", "-disable-llvm-verifier"]);
    let has_sections = |which: usize| match linker {
        Linker::Lld => true,
        Linker::Gnu => code.has_sections[which].unwrap_or(true),
        Linker::MachO => code.has_sections[which].unwrap_or(false),
    };
    let switches = [
        ("-ffunction-sections", has_sections(0)),
        ("-fdata-sections", has_sections(1)),
        ("-faddrsig", linker == Linker::Lld || code.has_address_significance),
        ("-mrelax-relocations=no", linker == Linker::Gnu),
        // `ld64.lld` leaves both at LLVM's defaults.
        ("-vectorize-loops", level > 1 || linker == Linker::MachO),
        ("-vectorize-slp", level > 1 && linker != Linker::MachO),
        ("-Werror", code.warnings_are_errors),
        ("-Wno-backend-plugin", code.tolerates_stale_profile),
    ];
    flags.extend(switches.iter().filter(|(_, is_on)| *is_on).map(|(flag, _)| flag));
    flags.into_iter().map(str::to_owned).collect()
}

fn is_context_sensitive(consulted: &Consulted, profile: &Path) -> Staged<bool> {
    const CONTEXT_SENSITIVE: u64 = 1 << 57;
    let bytes = consulted.map(profile)?;
    let version = bytes.strip_prefix(b"\xfflprofi\x81").and_then(|rest| rest.first_chunk());
    let version = version.ok_or("not an indexed profile; `llvm-profdata merge` makes one");
    Ok(u64::from_le_bytes(*version.about(profile)?) & CONTEXT_SENSITIVE != 0)
}

pub fn set_of(files: &[PathBuf], others: Option<&InputSet>) -> InputSet {
    let mut sets = InputSets::default();
    let members: Vec<_> = files.iter().map(|file| sets.file(file)).chain(others.cloned()).collect();
    sets.union(members)
}

fn joined(flag: &str, file: &Path) -> OsString {
    [OsString::from(flag), file.into()].into_iter().collect()
}
