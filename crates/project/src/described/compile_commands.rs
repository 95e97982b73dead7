//! `compile_commands.json`, with the paths by which an editor knows the sources.

use foldhash::HashMap;
use hone_cc::SOURCE_LINK;
use hone_graph::publish_with;
use hone_rules::{Compile, Setup};
use serde_json::Value;
use std::io::{self, BufWriter, Write};
use std::sync::Arc;

pub fn write(setup: &Setup, compiles: &[Compile]) -> io::Result<()> {
    let (source, directory) =
        (setup.source.to_string_lossy(), Value::from(setup.build.to_string_lossy()));
    let spell = |words: &[Arc<str>]| {
        let items = words
            .iter()
            .map(|word| Value::from(word.replacen(SOURCE_LINK, &source, 1)).to_string());
        items.collect::<Vec<_>>().join(",")
    };
    // A target's flags are most of the file, and are spelled once.
    let mut spelled = HashMap::<*const [Arc<str>], String>::default();
    publish_with(crate::editor::DATABASE.as_ref(), |file| {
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
                match run.len() {
                    1 => out.write_all(spell(run).as_bytes())?,
                    _ => out.write_all(
                        spelled.entry(Arc::as_ptr(run)).or_insert_with(|| spell(run)).as_bytes(),
                    )?,
                }
            }
            out.write_all(b"]}")?;
        }
        out.write_all(b"\n]\n").and_then(|()| out.flush())
    })
}
