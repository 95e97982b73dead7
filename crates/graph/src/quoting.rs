//! Text as one word of a shell line.

pub fn quote_for_shell(word: &[u8]) -> Vec<u8> {
    // After a dash, an equals sign cannot make an assignment.
    let plain: &[u8] = if word.starts_with(b"-") { b"_+-./,@=" } else { b"_+-./,@" };
    if !word.is_empty()
        && word.iter().all(|byte| byte.is_ascii_alphanumeric() || plain.contains(byte))
    {
        return word.to_vec();
    }
    let parts: Vec<_> = word.split(|&byte| byte == b'\'').collect();
    [b"'", &parts.join(&br"'\''"[..])[..], b"'"].concat()
}
