//! The compilers and flags that a generator is given through its environment.

use crate::Configuration;
use crate::cmake::presets::{ChosenPresets, PresetKind};
use anyhow::{Result, anyhow, bail};
use hone_base::{Environment, shell};
use hone_cc::{LAUNCHERS, Toolchain, ToolchainError, find_program};
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;

pub struct Compilers<'a> {
    configuration: &'a Configuration,
    /// `None` leaves the choice to the user's settings and the generator.
    pub toolchain: Option<Toolchain>,
}

impl<'a> Compilers<'a> {
    /// hone chooses a toolchain only for what needs LLVM. ThinLTO needs a whole one, even around a
    /// Clang that the user has named.
    pub fn choose(
        configuration: &'a Configuration,
        presets: Option<&ChosenPresets>,
        environment: &Environment,
    ) -> Result<Self> {
        let [c, cxx] = configuration.compilers().map(|it| it.and_then(compiler_in));
        if let Some(missing) =
            c.iter().chain(&cxx).find(|name| find_program(name, environment).is_none())
            && presets.is_none()
        {
            bail!(ToolchainError::NotFound(missing.display().to_string()));
        }
        let of_preset = |variable: &str, define| {
            let presets = presets.filter(|_| configuration.define(define).is_none())?;
            let in_environment = presets.variables(PresetKind::Configure).remove(variable);
            compiler_in(presets.cache_variable(define).or(in_environment.as_deref())?)
        };
        let c = of_preset("CC", "CMAKE_C_COMPILER").or(c);
        let cxx = of_preset("CXX", "CMAKE_CXX_COMPILER").or(cxx);
        let is_wanted =
            configuration.is_thin() || (configuration.needs_llvm() && c.is_none() && cxx.is_none());
        if !is_wanted {
            let sanitizing = c.or(cxx).filter(|_| !configuration.sanitizers().is_empty());
            let clang = sanitizing.and_then(|it| Toolchain::find(Some(&it), environment).ok());
            clang
                .map_or(Ok(()), |it| it.check_sanitizer_runtimes(environment))
                .map_err(|it| anyhow!(it))?;
            return Ok(Self { configuration, toolchain: None });
        }
        let toolchain = Toolchain::find(c.as_deref().or(cxx.as_deref()), environment)?;
        let version = toolchain.version;
        if let Some(cxx) = cxx.as_deref()
            && Toolchain::clang_version(cxx, environment) != Some(version)
        {
            bail!(
                "the C compiler is Clang {version}, and the C++ compiler {} is not",
                cxx.display()
            );
        }
        if !configuration.sanitizers().is_empty() {
            toolchain.check_sanitizer_runtimes(environment).map_err(|message| anyhow!(message))?;
        }
        Ok(Self { configuration, toolchain: Some(toolchain) })
    }

    pub fn programs(&self) -> Vec<PathBuf> {
        let found = self.toolchain.iter();
        found.flat_map(|it| [&it.clang, &it.clang_cxx, &it.lld, &it.archiver]).cloned().collect()
    }

    /// The flags that choose lld, unless the user has chosen a linker. They are for Clang alone.
    pub fn linker_flags(&self) -> Vec<String> {
        let chosen = self.configuration.variable("LDFLAGS").is_some_and(hone_cc::chooses_linker);
        let Some(toolchain) = self.toolchain.as_ref().filter(|_| !chosen) else {
            return Vec::new();
        };
        // Projects are tested with GNU ld, which lets a version script name symbols that are absent.
        toolchain.linker_flags().into_iter().chain(["-Wl,--undefined-version".to_owned()]).collect()
    }

    /// `flags` go to every compile and link, before the user's own.
    pub fn set_environment(&self, generator: &mut Command, flags: &[String]) {
        let others = self.configuration.variables.keys().map(String::as_str);
        for name in Configuration::VARIABLES.into_iter().chain(others) {
            let users = self.configuration.variable(name).map(str::to_owned);
            let ours = match (name, &self.toolchain) {
                ("CC", Some(toolchain)) if users.is_none() => vec![spelled_path(&toolchain.clang)],
                ("CXX", Some(toolchain)) if users.is_none() => {
                    vec![spelled_path(&toolchain.clang_cxx)]
                }
                // `LDFLAGS` reach every language, and another compiler may lack what Clang was chosen for.
                ("CFLAGS" | "CXXFLAGS", _) | ("LDFLAGS", None) => flags.to_vec(),
                _ => Vec::new(),
            };
            match ours.into_iter().chain(users).collect::<Vec<_>>().join(" ") {
                value if value.is_empty() => generator.env_remove(name),
                value => generator.env(name, value),
            };
        }
    }
}

/// The compiler in a value such as `ccache clang -m32`.
pub(crate) fn compiler_in(value: &str) -> Option<OsString> {
    if Path::new(value).is_file() {
        return Some(value.into());
    }
    // CMake has a compiler's arguments after semicolons.
    let step = shell::split(value.as_bytes())?.into_iter().next()?;
    let own = hone_cc::own_launcher::length_of_prefix(step.words.iter().map(|it| &it.text[..]));
    let mut words = step.words[own..].iter().map(|word| hone_base::path::from_bytes(&word.text));
    let program = words.find(|word| !LAUNCHERS.iter().any(|launcher| word.ends_with(launcher)))?;
    Some(program.into())
}

/// CMake and Meson both read a compiler's path with spaces only if it is in double quotes.
fn spelled_path(program: &Path) -> String {
    match program.to_string_lossy() {
        path if path.contains(' ') => format!("\"{path}\""),
        path => path.into_owned(),
    }
}
