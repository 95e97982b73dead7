//! Training commands that fail, hang, fork, or end without `exit`.

use super::*;

#[test]
fn a_command_that_cannot_train_is_named_with_the_cause() {
    let sandbox = project(MAIN);
    let train = |command: &str, expected: &[&str]| {
        sandbox.write("train.sh", command);
        sandbox.fails(
            &format!("{QUICK} --train 'sh train.sh {{}}'"),
            &[&["`sh train.sh {}`"], expected].concat(),
        );
    };
    train("echo no input >&2; exit 3", &["with the baseline", "exit status 3", "no input"]);
    train(
        "[ -z \"$LLVM_PROFILE_FILE\" ] || kill -SEGV $$",
        &["with the instrumented program", "SIGSEGV"],
    );
    train("env -i \"$1\" 5", &["left no profile", "without the variable LLVM_PROFILE_FILE"]);
    train(
        "\"$1\" 5; [ -z \"$LLVM_PROFILE_FILE\" ] || truncate -s 100 \"${LLVM_PROFILE_FILE%/*}\"/*",
        &["left no profile", "empty or damaged"],
    );
    sandbox.fails(&format!("{QUICK} --train true"), &["`true` left no profile: it has no {}"]);
    sandbox.fails(
        &format!("{QUICK} --timeout 1 --train 'sleep 600 & echo $! >child; wait'"),
        &["timed out", "after 1 s"],
    );
    assert!(sandbox.run("grep -q sleep /proc/$(cat child)/cmdline").status != 0);
    assert!(
        !sandbox.exists("dist")
            && !sandbox.ok("find . -name 'default*.profraw'").contains("profraw")
    );
}

#[test]
fn every_process_counts_once_however_it_ends() {
    let sandbox = project(
        "static APART long other(long n) { long total = 1; for (long i = 0; i < n; i++) total += i ^ total / 3; return total; }
         int main(int argc, char **argv) {
           DAWDLE(60);
           printf(\"%ld\\n\", sum(atol(argv[2])));
           fflush(stdout);
           if (!strcmp(argv[1], \"term\")) raise(SIGTERM);
           if (!strcmp(argv[1], \"fork\") && fork()) return wait(0) < 0;
           if (!strcmp(argv[1], \"fork\")) exit(other(atol(argv[2])) == 0);
           _exit(0);
         }",
    );
    sandbox.ok(&format!("{QUICK} --train '{{}} exit 1000' --train '{{}} fork 200' --train '{{}} term 30 || true' --measure '{{}} exit 1'"));
    assert_eq!(["sum", "other"].map(|it| largest_count(&sandbox, it)), [1230, 200]);

    let report =
        report(&sandbox, "hone optimize app -o app --json --stages bolt --train '{} exit 1000'");
    assert_eq!(variant(&report, "bolt")["verdict"], "skipped");
    assert_says(&variant(&report, "bolt")["reason"], "_exit");
}

#[test]
fn processes_that_run_at_once_all_count_and_foreign_or_torn_profiles_do_not() {
    let sandbox = project(MAIN);
    sandbox.ok("clang -fprofile-instr-generate main.c -o foreign");
    sandbox.write(
        "train.sh",
        "\"$1\" 100; \"$1\" 100; \"$1\" 100 & ./foreign 5000 >/dev/null; wait\n\
         [ -z \"$LLVM_PROFILE_FILE\" ] || echo torn >\"${LLVM_PROFILE_FILE%/*}/torn.profraw\"\n",
    );
    let report = report(&sandbox, &format!("{QUICK} --train 'sh train.sh {{}}'"));
    assert_eq!(largest_count(&sandbox, "sum"), 300);
    assert_says(&report["warnings"], "1 of its files are not used");
}

#[test]
fn training_learns_indirect_calls_and_is_redone_when_a_file_that_it_names_changes() {
    let sandbox = project(
        "long (*volatile chosen)(long) = sum;\nint main(int argc, char **argv) { DAWDLE(60); printf(\"%ld\\n\", chosen(atol(argv[1]))); }",
    );
    sandbox
        .write("work/train.sh", "\"$1\" $(cat \"$(dirname $0)/size\") >result\n")
        .write("work/size", "100");
    let line = format!("{QUICK} --train 'sh work/train.sh {{}}' --measure '{{}} 1'");
    sandbox.ok(&line);
    assert_says(
        &sandbox.ok("llvm-profdata show -ic-targets -function=main dist/app.profile/pgo.profdata"),
        "main.c;sum",
    );
    sandbox.write("work/size", "200").ok(&line);
    assert_eq!(largest_count(&sandbox, "sum"), 200);

    let is_trained = |line: &str| {
        let costs = report(&sandbox, line)["costs"].as_array().unwrap().clone();
        costs.iter().find(|it| it["step"] == "train").unwrap()["reused"] == false
    };
    assert!(!is_trained(&line) && is_trained(&format!("{line} --again")));
    sandbox.ok("for file in hone-out/*/memos/*.files/*; do echo damaged >$file; done");
    assert!(is_trained(&line));
    assert_eq!(largest_count(&sandbox, "sum"), 200);
}

#[test]
fn training_is_redone_when_data_changes_that_only_the_program_names_and_opens_to_write() {
    let sandbox = project(
        "int main(void) { long n; DAWDLE(60); if (fscanf(fopen(\"data/db\", \"r+\"), \"%ld\", &n)) printf(\"%ld\\n\", sum(n)); }",
    );
    for size in [100, 200] {
        sandbox.write("data/db", &size.to_string()).ok(&format!("{QUICK} --train '{{}}'"));
        assert_eq!(largest_count(&sandbox, "sum"), size);
    }
}
