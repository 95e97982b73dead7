//! Asking a recipe how a solved package is built, and what a file on the system is.

use crate::language::{self, Entry, Graph, SolvedSpec};
use crate::{
    Affects, BUILD_SYSTEMS, DependencyType, Edge, Machine, Package, Recipe, Repository, Solution,
    Spec, Step, Task, Value, Variant, Version,
};
use anyhow::{Context, Result, anyhow, bail, ensure};
use hone_base::{Digest, lock};
use hone_cc::Platform;
use serde::{Deserialize, Serialize};
use serde_json::json;
use std::collections::BTreeMap;
use std::fmt;
use std::path::{Component, Path};
use std::sync::Arc;

/// What the methods of a recipe see.
pub struct Build<'a> {
    pub solution: &'a Solution,
    pub name: &'a str,
    /// By package: its own and those of its dependencies. An external needs none.
    pub prefixes: &'a BTreeMap<String, String>,
    /// Where the sources are unpacked.
    pub source: &'a str,
    /// Where CMake, Meson or hone builds them.
    pub directory: &'a str,
    pub cc: &'a str,
    pub cxx: &'a str,
    pub run_tests: bool,
    /// How many jobs a step may run at once.
    pub jobs: usize,
    /// To each [`Task::Ask`] that the build has reached.
    pub answers: &'a [serde_json::Value],
    /// The dependencies may not be installed yet, so the names of their files are guessed.
    pub is_dry_run: bool,
}

impl<'a> Build<'a> {
    /// A build with placeholder directories, for planning without building.
    pub fn dry_run(
        solution: &'a Solution,
        name: &'a str,
        prefixes: &'a BTreeMap<String, String>,
    ) -> Self {
        let (source, directory, cc, cxx) = ("/SOURCE", "/BUILD", "cc", "c++");
        let (run_tests, is_dry_run) = (false, true);
        let (jobs, answers) = (1, &[]);
        Self {
            solution,
            name,
            prefixes,
            source,
            directory,
            cc,
            cxx,
            run_tests,
            jobs,
            answers,
            is_dry_run,
        }
    }

    fn graph(&self, system: &str, recipes: Vec<(&str, Arc<Recipe>)>) -> Arc<Graph> {
        let Self { solution, prefixes, source, directory, cc, cxx, run_tests, jobs, .. } = *self;
        let with_given = |(name, recipe): (&str, Arc<Recipe>)| {
            let given = json!({
                "system": system, "source": source, "directory": directory, "cc": cc, "cxx": cxx,
                "run_tests": run_tests, "jobs": jobs, "values": recipe.features(solution),
            });
            (name.to_owned(), (recipe, given))
        };
        let own = prefixes.get(self.name).map(String::as_str);
        Arc::new(Graph {
            solution: solution.clone(),
            prefixes: prefixes.clone(),
            recipes: recipes.into_iter().map(with_given).collect(),
            is_dry_run: self.is_dry_run,
            built: self.name.into(),
            unmade: [source, directory].into_iter().chain(own).map(Into::into).collect(),
            unsettled: Default::default(),
        })
    }

    fn spec(&self, graph: &Arc<Graph>, name: &str) -> SolvedSpec {
        let (graph, unfinished) = (graph.clone(), vec![self.name.into()]);
        SolvedSpec { graph, name: name.into(), unfinished, query: name.into() }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Plan {
    /// One of [`BUILD_SYSTEMS`].
    pub system: String,
    /// Inside the sources, and empty for their top.
    pub subdirectory: String,
    /// Where Make runs, also relative to the top of the sources.
    pub make_directory: String,
    /// For `cmake`, `meson setup`, `configure` or `hone`.
    pub arguments: Vec<String>,
    pub build_targets: Vec<String>,
    pub install_targets: Vec<String>,
    pub parallel: bool,
    /// In order, starting with what its dependencies ask for.
    pub environment: Vec<Change>,
    /// By Spack's name for their kind, the flags that the wrappers of Make's compilers add.
    pub injected_flags: BTreeMap<String, String>,
    pub steps: Vec<Step>,
    /// The digest of each recipe whose methods go on from what only the build will see.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unsettled: Vec<String>,
    #[serde(skip)]
    pub warnings: Vec<String>,
}

impl Plan {
    /// Whether more steps follow once the build has answered the last.
    pub fn is_unfinished(&self) -> bool {
        self.steps.last().is_some_and(|it| matches!(it.task, Task::Ask(_)))
    }
}

/// What a dependency adds to the builds that use it.
#[derive(Deserialize)]
struct ForDependent {
    environment: Vec<Change>,
    cmake_arguments: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Change {
    Set { name: String, value: String },
    Unset { name: String },
    Prepend { name: String, value: String, separator: String },
    Append { name: String, value: String, separator: String },
}

impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Set { name, value } => write!(f, "{name}={value}"),
            Self::Unset { name } => write!(f, "unset {name}"),
            Self::Prepend { name, value, separator } => {
                write!(f, "{name}={value}{separator}${name}")
            }
            Self::Append { name, value, separator } => {
                write!(f, "{name}=${name}{separator}{value}")
            }
        }
    }
}

