//! C and C++ toolchains, and what their command lines mean.

mod invocation;
pub mod response_file;
mod search;
pub mod shell;
mod toolchain;

pub use invocation::{Invocation, LAUNCHERS, Tool};
pub use search::find_program;
pub use toolchain::{OLDEST_STAGED_LLVM, Toolchain, ToolchainError, major_version};
