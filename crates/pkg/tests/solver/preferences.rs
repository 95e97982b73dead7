//! Which of several solutions is chosen.

use crate::{Recipes, check, outcome, repository, request};
use hone_pkg::{Lock, LockFile, Package, Purpose, Request, Value, Version};

const THREE: &str = "version('1')\nversion('2')\nversion('3')";

fn package(name: &str, version: &str) -> Package {
    Package::new(name, Version::parse(version).unwrap())
}

fn external(name: &str, version: &str) -> Package {
    Package { external: Some("/usr".into()), ..package(name, version) }
}

#[test]
fn a_release_is_preferred_to_a_branch_a_prerelease_and_a_deprecated_version() {
    let text = "version('develop')\nversion('4rc1')\nversion('3', deprecated = True)\nversion('2')\nversion('1')";
    for (spec, expected) in
        [("a", "a@2"), ("a@3:", "a@4rc1"), ("a@3,5:", "a@develop"), ("a@3", "a@3")]
    {
        check(&[("a", text)], spec, expected);
    }
    check(&[("a", "version('2')\nversion('1', preferred = True)")], "a", "a@1");
}

#[test]
fn locked_beats_installed_or_external_which_beat_the_newest() {
    let recipes = &[("app", "version('1')\ndepends_on('lib')"), ("lib", THREE)];
    let installed = Request { installed: vec![package("lib", "2")], ..request("app") };
    assert_eq!(outcome(recipes, &installed), "app@1, lib@2");
    assert_eq!(
        outcome(recipes, &Request { locked: vec![package("lib", "1")], ..installed.clone() }),
        "app@1, lib@1"
    );
    assert_eq!(
        outcome(recipes, &Request { specs: request("app ^lib@3").specs, ..installed }),
        "app@1, lib@3"
    );
    assert_eq!(
        outcome(recipes, &Request { externals: vec![external("lib", "0.9")], ..request("app") }),
        "app@1, lib@0.9 (external)"
    );
}

#[test]
fn what_is_installed_does_not_hold_back_a_new_user_of_it() {
    let app = "version('1')\nversion('2')\nvariant('z', default = True)\ndepends_on('lib@3', when = '@2 +z')";
    let request = Request { installed: vec![package("lib", "2")], ..request("app") };
    assert_eq!(outcome(&[("app", app), ("lib", THREE)], &request), "app@2 +z, lib@3");
}

#[test]
fn an_external_has_no_dependencies_and_only_the_variants_that_it_is_known_to_have() {
    let recipes = &[("lib", "version('2')\nvariant('shared', default = True)\ndepends_on('tool')")];
    let with = |specs, externals| outcome(recipes, &Request { externals, ..request(specs) });
    let (lib, tool) = (external("lib", "1"), external("tool", "7"));
    assert_eq!(with("lib", vec![lib.clone()]), "lib@1 +shared (external)");
    assert_eq!(with("lib ~shared", vec![lib.clone(), tool]), "lib@2 ~shared, tool@7 (external)");
    let archive = Package { variants: [("shared".into(), Value::Switch(false))].into(), ..lib };
    assert_eq!(with("lib ~shared", vec![archive]), "lib@1 ~shared (external)");
}

#[test]
fn users_that_want_overlapping_ranges_get_the_same_in_either_order() {
    let recipes = &[
        ("a", "version('1')\ndepends_on('c@1:')"),
        ("b", "version('1')\ndepends_on('c@:1')"),
        ("c", THREE),
    ];
    ["a b", "b a"].iter().for_each(|specs| check(recipes, specs, "a@1, b@1, c@1"));
}

#[test]
fn a_dependency_can_exist_only_while_another_lacks_a_variant() {
    let recipes = &[
        (
            "app",
            "version('1')\nversion('2')\ndepends_on('runtime')\ndepends_on('extra', when = '@2 ^runtime ~extras')",
        ),
        ("runtime", "version('1')\nvariant('extras', default = False)"),
        ("extra", "version('1')\nversion('2')\ndepends_on('missing', when = '@2')"),
    ];
    check(recipes, "app", "app@2, extra@1, runtime@1 ~extras");
    check(recipes, "app ^runtime +extras", "app@2, runtime@1 +extras");
    check(recipes, "app@1", "app@1, runtime@1 ~extras");
}

#[test]
fn a_condition_on_a_dependency_does_not_bring_that_dependency_in() {
    let app = "version('1')\nvariant('l', default = False)\ndepends_on('lib', when = '+l')\ndepends_on('lib@:2', when = '^lib')";
    let recipes = &[("app", app), ("lib", THREE)];
    check(recipes, "app", "app@1 ~l");
    check(recipes, "app ^lib", "app@1 +l, lib@2");
}

#[test]
fn a_named_dependency_is_reached_by_the_shortest_way() {
    let optional = |more| {
        format!(
            "version('1')\nvariant('l', default = False)\ndepends_on('lib', when = '+l')\n{more}"
        )
    };
    check(
        &[("app", &optional("depends_on('mid')")), ("mid", &optional("")), ("lib", THREE)],
        "app ^lib",
        "app@1 +l, lib@3, mid@1 ~l",
    );
}

