//! Choosing the compilers and tools for a platform: Clang, GCC or `zig cc`.

mod files;

pub use files::loaded_libraries;

use crate::search::{find_program, is_executable, resolve_compiler};
use crate::toolchain::output_of;
use crate::{LAUNCHERS, Os, Platform, Toolchain, response_file};
use bstr::ByteSlice;
use hone_base::Environment;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

/// The variables by which a user chooses compilers and their flags.
pub const TOOL_VARIABLES: [&str; 5] = ["CC", "CXX", "CFLAGS", "CXXFLAGS", "LDFLAGS"];
const ZIG_HINT: &str = "Zig, which builds for every target (`pip install ziglang`)";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Family {
    Clang,
    Gcc,
    Zig,
}

/// What the user has asked for.
#[derive(Default)]
pub struct Preferences<'a> {
    pub platform: Option<&'a Platform>,
    /// As `CC` and `CXX` have them.
    pub cc: Option<&'a str>,
    pub cxx: Option<&'a str>,
    pub thin_lto: bool,
    pub sanitizes: bool,
}

/// Each tool is the start of a command, and is empty if there is none.
#[derive(Clone, Debug)]
pub struct Toolset {
    pub family: Family,
    pub version: String,
    pub platform: Platform,
    pub cc: Vec<String>,
    pub cxx: Vec<String>,
    /// For every compile and link: they choose the platform.
    pub flags: Vec<String>,
    /// For links: they choose the linker.
    pub link_flags: Vec<String>,
    pub ar: Vec<String>,
    pub objcopy: Vec<String>,
    pub dsymutil: Vec<String>,
    /// The compiler's own file.
    pub program: PathBuf,
}

impl Family {
    pub fn name(self) -> &'static str {
        match self {
            Self::Clang => "clang",
            Self::Gcc => "gcc",
            Self::Zig => "zig",
        }
    }
}

impl Toolset {
    /// The programs whose presence on `PATH` may change the choice for a platform.
    pub fn candidates(platform: Option<&Platform>) -> Vec<String> {
        let cross = platform.map(|platform| format!("{}-gcc", platform.gnu_triple()));
        ["clang", "cc", "gcc", "zig"].map(String::from).into_iter().chain(cross).collect()
    }

    pub fn choose(
        preferences: &Preferences<'_>,
        environment: &Environment,
    ) -> Result<Self, String> {
        let (cc, cxx) = (
            preferences.cc.map(|it| words(it, environment)),
            preferences.cxx.map(|it| words(it, environment)),
        );
        let mut llvm = None;
        let cc = match (cc, &cxx) {
            (Some(cc), _) => cc,
            (None, Some(cxx)) => sibling(cxx, false),
            (None, None) => default_compiler(preferences, &mut llvm, environment)?,
        };
        let cxx = cxx.unwrap_or_else(|| sibling(&cc, true));
        let mut toolset = Self::of(cc, cxx, preferences.platform, environment)?;
        let name = toolset.cc.join(" ");
        match toolset.family {
            Family::Clang => toolset.complete_clang(preferences, llvm, environment)?,
            Family::Gcc if preferences.thin_lto => {
                return Err(crate::ToolchainError::NotClang(name).to_string());
            }
            Family::Gcc => toolset.add_binutils(environment),
            Family::Zig if preferences.thin_lto && toolset.platform.os == Os::MacOs => {
                return Err("Zig's linker for macOS has no link-time optimisation\n\
                     hint: leave out --lto thin, or set SDKROOT so that Clang is used"
                    .into());
            }
            Family::Zig => toolset.complete_zig(environment),
        }
        Ok(toolset)
    }

