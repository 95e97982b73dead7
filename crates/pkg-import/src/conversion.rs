//! From one `package.py` to the text of its recipe, which is checked by running it.

use crate::directives::{
    Declared, Directive, Mark, Subject, description, effect_of, when_argument,
};
use crate::methods::{self, Definition};
use crate::python::{Interpreter, Value, quote};
use crate::sources::{Fault, File, Place, Sources};
use hone_pkg::{Affects, RECIPE_FILE};
use std::collections::BTreeMap;
use std::path::{Component, Path};

const ATTRIBUTES: [(&str, Affects); 7] = [
    ("homepage", Affects::Nothing),
    ("url", Affects::Build),
    ("urls", Affects::Build),
    ("git", Affects::Build),
    ("tags", Affects::Nothing),
    ("executables", Affects::Nothing),
    ("libraries", Affects::Nothing),
];
/// How many invalid definitions are dropped before giving up. Each costs a run of the recipe.
const MAX_REFUSALS: usize = 200;

#[derive(Default)]
pub struct Converted {
    pub text: String,
    /// The patches, by their paths beside the recipe.
    pub files: BTreeMap<String, Vec<u8>>,
    pub marks: Vec<Mark>,
}

/// Adjacent pieces of one `kind` are written with no blank line between them.
struct Piece {
    kind: String,
    definition: Definition,
}

pub fn convert(sources: &Sources, name: &str, path: &Path) -> Converted {
    let (mut converted, mut declared) = (Converted::default(), Declared::default());
    let pieces = sources
        .read(path)
        .and_then(|file| pieces(sources, name, &file, &mut declared, &mut converted.files));
    let mut pieces = pieces.unwrap_or_else(|fault| {
        declared.mark(fault, Affects::Solve, Vec::new());
        Vec::new()
    });
    for refusals in 0.. {
        declared.marks.sort_by(|one, other| one.fault.place.cmp(&other.fault.place));
        let (text, lines) = assemble(&pieces, &declared.marks);
        let Err(error) = hone_pkg::evaluate(name, RECIPE_FILE.as_ref(), text.clone()) else {
            return Converted { text, marks: declared.marks, ..converted };
        };
        // The message starts with the file, the line and perhaps the column.
        let message = error.to_string();
        let (place, reason) =
            message.lines().next().and_then(|it| it.split_once(": ")).unwrap_or(("", &message));
        let line = place.split(':').nth(1).and_then(|it| it.parse::<usize>().ok());
        match line.and_then(|it| *lines.get(it - 1)?).filter(|_| refusals < MAX_REFUSALS) {
            Some(index) => {
                let Definition { place, affects, when, .. } = pieces.remove(index).definition;
                declared.mark_at(&place, reason, affects, &when);
            }
            None => {
                (pieces, declared) = Default::default();
                let place = Place { file: sources.name(path), line: 1 };
                declared.mark_at(&place, reason, Affects::Solve, &[]);
            }
        }
    }
    converted
}

/// The recipe's text, and for each line the index of the piece that it came from.
fn assemble(pieces: &[Piece], marks: &[Mark]) -> (String, Vec<Option<usize>>) {
    let (mut text, mut lines) = (String::new(), Vec::new());
    for Mark { fault, affects, when } in marks {
        let arguments = [
            quote(&fault.place.to_string()),
            quote(&fault.reason),
            format!("affects = {}", quote(affects.name())),
        ];
        let arguments = Vec::from_iter(arguments.into_iter().chain(when_argument(when)));
        text += &format!("unconverted({})\n", arguments.join(", "));
        lines.push(None);
    }
    for (index, piece) in pieces.iter().enumerate() {
        let is_apart = index == 0 || piece.kind.is_empty() || pieces[index - 1].kind != piece.kind;
        let own =
            [if is_apart && !text.is_empty() { "\n" } else { "" }, &piece.definition.text].concat();
        lines.extend(own.lines().map(|_| Some(index)));
        text += &own;
    }
    (text, lines)
}

