//! A quick look for ThinLTO bitcode among a link's inputs, so that other links pay next to nothing.

use crate::archive::{self, Place};
use crate::bitcode::Bitcode;
use crate::files::map;
use crate::mach_o;
use foldhash::HashMap;
use hone_base::{Stamp, path};
use hone_cc::{Invocation, linker_words, response_file};
use std::path::{Path, PathBuf};

#[derive(Default)]
pub struct Detector {
    /// Many links name the same archives.
    known: HashMap<PathBuf, (Stamp, bool)>,
}

impl Detector {
    /// False positives are harmless, since the stages check properly.
    pub fn may_be_thin_lto(&mut self, link: &Invocation<'_>) -> bool {
        if link.has("-flto=thin") {
            return true;
        }
        let arguments = response_file::expand(
            link.arguments.iter().flat_map(|it| linker_words(it)).collect::<Vec<_>>(),
        );
        if arguments.iter().any(|argument| argument == b"-filelist") {
            return true;
        }
        let values = |flag: &'static [u8]| {
            let following = arguments.iter().skip(1).map(Vec::as_slice).chain([&b""[..]]);
            let pairs = arguments.iter().zip(following);
            pairs.filter_map(move |(argument, next)| {
                argument.strip_prefix(flag).map(|value| if value.is_empty() { next } else { value })
            })
        };
        let library_names = values(b"-l").map(|name| {
            name.strip_prefix(b":").map_or_else(|| [b"lib", name, b".a"].concat(), <[u8]>::to_vec)
        });
        let libraries = library_names.flat_map(|name| {
            values(b"-L")
                .map(move |directory| path::from_bytes(directory).join(path::from_bytes(&name)))
        });
        let output = link.output();
        let files = arguments
            .iter()
            .filter(|argument| !argument.starts_with(b"-") && Some(&argument[..]) != output);
        files
            .map(|file| path::from_bytes(file).to_owned())
            .chain(libraries)
            .any(|file| self.holds_thin_lto(file))
    }

    fn holds_thin_lto(&mut self, file: PathBuf) -> bool {
        let Ok(stamp) = Stamp::of(&file) else { return false };
        match self.known.get(&file) {
            Some(&(known, answer)) if known == stamp => answer,
            _ => {
                let answer = look_inside(&file);
                self.known.insert(file, (stamp, answer));
                answer
            }
        }
    }
}

fn look_inside(file: &Path) -> bool {
    let Ok(whole) = map(file) else { return false };
    let parts = mach_o::parts(&whole).unwrap_or_default();
    parts.into_iter().map(|(_, range)| &whole[range]).any(|bytes| {
        if !archive::is_archive(bytes) {
            return is_thin_lto(bytes);
        }
        archive::members(file, bytes).unwrap_or_default().iter().any(|member| match &member.place {
            Place::Inside(range) => is_thin_lto(&bytes[range.clone()]),
            Place::File(file) => map(file).is_ok_and(|bytes| is_thin_lto(&bytes)),
        })
    })
}

fn is_thin_lto(bytes: &[u8]) -> bool {
    Bitcode::parse(bytes).is_some_and(|file| file.has_thin_module())
}
