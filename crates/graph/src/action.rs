//! An action: a command, its inputs and its outputs.

use crate::files::NONE;
use crate::{FileId, Graph, LabelId, PoolId, Stage};
use hone_base::{path, shell};
use std::ops::{BitOr, Range};
use std::path::PathBuf;
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ActionId(pub(crate) u32);

impl ActionId {
    #[inline]
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, FromBytes, IntoBytes, Immutable, KnownLayout,
)]
#[repr(transparent)]
pub struct Flags(u32);

impl Flags {
    pub const NONE: Self = Self(0);
    /// Has no command, and stands for its inputs.
    pub const PHONY: Self = Self(1);
    /// An output whose date the command leaves alone counts as unchanged.
    pub const RESTAT: Self = Self(2);
    /// Writes the build's description: a change of command does not rerun it.
    pub const REGENERATES: Self = Self(4);
    /// Learns inputs from each run, and the journal keeps them.
    pub const RECORDS_INPUTS: Self = Self(8);
    /// Lists further inputs in its depfile, which stays on disk.
    pub const LISTS_INPUTS: Self = Self(16);
    /// With `RECORDS_INPUTS`: names them in what it prints, not in a depfile.
    pub const PRINTS_INPUTS: Self = Self(32);
    /// Its author declares every output, and depends on every generated file that it reads, and is
    /// held to that. Its outputs are removed before it runs. It may be pure whatever it runs.
    pub const DECLARED: Self = Self(64);
    /// With `DECLARED`: it is never pure.
    pub const OPAQUE: Self = Self(128);
    /// Must run on this machine.
    pub const LOCAL_ONLY: Self = Self(256);
    /// Runs in every build, unless a trace has shown all that it depends on.
    pub const VOLATILE: Self = Self(512);
    /// With `DECLARED`: it only names its inputs, as a link does, so their content is not in its key.
    pub const NAMES_INPUTS: Self = Self(1024);
    /// With `DECLARED`: no variable is hidden from it.
    pub const SEES_ALL_VARIABLES: Self = Self(2048);
    /// Its outputs are only names. No file is removed if the action is interrupted.
    pub const MAKES_NO_FILES: Self = Self(4096);
    /// Its command starts with `cd DIRECTORY`, and the paths in its depfile start there.
    pub const NESTED: Self = Self(8192);

    #[inline]
    pub fn has(self, any: Self) -> bool {
        self.0 & any.0 != 0
    }

    #[must_use]
    pub fn without(self, unwanted: Self) -> Self {
        Self(self.0 & !unwanted.0)
    }

    #[must_use]
    pub fn when(self, condition: bool) -> Self {
        if condition { self } else { Self::NONE }
    }
}

impl BitOr for Flags {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

/// Where the inputs that an action does not declare are found.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Discovery {
    Nowhere,
    Journal,
    Depfile,
}

/// The texts needed to run an action. An empty one is absent.
#[derive(Clone, Copy, Default)]
pub struct ActionText<'a> {
    pub command: &'a [u8],
    pub description: &'a [u8],
    pub depfile: &'a [u8],
    /// Written with `response_content` before the command runs, and removed once it succeeds.
    pub response_file: &'a [u8],
    pub response_content: &'a [u8],
    /// What starts each line in which the command prints an input.
    pub input_prefix: &'a [u8],
    /// For the front end to give to the action's stages, as a response file would hold them.
    pub stage_arguments: &'a [u8],
}

pub(crate) const TEXT_PARTS: usize = 7;

impl<'a> ActionText<'a> {
    pub(crate) fn parts(&self) -> [&'a [u8]; TEXT_PARTS] {
        [
            self.command,
            self.description,
            self.depfile,
            self.response_file,
            self.response_content,
            self.input_prefix,
            self.stage_arguments,
        ]
    }
}

/// The shape of an action that is about to join a graph. Its texts are set afterwards.
#[derive(Default)]
pub struct NewAction<'a> {
    pub label: LabelId,
    pub pool: PoolId,
    /// The explicit outputs, then the implicit ones.
    pub outputs: &'a [FileId],
    pub implicit_outputs: usize,
    /// The explicit inputs, then the implicit ones, then the order-only ones.
    pub inputs: &'a [FileId],
    pub implicit_inputs: usize,
    pub order_only_inputs: usize,
    /// Built whenever this action is wanted, in no order with it.
    pub validations: &'a [FileId],
    /// An input whose content amends the graph once it is up to date.
    pub expansion: Option<FileId>,
}

