//! Sources in Git. Each commit is checked out once and kept, and so is the commit of each branch and tag.

use crate::download::{local_path, show};
use crate::file_lock;
use crate::install_tree::InstallTree;
use anyhow::{Context, Result, bail, ensure};
use hone_base::{Digest, MessageSink, publish, remove_tree};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

#[derive(Clone)]
pub struct Repository {
    pub url: String,
    /// `refs/heads/…`, `refs/tags/…`, `HEAD`, or the bare name of a tag or a branch, for a version that names no commit.
    pub reference: String,
    pub commit: Option<String>,
    pub has_submodules: bool,
}

impl Repository {
    /// Remembers the commit that the reference last led to.
    pub fn pin(&self, install_tree: &InstallTree) -> PathBuf {
        let name = Digest::of(format!("{}\n{}", self.url, self.reference).as_bytes()).short();
        install_tree.downloads().join("git").join(format!("{name}.commit"))
    }

    /// Asks the server only the first time, unless it is a branch and `follows_branch`.
    pub fn commit(
        &self,
        install_tree: &InstallTree,
        follows_branch: bool,
        console: &mut dyn MessageSink,
    ) -> Result<String> {
        if let Some(commit) = &self.commit {
            ensure!(
                is_commit(commit),
                "'{commit}' is no commit: it needs 7 to 64 hexadecimal digits"
            );
            return Ok(commit.to_ascii_lowercase());
        }
        let (pin, reference) = (self.pin(install_tree), &self.reference);
        let known = fs::read_to_string(&pin).ok().filter(|it| is_commit(it));
        let may_move = follows_branch
            && !reference.starts_with("refs/tags/")
            && self.is_reachable(install_tree);
        let ask = || {
            self.require_reachable(install_tree)?;
            let peeled = format!("{reference}^{{}}");
            let listing = git("/".as_ref(), &["ls-remote", "--", &self.url, reference, &peeled])?;
            let lines = || listing.lines().filter_map(|line| line.split_once('\t'));
            let names = ["", "refs/tags/", "refs/heads/"].into_iter();
            let mut names =
                names.flat_map(|it| [format!("{it}{peeled}"), format!("{it}{reference}")]);
            let found = names.find_map(|name| lines().find(|it| it.1 == name));
            Ok(found.with_context(|| format!("it has no {reference}"))?.0.to_owned())
        };
        let asked: Result<String> = match &known {
            Some(known) if !may_move => return Ok(known.clone()),
            _ => ask(),
        };
        let failure = || format!("cannot read the repository {}", show(&self.url));
        match (asked.with_context(failure), known) {
            (Ok(commit), known) if known.as_ref() != Some(&commit) => {
                publish(&pin, commit.as_bytes())
                    .with_context(|| format!("cannot write {}", pin.display()))?;
                Ok(commit)
            }
            (Err(error), Some(known)) => {
                console.warn(&format!("{reference} stays at {known}: {error:#}"));
                Ok(known)
            }
            (asked, _) => asked,
        }
    }

    /// Returns a working tree, which must be copied and not changed.
    pub fn fetch(
        &self,
        commit: &str,
        install_tree: &InstallTree,
        console: &mut dyn MessageSink,
    ) -> Result<PathBuf> {
        let name = format!("{commit}{}", if self.has_submodules { "-with-submodules" } else { "" });
        let (tree, url) = (install_tree.downloads().join("git").join(&name), show(&self.url));
        let _lock = file_lock::lock(&install_tree.lock_file(&name), || {
            console.inform(&format!("waiting for another download of {url}"))
        })?;
        if !tree.is_dir() {
            let part = tree.with_extension("part");
            let fetched = self.require_reachable(install_tree).and_then(|()| {
                console.inform(&format!("fetching {url} at {commit}"));
                self.check_out(commit, &part)?;
                Ok(fs::rename(&part, &tree)?)
            });
            remove_tree(&part);
            fetched.with_context(|| format!("cannot fetch {commit} from {url}"))?;
        }
        Ok(tree)
    }

    fn check_out(&self, commit: &str, tree: &Path) -> Result<()> {
        remove_tree(tree);
        fs::create_dir_all(tree)?;
        git(tree, &["init", "-q", "--template="])?;
        git(tree, &["remote", "add", "--", "origin", &self.url])?;
        // Not every server gives out a commit by its name, and none by a short one.
        if git(tree, &["fetch", "-q", "--depth=1", "origin", commit]).is_err() {
            git(tree, &["fetch", "-q", "--tags", "origin"])?;
        }
        git(tree, &["checkout", "-q", "--detach", &format!("{commit}^{{commit}}")])?;
        // A branch may be named like a commit.
        let head = git(tree, &["rev-parse", "HEAD"])?;
        ensure!(head.starts_with(commit), "that name leads to another commit, {}", head.trim());
        if let Some(tag) = self.reference.strip_prefix("refs/tags/") {
            // Builds take their version from `git describe`.
            git(tree, &["tag", "-f", "--no-sign", "--", tag])?;
        }
        if self.has_submodules {
            // Git refuses local submodules by default, even in a local repository.
            let local = local_path(&self.url).map(|_| ["-c", "protocol.file.allow=always"]);
            let update = ["submodule", "-q", "update", "--init", "--recursive"];
            git(tree, &local.into_iter().flatten().chain(update).collect::<Vec<_>>())?;
        }
        Ok(())
    }

    fn is_reachable(&self, install_tree: &InstallTree) -> bool {
        !install_tree.is_offline || local_path(&self.url).is_some()
    }

    fn require_reachable(&self, install_tree: &InstallTree) -> Result<()> {
        ensure!(
            self.is_reachable(install_tree),
            "hone is offline\nhint: run `hone pkg fetch` while online"
        );
        Ok(())
    }
}

fn is_commit(text: &str) -> bool {
    (7..=64).contains(&text.len()) && text.bytes().all(|it| it.is_ascii_hexdigit())
}

pub fn git(directory: &Path, arguments: &[&str]) -> Result<String> {
    let mut command = Command::new("git");
    // In a Git hook, these variables would redirect Git to the user's own repository.
    for name in
        ["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY", "GIT_COMMON_DIR"]
    {
        command.env_remove(name);
    }
    let settings = [
        "core.autocrlf=false",
        "core.hooksPath=/dev/null",
        "protocol.ext.allow=never",
        "gc.auto=0",
    ];
    command.args(settings.iter().flat_map(|it| ["-c", it])).args(arguments);
    let output =
        command.current_dir(directory).stdin(Stdio::null()).output().context("cannot run git")?;
    if !output.status.success() {
        bail!("git says: {}", String::from_utf8_lossy(&output.stderr).trim());
    }
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}
