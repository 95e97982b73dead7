//! `hone why`: finds a file in the histories of a project's build directories.

use super::directories::{directories_to_explain, state_file_in};
use super::output::print;
use crate::arguments::ProjectOptions;
use anyhow::{Result, bail};
use hone_base::{Environment, did_you_mean, path};
use hone_report::{Entry, History, explain, explain_as_json};
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

struct Directory {
    path: PathBuf,
    entries: Vec<Entry<'static>>,
}

pub fn why(
    options: &ProjectOptions,
    file: &Path,
    json: bool,
    environment: &Environment,
) -> Result<i32> {
    let absolute = real(&std::path::absolute(file)?);
    let paths = directories_to_explain(options, Some(&absolute), environment)?;
    let directories: Vec<_> = paths.into_iter().map(load).collect::<Result<_>>()?;

    let find = |is_it: &dyn Fn(&Directory, &Path) -> bool| {
        let mut found = Vec::new();
        for directory in &directories {
            for (index, entry) in directory.entries.iter().enumerate() {
                let outputs =
                    entry.outputs.iter().filter(|it| is_it(directory, Path::new(it.as_ref())));
                found.extend(outputs.take(1).map(|name| (directory, index, name.as_ref())));
            }
        }
        found
    };
    let tidy = path::canonical(path::to_bytes(file));
    let is_named = |directory: &Directory, output: &Path| {
        output == path::from_bytes(&tidy)
            || (output.file_name() == absolute.file_name()
                && real(&directory.path.join(output)) == absolute)
    };
    let mut found = find(&is_named);
    if found.is_empty() {
        // Generators put objects in deep directories, so the end of a path is enough if it is unique.
        found = find(&|_, output| output.ends_with(file));
        if let names @ [_, _, ..] =
            &Vec::from_iter(found.iter().map(|it| it.2).collect::<BTreeSet<_>>())[..]
        {
            bail!("several outputs end in {}:\n  {}", file.display(), names.join("\n  "));
        }
    }
    let Some((directory, index, _)) =
        found.into_iter().max_by_key(|(it, index, _)| it.entries[*index].time)
    else {
        let outputs =
            directories.iter().flat_map(|it| &it.entries).map(|it| it.outputs[0].as_bytes());
        match did_you_mean(&tidy, outputs) {
            near if near.is_empty() => bail!(
                "hone has no record of building {}\nhint: name an output, and give the options that you gave `hone build`",
                file.display()
            ),
            near => bail!("hone has no record of building '{}'{near}", file.display()),
        }
    };
    if json {
        let mut answer = explain_as_json(&directory.entries, index);
        answer["directory"] = directory.path.to_string_lossy().into();
        print(&format!("{answer:#}\n"));
        return Ok(0);
    }
    if directories.len() > 1 {
        print(&format!("In {}:\n", directory.path.display()));
    }
    print(&explain(&directory.entries, index));
    Ok(0)
}

fn load(path: PathBuf) -> Result<Directory> {
    let entries = History::load(&state_file_in(&path, "history")?);
    Ok(Directory {
        entries,
        path: hone_project::make::MakePlan::load(&path).map_or(path, |it| it.work),
    })
}

/// The file itself may be a link, or have gone.
fn real(file: &Path) -> PathBuf {
    let resolved =
        file.parent().and_then(|parent| parent.canonicalize().ok()).zip(file.file_name());
    resolved.map_or_else(|| file.to_owned(), |(parent, name)| parent.join(name))
}
