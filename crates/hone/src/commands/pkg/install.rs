//! `hone pkg install`, `fetch` and `lock`.

use super::locking::LockOptions;
use super::{PkgArguments, Terminal, listing};
use crate::commands::project_build::ProjectBuild;
use crate::commands::{locate, print, request};
use crate::environment::{Parallelism, unlimited_if_zero};
use anyhow::{Context, Result, ensure};
use clap::Args;
use hone_pkg::{Request, Spec};
use hone_pkg_install::{Console, Flavor, Installer, LOCK_FILE, Role, Schedule, Settings, Tuning};
use hone_project::{Configuration, Mode};

#[derive(Args)]
pub struct InstallOptions {
    /// Such as 'zstd@1.5: ~shared', for which the mode is release by default [default: the project's packages]
    #[arg(value_name = "SPEC")]
    specs: Vec<String>,
    /// Run the tests of these packages, and install only those that pass
    #[arg(long)]
    test: bool,
    /// Print only the prefix of each SPEC
    #[arg(long, conflicts_with = "json")]
    prefixes: bool,
    #[command(flatten)]
    lock: LockOptions,
}

#[derive(Args)]
pub struct RelockOptions {
    /// Choose this package afresh
    #[arg(long, value_name = "NAME")]
    update: Vec<String>,
    /// Choose all afresh
    #[arg(long)]
    fresh: bool,
}

/// What is asked for, and how it is to be built.
struct Wanted {
    specs: Vec<(Spec, Option<Role>)>,
    configuration: Configuration,
}

pub fn install(
    arguments: &PkgArguments,
    options: &InstallOptions,
    only_fetches: bool,
) -> Result<i32> {
    let (environment, settings) = arguments.settings()?;
    let wanted = match options.specs.is_empty() {
        true => of_project(arguments, &settings)?,
        false => of_arguments(arguments, &options.specs)?,
    };
    let (repository, flavor) = (settings.repository()?, wanted.flavor()?);
    let request = Request { tests: options.test, ..Request::new(wanted.specs(), flavor.machine()) };
    let solved =
        options.lock.solve(arguments, &settings, &repository, request, flavor.is_cross())?;

    let console = &mut Terminal::new(arguments.verbose);
    let schedule = Schedule::new(&settings.site, &repository, &solved, &flavor);
    let mut schedule = options.lock.pin(arguments, schedule.following_branches(), console)?;
    let roots = wanted
        .specs
        .iter()
        .filter_map(|(spec, role)| Some(schedule.add_root(spec, (*role)?, console)));
    let roots = roots.collect::<Result<Vec<_>>>()?;
    let parallelism = Parallelism { jobs: arguments.jobs.map(unlimited_if_zero), load: None };
    let engine =
        environment.package_engine(&std::path::absolute(arguments.directory())?, parallelism)?;
    let installer = Installer { schedule: &schedule, engine: &engine, tests: options.test };
    if only_fetches {
        installer.fetch(console)?;
        console.inform(&format!("all sources are in {}", settings.site.downloads().display()));
        return Ok(0);
    } else if installer.install(console)? == 0 {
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

pub fn lock(arguments: &PkgArguments, options: &RelockOptions) -> Result<i32> {
    let (_, settings) = arguments.settings()?;
    let (wanted, repository) = (of_project(arguments, &settings)?, settings.repository()?);
    let flavor = wanted.flavor()?;
    let request = Request::new(wanted.specs(), flavor.machine());
    let file = arguments.directory().join(LOCK_FILE);
    let lock = LockOptions::writing(file.clone(), options.update.clone(), options.fresh);
    let solved = lock.solve(arguments, &settings, &repository, request, flavor.is_cross())?;
    let (console, schedule) =
        (&mut Terminal::new(false), Schedule::new(&settings.site, &repository, &solved, &flavor));
    lock.pin(arguments, schedule.following_branches(), console)?;
    super::solve::show(&solved.solution, arguments.json);
    console.inform(&format!("wrote {}", file.display()));
    Ok(0)
}

impl Wanted {
    fn specs(&self) -> Vec<Spec> {
        self.specs.iter().map(|it| it.0.clone()).collect()
    }

    /// `%gcc` chooses the compiler, unless `CC` has.
    fn flavor(&self) -> Result<Flavor> {
        let (mut configuration, specs) = (self.configuration.clone(), self.specs());
        let mut direct = specs.iter().flat_map(Spec::nodes).flat_map(|it| &it.direct);
        let own = Flavor::new(&configuration, &Tuning::default())?;
        let named = direct
            .find(|it| ["gcc", "clang"].contains(&&*it.name) && it.name != own.machine().compiler);
        match named.filter(|_| configuration.variable("CC").is_none()) {
            Some(compiler) => configuration.variables.insert("CC".into(), compiler.name.clone()),
            None => return Ok(own),
        };
        Flavor::new(&configuration, &Tuning::default())
    }
}

fn of_arguments(arguments: &PkgArguments, words: &[String]) -> Result<Wanted> {
    let (specs, given) = (Spec::parse_many(&words.join(" "))?, request(&arguments.project)?);
    ensure!(
        given.defines.is_empty() && given.preset.is_none() && given.profile.is_none(),
        "-D, --preset and --profile are for a project\nhint: a package has variants, as in `zstd +programs`"
    );
    let configuration = Configuration { mode: given.mode.or(Some(Mode::Release)), ..given };
    Ok(Wanted {
        specs: specs.into_iter().map(|it| (it, Some(Role::Library))).collect(),
        configuration,
    })
}

fn of_project(arguments: &PkgArguments, settings: &Settings) -> Result<Wanted> {
    let project =
        locate(&arguments.project, None).context("no SPEC is given, and there is no project")?;
    let (mut specs, mut configuration) = (Vec::new(), project.configuration_of_packages());
    if project.has_build_file() {
        let described = ProjectBuild::list_options(&arguments.build_options())?.described;
        let described = described.context("the build files were not evaluated")?;
        described.stopped_by.clone().map_or(Ok(()), |it| Err(anyhow::Error::msg(it)))?;
        for dependency in described.dependencies() {
            let role = if dependency.is_tool { Role::Tool } else { Role::Library };
            specs.push((
                Spec::parse(&dependency.spec).with_context(|| dependency.place.clone())?,
                Some(role),
            ));
        }
        configuration = described.configuration();
    }
    let role = (!project.has_build_file()).then_some(Role::Library);
    specs.extend(settings.parsed_specs()?.into_iter().map(|it| (it, role)));
    ensure!(
        !specs.is_empty(),
        "the project has no packages\nhint: give a SPEC, call `dependency`, or set pkg.specs in hone.toml"
    );
    Ok(Wanted { specs, configuration })
}
