//! Which variant is delivered.

use super::*;

/// Its first argument says how the optimised program misbehaves.
const MOODY: &str = "int main(int argc, char **argv) {
  const char *mood = OPTIMISED ? argv[1] : \"\";
  if (strcmp(argv[1], \"slow\")) DAWDLE(250);
  if (!strcmp(mood, \"slow\")) usleep(250000);
  if (!strcmp(mood, \"crash\")) abort();
  if (!strcmp(mood, \"hang\")) pause();
  if (!strcmp(mood, \"later\") && !access(\"seen\", F_OK)) return 1;
  if (!strcmp(mood, \"later\")) fclose(fopen(\"seen\", \"w\"));
  printf(\"%ld\\n\", sum(argc + 5) + !strcmp(mood, \"wrong\"));
}";

fn measure(sandbox: &Sandbox, command: &str, options: &str) -> Value {
    report(
        sandbox,
        &format!(
            "hone optimize app -o app --json --stages pgo --train '{{}} well' --measure '{command}' {options}"
        ),
    )
}

#[track_caller]
fn assert_baseline_is_delivered(sandbox: &Sandbox, report: &Value) {
    assert_eq!(report["delivered"]["variant"], "baseline");
    sandbox.ok("cmp app hone-out/optimize-app-release/baseline/bin/app");
}

#[test]
fn a_real_gain_is_delivered_and_a_loss_is_not_even_if_preferred() {
    let sandbox = project(MOODY);
    let table = sandbox.run("hone optimize app -o app --stages pgo --train '{} well' --rounds 12");
    assert_says(&table.stdout, "faster, delivered");
    assert_says(&table.stdout, "control");
    assert_says(&table.stderr, "measures on the training workload");
    sandbox.ok("cmp app hone-out/optimize-app-release/pgo/bin/app");

    let report = measure(&sandbox, "{} slow", "--rounds 12 --prefer pgo");
    assert_eq!(variant(&report, "pgo")["verdict"], "slower");
    assert_baseline_is_delivered(&sandbox, &report);
    assert!(!sandbox.exists("app.profile/pgo.profdata"));
}

#[test]
fn a_variant_that_misbehaves_is_never_delivered_however_fast() {
    let sandbox = project(MOODY);
    for (mood, options, reason) in [
        ("wrong", "", r#"line 1 is \"14\", not \"13\""#),
        ("wrong >result", "", "result than the baseline"),
        ("crash", "", "SIGABRT"),
        ("later", "", "exit status 1"),
        ("well", "--verify '{} wrong'", "`{} wrong` gave other output"),
        ("hang", "--timeout 5", "timed out"),
    ] {
        let report = measure(
            &sandbox,
            &format!("{{}} {mood}"),
            &format!("--prefer pgo --rounds 2 {options}"),
        );
        assert_eq!(variant(&report, "pgo")["verdict"], "wrong");
        assert_says(&variant(&report, "pgo")["reason"], reason);
        assert_baseline_is_delivered(&sandbox, &report);
    }

    let varying = measure(&sandbox, "{} wrong; echo pid $$", "--prefer pgo --rounds 2");
    assert_says(&varying["warnings"], "1 of its 3 words are not compared");
    assert_eq!(variant(&varying, "pgo")["verdict"], "wrong");
    let random = "{} well >/dev/null; echo $$";
    sandbox.fails(&format!("{QUICK} --train '{random}'"), &["differs from run to run", "--verify"]);
    assert_eq!(
        measure(&sandbox, random, "--prefer pgo --rounds 2 --compare status")["delivered"]["variant"],
        "pgo"
    );
}

#[test]
fn noise_that_hides_the_difference_is_said_to() {
    let sandbox = project(MAIN);
    // The variant loses one round and wins the next.
    sandbox.write("noisy.sh", "case $1 in */pgo/*) echo >>turns; [ $(($(wc -l <turns) % 2)) = 0 ] || sleep 1 ;; esac; \"$1\" 7\n");
    let line = "hone optimize app -o app --json --stages pgo --train '{} 9' --measure 'sh noisy.sh {}' --rounds 2";
    let report = report(&sandbox, line);
    assert_eq!(variant(&report, "pgo")["verdict"], "unclear");
    assert_says(&report["delivered"]["reason"], "noise hides");
    assert_baseline_is_delivered(&sandbox, &report);
}

#[test]
fn commands_that_cannot_run_together_are_timed_in_turn() {
    let sandbox = project(MAIN);
    let timing = |command: &str| {
        let line = format!("{QUICK} --train '{{}} 9' --measure '{command}' --timing together");
        report(&sandbox, &line)["measurement"]["timing"].clone()
    };
    assert_eq!(timing("{} 7"), "together");
    assert_eq!(timing("mkdir lock && {} 7 && sleep 0.3 && rmdir lock"), "in-turn");
}

#[test]
fn later_stages_do_without_one_that_cannot_be_built() {
    let sandbox = project(MAIN);
    // ThinLTO does not see what assembly refers to, and drops it.
    sandbox.write("main.c", &[PRELUDE, SUM, MAIN, "int only_in_assembly = 1;\n"].concat());
    sandbox.write("refer.c", "__attribute__((constructor)) void refer(void) { __asm__ volatile(\".pushsection .data\\n.quad only_in_assembly\\n.popsection\"); }");
    sandbox.edit("BUILD.hone", "\"main.c\"", "\"main.c\", \"refer.c\"");
    let report = report(
        &sandbox,
        "hone optimize app -o app --json --stages lto,pgo --prefer pgo --train '{} 9' --rounds 2",
    );
    assert_eq!(variant(&report, "lto")["verdict"], "failed");
    assert_eq!(report["delivered"]["variant"], "pgo");
}
