//! Looking for a package on the system: by pkg-config, else by its libraries, else by its programs.

use super::Evidence;
use super::names::{self, TOOLS};
use crate::Installed;
use crate::image::{LIBRARY_DIRECTORIES, MODULE_DIRECTORIES, files_ending};
use anyhow::{Context, Error, Result, bail};
use hone_base::Environment;
use hone_cc::{Platform, find_program};
use hone_pkg::{Package, Recipe, Repository, Value, Version};
use regex::{Regex, RegexSet};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::{LazyLock, OnceLock};

static NUMBER: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new(r"\d+(\.\d+)+").ok());

pub struct Search {
    modules: Vec<PathBuf>,
    /// pkg-config's own directories count too.
    has_default_modules: bool,
    module_names: OnceLock<Vec<String>>,
    libraries: Directories,
    programs: Directories,
    environment: Environment,
}

/// Directories and their entries, which are listed once however many recipes are searched for.
struct Directories(Vec<PathBuf>, OnceLock<Vec<PathBuf>>);

impl Search {
    /// Where this machine's tools would look.
    pub fn of_system(environment: &Environment) -> Self {
        let variable = |name: &str| {
            std::env::split_paths(environment.os_str(name).unwrap_or_default()).collect::<Vec<_>>()
        };
        let usual =
            ["/usr/local", "/usr"].into_iter().flat_map(|it| library_directories(it.as_ref()));
        let libraries =
            variable("LIBRARY_PATH").into_iter().chain(variable("LD_LIBRARY_PATH")).chain(usual);
        Self::new(
            variable("PKG_CONFIG_PATH"),
            true,
            libraries.collect(),
            variable("PATH"),
            environment,
        )
    }

    /// Each is a prefix, or a directory that has the files themselves.
    pub fn under(prefixes: &[PathBuf], environment: &Environment) -> Self {
        let each = |directories: &dyn Fn(&Path) -> Vec<PathBuf>| -> Vec<_> {
            prefixes.iter().flat_map(|it| directories(it).into_iter().chain([it.clone()])).collect()
        };
        let modules = each(&|it| {
            let beside_libraries =
                library_directories(it).into_iter().map(|it| it.join("pkgconfig"));
            beside_libraries.chain(MODULE_DIRECTORIES.map(|name| it.join(name))).collect()
        });
        Self::new(
            modules,
            false,
            each(&library_directories),
            each(&|it| vec![it.join("bin")]),
            environment,
        )
    }

    pub(super) fn around(old: &Evidence, environment: &Environment) -> Self {
        let parents = |files: &[PathBuf]| {
            files.iter().filter_map(|it| Some(it.parent()?.to_owned())).collect()
        };
        Self::new(
            parents(&old.modules),
            false,
            parents(&old.libraries),
            parents(&old.programs),
            environment,
        )
    }

    fn new(
        modules: Vec<PathBuf>,
        has_default_modules: bool,
        libraries: Vec<PathBuf>,
        programs: Vec<PathBuf>,
        environment: &Environment,
    ) -> Self {
        let [libraries, programs] =
            [libraries, programs].map(|it| Directories(it, OnceLock::new()));
        let (module_names, environment) = (OnceLock::new(), environment.clone());
        Self { modules, has_default_modules, module_names, libraries, programs, environment }
    }

    /// The names of all packages that can be searched for.
    pub fn names(repository: &Repository) -> Vec<String> {
        let mut names = repository.names();
        names.extend(TOOLS.iter().map(|it| it.0.to_owned()));
        // Spack's name for either implementation, which would hide both.
        names.retain(|it| it != "pkgconfig");
        names.sort();
        names.dedup();
        names
    }

    /// The common tools that a solve has asked for, that have no recipe, and that are on `PATH`.
    pub fn missed_tools(
        repository: &Repository,
        known: &[Package],
        environment: &Environment,
    ) -> Vec<Installed> {
        let is_unknown = |name: &&str| known.iter().all(|it| it.name != *name);
        let is_missed = |it: &&(&str, &str)| {
            repository.has_missed(it.0) && repository.providers(it.0).is_ok_and(|it| it.is_empty())
        };
        let (search, names) =
            (Self::of_system(environment), TOOLS.iter().filter(is_missed).map(|it| it.0));
        names.filter(is_unknown).flat_map(|name| search.find(name, repository)).flatten().collect()
    }

