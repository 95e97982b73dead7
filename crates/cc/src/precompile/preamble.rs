//! The leading directives of a source that is being edited, precompiled by Clang.
//!
//! A clean build has no preamble, and must give the same bytes. So a preamble is used only after one
//! compile with it has given the very object of a compile without it. With debug information none does,
//! since Clang describes no using-declaration that it has not parsed.

use super::parts::{Parts, Precompiled, Request};
use super::search::{Header, read_as};
use super::walk::Leading;
use bstr::ByteSlice;
use hone_base::{Digest, Stamp, path, publish, publish_if_changed};
use hone_graph::{Host, PartRole};
use std::sync::atomic::Ordering;

/// More sources than this have changed by a merge or a checkout, and are unlikely to change again soon.
const MAX_EDITED: usize = 4;
/// Fewer tokens of the project's code are parsed about as fast as they are loaded.
const MIN_TOKENS: usize = 2000;

pub struct Preamble {
    text: Vec<u8>,
    /// How many bytes of the source it stands for.
    len: usize,
    /// Present once it has been made, if it has yet to be verified.
    untried: Option<Precompiled>,
}

impl Preamble {
    pub fn of(parts: &Parts<'_>, source: &Header, leading: &[Leading]) -> Option<Self> {
        let date = |file: &[u8]| Stamp::of(path::from_bytes(file)).ok().map(|it| it.modified);
        (parts.library.is_clang
            && !parts.compile.has_debug_info()
            && parts.compile.has_full_paths())
        .then_some(())?;
        // A compile that fails removes the object, so an edit also leaves a mark.
        let mark = parts.workspace.file(Digest::of(&parts.compile.object), "edited");
        (date(&source.path)? > date(&parts.compile.object).or_else(|| date(&mark))?)
            .then_some(())?;
        let last = leading
            .iter()
            .rposition(|it| it.is_at_rest)
            .filter(|&it| leading[it].tokens >= MIN_TOKENS)?;
        let (whole, mut text, mut start) = (read_as(&source.path, source.digest)?, Vec::new(), 0);
        for include in &leading[..=last] {
            let lines = &whole[std::mem::replace(&mut start, include.end)..include.end];
            match include.header.as_ref().filter(|it| it.is_beside) {
                Some(header) => {
                    let (before, after) =
                        lines.rsplit_once_str(&[b"\"", &include.name[..], b"\""].concat())?;
                    text.extend([before, b"\"", &header.path, b"\"", after].concat());
                }
                None => text.extend_from_slice(lines),
            }
        }
        (parts.workspace.edited.fetch_add(1, Ordering::Relaxed) < MAX_EDITED).then_some(())?;
        publish_if_changed(path::from_bytes(&mark), b"").ok()?;
        Some(Self { text, len: start, untried: None })
    }

    /// The line that uses the preamble, if that has been verified.
    pub fn prepare(
        &mut self,
        parts: &Parts<'_>,
        host: &mut dyn Host,
        base: Option<&Precompiled>,
    ) -> Option<Vec<u8>> {
        let description =
            format!("the preamble of {}", path::split(&parts.compile.source).1.as_bstr());
        let request = Request {
            description,
            text: self.text.clone(),
            role: PartRole::Own,
            is_projects: true,
            base,
        };
        let made = parts.precompile(host, request).ok()?;
        let recorded = std::fs::read(path::from_bytes(&verdict_file(&made))).unwrap_or_default();
        if recorded == verdict(&made, true) {
            return Some(parts.line(&|_| true, Some(&made), &[b"-Xclang", &self.flag()]));
        }
        self.untried = (recorded != verdict(&made, false)).then_some(made);
        None
    }

    /// Call it when the object has been made without the preamble.
    pub fn verify(&self, parts: &Parts<'_>, host: &mut dyn Host) {
        let Some(made) = &self.untried else { return };
        let object = parts.compile_aside(host, Some(made), &[b"-Xclang", &self.flag()]);
        let is_same = object.is_some()
            && object == std::fs::read(path::from_bytes(&parts.compile.object)).ok();
        let _ = publish(path::from_bytes(&verdict_file(made)), &verdict(made, is_same));
    }

    fn flag(&self) -> Vec<u8> {
        format!("-preamble-bytes={},1", self.len).into()
    }
}

fn verdict_file(made: &Precompiled) -> Vec<u8> {
    [&made.header[..], b".verdict"].concat()
}

fn verdict(made: &Precompiled, is_same: bool) -> Vec<u8> {
    format!("{} {is_same}\n", made.inputs).into()
}
