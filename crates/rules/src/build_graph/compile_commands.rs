//! `compile_commands.json`, with the paths by which an editor knows the sources.

use crate::{Compile, Setup};
use foldhash::HashMap;
use hone_base::layout::SOURCE_LINK;
use hone_base::publish_with;
use serde_json::Value;
use std::io::{self, BufWriter, Write};
use std::sync::Arc;

pub fn write(setup: &Setup, compiles: &[Compile], vendored: &[Value]) -> io::Result<()> {
    let (source, directory) =
        (setup.source.to_string_lossy(), Value::from(setup.build.to_string_lossy()));
    let spell = |words: &[Arc<str>]| {
        let item = |word: &Arc<str>| Value::from(word.replacen(SOURCE_LINK, &source, 1));
        words.iter().map(|word| item(word).to_string()).collect::<Vec<_>>().join(",")
    };
    // A target's flags make up most of the file, so their JSON is cached.
    let mut spelled = HashMap::<*const [Arc<str>], String>::default();
    publish_with(hone_project::editor::DATABASE.as_ref(), |file| {
        let mut out = BufWriter::with_capacity(1 << 18, file);
        out.write_all(b"[")?;
        for (index, Compile { source, output, arguments }) in compiles.iter().enumerate() {
            let (file, output) =
                (Value::from(setup.absolute(source)), Value::from(output.as_str()));
            let comma = if index == 0 { "" } else { "," };
            write!(
                out,
                "{comma}\n{{\"directory\":{directory},\"file\":{file},\"output\":{output},\"arguments\":"
            )?;
            for (index, run) in arguments.iter().filter(|run| !run.is_empty()).enumerate() {
                out.write_all(if index == 0 { b"[" } else { b"," })?;
                let text = match run.len() {
                    1 => &spell(run),
                    _ => spelled.entry(Arc::as_ptr(run)).or_insert_with(|| spell(run)),
                };
                out.write_all(text.as_bytes())?;
            }
            out.write_all(b"]}")?;
        }
        for (index, entry) in vendored.iter().enumerate() {
            write!(out, "{}\n{entry}", if index + compiles.len() == 0 { "" } else { "," })?;
        }
        out.write_all(b"\n]\n").and_then(|()| out.flush())
    })
}
