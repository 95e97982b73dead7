//! A profile directory: all that it takes to build a variant again, in any checkout.

use crate::bolt::{Step, Task};
use crate::file_names::FileNames;
use crate::memo::files_in;
use crate::runtime::Runtime;
use crate::tools::{Tools, output};
use crate::{Layout, Tuning};
use anyhow::{Context, Result, bail, ensure};
use hone_base::text::without_byte_order_mark;
use hone_base::{Digest, Environment, OrCannot, path, publish_if_changed, remove_tree};
use hone_cc::{Mode, Os, Platform};
use hone_project::{Configuration, Lto};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::fs;
use std::path::{Component, Path, PathBuf};

/// Every later release must go on reading this format.
const FORMAT: u32 = 1;
const MANIFEST: &str = "profile.json";
pub(crate) const FUNCTIONS: &str = "functions.json";
const ATTRIBUTES: &str = ".gitattributes";
/// Stands for the source directory in options and flags.
const SOURCE: &str = "${source}";
const FLAGS: [&str; 3] = ["CFLAGS", "CXXFLAGS", "LDFLAGS"];

/// The profiles and libraries that go into a variant.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct ProfileFiles {
    pub counts: Option<PathBuf>,
    pub samples: Option<PathBuf>,
    /// For each program or library that BOLT rewrites, by its path in the build directory.
    pub bolt: BTreeMap<PathBuf, PathBuf>,
    #[serde(skip_serializing_if = "Runtime::is_the_projects")]
    pub runtime: Runtime,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Manifest {
    pub format: u32,
    pub target: String,
    pub program: PathBuf,
    pub variant: String,
    pub llvm: u32,
    /// These two say how static functions are known: see [`Self::file_names`].
    pub portable: bool,
    pub from_top: bool,
    pub configuration: Settings,
    pub profiles: ProfileFiles,
    /// The SHA-256 of each other file of the directory.
    pub files: BTreeMap<String, String>,
    /// The SHA-256 of the program and of each library, as they were measured.
    pub binaries: BTreeMap<PathBuf, String>,
}

/// The part of a configuration that also applies on another machine.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Settings {
    mode: Option<Mode>,
    lto: Option<Lto>,
    preset: Option<String>,
    target: Option<String>,
    defines: BTreeMap<String, String>,
    flags: BTreeMap<String, String>,
}

pub struct Profile {
    pub(crate) directory: PathBuf,
    pub(crate) manifest: Manifest,
}

impl Manifest {
    pub fn file_names(&self) -> FileNames {
        match self.portable || self.from_top {
            true => FileNames::for_new_profile(self.portable),
            false => FileNames::Bare,
        }
    }
}

impl ProfileFiles {
    /// Relative paths are from `base`.
    pub fn tuning(&self, tuning: Tuning, base: &Path, tools: &Tools) -> Result<Tuning> {
        let mut tuning = self.for_compiles(tuning, base)?;
        for (binary, profile) in &self.bolt {
            tuning = tuning
                .rewriting(binary, Step { tools, task: Task::Optimize(&base.join(profile)) })?;
        }
        Ok(tuning)
    }

    fn for_compiles(&self, mut tuning: Tuning, base: &Path) -> Result<Tuning> {
        tuning = tuning.linking(self.runtime.flags());
        if let Some(counts) = &self.counts {
            tuning = tuning.using_counts(&base.join(counts))?;
        }
        if let Some(samples) = &self.samples {
            tuning = tuning.using_samples(&base.join(samples))?;
        }
        Ok(tuning)
    }

    fn files(&mut self) -> impl Iterator<Item = (String, &mut PathBuf)> {
        let for_bolt = self.bolt.iter_mut().map(|(binary, file)| {
            (format!("{}.fdata", binary.file_name().unwrap_or_default().display()), file)
        });
        let named = [("pgo.profdata", &mut self.counts), ("samples.prof", &mut self.samples)];
        named
            .into_iter()
            .filter_map(|(name, file)| Some((name.to_owned(), file.as_mut()?)))
            .chain(for_bolt)
    }
}

impl Settings {
    pub fn of(configuration: &Configuration, source: &Path) -> Self {
        let source = source.to_string_lossy();
        let general =
            |(name, value): (&String, &String)| (name.clone(), generalised(value, &source));
        let Configuration { mode, lto, preset, target, .. } = configuration.clone();
        let flags = configuration.variables.iter().filter(|it| FLAGS.contains(&&it.0[..]));
        let defines = configuration.defines.iter().map(general).collect();
        Self { mode, lto, preset, target, defines, flags: flags.map(general).collect() }
    }
}

