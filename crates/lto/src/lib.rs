//! A ThinLTO link as an expansion: unpack, thin link, an import and a code generation stage for
//! each module, then the native link. `docs/thinlto.md` explains the stages.

mod archive;
mod backend;
pub mod bitcode;
mod declined;
mod detect;
mod driver_output;
mod elf;
mod gather;
mod input_script;
mod inputs;
mod layout;
mod linker_line;
mod native;
mod options;
mod plan;
mod resolution;
mod shell_line;
mod staged_link;
mod unpack;

pub use options::Options;
pub use staged_link::Links;
