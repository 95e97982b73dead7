//! Packages: specs, recipes in Starlark, the solver and the lock file.

#[expect(unsafe_code, reason = "Starlark's `ProvidesStaticType` is derived as an unsafe trait")]
mod language;
mod lock;
mod machine;
mod methods;
mod parallel;
mod pattern;
mod program;
mod question;
mod recipe;
mod repository;
mod solution;
mod solver;
mod source;
mod spec;
mod step;
mod version;

pub use language::{METHODS, evaluate};
pub use lock::{Commits, Lock, LockFile, Purpose};
pub use machine::{LANGUAGES, Machine};
pub use methods::{Build, Change, Plan};
pub use parallel::in_parallel;
pub use program::output_of;
pub use question::{FileQuestion, Question};
pub use recipe::{
    Affects, BUILD_SYSTEMS, Conflict, Dependency, Embedded, Patch, RECIPE_FILE, Recipe, Release,
    Requirement, Resource, Stated, Unconverted, Variant,
};
pub use repository::{Repository, is_package_name};
pub use solution::{DependencyType, Edge, Package, Solution, Value};
pub use solver::{Request, solve};
pub use source::Source;
pub use spec::{Flags, Node, Spec, SyntaxError, Wanted};
pub use step::{Filter, Phase, Step, Task};
pub use version::{Range, Version, Versions};