    /// Returns one record for each version found.
    pub fn find(&self, name: &str, repository: &Repository) -> Result<Vec<Installed>> {
        let mut recipe = repository.recipe(name)?.map(|it| (*it).clone()).unwrap_or_default();
        recipe.name = name.into();
        let mut found = Vec::from_iter(self.by_modules(name, &recipe.pkg_config));
        let mut failures = Vec::new();
        for (patterns, directories, are_libraries) in [
            (&recipe.libraries, &self.libraries, true),
            (&recipe.executables, &self.programs, false),
        ] {
            let patterns =
                RegexSet::new(patterns).with_context(|| recipe.file.display().to_string())?;
            if found.is_empty() && !patterns.is_empty() {
                let files = directories.matching(&|it| patterns.is_match(it));
                found = by_files(&recipe, &files, are_libraries, &mut failures);
            }
        }
        if let Some(program) = names::program_of(name).filter(|_| found.is_empty()) {
            let mut plain = Recipe::default();
            plain.name = name.into();
            let files = self.programs.matching(&|it| it == program);
            found = by_files(&plain, &files, false, &mut failures);
        }
        if let Some(module) = recipe.pkg_config.is_empty().then(|| self.by_name(&recipe)).flatten()
        {
            add_module(&mut found, module);
        }
        if let Some(failure) = failures.into_iter().next().filter(|_| found.is_empty()) {
            return Err(failure);
        }
        for Installed { package, evidence, .. } in &mut found {
            let Some(evidence) = evidence else { continue };
            evidence.stamps = evidence.current_stamps();
            if recipe.variants.iter().any(|it| it.what.name == "shared" && it.what.is_switch)
                && !evidence.libraries.is_empty()
            {
                let is_shared =
                    evidence.libraries.iter().any(|it| it.extension().is_none_or(|it| it != "a"));
                package.variants.entry("shared".into()).or_insert(Value::Switch(is_shared));
            }
        }
        Ok(found)
    }

    /// For a recipe that names no modules.
    fn by_name(&self, recipe: &Recipe) -> Option<Installed> {
        let (name, all) = (&recipe.name, self.module_names());
        let mut certain = names::modules_of(recipe);
        certain.retain(|it| all.contains(it));
        self.by_modules(name, &certain).or_else(|| {
            let similar = all.iter().filter(|it| names::may_be_module_of(name, it));
            let mut found =
                similar.filter_map(|it| self.by_modules(name, std::slice::from_ref(it)));
            found.find(|it| names::knows_series(recipe, &it.package.version))
        })
    }

    /// Running pkg-config for each of thousands of recipes would take minutes.
    pub(super) fn module_names(&self) -> &[String] {
        self.module_names.get_or_init(|| {
            let mut directories = self.modules.clone();
            if self.has_default_modules {
                let question = ["--variable=pc_path", "pkg-config"];
                let own = pkg_config(&question, &[], None, &self.environment).unwrap_or_default();
                let defaults = self.environment.text("PKG_CONFIG_LIBDIR").unwrap_or(own.trim());
                directories.extend(std::env::split_paths(defaults));
            }
            let files = directories.iter().flat_map(|it| files_ending(it, &[""], ".pc"));
            files.filter_map(|it| Some(it.file_stem()?.to_str()?.to_owned())).collect()
        })
    }

    /// The first of the modules that is there gives the version.
    pub(super) fn by_modules(&self, package: &str, modules: &[String]) -> Option<Installed> {
        let ask = |question: &str, module: &str| {
            let said =
                pkg_config(&[question, "--", module], &self.modules, None, &self.environment)
                    .ok()?;
            Some(said.trim().replace("\\ ", " "))
        };
        let file_of = |module: &String| {
            let directory = PathBuf::from(ask("--variable=pcfiledir", module)?);
            let is_in_scope = self.has_default_modules || self.modules.contains(&directory);
            // `--cflags` fails if a required module is missing, and the module is then unusable.
            (is_in_scope && ask("--cflags", module).is_some())
                .then(|| (module.clone(), directory.join(format!("{module}.pc"))))
        };
        let (names, modules): (Vec<_>, Vec<_>) = modules.iter().filter_map(file_of).unzip();
        let first = names.first()?;
        let version = Version::parse(&ask("--modversion", first)?).ok()?;
        let prefix =
            ask("--variable=prefix", first).and_then(|it| Path::new(&it).canonicalize().ok());
        let prefix = prefix.unwrap_or_else(|| prefix_of(&modules[0]));
        let own = ask("--variable=libdir", first).map(PathBuf::from);
        let directories: Vec<_> = own.into_iter().chain(library_directories(&prefix)).collect();
        let flags = ask("--libs-only-l", first).unwrap_or_default();
        let name = flags.split_whitespace().next().and_then(|it| it.strip_prefix("-l"));
        let library = name.and_then(|it| crate::usage::find_library(it, &directories));
        let evidence =
            Evidence { modules, libraries: library.into_iter().collect(), ..Evidence::default() };
        Some(external(Package::new(package, version), prefix, evidence))
    }
}

impl Directories {
    fn matching(&self, is_wanted: &dyn Fn(&str) -> bool) -> Vec<PathBuf> {
        let list = || {
            let mut seen = Vec::new();
            let real =
                self.0.iter().filter(|it| it.is_absolute()).filter_map(|it| it.canonicalize().ok());
            real.for_each(|it| seen.extend((!seen.contains(&it)).then_some(it)));
            seen.iter().flat_map(|it| files_ending(it, &[""], "")).collect()
        };
        let is_named = |it: &Path| it.file_name().and_then(|it| it.to_str()).is_some_and(is_wanted);
        self.1.get_or_init(list).iter().filter(|it| is_named(it) && it.is_file()).cloned().collect()
    }
}

