//! What the program gives to build files and to packages.

use anyhow::{Context, Result};
use hone_base::Environment;
use hone_pkg_install::external::Declared;
use hone_pkg_install::{Engine, InstallTree, PackageSettings};
use hone_remote::Proxies;
use hone_rules::build_graph::HostServices;
use hone_session::ExternalTable;
use hone_session::{Parallelism, Settings};
use std::io::Write;
use std::path::Path;

pub fn for_build_files(environment: &Environment) -> HostServices {
    HostServices {
        facts: hone_session::fact_source(environment),
        print: |text| drop(writeln!(std::io::stderr(), "{text}")),
        peak_kb: hone_os::machine::own_peak_kb,
    }
}

/// Call it before changing directory.
pub fn package_settings(settings: &Settings) -> Result<PackageSettings> {
    let table = settings.packages()?;
    let root = hone_project::real_path(&table.dir.unwrap_or("hone-out/packages".into()))?;
    let (is_offline, unpack_limit) = (table.offline.unwrap_or(false), table.unpack_limit);
    let variable = |name: &str| settings.environment.non_empty(name)?.to_str().map(str::to_owned);
    let mut proxies = Proxies::from_variables(variable);
    // A download is verified by its checksum, so it does not matter who has set this.
    proxies.http = proxies.http.or(variable("HTTP_PROXY"));
    let install_tree =
        InstallTree { root, mirrors: table.mirrors, is_offline, proxies, unpack_limit };
    let declared = |it: ExternalTable| {
        let ExternalTable { file, line, spec, prefix, modules, libraries, target, is_buildable } =
            it;
        Declared { file, line, spec, prefix, modules, libraries, target, is_buildable }
    };
    Ok(PackageSettings {
        install_tree,
        recipes: table.recipes,
        specs: table.specs,
        externals: table.externals.into_iter().map(declared).collect(),
        checkouts: table.develop,
        environment: (*settings.environment).clone(),
    })
}

/// For the packages of the project in `source`.
pub fn package_engine(
    settings: &Settings,
    source: &Path,
    parallelism: Parallelism,
    is_verbose: bool,
) -> Result<Engine> {
    let program = std::env::current_exe().context("cannot find hone's own program")?;
    let (jobs, variables) =
        (settings.jobs(parallelism).min(1024), settings.for_package_builds(source));
    Ok(Engine { program, jobs, variables, is_verbose })
}
