//! The steps that a recipe names itself.

use super::variables::Variables;
use super::{Build, make};
use crate::log::Log;
use anyhow::{Context, Result, ensure};
use hone_base::{MessageSink, OrCannot};
use hone_pkg::{Filter, Question, Step, Task};
use serde_json::{Value, json};
use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

/// Returns the answer of a step that asks.
pub fn run(
    build: &Build<'_>,
    step: &Step,
    variables: &Variables,
    log: &mut Log,
    console: &mut dyn MessageSink,
) -> Result<Option<Value>> {
    let name = match &step.task {
        Task::Ask(question) => format!("the step `{question}`"),
        Task::Write { file, .. } => format!("the step that writes {file}"),
        _ => format!("the step `{}`", step.to_string().trim_end()),
    };
    let directory = &build.work.source().join(&step.directory);
    let command = |program: &str| {
        let found =
            if program.contains('/') { program.into() } else { variables.find_program(program)? };
        anyhow::Ok(variables.command(&found, directory))
    };
    // As in Spack, a step may take the prefix to exist.
    fs::create_dir_all(build.prefix).context("cannot create the prefix")?;
    ensure!(directory.is_dir(), "{name} has no directory to run in");
    let mut answer = None;
    match &step.task {
        Task::Phase(_) | Task::Change(_) => {}
        Task::Ask(Question::File(question)) => {
            answer = Some(question.answer(directory).with_context(|| format!("{name} failed"))?)
        }
        Task::Ask(Question::Variable(name)) => {
            answer = Some(json!(variables.get(name).map(|it| it.to_string_lossy())))
        }
        Task::Ask(Question::Program(name)) => {
            let found = match name.contains('/') {
                true => Some(directory.join(name)).filter(|it| hone_cc::is_executable(it)),
                false => variables.find_program(name).ok(),
            };
            answer = Some(json!(found.map(|it| it.to_string_lossy().into_owned())));
        }
        Task::Ask(Question::Output { line, output, error, may_fail }) => {
            let streams = match (output, error) {
                (true, true) => r#">"$0" 2>&1"#,
                (true, false) => r#">"$0""#,
                (false, true) => r#"2>"$0""#,
                (false, false) => r#"3>"$0""#,
            };
            let script = format!(r#""$@" {streams}{}"#, if *may_fail { " || true" } else { "" });
            let file = build.work.0.join("output");
            log.run(&name, command("sh")?.args(["-c", &script]).arg(&file).args(line), console)?;
            answer =
                Some(json!(String::from_utf8_lossy(&fs::read(&file).or_cannot("read", &file)?)));
        }
        Task::Write { file, text, appends } => {
            log.note(&format!("writing {file}"));
            let mut options = fs::File::options();
            options.create(true).write(true).append(*appends).truncate(!appends);
            let written = options.open(file).and_then(|mut it| it.write_all(text.as_bytes()));
            written.or_cannot("write", file)?;
        }
        Task::Run(line) => {
            let (program, arguments) = line.split_first().context("a step has no program")?;
            log.run(&name, command(program)?.args(arguments), console)?;
        }
        Task::Configure(arguments) => {
            log.run(&name, make::configure(build, variables, directory)?.args(arguments), console)?;
        }
        Task::Make { arguments, parallel } => {
            let mut make = make::make(build, *parallel, variables, directory)?;
            make::run_leniently(&name, make.args(arguments), log, console)?;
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
    Ok(answer)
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
