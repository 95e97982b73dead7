//! Random manifests and edits: hone must run the commands that Ninja runs, and leave the same files.

use crate::sandbox::{Sandbox, tick};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

const SOURCES: usize = 3;

#[derive(Clone, Debug)]
struct Edge {
    rule: &'static str,
    /// Each picks an earlier file: explicit, implicit and order-only inputs.
    inputs: [Vec<usize>; 3],
    validation: Option<usize>,
    has_second_output: bool,
    is_pooled: bool,
}

#[derive(Clone, Debug)]
enum Step {
    Edit(usize),
    Touch(usize),
    EditHeader,
    RemoveOutput(usize),
    TouchOutput(usize),
    ChangeCommand(usize),
    Replace(usize, Edge),
    /// The other tool builds in hone's directory this once.
    LetNinjaBuild,
}

/// Each command logs its name. `lossy` keeps only a count of bytes, so it often changes nothing.
const RULES: &str = "\
log = echo >> ran
pool one
  depth = 1
rule plain
  command = $log $name; { echo $flag; cat $in; } 2>/dev/null | cksum | tee $outs > /dev/null
rule lossy
  command = $log $name; for out in $outs; do cat /dev/null $in 2>/dev/null | wc -l > $$out.new; $
    cmp -s $$out.new $$out || cp $$out.new $$out; rm $$out.new; done; : $flag
  restat = 1
rule recorded
  command = $log $name; cat header $in 2>/dev/null | cksum | tee $outs > /dev/null; echo $name: header > $name.d; : $flag
  depfile = $name.d
  deps = gcc
rule listed
  command = $log $name; cat header $in 2>/dev/null | cksum | tee $outs > /dev/null; echo $name: header > $name.d; : $flag
  depfile = $name.d
rule response
  command = $log $name; cat $name.rsp | tee $outs > /dev/null
  rspfile = $name.rsp
  rspfile_content = $flag $in
rule generator
  command = $log $name; cat /dev/null $in 2>/dev/null | cksum | tee $outs > /dev/null; : $flag
  generator = 1
rule dynamic
  command = $log $name; cat f0 $in 2>/dev/null | cksum | tee $outs $name.more > /dev/null; : $flag
  dyndep = $name.dd
rule scan
  command = $log $out; printf 'ninja_dyndep_version = 1\\nbuild $name | $name.more: dyndep | f0\\n' > $out
";

fn edge() -> impl Strategy<Value = Edge> {
    let rule = prop::sample::select(
        &[
            "plain",
            "plain",
            "lossy",
            "lossy",
            "recorded",
            "listed",
            "response",
            "generator",
            "dynamic",
            "phony",
            "phony",
        ][..],
    );
    let picks = |most| prop::collection::vec(0..100usize, 0..most);
    (
        rule,
        [picks(3), picks(2), picks(2)],
        prop::option::weighted(0.15, 0..100usize),
        prop::bool::weighted(0.2),
        any::<bool>(),
    )
        .prop_map(|(rule, inputs, validation, has_second_output, is_pooled)| Edge {
            rule,
            inputs,
            validation,
            has_second_output,
            is_pooled,
        })
}

fn step() -> impl Strategy<Value = Step> {
    let pick = || 0..100usize;
    prop_oneof![
        pick().prop_map(Step::Edit),
        pick().prop_map(Step::Touch),
        Just(Step::EditHeader),
        pick().prop_map(Step::RemoveOutput),
        pick().prop_map(Step::TouchOutput),
        pick().prop_map(Step::ChangeCommand),
        (pick(), edge()).prop_map(|(index, edge)| Step::Replace(index, edge)),
        Just(Step::LetNinjaBuild),
    ]
}

