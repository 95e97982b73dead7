//! Finding programs as the shell does.

use hone_base::{Environment, lock, path};
use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

pub fn find_program(name: impl AsRef<OsStr>, environment: &Environment) -> Option<PathBuf> {
    candidates(name.as_ref(), environment).next()
}

/// The file that a program's name leads to. It is looked for once, since every command names its compiler.
pub(crate) fn real_program(name: &OsStr, environment: &Environment) -> Option<PathBuf> {
    static KNOWN: Mutex<BTreeMap<Vec<u8>, PathBuf>> = Mutex::new(BTreeMap::new());
    let (list, here) = (environment.variable("PATH").unwrap_or_default(), &environment.directory);
    let key = [name.as_encoded_bytes(), list, path::to_bytes(here)].join(&0);
    let mut known = lock(&KNOWN);
    if !known.contains_key(&key) {
        known.insert(key.clone(), find_program(name, environment)?.canonicalize().ok()?);
    }
    known.get(&key).cloned()
}

/// The real file behind `name`. A link to ccache stands for the next program of that name.
pub fn resolve_compiler(name: &OsStr, environment: &Environment) -> Option<PathBuf> {
    let on_path = candidates(Path::new(name).file_name()?, environment);
    let mut real = find_program(name, environment)
        .into_iter()
        .chain(on_path)
        .filter_map(|path| path.canonicalize().ok());
    real.find(|path| !is_cache(path))
}

/// If `name` is a link to ccache or sccache: that launcher, and the program that it would run.
pub fn resolve_masquerade(name: &OsStr, environment: &Environment) -> Option<(PathBuf, PathBuf)> {
    let launcher = |path: &PathBuf| path.canonicalize().ok().filter(|real| is_cache(real));
    let found = real_program(name, environment).filter(|it| is_cache(it))?;
    Some((
        found,
        candidates(Path::new(name).file_name()?, environment)
            .find(|path| launcher(path).is_none())?,
    ))
}

pub(crate) fn is_cache(real: &Path) -> bool {
    real.ends_with("ccache") || real.ends_with("sccache")
}

pub fn search_path(environment: &Environment) -> Vec<PathBuf> {
    environment.os_str("PATH").map(|path| std::env::split_paths(path).collect()).unwrap_or_default()
}

pub fn is_executable(path: &Path) -> bool {
    path.metadata()
        .is_ok_and(|metadata| metadata.is_file() && metadata.permissions().mode() & 0o111 != 0)
}

pub(crate) fn candidates(name: &OsStr, environment: &Environment) -> impl Iterator<Item = PathBuf> {
    let directories = if name.as_encoded_bytes().contains(&b'/') {
        vec![PathBuf::new()]
    } else {
        search_path(environment)
    };
    directories.into_iter().map(move |it| it.join(name)).filter(|path| is_executable(path))
}

/// Whether a program that is linked with the libraries in a directory may need it to run.
pub fn has_shared_libraries(directory: &Path) -> bool {
    let is_shared =
        |name: &str| name.ends_with(".so") || name.contains(".so.") || name.ends_with(".dylib");
    let mut entries = directory.read_dir().into_iter().flatten().flatten();
    entries.any(|entry| is_shared(&entry.file_name().to_string_lossy()))
}