impl Profile {
    /// Opens a profile directory, and verifies the checksum of every file in it.
    pub fn open(directory: &Path) -> Result<Self> {
        let mut manifest = read_manifest(directory)?;
        let damaged = |what: String| {
            format!(
                "the profile {} is damaged: {what}\nhint: restore it from version control, or run `hone optimize` again",
                directory.display()
            )
        };
        for (name, expected) in &manifest.files {
            match Digest::of_file(&directory.join(name)) {
                Ok(digest) if digest.to_string() == *expected => {}
                Ok(_) => bail!(damaged(format!("{name} is not as it was written"))),
                Err(error) => bail!(damaged(format!("cannot read {name}: {error}"))),
            }
        }
        for (_, file) in manifest.profiles.files() {
            ensure!(
                manifest.files.contains_key(&*file.to_string_lossy()),
                damaged(format!("{} has no checksum", file.display()))
            );
        }
        Ok(Self { directory: directory.to_owned(), manifest })
    }

    /// Fails unless writing a profile there loses nothing but an earlier one.
    pub fn check_destination(directory: &Path) -> Result<()> {
        let is_hidden = |file: &PathBuf| path::split(path::to_bytes(file)).1.starts_with(b".");
        let is_empty = !directory.is_file() && files_in(directory).iter().all(is_hidden);
        // These are written first, and show a profile even if its manifest is damaged.
        let was_begun = [ATTRIBUTES, FUNCTIONS].iter().all(|it| directory.join(it).exists());
        ensure!(
            is_empty || was_begun || read_manifest(directory).is_ok(),
            "{} is in the way, and is no profile directory\nhint: name another with --profile",
            directory.display()
        );
        Ok(())
    }

    /// Copies the profiles that `manifest` names into `directory`, and fills in its `files`.
    pub(crate) fn save(directory: &Path, mut manifest: Manifest, functions: Vec<u8>) -> Result<()> {
        let earlier = read_manifest(directory).unwrap_or_default();
        let write = |name: &str, content: &[u8]| {
            publish_if_changed(&directory.join(name), content).or_cannot("write to", directory)
        };
        if !directory.join(ATTRIBUTES).exists() {
            // Converted line ends would spoil the checksums.
            write(ATTRIBUTES, b"* -text\n")?;
        }
        let mut contents = vec![(FUNCTIONS.to_owned(), functions)];
        for (mut name, file) in manifest.profiles.files() {
            while contents.iter().any(|it| it.0 == name) {
                name.insert(0, '_');
            }
            contents.push((name.clone(), fs::read(&file)?));
            *file = name.into();
        }
        for (name, content) in contents {
            write(&name, &content)?;
            manifest.files.insert(name, Digest::of(&content).to_string());
        }
        manifest.format = FORMAT;
        write(MANIFEST, (serde_json::to_string_pretty(&manifest)? + "\n").as_bytes())?;
        for name in earlier.files.keys().filter(|it| !manifest.files.contains_key(*it)) {
            remove_tree(&directory.join(name));
        }
        Ok(())
    }

    /// What the variant was built with, for a request to fall back on.
    pub fn configuration(&self, source: &Path) -> Configuration {
        let Settings { mode, lto, preset, target, defines, flags } = &self.manifest.configuration;
        let local = |(name, value): (&String, &String)| {
            (name.clone(), value.replace(SOURCE, &source.to_string_lossy()))
        };
        Configuration {
            mode: *mode,
            lto: *lto,
            preset: preset.clone(),
            target: target.clone(),
            defines: defines.iter().map(local).collect(),
            variables: flags.iter().map(local).collect(),
            ..Configuration::default()
        }
    }

    /// Whether its counts fit only commands that are spelled portably.
    pub fn is_portable(&self) -> bool {
        self.manifest.portable
    }

    pub fn target(&self) -> &str {
        &self.manifest.target
    }

    pub fn program(&self) -> &Path {
        &self.manifest.program
    }

    /// The part of its tuning that is known before there is a graph.
    pub fn tuning_of_compiles(&self) -> Result<Tuning> {
        self.manifest
            .profiles
            .for_compiles(Tuning::new(self.manifest.file_names()), &self.directory)
    }

