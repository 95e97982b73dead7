//! `hone cache`: looking after the store.

use super::{built_directories, locate, print, within};
use crate::arguments::{CacheCommand, ProjectOptions};
use crate::environment::Environment;
use crate::size;
use anyhow::{Context, Result, ensure};
use hone_engine::Journal;
use hone_graph::{FileId, path, publish_with};
use hone_ninja::state_file;
use hone_store::{Moved, Statistics, Store, Used};
use std::fmt::Write;
use std::fs::File;
use std::io::{BufReader, BufWriter};
use std::path::Path;

pub fn cache(command: CacheCommand, options: &ProjectOptions) -> Result<i32> {
    // The store needs no project, but a project's settings may choose it.
    let source = locate(options, None).map(|project| project.source_directory().to_owned());
    let source = source.unwrap_or_else(|_| options.source.clone().unwrap_or_else(|| ".".into()));
    let store = Environment::read(&source)?
        .store_even_if_off()
        .context("there is no home directory; set HONE_CACHE_DIR")?;
    let unusable = || format!("cannot use {}", store.root().display());
    store.open().with_context(unusable)?;
    match command {
        CacheCommand::Stats { zero } => {
            print(&statistics(&store));
            zero.then(|| store.zero_statistics()).transpose().with_context(unusable)?;
        }
        CacheCommand::Gc { max_size } => {
            let done = store.collect(max_size.unwrap_or(store.limit())).with_context(unusable)?;
            let (removed, kept) = (size::show(done.removed.bytes), size::show(done.kept.bytes));
            print(&format!(
                "removed {} files ({removed}), and kept {} ({kept})\n",
                done.removed.files, done.kept.files
            ));
        }
        CacheCommand::Verify => {
            let verified = store.verify().with_context(unusable)?;
            for (file, is_removed) in &verified.damaged {
                let fate = if *is_removed { "removed" } else { "cannot be removed" };
                print(&format!("damaged, and {fate}: {}\n", file.display()));
            }
            print(&format!(
                "{} files are sound, and {} were damaged\n",
                verified.sound,
                verified.damaged.len()
            ));
            return Ok(i32::from(!verified.damaged.is_empty()));
        }
        CacheCommand::Export { file } => export(&store, options, &file)?,
        CacheCommand::Import { file } => {
            let import = || store.import(&mut BufReader::new(File::open(&file)?));
            let moved = import().with_context(|| format!("cannot import {}", file.display()));
            store.settle(&Statistics::default()).with_context(unusable)?;
            print(&format!("imported {} results\n", moved?.results));
        }
    }
    Ok(0)
}

fn statistics(store: &Store) -> String {
    let (Statistics { restored, missed, uncacheable, refusals }, taken) =
        (store.statistics(), store.size());
    let share = match restored + missed {
        0 => String::new(),
        all => format!(" ({:.0}% of cacheable actions)", 100.0 * restored as f64 / all as f64),
    };
    let mut text = format!(
        "store:          {}\nsize:           {} of {}, in {} files\nrestored:       {restored}{share}\n\
         missed:         {missed}\nnot cacheable:  {uncacheable}\n",
        store.root().display(),
        size::show(taken.bytes),
        size::show(store.limit()),
        taken.files,
    );
    for refusal in refusals {
        let _ = writeln!(
            text,
            "{:>8}  {} (for example {})",
            refusal.count, refusal.reason, refusal.example
        );
    }
    text
}

fn export(store: &Store, options: &ProjectOptions, file: &Path) -> Result<()> {
    let (mut used, directories) = (Vec::new(), built_directories(options)?);
    ensure!(
        !directories.is_empty(),
        "nothing has been built\nhint: give the options that you gave `hone build`"
    );
    for directory in directories {
        used.extend(
            within(&directory, used_here)?
                .with_context(|| format!("in {}", directory.display()))?,
        );
    }
    let mut moved = Moved::default();
    let written = publish_with(file, |out| {
        store.export(&used, &mut BufWriter::new(out)).map(|it| moved = it)
    });
    written.with_context(|| format!("cannot write {}", file.display()))?;
    let missing = match moved.missing {
        0 => String::new(),
        count => format!("; {count} more are not in the store"),
    };
    print(&format!(
        "exported {} results in {}{missing}\n",
        moved.results,
        size::show(file.metadata()?.len())
    ));
    Ok(())
}

fn used_here() -> Result<Vec<Used>> {
    let mut manifest = hone_project::manifest_here()?;
    let file = state_file(manifest.log_directory(), "journal");
    let journal = Journal::open(&file, &mut manifest.graph, false)?;
    let graph = &manifest.graph;
    let is_current =
        |file: FileId| graph.is_declared(file) || path::from_bytes(graph.path(file)).exists();
    Ok(journal.used_results(graph, is_current))
}
