//! The modes in which code is compiled.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Mode {
    #[default]
    Debug,
    Release,
    ReleaseDebug,
    Small,
}

/// For each mode: its name, CMake's and Meson's names for it, and its flags.
const TABLE: [([&str; 3], &[&str]); 4] = [
    (["debug", "Debug", "debug"], &["-O0", "-g"]),
    (["release", "Release", "release"], &["-O3", "-DNDEBUG"]),
    (["release-debug", "RelWithDebInfo", "debugoptimized"], &["-O2", "-g", "-DNDEBUG"]),
    (["small", "MinSizeRel", "minsize"], &["-Os", "-DNDEBUG"]),
];

impl Mode {
    pub const ALL: [Self; 4] = [Self::Debug, Self::Release, Self::ReleaseDebug, Self::Small];

    /// By any of its names, in any case.
    pub fn named(name: &str) -> Option<Self> {
        Self::ALL
            .into_iter()
            .find(|&it| TABLE[it as usize].0.iter().any(|it| it.eq_ignore_ascii_case(name)))
    }

    pub fn name(self) -> &'static str {
        TABLE[self as usize].0[0]
    }

    pub fn cmake_name(self) -> &'static str {
        TABLE[self as usize].0[1]
    }

    pub fn meson_name(self) -> &'static str {
        TABLE[self as usize].0[2]
    }

    pub fn flags(self) -> &'static [&'static str] {
        TABLE[self as usize].1
    }
}
