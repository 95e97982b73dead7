//! The steps that a recipe names itself.

use super::variables::Variables;
use super::{Build, make};
use crate::log::Log;
use anyhow::{Context, Result, ensure};
use hone_base::{MessageSink, OrCannot};
use hone_pkg::{Filter, Step, Task};
use std::fs;
use std::path::{Path, PathBuf};

pub fn run(
    build: &Build<'_>,
    step: &Step,
    variables: &Variables,
    log: &mut Log,
    console: &mut dyn MessageSink,
) -> Result<()> {
    let name = format!("the step `{}`", step.to_string().trim_end());
    let directory = &build.work.source().join(&step.directory);
    let command = |program: &str| {
        let found =
            if program.contains('/') { program.into() } else { variables.find_program(program)? };
        anyhow::Ok(variables.command(&found, directory))
    };
    // As in Spack, a step may take the prefix to exist.
    fs::create_dir_all(build.prefix).context("cannot create the prefix")?;
    ensure!(directory.is_dir(), "{name} has no directory to run in");
    match &step.task {
        Task::Phase(_) => {}
        Task::Run(line) => {
            let (program, arguments) = line.split_first().context("a step has no program")?;
            log.run(&name, command(program)?.args(arguments), console)?;
        }
        Task::Configure(arguments) => {
            log.run(&name, make::configure(build, variables, directory)?.args(arguments), console)?;
        }
        Task::Make { arguments, parallel } => {
            let mut make = make::make(build, *parallel, variables, directory)?;
            log.run(&name, make.args(arguments), console)?;
        }
        Task::Copy { pattern, to, is_tree } => {
            let (mut copy, mut files) = (command("cp")?, matching(directory, pattern)?);
            ensure!(!files.is_empty(), "{name} finds nothing to copy");
            if *is_tree {
                fs::create_dir_all(directory.join(to)).or_cannot("create", to)?;
                files.iter_mut().for_each(|it| it.push("."));
                copy.arg("-RP");
            }
            log.run(&name, copy.args(["-f", "--"]).args(files).arg(to), console)?;
        }
        Task::Filter(filter) => {
            log.note(&step.to_string());
            edit(&directory.join(&filter.file), filter)
                .with_context(|| format!("{name} failed"))?;
        }
    }
    // Remove the prefix if it is still empty, so that the installation can use `DESTDIR`.
    let _ = fs::remove_dir(build.prefix);
    Ok(())
}

fn matching(directory: &Path, pattern: &str) -> Result<Vec<PathBuf>> {
    let plain = directory.join(pattern);
    if plain.exists() {
        return Ok(vec![plain]);
    }
    let whole = Path::new(&glob::Pattern::escape(&directory.to_string_lossy())).join(pattern);
    // As in a shell, a wildcard passes over hidden files.
    let is_hidden = |it: &PathBuf| {
        let dotted = |path: &Path| {
            path.file_name().is_some_and(|it| it.as_encoded_bytes().starts_with(b"."))
        };
        dotted(it) && !dotted(&whole)
    };
    Ok(glob::glob(&whole.to_string_lossy())?.flatten().filter(|it| !is_hidden(it)).collect())
}

/// A file that is not UTF-8 is taken for Latin-1, so that its other bytes stay as they are.
fn edit(file: &Path, filter: &Filter) -> Result<()> {
    if filter.may_be_absent && !file.exists() {
        return Ok(());
    }
    let old = fs::read(file)?;
    let new = match str::from_utf8(&old) {
        Ok(text) => filter.apply(text)?.into_bytes(),
        Err(_) => {
            let text = filter.apply(&String::from_iter(old.iter().map(|&it| char::from(it))))?;
            let bytes = text.chars().map(u8::try_from).collect::<Result<_, _>>();
            bytes.context("the file is not UTF-8, and the replacement is not Latin-1")?
        }
    };
    if new != old {
        // Replace the file, since it may be read-only or a hard link.
        let permissions = fs::metadata(file)?.permissions();
        hone_base::publish(&file.canonicalize()?, &new)?;
        fs::set_permissions(file, permissions)?;
    }
    Ok(())
}
