//! Spells commands so that they do not depend on where the checkout and the build directory are.
//!
//! Sources are reached through a link in the build directory. A path such as `../../src` would
//! tie a result to one layout of the two. Only arguments that are known to be paths are changed:
//! one in a `-D` or a run path is used when the program runs, and must stay as it is.

use crate::shell::{self, Step};
use crate::{Invocation, Tool, response_file};
use bstr::ByteSlice;
use hone_graph::{Kind, path};

/// The link to the checkout, relative to the build directory.
pub const SOURCE_LINK: &str = ".hone/src";
/// Stands for the path of the checkout where CMake has put that into the name of an object.
const OBJECT_LINK: &str = "hone-src";

/// Flags that are joined to a path. Each comes before any that is a prefix of it.
const JOINED: &str = "-isystem -iquote -idirafter -imacros -include -isysroot --sysroot= --include= \
    --version-script= -version-script= --dynamic-list= --export-dynamic-symbol-list= --script= \
    --dependency-file= --symbol-ordering-file= --retain-symbols-file= -rpath-link= --rpath-link= \
    -Map= --Map= --embed-dir= -specs= --specs= -MF -MT -MQ -I -L -F -B -T";
/// Flags whose next argument looks like a path, and is none that may change.
const KEEP_NEXT: &str = "-D -U -R -rpath --rpath -soname --soname -h -install_name -dynamic-linker \
    --dynamic-linker -f --auxiliary --filter --audit --depaudit -mllvm --param";
const PREFIX_MAPS: [&str; 3] = ["-ffile-prefix-map=", "-fdebug-prefix-map=", "-fmacro-prefix-map="];
/// Profiles and lists that know sources by their paths, which must therefore stay.
const MATCHES_PATHS: &str = "--coverage -coverage -ftest-coverage -fprofile- -fcs-profile- \
    -fcoverage- -fauto-profile -fbranch-probabilities -fsanitize-ignorelist -fsanitize-blacklist \
    -fsanitize-coverage-allowlist -fsanitize-coverage-ignorelist -finstrument-functions-exclude \
    --warning-suppression-mappings -fmodules";

pub struct Checkout {
    /// Both are absolute, and have no links in them.
    pub root: Vec<u8>,
    pub build: Vec<u8>,
    /// The root as it stands in the name of an object, with a slash at each end.
    mangled: Vec<u8>,
}

#[derive(Default)]
pub struct Respelled {
    pub line: Vec<u8>,
    /// The new content of the action's response file.
    pub response: Option<Vec<u8>>,
    /// The links that the line goes through, besides [`SOURCE_LINK`], and their targets.
    pub links: Vec<(Vec<u8>, Vec<u8>)>,
    /// Whether its debug information is told not to name the build directory.
    pub hides_directory: bool,
}

impl Checkout {
    pub fn new(root: Vec<u8>, build: Vec<u8>) -> Self {
        let mangled = [&root.replace(" ", "_").replace(":", "_")[..], b"/"].concat();
        Self { root, build, mangled }
    }

    /// Sources inside the build directory are reached without it.
    pub fn needs_link(&self) -> bool {
        path::within(&self.root, &self.build).is_none()
    }

    pub fn spell(&self, file: &[u8]) -> Vec<u8> {
        self.spell_noting(file, &mut Vec::new())
    }

