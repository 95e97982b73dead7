//! `compile_commands.json`, with the paths by which an editor knows the sources.

use hone_cc::SOURCE_LINK;
use hone_graph::publish_with;
use hone_rules::{Compile, Setup};
use serde::Serialize;
use std::borrow::Cow;
use std::io::{self, BufWriter, Write};
use std::path::Path;

pub const FILE: &str = "compile_commands.json";

#[derive(Serialize)]
struct Entry<'a> {
    directory: &'a Path,
    file: String,
    output: &'a str,
    arguments: Vec<Cow<'a, str>>,
}

pub fn write(setup: &Setup, compiles: &[Compile]) -> io::Result<()> {
    let source = setup.source.to_string_lossy();
    publish_with(FILE.as_ref(), |file| {
        let mut out = BufWriter::with_capacity(1 << 16, file);
        out.write_all(b"[")?;
        for (index, compile) in compiles.iter().enumerate() {
            let arguments = compile.arguments.iter().map(|word| match word.contains(SOURCE_LINK) {
                true => word.replacen(SOURCE_LINK, &source, 1).into(),
                false => Cow::Borrowed(&**word),
            });
            let (file, output) = (setup.absolute(&compile.source), &compile.output);
            out.write_all(if index == 0 { b"\n" } else { b",\n" })?;
            serde_json::to_writer(
                &mut out,
                &Entry { directory: &setup.build, file, output, arguments: arguments.collect() },
            )?;
        }
        out.write_all(b"\n]\n").and_then(|()| out.flush())
    })
}

/// Gives editors one path for whichever of a project's own build directories was used last.
pub fn link_beside(build: &Path) {
    if let Some(name) = build
        .file_name()
        .filter(|_| build.with_file_name("").ends_with(crate::project::BUILD_DIRECTORIES))
    {
        // It is only a convenience.
        let _ = crate::checkout::point(&build.with_file_name(FILE), &Path::new(name).join(FILE));
    }
}
