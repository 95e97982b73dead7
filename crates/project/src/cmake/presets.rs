//! CMake's presets, as cmake-presets(7) has them. CMake itself applies a configure preset; hone reads
//! one to know its directory and when it has changed, and carries out build and test presets.

use crate::variables::{self, Variables};
use anyhow::{Context, Result, bail, ensure};
use hone_base::text::without_byte_order_mark;
use hone_base::{Digest, Environment};
use serde_json::{Map, Value};
use std::path::{Path, PathBuf};
use std::process::Command;

const FILES: [&str; 2] = ["CMakeUserPresets.json", "CMakePresets.json"];
const NOT_INHERITED: [&str; 6] =
    ["name", "hidden", "inherits", "description", "displayName", "vendor"];
/// Bounds cycles of inheritance and of variables.
const DEEPEST: usize = 64;

/// What a preset is for. A name is looked up first among those of the command's own kind.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum PresetKind {
    #[default]
    Configure,
    Build,
    Test,
}

/// All presets of a project.
pub struct Presets {
    source: PathBuf,
    pub files: Vec<PathBuf>,
    /// Each with the index of its file.
    all: Vec<(PresetKind, Value, usize)>,
    environment: Environment,
}

/// A configure preset and those that go with it, each with all that it inherits and no macros.
#[derive(Clone, Default)]
pub struct ChosenPresets {
    pub configure: Value,
    pub build: Value,
    pub test: Value,
    /// The environment of the configure preset, with its macros.
    written_environment: Value,
}

impl PresetKind {
    const ALL: [Self; 3] = [Self::Configure, Self::Build, Self::Test];

    fn name(self) -> &'static str {
        match self {
            Self::Configure => "configure",
            Self::Build => "build",
            Self::Test => "test",
        }
    }
}

impl Presets {
    pub fn load(source: &Path, environment: &Environment) -> Result<Self> {
        let mut presets = Self {
            source: source.to_owned(),
            files: Vec::new(),
            all: Vec::new(),
            environment: environment.clone(),
        };
        let mut pending: Vec<_> =
            FILES.iter().map(|it| source.join(it)).filter(|it| it.exists()).collect();
        while let Some(file) = pending.pop() {
            let real = |it: &PathBuf| it.canonicalize().ok();
            if presets.files.iter().any(|it| real(it) == real(&file)) {
                continue;
            }
            let read = || {
                let text = std::fs::read(&file)?;
                anyhow::Ok(serde_json::from_slice::<Value>(without_byte_order_mark(&text))?)
            };
            let top = read().with_context(|| format!("cannot read {}", file.display()))?;
            let macros = Macros { source, file: &file, preset: &Value::Null, environment };
            for name in strings(&top["include"]) {
                pending.push(file.with_file_name("").join(macros.expand(name, 0)?));
            }
            for kind in PresetKind::ALL {
                let listed =
                    top[format!("{}Presets", kind.name())].as_array().into_iter().flatten();
                presets.all.extend(listed.map(|it| (kind, it.clone(), presets.files.len())));
            }
            presets.files.push(file);
        }
        Ok(presets)
    }

