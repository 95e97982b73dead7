//! Quoting text in CMake's language.

/// A bracket argument, inside which CMake expands nothing.
pub fn literal(text: &str) -> String {
    let fence = "=".repeat(1 + text.matches('=').count());
    format!("[{fence}[{text}]{fence}]")
}
