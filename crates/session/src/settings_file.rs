//! `hone.toml`: the project's, and the user's.

mod entry;
mod keys;
pub mod packages;
pub mod presets;

use anyhow::{Context, Result, anyhow, ensure};
use entry::{Checked, Entry, Fault};
use hone_base::Environment;
use hone_cc::ListedProgram;
use hone_project::Preset;
use hone_project::variables::outer;
use keys::KEYS;
use std::fs::File;
use std::io::{ErrorKind, Read, Write, stderr};
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::Once;
use toml::de::{DeTable, DeValue};

pub const NAME: &str = "hone.toml";
const LARGEST: u64 = 1 << 20;
const LONGEST_EXCERPT: usize = 120;
/// The keys that `KEYS` lacks.
const STRUCTURED: [&str; 8] =
    ["cache", "lto", "remote", "test", "cache.generators", "pkg", "presets", "defaults"];

#[derive(Default)]
pub struct SettingsFile {
    pub path: PathBuf,
    /// It is the user's own, and no project's.
    pub is_users: bool,
    text: String,
    values: Vec<Setting>,
    pub generators: Vec<ListedProgram>,
    pub defaults: Preset,
    pub presets: Vec<(String, Preset)>,
    pub packages: Option<packages::PackageTable>,
}

struct Setting {
    key: &'static str,
    /// The value, spelled as in the setting's environment variable.
    value: String,
    offset: usize,
}

impl SettingsFile {
    pub fn users_path(environment: &Environment) -> Option<PathBuf> {
        // A project's preset may have changed these.
        let given =
            |name| Some(PathBuf::from(outer(name, environment)?)).filter(|it| it.is_absolute());
        let home = || given("HOME").or_else(|| hone_os::machine::home(environment));
        let directory = given("XDG_CONFIG_HOME").or_else(|| Some(home()?.join(".config")))?;
        Some(directory.join("hone").join(NAME))
    }

    pub fn load_users(environment: &Environment) -> Result<Option<Self>> {
        let Some(path) = Self::users_path(environment) else { return Ok(None) };
        Ok(Self::load(&path.with_file_name(""), None, environment)?
            .map(|it| Self { is_users: true, ..it }))
    }

