//! Where a staged link keeps its files.

use hone_graph::{Digest, path};
use std::path::{Path, PathBuf};

#[derive(Clone)]
pub struct Layout {
    /// Unpacked inputs, which all links of a build directory share. A module has one path
    /// everywhere, because a backend silently emits nothing for a module spelled in another way.
    pub modules: PathBuf,
    link: PathBuf,
}

impl Layout {
    pub fn new(root: &Path, output: &[u8]) -> Self {
        Self { modules: root.join("modules"), link: root.join(file_name(output, output)) }
    }

    pub fn file(&self, name: &str) -> PathBuf {
        self.link.join(name)
    }

    /// Where the thin link writes what belongs to `module`, given the ending that it adds.
    pub fn index_file(&self, module: &Path, ending: &str) -> PathBuf {
        self.beside("index", module, ending)
    }

    pub fn native_file(&self, module: &Path, ending: &str) -> PathBuf {
        self.beside("native", module, ending)
    }

    fn beside(&self, directory: &str, module: &Path, ending: &str) -> PathBuf {
        let mut path = self
            .link
            .join(directory)
            .join(module.strip_prefix(&self.modules).unwrap_or(module))
            .into_os_string();
        path.push(ending);
        path.into()
    }
}

/// A name that is unique to `identity`, that a person can recognise by the last component of
/// `hint`, and that needs no quoting anywhere.
pub fn file_name(identity: &[u8], hint: &[u8]) -> String {
    let plain = |&byte: &u8| {
        if byte.is_ascii_alphanumeric() || b"._-+".contains(&byte) { char::from(byte) } else { '_' }
    };
    let hint: String = path::split(hint).1.iter().take(80).map(plain).collect();
    format!("{}-{hint}", Digest::of(identity).short())
}

pub const DRIVER_OUTPUT: &str = "driver.txt";
pub const LIBRARIES: &str = "clang-libraries.txt";
pub const INDEX_ARGUMENTS: &str = "index.rsp";
pub const INDEX_TRACE: &str = "index-loaded.txt";
pub const INDEX_ERRORS: &str = "index-errors.txt";
pub const INDEX_MODULES: &str = "index-modules.txt";
pub const REGULAR_OBJECT: &str = "regular-lto.o";
pub const PLAN: &str = "plan.txt";
pub const LINK_ARGUMENTS: &str = "link.rsp";
pub const GATHERED: &str = "gathered";
