//! `hone cache`: looking after the store.

use super::directories::{built_directories, locate, within};
use super::output::print;
use crate::arguments::{CacheCommand, ProjectOptions};
use crate::services::package_settings;
use anyhow::{Context, Result, ensure};
use hone_base::layout::state_file;
use hone_base::{Environment, OrCannot, path, publish_with, size};
use hone_engine::Journal;
use hone_graph::FileId;
use hone_pkg_install::{Installed, prefixes_given_to};
use hone_session::{Meter, Settings};
use hone_store::{Moved, Refusal, Size, Statistics, Store, Used, Verified};
use serde_json::{Value, json};
use std::fmt::Write;
use std::fs::File;
use std::io::{BufReader, BufWriter};
use std::path::Path;

pub fn cache(
    command: CacheCommand,
    options: &ProjectOptions,
    json: bool,
    environment: &Environment,
) -> Result<i32> {
    if let Some(named) = &options.source {
        ensure!(named.is_dir(), "there is no directory {}", named.display());
    }
    // The store needs no project, but a project's settings may choose it.
    let source =
        locate(options, None, environment).map(|project| project.source_directory().to_owned());
    let source = source.unwrap_or_else(|_| options.source.clone().unwrap_or_else(|| ".".into()));
    let settings = Settings::read(&source, environment)?;
    let store =
        settings.store_even_if_off().context("there is no home directory; set HONE_CACHE_DIR")?;
    let unusable = || format!("cannot use {}", store.root().display());
    store.open().with_context(unusable)?;
    let mut status = 0;
    let (text, object) = match command {
        CacheCommand::Stats { zero } => {
            let answer = Meter::during("measuring the store", environment, |_| statistics(&store));
            zero.then(|| hone_store::ledger::zero_statistics(&store))
                .transpose()
                .with_context(unusable)?;
            answer
        }
        CacheCommand::Gc { max_size } => {
            let limit = max_size.unwrap_or(store.limit());
            let collect = |meter: &Meter| {
                hone_store::eviction::collect(&store, limit, &|done, all| meter.set(done, all))
            };
            let done =
                Meter::during("trimming the store", environment, collect).with_context(unusable)?;
            let [(files, bytes), (kept_files, kept_bytes)] =
                [done.removed, done.kept].map(|it| (it.files, size::show(it.bytes)));
            let object = |Size { files, bytes }| json!({"files": files, "bytes": bytes});
            let text =
                format!("removed {files} files ({bytes}), and kept {kept_files} ({kept_bytes})\n");
            (text, json!({"removed": object(done.removed), "kept": object(done.kept)}))
        }
        CacheCommand::Verify => {
            let verify = |meter: &Meter| {
                hone_store::verify::verify(&store, &|done, all| meter.set(done, all))
            };
            let verified =
                Meter::during("verifying the store", environment, verify).with_context(unusable)?;
            status = i32::from(!verified.damaged.is_empty());
            verdict(&verified)
        }
        CacheCommand::Export { file } => {
            let packages = Installed::all(&package_settings(&settings)?.install_tree);
            let used = used_results(&store, packages, options, environment)?;
            export(&store, &used, &file, environment)?
        }
        CacheCommand::Import { file } => {
            let import = |meter: &Meter| {
                let (opened, len) = (File::open(&file)?, file.metadata()?.len());
                hone_store::bundle::import(&store, &mut BufReader::new(meter.reading(opened, len)))
            };
            let moved = Meter::during("importing results", environment, import);
            hone_store::ledger::settle(&store, &Statistics::default()).with_context(unusable)?;
            let results = moved.or_cannot("import", &file)?.results;
            (format!("imported {results} results\n"), json!({"results": results}))
        }
    };
    print(&if json { format!("{object:#}\n") } else { text });
    Ok(status)
}

/// The same answer as text and as JSON.
type Answer = (String, Value);

fn verdict(Verified { sound, damaged }: &Verified) -> Answer {
    let (mut text, mut objects) = (String::new(), Vec::new());
    for (file, is_removed) in damaged {
        let fate = if *is_removed { "removed" } else { "cannot be removed" };
        let _ = writeln!(text, "damaged, and {fate}: {}", file.display());
        objects.push(json!({"file": file.to_string_lossy(), "removed": is_removed}));
    }
    let _ = writeln!(text, "{sound} files are sound, and {} were damaged", damaged.len());
    (text, json!({"sound": sound, "damaged": objects}))
}

