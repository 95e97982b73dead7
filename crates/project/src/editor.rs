//! Lets editors find `compile_commands.json` of the build directory that was used last.

use crate::checkout::{BUILD_DIRECTORIES, point};
use bstr::ByteSlice;
use hone_base::layout::STATE_DIRECTORY;
use hone_base::path;
use std::fs::{self, File};
use std::io::Write;
use std::path::Path;
use std::process::{Command, Stdio};

pub const DATABASE: &str = "compile_commands.json";

/// clangd looks in the directories above a source, and in `build` there. These links are only a
/// convenience, so failures are let pass. A build outside the checkout leaves the checkout alone.
/// Without `at_top`, the top of the checkout is left to the project.
pub fn link_database(root: &Path, build: &Path, at_top: bool) {
    let Ok(inner) = build.strip_prefix(root) else { return };
    if !build.join(DATABASE).exists() {
        return;
    }
    // The detour tells hone's link from one of the user's.
    let (link, end) = (root.join(DATABASE), Path::new(STATE_DIRECTORY).join("..").join(DATABASE));
    let is_ours = fs::read_link(&link).is_ok_and(|target| target.ends_with(&end));
    let is_wanted = link.symlink_metadata().is_err() && !root.join("build").join(DATABASE).exists();
    if !at_top {
        let _ = is_ours.then(|| fs::remove_file(&link));
    } else if is_ours || is_wanted {
        is_wanted.then(|| hide_from_git(root));
        let _ = point(&link, &inner.join(end));
    }
}

/// The link in `hone-out`, which the manual promises for a `BUILD.hone`.
pub fn link_database_beside(build: &Path) {
    let own = build.parent().filter(|it| it.ends_with(BUILD_DIRECTORIES));
    if let (Some(own), Some(name)) = (own, build.file_name()) {
        let _ = point(&own.join(DATABASE), &Path::new(name).join(DATABASE));
    }
}

/// Whether a custom command names the database. It may write a copy at the top, and so through hone's link.
pub fn is_placed_by_project(build: &Path) -> bool {
    let manifest = crate::generator::statements(build);
    manifest
        .lines()
        .any(|it| it.trim_ascii_start().starts_with(b"COMMAND = ") && it.contains_str(DATABASE))
}

/// A project may put the state of its working tree into its version. The list that this adds to is
/// private to one clone.
fn hide_from_git(root: &Path) -> Option<()> {
    let git = |arguments: &[&str]| {
        Command::new("git").args(arguments).current_dir(root).stdin(Stdio::null()).output().ok()
    };
    root.ancestors().find(|it| it.join(".git").exists())?;
    (git(&["check-ignore", "-q", DATABASE])?.status.code() == Some(1)).then_some(())?;
    let list =
        git(&["rev-parse", "--git-path", "info/exclude"]).filter(|it| it.status.success())?;
    let list = root.join(path::from_bytes(list.stdout.trim_ascii_end()));
    fs::create_dir_all(list.parent()?).ok()?;
    let mut file = File::options().append(true).create(true).open(list).ok()?;
    write!(file, "\n# hone's link for editors\n{DATABASE}\n").ok()
}
