//! The parts of a command, and how they become its words, its inputs and its outputs.

use super::transitive_set::{Order, TransitiveSet};
use super::{Artifact, Builtin, Datum};
use crate::Setup;
use crate::action::{command_line, is_identifier, quote};
use crate::place::relative;
use anyhow::{Result, bail, ensure};
use hone_base::KeyBuilder;
use std::sync::{Arc, OnceLock};

pub type Words = Arc<[Arc<str>]>;

#[derive(Clone)]
pub enum Part {
    Text(Arc<str>),
    Input(Artifact),
    Output(Artifact),
    Nested(Arc<Arguments>),
    /// A projection, by its number, of each member of a set.
    Projection(TransitiveSet, usize, Order),
}

/// How a word is written into a line for the shell.
#[derive(Clone, Copy, PartialEq)]
pub enum Quoting {
    Bare,
    InSingleQuotes,
    InDoubleQuotes,
}

/// Applied to each word, in the order of the fields.
#[derive(Clone, Default, PartialEq)]
pub struct Style {
    pub parent: usize,
    pub relative_to: Option<String>,
    pub format: Option<String>,
    pub quoting: Option<Quoting>,
    pub prepend: Option<Arc<str>>,
    pub delimiter: Option<String>,
    pub ignores_artifacts: bool,
    /// The format of the word that names the file, and the length up to which none is used.
    pub argument_file: Option<(String, usize)>,
    pub is_shell_line: bool,
}

#[derive(Default)]
pub struct Arguments {
    pub parts: Vec<Part>,
    pub hidden: Vec<Part>,
    pub style: Style,
    has_argument_file: bool,
    /// Cached, because a target's flags are in each of its compiles.
    words: OnceLock<Words>,
    line: OnceLock<String>,
}

#[derive(Clone, Copy)]
pub enum Spelling<'a> {
    /// For an action, which runs in the build directory.
    Relative,
    Absolute(&'a Setup),
}

#[derive(Default)]
pub struct Uses {
    pub inputs: Vec<Artifact>,
    /// Source directories.
    pub directories: Vec<Artifact>,
    pub outputs: Vec<Artifact>,
    pub sets: Vec<Arc<FileSet>>,
}

/// The files of a projection of a transitive set. It is one alias in the graph, named after its members.
pub struct FileSet {
    pub name: Arc<str>,
    files: Vec<Artifact>,
    pub children: Vec<Arc<FileSet>>,
}

impl Clone for Arguments {
    fn clone(&self) -> Self {
        Self::new(self.parts.clone(), self.hidden.clone(), self.style.clone())
    }
}

impl Arguments {
    pub fn new(parts: Vec<Part>, hidden: Vec<Part>, style: Style) -> Self {
        let nested = |part: &Part| matches!(part, Part::Nested(it) if it.has_argument_file);
        let has_argument_file = style.argument_file.is_some() || parts.iter().any(nested);
        let (words, line) = Default::default();
        Self { parts, hidden, style, has_argument_file, words, line }
    }

    pub fn of(datum: &Datum) -> Result<Arc<Self>> {
        match datum {
            Datum::Arguments(arguments) => Ok(arguments.clone()),
            _ => Ok(Arc::new(Self::new(parts_of(datum)?, Vec::new(), Style::default()))),
        }
    }

    pub fn extend(&mut self, parts: Vec<Part>, hidden: Vec<Part>) {
        self.has_argument_file |=
            Self::new(parts.clone(), Vec::new(), Style::default()).has_argument_file;
        self.parts.extend(parts);
        self.hidden.extend(hidden);
        (self.words, self.line) = Default::default();
    }

    /// Whether its one word is a line for the shell, and not the name of a program.
    pub fn is_shell_line(&self) -> bool {
        self.style.is_shell_line
            || matches!(&self.parts[..], [Part::Nested(only)] if only.is_shell_line())
    }

    pub fn strings(&self, spelling: Spelling<'_>) -> Vec<String> {
        self.words(spelling).iter().map(|word| word.to_string()).collect()
    }

    pub fn words(&self, spelling: Spelling<'_>) -> Words {
        let make = || {
            let mut words = Vec::new();
            self.write(&mut Writer { spelling, paths: &[], spilled: None }, &mut words);
            words.into()
        };
        match spelling {
            Spelling::Relative => self.words.get_or_init(make).clone(),
            Spelling::Absolute(_) => make(),
        }
    }

