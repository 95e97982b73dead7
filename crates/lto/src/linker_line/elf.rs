//! The arguments of `ld.lld`, and of GNU ld with LLVM's plugin.

use super::parsed::{Arguments, Linker, LinkerLine, Named, NamedInput, Position, not_understood};
use crate::code_options::parse_level;
use crate::consulted::Consulted;
use crate::declined::{Declined, Staged, decline};
use crate::input_script;
use bstr::ByteSlice;
use hone_base::path;
use hone_cc::word_list::{is_one_of, starts_with_any};

/// These mean the same to the thin link and to the native link. `--no-` may come before each.
const FLAGS: &str = "E export-dynamic s S strip-all strip-debug x X discard-all discard-locals discard-none q emit-relocs \
    Bsymbolic Bsymbolic-functions Bsymbolic-non-weak Bsymbolic-non-weak-functions Bno-symbolic allow-multiple-definition \
    allow-shlib-undefined undefined-version apply-dynamic-relocs build-id check-sections color-diagnostics demangle \
    enable-new-dtags disable-new-dtags eh-frame-hdr gc-sections gdb-index debug-names gnu-unique relax rosegment nostdlib \
    warn-common warn-once warn-mismatch warn-execstack warn-rwx-segments warn-shared-textrel warn-unresolved-symbols \
    error-unresolved-symbols warn-symbol-ordering EL fix-cortex-a53-843419 execute-only mmap-output-file keep-memory \
    sort-common add-needed copy-dt-needed-entries call-graph-profile-sort \
    nmagic omagic warn-ifunc-textrel fortran-common relax-gp optimize-bb-jumps reduce-memory-overheads";

/// Options with a value that both links get.
const VALUED: &str = "m z O e entry u undefined undefined-glob h soname R rpath rpath-link dynamic-linker hash-style icf init fini \
    wrap defsym export-dynamic-symbol unresolved-symbols pack-dyn-relocs compress-debug-sections image-base Ttext Tdata Tbss \
    section-start sort-section orphan-handling error-limit threads package-metadata keep-unique F filter f auxiliary \
    shuffle-sections Ttext-segment";

/// Options for both links whose value is a file that the linker reads.
const READ_FILES: &str = "version-script dynamic-list export-dynamic-symbol-list symbol-ordering-file retain-symbols-file \
    call-graph-ordering-file";

/// Reports about the output, which only the native link can make.
const REPORTS: &str = "M print-map cref print-gc-sections print-icf-sections print-memory-usage";

/// Options with a value that ask for reports.
const VALUED_REPORTS: &str = "Map print-symbol-order why-live";

/// These matter only to the thin link.
const THIN_LINK_FLAGS: &str =
    "lto-whole-program-visibility lto-validate-all-vtables-have-type-infos disable-verify";

/// Each is another way to write a `-plugin-opt`.
const LTO_OPTIONS: [(&str, &str); 4] = [
    ("plugin-opt", ""),
    ("lto-O", "O"),
    ("lto-sample-profile", "sample-profile="),
    ("lto-cs-profile-file", "cs-profile-path="),
];

/// These say how lld's own backends are run and cached.
const SUPERSEDED: &str = "thinlto-cache-dir thinlto-cache-policy thinlto-jobs";

struct Parser<'a> {
    line: &'a mut LinkerLine,
    consulted: &'a Consulted,
    saved: Vec<Position>,
    is_shared: bool,
    is_pie: bool,
    plugins: usize,
}

pub fn parse(line: &mut LinkerLine, arguments: Arguments, consulted: &Consulted) -> Staged<()> {
    let mut parser =
        Parser { line, consulted, saved: Vec::new(), is_shared: false, is_pie: false, plugins: 0 };
    let mut rest = arguments.into_iter();
    while let Some(argument) = rest.next() {
        match argument.strip_prefix(b"--").or_else(|| argument.strip_prefix(b"-")) {
            None => parser.input(Named::File(argument)),
            Some(flag) if parser.positional_flag(flag) || parser.plain_flag(flag, &argument) => {}
            Some(option) => parser.valued_option(option, &argument, &mut rest)?,
        }
    }
    parser.line.is_position_independent = parser.is_shared || parser.is_pie;
    match (parser.line.linker, parser.plugins) {
        (Linker::Gnu, 0) => Err(Declined::Toolchain(
            "GNU ld is not given LLVM's plugin; link with -flto=thin or -fuse-ld=lld".into(),
        )),
        (Linker::Gnu, 2..) => decline("it gives GNU ld more than one plugin"),
        _ => Ok(()),
    }
}

