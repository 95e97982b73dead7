//! `hone pkg install`, `fetch` and `lock`.

use super::common::listing;
use super::locking::Locking;
use crate::arguments::pkg::{InstallOptions, LockOptions, PkgArguments, RelockOptions};
use crate::commands::directories::{locate, request};
use crate::commands::output::print;
use crate::commands::project_build::ProjectBuild;
use anyhow::{Context, Result, ensure};
use hone_base::{Environment, MessageSink};
use hone_cc::Mode;
use hone_pkg::{LockFile, Request, Spec};
use hone_pkg_install::{
    Installer, LOCK_FILE, PackageConfiguration, PackageSettings, Role, Schedule, Tuning,
};
use hone_project::Configuration;
use hone_session::{Parallelism, Reporter, Wiring, unlimited_if_zero};
use std::sync::Arc;

/// What is asked for, and how it is to be built.
struct Wanted {
    specs: Vec<(Spec, Option<Role>)>,
    configuration: Configuration,
    /// The options of the project, if the specs are its own.
    project: Option<Configuration>,
}

pub fn install(
    arguments: &PkgArguments,
    options: &InstallOptions,
    only_fetches: bool,
    environment: &Environment,
) -> Result<i32> {
    let (settings, packages) = arguments.settings(environment)?;
    let wanted = match options.specs.is_empty() {
        true => of_project(arguments, &packages)?,
        false => of_arguments(arguments, &options.specs, environment)?,
    };
    let hint = "give a SPEC, call `dependency`, or set pkg.specs in hone.toml";
    ensure!(!wanted.specs.is_empty(), "the project has no packages\nhint: {hint}");
    let (repository, package_configuration) =
        (packages.repository()?, wanted.package_configuration(environment)?);
    let machine = package_configuration.machine();
    let request = Request { tests: options.test, ..Request::new(wanted.specs(), machine) };
    let mut locking = Locking::open(&options.lock, arguments, &request, wanted.project.as_ref())?;
    let solved =
        locking.solve(&packages, &repository, request, package_configuration.platform())?;

    let console = &mut Reporter::plain(environment);
    let schedule = Schedule::new(&packages.install_tree, repository, solved, package_configuration);
    let mut schedule = locking.pin(schedule.following_branches(), console)?;
    let specs = wanted.specs.iter();
    let roots = specs.filter_map(|(spec, role)| Some(schedule.add_root(spec, (*role)?, console)));
    let roots = roots.collect::<Result<Vec<_>>>()?;
    let parallelism = Parallelism { jobs: arguments.jobs.map(unlimited_if_zero), load: None };
    let source = std::path::absolute(arguments.directory())?;
    let engine =
        crate::services::package_engine(&settings, &source, parallelism, arguments.verbose)?;
    let schedule = Arc::new(schedule);
    let installer = Installer { schedule: schedule.clone(), engine, tests: options.test };
    if only_fetches {
        installer.fetch(console)?;
        console
            .inform(&format!("all sources are in {}", packages.install_tree.downloads().display()));
        return Ok(0);
    } else if installer.install(&Wiring::new(&settings, parallelism), console)? == 0 {
        console.inform("no work to do.");
    }
    match options.prefixes {
        true => roots
            .iter()
            .for_each(|&it| print(&format!("{}\n", schedule.linked(it)[0].prefix.display()))),
        false => print(&listing(schedule.records(), arguments.json)),
    }
    Ok(0)
}

