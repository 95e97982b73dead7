//! The client of a shared cache: a plain one, or a server of the Remote Execution API, which also runs commands.
//!
//! It starts no thread and opens no connection until it is first asked for something.

mod address;
pub mod agent;
mod blob;
mod client;
mod credentials;
mod deferred_output;
mod diagnosis;
mod interface;
mod link;
mod plain;
mod proxies;
mod retry_after;
mod server;
mod settings;
mod standing;
mod wire;

pub use address::Address;
pub use agent::protocol::{Request, Response, TracedAccess, quick_digest};
pub use agent::{AGENT_FLAG, agent_main, encode_response};
pub use blob::{Blob, RemoteOutput};
pub use client::Client;
pub use deferred_output::DeferredOutput;
pub use diagnosis::Finding;
pub use interface::{
    Download, Freshness, Input, InputFile, Policy, Remote, RemoteError, RemoteMode, SharedResult,
    Upload,
};
pub use proxies::Proxies;
pub use retry_after::retry_after;
pub use settings::{BucketSettings, Keys, Settings};
