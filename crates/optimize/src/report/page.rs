//! The report as one page, which has no script and loads nothing.

use super::{Coverage, Function, Measured, Report, Row, bytes, duration, percent};
use crate::statistics::{Speedup, Verdict};

const STYLE: &str = include_str!("page.css");
const POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'";

/// Maps speed-ups to a share of a plot's width.
struct Axis {
    low: f64,
    high: f64,
    step: f64,
}

impl Report {
    pub fn html(&self) -> String {
        let (target, delivered) = (escape(&self.target), &self.delivered);
        let files: Vec<_> =
            [&delivered.file].into_iter().chain(&delivered.libraries).cloned().collect();
        let measuring = self.measurement.as_ref().map(|it| &it.commands[..]).unwrap_or_default();
        let facts = [
            ("Files", &files[..]),
            ("Profile", std::slice::from_ref(&delivered.profile)),
            ("Trained with", &self.training),
            ("Measured with", measuring),
        ];
        let fact = |(name, values): &(&str, &[String])| {
            format!(
                "<dt>{name}</dt><dd>{}</dd>",
                values.iter().map(|it| format!("<code>{}</code>", escape(it))).collect::<String>()
            )
        };
        let facts: String = facts.iter().filter(|it| !it.1.is_empty()).map(fact).collect();
        let paragraph = |it: &String| format!("<p class=warning>{}</p>\n", escape(it));
        let warnings: String = self.warnings.iter().map(paragraph).collect();
        format!(
            "<!DOCTYPE html>\n<html lang=en><head><meta charset=utf-8>\n\
             <meta name=viewport content=\"width=device-width, initial-scale=1\">\n\
             <meta http-equiv=Content-Security-Policy content=\"{POLICY}\">\n\
             <title>{target}: hone optimize</title><style>{STYLE}</style></head>\n\
             <body><h1>{target}</h1>\n<p class=lead>Delivered <b>{}</b>: {}.</p>\n<dl>{facts}</dl>\n{warnings}{}{}{}{}{}</body></html>\n",
            escape(&delivered.variant),
            escape(&delivered.reason),
            self.speedups(),
            self.places(),
            self.sizes(),
            self.step_costs(),
            self.coverage.as_ref().map(coverage).unwrap_or_default(),
        )
    }

    fn speedups(&self) -> String {
        let control = self.measurement.as_ref().map(|it| it.control);
        let axis = Axis::around(self.variants.iter().filter_map(|it| it.speedup).chain(control));
        let measured = |name: &str,
                        class: &str,
                        speedup: Speedup,
                        rounds: Vec<f64>,
                        words: &str| {
            let [estimate, low, high, one] =
                [speedup.estimate, speedup.low, speedup.high, 1.0].map(|it| axis.place(it));
            let dots: String = rounds
                .iter()
                .map(|&it| format!("<circle class=round cx={}% cy=50% r=2 />", axis.place(it)))
                .collect();
            format!(
                "<tr class=\"{class}\"><th>{}</th><td class=plot><svg role=img aria-label=\"{interval}\">\
                 <line class=one x1={one}% x2={one}% y1=0 y2=100% />{dots}<line class=interval x1={low}% x2={high}% y1=50% y2=50% />\
                 <circle cx={estimate}% cy=50% r=5 /></svg></td><td class=number><b>{:.2}×</b> <small>{interval}</small></td><td class=note>{words}</td></tr>\n",
                escape(name),
                speedup.estimate,
                interval = speedup.interval(),
            )
        };
        let row = |row: &Row| {
            let pairs = self.variants[0].seconds.iter().zip(&row.seconds);
            let ratios = pairs.map(|(baseline, own)| baseline / own);
            let class = match row.verdict {
                Verdict::Faster => "good",
                Verdict::Slower | Verdict::Wrong | Verdict::Failed => "bad",
                _ => "plain",
            };
            let words = format!(
                "{}{}",
                row.verdict.words(),
                if row.name == self.delivered.variant {
                    ", <b>delivered</b>"
                } else if row.is_offer {
                    ", only offered"
                } else {
                    ""
                }
            );
            match row.speedup {
                Some(speedup) => {
                    let shown = ratios.filter(|it| axis.holds(*it)).collect();
                    measured(&row.name, class, speedup, shown, &words)
                }
                None => format!(
                    "<tr class={class}><th>{}</th><td colspan=3 class=reason><b>{words}</b>: {}</td></tr>\n",
                    escape(&row.name),
                    escape(row.reason.as_deref().unwrap_or_default())
                ),
            }
        };
        let mut rows: String = control
            .map(|it| measured("control", "plain", it, Vec::new(), "the baseline again"))
            .unwrap_or_default();
        rows.extend(self.variants[1..].iter().map(row));
        rows.extend(control.map(|_| {
            format!(
                "<tr><th></th><td class=plot><svg class=axis>{}</svg></td><td></td><td></td></tr>",
                axis.labels()
            )
        }));
        let method = |it: &Measured| {
            let baseline = self.variants[0].median_seconds.map(duration).unwrap_or_default();
            format!(
                "{}. The baseline takes {baseline}. A line is a {:.0}% interval, and a small dot is one round.",
                it.method(),
                it.confidence * 100.0
            )
        };
        let none = "There was no variant to measure.";
        section("Speed-up", &self.measurement.as_ref().map_or(none.into(), method), &rows)
    }

