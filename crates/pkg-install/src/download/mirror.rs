//! Where a mirror may have a file.

use super::{Download, http};

/// Those that Spack keeps in a mirror, each before any that it ends in.
const EXTENSIONS: [&str; 21] = [
    ".tar.gz", ".tar.bz2", ".tar.xz", ".tar.Z", ".tar.zst", ".TAR.gz", ".TAR.bz2", ".TAR.xz",
    ".TAR.Z", ".tar", ".TAR", ".gz", ".bz2", ".xz", ".Z", ".zip", ".tgz", ".tbz2", ".tbz", ".txz",
    ".whl",
];
/// For an address that shows none. Spack's recipe then names it, and the import drops that.
const USUAL_EXTENSIONS: [&str; 5] = [".tar.gz", ".zip", ".tgz", ".tar.bz2", ".tar.xz"];

/// A mirror may be a flat directory of archives, another install tree's downloads, or one of Spack's.
pub fn places(download: &Download, mirror: &str, stem: &str) -> Vec<String> {
    let sum = download.sha256.to_string();
    let mut extensions = Vec::from_iter(download.urls.iter().filter_map(|it| extension(it)));
    extensions.sort_unstable();
    extensions.dedup();
    if extensions.is_empty() {
        extensions.extend(USUAL_EXTENSIONS);
    }
    // Spack gives none to a file that is not unpacked, such as a patch.
    extensions.push("");
    let by_sum = format!("_source-cache/archive/{}/{sum}", &sum[..2]);
    let of_spack =
        extensions.iter().flat_map(|it| [format!("{by_sum}{it}"), format!("{stem}{it}")]);
    let paths = download.file_names().chain([sum.clone()]).chain(of_spack);
    let spell = |path: String| if mirror.contains("://") { http::encode(&path) } else { path };
    paths.map(|path| format!("{}/{}", mirror.trim_end_matches('/'), spell(path))).collect()
}

/// It may end the query, as in `get?file=a.zip`, or come before SourceForge's `/download`.
fn extension(url: &str) -> Option<&'static str> {
    if url.contains("github.com/") && url.contains("/tarball/") {
        return Some(".tar.gz");
    } else if url.contains("github.com/") && url.contains("/zipball/") {
        return Some(".zip");
    }
    [url, url.split(['?', '#']).next()?].into_iter().find_map(|text| {
        let text = text.strip_suffix("/download").unwrap_or(text);
        EXTENSIONS.into_iter().find(|it| text.ends_with(it))
    })
}
