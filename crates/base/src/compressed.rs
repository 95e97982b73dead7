//! Telling a file in which no search finds anything.

/// Whether it starts as gzip, bzip2, xz, zstd, LZ4 or zip does.
pub fn is_compressed(bytes: &[u8]) -> bool {
    let starts: [&[u8]; 6] =
        [b"\x1f\x8b", b"BZh", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd", b"\x04\x22\x4d\x18", b"PK\x03\x04"];
    starts.iter().any(|it| bytes.starts_with(it))
}
