//! Finding a Clang, an lld and LLVM's tools that are all of one version.

use crate::search::{find_program, is_executable, resolve_compiler, search_path};
use bstr::ByteSlice;
use hone_base::{Environment, Stamp, lock};
use std::cmp::Reverse;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::Mutex;

/// The oldest release whose links hone splits into stages.
pub const OLDEST_STAGED_LLVM: u32 = 19;
/// For `GLIBC_TUNABLES`. Clang spends some percent of a short run growing its heap a page at a time,
/// and less with huge pages and more freed blocks at hand.
pub const CLANG_TUNABLES: &str =
    "glibc.malloc.hugetlb=1:glibc.malloc.top_pad=4194304:glibc.malloc.tcache_count=1000";
/// The release to suggest to somebody who has none.
const SUGGESTED_LLVM: u32 = 22;

#[derive(Debug, thiserror::Error)]
pub enum ToolchainError {
    #[error("found no Clang: CC is not set, and PATH has no clang or clang-N\n{}", advice(&["clang", "lld", "llvm"], SUGGESTED_LLVM))]
    NoClang,
    #[error("the compiler {0} was not found")]
    NotFound(String),
    #[error(
        "ThinLTO needs Clang, and {0} is another compiler\nhint: unset CC and CXX, or name a Clang in them"
    )]
    NotClang(String),
    #[error("{} is Clang {version}, but there is no {} of that version\n{}", .clang.display(), .tools.join(" or "), advice(.packages, *.version))]
    Incomplete {
        clang: PathBuf,
        version: u32,
        tools: Vec<&'static str>,
        packages: Vec<&'static str>,
    },
}

fn advice(packages: &[&str], version: u32) -> String {
    let named = |suffix: &str| {
        packages.iter().map(|package| format!("{package}{suffix}")).collect::<Vec<_>>().join(" ")
    };
    format!(
        "hint: on Debian or Ubuntu, `apt-get install {}`; elsewhere, install {}",
        named(&format!("-{version}")),
        named("")
    )
}

#[derive(Debug)]
pub struct Toolchain {
    pub version: u32,
    pub clang: PathBuf,
    pub clang_cxx: PathBuf,
    pub lld: PathBuf,
    pub archiver: PathBuf,
    pub ranlib: PathBuf,
    pub nm: Option<PathBuf>,
    pub scan_deps: Option<PathBuf>,
    /// Where Clang really is, and looks first for its linker.
    pub(crate) directory: PathBuf,
}

impl Toolchain {
    /// The toolchain of `compiler` if one is given. Otherwise that of `clang`, or of the newest
    /// `clang-N`: the first that is complete and can be staged, or else the first that is complete.
    pub fn find(
        compiler: Option<&OsStr>,
        environment: &Environment,
    ) -> Result<Self, ToolchainError> {
        if let Some(name) = compiler {
            let not_found = || ToolchainError::NotFound(name.display().to_string());
            return Self::of(&find_program(name, environment).ok_or_else(not_found)?, environment);
        }
        let mut results = Vec::new();
        for clang in
            find_program("clang", environment).into_iter().chain(versioned_clangs(environment))
        {
            match Self::of(&clang, environment) {
                Ok(toolchain) if toolchain.version >= OLDEST_STAGED_LLVM => return Ok(toolchain),
                result => results.push(result),
            }
        }
        let preference = |result: &Result<Self, ToolchainError>| match result {
            Ok(_) => (0, Reverse(0)),
            Err(ToolchainError::Incomplete { version, .. }) => (1, Reverse(*version)),
            Err(_) => (2, Reverse(0)),
        };
        results.into_iter().min_by_key(preference).unwrap_or(Err(ToolchainError::NoClang))
    }

    /// The major version of the Clang that `compiler` names.
    pub fn clang_version(compiler: &OsStr, environment: &Environment) -> Option<u32> {
        major_version(&output_of(Path::new(compiler), "--version", environment)?, "clang version ")
    }

    /// The flags that make Clang link with this lld.
    pub fn linker_flags(&self) -> Vec<String> {
        let mut flags = vec!["-fuse-ld=lld".to_owned()];
        if self.lld.parent() != Some(&self.directory) {
            flags.push(format!("--ld-path={}", self.lld.display()));
        }
        flags
    }

