//! The header by which a busy server says when to come back.

use http::HeaderMap;
use http::header::RETRY_AFTER;
use std::time::{Duration, SystemTime};

/// The header has seconds or a date.
pub fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let text = headers.get(RETRY_AFTER)?.to_str().ok()?;
    text.trim().parse().map(Duration::from_secs).ok().or_else(|| {
        let time = SystemTime::from(chrono::DateTime::parse_from_rfc2822(text).ok()?);
        Some(time.duration_since(SystemTime::now()).unwrap_or_default())
    })
}
