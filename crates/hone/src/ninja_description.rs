//! The command line of `hone-ninja`, for its man page and completions. It is parsed as Ninja
//! parses it, which clap cannot do.

use clap::{Arg, ArgAction, Command, ValueHint};

pub fn description() -> Command {
    let switch = |name, help| Arg::new(name).action(ArgAction::SetTrue).help(help);
    let option =
        |name, letter, value, help| Arg::new(name).short(letter).value_name(value).help(help);
    let modes = hone_session::ninja_command::DEBUG_MODES
        .map(|(mode, effect)| clap::builder::PossibleValue::new(mode).help(effect));
    let tools = hone_ninja::tools::names();
    Command::new("hone-ninja")
        .about("Build Ninja's manifests, with a cache and per-module ThinLTO")
        .long_about(
            "hone-ninja takes Ninja's arguments. Give it to CMake as CMAKE_MAKE_PROGRAM, to Meson as \
             $NINJA, or to anything by a link named ninja. It ends with 0, with the status of the last \
             command to fail, with 1 for any other error, or with 130 if it is interrupted.",
        )
        .args([
            switch("version", "Print the version of Ninja that it stands in for").long("version"),
            switch("verbose", "Print each command, not its description").short('v').long("verbose"),
            switch("quiet", "Print only what commands print").long("quiet"),
            option("directory", 'C', "DIR", "Work in DIR").value_hint(ValueHint::DirPath),
            option("file", 'f', "FILE", "Read FILE, and not build.ninja").value_hint(ValueHint::FilePath),
            option("jobs", 'j', "N", "Run up to N jobs at once, 0 for no limit"),
            option("failures", 'k', "N", "Stop after N failures, 0 for never"),
            option("load", 'l', "N", "Start no job while the load average is above N"),
            switch("dry-run", "Show what would run, and run nothing").short('n'),
            option("mode", 'd', "MODE", "Turn on a debugging mode").value_parser(modes),
            option("tool", 't', "TOOL", "Run a tool with the arguments that follow").value_parser(tools),
            option("warning", 'w', "FLAG", "Change a warning").value_parser(["phonycycle=err", "phonycycle=warn"]),
            Arg::new("targets").num_args(0..).help("What to build [default: the manifest's defaults]"),
        ])
}

#[cfg(test)]
mod tests {
    #[test]
    fn it_has_the_options_of_the_usage() {
        let (usage, command) = (hone_session::ninja_command::usage(), super::description());
        let options = usage.lines().filter(|line| line.starts_with("  -"));
        let used: Vec<_> = options.filter_map(|line| line.split([' ', ',']).nth(2)).collect();
        let spell = |it: &clap::Arg| {
            it.get_short()
                .map(|letter| format!("-{letter}"))
                .or(it.get_long().map(|name| format!("--{name}")))
        };
        assert_eq!(command.get_arguments().filter_map(spell).collect::<Vec<_>>(), used);
    }
}
