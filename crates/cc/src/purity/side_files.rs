//! The files that tools write beside the outputs that a build declares.

use super::input_scan::values;
use crate::word_list::is_one_of;
use bstr::ByteSlice;
use hone_base::path;

/// The extensions of side files. No source and no program has one of them.
const ENDINGS: &str = "d dwo dwp gcno gcda su ci map pdb opt.yaml opt.bitstream dia debug";
/// Sources may have these extensions too, so they count only with `-save-temps`.
const TEMPORARY_ENDINGS: &str = "i ii s bc";
const BEFORE_OUTPUT: &str = "-Map --Map -map -MF --dependency-file --out-implib \
    -serialize-diagnostics -foptimization-record-file";

pub fn is_side_file(arguments: &[Vec<u8>], outputs: &[Vec<u8>], file: &[u8]) -> bool {
    let saves_temporaries = arguments.iter().any(|it| it.starts_with(b"-save-temps"));
    let is_beside = |output: &Vec<u8>| {
        let stem = match path::split(output).1.rfind(".") {
            Some(dot) => &output[..output.len() - path::split(output).1.len() + dot],
            None => &output[..],
        };
        let endings = [&output[..], stem].map(|it| file.strip_prefix(it)?.strip_prefix(b"."));
        endings.into_iter().flatten().any(|ending| {
            is_one_of(ending, ENDINGS)
                || (saves_temporaries && is_one_of(ending, TEMPORARY_ENDINGS))
                || path::within(ending, b"dSYM").is_some()
        }) || file.strip_prefix(&output[..]).is_some_and(|it| path::within(it, b"_dwo").is_some())
    };
    let parts = arguments.iter().flat_map(|argument| crate::linker_words(argument));
    let words: Vec<_> = parts.filter(|word| word != b"-Xlinker").collect();
    outputs.iter().any(is_beside)
        || values(&words, BEFORE_OUTPUT).any(|it| path::canonical(it) == file)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_a_tool_is_known_to_write_is_a_side_file() {
        let arguments = ["-Wl,-Map=./maps/x", "-include", "h.h"].map(Vec::from);
        let is = |file: &&str| is_side_file(&arguments, &[b"d.x/a.c.o".into()], file.as_bytes());
        assert!(["d.x/a.c.dwo", "d.x/a.c.o.d", "maps/x", "d.x/a.c.o.dSYM/Contents"].iter().all(is));
        assert!(!["d.x/a.c", "d.x/a.c.s", "d.x/b.dwo", "d.d", "h.h", "build.ninja"].iter().any(is));
    }
}
