//! The headers that a compile may read, found without running the preprocessor. Conditions are
//! ignored, and a name is followed into every directory that has it, so the answer errs towards more.

use bstr::ByteSlice;
use foldhash::{HashMap, HashSet};
use hone_base::text::without_byte_order_mark;
use hone_base::{Stamp, lock, path};
use std::fs;
use std::os::unix::ffi::OsStringExt;
use std::sync::{Arc, Mutex};

/// A larger file is assumed to be data, and is not scanned.
const MAX_SCANNED_BYTES: u64 = 64 << 20;
/// Ends a search that goes round a cycle of links.
const MAX_FILES: usize = 100_000;

/// Remembers files and directories from one compile to the next, for as long as their stamps hold.
#[derive(Default)]
pub struct Scanner {
    files: Memo<Directives>,
    listings: Memo<Names>,
}

#[derive(Default)]
pub struct Includes {
    pub files: Vec<Vec<u8>>,
    /// The directories that a compiler looks in or passes through to find the files.
    pub directories: Vec<Vec<u8>>,
}

#[derive(Debug, Default, PartialEq)]
struct Directives {
    names: Vec<Vec<u8>>,
    /// The macros that `#include MACRO` names.
    computed: Vec<Vec<u8>>,
    /// Each macro that is defined as what may be a header's name, and that name.
    defined: Vec<(Vec<u8>, Vec<u8>)>,
}

type Names = HashSet<Vec<u8>>;

enum Listing {
    Steady(Arc<Names>),
    /// The build writes there. To list it again for each compile would cost the square of its size.
    Changing,
}

type Entries<T> = HashMap<Vec<u8>, (Stamp, Arc<T>)>;

#[derive(Default)]
struct Memo<T>(Mutex<Entries<T>>);

impl<T> Memo<T> {
    fn get(&self, name: &[u8], stamp: Stamp, make: impl FnOnce() -> T) -> Arc<T> {
        let entries = || lock(&self.0);
        let known = entries().get(name).filter(|it| it.0 == stamp).map(|it| it.1.clone());
        known.unwrap_or_else(|| {
            let value = Arc::new(make());
            entries().insert(name.to_vec(), (stamp, value.clone()));
            value
        })
    }
}

impl Scanner {
    /// Each of `definitions` is as `-D` takes it.
    pub fn scan(&self, sources: &[Vec<u8>], search: &[Vec<u8>], definitions: &[&[u8]]) -> Includes {
        let mut scan = Scan { pending: sources.to_vec(), ..Scan::default() };
        scan.defined.extend(definitions.iter().filter_map(|it| {
            let (name, value) = it.split_once_str("=")?;
            Some((name.to_vec(), header_name(value).unwrap_or(value).to_vec()))
        }));
        let (mut searched, mut read) = (HashSet::default(), HashSet::default());
        while !scan.pending.is_empty() && read.len() < MAX_FILES {
            while let Some(file) = scan.pending.pop().filter(|_| read.len() < MAX_FILES) {
                let Some(directives) = self.directives(&file, &mut read) else { continue };
                let beside = path::split(&file).0.unwrap_or(b".");
                for name in &directives.names {
                    scan.seek(self, beside, name);
                    if !searched.contains(name) {
                        searched.insert(name.clone());
                        search.iter().for_each(|directory| scan.seek(self, directory, name));
                    }
                }
                scan.defined.extend(directives.defined.iter().cloned());
                scan.computed
                    .extend(directives.computed.iter().map(|it| (it.clone(), beside.into())));
                scan.found.files.push(file);
            }
            for (beside, name) in scan.computed_names() {
                for directory in search.iter().chain([&beside]) {
                    scan.seek(self, directory, &name);
                }
            }
        }
        scan.found
    }

    /// `None` if `file` is no regular file, or is already in `read`.
    fn directives(&self, file: &[u8], read: &mut HashSet<Vec<u8>>) -> Option<Arc<Directives>> {
        let name = path::canonical(file);
        read.insert(name.clone()).then_some(())?;
        let metadata = fs::metadata(path::from_bytes(file)).ok().filter(fs::Metadata::is_file)?;
        Some(self.files.get(&name, Stamp::from(&metadata), || match metadata.len() {
            ..MAX_SCANNED_BYTES => parse(&fs::read(path::from_bytes(file)).unwrap_or_default()),
            _ => Directives::default(),
        }))
    }

    fn listing(&self, directory: &[u8]) -> Option<Listing> {
        let metadata =
            fs::metadata(path::from_bytes(directory)).ok().filter(fs::Metadata::is_dir)?;
        let stamp = Stamp::from(&metadata);
        if lock(&self.listings.0).get(directory).is_some_and(|it| it.0 != stamp) {
            return Some(Listing::Changing);
        }
        Some(Listing::Steady(self.listings.get(directory, stamp, || {
            let entries = fs::read_dir(path::from_bytes(directory)).into_iter().flatten().flatten();
            entries.map(|entry| entry.file_name().into_vec()).collect()
        })))
    }
}

#[derive(Default)]
struct Scan {
    found: Includes,
    pending: Vec<Vec<u8>>,
    listings: HashMap<Vec<u8>, Option<Listing>>,
    defined: Vec<(Vec<u8>, Vec<u8>)>,
    /// Each with the directory of the file that includes it.
    computed: HashSet<(Vec<u8>, Vec<u8>)>,
    tried: HashSet<(Vec<u8>, Vec<u8>)>,
}

