//! Tests of the two programs, with real compilers, generators and Ninjas. `scripts/test` installs them.
#![expect(clippy::disallowed_methods, reason = "the tests take their options from variables")]
#![allow(clippy::unwrap_used, reason = "a failure anywhere in a test is the test's")]

mod build_files;
mod builders;
mod caching;
mod importing;
mod installing;
mod make;
mod manual;
mod ninja;
mod optimize;
mod packaging;
mod project;
mod released;
mod remote;
mod report;
mod reuse;
mod sandbox;
mod thinlto;
mod voice;
mod watch;
