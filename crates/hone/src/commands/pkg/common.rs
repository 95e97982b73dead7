//! What the commands of `hone pkg` share: their settings, and how they list packages.

use crate::arguments::BuildOptions;
use crate::arguments::pkg::PkgArguments;
use anyhow::Result;
use hone_base::Environment;
use hone_pkg_install::{Installed, PackageSettings};
use hone_session::{Settings, mirror};
use std::path::PathBuf;
use std::rc::Rc;

impl PkgArguments {
    /// The directory of the project whose `hone.toml` and `hone.lock` apply.
    pub fn directory(&self) -> PathBuf {
        self.project.source.clone().unwrap_or(".".into())
    }

    pub fn settings(&self, environment: &Environment) -> Result<(Rc<Settings>, PackageSettings)> {
        let settings = Settings::read(&self.directory(), environment)?;
        let (mut packages, here) = (
            crate::services::package_settings(&settings)?.developing(&self.develop.checkouts),
            environment.directory.clone(),
        );
        packages.recipes.splice(..0, self.recipes.iter().cloned());
        packages
            .install_tree
            .mirrors
            .splice(..0, self.mirror.iter().map(|it| mirror(it, &here, environment)));
        packages.install_tree.is_offline |= self.offline;
        Ok((settings, packages))
    }

    pub fn build_options(&self) -> BuildOptions {
        let (project, jobs, verbose) = (self.project.clone(), self.jobs, self.verbose);
        BuildOptions {
            project,
            jobs,
            verbose,
            keep_going: false,
            check: false,
            precompile: false,
            locked: false,
            develop: self.develop.clone(),
        }
    }
}

pub fn listing<'a>(packages: impl Iterator<Item = &'a Installed>, as_json: bool) -> String {
    let line = |it: &Installed| {
        let how = match (&it.evidence, &it.checkout) {
            (Some(_), _) => "of the system".into(),
            (_, Some(checkout)) => format!("{}, from {}", it.compiled_as, checkout.display()),
            _ => it.compiled_as.clone(),
        };
        format!("{}  ({how})  {}\n", it.package, it.prefix.display())
    };
    let object = |it: &Installed| {
        let mut object = serde_json::json!(it.package);
        object["prefix"] = it.prefix.to_string_lossy().into();
        object
    };
    match as_json {
        true => format!(
            "{:#}\n",
            serde_json::json!({"packages": packages.map(object).collect::<Vec<_>>()})
        ),
        false => packages.map(line).collect(),
    }
}
