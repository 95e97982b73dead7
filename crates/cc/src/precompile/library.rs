//! The standard library and the system's C headers, as one compiler with one set of flags has them.
//!
//! One run of the preprocessor over all of them shows which files each includes, and what each file
//! defines and declares. The standards let these headers come in any order.

use super::declarations::{self, Entity};
use super::name::Name;
use super::outline::{Macro, header_name};
use crate::tokens::{entered_file, is_name, spliced_line_len, tokens};
use bstr::ByteSlice;
use foldhash::{HashMap, HashSet};
use hone_base::path;
use serde::{Deserialize, Serialize};
use std::sync::{Arc, OnceLock};

const HEADERS: &str = "cstddef cstdint cstdarg cstdlib cstring cstdio cctype cerrno cfenv cfloat cinttypes \
    climits clocale cmath csetjmp csignal ctime cwchar cwctype cassert type_traits utility new typeinfo \
    initializer_list exception limits iosfwd string string_view stdexcept system_error tuple array vector \
    deque list forward_list map set unordered_map unordered_set queue stack bitset iterator algorithm \
    numeric functional memory atomic ratio chrono optional variant any typeindex charconv ios streambuf \
    ostream istream sstream iostream fstream iomanip locale mutex shared_mutex condition_variable thread \
    future random regex complex valarray filesystem memory_resource version compare concepts bit numbers \
    span ranges source_location format expected cxxabi.h stddef.h stdint.h stdarg.h stdbool.h stdlib.h \
    string.h strings.h stdio.h ctype.h errno.h fenv.h float.h inttypes.h limits.h locale.h math.h setjmp.h \
    signal.h time.h wchar.h wctype.h assert.h unistd.h fcntl.h pthread.h sched.h semaphore.h dirent.h \
    dlfcn.h poll.h regex.h endian.h byteswap.h alloca.h malloc.h getopt.h sys/types.h sys/stat.h \
    sys/time.h sys/mman.h sys/param.h sys/wait.h sys/resource.h sys/uio.h sys/socket.h";
/// What a compiler may define without listing it.
pub const BUILT_IN: &str = "__has_include __has_include_next __has_builtin __has_feature __has_extension \
    __has_attribute __has_cpp_attribute __has_c_attribute __has_declspec_attribute __has_warning \
    __is_identifier __FILE__ __FILE_NAME__ __LINE__ __COUNTER__ __DATE__ __TIME__ _Pragma";

/// The index of one of the library's files. The first stands for the compiler and its flags.
pub type FileIndex = usize;
pub const COMPILER: FileIndex = 0;

#[derive(Default, Serialize, Deserialize)]
pub struct File {
    pub path: Vec<u8>,
    pub tokens: usize,
    /// The names in its `#include` lines, and the files that those lead to.
    pub includes: Vec<(Vec<u8>, FileIndex)>,
}

#[derive(Serialize, Deserialize)]
pub struct Declared {
    pub file: FileIndex,
    pub is_global: bool,
    pub entity: Entity,
}

