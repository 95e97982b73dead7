//! From the downloads of a `SourcePlan` to patched sources.

use crate::install_tree::InstallTree;
use crate::log::Log;
use crate::source_plan::{Origin, Patch, PatchContent, SourcePlan};
use crate::unpack::unpack;
use anyhow::{Context, Result, ensure};
use hone_base::{Environment, Message, MessageSink, OrCannot, Status, remove_tree};
use hone_pkg::Resource;
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::SystemTime;

/// Verified files: that of the origin, those of the resources, and those of the patches that are downloaded.
pub struct Fetched(Vec<PathBuf>);

pub fn fetch(
    source_plan: &SourcePlan,
    stem: &str,
    install_tree: &InstallTree,
    console: &mut dyn MessageSink,
) -> Result<Fetched> {
    let mut files = Vec::new();
    for origin in source_plan.origin.iter().chain(source_plan.resources.iter().map(|it| &it.0)) {
        files.push(match origin {
            Origin::Archive(it) | Origin::File(it) => it.fetch(stem, install_tree, console)?,
            Origin::Git(repository, commit) => repository.fetch(commit, install_tree, console)?,
            Origin::Checkout(it) => it.directory.clone(),
        });
    }
    for patch in &source_plan.patches {
        if let PatchContent::Download(it) = &patch.content {
            files.push(it.fetch(stem, install_tree, console)?);
        }
    }
    Ok(Fetched(files))
}

impl Fetched {
    /// Makes `top`, using its parent for scratch.
    pub fn prepare(
        &self,
        source_plan: &SourcePlan,
        top: &Path,
        install_tree: &InstallTree,
        log: &mut Log,
        console: &mut dyn MessageSink,
        environment: &Environment,
    ) -> Result<()> {
        let mut files = self.0.iter();
        let mut next = || files.next().context("a file was not fetched [this is a bug]");
        let scratch = &top.with_file_name("unpacked");
        match &source_plan.origin {
            Some(origin) => {
                fs::rename(lay_out(origin, next()?, scratch, install_tree, log, console)?, top)?
            }
            None => fs::create_dir(top)?,
        }
        for (origin, resource) in &source_plan.resources {
            remove_tree(scratch);
            lay_out(origin, next()?, scratch, install_tree, log, console)
                .and_then(|tree| place(resource, &tree, scratch, top))
                .with_context(|| format!("the resource {}", resource.name))?;
        }
        remove_tree(scratch);
        for patch in &source_plan.patches {
            let text = match &patch.content {
                PatchContent::Text(text) => text.to_vec(),
                PatchContent::Download(_) => fs::read(next()?)?,
            };
            apply(
                (patch, &text),
                source_plan.checkout().is_some(),
                top,
                log,
                console,
                environment,
            )?;
        }
        Ok(())
    }
}

/// Unpacks or copies one origin into `scratch`, and returns its top directory.
fn lay_out(
    origin: &Origin,
    fetched: &Path,
    scratch: &Path,
    install_tree: &InstallTree,
    log: &mut Log,
    console: &mut dyn MessageSink,
) -> Result<PathBuf> {
    match origin {
        Origin::Archive(it) => {
            let step = format!("unpacking {}", it.file_name());
            log.note(&step);
            console
                .on_message(Message::Status(Status { title: step.clone(), ..Status::default() }));
            let unpacked = unpack(fetched, scratch, install_tree.unpack_limit, &log.stop);
            let unpacked = unpacked.inspect_err(|_| _ = remove_tree(scratch));
            unpacked.with_context(|| format!("cannot unpack {}", it.file_name()))
        }
        Origin::File(it) => {
            fs::create_dir(scratch)?;
            fs::copy(fetched, scratch.join(it.file_name()))?;
            Ok(scratch.into())
        }
        Origin::Checkout(it) => it.copy_to(scratch).map(|()| scratch.into()),
        Origin::Git(repository, _) => {
            let name = Path::new(repository.url.trim_end_matches(".git")).file_name();
            let tree = scratch.join(name.unwrap_or("git".as_ref()));
            let copied =
                fs::create_dir(scratch).and_then(|()| copy_tree(fetched, &tree, SystemTime::now()));
            copied.map(|()| tree).context("cannot copy the sources")
        }
    }
}

