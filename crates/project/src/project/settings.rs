//! What a project's `hone.toml` and CMake's presets add to a request.

use crate::Configuration;
use crate::cmake::presets::{ChosenPresets, PresetKind, Presets};
use anyhow::{Result, bail};
use hone_base::{Environment, did_you_mean};
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

/// The `[defaults]` of a `hone.toml`, or one of its `[presets]`.
#[derive(Clone, Default)]
pub struct Preset {
    pub configuration: Configuration,
    /// The options whose values are lists, in JSON.
    pub lists: BTreeSet<String>,
}

#[derive(Clone, Default)]
pub struct ProjectSettings {
    pub defaults: Preset,
    pub presets: BTreeMap<String, Preset>,
    /// Commands are to be independent of where the checkout is.
    pub is_portable: bool,
}

impl Preset {
    /// This one, with what it leaves open taken from `other`.
    #[must_use]
    pub fn over(&self, other: &Self) -> Self {
        let inherited =
            other.lists.iter().filter(|it| !self.configuration.defines.contains_key(*it));
        let configuration = self.configuration.over_defaults(&other.configuration);
        Self { configuration, lists: inherited.chain(&self.lists).cloned().collect() }
    }

    /// With lists as CMake has them.
    pub(super) fn for_cmake(mut self) -> Configuration {
        for (name, value) in &mut self.configuration.defines {
            if self.lists.contains(name) {
                *value = serde_json::from_str::<Vec<String>>(value).unwrap_or_default().join(";");
            }
        }
        self.configuration
    }
}

impl ProjectSettings {
    /// The defaults, under the preset `name` of `hone.toml` if there is one.
    pub(super) fn defaults_with(&self, name: Option<&str>) -> Preset {
        let preset = name.and_then(|it| self.presets.get(it));
        preset.map_or_else(|| self.defaults.clone(), |it| it.over(&self.defaults))
    }

    /// CMake's presets of this name, or `None` if it is one of `hone.toml`. `cmake_source` is that of a CMake project.
    pub(super) fn find_preset(
        &self,
        name: &str,
        kind: PresetKind,
        cmake_source: Option<&Path>,
        environment: &Environment,
    ) -> Result<Option<ChosenPresets>> {
        let cmakes = cmake_source.map(|it| Presets::load(it, environment)).transpose()?;
        let chosen = cmakes.as_ref().map(|it| it.choose(name, kind)).transpose()?.flatten();
        if chosen.is_some() || self.presets.contains_key(name) {
            return Ok(chosen);
        }
        let own = self.presets.keys().map(String::as_str);
        let known =
            Vec::from_iter(BTreeSet::from_iter(own.chain(cmakes.iter().flat_map(Presets::names))));
        let near = did_you_mean(name.as_bytes(), known.iter().map(|it| it.as_bytes()));
        match (&known[..], cmakes.as_ref().is_some_and(|it| !it.files.is_empty())) {
            ([], _) => {
                bail!("there is no preset '{name}'\nhint: add [presets.{name}] to hone.toml")
            }
            (_, true) => bail!(
                "there is no preset '{name}'{near}\nhint: the project has {}",
                known.join(", ")
            ),
            _ => {
                bail!("there is no preset '{name}'{near}\nhint: hone.toml has {}", known.join(", "))
            }
        }
    }
}
