//! Automatic precompiled headers.
//!
//! A source gets those standard headers first that it includes anyway, and that nothing before them could
//! notice. It may also get its first header, and with Clang all its leading directives, in their own order.

mod choice;
mod command;
mod condition;
mod context;
mod declarations;
mod depfile;
mod library;
mod mentions;
mod name;
mod outline;
mod parts;
mod preamble;
mod same_code;
mod search;
mod visibility;
mod walk;
mod workspace;

pub use workspace::{Workspace, is_own_file};

use crate::{CommandModel, Invocation};
use bstr::ByteSlice;
use choice::FirstHeader;
use command::{Class, Compile};
use hone_base::{Environment, path, shell};
use hone_graph::{Host, Precompiler};
use library::Library;
use outline::Outline;
use parts::{MadeHeader, Parts};
use preamble::Preamble;
use search::Search;
use std::sync::Arc;
use walk::Walk;

/// Part of the key of each compile that may be precompiled. It changes whenever the choice of headers does.
pub(crate) const VERSION: &[u8] = b" --precompile=1";

/// Stands for a file, as the origin of the macros in flags.
const COMMAND: &[u8] = b"the command";

/// Whether a line compiles one file of C++ with flags that hone knows.
pub fn is_fit(line: &[u8], environment: &Environment) -> bool {
    matches!(Compile::of(line, environment), Some(Ok(_)))
}

/// For a compile of C++ by Clang: its source, and lines that only parse it and write their times to
/// `trace`. The first also names the file of each template, which Clang before 19 cannot.
pub fn timing_lines(
    line: &[u8],
    trace: &[u8],
    environment: &Environment,
) -> Option<(Vec<u8>, [Vec<u8>; 2])> {
    let compile = Compile::of(line, environment)?.ok()?;
    let program = Invocation::of(shell::split(line)?.first()?)?.real_program(environment)?;
    path::to_bytes(program.file_name()?).contains_str("clang").then_some(())?;
    let flag = [b"-ftime-trace=", trace].concat();
    let words: [&[u8]; 6] =
        [b"-fsyntax-only", b"-w", b"-Xclang", &flag, b"-Xclang", b"-ftime-trace-verbose"];
    let lines =
        [&words[..], &words[..4]].map(|more| compile.line(&|it| *it != Class::Output, more));
    Some((compile.source, lines))
}

pub(crate) fn precompiler<'a>(
    model: &'a CommandModel,
    line: &[u8],
) -> Option<Result<Box<dyn Precompiler + 'a>, String>> {
    let workspace = model.precompiling.as_deref()?;
    let begin = |compile| -> Box<dyn Precompiler> {
        let parts =
            Parts { model, workspace, compile, library: Arc::default(), kept_macros: Vec::new() };
        Box::new(Plan { parts, standard: Vec::new(), first: None, preamble: None, shared: None })
    };
    Some(Compile::of(line, model.recognized.environment())?.map(begin))
}

struct Plan<'a> {
    parts: Parts<'a>,
    standard: Vec<&'static str>,
    first: Option<FirstHeader>,
    /// Present if the source is being edited.
    preamble: Option<Preamble>,
    shared: Option<MadeHeader>,
}

impl Precompiler for Plan<'_> {
    fn choose(&mut self, host: &mut dyn Host) -> Result<Vec<u8>, String> {
        self.parts.compile.response_files.iter().for_each(|file| _ = host.look(file));
        self.parts.survey(host)?;
        let Parts { compile, library, workspace, kept_macros, .. } = &self.parts;
        let flags = Outline::of(&compile.macros_as_directives(kept_macros));
        let mut search = Search::new(compile, library, workspace, host);
        let source = search.header(compile.source.clone(), false).ok_or("its source is missing")?;
        let walk = Walk::through(search, &flags, &source)?;
        let standard = choice::standard_headers(&walk);
        self.preamble = Preamble::of(&self.parts, &source, &walk);
        self.first = choice::first_header(walk, &flags, compile);
        self.standard = match standard {
            Err(reason) if self.first.is_none() && self.preamble.is_none() => return Err(reason),
            standard => standard.unwrap_or_default(),
        };
        let first = self.first.iter().map(|it| &it.directive[..]);
        Ok(bstr::join(" ", self.standard.iter().map(|it| it.as_bytes()).chain(first)))
    }

    fn prepare(&mut self, host: &mut dyn Host, is_checked: bool) -> Result<Vec<u8>, String> {
        let parts = &self.parts;
        self.shared = match self.first.as_ref().map(|first| parts.first_header(host, first)) {
            Some(Ok(made)) => Some(made),
            Some(Err(reason)) if self.standard.is_empty() => return Err(reason),
            _ => parts.standard_headers(host, &self.standard)?,
        };
        self.preamble = self.preamble.take().filter(|_| !is_checked);
        if let Some(line) =
            self.preamble.as_mut().and_then(|it| it.prepare(parts, host, self.shared.as_ref()))
        {
            return Ok(line);
        }
        Ok(parts.line(&|_| true, self.shared.as_ref(), &[]))
    }

    fn accept(&mut self, host: &mut dyn Host, printed: &[u8]) -> Result<(), String> {
        let Parts { compile, library, .. } = &self.parts;
        // The chain of includes that leads to a precompiled header is not the source's, and Clang
        // counts the lines of its scratch space from there.
        if is_own_file(printed)
            || printed.contains_str("<scratch space>")
            || names_system_file(library, printed)
        {
            return Err("its warnings name a precompiled header".into());
        }
        // GCC forgets the pragmas that had turned warnings off.
        let has_lost_pragmas =
            !library.is_clang && self.first.as_ref().is_some_and(|it| it.sets_warnings);
        if has_lost_pragmas && !printed.is_empty() {
            return Err("its warnings may be ones that a precompiled header turns off".into());
        }
        if let Some((_, file)) = compile.depfile() {
            let lists: Vec<_> = self.shared.iter().map(MadeHeader::depfile).collect();
            depfile::complete(&file, &compile.source, &lists)
                .map_err(|error| format!("{} cannot be completed: {error}", file.as_bstr()))?;
        }
        self.preamble.iter().for_each(|it| it.verify(&self.parts, host, printed));
        Ok(())
    }

    fn compare(&self, host: &mut dyn Host, printed: &[u8]) -> Option<Vec<u8>> {
        let (parts, object) = (&self.parts, &self.parts.compile.object);
        let mut is_same = || {
            let (plain, _) = parts.compile_aside(host, None, &[]).filter(|it| it.1 == printed)?;
            let own = std::fs::read(path::from_bytes(object)).ok()?;
            let [own, plain] = [own, plain].map(|it| parts.as_native(host, it));
            Some(same_code::is_same(&own?, &plain?))
        };
        (is_same() != Some(true)).then(|| object.clone())
    }
}

fn names_system_file(library: &Library, printed: &[u8]) -> bool {
    !printed.is_empty() && library.files.iter().skip(1).any(|it| printed.contains_str(&it.path))
}
