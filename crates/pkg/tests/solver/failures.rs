//! What is said when there is no solution, or when a recipe is wrong.

use crate::{Recipes, check, outcome, request};

#[track_caller]
fn clash(recipes: Recipes<'_>, specs: &str, lines: &[&str]) {
    check(
        recipes,
        specs,
        &format!("there is no solution, since these cannot all hold:\n  {}", lines.join("\n  ")),
    );
}

const LIB: (&str, &str) = (
    "lib",
    "version('1')\nversion('2')\nvariant('asan', default = False, when = '@2:')\nvariant('k', 'a', values = ['a', 'b'])",
);

#[test]
fn a_variant_of_a_version_that_lacks_it_names_both_facts() {
    let recipes = &[
        ("app", "version('1')\ndepends_on('other')\ndepends_on('lib@1')"),
        LIB,
        ("other", "version('1')"),
    ];
    clash(
        recipes,
        "app ^lib +asan",
        &[
            "the request: app ^lib +asan",
            "app/recipe.hone:3: app depends on lib@1",
            "lib/recipe.hone:3: lib has the variant asan (on or off) only when @2:",
        ],
    );
}

#[test]
fn what_does_not_exist_is_named_with_what_does() {
    for (specs, line) in [
        ("lib@3", "lib/recipe.hone:1: lib has no version @3; it has 2, 1"),
        ("lib +asn", "lib/recipe.hone:3: lib has no variant 'asn', did you mean 'asan'?"),
        ("lib k=c", "lib/recipe.hone:4: lib has the variant k (one of a, b)"),
        ("lib k=a,b", "lib/recipe.hone:4: lib has the variant k (one of a, b)"),
        ("lob@1", "there is no recipe for lob, and nothing provides it, did you mean 'lib'?"),
        ("lib ^lib", "lib does not depend on lib"),
        ("lib %gcc", "the toolchain is platform=linux target=x86_64 %clang@22.1.0"),
    ] {
        clash(&[LIB], specs, &[&format!("the request: {specs}"), line]);
    }
}

#[test]
fn a_conflict_gives_its_message_and_the_path_that_sets_it_off() {
    let recipes = &[
        (
            "app",
            "version('1')\ndepends_on('mid')\nconflicts('^lib@2', msg = 'its API has changed')",
        ),
        ("mid", "version('1')\ndepends_on('lib@2')"),
        LIB,
    ];
    let said = outcome(recipes, &request("app"));
    for line in [
        "app/recipe.hone:2: app depends on mid",
        "mid/recipe.hone:2: mid depends on lib@2",
        "app/recipe.hone:3: app conflicts with ^lib@2: its API has changed",
    ] {
        assert!(said.contains(line) && said.lines().count() == 5, "{said}");
    }
}

#[test]
fn a_cycle_is_avoided_or_else_shown() {
    let recipes = &[
        ("a", "version('1')\ndepends_on('b')"),
        ("b", "version('1')\nversion('2')\ndepends_on('a', when = '@2')"),
    ];
    check(recipes, "a", "a@1, b@1");
    clash(
        recipes,
        "b@2",
        &[
            "the request: b@2",
            "b/recipe.hone:3: b depends on a when @2",
            "a/recipe.hone:2: a depends on b",
            "dependencies cannot form a cycle",
        ],
    );
}

#[test]
fn many_facts_of_one_kind_take_a_few_lines() {
    let app = "for v in range(40):\n    version(str(v))\n    depends_on('lib@1', when = '@%d' % v)";
    let said = outcome(&[("app", app), LIB], &request("app lib@2"));
    assert!(
        said.contains("… and 37 more where app depends on lib") && said.lines().count() == 7,
        "{said}"
    );
}

#[test]
fn a_sticky_variant_changes_only_when_it_is_asked_to() {
    let lib = "version('1')\nvariant('arch', 'none', values = ['none', '80'], sticky = True)\nconflicts('arch=none')";
    let recipes = &[("lib", lib), ("app", "version('1')\ndepends_on('lib arch=80')")];
    check(recipes, "app", "app@1, lib@1 arch=80");
    assert!(
        outcome(recipes, &request("lib")).contains("lib/recipe.hone:2: lib keeps arch=none unless")
    );
}

#[test]
fn a_wrong_recipe_is_refused_at_its_line() {
    for (line, message) in [
        ("version('1')", "declared on line 1 already"),
        ("version('2', sha256 = 'abc')", "no SHA-256"),
        ("depends_on('lib@@2')", "expected a version"),
        ("depends_on('lib', type = 'lnk')", "did you mean 'link'"),
        ("variant('k', 'c', values = ['a'])", "the default is wrong"),
        ("patch('../x.patch')", "no `..`"),
        ("patch('https://example.org/x.patch')", "needs a `sha256`"),
        ("def cmake_arg(self): pass", "did you mean 'cmake_args'"),
        ("make('all')", "only a method that plans a build"),
        ("find_libraries('libz', '/')", "only the methods of a build may look at files"),
        ("resource('r', url = 'https://h/r.tgz')", "needs a `url` and its `sha256`"),
        ("resource('r', git = 'r', destination = '..')", "no `..`"),
        ("url = 1", "must be a string"),
        ("Executable('true')()", "may ask a program"),
        (&"[".repeat(200), "nested at most"),
    ] {
        let said = outcome(&[("a", &format!("\u{feff}version('1')\r\n{line}\r\n"))], &request("a"));
        assert!(said.starts_with("a/recipe.hone:2") && said.contains(message), "{said}");
    }
}

#[test]
fn a_recipe_that_runs_too_long_is_stopped() {
    let said = outcome(&[("a", "for _ in range(1 << 30):\n    pass")], &request("a"));
    assert!(said.starts_with("a/recipe.hone") && said.contains("limit"), "{said}");
}

#[test]
fn a_broken_recipe_matters_only_if_its_package_is_needed() {
    let recipes = &[
        ("app", "version('1')\nversion('2')\ndepends_on('broken', when = '@2')"),
        ("broken", "("),
    ];
    check(recipes, "app@1", "app@1");
    assert!(outcome(recipes, &request("app")).starts_with("broken/recipe.hone:1"));
}
