//! An external that `hone.toml` declares, and whether its prefix bears that out.

use super::search::{Search, external, library_directories};
use super::{Evidence, names};
use crate::Installed;
use crate::image::files_ending;
use crate::installed::SYSTEM_PREFIXES;
use crate::usage::find_library;
use anyhow::{Context, Result, bail, ensure};
use hone_base::{Environment, did_you_mean};
use hone_cc::Platform;
use hone_pkg::{Node, Package, Range, Recipe, Repository, Spec, Value, Version};
use regex::RegexSet;
use std::path::{Path, PathBuf};

#[derive(Clone, Debug)]
pub struct Declared {
    pub file: PathBuf,
    pub line: usize,
    pub spec: String,
    pub prefix: PathBuf,
    /// The modules of pkg-config and the libraries to link with. With neither, the prefix is searched.
    pub modules: Option<Vec<String>>,
    pub libraries: Option<Vec<String>>,
    /// By default this machine.
    pub target: Option<Platform>,
    /// Its recipe may be built where it does not fit.
    pub is_buildable: bool,
}

impl Declared {
    pub(crate) fn place(&self) -> String {
        format!("{}:{}", self.file.display(), self.line)
    }

    /// What the spec says, which reads no file.
    pub(crate) fn package(&self) -> Result<Package> {
        self.explaining(|| {
            let spec = Spec::parse(&self.spec)?;
            let Node { name, versions, variants, .. } = spec.node.clone();
            ensure!(!name.is_empty(), "its spec must start with the name of a package");
            let version = match &versions.0[..] {
                [Range::Exactly(it)] => it.clone(),
                [Range::Between(Some(low), Some(high))] if low == high => low.clone(),
                _ => bail!("its spec needs one exact version, as in {name}@1.2.3"),
            };
            let mut package = Package::new(&name, version);
            for (name, wanted) in &variants {
                ensure!(!wanted.values.is_empty(), "the variant '{name}' needs a value");
                package.variants.insert(name.clone(), Value::stated(wanted));
            }
            let plain = Node { name, versions, variants, ..Node::default() };
            ensure!(
                spec.below.is_empty() && spec.node == plain,
                "its spec can have only a name, a version and variants"
            );
            Ok(Package { external: Some(self.prefix.components().collect()), ..package })
        })
    }

    /// A build for another system can still run this machine's programs.
    pub(crate) fn serves(&self, platform: &Platform) -> bool {
        match &self.target {
            Some(target) => target == platform,
            None if *platform == Platform::host() => true,
            None => {
                let has_libraries =
                    self.modules.iter().chain(&self.libraries).any(|it| !it.is_empty());
                let is_tool = self.package().is_ok_and(|it| names::program_of(&it.name).is_some());
                let is_searched = self.modules.is_none() && self.libraries.is_none();
                !has_libraries && (!is_searched || is_tool || self.library_files().is_empty())
            }
        }
    }

    /// The directories whose content decides what `inspect` finds.
    pub(crate) fn directories(&self) -> Vec<PathBuf> {
        let mut directories = self.library_directories();
        directories.extend(directories.clone().iter().map(|it| it.join("pkgconfig")));
        directories
            .extend(["", "bin", "include", "share/pkgconfig"].map(|it| self.prefix.join(it)));
        directories
    }

    /// Finds its files, and fails if they or its recipe contradict it.
    pub fn inspect(&self, repository: &Repository, environment: &Environment) -> Result<Installed> {
        let package = self.package()?;
        let mut recipe =
            repository.recipe(&package.name)?.map(|it| (*it).clone()).unwrap_or_default();
        recipe.name.clone_from(&package.name);
        self.explaining(|| {
            let shown = self.prefix.display();
            let entries = self.prefix.read_dir();
            let mut entries = entries.with_context(|| format!("cannot open its prefix {shown}"))?;
            ensure!(entries.next().is_some(), "its prefix {shown} is empty");
            if repository.has(&package.name) {
                check_variants(&package, &recipe)?;
            }
            let search = Search::under(&self.search_path(), environment);
            let evidence = self.evidence(&package, &recipe, &search, repository)?;
            check_linkage(&package, &evidence.libraries)?;
            let prefix = package.external.clone().unwrap_or_default();
            Ok(external(package, prefix, evidence))
        })
    }