    /// Asks the compiler what it is.
    fn of(
        cc: Vec<String>,
        cxx: Vec<String>,
        wanted: Option<&Platform>,
        environment: &Environment,
    ) -> Result<Self, String> {
        let name = cc.join(" ");
        let driver = cc.get(driver_index(&cc)).ok_or("CC names no compiler")?;
        let program = resolve_compiler(driver.as_ref(), environment)
            .ok_or_else(|| format!("the compiler {driver} was not found"))?;
        let printed = self_description(&cc[driver_index(&cc)..], environment)
            .map_err(|error| format!("cannot run {name}: {error}"))?;
        let after = |marker: &str| printed.split_once(marker)?.1.split_whitespace().next();
        let (family, version) = match (after("clang version "), after("gcc version ")) {
            (Some(version), _) if zig_index(&cc).is_some() => (Family::Zig, version),
            (Some(version), _) => (Family::Clang, version),
            (None, Some(version)) => (Family::Gcc, version),
            _ => {
                let printed = printed.trim();
                return Err(format!("{name} is not Clang, GCC or `zig cc`; it says:\n{printed}"));
            }
        };
        let named = cc.windows(2).find(|pair| pair[0] == "-target").map(|pair| pair[1].as_str());
        let own = match (family, named) {
            (Family::Zig, None) => Platform::host(),
            _ => Platform::parse(named.or(after("Target: ")).unwrap_or_default())?,
        };
        let platform = wanted.unwrap_or(&own).clone();
        let flags = match family {
            Family::Zig if named.is_some() && platform == own => Vec::new(),
            // Left to itself, Zig would build for this very processor.
            Family::Zig if platform == Platform::host() => vec!["-mcpu=baseline".into()],
            Family::Zig => vec!["-target".into(), platform.zig_triple()],
            _ if platform == own => Vec::new(),
            Family::Clang if platform.os == Os::MacOs || platform.version.is_none() => {
                vec![format!("--target={}", platform.gnu_triple())]
            }
            _ => {
                return Err(format!(
                    "{name} builds for {own}, not for {platform}\nhint: unset CC and CXX, or name a compiler for that target in them"
                ));
            }
        };
        let version = version.split('-').next().unwrap_or(version).to_owned();
        let (link_flags, ar, objcopy, dsymutil) = Default::default();
        Ok(Self {
            family,
            version,
            platform,
            cc,
            cxx,
            flags,
            link_flags,
            ar,
            objcopy,
            dsymutil,
            program,
        })
    }

    fn complete_clang(
        &mut self,
        preferences: &Preferences<'_>,
        llvm: Option<Toolchain>,
        environment: &Environment,
    ) -> Result<(), String> {
        let driver = self.cc[driver_index(&self.cc)].clone();
        let llvm =
            match llvm.map_or_else(|| Toolchain::find(Some(driver.as_ref()), environment), Ok) {
                Ok(llvm) => llvm,
                Err(error) if preferences.thin_lto || self.platform.os == Os::MacOs => {
                    return Err(error.to_string());
                }
                Err(_) => {
                    self.add_binutils(environment);
                    return Ok(());
                }
            };
        if preferences.sanitizes {
            llvm.check_sanitizer_runtimes(environment)?;
        }
        self.link_flags = llvm.linker_flags();
        // `--ld-path` names the ELF linker, so macOS gets only `-fuse-ld`.
        self.link_flags.truncate(if self.platform.os == Os::MacOs { 1 } else { usize::MAX });
        self.ar = command(Some(llvm.archiver.clone()));
        self.add_llvm_tools(&llvm, environment);
        if self.objcopy.is_empty() && self.platform.runs_here() {
            self.objcopy = command(find_program("objcopy", environment));
        }
        Ok(())
    }

    fn add_llvm_tools(&mut self, llvm: &Toolchain, environment: &Environment) {
        let find = |name: &str| {
            let neighbour = Some(llvm.directory.join(name)).filter(|it| is_executable(it));
            let versioned = || find_program(format!("{name}-{}", llvm.version), environment);
            command(neighbour.or_else(versioned).or_else(|| find_program(name, environment)))
        };
        (self.objcopy, self.dsymutil) = (find("llvm-objcopy"), find("dsymutil"));
    }

