//! hone's own build files: Starlark, and the prelude of built-in rules written in it.
//!
//! Evaluating them gives a [`Description`], which is plain data. Nothing else is needed to build,
//! but for the expansion of a `dynamic_output` whose inputs have changed.

mod action;
pub mod build_graph;
mod dependency;
mod description;
mod dynamic;
#[expect(unsafe_code, reason = "Starlark's `ProvidesStaticType` is derived as an unsafe trait")]
mod evaluation;
mod file_pattern;
mod functions;
mod interpreter;
mod language;
mod listings;
mod observations;
mod place;
mod prelude;
mod probe;
pub mod reference;
mod registry;
mod toolchains;
#[expect(unsafe_code, reason = "as for `evaluation`")]
mod values;

pub use action::{Action, add_actions};
pub use dependency::{Dependency, Package};
pub use description::{
    Catalog, CatalogTarget, Compile, Description, Installed, Launch, OptionEntry, Setup, Test,
};
pub use dynamic::{Dynamic, Expansion};
pub use interpreter::{Host, Interpreter};
pub use language::Language;
pub use observations::Observations;
pub use probe::{Answer, Probe};
