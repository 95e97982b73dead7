//! `--libdir` and its kin.

use clap::builder::NonEmptyStringValueParser;
use clap::{Arg, ArgMatches, Args, Command, Error, FromArgMatches};
use hone_project::directories::NAMES;
use std::collections::BTreeMap;

/// Those that are given, by name.
#[derive(Default)]
pub struct Directories(pub BTreeMap<String, String>);

impl FromArgMatches for Directories {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, Error> {
        let given = |name: &str| Some((name.into(), matches.get_one::<String>(name)?.clone()));
        Ok(Self(NAMES.iter().filter_map(|it| given(it.0)).collect()))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), Error> {
        Self::from_arg_matches(matches).map(|new| self.0.extend(new.0))
    }
}

impl Args for Directories {
    fn augment_args(command: Command) -> Command {
        command.args(NAMES.map(|(name, parent, default)| {
            let parent = parent.unwrap_or("prefix").to_uppercase();
            let project = if name == "docdir" { "/PROJECT" } else { "" };
            Arg::new(name)
                .long(name)
                .value_name("DIR")
                .value_parser(NonEmptyStringValueParser::new())
                .help(format!("In place of {parent}/{default}{project}"))
                .help_heading("Directories, which are under the prefix unless they are absolute")
        }))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}