fn place(resource: &Resource, tree: &Path, scratch: &Path, top: &Path) -> Result<()> {
    let own_name = [(String::new(), tree.strip_prefix(scratch)?.to_string_lossy().into_owned())];
    ensure!(
        tree != scratch || !resource.placement.is_empty(),
        "it has no top directory, and no `placement`"
    );
    for (part, name) in
        if resource.placement.is_empty() { &own_name[..] } else { &resource.placement }
    {
        let inside = Path::new(&resource.destination).join(name);
        let [from, to] =
            [tree.join(part), top.join(&inside)].map(|it| PathBuf::from_iter(it.components()));
        fs::create_dir_all(to.with_file_name(""))
            .and_then(|()| fs::rename(from, &to))
            .or_cannot("put it at", inside)?;
    }
    Ok(())
}

/// A checkout may have the change already, or have moved on from it.
fn apply(
    (patch, text): (&Patch, &[u8]),
    is_checkout: bool,
    top: &Path,
    log: &mut Log,
    console: &mut dyn MessageSink,
    environment: &Environment,
) -> Result<()> {
    let program = hone_cc::find_program("patch", environment)
        .context("patch is not on PATH\nhint: install GNU patch")?;
    let (file, directory) =
        (top.with_file_name("last.patch"), directory_in(top, &patch.directory)?);
    // `patch` would report success for an empty file.
    ensure!(!text.trim_ascii().is_empty(), "the patch {} is empty", patch.name);
    let text = hone_base::text::without_byte_order_mark(text);
    fs::write(&file, text)?;
    let command = |flags: &[&str]| {
        let mut command = Command::new(&program);
        command.args(["--force", "--no-backup-if-mismatch", &format!("-p{}", patch.level)]);
        command.args(flags);
        command.args(patch.is_reversed.then_some("--reverse")).arg("--input").arg(&file);
        command.current_dir(&directory).env("LC_ALL", "C");
        command
    };
    // `patch` strips carriage returns by default, which is wrong if the sources have them too.
    let is_for_crlf = text.windows(2).any(|it| it == b"\r\n")
        && command(&["--binary", "--dry-run"]).output().is_ok_and(|it| it.status.success());
    if is_checkout && !is_for_crlf && !command(&["--dry-run"]).output()?.status.success() {
        console
            .warn(&format!("the patch {} does not fit the checkout, and is left out", patch.name));
        return Ok(());
    }
    let command = command(if is_for_crlf { &["--binary"] } else { &[] });
    log.run(&format!("the patch {}", patch.name), &command, console)
}

pub fn directory_in(top: &Path, relative: &str) -> Result<PathBuf> {
    let directory = top.join(relative).canonicalize().ok().filter(|it| it.is_dir());
    let directory =
        directory.with_context(|| format!("the sources have no directory {relative}"))?;
    ensure!(
        directory.starts_with(top.canonicalize()?),
        "{relative} is outside the package's sources"
    );
    Ok(directory)
}

/// All files get one date, so Make finds none stale.
fn copy_tree(from: &Path, to: &Path, date: SystemTime) -> io::Result<()> {
    fs::create_dir(to)?;
    for entry in from.read_dir()? {
        let entry = entry?;
        let (from, to, kind) = (entry.path(), to.join(entry.file_name()), entry.file_type()?);
        if kind.is_dir() {
            copy_tree(&from, &to, date)?;
        } else if kind.is_symlink() {
            symlink(from.read_link()?, to)?;
        } else {
            fs::copy(from, &to)?;
            File::open(to)?.set_modified(date)?;
        }
    }
    Ok(())
}
