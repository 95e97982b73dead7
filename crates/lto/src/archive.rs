//! Reading archives, thin ones too, and writing the two simple kinds that staging needs.

use foldhash::HashMap;
use hone_base::path;
use object::read::archive::ArchiveFile;
use std::ops::Range;
use std::path::{Path, PathBuf};

const HEADER_LEN: usize = 60;

pub fn is_archive(bytes: &[u8]) -> bool {
    bytes.starts_with(&object::archive::MAGIC) || bytes.starts_with(&object::archive::THIN_MAGIC)
}

pub struct Member<'a> {
    pub name: &'a [u8],
    pub place: Place,
    /// The offset of its header.
    header: usize,
}

pub enum Place {
    Inside(Range<usize>),
    /// A thin archive only names its members.
    File(PathBuf),
}

/// Each symbol, and the place of its member among the members.
pub type Index = Vec<(Vec<u8>, usize)>;

pub fn members<'a>(file: &Path, bytes: &'a [u8]) -> Result<Vec<Member<'a>>, String> {
    let member = |member: object::Result<object::read::archive::ArchiveMember<'a>>| {
        let member = member?;
        let place = if member.is_thin() {
            Place::File(file.with_file_name("").join(path::from_bytes(member.name())))
        } else {
            // An empty member may claim to be anywhere.
            let start = bytes.len().min(member.file_range().0 as usize);
            Place::Inside(start..start + member.data(bytes)?.len())
        };
        let address = |header: &object::archive::Header| {
            std::ptr::from_ref(header).addr() - bytes.as_ptr().addr()
        };
        Ok(Member { name: member.name(), place, header: member.header().map_or(0, address) })
    };
    let members = ArchiveFile::parse(bytes).and_then(|all| all.members().map(member).collect());
    members.map_err(damaged)
}

/// `None` if it has none.
pub fn index(bytes: &[u8], members: &[Member<'_>]) -> Result<Option<Index>, String> {
    let Some(symbols) = ArchiveFile::parse(bytes).and_then(|all| all.symbols()).map_err(damaged)?
    else {
        return Ok(None);
    };
    let places: HashMap<_, _> =
        members.iter().enumerate().map(|(place, member)| (member.header as u64, place)).collect();
    let entry = |symbol: object::Result<object::read::archive::ArchiveSymbol<'_>>| {
        let symbol = symbol.map_err(damaged)?;
        let place = places.get(&symbol.offset().0).ok_or("the archive's index is damaged")?;
        Ok((symbol.name().to_vec(), *place))
    };
    symbols.map(entry).collect::<Result<_, String>>().map(Some)
}

fn damaged(error: object::Error) -> String {
    format!("the archive is damaged: {error}")
}

/// A thin archive of files, each given by its name and size. Also returns the offset of each
/// member's header.
pub fn thin(members: &[(Vec<u8>, usize)], index: Option<&Index>) -> (Vec<u8>, Vec<usize>) {
    let (mut names, mut headers) = (Vec::new(), Vec::new());
    for (name, size) in members {
        headers.extend(header(&format!("/{}", names.len()), *size));
        names.extend([&name[..], b"/\n"].concat());
    }
    names.resize(names.len().next_multiple_of(2), b'\n');
    let index_len = index.map(|index| {
        index.iter().fold(4, |len, (name, _)| len + 5 + name.len()).next_multiple_of(2)
    });
    let first =
        FIRST_MEMBER + index_len.map_or(0, |len| HEADER_LEN + len) + HEADER_LEN + names.len();
    let offsets: Vec<_> = (0..members.len()).map(|place| first + place * HEADER_LEN).collect();

    let mut bytes = object::archive::THIN_MAGIC.to_vec();
    if let (Some(index), Some(len)) = (index, index_len) {
        bytes.extend(header("/", len));
        let words = [index.len()].into_iter().chain(index.iter().map(|&(_, place)| offsets[place]));
        bytes.extend(words.flat_map(|word| (word as u32).to_be_bytes()));
        bytes.extend(index.iter().flat_map(|(name, _)| name.iter().chain(&[0])));
        bytes.resize(bytes.len().next_multiple_of(2), 0);
    }
    bytes.extend([header("//", names.len()), names, headers].concat());
    (bytes, offsets)
}

fn header(label: &str, size: usize) -> Vec<u8> {
    format!("{label:<16}{:<12}{:<6}{:<6}{:<8}{size:<10}`\n", 0, 0, 0, 644).into_bytes()
}

/// The offset of the first member's header, which lld puts in the name of a module.
pub const FIRST_MEMBER: usize = object::archive::MAGIC.len();

/// Writes an archive without an index. lld needs none, nor does GNU ld with `--whole-archive`.
pub(crate) struct Writer(Vec<u8>);

impl Writer {
    pub fn new() -> Self {
        Self(object::archive::MAGIC.to_vec())
    }

    /// In the BSD format, where a name of any length simply comes before the content.
    pub fn add(&mut self, name: &[u8], content: &[u8]) {
        self.0.extend(header(&format!("#1/{}", name.len()), name.len() + content.len()));
        self.0.extend(name);
        self.0.extend(content);
        self.0.resize(self.0.len().next_multiple_of(2), b'\n');
    }

    pub fn bytes(&self) -> &[u8] {
        &self.0
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() })]
        #[test]
        fn a_thin_archive_reads_back(
            names in prop::collection::vec("[a-z ./é]{0,20}[a-z]", 4),
            symbols in prop::collection::vec(("[a-z_]{1,9}", 0..4usize), 0..6),
        ) {
            let written: Vec<_> = names.iter().map(|name| (name.clone().into_bytes(), 7)).collect();
            let symbols = symbols.into_iter().map(|(name, at)| (name.into_bytes(), at)).collect();
            let (bytes, offsets) = thin(&written, Some(&symbols));
            let found = members(Path::new("x.a"), &bytes).unwrap();
            prop_assert!(found.iter().map(|member| member.name).eq(names.iter().map(String::as_bytes)));
            prop_assert!(found.iter().map(|member| member.header).eq(offsets));
            prop_assert_eq!(index(&bytes, &found).unwrap(), Some(symbols));
        }
    }
}
