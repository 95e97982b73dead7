//! From the targets' providers to what `hone build`, `run`, `test` and `install` need.

use super::Evaluation;
use crate::registry::defer;
use crate::values::{Arguments, Builtin, Datum, Fields, Spelling, Target, Uses, variables};
use crate::{Catalog, CatalogTarget, Installed, Launch, Test};
use anyhow::{Context, Result, bail, ensure};
use foldhash::HashMap;
use hone_starlark::{Failure, file_and_line};
use std::collections::BTreeSet;

pub(super) fn of(evaluation: &Evaluation) -> Result<Catalog, String> {
    let list = |target: &Target| {
        listing(evaluation, target)
            .map_err(|it| Failure::new(format!("{it:#}"), target.caller.clone()).to_string())
    };
    let mut targets =
        evaluation.targets.borrow().iter().map(list).collect::<Result<Vec<_>, _>>()?;
    add_deps(&evaluation.targets.borrow(), &mut targets);
    let mut installed: Vec<_> = evaluation.installed.take().into_values().collect();
    let built = installed.iter_mut().filter_map(|it| match it {
        Installed::Copy { built, .. } => built.as_mut(),
        Installed::Link { .. } => None,
    });
    let files = targets.iter_mut().flat_map(|target| &mut target.files).chain(built);
    files.for_each(|file| defer(&evaluation.registry.borrow().deferred, file));
    let name =
        evaluation.top.project.settings().get("name").and_then(Datum::as_str).map(str::to_owned);
    Ok(Catalog {
        project: name.unwrap_or_else(|| "project".into()),
        targets,
        installed,
        directories: evaluation.owners.borrow().keys().cloned().collect(),
        folder: evaluation.top.project.folder(),
        prefix: evaluation.uses_prefix.get().then(|| evaluation.setup.prefix.clone()),
        objcopy: evaluation.toolchains.words(false, "objcopy").unwrap_or_default(),
        ..Catalog::default()
    })
}

/// A target depends on those that its attributes name, and on those whose outputs they name.
fn add_deps(declared: &[Target], listed: &mut [CatalogTarget]) {
    let (mut by_directory, mut by_output) = (HashMap::default(), HashMap::default());
    for (index, target) in declared.iter().enumerate() {
        let mut pending: Vec<_> = target.given.iter().map(|it| &it.1).collect();
        let mut deps = BTreeSet::<usize>::new();
        while let Some(datum) = pending.pop() {
            match datum {
                Datum::Target(it) => deps.extend(by_directory.get(&it.context.directory)),
                Datum::Artifact(it) => deps.extend(by_output.get(&it.path)),
                Datum::List(items) | Datum::Tuple(items) => pending.extend(items.iter()),
                Datum::Dict(items) => pending.extend(items.iter().map(|it| &it.1)),
                Datum::Arguments(arguments) => {
                    let mut uses = Uses::default();
                    arguments.collect(&mut uses);
                    deps.extend(uses.inputs.iter().filter_map(|it| by_output.get(&it.path)));
                }
                _ => {}
            }
        }
        listed[index].deps = deps.into_iter().collect();
        by_directory.insert(&target.context.directory, index);
        for output in target.outputs() {
            by_output.entry(output.path.clone()).or_insert(index);
        }
    }
}

fn listing(evaluation: &Evaluation, target: &Target) -> Result<CatalogTarget> {
    let (mut uses, project) = (Uses::default(), &target.context.place.project);
    for name in ["default_outputs", "other_outputs"] {
        let files = target.builtin(Builtin::Default).and_then(|info| info.get(name));
        Arguments::of(files.unwrap_or(&Datum::None))?.collect(&mut uses);
    }
    let program = target
        .builtin(Builtin::Run)
        .map(|info| launch_of(evaluation, info, &mut uses))
        .transpose()?;
    let test = target
        .builtin(Builtin::Test)
        .map(|info| test_of(evaluation, target, info, &mut uses))
        .transpose()?;
    let steps = target.builtin(Builtin::Step).and_then(|info| info.get("commands"));
    let command = |step: &Datum| match step {
        Datum::Instance(info) if info.is(Builtin::Run) => {
            launch_of(evaluation, &info.fields, &mut uses)
        }
        other => {
            bail!("the commands of a StepInfo must each be a RunInfo, not {}", other.kind())
        }
    };
    let commands = steps.and_then(Datum::as_list).unwrap_or_default().iter().map(command);
    Ok(CatalogTarget {
        name: project.qualify(&target.context.name),
        rule: target.rule.name().to_owned(),
        place: target.caller.as_ref().map(file_and_line).unwrap_or_default(),
        deps: Vec::new(),
        is_default: target.is_default && steps.is_none(),
        is_in_subproject: !project.name.is_empty(),
        commands: commands.collect::<Result<_>>()?,
        files: evaluation.registry.borrow_mut().files(&uses),
        program,
        test,
    })
}

fn launch_of(evaluation: &Evaluation, info: &Fields, uses: &mut Uses) -> Result<Launch> {
    let (field, spelling) =
        (|name| info.get(name).unwrap_or(&Datum::None), Spelling::Absolute(&evaluation.setup));
    let (arguments, directory) = (Arguments::of(field("args"))?, Arguments::of(field("cwd"))?);
    [&arguments, &directory].iter().for_each(|it| it.collect(uses));
    let mut words = arguments.strings(spelling);
    ensure!(!words.is_empty(), "its command is empty");
    if arguments.is_shell_line() {
        words = vec!["/bin/sh".into(), "-c".into(), words.concat(), "sh".into()];
    }
    Ok(Launch {
        arguments: words,
        variables: variables(field("env"), spelling, uses)?,
        directory: directory.words(spelling).first().map(|it| it.as_ref().into()),
        why_not_runnable: field("obstacle").as_str().map(str::to_owned),
    })
}

fn test_of(
    evaluation: &Evaluation,
    target: &Target,
    info: &Fields,
    uses: &mut Uses,
) -> Result<Test> {
    let mut launch = launch_of(evaluation, info, uses)?;
    launch.directory.get_or_insert_with(|| target.context.place.directory.clone());
    let timeout = match info.get("timeout") {
        Some(&Datum::Int(seconds)) => u64::try_from(seconds).ok(),
        _ => None,
    };
    let labels = info.get("labels").and_then(Datum::as_list).unwrap_or_default();
    Ok(Test {
        launch,
        timeout_seconds: timeout
            .context("a test's timeout must be a number of seconds, or 0 for none")?,
        labels: labels.iter().filter_map(Datum::as_str).map(str::to_owned).collect(),
        should_fail: matches!(info.get("should_fail"), Some(Datum::Bool(true))),
    })
}