    fn add_binutils(&mut self, environment: &Environment) {
        let driver = &self.cc[driver_index(&self.cc)];
        let find = |name: &str| {
            let beside = driver
                .rsplit_once("-gcc")
                .and_then(|it| find_program(format!("{}-{name}", it.0), environment));
            let native = || find_program(name, environment).filter(|_| self.platform.runs_here());
            let cross =
                || find_program(format!("{}-{name}", self.platform.gnu_triple()), environment);
            command(beside.or_else(native).or_else(cross))
        };
        (self.ar, self.objcopy) = (find("ar"), find("objcopy"));
    }

    /// Zig's own `objcopy` does too little.
    fn complete_zig(&mut self, environment: &Environment) {
        match Toolchain::find(None, environment) {
            Ok(llvm) => self.add_llvm_tools(&llvm, environment),
            Err(_) => self.add_binutils(environment),
        }
        let zig = &self.cc[driver_index(&self.cc)..=zig_index(&self.cc).unwrap_or(0)];
        self.ar = [zig, &["ar".to_owned()]].concat();
    }
}

/// The C++ compiler that goes with a value of `CC`, if it is installed.
pub fn cxx_beside(cc: &str, environment: &Environment) -> Option<String> {
    let cxx = sibling(&words(cc, environment), true);
    find_program(cxx.get(driver_index(&cxx))?, environment)
        .filter(|_| cxx != words(cc, environment))?;
    let quoted = || cxx.iter().map(hone_base::shell::quote_text).collect::<Vec<_>>().join(" ");
    Some(if cxx.len() == 1 { cxx.concat() } else { quoted() })
}

/// Whether the user's `LDFLAGS` leave no choice of linker to hone.
pub fn chooses_linker(flags: &str) -> bool {
    flags.contains("-fuse-ld=") || flags.contains("--ld-path=")
}

/// Clang names its target with `--version`, and GCC only with `-v`.
fn self_description(compiler: &[String], environment: &Environment) -> std::io::Result<String> {
    if let [program] = compiler
        && let Some(printed) = output_of(program.as_ref(), "--version", environment)
        && printed.contains_str("Target: ")
    {
        return Ok(printed.to_str_lossy().into_owned());
    }
    let mut command = Command::new(&compiler[0]);
    command.args(&compiler[1..]).args(["-v", "--version"]).env("LC_ALL", "C");
    let output = command.stdin(Stdio::null()).output()?;
    Ok([output.stdout, output.stderr].concat().to_str_lossy().into_owned())
}

fn default_compiler(
    preferences: &Preferences<'_>,
    llvm: &mut Option<Toolchain>,
    environment: &Environment,
) -> Result<Vec<String>, String> {
    let host = Platform::host();
    let platform = preferences.platform.unwrap_or(&host);
    let triple = platform.gnu_triple();
    let gcc = match *platform == host {
        true => ["cc", "gcc", "clang"].into_iter().find_map(|it| find_program(it, environment)),
        false => find_program(format!("{triple}-gcc"), environment)
            .filter(|_| platform.version.is_none()),
    };
    // Clang brings no C library, and finds those that a GCC for the platform has.
    let has_libraries = match platform.os {
        Os::Linux if platform.version.is_some() => false,
        Os::Linux => {
            *platform == host
                || gcc.is_some()
                || Path::new("/usr/lib/gcc-cross").join(&triple).is_dir()
        }
        Os::MacOs => environment.os_str("SDKROOT").is_some_and(|sdk| Path::new(&sdk).is_dir()),
        Os::Windows => false,
    };
    if has_libraries {
        match Toolchain::find(None, environment) {
            Ok(found) => return Ok(command(Some(llvm.insert(found).clang.clone()))),
            Err(error) if preferences.thin_lto => return Err(error.to_string()),
            Err(_) => {}
        }
    }
    let zig = || Some([command(Some(find_zig(environment)?)), vec!["cc".into()]].concat());
    gcc.map(|gcc| command(Some(gcc))).or_else(zig).ok_or_else(|| {
        let other = match platform.os {
            _ if *platform == host => "Clang or GCC".to_owned(),
            Os::MacOs => "Clang with an SDK in SDKROOT".to_owned(),
            _ => format!("{triple}-gcc"),
        };
        format!("found no compiler for {platform}\nhint: install {other}, or {ZIG_HINT}; or name one in CC")
    })
}

