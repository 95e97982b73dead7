//! `--profile` in the commands that build: uses a profile directory, and says how stale it is.

use crate::commands::project_build::ProjectBuild;
use anyhow::{Context, Result, anyhow};
use hone_graph::{FileId, path};
use hone_ninja::Manifest;
use hone_optimize::{Census, Layout, Profile, Tuning};
use hone_project::Project;
use hone_project::described::Described;
use std::path::PathBuf;

/// What one build has learnt of its profile.
#[derive(Default)]
pub struct Use {
    pub warnings: Vec<String>,
    /// Present if the build makes the profile's program.
    layout: Option<Layout>,
}

/// The file of a target, relative to the build directory.
pub fn program_of(
    target: &str,
    project: &Project,
    described: Option<&Described>,
    manifest: &Manifest,
) -> Result<PathBuf> {
    let Some(described) = described else {
        return Ok(Layout::behind_symlink(&manifest.graph, project.program(manifest, target)?));
    };
    let listed = described.runnable(target)?;
    let file = listed.files.first().filter(|_| listed.program.is_some());
    Ok(file.with_context(|| format!("the {} '{target}' is not a program", listed.rule))?.into())
}

/// That which the project asks for or its build directory remembers. Call it before configuring.
pub fn profile_of(project: &Project) -> Result<Option<Profile>> {
    match project.configuration().profile {
        Some(directory) if directory.as_os_str().is_empty() => {
            Tuning::unmark(project.build_directory());
            Ok(None)
        }
        directory => directory.as_deref().map(Profile::open).transpose().map_err(|error| {
anyhow!("{error:#}\nhint: the build directory remembers its profile; `--profile none` does without")
}),
    }
}

impl Use {
    /// Marks the build directory, in which `files` are about to be built.
    pub fn begin(
        profile: &Profile,
        project: &Project,
        described: Option<&Described>,
        manifest: &Manifest,
        files: &[FileId],
    ) -> Result<Self> {
        let (graph, mut warnings) = (&manifest.graph, Vec::new());
        let program =
            match graph.find(path::to_bytes(profile.program())).and_then(|it| graph.producer(it)) {
                Some(_) => profile.program().to_owned(),
                None => program_of(profile.target(), project, described, manifest)
                    .with_context(|| format!("the profile is for '{}'", profile.target()))?,
            };
        let layout = Layout::of(graph, &program);
        profile
            .tuning(&layout, &project.configuration(), &mut warnings)?
            .mark(project.build_directory(), &program)?;
        Ok(Self {
            warnings,
            layout: Layout::links(graph, files).contains(&program).then_some(layout),
        })
    }

    /// After the build has succeeded. Returns the exit status.
    pub fn report(self, profile: &Profile, build: &mut ProjectBuild) -> Result<i32> {
        let (Some(layout), directory) = (self.layout, build.project.build_directory().to_owned())
        else {
            return Ok(0);
        };
        let census = Census::new(profile, &directory, &layout)
            .context("cannot compare the program with its profile")?;
        let status = match census.needs_build() {
            true => {
                build.run_as_marked(|_, manifest| census.add_actions(&mut manifest.graph))?.err()
            }
            false => None,
        };
        let progress = &mut build.reporter.progress;
        match (status, census.conclude()) {
            (Some(hone_exec::Exit::INTERRUPTED), _) => return Ok(hone_exec::Exit::INTERRUPTED),
            (Some(_), _) => progress.complain(
                "warning",
                "the program is built, but hone cannot tell how much of its profile is stale",
            ),
            (None, (text, true)) => progress.complain("warning", &text),
            (None, (text, false)) => progress.inform(&text),
        }
        Ok(0)
    }
}