    fn explaining<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        work().with_context(|| format!("{}: the external '{}' is wrong", self.place(), self.spec))
    }

    fn evidence(
        &self,
        package: &Package,
        recipe: &Recipe,
        search: &Search,
        repository: &Repository,
    ) -> Result<Evidence> {
        let (name, shown) = (&*package.name, self.prefix.display());
        // A recipe's detection may fail on a build that it does not know, which is why people declare one.
        let mut found = search.find(name, repository).unwrap_or_default();
        if let Some(modules) = &self.modules {
            let is_unusable = |it: &&String| search.by_modules(name, &[(*it).clone()]).is_none();
            if let Some(module) = modules.iter().find(is_unusable) {
                bail!("{shown} has no module '{module}' that pkg-config can use");
            }
            found = Vec::from_iter(search.by_modules(name, modules));
        }
        let is_told = recipe.has_method("determine_version") || names::program_of(name).is_some();
        let mut versions = cmake_versions(&self.library_directories(), &self.prefix, name);
        for Installed { package, evidence, .. } in &found {
            let Some(evidence) = evidence else { continue };
            // The number in a library's name need not be its version.
            let file = evidence.modules.first().or(evidence.files().next().filter(|_| is_told));
            versions.extend(file.map(|it| (package.version.clone(), it.clone())));
        }
        if let Some((version, file)) = versions.first()
            && !versions.iter().any(|it| agree(&it.0, &package.version))
        {
            bail!("{} says that the version is {version}", file.display());
        }

        found.sort_by_key(|it| !agree(&it.package.version, &package.version));
        let mut evidence = found.into_iter().find_map(|it| it.evidence).unwrap_or_default();
        evidence.programs.extend(self.program(name).filter(|it| !evidence.programs.contains(it)));
        if let Some(libraries) = &self.libraries {
            let find = |it: &String| {
                let file = find_library(it, &self.library_directories());
                file.with_context(|| format!("{shown} has no library lib{it}"))
            };
            evidence.libraries = libraries.iter().map(find).collect::<Result<_>>()?;
            evidence.modules.retain(|_| self.modules.is_some());
        } else if self.modules.is_none() && evidence.is_only_programs() {
            self.search_libraries(recipe, search, !versions.is_empty(), &mut evidence)?;
        }
        Ok(evidence)
    }

    /// A prefix of its own is all the package's, and one that is shared has files that are named after it.
    fn search_libraries(
        &self,
        recipe: &Recipe,
        search: &Search,
        is_known: bool,
        evidence: &mut Evidence,
    ) -> Result<()> {
        let (name, shown) = (&*recipe.name, self.prefix.display());
        let is_shared = SYSTEM_PREFIXES.iter().any(|it| self.prefix == Path::new(it));
        let stem = name.strip_prefix("lib").unwrap_or(name).to_lowercase();
        let (patterns, all) = (RegexSet::new(&recipe.libraries)?, self.library_files());
        let is_its = |file: &&PathBuf| {
            let file = file.file_name().unwrap_or_default().to_string_lossy();
            match file.to_lowercase().strip_prefix(&format!("lib{stem}")) {
                _ if !patterns.is_empty() => patterns.is_match(&file),
                Some(rest) => !is_shared || rest.starts_with('.'),
                None => false,
            }
        };
        evidence.libraries = all.iter().filter(is_its).cloned().collect();
        if !evidence.libraries.is_empty() {
            return Ok(());
        }
        ensure!(
            patterns.is_empty(),
            "{shown} has no library that matches {}",
            recipe.libraries.join(" or ")
        );
        let headers =
            [name.to_owned(), format!("{name}.h")].map(|it| self.prefix.join("include").join(it));
        let is_known =
            is_known || !evidence.programs.is_empty() || headers.iter().any(|it| it.exists());
        if !is_shared && evidence.programs.is_empty() {
            let module = search.by_modules(name, search.module_names());
            evidence.modules = module.and_then(|it| it.evidence).unwrap_or_default().modules;
            evidence.libraries = all;
        }
        let is_expected = !recipe.pkg_config.is_empty() || !recipe.executables.is_empty();
        ensure!(
            is_known || !evidence.is_only_programs() || !(is_shared || is_expected),
            "{shown} has no module, library or program of {name}\nhint: name its `modules` or `libraries`; the list may be empty"
        );
        Ok(())
    }

    fn program(&self, name: &str) -> Option<PathBuf> {
        let file = self.prefix.join("bin").join(names::program_of(name).unwrap_or(name));
        hone_cc::is_executable(&file).then_some(file)
    }

    fn search_path(&self) -> Vec<PathBuf> {
        let own = self.target.iter().map(|it| self.prefix.join("lib").join(it.gnu_triple()));
        let own = own.flat_map(|it| [it.join("pkgconfig"), it]);
        own.chain([self.prefix.components().collect()]).collect()
    }

    fn library_directories(&self) -> Vec<PathBuf> {
        let mut directories = library_directories(&self.prefix);
        if let Some(target) = &self.target {
            directories[0] = self.prefix.join("lib").join(target.gnu_triple());
        }
        directories
    }

    /// Of each library, the file that a linker would take.
    fn library_files(&self) -> Vec<PathBuf> {
        let directories = self.library_directories();
        let files = directories.iter().flat_map(|it| files_ending(it, &[""], ""));
        let linked = |file: PathBuf| {
            let stem = file.file_stem()?.to_str()?.strip_prefix("lib")?;
            find_library(stem.trim_end_matches(".dll"), &directories).filter(|it| *it == file)
        };
        files.filter_map(linked).collect()
    }
}

