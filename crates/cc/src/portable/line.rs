//! Respells a whole line, and adds the flags that keep the build directory out of its outputs.

use super::arguments::{Speller, prefix_map};
use super::{Checkout, Link};
use crate::invocation::asks_for_debug_info;
use crate::purity::is_plain_operation;
use crate::word_list::{ends_with_any, starts_with_any};
use crate::{Invocation, Tool, response_file};
use bstr::ByteSlice;
use hone_base::layout::SOURCE_LINK;
use hone_base::path;
use hone_base::shell::{self, Step};

const DEBUG_MAP: &str = "-fdebug-prefix-map=";
const MACRO_MAP: &str = "-fmacro-prefix-map=";

/// Flags for profiles and lists that match sources by path. Such commands are not respelled.
const MATCHES_PATHS: &str = "--coverage -coverage -ftest-coverage -fprofile- -fcs-profile- \
    -fcoverage- -fauto-profile -fbranch-probabilities -fsanitize-ignorelist -fsanitize-blacklist \
    -fsanitize-coverage-allowlist -fsanitize-coverage-ignorelist -finstrument-functions-exclude \
    --warning-suppression-mappings -fmodules";

/// One of these marks a command that hone itself has given a profile, or has instrumented. Such a
/// profile knows sources by their respelled paths, and so holds in any checkout.
const OWN_PROFILE: &str = "-fprofile-use=.hone/ -fprofile-sample-use=.hone/ \
    -fprofile-instrument-path=/dev/null";

#[derive(Default)]
pub struct Respelled {
    pub line: Vec<u8>,
    /// The new content of the action's response file.
    pub response: Option<Vec<u8>>,
    /// The links that the line goes through, besides [`SOURCE_LINK`].
    pub links: Vec<Link>,
    pub changes: Changes,
}

/// What must be known of a respelled line to key it and to review its trace.
#[derive(Default)]
pub struct Changes {
    /// Its debug information is told not to name the build directory.
    pub(crate) hides_directory: bool,
    pub(crate) drops_dates: bool,
    /// Parts of the line that name a directory without affecting the output, each with the text
    /// that replaces it in the key.
    placeholders: Vec<(Vec<u8>, Vec<u8>)>,
}

impl Changes {
    pub(crate) fn identify(&self, command: &[u8]) -> Vec<u8> {
        self.placeholders
            .iter()
            .fold(command.to_vec(), |command, (old, new)| command.replace(old, new))
    }

    /// Returns a prefix-map flag from `old` to `new`. The key gets `$PWD` and `inner` in place of
    /// `old`, so that it is the same in every build directory.
    fn map_flag(&mut self, flag: &str, (old, inner): (&[u8], &[u8]), new: &[u8]) -> Vec<u8> {
        let real = [flag.as_bytes(), old, b"=", new].concat();
        let real = [b" ", &shell::quote_bytes(&real)[..]].concat();
        let keyed =
            [flag.as_bytes(), b"$PWD", &shell::quote_bytes(&[inner, b"=", new].concat())].concat();
        self.placeholders.push((real.clone(), [b" ", &keyed[..]].concat()));
        real
    }
}

impl Checkout {
    /// Makes the paths of a line portable. `response_file` is the one that hone writes for the
    /// action. Steps after a `cd` are left alone.
    pub fn respell(&self, line: &[u8], steps: &[Step], response_file: &[u8]) -> Respelled {
        let (mut result, mut edits) = (Respelled::default(), Vec::new());
        let in_place = steps.iter().take_while(|step| step.words[0].text != b"cd");
        for invocation in in_place.filter_map(Invocation::of).filter(|it| !needs_its_paths(it)) {
            let words = &invocation.step.words[invocation.program..];
            let added = self.added_flags(&invocation, &mut result.changes);
            edits.push((words[0].end..words[0].end, added));
            let mut speller =
                Speller::new(self, &mut result.links, invocation.kind() == crate::kind::LINK);
            for word in &words[1..] {
                if word.text.strip_prefix(b"@") == Some(response_file) {
                    let text = std::fs::read(path::from_bytes(response_file)).unwrap_or_default();
                    let old = response_file::split(&text);
                    let new: Vec<_> =
                        old.iter().map(|argument| speller.argument(argument)).collect();
                    if new != old && !new.iter().any(Vec::is_empty) {
                        result.response = Some(response_file::join(&new));
                    }
                } else if let new = speller.argument(&word.text)
                    && new != word.text
                {
                    edits.push((word.start..word.end, shell::quote_bytes(&new)));
                }
            }
        }
        result.changes.placeholders.extend(self.placeholder_for_last_steps(line, steps));
        result.line = shell::edit(line, edits);
        result
    }

