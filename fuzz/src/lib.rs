//! What every target demands of an error.

use hone_ninja::SyntaxError;

pub fn check_error(error: &SyntaxError, text: &[u8]) {
    let lines = 1 + text.iter().filter(|&&byte| byte == b'\n').count();
    assert!(!error.file.is_empty() && (1..=lines).contains(&error.line));
    assert!(error.to_string().ends_with("^ near here"));
}