    /// The tuning for a build with this layout. A part that cannot apply is left out with a
    /// warning.
    pub fn tuning(
        &self,
        layout: &Layout,
        configuration: &Configuration,
        warnings: &mut Vec<String>,
        environment: &Environment,
    ) -> Result<Tuning> {
        let Manifest { target, llvm, .. } = &self.manifest;
        let driver = layout.driver.as_ref().with_context(|| {
            format!("the profile is for '{target}', which no compiler links in this project")
        })?;
        let (tools, mut profiles) =
            (Tools::of(driver, environment)?, self.manifest.profiles.clone());
        if tools.version() != *llvm {
            warnings.push(format!(
                "the profile was made with Clang {llvm}, and this is Clang {}",
                tools.version()
            ));
            if let (Some(counts), Ok(mut command)) =
                (&profiles.counts, tools.command("llvm-profdata"))
            {
                output(command.arg("show").arg(self.directory.join(counts)))
                    .context("this Clang cannot read the profile")?;
            }
        }
        let parse = |it: &Option<String>| {
            it.as_deref().and_then(|it| Platform::parse(it).ok()).unwrap_or_else(Platform::host)
        };
        let platform = parse(&configuration.target);
        let obstacle = match platform.os {
            Os::Linux if platform != parse(&self.manifest.configuration.target) => {
                Some("its profile is of another machine's code".into())
            }
            Os::Linux => tools.find("llvm-bolt").err().map(|it| it.to_string()),
            os => Some(format!(
                "it rewrites only ELF, and the program is {}",
                if os == Os::MacOs { "Mach-O" } else { "PE" }
            )),
        };
        if let Some(obstacle) = obstacle.filter(|_| !profiles.bolt.is_empty()) {
            warnings.push(format!("BOLT is skipped: {obstacle}"));
            profiles.bolt.clear();
        }
        profiles.bolt.retain(|binary, _| {
            let is_built = *binary == layout.program || layout.libraries.contains(binary);
            warnings.extend((!is_built).then(|| {
                format!("BOLT is skipped for {}, which '{target}' no longer has; run `hone optimize` again", binary.display())
            }));
            is_built
        });
        let tuning = Tuning::new(self.manifest.file_names()).for_elf(platform.os == Os::Linux);
        profiles.tuning(tuning, &self.directory, &tools)
    }
}

/// Replaces each mention of the directory `source` with [`SOURCE`], except inside a longer name or
/// path.
fn generalised(value: &str, source: &str) -> String {
    let is_in_name = |c: char| c.is_alphanumeric() || "._-+~@".contains(c);
    let (mut text, mut done) = (String::new(), 0);
    for (start, _) in value.match_indices(source) {
        // What it is joined to may be a flag, as in `-I/src`.
        let word = value[..start].rsplit([' ', ',', ':', ';', '=']).next().unwrap_or_default();
        if !word.contains('/') && !value[start + source.len()..].starts_with(is_in_name) {
            text.extend([&value[done..start], SOURCE]);
            done = start + source.len();
        }
    }
    text + &value[done..]
}

fn read_manifest(directory: &Path) -> Result<Manifest> {
    #[derive(Deserialize)]
    struct Versioned {
        format: u32,
    }

    let file = directory.join(MANIFEST);
    let text = fs::read(&file).with_context(|| {
        format!("{} is no profile directory, such as `hone optimize` writes: cannot read its {MANIFEST}", directory.display())
    })?;
    let text = without_byte_order_mark(&text);
    let damaged = || format!("the profile's {} is damaged", file.display());
    let Versioned { format } = serde_json::from_slice(text).with_context(damaged)?;
    ensure!(
        format <= FORMAT,
        "the profile {} has format {format}, and this hone reads up to {FORMAT}\nhint: use a newer hone",
        directory.display()
    );
    let manifest: Manifest = serde_json::from_slice(text).with_context(damaged)?;
    let is_plain = |name: &String| {
        matches!(Path::new(name).components().collect::<Vec<_>>()[..], [Component::Normal(_)])
    };
    ensure!(!manifest.target.is_empty() && manifest.files.keys().all(is_plain), damaged());
    Ok(manifest)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// As the first release wrote it, and as an editor on Windows saved it. This text never changes.
    const FIRST_FORMAT: &str = "\u{feff}{\"format\": 1, \"target\": \"app\", \"program\": \"bin/app\",\r
        \"variant\": \"lto\", \"llvm\": 22, \"portable\": true, \"configuration\": {\"mode\": \"release\",\r
        \"lto\": \"thin\", \"preset\": null, \"target\": null, \"defines\": {\"DATA\": \"${source}/data\"},\r
        \"flags\": {}}, \"profiles\": {\"counts\": null, \"samples\": null, \"bolt\": {}},\r
        \"files\": {}, \"binaries\": {}}";

    #[test]
    fn the_first_format_opens() {
        let directory = tempfile::tempdir().unwrap();
        fs::write(directory.path().join(MANIFEST), FIRST_FORMAT).unwrap();
        let profile = Profile::open(directory.path()).unwrap();
        let configuration = profile.configuration("/new".as_ref());
        assert_eq!((profile.target(), profile.program()), ("app", Path::new("bin/app")));
        assert_eq!((configuration.mode, configuration.lto), (Some(Mode::Release), Some(Lto::Thin)));
        assert_eq!(configuration.define("DATA"), Some("/new/data"));
    }

    #[test]
    fn only_the_source_directory_itself_moves_with_the_checkout() {
        assert_eq!(
            generalised("-I/src -I/src/inc -I/src-deps/inc -I/usr/src -DA=/src;/src/b", "/src"),
            "-I${source} -I${source}/inc -I/src-deps/inc -I/usr/src -DA=${source};${source}/b"
        );
    }
}