const MPI: Recipes<'_> = &[
    (
        "app",
        "version('1')\nvariant('own', default = False)\ndepends_on('mpi')\ndepends_on('mpich', when = '+own')",
    ),
    ("new", "version('1')\ndepends_on('mpi@4:')"),
    ("mpich", "version('3')\nversion('4')\nprovides('mpi@:3')\nprovides('mpi@:4', when = '@4')"),
    ("openmpi", "version('5')\nprovides('mpi@:3.1')"),
    ("mpi", "description = 'It has no version, and is only a description'"),
];

#[test]
fn a_virtual_package_has_one_provider() {
    check(MPI, "app", "app@1 ~own, openmpi@5");
    check(MPI, "app ^mpich@3", "app@1 ~own, mpich@3");
    check(MPI, "app ^[virtuals=mpi] mpich", "app@1 ~own, mpich@4");
    check(MPI, "app new", "app@1 ~own, mpich@4, new@1");
    check(MPI, "app +own", "app@1 +own, mpich@4");
    check(MPI, "mpi@4", "mpich@4");
    assert_eq!(
        outcome(MPI, &Request { installed: vec![package("mpich", "3")], ..request("app") }),
        "app@1 ~own, mpich@3"
    );
}

#[test]
fn what_is_provided_together_is_not_split() {
    let recipes = &[
        ("app", "version('1')\ndepends_on('blas')\ndepends_on('lapack')"),
        ("openblas", "version('1')\nprovides('blas', 'lapack')"),
        ("blis", "version('1')\nprovides('blas')"),
        ("flame", "version('1')\nprovides('lapack')"),
    ];
    check(recipes, "app", "app@1, openblas@1");
    check(recipes, "app ^blis", "app@1, blis@1, flame@1");
}

#[test]
fn variants_of_every_kind_take_their_defaults_unless_they_are_asked() {
    let lib = "version('1')\nversion('2')
variant('libs', default = 'shared,static', values = ['shared', 'static'], multi = True)
variant('std', default = '20', values = [conditional('20', when = '@2'), '17', '14'])
variant('net', default = 'none', groups = [['none'], ['tcp', 'ucx']])
variant('size', default = 8)";
    let recipes =
        &[("lib", lib), ("app", "version('1')\ndepends_on('lib net=ucx size=64 libs=static')")];
    check(recipes, "lib", "lib@2 libs=shared,static net=none size=8 std=20");
    check(recipes, "lib@1 libs=static net=tcp,ucx", "lib@1 libs=static net=tcp,ucx size=8 std=17");
    check(recipes, "app", "app@1, lib@2 libs=shared,static net=ucx size=64 std=20");
}

#[test]
fn a_variant_is_not_turned_on_for_the_sake_of_one_that_needs_it() {
    let text =
        "version('1')\nvariant('a', default = True, when = '+z')\nvariant('z', default = False)";
    check(&[("lib", text)], "lib", "lib@1 ~z");
    check(&[("lib", text)], "lib ~a", "lib@1 ~a +z");
}

#[test]
fn the_toolchain_provides_the_languages_and_answers_for_the_machine() {
    let app = "version('1')\nversion('2')\nversion('3')\ndepends_on('cxx', type = 'build')\ndepends_on('fortran', type = 'build')
conflicts('%clang@20:', when = '@3')\nconflicts('%gcc', when = '@2')
depends_on('lib', when = 'platform=linux target=x86_64: %cxx')\ndepends_on('missing', when = 'target=aarch64:')";
    check(&[("app", app), ("lib", THREE), ("cxx", "")], "app", "app@2, lib@3");
}

#[test]
fn only_what_is_asked_for_gets_its_dependencies_for_tests() {
    let recipes = &[
        ("app", "version('1')\ndepends_on('lib', type = 'test')"),
        ("lib", "version('1')\ndepends_on('missing', type = 'test')"),
    ];
    check(recipes, "app", "app@1");
    assert_eq!(outcome(recipes, &Request { tests: true, ..request("app") }), "app@1, lib@1");
}

#[test]
fn a_lock_keeps_versions_variants_and_providers_and_notices_another_checksum() {
    let (directory, first) = repository(MPI);
    let solution = hone_pkg::solve(&first, &request("app ^mpich@3")).unwrap();
    let file = directory.path().join("hone.lock");
    let (mut written, purpose) = (LockFile::default(), Purpose::of(&request("app")));
    written.set("any", purpose.clone(), Lock::of(&solution, &first).unwrap());
    written.write(&file).unwrap();
    let locked = LockFile::read(&file).unwrap().unwrap().pins(&purpose, None).packages;
    assert_eq!(hone_pkg::solve(&first, &Request { locked, ..request("app") }).unwrap(), solution);

    let with_sum = |digit: &str| {
        repository(&[("a", &format!("version('1', sha256 = '{}')", digit.repeat(64)))])
    };
    let (old, new) = (with_sum("0"), with_sum("1"));
    let solution = hone_pkg::solve(&old.1, &request("a")).unwrap();
    let lock = Lock::of(&solution, &old.1).unwrap();
    lock.check(&solution, &old.1).unwrap();
    assert!(
        lock.check(&solution, &new.1)
            .unwrap_err()
            .to_string()
            .contains("source of a@1 has changed")
    );
}
