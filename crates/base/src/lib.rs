//! The words that every crate shares: paths, digests, errors, commands, shell lines and text.

mod cancel;
mod command;
mod compressed;
mod digest;
mod environment;
mod error;
pub mod layout;
mod mapping;
mod message;
pub mod path;
mod publish;
mod relay;
pub mod shell;
pub mod size;
mod spelling;
mod stamp;
mod sync;
mod system_paths;
pub mod text;

pub use cancel::Cancel;
pub use command::{Command, CommandLine, StreamFiles, Streams, TraceScope};
pub use compressed::is_compressed;
pub use digest::{Digest, KeyBuilder, checksum, sealed, unsealed};
pub use environment::{Environment, VOLATILE, is_volatile};
pub use error::{Error, Fault, OrCannot, strerror};
pub use mapping::Mapping;
pub use message::{Message, MessageSink, Status};
pub use publish::{
    is_temporary, publish, publish_if_changed, publish_link, publish_with, remove_entry,
    remove_tree, temporary_beside,
};
pub use relay::{LONGEST_TRANSCRIPT, Relay, Stream, Transcript};
pub use spelling::{did_you_mean, no_such};
pub use stamp::{Identity, Stamp, Time};
pub use sync::lock;
pub use system_paths::{RANDOM_BYTES, is_device, is_installed};
