//! `hone ci run`: each builder's steps in turn, each with a log.

use crate::arguments::ci::RunOptions;
use crate::commands::output::print;
use crate::testing::{Outcome, Verdict, junit, tail};
use anyhow::Result;
use hone_base::{Environment, OrCannot, Streams, shell};
use hone_builders::{BuilderFile, Step, Work, Workspace};
use hone_os::{Ending, Exit, LocalRunner};
use hone_session::{Meter, Reporter, ninja_program};
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

const LINES_SHOWN: usize = 40;
const LONGEST_LOG_NAME: usize = 60;

struct Run<'a> {
    workspace: Workspace<'a>,
    options: &'a RunOptions,
    is_clean: bool,
    runner: &'a LocalRunner,
    environment: &'a Environment,
}

pub fn run(
    builder_file: &BuilderFile,
    options: &RunOptions,
    environment: &Environment,
) -> Result<i32> {
    let builders = builder_file.choose(&options.choice.names, &options.choice.tags)?;
    let since = options.changed_since.as_deref().map(|it| builder_file.resolve(it)).transpose()?;
    let (root, hone) =
        (options.root.as_deref().map(std::path::absolute).transpose()?, std::env::current_exe()?);
    let runner = &LocalRunner::default();
    let _watch = runner.stop_on_signal()?;
    let mut suites = Vec::new();
    for builder in builders.into_iter().take_while(|_| !runner.is_stopped()) {
        if since.as_ref().map(|it| builder_file.has_changed(builder, it)).transpose()?
            == Some(false)
        {
            print(&format!("{}: skipped, since its paths have not changed\n", builder.name));
            suites.push((&builder.name[..], vec![skipped(&builder.name)]));
            continue;
        }
        let workspace = Workspace::new(builder_file, builder, root.as_deref());
        let is_clean = options.clean || builder.is_clean;
        let steps = match options.rehearse {
            true => workspace.dry_run(&hone, &ninja_program(environment)?, is_clean),
            false => workspace.steps(&hone, is_clean),
        };
        print(&format!("{}: in {}\n", builder.name, workspace.directory.display()));
        if options.dry_run {
            let commands = steps.iter().filter_map(|it| Some((&it.name, spelled(&it.work)?)));
            print(&String::from_iter(
                commands.map(|(name, line)| format!("  # {name}\n  {line}\n")),
            ));
            continue;
        }
        let outcomes = Run { workspace, options, is_clean, runner, environment }
            .all(&steps)
            .unwrap_or_else(|error| {
                print(&format!("  FAILED  {error:#}\n"));
                let verdict = Verdict::Failed(format!("{error:#}"));
                vec![Outcome { verdict, ..skipped("prepare") }]
            });
        suites.push((&builder.name[..], outcomes));
    }
    let failed = suites.iter().filter(|it| it.1.iter().any(|step| step.fault().is_some()));
    let failed: Vec<_> = failed.map(|it| it.0).collect();
    let skipped = suites.iter().filter(|it| it.1.iter().all(Outcome::is_skipped)).count();
    options.junit.iter().try_for_each(|file| junit::write(file, &suites))?;
    if runner.is_stopped() {
        return Ok(Exit::INTERRUPTED);
    } else if !options.dry_run {
        print(&crate::testing::tally(suites.len(), skipped, &failed));
    }
    Ok(i32::from(!failed.is_empty()))
}

