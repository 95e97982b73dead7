//! The examples of every command, for `--help` and the man pages. A test parses each.

use crate::arguments::Arguments;
use clap::{Command, CommandFactory};
use hone_session::ninja_command;

/// What it is for, and a line for the shell.
pub type Example = (&'static str, &'static str);

pub const EXIT_STATUSES: [(&str, &str); 5] = [
    ("0", "Success"),
    ("1", "An error, a failed test, or damage that a check has found"),
    ("2", "Wrong arguments"),
    ("130", "Interrupted"),
    ("other", "That of the command or program that failed"),
];

/// The examples, keyed by the words of their command.
#[rustfmt::skip]
const EXAMPLES: &[(&str, &[Example])] = &[
    ("hone", &[
        ("Build a CMake, Meson, Make or BUILD.hone project", "hone build --mode release --lto thin"),
        ("See where the time went", "hone report"),
        ("Read about one command", "hone help test"),
    ]),
    ("hone init", &[
        ("Start a C++ project in a new directory", "hone init --cxx hello"),
        ("Write a BUILD.hone for the sources that are here", "hone init"),
    ]),
    ("hone build", &[
        ("Build the default targets, for debugging", "hone build"),
        ("Build one target, optimised", "hone build app --mode release --lto thin"),
        ("Choose the directories, and set an option", "hone build -C src -B out -D shared=true"),
        ("Build for another system", "hone build --target aarch64-linux-gnu"),
        ("See what is out of date", "hone build --dry-run"),
    ]),
    ("hone compile", &[
        ("Compile one file, or restore its object", "hone compile cc -O2 -c main.c -o main.o"),
        ("Cache a link, and stage it if it has ThinLTO bitcode", "hone compile clang -flto=thin -fuse-ld=lld main.o -o app"),
    ]),
    ("hone configure", &[("Prepare a directory, and build nothing", "hone configure -B out --mode release")]),
    ("hone options", &[
        ("List them, with their values", "hone options"),
        ("See what a preset sets", "hone options --preset fast --json"),
    ]),
    ("hone targets", &[
        ("List them all", "hone targets"),
        ("See all that a program depends on", "hone targets app --deps"),
        ("See what an edit may change, for a script", "hone targets src/parser.c --users --json"),
    ]),
    ("hone reference", &[("Read about one rule", "hone reference cc_library")]),
    ("hone run", &[
        ("Give the program arguments", "hone run app -- input.txt"),
        ("Start it again after each save", "hone run app --watch"),
        ("Run it under sanitizers", "hone run app --sanitize address,undefined"),
    ]),
    ("hone test", &[
        ("Run all tests", "hone test"),
        ("Run them again after each save", "hone test --watch"),
        ("Run some, and keep the results for a CI server", "hone test 'net_*' --junit results.xml"),
    ]),
    ("hone install", &[
        ("Install for yourself", "hone install --mode release --prefix ~/.local"),
        ("Install as a distribution does", "hone install --mode release-debug --prefix /usr --libdir lib64 --separate-debug"),
        ("Make a folder that runs on another machine", "hone install --mode release --prefix dist --bundle"),
    ]),
    ("hone optimize", &[(
        "Train on one input, and measure on another",
        "hone optimize app --train '{} sample.txt' --measure '{} other.txt' -o dist/app",
    )]),
    ("hone ci", &[("See the builders", "hone ci list"), ("Run one", "hone ci run linux-release")]),
    ("hone ci list", &[("List those with a tag, for a program to read", "hone ci list --tag quick --json")]),
    ("hone ci run", &[
        ("Check a branch", "hone ci run --tag quick --changed-since origin/main --junit results.xml"),
        ("See what a builder would do", "hone ci run linux-release --dry-run"),
    ]),
    ("hone ci export", &[("Write a workflow for GitHub", "hone ci export github > .github/workflows/hone.yml")]),
    ("hone ci reference", &[("Read it in a pager", "hone ci reference | less")]),
    ("hone pkg", &[
        ("See what a package would bring with it", "hone pkg solve libpng"),
        ("Build and install all that", "hone pkg install libpng"),
    ]),
    ("hone pkg import", &[("Convert a checkout of Spack's packages", "hone pkg import spack-packages recipes")]),
    ("hone pkg solve", &[
        ("Ask for a version, and a variant of a dependency", "hone pkg solve 'libpng@1.6: ^zlib~shared'"),
        ("Use your own recipes, and print JSON", "hone pkg solve hdf5+mpi --recipes recipes --json"),
    ]),
    ("hone pkg info", &[("See a package's versions, variants and dependencies", "hone pkg info libpng")]),
    ("hone pkg install", &[
        ("Install a static library, and print where it is", "hone pkg install 'zstd@1.5: ~shared' --prefixes"),
        ("Install what a project has locked, with no network", "hone pkg install --locked --offline"),
    ]),
    ("hone pkg fetch", &[("Download the sources of the project's packages", "hone pkg fetch")]),
    ("hone pkg lock", &[
        ("Lock the project's packages", "hone pkg lock"),
        ("Let one of them move", "hone pkg lock --update zlib"),
    ]),
    ("hone pkg find", &[
        ("Use the system's zlib", "hone pkg find zlib"),
        ("Look under a prefix", "hone pkg find zstd --path /opt/zstd"),
    ]),
    ("hone pkg list", &[("List the static builds of one package", "hone pkg list zstd~shared --json")]),
    ("hone pkg uninstall", &[("Remove every build of one version", "hone pkg uninstall zstd@1.5.7")]),
    ("hone clean", &[
        ("Clean every configuration", "hone clean"),
        ("Clean one", "hone clean --mode release"),
    ]),
    ("hone why", &[
        ("Ask about a program", "hone why app"),
        ("Ask about an object in a build directory of your own", "hone why -B out main.c.o --json"),
    ]),
    ("hone report", &[
        ("Write the page, and open it", r"hone report | xargs -d '\n' xdg-open"),
        ("Write a trace for Perfetto too", "hone report -B build -o report.html --trace trace.json"),
        ("Ask for one figure", "hone report --json | jq .critical_path_ms"),
    ]),
    ("hone cache", &[("See what it has saved", "hone cache stats"), ("Empty it", "hone cache gc --max-size 0")]),
    ("hone cache stats", &[
        ("Show the counts, and start again", "hone cache stats --zero"),
        ("Print them for a program to read", "hone cache stats --json"),
    ]),
    ("hone cache gc", &[("Keep the 2 GiB that were used last", "hone cache gc --max-size 2G")]),
    ("hone cache verify", &[("Check the store, as after a disk fault", "hone cache verify")]),
    ("hone cache export", &[("Save a build's results at the end of a CI job", "hone cache export results.bundle --mode release")]),
    ("hone cache import", &[("Load them at the start of the next", "hone cache import results.bundle")]),
    ("hone doctor", &[
        ("Check this machine", "hone doctor"),
        ("Check it with a project's settings, for a program to read", "hone doctor -C src --json"),
    ]),
    ("hone link", &[("Link as Clang would", "hone link -- clang -O2 -flto=thin -fuse-ld=lld a.o b.o -o app")]),
    ("hone completions", &[
        ("For Bash", "hone completions bash > ~/.local/share/bash-completion/completions/hone"),
        ("For fish, and the other program", "hone completions fish --ninja > ~/.config/fish/completions/hone-ninja.fish"),
    ]),
    ("hone manual", &[("Install the man pages for yourself", "hone manual ~/.local/share/man/man1")]),
    ("hone-ninja", ninja_command::EXAMPLES),
];