    /// `response_file` is the one that hone writes for the action. Steps after a `cd` stay.
    pub fn respell(&self, line: &[u8], steps: &[Step], response_file: &[u8]) -> Respelled {
        let (mut result, mut edits) = (Respelled::default(), Vec::new());
        let in_place = steps.iter().take_while(|step| step.words[0].text != b"cd");
        for invocation in in_place.filter_map(Invocation::of) {
            let arguments = &invocation.arguments;
            if arguments.iter().any(|argument| has_prefix(argument, MATCHES_PATHS)) {
                continue;
            }
            let words = &invocation.step.words[invocation.program..];
            let mut speller = Speller { checkout: self, links: &mut result.links, keeps: false };
            let mut changes = Vec::new();
            for word in words[1..].iter().filter(|word| !word.expands) {
                if word.text.strip_prefix(b"@") == Some(response_file) {
                    let text = std::fs::read(path::from_bytes(response_file)).unwrap_or_default();
                    let old = response_file::split(&text);
                    let new: Vec<_> =
                        old.iter().map(|argument| speller.argument(argument)).collect();
                    if new != old && !new.iter().any(Vec::is_empty) {
                        result.response = Some(response_file::join(&new));
                    }
                } else if let new = speller.argument(&word.text)
                    && new != word.text
                {
                    changes.push((word.start..word.end, shell::quote_bytes(&new)));
                }
            }
            let added = self.added_flags(&invocation, &mut result.hides_directory);
            edits.push((words[0].end..words[0].end, added));
            edits.append(&mut changes);
        }
        result.line = shell::edit(line, edits);
        result
    }

    /// The command as its key has it: the flag that hides the build directory must name it.
    pub fn identify(&self, command: &[u8]) -> Vec<u8> {
        [".", &source_directory()].iter().fold(command.to_vec(), |command, shown| {
            let placeholder = format!("-fdebug-prefix-map=$PWD={shown} ");
            command.replace([&self.directory_flag(shown)[..], b" "].concat(), placeholder)
        })
    }

