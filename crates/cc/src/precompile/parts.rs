//! The commands that survey the library and precompile headers, and those that use their results.

use super::Workspace;
use super::choice::FirstHeader;
use super::command::{Class, Compile};
use super::library::{Library, survey_text};
use super::name::Name;
use super::search::read_as;
use crate::word_list::starts_with_any;
use crate::{Changes, CommandModel, Recognized};
use bstr::ByteSlice;
use hone_base::{Digest, KeyBuilder, path, shell};
use hone_graph::{CachePolicy, Host, Made, Memo, Part, PartRole};
use std::sync::Arc;

/// The starts of macros that the library is sure to heed. Any other that it does costs a second survey.
const LIBRARY_MACROS: &str = "NDEBUG _GNU_SOURCE _GLIBCXX _LIBCPP _FILE_OFFSET_BITS _FORTIFY_SOURCE \
    _POSIX_ _XOPEN_ _LARGEFILE _DEFAULT_SOURCE _REENTRANT _TIME_BITS __STDC_";

pub struct Parts<'a> {
    pub model: &'a CommandModel,
    pub workspace: &'a Workspace,
    pub compile: Compile,
    pub library: Arc<Library>,
    /// The macros of the command that the library heeds.
    pub kept_macros: Vec<Vec<u8>>,
}

pub struct MadeHeader {
    /// The file that it was made from.
    pub header: Vec<u8>,
    pub text: Vec<u8>,
    output: Vec<u8>,
    /// Clang reads literals from the headers again, so one output may stand for several texts.
    pub inputs: Digest,
}

impl MadeHeader {
    pub fn depfile(&self) -> Vec<u8> {
        [&self.header[..], b".d"].concat()
    }
}

/// One header to precompile. None is made on top of another: GCC cannot do that, and Clang may then
/// destroy the temporaries of a default argument too late.
pub struct Request {
    pub description: String,
    pub text: Vec<u8>,
    pub role: PartRole,
    /// It has the project's headers, and so needs all the flags.
    pub is_projects: bool,
}

