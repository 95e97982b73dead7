//! HTTP and HTTPS, with the system's certificates and the usual variables for proxies.

use super::Failure;
use percent_encoding::{AsciiSet, CONTROLS};
use std::io::Read;
use std::sync::Arc;
use std::time::Duration;
use ureq::http::Uri;
use ureq::tls::{RootCerts, TlsConfig};
use ureq::{Agent, Error};

pub const MISSING: &str = "not found";
pub const FORBIDDEN: &str = "the server answered 403";
/// The ASCII characters that must be percent-encoded in a URL.
const UNSAFE_IN_URL: &AsciiSet = &CONTROLS.add(b' ').add(b'"').add(b'<').add(b'>').add(b'`');
const TIMEOUT: Duration = Duration::from_secs(30);

/// The body, and its length if the server says.
pub fn get(url: &str) -> Result<(Box<dyn Read>, Option<u64>), Failure> {
    let permanent = |reason: String| Failure { reason, is_transient: false };
    if !["http://", "https://"].iter().any(|it| url.starts_with(it)) {
        return Err(permanent("hone downloads only by http, https and file".into()));
    }
    let spelt = percent_encoding::utf8_percent_encode(url, UNSAFE_IN_URL).to_string();
    let uri = spelt.parse::<Uri>().map_err(|error| permanent(format!("it is no URL: {error}")))?;
    #[allow(deprecated, reason = "the provider that is advised takes minutes to compile")]
    let tls = TlsConfig::builder()
        .root_certs(RootCerts::PlatformVerifier)
        .unversioned_rustls_crypto_provider(Arc::new(rustls::crypto::ring::default_provider()));
    let is_loopback = matches!(uri.host(), Some("127.0.0.1" | "localhost" | "[::1]"));
    let config = Agent::config_builder()
        .tls_config(tls.build())
        .proxy(ureq::Proxy::try_from_env().filter(|_| !is_loopback))
        .user_agent(concat!("hone/", env!("CARGO_PKG_VERSION")))
        .timeout_connect(Some(TIMEOUT))
        .timeout_per_read(Some(TIMEOUT));
    match config.build().new_agent().get(uri).call() {
        Ok(response) => {
            let length = response.body().content_length();
            Ok((Box::new(response.into_body().into_reader()), length))
        }
        Err(error) => Err(Failure {
            is_transient: matches!(error, Error::StatusCode(429 | 500..) | Error::Io(_)),
            reason: match error {
                Error::StatusCode(404 | 410) => MISSING.into(),
                Error::StatusCode(403) => FORBIDDEN.into(),
                Error::StatusCode(status) => format!("the server answered {status}"),
                Error::Io(error) => error.to_string(),
                error => error.to_string(),
            },
        }),
    }
}

/// The URL without its user and password, for messages.
pub fn show(url: &str) -> String {
    let Some((scheme, rest)) = url.split_once("://") else { return url.into() };
    let (authority, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
    format!("{scheme}://{}{path}", authority.rsplit('@').next().unwrap_or(authority))
}

pub fn encode(path: &str) -> String {
    const ESCAPED: &AsciiSet = &UNSAFE_IN_URL.add(b'%').add(b'?').add(b'#');
    percent_encoding::utf8_percent_encode(path, ESCAPED).to_string()
}

pub fn decode(path: &str) -> String {
    percent_encoding::percent_decode_str(path).decode_utf8_lossy().into_owned()
}