#[derive(Serialize, Deserialize)]
pub struct Defined {
    /// Each file that defines or undefines it.
    pub files: Vec<FileIndex>,
    /// Its first definition, from its name on.
    text: Vec<u8>,
    #[serde(skip)]
    parsed: OnceLock<Arc<Macro>>,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Library {
    pub is_clang: bool,
    /// Where the compiler looks for a header if no flag says more.
    pub directories: Vec<Vec<u8>>,
    pub files: Vec<File>,
    /// What `#include <name>` leads to.
    pub headers: HashMap<Vec<u8>, FileIndex>,
    pub declarations: HashMap<Name, Vec<Declared>>,
    pub macros: HashMap<Name, Defined>,
    /// The files whose code or directives have each name.
    pub users: HashMap<Name, Vec<FileIndex>>,
    /// The names that a macro of the library may bring into any file.
    pub in_macros: HashSet<Name>,
}

/// The text whose preprocessed form [`Library::read`] takes.
pub fn survey_text() -> Vec<u8> {
    let probes = BUILT_IN
        .split_whitespace()
        .map(|it| format!("#ifdef {it}\n#pragma hone \"{it}\"\n#endif\n"));
    let include = |it| format!("#if __has_include(<{it}>)\n#include <{it}>\n#endif\n");
    probes.chain(HEADERS.split_whitespace().map(include)).collect::<String>().into()
}

impl Library {
    /// `text` is from `-E -dD -dI`, and `printed` from `-Wp,-v`.
    pub fn read(text: &[u8], printed: &[u8]) -> Self {
        let directories = printed.lines().filter_map(|it| it.strip_prefix(b" ")).map(Vec::from);
        let mut reader = Reader { open: vec![COMPILER], ..Reader::default() };
        reader.library.directories = directories.collect();
        reader.library.files.push(File::default());
        let (mut code, mut owners) = (Vec::new(), Vec::new());
        for line in text.lines() {
            match line.strip_prefix(b"#") {
                Some(directive) => reader.read_directive(line, directive),
                None => {
                    code.extend(tokens(line));
                    owners.resize(code.len(), reader.current());
                }
            }
        }
        let mut library = reader.finish();
        owners.iter().for_each(|&file| library.files[file].tokens += 1);
        for (token, &file) in code.iter().zip(&owners).filter(|it| is_name(it.0)) {
            library.add_user(token, file);
        }
        for found in declarations::parse(&code) {
            let (file, is_global, entity) = (owners[found.position], found.is_global, found.entity);
            library.declarations.entry(found.name).or_default().push(Declared {
                file,
                is_global,
                entity,
            });
        }
        for all in library.declarations.values_mut() {
            let is_defined = all.iter().any(|it| it.entity == Entity::Class);
            let first =
                all.iter_mut().find(|it| it.entity == Entity::Specialization && !is_defined);
            first.into_iter().for_each(|it| it.entity = Entity::Class);
        }
        (1..library.files.len()).for_each(|file| library.add_tested_names(file));
        library.is_clang = library.macros.contains_key(&Name::of(b"__clang__"));
        library
    }

    /// `start` and all that it includes, but for what `is_known` files include.
    pub fn closure(
        &self,
        start: FileIndex,
        is_known: &dyn Fn(FileIndex) -> bool,
    ) -> Vec<FileIndex> {
        let (mut found, mut is_found, mut pending) =
            (Vec::new(), vec![false; self.files.len()], vec![start]);
        while let Some(file) = pending.pop() {
            if !is_known(file) && !std::mem::replace(&mut is_found[file], true) {
                found.push(file);
                pending.extend(self.files[file].includes.iter().map(|it| it.1));
            }
        }
        found
    }

    fn add_user(&mut self, word: &[u8], file: FileIndex) {
        let users = self.users.entry(Name::of(word)).or_default();
        users.extend((users.last() != Some(&file)).then_some(file));
    }

