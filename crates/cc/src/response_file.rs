//! Response files (`@FILE`), quoted as GCC and LLVM quote them.

use hone_base::path;
use hone_base::text::without_byte_order_mark;

/// Bounds the work on response files that name each other.
const MAX_FILES: usize = 1000;

/// Puts the content of each response file in its place. One that cannot be read stays as it is,
/// which is what compilers do.
pub fn expand(
    arguments: impl IntoIterator<Item = Vec<u8>, IntoIter: DoubleEndedIterator>,
) -> Vec<Vec<u8>> {
    let mut pending: Vec<_> = arguments.into_iter().rev().collect();
    let (mut expanded, mut files) = (Vec::new(), 0);
    while let Some(argument) = pending.pop() {
        let file = argument.strip_prefix(b"@").map(path::from_bytes);
        let file = file.filter(|file| files < MAX_FILES && file.is_file());
        match file.and_then(|file| std::fs::read(file).ok()) {
            Some(text) => {
                files += 1;
                pending.extend(split(without_byte_order_mark(&text)).into_iter().rev());
            }
            None => expanded.push(argument),
        }
    }
    expanded
}

pub fn split(text: &[u8]) -> Vec<Vec<u8>> {
    let (mut arguments, mut current, mut quote) = (Vec::new(), None::<Vec<u8>>, None);
    let mut bytes = text.iter().copied();
    while let Some(byte) = bytes.next() {
        if quote.is_none() && byte.is_ascii_whitespace() {
            arguments.extend(current.take());
            continue;
        }
        let argument = current.get_or_insert_default();
        match byte {
            b'\\' => argument.push(bytes.next().unwrap_or(byte)),
            b'"' | b'\'' if quote.is_none() => quote = Some(byte),
            _ if quote == Some(byte) => quote = None,
            _ => argument.push(byte),
        }
    }
    arguments.extend(current);
    arguments
}

/// One argument a line.
pub fn join(arguments: &[Vec<u8>]) -> Vec<u8> {
    let mut text = Vec::new();
    for argument in arguments {
        for &byte in argument {
            text.extend((byte.is_ascii_whitespace() || b"\\\"'".contains(&byte)).then_some(b'\\'));
            text.push(byte);
        }
        text.push(b'\n');
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn arguments_survive_being_written_and_read() {
        let arguments = ["a b", "it's", "\"\\", "é\n$x"].map(|text| text.as_bytes().to_vec());
        assert_eq!(split(&join(&arguments)), arguments);
        assert_eq!(split(b"'a b'c \"d'\"\r\n\"\""), [&b"a bc"[..], b"d'", b""]);
    }

    #[test]
    fn a_file_that_names_itself_ends() {
        let directory = tempfile::tempdir().unwrap();
        let file = directory.path().join("loop");
        let argument = [b"@", path::to_bytes(&file)].concat();
        std::fs::write(&file, join(&[b"-x".to_vec(), argument.clone()])).unwrap();
        assert_eq!(expand([argument]).len(), MAX_FILES + 1);
    }
}
