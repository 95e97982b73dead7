//! Python's ways of formatting, and the methods of strings.

use super::{Arguments, MAX_ITEMS, Value, too_long};

/// Supports only an empty format and the width of an integer.
pub fn format_value(value: &Value<'_>, format: &str) -> Result<String, String> {
    match (value, format.trim_end_matches('d').parse::<u8>().map(usize::from)) {
        _ if matches!(format, "" | "s") => value.show(),
        (Value::Int(number), _) if format == "d" => Ok(number.to_string()),
        (Value::Int(number), Ok(width)) if format.starts_with('0') => {
            Ok(format!("{number:0width$}"))
        }
        (Value::Int(number), Ok(width)) => Ok(format!("{number:width$}")),
        _ => Err(format!("the format '{format}' of {} cannot be evaluated", value.kind())),
    }
}

fn push(text: &mut String, more: &str) -> Result<(), String> {
    text.push_str(more);
    if text.len() > MAX_ITEMS { Err(too_long()) } else { Ok(()) }
}

pub fn percent(template: &str, given: &Value<'_>) -> Result<String, String> {
    let mut values =
        if let Value::Tuple(items) = given { items.to_vec() } else { vec![given.clone()] }
            .into_iter();
    let (mut text, mut rest) = (String::new(), template);
    while let Some((before, mut after)) = rest.split_once('%') {
        let mut named = None;
        if let Some((name, more)) = after.strip_prefix('(').and_then(|it| it.split_once(')')) {
            (named, after) = (Some(given.at(&Value::text(name))?), more);
        }
        let end = after.find(['s', 'd', '%']).ok_or("the format cannot be evaluated")? + 1;
        text += before;
        match &after[..end] {
            "%" => text += "%",
            format => {
                let value = named.or_else(|| values.next()).ok_or("the format lacks a value")?;
                push(&mut text, &format_value(&value, format)?)?;
            }
        }
        rest = &after[end..];
    }
    Ok(text + rest)
}

fn format(template: &str, arguments: &Arguments<'_>) -> Result<String, String> {
    let (mut text, mut rest, mut next) = (String::new(), template, 0..);
    while let Some(at) = rest.find(['{', '}']) {
        text += &rest[..at];
        rest = &rest[at..];
        if rest.starts_with("{{") || rest.starts_with("}}") {
            text += &rest[..1];
            rest = &rest[2..];
            continue;
        }
        let (field, after) = rest[1..].split_once('}').ok_or("the format has a stray brace")?;
        let (name, format) = field.split_once(':').unwrap_or((field, ""));
        let value = match if name.is_empty() { next.next() } else { name.parse().ok() } {
            Some(index) => arguments.positional.get(index),
            None => arguments.named.iter().find(|it| it.0 == name).map(|it| &it.1),
        };
        let value = value.ok_or_else(|| format!("the format lacks a value for {{{name}}}"))?;
        push(&mut text, &format_value(value, format)?)?;
        rest = after;
    }
    Ok(text + rest)
}

/// Calls a method of a string. `None` if there is no such method.
pub fn call<'a>(
    text: &str,
    name: &str,
    arguments: &Arguments<'a>,
) -> Result<Option<Value<'a>>, String> {
    use Value::{Bool, Int, Text};
    let any_of = |affixes: &Value<'_>, has: &dyn Fn(&str) -> bool| match affixes {
        Text(affix) => Ok(has(affix)),
        _ => affixes.items().map(|it| it.iter().any(|it| it.show().is_ok_and(|it| has(&it)))),
    };
    let index =
        |found: Option<usize>| Int(found.map_or(-1, |at| text[..at].chars().count() as i64));
    Ok(Some(match (name, &arguments.positional[..]) {
        ("format", _) => Value::text(format(text, arguments)?),
        _ if !arguments.named.is_empty() => return Ok(None),
        ("join", [items]) => {
            let mut joined = String::new();
            for (at, item) in items.items()?.iter().enumerate() {
                push(&mut joined, &[if at == 0 { "" } else { text }, &item.show()?].concat())?;
            }
            Value::text(joined)
        }
        ("lower", []) => Value::text(text.to_lowercase()),
        ("upper", []) => Value::text(text.to_uppercase()),
        ("capitalize", []) => {
            let (first, rest) = text.split_at(text.ceil_char_boundary(1));
            Value::text(first.to_uppercase() + &rest.to_lowercase())
        }
        ("strip", []) => Value::text(text.trim()),
        ("strip", [Text(set)]) => Value::text(text.trim_matches(|c| set.contains(c))),
        ("lstrip", [Text(set)]) => Value::text(text.trim_start_matches(|c| set.contains(c))),
        ("rstrip", [Text(set)]) => Value::text(text.trim_end_matches(|c| set.contains(c))),
        ("removeprefix", [Text(it)]) => Value::text(text.strip_prefix(&**it).unwrap_or(text)),
        ("removesuffix", [Text(it)]) => Value::text(text.strip_suffix(&**it).unwrap_or(text)),
        ("replace", [Text(old), Text(new)])
            if text.matches(&**old).count() * new.len() <= MAX_ITEMS =>
        {
            Value::text(text.replace(&**old, new))
        }
        ("replace", [Text(old), Text(new), Int(1)]) => Value::text(text.replacen(&**old, new, 1)),
        ("split", []) => Value::list(text.split_whitespace().map(Value::text)),
        ("split", [Text(at)]) => Value::list(text.split(&**at).map(Value::text)),
        ("split", [Text(at), Int(most @ 0..)]) => {
            Value::list(text.splitn(*most as usize + 1, &**at).map(Value::text))
        }
        ("rsplit", [Text(at), Int(most @ 0..)]) => {
            let parts = Vec::from_iter(text.rsplitn(*most as usize + 1, &**at));
            Value::list(parts.into_iter().rev().map(Value::text))
        }
        ("splitlines", []) => Value::list(text.lines().map(Value::text)),
        ("partition", [Text(at)]) => Value::tuple(
            text.split_once(&**at).map_or([text, "", ""], |it| [it.0, at, it.1]).map(Value::text),
        ),
        ("startswith", [affixes]) => Bool(any_of(affixes, &|it| text.starts_with(it))?),
        ("endswith", [affixes]) => Bool(any_of(affixes, &|it| text.ends_with(it))?),
        ("isdigit", []) => Bool(!text.is_empty() && text.bytes().all(|it| it.is_ascii_digit())),
        ("find", [Text(part)]) => index(text.find(&**part)),
        ("rfind", [Text(part)]) => index(text.rfind(&**part)),
        ("count", [Text(part)]) => Int(text.matches(&**part).count() as i64),
        _ => return Ok(None),
    }))
}