impl Repository {
    /// Fails for a recipe that is marked as not wholly converted.
    pub fn plan(&self, build: &Build<'_>) -> Result<Plan> {
        let (name, solution) = (build.name, build.solution);
        let package =
            solution.packages.get(name).with_context(|| format!("{name} is not solved"))?;
        let recipe =
            self.recipe(name)?.with_context(|| format!("there is no recipe for {name}"))?;
        recipe.check_buildable(solution)?;
        let system = package.build_system.as_deref().unwrap_or_default();
        ensure!(
            BUILD_SYSTEMS.contains(&system),
            "{}: {name} needs a `build_system`, which is one of: {}",
            recipe.file.display(),
            BUILD_SYSTEMS.join(", ")
        );
        let mut recipes = Vec::new();
        for member in solution.closure([name].into_iter()) {
            // An external package may have no recipe.
            recipes.push((&*member.name, self.recipe(&member.name)?.unwrap_or_default()));
        }
        let graph = &build.graph(system, recipes);
        let spec = |of: &str| build.spec(graph, of);

        let (mut environment, mut hints, mut warnings) = (Vec::new(), Vec::new(), Vec::new());
        let runnable =
            solution.seen_by_build(package, &[DependencyType::Build, DependencyType::Test]);
        for dependency in solution.seen_by_build(package, &DependencyType::ALL) {
            let Some(recipe) = self.recipe(&dependency.name)? else { continue };
            // A tool of the system is set up already, as it is for any other build.
            let is_external = dependency.external.is_some();
            if !is_external {
                recipe.refuse_marks(solution, name, |affects| affects == Affects::Dependents)?;
            }
            let is_direct = package.dependencies.iter().any(|it| it.name == dependency.name);
            let mut wanted = vec!["setup_dependent_build_environment", "cmake_prefix_paths"];
            wanted.extend((is_direct && system == "cmake").then_some("dependent_cmake_args"));
            wanted.retain(|it| recipe.has_method(it));
            if !wanted.is_empty() {
                let added = language::call(&recipe, Entry::ForDependent, Some(graph), |heap| {
                    let [own, dependent] = [&*recipe.name, name].map(|it| heap.alloc(spec(it)));
                    vec![own, dependent, heap.alloc(wanted)]
                });
                let added: ForDependent = match added {
                    // The method may need dependencies or variants, and those of an external are not known.
                    Err(error) if is_external => {
                        warnings.push(format!(
                            "it is built without what {} adds to builds: {error:#}",
                            dependency.name
                        ));
                        continue;
                    }
                    added => added?,
                };
                environment.extend(added.environment);
                hints.push((spec(&dependency.name), added.cmake_arguments));
            }
            let has_any = recipe.has_method("setup_run_environment")
                || recipe.has_method("setup_dependent_run_environment");
            if has_any && !is_external && runnable.contains(&dependency) {
                let needs_it =
                    |edge: &Edge| edge.name == dependency.name && edge.is_needed_to_run();
                let users = runnable.iter().chain([&package]);
                let users = users.filter(|it| it.dependencies.iter().any(needs_it));
                let users = Vec::from_iter(users.map(|it| spec(&it.name)));
                let changes: Vec<Change> =
                    language::call(&recipe, Entry::ForRunning, Some(graph), |heap| {
                        vec![heap.alloc(spec(&recipe.name)), heap.alloc(users)]
                    })?;
                environment.extend(changes);
            }
        }
        let mut plan: Plan = language::call(&recipe, Entry::Plan, Some(graph), |heap| {
            vec![heap.alloc(spec(name)), heap.alloc(hints), heap.alloc(json!(build.answers))]
        })?;
        plan.environment.splice(0..0, environment);
        plan.warnings = warnings;
        let mut unsettled = lock(&graph.unsettled);
        unsettled.extend(plan.is_unfinished().then(|| name.into()));
        let texts = unsettled.iter().filter_map(|it| Some(&graph.recipes.get(it)?.0.text));
        plan.unsettled = texts.map(|it| Digest::of(it.as_bytes()).to_string()).collect();
        for directory in [&mut plan.subdirectory, &mut plan.make_directory] {
            *directory = inside(build.source, directory)
                .with_context(|| recipe.file.display().to_string())?;
        }
        Ok(plan)
    }
}