#[derive(Clone, Copy, Default, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub(crate) struct ActionRecord {
    pub command_hash: u64,
    pub text_start: u64,
    pub text_lens: [u32; TEXT_PARTS],
    /// Where the action's files start in the graph's lists.
    pub files_start: u32,
    /// Where each of its lists ends, from that start: explicit outputs, implicit outputs, explicit
    /// inputs, implicit inputs, order-only inputs, validations.
    pub ends: [u32; 6],
    pub label: u32,
    pub pool: u32,
    pub expansion: u32,
    pub flags: Flags,
}

/// A view of one action of a graph.
#[derive(Clone, Copy)]
pub struct Action<'a> {
    pub(crate) graph: &'a Graph,
    pub(crate) record: &'a ActionRecord,
    pub id: ActionId,
}

impl<'a> Action<'a> {
    pub fn graph(&self) -> &'a Graph {
        self.graph
    }

    /// Never empty.
    #[inline]
    pub fn outputs(&self) -> &'a [FileId] {
        self.lists(0..2)
    }

    pub fn explicit_outputs(&self) -> &'a [FileId] {
        self.lists(0..1)
    }

    /// Explicit, implicit and order-only inputs.
    #[inline]
    pub fn inputs(&self) -> &'a [FileId] {
        self.lists(2..5)
    }

    pub fn explicit_inputs(&self) -> &'a [FileId] {
        self.lists(2..3)
    }

    /// The inputs whose change makes the action run: all but the order-only ones.
    #[inline]
    pub fn read_inputs(&self) -> &'a [FileId] {
        self.lists(2..4)
    }

    #[inline]
    pub fn order_only_inputs(&self) -> &'a [FileId] {
        self.lists(4..5)
    }

    #[inline]
    pub fn validations(&self) -> &'a [FileId] {
        self.lists(5..6)
    }

    /// The path of the first output, by which messages name the action.
    pub fn name(&self) -> &'a [u8] {
        self.graph.path(self.outputs()[0])
    }

    pub fn output_paths(&self) -> impl Iterator<Item = &'a [u8]> + use<'a> {
        let graph = self.graph;
        self.outputs().iter().map(move |&file| graph.path(file))
    }

    pub fn flags(&self) -> Flags {
        self.record.flags
    }

    #[inline]
    pub fn is(&self, any: Flags) -> bool {
        self.record.flags.has(any)
    }

    #[inline]
    pub fn discovery(&self) -> Discovery {
        if self.is(Flags::RECORDS_INPUTS) {
            Discovery::Journal
        } else if self.is(Flags::LISTS_INPUTS) {
            Discovery::Depfile
        } else {
            Discovery::Nowhere
        }
    }

    #[inline]
    pub fn expansion(&self) -> Option<FileId> {
        (self.record.expansion != NONE).then_some(FileId(self.record.expansion))
    }

    pub fn label_id(&self) -> LabelId {
        LabelId(self.record.label)
    }

    /// The name of the rule that the action came from.
    pub fn label(&self) -> &'a [u8] {
        self.graph.label(self.label_id())
    }

    pub fn pool(&self) -> PoolId {
        PoolId(self.record.pool)
    }

    /// Changes whenever the command or its response file does.
    pub fn command_hash(&self) -> u64 {
        self.record.command_hash
    }

    pub fn text(&self) -> ActionText<'a> {
        let mut start = self.record.text_start as usize;
        let [
            command,
            description,
            depfile,
            response_file,
            response_content,
            input_prefix,
            stage_arguments,
        ] = self.record.text_lens.map(|len| {
            start += len as usize;
            self.graph.text.slice(start - len as usize..start)
        });
        ActionText {
            command,
            description,
            depfile,
            response_file,
            response_content,
            input_prefix,
            stage_arguments,
        }
    }

    /// Where the command of a [`Flags::NESTED`] action runs.
    pub fn directory(&self) -> Option<PathBuf> {
        let steps = self.is(Flags::NESTED).then(|| shell::split(self.text().command))??;
        Some(path::from_bytes(&steps.first()?.words.get(1)?.text).into())
    }

    /// Present if an expansion added this action as a part of another.
    pub fn stage(&self) -> Option<&'a Stage> {
        self.graph.stages.get(&self.id).map(|stage| &**stage)
    }

    #[inline]
    fn lists(&self, lists: Range<usize>) -> &'a [FileId] {
        let base = self.record.files_start as usize;
        let start = lists.start.checked_sub(1).map_or(0, |before| self.record.ends[before]);
        self.graph
            .lists
            .slice(base + start as usize..base + self.record.ends[lists.end - 1] as usize)
    }
}
