//! Passes on what a command prints, and keeps it so that it can be played again.

use crate::lock;
use serde::{Deserialize, Serialize};
use std::fs::File;
use std::io::Write;
use std::sync::Mutex;
use std::time::Duration;

/// No transcript is kept of a command that prints more.
pub const LONGEST_TRANSCRIPT: u64 = 16 << 20;
/// Past this, only the end is passed on, so that a flood fills no disk and no reader's memory.
const MOST_PASSED_ON: u64 = 256 << 20;
const TAIL: usize = 64 << 10;

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Stream {
    Output,
    Error,
}

/// What a command printed, in order, and the status with which it ended.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Transcript {
    pub status: i32,
    pub parts: Vec<(Stream, Vec<u8>)>,
}

#[derive(Default)]
pub struct Relay {
    /// `None` only keeps what is printed.
    pub output: Option<File>,
    pub error: Option<File>,
    /// The command gets one pipe for both streams, which keeps their order. All goes to `output`.
    pub is_merged: bool,
    /// That pipe is a pseudo-terminal, so that the command may print in colour.
    pub is_terminal: bool,
    /// For so long nothing is passed on, so that the command can be started again unnoticed.
    pub hold: Duration,
    pub state: Mutex<RelayState>,
}

#[derive(Default)]
pub struct RelayState {
    parts: Vec<(Stream, Vec<u8>)>,
    len: u64,
    is_live: bool,
    tail: Vec<u8>,
}

impl Transcript {
    pub fn text(&self) -> Vec<u8> {
        self.parts.iter().flat_map(|(_, bytes)| bytes).copied().collect()
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        postcard::to_stdvec(self).unwrap_or_default()
    }

    pub fn from_bytes(bytes: &[u8]) -> Option<Self> {
        postcard::from_bytes(bytes).ok()
    }
}

impl Relay {
    /// Sends both streams to one file.
    pub fn to_file(file: File, hold: Duration) -> Self {
        Self { output: Some(file), is_merged: true, hold, ..Self::default() }
    }

    pub fn push(&self, stream: Stream, bytes: &[u8]) {
        let state = &mut *lock(&self.state);
        state.len += bytes.len() as u64;
        if state.len > LONGEST_TRANSCRIPT {
            self.go_live(state);
        } else {
            state.parts.push((stream, bytes.to_vec()));
        }
        if state.len > MOST_PASSED_ON {
            state.tail.extend(bytes);
            state.tail.drain(..state.tail.len().saturating_sub(TAIL));
        } else if state.is_live {
            self.pass_on(stream, bytes);
        }
    }

    /// Passes on all that was held back, and from now on holds nothing.
    pub fn release(&self) {
        self.go_live(&mut lock(&self.state));
    }

    /// Forgets a run that is to be repeated.
    pub fn start_again(&self) {
        let state = &mut *lock(&self.state);
        if state.is_live && state.len > 0 {
            self.pass_on(Stream::Error, b"\nhone: tracing disturbed that run, so it is repeated\n");
        }
        *state = RelayState::default();
    }

    /// For a command that has ended.
    pub fn finish(&self) {
        let state = &mut *lock(&self.state);
        self.go_live(state);
        if let left_out @ 1.. = state.len.saturating_sub(MOST_PASSED_ON + state.tail.len() as u64) {
            let note = format!("\nhone: {left_out} bytes of a flood of output are left out here\n");
            self.pass_on(Stream::Output, note.as_bytes());
        }
        self.pass_on(Stream::Output, &std::mem::take(&mut state.tail));
    }

    pub fn play(&self, transcript: &Transcript) {
        transcript.parts.iter().for_each(|(stream, bytes)| self.push(*stream, bytes));
        self.finish();
    }

    /// `None` if it is longer than [`LONGEST_TRANSCRIPT`].
    pub fn transcript(&self, status: i32) -> Option<Transcript> {
        let state = lock(&self.state);
        (state.len <= LONGEST_TRANSCRIPT).then(|| Transcript { status, parts: state.parts.clone() })
    }

    fn go_live(&self, state: &mut RelayState) {
        if !std::mem::replace(&mut state.is_live, true) {
            state.parts.iter().for_each(|(stream, bytes)| self.pass_on(*stream, bytes));
        }
    }

    /// A reader that has gone is no fault of the command's.
    fn pass_on(&self, stream: Stream, bytes: &[u8]) {
        let to =
            if stream == Stream::Error && !self.is_merged { &self.error } else { &self.output };
        to.iter().for_each(|mut file| drop(file.write_all(bytes)));
    }
}
