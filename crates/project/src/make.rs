//! Projects that Make builds. Make keeps the graph, and reaches hone through links named like compilers.

mod commands;
mod mirror;
mod plan;
mod system;
mod tools;
mod tree;

pub use commands::{CommandLog, LoggedCommand};
pub(crate) use mirror::Mirror;
pub use plan::{LAUNCHER, MakePlan};
pub use system::System;
pub(crate) use system::{IN_PLACE, find_top, has_makefile, is_configured_by_user, is_project};
pub(crate) use tools::Tools;
pub use tree::{backdate_binaries, makefiles};
pub(crate) use tree::{configured_prefix, has_been_built};

/// Besides [`crate::Configuration::VARIABLES`], the variables that choose a configuration.
pub(crate) const VARIABLES: [&str; 4] = ["CPPFLAGS", "LIBS", "LDLIBS", "AR"];