impl Parser<'_> {
    fn input(&mut self, named: Named) {
        let position = self.line.last_position;
        self.line.inputs.push(NamedInput { named, position, arguments: Vec::new() });
    }

    fn positional_flag(&mut self, flag: &[u8]) -> bool {
        let position = &mut self.line.last_position;
        match flag {
            b"as-needed" | b"no-as-needed" => position.as_needed = flag[0] != b'n',
            b"whole-archive" | b"no-whole-archive" => position.whole_archive = flag[0] != b'n',
            b"start-lib" | b"end-lib" if self.line.linker == Linker::Lld => {
                position.lazy = flag[0] == b's'
            }
            b"Bstatic" | b"static" | b"dn" | b"non_shared" => position.static_only = true,
            b"Bdynamic" | b"dy" | b"call_shared" => position.static_only = false,
            b"push-state" => self.saved.push(*position),
            b"pop-state" if let Some(earlier) = self.saved.pop() => {
                *position = Position { lazy: position.lazy, group: position.group, ..earlier }
            }
            b"start-group" | b"(" if position.group.is_none() => {
                position.group = Some(self.line.inputs.len())
            }
            b"end-group" | b")" if position.group.is_some() => position.group = None,
            _ => return false,
        }
        true
    }

    fn plain_flag(&mut self, flag: &[u8], argument: &[u8]) -> bool {
        let positive = flag.strip_prefix(b"no-").unwrap_or(flag);
        let mut list = &mut self.line.options;
        match flag {
            b"shared" | b"Bshareable" => self.is_shared = true,
            b"pie" | b"pic-executable" | b"no-pie" => self.is_pie = flag == positive,
            b"fatal-warnings" | b"no-fatal-warnings" => {
                self.line.code.warnings_are_errors = flag == positive
            }
            b"no-undefined" | b"no-dynamic-linker" => {}
            b"lto-pgo-warn-mismatch" | b"no-lto-pgo-warn-mismatch" => {
                self.line.code.tolerates_stale_profile = flag != positive;
                list = &mut self.line.lto_options;
            }
            b"lto-cs-profile-generate" => {
                self.line.code.instruments = true;
                list = &mut self.line.lto_options;
            }
            _ if flag.split_once_str("=").is_some_and(|(name, _)| {
                is_one_of(name, "build-id color-diagnostics call-graph-profile-sort sort-common")
            }) => {}
            _ if is_one_of(positive, FLAGS) => {}
            _ if is_one_of(positive, REPORTS) => list = &mut self.line.reports,
            _ if is_one_of(positive, THIN_LINK_FLAGS) => list = &mut self.line.lto_options,
            _ => return false,
        }
        list.push(argument.to_vec());
        true
    }

    fn valued_option(
        &mut self,
        option: &[u8],
        argument: &[u8],
        rest: &mut impl Iterator<Item = Vec<u8>>,
    ) -> Staged<()> {
        let (name, joined) = match option.split_once_str("=") {
            _ if let Some(level) = option.strip_prefix(b"lto-O") => (&b"lto-O"[..], Some(level)),
            _ if let Some(level) = option.strip_prefix(b"lto-CGO") => {
                (&b"lto-CGO"[..], Some(level))
            }
            Some((name, value)) if name.len() > 1 && takes_value(name) => (name, Some(value)),
            _ if takes_value(option) => (option, None),
            // With one dash lld first tries its long options, so only some letters are safe to split off.
            _ if argument.get(1) != Some(&b'-') && is_joined_letter(option) => {
                (&option[..1], Some(&option[1..]))
            }
            _ => return not_understood(argument),
        };
        let Some(value) = joined.map(<[u8]>::to_vec).or_else(|| rest.next()) else {
            return not_understood(argument);
        };
        let spelled =
            [argument.to_vec()].into_iter().chain(joined.is_none().then(|| value.clone()));
        match name {
            b"l" | b"library" => self.input(Named::Library(value)),
            b"o" | b"output" => self.line.output = value,
            b"dependency-file" => self.line.dependency_file = Some(path::from_bytes(&value).into()),
            _ if is_one_of(name, VALUED_REPORTS) => self.line.reports.extend(spelled),
            _ if is_one_of(name, SUPERSEDED) => {}
            _ if self.lto_option(name, &value)? => self.line.lto_options.extend(spelled),
            _ => {
                self.shared_option(name, value)?;
                self.line.options.extend(spelled);
            }
        }
        Ok(())
    }

    /// Records the option if it concerns LTO, and returns whether it does.
    fn lto_option(&mut self, name: &[u8], value: &[u8]) -> Staged<bool> {
        let (code, text) =
            (&mut self.line.code, || value.to_str().or_else(|_| not_understood(value)));
        match name {
            b"mllvm" => code.llvm_option(text()?)?,
            b"lto-CGO" => code.code_level = Some(parse_level(text()?)?),
            b"plugin" => self.plugins += 1,
            b"lto-known-safe-vtables" => {}
            _ => match LTO_OPTIONS.iter().find(|(known, _)| known.as_bytes() == name) {
                Some((_, start)) => code.plugin_option(&[start, text()?].concat())?,
                None => return Ok(false),
            },
        }
        Ok(true)
    }

    fn shared_option(&mut self, name: &[u8], value: Vec<u8>) -> Staged<()> {
        let (line, file) = (&mut *self.line, path::from_bytes(&value).to_owned());
        match name {
            b"L" | b"library-path" => line.search_path.push(value),
            b"sysroot" => line.sysroots.push(value),
            b"wrap" => line.wrapped.push(value),
            b"exclude-libs" => {
                let names = value.split(|byte| b",:".contains(byte));
                line.excluded_libraries.extend(names.map(<[u8]>::to_vec));
            }
            b"T" | b"script" if input_script::names_files(&self.consulted.map(&file)?) => {
                return decline(format!("the script {} names files", file.display()));
            }
            b"T" | b"script" => line.read_files.push(file),
            _ if is_one_of(name, READ_FILES) => line.read_files.push(file),
            _ => {}
        }
        Ok(())
    }
}

