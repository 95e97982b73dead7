//! `--profile` in the commands that build: uses a profile directory.

use anyhow::{Context, Result, anyhow};
use hone_base::path;
use hone_graph::FileId;
use hone_ninja::Manifest;
use hone_optimize::{Layout, Profile, Tuning};
use hone_project::Project;
use hone_rules::build_graph::BuildFileGraph;
use std::path::PathBuf;

/// What one build has learnt of its profile.
#[derive(Default)]
pub struct ProfileUse {
    pub warnings: Vec<String>,
    /// Present if the build makes the profile's program.
    pub layout: Option<Layout>,
}

/// The file of a target, relative to the build directory.
pub fn program_of(
    target: &str,
    project: &Project,
    build_files: Option<&BuildFileGraph>,
    manifest: &Manifest,
) -> Result<PathBuf> {
    let Some(build_files) = build_files else {
        return Ok(Layout::behind_symlink(&manifest.graph, project.program(manifest, target)?));
    };
    let listed = build_files.runnable(target)?;
    let file = listed.files.first().filter(|_| listed.program.is_some());
    Ok(file.with_context(|| format!("the {} '{target}' is not a program", listed.rule))?.into())
}

/// The profile that the project asks for or its build directory remembers. Call it before configuring.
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

impl ProfileUse {
    /// Marks the build directory, in which `files` are about to be built.
    pub fn begin(
        profile: &Profile,
        project: &Project,
        build_files: Option<&BuildFileGraph>,
        manifest: &Manifest,
        files: &[FileId],
    ) -> Result<Self> {
        let (graph, mut warnings) = (&manifest.graph, Vec::new());
        let program =
            match graph.find(path::to_bytes(profile.program())).and_then(|it| graph.producer(it)) {
                Some(_) => profile.program().to_owned(),
                None => program_of(profile.target(), project, build_files, manifest)
                    .with_context(|| format!("the profile is for '{}'", profile.target()))?,
            };
        let layout = Layout::of(graph, &program);
        profile
            .tuning(&layout, &project.configuration(), &mut warnings, project.environment())?
            .mark(project.build_directory(), &program)?;
        let layout = Layout::links(graph, files).contains(&program).then_some(layout);
        Ok(Self { warnings, layout })
    }
}
