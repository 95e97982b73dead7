//! The connection to the server, its cache, and a real compile on one of its workers.

use super::checks::{Checks, Status};
use crate::commands::directories::within;
use anyhow::Result;
use hone_base::shell::quote;
use hone_cc::{Preferences, Toolset};
use hone_engine::EngineOptions;
use hone_remote::{Client, Remote, RemoteMode};
use hone_report::Verbosity;
use hone_session::{Parallelism, Reporter, Session, SessionError, Settings, Voice};
use std::path::Path;
use std::rc::Rc;
use std::sync::Arc;

/// A worker may first have to start, and to fetch its image.
const PATIENCES_FOR_A_WORKER: u32 = 6;

/// `scratch` is present if commands can be traced, without which no compile runs remotely.
pub fn check(
    checks: &mut Checks,
    mut settings: Rc<Settings>,
    scratch: Option<&Path>,
) -> Result<()> {
    let Some(client) = settings.remote.clone() else {
        checks.ok("no server is set; HONE_REMOTE names one");
        return Ok(());
    };
    let (mut remote, findings) = (client.settings().clone(), client.diagnose());
    let mode = remote.policy.mode;
    let severity = if mode == RemoteMode::Remote { Status::Fatal } else { Status::Gap };
    let is_connected = findings.len() > 1 && findings[1].is_ok();
    let is_told =
        |note: &&String| findings.iter().any(|it| it.as_ref().is_err_and(|it| it.contains(*note)));
    if let Some(note) = remote.withheld.as_ref().filter(|it| !is_told(it)) {
        checks.lack(Status::Gap, note.clone());
    }
    for finding in findings {
        match finding {
            Ok(text) => checks.ok(text),
            Err(text) => checks.lack(if is_connected { Status::Gap } else { severity }, text),
        }
    }
    let Some(scratch) = scratch.filter(|_| is_connected && mode != RemoteMode::Cache) else {
        return Ok(());
    };
    if mode == RemoteMode::Hybrid && !client.executes() {
        checks.ok("it is only a cache, so all runs here");
        return Ok(());
    }
    let cc = settings.environment.text("CC").filter(|it| !it.is_empty());

    let preferences =
        Preferences { platform: None, cc, cxx: None, thin_lto: false, sanitizes: false };
    let Ok(toolset) = Toolset::choose(&preferences, &settings.environment) else { return Ok(()) };

    (remote.policy.mode, remote.policy.is_read_only) = (RemoteMode::Remote, true);
    remote.longest_action = Some(
        remote.policy.patience.min(std::time::Duration::from_secs(10)) * PATIENCES_FOR_A_WORKER,
    );
    Rc::make_mut(&mut settings).remote = Some(Arc::new(Client::new(remote, settings.store())));
    match compile(&settings, &toolset.cc, scratch)? {
        Ok(true) => checks.ok(format!(
            "a worker compiles with {}, and has the same files as this machine",
            toolset.cc.join(" ")
        )),
        Ok(false) => checks.lack(
            Status::Gap,
            format!("a trial compile with {} could not run on a worker", toolset.cc.join(" ")),
        ),
        Err(message) => checks.lack(severity, message),
    }
    Ok(())
}

/// Runs a trial compile, and returns whether it ran on a worker.
fn compile(settings: &Rc<Settings>, cc: &[String], scratch: &Path) -> Result<Result<bool, String>> {
    let line = bstr::join(" ", cc.iter().map(quote));
    let line = String::from_utf8_lossy(&line).replace('$', "$$");
    let manifest =
        format!("rule cc\n  command = {line} -c $in -o $out\nbuild remote.o: cc remote.c\n");
    std::fs::write(scratch.join("build.ninja"), manifest)?;
    // The scratch directory's name makes the source unique, so no cache can answer.
    let source = format!("#include <stdio.h>\n// {:?}\n", scratch.file_name());
    std::fs::write(scratch.join("remote.c"), source)?;
    let mut reporter =
        Reporter::new(Voice::Hone, Verbosity::Quiet, Default::default(), 1, &settings.environment);
    let mut session = Session {
        settings,
        reporter: &mut reporter,
        manifest: b"build.ninja",
        load_graph: None,
        options: Default::default(),
        engine_options: EngineOptions::default(),
        parallelism: Parallelism::default(),
        keep_depfiles: false,
        source: None,
        is_portable: false,
        phases: Vec::new(),
    };
    let built = within(scratch, || {
        session.build(&mut |it| Ok(it.graph.find(b"remote.o").into_iter().collect()))
    })?;
    Ok(match built {
        Ok(_) => Ok(reporter.cache.on_workers > 0),
        Err(SessionError::Building(error) | SessionError::Regenerating(error)) => {
            Err(error.to_string())
        }
        Err(SessionError::Manifest(error)) => Err(error.to_string()),
        Err(SessionError::Planning(error)) => Err(error.to_string()),
    })
}
