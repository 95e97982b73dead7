//! The files that a traced command writes, or is meant to. They are its result, and never its inputs.

use crate::{ActionFiles, FactReader, Reading, Task};
use bstr::ByteSlice;
use foldhash::HashMap;
use hone_base::{Digest, TraceScope, path};
use hone_graph::{CachePolicy, Fact, Query, QueryKind};
use hone_os::{AccessKind, umask};
use hone_remote::DeferredOutput;
use hone_store::{Content, Mode, Output};
use std::fs::{self, File, Metadata};
use std::io;
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::MetadataExt;

#[derive(Clone, Copy, PartialEq)]
enum Role {
    Output,
    /// Known beforehand, and need not be written.
    Optional,
    Undeclared,
}

struct OwnFile {
    spelling: Vec<u8>,
    /// Absolute, and with no link before its last component.
    real: Vec<u8>,
    role: Role,
    /// The first change, and whether the file was there before it.
    first: Option<(AccessKind, bool)>,
    was_replaced: bool,
    read_old_content: bool,
    /// It holds the new content of another file for a moment.
    is_draft: bool,
    /// The command has written its new content to a draft.
    is_drafted: bool,
}

pub struct OwnFiles<'a> {
    policy: &'a CachePolicy,
    directory: &'a [u8],
    files: Vec<OwnFile>,
    /// By last component, which is all that two spellings of a file are sure to share.
    by_name: HashMap<Vec<u8>, Vec<usize>>,
    pub uncacheable: Option<String>,
}

impl<'a> OwnFiles<'a> {
    pub fn new(task: &'a Task, directory: &'a [u8]) -> Self {
        let files = &task.files;
        let mut own = Self {
            policy: task.policy(),
            directory,
            files: Vec::new(),
            by_name: HashMap::default(),
            uncacheable: None,
        };
        let role = if task.is_stage { Role::Optional } else { Role::Output };
        let others = [&files.depfile, &files.response_file].map(|file| (file, Role::Optional));
        for (file, role) in files.outputs.iter().map(|file| (file, role)).chain(others) {
            if !file.is_empty() && own.find(file).is_none() {
                own.add(file, role);
            }
        }
        own
    }

    pub fn has(&self, file: &[u8]) -> bool {
        self.find(file).is_some()
    }

    /// Those that are regular files now.
    pub fn files(&self) -> impl Iterator<Item = &[u8]> {
        self.files.iter().map(|it| &it.real[..]).filter(|it| path::from_bytes(it).is_file())
    }

    /// Returns whether the file is one of these.
    pub fn on_read(&mut self, file: &[u8], opens: bool) -> bool {
        let Some(index) = self.find(file) else { return false };
        let own = &mut self.files[index];
        own.read_old_content |= opens && own.first.is_none() && path::from_bytes(file).is_file();
        true
    }

    /// The command is about to write the new content of `file` to `draft`.
    pub fn on_draft(&mut self, draft: &[u8], file: &[u8]) {
        let [draft, file] =
            [draft, file].map(|it| self.find(it).unwrap_or_else(|| self.add(it, Role::Undeclared)));
        self.files[draft].is_draft = true;
        self.files[file].is_drafted = true;
    }

    /// The declared spelling of `file`, if it is an output that the command has written.
    pub fn written_output(&self, file: &[u8]) -> Option<&[u8]> {
        let own = &self.files[self.find(file)?];
        (own.role == Role::Output && own.first.is_some()).then_some(&own.spelling)
    }

    pub fn on_write(&mut self, file: &[u8], change: AccessKind) {
        let index = self.find(file).unwrap_or_else(|| self.add(file, Role::Undeclared));
        let own = &mut self.files[index];
        own.was_replaced |= change == AccessKind::Replace;
        if own.first.is_some() {
            return;
        }
        let before = path::from_bytes(file).symlink_metadata().ok();
        own.first = Some((change, before.is_some()));
        let is_blank = before.as_ref().is_none_or(|metadata| metadata.len() == 0);
        let updates = self.policy.updates_outputs;
        let builds_on_it = match change {
            // This is how CMake's `touch` makes a stamp. `examine` sees that it stays empty.
            AccessKind::Append if own.role == Role::Output => before.is_some(),
            AccessKind::Append => true,
            AccessKind::Edit if own.role == Role::Undeclared => before.is_some(),
            AccessKind::Edit => updates && !is_blank,
            // lld holds the old program open while it removes it.
            AccessKind::Remove => before.is_some_and(|metadata| metadata.is_dir()),
            _ => updates && own.read_old_content,
        };
        if builds_on_it {
            self.object_to_update(file);
        }
    }