pub fn examples(words: &str) -> &'static [Example] {
    EXAMPLES.iter().find(|(command, _)| *command == words).map_or(&[], |(_, examples)| examples)
}

/// The command line of `hone`, with all of its help.
pub fn command() -> Command {
    let command = with_examples(Arguments::command(), "hone");
    let statuses = EXIT_STATUSES.map(|(status, meaning)| format!("\n  {status:<6} {meaning}"));
    let own_examples = ninja_command::examples_text(examples("hone"));
    let text = format!("{own_examples}\n\nExit status:{}", statuses.concat());
    command.after_help(text)
}

fn with_examples(command: Command, words: &str) -> Command {
    let notes = command.get_after_help().map(|text| format!("{text}\n\n")).unwrap_or_default();
    let command = command.after_help(notes + &ninja_command::examples_text(examples(words)));
    command.mut_subcommands(|inner| {
        let words = format!("{words} {}", inner.get_name());
        with_examples(inner, &words)
    })
}

/// `command` and all under it that users are shown, each with its words.
pub fn walk(command: &Command, words: String) -> Vec<(String, &Command)> {
    let shown = command.get_subcommands().filter(|it| !it.is_hide_set() && it.get_name() != "help");
    let inner = shown.flat_map(|it| walk(it, format!("{words} {}", it.get_name())));
    [(words.clone(), command)].into_iter().chain(inner).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ninja_description::description;
    use clap::error::ErrorKind;

    #[test]
    fn every_command_has_examples_that_it_accepts_and_help_for_each_argument() {
        let mut count = 0;
        for program in [command(), description()] {
            for (words, command) in walk(&program, program.get_name().into()) {
                count += 1;
                assert!(!examples(&words).is_empty(), "`{words}` has no example in help.rs");
                assert!(command.get_about().is_some(), "`{words}` has no description");
                for argument in command.get_arguments() {
                    let id = argument.get_id();
                    assert!(argument.get_help().is_some(), "`{words}` does not explain {id}");
                }
                for (_, line) in examples(&words) {
                    assert!(line.starts_with(&words), "`{line}` is no example of `{words}`");
                    let own = line.split(['|', '>']).next().unwrap();
                    let given = hone_cc::response_file::split(own.as_bytes());
                    let given = given.iter().map(|it| hone_base::path::from_bytes(it));
                    let parsed = program.clone().try_get_matches_from(given);
                    let error = parsed.as_ref().err();
                    assert!(
                        error.is_none_or(|it| it.kind() == ErrorKind::DisplayHelp),
                        "{line}: {parsed:?}"
                    );
                }
            }
        }
        assert_eq!(count, EXAMPLES.len(), "there are examples of a command that has gone");
    }
}
