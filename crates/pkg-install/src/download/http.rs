//! HTTP and HTTPS, with the system's certificates and the usual variables for proxies.

use super::Failure;
use hone_remote::{Proxies, retry_after};
use percent_encoding::{AsciiSet, CONTROLS};
use reqwest::header::LOCATION;
use reqwest::{Response, Url};
use std::io::{self, Cursor, Read};
use std::time::Duration;
use tokio::runtime::{Builder, Runtime};

pub const MISSING: &str = "not found";
pub const FORBIDDEN: &str = "the server answered 403";
/// The ASCII characters that must be percent-encoded in a URL.
const UNSAFE_IN_URL: &AsciiSet = &CONTROLS.add(b' ').add(b'"').add(b'<').add(b'>').add(b'`');
const TIMEOUT: Duration = Duration::from_secs(30);
const MAX_REDIRECTS: usize = 10;
/// The pause for a busy server that does not say when to come back.
const USUAL_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);

struct Body {
    response: Response,
    unread: Cursor<Vec<u8>>,
    runtime: Runtime,
}

impl Read for Body {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.unread.position() == self.unread.get_ref().len() as u64 {
            let chunk = self.runtime.block_on(self.response.chunk());
            match chunk.map_err(|error| io::Error::other(root_cause(error)))? {
                Some(chunk) => self.unread = Cursor::new(chunk.into()),
                None => break,
            }
        }
        self.unread.read(buffer)
    }
}

/// The body, and its length if the server says. Each redirect is a request of its own, so that it
/// gets the proxy for its scheme and host, and no other request's credentials.
pub fn get(url: &str, proxies: &Proxies) -> Result<(Box<dyn Read>, Option<u64>), Failure> {
    let runtime = Builder::new_current_thread().enable_all().build().map_err(Failure::permanent)?;
    let mut next = Url::parse(url);
    for _ in 0..=MAX_REDIRECTS {
        let url = next.map_err(|error| Failure::permanent(format!("it is no URL: {error}")))?;
        let response = runtime.block_on(send(&url, proxies))?;
        let location = response.headers().get(LOCATION);
        match location.filter(|_| response.status().is_redirection()) {
            Some(location) => next = url.join(&String::from_utf8_lossy(location.as_bytes())),
            None if response.status().is_success() => {
                let length = response.content_length();
                return Ok((
                    Box::new(Body { response, unread: Cursor::default(), runtime }),
                    length,
                ));
            }
            None => return Err(refusal(&response)),
        }
    }
    Err(Failure::permanent(format!("it redirects more than {MAX_REDIRECTS} times")))
}

async fn send(url: &Url, proxies: &Proxies) -> Result<Response, Failure> {
    if !["http", "https"].contains(&url.scheme()) {
        return Err(Failure::permanent("hone downloads only by http, https and file"));
    }
    let mut builder = proxies.client().map_err(Failure::permanent)?;
    // A machine with no certificates can still download by plain HTTP.
    if url.scheme() == "http" && !proxies.http.iter().any(|it| it.starts_with("https:")) {
        builder = builder.tls_certs_only([]);
    }
    let client = builder.connect_timeout(TIMEOUT).read_timeout(TIMEOUT).build();
    let client = client.map_err(|error| Failure::permanent(root_cause(error)))?;
    client.get(url.clone()).send().await.map_err(|error| Failure {
        pause: (!error.is_timeout()).then_some(Duration::ZERO),
        reason: root_cause(error),
    })
}

fn refusal(response: &Response) -> Failure {
    let status = response.status().as_u16();
    let reason = format!("the server answered {status}");
    match (status, retry_after(response.headers())) {
        (404 | 410, _) => Failure::permanent(MISSING),
        (429 | 500.., Some(pause)) if pause > LONGEST_PAUSE => Failure::permanent(format!(
            "{reason}, and asks to wait {} seconds; hone waits at most {}",
            pause.as_secs(),
            LONGEST_PAUSE.as_secs()
        )),
        (429 | 503, asked) => Failure { reason, pause: asked.or(Some(USUAL_PAUSE)) },
        (408 | 500.., asked) => Failure { reason, pause: asked.or(Some(Duration::ZERO)) },
        _ => Failure::permanent(reason),
    }
}

fn root_cause(error: reqwest::Error) -> String {
    anyhow::Error::new(error.without_url()).root_cause().to_string()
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
