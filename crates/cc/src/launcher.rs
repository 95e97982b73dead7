//! Programs that go before a compiler. They always run, so they keep their effect and their hits.
//!
//! hone's store can stand in front of a ccache that changes nothing but the time of a compile.
//! Any other launcher leaves the command opaque.

use crate::invocation::is_launcher;
use crate::word_list::is_one_of;
use crate::{Invocation, search};
use bstr::ByteSlice;
use hone_base::shell::{self, is_assignment};
use hone_base::{Environment, lock, path};
use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::Mutex;

/// The settings of ccache that bear on no output, and on no file outside its directory.
const HARMLESS: &str = "cache_dir temporary_dir max_size max_files limit_multiple compression \
    compression_level stats umask inode_cache direct_mode namespace disable";

/// A ccache with none but harmless settings.
#[derive(Clone)]
pub struct Ccache {
    directory: PathBuf,
    /// The ways in which a trace may spell `directory`.
    spellings: Vec<Vec<u8>>,
}

impl Ccache {
    /// The ccache that a command runs through, if any. The error completes "it is not cached,
    /// because …".
    pub fn of(
        invocation: &Invocation<'_>,
        environment: &Environment,
    ) -> Result<Option<Self>, String> {
        let (prefix, rest) = invocation.step.words.split_at(invocation.program);
        let named = prefix.iter().filter(|it| is_launcher(&it.text)).map(|it| &it.text[..]);
        let named = named.map(|it| path::from_bytes(it).to_owned());
        let launchers: Vec<_> =
            named.chain(masquerade(&rest[0].text, environment).map(|it| it.0)).collect();
        let Some(first) = launchers.first() else { return Ok(None) };
        if let Some(other) = launchers.iter().find(|it| !it.ends_with("ccache")) {
            let name = other.file_name().unwrap_or_default();
            return Err(format!("it runs through {}", name.display()));
        }
        let mut after = prefix.iter().skip_while(|it| !is_launcher(&it.text));
        if prefix.iter().any(|it| it.text.starts_with(b"CCACHE_"))
            || after.any(|it| is_assignment(&it.text))
        {
            return Err("its command has settings for ccache".into());
        }
        static KNOWN: Mutex<BTreeMap<PathBuf, Result<Ccache, String>>> =
            Mutex::new(BTreeMap::new());
        let mut known = lock(&KNOWN);
        known
            .entry(first.clone())
            .or_insert_with(|| Self::ask(first, environment))
            .clone()
            .map(Some)
    }

    fn ask(program: &Path, environment: &Environment) -> Result<Self, String> {
        let output = Command::new(program).arg("--show-config").stdin(Stdio::null()).output();
        let (text, mut directory) = (output.map(|it| it.stdout).unwrap_or_default(), None);
        for line in text.lines() {
            let Some((origin, value)) = line.split_once_str(" = ") else { continue };
            let name = origin.rsplit_str(" ").next().unwrap_or_default();
            let is_strict = name == b"compiler_check" && is_one_of(value, "mtime content");
            if !origin.starts_with(b"(default)") && !is_one_of(name, HARMLESS) && !is_strict {
                return Err(format!("it is left to ccache, which has `{}` set", name.as_bstr()));
            }
            directory =
                directory.or((name == b"cache_dir").then(|| path::from_bytes(value).to_owned()));
        }
        let directory = directory.and_then(|it| std::path::absolute(it).ok());
        let directory = directory.ok_or("ccache does not tell its settings")?;
        // Otherwise the first compile would be seen to make the directories above it.
        let _ = std::fs::create_dir_all(directory.join("tmp"));
        let (real, here) = (directory.canonicalize().ok(), &environment.directory);
        let relative = real.as_ref().and_then(|it| it.strip_prefix(here).ok());
        let all = [Some(&*directory), real.as_deref(), relative].into_iter().flatten();
        let spellings = all.map(|it| path::tidy(path::to_bytes(it)).into_owned()).collect();
        Ok(Self { directory, spellings })
    }

    /// A hit in ccache's direct mode looks for no header, so its trace would lack facts. Through the
    /// preprocessor it finds the same results.
    pub fn variables(&self) -> [(OsString, OsString); 3] {
        let temporary = self.directory.join("tmp").into();
        [
            ("CCACHE_NODIRECT", "1".into()),
            ("CCACHE_NOINODECACHE", "1".into()),
            ("CCACHE_TEMPDIR", temporary),
        ]
        .map(|(name, value)| (name.into(), value))
    }

    /// Whether a file is ccache's own, and so neither an input nor an output.
    pub fn owns(&self, file: &[u8]) -> bool {
        let inner = self.spellings.iter().find_map(|it| path::within(file, it));
        let top = inner.and_then(|it| it.split_str("/").next());
        file.ends_with(b"/ccache.conf")
            || matches!(inner, Some([]))
            || matches!(top, Some([b'0'..=b'9' | b'a'..=b'f'] | b"tmp" | b"lock" | b"CACHEDIR.TAG"))
    }
}

/// The quoted words of a command up to its compiler, without launchers.
pub fn direct_start(invocation: &Invocation<'_>, environment: &Environment) -> Vec<Vec<u8>> {
    let (prefix, rest) = invocation.step.words.split_at(invocation.program);
    let spell = |word: &[u8]| match word.split_once_str("=").filter(|_| is_assignment(word)) {
        Some((name, value)) => [name, b"=", &shell::quote_bytes(value)].concat(),
        None => shell::quote_bytes(word),
    };
    let compiler = masquerade(&rest[0].text, environment)
        .map_or_else(|| spell(&rest[0].text), |it| shell::quote(it.1));
    let kept = prefix.iter().filter(|it| !is_launcher(&it.text));
    kept.map(|it| spell(&it.text)).chain([compiler]).collect()
}

/// The line for a machine that may have no ccache.
pub fn without_launchers(line: &[u8], environment: &Environment) -> Vec<u8> {
    let steps = shell::split(line).unwrap_or_default();
    let edits = steps.iter().filter_map(Invocation::of).map(|invocation| {
        let words = &invocation.step.words;
        (
            words[0].start..words[invocation.program].end,
            direct_start(&invocation, environment).join(&b' '),
        )
    });
    shell::edit(line, edits)
}

/// For a compiler's name that is a link to a launcher: that launcher, and the compiler that it runs.
fn masquerade(program: &[u8], environment: &Environment) -> Option<(PathBuf, PathBuf)> {
    search::resolve_masquerade(path::from_bytes(program).as_os_str(), environment)
}
