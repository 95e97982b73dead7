//! One command of a compiler or an archiver that Make has asked for, outside any manifest.

use hone_base::{path, shell};
use hone_cc::word_list::{is_one_of, starts_with_any};
use hone_cc::{Invocation, Tool, kind};
use hone_graph::{ActionText, FileId, Flags, Graph, Kind, NewAction};
use std::ffi::OsString;
use std::path::Path;

/// The options whose next argument is no input, although it may look like one.
const BEFORE_OTHER: &str = "-o --output -MF -MT -MQ -MJ -Xlinker -Xclang -include -imacros \
    -install_name -dumpbase";
/// With these a compiler answers a question, or writes no file.
const QUESTIONS: &str = "-### --version --help --target-help -print- --print- -dumpversion \
    -dumpfullversion -dumpmachine -dumpspecs -fsyntax-only -cc1";
const LINKED_SUFFIXES: &str = "o obj lo a so dylib bc";

/// Paths are as the command spells them.
pub struct SingleCommand {
    pub line: Vec<u8>,
    pub kind: Kind,
    pub outputs: Vec<Vec<u8>>,
    /// The sources, objects and libraries that it names.
    pub inputs: Vec<Vec<u8>>,
    /// Empty if it writes none.
    depfile: Vec<u8>,
    /// It is a link that needs a directory of its own: for its stages, or for its arguments.
    pub needs_state: bool,
    /// The engine can run it with the effect that it would have by itself.
    pub is_fit: bool,
}

impl SingleCommand {
    /// `None` if it is no known tool's command, or makes no file.
    pub fn of(command: &[OsString]) -> Option<Self> {
        let line = bstr::join(" ", command.iter().map(shell::quote));
        let steps = shell::split(&line)?;
        let invocation = Invocation::of(steps.first()?)?;
        let (kind, inputs) = (invocation.kind(), inputs_of(&invocation));
        let outputs = match invocation.tool {
            Tool::Archiver => vec![archive_of(&invocation.arguments)?.to_vec()],
            _ => outputs_of(&invocation, &inputs)?,
        };
        let outputs: Vec<_> = outputs.iter().map(|it| path::tidy(it).into_owned()).collect();
        let depfile = depfile_of(&invocation, &outputs);
        let inputs = inputs.into_iter().map(|it| path::tidy(it).into_owned());
        let inputs: Vec<_> = inputs.filter(|it| !outputs.contains(it)).collect();

        let is_long = line.len() > shell::LONGEST_LINE;
        let needs_state = kind == kind::LINK
            && (is_long || hone_lto::Detector::default().may_be_thin_lto(&invocation));
        let is_stream = |word: &Vec<u8>| {
            word == b"-"
                || (starts_with_any(word, "/dev/ /proc/") && !word.starts_with(b"/dev/shm/"))
        };
        // An archiver adds to an archive that is there, of which no key says anything.
        let may_exist = kind != kind::ARCHIVE;
        let is_fit = (needs_state || !is_long)
            && !invocation.arguments.iter().chain(&outputs).chain([&depfile]).any(is_stream)
            && outputs.iter().all(|it| is_writable(it, may_exist))
            && (depfile.is_empty() || (is_writable(&depfile, true) && !outputs.contains(&depfile)))
            && inputs.iter().all(|it| path::from_bytes(it).is_file());
        Some(Self { line, kind, outputs, inputs, depfile, needs_state, is_fit })
    }

    /// The graph, and its first output. `None` if two of its outputs have one name.
    pub fn graph(&self) -> Option<(Graph, FileId)> {
        let mut graph = Graph::default();
        let [outputs, inputs] = [&self.outputs, &self.inputs]
            .map(|files| files.iter().map(|it| graph.file(it)).collect::<Vec<_>>());
        let (outputs, inputs) = (&outputs[..], &inputs[..]);
        (1..outputs.len()).all(|it| !outputs[..it].contains(&outputs[it])).then_some(())?;
        let id = graph.add_action(&NewAction { outputs, inputs, ..NewAction::default() }).ok()?;
        let text = ActionText { command: &self.line, depfile: &self.depfile, ..Default::default() };
        graph.set_text(id, &text, 0, Flags::NONE);
        Some((graph, outputs[0]))
    }
}

fn inputs_of<'a>(invocation: &'a Invocation<'_>) -> Vec<&'a [u8]> {
    let is_input = |word: &[u8]| {
        let suffix = path::from_bytes(word).extension().map(path::to_bytes);
        let is_library = path::split(word).1.windows(4).any(|it| it == b".so.");
        !word.starts_with(b"-")
            && (is_library
                || hone_cc::is_source(word)
                || suffix.is_some_and(|it| is_one_of(it, LINKED_SUFFIXES)))
    };
    let before = [&b""[..]].into_iter().chain(invocation.arguments.iter().map(Vec::as_slice));
    let pairs = before.zip(&invocation.arguments);
    pairs
        .filter(|it| !is_one_of(it.0, BEFORE_OTHER) && is_input(it.1))
        .map(|it| &it.1[..])
        .collect()
}

