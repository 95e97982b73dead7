//! The tools and flags that a configuration asks of a Make project.

use super::{LAUNCHER, MakePlan, System};
use crate::Configuration;
use crate::Lto;
use crate::compilers::Compilers;
use anyhow::{Error, Result, ensure};
use bstr::ByteSlice;
use hone_base::{Environment, shell};
use hone_cc::{Os, Platform, Preferences, Toolset, find_program, own_launcher};
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;

/// Makefiles name these outright.
const NAMES: [(&str, &[&str]); 5] = [
    ("CC", &["cc", "gcc", "clang"]),
    ("CXX", &["c++", "g++", "clang++"]),
    ("AR", &["ar", "gcc-ar"]),
    ("RANLIB", &["ranlib", "gcc-ranlib"]),
    ("NM", &["nm"]),
];

#[derive(Default)]
pub struct Tools {
    /// For `configure` and for Make. An empty value unsets one.
    variables: BTreeMap<String, String>,
    replacements: BTreeMap<String, Vec<String>>,
    flags: Vec<String>,
    link_flags: Vec<String>,
    /// For `--host`, in a build for another system.
    pub host: Option<String>,
    /// The programs that hone has chosen.
    pub programs: Vec<PathBuf>,
}

impl Tools {
    pub fn choose(
        configuration: &Configuration,
        compilers: &Compilers<'_>,
        system: System,
        environment: &Environment,
    ) -> Result<Self> {
        let mut tools = Self { flags: flags_for(configuration), ..Self::default() };
        for name in Configuration::VARIABLES.into_iter().chain(super::VARIABLES) {
            let value = configuration.variable(name).unwrap_or_default();
            tools.variables.insert(name.into(), value.into());
        }
        tools.use_packages(&configuration.packages, environment);
        let platform = configuration.target.as_deref().map(Platform::parse).transpose();
        if let Some(platform) = platform.map_err(Error::msg)?.filter(|it| *it != Platform::host()) {
            tools.cross(configuration, &platform, system, environment)?;
        } else if let Some(llvm) = &compilers.toolchain {
            let programs = [&llvm.clang, &llvm.clang_cxx, &llvm.archiver, &llvm.ranlib];
            for (index, program) in programs.into_iter().chain(&llvm.nm).enumerate() {
                tools.replace(index, vec![program.to_string_lossy().into()]);
                let value = tools.variables.entry(NAMES[index].0.into()).or_default();
                if value.is_empty() {
                    *value = shortest_name(program, environment);
                }
            }
            // The Makefile may have been written for GCC, and with `-Werror`.
            tools
                .flags
                .extend(["-Qunused-arguments", "-Wno-unknown-warning-option"].map(Into::into));
            (tools.link_flags, tools.programs) = (compilers.linker_flags(), compilers.programs());
        }
        Ok(tools)
    }

    fn cross(
        &mut self,
        configuration: &Configuration,
        platform: &Platform,
        system: System,
        environment: &Environment,
    ) -> Result<()> {
        let preferences = Preferences {
            platform: Some(platform),
            cc: configuration.variable("CC"),
            cxx: configuration.variable("CXX"),
            thin_lto: configuration.is_thin(),
            sanitizes: !configuration.sanitizers().is_empty(),
        };
        let set = Toolset::choose(&preferences, environment).map_err(Error::msg)?;
        let with = |tool: &[String], more: &[String]| {
            if tool.is_empty() { Vec::new() } else { [tool, more].concat() }
        };
        let ranlib = with(&set.ar, &["s".into()]);
        let commands =
            [with(&set.cc, &set.flags), with(&set.cxx, &set.flags), set.ar.clone(), ranlib];
        for (index, command) in commands.into_iter().enumerate().filter(|it| !it.1.is_empty()) {
            self.variables.insert(NAMES[index].0.into(), command.join(" "));
            // Autoconf tells the target's compiler from this machine's, and still needs the latter.
            (system != System::Autoconf).then(|| self.replace(index, command));
        }
        let users = configuration.variable("LDFLAGS").map(str::to_owned);
        let for_configure = Vec::from_iter(set.link_flags.iter().cloned().chain(users));
        self.variables.insert("LDFLAGS".into(), for_configure.join(" "));
        let modules = crate::cross::pkg_config_directory(platform, environment);
        self.variables.insert("PKG_CONFIG_LIBDIR".into(), modules);
        for name in ["CC_FOR_BUILD", "BUILD_CC", "HOSTCC"] {
            let own =
                find_program("cc", environment).filter(|_| environment.non_empty(name).is_none());
            self.variables.extend(own.map(|it| (name.into(), it.to_string_lossy().into())));
        }
        self.host = Some(match platform.os {
            Os::MacOs => format!("{}-apple-darwin", platform.arch),
            _ => platform.gnu_triple(),
        });
        if system != System::Autoconf {
            self.link_flags = set.link_flags;
        }
        Ok(())
    }

    fn replace(&mut self, index: usize, command: Vec<String>) {
        self.replacements.extend(NAMES[index].1.iter().map(|&it| (it.into(), command.clone())));
    }

