//! From a recipe's sources to a `SourcePlan`, with every branch and tag resolved to a commit.

use super::Schedule;
use crate::checkout::Checkout;
use crate::download::{Download, show};
use crate::git;
use crate::source_plan::{Origin, Patch, PatchContent, SourcePlan};
use anyhow::{Context, Result, ensure};
use hone_base::{Digest, MessageSink};
use hone_pkg::{Lock, Package, Recipe, Source};

impl Schedule {
    /// The pins of the solution, with a commit for each of its branches and tags.
    pub fn lock(&mut self, console: &mut dyn MessageSink) -> Result<Lock> {
        let solution = self.solution.clone();
        for package in solution.packages.values().filter(|it| it.external.is_none()) {
            let Some(recipe) = self.repository.recipe(&package.name)? else { continue };
            for resource in recipe.resources_for(&solution) {
                self.origin(&recipe, Some(&resource.name), resource.source.clone(), console)?;
            }
            if let Ok(source @ (Source::Git { .. } | Source::GitReference { .. })) =
                recipe.source_of(package)
            {
                self.origin(&recipe, None, source, console)?;
            }
        }
        let mut lock = Lock::of(&solution, &self.repository)?;
        lock.commits.clone_from(&self.commits);
        Ok(lock)
    }

    pub(super) fn source_plan(
        &mut self,
        recipe: &Recipe,
        package: &Package,
        console: &mut dyn MessageSink,
    ) -> Result<SourcePlan> {
        let source = match self.checkouts.get(&package.name) {
            Some(checkout) => Source::Directory(checkout.clone()),
            None => recipe.source_of(package)?,
        };
        let origin = self.origin(recipe, None, source, console)?;
        let mut resources = Vec::new();
        for resource in recipe.resources_for(&self.solution) {
            let origin =
                self.origin(recipe, Some(&resource.name), resource.source.clone(), console)?;
            resources.extend(origin.map(|it| (it, resource.clone())));
        }
        let patches =
            recipe.patches_for(&self.solution).into_iter().map(|it| self.patch(recipe, it));
        Ok(SourcePlan { origin, resources, patches: patches.collect::<Result<_>>()? })
    }

    fn origin(
        &mut self,
        recipe: &Recipe,
        resource: Option<&str>,
        source: Source,
        console: &mut dyn MessageSink,
    ) -> Result<Option<Origin>> {
        Ok(Some(match source {
            Source::None => return Ok(None),
            Source::Directory(directory) => {
                let checkout = Checkout::read(&directory, &self.install_tree.root)?;
                self.files_read.extend(checkout.paths().chain([directory]));
                Origin::Checkout(checkout)
            }
            Source::Archive { urls, sha256, expand: true } => {
                Origin::Archive(download(recipe, &urls, &sha256)?)
            }
            Source::Archive { urls, sha256, .. } => Origin::File(download(recipe, &urls, &sha256)?),
            Source::GitReference { url, name, submodules } => {
                let is_commit = name.len() >= 40 && name.bytes().all(|it| it.is_ascii_hexdigit());
                let (url, commit) = (located(recipe, &url), is_commit.then(|| name.clone()));
                let repository =
                    git::Repository { url, reference: name, commit, has_submodules: submodules };
                let commit = self.commit(recipe.name.clone(), repository.clone(), console)?;
                Origin::Git(repository, commit)
            }
            Source::Git { url, branch, tag, commit, submodules } => {
                let named = tag
                    .map(|it| format!("refs/tags/{it}"))
                    .or(branch.map(|it| format!("refs/heads/{it}")));
                let (url, reference) = (located(recipe, &url), named.unwrap_or("HEAD".into()));
                let repository =
                    git::Repository { url, reference, commit, has_submodules: submodules };
                let key =
                    resource.map_or(recipe.name.clone(), |it| format!("{}/{it}", recipe.name));
                let commit = self.commit(key, repository.clone(), console)?;
                Origin::Git(repository, commit)
            }
        }))
    }

    fn commit(
        &mut self,
        key: String,
        mut repository: git::Repository,
        console: &mut dyn MessageSink,
    ) -> Result<String> {
        let reference = repository.commit.is_none().then(|| repository.reference.clone());
        let locked = self.commits.remove(&key).filter(|it| Some(&it.0) == reference.as_ref());
        ensure!(
            !self.is_locked || locked.is_some() || reference.is_none(),
            "the lock file has no commit for {}\nhint: `hone pkg lock` adds it",
            repository.reference
        );
        repository.commit = repository.commit.or(locked.map(|it| it.1));
        let commit = repository.commit(&self.install_tree, self.follows_branches, console)?;
        self.files_read.push(repository.pin(&self.install_tree));
        self.commits.extend(reference.map(|it| (key, (it, commit.clone()))));
        Ok(commit)
    }

    fn patch(&mut self, recipe: &Recipe, patch: &hone_pkg::Patch) -> Result<Patch> {
        let hone_pkg::Patch { source, sha256, level, working_dir, reverse } = patch.clone();
        let content = match sha256 {
            Some(sum) if patch.is_url() => {
                PatchContent::Download(download(recipe, std::slice::from_ref(&source), &sum)?)
            }
            expected => {
                self.files_read.push(recipe.file.with_file_name(&source));
                let text = recipe.read(&source)?;
                let actual = Digest::of(&text).to_string();
                let expected = expected.unwrap_or(actual.clone());
                ensure!(
                    actual == expected,
                    "wrong checksum: the SHA-256 of {source} is {actual}, and the recipe expects {expected}"
                );
                PatchContent::Text(text)
            }
        };
        let name = show(&source);
        Ok(Patch { name, content, level, directory: working_dir, is_reversed: reverse })
    }
}

fn download(recipe: &Recipe, urls: &[String], sum: &str) -> Result<Download> {
    let sha256 = Digest::parse(sum).with_context(|| format!("'{sum}' is no SHA-256"))?;
    Ok(Download { urls: urls.iter().map(|it| located(recipe, it)).collect(), sha256 })
}

/// A recipe may name files beside itself.
fn located(recipe: &Recipe, url: &str) -> String {
    if url.contains(':') || url.starts_with('/') {
        return url.into();
    }
    let file = recipe.file.with_file_name(url);
    std::path::absolute(&file).unwrap_or(file).to_string_lossy().into()
}
