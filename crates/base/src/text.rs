//! Text as people save it.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

const MAX_BYTES: u64 = 16 << 20;

/// The bytes of a file that a person has written.
pub fn read_bytes(file: &Path) -> io::Result<Vec<u8>> {
    // Opening a FIFO would wait for a writer.
    if !file.metadata()?.is_file() {
        return Err(io::Error::other("it is no regular file"));
    }
    let mut bytes = Vec::new();
    File::open(file)?.take(MAX_BYTES + 1).read_to_end(&mut bytes)?;
    match bytes.len() as u64 > MAX_BYTES {
        true => Err(io::Error::other("it is larger than 16 MiB")),
        false => Ok(bytes),
    }
}

/// UTF-8, or what a byte-order mark says. CRLF becomes LF.
pub fn decode(bytes: &[u8]) -> Result<String, String> {
    let (text, encoding, is_malformed) = encoding_rs::UTF_8.decode(bytes);
    if is_malformed {
        let line = text.lines().take_while(|it| !it.contains(char::REPLACEMENT_CHARACTER)).count();
        let name = encoding.name();
        return Err(format!("line {} is not {name}; save the file in that encoding", line + 1));
    }
    Ok(text.replace("\r\n", "\n"))
}

/// For the files that stay bytes, since they hold paths.
pub fn without_byte_order_mark(text: &[u8]) -> &[u8] {
    text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_is_read_as_it_is_saved() {
        assert_eq!(decode(b"\xef\xbb\xbfa\r\nb").unwrap(), "a\nb");
        assert_eq!(decode(b"\xff\xfea\0\r\0\n\0").unwrap(), "a\n");
        assert!(decode(b"a\n\xe9").unwrap_err().contains("line 2"));
    }
}