fn takes_value(name: &[u8]) -> bool {
    const OWN: &str = "l library L library-path o output sysroot dependency-file exclude-libs T script \
        plugin plugin-opt mllvm lto-sample-profile lto-cs-profile-file lto-known-safe-vtables";
    [OWN, VALUED, READ_FILES, VALUED_REPORTS, SUPERSEDED].iter().any(|names| is_one_of(name, names))
}

fn is_joined_letter(option: &[u8]) -> bool {
    match option {
        [b'l', ..] => !starts_with_any(option, "lto- lto= load-pass-plugin"),
        [b'u', ..] => !starts_with_any(option, "undefined unique unresolved- use-"),
        [b'T', ..] => !option.contains(&b'=') && option.contains(&b'.'),
        [b'O', level] => level.is_ascii_digit(),
        [b'h', ..] => !starts_with_any(option, "hash- help"),
        _ => matches!(option, [b'L' | b'R' | b'z', ..]),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(line: &str) -> Staged<LinkerLine> {
        crate::linker_line::parse(
            Linker::Lld,
            line.split(' ').map(Into::into).collect(),
            &Consulted::default(),
        )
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
            .map(|NamedInput { position: at, .. }| (at.as_needed, at.static_only, at.whole_archive))
            .collect();
        assert_eq!(states, [(true, true, true), (true, false, false)]);
        assert!(matches!(&line.inputs[0].named, Named::Library(name) if name == b"x=1"));
        assert_eq!(line.search_path, [b"=/y"]);
    }

    #[test]
    fn what_is_not_understood_is_named() {
        for (line, culprit) in [
            ("a.o -r", "-r"),
            ("-T x.ld", "x.ld"),
            ("-lto-emit-asm", "-lto-emit-asm"),
            ("-mllvm -stats", "-stats"),
            ("-z", "-z"),
        ] {
            assert!(
                matches!(parse(line), Err(Declined::Link(reason)) if reason.contains(culprit)),
                "{line}"
            );
        }
    }
}
