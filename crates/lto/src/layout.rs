//! Where a staged link keeps its files.

use hone_base::{Digest, path};
use std::path::{Path, PathBuf};

/// How much of each end of a long name is kept.
const NAME_END: usize = 60;

#[derive(Clone)]
pub struct Layout {
    /// Unpacked inputs, which all links of a build directory share.
    pub modules: PathBuf,
    link: PathBuf,
}

impl Layout {
    pub fn new(root: &Path, output: &[u8]) -> Self {
        let name = file_name(path::split(output).1, output);
        Self { modules: root.join(MODULES), link: root.join(name) }
    }

    /// For one of the architectures of a universal output.
    pub fn within(&self, directory: &str) -> Self {
        Self { modules: self.modules.clone(), link: self.link.join(directory) }
    }

    pub fn file(&self, name: &str) -> PathBuf {
        self.link.join(name)
    }

    /// Where the thin link writes what belongs to `module`, given the ending that it adds.
    pub fn index_file(&self, module: &Path, ending: &str) -> PathBuf {
        let inner = module.strip_prefix(&self.modules).unwrap_or(module);
        let mut file = self.link.join(INDEX).join(inner).into_os_string();
        file.push(ending);
        file.into()
    }

    /// A file in `directory` with the name of `module` and another extension.
    pub fn named_after(&self, directory: &str, module: &Path, extension: &str) -> PathBuf {
        let name = module.file_name().unwrap_or_default();
        self.link.join(directory).join(name).with_extension(extension)
    }
}

/// A name that is unique to `identity` and needs no quoting anywhere. Such names sort as their
/// hints do, because LLVM imports from modules in the order of their paths.
pub fn file_name(hint: &[u8], identity: &[u8]) -> String {
    let plain = |&byte: &u8| match byte {
        b'/' => '.',
        b'(' | b')' => '+',
        _ if byte.is_ascii_alphanumeric() || b"._-+".contains(&byte) => char::from(byte),
        _ => '_',
    };
    let (start, rest) = hint.split_at(hint.len().min(NAME_END));
    let end = &rest[rest.len().saturating_sub(NAME_END)..];
    let hint: String = start.iter().chain(end).map(plain).collect();
    // A leading dot would hide the file, and a plus sign sorts as early.
    let hint = hint.strip_prefix('.').map_or_else(|| hint.clone(), |rest| format!("+{rest}"));
    format!("{hint}-{}", Digest::of(identity).short())
}

pub const MODULES: &str = "modules";
pub const DRIVER_OUTPUT: &str = "driver.txt";
pub const LIBRARIES: &str = "clang-libraries.txt";
pub const INDEX_ARGUMENTS: &str = "index.rsp";
pub const INDEX_TRACE: &str = "index-loaded.txt";
pub const INDEX_ERRORS: &str = "index-errors.txt";
pub const INDEX_MODULES: &str = "index-modules.txt";
pub const PLAN: &str = "plan.txt";
pub const MARKS: &str = "marks";
pub const MERGE_COMMANDS: &str = "merge.sh";
pub const BACKEND_COMMANDS: &str = "codegen.sh";
pub const LINK_ARGUMENTS: &str = "link.rsp";
pub const LINK_ERRORS: &str = "link-errors.txt";
/// The ids of the shared files that the link uses.
pub const USED: &str = "used.txt";
pub const REPLAY: &str = "replay.sh";
/// The shards.
pub const INDEX: &str = "index";
/// What the backends leave.
pub const NATIVE: &str = "native";
/// Copies of the backends' objects with their real checksums and names restored.
pub const FINISHED: &str = "finished";
pub const MERGED: &str = "merged";
pub const GATHERED: &str = "gathered";
