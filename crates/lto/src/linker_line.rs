//! The arguments of `ld.lld`, sorted by what staging must do with them. Any that is not listed
//! here is not understood.

use crate::declined::{Staged, decline, map};
use bstr::ByteSlice;
use hone_graph::path;
use std::path::PathBuf;

/// These mean the same to the thin link and to the native link. `--no-` may come before each.
const FLAGS: &str = "E export-dynamic s S strip-all strip-debug x X discard-all discard-locals discard-none q emit-relocs \
    Bsymbolic Bsymbolic-functions Bsymbolic-non-weak Bsymbolic-non-weak-functions Bno-symbolic allow-multiple-definition \
    allow-shlib-undefined undefined-version apply-dynamic-relocs build-id check-sections color-diagnostics demangle \
    enable-new-dtags disable-new-dtags eh-frame-hdr gc-sections gdb-index debug-names gnu-unique relax rosegment nostdlib \
    warn-common warn-once warn-mismatch warn-execstack warn-rwx-segments warn-shared-textrel warn-unresolved-symbols \
    error-unresolved-symbols warn-symbol-ordering EL fix-cortex-a53-843419 execute-only mmap-output-file keep-memory \
    sort-common add-needed copy-dt-needed-entries lto-whole-program-visibility call-graph-profile-sort";

/// The same, for those that take a value.
const VALUED: &str = "m z O e entry u undefined undefined-glob h soname R rpath rpath-link dynamic-linker hash-style icf init fini \
    wrap defsym export-dynamic-symbol unresolved-symbols pack-dyn-relocs compress-debug-sections image-base Ttext Tdata Tbss \
    section-start sort-section orphan-handling error-limit threads package-metadata keep-unique F filter f auxiliary \
    lto-known-safe-vtables";

/// The same, for those whose value is a file that the linker reads.
const READ_FILES: &str = "version-script dynamic-list export-dynamic-symbol-list symbol-ordering-file retain-symbols-file";

/// Reports about the output, which only the native link can make.
const REPORTS: &str = "M print-map cref print-gc-sections print-icf-sections print-memory-usage";

/// These say how lld's own backends are run and cached.
const SUPERSEDED: &str = "thinlto-cache-dir thinlto-cache-policy thinlto-jobs";

/// The state that applies to each input that follows it.
#[derive(Clone, Copy, Default)]
pub struct Position {
    pub as_needed: bool,
    pub static_only: bool,
    pub whole_archive: bool,
    /// Between `--start-lib` and `--end-lib`.
    pub lazy: bool,
}

pub enum Named {
    File(Vec<u8>),
    /// What follows `-l`.
    Library(Vec<u8>),
}

#[derive(Default)]
pub struct LinkerLine {
    /// For both links.
    pub options: Vec<Vec<u8>>,
    pub reports: Vec<Vec<u8>>,
    /// For the thin link, which also compiles any regular LTO modules.
    pub lto_options: Vec<Vec<u8>>,
    pub inputs: Vec<(Named, Position)>,
    pub last_position: Position,
    pub output: Vec<u8>,
    pub search_path: Vec<Vec<u8>>,
    pub sysroot: Vec<u8>,
    pub read_files: Vec<PathBuf>,
    pub dependency_file: Option<PathBuf>,
    pub wrapped: Vec<Vec<u8>>,
    excluded_libraries: Vec<Vec<u8>>,
    shared: bool,
    pie: bool,
    pub code: CodeOptions,
}

/// What the backends have to be told.
#[derive(Clone, Default)]
pub struct CodeOptions {
    pub level: u8,
    /// As `clang -cc1` spells them.
    pub flags: Vec<String>,
    pub warnings_are_errors: bool,
}

impl LinkerLine {
    pub fn parse(arguments: Vec<Vec<u8>>) -> Staged<Self> {
        if arguments.iter().any(Vec::is_empty) {
            return decline("one of its arguments is empty");
        }
        let mut line = Self {
            output: b"a.out".to_vec(),
            code: CodeOptions { level: 2, ..CodeOptions::default() },
            ..Self::default()
        };
        let (mut rest, mut saved) = (arguments.into_iter(), Vec::new());
        while let Some(argument) = rest.next() {
            match argument.strip_prefix(b"--").or_else(|| argument.strip_prefix(b"-")) {
                None => line.inputs.push((Named::File(argument), line.last_position)),
                Some(flag) if line.positional_flag(flag, &mut saved) => {}
                Some(flag) if line.plain_flag(flag, &argument) => {}
                Some(option) => line.valued_option(option, &argument, &mut rest)?,
            }
        }
        Ok(line)
    }

