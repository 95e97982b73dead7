//! Builds, runs, tests or installs, in the way of the project's kind.

mod build_file;
mod make;
mod make_tests;
mod manifest;
mod manifest_tests;

use super::goal::{End, Goal};
use super::project_build::ProjectBuild;
use anyhow::{Result, ensure};

pub fn run_goal(build: &mut ProjectBuild, goal: &Goal) -> Result<End> {
    if let (Goal::Install(_, how), None) = (goal, &build.build_files) {
        ensure!(
            !how.bundles && !how.separates_debug,
            "--bundle and --separate-debug are for a project that has a BUILD.hone; this one installs by its own rules"
        );
    }
    match build.build_files.clone() {
        Some(graph) => build_file::run_goal(build, &graph, goal),
        None if build.project.is_built_by_make() => make::run_goal(build, goal),
        None => manifest::run_goal(build, goal),
    }
}
