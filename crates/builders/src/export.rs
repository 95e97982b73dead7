//! Configurations for CI servers. Each runs `hone ci run`, so it stays valid when steps change.

mod buildbot;
mod github;

pub use buildbot::buildbot;
pub use github::github;

use crate::BuilderFile;

/// Names the builders' file from the top of a checkout.
fn file_flag(builder_file: &BuilderFile) -> String {
    let name = builder_file.file.file_name().unwrap_or_default().display();
    format!("--file={}{name}", builder_file.path_in_repository())
}

/// A string literal in ASCII alone, which Python and YAML read alike.
fn literal(text: &str) -> String {
    let escape = |c: char| match c {
        '"' | '\\' => format!("\\{c}"),
        ' '..='~' => c.into(),
        _ => format!("\\U{:08x}", u32::from(c)),
    };
    format!("\"{}\"", text.chars().map(escape).collect::<String>())
}

fn list<S: AsRef<str>>(items: &[S]) -> String {
    format!("[{}]", items.iter().map(|it| literal(it.as_ref())).collect::<Vec<_>>().join(", "))
}
