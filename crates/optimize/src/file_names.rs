//! How a profile knows the source of a static function. It has to be the same in any checkout.

use hone_base::path;
use hone_cc::Invocation;
use std::collections::HashMap;
use std::path::{Path, PathBuf};

pub(crate) const BARE: &str = "-static-func-full-module-prefix=false";
/// The number of directories to strip is appended to this option.
pub(crate) const STRIPPED: &str = "-static-func-strip-dirname-prefix=";

#[derive(Clone, Copy)]
pub(crate) enum FileNames {
    /// As portable commands spell it.
    Portable,
    /// From the top of the checkout, or of the build directory if it is generated.
    FromTop,
    /// Without its directory, so files of one name may share counts.
    Bare,
}

impl FileNames {
    pub fn for_new_profile(is_portable: bool) -> Self {
        if is_portable { Self::Portable } else { Self::FromTop }
    }

    /// The option that makes LLVM name sources in this way.
    pub fn option(self) -> Option<&'static str> {
        match self {
            Self::Portable => None,
            Self::FromTop => Some(STRIPPED),
            Self::Bare => Some(BARE),
        }
    }
}

/// How many leading directories to strip from a source's path to make it relative to the checkout
/// or to the build directory, which must be the current directory.
pub(crate) struct Depths {
    tops: Vec<PathBuf>,
    by_directory: HashMap<Vec<u8>, usize>,
}

impl Depths {
    pub fn here() -> Self {
        Self::in_build(".".as_ref())
    }

    /// For a command that may run below the top of `build`.
    pub fn in_build(build: &Path) -> Self {
        let tops = [build.into(), hone_project::checkout_of(build)];
        Self {
            tops: tops.iter().filter_map(|it| it.canonicalize().ok()).collect(),
            by_directory: HashMap::new(),
        }
    }

    pub fn of(&mut self, compile: &Invocation<'_>) -> usize {
        let Some(directory) = compile.sources().last().and_then(|it| path::split(it).0) else {
            return 0;
        };
        let is_top = |it: &&Path| it.canonicalize().is_ok_and(|real| self.tops.contains(&real));
        let find = || {
            let top = path::from_bytes(directory).ancestors().find(is_top);
            top.map_or(0, |it| 1 + path::to_bytes(it).iter().filter(|&&byte| byte == b'/').count())
        };
        let depth = self.by_directory.get(directory).copied().unwrap_or_else(find);
        *self.by_directory.entry(directory.to_vec()).or_insert(depth)
    }
}
