//! Readies a build directory for Make: copies the sources, runs `configure`, and writes the plan.

use super::Project;
use crate::Configuration;
use crate::compilers::Compilers;
use crate::directories::DEFAULT_PREFIX;
use crate::generator::{ConfigureRunner, Setup};
use crate::make::{self, MakePlan, Mirror, System, Tools};
use crate::record::Record;
use anyhow::{Context, Result, bail, ensure};
use bstr::ByteSlice;
use hone_base::layout::{STATE_DIRECTORY, check_vacant};
use hone_base::{Digest, OrCannot, publish};
use hone_cc::is_executable;
use std::path::{Path, PathBuf};
use std::process::Command;

/// The variables by which Makefiles take a prefix.
const PREFIX_VARIABLES: [&str; 3] = ["PREFIX", "prefix", "INSTALL_TOP"];
const BOOTSTRAP_SCRIPTS: [&str; 4] = ["bootstrap", "bootstrap.sh", "autogen.sh", "buildconf"];

impl Project {
    pub fn is_built_by_make(&self) -> bool {
        self.make.is_some()
    }

    /// Call it once the directory is configured.
    pub fn make_plan(&self) -> Result<MakePlan> {
        MakePlan::load(&self.build)
            .with_context(|| format!("{} is not configured", self.build.display()))
    }

    fn is_in_place(&self) -> bool {
        self.build == self.source.join(crate::BUILD_DIRECTORIES).join(make::IN_PLACE)
    }

    /// Refuses a directory in which a build could replace the user's files.
    pub(super) fn check_directory_for_make(&self) -> Result<()> {
        if let Some(record) = Record::load(&self.build) {
            let owner = record.source_for(&self.build);
            let is_other =
                (owner != self.source && owner.is_dir()) || self.build.join("build.ninja").exists();
            ensure!(!is_other, self.taken_by(&owner));
        } else if !make::is_configured_by_user(&self.build) {
            let entries = self.source.read_dir().into_iter().flatten().flatten();
            let names: Vec<_> =
                entries.filter_map(|it| it.file_name().into_string().ok()).collect();
            check_vacant(
                &self.build,
                &Vec::from_iter(names.iter().map(String::as_str).chain(["Makefile"])),
            )?;
        }
        Ok(())
    }

