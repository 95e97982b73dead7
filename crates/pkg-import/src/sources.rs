//! The Python files of a Spack repository: finding them, and parsing each shared one once.

use anyhow::{Context, Result, ensure};
use ruff_python_ast::{Stmt, Suite};
use ruff_text_size::Ranged;
use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::path::{Path, PathBuf};

const PACKAGE_FILE: &str = "package.py";
/// hone has these build systems of its own, so `bases.py` replaces their modules.
const OWN_SYSTEMS: [&str; 6] = ["cmake", "meson", "autotools", "makefile", "generic", "bundle"];

/// Why something was not converted, and where it is.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fault {
    pub place: Place,
    pub reason: String,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    pub file: String,
    pub line: usize,
}

impl Fault {
    #[must_use]
    pub fn within(self, name: &str) -> Self {
        Self { reason: format!("in `{name}`, {}", self.reason), ..self }
    }
}

impl Place {
    /// The comment that ends a line of the recipe that was converted from `package`.
    pub fn as_comment(&self, package: &File) -> String {
        match self.file == package.name {
            true => format!("  # {PACKAGE_FILE}:{}", self.line),
            false => format!("  # {}", self.to_string().escape_debug()),
        }
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.file, self.line)
    }
}

pub struct File {
    /// Empty for `bases.py`.
    pub path: PathBuf,
    /// Relative to the imported directory.
    pub name: String,
    text: String,
    line_starts: Vec<usize>,
    body: Suite,
}

impl File {
    fn parse(path: PathBuf, name: String, text: String) -> Result<Self, Fault> {
        let line_starts =
            [0].into_iter().chain(text.match_indices('\n').map(|it| it.0 + 1)).collect();
        let mut file = Self { path, name, text, line_starts, body: Suite::new() };
        let parsed = hone_starlark::check_nesting(&file.text).and_then(|()| {
            ruff_python_parser::parse_module(&file.text).map_err(|it| {
                (it.location.start().to_usize(), format!("this is not Python: {}", it.error))
            })
        });
        file.body =
            parsed.map_err(|(at, reason)| Fault { place: file.place_at(at), reason })?.into_suite();
        Ok(file)
    }

    pub fn body(&self) -> &[Stmt] {
        &self.body
    }

    pub fn is_own(&self) -> bool {
        self.path.as_os_str().is_empty()
    }

    pub fn is_package(&self) -> bool {
        self.path.ends_with(PACKAGE_FILE)
    }

    pub fn is_package_of(&self, name: &str) -> bool {
        let directory = self.path.parent().and_then(Path::file_name).unwrap_or_default();
        self.is_package() && package_name(&directory.to_string_lossy()) == name
    }

    pub fn place_at(&self, offset: usize) -> Place {
        let line = self.line_starts.partition_point(|&it| it <= offset);
        Place { file: self.name.clone(), line }
    }

    pub fn place(&self, node: &impl Ranged) -> Place {
        self.place_at(node.start().to_usize())
    }

    pub fn fault(&self, node: &impl Ranged, reason: impl Into<String>) -> Fault {
        Fault { place: self.place(node), reason: reason.into() }
    }

    pub fn cannot_evaluate(&self, node: &impl Ranged) -> Fault {
        self.fault(node, format!("{} cannot be evaluated", self.excerpt(node)))
    }

    pub fn cannot_translate(&self, node: &impl Ranged) -> Fault {
        self.fault(node, format!("Starlark cannot say {}", self.excerpt(node)))
    }

    pub fn text(&self, node: &impl Ranged) -> &str {
        &self.text[node.range()]
    }

    /// The start of a node's text, for a message.
    pub fn excerpt(&self, node: &impl Ranged) -> String {
        let line = self.text(node).lines().next().unwrap_or_default();
        let shown: String = line.chars().take(60).collect();
        format!("`{shown}{}`", if shown.len() < self.text(node).len() { "…" } else { "" })
    }
}

pub struct Sources {
    top: PathBuf,
    /// The `package.py` files of each package name. Only the first is converted.
    pub packages: BTreeMap<String, Vec<PathBuf>>,
    build_systems: Vec<PathBuf>,
    pub bases: File,
    pub stand_ins: File,
    shared: elsa::sync::FrozenMap<PathBuf, Box<Result<File, Fault>>>,
}

/// Spack's directories are Python's modules: `py_numpy`, and `_7zip`.
fn package_name(directory: &str) -> String {
    directory.trim_start_matches('_').replace('_', "-")
}

