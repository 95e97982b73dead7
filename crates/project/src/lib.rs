//! From a source tree and a configuration to a graph: evaluates build files or drives CMake and Meson, and stages links.

pub mod checkout;
mod cmake;
mod compilers;
mod configuration;
mod cross;
pub mod described;
mod front_end;
mod generator;
mod meson;
mod project;
mod record;
pub mod single_compile;
pub mod single_link;

pub use configuration::{Configuration, Lto, Mode, Preset};
pub use cross::emulator_for;
pub use front_end::{CommandFrontEnd, CommandSettings};
pub use hone_lto::Options as LtoOptions;
pub use project::{Project, is_configured, manifest_here, real_path, source_of};
