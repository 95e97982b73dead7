//! What an optimisation found. The names of the fields are those of the JSON, which others rely on.

mod page;
mod table;

use crate::statistics::{Speedup, Verdict};
use crate::time_spent::Place;
use crate::{Stage, Timing};
use serde::Serialize;

/// Fields may be added without a change of format.
pub(crate) const FORMAT: u32 = 1;

#[derive(Serialize)]
pub struct Report {
    pub(crate) format: u32,
    pub(crate) target: String,
    pub(crate) llvm: u32,
    pub(crate) training: Vec<String>,
    pub(crate) delivered: Delivered,
    pub(crate) measurement: Option<Measured>,
    /// The baseline is first.
    pub(crate) variants: Vec<Row>,
    pub(crate) costs: Vec<Cost>,
    pub(crate) coverage: Option<Coverage>,
    /// The largest share first. `None` without perf.
    pub(crate) time_spent: Option<Vec<Spent>>,
    pub(crate) warnings: Vec<String>,
}

#[derive(Serialize)]
pub(crate) struct Delivered {
    pub variant: String,
    pub reason: String,
    pub file: String,
    pub libraries: Vec<String>,
    pub profile: String,
}

#[derive(Serialize)]
pub(crate) struct Measured {
    pub commands: Vec<String>,
    pub on_training_workload: bool,
    pub timing: Timing,
    pub rounds: usize,
    pub confidence: f64,
    pub control: Speedup,
}

#[derive(Serialize)]
pub(crate) struct Row {
    pub name: String,
    pub stage: Option<Stage>,
    pub verdict: Verdict,
    pub reason: Option<String>,
    pub speedup: Option<Speedup>,
    /// Its speed-up over the measured variant before it.
    pub added: Option<Speedup>,
    /// It was not asked for, and so is not delivered.
    pub is_offer: bool,
    pub median_seconds: Option<f64>,
    pub seconds: Vec<f64>,
    /// In bytes, with the project's libraries.
    pub size: Option<u64>,
    pub code_size: Option<u64>,
    pub program: Option<String>,
}

#[derive(Serialize)]
pub(crate) struct Spent {
    pub place: Place,
    pub share: f64,
}

#[derive(Serialize)]
pub(crate) struct Cost {
    pub step: String,
    /// How long the step took when it last ran.
    pub seconds: f64,
    pub reused: bool,
}

#[derive(Serialize)]
pub(crate) struct Coverage {
    pub hottest: Vec<Function>,
    /// The share of the measured work that training missed. `None` if both are the same work.
    pub missed_share: Option<f64>,
    pub missed: Vec<Function>,
}

#[derive(Serialize)]
pub(crate) struct Function {
    pub name: String,
    pub file: Option<String>,
    pub share: f64,
    /// Whether training missed all of it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub whole: Option<bool>,
}

impl Report {
    fn advice(&self) -> impl Iterator<Item = String> {
        self.variants
            .iter()
            .enumerate()
            .filter_map(|(index, it)| it.advice(&self.variants[..index]))
    }

    /// The variant whose time was sampled.
    fn sampled(&self) -> &str {
        let sampled = self.variants.iter().rfind(|it| !it.is_offer && !it.seconds.is_empty());
        sampled.map_or("baseline", |it| &it.name)
    }

    pub fn json(&self) -> serde_json::Result<String> {
        serde_json::to_string_pretty(self).map(|text| text + "\n")
    }
}

impl Row {
    /// What to tell of an offer that gains over the variant before it.
    fn advice(&self, earlier: &[Row]) -> Option<String> {
        let (stage, added) =
            self.stage.zip(self.added).filter(|it| self.is_offer && it.1.low > 1.0)?;
        let what = match stage {
            Stage::Allocator => {
                "another allocator, which the program then needs as a shared library"
            }
            _ => "the C++ library linked in, which the system's updates then miss",
        };
        let stages: Vec<_> =
            earlier.iter().filter_map(|it| it.stage).chain([stage]).map(Stage::name).collect();
        Some(format!(
            "{} is a further {:.2} times as fast ({}) with {what}. To have it delivered, give --stages {}.",
            self.name,
            added.estimate,
            added.interval(),
            stages.join(",")
        ))
    }
}

impl Measured {
    fn method(&self) -> String {
        let how = match self.timing {
            Timing::Together => "together on one core, by CPU time",
            Timing::InTurn => "in turn, by the clock",
            Timing::InTurnByCpu => "in turn, by CPU time",
        };
        format!("{} rounds, run {how}", self.rounds)
    }
}

impl Verdict {
    fn words(self) -> &'static str {
        match self {
            Self::Baseline => "",
            Self::Faster => "faster",
            Self::Slower => "slower",
            Self::Same => "no different",
            Self::Unclear => "hidden by noise",
            Self::Wrong => "wrong",
            Self::Failed => "failed",
            Self::Skipped => "skipped",
        }
    }
}

impl Speedup {
    fn interval(self) -> String {
        format!("{:.2} to {:.2}", self.low, self.high.min(999.99))
    }
}

fn bytes(size: u64) -> String {
    match size {
        ..1_000_000 => format!("{:.1} kB", size as f64 / 1e3),
        _ => format!("{:.2} MB", size as f64 / 1e6),
    }
}

fn duration(seconds: f64) -> String {
    match seconds {
        ..1.0 => format!("{:.0} ms", seconds * 1e3),
        ..100.0 => format!("{seconds:.2} s"),
        _ => format!("{seconds:.0} s"),
    }
}

fn percent(share: f64) -> String {
    if share > 0.0 && share < 0.001 { "<0.1%".into() } else { format!("{:.1}%", share * 100.0) }
}