fn manifest(edges: &[(Edge, usize)]) -> String {
    let mut text = RULES.to_owned();
    for (index, (edge, flag)) in (SOURCES..).zip(edges) {
        let name = format!("f{index}");
        let [explicit, implicit, mut order_only] = edge.inputs.each_ref().map(|picks| {
            picks.iter().map(|pick| format!(" f{}", pick % index)).collect::<String>()
        });
        let second = if edge.has_second_output { format!("{name}.second") } else { String::new() };
        let validation = edge
            .validation
            .map(|pick| format!("|@ f{}", SOURCES + pick % edges.len()))
            .unwrap_or_default();
        if edge.rule == "dynamic" {
            text += &format!("build {name}.dd: scan f1\n  name = {name}\n");
            order_only += &format!(" {name}.dd");
        }
        text += &format!(
            "build {name} | {second}: {}{explicit} |{implicit} ||{order_only} {validation}\n",
            edge.rule
        );
        text += &format!(
            "  name = {name}\n  outs = {name} {second}\n  flag = {flag}\n  pool = {}\n",
            if edge.is_pooled { "one" } else { "" }
        );
    }
    text
}

fn check(edges: Vec<Edge>, steps: Vec<(Step, Option<usize>)>) -> Result<(), TestCaseError> {
    let sandboxes = [Sandbox::new(), Sandbox::new()];
    let mut edges: Vec<_> = edges.into_iter().map(|edge| (edge, 0)).collect();
    let (count, mut written) = (edges.len(), String::new());
    let first = (Step::EditHeader, None);
    for (step, target) in [first].into_iter().chain(steps) {
        let output = |pick: usize| format!("f{}", SOURCES + pick % count);
        let (mut change, mut second) = (":".to_owned(), "hone-ninja");
        match step {
            Step::Edit(pick) => change = format!("echo x >> f{}", pick % SOURCES),
            Step::Touch(pick) => change = format!("touch f{}", pick % SOURCES),
            Step::EditHeader => {
                change = "echo x >> header; for n in 0 1 2; do [ -e f$n ] || echo $n > f$n; done"
                    .to_owned()
            }
            Step::RemoveOutput(pick) => change = format!("rm -f {}", output(pick)),
            Step::TouchOutput(pick) => change = format!("touch -c {}", output(pick)),
            Step::ChangeCommand(pick) => edges[pick % count].1 ^= 1,
            Step::Replace(pick, edge) => edges[pick % count].0 = edge,
            Step::LetNinjaBuild => (change, second) = ("echo x >> header".to_owned(), "real-ninja"),
        }
        if manifest(&edges) != written {
            written = manifest(&edges);
            sandboxes.iter().for_each(|sandbox| _ = sandbox.write("build.ninja", &written));
        }
        tick();
        let target = target.map(output).unwrap_or_default();
        let [ninja, hone] = [(&sandboxes[0], "real-ninja"), (&sandboxes[1], second)].map(|(sandbox, program)| {
            sandbox.ok(&format!("{change}; sleep 0.012; : > ran; {program} --quiet {target}; sort ran; echo; cksum f*"))
        });
        prop_assert_eq!(
            hone,
            ninja,
            "after `{}`, building `{}` of\n{}",
            change,
            target,
            &written[RULES.len()..]
        );
    }
    Ok(())
}

proptest! {
    // PROPTEST_CASES and PROPTEST_RNG_SEED make a longer or another run.
    #![proptest_config(ProptestConfig {
        cases: std::env::var("PROPTEST_CASES").map_or(40, |cases| cases.parse().unwrap()),
        rng_seed: if std::env::var_os("PROPTEST_RNG_SEED").is_some() { ProptestConfig::default().rng_seed } else { RngSeed::Fixed(1) },
        max_shrink_iters: 60,
        failure_persistence: None,
        ..Default::default()
    })]
    #[test]
    fn hone_runs_what_ninja_runs(
        edges in prop::collection::vec(edge(), 1..12),
        steps in prop::collection::vec((step(), prop::option::weighted(0.3, 0..100usize)), 1..10),
    ) {
        check(edges, steps)?;
    }
}
