//! C and C++ toolchains, and what their command lines mean.

mod invocation;
mod portable;
mod purity;
pub mod response_file;
mod search;
pub mod shell;
mod toolchain;

pub use invocation::{Invocation, LAUNCHERS, Tool};
pub use portable::{Changes, Checkout, SOURCE_LINK};
pub use purity::{CommandPurity, Generator, Recognized};
pub use search::find_program;
pub use toolchain::{OLDEST_STAGED_LLVM, Toolchain, ToolchainError, major_version};
