//! The store: blobs and the results of pure actions, named by SHA-256.
//!
//! Every file is published by rename and checked when read, so any number of processes may share
//! a store, any file may be removed at any time, and damage costs a miss and never a wrong file.

mod blobs;
pub mod bundle;
mod entries;
pub mod eviction;
mod file_digests;
mod held;
pub mod ledger;
mod second_keys;
mod store;
pub mod verify;

pub use blobs::{NewFile, Replacement};
pub use bundle::{Moved, Used};
pub use entries::{CacheEntry, Content, Description, Mode, Output, short_hash};
pub use eviction::{Collected, Size};
pub use file_digests::FileDigests;
pub use held::HeldResult;
pub use ledger::{Refusal, Statistics};
pub use second_keys::EarlierCommand;
pub use store::{DEFAULT_LIMIT, Store};
pub use verify::Verified;

/// Is told how much of some long work is done, and how much there is.
pub type Progress<'a> = &'a dyn Fn(u64, u64);