    /// Debian packages the sanitizers' libraries apart from Clang.
    pub fn check_sanitizer_runtimes(&self, environment: &Environment) -> Result<(), String> {
        let resources =
            output_of(&self.clang, "-print-resource-dir", environment).unwrap_or_default();
        if hone_base::path::from_bytes(resources.trim_ascii()).join("lib").is_dir() {
            return Ok(());
        }
        Err(format!(
            "{} has no sanitizer runtimes\nhint: on Debian or Ubuntu, `apt-get install libclang-rt-{}-dev`; elsewhere, install compiler-rt",
            self.clang.display(),
            self.version
        ))
    }

    fn of(clang: &Path, environment: &Environment) -> Result<Self, ToolchainError> {
        let not_clang = || ToolchainError::NotClang(clang.display().to_string());
        let version = Self::clang_version(clang.as_os_str(), environment).ok_or_else(not_clang)?;
        let real = resolve_compiler(clang.as_os_str(), environment).ok_or_else(not_clang)?;
        let directory = real.parent().ok_or_else(not_clang)?.to_owned();
        // In a directory such as /usr/bin, a neighbour without a version may be of another release.
        let find = |name: &str, marker: &str| {
            let matches = |path: &PathBuf| {
                output_of(path, "--version", environment)
                    .and_then(|text| major_version(&text, marker))
                    == Some(version)
            };
            let neighbour = Some(directory.join(name)).filter(|path| is_executable(path));
            let versioned = || find_program(format!("{name}-{version}"), environment);
            neighbour
                .filter(|path| is_private(&directory, version) || matches(path))
                .or_else(versioned)
                .or_else(|| find_program(name, environment).filter(matches))
        };
        let needed = [
            ("clang++", "clang", "clang version "),
            ("ld.lld", "lld", "LLD "),
            ("llvm-ar", "llvm", "LLVM version "),
            ("llvm-ranlib", "llvm", "LLVM version "),
        ];
        let found = needed.map(|(name, _, marker)| find(name, marker));
        // The toolchain may have been found through its C++ driver.
        let is_cxx =
            clang.file_name().is_some_and(|name| name.as_encoded_bytes().contains_str("++"));
        let c_driver = if is_cxx { find("clang", "clang version ") } else { None };
        let clang = c_driver.unwrap_or_else(|| clang.to_owned());
        let [Some(clang_cxx), Some(lld), Some(archiver), Some(ranlib)] = found else {
            let missing = needed.into_iter().zip(&found).filter(|(_, found)| found.is_none());
            let (tools, mut packages): (_, Vec<_>) =
                missing.map(|((name, package, _), _)| (name, package)).unzip();
            packages.dedup();
            return Err(ToolchainError::Incomplete { clang, version, tools, packages });
        };
        let (nm, scan_deps) =
            (find("llvm-nm", "LLVM version "), find("clang-scan-deps", "LLVM version "));
        Ok(Self { version, clang, clang_cxx, lld, archiver, ranlib, nm, scan_deps, directory })
    }
}

/// The number after `marker` in what a tool says of itself.
pub fn major_version(text: &[u8], marker: &str) -> Option<u32> {
    text.split_once_str(marker)?.1.split_str(".").next()?.to_str().ok()?.parse().ok()
}

/// Whether the directory is that of one release, such as Debian's `/usr/lib/llvm-22/bin`.
fn is_private(directory: &Path, version: u32) -> bool {
    directory.ends_with(format!("llvm-{version}/bin"))
}

/// Newest first.
pub fn versioned_clangs(environment: &Environment) -> impl Iterator<Item = PathBuf> {
    let entries =
        search_path(environment).into_iter().flat_map(|it| it.read_dir()).flatten().flatten();
    let mut versions: Vec<u32> = entries
        .filter_map(|entry| entry.file_name().to_str()?.strip_prefix("clang-")?.parse().ok())
        .collect();
    versions.sort_by_key(|&version| Reverse(version));
    versions.dedup();
    versions.into_iter().filter_map(|version| find_program(format!("clang-{version}"), environment))
}

/// Starting Clang takes as long as evaluating a large project, so each question is put once.
pub(crate) fn output_of(
    program: &Path,
    argument: &'static str,
    environment: &Environment,
) -> Option<Vec<u8>> {
    type Answers = Vec<((PathBuf, Stamp, &'static str), Vec<u8>)>;
    static KNOWN: Mutex<Answers> = Mutex::new(Vec::new());
    let file = find_program(program, environment)?;
    let question = (file.clone(), Stamp::of(&file).ok()?, argument);
    let mut known = lock(&KNOWN);
    if let Some((_, answer)) = known.iter().find(|it| it.0 == question) {
        return Some(answer.clone());
    }
    let answer = Command::new(program).arg(argument).stdin(Stdio::null()).output().ok()?.stdout;
    known.push((question, answer.clone()));
    Some(answer)
}
