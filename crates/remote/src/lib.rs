//! A client of the Remote Execution API, version 2: a cache of results, and a runner of commands.
//!
//! It starts no thread and opens no connection until it is first asked for something.

mod agent;
mod batches;
mod client;
mod connection;
mod credentials;
mod diagnosis;
mod download;
mod execution;
mod results;
mod settings;
mod tree;
mod upload;
mod wire;

pub use agent::{AGENT_FLAG, agent_main, encode_report};
pub use client::Client;
pub use diagnosis::Finding;
pub use settings::{Address, Settings};
