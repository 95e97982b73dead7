//! The reference for build files, made from the documentation of the functions and rules themselves.

use crate::evaluation::Evaluation;
use crate::functions::{LANGUAGE, NAMESPACES};
use crate::interpreter::HostChannel;
use crate::values::{self, Datum, Provider, Rule};
use crate::{Language, Setup};
use hone_starlark::unknown;
use starlark::docs::{DocFunction, DocItem, DocMember, DocParam, DocString, FmtParam};
use starlark::environment::{Globals, GlobalsBuilder};
use starlark::values::Value;

const INTRODUCTION: &str = "\
# Reference for build files

`hone reference` prints this page, and `hone reference NAME` one entry. [Build files](build-files.md) is the
tutorial. In a type, a `source` is a path, an artifact or a target, which stands for its outputs; an `argument` is
anything that `cmd_args` takes; and a `tool` is a target that is built for this machine.
";
/// Each section, and the names in it. Whatever is in none is for those who write rules.
const SECTIONS: [(&str, &str); 7] = [
    ("Projects", "project project_flags subdirectory subproject option target host config"),
    ("C and C++", "cc_library cc_binary cc_test dependency prebuilt_library system_library"),
    (
        "Files and text",
        "glob read_file exists source_file absolute_path getenv c_string split_flags version_matches",
    ),
    (
        "Probes",
        "pkg_config find_program has_header has_function has_flag size_of compiles command_output probe toolchain",
    ),
    (
        "Generated code",
        "genrule write_file configure_file build_info protobuf_library protobuf_sources rust_bindings zig_bindings",
    ),
    ("Running and installing", "test step install install_directory install_files"),
    (
        "Writing rules",
        "rule attrs Context Actions Artifact ArtifactContent Target cmd_args shell_command provider provider_field transitive_set TransitiveSet",
    ),
];
const CONSTANTS: [(&str, &str); 4] = [
    (
        "target",
        "The system being built for: `os` (`\"linux\"`, `\"macos\"` or `\"windows\"`), `arch` (`\"x86_64\"`, `\"aarch64\"` and so on), `abi` (`\"gnu\"`, `\"musl\"`, or `\"none\"` for macOS), `version` (of glibc or macOS, or `None`), `triple`, `gnu_triple` and `zig_triple`.",
    ),
    ("host", "The same as `target`, for this machine."),
    (
        "config",
        "What the user has asked for: `mode`, `lto` (a bool), `sanitizers` (a list) and `is_cross`.",
    ),
    ("Provider", "In an annotation, the type of what any provider makes."),
];

/// The entries for the functions of a language's prelude, from the last, which uses the others.
pub fn of_language(language: Language) -> Result<String, String> {
    let setup = Setup { language: Some((language, Default::default())), ..Setup::default() };
    let evaluation = Evaluation::new(setup, HostChannel::disconnected())?;
    let globals = evaluation.globals().map_err(|it| it.to_string())?;
    let position = |name: &str| language.prelude.find(&format!("\ndef {name}("));
    let mut entries: Vec<_> = globals
        .iter()
        .filter_map(|it| Some((position(it.0)?, entry(it.0, it.1.to_value()))))
        .collect();
    entries.sort();
    Ok(entries.into_iter().rev().map(|it| it.1).collect())
}

/// The whole page, or the entry for one name.
pub fn markdown(name: Option<&str>) -> Result<String, String> {
    let evaluation = Evaluation::new(Setup::default(), HostChannel::disconnected())?;
    let (globals, language) =
        (evaluation.globals().map_err(|it| it.to_string())?, Globals::extended_by(LANGUAGE));
    let is_ours = |name: &str| !language.names().any(|it| it.as_str() == name);
    let ours = globals.iter().filter(|it| is_ours(it.0));
    let mut entries: Vec<_> = ours.map(|it| (it.0, entry(it.0, it.1.to_value()))).collect();
    entries.sort();
    let find = |name: &str| {
        let found = entries.iter().find(|it| it.0 == name).map(|it| it.1.as_str());
        found.ok_or_else(|| unknown("function or rule", name, entries.iter().map(|it| it.0)))
    };
    if let Some(name) = name {
        return find(name.split('.').next().unwrap_or(name))
            .map(|text| text.trim_start().to_owned());
    }
    let mut page = INTRODUCTION.to_owned();
    for (title, names) in SECTIONS {
        page += &format!("\n## {title}\n");
        page += &names.split(' ').map(find).collect::<Result<String, _>>()?;
    }
    let is_placed =
        |name: &str| SECTIONS.iter().any(|it| it.1.split(' ').any(|placed| placed == name));
    page.extend(entries.iter().filter(|it| !is_placed(it.0)).map(|it| it.1.as_str()));
    Ok(page)
}