    /// The line for the shell, and the name and content of the argument file if one is used.
    pub fn line(
        &self,
        file: impl FnOnce() -> String,
    ) -> Result<(String, Option<(String, String)>)> {
        let join = |words: &[Arc<str>]| {
            if self.is_shell_line() { words.concat() } else { command_line(words) }
        };
        if self.has_argument_file {
            let (file, mut words, mut contents) = (file(), Vec::new(), Vec::new());
            let spilled = Some((file.as_str(), &mut contents));
            let mut writer = Writer { spelling: Spelling::Relative, paths: &[], spilled };
            self.write(&mut writer, &mut words);
            ensure!(
                contents.len() < 2,
                "a command can have only one `argfile`; make others with `write`"
            );
            return Ok((join(&words), contents.pop().map(|content| (file, content))));
        } else if self.is_shell_line() || !self.style.is_plain() {
            return Ok((join(&self.words(Spelling::Relative)), None));
        }
        let mut line = String::new();
        for part in &self.parts {
            let own;
            let text = match part {
                Part::Nested(it) => {
                    it.line.get_or_init(|| command_line(&it.words(Spelling::Relative)))
                }
                _ => {
                    own = command_line(&part.words());
                    &own
                }
            };
            line.extend([if line.is_empty() || text.is_empty() { "" } else { " " }, text]);
        }
        Ok((line, None))
    }

    /// The words, in runs. A run that several commands share is allocated once.
    pub fn runs(&self) -> Vec<Words> {
        match self.style.is_plain() {
            true => self.parts.iter().map(Part::words).collect(),
            false => vec![self.words(Spelling::Relative)],
        }
    }

    pub fn collect(&self, uses: &mut Uses) {
        for part in self.parts.iter().filter(|_| !self.style.ignores_artifacts).chain(&self.hidden)
        {
            match part {
                Part::Text(_) => {}
                Part::Input(it) if it.is_source && it.is_directory => {
                    uses.directories.push(it.clone())
                }
                Part::Input(it) => uses.inputs.push(it.clone()),
                Part::Output(it) => uses.outputs.push(it.clone()),
                Part::Nested(it) => it.collect(uses),
                Part::Projection(set, number, _) => uses.sets.extend(set.files(*number)),
            }
        }
    }

    fn write(&self, outer: &mut Writer<'_>, words: &mut Vec<Arc<str>>) {
        let (style, start) = (&self.style, words.len());
        let moves_paths = style.parent > 0 || style.relative_to.is_some();
        let paths: Vec<_> =
            moves_paths.then_some(style).into_iter().chain(outer.paths.iter().copied()).collect();
        let spilled = outer.spilled.as_mut().map(|(file, contents)| (*file, &mut **contents));
        let mut writer = Writer { spelling: outer.spelling, paths: &paths, spilled };
        for part in &self.parts {
            match part {
                Part::Text(text) => words.push(text.clone()),
                Part::Input(file) | Part::Output(file) => words.push(writer.path(file)),
                Part::Nested(nested) => writer.nested(nested, words),
                Part::Projection(set, number, order) => {
                    for it in set.members(*order).iter().filter_map(|it| it.arguments(*number)) {
                        writer.nested(it, words);
                    }
                }
            }
        }
        if style.format.is_some() || style.quoting.is_some() || style.prepend.is_some() {
            for word in words.split_off(start) {
                let word = match &style.format {
                    Some(format) => format.replace("{}", &word),
                    None => word.to_string(),
                };
                words.extend(style.prepend.clone());
                words.push(style.quoting.map_or(word.clone(), |it| it.apply(&word)).into());
            }
        }
        if let Some(delimiter) = &style.delimiter {
            let joined = words.split_off(start).join(delimiter);
            words.push(joined.into());
        }
        if let (Some((format, limit)), Some((file, contents))) =
            (&style.argument_file, &mut writer.spilled)
            && words[start..].iter().map(|word| word.len() + 1).sum::<usize>() > *limit
        {
            let spilled: Vec<_> =
                words.drain(start..).map(|word| word.as_bytes().to_vec()).collect();
            contents.push(
                String::from_utf8_lossy(&hone_cc::response_file::join(&spilled)).into_owned(),
            );
            words.push(format.replace("{}", file).into());
        }
    }
}

impl Part {
    fn words(&self) -> Words {
        match self {
            Self::Text(text) => [text.clone()].into(),
            Self::Input(file) | Self::Output(file) if file.path.contains('/') => {
                [file.path.clone()].into()
            }
            Self::Nested(arguments) => arguments.words(Spelling::Relative),
            _ => Arguments::new(vec![self.clone()], Vec::new(), Style::default())
                .words(Spelling::Relative),
        }
    }
}

impl Style {
    fn is_plain(&self) -> bool {
        *self == Self::default()
    }
}