    /// Removes what the command has made. Returns whether a second run will find all as the first did.
    pub fn undo(&self) -> bool {
        let can_repeat = |own: &OwnFile| match own.first {
            None => true,
            // Other commands may write to it too.
            Some((AccessKind::Append, _)) if own.role == Role::Undeclared => false,
            Some((_, false) | (AccessKind::MakeDirectory, _)) => true,
            Some((AccessKind::Create | AccessKind::Replace, true)) => !own.read_old_content,
            Some((AccessKind::Remove, true)) => own.role != Role::Undeclared,
            Some(_) => false,
        };
        let made = self.files.iter().rev().filter(|own| matches!(own.first, Some((_, false))));
        for own in made.filter(|own| can_repeat(own)) {
            let file = path::from_bytes(&own.real);
            let _ = fs::remove_file(file).or_else(|_| fs::remove_dir(file));
        }
        self.files.iter().all(can_repeat)
    }

    pub fn object_to_update(&mut self, file: &[u8]) {
        self.object(format!("it changes {} in place", file.as_bstr()));
    }

    /// What the command has left, and whether any of it holds one of `needles`.
    pub fn collect(&mut self, needles: &[&[u8]]) -> (Vec<Output>, bool) {
        let (mut outputs, mut holds_needle) = (Vec::new(), false);
        for own in &self.files {
            match self.examine(own, needles, &mut holds_needle) {
                Ok(output) => outputs.extend(output),
                Err(reason) => drop(self.uncacheable.get_or_insert(reason)),
            }
        }
        (outputs, holds_needle)
    }

    fn examine(
        &self,
        own: &OwnFile,
        needles: &[&[u8]],
        holds_needle: &mut bool,
    ) -> Result<Option<Output>, String> {
        let (file, name) = (path::from_bytes(&own.real), own.spelling.as_bstr());
        let metadata = file.symlink_metadata().ok();
        // A generator may leave alone an output that it has found to be right.
        let is_approved = own.read_old_content && !self.policy.updates_outputs;
        let is_made = metadata.is_some()
            && (own.first.is_some()
                || (is_approved && (own.role == Role::Output || own.is_drafted)));
        let spelling = match own.first {
            _ if own.role == Role::Output && !is_made => {
                return Err(format!("it does not write {name}"));
            }
            _ if own.is_draft && metadata.is_none() => return Ok(None),
            Some((AccessKind::Append, _)) if metadata.as_ref().is_some_and(|it| it.len() > 0) => {
                return Err(format!("it changes {name} in place"));
            }
            // If the file existed in a later run, the command would keep its old content.
            Some((AccessKind::Edit, _)) if is_made && own.role == Role::Undeclared => {
                return Err(format!("it changes {name} in place"));
            }
            _ if is_made => self.spelling_of(own),
            Some((AccessKind::Remove, true)) => self.spelling_of(own),
            Some((AccessKind::Remove, false)) if let spelling @ Some(_) = self.spelling_of(own) => {
                spelling
            }
            // A temporary file.
            _ => return Ok(None),
        };
        let spelling =
            spelling.ok_or_else(|| format!("it changes {name}, outside the build directory"))?;
        let unreadable = |error: io::Error| format!("{name} cannot be read: {error}");
        let content = match metadata {
            None => Content::Removed,
            Some(metadata)
                if self.policy.scope == TraceScope::All && has_special_mode(&metadata) =>
            {
                return Err(format!("it gives {name} a mode that the store does not keep"));
            }
            Some(metadata) if metadata.is_file() => {
                let (digest, found) = digest_and_search(file, needles).map_err(unreadable)?;
                *holds_needle |= found;
                Content::File(digest, Mode::of(&metadata))
            }
            Some(_) if let Some(DeferredOutput(blob)) = DeferredOutput::at(file) => {
                Content::File(blob.digest, Mode::Plain)
            }
            Some(metadata) if metadata.is_symlink() && own.was_replaced => {
                let target = fs::read_link(file).map_err(unreadable)?.into_os_string().into_vec();
                *holds_needle |= needles.iter().any(|needle| holds(&target, needle));
                Content::Link(target)
            }
            Some(metadata) if metadata.is_dir() && !own.was_replaced => Content::Directory,
            Some(_) => return Err(format!("what it does to {name} cannot be replayed")),
        };
        Ok(Some(Output::new(spelling, content)))
    }

