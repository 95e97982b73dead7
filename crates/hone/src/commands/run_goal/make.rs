//! `build`, `run`, `test` and `install` in a project that Make builds.

use crate::commands::goal::{End, Goal};
use crate::commands::project_build::ProjectBuild;
use anyhow::{Result, ensure};
use bstr::ByteSlice;
use hone_base::path;
use hone_project::emulator_for;
use hone_project::make::{CommandLog, System, makefiles};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

pub fn run_goal(build: &mut ProjectBuild, goal: &Goal) -> Result<End> {
    let targets = if let Goal::Build(targets) = goal { &targets[..] } else { &[] };
    // Many Makefiles expect `make` to have run before `make check` or `make install`.
    let only_lists = matches!(goal, Goal::Test(options) if options.list);
    if !only_lists && let status @ 1.. = build.run_make(targets, matches!(goal, Goal::Build(_)))? {
        return Ok(End::Status(status));
    }
    match goal {
        Goal::Build(_) => Ok(End::Status(0)),
        Goal::Run(target, arguments) => {
            let program = match program(build, target) {
                Ok(program) => program,
                // It may be one that the default target leaves out.
                Err(error) => match build.run_make(std::slice::from_ref(target), false)? {
                    0 => program(build, target)?,
                    _ => return Err(error),
                },
            };
            let emulator =
                emulator_for(build.project.build_directory(), build.project.environment())?;
            let words: Vec<_> = emulator.iter().map(PathBuf::from).chain([program]).collect();
            let mut command = Command::new(&words[0]);
            command.args(&words[1..]).args(arguments);
            Ok(End::Command(command))
        }
        Goal::Test(options) => super::make_tests::test(build, options).map(End::Status),
        Goal::Install(prefix, _) => install(build, prefix).map(End::Status),
    }
}

fn program(build: &ProjectBuild, name: &str) -> Result<PathBuf> {
    let plan = build.project.make_plan()?;
    let is_program = |it: &PathBuf| hone_cc::is_executable(it);
    if let Some(named) = Some(plan.work.join(name)).filter(is_program) {
        return Ok(named);
    }
    let linked = plan.work.join(CommandLog::load(&plan).program(name)?);
    // Libtool's script finds the libraries that are not installed yet.
    let hidden_in = linked.parent().filter(|it| it.ends_with(".libs"));
    let script = hidden_in.zip(linked.file_name()).map(|(it, name)| it.with_file_name(name));
    Ok(script.filter(is_program).unwrap_or(linked))
}

fn install(build: &mut ProjectBuild, prefix: &Path) -> Result<i32> {
    let text = prefix.to_string_lossy();
    build.with_make(|make, reporter| {
        let is_odd = |c: &char| c.is_ascii() && !c.is_ascii_alphanumeric() && !"/._-+@~".contains(*c);
        // Automake quotes its directories. Other Makefiles would split the path, and install elsewhere.
        if let Some(odd) = text.chars().find(is_odd).filter(|&it| it != ' ' || !make.plan.is_automake()) {
            anyhow::bail!("Make cannot install under {text}, which has {odd:?} in it");
        }
        if make.plan.system != System::Autoconf {
            let dry_run = make.command()?.args(["-n", "install"]).stdin(Stdio::null()).output()?;
            // A dry run stops where a recipe needs the effect of an earlier one.
            let names_prefix = |text: &[u8]| ["(PREFIX)", "{PREFIX}", "(prefix)", "{prefix}"].iter().any(|it| text.contains_str(it));
            let is_unfinished = !dry_run.status.success()
                && (dry_run.stdout.is_empty() || makefiles(&make.plan.work).any(|it| names_prefix(&it.1)));
            ensure!(
                is_unfinished || dry_run.stdout.contains_str(path::to_bytes(prefix)),
                "`make install` heeds neither PREFIX nor prefix, so it would not install under {text}\n\
                 hint: give the Makefile's own variable with -D NAME={text}"
            );
        }
        // Rules that install are seldom safe to run at once.
        let serial = hone_session::Make { parallelism: hone_session::Parallelism { jobs: Some(1), load: None }, ..*make };
        Ok(serial.run(serial.command()?.arg("install"), true, reporter)?.0)
    })
}
