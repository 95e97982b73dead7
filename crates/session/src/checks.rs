//! The checks of a configure step, each cached by itself.
//!
//! A process under one tracer cannot have another. So `hone-ninja`, as CMake's Ninja or behind a
//! compiler's name, hands each check to the hone that runs the step, and prints its answer.

mod client;
mod scratch;

pub use client::delegate;
pub use scratch::is_trial_source;

use crate::{Observation, Observer, Parallelism, Settings, Wiring};
use anyhow::{Context, Result};
use hone_base::{
    Command, CommandLine, Environment, OrCannot, Relay, Streams, Transcript, lock, path,
};
use hone_cc::observed::Step;
use hone_graph::{Delegations, Footprint};
use hone_os::CheckSocket;
use scratch::Scratch;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io::{Read, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// The variable that has the socket's name.
pub const SOCKET: &str = "HONE_CHECKS";
/// The directory of links that are named like compilers, which is on `PATH` while the step runs.
pub const LINKS: &str = ".hone/checks";

#[derive(Serialize, Deserialize)]
struct Request {
    words: Vec<Vec<u8>>,
    directory: Vec<u8>,
    variables: BTreeMap<Vec<u8>, Vec<u8>>,
    is_merged: bool,
}

pub struct CheckServer {
    socket: CheckSocket,
    /// What the checks have read and written, for the trace of the whole step.
    pub footprints: Delegations,
}

/// Links those of `compilers` that are on `PATH`, and returns a `PATH` that leads to the links.
pub fn link_compilers(
    links: &Path,
    compilers: &[String],
    program: &Path,
    environment: &Environment,
) -> Result<Option<OsString>> {
    hone_base::remove_tree(links);
    let is_found =
        |name: &&String| !name.contains('/') && hone_cc::find_program(name, environment).is_some();
    for link in compilers.iter().filter(is_found).map(|name| links.join(name)) {
        hone_base::publish_link(&link, program).or_cannot("make the link", &link)?;
    }
    let (first, rest) = (path::to_bytes(links), environment.variable("PATH").unwrap_or_default());
    Ok((links.is_dir() && !first.contains(&b':'))
        .then(|| path::from_bytes(&[first, rest].join(&b':')).into()))
}

impl CheckServer {
    pub fn new() -> Result<Self> {
        let socket = CheckSocket::listen().context("cannot make a socket for the checks")?;
        Ok(Self { socket, footprints: Delegations::default() })
    }

    pub fn name(&self) -> &str {
        &self.socket.name
    }

    /// Serves checks, one at a time, while `step` runs. Also returns what became of each.
    pub fn during<T>(
        &self,
        settings: &Settings,
        step: impl FnOnce() -> T,
    ) -> (T, Vec<Observation>) {
        let settings = settings.clone();
        std::thread::scope(|scope| {
            let server = scope.spawn(move || {
                // A check is quicker than a call to a server.
                let mut observer = Observer {
                    wiring: Wiring::new(
                        &settings.into(),
                        Parallelism { jobs: Some(1), load: None },
                    ),
                };
                observer.wiring.uses_remote = false;
                self.serve(&observer)
            });
            let ended = step();
            // A request with nothing in it ends the server.
            drop(CheckSocket::connect(self.name().as_bytes()).map(|mut it| it.write_all(&[0])));
            (ended, server.join().unwrap_or_default())
        })
    }

    fn serve(&self, observer: &Observer) -> Vec<Observation> {
        let mut observations = Vec::new();
        while let Ok(mut client) = self.socket.accept() {
            let mut bytes = Vec::new();
            match client
                .read_to_end(&mut bytes)
                .ok()
                .and_then(|_| postcard::from_bytes(&bytes).ok())
            {
                None if bytes == [0] => break,
                None => {}
                // With no answer, the client runs the check itself.
                Some(request) => {
                    if let Some((transcript, observation)) = self.run(observer, request) {
                        let _ = client.write_all(&transcript.to_bytes());
                        observations.push(observation);
                    }
                }
            }
        }
        observations
    }

    fn run(&self, observer: &Observer, request: Request) -> Option<(Transcript, Observation)> {
        let Request { words, directory, variables, is_merged } = request;
        let scratch = Scratch::fix(&words, &directory)?;
        let text = |bytes: &[u8]| PathBuf::from(path::from_bytes(&scratch.with_fixed_names(bytes)));
        let (program, arguments) = words.split_first()?;
        let relay = Arc::new(Relay { is_merged, ..Relay::default() });
        let command = Command {
            directory: Some(text(&directory)),
            variables: variables
                .iter()
                .map(|(name, value)| (text(name).into(), text(value).into()))
                .collect(),
            is_isolated: true,
            streams: Streams::Relayed(relay.clone()),
            ..Command::new(CommandLine::Program(
                text(program),
                arguments.iter().map(|it| text(it).into()).collect(),
            ))
        };
        let (definition, footprint) = (scratch.digest_of_sources(&command), Delegations::default());
        let mut observed = observer.prepare(
            (Step::Check, "check"),
            &command,
            definition.to_string().as_bytes(),
            Vec::new(),
        );
        observed.reports_to = Some(footprint.clone());
        let ran = observer.run(command, observed).ok().filter(|it| it.1.complaint.is_empty());
        let unknown =
            || Footprint { uncacheable: Some("it did not run".into()), ..Footprint::default() };
        let mut footprint = lock(&footprint).pop().unwrap_or_else(unknown);
        let mut transcript = ran.as_ref().and_then(|it| relay.transcript(it.0.code()));
        scratch.restore(
            &mut footprint,
            transcript.iter_mut().flat_map(|it| &mut it.parts).map(|it| &mut it.1),
        );
        lock(&self.footprints).push(footprint);
        let mut observation = ran?.1;
        observation.judge(true);
        Some((transcript?, observation))
    }
}