fn check_variants(package: &Package, recipe: &Recipe) -> Result<()> {
    for (name, value) in &package.variants {
        let all = recipe.variants.iter().map(|it| &it.what);
        let definitions = Vec::from_iter(all.clone().filter(|it| it.name == *name));
        let Some(last) = definitions.last() else {
            let near = did_you_mean(name.as_bytes(), all.map(|it| it.name.as_bytes()));
            bail!("{} has no variant '{name}'{near}", recipe.file.display());
        };
        let words = value.words();
        let is_allowed = definitions.iter().any(|variant| {
            let is_listed = |word: &&str| variant.values.iter().any(|it| it.0 == *word);
            (variant.is_multi || words.len() == 1)
                && (variant.values.is_empty() || words.iter().all(is_listed))
        });
        ensure!(
            is_allowed,
            "the variant '{name}' is {}, and not {}",
            last.choices(8),
            words.join(",")
        );
    }
    Ok(())
}

/// `libraries` are those that a linker would take, so an archive has no shared twin.
fn check_linkage(package: &Package, libraries: &[PathBuf]) -> Result<()> {
    let (Some(&Value::Switch(is_shared)), Some(first)) =
        (package.variants.get("shared"), libraries.first())
    else {
        return Ok(());
    };
    let is_archive = |it: &PathBuf| {
        it.extension().is_some_and(|it| it == "a") && !it.to_string_lossy().ends_with(".dll.a")
    };
    ensure!(
        libraries.iter().any(|it| is_archive(it) != is_shared),
        "a link would take {}, which is {}",
        first.display(),
        if is_shared { "not shared" } else { "shared" }
    );
    Ok(())
}

/// What the version files of the CMake package of this name say.
fn cmake_versions(libraries: &[PathBuf], prefix: &Path, name: &str) -> Vec<(Version, PathBuf)> {
    let parents = libraries.iter().cloned().chain([prefix.join("share")]);
    let packages = parents.flat_map(|it| files_ending(&it, &["cmake"], ""));
    let version = |file: PathBuf| {
        let own = file.file_name()?.to_str()?.to_lowercase();
        let rest = own.strip_prefix(&name.to_lowercase())?;
        ["configversion.cmake", "-config-version.cmake"].contains(&rest).then_some(())?;
        let text = std::fs::read_to_string(&file).ok()?;
        let (_, rest) = text.split_once("set(PACKAGE_VERSION \"")?;
        Some((Version::parse(rest.split('"').next()?).ok()?, file))
    };
    packages.flat_map(|it| files_ending(&it, &[""], ".cmake")).filter_map(version).collect()
}

/// One may be more precise than the other, as 6.4.20221231 is than 6.4.
fn agree(one: &Version, other: &Version) -> bool {
    let starts = |short: &Version, long| {
        Range::Between(Some(short.clone()), Some(short.clone())).contains(long)
    };
    starts(one, other) || starts(other, one)
}
