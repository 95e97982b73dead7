//! Where a shared cache is, and of what kind.

use http::uri::Authority;
use std::fmt;
use std::net::IpAddr;
use std::path::PathBuf;

#[derive(Clone, Debug, PartialEq)]
pub enum Address {
    /// A server of the Remote Execution API.
    Grpc(Host),
    /// The same, at a Unix socket.
    Socket(String),
    Folder(PathBuf),
    /// The path has a slash before each of its parts.
    Http(Host, String),
    /// A bucket, and a prefix with no slash at either end.
    S3(String, String),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Host {
    pub is_secure: bool,
    name: String,
    port: u16,
}

impl Address {
    /// The error completes "the address …", and does not repeat the text, which may hold a password.
    pub fn parse(text: &str) -> Result<Self, &'static str> {
        let (scheme, rest) = text.split_once(':').unwrap_or_default();
        let after_slashes = rest.strip_prefix("//");
        let (authority, path) = split_path(after_slashes.unwrap_or_default());
        match (scheme, after_slashes) {
            ("unix", _) => absolute(after_slashes.unwrap_or(rest)).map(Self::Socket),
            ("file", Some(path)) => {
                let decoded = percent_encoding::percent_decode_str(path).decode_utf8_lossy();
                absolute(&decoded).map(|it| Self::Folder(it.into()))
            }
            ("grpc" | "grpcs" | "http" | "https" | "s3", Some(_)) if authority.contains('@') => {
                Err("may hold no user or password; use remote.headers or remote.token-file")
            }
            ("grpc" | "grpcs", Some(_)) if !path.is_empty() => {
                Err("may hold only a host and a port; the instance is remote.instance")
            }
            ("grpc" | "grpcs", Some(_)) => {
                Host::parse(authority, scheme == "grpcs").map(Self::Grpc)
            }
            ("http" | "https" | "s3", Some(_)) if path.contains(['?', '#']) => {
                Err("may hold nothing after its path")
            }
            ("http" | "https" | "s3", Some(_)) if path.split('/').skip(1).any(is_no_name) => {
                Err("has a path with an empty part, . or ..")
            }
            ("http" | "https", Some(_)) => {
                Ok(Self::Http(Host::parse(authority, scheme == "https")?, path.into()))
            }
            ("s3", Some(_)) => {
                let is_plain = |it: char| it.is_ascii_alphanumeric() || "-._".contains(it);
                match !is_no_name(authority) && authority.chars().all(is_plain) {
                    true => Ok(Self::S3(authority.into(), path.trim_start_matches('/').into())),
                    false => Err("has no valid bucket; a server's address goes in remote.endpoint"),
                }
            }
            _ => Err(
                "must start with file://, http://, https://, s3://, grpc://, grpcs:// or unix://",
            ),
        }
    }

    /// Whether it only keeps files, and speaks no Remote Execution API.
    pub fn is_plain(&self) -> bool {
        !matches!(self, Self::Grpc(_) | Self::Socket(_))
    }

    pub fn host(&self) -> Option<&Host> {
        match self {
            Self::Grpc(host) | Self::Http(host, _) => Some(host),
            _ => None,
        }
    }

    /// Whether what is sent to it could be read on the way.
    pub fn is_exposed(&self) -> bool {
        self.host().is_some_and(|it| !it.is_secure && !it.is_loopback())
    }

    /// What messages call it.
    pub(crate) fn title(&self) -> String {
        format!("the remote {} {self}", if self.is_plain() { "cache" } else { "server" })
    }
}

impl Host {
    fn parse(text: &str, is_secure: bool) -> Result<Self, &'static str> {
        let parsed: Authority = text.parse().map_err(|_| "has no valid host")?;
        match (parsed.port_u16(), parsed.host()) {
            (_, "") => Err("has no valid host"),
            (None, name) if name != text => Err("has no valid port"),
            (port, name) => {
                let port = port.unwrap_or(if is_secure { 443 } else { 80 });
                Ok(Self { is_secure, name: name.to_lowercase(), port })
            }
        }
    }

    /// Whether it is this machine, by a name that cannot mean another.
    fn is_loopback(&self) -> bool {
        let name = self.name.trim_matches(['[', ']']);
        name == "localhost" || name.parse::<IpAddr>().is_ok_and(|it| it.is_loopback())
    }

    pub(crate) fn url(&self) -> String {
        match (self.is_secure, self.port) {
            (true, 443) => format!("https://{}", self.name),
            (false, 80) => format!("http://{}", self.name),
            (true, port) => format!("https://{}:{port}", self.name),
            (false, port) => format!("http://{}:{port}", self.name),
        }
    }
}

impl fmt::Display for Address {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Grpc(Host { is_secure, name, port }) => {
                write!(formatter, "{}://{name}:{port}", if *is_secure { "grpcs" } else { "grpc" })
            }
            Self::Socket(path) => write!(formatter, "unix://{path}"),
            Self::Folder(path) => write!(formatter, "file://{}", path.display()),
            Self::Http(host, path) => write!(formatter, "{}{path}", host.url()),
            Self::S3(bucket, prefix) if prefix.is_empty() => write!(formatter, "s3://{bucket}"),
            Self::S3(bucket, prefix) => write!(formatter, "s3://{bucket}/{prefix}"),
        }
    }
}

fn split_path(text: &str) -> (&str, &str) {
    let text = text.trim_end_matches('/');
    text.split_at(text.find(['/', '?', '#']).unwrap_or(text.len()))
}

fn is_no_name(part: &str) -> bool {
    ["", ".", ".."].contains(&part)
}

fn absolute(path: &str) -> Result<String, &'static str> {
    let advice = "must have an absolute path, after three slashes";
    path.starts_with('/').then(|| path.to_owned()).ok_or(advice)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_has_one_spelling_or_a_reason_why_it_is_none() {
        let spelling = |text| Address::parse(text).map(|address| address.to_string());
        for (text, expected) in [
            ("grpcs://Example.com/", "grpcs://example.com:443"),
            ("grpc://[::1]:8980", "grpc://[::1]:8980"),
            ("unix:/run/a b", "unix:///run/a b"),
            ("file:///my%20café/100%", "file:///my café/100%"),
            ("https://a:443/b/c/", "https://a/b/c"),
            ("s3://bucket/", "s3://bucket"),
            ("s3://bucket/a/b", "s3://bucket/a/b"),
        ] {
            assert_eq!(spelling(text).unwrap(), expected);
        }
        for (text, reason) in [
            ("ftp://a", "grpc://"),
            ("/a", "file://"),
            ("file://a/b", "absolute"),
            ("grpc://me:secret@a", "password"),
            ("https://me:secret@a/b", "password"),
            ("https://a/b?key=secret", "after its path"),
            ("https://a/b/../c", ".."),
            ("s3://host:9000/bucket", "remote.endpoint"),
            ("grpc://a/main", "instance"),
            ("grpc://a:99999", "port"),
            ("grpc://", "host"),
        ] {
            assert!(spelling(text).unwrap_err().contains(reason), "{text}");
        }
    }
}
