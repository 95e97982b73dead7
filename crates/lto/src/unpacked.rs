//! The inputs of a link after unpacking, and the objects in them.

use crate::archive::Index;
use crate::linker_line::{Arguments, Position};
use crate::modules::Module;
use crate::native::{Native, Source};
use crate::placeholders::Placeholders;
use bstr::BString;
use hone_base::path;
use hone_cc::word_list::starts_with_any;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// An object that the link may load: a file, or a member of an archive.
pub struct LinkObject {
    /// As lld would name it, and unique in the link.
    pub name: BString,
    pub code: Code,
    /// The file name of its archive, and its own name there.
    pub member: Option<(Vec<u8>, Vec<u8>)>,
    /// Its archive was loaded by `-load_hidden`, or is named by `--exclude-libs`.
    pub is_hidden: bool,
    pub merge: Merge,
}

pub enum Code {
    Bitcode(Arc<Module>),
    Native(Source),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Merge {
    Standalone,
    /// The object holds the merged module of its group.
    Root,
    /// The object was merged into the root at this index.
    Absorbed(usize),
}

impl LinkObject {
    pub fn module(&self) -> Option<&Arc<Module>> {
        if let Code::Bitcode(module) = &self.code { Some(module) } else { None }
    }

    pub fn native(&self) -> Option<Native> {
        let Code::Native(source) = &self.code else { return None };
        Some(Native { source: source.clone(), member: self.member.clone() })
    }

    /// `None` for an object inside an archive or a universal file.
    pub fn file(&self) -> Option<&Path> {
        match &self.code {
            Code::Bitcode(module) => Some(&module.file),
            Code::Native(Source::File(file)) => Some(file),
            Code::Native(Source::Inside(..)) => None,
        }
    }
}

/// One of the link's inputs.
#[derive(Clone)]
pub struct Entry {
    pub file: PathBuf,
    pub position: Position,
    pub arguments: Arguments,
    pub content: Content,
    pub objects: Range<usize>,
}

#[derive(Clone)]
pub enum Content {
    Object,
    SharedLibrary,
    /// All its members are native and have distinct names, so it is linked without unpacking.
    NativeArchive,
    /// Each member has been written to a file of its own.
    UnpackedArchive(Option<Arc<Index>>),
}

impl Entry {
    /// Whether only what is needed is loaded from it.
    pub fn is_lazy(&self) -> bool {
        match self.content {
            Content::Object => self.position.lazy,
            _ => !self.position.whole_archive,
        }
    }

    /// The compiler's own files that close `.init` and the tables of constructors and frames.
    pub fn ends_the_link(&self) -> bool {
        self.is_called("crtend crtn. clang_rt.crtend")
    }

    pub fn starts_the_link(&self) -> bool {
        self.is_called("crt1. Scrt1. rcrt1. gcrt1. crti. crtbegin clang_rt.crtbegin")
    }

    fn is_called(&self, starts: &str) -> bool {
        let name = path::split(path::to_bytes(&self.file)).1;
        matches!(self.content, Content::Object) && starts_with_any(name, starts)
    }
}

#[derive(Default)]
pub struct Unpacked {
    pub entries: Vec<Entry>,
    pub objects: Vec<LinkObject>,
    pub placeholders: Placeholders,
    /// The link's original inputs.
    pub read: Vec<PathBuf>,
}

pub fn member_name(archive: &[u8], member: &[u8]) -> Vec<u8> {
    [archive, b"(", member, b")"].concat()
}
