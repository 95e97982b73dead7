//! The import and code generation stages of one module.
//!
//! They run `clang -cc1`, which unlike the driver reads no configuration file or variable, with
//! the settings that lld gives its own backends.

use crate::layout::Layout;
use crate::linker_line::{CodeOptions, LinkerLine};
use crate::plan::{Backend, Caching};
use hone_graph::{
    ActionId, Command, InputSet, InputSets, KeyBuilder, Kind, Program, Pure, Shortcut, Stage, Work,
};
use std::ffi::OsString;
use std::path::{Path, PathBuf};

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

/// A stage and its one output. It waits for the stage before it if `follows` is set.
pub struct NewStage {
    pub stage: Stage,
    pub output: PathBuf,
    pub follows: bool,
}

pub struct Backends<'a> {
    parent: ActionId,
    layout: &'a Layout,
    clang: &'a Path,
    options: &'a CodeOptions,
    position_independent: bool,
    sets: InputSets,
    /// Clang and its libraries.
    tools: InputSet,
}

impl<'a> Backends<'a> {
    pub fn new(
        parent: ActionId,
        layout: &'a Layout,
        line: &'a LinkerLine,
        clang: &'a Path,
        libraries: &[PathBuf],
    ) -> Self {
        let mut sets = InputSets::default();
        let files: Vec<_> = libraries
            .iter()
            .map(PathBuf::as_path)
            .chain([clang])
            .map(|file| sets.file(file))
            .collect();
        let tools = sets.union(files);
        Self {
            parent,
            layout,
            clang,
            options: &line.code,
            position_independent: line.is_position_independent(),
            sets,
            tools,
        }
    }

    pub fn object(layout: &Layout, backend: &Backend) -> PathBuf {
        layout.native_file(&backend.module.file, "")
    }

    pub fn stages(&mut self, backend: &Backend) -> Vec<NewStage> {
        let module = &backend.module;
        let (object, shard) = (
            Self::object(self.layout, backend),
            self.layout.index_file(&module.file, ".thinlto.bc"),
        );
        let flags = self.flags(&module.triple);
        let level = format!("-O{}", self.options.level);
        let identity = |stage: &str| {
            let key = KeyBuilder::new("thinlto 1")
                .with(stage)
                .with(&level)
                .with(backend.shard.flags.to_le_bytes());
            flags.iter().fold(key, KeyBuilder::with).finish()
        };
        let (import_identity, cutoff_identity, plain_identity) =
            (identity("import"), identity("after import"), identity("whole"));
        let generate = self.program(&flags, &[&level, "-emit-obj"], backend, &shard, &object);

        let files = [&module.file, &shard]
            .into_iter()
            .chain(backend.imports.iter().map(|import| &import.file));
        let inputs = self.with_tools(files);
        let (parent, estimate_ms) =
            (self.parent, START_UP_MS + (module.size / BITCODE_BYTES_PER_MS) as u32);
        let stage = |kind, verb: &str, estimate_ms, work| Stage {
            kind,
            parent,
            description: format!("{verb} {}", module.name),
            estimate_ms,
            work,
        };
        let codegen = |work, follows| NewStage {
            stage: stage(Kind::LTO_CODEGEN, "Generating code for", estimate_ms, work),
            output: object.clone(),
            follows,
        };
        let pure = |program, identity, inputs| Pure {
            program,
            identity,
            inputs,
            litter: Vec::new(),
            shortcut: None,
        };
        match backend.caching() {
            Caching::Never => {
                return vec![codegen(Work::Opaque(Command::Program(generate)), false)];
            }
            Caching::ByInputs => {
                return vec![codegen(
                    Work::Pure(Box::new(pure(generate, plain_identity, inputs))),
                    false,
                )];
            }
            Caching::EarlyCutoff => {}
        }

        // Code generation starts from the original files again, so that an object is the same
        // however it came to be made. The imported module serves only as its key.
        let temporary =
            |ending: &str| self.layout.native_file(&module.file, &format!(".stage{ending}"));
        let (scratch, imported, litter) =
            (temporary(""), temporary(IMPORTED), UNWANTED.map(temporary).to_vec());
        let only_import = self.program(
            &flags,
            &["-O0", "-emit-llvm-only", "-save-temps=obj"],
            backend,
            &shard,
            &scratch,
        );
        let both = self.program(
            &flags,
            &[&level, "-emit-obj", "-save-temps=obj"],
            backend,
            &shard,
            &scratch,
        );
        let shortcut = Some(Shortcut {
            subject: self.with_tools([&module.file]),
            program: both,
            leaves: scratch,
        });
        let import = Pure { litter, shortcut, ..pure(only_import, import_identity, inputs) };
        let after_import = pure(generate, cutoff_identity, self.with_tools([&imported]));
        vec![
            NewStage {
                stage: stage(
                    Kind::LTO_IMPORT,
                    "Importing into",
                    START_UP_MS,
                    Work::Pure(Box::new(import)),
                ),
                output: imported,
                follows: false,
            },
            codegen(Work::Pure(Box::new(after_import)), true),
        ]
    }

    fn with_tools<'f>(&mut self, files: impl IntoIterator<Item = &'f PathBuf>) -> InputSet {
        let members: Vec<_> = files
            .into_iter()
            .map(|file| self.sets.file(file))
            .chain([self.tools.clone()])
            .collect();
        self.sets.union(members)
    }

    fn flags(&self, triple: &str) -> Vec<String> {
        let relocation = if self.position_independent { "pic" } else { "static" };
        let mut flags = vec![
            "-cc1",
            "-triple",
            triple,
            "-mrelocation-model",
            relocation,
            "-ffunction-sections",
            "-fdata-sections",
        ];
        flags.extend(["-faddrsig", "-funroll-loops", "-disable-free", "-disable-llvm-verifier"]);
        flags.extend(self.options.flags.iter().map(String::as_str));
        flags.extend(
            ["-vectorize-loops", "-vectorize-slp"].iter().filter(|_| self.options.level > 1),
        );
        flags.extend(self.options.warnings_are_errors.then_some("-Werror"));
        flags.into_iter().map(str::to_owned).collect()
    }

    fn program(
        &self,
        flags: &[String],
        mode: &[&str],
        backend: &Backend,
        shard: &Path,
        output: &Path,
    ) -> Program {
        let joined = |flag: &str, file: &Path| {
            [OsString::from(flag), file.into()].into_iter().collect::<OsString>()
        };
        let mut arguments: Vec<_> =
            flags.iter().map(OsString::from).chain(mode.iter().map(OsString::from)).collect();
        arguments.extend([
            joined("-fthinlto-index=", shard),
            "-o".into(),
            output.into(),
            "-x".into(),
            "ir".into(),
            (&backend.module.file).into(),
        ]);
        // The libraries that this variable leads to are among the inputs.
        let environment =
            std::env::var_os("LD_LIBRARY_PATH").map(|value| ("LD_LIBRARY_PATH".into(), value));
        Program {
            path: self.clang.to_owned(),
            arguments,
            environment: environment.into_iter().collect(),
        }
    }
}