    /// CMake's steps after a link name the build directory in full, so the key gets `$PWD` instead.
    /// That is safe: outputs are searched for the path, and a read through it ties the result to
    /// it.
    fn placeholder_for_last_steps(
        &self,
        line: &[u8],
        steps: &[Step],
    ) -> Option<(Vec<u8>, Vec<u8>)> {
        let last = &steps[steps.iter().rposition(|step| !is_plain_operation(step))? + 1..];
        let start = last.first()?.words[0].start;
        let edits = last.iter().flat_map(|step| &step.words[1..]).filter_map(|word| {
            let inner = path::within(&word.text, &self.build)?;
            let keyed = [b"$PWD/", &shell::quote_bytes(inner)[..]].concat();
            Some((word.start - start..word.end - start, keyed))
        });
        let (text, keyed) = (&line[start..], shell::edit(&line[start..], edits));
        (keyed != text).then(|| (text.to_vec(), keyed))
    }

    /// The flags that hone adds to a compile. They go first, so that the command's own flags win.
    fn added_flags(&self, invocation: &Invocation<'_>, changes: &mut Changes) -> Vec<u8> {
        let (arguments, mut flags) = (&invocation.arguments, Vec::new());
        if invocation.tool != Tool::Driver || !invocation.compiles() {
            return flags;
        }
        if invocation.has("-emit-pch") {
            // Otherwise a precompiled header is useless once its sources have been touched.
            flags.extend(b" -Xclang -fno-pch-timestamp");
            changes.drops_dates = true;
        }
        // The command's own maps are respelled, but a generated file may include by full paths.
        for (flag, old, new) in arguments.iter().filter_map(|argument| prefix_map(argument)) {
            if let (true, spelled) = (old.starts_with(b"/"), self.spell(old))
                && spelled.starts_with_str(SOURCE_LINK)
            {
                flags.extend(changes.map_flag(flag, (old, &[b"/", &spelled[..]].concat()), new));
            }
        }
        flags.extend(self.macro_flags(invocation, changes));
        if arguments.iter().any(|argument| asks_for_debug_info(argument))
            && self.can_map_directory(arguments)
        {
            changes.hides_directory = true;
            flags.extend(changes.map_flag(DEBUG_MAP, (&self.build, b""), b"."));
            flags.extend(format!(" {DEBUG_MAP}{SOURCE_LINK}=. {DEBUG_MAP}{SOURCE_LINK}/=").bytes());
        }
        flags
    }

    /// A map is a plain prefix, which would also catch `build-deps` beside `build`, and Clang
    /// takes it to end at the first equals sign.
    fn can_map_directory(&self, arguments: &[Vec<u8>]) -> bool {
        let names_sibling = |argument: &Vec<u8>| {
            argument.find(&self.build).is_some_and(|start| {
                let file = &argument[start..];
                file.get(self.build.len()).is_some_and(|next| !b"/\"=,".contains(next))
                    && path::within(file, &self.root).is_none()
            })
        };
        !self.build.contains(&b'=') && !arguments.iter().any(names_sibling)
    }

    /// Makes `__FILE__` a path from the top of the checkout, unless the command has a map for that.
    fn macro_flags(&self, invocation: &Invocation<'_>, changes: &mut Changes) -> Vec<u8> {
        let maps_top = |(flag, old, _): (&str, &[u8], &[u8])| {
            flag != DEBUG_MAP
                && matches!(path::within(&self.spell(old), SOURCE_LINK.as_bytes()), Some([]))
        };
        // Clang warns of a flag that it has no use for.
        let is_preprocessed = |file: &[u8]| !ends_with_any(file, ".s .i .ii .ll");
        if !self.needs_link()
            || self.root.contains(&b'=')
            || !invocation.sources().any(is_preprocessed)
            || invocation.arguments.iter().filter_map(|it| prefix_map(it)).any(maps_top)
        {
            return Vec::new();
        }
        // A generated file may include by full paths.
        let (top, link) = ([&self.root[..], b"/"].concat(), format!("/{SOURCE_LINK}/"));
        let full = changes.map_flag(MACRO_MAP, (&top, link.as_bytes()), b"");
        [full, format!(" {MACRO_MAP}{SOURCE_LINK}/=").into()].concat()
    }
}

/// A linker names the symbols for raw data after its file.
pub fn links_raw_data(argument: &[u8]) -> bool {
    argument
        .split_str(",")
        .any(|part| matches!(part, b"binary" | b"-bbinary") || part.ends_with(b"format=binary"))
}

fn needs_its_paths(invocation: &Invocation<'_>) -> bool {
    // The profiles that packages are built with are outside the build directory.
    let is_own_profile = |argument: &[u8]| {
        starts_with_any(argument, OWN_PROFILE)
            || starts_with_any(argument, "-fprofile-use= -fprofile-sample-use=")
                && argument.contains_str("/.hone/profiles/")
    };
    let has_own_profile = invocation.arguments.iter().any(|it| is_own_profile(it));
    let matches_paths = |argument: &[u8]| {
        let instruments = matches!(argument, b"-fprofile-generate" | b"-fcs-profile-generate");
        starts_with_any(argument, MATCHES_PATHS)
            && !(has_own_profile && (instruments || is_own_profile(argument)))
    };
    invocation.arguments.iter().any(|it| matches_paths(it) || links_raw_data(it))
}
