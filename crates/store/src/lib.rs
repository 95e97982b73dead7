//! The store: blobs and the results of pure actions, named by SHA-256.
//!
//! Every file is published by rename and checked when read, so any number of processes may share
//! a store, and damage to it costs a miss and never a wrong file.

mod file_digests;
mod store;

pub use file_digests::FileDigests;
pub use store::{ActionResult, Store};
