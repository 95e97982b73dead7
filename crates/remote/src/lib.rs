//! A client of the Remote Execution API, version 2: a cache of results, and a runner of commands.
//!
//! It starts no thread and opens no connection until it is first asked for something.

pub mod agent;
mod batches;
mod blob;
mod client;
mod connection;
mod credentials;
mod deferred_output;
mod diagnosis;
mod download;
mod execution;
mod interface;
mod results;
mod settings;
mod tree;
mod upload;
mod wire;

pub use agent::protocol::{Request, Response, TracedAccess, quick_digest};
pub use agent::{AGENT_FLAG, agent_main, encode_response};
pub use blob::{Blob, RemoteOutput};
pub use client::Client;
pub use deferred_output::DeferredOutput;
pub use diagnosis::Finding;
pub use interface::{
    Download, Input, InputFile, Policy, Remote, RemoteError, RemoteMode, SharedResult, Upload,
};
pub use settings::{Address, Settings};
