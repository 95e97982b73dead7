//! Runs a configure step as an observed action, and its checks as further ones.

use crate::checks::{self, CheckServer};
use crate::{Observer, Parallelism, Reporter, Settings, Wiring, ninja_program};
use anyhow::{Context, Result};
use bstr::ByteSlice;
use hone_base::layout::state_file;
use hone_base::{Command, MessageSink, Relay, Streams, lock, path};
use hone_cc::observed::Step;
use hone_engine::BuildError;
use hone_graph::{Delegations, Kind};
use hone_os::Signal;
use hone_project::{ConfigureStep, Configured};
use hone_report::History;
use std::fs::{self, File};
use std::os::fd::AsFd;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

/// The process must be in the step's directory.
pub fn configure(
    step: ConfigureStep<'_>,
    settings: &Rc<Settings>,
    reporter: &mut Reporter,
) -> Result<Configured> {
    let mut observer = Observer { wiring: Wiring::new(settings, Parallelism::default()) };
    let ConfigureStep { command, directory, compilers, .. } = step;
    // What the step prints is progress, and its trial builds are no events of ours.
    command.env_remove("HONE_EVENTS");
    let name = command.get_program().display().to_string();
    if observer.check_usable().is_err() {
        if command.get_current_dir().is_none() {
            command.current_dir(&settings.environment.directory);
        }
        let status = command.stdout(std::io::stderr()).status();
        return Ok(Configured::Ended(
            status.with_context(|| format!("cannot run {name}"))?.code().unwrap_or(1),
        ));
    }

    let links = directory.join(checks::LINKS);
    let search_path = checks::link_compilers(
        &links,
        compilers,
        &ninja_program(&settings.environment)?,
        &settings.environment,
    )?;
    let (server, footprint) = (CheckServer::new()?, Delegations::default());
    // A hit in ccache would hide what a compiler reads.
    command
        .env(checks::SOCKET, server.name())
        .env("CCACHE_DISABLE", "1")
        .envs(search_path.map(|it| ("PATH", it)));
    let relay =
        Relay::to_file(File::from(std::io::stderr().as_fd().try_clone_to_owned()?), Duration::ZERO);
    let relay = Relay { is_terminal: reporter.coaxes_colour, ..relay };
    let definition = if relay.is_terminal { "in-colour" } else { "" };
    let command = Command {
        streams: Streams::Relayed(Arc::new(relay)),
        ..Command::isolated(command, &settings.environment)
    };
    // Its files have every option, and an option may be a secret.
    observer.wiring.uses_remote = hone_cc::observed::has_only_plain_options(&command.words());
    let mut observed =
        observer.prepare((Step::Configure, step.name), &command, definition.as_bytes(), Vec::new());
    (observed.delegated, observed.reports_to) =
        (Some(server.footprints.clone()), Some(footprint.clone()));
    let (ran, checks) = server.during(settings, || observer.run(command, observed));

    let (ending, observation) = match ran {
        Err(BuildError::Interrupted) => hone_os::die_by(Signal::INTERRUPT.number()),
        ran => ran?,
    };
    for check in &checks {
        reporter.write_log(|it| {
            it.add_observed(Kind::CONFIGURE, "check", &check.result, check.ms, Some(step.name))
        });
    }
    let mut history = History::new(state_file(step.history, "history"));
    reporter.keep_observation(Kind::CONFIGURE, step.name, &observation, &mut history);
    history.flush();
    anyhow::ensure!(
        observation.complaint.is_empty(),
        "cannot run {name}: {}",
        observation.complaint.trim()
    );
    observation.warnings.iter().for_each(|it| reporter.warn(it));
    observation.notes.iter().for_each(|it| reporter.progress.print_diagnostic("note", it));
    match checks.iter().filter(|it| it.is_reused()).count() {
        _ if observation.is_reused() => {
            reporter.progress.inform(&format!("restored the {} step", step.name))
        }
        0 => {}
        count => reporter.progress.inform(&format!("restored {count} of {} checks", checks.len())),
    }

    let written = lock(&footprint).pop().unwrap_or_default().written;
    let names_links = |file: &Vec<u8>| {
        // Meson gives the full path to CMake when it looks for a dependency, and the link stays for that.
        !file.contains_str("/meson-private/")
            && !file.ends_with(b".log")
            && !file.ends_with(b"log.txt")
            && fs::read(path::from_bytes(file))
                .is_ok_and(|it| it.contains_str(path::to_bytes(&links)))
    };
    Ok(match ending.code() {
        0 if !compilers.is_empty() && written.iter().any(names_links) => Configured::NamesLinks,
        status => Configured::Ended(status),
    })
}
