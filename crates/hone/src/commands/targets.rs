//! `hone targets`.

use super::directories::within;
use super::output::print;
use super::project_build::ProjectBuild;
use crate::arguments::TargetsOptions;
use anyhow::{Result, bail, ensure};
use hone_base::{Environment, no_such, path};
use hone_graph::{FileId, Graph};
use hone_project::PresetKind;
use hone_rules::build_graph::manifest_here;
use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::Path;

struct Listed {
    name: String,
    kind: String,
    /// The file and line that declare it, if they are known.
    place: String,
    files: Vec<FileId>,
    deps: BTreeSet<usize>,
    sources: Vec<FileId>,
}

pub fn targets(options: &TargetsOptions, environment: &Environment) -> Result<i32> {
    let build =
        ProjectBuild::configure(&options.options, PresetKind::Configure, None, environment)?;
    let (project, directory) = (&build.project, build.project.build_directory());
    ensure!(
        project.has_build_file() || project.has_test_runner(),
        "only a BUILD.hone, CMake and Meson list their targets\nhint: for a build.ninja, run `hone-ninja -t targets`"
    );
    let graph = &within(directory, manifest_here)??.graph;
    let all = list(&build, graph)?;

    let mut chosen = BTreeSet::new();
    let mut named = BTreeSet::from_iter((0..all.len()).filter(|_| options.names.is_empty()));
    for name in &options.names {
        let pattern = glob::Pattern::new(name).ok();
        let is_it = |it: &Listed| {
            it.name == *name || pattern.as_ref().is_some_and(|own| own.matches(&it.name))
        };
        let mut found = Vec::from_iter((0..all.len()).filter(|&it| is_it(&all[it])));
        if found.is_empty()
            && options.users
            && let Ok(file) = Path::new(name).canonicalize()
        {
            found = readers_of(&file, &all, graph, &build);
            ensure!(
                !found.is_empty(),
                "no target names {name} among its inputs\nhint: `hone why` knows of headers"
            );
            chosen.extend(found.iter().copied());
        } else if found.is_empty() {
            bail!(no_such("target", name, all.iter().map(|it| it.name.as_str())));
        }
        named.extend(found);
    }
    let mut users = vec![BTreeSet::new(); all.len()];
    for (index, target) in all.iter().enumerate() {
        target.deps.iter().for_each(|&dep| _ = users[dep].insert(index));
    }
    if options.deps || options.users {
        let mut pending = Vec::from_iter(named);
        while let Some(index) = pending.pop() {
            let next = if options.deps { &all[index].deps } else { &users[index] };
            pending.extend(next.iter().filter(|&&it| chosen.insert(it)));
        }
    } else {
        chosen = named;
    }

    let names =
        |indexes: &BTreeSet<usize>| Vec::from_iter(indexes.iter().map(|&it| all[it].name.as_str()));
    if options.json {
        let entry = |&index: &usize| {
            let Listed { name, kind, place, files, deps, .. } = &all[index];
            let files = files.iter().map(|&it| String::from_utf8_lossy(graph.path(it)));
            // The others are the graph's own names for sets of files.
            let files = Vec::from_iter(files.filter(|it| !it.starts_with(':')));
            let place = Some(place).filter(|it| !it.is_empty());
            serde_json::json!({
                "name": name, "kind": kind, "place": place, "outputs": files, "deps": names(deps), "users": names(&users[index]),
            })
        };
        print(&format!(
            "{:#}\n",
            serde_json::json!({ "targets": Vec::from_iter(chosen.iter().map(entry)) })
        ));
        return Ok(0);
    }
    let width = |text: fn(&Listed) -> &String| {
        chosen.iter().map(|&it| text(&all[it]).chars().count()).max()
    };
    let (first, second) = (width(|it| &it.name).unwrap_or(0), width(|it| &it.kind).unwrap_or(0));
    for Listed { name, kind, deps, .. } in chosen.iter().map(|&it| &all[it]) {
        let deps = if deps.is_empty() {
            String::new()
        } else {
            format!("needs {}", names(deps).join(", "))
        };
        print(&format!("{}\n", format!("{name:first$}  {kind:second$}  {deps}").trim_end()));
    }
    Ok(0)
}

/// A generator's targets depend on those whose files their own actions wait for.
fn list(build: &ProjectBuild, graph: &Graph) -> Result<Vec<Listed>> {
    let listed = |name: &str, kind: &str, files: Vec<&[u8]>| Listed {
        name: name.into(),
        kind: kind.into(),
        place: String::new(),
        files: files.into_iter().filter_map(|it| graph.find(it)).collect(),
        deps: BTreeSet::new(),
        sources: Vec::new(),
    };
    let mut all = Vec::new();
    for target in build.build_files.iter().flat_map(|it| &it.catalog().targets) {
        let own = listed(
            &target.name,
            &target.rule,
            target.files.iter().map(|it| it.as_bytes()).collect(),
        );
        all.push(Listed {
            place: target.place.clone(),
            deps: target.deps.iter().copied().collect(),
            ..own
        });
    }
    for target in build.project.targets()? {
        let alias = target.files.is_empty().then_some(target.name.as_bytes());
        all.push(listed(
            &target.name,
            &target.kind,
            target.files.iter().map(path::to_bytes).chain(alias).collect(),
        ));
    }
    let mut owners = HashMap::new();
    for (index, target) in all.iter().enumerate() {
        target.files.iter().for_each(|&file| _ = owners.entry(file).or_insert(index));
    }
    for (index, target) in all.iter_mut().enumerate() {
        let (mut pending, mut seen) = (target.files.clone(), HashSet::new());
        while let Some(file) = pending.pop() {
            match (owners.get(&file).filter(|&&it| it != index), graph.producer(file)) {
                (Some(&other), _) => {
                    target.deps.extend(build.build_files.is_none().then_some(other))
                }
                (None, Some(id)) => {
                    pending.extend(graph.action(id).inputs().iter().filter(|&&it| seen.insert(it)))
                }
                (None, None) => target.sources.push(file),
            }
        }
    }
    Ok(all)
}

fn readers_of(file: &Path, all: &[Listed], graph: &Graph, build: &ProjectBuild) -> Vec<usize> {
    let is_it = |&source: &FileId| {
        let name = path::from_bytes(graph.path(source));
        let whole = match name.strip_prefix(hone_base::layout::SOURCE_LINK) {
            Ok(inner) => build.project.source_directory().join(inner),
            Err(_) => build.project.build_directory().join(name),
        };
        name.file_name() == file.file_name() && whole.canonicalize().is_ok_and(|it| it == file)
    };
    (0..all.len()).filter(|&it| all[it].sources.iter().any(is_it)).collect()
}
