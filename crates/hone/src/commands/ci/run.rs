//! `hone ci run`: each builder's steps in turn, each with a log.

use super::arguments::RunOptions;
use crate::commands::print;
use crate::environment::ninja_program;
use crate::meter::Meter;
use crate::reporter::{Reporter, Voice};
use crate::testing::{Outcome, Verdict, junit, tail};
use anyhow::{Context, Result};
use hone_builders::{Recipes, Step, Work, Workspace};
use hone_cc::shell;
use hone_exec::{Ending, Exit, SignalWatch, supervise};
use hone_report::Verbosity;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

const LINES_SHOWN: usize = 40;
const LONGEST_LOG_NAME: usize = 60;

struct Run<'a> {
    workspace: Workspace<'a>,
    options: &'a RunOptions,
    is_clean: bool,
    stop: &'a AtomicBool,
}

pub fn run(recipes: &Recipes, options: &RunOptions) -> Result<i32> {
    let builders = recipes.choose(&options.choice.names, &options.choice.tags)?;
    let since = options.changed_since.as_deref().map(|it| recipes.resolve(it)).transpose()?;
    let (root, hone) =
        (options.root.as_deref().map(std::path::absolute).transpose()?, std::env::current_exe()?);
    let (_watch, stop) = SignalWatch::with_flag()?;
    let mut suites = Vec::new();
    for builder in builders.into_iter().take_while(|_| !stop.load(Ordering::Relaxed)) {
        if since.as_ref().map(|it| recipes.has_changed(builder, it)).transpose()? == Some(false) {
            print(&format!("{}: skipped, since its paths have not changed\n", builder.name));
            suites.push((&builder.name[..], vec![skipped(&builder.name)]));
            continue;
        }
        let (workspace, is_clean) =
            (Workspace::new(recipes, builder, root.as_deref()), options.clean || builder.is_clean);
        let steps = match options.rehearse {
            true => workspace.rehearsal(&hone, &ninja_program()?, is_clean),
            false => workspace.steps(&hone, is_clean),
        };
        print(&format!("{}: in {}\n", builder.name, workspace.directory.display()));
        if options.dry_run {
            print(
                &steps
                    .iter()
                    .filter_map(|it| Some(format!("  # {}\n  {}\n", it.name, spelled(&it.work)?)))
                    .collect::<String>(),
            );
            continue;
        }
        let outcomes =
            Run { workspace, options, is_clean, stop: &stop }.all(&steps).unwrap_or_else(|error| {
                print(&format!("  FAILED  {error:#}\n"));
                vec![Outcome {
                    verdict: Verdict::Failed(format!("{error:#}")),
                    ..skipped("prepare")
                }]
            });
        suites.push((&builder.name[..], outcomes));
    }
    let failed: Vec<_> = suites
        .iter()
        .filter(|it| it.1.iter().any(|step| step.fault().is_some()))
        .map(|it| it.0)
        .collect();
    let skipped = suites.iter().filter(|it| it.1.iter().all(Outcome::is_skipped)).count();
    options.junit.iter().try_for_each(|file| junit::write(file, &suites))?;
    if stop.load(Ordering::Relaxed) {
        return Ok(Exit::INTERRUPTED);
    } else if !options.dry_run {
        print(&crate::testing::tally(suites.len(), skipped, &failed));
    }
    Ok(i32::from(!failed.is_empty()))
}

impl Run<'_> {
    fn all(&self, steps: &[Step]) -> Result<Vec<Outcome>> {
        let state = self.workspace.claim()?;
        let _lock =
            Reporter::new(Voice::Hone, Verbosity::Normal, Default::default(), 1).lock(&state)?;
        let logs = self
            .options
            .logs
            .as_ref()
            .map_or(self.workspace.logs(), |it| it.join(self.workspace.slug()));
        fs::create_dir_all(&logs).with_context(|| format!("cannot create {}", logs.display()))?;
        let is_earlier_log = |file: &PathBuf| {
            file.extension().is_some_and(|it| it == "log")
                && file.file_name().is_some_and(|it| it.as_encoded_bytes()[0].is_ascii_digit())
        };
        logs.read_dir()?
            .flatten()
            .map(|it| it.path())
            .filter(is_earlier_log)
            .try_for_each(fs::remove_file)?;

        // After a check has failed only the checks beside it go on, and after anything else nothing does.
        let (mut outcomes, mut has_failed, mut is_over) = (Vec::new(), false, false);
        for step in steps {
            is_over |= (has_failed && !step.is_check) || self.stop.load(Ordering::Relaxed);
            match &step.work {
                Work::Prepare { .. } if is_over => {}
                Work::Prepare { stage, recipe, files } => {
                    self.workspace.prepare(stage, *recipe, files, self.is_clean)?
                }
                Work::Command { .. } if is_over => outcomes.push(skipped(&step.name)),
                Work::Command { .. } => {
                    let words = step
                        .name
                        .split(|c: char| !c.is_ascii_alphanumeric())
                        .filter(|it| !it.is_empty());
                    let name: String = words
                        .collect::<Vec<_>>()
                        .join("-")
                        .chars()
                        .take(LONGEST_LOG_NAME)
                        .collect();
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
            false => Meter::during(&step.name, |_| self.supervise(step, log)),
        };
        let verdict = match ending {
            Err(error) => Verdict::Failed(format!("cannot run it: {error}")),
            Ok(Ending::Exited(0)) => Verdict::Passed,
            Ok(ending) => Verdict::of_failure(ending, step.timeout_seconds),
        };
        let outcome = Outcome {
            name: step.name.clone(),
            verdict,
            time: started.elapsed(),
            output: tail(log).unwrap_or_default(),
        };
        print(&format!(
            "  {}",
            outcome.report(if self.options.verbose { 0 } else { LINES_SHOWN }, log)
        ));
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
        command.stdin(Stdio::null()).stderr(output.try_clone()?).stdout(output);
        let (limit, has_ended) = (
            Some(Duration::from_secs(step.timeout_seconds)).filter(|it| !it.is_zero()),
            AtomicBool::new(false),
        );
        std::thread::scope(|scope| {
            self.options.verbose.then(|| scope.spawn(|| follow(log, &has_ended)));
            let ending = supervise(&mut command, limit, self.stop);
            has_ended.store(true, Ordering::Release);
            ending
        })
    }
}

/// Copies a log to standard output as it grows.
fn follow(log: &Path, has_ended: &AtomicBool) -> io::Result<()> {
    let mut log = File::open(log)?;
    loop {
        let is_last = has_ended.load(Ordering::Acquire);
        io::copy(&mut log, &mut io::stdout()).and_then(|_| io::stdout().flush())?;
        if is_last {
            return Ok(());
        }
        std::thread::sleep(Duration::from_millis(50));
    }
}

fn skipped(name: &str) -> Outcome {
    Outcome {
        name: name.to_owned(),
        verdict: Verdict::Skipped,
        time: Duration::ZERO,
        output: String::new(),
    }
}

/// The values of variables stay out of it, since a recipe may pass a secret on.
fn spelled(work: &Work) -> Option<String> {
    let Work::Command { words, variables, directory } = work else { return None };
    let compilers = variables
        .iter()
        .filter(|it| it.0 == "CC" || it.0 == "CXX")
        .map(|it| format!("{}={}", it.0.display(), shell::quote_text(&it.1)));
    let words: Vec<_> = compilers.chain(words.iter().map(shell::quote_text)).collect();
    Some(format!("cd {} && {}", shell::quote_text(directory.as_os_str()), words.join(" ")))
}
