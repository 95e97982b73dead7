//! From a solved graph to the builds that it takes, each with the prefix that its hash names.

mod ordering;

use crate::build::is_by_make;
use crate::external::hint_for_tool;
use crate::order::Order;
use crate::site::Work;
use crate::{Console, Flavor, Installed, Site, Solved};
use anyhow::{Context, Result, anyhow, bail};
use hone_graph::KeyBuilder;
use hone_pkg::DependencyType::{Build, Link, Run, Test};
use hone_pkg::{Commits, DependencyType, Lock, Package, Plan, Repository, Solution, Spec};
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

/// Changes when hone builds the same recipe in another way.
const METHOD: &str = "package 2";

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Role {
    /// It is built as the project is.
    Library,
    /// It runs on this machine.
    Tool,
}

pub struct Schedule<'a> {
    pub(crate) site: &'a Site,
    pub(crate) solution: &'a Solution,
    repository: &'a Repository,
    /// That of tools is found only if there is one.
    flavors: (&'a Flavor, Option<Flavor>),
    externals: &'a [Installed],
    follows_branches: bool,
    commits: Commits,
    /// Each follows all that it needs.
    pub(crate) jobs: Vec<Job>,
    placed: BTreeMap<(&'a str, Role), usize>,
    /// The files that it has depended on, besides recipes.
    pub(crate) witnesses: Vec<PathBuf>,
}

pub(crate) struct Job {
    pub record: Installed,
    pub role: Role,
    /// `None` for a package of the system.
    pub order: Option<Order>,
    edges: Vec<(DependencyType, usize)>,
}

impl<'a> Schedule<'a> {
    pub fn new(
        site: &'a Site,
        repository: &'a Repository,
        Solved { solution, externals }: &'a Solved,
        flavor: &'a Flavor,
    ) -> Self {
        let (follows_branches, commits, jobs, placed, witnesses) = Default::default();
        Self {
            site,
            solution,
            repository,
            flavors: (flavor, None),
            externals,
            follows_branches,
            commits,
            jobs,
            placed,
            witnesses,
        }
    }

    /// Asks where each branch is now, and does not keep to the commit that it last had.
    #[must_use]
    pub fn following_branches(self) -> Self {
        Self { follows_branches: true, ..self }
    }

    /// Keeps to the commits that a lock file has for branches and tags.
    #[must_use]
    pub fn keeping_to(self, lock: &Lock) -> Self {
        Self { commits: lock.commits_for(self.solution), ..self }
    }

    /// Adds the package that a spec of the request has led to, and all that it needs. Returns its index.
    pub fn add_root(
        &mut self,
        spec: &Spec,
        role: Role,
        console: &mut dyn Console,
    ) -> Result<usize> {
        let mut roots = self.solution.roots.iter().filter_map(|it| self.solution.packages.get(it));
        let root = roots
            .find(|it| it.answers_to(&spec.node.name))
            .with_context(|| format!("{spec} is not in the solution"))?;
        self.add(&root.name, role, console)
    }

    fn add(&mut self, name: &str, role: Role, console: &mut dyn Console) -> Result<usize> {
        let (name, package) = self
            .solution
            .packages
            .get_key_value(name)
            .with_context(|| format!("{name} is not in the solution"))?;
        if let Some(&index) = self.placed.get(&(&name[..], role)) {
            return Ok(index);
        } else if role == Role::Tool && self.flavors.1.is_none() && package.external.is_none() {
            self.flavors.1 = Some(self.flavors.0.for_tools()?);
        }
        let (mut edges, is_cross) = (Vec::new(), self.flavor(role).is_cross());
        for edge in &package.dependencies {
            for &kind in &edge.types {
                let is_linked = edge.types.contains(&Link);
                let is_tool = match kind {
                    Build => is_cross || !is_linked,
                    Run => !is_cross && !is_linked,
                    Link | Test => false,
                };
                edges.push((
                    kind,
                    self.add(&edge.name, if is_tool { Role::Tool } else { role }, console)?,
                ));
            }
        }
        let job = self.job(package, role, edges, console);
        let job = job.map_err(|error| {
            anyhow!("cannot install {name}@{}: {error:#}{}", package.version, hint_for_tool(name))
        })?;
        let same = self.jobs.iter().position(|it| {
            it.record.prefix == job.record.prefix && it.record.package.name == *name
        });
        let index = same.unwrap_or_else(|| {
            self.jobs.push(job);
            self.jobs.len() - 1
        });
        self.placed.insert((name, role), index);
        Ok(index)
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

    pub(crate) fn flavor(&self, role: Role) -> &Flavor {
        self.flavors.1.as_ref().filter(|_| role == Role::Tool).unwrap_or(self.flavors.0)
    }

    /// What its build links with, and what it runs.
    pub(crate) fn surroundings(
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
            let is_host = |it: &Job| it.role == Role::Tool || !self.flavor(it.role).is_cross();
            self.jobs.iter().any(|it| std::ptr::eq(&it.record, *tool) && is_host(it))
        });
        (self.reached(of(&[Link, Test]), &[Link]), tools)
    }

    /// Calls the recipe's methods. With no `work` it is a rehearsal, which is the same on any site.
    pub(crate) fn plan(
        &self,
        job: &Job,
        prefix: &Path,
        work: Option<&Work>,
        runs_tests: bool,
    ) -> Result<Plan> {
        let (name, tools) = (&job.record.package.name, &self.flavor(job.role).tools);
        let (libraries, _) = self.surroundings(job, runs_tests);
        let all = self.needed_by(job);
        // A package that is both a tool and a library is known by the library's prefix.
        let mut prefixes: BTreeMap<_, _> = all
            .iter()
            .chain(&libraries)
            .map(|it| (it.package.name.clone(), it.prefix.to_string_lossy().into_owned()))
            .collect();
        prefixes.insert(name.clone(), prefix.to_string_lossy().into());
        let (cc, cxx) = match job.record.package.build_system.as_deref() {
            Some(system) if is_by_make(system) => ("cc".into(), "c++".into()),
            _ => (tools.cc.join(" "), tools.cxx.join(" ")),
        };
        let rehearsal = hone_pkg::Build::rehearsal(self.solution, name, &prefixes);
        let rehearsal = hone_pkg::Build { cc: &cc, cxx: &cxx, run_tests: runs_tests, ..rehearsal };
        let Some(work) = work else { return self.repository.plan(&rehearsal) };
        let [source, directory] = &[work.source(), work.build()].map(|it| it.display().to_string());
        self.repository.plan(&hone_pkg::Build {
            source,
            directory,
            is_rehearsal: false,
            ..rehearsal
        })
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
        console: &mut dyn Console,
    ) -> Result<Job> {
        if package.external.is_some() {
            let is_it = |it: &&Installed| {
                it.package.name == package.name && it.package.version == package.version
            };
            let mut record =
                self.externals.iter().find(is_it).context("it is no longer on the system")?.clone();
            record.package.provides.clone_from(&package.provides);
            return Ok(Job { record, role, order: None, edges });
        }
        // Lists of directories have no way to quote these.
        if self.site.root.to_str().is_none_or(|it| it.contains([':', ';', ',', '$', '\\', '\n'])) {
            bail!(
                "{} must be UTF-8, without : ; , $ or \\\nhint: choose another directory with HONE_PKG_DIR",
                self.site.root.display()
            );
        }
        let recipe = self.repository.recipe(&package.name)?.context("it has no recipe")?;
        recipe.check_buildable(self.solution)?;
        let order = self.order(&recipe, package, console)?;
        let mut own = package.clone();
        own.dependencies.iter_mut().for_each(|edge| _ = edge.types.remove(&Test));
        own.dependencies.retain(|edge| !edge.types.is_empty());
        let mut job = Job { record: Installed::new(own, PathBuf::new()), role, order: None, edges };

        let plan = serde_json::to_string(&self.plan(&job, "/PREFIX".as_ref(), None, false)?)?;
        let (flavor, root) = (self.flavor(role), self.site.root.to_string_lossy());
        let mut key = KeyBuilder::new(METHOD).with(package.to_string()).with(order.digest());
        key = key.with(flavor.digest()).with(plan.replace(&*root, ""));
        for (kind, index) in job.edges.iter().filter(|it| it.0 != Test) {
            let Installed { package, prefix, .. } = &self.jobs[*index].record;
            key = key
                .with(kind.name())
                .with(package.to_string())
                .with(prefix.to_string_lossy().replace(&*root, ""));
            job.record.needs.extend(
                (*kind != Build && !job.record.needs.contains(prefix)).then(|| prefix.clone()),
            );
        }
        let version =
            package.version.as_str().replace(|c: char| !c.is_ascii_alphanumeric() && c != '.', "_");
        job.record.prefix = self.site.prefixes().join(format!(
            "{}-{version}-{}",
            package.name,
            key.finish().short()
        ));
        job.record.flavor = flavor.summary();
        Ok(Job { order: Some(order), ..job })
    }
}