/// The package on PyPI has only a launcher on `PATH`, if anything.
fn find_zig(environment: &Environment) -> Option<PathBuf> {
    find_program("zig", environment).or_else(|| {
        let launcher =
            find_program("python-zig", environment).and_then(|it| it.canonicalize().ok());
        let python = launcher.map(|it| it.with_file_name("python3")).filter(|it| is_executable(it));
        let printed = Command::new(python.or_else(|| find_program("python3", environment))?)
            .args(["-c", "import sys; del sys.path[0]; import ziglang; print(ziglang.__path__[0])"])
            .stdin(Stdio::null())
            .output()
            .ok()?;
        let directory = hone_base::path::from_bytes(printed.stdout.trim_ascii_end());
        Some(directory.join("zig")).filter(|zig| printed.status.success() && is_executable(zig))
    })
}

/// A value such as `ccache clang -m32`.
fn words(value: &str, environment: &Environment) -> Vec<String> {
    let split = || {
        response_file::split(value.as_bytes()).iter().map(|it| it.to_str_lossy().into()).collect()
    };
    let mut words: Vec<String> =
        if Path::new(value).is_file() { vec![value.into()] } else { split() };
    if words.first().is_some_and(|first| first == "zig") {
        words[0] = command(find_zig(environment)).pop().unwrap_or_else(|| "zig".into());
    }
    words
}

fn command(program: Option<PathBuf>) -> Vec<String> {
    program.iter().map(|it| it.to_string_lossy().into_owned()).collect()
}

fn driver_index(command: &[String]) -> usize {
    let is_launcher = |word: &&String| LAUNCHERS.iter().any(|it| Path::new(word).ends_with(it));
    command.iter().take_while(is_launcher).count()
}

/// Where `zig` stands in `zig cc`, or `ziglang` in `python3 -m ziglang cc`.
fn zig_index(command: &[String]) -> Option<usize> {
    let is_zig = |word: &str| word.rsplit('/').next().is_some_and(|name| name.contains("zig"));
    command.windows(2).position(|pair| is_zig(&pair[0]) && ["cc", "c++"].contains(&&*pair[1]))
}

/// The C++ compiler that goes with a C compiler, or the other way round.
fn sibling(compiler: &[String], wants_cxx: bool) -> Vec<String> {
    let mut words = compiler.to_vec();
    let index = zig_index(compiler).map_or(driver_index(compiler), |zig| zig + 1);
    if let Some(word) = words.get_mut(index) {
        let start = word.rfind('/').map_or(0, |slash| slash + 1);
        let pairs = [("clang", "clang++"), ("gcc", "g++"), ("cc", "c++")];
        let mut pairs =
            pairs.into_iter().map(|(c, cxx)| if wants_cxx { (c, cxx) } else { (cxx, c) });
        if let Some((at, old, new)) =
            pairs.find_map(|(old, new)| Some((word[start..].rfind(old)?, old, new)))
            && !(wants_cxx && word[start..].contains("++"))
        {
            word.replace_range(start + at..start + at + old.len(), new);
        }
    }
    words
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_c_compiler_has_its_cxx_compiler() {
        for (c, cxx) in [
            ("ccache /opt/gcc/bin/clang-22 -m32", "ccache /opt/gcc/bin/clang++-22 -m32"),
            ("aarch64-linux-gnu-gcc-12", "aarch64-linux-gnu-g++-12"),
            ("python3 -m ziglang cc", "python3 -m ziglang c++"),
            ("cc", "c++"),
        ] {
            assert_eq!(
                sibling(&words(c, &Environment::default()), true),
                words(cxx, &Environment::default())
            );
            assert_eq!(
                sibling(&words(cxx, &Environment::default()), false),
                words(c, &Environment::default())
            );
        }
    }
}
