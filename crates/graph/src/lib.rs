//! The vocabulary of a build: files, actions, input sets, expansions and the snapshot.

mod action;
mod builder;
mod column;
mod digest;
mod fact;
mod files;
mod front_end;
mod graph;
mod input_set;
mod mapping;
pub mod path;
mod place;
mod publish;
mod purity;
mod quoting;
mod snapshot;
mod spelling;
mod stage;
mod stamp;
mod system_paths;
mod text;

pub use action::{Action, ActionId, Discovery, Flags, Kind, NewAction, Recipe};
pub use builder::Builder;
pub use digest::{Digest, KeyBuilder, checksum, sealed, unsealed};
pub use fact::{Aspect, Probe, Seen};
pub use files::FileId;
pub use front_end::{FrontEnd, Listed, Staging};
pub use graph::{Graph, LabelId, Pool, PoolId, ProducedTwice};
pub use input_set::{InputSet, InputSets};
pub use mapping::Mapping;
pub use place::{Place, Places, Relocation, Role};
pub use publish::{
    check_vacant, create_state_directory, is_temporary, publish, publish_if_changed, publish_link,
    publish_with, remove_tree, temporary_beside, umask,
};
pub use purity::{
    Assessment, Evidence, Forecast, Means, Objection, Purity, Review, Scope, Terms, WORKER_ROOT,
};
pub use quoting::quote_for_shell;
pub use snapshot::Snapshot;
pub use spelling::{did_you_mean, no_such};
pub use stage::{Change, Command, Program, Pure, Shortcut, Stage, Step, Work};
pub use stamp::{Stamp, Time};
pub use system_paths::{RANDOM_BYTES, is_device, is_installed};
pub use text::without_byte_order_mark;
