//! A plain compile of C++, taken apart so that its headers can be compiled with the same flags.

use crate::invocation::asks_for_debug_info;
use crate::launcher::direct_start;
use crate::named_variables::is_in_name;
use crate::relocation::arguments::{Argument, classify};
use crate::relocation::only_compile;
use crate::word_list::{ends_with_any, is_one_of, starts_with_any};
use bstr::ByteSlice;
use hone_base::{Environment, shell};

const SOURCES: &str = ".cc .cpp .cxx .c++ .C";
const OWN_HEADERS: &str = "-include -imacros -include-pch -emit-pch -fpch-instantiate-templates";
/// Flags that [`classify`] refuses only because they may record a path.
const ALSO_KNOWN: &str =
    "-flto=thin -fsanitize= -fsanitize-address -fsanitize-recover -fsanitize-trap -fopenmp";
/// Warnings about the text of the system's headers, or about directives, which a compiler then skips.
const READING_WARNINGS: &str = "-Wsystem-headers -Wunused-macros -Weverything";

#[derive(Default)]
pub struct Directories {
    pub quoted: Vec<Vec<u8>>,
    pub plain: Vec<Vec<u8>>,
    pub system: Vec<Vec<u8>>,
    pub late: Vec<Vec<u8>>,
}

#[derive(Clone, PartialEq)]
pub enum Class {
    /// It defines or undefines the macro of this name.
    Macro(Vec<u8>),
    Directory,
    Warning,
    Output,
    Source,
    Other,
}

#[derive(Default)]
pub struct Compile {
    /// The quoted words up to the compiler.
    start: Vec<Vec<u8>>,
    /// Each argument, in one or two words.
    pub arguments: Vec<(Class, Vec<Vec<u8>>)>,
    pub directories: Directories,
    pub source: Vec<u8>,
    pub object: Vec<u8>,
    pub response_files: Vec<Vec<u8>>,
}

/// Whether it is absolute, and fits in an `#include`.
pub fn is_full_path(file: &[u8]) -> bool {
    file.starts_with(b"/") && file.find_byteset("\"\n").is_none()
}

impl Compile {
    /// `None` if the line does not compile one file of C++.
    pub fn of(line: &[u8], environment: &Environment) -> Option<Result<Self, String>> {
        let steps = shell::split(line)?;
        let call = only_compile(&steps)?;
        let mut sources = call.sources();
        let source =
            sources.next().filter(|it| ends_with_any(it, SOURCES) && sources.next().is_none())?;
        let responses = call.step.words.iter().filter_map(|it| it.text.strip_prefix(b"@"));
        let mut compile = Self {
            start: direct_start(&call, environment),
            source: source.into(),
            object: call.output()?.into(),
            response_files: responses.map(Vec::from).collect(),
            ..Self::default()
        };
        Some(compile.add(&call.arguments).map(|()| compile))
    }

    fn add(&mut self, mut words: &[Vec<u8>]) -> Result<(), String> {
        if words.iter().any(|it| is_one_of(it, OWN_HEADERS)) {
            return Err("the project has its own precompiled or forced header".into());
        } else if words.iter().any(|it| it.starts_with(b"-fmodule")) {
            return Err("it may use modules".into());
        }
        while let Some(word) = words.first() {
            let refusal = || format!("it has the flag {}", word.as_bstr());
            let first =
                [1, 2].into_iter().find_map(|len| classify(words.get(..len)?)?.into_iter().next());
            let (class, len) = match first {
                _ if is_one_of(word, READING_WARNINGS) => return Err(refusal()),
                Some((argument, given)) => {
                    (self.class_of(&argument).ok_or_else(refusal)?, given.len())
                }
                None if starts_with_any(word, ALSO_KNOWN) => (Class::Other, 1),
                None => return Err(refusal()),
            };
            self.arguments.push((class, words[..len].to_vec()));
            words = &words[len..];
        }
        Ok(())
    }

