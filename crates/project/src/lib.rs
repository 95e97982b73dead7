//! From a source tree and a configuration to a graph: drives CMake and Meson, and stages links.

pub mod checkout;
mod cmake;
mod compilers;
mod configuration;
mod front_end;
mod generator;
mod meson;
mod project;
mod record;
pub mod single_link;

pub use configuration::{Configuration, Lto, Mode};
pub use front_end::{CommandFrontEnd, CommandSettings};
pub use hone_lto::Options as LtoOptions;
pub use project::{Project, source_of};
