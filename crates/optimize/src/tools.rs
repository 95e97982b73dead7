//! Finding and running LLVM's tools for profiles, of the release that the compiler is.

use anyhow::{Context, Result, bail};
use hone_base::Environment;
use hone_cc::{Toolchain, find_program};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

const LINES_SHOWN: usize = 12;

pub struct Tools {
    toolchain: Toolchain,
    environment: Environment,
}

impl Tools {
    pub fn of(compiler: &Path, environment: &Environment) -> Result<Self> {
        if Toolchain::clang_version(compiler.as_os_str(), environment).is_none() {
            bail!(
                "profiles need Clang, and {} is another compiler\nhint: unset CC and CXX, or name a Clang in them",
                compiler.display()
            );
        }
        Ok(Self {
            toolchain: Toolchain::find(Some(compiler.as_os_str()), environment)?,
            environment: environment.clone(),
        })
    }

    pub fn version(&self) -> u32 {
        self.toolchain.version
    }

    /// The error says what to install.
    pub fn find(&self, name: &str) -> Result<PathBuf> {
        let (version, is_bolts) = (self.version(), name.contains("bolt") || name == "merge-fdata");
        let beside = self.toolchain.archiver.canonicalize().map(|it| it.with_file_name(name));
        let found = beside.ok().filter(|it| it.is_file());
        // BOLT reads only machine code, so any release of it will do.
        let any_release = || {
            (19..=version + 6)
                .rev()
                .find_map(|it| find_program(format!("{name}-{it}"), &self.environment))
        };
        let found = found
            .or_else(|| find_program(format!("{name}-{version}"), &self.environment))
            .or_else(|| find_program(name, &self.environment))
            .or_else(|| is_bolts.then(any_release)?);
        let packages = if is_bolts {
            format!("bolt-{version} libbolt-{version}-dev")
        } else {
            format!("llvm-{version}")
        };
        found.with_context(|| {
            format!("there is no {name}; on Debian or Ubuntu, `apt-get install {packages}`")
        })
    }

    pub fn command(&self, name: &str) -> Result<Command> {
        let mut command = Command::new(self.find(name)?);
        command.stdin(Stdio::null());
        Ok(command)
    }

    /// Whether instrumented programs can be linked, and their profiles read.
    pub fn check_counting(&self) -> Result<()> {
        self.find("llvm-profdata")?;
        self.toolchain.check_sanitizer_runtimes(&self.environment).ok().with_context(|| {
            format!(
                "Clang has no profile runtime; on Debian or Ubuntu, `apt-get install libclang-rt-{}-dev`",
                self.version()
            )
        })
    }

    /// The names as they are in the source, or else as they were given.
    pub fn demangle(&self, names: Vec<String>) -> Vec<String> {
        let run = || output(self.command("llvm-cxxfilt")?.args(&names));
        let readable = (!names.is_empty()).then(run).and_then(Result::ok).unwrap_or_default();
        let readable: Vec<_> = readable.lines().map(str::to_owned).collect();
        if readable.len() == names.len() { readable } else { names }
    }
}

/// What it prints, if it succeeds.
pub fn output(command: &mut Command) -> Result<String> {
    let name =
        Path::new(command.get_program()).file_name().unwrap_or_default().display().to_string();
    let result = command.output().with_context(|| format!("cannot run {name}"))?;
    if !result.status.success() {
        bail!("{name} failed ({}){}", result.status, last_lines(&result.stderr));
    }
    Ok(String::from_utf8_lossy(&result.stdout).into_owned())
}

/// Indented, each after a newline.
pub fn last_lines(text: &[u8]) -> String {
    let text = String::from_utf8_lossy(&text[text.len().saturating_sub(2000)..]);
    let lines: Vec<_> = text.lines().collect();
    let shown = &lines[lines.len().saturating_sub(LINES_SHOWN)..];
    shown.iter().map(|line| format!("\n    {line}")).collect()
}
