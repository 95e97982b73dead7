#![no_main]

use hone_base::Digest;
use hone_lto::bitcode::{Bitcode, Shard};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if let Some(shard) = Shard::parse(bytes, &|path| Some(path.len() as u32)) {
        assert!(shard.summaries.iter().all(|&(module, _)| (module as usize) < shard.modules.len()));
    }
    let Some(bitcode) = Bitcode::parse(bytes) else { return };
    let _ = (bitcode.symbols(), bitcode.mentions(), bitcode.exports(None));
    let _ = bitcode.exports(Some(&[]));
    let Some((checksums, literals)) = bitcode.checksums().zip(bitcode.literals()) else { return };
    // Names that overlap other things in a damaged file need only do no harm here.
    bitcode.stable_copy(Digest::of(b"identity"), &[], &literals);

    // A copy is as sound as its original, and differs where it was meant to.
    let replaced: Vec<_> = checksums.iter().map(|checksum| (checksum.offset, [7; 16])).collect();
    let copy = bitcode.stable_copy(Digest::of(b"identity"), &replaced, &[]);
    let copy = Bitcode::parse(&copy).expect("the copy is damaged");
    assert_eq!(
        (&copy.triple, copy.has_thin_module()),
        (&bitcode.triple, bitcode.has_thin_module())
    );
    assert!(copy.checksums().into_iter().flatten().all(|checksum| checksum.value == [7; 16]));
});
