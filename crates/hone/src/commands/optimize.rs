//! `hone optimize`: builds each variant that the optimisation asks for, and writes its reports.

use super::directories::{locate_exactly, request};
use super::output::print;
use super::project_build::{ProjectBuild, Purpose};
use crate::arguments::BuildOptions;
use crate::arguments::optimize::OptimizeOptions;
use anyhow::{Context, Result, bail, ensure};
use hone_base::layout::{check_vacant, create_state_directory};
use hone_base::{Environment, OrCannot, path, publish};
use hone_cc::{Mode, Os, Platform};
use hone_optimize::{Built, Host, Interrupted, Layout, Request, Tuning, Work};
use hone_os::Exit;
use hone_project::{Configuration, Lto, PresetKind};
use hone_rules::build_graph::BuildFileGraph;
use hone_session::{Meter, Reporter, Settings, Wiring};
use std::path::{Path, PathBuf};
use std::time::Duration;

struct Variants<'a> {
    options: &'a OptimizeOptions,
    source: &'a Path,
    /// The configuration of the baseline.
    configuration: Configuration,
    reporter: Reporter,
    meter: &'a Meter,
    environment: &'a Environment,
}

pub fn optimize(options: &OptimizeOptions, environment: &Environment) -> Result<i32> {
    let (source, directory, configuration) = place(&options.build, &options.target, environment)?;
    let request = request_for(options, &source, &directory, environment)?;
    let page = destination(options.html.as_ref().unwrap_or(&directory.join("report.html")))?;
    let mut reporter = Reporter::plain(environment);
    let own = directory.parent().filter(|_| options.build.project.build.is_none());
    if own.is_none()
        && !directory.join("baseline").join(hone_base::layout::STATE_DIRECTORY).is_dir()
    {
        check_vacant(&directory, &["report.html", "report.json", "memos", "output"])
            .map_err(anyhow::Error::msg)?;
    }
    let _lock = (own.map_or(Ok(()), create_state_directory))
        .and_then(|()| std::fs::create_dir_all(&directory))
        .and_then(|()| reporter.lock(&directory))
        .or_cannot("use", &directory)?;

    let (report, mut reporter) =
        Meter::during(&format!("optimising {}", options.target), environment, |meter| {
            let mut host =
                Variants { options, source: &source, configuration, reporter, meter, environment };
            (hone_optimize::optimize(&request, &mut host), host.reporter)
        });
    let report = match report {
        Err(error) if error.is::<Interrupted>() => {
            reporter.progress.inform(&Interrupted.to_string());
            return Ok(Exit::INTERRUPTED);
        }
        report => report?,
    };
    for (file, text) in [(&directory.join("report.json"), report.json()?), (&page, report.html())] {
        publish(file, text.as_bytes()).or_cannot("write", file)?;
    }
    reporter.progress.inform(&format!("the report is in {}", page.display()));
    print(&if options.json { report.json()? } else { report.table() });
    Ok(0)
}

/// The source directory, the directory that holds the variants, and their configuration.
fn place(
    options: &BuildOptions,
    target: &str,
    environment: &Environment,
) -> Result<(PathBuf, PathBuf, Configuration)> {
    let given = &options.project;
    let mut configuration = Configuration { profile: None, ..request(given, environment)? };
    let baseline = given.build.as_ref().map(|it| it.join("baseline"));
    let baseline = baseline.filter(|it| hone_project::is_configured(it));
    let build = baseline.as_deref().or(given.build.as_deref());
    let project = locate_exactly(
        given.source.as_deref(),
        build,
        configuration.clone(),
        PresetKind::Build,
        environment,
    )?;
    ensure!(
        project.can_be_configured(),
        "{} has only a build.ninja, from which no variants can be built",
        project.source_directory().display()
    );
    if given.build.is_some() {
        configuration = Configuration { profile: None, prefix: None, ..project.configuration() };
    }
    configuration.uses_llvm = true;
    configuration.mode =
        configuration.mode.or(configuration.preset.is_none().then_some(Mode::Release));
    let build = project.build_directory();
    let directory = match (&given.build, baseline) {
        (Some(_), Some(_)) => build.parent().unwrap_or(build).to_owned(),
        // A configured build directory only supplies its options, and is otherwise left alone.
        (Some(_), None) if hone_project::is_configured(build) => build.join("hone-optimize"),
        (Some(_), None) => build.to_owned(),
        (None, _) => {
            let target = target.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_");
            let name =
                format!("optimize-{target}-{}", project.directory_name_for(configuration.mode));
            project.source_directory().join(hone_project::BUILD_DIRECTORIES).join(name)
        }
    };
    ensure!(
        !project.source_directory().starts_with(&directory),
        "the build directory {} has the sources in it\nhint: choose another with -B, or leave -B out",
        directory.display()
    );
    Ok((project.source_directory().to_owned(), directory, configuration))
}