    /// The names of the presets that a user can ask for.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        let shown = self.all.iter().filter(|it| it.1["hidden"] != true);
        shown.filter_map(|it| it.1["name"].as_str())
    }

    /// The build directories of the configure presets.
    pub fn directories(&self) -> impl Iterator<Item = PathBuf> {
        self.names().filter_map(|name| {
            let preset = self.inherited(PresetKind::Configure, name, 0).ok()?;
            let expanded = self.expanded(PresetKind::Configure, preset).ok()?;
            Some(self.source.join(expanded["binaryDir"].as_str()?))
        })
    }

    /// `None` if there is no preset of this name. The build and test presets of the same name come
    /// with it, if they have the same configure preset.
    pub fn choose(&self, name: &str, first: PresetKind) -> Result<Option<ChosenPresets>> {
        let is_shown = |kind| self.find(kind, name).is_some_and(|it| it.0["hidden"] != true);
        let Some(kind) = [first].into_iter().chain(PresetKind::ALL).find(|&it| is_shown(it)) else {
            return Ok(None);
        };
        let named = self.inherited(kind, name, 0)?;
        let base_name = named["configurePreset"].as_str().unwrap_or(name);
        let base = self.inherited(PresetKind::Configure, base_name, 0)?;
        let companion = |kind| {
            let preset = is_shown(kind).then(|| self.inherited(kind, name, 0)).transpose()?;
            let Some(mut preset) = preset.filter(|it| it["configurePreset"] == base_name) else {
                return Ok(Value::Null);
            };
            if preset["inheritConfigureEnvironment"] != false {
                fill(&mut preset, &serde_json::json!({"environment": base["environment"]}));
            }
            preset["generator"] = base["generator"].clone();
            self.expanded(kind, preset)
        };
        if kind != PresetKind::Configure && !named["condition"].is_null() {
            self.check_condition(kind, name)?;
        }
        Ok(Some(ChosenPresets {
            build: companion(PresetKind::Build)?,
            test: companion(PresetKind::Test)?,
            written_environment: base["environment"].clone(),
            configure: self.expanded(PresetKind::Configure, base)?,
        }))
    }

    fn find(&self, kind: PresetKind, name: &str) -> Option<(&Value, &Path)> {
        let found = self.all.iter().find(|it| it.0 == kind && it.1["name"] == name)?;
        Some((&found.1, &self.files[found.2]))
    }

    fn inherited(&self, kind: PresetKind, name: &str, depth: usize) -> Result<Value> {
        ensure!(depth < DEEPEST, "the {} preset '{name}' inherits from itself", kind.name());
        let (own, _) = self.find(kind, name).with_context(|| {
            format!("CMake's presets refer to a {} preset '{name}', and there is none", kind.name())
        })?;
        let mut preset = own.clone();
        for parent in strings(&own["inherits"]) {
            let mut parent = self.inherited(kind, parent, depth + 1)?;
            if let Some(fields) = parent.as_object_mut() {
                fields.retain(|key, _| !NOT_INHERITED.contains(&&**key));
            }
            fill(&mut preset, &parent);
        }
        Ok(preset)
    }

    fn expanded(&self, kind: PresetKind, preset: Value) -> Result<Value> {
        let name = preset["name"].as_str().unwrap_or_default();
        let file = self.find(kind, name).map_or(&*self.source, |it| it.1);
        let fields = preset.as_object().into_iter().flatten();
        let heeded = fields.filter(|it| it.0 == "name" || !NOT_INHERITED.contains(&&**it.0));
        let heeded =
            Value::Object(heeded.map(|(key, value)| (key.clone(), value.clone())).collect());
        let expanded =
            Macros { source: &self.source, file, preset: &preset, environment: &self.environment }
                .expand_all(&heeded);
        expanded.with_context(|| format!("cannot use the {} preset '{name}'", kind.name()))
    }

    /// CMake lists only the presets whose conditions hold.
    fn check_condition(&self, kind: PresetKind, name: &str) -> Result<()> {
        let mut command = Command::new("cmake");
        command.arg(format!("--list-presets={}", kind.name())).current_dir(&self.source);
        let listing = variables::restore(&mut command, &self.environment)
            .output()
            .context("cannot run cmake")?;
        let is_listed =
            String::from_utf8_lossy(&listing.stdout).contains(&format!("\n  \"{name}\""));
        ensure!(
            is_listed,
            "the condition of the {} preset '{name}' does not hold here",
            kind.name()
        );
        Ok(())
    }
}

impl ChosenPresets {
    /// The name of the configure preset.
    pub fn name(&self) -> &str {
        self.configure["name"].as_str().unwrap_or_default()
    }

    /// Changes with anything that CMake is told, but not with the user's `PATH`, which many presets add to.
    pub fn fingerprint(&self) -> Digest {
        let mut told = self.configure.clone();
        told["environment"] = self.written_environment.clone();
        Digest::of(told.to_string().as_bytes())
    }

    pub fn cache_variable(&self, name: &str) -> Option<&str> {
        let entry = &self.configure["cacheVariables"][name];
        entry.as_str().or(entry["value"].as_str())
    }