    pub(super) fn configure_make(
        &self,
        system: System,
        announce: &dyn Fn(),
        runner: ConfigureRunner<'_>,
    ) -> Result<()> {
        let Configuration { toolchain_file, cache_file, cross_files, native_files, .. } =
            &self.request;
        ensure!(
            toolchain_file.is_none()
                && cache_file.is_none()
                && cross_files.is_empty()
                && native_files.is_empty(),
            "--toolchain, --cache-file, --cross-file and --native-file are for CMake and Meson"
        );
        let work = if self.is_in_place() { &self.source } else { &self.build };
        let is_mirrored = *work == self.build && Mirror::exists(work);
        let is_users = system != System::Plain && !is_mirrored && make::is_configured_by_user(work);
        let is_copy = !self.is_in_place() && !is_users && system != System::Autoconf;
        let system = if is_users { System::Plain } else { system };
        ensure!(
            system != System::Autoconf
                || *work == self.source
                || !self.source.join("config.status").exists(),
            "{} is configured in place, so Autoconf refuses to build it elsewhere\n\
             hint: leave -B out, or run `make distclean` there",
            self.source.display()
        );

        let earlier = Record::load(&self.build).unwrap_or_default();
        let mut asked = self.asked(&earlier).normalized();
        if system == System::Plain {
            // With nothing to configure, only `install` has a use for a prefix.
            asked.prefix.clone_from(&self.request.prefix);
        }
        let mut new = Record::new(&self.source, &self.build, asked);
        (new.defaults, new.runs_configure) = (self.defaults.clone(), system != System::Plain);
        let configuration = new.effective();
        ensure!(
            !is_users || !configuration.defines.keys().any(|it| is_option(it)),
            "{} was not configured by hone, which builds it as it is\nhint: run its configure with that option",
            work.display()
        );
        if let Some(name) = self.request.directories.keys().next() {
            ensure!(
                system != System::Plain && !is_users,
                "--{name} is for a configure script that hone runs\nhint: give the project's own variable with -D"
            );
        }
        if is_users
            && let Some(asked) = &self.request.prefix
            && let Some(given) = make::configured_prefix(work)
        {
            ensure!(
                *asked == given,
                "{} was configured for the prefix {}, which is in the files that it installs\n\
                 hint: run its configure with --prefix={}",
                work.display(),
                given.display(),
                asked.display()
            );
        }
        if Record::load(&self.build).is_none() {
            Record {
                runs_configure: new.runs_configure,
                ..Record::new(&self.source, &self.build, Default::default())
            }
            .save()?;
        }
        let has_foreign_files = is_copy && Mirror::load(&self.source, work).update()?;
        let script = if is_copy { work } else { &self.source }.join("configure");
        let context = || Digest::of_file(&script).map(|it| it.short()).unwrap_or_default();
        let mut plan = MakePlan {
            system,
            source: self.source.clone(),
            build: self.build.clone(),
            work: work.clone(),
            identity: identity_of(&configuration)?,
            ..MakePlan::default()
        };
        let plain = identity_of(&Default::default())?;
        plan.is_plain = plan.identity == plain;
        // What the user has built in place is taken to have had no options.
        let is_unknown = (self.is_in_place() || is_users) && !plan.built_with().exists();
        if has_foreign_files || (is_unknown && make::has_been_built(work)) {
            let identity = if has_foreign_files { String::new() } else { plain };
            publish(&plan.built_with(), identity.as_bytes())
                .or_cannot("write", plan.built_with())?;
        }
        let is_intact = earlier.complete
            && (&earlier.source, &earlier.build) == (&self.source, &self.build)
            && (earlier.runs_configure, &earlier.context) == (new.runs_configure, &context())
            && earlier.programs.first() == Some(&self.ninja)
            && earlier.programs.iter().all(|it| it.exists())
            && MakePlan::load(&self.build).is_some()
            && make::has_makefile(work);
        if is_intact && configuration == earlier.effective() {
            return Ok(());
        }

        let mut given = configuration.clone();
        let named = configuration.defines.iter().filter(|it| ["CC", "CXX"].contains(&&**it.0));
        given.variables.extend(named.map(|(name, value)| (name.clone(), value.clone())));
        let native =
            Configuration { lto: given.lto.filter(|_| given.target.is_none()), ..given.clone() };
        let compilers = Compilers::choose(&native, None, &self.environment)?;
        let tools = Tools::choose(&given, &compilers, system, &self.environment)?;
        if system != System::Plain {
            announce();
            Record {
                runs_configure: true,
                ..Record::new(&self.source, &self.build, earlier.configuration)
            }
            .save()?;
            let (place, configuration) = (self.place(), &given);
            let setup = Setup {
                place,
                configuration,
                compilers: &compilers,
                fresh: true,
                is_portable: false,
                runner,
            };
            bootstrap(&setup, script.parent().unwrap_or(work))?;
            run_configure(&setup, &script, &plan, &tools)?;
            ensure!(
                make::has_makefile(work),
                "configure has left no Makefile in {}",
                work.display()
            );
        }
        if is_copy {
            Mirror::load(&self.source, work).check_makefiles()?;
        }
        plan.arguments = arguments_of_make(&configuration, system);
        if system == System::Script {
            // A script need not pass its variables on. In the environment they override none that it has.
            plan.variables =
                configuration.defines.into_iter().filter(|it| !is_option(&it.0)).collect();
        }
        new.programs = [vec![self.ninja.clone()], tools.programs.clone()].concat();
        tools.add_to(plan)?.save(&self.ninja, &self.environment)?;
        (new.context, new.complete) = (context(), true);
        new.save()
    }
}

fn identity_of(configuration: &Configuration) -> Result<String> {
    let relevant = Configuration { generator: None, preset: None, ..configuration.clone() };
    Ok(Digest::of(&serde_json::to_vec(&relevant)?).short())
}

/// Writes `configure`, if the project is as it is in version control.
fn bootstrap(setup: &Setup<'_>, source: &Path) -> Result<()> {
    let lacks_template =
        source.join("Makefile.am").exists() && !source.join("Makefile.in").exists();
    if source.join("configure").exists() && !lacks_template {
        return Ok(());
    }
    // A script that goes on to configure in place would rule out every other build directory.
    let only_generates = |name: &&str| {
        let text = std::fs::read(source.join(name));
        text.is_ok_and(|it| it.contains_str("NOCONFIGURE") || !it.contains_str("/configure"))
    };
    let autoreconf = || {
        hone_cc::find_program("autoreconf", setup.place.environment).context(
            "the project has no configure, and autoreconf is not on PATH\n\
             hint: on Debian or Ubuntu, `apt-get install autoconf automake libtool`",
        )
    };
    let mut command = match BOOTSTRAP_SCRIPTS.into_iter().find(only_generates) {
        Some(name) => script_command(source, &Path::new(".").join(name)),
        None => {
            let mut command = Command::new(autoreconf()?);
            command.arg("--install");
            command
        }
    };
    run_in(setup, "bootstrap", command.env("NOCONFIGURE", "1"), source, &[])?;
    ensure!(
        source.join("configure").exists(),
        "{} has written no configure",
        command.get_program().display()
    );
    Ok(())
}

