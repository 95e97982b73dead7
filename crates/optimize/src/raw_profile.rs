//! The files that instrumented programs write.

const MAGIC: u64 = u64::from_le_bytes(*b"\x81rforpl\xff");
/// A flag in the header's version word. Profiles from Clang's front end lack it.
const IR_LEVEL: u64 = 1 << 56;
/// The version of the format in LLVM 19 to 22, to which the sizes below belong.
const VERSION: u32 = 10;
const HEADER_WORDS: usize = 16;
const RECORD_SIZE: usize = 64;
/// Where a function's record has a 16-bit count of its sites for each kind of value.
const SITES: std::ops::Range<usize> = 52..58;

fn header(raw: &[u8]) -> Option<[u64; HEADER_WORDS]> {
    let words = raw.as_chunks().0.first_chunk::<HEADER_WORDS>()?.map(u64::from_le_bytes);
    (words[0] == MAGIC).then_some(words)
}

pub fn is_from_front_end(raw: &[u8]) -> bool {
    header(raw).is_some_and(|words| words[1] & IR_LEVEL == 0)
}

/// A file of mapped counters lacks the values that its functions announce, such as the targets of
/// indirect calls, and `llvm-profdata` takes it to be truncated. These bytes say that there were none.
pub fn missing_values(raw: &[u8]) -> Option<Vec<u8>> {
    let words =
        header(raw).filter(|words| words[1] as u32 == VERSION)?.map(|it| it as u32 as usize);
    let [_, _, ids, functions, gap, counters, second_gap, bitmap, third_gap, names, ..] = words;
    let (start, len) = (8 * HEADER_WORDS + ids, RECORD_SIZE * functions);
    let end = start + len + gap + 8 * counters + second_gap + bitmap + third_gap + names;
    if raw.len() != end.next_multiple_of(8) {
        return None;
    }
    let mut values = Vec::new();
    for record in raw[start..][..len].chunks(RECORD_SIZE) {
        let sites = record[SITES].as_chunks().0.iter().map(|it| u32::from(u16::from_le_bytes(*it)));
        let kind = |(kind, sites): (u32, u32)| {
            let counts = vec![0; (sites as usize).next_multiple_of(8)];
            [&kind.to_le_bytes()[..], &sites.to_le_bytes(), &counts].concat()
        };
        let kinds: Vec<_> = (0..).zip(sites).filter(|it| it.1 > 0).map(kind).collect();
        if !kinds.is_empty() {
            let body = kinds.concat();
            values.extend(
                [8 + body.len(), kinds.len()].iter().flat_map(|&it| (it as u32).to_le_bytes()),
            );
            values.extend(body);
        }
    }
    Some(values)
}