    /// The variables of the preset of this kind, or else of the configure preset.
    pub fn variables(&self, kind: PresetKind) -> Variables {
        let table = self.of(kind)["environment"].as_object().into_iter().flatten();
        table.filter_map(|(name, value)| Some((name.clone(), value.as_str()?.into()))).collect()
    }

    /// Which of a multi-config generator's configurations a command of this kind is for.
    pub fn configuration(&self, kind: PresetKind) -> Option<&str> {
        self.of(kind)["configuration"].as_str().or(self.build["configuration"].as_str())
    }

    fn of(&self, kind: PresetKind) -> &Value {
        let preset = match kind {
            PresetKind::Configure => &self.configure,
            PresetKind::Build => &self.build,
            PresetKind::Test => &self.test,
        };
        if preset.is_null() { &self.configure } else { preset }
    }
}

struct Macros<'a> {
    source: &'a Path,
    file: &'a Path,
    preset: &'a Value,
    environment: &'a Environment,
}

impl Macros<'_> {
    fn expand_all(&self, value: &Value) -> Result<Value> {
        let field = |(key, value): (&String, _)| Ok((key.clone(), self.expand_all(value)?));
        Ok(match value {
            Value::String(text) => self.expand(text, 0)?.into(),
            Value::Array(items) => {
                items.iter().map(|it| self.expand_all(it)).collect::<Result<_>>()?
            }
            Value::Object(fields) => {
                fields.iter().map(field).collect::<Result<Map<_, _>>>()?.into()
            }
            other => other.clone(),
        })
    }

    fn expand(&self, mut text: &str, depth: usize) -> Result<String> {
        let mut expanded = String::new();
        while let Some((before, rest)) = text.split_once('$') {
            expanded += before;
            let parts =
                rest.split_once('{').and_then(|(space, rest)| Some((space, rest.split_once('}')?)));
            match parts.filter(|it| ["", "env", "penv", "vendor"].contains(&it.0)) {
                Some((space, (name, after))) => {
                    expanded += &self.value(space, name, depth)?;
                    text = after;
                }
                None => {
                    expanded.push('$');
                    text = rest;
                }
            }
        }
        Ok(expanded + text)
    }

    fn value(&self, space: &str, name: &str, depth: usize) -> Result<String> {
        let text = |path: Option<&Path>| path.unwrap_or("".as_ref()).to_string_lossy().into_owned();
        let field = |key: &str| self.preset[key].as_str().unwrap_or_default().to_owned();
        Ok(match (space, name) {
            ("env", _) if let Some(own) = self.preset["environment"][name].as_str() => {
                ensure!(
                    depth < DEEPEST,
                    "the variable {name} is defined by itself; use $penv{{{name}}}"
                );
                self.expand(own, depth + 1)?
            }
            ("env" | "penv", _) => {
                text(variables::outer(name, self.environment).as_deref().map(Path::new))
            }
            ("", "sourceDir") => text(Some(self.source)),
            ("", "sourceParentDir") => text(self.source.parent()),
            ("", "sourceDirName") => text(self.source.file_name().map(Path::new)),
            ("", "fileDir") => text(self.file.parent()),
            ("", "presetName") => field("name"),
            ("", "generator") => field("generator"),
            ("", "hostSystemName") => "Linux".into(),
            ("", "dollar") => "$".into(),
            ("", "pathListSep") => ":".into(),
            _ => bail!("it has the unknown macro ${space}{{{name}}}"),
        })
    }
}

/// A string, or those of a list.
pub fn strings(value: &Value) -> impl Iterator<Item = &str> {
    let items = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
    items.iter().filter_map(Value::as_str)
}

/// Gives `own` each field of `parent` that it lacks, at any depth. A `null` of its own stays.
fn fill(own: &mut Value, parent: &Value) {
    let (Value::Object(own), Value::Object(parent)) = (own, parent) else { return };
    for (key, value) in parent {
        match own.get_mut(key) {
            Some(_) if key == "condition" || key == "index" => {}
            Some(inner) => fill(inner, value),
            None => drop(own.insert(key.clone(), value.clone())),
        }
    }
}
