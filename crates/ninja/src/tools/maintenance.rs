//! The tools with which generators tend the logs. The next build reads their changes from there.

use super::invocation::{Invocation, ToolResult};
use crate::logs::{self, BuildLog};
use hone_base::{Stamp, path, strerror};

pub fn recompact(call: &mut Invocation<'_>) -> ToolResult {
    let manifest = call.load()?;
    if !call.dry_run {
        logs::recompact(manifest.log_directory(), &manifest.graph).map_err(failed)?;
    }
    Ok(0)
}

/// As in Ninja, the manifest is not read, since a generator may call this before it has written one.
pub fn restat(call: &mut Invocation<'_>) -> ToolResult {
    call.options("h", &[], "usage: ninja -t restat [outputs]")?;
    let named: foldhash::HashSet<_> = call.arguments.iter().collect();
    let redate = |log: &mut BuildLog| {
        for (output, entry) in
            log.entries.iter_mut().filter(|(output, _)| named.is_empty() || named.contains(output))
        {
            entry.time = Stamp::of(path::from_bytes(output)).map_or(0, |stamp| stamp.modified);
        }
    };
    if !call.dry_run {
        BuildLog::rewrite("".as_ref(), None, redate).map_err(failed)?;
    }
    Ok(0)
}

fn failed(error: std::io::Error) -> String {
    format!("failed recompaction: {}", strerror(&error))
}
