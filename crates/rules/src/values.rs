//! The types that build files see. None holds a Starlark value, so all can pass between files.

/// A Starlark value that is a shared reference to `$inner`. It must implement `Display`.
macro_rules! handle {
    ($(#[$comment:meta])* $name:ident($inner:ty)) => {
        $(#[$comment])*
        #[derive(Clone, starlark::any::ProvidesStaticType, allocative::Allocative)]
        pub struct $name(#[allocative(skip)] std::sync::Arc<$inner>);

        starlark::starlark_simple_value!($name);

        impl std::ops::Deref for $name {
            type Target = $inner;

            fn deref(&self) -> &$inner {
                &self.0
            }
        }

        impl std::fmt::Debug for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                std::fmt::Display::fmt(self, f)
            }
        }

        impl serde::Serialize for $name {
            fn serialize<S: serde::Serializer>(&self, _: S) -> Result<S::Ok, S::Error> {
                Err(serde::ser::Error::custom(format!("{self} has no JSON form; see `write_json`")))
            }
        }
    };
}

mod actions;
mod arguments;
mod artifact;
mod attribute;
mod command_arguments;
mod context;
mod datum;
mod file_actions;
mod pipelines;
mod provider;
mod rule;
mod shell_template;
mod target;
mod transitive_set;

pub use actions::Actions;
pub use arguments::{Arguments, FileSet, Spelling, Uses, variables};
pub use artifact::{Artifact, ArtifactContent};
pub use attribute::{Attribute, attribute_types};
pub use command_arguments::command_functions;
pub use context::Context;
pub use datum::{Datum, Fields};
pub use provider::{Builtin, Field, Provider, provider_functions};
pub use rule::{Rule, rule_functions};
pub use target::Target;
pub use transitive_set::set_functions;
