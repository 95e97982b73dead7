//! The command line of `hone optimize`.

use super::project::BuildOptions;
use clap::Args;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use hone_optimize::{Stage, Timing};
use std::path::PathBuf;

#[derive(Args)]
#[command(
    after_help = "In a command, {} is the program. The default mode is release, and --profile says where the profile goes [default: FILE.profile]."
)]
pub struct OptimizeOptions {
    /// The program to make faster
    pub target: String,
    /// Where to put it. The project's libraries that it loads go beside it
    #[arg(short, long, value_name = "FILE")]
    pub output: PathBuf,
    /// A shell command that does typical work; may be repeated
    #[arg(long, value_name = "CMD")]
    pub train: Vec<String>,
    /// Train with the project's tests
    #[arg(long)]
    pub train_tests: bool,
    /// A recording of the program by `perf record`, to serve as a profile
    #[arg(long, value_name = "FILE")]
    pub perf: Option<PathBuf>,
    /// A shell command to time; may be repeated [default: those that train]
    #[arg(long, value_name = "CMD")]
    pub measure: Vec<String>,
    /// A shell command whose output is compared with the baseline's, in place of that of the others; may be repeated
    #[arg(long, value_name = "CMD")]
    pub verify: Vec<String>,
    /// What of a variant must match the baseline
    #[arg(long, value_parser = ["output", "status"], default_value = "output")]
    pub compare: String,
    /// Which variants to make
    #[arg(long, value_name = "LIST", value_delimiter = ',', value_parser = stage_parser(), default_value = "lto,pgo,cs-pgo,bolt")]
    pub stages: Vec<Stage>,
    /// Deliver this stage's variant unless it is wrong or slower, even if no gain shows
    #[arg(long, value_name = "STAGE", value_parser = stage_parser())]
    pub prefer: Option<Stage>,
    /// How many times to time each variant [default: 10, and up to 30 while the result is unclear]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(2..=1000))]
    pub rounds: Option<u16>,
    /// Time the variants at once on one core, or one by one [default: as suits the work]
    #[arg(long, value_parser = timing_parser())]
    pub timing: Option<Timing>,
    /// The limit for each run of a command; 0 for none
    #[arg(long, value_name = "SECONDS", default_value_t = 600)]
    pub timeout: u32,
    /// Build this target too for each variant, such as a plug-in; may be repeated
    #[arg(long, value_name = "TARGET")]
    pub with: Vec<String>,
    /// Train, check and measure again, even if nothing seems to have changed
    #[arg(long)]
    pub again: bool,
    /// Print the report as JSON, and not as a table
    #[arg(long)]
    pub json: bool,
    /// Where to write the page [default: report.html in the build directory, beside report.json]
    #[arg(long, value_name = "FILE")]
    pub html: Option<PathBuf>,
    #[command(flatten)]
    pub build: BuildOptions,
}

fn stage_parser() -> impl TypedValueParser<Value = Stage> {
    PossibleValuesParser::new(Stage::ALL.map(Stage::name))
        .map(|name| Stage::ALL.into_iter().find(|it| it.name() == name).unwrap_or(Stage::Lto))
}

fn timing_parser() -> impl TypedValueParser<Value = Timing> {
    PossibleValuesParser::new(["together", "in-turn", "in-turn-by-cpu"]).map(|name| match &name[..]
    {
        "together" => Timing::Together,
        "in-turn" => Timing::InTurn,
        _ => Timing::InTurnByCpu,
    })
}
