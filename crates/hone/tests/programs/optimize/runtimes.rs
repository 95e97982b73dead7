//! Time that no profile reaches, and the variants that do.

use super::*;

/// Its argument names the library that it spends its time in.
const BUSY: &str = "#include <cstdio>
#include <cstdlib>
#include <map>
int main(int, char **argv) {
  static void *volatile blocks[64];
  std::map<int, int> all;
  long sum = 0;
  for (int i = 0; i < 1000; i++) all[i] = i;
  for (long i = 0; i < 20000000; i++)
    if (argv[1][0] == 'm') free(blocks[i % 64]), blocks[i % 64] = malloc(i % 500);
    else if (argv[1][0] == 'o') for (int j = 0; j < 4; j++) sum = sum % 1000003 * 31 + j;
    else if (i % 200 == 0) for (auto &it : all) sum += it.second;
  printf(\"%ld\\n\", sum);
}";

fn busy() -> Sandbox {
    let sandbox = sandbox();
    sandbox
        .write("BUILD.hone", "project(\"demo\")\ncc_binary(\"app\", srcs = [\"main.cc\"])\n")
        .write("main.cc", BUSY);
    sandbox
}

fn needed(sandbox: &Sandbox, program: &str) -> String {
    sandbox.ok(&format!("llvm-readelf --needed-libs '{program}'"))
}

#[test]
fn a_library_that_takes_the_time_is_named_and_its_remedy_is_offered_but_not_delivered() {
    let sandbox = busy();
    for (work, place, offer) in [
        ("malloc", "allocator", Some("lto+mimalloc")),
        ("tree", "cxx-library", Some("lto+static-cxx")),
        ("own", "program", None),
    ] {
        let line = format!(
            "hone optimize app -o app --json --stages lto --rounds 2 --measure '{{}} {work}'"
        );
        let report = report(&sandbox, &line);
        assert_eq!(report["time_spent"][0]["place"], place, "{report:#}");
        let variants = report["variants"].as_array().unwrap().iter();
        let offers: Vec<_> = variants.filter(|it| it["is_offer"] == true).collect();
        assert_eq!(Vec::from_iter(offers.iter().map(|it| &it["name"])), Vec::from_iter(offer));
        assert!(offers.iter().all(|it| it["added"]["estimate"].is_number()), "{report:#}");
        let needed = needed(&sandbox, "app");
        assert!(needed.contains("libstdc++") && !needed.contains("mimalloc"), "{needed}");
    }
}

#[test]
fn runtimes_that_are_asked_for_are_delivered_and_kept_in_the_profile() {
    let sandbox = busy();
    let stages = "--stages allocator,static-cxx --prefer static-cxx";
    let line =
        format!("hone optimize app -o app --json {stages} --rounds 2 --measure '{{}} malloc'");
    assert_eq!(report(&sandbox, &line)["delivered"]["variant"], "mimalloc+static-cxx");
    let needed = needed(&sandbox, "app");
    assert!(needed.contains("libmimalloc") && !needed.contains("libstdc++"), "{needed}");
    sandbox.ok("hone build --profile app.profile -B again && cmp again/bin/app app");
}

#[test]
fn a_program_with_no_cxx_library_skips_that_stage() {
    let line = "hone optimize app -o app --json --stages static-cxx --measure '{} 5'";
    let report = report(&project(MAIN), line);
    assert_says(&variant(&report, "static-cxx")["reason"], "does not load a C++ library");
}
