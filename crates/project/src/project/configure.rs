//! Runs a project's generator, if its build directory is not yet as it is wanted.

use super::Project;
use crate::compilers::Compilers;
use crate::cross::with_target_file;
use crate::generator::{Generator, Setup, count_thin_compiles};
use crate::record::Record;
use crate::{Configuration, Lto, checkout, editor};
use anyhow::{Result, bail, ensure};
use hone_base::{layout, path};
use std::path::PathBuf;

impl Project {
    /// Runs the generator unless the build directory is as asked for. Returns any warning.
    pub fn configure(
        &self,
        announce: &dyn Fn(),
        runner: crate::generator::ConfigureRunner<'_>,
    ) -> Result<Option<String>> {
        if let Some(system) = self.make {
            return self.configure_make(system, announce, runner).map(|()| None);
        }
        let request = &self.request;
        let flags =
            Configuration { variables: Default::default(), prefix: None, ..request.clone() };
        let Some(generator) = self.generator else {
            let (is_plain, source) = (flags == Configuration::default(), self.source.display());
            ensure!(is_plain, "{source} has only a build.ninja, which cannot be configured");
            return Ok(None);
        };
        let for_cmake = request.toolchain_file.is_some() || request.cache_file.is_some();
        let for_meson = request.cross_files.len() + request.native_files.len() > 0;
        if for_cmake && !generator.is_cmake() {
            bail!("--toolchain and --cache-file are for CMake projects");
        }
        if for_meson && generator.program() != "meson" {
            bail!("--cross-file and --native-file are for Meson projects");
        }
        let record = Record::load(&self.build);
        let recorded = record.as_ref().map(|record| record.source_for(&self.build));
        let owner = recorded.or_else(|| generator.source_of(&self.build));
        if let Some(other) = owner
            .and_then(|owner| owner.canonicalize().ok())
            .filter(|owner| *owner != self.source && generator.source_of(&self.build).is_some())
        {
            bail!(self.taken_by(&other));
        }

        let earlier = match record {
            None if generator.source_of(&self.build).is_some() => {
                return self.adjust_foreign(generator, &flags).map(|()| None);
            }
            earlier => earlier.unwrap_or_default(),
        };
        let mut new = Record::new(&self.source, &self.build, self.asked(&earlier).normalized());
        new.defaults = self.defaults.clone();
        let configuration = new.effective();
        let is_intact = earlier.complete
            && (&earlier.source, &earlier.build) == (&self.source, &self.build)
            && earlier.context == self.context(generator, &configuration)
            && earlier.programs.iter().skip(1).all(|program| program.exists())
            && generator.source_of(&self.build).is_some()
            && self.build.join("build.ninja").exists();
        let has_our_ninja = earlier.programs.first() == Some(&self.ninja);
        if is_intact && has_our_ninja && configuration == earlier.effective() {
            // An option may have moved between the command line and `hone.toml`.
            let Record { configuration, defaults, .. } = new;
            if (&configuration, &defaults) != (&earlier.configuration, &earlier.defaults) {
                let mut record = earlier;
                (record.configuration, record.defaults) = (configuration, defaults);
                record.save()?;
            }
            return Ok(None);
        }

        let given =
            with_target_file(&configuration, &self.build, generator.is_cmake(), &self.environment)?;
        let compilers = Compilers::choose(&given, self.presets.as_ref(), &self.environment)?;
        let fresh = !is_intact || !generator.can_update(&earlier.effective(), &configuration);
        announce();
        checkout::unmark(&self.build);
        Record::new(&self.source, &self.build, earlier.configuration).save()?;
        generator.configure(&Setup {
            place: self.place(),
            configuration: &given,
            compilers: &compilers,
            fresh,
            runner,
            is_portable: self.is_portable,
        })?;
        let warning = match (configuration.lto, count_thin_compiles(&self.build)) {
            (Some(Lto::Thin), (with, without)) if with < without => Some(format!(
                "the project's own settings leave {without} of its {} compiles without -flto=thin",
                with + without
            )),
            (Some(Lto::Off), (with @ 1.., _)) => Some(format!(
                "the project's own settings give -flto=thin to {with} of its compiles"
            )),
            _ => None,
        };
        new.programs = [vec![self.ninja.clone()], compilers.programs()].concat();
        (new.context, new.places_database) =
            (self.context(generator, &configuration), editor::is_placed_by_project(&self.build));
        (new.root, new.complete) = (self.root_above_source(), true);
        new.save()?;
        Ok(warning)
    }

    /// Changes with anything besides the `configuration` that the generator is told. It would not
    /// by itself heed another compiler or other flags in a toolchain file.
    fn context(&self, generator: &dyn Generator, configuration: &Configuration) -> String {
        let name = "CMAKE_TOOLCHAIN_FILE";
        let presets = self.presets.as_ref();
        let of_preset = presets
            .and_then(|it| it.configure["toolchainFile"].as_str().or(it.cache_variable(name)));
        let named = configuration.define(name).or(of_preset).or(configuration.variable(name));
        let named = named.map(|it| self.source.join(it));
        let Configuration { toolchain_file, cross_files, native_files, .. } = configuration;
        let files = named.iter().chain(toolchain_file).chain(cross_files).chain(native_files);
        // A package from a checkout changes in its prefix, and a generator would keep the answers of its checks.
        let records =
            Vec::from_iter(configuration.packages.iter().map(|it| it.join(layout::PACKAGE_RECORD)));
        let parts = files
            .chain(&records)
            .filter_map(|it| Some(hone_base::Digest::of_file(it).ok()?.short()));
        let preset = self.presets.iter().map(|it| crate::cmake::preset_state(it, &self.build));
        let portable = (self.is_portable && generator.is_cmake()).then(|| "portable".into());
        Vec::from_iter(parts.chain(preset).chain(portable)).join(" ")
    }

    /// For a project whose sources lie beside the directory of its build files.
    fn root_above_source(&self) -> Option<PathBuf> {
        #[derive(serde::Deserialize)]
        struct Compile {
            file: PathBuf,
        }
        let compiles: Vec<Compile> =
            crate::generator::read_json(&self.build.join(editor::DATABASE)).ok()?;
        let sources = compiles.iter().map(|it| path::to_bytes(&it.file));
        let top = checkout::working_tree(&self.source, &self.environment);
        Some(checkout::root_above(&self.source, &self.build, sources))
            .filter(|root| *root != self.source && top.is_none_or(|top| root.starts_with(top)))
    }

    /// A directory that the user configured is built as it is: starting afresh would lose their settings.
    fn adjust_foreign(&self, generator: &dyn Generator, flags: &Configuration) -> Result<()> {
        if let Some(original) = crate::cmake::moved_from(&self.build) {
            bail!(
                "{} is a copy of {}, and would build from the sources of that one\n\
                 hint: choose another build directory with -B, or leave -B out",
                self.build.display(),
                original.display()
            );
        }
        let preset = flags.preset.clone().filter(|_| self.presets.is_some());
        let only_defines = *flags
            == Configuration { defines: flags.defines.clone(), preset, ..Configuration::default() };
        ensure!(
            only_defines && self.build.join("build.ninja").exists(),
            "{} was not configured by hone, so hone can only build it with Ninja's manifest and set -D options in it\n\
             hint: choose another build directory with -B, or leave -B out",
            self.build.display()
        );
        generator.set_options(&self.place(), flags)
    }
}