/// Refuses what cannot work, before anything is built.
fn request_for(
    options: &OptimizeOptions,
    source: &Path,
    directory: &Path,
    environment: &Environment,
) -> Result<Request> {
    let lines = |list: &[String]| list.iter().cloned().map(Work::Line).collect::<Vec<_>>();
    let mut train = lines(&options.train);
    train.extend(options.train_tests.then(std::env::current_exe).transpose()?.map(Work::Tests));
    let (measure, check) = (lines(&options.measure), lines(&options.verify));
    let needs_profile = options.stages.iter().any(|it| it.needs_profile());
    ensure!(
        !train.is_empty() || options.perf.is_some() || !needs_profile,
        "there is nothing to train with\nhint: give --train CMD, --train-tests or --perf FILE"
    );
    let has_workload = !train.is_empty() || !measure.is_empty();
    ensure!(has_workload, "there is nothing to measure\nhint: give --measure CMD");
    if let Some(idle) = measure.iter().chain(&check).find(|it| !it.runs_the_program()) {
        bail!("the command `{}` has no {{}}, which stands for the program", idle.text());
    }
    if let Some(stage) = options.prefer.filter(|it| !options.stages.contains(it)) {
        bail!("--prefer names {}, which is not among the --stages", stage.name());
    }
    let output = destination(&options.output)?;
    let profile = options.build.project.profile.clone();
    let profile = profile.unwrap_or_else(|| output.with_added_extension("profile"));
    let existing =
        |it: &Path| it.canonicalize().with_context(|| format!("cannot open {}", it.display()));
    let recording = options.perf.as_deref().map(existing);
    let settings = Settings::read(source, environment)?;
    Ok(Request {
        target: options.target.clone(),
        source: source.to_owned(),
        directory: directory.to_owned(),
        output,
        profile: std::path::absolute(profile)?,
        train,
        recording: recording.transpose()?,
        measure,
        check,
        compares_output: options.compare == "output",
        stages: options.stages.clone(),
        preferred: options.prefer,
        rounds: options.rounds.map(Into::into),
        timing: options.timing,
        limit: (options.timeout > 0).then(|| Duration::from_secs(options.timeout.into())),
        is_fresh: options.again,
        is_portable: settings.is_portable,
        can_trace: Wiring::new(&settings, Default::default()).can_trace().is_ok(),
        facts: hone_session::fact_source(environment),
    })
}

/// Where a file is to be written, by rename.
fn destination(file: &Path) -> Result<PathBuf> {
    let absolute = std::path::absolute(file).or_cannot("use", file)?;
    let is_other =
        absolute.metadata().is_ok_and(|it| !it.is_file()) || path::to_bytes(file).ends_with(b"/");
    let name = file.display();
    ensure!(!is_other, "{name} is a directory or a device, and the name of a file is needed");
    match absolute.ancestors().skip(1).find(|it| it.exists()).filter(|it| !it.is_dir()) {
        Some(parent) => {
            bail!("cannot write {}, since {} is no directory", file.display(), parent.display())
        }
        None => Ok(absolute),
    }
}

impl Host for Variants<'_> {
    fn build(&mut self, directory: &Path, thin: bool, tuning: &Tuning) -> Result<Built> {
        self.meter.aside(|| self.build_in(directory, thin, tuning))
    }

    fn inform(&mut self, message: &str) {
        self.meter.aside(|| self.reporter.progress.inform(message));
    }

    fn warn(&mut self, message: &str) {
        self.meter.aside(|| self.reporter.progress.print_diagnostic("warning", message));
    }
}

impl Variants<'_> {
    fn build_in(&self, directory: &Path, thin: bool, tuning: &Tuning) -> Result<Built> {
        let OptimizeOptions { target, with, train_tests, build: options, .. } = self.options;
        let lto = thin.then_some(Lto::Thin).or(self.configuration.lto);
        let configuration = Configuration { lto, ..self.configuration.clone() };
        let project = locate_exactly(
            Some(self.source),
            Some(directory),
            configuration,
            PresetKind::Build,
            self.environment,
        )?;
        let mut build =
            ProjectBuild::open(project, options, Purpose::Tune(tuning)).map_err(|it| {
                if it.is::<hone_pkg_install::Interrupted>() { Interrupted.into() } else { it }
            })?;
        let (build_files, configuration) =
            (build.build_files.clone(), build.project.configuration());
        let platform = configuration.target.as_deref().and_then(|it| Platform::parse(it).ok());
        let tuning = tuning.clone().for_elf(platform.is_none_or(|it| it.os == Os::Linux));
        let (mut layout, mut linked) = Default::default();
        if build.project.is_built_by_make() {
            check_status(build.run_make_tuned(target, with, &tuning)?, directory)?;
            let ((layout, linked), directory) =
                (build.layout_of(target)?, build.project.build_directory().into());
            return Ok(Built { directory, configuration, layout, linked });
        }
        let status = build.run(false, |project, manifest| {
            let program =
                super::profile_use::program_of(target, project, build_files.as_deref(), manifest)?;
            let names =
                [std::slice::from_ref(&program.to_string_lossy().into_owned()), with].concat();
            let mut files = match &build_files {
                Some(build_files) => {
                    let tests = if *train_tests {
                        build_files.tests(Default::default())?
                    } else {
                        Vec::new()
                    };
                    let own = tests.iter().map(|it| it.0).chain([build_files.runnable(target)?]);
                    [
                        BuildFileGraph::files_of(&mut manifest.graph, own),
                        build_files.files(&mut manifest.graph, &names)?,
                    ]
                    .concat()
                }
                None => project.resolve(manifest, &names)?,
            };
            if *train_tests && build_files.is_none() {
                files.extend(project.test_prerequisites(manifest, &[])?);
            }
            (layout, linked) =
                (Layout::of(&manifest.graph, &program), Layout::links(&manifest.graph, &files));
            tuning.mark(project.build_directory(), &program).map(|()| files)
        })?;
        check_status(status, directory)?;
        Ok(Built {
            directory: build.project.build_directory().into(),
            configuration,
            layout,
            linked,
        })
    }
}

fn check_status(status: i32, directory: &Path) -> Result<()> {
    match status {
        0 => Ok(()),
        Exit::INTERRUPTED => bail!(Interrupted),
        _ => bail!("the build in {} failed", directory.display()),
    }
}