fn outputs_of(invocation: &Invocation<'_>, inputs: &[&[u8]]) -> Option<Vec<Vec<u8>>> {
    let has = |flags: &str| flags.split(' ').any(|it| invocation.has(it));
    if invocation.arguments.iter().any(|it| starts_with_any(it, QUESTIONS)) {
        return None;
    }
    let lists_headers = has("-M -MM").then(|| value_of(invocation, "-MF")).flatten();
    if let Some(output) = lists_headers.or(invocation.output()) {
        return Some(vec![output.to_vec()]);
    }
    if inputs.is_empty() || has("-E -M -MM --precompile -emit-llvm") {
        return None;
    }
    if invocation.kind() == kind::LINK {
        return Some(vec![b"a.out".to_vec()]);
    }
    let implied = |source: &&[u8]| {
        let name = Path::new(path::from_bytes(source).file_name()?);
        Some(path::to_bytes(&name.with_extension(if has("-S") { "s" } else { "o" })).to_vec())
    };
    let objects: Vec<_> =
        inputs.iter().filter(|it| hone_cc::is_source(it)).filter_map(implied).collect();
    (!objects.is_empty()).then_some(objects)
}

/// The archive, if the command only adds members at its end.
fn archive_of(arguments: &[Vec<u8>]) -> Option<&[u8]> {
    let is_option = |it: &&Vec<u8>| it.starts_with(b"-");
    let (first, rest) = arguments.split_first()?;
    let more = rest.iter().take_while(is_option).count();
    let letters = || arguments[..=more].iter().flatten().filter(|&&it| it != b'-');
    let adds = !first.starts_with(b"--")
        && letters().any(|it| b"rq".contains(it))
        && letters().all(|it| b"rqcsSuUDTv".contains(it));
    rest.get(more).filter(|_| adds).map(Vec::as_slice)
}

fn depfile_of(invocation: &Invocation<'_>, outputs: &[Vec<u8>]) -> Vec<u8> {
    let for_preprocessor = invocation.arguments.iter().rev().find_map(|it| {
        let rest = it.strip_prefix(b"-Wp,-MD,").or_else(|| it.strip_prefix(b"-Wp,-MMD,"))?;
        rest.split(|&byte| byte == b',').next()
    });
    let writes = invocation.compiles() && (invocation.has("-MD") || invocation.has("-MMD"));
    match (for_preprocessor.or(value_of(invocation, "-MF").filter(|_| writes)), outputs) {
        (Some(named), _) => path::tidy(named).into_owned(),
        (None, [only]) if writes => {
            path::to_bytes(&path::from_bytes(only).with_extension("d")).to_vec()
        }
        _ => Vec::new(),
    }
}

/// The last value of an option, which may be joined to it.
fn value_of<'a>(invocation: &'a Invocation<'_>, option: &str) -> Option<&'a [u8]> {
    let arguments = &invocation.arguments;
    let index = arguments.iter().rposition(|it| it.starts_with(option.as_bytes()))?;
    match &arguments[index][option.len()..] {
        [] => arguments.get(index + 1).map(Vec::as_slice),
        joined => Some(joined),
    }
}

/// The engine would make a missing directory, and a restored file would replace a link or a device.
fn is_writable(file: &[u8], may_exist: bool) -> bool {
    match path::from_bytes(file).symlink_metadata() {
        Ok(found) => may_exist && found.is_file(),
        Err(_) => path::split(file).0.is_none_or(|it| path::from_bytes(it).is_dir()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn files(line: &str) -> Option<String> {
        let command = SingleCommand::of(&line.split(' ').map(Into::into).collect::<Vec<_>>())?;
        let parts =
            [command.outputs, vec![command.depfile], command.inputs].map(|it| it.join(&b' '));
        Some(String::from_utf8(parts.join(&b'|')).unwrap())
    }

    #[test]
    fn a_command_names_its_outputs_its_depfile_and_its_inputs() {
        for (line, expected) in [
            ("cc -c ./x/a.c b.cc", Some("a.o b.o||x/a.c b.cc")),
            ("cc -MD -MT a.lo -c a.c -o o/a.o", Some("o/a.o|o/a.d|a.c")),
            ("cc -Wp,-MMD,.a.d -S a.c", Some("a.s|.a.d|a.c")),
            ("cc -MM a.c -MFa.d", Some("a.d||a.c")),
            ("cc a.c b.o libc.so.1 -lm", Some("a.out||a.c b.o libc.so.1")),
            ("ar -r -c x.a a.o", Some("x.a||a.o")),
            ("ar t x.a", None),
            ("ranlib rc.a", None),
            ("cc -E a.c", None),
            ("cc -v", None),
            ("cc --version a.c", None),
        ] {
            assert_eq!(files(line).as_deref(), expected, "{line}");
        }
    }
}