    fn places(&self) -> String {
        let Some(spent) = &self.time_spent else { return String::new() };
        let bar = |it: &super::Spent| Bar {
            label: it.place.words().into(),
            length: it.share,
            value: percent(it.share),
            note: String::new(),
        };
        let advice = self.advice().map(|it| escape(&it));
        let caption = [format!(
            "Samples of the measured work with {}. Profiles reach only the program.",
            escape(self.sampled())
        )];
        section(
            "Where the time goes",
            &Vec::from_iter(caption.into_iter().chain(advice)).join(" "),
            &bars(spent.iter().map(bar).collect()),
        )
    }

    fn sizes(&self) -> String {
        let bar = |row: &Row| {
            Some(Bar {
                label: escape(&row.name),
                length: row.size? as f64,
                value: bytes(row.size?),
                note: format!("{} of code", bytes(row.code_size?)),
            })
        };
        let caption = "The program and the project's libraries that it loads.";
        section("Size", caption, &bars(self.variants.iter().filter_map(bar).collect()))
    }

    fn step_costs(&self) -> String {
        let bar = |cost: &super::Cost| Bar {
            label: escape(&cost.step),
            length: cost.seconds,
            value: duration(cost.seconds),
            note: if cost.reused { "reused" } else { "" }.into(),
        };
        let total = duration(self.costs.iter().map(|it| it.seconds).sum());
        section(
            "What each stage cost",
            &format!("{total} in all. A step that was reused shows what it took when it ran."),
            &bars(self.costs.iter().map(bar).collect()),
        )
    }
}

fn coverage(coverage: &Coverage) -> String {
    let bar = |function: &Function| Bar {
        label: format!(
            "<code>{}</code> <small>{}</small>",
            escape(&function.name),
            escape(function.file.as_deref().unwrap_or_default())
        ),
        length: function.share,
        value: percent(function.share),
        note: function
            .whole
            .map_or("", |it| if it { "never trained" } else { "some branches" })
            .into(),
    };
    let missed = match coverage.missed_share {
        None => "It takes a measuring workload other than the training one to tell.".into(),
        Some(_) if coverage.missed.is_empty() => {
            "Training reached all the code that the measuring workload ran.".into()
        }
        Some(share) => format!(
            "{} of the measuring workload's counts are in code that training never ran, and which is therefore compiled as cold.",
            escape(&percent(share))
        ),
    };
    let caption = "By their share of the counts in training.";
    section("Hottest functions", caption, &bars(coverage.hottest.iter().map(bar).collect()))
        + &section("Missed by training", &missed, &bars(coverage.missed.iter().map(bar).collect()))
}

struct Bar {
    /// As HTML.
    label: String,
    length: f64,
    value: String,
    note: String,
}

fn bars(bars: Vec<Bar>) -> String {
    let longest = bars.iter().map(|it| it.length).fold(f64::MIN_POSITIVE, f64::max);
    let row = |Bar { label, length, value, note }: &Bar| {
        format!(
            "<tr><th>{label}</th><td class=plot><svg aria-hidden=true><rect y=22% height=56% rx=2 width={:.1}% /></svg></td>\
             <td class=number>{}</td><td class=note>{}</td></tr>\n",
            (100.0 * length / longest).max(0.3),
            escape(value),
            escape(note)
        )
    };
    bars.iter().map(row).collect()
}

fn section(title: &str, text: &str, rows: &str) -> String {
    format!("<section><h2>{title}</h2>\n<p>{text}</p>\n<table>\n{rows}</table></section>\n")
}

impl Axis {
    fn around(speedups: impl Iterator<Item = Speedup>) -> Self {
        // A very wide interval runs off the plot, and does not squeeze the others.
        let (low, high) = speedups.fold((0.98f64, 1.02f64), |(low, high), it| {
            (low.min(it.low.max(it.estimate / 1.5)), high.max(it.high.min(it.estimate * 1.5)))
        });
        let rough = (high - low) / 6.0;
        let unit = 10f64.powf(rough.log10().floor());
        let steps = [1.0, 2.0, 5.0].map(|it| it * unit);
        let step = steps.into_iter().find(|&it| it >= rough).unwrap_or(10.0 * unit);
        Self { low: (low / step).floor() * step, high: (high / step).ceil() * step, step }
    }

    fn holds(&self, value: f64) -> bool {
        (self.low..=self.high).contains(&value)
    }

    fn place(&self, value: f64) -> String {
        format!("{:.1}", (100.0 * (value - self.low) / (self.high - self.low)).clamp(0.0, 100.0))
    }

    fn labels(&self) -> String {
        let values = (0..=((self.high - self.low) / self.step).round() as u32)
            .map(|it| self.low + f64::from(it) * self.step);
        let digits = (-self.step.log10().floor()).max(0.0) as usize;
        values.map(|it| format!("<text x={}% y=14>{it:.digits$}</text>", self.place(it))).collect()
    }
}

fn escape(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}
