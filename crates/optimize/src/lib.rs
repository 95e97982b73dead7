//! Makes a program faster: builds variants with ThinLTO, profiles and BOLT, checks and measures
//! them, and keeps the profiles that reproduce the best.

pub mod bolt;
mod counts;
mod delivery;
mod elf;
mod file_names;
mod layout;
mod measurement;
mod memo;
mod pipeline;
mod profile;
mod raw_profile;
mod report;
mod request;
mod runtime;
mod samples;
mod staleness;
mod statistics;
mod time_spent;
mod tools;
mod training;
mod tuning;
mod workload;

pub use layout::Layout;
pub use pipeline::optimize;
pub use profile::Profile;
pub use report::Report;
pub use request::{Built, Host, Interrupted, Request, Stage, Timing, Work};
pub use staleness::Census;
pub use tools::Tools;
pub use tuning::Tuning;
