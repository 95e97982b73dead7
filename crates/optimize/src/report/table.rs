//! The report for a terminal.

use super::{Delivered, Report, bytes, duration, percent};

const MAX_NAMED: usize = 3;
const LEAST_SHARE: f64 = 0.03;

impl Report {
    pub fn table(&self) -> String {
        let mut cells = vec![
            ["variant", "speed-up", "99% interval", "over the one before", "time", "size", ""]
                .map(String::from),
        ];
        for row in &self.variants {
            let is_delivered = row.name == self.delivered.variant;
            let reason = row.reason.as_ref().and_then(|it| it.lines().next());
            let notes = [
                row.verdict.words(),
                if is_delivered { "delivered" } else { "" },
                if row.is_offer { "only offered" } else { "" },
            ];
            let notes: Vec<_> = notes.into_iter().filter(|it| !it.is_empty()).collect();
            cells.push([
                row.name.clone(),
                row.speedup.map(|it| format!("{:.2}", it.estimate)).unwrap_or_default(),
                row.speedup.map(|it| it.interval()).unwrap_or_default(),
                row.added
                    .map(|it| format!("{:.2} ({})", it.estimate, it.interval()))
                    .unwrap_or_default(),
                row.median_seconds.map(duration).unwrap_or_default(),
                row.size.map(bytes).unwrap_or_default(),
                notes.join(", ") + &reason.map(|it| format!(": {it}")).unwrap_or_default(),
            ]);
        }
        if let Some(control) = self.measurement.as_ref().map(|it| it.control) {
            let (estimate, interval) = (format!("{:.2}", control.estimate), control.interval());
            let row = ["control", &estimate, &interval, "", "", "", "the baseline again"];
            cells.insert(2, row.map(String::from));
        }
        let [a, b, c, d, e, f] = [0, 1, 2, 3, 4, 5]
            .map(|column| cells.iter().map(|it| it[column].len()).max().unwrap_or_default());
        let line = |[name, speedup, interval, added, time, size, note]: &[String; 7]| {
            format!("{name:a$}  {speedup:>b$}  {interval:>c$}  {added:>d$}  {time:>e$}  {size:>f$}  {note}")
                .trim_end()
                .to_owned()
        };
        let mut lines: Vec<_> = cells.iter().map(line).chain([String::new()]).collect();
        lines.extend(self.measurement.iter().map(|it| {
            let caveat = if it.on_training_workload { ", on the training workload" } else { "" };
            format!("Measured in {}{caveat}.", it.method())
        }));
        if let Some(coverage) = &self.coverage
            && let Some(share) = coverage.missed_share.filter(|&it| it > 0.0)
        {
            let mut names = Vec::new();
            for function in coverage.missed.iter().take(MAX_NAMED) {
                names.push(function.name.split('(').find(|it| !it.is_empty()).unwrap_or_default());
            }
            lines.push(format!(
                "Training missed {} of the measured work, most of it in {}.",
                percent(share),
                names.join(", ")
            ));
        }
        let shares = self.time_spent.iter().flatten().filter(|it| it.share >= LEAST_SHARE);
        let shares: Vec<_> =
            shares.map(|it| format!("{:.0}% in {}", 100.0 * it.share, it.place.words())).collect();
        lines.extend((!shares.is_empty()).then(|| {
            format!(
                "{} spends {}. Profiles reach only the program.",
                self.sampled(),
                shares.join(", ")
            )
        }));
        lines.extend(self.advice());
        let delivered @ Delivered { variant, file, reason, .. } = &self.delivered;
        lines.push(format!("Delivered {variant} as {file}: {reason}."));
        lines.extend(delivered.libraries.iter().map(|it| format!("It loads {it}.")));
        lines.push(format!(
            "To build it again: hone build --profile {}",
            hone_base::shell::quote_text(&delivered.profile)
        ));
        lines.join("\n") + "\n"
    }
}
