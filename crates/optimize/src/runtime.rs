//! The system's libraries that a variant links in other ways than the project does. No profile
//! reaches the time that is spent in them.

use crate::Built;
use crate::delivery::binaries_of;
use crate::elf::Binary;
use crate::tools::output;
use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use std::path::Path;
use std::process::Command;

/// In the order of preference.
const ALLOCATORS: [&str; 3] = ["mimalloc", "jemalloc", "tcmalloc_minimal"];

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Runtime {
    /// The name of a shared library that replaces `malloc`.
    pub allocator: Option<String>,
    pub static_cxx: bool,
}

impl Runtime {
    pub fn is_the_projects(&self) -> bool {
        *self == Self::default()
    }

    /// For the link of the program.
    pub fn flags(&self) -> Vec<String> {
        let allocator =
            self.allocator.iter().flat_map(|it| ["-Wl,--no-as-needed".into(), format!("-l{it}")]);
        allocator.chain(self.static_cxx.then(|| "-static-libstdc++".into())).collect()
    }
}

/// The allocator to try, which is one that the program's compiler can link.
pub(crate) fn allocator_for(built: &Built) -> Result<&'static str> {
    let needed = Binary::read(&built.program())?.needed();
    ensure!(
        needed.iter().any(|it| it.starts_with("libc.so")),
        "the program does not load the C library"
    );
    ensure!(
        !needed.iter().any(|it| it.contains("malloc")),
        "the program has an allocator of its own"
    );
    let driver = built.layout.driver.as_ref().context("no compiler links the program")?;
    let is_installed = |name: &&str| {
        let found = output(Command::new(driver).arg(format!("-print-file-name=lib{name}.so")));
        found.is_ok_and(|it| Path::new(it.trim_end()).is_absolute())
    };
    ALLOCATORS.into_iter().find(is_installed).context(
        "no other allocator is installed; on Debian or Ubuntu, `apt-get install libmimalloc-dev`",
    )
}

pub(crate) fn check_static_cxx(built: &Built) -> Result<()> {
    let needed = Binary::read(&built.program())?.needed();
    ensure!(needed.iter().any(|it| is_cxx_library(it)), "the program does not load a C++ library");
    ensure!(
        binaries_of(built)?.len() == 1,
        "the project's shared libraries would go on using another copy of the C++ library"
    );
    Ok(())
}

pub(crate) fn is_cxx_library(name: &str) -> bool {
    ["libstdc++.so", "libc++.so", "libc++abi.so"].iter().any(|it| name.starts_with(it))
}
