//! A ThinLTO link as an expansion: unpack, thin link, code generation for each module, then the
//! native link. `docs/thinlto.md` explains the stages, and `link.rs` has them in order.
//! The readers of archives, bitcode and Mach-O files are public for the fuzz targets.

pub mod archive;
mod backend;
pub mod bitcode;
mod changes;
mod code_options;
mod consulted;
mod declined;
mod detect;
mod driver_output;
mod elf;
mod files;
mod gather;
mod imports;
mod input_script;
mod inputs;
mod keys;
mod labels;
mod layout;
mod link;
mod linker_line;
mod links;
pub mod mach_o;
mod merge;
mod modules;
mod native;
mod options;
mod plan;
mod repeats;
mod resolution;
mod shell_line;
mod stale;
mod stand_ins;
mod thin_link;
mod unpack;

pub use links::Links;
pub use options::Options;
