//! The tools that remove built files.

use super::invocation::{Invocation, ToolError, ToolResult};
use super::walk;
use crate::logs::BuildLog;
use crate::{Discoveries, Manifest};
use bstr::ByteSlice;
use foldhash::HashSet;
use hone_base::layout::stage_directory;
use hone_base::{path, strerror};
use hone_graph::{Action, Flags};
use std::{fs, io};

pub fn clean(call: &mut Invocation<'_>) -> ToolResult {
    let usage = "usage: ninja -t clean [options] [targets]\n\noptions:\n  \
        -g  also remove what generators wrote\n  -r  the operands are rules, not targets";
    let given = call.options("hgr", &[], usage)?;
    let names = std::mem::take(&mut call.arguments);
    if given.has('r') && names.is_empty() {
        return Err("expected a rule to clean".to_owned().into());
    }
    let (manifest, mut cleaner) = Cleaner::start(call)?;
    let graph = &manifest.graph;
    if names.is_empty() {
        let mut actions =
            graph.actions().filter(|action| given.has('g') || !action.is(Flags::REGENERATES));
        actions.try_for_each(|action| cleaner.remove_made(action, action.output_paths()))?;
        if !cleaner.call.dry_run {
            // The stages' files are not counted. A failure is harmless, since they are overwritten.
            let _ = fs::remove_dir_all(stage_directory(manifest.log_directory()));
        }
    }
    for name in &names {
        if given.has('r') {
            let is_known = manifest.rules().iter().any(|rule| rule.name.as_bytes() == name);
            cleaner.announce("Rule", name, is_known)?;
            for action in graph.actions().filter(|action| is_known && action.label() == name) {
                cleaner.remove_made(action, action.output_paths())?;
            }
            continue;
        }
        let name = path::canonical(name);
        let target = graph.find(&name);
        cleaner.announce("Target", &name, target.is_some())?;
        for file in walk::outputs_first(graph, target.as_slice()) {
            if let Some(id) = graph.producer(file) {
                cleaner.remove_made(graph.action(id), [graph.path(file)])?;
            }
        }
    }
    cleaner.finish()
}

pub fn clean_dead(call: &mut Invocation<'_>) -> ToolResult {
    let (manifest, mut cleaner) = Cleaner::start(call)?;
    let graph = &manifest.graph;
    let used: HashSet<_> =
        graph.actions().flat_map(|action| action.inputs().iter().chain(action.outputs())).collect();
    let log = BuildLog::load(manifest.log_directory(), None)
        .map_err(|error| format!("loading build log: {}", strerror(&error)))?;
    for (output, _) in log.iter().flat_map(|log| &log.entries) {
        if graph.find(output).is_none_or(|file| !used.contains(&file)) {
            cleaner.remove(output)?;
        }
    }
    cleaner.finish()
}

struct Cleaner<'a, 'b> {
    call: &'a mut Invocation<'b>,
    seen: HashSet<Vec<u8>>,
    removed: usize,
    status: i32,
}

impl<'a, 'b> Cleaner<'a, 'b> {
    fn start(call: &'a mut Invocation<'b>) -> Result<(Manifest, Self), ToolError> {
        let mut manifest = call.load()?;
        Discoveries::default().expand_all(&mut manifest.graph);
        call.verbose |= call.dry_run;
        write!(call.out, "Cleaning...{}", if call.verbose { '\n' } else { ' ' })?;
        call.out.flush()?;
        Ok((manifest, Self { call, seen: HashSet::default(), removed: 0, status: 0 }))
    }

    fn announce(&mut self, what: &str, name: &[u8], is_known: bool) -> io::Result<()> {
        if !is_known {
            self.fail(&format!("unknown {} '{}'", what.to_lowercase(), name.as_bstr()))?;
        } else if self.call.verbose {
            self.call.line(&[what.as_bytes(), b" ", name])?;
        }
        Ok(())
    }

    fn remove_made<'g>(
        &mut self,
        action: Action<'g>,
        outputs: impl IntoIterator<Item = &'g [u8]>,
    ) -> io::Result<()> {
        let texts = action.text();
        let files = outputs.into_iter().chain([texts.depfile, texts.response_file]);
        files
            .filter(|file| !file.is_empty() && !action.is(Flags::PHONY))
            .try_for_each(|file| self.remove(file))
    }

    fn remove(&mut self, name: &[u8]) -> io::Result<()> {
        if !self.seen.insert(name.to_vec()) {
            return Ok(());
        }
        let file = path::from_bytes(name);
        let removed = fs::symlink_metadata(file).and_then(|metadata| match metadata.is_dir() {
            _ if self.call.dry_run => Ok(()),
            true => fs::remove_dir(file),
            false => fs::remove_file(file),
        });
        match removed {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
            Err(error) => self.fail(&format!("remove({}): {}", name.as_bstr(), strerror(&error))),
            Ok(()) => {
                self.removed += 1;
                if self.call.verbose { self.call.line(&[b"Remove ", name]) } else { Ok(()) }
            }
        }
    }

    fn fail(&mut self, message: &str) -> io::Result<()> {
        self.status = 1;
        writeln!(self.call.err, "ninja: error: {message}")
    }

    fn finish(self) -> ToolResult {
        writeln!(self.call.out, "{} files.", self.removed)?;
        Ok(self.status)
    }
}
