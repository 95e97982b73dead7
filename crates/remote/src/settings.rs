//! Where the server is, and how to be let in.

use crate::Policy;
use std::fmt;
use std::net::IpAddr;
use std::path::PathBuf;

/// It has no `Debug`, since headers may be secret.
#[derive(Clone)]
pub struct Settings {
    pub address: Address,
    pub policy: Policy,
    pub instance: String,
    pub platform: Vec<(String, String)>,
    pub headers: Vec<(String, String)>,
    pub token_file: Option<PathBuf>,
    pub credential_helper: Option<PathBuf>,
    /// Certificates to trust in place of the system's.
    pub ca_file: Option<PathBuf>,
    /// A certificate and its key, for mutual TLS.
    pub identity: Option<(PathBuf, PathBuf)>,
    /// Which credentials the server does not get, and how to have them sent.
    pub withheld: Option<String>,
    /// The program that takes [`crate::AGENT_FLAG`].
    pub agent: PathBuf,
    /// For a trial, which must end even if no worker takes it.
    pub longest_action: Option<std::time::Duration>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Address {
    pub is_secure: bool,
    /// The host and the port.
    authority: String,
}

impl Address {
    /// The error completes "the address …", and does not repeat the text, which may hold a password.
    pub fn parse(text: &str) -> Result<Self, &'static str> {
        let (is_secure, rest) = match text.split_once("://") {
            Some(("grpc", rest)) => (false, rest),
            Some(("grpcs", rest)) => (true, rest),
            _ => return Err("must start with grpc:// or grpcs://"),
        };
        let rest = rest.trim_end_matches('/');
        if rest.contains('@') {
            return Err("may hold no user or password; use remote.headers or remote.token-file");
        } else if rest.contains(['/', '?', '#']) {
            return Err("may hold only a host and a port; the instance is remote.instance");
        }
        let parsed: tonic::codegen::http::uri::Authority =
            rest.parse().map_err(|_| "has no valid host")?;
        match (parsed.port_u16(), parsed.host()) {
            (_, "") => Err("has no valid host"),
            (None, host) if host != rest => Err("has no valid port"),
            (port, host) => {
                let port = port.unwrap_or(if is_secure { 443 } else { 80 });
                Ok(Self { is_secure, authority: format!("{host}:{port}") })
            }
        }
    }

    /// Whether it is this machine, by a name that cannot mean another.
    pub fn is_loopback(&self) -> bool {
        let host = self.authority.rsplit_once(':').map_or("", |it| it.0).trim_matches(['[', ']']);
        host == "localhost" || host.parse::<IpAddr>().is_ok_and(|it| it.is_loopback())
    }

    pub(crate) fn url(&self) -> String {
        format!("{}://{}", if self.is_secure { "https" } else { "http" }, self.authority)
    }
}

impl fmt::Display for Address {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}://{}", if self.is_secure { "grpcs" } else { "grpc" }, self.authority)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_is_a_scheme_a_host_and_a_port() {
        let url = |text| Address::parse(text).map(|address| address.url());
        assert_eq!(url("grpcs://example.com/").unwrap(), "https://example.com:443");
        assert_eq!(url("grpc://[::1]:8980").unwrap(), "http://[::1]:8980");
        for (text, reason) in [
            ("https://a", "grpc://"),
            ("grpc://me:secret@a", "password"),
            ("grpc://a/main", "instance"),
            ("grpc://a:99999", "port"),
            ("grpc://", "host"),
        ] {
            assert!(url(text).unwrap_err().contains(reason), "{text}");
        }
    }
}
