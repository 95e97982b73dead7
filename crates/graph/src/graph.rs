//! The action graph, as flat arrays indexed by dense ids.

use crate::action::ActionRecord;
use crate::column::Column;
use crate::files::{FileTable, NONE};
use crate::{Action, ActionId, ActionText, FileId, Flags, NewAction, Stage};
use foldhash::HashMap;
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct LabelId(pub(crate) u32);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct PoolId(pub(crate) u32);

impl PoolId {
    pub const UNLIMITED: Self = Self(0);
    /// Runs one action at a time, and lends it the terminal.
    pub const CONSOLE: Self = Self(1);

    pub fn index(self) -> usize {
        self.0 as usize
    }
}

#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub struct Pool {
    /// How many of its actions may run at once; zero for any number.
    pub depth: u32,
}

#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub(crate) struct Label {
    start: u32,
    len: u32,
}

/// An output already has a producer.
#[derive(Debug)]
pub struct ProducedTwice {
    pub file: FileId,
    pub by_the_same_action: bool,
}

pub struct Graph {
    pub(crate) files: FileTable,
    pub(crate) actions: Column<ActionRecord>,
    pub(crate) lists: Column<FileId>,
    pub(crate) text: Column<u8>,
    pub(crate) labels: Column<Label>,
    pub(crate) label_text: Column<u8>,
    pub(crate) pools: Column<Pool>,
    pub(crate) defaults: Column<FileId>,
    pub(crate) declared_files: usize,
    /// The checksum of mapped action texts that have yet to be checked against it.
    pub(crate) unverified_text: Option<u64>,
    pub(crate) stages: HashMap<ActionId, Box<Stage>>,
}

impl Default for Graph {
    fn default() -> Self {
        Self {
            files: FileTable::default(),
            actions: Column::default(),
            lists: Column::default(),
            text: Column::default(),
            labels: vec![Label { start: 0, len: 0 }].into(),
            label_text: Column::default(),
            pools: vec![Pool { depth: 0 }, Pool { depth: 1 }].into(),
            defaults: Column::default(),
            declared_files: 0,
            unverified_text: None,
            stages: HashMap::default(),
        }
    }
}

impl Graph {
    /// The id of the file with exactly this spelling.
    pub fn file(&mut self, path: &[u8]) -> FileId {
        self.files.intern(path)
    }

    pub fn find(&self, path: &[u8]) -> Option<FileId> {
        self.files.find(path)
    }

    #[inline]
    pub fn path(&self, file: FileId) -> &[u8] {
        self.files.path(file)
    }

    #[inline]
    pub fn producer(&self, file: FileId) -> Option<ActionId> {
        let producer = self.files.records.get(file.index()).producer;
        (producer != NONE).then_some(ActionId(producer))
    }

    pub fn file_count(&self) -> usize {
        self.files.records.len()
    }

    pub fn file_ids(&self) -> impl DoubleEndedIterator<Item = FileId> + use<> {
        (0..self.file_count() as u32).map(FileId)
    }

    /// Marks every file so far as named by the build's description. Later ones were discovered.
    pub fn end_declarations(&mut self) {
        self.declared_files = self.file_count();
    }

    pub fn is_declared(&self, file: FileId) -> bool {
        file.index() < self.declared_files
    }

    pub fn action_count(&self) -> usize {
        self.actions.len()
    }

