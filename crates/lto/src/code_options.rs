//! What a linker's LTO options mean to a backend.

use crate::declined::{Staged, decline};
use hone_cc::word_list::{is_one_of, starts_with_any};
use std::path::PathBuf;

/// LLVM's options that only linkers have, and Clang's words for them.
const SWITCHES: [(&str, &str); 9] = [
    ("emulated-tls", "-femulated-tls"),
    ("enable-tlsdesc", "-enable-tlsdesc"),
    ("stack-size-section", "-fstack-size-section"),
    ("split-machine-functions", "-fsplit-machine-functions"),
    ("partition-static-data-sections", "-fpartition-static-data-sections"),
    ("strict-dwarf", "-gstrict-dwarf"),
    ("crel", "--crel"),
    ("implicit-mapsyms", "-mmapsyms=implicit"),
    ("nozero-initialized-in-bss", "-fno-zero-initialized-in-bss"),
];

/// These steer only the thin link's choice of imports.
const FOR_THE_THIN_LINK: &str = "import-declaration import-instr-limit \
    import-instr-evolution-factor import-hot-evolution-factor import-hot-multiplier \
    import-cold-multiplier import-critical-multiplier import-cutoff";

/// Clang adds these to links by itself, and every Clang takes them.
const SURELY_KNOWN: [&str; 2] = ["enable-linkonceodr-outlining", "generate-arange-section"];

/// Clang takes options that start like this, but not as a linker does: they report on the whole
/// link or count its passes, write files of their own, or are overruled by Clang's settings.
const NOT_FOR_CLANG: &str = "lto- thinlto- codegen-data pass-remarks print- stats time-passes \
    info-output opt-bisect debug-counter load enable-loopinterchange";

#[derive(Clone, Default)]
pub struct CodeOptions {
    pub level: u8,
    /// For selecting instructions, if it is set apart from `level`.
    pub code_level: Option<u8>,
    /// As `clang -cc1` spells them.
    pub flags: Vec<String>,
    /// Some of `flags` may be unknown to this Clang.
    pub needs_probe: bool,
    /// For functions and for data.
    pub has_sections: [Option<bool>; 2],
    pub has_address_significance: bool,
    pub warnings_are_errors: bool,
    pub tolerates_stale_profile: bool,
    pub sample_profile: Option<PathBuf>,
    /// Where counts go if `instruments` is set. Otherwise, a profile that may have some.
    pub context_profile: Option<PathBuf>,
    pub instruments: bool,
    pub split_debug_directory: Option<PathBuf>,
}

impl CodeOptions {
    /// Takes in a value of `-plugin-opt`.
    pub fn plugin_option(&mut self, option: &str) -> Staged<()> {
        match option.split_once('=').unwrap_or((option, "")) {
            _ if option.starts_with('-') => return self.llvm_option(option),
            (name, "") if let Some(level) = name.strip_prefix('O') => {
                self.level = parse_level(level)?
            }
            ("mcpu", name @ ("native" | "generic")) => {
                return self.llvm_option(&format!("-mcpu={name}"));
            }
            // The driver has checked any other name that it passes.
            ("mcpu", name) => self.flags.extend(["-target-cpu".into(), name.into()]),
            ("sample-profile", file) => self.sample_profile = Some(file.into()),
            ("cs-profile-path", file) => self.context_profile = Some(file.into()),
            ("cs-profile-generate", "") => self.instruments = true,
            ("dwo_dir", directory) => self.split_debug_directory = Some(directory.into()),
            // The backends need none of these.
            ("thinlto" | "jobs" | "cache-dir" | "cache-policy", _) => {}
            ("whole-program-visibility" | "new-pass-manager" | "disable-verify", "") => {}
            _ => return not_passed(option),
        }
        Ok(())
    }

    /// Takes in a value of `-mllvm`.
    pub fn llvm_option(&mut self, option: &str) -> Staged<()> {
        let plain = option.trim_start_matches('-');
        let (name, value) = plain.split_once('=').unwrap_or((plain, "1"));
        let is_on = matches!(value, "1" | "true" | "True" | "TRUE");
        match name {
            "mcpu" => {
                self.flags.extend(["-target-cpu".into(), value.into()]);
                self.needs_probe = true;
            }
            "debugger-tune" => self.flags.push(format!("-debugger-tuning={value}")),
            "function-sections" => self.has_sections[0] = Some(is_on),
            "data-sections" => self.has_sections[1] = Some(is_on),
            _ if is_one_of(name.as_bytes(), FOR_THE_THIN_LINK) => {}
            _ if starts_with_any(name.as_bytes(), NOT_FOR_CLANG) => return not_passed(option),
            _ if let Some((_, flag)) = SWITCHES.iter().find(|(known, _)| *known == name) => {
                self.flags.retain(|earlier| earlier != flag);
                self.flags.extend(is_on.then(|| flag.to_string()));
                self.needs_probe = true;
            }
            _ => {
                self.flags.extend(["-mllvm".into(), option.into()]);
                self.needs_probe |= !SURELY_KNOWN.contains(&name);
            }
        }
        Ok(())
    }
}

pub fn parse_level(text: &str) -> Staged<u8> {
    match text.parse() {
        Ok(level @ ..=3) => Ok(level),
        _ => not_passed(&format!("O{text}")),
    }
}

fn not_passed<T>(option: &str) -> Staged<T> {
    decline(format!("hone cannot pass the LTO option {option} to its backends"))
}
