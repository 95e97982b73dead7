//! Spells commands so that they do not depend on where the checkout and the build directory are.
//!
//! Sources are reached through a link in the build directory, which is there only during a build.
//! A path such as `../../src` would tie a result to one layout of the two.

mod arguments;
mod line;

pub(crate) use arguments::prefix_map;
pub use line::Changes;
pub(crate) use line::links_raw_data;

use bstr::ByteSlice;
use hone_base::layout::SOURCE_LINK;
use hone_base::path;
use hone_graph::{Place, Places, Role};

/// Stands for the path of the checkout where CMake has put that into the name of an object.
const OBJECT_LINK: &str = "hone-src";

/// A symbolic link in the build directory, and its target.
pub type Link = (Vec<u8>, Vec<u8>);

pub struct Checkout {
    /// Both are absolute, and have no links in them.
    pub root: Vec<u8>,
    pub build: Vec<u8>,
    /// The root as it stands in the name of an object, with a slash at each end.
    mangled: Vec<u8>,
}

impl Checkout {
    pub fn new(root: Vec<u8>, build: Vec<u8>) -> Self {
        let mangled = [&root.replace(" ", "_").replace(":", "_")[..], b"/"].concat();
        Self { root, build, mangled }
    }

    /// The ways in which an unmodified command may name the checkout and the build directory.
    pub fn places(&self) -> Places {
        let (root, build) = (path::from_bytes(&self.root), path::from_bytes(&self.build));
        let shared = root.components().zip(build.components()).take_while(|(a, b)| a == b).count();
        let climb = build.components().skip(shared).map(|_| std::path::Component::ParentDir);
        let relative: std::path::PathBuf = climb.chain(root.components().skip(shared)).collect();
        let in_names = [b".dir", &self.mangled[..self.mangled.len() - 1]].concat();
        let all = [
            (Role::Build, self.build.clone(), true),
            (Role::Source, self.root.clone(), root != build),
            (Role::SourceInNames, in_names, self.root.len() > 1),
            (Role::RelativeSource, path::to_bytes(&relative).to_vec(), relative.starts_with("..")),
        ];
        Places::new(all.into_iter().filter(|it| it.2).map(|(role, path, _)| Place { role, path }))
    }

    /// Whether the link to the sources is needed. It is not if they are inside the build directory.
    pub fn needs_link(&self) -> bool {
        path::within(&self.root, &self.build).is_none()
    }

    pub fn spell(&self, file: &[u8]) -> Vec<u8> {
        self.spell_noting(file, &mut Vec::new())
    }

    /// Puts the generator's paths back into diagnostics or a depfile.
    pub fn restore_paths(&self, text: &[u8], is_depfile: bool) -> Option<Vec<u8>> {
        let (source, object) = (format!("{SOURCE_LINK}/"), format!("/{OBJECT_LINK}/"));
        if !text.contains_str(&source) && !text.contains_str(&object) {
            return None;
        }
        let escape = |text: &[u8]| match is_depfile {
            true => crate::escape_for_depfile(text),
            false => text.to_vec(),
        };
        let (root, build) = (escape(&self.root), [&escape(&self.build)[..], b"/"].concat());
        let (mut restored, mut parts) = (Vec::new(), text.split_str(&source));
        restored.extend(parts.next().unwrap_or_default());
        for part in parts {
            let is_here = restored.ends_with(b"./") && !restored.ends_with(b"../");
            let spare =
                if restored.ends_with(&build) { build.len() } else { 2 * usize::from(is_here) };
            if spare == 0 && restored.ends_with(b"/") {
                restored.extend(source.bytes());
            } else {
                restored.truncate(restored.len() - spare);
                restored.extend([&root[..], b"/"].concat());
            }
            restored.extend(part);
        }
        let mangled = escape(&self.mangled);
        let mut whole = Vec::new();
        for word in restored.split_inclusive(u8::is_ascii_whitespace) {
            match word.find(".dir/").filter(|&start| word[start..].contains_str(&object)) {
                Some(_) => whole.extend(word.replacen(&object, &mangled, 1)),
                None => whole.extend(word),
            }
        }
        Some(whole)
    }

