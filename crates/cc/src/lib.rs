//! C and C++ toolchains, and what their command lines mean.

mod debug_sections;
mod dynamic_section;
mod emulator;
mod includes;
mod invocation;
pub mod kind;
mod launcher;
mod mode;
mod named_variables;
pub mod observed;
pub mod own_launcher;
pub mod pkg_config;
mod platform;
mod portable;
pub mod precompile;
mod purity;
mod relocation;
pub mod response_file;
mod search;
mod second_key;
mod tokens;
mod toolchain;
mod toolset;
pub mod version;
pub mod word_list;

pub use debug_sections::debug_sections;
pub use dynamic_section::DynamicSection;
pub use includes::Scanner;
pub use invocation::{Invocation, LAUNCHERS, Tool, escape_for_depfile, is_source, linker_words};
pub use mode::Mode;
pub use platform::{Os, Platform};
pub use portable::{Changes, Checkout};
pub use purity::{
    CommandModel, ListedProgram, Recognized, is_known_variable, kind_behind_wrappers,
    programs_to_list, shield, watch_node,
};
pub use search::{find_program, has_shared_libraries, is_executable};
pub use toolchain::{
    CLANG_TUNABLES, OLDEST_STAGED_LLVM, Toolchain, ToolchainError, major_version, versioned_clangs,
};
pub use toolset::{
    Family, Preferences, TOOL_VARIABLES, Toolset, chooses_linker, cxx_beside, loaded_libraries,
};