pub fn lock(
    arguments: &PkgArguments,
    options: &RelockOptions,
    environment: &Environment,
) -> Result<i32> {
    let (path, console) =
        (arguments.directory().join(LOCK_FILE), &mut Reporter::plain(environment));
    if !options.remove.is_empty() {
        let file = LockFile::read(&path)?;
        let mut file = file.with_context(|| format!("there is no lock file {}", path.display()))?;
        options.remove.iter().try_for_each(|it| file.remove(it))?;
        file.write(&path)?;
        console.inform(&format!("wrote {}", path.display()));
        return Ok(0);
    }
    let (_, mut packages) = arguments.settings(environment)?;
    // The lock file is for other machines too, which have no such checkouts.
    packages.checkouts.clear();
    let (wanted, repository) = (of_project(arguments, &packages)?, packages.repository()?);
    // A configuration may have lost its last package, and its pins must then go.
    let hint = "call `dependency`, or set pkg.specs in hone.toml";
    ensure!(!wanted.specs.is_empty() || path.exists(), "the project has no packages\nhint: {hint}");
    let package_configuration = wanted.package_configuration(environment)?;
    let request = Request::new(wanted.specs(), package_configuration.machine());
    let (update, fresh) = (options.update.clone(), options.fresh);
    let writing = LockOptions { lock: Some(path.clone()), locked: false, update, fresh };
    let mut locking = Locking::open(&writing, arguments, &request, wanted.project.as_ref())?;
    let own = locking.configuration.clone();
    locking.file.retain(|it| !options.prune || it == own);
    let solved =
        locking.solve(&packages, &repository, request, package_configuration.platform())?;
    let schedule = Schedule::new(&packages.install_tree, repository, solved, package_configuration);
    let schedule = locking.pin(schedule.following_branches(), console)?;
    super::solve::show(schedule.solution(), arguments.json);
    console.inform(&format!("wrote {}", path.display()));
    for (name, lock) in locking.file.configurations().filter(|it| it.0 != own) {
        let differs = |it: &&hone_pkg::Package| {
            schedule.solution().packages.get(&it.name).is_some_and(|own| own.version != it.version)
        };
        let others = lock.packages.iter().filter(differs);
        let others: String =
            others.map(|it| format!(", with {}@{}", it.name, it.version)).collect();
        console.inform(&format!("it also has the configuration '{name}'{others}"));
    }
    Ok(0)
}

impl Wanted {
    fn specs(&self) -> Vec<Spec> {
        self.specs.iter().map(|it| it.0.clone()).collect()
    }

    /// `%gcc` chooses the compiler, unless `CC` has.
    fn package_configuration(&self, environment: &Environment) -> Result<PackageConfiguration> {
        let (mut configuration, specs) = (self.configuration.clone(), self.specs());
        let own = PackageConfiguration::new(&configuration, &Tuning::default(), environment)?;
        let named =
            own.machine().compilers_named(&specs).into_iter().find(|it| {
                ["gcc", "clang"].contains(&&*it.name) && it.name != own.machine().compiler
            });
        match named.filter(|_| configuration.variable("CC").is_none()) {
            Some(compiler) => configuration.variables.insert("CC".into(), compiler.name.clone()),
            None => return Ok(own),
        };
        PackageConfiguration::new(&configuration, &Tuning::default(), environment)
    }
}

fn of_arguments(
    arguments: &PkgArguments,
    words: &[String],
    environment: &Environment,
) -> Result<Wanted> {
    let (specs, given) =
        (Spec::parse_many(&words.join(" "))?, request(&arguments.project, environment)?);
    ensure!(
        given.defines.is_empty() && given.preset.is_none() && given.profile.is_none(),
        "-D, --preset and --profile are for a project\nhint: a package has variants, as in `zstd +programs`"
    );
    let configuration = Configuration { mode: given.mode.or(Some(Mode::Release)), ..given };
    let specs = specs.into_iter().map(|it| (it, Some(Role::Library))).collect();
    Ok(Wanted { specs, configuration, project: None })
}

fn of_project(arguments: &PkgArguments, packages: &PackageSettings) -> Result<Wanted> {
    let project = locate(&arguments.project, None, &packages.environment)
        .context("no SPEC is given, and there is no project")?;
    let (mut specs, mut configuration) = (Vec::new(), project.configuration_of_packages());
    if project.has_build_file() {
        let build_files =
            ProjectBuild::list_options(&arguments.build_options(), &packages.environment)?
                .build_files;
        let build_files = build_files.context("the build files were not evaluated")?;
        build_files.stopped_by.clone().map_or(Ok(()), |it| Err(anyhow::Error::msg(it)))?;
        for dependency in build_files.dependencies() {
            let role = if dependency.is_tool { Role::Tool } else { Role::Library };
            let spec = Spec::parse(&dependency.spec).with_context(|| dependency.place.clone())?;
            specs.push((spec, Some(role)));
        }
        configuration = build_files.configuration();
    }
    let role = (!project.has_build_file()).then_some(Role::Library);
    specs.extend(packages.parsed_specs()?.into_iter().map(|it| (it, role)));
    Ok(Wanted { specs, configuration, project: Some(project.configuration_of_packages()) })
}