    /// `None` if the directory has none that belongs to this user, to root or to `other_owner`.
    pub fn load(
        directory: &Path,
        other_owner: Option<u32>,
        environment: &Environment,
    ) -> Result<Option<Self>> {
        let (path, mut bytes) = (directory.join(NAME), Vec::new());
        let trusted = [Some(hone_os::machine::user()), Some(0), other_owner];
        // A link of someone else's could lead to any file of ours.
        let mut owners = [path.symlink_metadata(), path.metadata()].into_iter().flatten();
        if let Some(other) = owners.find(|it| !trusted.contains(&Some(it.uid()))) {
            static WARNED: Once = Once::new();
            let (path, owner) = (path.display(), other.uid());
            WARNED.call_once(|| {
                let reason = format!("it belongs to another user ({owner})");
                drop(writeln!(stderr(), "hone: warning: {path} is ignored, since {reason}"))
            });
            return Ok(None);
        }
        let unreadable = || format!("cannot read {}", path.display());
        let is_pipe = path.metadata().is_ok_and(|it| it.file_type().is_fifo());
        ensure!(!is_pipe, "{}: it is a named pipe", unreadable());
        match File::open(&path).and_then(|file| file.take(LARGEST + 1).read_to_end(&mut bytes)) {
            Err(error)
                if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) =>
            {
                return Ok(None);
            }
            // A home directory may be another user's, as it is under `su`.
            Err(error)
                if error.kind() == ErrorKind::PermissionDenied && path.metadata().is_err() =>
            {
                return Ok(None);
            }
            read => read.with_context(unreadable)?,
        };
        ensure!(bytes.len() as u64 <= LARGEST, "{}: it is larger than 1 MiB", unreadable());
        let text =
            hone_base::text::decode(&bytes).map_err(|it| anyhow!("{}: {it}", unreadable()))?;
        let mut file = Self { path, text: text.clone(), ..Self::default() };
        file.parse(&text, directory, environment)
            .map_err(|fault| anyhow!(file.describe(&fault)))?;
        Ok(Some(file))
    }

    pub fn get(&self, key: &str) -> Option<&str> {
        Some(&self.values.iter().find(|it| it.key == key)?.value)
    }

    /// Where a setting stands, as `FILE:LINE`.
    pub fn place_of(&self, key: &str) -> Option<String> {
        let offset = self.values.iter().find(|it| it.key == key)?.offset;
        Some(format!("{}:{}", self.path.display(), line_at(&self.text, offset)))
    }

    fn describe(&self, Fault { offset, message }: &Fault) -> String {
        let number = line_at(&self.text, *offset);
        let line = self.text.lines().nth(number - 1).unwrap_or_default();
        let line = line.trim().replace(char::is_control, " ");
        // A header may be a secret, and errors end up in logs.
        let is_shown = !self.text.contains("headers") && line.len() <= LONGEST_EXCERPT;
        let excerpt = if is_shown { format!("\n{number:>4} | {line}") } else { String::new() };
        format!("{}:{number}: {message}{excerpt}", self.path.display())
    }

    fn parse(&mut self, text: &str, directory: &Path, environment: &Environment) -> Checked<()> {
        let table = DeTable::parse(text).map_err(|error| Fault {
            offset: error.span().map_or(0, |span| span.start),
            message: format!("this is not TOML: {}", error.message().trim()),
        })?;
        self.read(&Entry::root(&DeValue::Table(table.into_inner())), directory, environment)
    }

    fn read(
        &mut self,
        table: &Entry<'_>,
        directory: &Path,
        environment: &Environment,
    ) -> Checked<()> {
        for entry in table.entries()? {
            match entry.key.as_str() {
                "cache" | "lto" | "remote" | "test" => self.read(&entry, directory, environment)?,
                "cache.generators" => {
                    let each = entry.items()?.into_iter().map(|it| generator(&it, directory));
                    self.generators = each.collect::<Checked<_>>()?;
                }
                "pkg" => {
                    self.packages = Some(packages::PackageTable::read(
                        &entry,
                        &self.text,
                        directory,
                        environment,
                    )?)
                }
                "defaults" => self.defaults = presets::defaults(&entry, environment)?,
                "presets" => self.presets = presets::read(&entry, environment)?,
                key => {
                    let known = KEYS.iter().find(|it| it.0 == key);
                    let &(key, kind) = known.ok_or_else(|| unknown(&entry, table))?;
                    let (value, offset) = (kind.read(&entry)?, entry.offset);
                    self.values.push(Setting { key, value, offset });
                }
            }
        }
        Ok(())
    }
}

/// The end of the file counts as its last line.
fn line_at(text: &str, offset: usize) -> usize {
    1 + text.trim_end().bytes().take(offset).filter(|&byte| byte == b'\n').count()
}

/// A key that belongs to another table is as likely as a misspelt one.
fn unknown(entry: &Entry<'_>, table: &Entry<'_>) -> Fault {
    let keys = KEYS.iter().map(|(key, _)| *key).chain(STRUCTURED);
    let parts = |key: &'static str| key.split_once('.').unwrap_or(("", key));
    match keys.clone().find(|key| parts(key).1 == entry.name).map(parts) {
        _ if table.key.is_empty() && presets::KEYS.contains(&entry.name) => {
            entry.unknown_with("; it belongs under [defaults]")
        }
        Some(("", _)) => entry.unknown_with("; it belongs at the top, before any table"),
        Some((other, _)) => entry.unknown_with(&format!("; it belongs under [{other}]")),
        None => {
            let beside = keys.map(parts).filter(|it| it.0 == table.key).map(|it| it.1);
            entry.unknown(&beside.collect::<Vec<_>>())
        }
    }
}

fn generator(item: &Entry<'_>, directory: &Path) -> Checked<ListedProgram> {
    let (mut program, mut variables) = (String::new(), None);
    match item.value {
        DeValue::String(_) => program = item.text()?,
        DeValue::Table(_) => {
            for entry in item.entries()? {
                match entry.name {
                    "program" => program = entry.text()?,
                    "variables" => variables = Some(entry.texts()?),
                    _ => return Err(entry.unknown(&["program", "variables"])),
                }
            }
        }
        _ => return Err(item.must_be("a name, a path, or a table with `program` and `variables`")),
    }
    if program.is_empty() {
        return Err(item.fault("names no program"));
    }
    let program = match program.contains('/') {
        // It may be a program that the build has yet to make.
        true => directory
            .join(&program)
            .canonicalize()
            .or_else(|_| std::path::absolute(directory.join(&program)))
            .map_err(|error| item.fault(format_args!("cannot be found: {error}")))?,
        false => program.into(),
    };
    Ok(ListedProgram { program, variables })
}