/// A line to add to the error of a common tool that cannot be installed, if this machine has it.
pub fn hint_for_tool(name: &str, environment: &Environment) -> String {
    let program = names::program_of(name).and_then(|it| find_program(it, environment));
    let hint = |it: PathBuf| {
        format!(
            "\nhint: after `hone pkg find {name}`, hone uses {}; with no name, that finds all such tools",
            it.display()
        )
    };
    program.map(hint).unwrap_or_default()
}

/// A program tells the variants of its package, and the module how to link with it.
fn add_module(found: &mut Vec<Installed>, module: Installed) {
    let same = found.iter_mut().find(|it| it.prefix == module.prefix);
    match (same.and_then(|it| it.evidence.as_mut()), &module.evidence) {
        (Some(evidence), Some(more)) => {
            evidence.modules.clone_from(&more.modules);
            if evidence.libraries.is_empty() {
                evidence.libraries.clone_from(&more.libraries);
            }
        }
        _ => {
            found.retain(|it| it.package.version != module.package.version);
            found.push(module);
        }
    }
}

/// A file that cannot be read, such as a shim with no program behind it, does not hide the others.
fn by_files(
    recipe: &Recipe,
    files: &[PathBuf],
    are_libraries: bool,
    failures: &mut Vec<Error>,
) -> Vec<Installed> {
    let mut found: Vec<Installed> = Vec::new();
    for file in files.iter().filter(|it| are_libraries || hone_cc::is_executable(it)) {
        let package = match recipe.has_method("determine_version") {
            true => recipe.detect(file).map_err(|it| failures.push(it)).ok().flatten(),
            // The original had this method, so the output of `--version` is not enough to go by.
            false if recipe.has_lost_method("determine_version") => None,
            false => guess_version(file, are_libraries).map(|it| Package::new(&recipe.name, it)),
        };
        let (Some(package), prefix) = (package, prefix_of(file)) else { continue };
        let same = found.iter().position(|it| it.package.version == package.version);
        let index = same.unwrap_or_else(|| {
            found.push(external(package, prefix.clone(), Evidence::default()));
            found.len() - 1
        });
        let Installed { evidence: Some(evidence), prefix: own, .. } = &mut found[index] else {
            continue;
        };
        // Of the names of one library, the shortest shared one is what a linker would take.
        let stem = |it: &Path| {
            let name = it.file_name()?.to_str()?;
            Some(name.split(".so").next()?.trim_end_matches(".a").to_owned())
        };
        match evidence.libraries.iter_mut().find(|it| stem(it) == stem(file)) {
            _ if *own != prefix => {}
            _ if !are_libraries => evidence.programs.push(file.clone()),
            Some(earlier) if earlier.extension().is_some_and(|it| it == "a") => {
                earlier.clone_from(file)
            }
            Some(_) => {}
            None => evidence.libraries.push(file.clone()),
        }
    }
    found
}

/// What a program says to `--version`, or the number that a library's real name ends in.
fn guess_version(file: &Path, is_library: bool) -> Option<Version> {
    let text = match is_library {
        true => file.canonicalize().ok()?.file_name()?.to_str()?.rsplit(".so.").next()?.to_owned(),
        false => {
            let said = hone_pkg::output_of(Command::new(file).arg("--version"), [true, true]);
            said.ok().filter(|it| it.0)?.1
        }
    };
    Version::parse(NUMBER.as_ref()?.find(&text)?.as_str()).ok()
}

pub(super) fn external(package: Package, prefix: PathBuf, evidence: Evidence) -> Installed {
    let mut record = Installed::new(Package { external: Some(prefix.clone()), ..package }, prefix);
    record.evidence = Some(evidence);
    record
}

fn prefix_of(file: &Path) -> PathBuf {
    let is_standard =
        |it: &&Path| ["bin", "sbin", "lib", "lib64", "share"].iter().any(|name| it.ends_with(name));
    let inner = file.ancestors().skip(1).take(3).find(is_standard).unwrap_or(file);
    inner.parent().unwrap_or(file).to_owned()
}

pub(super) fn library_directories(prefix: &Path) -> Vec<PathBuf> {
    let own = prefix.join("lib").join(Platform::host().gnu_triple());
    [own].into_iter().chain(LIBRARY_DIRECTORIES.map(|it| prefix.join(it))).collect()
}

/// `defaults` replaces pkg-config's built-in search path.
pub fn pkg_config(
    arguments: &[&str],
    search_path: &[PathBuf],
    defaults: Option<&str>,
    environment: &Environment,
) -> Result<String> {
    let program =
        ["pkg-config", "pkgconf"].into_iter().find_map(|it| find_program(it, environment));
    let mut command = Command::new(program.context("pkg-config is not on PATH")?);
    command.args(arguments).env("PKG_CONFIG_PATH", std::env::join_paths(search_path)?);
    command.env_remove("PKG_CONFIG_SYSROOT_DIR").envs(defaults.map(|it| ("PKG_CONFIG_LIBDIR", it)));
    let output = command.stdin(Stdio::null()).output().context("cannot run pkg-config")?;
    if !output.status.success() {
        bail!("pkg-config says: {}", String::from_utf8_lossy(&output.stderr).trim());
    }
    Ok(hone_cc::pkg_config::decode(&output.stdout))
}
