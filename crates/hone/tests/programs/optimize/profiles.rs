//! Profile directories that have aged, moved or been damaged.

use super::*;

#[test]
fn a_build_says_how_much_of_its_profile_is_stale() {
    let sandbox = project(
        "long rest(long);\nint main(int argc, char **argv) { DAWDLE(60); printf(\"%ld\\n\", sum(atol(argv[1])) + rest(atol(argv[1]) * 3)); }",
    );
    sandbox.write("rest.c", &[PRELUDE, SUM, "long rest(long n) { return sum(n); }"].concat());
    sandbox.edit("BUILD.hone", "\"main.c\"]", "\"main.c\", \"rest.c\"], flags = [\"-Werror\"]");
    sandbox.ok(&format!("{QUICK} --train '{{}} 30000'"));
    let build = "hone build -B out --profile dist/app.profile 2>&1";
    assert_says(&sandbox.ok(build), "0% of the profile is stale: bin/app is the very program");

    sandbox.edit("rest.c", "/ 7", "/ 9");
    assert_says(&sandbox.ok(build), "0% of the profile is stale, though 1 of 2 objects differ");
    sandbox.edit("rest.c", "return total;", "if (total == 5) puts(\"five\");\n  return total;");
    assert_says(
        &sandbox.ok(build),
        "75.0% of the profile is stale, by its counts: 1 of 4 functions have changed or gone (sum)",
    );
    // The directory remembers its profile, and the comparison.
    assert_eq!(sandbox.ran("hone build -B out"), "");
    assert_says(&sandbox.ok("hone build -B out 2>&1"), "75.0% of the profile is stale");
    sandbox.edit("main.c", "sum(", "renamed(");
    assert_says(&sandbox.ok(build), "100.0% of the profile is stale");

    assert!(!sandbox.ok("hone build -B out --profile none -v 2>&1").contains("profile"));
    sandbox.ok("hone build --mode release -B plain; cmp out/bin/app plain/bin/app");
}

#[test]
fn a_profile_that_is_replaced_or_moved_counts_even_without_tracer_or_portable_commands() {
    let sandbox = project(
        "int main(int argc, char **argv) { DAWDLE(60); printf(\"%ld\\n\", argc > 2 ? puts(argv[2]) : sum(atol(argv[1]))); }",
    );
    let hone = "export HONE_TRACE=off HONE_CACHE_PORTABLE=off;";
    sandbox.ok("mkdir other; cp BUILD.hone main.c other");
    for arguments in ["9000", "1 x"] {
        sandbox.ok(&format!("{hone} {QUICK} --train '{{}} {arguments}'"));
        let ran = sandbox.ran(&format!(
            "{hone} hone build -C other -B out --profile dist/app.profile; cmp out/bin/app dist/app"
        ));
        assert_says(&ran, "main.c.o");
    }
}

#[test]
fn a_damaged_or_newer_profile_is_refused_and_can_be_made_again() {
    let sandbox = project(MAIN);
    let optimize = format!("{QUICK} --train '{{}} 9'");
    sandbox.ok(&optimize);
    for (damage, expected) in [
        ("truncate -s 200 pgo.profdata", "is damaged: pgo.profdata is not as it was written"),
        ("rm pgo.profdata", "is damaged: cannot read pgo.profdata"),
        ("truncate -s 50 profile.json", "profile.json is damaged"),
        ("rm profile.json", "is no profile directory"),
        ("sed -i 's/\"format\": 1/\"format\": 2/' profile.json", "has format 2"),
    ] {
        sandbox.ok(&format!("cd dist/app.profile; {damage}"));
        sandbox.fails("hone build --profile dist/app.profile", &[expected]);
        sandbox.ok(&optimize);
    }
    // A later release may add fields.
    sandbox.edit("dist/app.profile/profile.json", "\"llvm\"", "\"new\": [],\n\"llvm\"");
    assert_eq!(sandbox.ok("hone run app --profile dist/app.profile -- 7"), "13\n");
    sandbox.ok("cmp hone-out/release-profile/bin/app dist/app");
    sandbox.write("hone.toml", "[presets.fast]\nprofile = 'dist/app.profile'");
    sandbox.ok("cd dist; hone build -C .. --preset fast; cmp ../hone-out/fast/bin/app app");
    sandbox.edit("BUILD.hone", "\"app\"", "\"tool\"");
    sandbox.fails("hone build --profile dist/app.profile", &["the profile is for 'app'"]);
}

#[test]
fn a_stale_profile_does_not_fail_a_link_whose_warnings_are_errors() {
    let sandbox = crate::sandbox::Sandbox::new().with_llvm(&crate::sandbox::LLVMS[0]);
    sandbox.write("BUILD.hone", "cc_binary('app', srcs = ['app.c'], flags = ['-Werror'], ldflags = ['-Wl,--fatal-warnings'])");
    let app = "int main(int n, char **v) { unsigned s = 1; for (int i = 0; i < n * 999999; i++) { if (i % 7) s = s * 31 + i; } return !s; }";
    sandbox.write("app.c", app);
    sandbox.ok("hone optimize app --train {} --stages lto,pgo,cs-pgo --prefer cs-pgo --rounds 2 -o dist/app; grep -q cs-pgo dist/app.profile/profile.json");
    sandbox.edit("app.c", "+ i;", "+ i; if (s == 12345) s += v[0][0];");
    sandbox.ok("hone build --profile dist/app.profile -B again; again/bin/app");
}
