//! Directories of recipes, read as they are needed.

use crate::recipe::{Embedded, RECIPE_FILE};
use crate::{Recipe, in_parallel, language};
use anyhow::{Context, Result, anyhow, ensure};
use foldhash::HashMap;
use hone_base::lock;
use memchr::memmem;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock};

type Loaded = Result<Option<Arc<Recipe>>, String>;

pub struct Repository {
    directories: Vec<PathBuf>,
    embedded: Embedded,
    loaded: Mutex<HashMap<String, Loaded>>,
    names: OnceLock<Vec<String>>,
    /// The recipes that have the word `provides`, each with its text.
    providing: OnceLock<Vec<(String, Vec<u8>)>>,
}

pub fn is_package_name(name: &str) -> bool {
    name.starts_with(|c: char| c.is_ascii_alphanumeric() || c == '_')
        && name.bytes().all(crate::version::is_version_byte)
}

impl Repository {
    /// A recipe hides those of its name in later directories, and the embedded one.
    pub fn open(directories: &[PathBuf], embedded: Embedded) -> Result<Self> {
        for directory in directories {
            let shown = directory.display();
            directory.read_dir().with_context(|| format!("cannot read the recipes in {shown}"))?;
            ensure!(
                !directory.join(RECIPE_FILE).exists(),
                "{shown} is the directory of one recipe; name the directory above it"
            );
        }
        let (loaded, names, providing) = Default::default();
        Ok(Self { directories: directories.to_vec(), embedded, loaded, names, providing })
    }

    /// In order.
    pub fn names(&self) -> Vec<String> {
        self.candidates().iter().filter(|name| self.has(name)).cloned().collect()
    }

    pub fn has(&self, name: &str) -> bool {
        let is_in = |directory: &PathBuf| directory.join(name).join(RECIPE_FILE).exists();
        is_package_name(name)
            && (self.directories.iter().any(is_in) || self.embedded_text(name).is_some())
    }

    pub fn recipe(&self, name: &str) -> Result<Option<Arc<Recipe>>> {
        let loaded = || lock(&self.loaded);
        let known = loaded().get(name).cloned();
        let result = known.unwrap_or_else(|| {
            let result = self.load(name).map_err(|error| format!("{error:#}"));
            loaded().insert(name.to_owned(), result.clone());
            result
        });
        result.map_err(|message| anyhow!(message))
    }

    /// Whether a recipe of this name has been asked for, and there is none.
    pub fn has_missed(&self, name: &str) -> bool {
        let loaded = lock(&self.loaded);
        matches!(loaded.get(name), Some(Ok(None)))
    }

    pub fn was_asked_for(&self, name: &str) -> bool {
        lock(&self.loaded).contains_key(name)
    }

    /// Evaluates these recipes on all cores. Their errors wait until they are asked for.
    pub fn prefetch(&self, names: &[impl AsRef<str> + Sync]) {
        in_parallel(names, |name| self.recipe(name.as_ref()).ok());
    }

    /// The recipes that may provide a virtual package, by name.
    pub fn providers(&self, name: &str) -> Result<Vec<Arc<Recipe>>> {
        let providing = self.providing.get_or_init(|| {
            let finder = memmem::Finder::new("provides");
            in_parallel(self.candidates(), |name| {
                let bytes = self.read(name)?.1.ok()?;
                let bytes = match bytes.starts_with(b"\xff") || bytes.starts_with(b"\xfe") {
                    true => hone_base::text::decode(&bytes).ok()?.into_bytes(),
                    false => bytes,
                };
                finder.find(&bytes).is_some().then(|| (name.clone(), bytes))
            })
        });
        let possible = providing.iter().filter(|it| may_provide(&it.1, name));
        let possible: Vec<_> = possible.map(|it| &it.0).collect();
        self.prefetch(&possible);
        let mut providers = Vec::new();
        for candidate in possible {
            let provides = |recipe: &Arc<Recipe>| {
                recipe.provisions.iter().flat_map(|it| &it.what).any(|it| it.0 == name)
            };
            providers.extend(self.recipe(candidate)?.filter(provides));
        }
        Ok(providers)
    }