    /// Puts the generator's paths back into diagnostics or a depfile.
    pub fn restore_paths(&self, text: &[u8], is_depfile: bool) -> Option<Vec<u8>> {
        let (source, object) = (format!("{SOURCE_LINK}/"), format!("/{OBJECT_LINK}/"));
        if !text.contains_str(&source) && !text.contains_str(&object) {
            return None;
        }
        let escape = |text: &[u8]| match is_depfile {
            true => text.replace(" ", "\\ ").replace("#", "\\#").replace("$", "$$"),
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

    fn spell_noting(&self, file: &[u8], links: &mut Vec<(Vec<u8>, Vec<u8>)>) -> Vec<u8> {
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
            // A name that starts with these would be taken for something else.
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

    /// They go before the command's own flags, which therefore win.
    fn added_flags(&self, invocation: &Invocation<'_>, hides_directory: &mut bool) -> Vec<u8> {
        let (arguments, mut flags) = (&invocation.arguments, Vec::new());
        if invocation.tool != Tool::Driver || !invocation.compiles() {
            return flags;
        }
        if invocation.has("-emit-pch") {
            // Otherwise a precompiled header is useless once its sources have been touched.
            flags.extend(b" -Xclang -fno-pch-timestamp");
        }
        if arguments.iter().any(|argument| crate::invocation::asks_for_debug_info(argument)) {
            *hides_directory = true;
            // gdb looks for a source in the directory of the compile and then in its own. With
            // the link for the first, it finds sources from the build directory and the checkout.
            let is_in_checkout =
                |file: &[u8]| path::within(&self.spell(file), SOURCE_LINK.as_bytes()).is_some();
            let names_link = invocation.kind() == Kind::COMPILE
                && invocation.sources().all(is_in_checkout)
                && !arguments.iter().any(|argument| argument.starts_with(b"-gsplit-dwarf"));
            flags.push(b' ');
            if names_link {
                flags.extend(self.directory_flag(&source_directory()));
                let maps = format!(
                    " -fdebug-prefix-map={SOURCE_LINK}=. -fdebug-prefix-map={SOURCE_LINK}/="
                );
                flags.extend(maps.bytes());
            } else {
                flags.extend(self.directory_flag("."));
            }
        }
        flags
    }

    fn directory_flag(&self, shown: &str) -> Vec<u8> {
        shell::quote_bytes(
            &[b"-fdebug-prefix-map=", &self.build[..], b"=", shown.as_bytes()].concat(),
        )
    }
}

/// gdb joins a relative directory to itself when Clang has written the line table.
fn source_directory() -> String {
    format!("/proc/self/cwd/{SOURCE_LINK}")
}

/// Goes through one command's arguments in order.
struct Speller<'a> {
    checkout: &'a Checkout,
    links: &'a mut Vec<(Vec<u8>, Vec<u8>)>,
    /// The next argument is to stay as it is.
    keeps: bool,
}

impl Speller<'_> {
    fn argument(&mut self, argument: &[u8]) -> Vec<u8> {
        if matches!(argument, b"-Xlinker" | b"-Xclang" | b"-Xpreprocessor" | b"-Xassembler") {
            return argument.to_vec();
        }
        if let [b'-', b'W', b'l' | b'p' | b'a', b',', list @ ..] = argument {
            let parts: Vec<_> = list.split_str(",").map(|part| self.argument(part)).collect();
            return [&argument[..4], &parts.join(&b',')].concat();
        }
        let keeps_next = KEEP_NEXT.split_whitespace().any(|flag| flag.as_bytes() == argument);
        if std::mem::replace(&mut self.keeps, keeps_next) {
            return argument.to_vec();
        }
        if let Some(flag) = PREFIX_MAPS.iter().find(|flag| argument.starts_with_str(flag))
            && let Some((old, new)) = argument[flag.len()..].split_once_str("=")
            && let old = self.checkout.spell(old)
            && old.starts_with_str(SOURCE_LINK)
        {
            return [flag.as_bytes(), &old, b"=", new].concat();
        }
        let flag = JOINED.split_whitespace().find(|flag| argument.starts_with_str(flag));
        let (flag, file) = argument.split_at(flag.map_or(0, str::len));
        // A library that has no name of its own is later loaded by the path that it was linked by.
        let name = path::split(file).1;
        let is_shared =
            name.ends_with(b".so") || name.contains_str(".so.") || name.ends_with(b".dylib");
        match file {
            [] | [b'-' | b'@', ..] => argument.to_vec(),
            _ if is_shared && flag.is_empty() && !name.ends_with(b".o") => argument.to_vec(),
            _ => [flag, &self.checkout.spell_noting(file, self.links)].concat(),
        }
    }
}

fn has_prefix(argument: &[u8], prefixes: &str) -> bool {
    argument.starts_with(b"-") && prefixes.split_whitespace().any(|it| argument.starts_with_str(it))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn checkout() -> Checkout {
        Checkout::new(b"/my src".to_vec(), b"/my src/out/b".to_vec())
    }

    fn respelled(line: &str) -> String {
        let steps = shell::split(line.as_bytes()).unwrap();
        let new = checkout().respell(line.as_bytes(), &steps, b"").line;
        checkout().identify(&new).to_str().unwrap().to_owned()
    }

    #[test]
    fn paths_that_only_the_tool_uses_lose_the_checkout() {
        for (line, expected) in [
            (
                "cc '-I/my src' -I'/my src/out/b' -I../../x -I../../.. -c '/my src/a.c'",
                "cc -I.hone/src -I. -I.hone/src/x -I../../.. -c .hone/src/a.c",
            ),
            ("ar qc x.a t.dir/my_src/a.o && :", "ar qc x.a t.dir/hone-src/a.o && :"),
            (
                "cc a.o '-Wl,--version-script,/my src/v,-rpath,/my src/l'",
                "cc a.o '-Wl,--version-script,.hone/src/v,-rpath,/my src/l'",
            ),
            (
                "cc -g '-fmacro-prefix-map=/my src/=' -c g.c",
                "cc -fdebug-prefix-map=$PWD=. -g -fmacro-prefix-map=.hone/src/= -c g.c",
            ),
        ] {
            assert_eq!(respelled(line), expected);
        }
    }

    #[test]
    fn paths_that_outlive_the_command_stay() {
        for line in [
            "cc '-DDATA=\"/my src\"' -D '/my src' -I'/my src2' -c a.c",
            "cc a.o '/my src/libx.so.1' -Xlinker -rpath -Xlinker '/my src' -Wl,-rpath -Wl,../../l",
            "cc --coverage -g -c '/my src/a.c'",
            "cd x && cc -c '/my src/a.c'",
            "cp '/my src/a' b",
        ] {
            assert_eq!(respelled(line), line);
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
