//! Whether what a builder depends on has changed since a revision.

use crate::recipe::Part;
use crate::{Builder, BuilderFile};
use anyhow::{Context, Result, bail};
use hone_base::path;
use std::process::{Command, Stdio};

impl BuilderFile {
    /// The commit that a revision names.
    pub fn resolve(&self, revision: &str) -> Result<String> {
        let commit = format!("{revision}^{{commit}}");
        let said = self.git(&["rev-parse", "--verify", "--end-of-options", &commit]);
        said.map(|it| it.trim().to_owned())
            .with_context(|| format!("cannot find the revision '{revision}'"))
    }

    /// The paths and patterns that a builder depends on, relative to the builders' file. An empty list
    /// means that the builder runs after any change.
    pub(crate) fn paths_of(&self, builder: &Builder) -> Vec<String> {
        let is_commit = |it: &str| it.len() >= 40 && it.bytes().all(|it| it.is_ascii_hexdigit());
        if builder.paths.is_empty()
            || builder.repositories.iter().any(|it| !is_commit(&it.revision))
        {
            return Vec::new();
        }
        let (here, prefix) = (self.source(), self.path_in_repository());
        let mut files = [vec![self.file.clone()], self.consulted.clone()].concat();
        let (depth, mut projects) = (prefix.matches('/').count(), Vec::new());
        let top = here.ancestors().nth(depth).unwrap_or(here);
        for stage in &builder.stages {
            files.extend(stage.named_sources().map(|it| here.join(it)));
            if let [Part::Source(project)] = &stage.source[..] {
                projects.extend([here.join(project), top.to_owned()]);
            }
        }
        files.extend(
            projects.iter().flat_map(|it| ["hone.toml", "hone.lock"].map(|name| it.join(name))),
        );
        let mut paths = builder.paths.clone();
        for file in files.iter().map(|it| path::canonical(path::to_bytes(it))) {
            let file = path::from_bytes(&file);
            // Skip a directory that holds all the sources, or the builder would run for every change.
            let from_top = file.strip_prefix(top).ok().filter(|_| !here.starts_with(file));
            let name = from_top.map(|it| match file.strip_prefix(here) {
                Ok(inner) => inner.display().to_string(),
                Err(_) => format!("{}{}", "../".repeat(depth), it.display()),
            });
            paths.extend(name.filter(|it| !paths.contains(it)));
        }
        paths
    }

    /// Uncommitted and untracked files count as changes.
    pub fn has_changed(&self, builder: &Builder, commit: &str) -> Result<bool> {
        let own = self.paths_of(builder);
        if own.is_empty() {
            return Ok(true);
        }
        let each = |path: &String| {
            [
                format!(":(literal){path}"),
                format!(":(glob){path}"),
                format!(":(glob){}/**", path.trim_end_matches('/')),
            ]
        };
        // Git shows any change within a submodule as one to the submodule itself.
        let may_hold_path = |submodule: &&str| {
            own.iter().any(|path| {
                let start =
                    path.split(['*', '?', '[']).next().unwrap_or_default().trim_start_matches("./");
                start.starts_with(&format!("{submodule}/")) || submodule.starts_with(start)
            })
        };
        let index = self.git(&["ls-files", "--stage", "-z"])?;
        let submodules = index
            .split('\0')
            .filter_map(|it| Some(it.strip_prefix("160000 ")?.split_once('\t')?.1));
        let submodules = submodules.filter(may_hold_path).map(|it| format!(":(literal){it}"));
        let paths: Vec<_> = own.iter().flat_map(each).chain(submodules).collect();
        for question in [
            &["diff", "--name-only", "--no-renames", commit][..],
            &["ls-files", "--others", "--exclude-standard"],
        ] {
            let arguments =
                question.iter().copied().chain(["--"]).chain(paths.iter().map(String::as_str));
            if !self.git(&arguments.collect::<Vec<_>>())?.is_empty() {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// The directory of the builders' file, from the top of its repository.
    pub(crate) fn path_in_repository(&self) -> String {
        let prefix = self.git(&["rev-parse", "--show-prefix"]).unwrap_or_default();
        prefix.strip_suffix('\n').unwrap_or_default().to_owned()
    }

    fn git(&self, arguments: &[&str]) -> Result<String> {
        let mut git = Command::new("git");
        git.args(arguments).current_dir(self.source()).stdin(Stdio::null());
        let ran = git.output().context("cannot run git")?;
        if !ran.status.success() {
            bail!("git says: {}", String::from_utf8_lossy(&ran.stderr).trim());
        }
        Ok(String::from_utf8_lossy(&ran.stdout).into_owned())
    }
}
