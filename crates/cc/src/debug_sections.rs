//! Where the debug information is in an ELF file or an archive of them.

use object::read::archive::ArchiveFile;
use object::{Object, ObjectSection};

/// Where an ELF file, or each in an archive, has what only a debugger reads.
pub fn debug_sections(bytes: &[u8]) -> Vec<std::ops::Range<usize>> {
    let members = match ArchiveFile::parse(bytes) {
        Ok(archive) => archive.members().flatten().map(|it| it.file_range()).collect(),
        Err(_) => vec![(0, bytes.len() as u64)],
    };
    let mut ranges = Vec::new();
    for (start, len) in members {
        let member = bytes.get(start as usize..(start + len) as usize).unwrap_or_default();
        let Ok(file) = object::File::parse(member) else { continue };
        let sections =
            file.sections().filter(|it| it.name().is_ok_and(|it| it.starts_with(".debug_")));
        let whole =
            |(offset, len): (u64, u64)| (start + offset) as usize..(start + offset + len) as usize;
        ranges.extend(sections.filter_map(|it| it.file_range()).map(whole));
    }
    ranges
}