impl Sources {
    pub fn find(from: &Path) -> Result<Self> {
        let mut top =
            from.canonicalize().with_context(|| format!("cannot read {}", from.display()))?;
        if top.ends_with(PACKAGE_FILE) {
            top.pop();
        }
        let (mut packages, mut build_systems) = (BTreeMap::<_, Vec<_>>::new(), Vec::new());
        let (mut pending, mut seen) = (BTreeSet::from([(0, top.clone())]), BTreeSet::new());
        while let Some((depth, directory)) = pending.pop_first() {
            let name = directory.file_name().unwrap_or_default().to_string_lossy();
            if directory.join(PACKAGE_FILE).is_file() {
                packages.entry(package_name(&name)).or_default().push(directory.join(PACKAGE_FILE));
            } else if name == "build_systems" {
                build_systems.push(directory);
            } else if seen.insert(directory.canonicalize()?) {
                let entries = directory
                    .read_dir()
                    .with_context(|| format!("cannot read {}", directory.display()))?;
                let entries = entries
                    .flatten()
                    .filter(|it| !it.file_name().as_encoded_bytes().starts_with(b"."));
                pending.extend(entries.map(|it| (depth + 1, it.path())).filter(|it| it.1.is_dir()));
            }
        }
        ensure!(!packages.is_empty(), "there is no {PACKAGE_FILE} under {}", from.display());
        // When one package is imported, messages still show its directory's name.
        if top.join(PACKAGE_FILE).is_file() {
            top.pop();
        }
        let parse = |path: &str, name: &str, text: &str| {
            let file = File::parse(path.into(), name.into(), text.into());
            file.map_err(|it| anyhow::anyhow!("{}: {} [this is a bug]", it.place, it.reason))
        };
        let bases = parse("", "<bases>", include_str!("bases.py"))?;
        let stand_ins = parse("<stand-ins>", "<stand-ins>", include_str!("stand_ins.py"))?;
        Ok(Self {
            top,
            packages,
            build_systems,
            bases,
            stand_ins,
            shared: elsa::sync::FrozenMap::new(),
        })
    }

    pub fn name(&self, path: &Path) -> String {
        path.strip_prefix(&self.top).unwrap_or(path).to_string_lossy().into_owned()
    }

    pub fn read(&self, path: &Path) -> Result<File, Fault> {
        let bytes = hone_base::text::read_bytes(path).map_err(|error| error.to_string());
        let text = bytes.and_then(|it| hone_base::text::decode(&it)).map_err(|reason| Fault {
            place: Place { file: self.name(path), line: 1 },
            reason: format!("cannot read it: {reason}"),
        })?;
        File::parse(path.to_owned(), self.name(path), text)
    }

    /// The file of a module that `importer` names, unless it is one of Python's or of Spack's own.
    pub fn module(&self, importer: &File, name: &str, level: u32) -> Option<Result<&File, Fault>> {
        let above =
            |levels: usize| importer.path.ancestors().nth(levels).filter(|_| !importer.is_own());
        let candidates: Vec<PathBuf> = match (level, &Vec::from_iter(name.split('.'))[..]) {
            (0, [.., "build_systems", system]) => {
                let beside = above(3).map(|it| it.join("build_systems"));
                let directories = beside.iter().chain(&self.build_systems);
                match directories.map(|it| it.join(format!("{system}.py"))).find(|it| it.is_file())
                {
                    Some(file) => vec![file],
                    None => return Some(Ok(&self.bases)),
                }
            }
            (
                0,
                ["spack_repo", .., "packages", package, "package"] | ["spack", "pkg", _, package],
            ) => {
                let beside = [(*package).into(), package_name(package)]
                    .map(|it| Some(above(2)?.join(it).join(PACKAGE_FILE)));
                let known =
                    self.packages.get(&package_name(package)).into_iter().flatten().cloned();
                let all = beside.into_iter().flatten().chain(known);
                all.filter(|it| *it != importer.path).collect()
            }
            (0, _) => return None,
            (_, parts) => vec![above(level as usize)?.join(parts.join("/") + ".py")],
        };
        let path = candidates.into_iter().find(|it| it.is_file())?;
        if OWN_SYSTEMS.iter().any(|system| path.ends_with(format!("build_systems/{system}.py"))) {
            return Some(Ok(&self.bases));
        }
        let file = self
            .shared
            .get(&path)
            .unwrap_or_else(|| self.shared.insert(path.clone(), Box::new(self.read(&path))));
        Some(file.as_ref().map_err(Clone::clone))
    }
}
