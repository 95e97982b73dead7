//! The system that a program is built for, as a target triple names it.

use std::fmt;

const ARCHITECTURES: &str =
    "x86_64 aarch64 i386 i686 arm armv7 riscv64 powerpc64le s390x loongarch64";
const VENDORS: &str = "unknown pc apple w64 redhat suse alpine conda";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Os {
    Linux,
    MacOs,
    Windows,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Platform {
    pub arch: String,
    pub os: Os,
    /// `gnu`, `musl`, `gnueabihf` and the like; `none` for macOS.
    pub abi: String,
    /// The oldest glibc or macOS to run on.
    pub version: Option<String>,
}

impl Os {
    pub fn name(self) -> &'static str {
        match self {
            Self::Linux => "linux",
            Self::MacOs => "macos",
            Self::Windows => "windows",
        }
    }
}

impl Platform {
    pub fn host() -> Self {
        let abi = if cfg!(target_env = "musl") { "musl" } else { "gnu" };
        Self { arch: std::env::consts::ARCH.into(), os: Os::Linux, abi: abi.into(), version: None }
    }

    /// Takes the spellings of GCC, LLVM and Zig alike.
    pub fn parse(triple: &str) -> Result<Self, String> {
        Self::read(triple).ok_or_else(|| {
            format!(
                "'{triple}' is no target that hone knows\nhint: write ARCH-OS or ARCH-OS-ABI, such as \
                 aarch64-linux-gnu, x86_64-linux-musl, aarch64-macos or x86_64-windows-gnu"
            )
        })
    }

    fn read(triple: &str) -> Option<Self> {
        let is_in = |list: &str, word: &str| list.split(' ').any(|known| known == word);
        let mut parts = triple.split('-').filter(|part| !is_in(VENDORS, part));
        let arch = match parts.next()? {
            "arm64" => "aarch64",
            "amd64" => "x86_64",
            arch => is_in(ARCHITECTURES, arch).then_some(arch)?,
        };
        let (system, abi) = (parts.next()?, parts.next());
        let (name, number) =
            system.split_at(system.find(|c: char| !c.is_alphabetic()).unwrap_or(system.len()));
        let number = Some(number.trim_start_matches('.')).filter(|it| !it.is_empty());
        let (os, abi, version) = match (name, number, abi) {
            ("linux", None, abi) => {
                let abi = abi.unwrap_or("gnu");
                let (abi, version) =
                    abi.split_once('.').map_or((abi, None), |it| (it.0, Some(it.1)));
                is_in("gnu musl gnueabi gnueabihf musleabi musleabihf", abi).then_some(())?;
                (Os::Linux, abi, version)
            }
            ("macos" | "macosx", version, None | Some("none")) => (Os::MacOs, "none", version),
            ("darwin", _, None) => (Os::MacOs, "none", None),
            ("windows", None, None | Some("gnu")) | ("mingw", Some("32"), None) => {
                (Os::Windows, "gnu", None)
            }
            _ => return None,
        };
        let is_number = |text: &str| text.split('.').all(|part| part.parse::<u16>().is_ok());
        (parts.next().is_none() && version.is_none_or(is_number)).then(|| Self {
            arch: arch.into(),
            os,
            abi: abi.into(),
            version: version.map(Into::into),
        })
    }

    /// The triple that prefixes the names of GCC's cross tools, and that Clang takes as `--target`.
    pub fn gnu_triple(&self) -> String {
        let Self { arch, abi, version, .. } = self;
        match self.os {
            Os::Linux => format!("{arch}-linux-{abi}"),
            Os::MacOs => {
                let arch = if arch == "aarch64" { "arm64" } else { arch };
                format!("{arch}-apple-macos{}", version.as_deref().unwrap_or_default())
            }
            Os::Windows => format!("{arch}-w64-mingw32"),
        }
    }

    pub fn zig_triple(&self) -> String {
        let arch = match self.arch.as_str() {
            "i386" | "i686" => "x86",
            "armv7" => "arm",
            arch => arch,
        };
        format!("{arch}{}", &self.to_string()[self.arch.len()..])
    }

    /// Whether this machine runs its programs as they are.
    pub fn runs_here(&self) -> bool {
        let host = Self::host();
        (self.os, &self.arch) == (host.os, &host.arch)
    }
}

impl fmt::Display for Platform {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}", self.arch, self.os.name())?;
        if self.os != Os::MacOs {
            write!(f, "-{}", self.abi)?;
        }
        self.version.iter().try_for_each(|version| write!(f, ".{version}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_tools_spelling_gives_one_platform() {
        for (triple, expected) in [
            ("x86_64-pc-linux-gnu", "x86_64-linux-gnu"),
            ("x86_64-redhat-linux", "x86_64-linux-gnu"),
            ("aarch64-unknown-linux-musl", "aarch64-linux-musl"),
            ("x86_64-linux-gnu.2.17", "x86_64-linux-gnu.2.17"),
            ("arm64-apple-darwin23.1.0", "aarch64-macos"),
            ("arm64-apple-macosx13.0", "aarch64-macos.13.0"),
            ("x86_64-macos.11-none", "x86_64-macos.11"),
            ("x86_64-w64-mingw32", "x86_64-windows-gnu"),
            ("aarch64-windows", "aarch64-windows-gnu"),
        ] {
            let platform = Platform::parse(triple).unwrap();
            assert_eq!(platform.to_string(), expected);
            assert_eq!(Platform::parse(expected), Ok(platform));
        }
        for triple in
            ["", "linux", "x86_64", "x86_64-plan9", "x86_64-linux-gnu.x", "arm-linux-gnu-x"]
        {
            assert!(Platform::parse(triple).unwrap_err().contains("ARCH-OS"), "{triple}");
        }
    }
}
