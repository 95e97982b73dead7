//! Which commands may be pure. A line must be made of known tools, which earns it a trace, and the
//! trace must then show nothing else. Programs are accepted by name, never refused by name.

mod chance;
pub(crate) mod clock;
mod input_scan;
mod linked_headers;
mod listing;
mod mentions;
mod model;
mod node;
mod other_tools;
mod qt;
mod review;
mod script;
mod side_files;
mod steps;
mod volatile;
mod wrappers;

pub use listing::{ListedProgram, programs_to_list};
pub use model::CommandModel;
pub use node::watch_node;
pub(crate) use review::known_variables;
pub use review::{is_known_variable, shield};
pub use steps::Recognized;
pub(crate) use steps::{is_plain_operation, is_tool};
pub use wrappers::kind_behind_wrappers;

use crate::invocation::{tool_named, unversioned};
use crate::word_list::{ends_with_any, is_one_of};
use crate::{escape_for_depfile, precompile, relocation};
use bstr::ByteSlice;
use hone_graph::{
    CachePolicy, InputScan, Precompiler, Relocation, Review, SecondKey, ToolModel, TraceSummary,
};
use other_tools::OtherTool;

impl ToolModel for CommandModel {
    fn policy(&self) -> &CachePolicy {
        &self.policy
    }

    fn identify(&self, command: &[u8], response: Option<&[u8]>) -> Vec<u8> {
        let line = self.changes.identify(command.strip_prefix(&self.shield[..]).unwrap_or(command));
        let way = if self.policy.is_precompiled { precompile::VERSION } else { b"" };
        [
            relocation::anonymize(&line, response, &self.policy.places),
            self.recognized.conditions(),
            way.into(),
        ]
        .concat()
    }

    fn spell(&self, path: &[u8]) -> Vec<u8> {
        self.checkout.as_ref().map_or_else(|| path.to_vec(), |checkout| checkout.spell(path))
    }

    /// LLVM's tools make a response file's path absolute, and GNU ld does so with `$ORIGIN`.
    fn derives_full_path(&self, line: &[u8], file: &[u8]) -> bool {
        let is_library = hone_base::path::split(file).1.contains_str(".so");
        let has_origin = || self.recognized.arguments.iter().any(|it| it.contains_str("$ORIGIN"));
        let unquoted =
            || line.iter().copied().filter(|byte| !b"'\"\\".contains(byte)).collect::<Vec<_>>();
        (is_library && has_origin())
            || (line.contains(&b'@') && unquoted().contains_str([b"@", file].concat()))
    }

    fn review(&self, summary: &TraceSummary<'_>) -> Review {
        review::review(self, summary)
    }

    fn is_private(&self, file: &[u8]) -> bool {
        self.recognized.ccache.as_ref().is_some_and(|it| it.owns(file))
            || self.recognized.autogen.as_ref().is_some_and(|it| it.lock == file)
            || (self.precompiling.is_some() && precompile::is_own_file(file))
            || (self.recognized.has_generator() && node::is_watching_script(file))
    }

    /// GNU's archiver loads the plugin of each LLVM that is installed, with 100 MB of libraries, in case it meets bitcode.
    fn plugin(&self, program: &[u8], file: &[u8]) -> Option<hone_graph::Plugin> {
        let (directory, name) = hone_base::path::split(file);
        (directory?.ends_with(b"/bfd-plugins")
            && is_tool(hone_base::path::split(program).1, "ar ranlib"))
        .then(|| hone_graph::Plugin {
            mark: name.starts_with(b"LLVMgold").then_some(b"BC\xc0\xde"),
        })
    }

    fn drafted_in<'a>(&self, draft: &'a [u8]) -> Option<&'a [u8]> {
        other_tools::drafted_in(&self.recognized.others, draft)
    }

    fn spares(&self, output: &[u8]) -> bool {
        let Recognized { others, words, .. } = &self.recognized;
        let follows = |flag: &[u8]| words.windows(2).any(|it| it[0] == flag && it[1] == output);
        precompile::is_own_file(output)
            || others.iter().any(|tool| match tool {
                OtherTool::Fortran => ends_with_any(output, ".mod .smod"),
                OtherTool::Cmake => ends_with_any(output, ".modmap Modules.json"),
                OtherTool::Meson => follows(b"--capture"),
                OtherTool::Tablegen => {
                    words.iter().any(|it| it.ends_with(b"-write-if-changed"))
                        && !output.ends_with(b".d")
                }
                _ => false,
            })
    }

    /// CMake and Node handle `SIGCHLD` through libuv, which has calls restarted. The others handle no
    /// signal that they survive. A shell does, but the line's own only waits while a child runs.
    fn restarts_calls(&self, programs: &[&[u8]]) -> bool {
        let names: Vec<_> =
            programs.iter().map(|it| unversioned(hone_base::path::split(it).1)).collect();
        let uses_libuv = |name: &&[u8]| *name == b"cmake" || node::is_node(name);
        let is_quiet = |name: &&[u8]| {
            tool_named(name).is_some()
                || is_one_of(name, "cc1 cc1plus as env")
                || [OtherTool::Qt, OtherTool::Analyzer].iter().any(|tool| tool.runs(name))
        };
        let names = names.strip_prefix(&[&b"sh"[..]]).unwrap_or(&names);
        !self.recognized.is_vouched
            && names.iter().any(uses_libuv)
            && names.iter().all(|name| uses_libuv(name) || is_quiet(name))
    }

    fn is_public(&self, variable: &[u8]) -> bool {
        is_known_variable(variable)
    }

    fn ignores_place(
        &self,
        line: &[u8],
        relocation: &Relocation,
        read: &[&[u8]],
        run: &dyn Fn(Vec<u8>) -> Option<Vec<u8>>,
    ) -> bool {
        !self.recognized.compiles
            || relocation::compile_ignores_place(
                line,
                relocation,
                read,
                run,
                &self.recognized.environment,
            )
    }

    fn expands_only_date(&self, line: &[u8], run: &dyn Fn(Vec<u8>) -> Option<Vec<u8>>) -> bool {
        let text = relocation::preprocessor_line(line, &self.recognized.environment).and_then(run);
        text.is_some_and(|it| !clock::has_a_time_of_day(&it))
    }

    fn second_key(&self, line: &[u8]) -> Option<Box<dyn SecondKey + '_>> {
        let known = &self.recognized;
        (known.compiles && !known.is_vouched && !known.has_generator()).then_some(())?;
        Some(Box::new(crate::second_key::Compile::of(line, &known.environment)?))
    }

    fn precompiler(&self, line: &[u8]) -> Option<Result<Box<dyn Precompiler + '_>, String>> {
        precompile::precompiler(self, line)
    }

    fn relocate_depfile(&self, text: &[u8], relocation: &Relocation) -> Vec<u8> {
        relocation.spelled(escape_for_depfile).apply(text).into_owned()
    }

    fn may_write(&self, outputs: &[Vec<u8>], file: &[u8]) -> bool {
        side_files::is_side_file(&self.recognized.arguments, outputs, file)
    }

    fn is_read_in_groups(&self, file: &[u8]) -> bool {
        file.ends_with(b".h") || file.ends_with(b".hpp")
    }

    fn scan_inputs(&self, line: &[u8], also: &[Vec<u8>]) -> Result<InputScan, String> {
        input_scan::scan(self, line, also)
    }
}
