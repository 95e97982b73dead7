//! Getting a file by its SHA-256: from earlier downloads, else from a mirror, else from its origin.

mod debian;
mod http;
mod mirror;

pub use http::show;

use crate::file_lock;
use crate::install_tree::InstallTree;
use anyhow::{Context, Result, bail};
use hone_base::{Digest, Message, MessageSink, OrCannot, Status, remove_tree};
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

const ATTEMPTS: usize = 3;
const MAX_GIB: u64 = 32;

#[derive(Clone)]
pub struct Download {
    /// Each is a URL or an absolute path.
    pub urls: Vec<String>,
    pub sha256: Digest,
}

struct Failure {
    reason: String,
    /// How long to wait before another attempt, if one may succeed.
    pause: Option<Duration>,
}

impl Failure {
    fn permanent(reason: impl ToString) -> Self {
        Self { reason: reason.to_string(), pause: None }
    }
}

impl Download {
    /// The last part of its first URL.
    pub fn file_name(&self) -> String {
        self.file_names().next().unwrap_or_else(|| self.sha256.to_string())
    }

    fn file_names(&self) -> impl Iterator<Item = String> {
        let is_plain = |name: &String| !["", ".", ".."].contains(&&name[..]) && !name.contains('/');
        self.urls.iter().map(|url| http::decode(last_part(url))).filter(is_plain)
    }

    /// Returns a file that has been verified just now. `stem` is `NAME/NAME-VERSION`, as Spack's mirrors have it.
    pub fn fetch(
        &self,
        stem: &str,
        install_tree: &InstallTree,
        console: &mut dyn MessageSink,
    ) -> Result<PathBuf> {
        let (file, name) =
            (install_tree.downloads().join(self.sha256.to_string()), self.file_name());
        let is_there = || Digest::of_file(&file).ok() == Some(self.sha256);
        if is_there() {
            return Ok(file);
        }
        let _lock = file_lock::lock(&install_tree.lock_file(&self.sha256.to_string()), || {
            console.inform(&format!("waiting for another download of {name}"))
        })?;
        if is_there() {
            return Ok(file);
        }
        let part = file.with_extension("part");
        fs::create_dir_all(install_tree.downloads())
            .context("cannot create the directory of downloads")?;
        let on_mirrors =
            install_tree.mirrors.iter().map(|mirror| (mirror, mirror::places(self, mirror, stem)));
        let origins = self.urls.iter().map(|url| (url, vec![url.clone()]));
        let (mut failures, mut is_wrong) = (Vec::new(), false);
        for (source, places) in on_mirrors.chain(origins) {
            let mut reasons = Vec::new();
            for place in &places {
                let attempt = |console: &mut dyn MessageSink| {
                    receive(place, &part, &name, install_tree, console)
                };
                let mut received = attempt(console);
                for _ in 1..ATTEMPTS {
                    let Err(Failure { reason, pause: Some(pause) }) = &received else { break };
                    if !pause.is_zero() {
                        let (place, seconds) = (http::show(place), pause.as_secs_f64().ceil());
                        console.inform(&format!("{place}: {reason}; trying again in {seconds} s"));
                        std::thread::sleep(*pause);
                    }
                    received = attempt(console);
                }
                let (reason, ends_source) = match received {
                    Ok(digest) if digest == self.sha256 => {
                        fs::rename(&part, &file).or_cannot("write", &file)?;
                        console.inform(&format!("fetched {}", http::show(place)));
                        if is_wrong {
                            failures.iter().for_each(|it: &String| console.warn(it));
                        }
                        return Ok(file);
                    }
                    Ok(digest) => {
                        is_wrong = true;
                        (wrong_checksum(digest, self.sha256), false)
                    }
                    Err(failure) if failure.reason == http::MISSING => continue,
                    // S3 answers so for a file that it does not have.
                    Err(failure) if failure.reason == http::FORBIDDEN => {
                        reasons.retain(|it: &String| !it.ends_with(http::FORBIDDEN));
                        (failure.reason, false)
                    }
                    Err(failure) => (failure.reason, true),
                };
                reasons.push(format!("{}: {reason}", http::show(place)));
                if ends_source {
                    break;
                }
            }
            if reasons.is_empty() {
                reasons.push(format!("{}: {}", http::show(source), http::MISSING));
            }
            failures.extend(reasons);
        }
        remove_tree(&part);
        let hint = match (is_wrong, install_tree.is_offline) {
            (true, _) => {
                "\nhint: nothing was unpacked; change the recipe only once you know why the file differs"
            }
            (_, true) => {
                "\nhint: run `hone pkg fetch` while online, or name a directory that has it with --mirror"
            }
            _ => "",
        };
        bail!("cannot download {name}\n  {}{hint}", failures.join("\n  "))
    }
}

fn wrong_checksum(actual: Digest, expected: Digest) -> String {
    format!("wrong checksum: its SHA-256 is {actual}, and the recipe expects {expected}")
}

fn last_part(url: &str) -> &str {
    let path = if url.contains("://") { url.split(['?', '#']).next().unwrap_or(url) } else { url };
    path.rsplit('/').next().unwrap_or(path)
}

/// The path that a URL names on this machine, if it does.
pub fn local_path(url: &str) -> Option<PathBuf> {
    match url.strip_prefix("file://") {
        Some(path) => Some(http::decode(path.strip_prefix("localhost").unwrap_or(path)).into()),
        None => url.starts_with('/').then(|| url.into()),
    }
}

fn receive(
    url: &str,
    part: &Path,
    name: &str,
    install_tree: &InstallTree,
    console: &mut dyn MessageSink,
) -> Result<Digest, Failure> {
    let permanent = |reason: String| Failure::permanent(reason);
    let (mut stream, total): (Box<dyn Read>, _) = match local_path(url) {
        Some(path) if !path.is_file() => return Err(permanent(http::MISSING.into())),
        Some(path) => {
            let file = File::open(path).map_err(|error| permanent(error.to_string()))?;
            let size = file.metadata().ok().map(|it| it.len());
            (Box::new(file), size)
        }
        None if install_tree.is_offline => {
            return Err(permanent("not tried, since hone is offline".into()));
        }
        None => {
            let unknown = || permanent("not tried, since apt names no mirror of Debian".into());
            http::get(&debian::resolve(url).ok_or_else(unknown)?, &install_tree.proxies)?
        }
    };
    let unwritable = |error: io::Error| format!("cannot write {}: {error}", part.display());
    let mut file = File::create(part).map_err(|error| permanent(unwritable(error)))?;
    let (mut bytes, mut refusal) = (0, None);
    let digest = Digest::of_stream(&mut stream, |piece| {
        bytes += piece.len() as u64;
        let (title, detail) = (name.into(), String::new());
        let status =
            Status { title, done: bytes, total: total.unwrap_or(0), is_download: true, detail };
        console.on_message(Message::Status(status));
        refusal = match bytes.max(total.unwrap_or(0)) > MAX_GIB << 30 {
            true => Some(format!("it is larger than {MAX_GIB} GiB, which is the limit")),
            false => file.write_all(piece).err().map(unwritable),
        };
        refusal.as_ref().map_or(Ok(()), |_| Err(io::ErrorKind::Other.into()))
    });
    digest.map_err(|error| {
        let of = total.map(|total| format!(" of {total}")).unwrap_or_default();
        let reason = format!("the download was cut short after {bytes}{of} bytes: {error}");
        refusal.map_or(Failure { reason, pause: Some(Duration::ZERO) }, permanent)
    })
}
