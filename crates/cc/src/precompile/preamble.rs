//! The leading directives of a source that is being edited, precompiled by Clang.
//!
//! A clean build has no preamble, and must give the same bytes. So a preamble is used only after one
//! compile with it has given the very object and warnings of a compile without it. With debug information
//! none does, since Clang describes no using-declaration that it has not parsed. Bitcode records where assembly was parsed.

use super::context::Block;
use super::name::Name;
use super::outline::Item;
use super::parts::{MadeHeader, Parts, Request};
use super::search::{Header, read_as};
use super::walk::Walk;
use crate::tokens::tokens;
use bstr::ByteSlice;
use foldhash::{HashMap, HashSet};
use hone_base::text::without_byte_order_mark;
use hone_base::{Digest, Stamp, path, publish_if_changed};
use hone_graph::{Host, Memo, PartRole};
use serde::{Deserialize, Serialize};
use std::path::PathBuf;
use std::sync::atomic::Ordering;

/// More sources than this have changed by a merge or a checkout, and are unlikely to change again soon.
const MAX_EDITED: usize = 4;
/// Fewer tokens of the project's code are parsed about as fast as they are loaded.
const MIN_TOKENS: usize = 2000;

pub struct Preamble {
    text: Vec<u8>,
    /// How many bytes of the source it stands for.
    len: usize,
    uses: FieldUses,
    /// Present once it has been made, if it has yet to be verified.
    untried: Option<MadeHeader>,
}

/// Clang does not warn of a precompiled class's unused private field. A field becomes unused only if the
/// source loses a use of it, or defines the last member of its class.
#[derive(Clone, Default, Serialize, Deserialize)]
struct FieldUses {
    counts: HashMap<Name, usize>,
    definitions: usize,
}

/// The uses in the body that a preamble was verified with. `None` if it gave another result.
type Verdict = Memo<Option<FieldUses>>;

impl Preamble {
    pub fn of(parts: &Parts<'_>, source: &Header, walk: &Walk<'_>) -> Option<Self> {
        let (compile, leading) = (&parts.compile, &walk.leading);
        let can_be_same =
            parts.library.is_clang && !compile.has_debug_info() && !compile.makes_bitcode();
        (can_be_same && compile.has_full_paths()).then_some(())?;
        let date = |file: &[u8]| Stamp::of(path::from_bytes(file)).ok().map(|it| it.modified);
        (date(&source.path)? > date(&compile.object).or_else(|| date(&mark(parts)))?)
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
        let uses = compile.warns_of_unused_fields().then(|| FieldUses::of(&whole[start..], walk));
        Some(Self { text, len: start, uses: uses.unwrap_or_default(), untried: None })
    }

    /// The line that uses the preamble, if that has been verified.
    pub fn prepare(
        &mut self,
        parts: &Parts<'_>,
        host: &mut dyn Host,
        shared: Option<&MadeHeader>,
    ) -> Option<Vec<u8>> {
        (parts.workspace.edited.fetch_add(1, Ordering::Relaxed) < MAX_EDITED).then_some(())?;
        publish_if_changed(path::from_bytes(&mark(parts)), b"").ok()?;
        let description =
            format!("the preamble of {}", path::split(&parts.compile.source).1.as_bstr());
        // It starts as the compile would without it.
        let text =
            [shared.map_or(&[][..], |it| &it.text), without_byte_order_mark(&self.text)].concat();
        let request = Request { description, text, role: PartRole::Own, is_projects: true };
        let made = parts.precompile(host, request).ok()?;
        match Verdict::load(&verdict_file(&made))
            .filter(|it| it.key == made.inputs)
            .map(|it| it.value)
        {
            Some(Some(uses)) if self.uses.keeps(&uses) => {
                return Some(parts.line(&|_| true, Some(&made), &[b"-Xclang", &self.flag()]));
            }
            Some(None) => {}
            _ => self.untried = Some(made),
        }
        None
    }

    /// Call it when the object has been made without the preamble.
    pub fn verify(&self, parts: &Parts<'_>, host: &mut dyn Host, printed: &[u8]) {
        let Some(made) = &self.untried else { return };
        let result = parts.compile_aside(host, Some(made), &[b"-Xclang", &self.flag()]);
        let expected = std::fs::read(path::from_bytes(&parts.compile.object)).unwrap_or_default();
        let is_same = result.is_some_and(|(object, said)| object == expected && said == printed);
        let verdict = Verdict {
            key: made.inputs,
            facts: Vec::new(),
            value: is_same.then(|| self.uses.clone()),
        };
        let _ = verdict.save(&verdict_file(made));
    }

    fn flag(&self) -> Vec<u8> {
        format!("-preamble-bytes={},1", self.len).into()
    }
}

impl FieldUses {
    fn of(body: &[u8], walk: &Walk<'_>) -> Self {
        let mut fields = HashSet::<Name>::default();
        // The first is the source's own.
        for item in walk.outlines.iter().skip(1).flat_map(|it| &it.items) {
            if let Item::Code(code) = item {
                fields.extend(&code.mentions.fields);
            }
        }
        let (mut uses, words) =
            (Self::default(), Vec::from_iter(tokens(body).filter(|it| *it != b"\n")));
        for (index, &word) in words.iter().enumerate() {
            let defines = word == b"default"
                || (word == b"{" && Block::after(&words[..index]) != Block::Other);
            uses.definitions += usize::from(defines);
            if fields.contains(&Name::of(word)) {
                *uses.counts.entry(Name::of(word)).or_default() += 1;
            }
        }
        uses
    }

    fn keeps(&self, earlier: &Self) -> bool {
        self.definitions <= earlier.definitions
            && earlier.counts.iter().all(|(name, count)| self.counts.get(name) >= Some(count))
    }
}

/// A compile that fails removes the object, so an edit also leaves this file.
fn mark(parts: &Parts<'_>) -> Vec<u8> {
    parts.workspace.file(Digest::of(&parts.compile.object), "edited")
}

fn verdict_file(made: &MadeHeader) -> PathBuf {
    path::from_bytes(&made.header).with_file_name("verdict")
}
