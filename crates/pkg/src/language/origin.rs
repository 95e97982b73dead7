//! The error of an imported method, in terms of the Python that it was written from.

use crate::Recipe;
use hone_starlark::Failure;
use starlark::ErrorKind;

/// The importer ends the first line of each statement with a comment such as `# package.py:12`.
fn origin_of(line: &str) -> Option<&str> {
    let comment = line.rsplit_once("  # ")?.1;
    comment.rsplit_once(".py:")?.1.parse::<usize>().is_ok().then_some(comment)
}

/// `None` if the failure is in no statement that the importer wrote.
pub fn explain(error: &starlark::Error, recipe: &Recipe) -> Option<String> {
    let (file, lines) = (recipe.file.display().to_string(), Vec::from_iter(recipe.text.lines()));
    let whole = Failure::of(error).message().to_owned();
    let calls = error.call_stack().frames.iter().rev().filter_map(|it| it.location.as_ref());
    let places = error.span().into_iter().chain(calls).filter(|it| it.filename() == file);
    let mut places = places.map(|it| (it.resolve_span().begin.line, it.source_span())).chain(
        // The prelude names a method whose result it refuses.
        whole.split('`').nth(1).and_then(|name| {
            Some((lines.iter().position(|it| it.starts_with(&format!("def {name}(")))?, ""))
        }),
    );
    let (line, origin, code) = places.find_map(|(line, code)| {
        let start = lines[..=line].iter().rposition(|it| it.starts_with("def "))?;
        Some((line, lines[start..=line].iter().rev().find_map(|it| origin_of(it))?, code))
    })?;
    let reason = match error.kind() {
        ErrorKind::Fail(_) => whole,
        // Starlark starts its messages with a capital, and hone does not.
        _ if !whole.starts_with(char::is_uppercase) => whole,
        _ => reworded(&whole, code.lines().next().unwrap_or_default()),
    };
    let hint = format!("\nhint: choose another version or variant, or edit {file}:{}", line + 1);
    let hint = if reason.contains("\nhint: ") { "" } else { &hint };
    Some(format!("the recipe of {} stops at {origin}: {reason}{hint}", recipe.name))
}

fn reworded(message: &str, code: &str) -> String {
    let quoted = |at: usize| message.split('`').nth(at).unwrap_or_default().trim_matches('"');
    match () {
        () if message.starts_with("Key `") && code.contains(".variants[") => {
            format!("this build has no variant '{}', which `{code}` needs", quoted(1))
        }
        () if message.starts_with("Key `") => format!("`{code}` has no entry for '{}'", quoted(1)),
        () if message.starts_with("Index `") => format!("`{code}` has too few items"),
        () if message.starts_with("Object of type `NoneType`") => {
            format!("`{code}` asks for the `{}` of None", quoted(3))
        }
        () if message.starts_with("Object of type") => {
            format!("hone has no `{}` for `{code}`", quoted(3))
        }
        () if message.starts_with("Local variable") => format!("`{code}` has not been set"),
        () => format!("hone cannot evaluate `{code}` ({})", message.lines().next().unwrap_or("")),
    }
}
