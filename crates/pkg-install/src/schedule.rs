//! From a solved graph to the builds that it takes, each with the prefix that its hash names.

mod source_plans;

use crate::build::uses_make;
use crate::configuration::PackageConfiguration;
use crate::external::hint_for_tool;
use crate::install_tree::{InstallTree, Work};
use crate::source_plan::SourcePlan;
use crate::{Installed, Solved};
use anyhow::{Context, Result, anyhow, bail};
use hone_base::{Digest, Environment, KeyBuilder, MessageSink};
use hone_pkg::DependencyType::{self, Build, Link, Run, Test};
use hone_pkg::{Commits, Lock, Package, Plan, Repository, Solution, Spec};
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// Changes when hone builds the same recipe in another way.
const METHOD: &str = "package 2";

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Role {
    /// Built with the project's configuration.
    Library,
    /// Built for this machine, to run during builds.
    Tool,
}

pub struct Schedule {
    pub(crate) install_tree: InstallTree,
    pub(crate) solution: Arc<Solution>,
    repository: Arc<Repository>,
    /// For libraries, and for tools. The second is computed only if a tool has to be built.
    configurations: (PackageConfiguration, Option<PackageConfiguration>),
    externals: Vec<Installed>,
    checkouts: BTreeMap<String, PathBuf>,
    follows_branches: bool,
    /// Each branch and tag must be among `commits` already.
    is_locked: bool,
    commits: Commits,
    /// In dependency order.
    pub(crate) jobs: Vec<Job>,
    placed: BTreeMap<(String, Role), usize>,
    /// The files that scheduling read, besides recipes.
    pub(crate) files_read: Vec<PathBuf>,
}

pub(crate) struct Job {
    pub record: Installed,
    pub role: Role,
    /// `None` for a package of the system.
    pub source_plan: Option<SourcePlan>,
    edges: Vec<(DependencyType, usize)>,
}

/// A build that is under way.
pub(crate) struct Progress<'a> {
    pub work: &'a Work,
    pub jobs: usize,
    /// To what its steps have asked so far.
    pub answers: &'a [serde_json::Value],
}

impl Job {
    /// `None` also if the prefix holds another revision.
    pub fn installed(&self) -> Option<Installed> {
        Installed::at(&self.record.prefix).filter(|it| it.revision == self.record.revision)
    }

    /// The name of a prefix that is made from a checkout does not say what is in it.
    pub fn can_be_shared(&self) -> bool {
        self.source_plan.is_some() && self.record.revision.is_none()
    }
}

impl Schedule {
    pub fn new(
        install_tree: &InstallTree,
        repository: Repository,
        Solved { solution, externals, checkouts, searched }: Solved,
        configuration: PackageConfiguration,
    ) -> Self {
        let (follows_branches, is_locked, commits, jobs, placed) = Default::default();
        Self {
            install_tree: install_tree.clone(),
            solution: Arc::new(solution),
            repository: Arc::new(repository),
            configurations: (configuration, None),
            externals,
            checkouts,
            follows_branches,
            is_locked,
            commits,
            jobs,
            placed,
            files_read: searched,
        }
    }

    /// Looks up the current commit of each branch, in place of the remembered one.
    #[must_use]
    pub fn following_branches(self) -> Self {
        Self { follows_branches: true, ..self }
    }

    /// Keeps to the commits that a lock file has for branches and tags.
    #[must_use]
    pub fn keeping_to(self, lock: &Lock, is_locked: bool) -> Self {
        Self { is_locked, commits: lock.commits_for(&self.solution), ..self }
    }

    /// Adds the package that a spec of the request has led to, and all that it needs. Returns its index.
    pub fn add_root(
        &mut self,
        spec: &Spec,
        role: Role,
        console: &mut dyn MessageSink,
    ) -> Result<usize> {
        let solution = self.solution.clone();
        let mut roots = solution.roots.iter().filter_map(|it| solution.packages.get(it));
        let root = roots.find(|it| it.answers_to(&spec.node.name));
        let root = root.with_context(|| format!("{spec} is not in the solution"))?;
        self.add(&root.name, role, console)
    }

    pub(crate) fn environment(&self) -> &Environment {
        &self.configurations.0.environment
    }

