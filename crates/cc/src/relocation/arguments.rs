//! The arguments of a compile that are known not to compute anything from a source's path.
//!
//! Sanitizers, coverage, profiles, LTO, modules and plugins all do, often as a hash or compressed.
//! So flags are accepted by a list, and an unknown one costs only a miss in another checkout.

use crate::invocation::is_source;
use crate::portable::prefix_map;
use crate::word_list::{ends_with_any, is_one_of, starts_with_any};
use bstr::ByteSlice;

/// Each is joined to a path, or followed by one.
const BEFORE_PATH: &str = "-isystem -iquote -idirafter -imacros -isysroot --sysroot= -I";
const BEFORE_OUTPUT: &str = "-o -MF -MT -MQ";
const BEFORE_WORD: &str = "-target --param -arch";
const LANGUAGES: &str = "c c++ assembler assembler-with-cpp";
const WHOLE: &str = "-w -ansi -pipe -pthread -pedantic -pedantic-errors -nostdinc -nostdinc++ \
    -Qunused-arguments -g -g0 -g1 -g2 -ggdb -ggdb0 -ggdb1 -ggdb2 -gdwarf -gdwarf-2 -gdwarf-3 \
    -gdwarf-4 -gdwarf-5 -gline-tables-only -gcolumn-info -gstrict-dwarf -Wa,--noexecstack \
    -fPIC -fpic -fPIE -fpie -fcommon -fexceptions -frtti -fplt -fwrapv -ftrapv -fpermissive \
    -ffreestanding -fhosted -fblocks -fchar8_t -fcoroutines -fconcepts -fident";
const STARTS: &str = "-O -std= -stdlib= --std= --target= --param= -gno- -fno- -fvisibility \
    -fdiagnostics- -fcolor-diagnostics -fansi-escape-codes -fmessage-length= -fmax-errors= \
    -ferror-limit= -ftemplate- -fconstexpr- -fmacro-backtrace-limit= -fbracket-depth= \
    -ffunction-sections -fdata-sections -fomit-frame-pointer -fstrict- -fstack-protector \
    -fstack-clash-protection -fcf-protection -fasynchronous-unwind-tables -funwind-tables \
    -fnon-call-exceptions -ffast-math -ffinite-math-only -ffp- -ffloat-store -fexcess-precision= \
    -frounding-math -fsignaling-nans -funsafe-math-optimizations -fassociative-math \
    -freciprocal-math -fmath-errno -ftrapping-math -fcx- -funroll- -ftree- -fvectorize \
    -fslp-vectorize -fvect-cost-model -finline -falign- -fsigned- -funsigned- -fshort- \
    -fsized-deallocation -faligned- -fbuiltin -fgnu89-inline -fms-extensions -fmerge- \
    -fsemantic-interposition -ftls-model= -ftrivial-auto-var-init= -fzero-call-used-regs= \
    -fthreadsafe-statics -fdelete-null-pointer-checks -foptimize-sibling-calls -fgcse -fipa- \
    -fprefetch-loop-arrays -fopenmp-simd -fwrapv- -fdollars-in-identifiers -flax-vector-conversions \
    -fdebug-compilation-dir=. -ffile-compilation-dir=.";

pub enum Argument<'a> {
    /// A source, a header, or a directory of them.
    Path {
        flag: &'a [u8],
        file: &'a [u8],
    },
    /// It asks for the object or the depfile.
    Output,
    Define(&'a [u8]),
    PrefixMap {
        flag: &'static str,
        old: &'a [u8],
    },
    Other(&'a [u8]),
}

/// An argument, with the one or two words that give it.
pub type Classified<'a> = (Argument<'a>, &'a [Vec<u8>]);

/// `None` if any is unknown.
pub fn classify(mut words: &[Vec<u8>]) -> Option<Vec<Classified<'_>>> {
    let mut classified = Vec::new();
    while let Some(word) = words.first().map(Vec::as_slice) {
        let next = words.get(1).map(Vec::as_slice);
        // The flag of a list that `word` starts with, its value, and how many words those are.
        let with_value = |flags: &'static str| {
            let flag = flags.split_whitespace().find(|it| word.starts_with_str(it))?.as_bytes();
            match &word[flag.len()..] {
                [] => Some((flag, next?, 2)),
                value => Some((flag, value, 1)),
            }
        };
        let (argument, len) = if let Some((flag, old, _)) = prefix_map(word) {
            (Argument::PrefixMap { flag, old }, 1)
        } else if let Some((flag, file, len)) = with_value(BEFORE_PATH) {
            (Argument::Path { flag, file }, len)
        } else if word == b"-include" {
            (Argument::Path { flag: word, file: next? }, 2)
        } else if is_source(word) {
            (Argument::Path { flag: b"", file: word }, 1)
        } else if is_one_of(word, BEFORE_OUTPUT) {
            (Argument::Output, next.map(|_| 2)?)
        } else if is_one_of(word, "-c -MD -MMD -MP") {
            (Argument::Output, 1)
        } else if let Some((_, text, len)) = with_value("-D -U -Wp,-D -Wp,-U") {
            (Argument::Define(text), len)
        } else if let Some((_, language, len)) = with_value("-x") {
            (is_one_of(language, LANGUAGES).then_some(Argument::Other(language))?, len)
        } else if is_one_of(word, BEFORE_WORD) {
            (Argument::Other(next?), 2)
        } else {
            (is_plain_flag(word).then_some(Argument::Other(word))?, 1)
        };
        let has_other_language = matches!(argument, Argument::Path { flag: [], file }
            if ends_with_any(file, ".cu .hip .cppm .ixx .f .f90"));
        (!has_other_language).then_some(())?;
        classified.push((argument, &words[..len]));
        words = &words[len..];
    }
    Some(classified)
}

fn is_plain_flag(word: &[u8]) -> bool {
    match word {
        _ if is_one_of(word, WHOLE) => true,
        [b'-', b'W', b'a' | b'p' | b'l', b',', ..] => false,
        [b'-', b'W', ..] => true,
        [b'-', b'm', ..] => !starts_with_any(word, "-mllvm -module"),
        _ => starts_with_any(word, STARTS),
    }
}
