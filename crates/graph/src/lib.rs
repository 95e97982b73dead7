//! The vocabulary of a build: files, actions, prepared actions, facts and the snapshot.

mod action;
mod builder;
mod column;
mod fact;
mod files;
mod front_end;
mod graph;
mod input_set;
mod listing;
mod memo;
mod observed;
mod place;
mod precompiler;
mod prepared;
mod second_key;
mod snapshot;
mod stage;
mod tool_model;

pub use action::{Action, ActionId, ActionText, Discovery, Flags, NewAction};
pub use builder::{ActionList, Builder, FileCache, ListRunner};
pub use fact::{Fact, FactSource, Query, QueryKind, Value};
pub use files::FileId;
pub use front_end::{Capabilities, FrontEnd, Listed, Preparation};
pub use graph::{Graph, LabelId, Pool, PoolId, ProducedTwice};
pub use input_set::{InputSet, InputSets};
pub use listing::{listing, names_in};
pub use memo::Memo;
pub use observed::{Delegations, Footprint, Observed, OnWorkers, Reuse};
pub use place::{Place, Places, Relocation, Role};
pub use precompiler::{Host, Made, Part, PartRole, Precompiler};
pub use prepared::{
    Declared, Function, FunctionContext, Inputs, Kind, Locality, Prepared, Shortcut, Traced, Work,
};
pub use second_key::{EarlierRun, Edit, SecondKey, Text, Trial};
pub use snapshot::Snapshot;
pub use stage::{Change, Stage};
pub use tool_model::{
    CachePolicy, EXPANDS_CLOCK, InputScan, Plugin, ProcessTraits, Review, ToolModel, TraceSummary,
    Uncacheable, WORKER_ROOT,
};