    fn add(&mut self, name: &str, role: Role, console: &mut dyn MessageSink) -> Result<usize> {
        let solution = self.solution.clone();
        let found = solution.packages.get_key_value(name);
        let (name, package) = found.with_context(|| format!("{name} is not in the solution"))?;
        if let Some(&index) = self.placed.get(&(name.clone(), role)) {
            return Ok(index);
        } else if role == Role::Tool
            && self.configurations.1.is_none()
            && package.external.is_none()
        {
            self.configurations.1 = Some(self.configurations.0.for_tools()?);
        }
        let (mut edges, is_cross) = (Vec::new(), self.configuration(role).is_cross());
        for edge in &package.dependencies {
            for &kind in &edge.types {
                let is_linked = edge.types.contains(&Link);
                let is_tool = match kind {
                    Build => is_cross || !is_linked,
                    Run => !is_cross && !is_linked,
                    Link | Test => false,
                };
                let role = if is_tool { Role::Tool } else { role };
                edges.push((kind, self.add(&edge.name, role, console)?));
            }
        }
        let job = self.job(package, role, edges, console);
        let job = job.map_err(|error| {
            anyhow!(
                "cannot install {name}@{}: {error:#}{}",
                package.version,
                hint_for_tool(name, self.environment())
            )
        })?;
        let same = self.jobs.iter().position(|it| {
            it.record.prefix == job.record.prefix && it.record.package.name == *name
        });
        let index = same.unwrap_or_else(|| {
            self.jobs.push(job);
            self.jobs.len() - 1
        });
        self.placed.insert((name.clone(), role), index);
        Ok(index)
    }

    pub fn solution(&self) -> &Solution {
        &self.solution
    }

    pub fn records(&self) -> impl Iterator<Item = &Installed> {
        self.jobs.iter().map(|job| &job.record)
    }

    /// The job itself, and all that it links with, each after its users.
    pub fn linked(&self, index: usize) -> Vec<&Installed> {
        self.reached([index], &[Link])
    }

    pub(crate) fn linked_by_all(&self, indexes: &[usize]) -> Vec<&Installed> {
        self.reached(indexes.iter().copied(), &[Link])
    }

    /// All that must be installed before it is built.
    pub(crate) fn needed_by(&self, job: &Job) -> Vec<&Installed> {
        self.reached(job.edges.iter().map(|it| it.1), &DependencyType::ALL)
    }

    pub(crate) fn configuration(&self, role: Role) -> &PackageConfiguration {
        self.configurations
            .1
            .as_ref()
            .filter(|_| role == Role::Tool)
            .unwrap_or(&self.configurations.0)
    }

    /// The libraries that the job links with, and the tools that it runs.
    pub(crate) fn build_dependencies(
        &self,
        job: &Job,
        runs_tests: bool,
    ) -> (Vec<&Installed>, Vec<&Installed>) {
        let of = |kinds: &[DependencyType]| -> Vec<_> {
            let edges =
                job.edges.iter().filter(|it| kinds.contains(&it.0) && (runs_tests || it.0 != Test));
            edges.map(|it| it.1).collect()
        };
        let mut tools = self.reached(of(&[Build, Run, Test]), &[Run]);
        tools.retain(|tool| {
            let is_host =
                |it: &Job| it.role == Role::Tool || !self.configuration(it.role).is_cross();
            self.jobs.iter().any(|it| std::ptr::eq(&it.record, *tool) && is_host(it))
        });
        (self.reached(of(&[Link, Test]), &[Link]), tools)
    }

    /// Calls the recipe's methods. With no `progress` it is a dry run, the same in any install tree.
    pub(crate) fn plan(
        &self,
        job: &Job,
        prefix: &Path,
        progress: Option<Progress<'_>>,
        runs_tests: bool,
    ) -> Result<Plan> {
        let (name, tools) = (&job.record.package.name, &self.configuration(job.role).tools);
        let (libraries, _) = self.build_dependencies(job, runs_tests);
        let all = self.needed_by(job);
        // A package that is both a tool and a library is known by the library's prefix.
        let mut prefixes: BTreeMap<_, _> = all
            .iter()
            .chain(&libraries)
            .map(|it| (it.package.name.clone(), it.prefix.to_string_lossy().into_owned()))
            .collect();
        prefixes.insert(name.clone(), prefix.to_string_lossy().into());
        let (cc, cxx) = match job.record.package.build_system.as_deref() {
            Some(system) if uses_make(system) => ("cc".into(), "c++".into()),
            _ => (tools.cc.join(" "), tools.cxx.join(" ")),
        };
        let dry_run = hone_pkg::Build::dry_run(&self.solution, name, &prefixes);
        let dry_run = hone_pkg::Build { cc: &cc, cxx: &cxx, run_tests: runs_tests, ..dry_run };
        let Some(Progress { work, jobs, answers }) = progress else {
            return self.repository.plan(&dry_run);
        };
        let [source, directory] = &[work.source(), work.build()].map(|it| it.display().to_string());
        let build =
            hone_pkg::Build { source, directory, jobs, answers, is_dry_run: false, ..dry_run };
        self.repository.plan(&build)
    }