fn statistics(store: &Store) -> Answer {
    let (Statistics { restored, missed, missed_by_place, uncacheable, refusals }, taken) =
        (hone_store::ledger::statistics(store), hone_store::eviction::size(store));
    let share = match restored + missed {
        0 => String::new(),
        all => format!(" ({:.0}% of cacheable actions)", 100.0 * restored as f64 / all as f64),
    };
    let by_place = match missed_by_place {
        0 => String::new(),
        count => format!(" ({count} only for the path of the checkout or the build directory)"),
    };
    let mut text = format!(
        "store:          {}\nsize:           {} of {}, in {} files\nrestored:       {restored}{share}\n\
         missed:         {missed}{by_place}\nnot cacheable:  {uncacheable}\n",
        store.root().display(),
        size::show(taken.bytes),
        size::show(store.limit()),
        taken.files,
    );
    for refusal @ Refusal { count, reason, example, .. } in &refusals {
        let seconds = refusal.ms as f64 / 1000.0;
        let _ = writeln!(text, "{count:>8} {seconds:>8.1} s  {reason} (for example {example})");
        if let Some(line) = listing_line(refusal) {
            let _ = writeln!(text, "{:21}if it is deterministic, add to hone.toml: {line}", "");
        }
    }
    let reasons = refusals.iter().map(|it| {
        json!({
            "reason": it.reason, "count": it.count, "ms": it.ms, "example": it.example,
            "programs": it.programs, "setting": listing_line(it),
        })
    });
    let object = json!({
        "store": store.root().to_string_lossy(), "bytes": taken.bytes, "files": taken.files,
        "limit": store.limit(), "restored": restored, "missed": missed, "not_cacheable": uncacheable,
        "missed_by_place": missed_by_place, "reasons": reasons.collect::<Vec<_>>(),
    });
    (text, object)
}

/// The line of `hone.toml` that has such commands cached. JSON spells a list of strings as TOML does.
fn listing_line(refusal: &Refusal) -> Option<String> {
    let names: Vec<_> = refusal.programs.iter().map(|name| json!(name).to_string()).collect();
    (!names.is_empty()).then(|| format!("cache.generators = [{}]", names.join(", ")))
}

/// What the project's build directories use. Where there are none, all the packages that are installed.
fn used_results(
    store: &Store,
    mut packages: Vec<Installed>,
    options: &ProjectOptions,
    environment: &Environment,
) -> Result<Vec<Used>> {
    let directories = match built_directories(options, environment) {
        Err(_) if !packages.is_empty() && options.build.is_none() => Vec::new(),
        found => found?,
    };
    let has_only_packages = directories.is_empty() && options.build.is_none();
    let given: Vec<_> = directories.iter().flat_map(|it| prefixes_given_to(it)).collect();
    packages.retain(|it| has_only_packages || given.contains(&it.prefix));
    let hint = "give the options that you gave `hone build`";
    ensure!(
        !directories.is_empty() || !packages.is_empty(),
        "nothing has been built\nhint: {hint}"
    );
    let mut used = Vec::new();
    for directory in directories {
        let found = within(&directory, used_here)?;
        used.extend(found.with_context(|| format!("in {}", directory.display()))?);
    }
    for key in packages.iter().map(|it| it.cache_key().unwrap_or_default()) {
        // One that the store lacks is counted as missing.
        let entry = store.entries(key).first().map(|it| it.id).unwrap_or_default();
        used.push(Used::Command { key, entry });
    }
    Ok(used)
}

fn export(store: &Store, used: &[Used], file: &Path, environment: &Environment) -> Result<Answer> {
    let mut moved = Moved::default();
    let written = Meter::during("exporting results", environment, |meter| {
        let progress = &|done, all| meter.set(done, all);
        publish_with(file, |out| {
            let is_public = &hone_cc::is_known_variable;
            hone_store::bundle::export(store, used, is_public, &mut BufWriter::new(out), progress)
                .map(|it| moved = it)
        })
    });
    written.or_cannot("write", file)?;
    let missing = match moved.missing {
        0 => String::new(),
        count => format!("; {count} more are not in the store"),
    };
    let private = match moved.private {
        0 => String::new(),
        count => {
            format!("; {count} are left out, since they depend on variables that may be secret")
        }
    };
    let (results, bytes) = (moved.results, file.metadata()?.len());
    Ok((
        format!("exported {results} results in {}{missing}{private}\n", size::show(bytes)),
        json!({"results": results, "missing": moved.missing, "private": moved.private, "bytes": bytes}),
    ))
}

fn used_here() -> Result<Vec<Used>> {
    let mut manifest = hone_rules::build_graph::manifest_here()?;
    let file = state_file(manifest.log_directory(), "journal");
    let journal = Journal::open(&file, &mut manifest.graph, false)?;
    let graph = &manifest.graph;
    let is_current =
        |file: FileId| graph.is_declared(file) || path::from_bytes(graph.path(file)).exists();
    Ok(journal.used_results(graph, is_current))
}