struct Writer<'a> {
    spelling: Spelling<'a>,
    /// The enclosing styles that change paths, innermost first.
    paths: &'a [&'a Style],
    spilled: Option<(&'a str, &'a mut Vec<String>)>,
}

impl Writer<'_> {
    fn nested(&mut self, arguments: &Arguments, words: &mut Vec<Arc<str>>) {
        let spills = self.spilled.is_some() && arguments.has_argument_file;
        match (self.spelling, self.paths) {
            (Spelling::Relative, []) if !spills => {
                words.extend_from_slice(&arguments.words(self.spelling))
            }
            _ => arguments.write(self, words),
        }
    }

    fn path(&self, file: &Artifact) -> Arc<str> {
        let spell = |path: &str| match self.spelling {
            Spelling::Relative => path.to_owned(),
            Spelling::Absolute(setup) => setup.absolute(path),
        };
        let mut path = match (self.spelling, self.paths) {
            (Spelling::Relative, []) if file.path.contains('/') => return file.path.clone(),
            // A bare name would be looked for on PATH, or taken for a flag.
            (Spelling::Relative, []) => format!("./{}", file.path),
            _ => spell(&file.path),
        };
        for _ in 0..self.paths.iter().map(|style| style.parent).sum::<usize>().min(path.len()) {
            path = path.rsplit_once('/').map_or(".", |(parent, _)| parent).to_owned();
        }
        match self.paths.iter().find_map(|style| style.relative_to.as_ref()) {
            Some(directory) => relative(&spell(directory), &path).into(),
            None => path.into(),
        }
    }
}

impl Quoting {
    fn apply(self, word: &str) -> String {
        match self {
            Self::Bare => quote(word),
            Self::InSingleQuotes => word.replace('\'', r"'\''"),
            Self::InDoubleQuotes => word
                .chars()
                .flat_map(|c| "$`\"\\".contains(c).then_some('\\').into_iter().chain([c]))
                .collect(),
        }
    }
}

impl FileSet {
    /// `None` if there are no files, since an alias must stand for something.
    pub fn new(mut own: Uses) -> Option<Arc<Self>> {
        if own.inputs.is_empty() && own.sets.len() < 2 {
            return own.sets.pop();
        }
        let set = Self { name: "".into(), files: own.inputs, children: own.sets };
        let digest = set.members().fold(KeyBuilder::new("file set"), KeyBuilder::with).finish();
        Some(Arc::new(Self { name: format!(":set/{}", &digest.to_string()[..32]).into(), ..set }))
    }

    pub fn members(&self) -> impl Iterator<Item = String> {
        let files = self.files.iter().map(|file| &file.path);
        files.chain(self.children.iter().map(|set| &set.name)).map(|name| name.to_string())
    }
}

pub fn parts_of(datum: &Datum) -> Result<Vec<Part>> {
    let mut parts = Vec::new();
    add_parts(datum, &mut parts).map(|()| parts)
}

fn add_parts(datum: &Datum, parts: &mut Vec<Part>) -> Result<()> {
    match datum {
        Datum::None => {}
        Datum::Text(text) => parts.push(Part::Text(text.clone())),
        Datum::Int(number) => parts.push(Part::Text(number.to_string().into())),
        Datum::Artifact(file) => parts.push(Part::Input(file.clone())),
        Datum::Output(file) => parts.push(Part::Output(file.clone())),
        Datum::Arguments(nested) => parts.push(Part::Nested(nested.clone())),
        Datum::List(items) | Datum::Tuple(items) => {
            items.iter().try_for_each(|item| add_parts(item, parts))?
        }
        Datum::Target(target) => parts.extend(target.outputs().into_iter().map(Part::Input)),
        Datum::Instance(info) if info.is(Builtin::Run) => {
            add_parts(info.fields.get("args").unwrap_or(&Datum::None), parts)?
        }
        other => bail!(
            "a command is made of strings, integers, artifacts, targets and cmd_args, not of {}",
            other.kind()
        ),
    }
    Ok(())
}

/// An `env` argument.
pub fn variables(
    given: &Datum,
    spelling: Spelling<'_>,
    uses: &mut Uses,
) -> Result<Vec<(String, String)>> {
    let variable = |(name, value): &(Datum, Datum)| {
        let Some(name) = name.as_str().filter(|it| is_identifier(it)) else {
            bail!("{} is no name of a variable", name.repr());
        };
        let value = Arguments::of(value)?;
        value.collect(uses);
        Ok((name.to_owned(), value.words(spelling).join(" ")))
    };
    match given {
        Datum::None => Ok(Vec::new()),
        Datum::Dict(items) => items.iter().map(variable).collect(),
        other => bail!("`env` must be a dict, not {}", other.kind()),
    }
}