    fn class_of(&mut self, argument: &Argument<'_>) -> Option<Class> {
        let Directories { quoted, plain, system, late } = &mut self.directories;
        Some(match *argument {
            Argument::Output => Class::Output,
            Argument::Define(text) => {
                Class::Macro(text.split(|it| !is_in_name(*it)).next()?.into())
            }
            Argument::Path { flag: [], .. } => Class::Source,
            Argument::Path { file: b"-" | [b'=', ..], .. } => return None,
            Argument::Path { flag: b"-isysroot" | b"--sysroot=", .. } => Class::Other,
            Argument::Path { flag, file } => {
                let lists = [
                    ("-iquote", quoted),
                    ("-I", plain),
                    ("-isystem", system),
                    ("-idirafter", late),
                ];
                lists.into_iter().find(|it| it.0.as_bytes() == flag)?.1.push(file.into());
                Class::Directory
            }
            Argument::Other(b"c" | b"assembler" | b"assembler-with-cpp") => return None,
            Argument::Other([b'-', b'W', ..]) => Class::Warning,
            Argument::Other(_) | Argument::PrefixMap { .. } => Class::Other,
        })
    }

    /// A line with the `wanted` arguments, and then `more`.
    pub fn line(&self, wanted: &dyn Fn(&Class) -> bool, more: &[&[u8]]) -> Vec<u8> {
        let own = self.arguments.iter().filter(|it| wanted(&it.0)).flat_map(|it| &it.1);
        let words = own.map(Vec::as_slice).chain(more.iter().copied()).map(shell::quote_bytes);
        bstr::join(" ", self.start.iter().cloned().chain(words))
    }

    /// The macros of the command but for the `kept` ones, as the lines of a file.
    pub fn macros_as_directives(&self, kept: &[Vec<u8>]) -> Vec<u8> {
        let mut text = Vec::new();
        for (class, words) in &self.arguments {
            let flag = words.concat();
            match (class, flag.strip_prefix(b"-Wp,").unwrap_or(&flag)) {
                (Class::Macro(name), _) if kept.contains(name) => {}
                (Class::Macro(name), [_, b'U', ..]) => {
                    text.extend([b"#undef ", &name[..], b"\n"].concat())
                }
                (Class::Macro(_), [_, _, rest @ ..]) => {
                    let (name, value) = rest.split_once_str("=").unwrap_or((rest, b"1"));
                    text.extend([b"#define ", name, b" ", value, b"\n"].concat());
                }
                _ => {}
            }
        }
        text
    }

    fn flags(&self) -> impl DoubleEndedIterator<Item = &[u8]> {
        self.arguments.iter().map(|it| &it.1[0][..])
    }

    pub fn has_debug_info(&self) -> bool {
        self.flags().any(asks_for_debug_info)
    }

    /// Clang makes the paths in a precompiled header absolute, which `__builtin_FILE` would show.
    pub fn has_full_paths(&self) -> bool {
        let Directories { quoted, plain, system, late } = &self.directories;
        let mut all = [quoted, plain, system, late].into_iter().flatten().chain([&self.source]);
        all.all(|it| is_full_path(it))
    }

    pub fn warns_of_unused_fields(&self) -> bool {
        let on = "-Wall -Wmost -Wunused -Wunused-private-field -Werror=all -Werror=unused -Werror=unused-private-field";
        let last = self.flags().rfind(|it| {
            is_one_of(it, on) || is_one_of(it, "-Wno-unused -Wno-unused-private-field")
        });
        last.is_some_and(|it| is_one_of(it, on))
    }

    pub fn makes_bitcode(&self) -> bool {
        self.flags().any(|it| it.starts_with(b"-flto"))
    }

    pub fn is_optimized(&self) -> bool {
        self.flags().rfind(|it| it.starts_with(b"-O")).is_some_and(|it| it != b"-O0")
    }

    /// The flag that asks for a depfile, and the depfile.
    pub fn depfile(&self) -> Option<(&[u8], Vec<u8>)> {
        let flag = self.flags().rfind(|it| is_one_of(it, "-MD -MMD"))?;
        let named = self.arguments.iter().rfind(|it| it.1[0] == b"-MF").map(|it| it.1[1].clone());
        let beside = || {
            let file = hone_base::path::from_bytes(&self.object).with_extension("d");
            hone_base::path::to_bytes(&file).to_vec()
        };
        Some((flag, named.unwrap_or_else(beside)))
    }
}