fn pieces(
    sources: &Sources,
    name: &str,
    file: &File,
    declared: &mut Declared,
    files: &mut BTreeMap<String, Vec<u8>>,
) -> Result<Vec<Piece>, Fault> {
    let mut interpreter = Interpreter::new(sources, name);
    let module = interpreter.module(file);
    let class = module
        .package_class(name)
        .ok_or(Fault { place: file.place_at(0), reason: "it has no class".into() })?;
    let (place, outside) =
        (file.place_at(class.offset), std::mem::take(&mut interpreter.declarations.declared));
    for mark in class.lineage().iter().flat_map(|it| &it.declared.marks).chain(&outside.marks) {
        let Fault { place: own, reason } = &mark.fault;
        let place = if own.file == sources.bases.name { &place } else { own };
        declared.mark_at(place, reason, mark.affects, &mark.when);
    }

    let mut pieces = Vec::new();
    let mut add = |kind: &str, text, place: &Place, affects, when| {
        let definition = Definition { text, place: place.clone(), affects, when };
        pieces.push(Piece { kind: kind.into(), definition });
    };
    if let Some(docstring) = class.docstring {
        add("attribute", description(docstring) + "\n", &place, Affects::Nothing, Vec::new());
    }
    for (name, affects) in ATTRIBUTES.into_iter().filter(|it| class.member(it.0).is_some()) {
        let value = interpreter.attribute(&module, &Value::Class(class.clone()), name);
        let at = match &value {
            Ok(Value::Unknown(fault)) => fault.place.clone(),
            _ => place.clone(),
        };
        match value.and_then(|it| it.literal()) {
            Ok(text) if text == "None" || text == "[]" => {}
            Ok(text) => add("attribute", format!("{name} = {text}\n"), &place, affects, Vec::new()),
            Err(reason) => {
                declared.mark(Fault { place: at, reason }.within(name), affects, Vec::new())
            }
        }
    }

    let (directives, systems) = settle([outside.directives, class.directives()].concat());
    let has_submodules = class.member("submodules").map(|it| it.1);
    let settles_submodules = |it: &String| it.starts_with("sha256") || it.starts_with("submodules");
    for mut directive in directives {
        match directive.subject.clone() {
            Subject::PatchFile(directory, path) => match read_patch(&directory, &path) {
                Ok((path, bytes)) => {
                    let numbered = (2..).map(|number| format!("{number}/{path}"));
                    let is_free = |it: &String| {
                        it != RECIPE_FILE && files.get(it).is_none_or(|it| *it == bytes)
                    };
                    let path = [path.clone()]
                        .into_iter()
                        .chain(numbered)
                        .find(is_free)
                        .unwrap_or_default();
                    directive.arguments.insert(0, quote(&path));
                    files.insert(path, bytes);
                }
                Err(reason) => {
                    declared.mark_at(&directive.place, &reason, Affects::Build, &directive.when);
                    continue;
                }
            },
            Subject::Version(_) if !directive.arguments.iter().any(settles_submodules) => {
                let is_wanted = has_submodules.as_ref().is_some_and(|it| it.is_true() == Ok(true));
                directive.arguments.extend(is_wanted.then(|| "submodules = True".into()));
            }
            Subject::BuildSystems(_) => {
                for system in systems.iter().filter(|it| !methods::is_supported(it)) {
                    let reason = format!("hone does not have the build system {system}");
                    let when = methods::condition_for(system, &systems);
                    declared.mark_at(&place, &reason, Affects::Build, &when);
                }
            }
            _ => {}
        }
        let Directive { name, arguments, when, place: at, .. } = directive;
        let arguments =
            Vec::from_iter(arguments.into_iter().chain(when_argument(&when))).join(", ");
        let origin =
            if at.file == sources.bases.name { String::new() } else { at.as_comment(file) };
        let affects = effect_of(&name).unwrap_or(Affects::Solve);
        // The fault may lie in the condition, so a mark that affects solving gets none.
        let when = if affects == Affects::Build { when } else { Vec::new() };
        add(&name, format!("{name}({arguments}){origin}\n"), &at, affects, when);
    }
    let definitions = methods::convert(&mut interpreter, &class, &systems, declared);
    let piece = |definition| Piece { kind: String::new(), definition };
    pieces.extend(definitions.into_iter().map(piece));
    Ok(pieces)
}

/// Drops the directives that are overridden or can never apply. Also returns the build systems.
fn settle(all: Vec<Directive>) -> (Vec<Directive>, Vec<String>) {
    let (mut kept, mut systems, mut versions) =
        (Vec::new(), None, std::collections::BTreeSet::new());
    for directive in all.into_iter().rev() {
        let counts = match &directive.subject {
            Subject::Version(version) => versions.insert(version.clone()),
            Subject::BuildSystems(named) if systems.is_none() => {
                systems.replace(named.clone()).is_none()
            }
            Subject::BuildSystems(_) | Subject::Withdrawn => false,
            _ => true,
        };
        kept.extend(counts.then_some(directive));
    }
    kept.reverse();
    let systems = systems.unwrap_or_default();
    let system_of = |when: &String| {
        when.strip_prefix("build_system=")
            .filter(|it| it.bytes().all(|it| it.is_ascii_lowercase() || it == b'_'))
            .map(str::to_owned)
    };
    kept.retain(|it| it.when.iter().filter_map(system_of).all(|it| systems.contains(&it)));
    kept.iter_mut()
        .for_each(|it| it.when.retain(|it| systems.len() > 1 || system_of(it).is_none()));
    (kept, systems)
}

/// Returns the patch's path beside the recipe, and its bytes.
fn read_patch(directory: &Path, path: &str) -> Result<(String, Vec<u8>), String> {
    let cannot = |error: std::io::Error| format!("cannot read the patch {path}: {error}");
    let file = directory.join(path).canonicalize().map_err(cannot)?;
    let homes = [directory.to_owned(), directory.join("..")].map(|it| it.canonicalize());
    if !homes.iter().flatten().any(|home| file.starts_with(home)) {
        return Err(format!("the patch {path} is outside the directory of packages"));
    }
    let parts = Path::new(path).components().filter(|it| matches!(it, Component::Normal(_)));
    let inner = Vec::from_iter(parts.map(|it| it.as_os_str().to_string_lossy())).join("/");
    Ok((inner, hone_base::text::read_bytes(&file).map_err(cannot)?))
}