    /// The end of a message about a name that has no recipe.
    pub fn did_you_mean(&self, name: &str) -> String {
        let others = self.candidates().iter().filter(|it| it.replace('_', "-") != name);
        hone_base::did_you_mean(name.as_bytes(), others.map(String::as_bytes))
    }

    /// A directory that has Spack's recipe for `name`, or is the top of a repository of Spack's.
    pub(crate) fn with_python_for(&self, name: &str) -> Option<&PathBuf> {
        let files = [name, &name.replace('-', "_")].map(|it| format!("{it}/package.py"));
        let signs = files.iter().map(String::as_str).chain(["repo.yaml", "spack-repo-index.yaml"]);
        self.directories
            .iter()
            .find(|directory| signs.clone().any(|it| directory.join(it).exists()))
    }

    /// The names that may have a recipe.
    fn candidates(&self) -> &[String] {
        self.names.get_or_init(|| {
            let entries = self.directories.iter().flat_map(|it| it.read_dir()).flatten().flatten();
            let embedded = self.embedded.iter().filter_map(|it| it.0.split_once('/'));
            let mut names: Vec<_> = entries.flat_map(|it| it.file_name().into_string()).collect();
            names.extend(embedded.map(|it| it.0.to_owned()));
            names.retain(|name| is_package_name(name));
            names.sort();
            names.dedup();
            names
        })
    }

    fn embedded_text(&self, name: &str) -> Option<&'static str> {
        let file =
            self.embedded.iter().find(|it| it.0.split_once('/') == Some((name, RECIPE_FILE)));
        file.map(|it| it.1)
    }

    /// The file, unless it is embedded, and its bytes.
    fn read(&self, name: &str) -> Option<(Option<PathBuf>, std::io::Result<Vec<u8>>)> {
        use std::io::ErrorKind::{NotADirectory, NotFound};
        for directory in &self.directories {
            let file = directory.join(name).join(RECIPE_FILE);
            match hone_base::text::read_bytes(&file) {
                Err(error) if matches!(error.kind(), NotFound | NotADirectory) => {}
                bytes => return Some((Some(file), bytes)),
            }
        }
        self.embedded_text(name).map(|text| (None, Ok(text.into())))
    }

    fn load(&self, name: &str) -> Result<Option<Arc<Recipe>>> {
        let Some((file, bytes)) = is_package_name(name).then(|| self.read(name)).flatten() else {
            return Ok(None);
        };
        let embedded = file.is_none().then_some(self.embedded);
        let file = file.unwrap_or_else(|| Path::new("<recipes>").join(name).join(RECIPE_FILE));
        let text = bytes.map_err(|it| it.to_string()).and_then(|it| hone_base::text::decode(&it));
        let text = text.map_err(|reason| anyhow!("cannot read {}: {reason}", file.display()))?;
        Ok(Some(Arc::new(Recipe { embedded, ..language::evaluate(name, &file, text)? })))
    }
}

/// A quick test that avoids evaluating most recipes in a large repository. It is false only if every
/// `provides` is a one-line call with literal strings that lack `name`.
fn may_provide(text: &[u8], name: &str) -> bool {
    String::from_utf8_lossy(text).lines().any(|line| {
        let Some((before, after)) = line.split_once("provides") else { return false };
        let is_prose = before.trim_start().starts_with('#') || before.starts_with("description = ");
        let arguments = after.split_once("when =").or(after.rsplit_once(')'));
        let is_plain = arguments.and_then(|it| it.0.strip_prefix('(')).is_some_and(|arguments| {
            let mut between = arguments.split('"').step_by(2);
            !arguments.contains('\\') && between.all(|it| it.trim_matches([',', ' ']).is_empty())
        });
        !is_prose && (!is_plain || line.contains(name))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_plain_provides_of_another_name_is_skipped() {
        let may = |text: &str| may_provide(text.as_bytes(), "mpi");
        assert!(!may(
            "# It provides it\nprovides(\"blas\", \"lapack\", when = \"+x\")\nprovides(\"a\")"
        ));
        for text in ["provides(\"mpi@3\")", "provides(\"m\" + x)", "provides(\n", "p = provides"] {
            assert!(may(text), "{text}");
        }
    }
}
