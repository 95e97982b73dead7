//! `hone ci`: listing, running and exporting the builders of a `CI.hone`.

mod run;

use super::output::print;
use crate::arguments::ci::{CiArguments, CiCommand, Server};
use crate::services;
use anyhow::{Context, Result};
use hone_base::Environment;
use hone_builders::{Builder, BuilderFile, FILE, export};
use hone_graph::FactSource;
use hone_rules::build_graph::HostServices;
use hone_rules::{Answer, Host, Probe};
use serde_json::json;
use std::sync::Arc;

/// The host of a `CI.hone`, which may print but has no probes.
struct Printer(HostServices);

impl Host for Printer {
    fn probe(&mut self, _: &Probe) -> Result<Answer, String> {
        Err(format!("a {FILE} cannot run commands"))
    }

    fn facts(&self) -> Arc<dyn FactSource> {
        self.0.facts.clone()
    }

    fn print(&mut self, text: &str) {
        (self.0.print)(text);
    }

    fn peak_kb(&self) -> Option<u64> {
        (self.0.peak_kb)()
    }
}

fn load(arguments: &CiArguments, environment: &Environment) -> Result<BuilderFile> {
    let name = arguments.file.as_deref().unwrap_or(FILE.as_ref());
    let given = arguments.source.clone().unwrap_or_default().join(name);
    let directory = given.with_file_name(".").canonicalize().ok().filter(|_| given.is_file());
    let directory = directory.with_context(|| {
        let hint = "name the source directory with -C, or the file with --file";
        format!("there is no {}\nhint: {hint}", given.display())
    })?;
    let file = directory.join(given.file_name().unwrap_or_default());
    BuilderFile::load(&file, &mut Printer(services::for_build_files(environment)))
}

pub fn ci(arguments: &CiArguments, environment: &Environment) -> Result<i32> {
    match &arguments.command {
        CiCommand::Reference => print(&hone_builders::reference()?),
        CiCommand::List { choice, json } => {
            let builder_file = load(arguments, environment)?;
            let builders = builder_file.choose(&choice.names, &choice.tags)?;
            print(&match json {
                true => format!(
                    "{:#}\n",
                    json!({ "builders": builders.into_iter().map(as_json).collect::<Vec<_>>() })
                ),
                false => builders.into_iter().map(describe).collect(),
            });
        }
        CiCommand::Run(options) => {
            return run::run(&load(arguments, environment)?, options, environment);
        }
        CiCommand::Export { server, choice } => {
            let builder_file = load(arguments, environment)?;
            let export =
                if matches!(server, Server::Buildbot) { export::buildbot } else { export::github };
            print(&export(&builder_file, &builder_file.choose(&choice.names, &choice.tags)?));
        }
    }
    Ok(0)
}

fn describe(builder: &Builder) -> String {
    let has_stages = builder.stages.len() > 1;
    let stages = builder.stages.iter().filter(|_| has_stages).map(|it| it.name.clone()).collect();
    let lists = [
        ("tags", &builder.tags),
        ("workers", &builder.workers),
        ("paths", &builder.paths),
        ("stages", &stages),
    ];
    let lists = lists.iter().filter(|it| !it.1.is_empty());
    let lists = lists.map(|(name, items)| format!("{name}: {}", items.join(", ")));
    let lines = builder.description.lines().map(str::to_owned).chain(lists);
    format!("{}\n{}", builder.name, lines.map(|line| format!("    {line}\n")).collect::<String>())
}

fn as_json(builder: &Builder) -> serde_json::Value {
    let repositories = builder.repositories.iter();
    let repositories =
        repositories.map(|it| json!({ "name": it.name, "url": it.url, "revision": it.revision }));
    json!({
        "name": builder.name,
        "description": builder.description,
        "tags": builder.tags,
        "workers": builder.workers,
        "directory": builder.directory,
        "collapse": builder.collapses,
        "clean": builder.is_clean,
        "paths": builder.paths,
        "repositories": repositories.collect::<Vec<_>>(),
        "stages": builder.stages.iter().map(|it| &it.name).collect::<Vec<_>>(),
    })
}
