//! Lets editors find `compile_commands.json` of the build directory that was used last.

use crate::project::BUILD_DIRECTORIES;
use hone_graph::{path, publish_link};
use hone_ninja::STATE_DIRECTORY;
use std::fs::{self, File};
use std::io::Write;
use std::path::Path;
use std::process::{Command, Stdio};

pub const DATABASE: &str = "compile_commands.json";

/// clangd looks in the directories above a source, and in `build` there. These links are only a
/// convenience, so failures are let pass. A build outside the checkout leaves the checkout alone.
pub fn link_database(root: &Path, build: &Path) {
    let Ok(inner) = build.strip_prefix(root) else { return };
    if !build.join(DATABASE).exists() {
        return;
    }
    if let (Some(own), Some(name)) =
        (build.parent().filter(|it| it.ends_with(BUILD_DIRECTORIES)), build.file_name())
    {
        point(&own.join(DATABASE), &Path::new(name).join(DATABASE));
    }
    let link = root.join(DATABASE);
    let is_ours = |target: &Path| {
        let directory = root.join(target).with_file_name("");
        target.is_relative()
            && target.ends_with(DATABASE)
            && (directory.join(STATE_DIRECTORY).is_dir() || !directory.exists())
    };
    if link.symlink_metadata().is_err() && !root.join("build").join(DATABASE).exists() {
        hide_from_git(root);
    } else if !fs::read_link(&link).is_ok_and(|target| is_ours(&target)) || root == build {
        return;
    }
    point(&link, &inner.join(DATABASE));
}

fn point(link: &Path, target: &Path) {
    if !fs::read_link(link).is_ok_and(|old| old == target) {
        let _ = publish_link(link, target);
    }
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
