//! Lists of flags and names, written as one string with spaces between the words.

use bstr::ByteSlice;

pub fn is_one_of(word: &[u8], list: &str) -> bool {
    list.split_ascii_whitespace().any(|known| known.as_bytes() == word)
}

pub fn starts_with_any(word: &[u8], list: &str) -> bool {
    list.split_ascii_whitespace().any(|start| word.starts_with_str(start))
}

pub fn ends_with_any(word: &[u8], list: &str) -> bool {
    list.split_ascii_whitespace().any(|end| word.ends_with_str(end))
}
