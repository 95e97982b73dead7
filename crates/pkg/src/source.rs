//! Where the sources of a version come from.

use crate::version::runs;
use crate::{Package, Recipe, Release, Version};
use anyhow::{Context, Result, bail};
use serde::Serialize;
use std::cmp::Reverse;
use std::fmt;
use std::path::PathBuf;

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub enum Source {
    Archive {
        /// Alternative URLs of one file.
        urls: Vec<String>,
        sha256: String,
        /// Whether to unpack the file. If not, it is the source as it is.
        expand: bool,
    },
    Git {
        url: String,
        branch: Option<String>,
        tag: Option<String>,
        commit: Option<String>,
        submodules: bool,
    },
    /// A branch, a tag or a commit; only the repository can tell which.
    GitReference { url: String, name: String, submodules: bool },
    /// On this machine, where it may be edited.
    Directory(PathBuf),
    /// A bundle of other packages has none.
    None,
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Archive { urls, .. } => f.write_str(&urls.join(" or ")),
            Self::Git { url, branch, tag, commit, .. } => {
                let reference = commit.as_ref().or(tag.as_ref()).or(branch.as_ref());
                write!(f, "{url} at {}", reference.map_or("HEAD", String::as_str))
            }
            Self::GitReference { url, name, .. } => write!(f, "{url} at {name}"),
            Self::Directory(path) => path.display().fmt(f),
            Self::None => Ok(()),
        }
    }
}

impl Recipe {
    /// That of its version, unless a spec has named a Git reference.
    pub fn source_of(&self, package: &Package) -> Result<Source> {
        let Some(reference) = &package.git else { return self.source(&package.version) };
        let release = self.release(&package.version);
        let url = release.and_then(|it| it.git.clone()).or(self.git.clone());
        let url =
            url.with_context(|| format!("{} names no `git` repository", self.file.display()))?;
        let submodules =
            release.map_or(self.releases.iter().any(|it| it.submodules), |it| it.submodules);
        Ok(Source::GitReference { url, name: reference.clone(), submodules })
    }

    pub fn source(&self, version: &Version) -> Result<Source> {
        let release = self.release(version);
        let release = release.with_context(|| format!("{} has no version {version}", self.name))?;
        if let Some(path) = &release.path {
            return Ok(Source::Directory(self.file.with_file_name("").join(path)));
        }
        let Release { sha256, git, branch, tag, commit, submodules, expand, .. } = release.clone();
        let place = self.place(release.line);
        let has_reference = branch.is_some() || tag.is_some() || commit.is_some();
        let is_bundle = self.variants.iter().any(|it| it.what.default == ["bundle"]);
        match (sha256, git.or(self.git.clone())) {
            (Some(sha256), _) => {
                Ok(Source::Archive { urls: self.urls_of(release)?, sha256, expand })
            }
            (None, Some(url)) if has_reference || release.git.is_some() => {
                Ok(Source::Git { url, branch, tag, commit, submodules })
            }
            _ if is_bundle => Ok(Source::None),
            _ if has_reference => {
                bail!("{place}: the version {version} needs the `git` of its repository")
            }
            _ => bail!(
                "{place}: the version {version} needs a `sha256`, or a `branch`, `tag` or `commit`, or a `path`"
            ),
        }
    }

    fn urls_of(&self, release: &Release) -> Result<Vec<String>> {
        let version = &release.version;
        if let Some(url) = &release.url {
            return Ok(vec![url.clone()]);
        }
        let urls = self.url_for(version)?.map_or_else(|| self.usual_urls(version), |it| vec![it]);
        if urls.is_empty() {
            bail!("{}: the version {version} needs a `url`", self.place(release.line));
        }
        Ok(urls)
    }

