//! `hone manual` and `hone completions`, both made from the descriptions of the command lines.

use super::output::print;
use crate::arguments::Arguments;
use crate::help;
use anyhow::Result;
use clap::{Command, CommandFactory};
use clap_complete::Shell;
use clap_mangen::Man;
use clap_mangen::roff::{Roff, bold, roman};
use hone_base::OrCannot;
use std::io;
use std::path::Path;

const DESCRIPTION: &str = "hone builds a CMake or Meson project as it stands, or one with a BUILD.hone. It caches \
    every compile and link by all that it was traced to read, and splits ThinLTO links into cached actions.\n\n\
    Settings come from flags, then from variables such as HONE_CACHE_DIR, HONE_JOBS and HONE_REMOTE, then from the \
    project's hone.toml, and last from ~/.config/hone/hone.toml. CC, CXX, CFLAGS, CXXFLAGS, LDFLAGS and NO_COLOR \
    have their usual meanings.";

pub fn completions(shell: Shell, for_ninja: bool) -> Result<i32> {
    // Generated completions would offer the hidden commands too.
    let all = Arguments::command();
    let shown = all.get_subcommands().filter(|it| !it.is_hide_set()).cloned();
    let mut command = match for_ninja {
        true => crate::ninja_description::description(),
        false => Command::new("hone").version(env!("CARGO_PKG_VERSION")).subcommands(shown),
    };
    let (name, mut script) = (command.get_name().to_owned(), Vec::new());
    clap_complete::generate(shell, &mut command, name, &mut script);
    print(&String::from_utf8_lossy(&script));
    Ok(0)
}

pub fn manual(directory: &Path) -> Result<i32> {
    for program in [Arguments::command(), crate::ninja_description::description()] {
        let mut program = program.disable_help_subcommand(true);
        program.build();
        for (words, command) in help::walk(&program, program.get_name().into()) {
            let file = directory.join(format!("{}.1", words.replace(' ', "-")));
            let written = page(&words, command).and_then(|text| hone_base::publish(&file, &text));
            written.or_cannot("write", &file)?;
        }
    }
    Ok(0)
}

fn page(words: &str, command: &Command) -> io::Result<Vec<u8>> {
    let source = concat!("hone ", env!("CARGO_PKG_VERSION"));
    let title = words.replace(' ', "-").to_uppercase();
    let command = match words {
        "hone" => command.clone().long_about(DESCRIPTION),
        _ => command.clone(),
    };
    // An empty date would shift the fields that follow it.
    let man =
        Man::new(command.clone()).title(title).source(source).date("\"\"").manual("hone manual");
    let mut text = Vec::new();
    man.render_title(&mut text)?;
    man.render_name_section(&mut text)?;
    // The library's own synopsis lists every option, and without its value.
    let usage = command.clone().render_usage().to_string();
    let usage = usage.trim_start_matches("Usage: ");
    Roff::new().control("SH", ["SYNOPSIS"]).text([bold(usage)]).to_writer(&mut text)?;
    man.render_description_section(&mut text)?;
    if command.get_arguments().next().is_some() {
        man.render_options_section(&mut text)?;
    }
    if command.has_subcommands() {
        man.render_subcommands_section(&mut text)?;
    }
    if command.get_after_help().is_some() {
        man.render_extra_section(&mut text)?;
    }

    let mut more = Roff::new();
    more.control("SH", ["EXAMPLES"]);
    for (purpose, line) in help::examples(words) {
        more.control("TP", []).text([roman(format!("{purpose}:"))]).text([bold(*line)]);
    }
    if words == "hone" {
        more.control("SH", ["EXIT STATUS"]);
        for (status, meaning) in help::EXIT_STATUSES {
            more.control("TP", []).text([bold(status)]).text([roman(meaning)]);
        }
    }
    let other = if words == "hone" { "hone-ninja" } else { "hone" };
    more.control("SH", ["SEE ALSO"])
        .text([bold(other), roman("(1), and the pages in share/doc/hone")]);
    more.to_writer(&mut text)?;
    Ok(text)
}