impl Scan {
    fn seek(&mut self, scanner: &Scanner, directory: &[u8], name: &[u8]) {
        if name.starts_with(b"/") {
            return self.pending.extend((!hone_base::is_installed(name)).then(|| name.to_vec()));
        }
        let mut reached = std::borrow::Cow::Borrowed(directory);
        for part in name.split_str("/").filter(|part| !matches!(*part, b"" | b".")) {
            if !self.listings.contains_key(&*reached) {
                let listing = scanner.listing(&reached);
                self.found.directories.extend(listing.is_some().then(|| reached.to_vec()));
                self.listings.insert(reached.to_vec(), listing);
            }
            let inner = || [&reached, &b"/"[..], part].concat();
            let is_there = match &self.listings[&*reached] {
                Some(Listing::Steady(names)) => part == b".." || names.contains(part),
                Some(Listing::Changing) => path::from_bytes(&inner()).symlink_metadata().is_ok(),
                None => false,
            };
            if !is_there {
                return;
            }
            reached = path::canonical(&inner()).into();
        }
        self.pending.push(reached.into_owned());
    }

    /// The untried values of computed includes, each with the directory to look in.
    fn computed_names(&mut self) -> Vec<(Vec<u8>, Vec<u8>)> {
        let mut values = HashMap::<_, Vec<_>>::default();
        for (name, value) in self.defined.iter().filter(|_| !self.computed.is_empty()) {
            values.entry(name).or_default().push(value);
        }
        let pairs = self.computed.iter().flat_map(|(name, beside)| {
            values.get(name).into_iter().flatten().map(|&value| (beside.clone(), value.clone()))
        });
        pairs.filter(|pair| self.tried.insert(pair.clone())).collect()
    }
}

fn parse(text: &[u8]) -> Directives {
    let mut found = Directives::default();
    for line in without_byte_order_mark(text).lines() {
        // NASM's directives start with a percent sign.
        let [b'#' | b'%', rest @ ..] = line.trim_ascii_start() else { continue };
        match word(rest) {
            (b"include" | b"include_next" | b"import" | b"embed", rest) => {
                match header_name(rest) {
                    Some(name) => found.names.push(name.to_vec()),
                    None => found.computed.push(word(rest).0.to_vec()),
                }
            }
            (b"define", rest) => {
                let (name, value) = word(rest);
                let value =
                    header_name(value).filter(|it| it.contains(&b'.') && !it.contains(&b' '));
                found.defined.extend(value.map(|value| (name.to_vec(), value.to_vec())));
            }
            _ => {}
        }
    }
    for mark in ["__has_include", "__has_embed", "incbin", ".include"] {
        let names = text.find_iter(mark).filter_map(|start| {
            let rest = word(&text[start + 1..]).1.trim_start_with(|c| " \t(\\".contains(c));
            // In C, the quotes of an assembler's directive are escaped.
            header_name(rest).map(|name| name.strip_suffix(b"\\").unwrap_or(name).to_vec())
        });
        found.names.extend(names);
    }
    found
}

fn word(text: &[u8]) -> (&[u8], &[u8]) {
    let text = text.trim_ascii_start();
    text.split_at(text.iter().take_while(|it| it.is_ascii_alphanumeric() || **it == b'_').count())
}

fn header_name(text: &[u8]) -> Option<&[u8]> {
    let (end, rest) = match text.trim_ascii_start() {
        [b'"', rest @ ..] => (b'"', rest),
        [b'<', rest @ ..] => (b'>', rest),
        _ => return None,
    };
    let len = rest.find_byteset([end, b'\n']).filter(|&len| len > 0 && rest[len] == end)?;
    Some(&rest[..len])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_way_of_naming_a_file_is_followed_and_nothing_else_is() {
        let root = tempfile::tempdir().unwrap();
        let main = "\u{feff}#include \"../top.h\"\r\n # include<deep/a.h>\n#if __has_include( <maybe.h>)\n\
            #include NAME\n#include GIVEN\nasm(\".incbin \\\"data.bin\\\"\");\n#include <stdio.h>\n";
        let files = [
            ("src/main.c", main),
            ("top.h", "#include \"src/../top.h\"\n#define NAME <named.h>\n"),
            ("one/deep/a.h", "#include_next <deep/a.h>"),
            ("two/deep/a.h", "#embed \"b.txt\""),
            ("two/deep/b.txt", ""),
            ("two/maybe.h", ""),
            ("two/named.h", ""),
            ("one/given.h", ""),
            ("one/data.bin", ""),
            ("one/unused.h", ""),
        ];
        let whole = |name: &str| path::to_bytes(&root.path().join(name)).to_vec();
        for (name, text) in files {
            hone_base::publish(path::from_bytes(&whole(name)), text.as_bytes()).unwrap();
        }
        let (sources, search) = ([whole("src/main.c")], ["one", "two", "none"].map(whole));
        let mut found = Scanner::default().scan(&sources, &search, &[b"GIVEN=\"given.h\""]).files;
        let mut expected: Vec<_> = files[..9].iter().map(|(name, _)| whole(name)).collect();
        [&mut found, &mut expected].into_iter().for_each(|names| names.sort());
        assert_eq!(found, expected);
    }
}
