//! GCC opens a system header by its real path if that is shorter, so its trace lacks the link.

use hone_base::path;
use hone_graph::{Query, QueryKind};
use std::path::PathBuf;
use std::sync::LazyLock;

/// Each such link among the system's headers, with its real path.
static LINKS: LazyLock<Vec<(PathBuf, PathBuf)>> = LazyLock::new(|| {
    let mut links = Vec::new();
    let mut pending = vec![PathBuf::from("/usr/include"), "/usr/local/include".into()];
    while let Some(directory) = pending.pop() {
        for entry in directory.read_dir().into_iter().flatten().flatten() {
            let (Ok(kind), file) = (entry.file_type(), entry.path()) else { continue };
            if kind.is_symlink() {
                let real = file.canonicalize().ok();
                let shorter = real.filter(|real| real.as_os_str().len() < file.as_os_str().len());
                links.extend(shorter.map(|real| (file, real)));
            } else if kind.is_dir() && directory.starts_with("/usr/local") {
                pending.push(file);
            }
        }
    }
    links.sort();
    links
});

/// Asks about each link that may have led to one of the `opened` files.
pub fn queries(opened: &[&[u8]]) -> impl Iterator<Item = Query> {
    let is_used =
        |real: &PathBuf| opened.iter().any(|it| path::within(it, path::to_bytes(real)).is_some());
    let used = LINKS.iter().filter(move |(_, real)| is_used(real));
    used.map(|(link, _)| Query::new(QueryKind::Link, path::to_bytes(link)))
}
