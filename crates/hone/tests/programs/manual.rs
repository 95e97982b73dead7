//! The manual's examples work.
//!
//! A fenced block in `console` is commands after `$ `, which are run, and what they print on standard
//! output, where `…` stands for the rest of a line, or alone for any lines. One in `sh` cannot run
//! here, so only hone's arguments are checked. One in `text` or `json` is only shown. Any other is the
//! file that its first comment names, or with `, continued` the rest of that.

use crate::sandbox::{LLVMS, REPOSITORY, Sandbox};
use std::fs;

pub fn page(name: &str) -> String {
    fs::read_to_string(format!("{REPOSITORY}/docs/{name}")).unwrap()
}

/// Each fenced block: its language, and its text.
pub fn blocks(page: &str) -> impl Iterator<Item = (&str, &str)> {
    page.split("```").skip(1).step_by(2).map(|block| block.split_once('\n').unwrap())
}

/// By their paths from `docs`.
fn pages() -> Vec<String> {
    let files = fs::read_dir(format!("{REPOSITORY}/docs")).unwrap();
    let names = files.map(|it| it.unwrap().file_name().into_string().unwrap());
    names.filter(|name| name.ends_with(".md")).chain(["../README.md".into()]).collect()
}

fn is_as_written(shown: &[&str], written: &[&str]) -> bool {
    match (shown, written) {
        (_, ["…", rest @ ..]) => {
            (0..=shown.len()).any(|skip| is_as_written(&shown[skip..], rest))
        }
        ([line, shown @ ..], [expected, written @ ..]) => {
            expected.strip_suffix('…').map_or(line == expected, |start| line.starts_with(start))
                && is_as_written(shown, written)
        }
        _ => shown.is_empty() && written.is_empty(),
    }
}

fn follow(name: &str) {
    let (sandbox, text) = (Sandbox::named("project").with_llvm(&LLVMS[0]).with_zig(), page(name));
    // No example may reach a server that it names.
    let sandbox = sandbox.with_variables([("HONE_REMOTE", "off".into())]);
    if text.contains("[`examples/wordstats`]") {
        sandbox.ok(&format!("cp -r '{REPOSITORY}/examples/wordstats/.' ."));
    }
    let sandbox = match text.contains("dependency(\"zlib") {
        true => {
            let line = format!("dirname \"$('{REPOSITORY}/scripts/corpus' --archive zlib)\"");
            let mirror = sandbox.ok(&line).trim().to_owned();
            sandbox.with_variables([("HONE_PKG_MIRRORS", mirror)])
        }
        false => sandbox,
    };
    for (language, text) in blocks(&text) {
        match language {
            "text" | "json" => {}
            "sh" => text.lines().for_each(|line| check_arguments(&sandbox, line)),
            "console" => {
                let (commands, written): (Vec<_>, Vec<_>) =
                    text.lines().partition(|line| line.starts_with("$ "));
                let script: Vec<_> = commands.iter().map(|line| &line[2..]).collect();
                let shown = sandbox.ok(&script.join("\n"));
                assert!(is_as_written(&Vec::from_iter(shown.lines()), &written), "{text}\n{shown}");
            }
            "" => panic!("a block of {name} has no language"),
            _ => write_file(&sandbox, text),
        }
    }
}

fn check_arguments(sandbox: &Sandbox, line: &str) {
    if line.starts_with("hone ") {
        let own =
            [" #", " -- ", " >", " |"].iter().fold(line, |it, end| it.split(end).next().unwrap());
        sandbox.ok(&format!("{own} --help"));
    }
}

fn write_file(sandbox: &Sandbox, text: &str) {
    let comment = text.lines().next().unwrap().trim_start_matches(['#', '/', ' ']);
    match comment.split_once(", ").unwrap_or((comment, "")) {
        (file, "continued") => sandbox.write(file, &(sandbox.read(file) + text)),
        (file, _) => sandbox.write(file, text),
    };
    if comment.starts_with(".github/") {
        sandbox.ok(&format!("'{REPOSITORY}/target/actionlint/bin/actionlint' {comment}"));
    } else if comment.starts_with("hone.toml") {
        sandbox.ok("hone cache stats");
    }
}

macro_rules! followed {
    ($($test:ident: $page:literal,)*) => {
        const FOLLOWED: &[&str] = &[$($page),*];
        $(#[test] fn $test() { follow($page) })*
    };
}

followed! {
    build_files: "build-files.md",
    builders: "builders.md",
    caching: "caching.md",
    make: "make.md",
    ninja: "ninja.md",
    optimizing: "optimizing.md",
    packages: "packages.md",
    projects: "projects.md",
    recipes: "recipes.md",
    reports: "reports.md",
    rules: "rules.md",
    shipping: "shipping.md",
    subprojects: "subprojects.md",
    thinlto: "thinlto.md",
}

/// The reference has a test of its own.
#[test]
fn the_other_pages() {
    let is_other = |name: &&String| !FOLLOWED.contains(&name.as_str()) && *name != "reference.md";
    pages().iter().filter(is_other).for_each(|name| follow(name));
}

#[test]
fn every_link_leads_somewhere_and_the_readme_to_every_page() {
    let anchor = |heading: &str| {
        let words = heading.trim_start_matches(['#', ' ']).to_lowercase().replace(' ', "-");
        words.replace(|c: char| !c.is_alphanumeric() && c != '-' && c != '_', "")
    };
    for name in pages() {
        let prose: String = page(&name).split("```").step_by(2).collect();
        let targets = prose.split("](").skip(1).map(|rest| rest.split(')').next().unwrap());
        for target in targets.filter(|it| !it.contains("://")) {
            let (file, section) = target.split_once('#').unwrap_or((target, ""));
            let base = if name.starts_with("..") { "../" } else { "" };
            let file = if file.is_empty() { name.clone() } else { format!("{base}{file}") };
            let has_section =
                || page(&file).lines().any(|it| it.starts_with('#') && anchor(it) == section);
            assert!(
                fs::exists(format!("{REPOSITORY}/docs/{file}")).unwrap()
                    && (section.is_empty() || has_section()),
                "{name} links to {target}"
            );
        }
        assert!(
            name.starts_with("..") || page("../README.md").contains(&format!("(docs/{name})")),
            "{name}"
        );
    }
}
