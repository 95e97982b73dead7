//! The command line of `hone ci`.

use clap::{Args, Subcommand, ValueEnum};
use std::path::PathBuf;

#[derive(Args)]
pub struct CiArguments {
    #[command(subcommand)]
    pub command: CiCommand,
    /// The source directory [default: the current one]
    #[arg(global = true, short = 'C', value_name = "SOURCE_DIR")]
    pub source: Option<PathBuf>,
    /// The file of builders, from the source directory [default: CI.hone]
    #[arg(global = true, short, long, value_name = "FILE")]
    pub file: Option<PathBuf>,
}

#[derive(Subcommand)]
pub enum CiCommand {
    /// Name and describe the builders
    List {
        #[command(flatten)]
        choice: Choice,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Run builders, one after the other
    Run(RunOptions),
    /// Print a configuration that has a CI server run the builders
    Export {
        /// The kind of server
        server: Server,
        #[command(flatten)]
        choice: Choice,
    },
    /// Describe the functions of a CI.hone, in Markdown
    Reference,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Server {
    Buildbot,
    Github,
}

#[derive(Args)]
pub struct Choice {
    /// Builders [default: all, unless there is a --tag]
    pub names: Vec<String>,
    /// Also those with this tag
    #[arg(long = "tag", value_name = "TAG")]
    pub tags: Vec<String>,
}

#[derive(Args)]
pub struct RunOptions {
    #[command(flatten)]
    pub choice: Choice,
    /// Start with empty directories, whatever the builder says
    #[arg(long)]
    pub clean: bool,
    /// Skip the builders whose paths are as they were in this revision of git
    #[arg(long, value_name = "REV")]
    pub changed_since: Option<String>,
    /// Write each step's result to this file, as JUnit XML
    #[arg(long, value_name = "FILE")]
    pub junit: Option<PathBuf>,
    /// Where the logs go, in a directory for each builder [default: .logs in the builder's directory]
    #[arg(long, value_name = "DIR")]
    pub logs: Option<PathBuf>,
    /// Where the builders' directories go [default: hone-out/ci]
    #[arg(short = 'B', value_name = "DIR")]
    pub root: Option<PathBuf>,
    /// How many jobs each step runs at once
    #[arg(short, long, value_name = "N")]
    pub jobs: Option<usize>,
    /// Show each step's log as it is written
    #[arg(short, long)]
    pub verbose: bool,
    /// Print the steps' commands, and run none
    #[arg(short = 'n', long, conflicts_with = "rehearse")]
    pub dry_run: bool,
    /// Configure the first stage for real, and only list what it would build
    #[arg(long)]
    pub rehearse: bool,
}