fn run_configure(setup: &Setup<'_>, script: &Path, plan: &MakePlan, tools: &Tools) -> Result<()> {
    let (configuration, work) = (setup.configuration, &plan.work);
    let is_autoconf =
        std::fs::read(script).is_ok_and(|it| it.contains_str("Generated by GNU Autoconf"));
    let command = || {
        let mut command = script_command(work, &path_from(work, script));
        tools.set_environment(&mut command);
        command
            .args(configuration.prefix.iter().map(|it| crate::generator::joined("--prefix=", it)));
        let prefix = configuration.prefix.as_deref().unwrap_or(DEFAULT_PREFIX.as_ref());
        let directories = configuration.directories.iter();
        command.args(
            directories
                .map(|it| crate::generator::joined(&format!("--{}=", it.0), &prefix.join(it.1))),
        );
        command.args(tools.host.iter().filter(|_| is_autoconf).map(|it| format!("--host={it}")));
        for (name, value) in &configuration.defines {
            match (is_option(name), value.as_str()) {
                (true, "yes" | "") => command.arg(format!("--{name}")),
                (true, _) => command.arg(format!("--{name}={value}")),
                _ if is_autoconf => command.arg(format!("{name}={value}")),
                _ => command.env(name, value),
            };
        }
        command.args(&configuration.generator_arguments);
        command
    };
    if !run_in(setup, "configure", &mut command(), work, &setup.compiler_names())?
        && !run_in(setup, "configure", &mut command(), work, &[])?
    {
        bail!("configure has recorded the path of hone's link to a compiler");
    }
    Ok(())
}

fn run_in(
    setup: &Setup<'_>,
    step: &'static str,
    command: &mut Command,
    directory: &Path,
    compilers: &[String],
) -> Result<bool> {
    // Autoconf runs Make for its checks, and those must not join the jobs of a Make above hone.
    command
        .current_dir(directory)
        .env("PWD", directory)
        .env_remove("MAKEFLAGS")
        .env_remove("MFLAGS");
    let ran = setup.run_as(step, command, directory, compilers);
    // The step's links were in it. It is not removed if it has anything else.
    let _ = std::fs::remove_dir(directory.join(STATE_DIRECTORY));
    ran
}

/// An archive may have lost the script's execute permission.
fn script_command(directory: &Path, script: &Path) -> Command {
    let is_runnable = is_executable(&directory.join(script));
    let mut command = Command::new(if is_runnable { script } else { "/bin/sh".as_ref() });
    command.args((!is_runnable).then_some(script));
    command
}

/// The script's path becomes a part of every source's. A relative one does not say where the
/// checkout is, and Autoconf takes it even if the checkout's path has a space.
fn path_from(directory: &Path, file: &Path) -> PathBuf {
    let climbs = directory.ancestors().enumerate();
    let mut ways =
        climbs.filter_map(|(count, above)| Some((count, above, file.strip_prefix(above).ok()?)));
    match ways.next() {
        Some((0, _, rest)) => Path::new(".").join(rest),
        Some((count, above, rest)) if above.parent().is_some() => {
            PathBuf::from_iter(vec![".."; count]).join(rest)
        }
        _ => file.to_owned(),
    }
}

fn is_option(name: &str) -> bool {
    ["enable-", "disable-", "with-", "without-"].iter().any(|it| name.starts_with(it))
}

fn arguments_of_make(configuration: &Configuration, system: System) -> Vec<String> {
    let mut arguments = Vec::new();
    if let (Some(prefix), System::Plain) = (&configuration.prefix, system) {
        let prefix = prefix.to_string_lossy().replace('$', "$$");
        arguments.extend(PREFIX_VARIABLES.map(|name| format!("{name}={prefix}")));
    }
    if system == System::Plain {
        arguments
            .extend(configuration.defines.iter().map(|(name, value)| format!("{name}={value}")));
        arguments.extend(configuration.generator_arguments.iter().cloned());
    }
    arguments
}
