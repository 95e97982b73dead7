//! The flags with which a program uses an installed package.

use crate::Installed;
use crate::external::pkg_config;
use crate::image::files_ending;
use anyhow::{Context, Result, ensure};
use hone_base::Environment;
use hone_cc::{Os, Platform, has_shared_libraries};
use hone_pkg::Value;
use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

/// In the order in which linkers prefer them.
const SUFFIXES: [&str; 4] = [".so", ".dylib", ".dll.a", ".a"];
const PAIRED: [&str; 6] = ["-framework", "-isystem", "-include", "-idirafter", "-Xlinker", "-u"];

/// `linked` is the package, and then all that it links with, each after its users.
pub fn describe(
    linked: &[&Installed],
    modules: Option<&[String]>,
    platform: &Platform,
    environment: &Environment,
) -> Result<hone_rules::Package> {
    let own = linked.first().context("there is no package")?;
    let search_path: Vec<_> = linked.iter().flat_map(|it| it.module_directories()).collect();
    let directories: Vec<_> = linked.iter().flat_map(|it| it.library_directories()).collect();
    let (mut compile, mut link) = (Vec::new(), Vec::new());
    // By package, the modules that its own require.
    let mut required = HashMap::<&str, HashSet<String>>::new();
    for (index, package) in linked.iter().enumerate() {
        let (name, mut files) =
            (&*package.package.name, modules_of(package, modules.filter(|_| index == 0))?);
        // pkg-config takes long over hundreds of modules, so only those count that its users name, if all do.
        let users = linked[..index]
            .iter()
            .filter(|it| it.package.dependencies.iter().any(|it| it.name == name));
        let named = Vec::from_iter(users.map(|it| &required[&*it.package.name]));
        let is_in = |names: &HashSet<String>, file: &PathBuf| names.contains(&module_name(file));
        if index > 0 && named.iter().all(|names| files.iter().any(|it| is_in(names, it))) {
            files.retain(|file| named.is_empty() || named.iter().any(|names| is_in(names, file)));
        }
        let own = &*required
            .entry(name)
            .or_insert(files.iter().flat_map(|it| requirements(it, &["Requires:"])).collect());
        // It adds those that a module requires.
        let has_top = files.iter().any(|it| !is_in(own, it));
        for file in files.iter().filter(|it| !has_top || !is_in(own, it)) {
            let ask = |question| {
                let (module, is_cross) = (module_name(file), *platform != Platform::host());
                let libraries = is_cross.then(|| cross_module_directory(platform));
                let search_path = [&search_path[..], &[file.with_file_name("")]].concat();
                let said = pkg_config(
                    &[question, &module],
                    &search_path,
                    libraries.as_deref(),
                    environment,
                );
                said.map(|it| groups(hone_cc::pkg_config::flags(it.as_bytes(), ""))).with_context(
                    || format!("cannot use the module {module} of {}", package.package),
                )
            };
            compile.extend(ask("--cflags")?);
            link.extend(ask("--libs")?);
        }
        compile.extend(
            package.directories(&["include"]).iter().map(|it| vec![format!("-I{}", it.display())]),
        );
        link.extend(files.is_empty().then(|| all_libraries(package)).filter(|it| !it.is_empty()));
    }

    // By its path, a library cannot be mistaken for the system's of the same name.
    let searched = link.iter().filter_map(|it| it[0].strip_prefix("-L").map(PathBuf::from));
    let searched: Vec<_> = directories.iter().cloned().chain(searched).collect();
    for word in link.iter_mut().map(|group| &mut group[0]) {
        if let Some(file) = word.strip_prefix("-l").and_then(|name| find_library(name, &searched)) {
            *word = file.to_string_lossy().into();
        }
    }
    let run_paths =
        directories.iter().filter(|it| platform.os != Os::Windows && has_shared_libraries(it));
    link.extend(run_paths.map(|it| {
        ["-Xlinker", "-rpath", "-Xlinker", &it.to_string_lossy()].map(String::from).into()
    }));
    link.reverse();
    // Keep repeated `-Wl,` options, since a pair of them may surround each library.
    let link = distinct(link, |group| group[0].starts_with("-Wl,")).into_iter().rev();
    // Warnings in a package's headers are not the project's to mend.
    let as_system =
        |group: Vec<String>| match group[0].strip_prefix("-I").filter(|it| !it.is_empty()) {
            Some(directory) => vec!["-isystem".into(), directory.into()],
            None => group,
        };
    let is_system = |prefix: &Path| prefix == Path::new("/usr") || prefix == Path::new("/");
    let mut usage = hone_rules::Package {
        name: own.package.name.clone(),
        version: own.package.version.to_string(),
        prefix: own.prefix.to_string_lossy().into(),
        prefixes: linked.iter().map(|it| it.prefix.clone()).filter(|it| !is_system(it)).collect(),
        compile_flags: distinct(compile.into_iter().map(as_system).collect(), |_| false).concat(),
        link_flags: link.flatten().collect(),
        is_cxx: linked.iter().any(|it| needs_cxx_runtime(it)),
        ..Default::default()
    };
    for (name, value) in &own.package.variants {
        if let Value::Switch(is_on) = value {
            usage.switches.insert(name.clone(), *is_on);
        } else {
            usage.choices.insert(name.clone(), value.words().into_iter().map(Into::into).collect());
        }
    }
    Ok(usage)
}