    fn spell_noting(&self, file: &[u8], links: &mut Vec<Link>) -> Vec<u8> {
        let (mut base, mut rest) = (&self.build[..], file);
        while let Some(inner) = path::within(rest, b"..") {
            (base, rest) = (path::split(base).0.unwrap_or(b"/"), inner);
        }
        let whole = match rest.len() < file.len() {
            true => [base.strip_suffix(b"/").unwrap_or(base), b"/", rest].concat(),
            false => file.to_vec(),
        };
        let slash = if file.ends_with(b"/") { "/" } else { "" };
        let local = match (path::within(&whole, &self.build), path::within(&whole, &self.root)) {
            (Some([]), _) => return format!(".{slash}").into(),
            // Without `./`, such a name would read as a flag, a response file or an absolute path.
            (Some(rest @ [b'-' | b'@' | b'/' | b'=', ..]), _) => return [b"./", rest].concat(),
            (Some(rest), _) => rest,
            (None, Some([])) => return format!("{SOURCE_LINK}{slash}").into(),
            (None, Some(rest)) => return [SOURCE_LINK.as_bytes(), b"/", rest].concat(),
            (None, None) => file,
        };
        let target_directory = local.find(".dir/").filter(|_| !local.starts_with(b"/"));
        match target_directory.and_then(|start| Some(start + local[start..].find(&self.mangled)?)) {
            Some(start) => {
                let link = [&local[..start], b"/", OBJECT_LINK.as_bytes()].concat();
                let entry = (link.clone(), self.mangled.trim_with(|c| c == '/').to_vec());
                if links.last() != Some(&entry) {
                    links.push(entry);
                }
                [&link[..], b"/", &local[start + self.mangled.len()..]].concat()
            }
            None => local.to_vec(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use hone_base::shell;

    fn checkout() -> Checkout {
        Checkout::new(b"/my src".to_vec(), b"/my src/out/b".to_vec())
    }

    fn respelled(line: &str) -> String {
        let steps = shell::split(line.as_bytes()).unwrap();
        let new = checkout().respell(line.as_bytes(), &steps, b"");
        let to_the_top = " -fmacro-prefix-map=$PWD'/.hone/src/=' -fmacro-prefix-map=.hone/src/= -";
        let line = new.changes.identify(&new.line);
        line.to_str().unwrap().replacen(
            to_the_top,
            if line.contains_str(" -g") { to_the_top } else { " TOP -" },
            1,
        )
    }

    #[test]
    fn paths_that_only_the_tool_uses_lose_the_checkout() {
        for (line, expected) in [
            (
                "cc '-I/my src' -I'/my src/out/b' -I../../x -I../../.. -c '/my src/a.c'",
                "cc TOP -I.hone/src -I. -I.hone/src/x -I../../.. -c .hone/src/a.c",
            ),
            (
                "cc -fprofile-use=.hone/p -fcs-profile-generate -c '/my src/a.c'",
                "cc TOP -fprofile-use=.hone/p -fcs-profile-generate -c .hone/src/a.c",
            ),
            ("ar qc x.a t.dir/my_src/a.o && :", "ar qc x.a t.dir/hone-src/a.o && :"),
            (
                "cc a.o '-Wl,--version-script,/my src/v,-rpath,/my src/l'",
                "cc a.o '-Wl,--version-script,.hone/src/v,-rpath,/my src/l'",
            ),
            (
                "cc -g '-fmacro-prefix-map=/my src/=' -c g.c",
                "cc -fmacro-prefix-map=$PWD'/.hone/src/=' -fdebug-prefix-map=$PWD'=.' -fdebug-prefix-map=.hone/src=. -fdebug-prefix-map=.hone/src/= -g -fmacro-prefix-map=.hone/src/= -c g.c",
            ),
            (
                "cc a.o -o a && cd '/my src/out/b/x' && strip '/my src/out/b/a'",
                "cc a.o -o a && cd $PWD/x && strip $PWD/a",
            ),
        ] {
            assert_eq!(respelled(line), expected);
        }
    }

    #[test]
    fn paths_that_outlive_the_command_stay() {
        for line in [
            "cc '-DDATA=\"/my src\"' -D '/my src' -I'/my src2' -c a.s",
            "cc a.o '/my src/libx.so.1' -Xlinker -rpath -Xlinker '/my src' -Wl,-rpath -Wl,../../l",
            "cc --coverage -g -c '/my src/a.c'",
            "cc -fprofile-generate -c '/my src/a.c'",
            "cc -fprofile-use=.hone/p --coverage -c '/my src/a.c'",
            "cd x && cc -c '/my src/a.c'",
            "cp '/my src/a' b",
            "cc a.o '/my src/plug.ext'",
            "ld -r -b binary '/my src/data.o'",
            "cc -Wl,--format=binary '/my src/data.o'",
        ] {
            assert_eq!(respelled(line), line);
        }
    }

    #[test]
    fn a_directory_is_not_mapped_if_the_map_would_catch_more_or_be_misread() {
        for (build, line) in [("/b", "cc -g -I/b-deps -c a.c"), ("/a=b", "cc -g -c a.c")] {
            let steps = shell::split(line.as_bytes()).unwrap();
            let new =
                Checkout::new(b"/src".to_vec(), build.into()).respell(line.as_bytes(), &steps, b"");
            assert!(!new.line.contains_str("-fdebug") && !new.changes.hides_directory, "{line}");
        }
    }

    #[test]
    fn depfiles_get_the_generators_paths_back() {
        let text = br"t.dir/hone-src/a.o: .hone/src/a.c ./.hone/src/b.h /my\ src/out/b/.hone/src/c.h ../.hone/src/d.h hone-src/e.h";
        let restored = checkout().restore_paths(text, true).unwrap();
        let expected = r"t.dir/my_src/a.o: /my\ src/a.c /my\ src/b.h /my\ src/c.h ../.hone/src/d.h hone-src/e.h";
        assert_eq!(restored.as_bstr(), expected);
    }
}
