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
mod elf_names;
mod files;
mod gather;
mod imports;
mod input_script;
mod inputs;
mod keys;
pub mod kind;
mod labels;
mod layout;
mod link;
mod link_state;
mod linker_line;
mod links;
pub mod mach_o;
mod merge;
mod modules;
mod native;
mod options;
mod part;
mod placeholders;
mod plan;
mod repeats;
mod resolution;
mod shell_line;
mod stale;
mod thin_link;
mod unpack;
mod unpacked;

pub use detect::Detector;
pub use links::{Links, Staging};
pub use options::Options;
