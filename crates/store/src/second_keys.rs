//! What is kept so that a run can be compared with an earlier one: the commands under each
//! second key, and the texts of their sources. None of it leaves this machine.

use crate::store::Table;
use crate::{Store, short_hash};
use hone_base::{Digest, KeyBuilder, path};
use hone_graph::Value;
use serde::{Deserialize, Serialize};
use std::{fs, io};

/// Enough for a source that several targets compile, each before and after an edit.
const MAX_COMMANDS: usize = 8;
const LARGEST_TEXT: u64 = 4 << 20;

#[derive(Serialize, Deserialize)]
pub struct EarlierCommand {
    /// The first key of its entries.
    pub key: Digest,
    pub line: Vec<u8>,
}

impl Store {
    /// The newest first.
    pub fn earlier_commands(&self, second_key: &[u8]) -> Vec<EarlierCommand> {
        self.read(Table::Latest, key_of_commands(second_key)).unwrap_or_default()
    }

    pub fn add_earlier_command(
        &self,
        second_key: &[u8],
        command: EarlierCommand,
    ) -> io::Result<()> {
        let mut commands = self.earlier_commands(second_key);
        commands.retain(|it| it.line != command.line);
        commands.truncate(MAX_COMMANDS - 1);
        commands.insert(0, command);
        self.write(Table::Latest, key_of_commands(second_key), &commands)
    }

    /// Keeps the text of a file, if it still has this value.
    pub fn keep_text(&self, file: &[u8], value: Value) -> io::Result<()> {
        let (key, file) = (key_of_text(file, short_hash(value)), path::from_bytes(file));
        if self.note_use(Table::Texts, key) || file.metadata()?.len() > LARGEST_TEXT {
            return Ok(());
        }
        let text = fs::read(file)?;
        match value.file_digest() == Some(Digest::of(&text)) {
            true => self.write(Table::Texts, key, &text),
            false => Ok(()),
        }
    }

    /// A text that a file had while its value had this [`short_hash`]. The caller must confirm it.
    pub fn text(&self, file: &[u8], hash: u32) -> Option<Vec<u8>> {
        self.read(Table::Texts, key_of_text(file, hash))
    }
}

fn key_of_commands(second_key: &[u8]) -> Digest {
    KeyBuilder::new("second key").with(second_key).finish()
}

fn key_of_text(file: &[u8], hash: u32) -> Digest {
    KeyBuilder::new("text").with(path::split(file).1).with(hash.to_le_bytes()).finish()
}