    pub fn is_position_independent(&self) -> bool {
        self.shared || self.pie
    }

    /// Whether `--exclude-libs` hides the symbols of the archive with this file name.
    pub fn excludes(&self, archive: &[u8]) -> bool {
        self.excluded_libraries.iter().any(|name| name == b"ALL" || name == archive)
    }

    fn positional_flag(&mut self, flag: &[u8], saved: &mut Vec<Position>) -> bool {
        let position = &mut self.last_position;
        match flag {
            b"as-needed" | b"no-as-needed" => position.as_needed = flag[0] != b'n',
            b"whole-archive" | b"no-whole-archive" => position.whole_archive = flag[0] != b'n',
            b"start-lib" | b"end-lib" => position.lazy = flag[0] == b's',
            b"Bstatic" | b"static" | b"dn" | b"non_shared" => position.static_only = true,
            b"Bdynamic" | b"dy" | b"call_shared" => position.static_only = false,
            b"push-state" => saved.push(*position),
            b"pop-state" if let Some(earlier) = saved.pop() => {
                *position = Position { lazy: position.lazy, ..earlier }
            }
            // lld searches all archives at all times.
            b"start-group" | b"end-group" | b"(" | b")" => {}
            _ => return false,
        }
        true
    }

    fn plain_flag(&mut self, flag: &[u8], argument: &[u8]) -> bool {
        let positive = flag.strip_prefix(b"no-").unwrap_or(flag);
        match flag {
            b"shared" | b"Bshareable" => self.shared = true,
            b"pie" | b"pic-executable" | b"no-pie" => self.pie = flag == positive,
            b"fatal-warnings" | b"no-fatal-warnings" => {
                self.code.warnings_are_errors = flag == positive
            }
            b"no-undefined" | b"no-dynamic-linker" => {}
            _ if flag.split_once_str("=").is_some_and(|(name, _)| {
                is_among("build-id color-diagnostics call-graph-profile-sort", name)
            }) => {}
            _ if is_among(FLAGS, positive) => {}
            _ if is_among(REPORTS, positive) => {
                self.reports.push(argument.to_vec());
                return true;
            }
            _ => return false,
        }
        self.options.push(argument.to_vec());
        true
    }

    fn valued_option(
        &mut self,
        option: &[u8],
        argument: &[u8],
        rest: &mut impl Iterator<Item = Vec<u8>>,
    ) -> Staged<()> {
        let not_understood = || {
            decline(format!("hone does not understand the linker option {}", argument.as_bstr()))
        };
        let (name, joined) = match option.split_once_str("=") {
            _ if let Some(level) = option.strip_prefix(b"lto-O") => (&b"lto-O"[..], Some(level)),
            Some((name, value)) if name.len() > 1 && takes_value(name) => (name, Some(value)),
            _ if takes_value(option) => (option, None),
            // With one dash lld first tries its long options, so only some letters are safe to split off.
            _ if argument[1] != b'-' && is_joined_letter(option) => {
                (&option[..1], Some(&option[1..]))
            }
            _ => return not_understood(),
        };
        let Some(value) = joined.map(<[u8]>::to_vec).or_else(|| rest.next()) else {
            return not_understood();
        };
        let spelled = if joined.is_some() {
            vec![argument.to_vec()]
        } else {
            vec![argument.to_vec(), value.clone()]
        };
        let file = || path::from_bytes(&value).to_owned();
        match name {
            b"l" | b"library" => self.inputs.push((Named::Library(value), self.last_position)),
            b"o" | b"output" => self.output = value,
            b"dependency-file" => self.dependency_file = Some(file()),
            b"Map" => self.reports.extend(spelled),
            b"lto-O" | b"plugin-opt" | b"mllvm" => {
                let option = if name == b"lto-O" { [b"O", &value[..]].concat() } else { value };
                if !self.code.absorb(&option.to_str_lossy()) {
                    return decline(format!(
                        "hone cannot pass the LTO option {} to its backends",
                        option.as_bstr()
                    ));
                }
                self.lto_options.extend(spelled);
            }
            _ if is_among(SUPERSEDED, name) => {}
            _ => {
                match name {
                    b"L" | b"library-path" => self.search_path.push(value),
                    b"sysroot" => self.sysroot = value,
                    b"wrap" => self.wrapped.push(value),
                    b"exclude-libs" => self
                        .excluded_libraries
                        .extend(value.split(|byte| b",:".contains(byte)).map(<[u8]>::to_vec)),
                    _ if is_among(READ_FILES, name) => self.read_files.push(file()),
                    _ => {}
                }
                self.options.extend(spelled);
            }
        }
        Ok(())
    }
}

