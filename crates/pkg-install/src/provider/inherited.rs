//! The packages of a project that is itself being built as a package: those that its recipe depends on.

use crate::Installed;
use crate::build::DEPENDENCIES_FILE;
use anyhow::{Context, Result, bail};
use hone_base::{Environment, path};
use hone_pkg::{DependencyType, Spec};

/// The libraries and the tools that the recipe has, if this is the build of a package.
pub fn inherited(environment: &Environment) -> Result<Option<(Vec<Installed>, Vec<Installed>)>> {
    let read = |file| anyhow::Ok(serde_json::from_slice(&std::fs::read(file)?)?);
    let file = environment.variable(DEPENDENCIES_FILE).map(path::from_bytes);
    file.map(read)
        .transpose()
        .with_context(|| format!("cannot read the file that {DEPENDENCIES_FILE} names"))
}

/// In `all`, each package comes after its users.
pub fn linked_among<'a>(all: &'a [Installed], spec: &Spec) -> Result<Vec<&'a Installed>> {
    let name = &spec.node.name;
    let start = all.iter().position(|it| it.package.answers_to(name));
    let start = start.with_context(|| format!("the package's recipe does not depend on {name}"))?;
    if !all[start].satisfies(spec, all) {
        bail!("the package's recipe has led to {}, which is not {spec}", all[start].package);
    }
    let mut linked = vec![&all[start]];
    for candidate in &all[start + 1..] {
        let mut edges = linked.iter().flat_map(|it| &it.package.dependencies);
        if edges
            .any(|it| it.name == candidate.package.name && it.types.contains(&DependencyType::Link))
        {
            linked.push(candidate);
        }
    }
    Ok(linked)
}
