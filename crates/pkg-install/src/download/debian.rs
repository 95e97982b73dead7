//! `debian:PATH` names a file on whichever mirror of Debian this machine uses.

use std::process::{Command, Stdio};

const SCHEME: &str = "debian:";

/// `None` if `url` has this scheme, and apt knows no mirror.
pub fn resolve(url: &str) -> Option<String> {
    let Some(path) = url.strip_prefix(SCHEME) else { return Some(url.into()) };
    let mut apt = Command::new("apt-get");
    apt.args(["indextargets", "--format", "$(LABEL)|$(REPO_URI)"]).stdin(Stdio::null());
    on_mirror(&String::from_utf8_lossy(&apt.output().ok()?.stdout), path)
}

/// The archives for security and of third parties have other labels.
fn on_mirror(targets: &str, path: &str) -> Option<String> {
    let mut mirrors = targets.lines().filter_map(|line| line.strip_prefix("Debian|"));
    let mirror = mirrors.find(|it| it.starts_with("http"))?;
    Some(format!("{}/{path}", mirror.trim_end_matches('/')))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_is_looked_for_on_the_main_archives_mirror_alone() {
        let others = "Debian-Security|http://a.example/security/\nDebian|cdrom:[disc]/\n";
        assert_eq!(on_mirror(others, "pool/z.tar"), None);
        let all = format!("{others}Debian|http://b.example/debian/\n");
        assert_eq!(on_mirror(&all, "pool/z.tar").unwrap(), "http://b.example/debian/pool/z.tar");
    }
}
