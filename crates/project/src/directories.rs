//! The directories into which a project installs, by their names in the GNU Coding Standards.

use hone_base::path;
use std::collections::BTreeMap;
use std::path::Path;

pub const DEFAULT_PREFIX: &str = "/usr/local";

/// Each name, the directory that its default is in, and that default. No directory means the prefix.
pub const NAMES: [(&str, Option<&str>, &str); 12] = [
    ("bindir", None, "bin"),
    ("sbindir", None, "sbin"),
    ("libdir", None, "lib"),
    ("libexecdir", None, "libexec"),
    ("includedir", None, "include"),
    ("sysconfdir", None, "etc"),
    ("localstatedir", None, "var"),
    ("datadir", None, "share"),
    ("mandir", Some("datadir"), "man"),
    ("infodir", Some("datadir"), "info"),
    ("localedir", Some("datadir"), "locale"),
    ("docdir", Some("datadir"), "doc"),
];

/// All directories but a `docdir` that is not given, whose default has the project's name. Each is
/// a path from the prefix, unless it is outside it.
pub fn resolve(prefix: &Path, given: &BTreeMap<String, String>) -> BTreeMap<String, String> {
    let mut all = BTreeMap::<String, String>::new();
    for (name, parent, default) in NAMES {
        let value = match (given.get(name), parent) {
            (Some(value), _) => prefix.join(value),
            (None, _) if name == "docdir" => continue,
            (None, Some(parent)) => prefix.join(&all[parent]).join(default),
            (None, None) if prefix == Path::new("/usr") && ["etc", "var"].contains(&default) => {
                Path::new("/").join(default)
            }
            (None, None) => prefix.join(default),
        };
        all.insert(name.into(), from_prefix(prefix, &value));
    }
    all
}

/// A directory as a path from the prefix, unless it is outside it.
pub fn from_prefix(prefix: &Path, directory: &Path) -> String {
    let [whole, prefix] =
        [&prefix.join(directory), prefix].map(|it| path::canonical(path::to_bytes(it)));
    let inner = path::within(&whole, &prefix).map(|it| if it.is_empty() { b"." } else { it });
    String::from_utf8_lossy(inner.unwrap_or(&whole)).into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_directory_is_from_the_prefix_unless_it_is_outside_it() {
        let given = [("libdir", "/usr/lib64/"), ("datadir", "data"), ("bindir", "/bin")];
        let all = resolve("/usr".as_ref(), &given.map(|(a, b)| (a.into(), b.into())).into());
        let names = ["libdir", "mandir", "bindir", "sysconfdir", "includedir"];
        assert_eq!(names.map(|it| &*all[it]), ["lib64", "data/man", "/bin", "/etc", "include"]);
        assert_eq!(resolve("/opt/x".as_ref(), &BTreeMap::new())["sysconfdir"], "etc");
    }
}