    fn reached(
        &self,
        from: impl IntoIterator<Item = usize>,
        kinds: &[DependencyType],
    ) -> Vec<&Installed> {
        let (mut pending, mut seen): (Vec<_>, _) = (from.into_iter().collect(), BTreeSet::new());
        while let Some(index) = pending.pop() {
            let edges = self.jobs[index].edges.iter().filter(|it| kinds.contains(&it.0));
            pending
                .extend(seen.insert(index).then_some(edges).into_iter().flatten().map(|it| it.1));
        }
        seen.into_iter().rev().map(|index| &self.jobs[index].record).collect()
    }

    /// The hash is of what the recipe does, and not of its text: a comment or another version rebuilds nothing.
    fn job(
        &mut self,
        package: &Package,
        role: Role,
        edges: Vec<(DependencyType, usize)>,
        console: &mut dyn MessageSink,
    ) -> Result<Job> {
        if package.external.is_some() {
            let is_it = |it: &&Installed| {
                it.package.name == package.name
                    && it.package.version == package.version
                    && it.package.external == package.external
            };
            let mut record =
                self.externals.iter().find(is_it).context("it is no longer on the system")?.clone();
            record.package.variants.clone_from(&package.variants);
            record.package.provides.clone_from(&package.provides);
            return Ok(Job { record, role, source_plan: None, edges });
        }
        // Search paths have no way to quote these characters.
        if self
            .install_tree
            .root
            .to_str()
            .is_none_or(|it| it.contains([':', ';', ',', '$', '\\', '\n']))
        {
            bail!(
                "{} must be UTF-8, without : ; , $ or \\\nhint: choose another directory with HONE_PKG_DIR",
                self.install_tree.root.display()
            );
        }
        let recipe = self.repository.recipe(&package.name)?.context("it has no recipe")?;
        recipe.check_buildable(&self.solution)?;
        let source_plan = self.source_plan(&recipe, package, console)?;
        let mut own = package.clone();
        own.dependencies.iter_mut().for_each(|edge| _ = edge.types.remove(&Test));
        own.dependencies.retain(|edge| !edge.types.is_empty());
        let mut job =
            Job { record: Installed::new(own, PathBuf::new()), role, source_plan: None, edges };

        let plan = serde_json::to_string(&self.plan(&job, "/PREFIX".as_ref(), None, false)?)?;
        let (configuration, root) =
            (self.configuration(role), self.install_tree.root.to_string_lossy());
        let mut key = KeyBuilder::new(METHOD).with(package.to_string()).with(source_plan.digest());
        key = key.with(configuration.digest()).with(plan.replace(&*root, ""));
        let mut revisions =
            Vec::from_iter(source_plan.checkout().map(|it| it.digest().to_string()));
        for (kind, index) in job.edges.iter().filter(|it| it.0 != Test) {
            let Installed { package, prefix, revision, .. } = &self.jobs[*index].record;
            revisions.extend(revision.clone());
            key = key.with(kind.name()).with(package.to_string());
            key = key.with(prefix.to_string_lossy().replace(&*root, ""));
            if *kind != Build && !job.record.needs.contains(prefix) {
                job.record.needs.push(prefix.clone());
            }
        }
        let version =
            package.version.as_str().replace(|c: char| !c.is_ascii_alphanumeric() && c != '.', "_");
        let name = format!("{}-{version}-{}", package.name, key.finish().short());
        job.record.prefix = self.install_tree.prefixes().join(name);
        job.record.checkout = source_plan.checkout().map(|it| it.directory.clone());
        job.record.revision =
            (!revisions.is_empty()).then(|| Digest::of(revisions.concat().as_bytes()).to_string());
        job.record.compiled_as = configuration.summary();
        Ok(Job { source_plan: Some(source_plan), ..job })
    }
}