impl Run<'_> {
    fn all(&self, steps: &[Step]) -> Result<Vec<Outcome>> {
        let state = self.workspace.claim()?;
        let _lock = Reporter::plain(self.environment).lock(&state)?;
        let given = self.options.logs.as_ref();
        let logs = given.map_or(self.workspace.logs(), |it| it.join(self.workspace.slug()));
        fs::create_dir_all(&logs).or_cannot("create", &logs)?;
        let is_earlier_log = |file: &PathBuf| {
            file.extension().is_some_and(|it| it == "log")
                && file.file_name().is_some_and(|it| it.as_encoded_bytes()[0].is_ascii_digit())
        };
        let files = logs.read_dir()?.flatten().map(|it| it.path());
        files.filter(is_earlier_log).try_for_each(fs::remove_file)?;

        // After a failed check only the checks beside it still run. Any other failure ends the builder.
        let (mut outcomes, mut has_failed, mut is_over) = (Vec::new(), false, false);
        for step in steps {
            is_over |= (has_failed && !step.is_check) || self.runner.is_stopped();
            match &step.work {
                Work::Prepare { .. } if is_over => {}
                Work::Prepare { stage, recipe, files } => {
                    self.workspace.prepare(stage, *recipe, files, self.is_clean)?
                }
                Work::Command { .. } if is_over => outcomes.push(skipped(&step.name)),
                Work::Command { .. } => {
                    let words = step.name.split(|c: char| !c.is_ascii_alphanumeric());
                    let words: Vec<_> = words.filter(|it| !it.is_empty()).collect();
                    let name: String = words.join("-").chars().take(LONGEST_LOG_NAME).collect();
                    let outcome =
                        self.one(step, &logs.join(format!("{:02}-{name}.log", outcomes.len() + 1)));
                    has_failed |= outcome.fault().is_some();
                    is_over |= has_failed && !step.is_check;
                    outcomes.push(outcome);
                }
            }
        }
        Ok(outcomes)
    }

    fn one(&self, step: &Step, log: &Path) -> Outcome {
        let started = Instant::now();
        let ending = match self.options.verbose {
            true => self.supervise(step, log),
            false => Meter::during(&step.name, self.environment, |_| self.supervise(step, log)),
        };
        let verdict = match ending {
            Err(error) => Verdict::Failed(format!("cannot run it: {error}")),
            Ok(Ending::Exited(0)) => Verdict::Passed,
            Ok(ending) => Verdict::of_failure(ending, step.timeout_seconds),
        };
        let (time, output) = (started.elapsed(), tail(log).unwrap_or_default());
        let outcome = Outcome { name: step.name.clone(), verdict, time, output };
        let lines_shown = if self.options.verbose { 0 } else { LINES_SHOWN };
        print(&format!("  {}", outcome.report(lines_shown, log)));
        outcome
    }

    fn supervise(&self, step: &Step, log: &Path) -> io::Result<Ending> {
        let Work::Command { words, variables, directory } = &step.work else {
            return Ok(Ending::Exited(0));
        };
        let mut output = File::create(log)?;
        writeln!(output, "$ {}", spelled(&step.work).unwrap_or_default())?;
        let mut command = Command::new(&words[0]);
        command.args(&words[1..]).current_dir(directory).env("PWD", directory);
        command
            .envs(self.options.jobs.map(|jobs| ("HONE_JOBS", jobs.to_string())))
            .envs(variables.iter().cloned());
        let timeout = Some(Duration::from_secs(step.timeout_seconds)).filter(|it| !it.is_zero());
        let streams = Streams::to_log(output, None)?;
        let command = hone_base::Command { timeout, streams, ..(&command).into() };
        let mut followed = self.options.verbose.then(|| File::open(log)).transpose()?;
        let mut follow = || {
            let copy = |log| io::copy(log, &mut io::stdout()).and_then(|_| io::stdout().flush());
            let _ = followed.as_mut().map(copy);
        };
        let exit = self.runner.run_untraced(&command, &mut |_| follow());
        follow();
        Ok(exit?.ending)
    }
}

fn skipped(name: &str) -> Outcome {
    let verdict = Verdict::Skipped;
    Outcome { name: name.to_owned(), verdict, time: Duration::ZERO, output: String::new() }
}

/// The step as a shell line. Variables' values are left out, since they may be secret.
fn spelled(work: &Work) -> Option<String> {
    let Work::Command { words, variables, directory } = work else { return None };
    let compilers = variables.iter().filter(|it| it.0 == "CC" || it.0 == "CXX");
    let compilers = compilers.map(|it| format!("{}={}", it.0.display(), shell::quote_text(&it.1)));
    let words: Vec<_> = compilers.chain(words.iter().map(shell::quote_text)).collect();
    Some(format!("cd {} && {}", shell::quote_text(directory.as_os_str()), words.join(" ")))
}
