//! Which of a tool's arguments are paths that only the tool itself uses. One in a `-D` or a run
//! path is used when the program runs, and must stay as it is.

use super::{Checkout, Link};
use crate::invocation::is_source;
use crate::word_list::is_one_of;
use bstr::ByteSlice;
use hone_base::layout::SOURCE_LINK;
use hone_base::path;

/// Flags that are joined to a path, or followed by one. Each comes before any that is a prefix of it.
const BEFORE_PATH: &str = "-isystem -iquote -idirafter -imacros -include -isysroot --sysroot= --include= \
    --version-script= -version-script= --dynamic-list= --export-dynamic-symbol-list= --script= \
    --dependency-file= --symbol-ordering-file= --retain-symbols-file= -rpath-link= --rpath-link= \
    -Map= --Map= --embed-dir= -specs= --specs= -MF -MT -MQ -I -L -F -B -T";
/// Flags whose next argument may look like a path, but must not be respelled.
const BEFORE_TEXT: &str = "-D -U -R -rpath --rpath -soname --soname -h -install_name -dynamic-linker \
    --dynamic-linker -f --auxiliary --filter --audit --depaudit -mllvm --param";
const PREFIX_MAPS: [&str; 3] = ["-ffile-prefix-map=", "-fdebug-prefix-map=", "-fmacro-prefix-map="];
/// Any other input of a link may be a shared library with no name of its own, which is later
/// loaded by the path that it was linked by.
const STATIC_INPUTS: &str = "o obj lo a lib bc ld lds def res";

/// Goes through one command's arguments in order.
pub struct Speller<'a> {
    checkout: &'a Checkout,
    links: &'a mut Vec<Link>,
    is_link: bool,
    previous: Vec<u8>,
}

impl<'a> Speller<'a> {
    pub fn new(checkout: &'a Checkout, links: &'a mut Vec<Link>, is_link: bool) -> Self {
        Self { checkout, links, is_link, previous: Vec::new() }
    }

    pub fn argument(&mut self, argument: &[u8]) -> Vec<u8> {
        if matches!(argument, b"-Xlinker" | b"-Xclang" | b"-Xpreprocessor" | b"-Xassembler") {
            return argument.to_vec();
        }
        if let [b'-', b'W', b'l' | b'p' | b'a', b',', list @ ..] = argument {
            let parts: Vec<_> = list.split_str(",").map(|part| self.argument(part)).collect();
            return [&argument[..4], &parts.join(&b',')].concat();
        }
        let previous = std::mem::replace(&mut self.previous, argument.to_vec());
        if is_one_of(&previous, BEFORE_TEXT) {
            return argument.to_vec();
        }
        if let Some((flag, old, new)) = prefix_map(argument)
            && let old = self.checkout.spell(old)
            && old.starts_with_str(SOURCE_LINK)
        {
            return [flag.as_bytes(), &old, b"=", new].concat();
        }
        let flags = || BEFORE_PATH.split_whitespace().filter(|_| argument.starts_with(b"-"));
        let (flag, file) =
            argument.split_at(flags().find(|it| argument.starts_with_str(it)).map_or(0, str::len));
        let follows_flag = || {
            let mut flags = BEFORE_PATH.split_whitespace().map(|it| it.trim_end_matches('='));
            previous == b"-o" || flags.any(|it| it.as_bytes() == previous)
        };
        let extension = || path::split(file).1.rsplit_once_str(".").map(|it| it.1);
        let is_static =
            || is_source(file) || extension().is_some_and(|it| is_one_of(it, STATIC_INPUTS));
        match file {
            [] | [b'-' | b'@', ..] => argument.to_vec(),
            _ if self.is_link && flag.is_empty() && !is_static() && !follows_flag() => {
                argument.to_vec()
            }
            _ => [flag, &self.checkout.spell_noting(file, self.links)].concat(),
        }
    }
}

/// The flag, the old prefix and the new one.
pub fn prefix_map(argument: &[u8]) -> Option<(&'static str, &[u8], &[u8])> {
    let flag = PREFIX_MAPS.into_iter().find(|flag| argument.starts_with_str(flag))?;
    argument[flag.len()..].split_once_str("=").map(|(old, new)| (flag, old, new))
}