fn modules_of(package: &Installed, wanted: Option<&[String]>) -> Result<Vec<PathBuf>> {
    let files = match &package.evidence {
        Some(evidence) => evidence.modules.clone(),
        None => package
            .module_directories()
            .iter()
            .flat_map(|it| files_ending(it, &[""], ".pc"))
            .collect(),
    };
    let Some(wanted) = wanted else { return Ok(files) };
    let names: Vec<_> = files.iter().map(|it| module_name(it)).collect();
    let owner = &package.package.name;
    ensure!(!wanted.is_empty(), "`modules` is empty; leave it out to use all of {owner}");
    let find = |name: &String| {
        let index = names.iter().position(|it| it == name).with_context(|| {
            let known = if names.is_empty() { "none".into() } else { names.join(", ") };
            format!("{owner} has no module '{name}'; it has {known}")
        })?;
        Ok(files[index].clone())
    };
    wanted.iter().map(find).collect()
}

/// Where Debian keeps the `.pc` files for another platform.
pub fn cross_module_directory(platform: &Platform) -> String {
    format!("/usr/lib/{}/pkgconfig", platform.gnu_triple())
}

/// The words of these fields of a module, among which are the names of other modules.
pub fn requirements(module: &Path, fields: &[&str]) -> Vec<String> {
    let text = std::fs::read_to_string(module).unwrap_or_default();
    let lines =
        text.lines().filter_map(|it| fields.iter().find_map(|field| it.strip_prefix(field)));
    lines.flat_map(|it| it.split([' ', '\t', ','])).map(Into::into).collect()
}

fn module_name(file: &Path) -> String {
    file.file_stem().unwrap_or_default().to_string_lossy().into()
}

/// The order of dependency between archives is unknown, so each is listed twice.
fn all_libraries(package: &Installed) -> Vec<String> {
    let mut files = package.evidence.as_ref().map(|it| it.libraries.clone()).unwrap_or_default();
    for directory in package.library_directories().iter().filter(|_| package.evidence.is_none()) {
        for suffix in SUFFIXES {
            let is_best = |file: &PathBuf| {
                let name = file
                    .file_name()
                    .and_then(|it| it.to_str()?.strip_prefix("lib")?.strip_suffix(suffix));
                name.and_then(|name| find_library(name, std::slice::from_ref(directory))).as_ref()
                    == Some(file)
                    && !files.contains(file)
            };
            let best: Vec<_> =
                files_ending(directory, &[""], suffix).into_iter().filter(is_best).collect();
            files.extend(best);
        }
    }
    let archives =
        files.iter().filter(|it| files.len() > 1 && it.extension().is_some_and(|it| it == "a"));
    files.iter().chain(archives).map(|it| it.to_string_lossy().into()).collect()
}

pub fn find_library(name: &str, directories: &[PathBuf]) -> Option<PathBuf> {
    let mut files = directories
        .iter()
        .flat_map(|directory| SUFFIXES.map(|it| directory.join(format!("lib{name}{it}"))));
    files.find(|it| it.is_file())
}

fn needs_cxx_runtime(package: &Installed) -> bool {
    let has_archives =
        || package.library_directories().iter().any(|it| !files_ending(it, &[""], ".a").is_empty());
    package.package.languages.iter().any(|it| it == "cxx") && has_archives()
}

/// An option and its argument stay together.
fn groups(words: Vec<String>) -> Vec<Vec<String>> {
    let (mut words, mut groups) = (words.into_iter(), Vec::new());
    while let Some(word) = words.next() {
        let argument = PAIRED.contains(&&*word).then(|| words.next()).flatten();
        groups.push([word].into_iter().chain(argument).collect());
    }
    groups
}

/// Keeps the first of each, and all that `may_repeat`.
fn distinct(mut groups: Vec<Vec<String>>, may_repeat: fn(&[String]) -> bool) -> Vec<Vec<String>> {
    let mut seen = HashSet::new();
    groups.retain(|group| {
        may_repeat(group)
            || group.len() == 2 && group[0] == "-Xlinker"
            || seen.insert(group.clone())
    });
    groups
}