    /// The preprocessor's output lacks the conditions, and the headers that they ask for.
    fn add_tested_names(&mut self, file: FileIndex) {
        let text = std::fs::read(path::from_bytes(&self.files[file].path)).unwrap_or_default();
        for start in text.find_iter("__has_include") {
            let words: Vec<_> = tokens(&text[start..]).skip(2).take(16).collect();
            self.files[file].includes.extend(header_name(&words).map(|it| (it.0, file)));
        }
        for start in text.find_iter("#") {
            let rest = text[start + 1..].trim_ascii_start();
            if rest.starts_with(b"if") || rest.starts_with(b"elif") {
                let words = tokens(&rest[..spliced_line_len(rest)]).skip(1);
                words.filter(|it| is_name(it)).for_each(|it| self.add_user(it, file));
            }
        }
    }
}

impl Defined {
    pub fn definition(&self) -> Arc<Macro> {
        let parse = || {
            let words: Vec<_> = tokens(&self.text).collect();
            Arc::new(
                words.split_first().map(|(name, rest)| Macro::of(name, rest)).unwrap_or_default(),
            )
        };
        self.parsed.get_or_init(parse).clone()
    }
}

/// How a header was asked for: by which name, and from which file, if that bears on the answer.
type Request = (Vec<u8>, Option<FileIndex>);

#[derive(Default)]
struct Reader {
    library: Library,
    by_path: HashMap<Vec<u8>, FileIndex>,
    open: Vec<FileIndex>,
    /// Each `#include`, with the file that has it. A guarded header is entered only the first time.
    requests: Vec<(FileIndex, Request)>,
    answers: HashMap<Request, FileIndex>,
    is_asked: bool,
}

impl Reader {
    fn current(&self) -> FileIndex {
        self.open.last().copied().unwrap_or(COMPILER)
    }

    fn read_directive(&mut self, line: &[u8], directive: &[u8]) {
        let file = self.current();
        match &tokens(directive).collect::<Vec<_>>()[..] {
            [[b'0'..=b'9', ..], _, b"1", ..] => self.enter(entered_file(line)),
            [[b'0'..=b'9', ..], _, b"2", ..] => drop(self.open.pop()),
            [word @ (b"include" | b"include_next"), rest @ ..] => {
                let Some((name, is_quoted)) = header_name(rest) else { return };
                let is_relative = is_quoted || *word == b"include_next";
                self.requests.push((file, (name, is_relative.then_some(file))));
                self.is_asked = true;
            }
            [b"define", name, body @ ..] => {
                self.define(name, &directive[b"define".len()..]);
                let names = body.iter().filter(|it| is_name(it)).map(|it| Name::of(it));
                self.library.in_macros.extend(names);
            }
            [b"undef", name] if self.library.macros.contains_key(&Name::of(name)) => {
                self.define(name, b"")
            }
            [b"undef", name] => self.library.add_user(name, file),
            [b"pragma", b"hone", [b'"', name @ .., b'"']] => self.define(name, b""),
            _ => {}
        }
    }

    fn define(&mut self, name: &[u8], text: &[u8]) {
        let file = self.current();
        self.library.add_user(name, file);
        let new = || Defined { files: Vec::new(), text: text.into(), parsed: OnceLock::new() };
        self.library.macros.entry(Name::of(name)).or_insert_with(new).files.push(file);
    }

    /// What the compiler enters unasked counts as its own.
    fn enter(&mut self, path: Option<Vec<u8>>) {
        let asked = self.requests.last().filter(|_| std::mem::take(&mut self.is_asked));
        let (Some(path), Some((_, request))) = (path, asked) else {
            return self.open.push(COMPILER);
        };
        let file = *self.by_path.entry(path.clone()).or_insert_with(|| {
            self.library.files.push(File { path, ..File::default() });
            self.library.files.len() - 1
        });
        self.answers.entry(request.clone()).or_insert(file);
        self.open.push(file);
    }

    fn finish(mut self) -> Library {
        for (file, (name, origin)) in self.requests {
            let answer = self.answers.get(&(name.clone(), origin)).copied().or_else(|| {
                // It has been entered by another spelling. The last of its name is what `#include_next` finds.
                let (end, files) = ([b"/", &name[..]].concat(), &self.library.files);
                let mut named =
                    (0..files.len()).filter(|it| *it != file && files[*it].path.ends_with(&end));
                if origin.is_some() { named.next_back() } else { named.next() }
            });
            let Some(answer) = answer else { continue };
            if origin.is_none() {
                self.library.headers.insert(name.clone(), answer);
            }
            let includes = &mut self.library.files[file].includes;
            if file != COMPILER && !includes.iter().any(|it| it.1 == answer) {
                includes.push((name, answer));
            }
        }
        self.library
    }
}
