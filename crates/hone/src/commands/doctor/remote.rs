//! The connection to the server, its cache, and a real compile on one of its workers.

use super::{Checks, Status};
use crate::commands::within;
use crate::environment::{Environment, Parallelism};
use crate::reporter::{Reporter, Voice};
use crate::session::{Session, SessionError};
use anyhow::Result;
use hone_cc::shell::quote;
use hone_cc::{Toolset, Wishes};
use hone_engine::Settings;
use hone_exec::remote::{Remote, RemoteMode};
use hone_remote::Client;
use hone_report::Verbosity;
use hone_store::FileDigests;
use std::path::Path;
use std::sync::Arc;

/// A worker may first have to start, and to fetch its image.
const PATIENCES_FOR_A_WORKER: u32 = 6;

/// `scratch` is present if commands can be traced, without which no compile runs remotely.
pub fn check(
    checks: &mut Checks,
    mut environment: Environment,
    scratch: Option<&Path>,
) -> Result<()> {
    let Some(client) = environment.remote.clone() else {
        checks.ok("no server is set; HONE_REMOTE names one");
        return Ok(());
    };
    let (mut settings, findings) = (client.settings().clone(), client.diagnose());
    let mode = settings.policy.mode;
    let severity = if mode == RemoteMode::Remote { Status::Fatal } else { Status::Gap };
    let is_connected = findings.len() > 1 && findings[1].is_ok();
    let is_told =
        |note: &&String| findings.iter().any(|it| it.as_ref().is_err_and(|it| it.contains(*note)));
    if let Some(note) = settings.withheld.as_ref().filter(|it| !is_told(it)) {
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
    let cc = std::env::var("CC").ok().filter(|it| !it.is_empty());
    let wishes =
        Wishes { platform: None, cc: cc.as_deref(), cxx: None, thin_lto: false, sanitizes: false };
    let Ok(toolset) = Toolset::choose(&wishes) else { return Ok(()) };

    (settings.policy.mode, settings.policy.is_read_only) = (RemoteMode::Remote, true);
    settings.longest_action = Some(
        settings.policy.patience.min(std::time::Duration::from_secs(10)) * PATIENCES_FOR_A_WORKER,
    );
    environment.remote =
        Some(Arc::new(Client::new(settings, FileDigests::new(environment.store()))));
    match compile(&environment, &toolset.cc, scratch)? {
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

/// Whether it ran on a worker.
fn compile(
    environment: &Environment,
    cc: &[String],
    scratch: &Path,
) -> Result<Result<bool, String>> {
    let line = bstr::join(" ", cc.iter().map(quote));
    let line = String::from_utf8_lossy(&line).replace('$', "$$");
    let manifest =
        format!("rule cc\n  command = {line} -c $in -o $out\nbuild remote.o: cc remote.c\n");
    std::fs::write(scratch.join("build.ninja"), manifest)?;
    // No cache has seen this directory's name.
    std::fs::write(
        scratch.join("remote.c"),
        format!("#include <stdio.h>\n// {:?}\n", scratch.file_name()),
    )?;
    let mut reporter = Reporter::new(Voice::Hone, Verbosity::Quiet, Default::default(), 1);
    let mut session = Session {
        environment,
        reporter: &mut reporter,
        manifest: b"build.ninja",
        described: None,
        options: Default::default(),
        settings: Settings::default(),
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
        Err(SessionError::Planning(message)) => Err(message),
    })
}
