//! CMake's AUTOMOC, AUTOUIC and AUTORCC, and the dates that `rcc` records.
//!
//! CMake keeps notes of what it has generated, and by them and by dates it skips work. The trace of
//! such a run lacks both inputs and outputs. So only a run without those notes can be cached.

use super::Recognized;
use super::other_tools::without_qt_version;
use bstr::ByteSlice;
use hone_base::shell::Word;
use hone_base::{is_installed, path};
use hone_graph::TraceSummary;
use std::fs;

/// If a target has more files for `moc` and `uic`, making them all costs more than a later hit is worth.
const MOST_TO_MAKE_AGAIN: usize = 8;

/// One run of `cmake -E cmake_autogen` or `cmake_autorcc`.
#[derive(Default)]
pub struct Autogen {
    /// What has to go for the run to do all its work. Empty if it is to update its earlier results.
    pub state: Vec<Vec<u8>>,
    /// The run makes any directory that it needs in this one.
    pub directory: Vec<u8>,
    pub lock: Vec<u8>,
    /// The compiler's command for its own macros, and the options of `rcc`.
    pub arguments: Vec<Vec<u8>>,
}

impl Autogen {
    /// `command` starts at `cmake`. The error completes "it is not cached, because …".
    pub fn of(command: &[Word]) -> Result<Self, String> {
        let argument = |index: usize| command.get(index).map_or(&b""[..], |word| &word.text);
        let text = fs::read(path::from_bytes(argument(3))).unwrap_or_default();
        let settings: serde_json::Value =
            serde_json::from_slice(&text).map_err(|_| "hone cannot read its settings for Qt")?;
        let setting = |key: &str| {
            let of_configuration = settings.get(format!("{key}_{}", argument(4).as_bstr()));
            of_configuration.unwrap_or(&settings[key])
        };
        let file = |key| Vec::from(setting(key).as_str().unwrap_or_default());
        let words = ["MOC_PREDEFS_CMD", "OPTIONS"].map(|key| setting(key).as_array());
        let words = words.into_iter().flatten().flatten().filter_map(|word| word.as_str());
        let mut run = Self {
            state: vec![file("SETTINGS_FILE")],
            directory: file("BUILD_DIR"),
            lock: file("LOCK_FILE"),
            arguments: words.map(Vec::from).collect(),
        };
        if argument(2) == b"cmake_autorcc" {
            return Ok(run);
        } else if file("DEP_FILE").is_empty() {
            return Err("CMake runs AUTOMOC in every build, as it does before Qt 5.15".into());
        }
        let parsed = fs::read(path::from_bytes(&file("PARSE_CACHE_FILE"))).unwrap_or_default();
        let is_job = |line: &&[u8]| line.starts_with(b" mmc:") || line.starts_with(b" uic:");
        let was_cleaned = !path::from_bytes(&file("MOC_COMPILATION_FILE")).exists();
        if !was_cleaned && parsed.lines().filter(is_job).count() > MOST_TO_MAKE_AGAIN {
            return Ok(Self { state: Vec::new(), ..run });
        }
        run.state.extend(["PARSE_CACHE_FILE", "MOC_PREDEFS_FILE"].map(file));
        // `moc` reads these where a source includes them.
        let included = fs::read_dir(path::from_bytes(&file("INCLUDE_DIR"))).into_iter().flatten();
        let included = included.flatten().map(|entry| entry.path()).filter(|it| it.is_file());
        run.state.extend(included.map(|it| path::to_bytes(&it).to_vec()));
        run.state.retain(|file| !file.is_empty());
        Ok(run)
    }
}

/// The files whose dates the outputs hold, if `rcc` has run.
pub fn dated_by_rcc(line: &Recognized, summary: &TraceSummary<'_>) -> Option<fn(&[u8]) -> bool> {
    let is_rcc = |file: &&&[u8]| without_qt_version(path::split(file).1) == b"rcc";
    let rcc = summary.executed.iter().rfind(is_rcc)?;
    let is_pinned_by = |name: &str| {
        let date = line.environment.text(name).and_then(|it| it.parse::<u32>().ok());
        date.is_some_and(|it| it > 0)
            && !line.words.iter().any(|word| word.contains_str(name))
            && fs::read(path::from_bytes(rcc)).is_ok_and(|program| program.contains_str(name))
    };
    let mut lists = summary.opened.iter().filter(|file| file.ends_with(b".qrc"));
    if ["SOURCE_DATE_EPOCH", "QT_RCC_SOURCE_DATE_OVERRIDE"].into_iter().any(is_pinned_by) {
        None
    } else if lists.any(|list| may_hold_a_list(list)) {
        Some(may_be_resource)
    } else {
        Some(|file| may_be_resource(file) && !file.ends_with(b".qrc"))
    }
}

fn may_be_resource(file: &[u8]) -> bool {
    let name = path::split(file).1;
    let is_settings = name.starts_with(b"AutoRcc_") && name.ends_with(b"_Info.json");
    // Icons and fonts may come from the system, but its locales and Qt's own settings do not.
    let is_systems = file.starts_with(b"/etc/")
        || (is_installed(file)
            && ["/locale", "/gconv/", "/qtchooser/", "/ld-"]
                .iter()
                .any(|it| file.contains_str(it)));
    !is_settings && !is_systems
}

/// Whether a `.qrc` file names a directory or such a file, so that one may itself be a resource.
fn may_hold_a_list(list: &[u8]) -> bool {
    let text = fs::read(path::from_bytes(list)).unwrap_or_default();
    let names = text.rsplit_str("</file>").skip(1).filter_map(|it| it.rsplit_str(">").next());
    names.map(<[u8]>::trim_ascii).any(|name| {
        let file = path::from_bytes(list).with_file_name("").join(path::from_bytes(name));
        name.ends_with(b".qrc") || !file.is_file()
    })
}
