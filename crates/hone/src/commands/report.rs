//! `hone report`: finds the last build of a project, and writes what there is to say of it.

mod timing;

use super::directories::{directories_to_explain, state_file_in, within};
use super::output::print;
use crate::arguments::{ProjectOptions, ReportOptions};
use anyhow::{Context, Result, ensure};
use hone_base::layout::state_file;
use hone_base::{Environment, is_installed, path};
use hone_engine::Journal;
use hone_graph::{Discovery, Listed};
use hone_ninja::{Discoveries, Manifest};
use hone_report::{Header, HeaderCosts, History, ParseCosts, Record, Report};
use hone_rules::build_graph::manifest_here;
use hone_session::{Meter, RECORD};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

const PAGE: &str = "hone-report.html";

pub fn report(options: &ReportOptions, environment: &Environment) -> Result<i32> {
    let is_stdout = |file: &Option<PathBuf>| file.as_deref() == Some(Path::new("-"));
    let preferences = [options.json, is_stdout(&options.output), is_stdout(&options.trace)];
    let writers = preferences.iter().filter(|&&it| it).count();
    ensure!(writers < 2, "only one of --json, `-o -` and `--trace -` can have standard output");
    let (directory, file) = last_build(&options.project, environment)?;
    let (report, warning) = Meter::during("reading the last build", environment, |_| {
        read(&directory, &file, options.time_sources, environment)
    })?;
    let tell = |line: String| drop(writeln!(io::stderr(), "hone: {line}"));
    warning
        .into_iter()
        .for_each(|error| tell(format!("warning: the headers are left out: {error:#}")));
    if let Some(file) = &options.trace {
        write(file, |out| report.write_trace(out))?;
    }
    let page = options.output.clone().or_else(|| (!options.json).then(|| directory.join(PAGE)));
    if let Some(file) = &page {
        write(file, |out| report.write_page(out))?;
    }
    match page {
        _ if is_stdout(&options.output) || is_stdout(&options.trace) => {}
        Some(page) if !options.json => {
            report.lines().into_iter().for_each(tell);
            print(&format!("{}\n", page.display()));
        }
        _ => print(&(serde_json::to_string_pretty(&report)? + "\n")),
    }
    Ok(0)
}

/// The build directory that has built last, and its record.
fn last_build(options: &ProjectOptions, environment: &Environment) -> Result<(PathBuf, PathBuf)> {
    let dated = |directory: PathBuf| {
        let file = state_file_in(&directory, RECORD).ok()?;
        Some((file.metadata().ok()?.modified().ok()?, directory, file))
    };
    let inside = Some(environment.directory.clone()).filter(|_| options.source.is_none());
    let directories = directories_to_explain(options, inside.as_deref(), environment)?;
    let (_, directory, file) = directories.into_iter().filter_map(dated).max().context(
        "hone has no record of a build\nhint: build first, and give the options that you gave `hone build`, or name the build directory with -B",
    )?;
    Ok((directory, file))
}

/// Also gives any reason why the report has no headers.
fn read(
    directory: &Path,
    file: &Path,
    timed: Option<usize>,
    environment: &Environment,
) -> Result<(Report, Option<anyhow::Error>)> {
    let record = Record::load(file).with_context(|| format!("cannot read {}", file.display()))?;
    let source = hone_project::checkout_of(directory).canonicalize()?;
    // What portable commands have read is known by paths through the link.
    let _linked = hone_project::checkout::Linked::as_marked(&directory.canonicalize()?);
    let identify = &|name: &[u8]| {
        let file = directory.join(path::from_bytes(name));
        let file = file.canonicalize().unwrap_or(file);
        let is_system = is_installed(path::to_bytes(&file))
            && !file.starts_with(&source)
            && !file.starts_with(directory);
        (file.strip_prefix(&source).unwrap_or(&file).display().to_string(), is_system)
    };
    let costs = within(directory, || {
        let Some(mut manifest) = manifest(&record.heading.manifest)? else {
            return Ok(Default::default());
        };
        let traces = timing::traces(&record, &manifest.graph, timed, environment);
        let parse_costs = ParseCosts::of(traces, &|name| identify(name.as_bytes()).0);
        Ok((headers(&mut manifest, identify)?, parse_costs))
    })?;
    let ((headers, parse_costs), warning) =
        costs.map_or_else(|error| (Default::default(), Some(error)), |it| (it, None));
    let prefix = format!(" {}/", source.display());
    let tidy = |text: &str| text.replace(&prefix, " ");
    Ok((Report::new(record, directory.display().to_string(), headers, parse_costs, &tidy), warning))
}

/// Call it in the build directory. A Make project has none: its launchers keep no journal either.
fn manifest(name: &str) -> Result<Option<Manifest>> {
    Ok(match name {
        "build.ninja" => Some(manifest_here()?),
        hone_report::MAKEFILE => None,
        other => Some(Manifest::load(other.as_bytes(), Default::default())?),
    })
}

fn headers(
    manifest: &mut Manifest,
    identify: &dyn Fn(&[u8]) -> (String, bool),
) -> Result<Vec<Header>> {
    let history = &History::load(&state_file(manifest.log_directory(), "history"));
    let file = state_file(manifest.log_directory(), "journal");
    let graph = &mut manifest.graph;
    let journal = &Journal::open(&file, graph, false)?;
    let with_depfiles = graph.actions().filter(|it| it.discovery() == Discovery::Depfile);
    let with_depfiles: Vec<_> = with_depfiles.map(|it| it.id).collect();
    let listed = with_depfiles.into_iter().filter_map(|id| {
        match Discoveries::new(true).listed_inputs(graph, id) {
            Ok(Listed::Inputs(inputs)) => Some((id, inputs)),
            _ => None,
        }
    });
    let listed = &listed.collect::<Vec<_>>();
    Ok(HeaderCosts { graph, journal, history, listed, identify }.rank())
}

/// Not by rename, since the file may be a device or a pipe. `-` is standard output.
fn write(file: &Path, fill: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
    let mut content = Vec::new();
    fill(&mut content)?;
    if file == Path::new("-") {
        print(&String::from_utf8_lossy(&content));
        return Ok(());
    }
    let made = file.parent().map_or(Ok(()), std::fs::create_dir_all);
    let written = made.and_then(|()| std::fs::write(file, content));
    written.with_context(|| format!("cannot write {}", file.display()))
}
