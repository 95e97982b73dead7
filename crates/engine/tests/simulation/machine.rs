//! A runner whose commands are calls of the project's tool, and may be killed or stopped half way.

use crate::chance::Chance;
use crate::project::run_tool;
use hone_base::Command;
use hone_os::{Access, AccessKind, Ending, Exit, Runner, Signal, Tracing};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::{fs, io, thread};

/// What the commands and the server of one build share.
#[derive(Default)]
pub struct Machine {
    faults: Option<u64>,
    pub has_crashed: AtomicBool,
    pub stopped: AtomicU64,
    pub lost_workers: AtomicU64,
    pub overtaken_workers: AtomicU64,
}

pub struct FakeRunner {
    machine: Arc<Machine>,
    is_stopped: AtomicBool,
}

impl Machine {
    pub fn new(faults: Option<u64>) -> Self {
        Self { faults, ..Self::default() }
    }

    /// Whether the fault `what` strikes `subject`, which it does once in `count` if the build has faults.
    pub fn strikes(&self, what: &str, subject: &[u8], count: usize) -> bool {
        self.faults.is_some_and(|seed| {
            Chance::about(seed, &[what.as_bytes(), subject].concat()).one_in(count)
        })
    }
}

impl FakeRunner {
    pub fn new(machine: Arc<Machine>) -> Self {
        Self { machine, is_stopped: false.into() }
    }
}

impl Runner for FakeRunner {
    fn run(&self, command: &Command, mut tracing: Option<Tracing<'_>>) -> io::Result<Exit> {
        let line = String::from_utf8(command.shell_line()).unwrap();
        let mut access = |kind, file: &str| {
            tracing.iter_mut().for_each(|it| (it.on_access)(Access::Path(kind, file.as_bytes())))
        };
        let mut read = |file: &str| {
            access(AccessKind::Read, file);
            fs::read_to_string(file).ok()
        };
        let Some((output, text)) = run_tool(&line, &mut read) else {
            return Ok(Exit::failure("error"));
        };
        access(AccessKind::Create, &output);
        fs::write(&output, "half;h0;")?;
        // Long enough for other actions to find the cores busy, and go to the cluster.
        thread::sleep(std::time::Duration::from_millis(1));
        let turns = if self.machine.strikes("slow", line.as_bytes(), 3) { 200 } else { 1 };
        (0..turns).take_while(|_| !self.is_stopped.load(SeqCst)).for_each(|_| thread::yield_now());
        if self.is_stopped.load(SeqCst) {
            self.machine.stopped.fetch_add(1, SeqCst);
            return Ok(Exit::new(Ending::Interrupted, Vec::new()));
        } else if self.machine.has_crashed.load(SeqCst)
            || self.machine.strikes("kill", line.as_bytes(), 12)
        {
            return Ok(Exit::new(Ending::Killed(9), Vec::new()));
        }
        fs::write(output, text).map(|()| Exit::success(Vec::new()))
    }

    fn can_trace(&self) -> Result<(), String> {
        Ok(())
    }

    fn child_runner(&self) -> Arc<dyn Runner> {
        Arc::new(Self::new(self.machine.clone()))
    }

    fn stop(&self, _: Signal, _: bool) {
        self.is_stopped.store(true, SeqCst);
    }
}
