//! Numbers read as leniently as Ninja reads them, with C's `atoi`.

use bstr::ByteSlice;

/// The number that `text` starts with, or zero.
pub fn leading_number(text: &[u8]) -> i64 {
    let (sign, digits) = match text.trim_ascii_start() {
        [b'-', digits @ ..] => (-1, digits),
        [b'+', digits @ ..] | digits => (1, digits),
    };
    let digits = digits.iter().take_while(|byte| byte.is_ascii_digit());
    sign * digits.fold(0i64, |number, digit| {
        number.saturating_mul(10).saturating_add(i64::from(digit - b'0'))
    })
}

pub fn major_and_minor(version: &[u8]) -> (i64, i64) {
    (
        leading_number(version),
        version.split_once_str(".").map_or(0, |(_, rest)| leading_number(rest)),
    )
}
