//! What a build preset of CMake would have on Ninja's command line.

use hone_project::BuildPreset;
use hone_session::unlimited_if_zero;

#[derive(Default)]
pub struct NativeOptions {
    pub jobs: Option<usize>,
    pub load: Option<f64>,
    pub failures_allowed: usize,
    pub is_verbose: bool,
    pub unknown: Vec<String>,
}

impl NativeOptions {
    pub fn of(preset: &BuildPreset) -> Self {
        let (jobs, is_verbose) = (preset.jobs, preset.is_verbose);
        let mut options = Self { jobs, is_verbose, failures_allowed: 1, ..Self::default() };
        let mut words = preset.native_options.iter().map(String::as_str);
        while let Some(word) = words.next() {
            let (flag, joined) = word.split_at_checked(2).unwrap_or((word, ""));
            let mut value = || Some(joined).filter(|it| !it.is_empty()).or_else(|| words.next());
            match flag {
                _ if word == "-v" || word == "--verbose" => options.is_verbose = true,
                "-j" => options.jobs = value().and_then(|it| it.parse().ok()),
                "-l" => options.load = value().and_then(|it| it.parse().ok()),
                "-k" => {
                    options.failures_allowed =
                        value().and_then(|it| it.parse().ok()).map_or(1, unlimited_if_zero)
                }
                _ => options.unknown.push(word.to_owned()),
            }
        }
        options
    }
}
