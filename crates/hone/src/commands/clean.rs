//! `hone clean`: removes what builds made, and keeps how they were configured.

use super::directories::{built_directories, within};
use crate::arguments::ProjectOptions;
use anyhow::{Result, anyhow};
use hone_base::Environment;
use hone_ninja::Options;
use hone_ninja::tools::{self, Invocation};
use hone_project::make::MakePlan;
use hone_rules::build_graph::BuildFileGraph;
use hone_session::{Make, Reporter, Settings};
use std::io::stderr;
use std::path::Path;

pub fn clean(options: &ProjectOptions, environment: &Environment) -> Result<i32> {
    let directories = built_directories(options, environment)?;
    let (mut reporter, mut status) = (Reporter::plain(environment), 0);
    if directories.is_empty() {
        reporter.progress.inform("nothing has been built.");
    }
    for directory in directories {
        // Where no lock can be made, nothing can be removed either, and the tool will say so.
        let _lock = reporter.lock(&directory).ok();
        reporter.progress.inform(&format!("in {}", directory.display()));
        if let Some(plan) = &MakePlan::load(&directory) {
            let settings = &*Settings::read(&plan.source, environment)?;
            let exit =
                Make { plan, settings, parallelism: Default::default(), checks: false }.clean()?;
            if !exit.is_success() {
                let said = String::from_utf8_lossy(&exit.output);
                let text = format!(
                    "`make clean` failed, so only what compilers and archivers made is removed:\n{}",
                    said.trim()
                );
                reporter.progress.print_diagnostic("warning", &text);
            }
            continue;
        }
        if let Some(count) = within(&directory, || Some(BuildFileGraph::open()?.clean()))? {
            reporter.progress.inform(&format!("removed {count} files."));
            continue;
        }
        for manifest in hone_project::manifests_in(&directory) {
            status |= clean_manifest(&directory, manifest.as_bytes(), environment)?;
        }
    }
    Ok(status)
}

/// Returns the exit status. The caller holds the directory's lock.
pub fn clean_manifest(directory: &Path, manifest: &[u8], environment: &Environment) -> Result<i32> {
    let (out, err) = (&mut stderr(), &mut stderr());
    let tool = tools::find(b"clean").map_err(|message| anyhow!(message))?;
    Ok(within(directory, || {
        let mut call = Invocation {
            environment: &hone_os::machine::in_current_directory(environment),
            manifest,
            options: Options::default(),
            arguments: Vec::new(),
            dry_run: false,
            verbose: false,
            out,
            err,
        };
        (tool.run)(&mut call)
    })??)
}