    /// Those that `url` and `urls` give.
    pub(crate) fn usual_urls(&self, version: &Version) -> Vec<String> {
        // As in Spack, the address of the nearest version stands in for a missing `url`.
        let others = self.releases.iter().filter(|it| it.url.is_some() && self.urls.is_empty());
        let nearest = others.min_by_key(|it| match it.version < *version {
            true => (false, Some(Reverse(&it.version)), None),
            false => (true, None, Some(&it.version)),
        });
        let patterns = self.urls.iter().chain(nearest.and_then(|it| it.url.as_ref()));
        patterns.map(|url| self.for_version(url, version)).collect()
    }

    /// Replaces `{version}`, or else the version that the address has. A wrong guess fails its checksum.
    fn for_version(&self, url: &str, version: &Version) -> String {
        if url.contains("{version}") {
            return url.replace("{version}", version.as_str());
        }
        let path_start = url.find("://").and_then(|at| Some(at + 3 + url[at + 3..].find('/')?));
        let (host, path) = url.split_at(path_start.unwrap_or(0));
        let file = path.rsplit('/').next().unwrap_or(path);
        let declared = |text: &str| {
            let versions = self.releases.iter().map(|it| it.version.as_str());
            versions.filter(|it| !occurrences(text, it).is_empty()).max_by_key(|it| it.len())
        };
        let old = declared(file).or_else(|| guess(file.trim_start_matches(&self.name)));
        let Some(old) = old.or_else(|| declared(path)).or_else(|| guess(path)) else {
            return url.to_owned();
        };
        let old = if declared(file) == Some(old) && old == version.as_str() {
            old
        } else {
            with_suffix(file, old)
        };
        let mut path = path.to_owned();
        // An address such as `boost_1_63_0` keeps its own separator.
        let new = match old.contains('.') || !old.contains('_') || version.as_str().contains('_') {
            true => version.to_string(),
            false => version.as_str().replace('.', "_"),
        };
        for start in occurrences(&path, old).into_iter().rev() {
            path.replace_range(start..start + old.len(), &new);
        }
        format!("{host}{path}")
    }
}

/// The version in `file` may go on, as in `1.1.1d`, `9.2p1` or `2.0rc1`.
fn with_suffix<'a>(file: &'a str, version: &'a str) -> &'a str {
    let Some(&start) = occurrences(file, version).first() else { return version };
    let rest = &file[start + version.len()..];
    let suffix = rest.split(['.', '-', '_']).next().unwrap_or_default();
    let word = suffix.trim_end_matches(|c: char| c.is_ascii_digit());
    let is_letter = word.len() == 1 && word.starts_with(|c: char| c.is_ascii_lowercase());
    match is_letter || ["alpha", "beta", "rc"].contains(&word) {
        true => &file[start..start + version.len() + suffix.len()],
        false => version,
    }
}

/// Where `version` is in `text`, and is no part of a longer number.
fn occurrences(text: &str, version: &str) -> Vec<usize> {
    let continues = |mut rest: Box<dyn Iterator<Item = u8> + '_>| match rest.next() {
        Some(b'.') => rest.next().is_some_and(|it| it.is_ascii_digit()),
        byte => byte.is_some_and(|it| it.is_ascii_digit()),
    };
    let starts = text.match_indices(version).map(|it| it.0);
    let is_whole = |&start: &usize| {
        !continues(Box::new(text[..start].bytes().rev()))
            && !continues(Box::new(text[start + version.len()..].bytes()))
    };
    starts.filter(is_whole).collect()
}

/// The longest series of numbers that has a dot, or else that starts a word.
fn guess(text: &str) -> Option<&str> {
    let numbers = runs(text).filter(|it| it.1.starts_with(|c: char| c.is_ascii_digit()));
    let series = numbers.filter_map(|(start, _)| {
        let series =
            text[start..].split(|c: char| !c.is_ascii_digit() && c != '.' && c != '_').next()?;
        let series = series.trim_end_matches(['.', '_']);
        (series.contains('.') || text[..start].ends_with(['-', '_', 'v', '/'])).then_some(series)
    });
    series.max_by_key(|it| (it.contains('.'), it.len()))
}
