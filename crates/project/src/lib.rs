//! From a source tree and a configuration to a graph: drives CMake, Meson and Make, and prepares their commands.

pub mod checkout;
mod cmake;
mod compilers;
mod configuration;
mod cross;
pub mod directories;
pub mod editor;
mod front_end;
mod generator;
pub mod make;
mod meson;
pub mod nested;
mod project;
mod record;
mod selection;
pub mod single_compile;
pub mod single_link;
mod test_needs;
mod top;
pub mod variables;
pub mod vendored;

pub use checkout::BUILD_DIRECTORIES;
pub use cmake::presets::PresetKind;
pub use configuration::{Configuration, Lto};
pub use cross::emulator_for;
pub use front_end::{CommandFrontEnd, CommandSettings, Expander};
pub use generator::{
    ConfigureRunner, ConfigureStep, Configured, Target, Test, TestResult, TestRun, TestVerdict,
};
pub use hone_lto::Options as LtoOptions;
pub use project::{
    BuildPreset, Evaluating, Preset, Project, ProjectSettings, Search, checkout_of,
    heeded_variables, is_configured, manifests_in, real_path, source_of,
};
pub use selection::{Nameable, Selection};
pub use test_needs::TestNeeds;
pub use top::BUILD_FILE;
