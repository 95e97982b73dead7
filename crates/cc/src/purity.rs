//! Which commands may be pure. A line must be made of known tools, which earns it a trace, and the
//! trace must then show nothing else. Programs are accepted by name, never refused by name.

mod chance;
pub(crate) mod clock;
mod input_scan;
mod linked_headers;
mod mentions;
mod model;
mod review;
mod script;
mod side_files;
mod steps;

pub use model::CommandModel;
pub(crate) use review::known_variables;
pub use review::{is_known_variable, shield};
pub(crate) use steps::is_plain_operation;
pub use steps::{ListedProgram, Recognized};

use crate::{escape_for_depfile, relocation};
use bstr::ByteSlice;
use hone_graph::{CachePolicy, InputScan, Relocation, Review, ToolModel, TraceSummary};

impl ToolModel for CommandModel {
    fn policy(&self) -> &CachePolicy {
        &self.policy
    }

    fn identify(&self, command: &[u8], response: Option<&[u8]>) -> Vec<u8> {
        let line = self.changes.identify(command.strip_prefix(&self.shield[..]).unwrap_or(command));
        [relocation::anonymize(&line, response, &self.policy.places), self.recognized.conditions()]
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
