//! What a spec says of dependencies: conditions on edges, propagation and flags.

use super::{Recipes, check, outcome, request};
use hone_pkg::{Package, Request, Spec, Version};

const GRAPH: Recipes<'_> = &[
    (
        "a",
        "version('1')\nvariant('x')\ndepends_on('b')\ndepends_on('c', type = 'build')\ndepends_on('tool', type = 'build')",
    ),
    ("b", "version('2')\nversion('1')\ndepends_on('d')"),
    (
        "d",
        "version('1')\nvariant('x', sticky = True)\nvariant('k', default = 'p', values = ['p', 'q'])",
    ),
    ("tool", "version('1')"),
];

#[test]
fn an_edge_with_a_condition_counts_only_where_that_holds() {
    check(GRAPH, "a ^[when=+x] b@1", "a@1 ~x, b@2, d@1 ~x k=p, tool@1");
    check(GRAPH, "a +x ^[when=+x] b@1", "a@1 +x, b@1, d@1 ~x k=p, tool@1");
    check(GRAPH, "a %[when=%c] b@1 %[when=%cxx] gcc", "a@1 ~x, b@1, d@1 ~x k=p, tool@1");
    check(GRAPH, "a ^[when=~x] b@3", "a@1 +x, b@2, d@1 ~x k=p, tool@1");
    check(GRAPH, "a %%clang %%b@1", "a@1 ~x, b@1, d@1 ~x k=p, tool@1");
    assert!(outcome(GRAPH, &request("a %[when=%c]c=gcc")).contains("the toolchain is"));

    let specs = "a %[when=platform=darwin] zig %[when=%c]c=gcc %fortran=nag ~x %[when=+x] oneapi";
    let specs = Spec::parse_many(specs).unwrap();
    assert_eq!(request("a").machine.assuming(&specs).compiler, "gcc");
}

#[test]
fn an_edge_must_have_the_types_that_are_asked_for() {
    check(GRAPH, "a %[deptypes=build] tool ^[deptypes=link] d", "a@1 ~x, b@2, d@1 ~x k=p, tool@1");
    assert!(outcome(GRAPH, &request("a %[deptypes=link] tool")).contains("has other types"));
}

#[test]
fn a_doubled_sign_reaches_all_below_that_are_not_asked_otherwise() {
    check(GRAPH, "a ++x", "a@1 +x, b@2, d@1 +x k=p, tool@1");
    check(GRAPH, "a k==q", "a@1 ~x, b@2, d@1 ~x k=q, tool@1");
    check(GRAPH, "a ^b ++x", "a@1 ~x, b@2, d@1 +x k=p, tool@1");
    check(GRAPH, "a ++x ^d ~x", "a@1 +x, b@2, d@1 ~x k=p, tool@1");
    check(GRAPH, "tool ++x d", "tool ++x: neither tool nor a package below it has the variant 'x'");
    assert!(outcome(GRAPH, &request("d k==r")).contains("no solution"));
    let recipes = [&[("top", "version('1')\ndepends_on('b ++x')")], GRAPH].concat();
    check(&recipes, "top", "b@2, d@1 +x k=p, top@1");
}

#[test]
fn flags_are_passed_on_to_libraries_and_rule_out_an_external() {
    check(
        GRAPH,
        "a cflags==-g ^b cflags=-O1",
        "a@1 ~x cflags=-g, b@2 cflags='-g -O1', d@1 ~x k=p cflags=-g, tool@1",
    );
    check(GRAPH, "a ^[when=+x] b ldflags=-s", "a@1 ~x, b@2, d@1 ~x k=p, tool@1");
    let external = Package {
        external: Some("/usr".into()),
        ..Package::new("d", Version::parse("1").unwrap())
    };
    let solved =
        |specs| outcome(GRAPH, &Request { externals: vec![external.clone()], ..request(specs) });
    assert_eq!(solved("b cflags==-g"), "b@2 cflags=-g, d@1 ~x k=p (external)");
    assert_eq!(solved("d cflags=-g"), "d@1 ~x k=p cflags=-g");
}