    #[inline]
    pub fn action(&self, id: ActionId) -> Action<'_> {
        Action { graph: self, record: self.actions.get(id.index()), id }
    }

    pub fn actions(&self) -> impl Iterator<Item = Action<'_>> {
        (0..self.action_count() as u32).map(|id| self.action(ActionId(id)))
    }

    /// After an error the graph is half changed, and only good for reporting it.
    pub fn add_action(&mut self, new: &NewAction<'_>) -> Result<ActionId, ProducedTwice> {
        let id = ActionId(self.actions.len() as u32);
        self.claim(id, new.outputs)?;
        let (explicit_outputs, implicit_outputs) =
            new.outputs.split_at(new.outputs.len() - new.implicit_outputs);
        let (read, order_only) = new.inputs.split_at(new.inputs.len() - new.order_only_inputs);
        let (explicit, implicit) = read.split_at(read.len() - new.implicit_inputs);
        self.actions.extend(&[ActionRecord {
            label: new.label.0,
            pool: new.pool.0,
            expansion: new.expansion.map_or(NONE, |file| file.0),
            ..ActionRecord::default()
        }]);
        let lists =
            [explicit_outputs, implicit_outputs, explicit, implicit, order_only, new.validations];
        self.set_lists(id, lists);
        Ok(id)
    }

    pub fn set_text(
        &mut self,
        id: ActionId,
        texts: &ActionText<'_>,
        command_hash: u64,
        flags: Flags,
    ) {
        let record = self.actions.get_mut(id.index());
        record.text_start = self.text.len() as u64;
        record.text_lens = texts.parts().map(|part| {
            self.text.extend(part);
            part.len() as u32
        });
        record.command_hash = command_hash;
        record.flags = flags;
    }

    /// Gives an action further implicit outputs, implicit inputs and flags.
    pub fn amend(
        &mut self,
        id: ActionId,
        outputs: &[FileId],
        inputs: &[FileId],
        flags: Flags,
    ) -> Result<(), ProducedTwice> {
        self.claim(id, outputs)?;
        let action = self.action(id);
        let lists = [
            action.explicit_outputs().to_vec(),
            [&action.outputs()[action.explicit_outputs().len()..], outputs].concat(),
            action.explicit_inputs().to_vec(),
            [&action.read_inputs()[action.explicit_inputs().len()..], inputs].concat(),
            action.order_only_inputs().to_vec(),
            action.validations().to_vec(),
        ];
        self.set_lists(id, lists.each_ref().map(Vec::as_slice));
        let record = self.actions.get_mut(id.index());
        record.flags = record.flags | flags;
        Ok(())
    }

    /// Adds a stage that runs after the producers of `inputs`.
    pub fn add_stage(
        &mut self,
        stage: Stage,
        outputs: &[FileId],
        inputs: &[FileId],
    ) -> Result<ActionId, ProducedTwice> {
        let id = self.add_action(&NewAction { outputs, inputs, ..NewAction::default() })?;
        self.stages.insert(id, Box::new(stage));
        Ok(id)
    }

    pub fn add_label(&mut self, name: &[u8]) -> LabelId {
        let start = self.label_text.extend(name) as u32;
        LabelId(self.labels.extend(&[Label { start, len: name.len() as u32 }]) as u32)
    }

    pub fn label(&self, id: LabelId) -> &[u8] {
        let Label { start, len } = *self.labels.get(id.0 as usize);
        self.label_text.slice(start as usize..(start + len) as usize)
    }

    pub fn add_pool(&mut self, pool: Pool) -> PoolId {
        PoolId(self.pools.extend(&[pool]) as u32)
    }

    pub fn pools(&self) -> impl Iterator<Item = Pool> {
        (0..self.pools.len()).map(|index| *self.pools.get(index))
    }

    pub fn add_default(&mut self, file: FileId) {
        self.defaults.extend(&[file]);
    }

    /// The targets that the build's description asks for when the user names none.
    pub fn defaults(&self) -> impl Iterator<Item = FileId> {
        (0..self.defaults.len()).map(|index| *self.defaults.get(index))
    }

    fn claim(&mut self, id: ActionId, outputs: &[FileId]) -> Result<(), ProducedTwice> {
        for &file in outputs {
            if let Some(other) = self.producer(file) {
                return Err(ProducedTwice { file, by_the_same_action: other == id });
            }
            self.files.records.get_mut(file.index()).producer = id.0;
        }
        Ok(())
    }

    fn set_lists(&mut self, id: ActionId, lists: [&[FileId]; 6]) {
        let record = self.actions.get_mut(id.index());
        record.files_start = self.lists.len() as u32;
        record.ends = lists.map(|list| {
            self.lists.extend(list);
            self.lists.len() as u32 - record.files_start
        });
    }
}