impl Parts<'_> {
    pub fn survey(&mut self, host: &mut dyn Host) -> Result<(), String> {
        self.kept_macros = self.macros_that(&|name| starts_with_any(name, LIBRARY_MACROS));
        self.library = self.read_library(host)?;
        let is_heeded = |word: &[u8]| {
            let (name, library) = (Name::of(word), &self.library);
            self.kept_macros.iter().any(|it| it == word)
                || library.users.contains_key(&name)
                || library.in_macros.contains(&name)
        };
        let heeded = self.macros_that(&is_heeded);
        if heeded != self.kept_macros {
            self.kept_macros = heeded;
            self.library = self.read_library(host)?;
        }
        Ok(())
    }

    fn macros_that(&self, is_wanted: &dyn Fn(&[u8]) -> bool) -> Vec<Vec<u8>> {
        let name =
            |class: &Class| if let Class::Macro(name) = class { Some(name.clone()) } else { None };
        self.compile
            .arguments
            .iter()
            .filter_map(|it| name(&it.0))
            .filter(|it| is_wanted(it))
            .collect()
    }

    /// Leaving out the rest lets targets share, whose macros and directories differ.
    fn bears_on_library(&self, class: &Class) -> bool {
        match class {
            Class::Macro(name) => self.kept_macros.contains(name),
            other => *other == Class::Other,
        }
    }

    fn read_library(&self, host: &mut dyn Host) -> Result<Arc<Library>, String> {
        let flags = ["-E", "-dD", "-dI", "-Wp,-v", "-w", "-xc++"].map(str::as_bytes);
        let (start, text) =
            (self.compile.line(&|it| self.bears_on_library(it), &flags), survey_text());
        let id = KeyBuilder::new("survey").with(&start).with(&text).finish();
        let [header, output] = ["survey.h", "survey.ii"].map(|it| self.workspace.file(id, it));
        let line = extended(start, &[&header, b"-o", &output]);
        let description = "a survey of the standard library".into();
        let made = self.make(
            host,
            description,
            line,
            (header, text),
            vec![output.clone()],
            PartRole::Survey,
        );
        let read = |made: Made| {
            let key = KeyBuilder::new("library").with(super::VERSION).with(made.inputs).finish();
            self.workspace.libraries.get_or_try(key, || {
                // Reading it again would take a tenth of a short compile.
                let file = path::from_bytes(&output).with_extension("read");
                if let Some(memo) = Memo::load(&file).filter(|it| it.key == key) {
                    return Some(memo.value);
                }
                let value =
                    Library::read(&read_as(&output, made.value.file_digest()?)?, &made.printed);
                let memo = Memo { key, facts: Vec::new(), value };
                let _ = memo.save(&file);
                Some(memo.value)
            })
        };
        made.and_then(read)
            .ok_or_else(|| "the standard headers cannot all be read with its flags".into())
    }

    pub fn standard_headers(
        &self,
        host: &mut dyn Host,
        names: &[&str],
    ) -> Result<Option<MadeHeader>, String> {
        if names.is_empty() {
            return Ok(None);
        }
        let text = names.iter().map(|it| format!("#include <{it}>\n")).collect::<String>().into();
        let description = names.iter().map(|it| format!("<{it}>")).collect::<Vec<_>>().join(" ");
        self.precompile(
            host,
            Request { description, text, role: PartRole::Shared, is_projects: false },
        )
        .map(Some)
    }

    pub fn first_header(
        &self,
        host: &mut dyn Host,
        first: &FirstHeader,
    ) -> Result<MadeHeader, String> {
        let (description, text) = (first.name.to_str_lossy().into_owned(), first.directive.clone());
        self.precompile(
            host,
            Request { description, text, role: PartRole::Shared, is_projects: true },
        )
    }

    pub fn precompile(&self, host: &mut dyn Host, request: Request) -> Result<MadeHeader, String> {
        let (compile, is_clang) = (&self.compile, self.library.is_clang);
        let wanted = |class: &Class| match class {
            Class::Output | Class::Source => false,
            other => {
                request.is_projects || *other == Class::Warning || self.bears_on_library(other)
            }
        };
        let mut flags =
            vec![compile.depfile().map_or(&b"-MD"[..], |it| it.0), b"-c", b"-xc++-header"];
        if is_clang {
            flags.extend([&b"-Xclang"[..], b"-fno-pch-timestamp"]);
            // That reorders an object's functions, and a project's templates might miss later declarations.
            let may_reorder =
                compile.has_debug_info() && !compile.is_optimized() && !request.is_projects;
            flags.extend(may_reorder.then_some(&b"-fpch-instantiate-templates"[..]));
        }
        let start = compile.line(&wanted, &flags);
        // A source has one preamble at a time.
        let subject = if request.role == PartRole::Own { &compile.object } else { &request.text };
        let id = KeyBuilder::new("header").with(&start).with(subject).finish();
        let names = ["hone.h", if is_clang { "hone.h.pch" } else { "hone.h.gch" }, "hone.h.d"];
        let [header, output, depfile] = names.map(|it| self.workspace.file(id, it));
        let line = extended(start, &[&header, b"-o", &output, b"-MF", &depfile]);
        let refusal = format!("{} does not compile alone without a message", request.description);
        let outputs = vec![output.clone(), depfile];
        match self.make(
            host,
            request.description,
            line,
            (header.clone(), request.text.clone()),
            outputs,
            request.role,
        ) {
            Some(Made { printed, inputs, .. }) if printed.is_empty() => {
                Ok(MadeHeader { header, text: request.text, output, inputs })
            }
            _ => Err(refusal),
        }
    }

    /// A line with the `wanted` arguments and `more`, that starts from `header`.
    pub fn line(
        &self,
        wanted: &dyn Fn(&Class) -> bool,
        header: Option<&MadeHeader>,
        more: &[&[u8]],
    ) -> Vec<u8> {
        let first: &[&[u8]] = match header {
            Some(it) if self.library.is_clang => &[b"-include-pch", &it.output],
            Some(it) => &[b"-Winvalid-pch", b"-include", &it.header],
            None => &[],
        };
        self.compile.line(wanted, &[first, more].concat())
    }

    /// The object and the messages that the compile gives with other arguments. It leaves the compile's own outputs alone.
    pub fn compile_aside(
        &self,
        host: &mut dyn Host,
        header: Option<&MadeHeader>,
        more: &[&[u8]],
    ) -> Option<(Vec<u8>, Vec<u8>)> {
        let object = tempfile::NamedTempFile::new().ok()?.into_temp_path();
        let more = [more, &[b"-c", b"-o", path::to_bytes(&*object)]].concat();
        let printed = host.run(self.line(&|it| *it != Class::Output, header, &more))?;
        Some((std::fs::read(&object).ok()?, printed))
    }

    /// Compiles an object that is bitcode.
    pub fn as_native(&self, host: &mut dyn Host, object: Vec<u8>) -> Option<Vec<u8>> {
        if !object.starts_with(b"BC") {
            return Some(object);
        }
        let scratch = tempfile::tempdir().ok()?;
        let [bitcode, native] = ["in.bc", "out.o"].map(|it| scratch.path().join(it));
        std::fs::write(&bitcode, object).ok()?;
        let words = [b"-w", b"-c", path::to_bytes(&bitcode), b"-o", path::to_bytes(&native)];
        host.run(self.compile.line(&|_| false, &words))?;
        std::fs::read(native).ok()
    }

    fn make(
        &self,
        host: &mut dyn Host,
        description: String,
        line: Vec<u8>,
        source: (Vec<u8>, Vec<u8>),
        outputs: Vec<Vec<u8>>,
        role: PartRole,
    ) -> Option<Made> {
        let (own, steps) = (self.model, shell::split(&line)?);
        let recognized = Recognized::of(&steps, &[], own.recognized.environment()).ok()?;
        let policy = CachePolicy {
            scope: recognized.scope(),
            only_searches: recognized.only_searches(),
            checkout: own.policy.checkout.clone(),
            places: own.policy.places.clone(),
            ..CachePolicy::default()
        };
        let model = Arc::new(CommandModel {
            policy,
            recognized,
            checkout: own.checkout.clone(),
            changes: Changes::default(),
            shield: Vec::new(),
            scanner: own.scanner.clone(),
            precompiling: None,
        });
        host.make(Part { description, line, model, source, outputs, role })
    }
}

fn extended(line: Vec<u8>, words: &[&[u8]]) -> Vec<u8> {
    bstr::join(" ", [line].into_iter().chain(words.iter().map(|it| shell::quote_bytes(it))))
}
