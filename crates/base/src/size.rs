//! Sizes as people write them.

const UNITS: &str = "KMGT";

/// Bytes, from a text such as `512M`, `1.5GiB` or `0`. Units are powers of 1024.
pub fn parse(text: &str) -> Option<u64> {
    let text = text.trim().to_ascii_uppercase();
    let text = text.trim_end_matches("IB").trim_end_matches('B');
    let Some(power) = UNITS.find(text.chars().last()?) else {
        // A bare number is more likely a mistake than a count of bytes.
        return (text == "0").then_some(0);
    };
    let number = text[..text.len() - 1]
        .trim()
        .parse::<f64>()
        .ok()
        .filter(|it| it.is_finite() && *it >= 0.0)?;
    Some((number * 1024f64.powi(1 + power as i32)) as u64)
}

pub fn show(bytes: u64) -> String {
    let power = (bytes.max(1 << 10).ilog2() / 10).min(UNITS.len() as u32) as usize;
    format!("{:.1} {}iB", bytes as f64 / 1024f64.powi(power as i32), &UNITS[power - 1..power])
}
