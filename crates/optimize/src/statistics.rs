//! From paired times to a speed-up, its interval, and whether it is real.

use serde::Serialize;

pub const CONFIDENCE: f64 = 0.99;
/// A smaller difference can come from where the code happens to lie.
pub const MIN_EFFECT: f64 = 1.01;
/// If the whole interval is within this factor of 1, the variant counts as no different.
const NEGLIGIBLE: f64 = 1.025;
/// Student's t at that confidence for 2 to 7 rounds, which are too few for ranks to reach it.
const STUDENT: [f64; 6] = [63.657, 9.925, 5.841, 4.604, 4.032, 3.707];

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Speedup {
    pub estimate: f64,
    pub low: f64,
    pub high: f64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Verdict {
    Baseline,
    Faster,
    Slower,
    Same,
    /// Noise hides the difference.
    Unclear,
    /// Its output or exit status is not the baseline's.
    Wrong,
    /// It could not be built.
    Failed,
    Skipped,
}

impl Speedup {
    /// The Hodges-Lehmann estimate of the ratio, with Wilcoxon's interval, so that a disturbed round
    /// counts for little. There must be two rounds or more.
    pub fn of(baseline: &[f64], variant: &[f64]) -> Self {
        let ratio = |(a, b): (&f64, &f64)| (a.max(1e-6) / b.max(1e-6)).ln();
        let logs: Vec<_> = baseline.iter().zip(variant).map(ratio).collect();
        let count = logs.len() as f64;
        let [estimate, low, high] = match STUDENT.get(logs.len() - 2) {
            Some(t) => {
                let mean = logs.iter().sum::<f64>() / count;
                let variance =
                    logs.iter().map(|it| (it - mean).powi(2)).sum::<f64>() / (count - 1.0);
                let margin = t * (variance / count).sqrt();
                [mean, mean - margin, mean + margin]
            }
            None => {
                let pairs = (0..logs.len())
                    .flat_map(|first| (first..logs.len()).map(move |it| (first, it)));
                let mut means: Vec<_> = pairs.map(|(a, b)| (logs[a] + logs[b]) / 2.0).collect();
                means.sort_by(f64::total_cmp);
                let rank = critical_rank(logs.len());
                [median(&means), means[rank], means[means.len() - 1 - rank]]
            }
        };
        Self { estimate: estimate.exp(), low: low.exp(), high: high.exp() }
    }

    /// `control` is the baseline's speed-up over itself. It shows the noise that a gain must
    /// exceed.
    pub fn verdict(self, control: Self) -> Verdict {
        let drift = control.estimate.max(1.0 / control.estimate);
        let bias = if control.low > 1.0 || control.high < 1.0 { drift } else { 1.0 };
        if self.low > bias && self.estimate > MIN_EFFECT * drift {
            Verdict::Faster
        } else if self.high < 1.0 / bias && self.estimate < 1.0 / (MIN_EFFECT * drift) {
            Verdict::Slower
        } else if self.low > 1.0 / NEGLIGIBLE && self.high < NEGLIGIBLE {
            Verdict::Same
        } else {
            Verdict::Unclear
        }
    }
}

pub fn median(values: &[f64]) -> f64 {
    let mut sorted = values.to_vec();
    sorted.sort_by(f64::total_cmp);
    (sorted[(sorted.len() - 1) / 2] + sorted[sorted.len() / 2]) / 2.0
}

/// The critical value of Wilcoxon's signed-rank test for this many rounds, at [`CONFIDENCE`].
fn critical_rank(rounds: usize) -> usize {
    let mut chances = vec![0.0; rounds * (rounds + 1) / 2 + 1];
    chances[0] = 1.0;
    for rank in 1..=rounds {
        for sum in (0..=rank * (rank + 1) / 2).rev() {
            chances[sum] =
                (chances[sum] + sum.checked_sub(rank).map_or(0.0, |it| chances[it])) / 2.0;
        }
    }
    let below = chances.iter().scan(0.0, |total, it| {
        *total += it;
        Some(*total)
    });
    below.take_while(|&it| it <= (1.0 - CONFIDENCE) / 2.0).count().saturating_sub(1)
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use proptest::test_runner::{RngAlgorithm, RngSeed, TestRng};

    /// How many of 400 trials call a variant faster, on a machine whose speed varies twofold.
    fn found_faster(gain: f64, rounds: usize) -> usize {
        let mut random = TestRng::deterministic_rng(RngAlgorithm::ChaCha);
        let mut uniform = || f64::from(random.next_u32()) / f64::from(u32::MAX);
        let mut trial = || {
            let load: Vec<_> = (0..rounds).map(|_| 1.0 + uniform()).collect();
            let mut times = |speed: f64| {
                let mut time = |load| {
                    load * (1.0 + 0.05 * uniform()) * if uniform() < 0.02 { 2.0 } else { 1.0 }
                };
                load.iter().map(|&it| time(it) / speed).collect::<Vec<_>>()
            };
            let (baseline, control, variant) = (times(1.0), times(1.0), times(gain));
            Speedup::of(&baseline, &variant).verdict(Speedup::of(&baseline, &control))
        };
        (0..400).filter(|_| trial() == Verdict::Faster).count()
    }

    #[test]
    fn noise_is_not_taken_for_a_gain_and_does_not_hide_a_clear_one() {
        for rounds in [3, 7, 10, 30] {
            assert!(found_faster(1.0, rounds) <= 4, "{rounds}");
        }
        assert!(found_faster(1.06, 30) >= 390);
    }

    #[test]
    fn ranks_are_those_of_the_published_table() {
        assert_eq!([8, 10, 20, 30].map(critical_rank), [0, 3, 37, 109]);
    }

    #[test]
    fn a_gain_that_the_control_also_shows_is_not_real() {
        let gain = Speedup { estimate: 1.05, low: 1.04, high: 1.06 };
        assert_eq!(gain.verdict(Speedup { estimate: 1.0, low: 0.99, high: 1.01 }), Verdict::Faster);
        assert_eq!(gain.verdict(gain), Verdict::Unclear);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]
        #[test]
        fn swapping_the_two_inverts_the_interval(times in prop::collection::vec((0.5..2.0, 0.5..2.0), 2..25)) {
            let (a, b): (Vec<f64>, Vec<f64>) = times.into_iter().unzip();
            let (one, other) = (Speedup::of(&a, &b), Speedup::of(&b, &a));
            prop_assert!(one.low <= one.estimate && one.estimate <= one.high);
            prop_assert!((one.low * other.high - 1.0).abs() < 1e-9);
        }
    }
}