fn entry(name: &str, value: Value<'_>) -> String {
    let default =
        |default: &Option<Datum>| default.as_ref().map_or("required".into(), |it| code(&it.repr()));
    let body = if let Some(rule) = Rule::from_value(value) {
        let row = |(name, it): &(_, values::Attribute)| {
            let kind = code(&it.to_string());
            format!("| `{name}` | {kind} | {} | {} |\n", default(&it.default), it.doc)
        };
        let rows: String = rule.attributes.iter().map(row).collect();
        let (text, example) = rule.doc.split_at(rule.doc.find("```").unwrap_or(rule.doc.len()));
        paragraph(text)
            + "\n| Attribute | Type | Default | |\n|---|---|---|---|\n"
            + &rows
            + &paragraph(example)
    } else if let Some(provider) = Provider::from_value(value) {
        let row = |(name, it): &(_, values::Field)| {
            format!("| `{name}` | {} | {} |\n", default(&it.default), it.doc)
        };
        paragraph(&provider.doc)
            + "\n| Field | Default | |\n|---|---|---|\n"
            + &provider.fields.iter().map(row).collect::<String>()
    } else if let Some((_, add)) = NAMESPACES.iter().find(|it| it.0 == name) {
        item(name, &DocItem::Module(GlobalsBuilder::new().with(add).build().documentation()))
    } else if let Some((_, text)) = CONSTANTS.iter().find(|it| it.0 == name) {
        paragraph(text)
    } else {
        item(name, &value.documentation())
    };
    format!("\n### {name}\n{body}")
}

fn item(name: &str, item: &DocItem) -> String {
    let list = |mut members: Vec<(&String, DocMember)>| {
        members.sort_by_key(|it| it.0);
        let lead = if NAMESPACES.iter().any(|it| it.0 == name) { name } else { "" };
        let bullet = |(member, docs): (&String, DocMember)| match docs {
            DocMember::Property(it) => format!("- `{lead}.{member}`: {}\n", one_line(&it.docs)),
            DocMember::Function(it) => {
                let (parameters, arguments) = (parameters(&it), arguments(&it, "  "));
                format!("- `{lead}.{member}{parameters}`: {}\n{arguments}", one_line(&it.docs))
            }
        };
        format!("\n{}", members.into_iter().map(bullet).collect::<String>())
    };
    let function = |it: &DocFunction| {
        let arguments = paragraph(&arguments(it, ""));
        format!("\n`{name}{}`\n{}{arguments}", parameters(it), description(&it.docs))
    };
    match item {
        DocItem::Member(DocMember::Function(it)) => function(it) + &examples(&it.docs),
        DocItem::Member(DocMember::Property(it)) => description(&it.docs),
        DocItem::Type(it) => {
            let own = it.constructor.as_ref().map_or_else(|| description(&it.docs), function);
            own + &list(it.members.iter().map(|it| (it.0, it.1.clone())).collect())
        }
        DocItem::Module(it) => {
            let members = it.members.iter().filter_map(|it| Some((it.0, it.1.try_as_member()?)));
            description(&it.docs) + &list(members.collect()) + &examples(&it.docs)
        }
    }
}

fn parameters(function: &DocFunction) -> String {
    let show = |parameter: FmtParam<&DocParam>| match parameter {
        FmtParam::Regular(DocParam { name, default_value, .. }) => match default_value.as_deref() {
            None => Some(name.clone()),
            Some("...") => Some(format!("[{name}]")),
            Some(default) => Some(format!("{name} = {default}")),
        },
        FmtParam::Args(it) => Some(format!("*{}", it.name)),
        FmtParam::Kwargs(it) => Some(format!("**{}", it.name)),
        FmtParam::Star => Some("*".into()),
        FmtParam::Slash => None,
    };
    format!("({})", function.params.fmt_params().filter_map(show).collect::<Vec<_>>().join(", "))
}

fn arguments(function: &DocFunction, indent: &str) -> String {
    let documented = function.params.regular_params().filter(|it| it.docs.is_some());
    documented.map(|it| format!("{indent}- `{}`: {}\n", it.name, one_line(&it.docs))).collect()
}

fn description(docs: &Option<DocString>) -> String {
    paragraph(&split(docs).0)
}

fn examples(docs: &Option<DocString>) -> String {
    paragraph(&split(docs).1)
}

/// Starlark's own reader tells examples from the rest only in a function that is written in it.
fn split(docs: &Option<DocString>) -> (String, String) {
    let parts =
        docs.iter().flat_map(|it| [&it.summary].into_iter().chain(&it.details).chain(&it.examples));
    let text = parts.map(|it| paragraph(it)).collect::<String>().replace("# Examples", "");
    let (text, examples) = text.split_at(text.find("```").unwrap_or(text.len()));
    (text.to_owned(), examples.to_owned())
}

fn one_line(docs: &Option<DocString>) -> String {
    description(docs).split_whitespace().collect::<Vec<_>>().join(" ")
}

/// Less the indentation that it had in its file, which its first line lacks.
fn paragraph(text: &str) -> String {
    let lines = || text.trim().lines();
    let rest = lines().skip(1).filter(|it| !it.trim().is_empty());
    let indents = rest.map(|it| it.len() - it.trim_start().len());
    let indent = " ".repeat(indents.min().unwrap_or(0));
    let text: String =
        lines().map(|line| format!("{}\n", line.strip_prefix(&indent).unwrap_or(line))).collect();
    if text.is_empty() { text } else { format!("\n{text}") }
}

/// For a cell of a table.
fn code(text: &str) -> String {
    format!("`{}`", text.replace('|', "\\|"))
}