impl CodeOptions {
    /// Takes in a `-plugin-opt` or `-mllvm` value, and returns whether it is understood.
    fn absorb(&mut self, option: &str) -> bool {
        match option.split_once('=').unwrap_or((option, "")) {
            (level @ ("O0" | "O1" | "O2" | "O3"), "") => self.level = level.as_bytes()[1] - b'0',
            ("mcpu", cpu) => self.flags.extend(["-target-cpu".into(), cpu.into()]),
            ("-debugger-tune", debugger) => self.flags.push(format!("-debugger-tuning={debugger}")),
            ("-generate-arange-section", "") => self.flags.extend(["-mllvm".into(), option.into()]),
            ("-enable-tlsdesc", "") => self.flags.push(option.into()),
            ("cs-profile-path", profile) => return is_spent_before_linking(profile),
            // lld gives each function and datum a section in any case.
            ("thinlto" | "jobs" | "-function-sections" | "-data-sections", _) => {}
            // These steer only the thin link's choice of imports.
            ("-import-instr-limit" | "-import-hot-multiplier" | "-import-cold-multiplier", _) => {}
            _ => return false,
        }
        true
    }
}

/// Clang names any profile on the link, but backends use only context-sensitive counts.
fn is_spent_before_linking(profile: &str) -> bool {
    const CONTEXT_SENSITIVE: u64 = 1 << 57;
    let version = |bytes: &[u8]| {
        Some(u64::from_le_bytes(*bytes.strip_prefix(b"\xfflprofi\x81")?.first_chunk()?))
    };
    map(profile.as_ref())
        .ok()
        .and_then(|bytes| version(&bytes))
        .is_some_and(|version| version & CONTEXT_SENSITIVE == 0)
}

fn takes_value(name: &[u8]) -> bool {
    const OWN: &str = "l library L library-path o output sysroot dependency-file exclude-libs Map plugin-opt mllvm";
    [OWN, VALUED, READ_FILES, SUPERSEDED].iter().any(|names| is_among(names, name))
}

fn is_joined_letter(option: &[u8]) -> bool {
    match option {
        [b'l', ..] => {
            !["lto-", "lto=", "load-pass-plugin"].iter().any(|long| option.starts_with_str(long))
        }
        [b'u', ..] => !["undefined", "unique", "unresolved-", "use-"]
            .iter()
            .any(|long| option.starts_with_str(long)),
        [b'O', level] => level.is_ascii_digit(),
        [b'h', ..] => !["hash-", "help"].iter().any(|long| option.starts_with_str(long)),
        _ => matches!(option, [b'L' | b'R' | b'z', ..]),
    }
}

fn is_among(names: &str, name: &[u8]) -> bool {
    names.split_whitespace().any(|listed| listed.as_bytes() == name)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::declined::Declined;

    fn parse(line: &str) -> Staged<LinkerLine> {
        LinkerLine::parse(line.split(' ').map(Into::into).collect())
    }

    #[test]
    fn the_last_lto_level_wins_and_the_linkers_own_level_is_another_thing() {
        assert_eq!(parse("-O1 a.o").unwrap().code.level, 2);
        assert_eq!(parse("-plugin-opt=O1 --lto-O3 -O 1").unwrap().code.level, 3);
    }

    #[test]
    fn each_input_has_the_state_of_its_place() {
        let line = parse("--as-needed --push-state -Bstatic --whole-archive -lx=1 --pop-state -L=/y -soname z b.o").unwrap();
        let states: Vec<_> = line
            .inputs
            .iter()
            .map(|(_, at)| (at.as_needed, at.static_only, at.whole_archive))
            .collect();
        assert_eq!(states, [(true, true, true), (true, false, false)]);
        assert!(matches!(&line.inputs[0].0, Named::Library(name) if name == b"x=1"));
        assert_eq!(line.search_path, [b"=/y"]);
    }

    #[test]
    fn what_is_not_understood_is_named() {
        for (line, culprit) in [
            ("a.o -r", "-r"),
            ("-T x.ld", "-T"),
            ("-lto-emit-asm", "-lto-emit-asm"),
            ("-mllvm -x", "-x"),
            ("-z", "-z"),
        ] {
            assert!(
                matches!(parse(line), Err(Declined::Link(reason)) if reason.contains(culprit)),
                "{line}"
            );
        }
    }
}
