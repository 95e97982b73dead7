//! The search behind `glob`.

use glob::{MatchOptions, Pattern};
use hone_base::layout;
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;
use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

const ANY_DEPTH: &str = "**";
const MATCHING: MatchOptions = MatchOptions {
    case_sensitive: true,
    require_literal_separator: true,
    require_literal_leading_dot: true,
};

#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Search {
    pub directory: PathBuf,
    pub include: Vec<String>,
    pub exclude: Vec<String>,
    pub wants_directories: bool,
}

enum Component<'a> {
    Name(&'a str),
    Wildcard(Pattern),
    AnyDepth,
}

impl Search {
    /// The matches, sorted, as the patterns spell them.
    pub fn run(&self) -> Result<Vec<String>, String> {
        let mut found = BTreeSet::new();
        for pattern in &self.include {
            let parts = pattern.split('/').filter(|part| !matches!(*part, "" | "."));
            let mut components =
                parts.map(|part| component(part, pattern)).collect::<Result<Vec<_>, _>>()?;
            components
                .dedup_by(|a, b| matches!((a, b), (Component::AnyDepth, Component::AnyDepth)));
            if matches!(components.last(), Some(Component::AnyDepth)) {
                components.push(component("*", pattern)?);
            }
            let start = if pattern.starts_with('/') { "/" } else { "" };
            self.walk(start, &components, &mut found)?;
        }
        let exclude = self.exclude.iter().map(|it| compile(it.trim_start_matches("./"), it));
        let exclude = exclude.collect::<Result<Vec<_>, _>>()?;
        let options = MatchOptions { require_literal_leading_dot: false, ..MATCHING };
        found.retain(|name| !exclude.iter().any(|it| it.matches_with(name, options)));
        Ok(found.into_iter().collect())
    }

    /// `prefix` is empty or ends in a slash.
    fn walk(
        &self,
        prefix: &str,
        components: &[Component<'_>],
        found: &mut BTreeSet<String>,
    ) -> Result<(), String> {
        let Some((first, rest)) = components.split_first() else { return Ok(()) };
        let directory = self.directory.join(prefix);
        let mut matches = Vec::new();
        if let Component::Name(name) = first {
            let metadata = directory.join(name).metadata();
            matches.extend(metadata.ok().map(|it| (name.to_string(), it.is_dir())));
        } else {
            for entry in entries(&directory)? {
                let (name, Ok(kind)) = (entry.file_name(), entry.file_type()) else { continue };
                let shown = name.to_string_lossy();
                let is_directory = match first {
                    Component::Wildcard(pattern) if !pattern.matches_with(&shown, MATCHING) => {
                        continue;
                    }
                    Component::Wildcard(_) if kind.is_symlink() => match entry.path().metadata() {
                        Ok(metadata) => metadata.is_dir(),
                        Err(_) => continue,
                    },
                    Component::Wildcard(_) => kind.is_dir(),
                    // `**` does not follow links, since they may form a cycle.
                    _ if kind.is_dir() && !shown.starts_with('.') => true,
                    _ => continue,
                };
                if !(is_directory && holds_builds(&entry.path())) {
                    let name = name
                        .to_str()
                        .ok_or_else(|| format!("the name of {prefix}{shown} is not UTF-8"))?;
                    matches.push((name.to_owned(), is_directory));
                }
            }
        }
        let is_any_depth = matches!(first, Component::AnyDepth);
        if is_any_depth {
            self.walk(prefix, rest, found)?;
        }
        for (name, is_directory) in matches {
            if rest.is_empty() && is_directory == self.wants_directories {
                found.insert(format!("{prefix}{name}"));
            } else if is_directory {
                let inner = if is_any_depth { components } else { rest };
                self.walk(&format!("{prefix}{name}/"), inner, found)?;
            }
        }
        Ok(())
    }
}

fn component<'a>(part: &'a str, pattern: &str) -> Result<Component<'a>, String> {
    Ok(match part {
        ANY_DEPTH => Component::AnyDepth,
        _ if part.contains(['*', '?', '[']) => Component::Wildcard(compile(part, pattern)?),
        _ => Component::Name(part),
    })
}

fn compile(text: &str, pattern: &str) -> Result<Pattern, String> {
    Pattern::new(text).map_err(|error| format!("'{pattern}' is no pattern: {}", error.msg))
}

fn entries(directory: &Path) -> Result<Vec<fs::DirEntry>, String> {
    match fs::read_dir(directory).and_then(Iterator::collect) {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
            Ok(Vec::new())
        }
        listed => listed.map_err(|error| format!("cannot list {}: {error}", directory.display())),
    }
}

/// Whether this is a build directory, which globs skip.
fn holds_builds(directory: &Path) -> bool {
    let marks = [layout::PROBES, ".hone/configuration.json"];
    directory.ends_with("hone-out") || marks.iter().any(|mark| directory.join(mark).exists())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn patterns_skip_hidden_files_build_directories_and_cycles() {
        let root = tempfile::tempdir().unwrap();
        let files =
            "a.c .b.c s/c.c s/t/d.c s/t/e.h .git/f.c hone-out/g.c out/h.c out/.hone/probes/x";
        for file in files.split(' ') {
            hone_base::publish(&root.path().join(file), b"").unwrap();
        }
        std::os::unix::fs::symlink("..", root.path().join("s/up")).unwrap();
        let run = |include: &str, exclude: &[&str], wants_directories| {
            let (directory, include) = (root.path().to_owned(), vec![include.to_owned()]);
            let exclude = exclude.iter().map(|it| it.to_string()).collect();
            Search { directory, include, exclude, wants_directories }.run().map(|it| it.join(" "))
        };
        assert_eq!(run("**/*.c", &[], false).unwrap(), "a.c s/c.c s/t/d.c");
        assert_eq!(run("./s/**", &["**/d.*"], false).unwrap(), "s/c.c s/t/e.h");
        assert_eq!(run("s/*", &[], true).unwrap(), "s/t s/up");
        assert_eq!(run("none/*.c", &[], false).unwrap(), "");
        assert!(run("a**.c", &[], false).unwrap_err().contains("no pattern"));
    }
}