    /// How any build directory would name the file. `None` if it is outside this one.
    fn spelling_of(&self, own: &OwnFile) -> Option<Vec<u8>> {
        if own.role != Role::Undeclared {
            return Some(own.spelling.clone());
        }
        let real = path::within(&own.real, self.directory)?;
        let given = path::within(&own.spelling, self.directory).unwrap_or(&own.spelling);
        Some(if is_plainly_inside(given) { given } else { real }.to_vec())
    }

    fn object(&mut self, reason: String) {
        self.uncacheable.get_or_insert(reason);
    }

    fn find(&self, file: &[u8]) -> Option<usize> {
        let mut namesakes = self.by_name.get(path::split(file).1)?.iter().copied();
        namesakes.clone().find(|&index| self.files[index].spelling == file).or_else(|| {
            let real = self.real(file);
            namesakes.find(|&index| self.files[index].real == real)
        })
    }

    fn add(&mut self, file: &[u8], role: Role) -> usize {
        self.by_name.entry(path::split(file).1.to_vec()).or_default().push(self.files.len());
        self.files.push(OwnFile {
            spelling: file.to_vec(),
            real: self.real(file),
            role,
            first: None,
            was_replaced: false,
            read_old_content: false,
            is_draft: false,
            is_drafted: false,
        });
        self.files.len() - 1
    }

    fn real(&self, file: &[u8]) -> Vec<u8> {
        let (parent, name) = path::split(file);
        let here = path::from_bytes(self.directory);
        let parent = match parent.map(path::from_bytes) {
            Some(parent) => parent.canonicalize().unwrap_or_else(|_| here.join(parent)),
            None => here.to_owned(),
        };
        path::canonical(path::to_bytes(&parent.join(path::from_bytes(name))))
    }
}

fn has_special_mode(metadata: &Metadata) -> bool {
    match metadata.is_dir() {
        // A directory inherits its set-group bit.
        true => metadata.mode() & 0o5777 != 0o777 & !umask(),
        false => metadata.mode() & 0o7000 != 0,
    }
}

pub fn is_plainly_inside(file: &[u8]) -> bool {
    !file.starts_with(b"/") && file.split_str("/").all(|part| part != b"..")
}

/// The facts that hold for as long as the outputs are as they were made. Of one that is neither
/// declared nor in a declared directory only its presence counts, since two commands may write one
/// file, such as a map, in turn.
pub fn facts_of(
    reader: &FactReader,
    files: &ActionFiles,
    outputs: &[Output],
) -> io::Result<Vec<Fact>> {
    let mut facts = Vec::new();
    for Output { path: name, content, .. } in
        outputs.iter().filter(|output| output.path != files.depfile)
    {
        let is_declared = files.outputs.iter().any(|it| path::within(name, it).is_some());
        let read = |kind| (kind, reader.read(kind, name));
        let (kind, reading): (_, Reading) = match *content {
            Content::Removed => continue,
            Content::File(..) if DeferredOutput::at(path::from_bytes(name)).is_some() => {
                read(QueryKind::Content)
            }
            Content::File(digest, _) => {
                let reading = reader.vouch(&fs::metadata(path::from_bytes(name))?, digest);
                if is_declared { (QueryKind::Content, reading) } else { read(QueryKind::Presence) }
            }
            Content::Link(_) if is_declared => read(QueryKind::Link),
            _ => read(QueryKind::Presence),
        };
        facts.push(reading.to_fact(Query::new(kind, name)));
    }
    Ok(facts)
}

/// A path as short as `/src` is a part of many others, and counts only where one starts with it.
pub fn holds(text: &[u8], needle: &[u8]) -> bool {
    let is_short = !needle[1..].contains(&b'/');
    memchr::memmem::find_iter(text, needle)
        .any(|start| !is_short || start == 0 || !text[start - 1].is_ascii_alphanumeric())
}

fn digest_and_search(file: &std::path::Path, needles: &[&[u8]]) -> io::Result<(Digest, bool)> {
    let overlap = needles.iter().map(|needle| needle.len()).max().unwrap_or(0);
    let (mut seam, mut found) = (Vec::new(), false);
    let digest = Digest::of_stream(&mut File::open(file)?, |part| {
        seam.extend(&part[..overlap.min(part.len())]);
        found = found || needles.iter().any(|needle| holds(&seam, needle) || holds(part, needle));
        seam = part[part.len().saturating_sub(overlap)..].to_vec();
        Ok(())
    })?;
    Ok((digest, found))
}
