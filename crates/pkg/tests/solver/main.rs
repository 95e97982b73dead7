//! Recipes on disk, solved through the crate's interface.

#![expect(clippy::disallowed_methods, reason = "the tests take their options from variables")]
#![cfg(test)]

mod brute_force;
mod edges;
mod failures;
mod methods;
mod preferences;

use hone_cc::Platform;
use hone_pkg::{Machine, RECIPE_FILE, Repository, Request, Spec, Version};
use tempfile::TempDir;

/// Each is a name and the text of its recipe.
type Recipes<'a> = &'a [(&'a str, &'a str)];

fn repository(recipes: Recipes<'_>) -> (TempDir, Repository) {
    let directory = TempDir::new().unwrap();
    for (name, text) in recipes {
        std::fs::create_dir(directory.path().join(name)).unwrap();
        std::fs::write(directory.path().join(name).join(RECIPE_FILE), text).unwrap();
    }
    let repository = Repository::open(&[directory.path().to_owned()], &[]).unwrap();
    (directory, repository)
}

fn request(specs: &str) -> Request {
    let platform = Platform::parse("x86_64-linux-gnu").unwrap();
    let machine = Machine::new(&platform, "clang", Version::parse("22.1.0").ok());
    Request::new(Spec::parse_many(specs).unwrap(), machine)
}

/// The packages by name, or else the error, with paths from the directory of recipes.
fn outcome(recipes: Recipes<'_>, request: &Request) -> String {
    let (directory, repository) = repository(recipes);
    match hone_pkg::solve(&repository, request) {
        Ok(solution) => {
            let shown = |it: &hone_pkg::Package| {
                format!("{it}{}", if it.external.is_some() { " (external)" } else { "" })
            };
            Vec::from_iter(solution.packages.values().map(shown)).join(", ")
        }
        Err(error) => format!("{error:#}").replace(&format!("{}/", directory.path().display()), ""),
    }
}

#[track_caller]
fn check(recipes: Recipes<'_>, specs: &str, expected: &str) {
    assert_eq!(outcome(recipes, &request(specs)), expected, "{specs}");
}
