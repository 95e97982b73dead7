//! Whether what a builder depends on has changed since a revision.

use crate::{Builder, Recipes};
use anyhow::{Context, Result, bail};
use std::process::{Command, Stdio};

impl Recipes {
    /// The commit that a revision names.
    pub fn resolve(&self, revision: &str) -> Result<String> {
        let said = self.git(&[
            "rev-parse",
            "--verify",
            "--end-of-options",
            &format!("{revision}^{{commit}}"),
        ]);
        said.map(|it| it.trim().to_owned())
            .with_context(|| format!("cannot find the revision '{revision}'"))
    }

    /// What is not committed counts, and so does the file of the builders itself.
    pub fn has_changed(&self, builder: &Builder, commit: &str) -> Result<bool> {
        if builder.paths.is_empty() {
            return Ok(true);
        }
        let own = format!(":(literal){}", self.file.file_name().unwrap_or_default().display());
        let each = |path: &String| {
            [
                format!(":(literal){path}"),
                format!(":(glob){path}"),
                format!(":(glob){}/**", path.trim_end_matches('/')),
            ]
        };
        // Git shows any change within a submodule as one to the submodule itself.
        let may_hold_path = |submodule: &&str| {
            builder.paths.iter().any(|path| {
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
        let paths: Vec<_> =
            builder.paths.iter().flat_map(each).chain([own]).chain(submodules).collect();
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
        let ran = Command::new("git")
            .args(arguments)
            .current_dir(self.source())
            .stdin(Stdio::null())
            .output();
        let ran = ran.context("cannot run git")?;
        if !ran.status.success() {
            bail!("git says: {}", String::from_utf8_lossy(&ran.stderr).trim());
        }
        Ok(String::from_utf8_lossy(&ran.stdout).into_owned())
    }
}