    /// By the variables that compilers and linkers heed themselves, since a Makefile may heed none.
    fn use_packages(&mut self, prefixes: &[PathBuf], environment: &Environment) {
        let searches = [
            ("PKG_CONFIG_PATH", "lib/pkgconfig share/pkgconfig"),
            ("CPATH", "include"),
            ("LIBRARY_PATH", "lib"),
            ("LD_RUN_PATH", "lib"),
        ];
        for (name, parts) in searches.into_iter().filter(|_| !prefixes.is_empty()) {
            let own = prefixes.iter().flat_map(|it| parts.split(' ').map(|part| it.join(part)));
            let all = own.chain(environment.non_empty(name).map(Into::into));
            let all: Vec<_> = all.map(|it| it.to_string_lossy().into_owned()).collect();
            self.variables.insert(name.into(), all.join(":"));
        }
    }

    pub fn set_environment(&self, configure: &mut Command) {
        super::plan::set_variables(configure, &self.variables);
    }

    /// Completes a plan that has its directories and arguments. Any `configure` has run.
    pub fn add_to(self, mut plan: MakePlan) -> Result<MakePlan> {
        plan.variables = self.variables.into_iter().chain(plan.variables).collect();
        for name in ["CC", "CXX"] {
            let given =
                plan.arguments.iter().rev().find_map(|it| it.strip_prefix(name)?.strip_prefix('='));
            let configured = (given.is_none() && plan.system != System::Plain)
                .then(|| configured(&plan, name))
                .flatten();
            let is_argument = given.is_some() || configured.is_some();
            let value =
                given.or(configured.as_deref()).or(plan.variables.get(name).map(String::as_str));
            let Some(new) = value.and_then(launched) else { continue };
            match would_mind_launcher(&plan.work, name, configured.as_deref()) {
                Some(file) => ensure!(
                    self.flags.is_empty() && self.link_flags.is_empty(),
                    "{} sets or quotes {name}, so hone can add no flags to a compiler that is named by its path\n\
                     hint: put the compiler on PATH, and give only its name",
                    file.display()
                ),
                None if is_argument => plan.arguments.push(format!("{name}={new}")),
                None => drop(plan.variables.insert(name.into(), new)),
            }
        }
        let Self { replacements, flags, link_flags, .. } = self;
        Ok(MakePlan { replacements, flags, link_flags, ..plan })
    }
}

fn flags_for(configuration: &Configuration) -> Vec<String> {
    let of_mode = configuration.mode.iter().flat_map(|it| it.flags()).copied();
    let lto = configuration.lto.map(|it| if it == Lto::Thin { "-flto=thin" } else { "-fno-lto" });
    let frames = configuration.sanitizers().first().map(|_| "-fno-omit-frame-pointer");
    let sanitizers = configuration.sanitizers().iter().map(|it| format!("-fsanitize={it}"));
    of_mode.chain(lto).chain(frames).map(Into::into).chain(sanitizers).collect()
}

/// A bare name leads to hone's link, for the checks of `configure` too.
fn shortest_name(program: &Path, environment: &Environment) -> String {
    let name = program
        .file_name()
        .filter(|it| find_program(it, environment).is_some_and(|it| it == program));
    name.unwrap_or(program.as_os_str()).to_string_lossy().into()
}

/// The value that `configure` has given to a compiler's variable. A hand-written Makefile may set
/// that under many conditions, so there it counts only if it is the compiler that was asked for.
fn configured(plan: &MakePlan, name: &str) -> Option<String> {
    let asked = plan.variables.get(name).and_then(|it| it.split_whitespace().next());
    let value = |line: &str| {
        let value = line.strip_prefix(name)?.trim_start().strip_prefix('=')?.trim();
        let counts = plan.system == System::Autoconf || value.split_whitespace().next() == asked;
        counts.then(|| value.to_owned())
    };
    ["config.mak", "GNUmakefile", "Makefile"].iter().find_map(|file| {
        String::from_utf8_lossy(&std::fs::read(plan.work.join(file)).ok()?).lines().find_map(value)
    })
}

/// A makefile that puts a compiler's variable into a string, or that gives it another value than
/// the `configured` one, which an argument of Make would override.
fn would_mind_launcher(work: &Path, name: &str, configured: Option<&str>) -> Option<PathBuf> {
    let uses = [format!("$({name})"), format!("${{{name}}}")];
    let is_in_define =
        |word: &[u8]| word.contains_str("-D") && uses.iter().any(|it| word.contains_str(it));
    let sets_another = |line: &[u8]| {
        let Some((target, value)) = line.split_once_str("=") else { return false };
        let set = target.trim_end_with(|c| " :+".contains(c)).fields().last();
        !line.starts_with(b"\t")
            && !line.starts_with(b"#")
            && set == Some(name.as_bytes())
            && configured.is_some_and(|it| it.as_bytes() != value.trim())
    };
    let minds = |line: &[u8]| line.fields().any(is_in_define) || sets_another(line);
    super::makefiles(work).find(|it| it.1.lines().any(minds)).map(|it| it.0)
}

/// A compiler's command with the launcher before it, if it names a path and so would pass the links by.
fn launched(compiler: &str) -> Option<String> {
    let step = shell::split(compiler.as_bytes())?.into_iter().next()?;
    let program = hone_base::path::from_bytes(&step.words.first()?.text);
    (program.components().count() > 1 && own_launcher::is_tool(program.as_os_str()))
        .then(|| format!("{LAUNCHER} {compiler}"))
}