fn inside(source: &str, directory: &str) -> Result<String> {
    let mut parts = Vec::new();
    for part in Path::new(directory).strip_prefix(source).unwrap_or(directory.as_ref()).components()
    {
        match part {
            Component::Normal(name) => parts.push(name.to_string_lossy()),
            Component::CurDir => {}
            _ => bail!("the directory {directory:?} is not inside the sources"),
        }
    }
    Ok(parts.join("/"))
}

impl Recipe {
    /// What `url_for_version` gives. A version has one source whatever the graph, so the method sees
    /// a spec with the default variants, for this machine, and with no dependencies.
    pub(crate) fn url_for(&self, version: &Version) -> Result<Option<String>> {
        if !self.has_method("url_for_version") {
            return Ok(None);
        }
        let mut package = Package::new(&self.name, version.clone());
        for Variant { name, default, is_switch, is_multi, .. } in
            self.variants.iter().map(|it| &it.what)
        {
            let value = match (is_switch, is_multi) {
                (true, _) => Value::Switch(*default == ["true"]),
                (_, true) => Value::Many(default.clone()),
                _ => Value::One(default.concat()),
            };
            package.variants.insert(name.clone(), value);
        }
        let solution = Solution {
            roots: vec![self.name.clone()],
            packages: [(self.name.clone(), package)].into(),
            machine: Machine::new(&Platform::host(), "gcc", None),
        };
        let prefixes = [(self.name.clone(), "/PREFIX".into())].into();
        let build = Build::dry_run(&solution, &self.name, &prefixes);
        let graph = build.graph("generic", vec![(&self.name, Arc::new(self.clone()))]);
        language::call(self, Entry::Url, None, |heap| {
            vec![heap.alloc(build.spec(&graph, &self.name))]
        })
    }

    /// By variant, the values for which `with_or_without` gives an argument.
    fn features(&self, solution: &Solution) -> BTreeMap<&str, Vec<&str>> {
        let mut features: BTreeMap<_, _> =
            self.variants.iter().map(|it| (&*it.what.name, Vec::new())).collect();
        for variant in self.holding(&self.variants, solution) {
            let is_feature = |value: &&str| !variant.non_features.iter().any(|it| it == value);
            let values = variant.values.iter().map(|it| &*it.0).filter(is_feature);
            features.insert(&variant.name, values.collect());
        }
        features
    }

    /// The package that a program or a library belongs to, by `determine_version`. It has no prefix yet.
    pub fn detect(&self, file: &Path) -> Result<Option<Package>> {
        let path = file.to_string_lossy();
        let found: Option<[String; 2]> = language::call(self, Entry::Detect, None, |heap| {
            vec![heap.alloc(&*self.name), heap.alloc(&*path)]
        })?;
        let Some([version, variants]) = found else { return Ok(None) };
        let place = || format!("{}, for {path}", self.file.display());
        let version =
            Version::parse(version.trim()).map_err(|it| anyhow!(it)).with_context(place)?;
        let mut package = Package::new(&self.name, version);
        for (name, wanted) in Spec::parse(&variants).with_context(place)?.node.variants {
            package.variants.insert(name, Value::stated(&wanted));
        }
        Ok(Some(package))
    }
}
