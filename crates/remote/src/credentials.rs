//! The headers of each call. Their values are secret, and are kept out of every message.

use crate::{Address, Keys, Settings};
use hone_base::lock;
use http::{HeaderMap, HeaderName, HeaderValue};
use serde::Deserialize;
use std::collections::BTreeMap;
use std::io::Write;
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant, SystemTime};

/// A helper is told a method of the server, as it is by Bazel. Its answer serves them all.
const FIRST_METHOD: &str = "/build.bazel.remote.execution.v2.Capabilities/GetCapabilities";
/// Many calls are refused at once when a token expires, and one renewal serves them all.
const SHORTEST_LIFE: Duration = Duration::from_secs(1);
/// A shorter value is a word such as "on", which a message may well need.
const SHORTEST_SECRET: usize = 4;

type Pairs = Vec<(String, String)>;

pub struct Credentials {
    settings: Arc<Settings>,
    /// Held while the helper runs. Calls that need no renewal go on meanwhile.
    renewing: Mutex<()>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    headers: HeaderMap,
    /// Counts the changes of the headers.
    edition: u32,
    gatherings: u32,
    renewed: Option<Instant>,
    expires: Option<SystemTime>,
    /// The values to hide, expired ones too, the longest first.
    secrets: Vec<String>,
}

/// What a credential helper answers, in the protocol that Bazel uses.
#[derive(Deserialize)]
struct Answer {
    #[serde(default)]
    headers: BTreeMap<String, Vec<String>>,
    /// As in RFC 3339.
    expires: Option<String>,
}

impl Credentials {
    pub fn new(settings: Arc<Settings>) -> Self {
        let secrets = match &settings.bucket.keys {
            Keys::Given { secret, session_token, .. } => {
                session_token.iter().chain([secret]).cloned().collect()
            }
            _ => Vec::new(),
        };
        let state = State { secrets, ..State::default() }.into();
        Self { settings, renewing: Mutex::default(), state }
    }

    pub fn headers(&self) -> (HeaderMap, u32) {
        let state = self.state();
        (state.headers.clone(), state.edition)
    }

    /// The edition of the headers, if they have expired or have never been gathered.
    pub fn expired_edition(&self) -> Option<u32> {
        let state = self.state();
        let has_expired = state.expires.is_some_and(|it| it <= SystemTime::now());
        let is_due = state.renewed.is_none_or(|it| has_expired && it.elapsed() >= SHORTEST_LIFE);
        is_due.then_some(state.edition)
    }

    /// Asks the file and the helper again. Returns whether there are newer headers than `refused`.
    pub fn renew(&self, refused: u32) -> Result<bool, String> {
        let _renewing = lock(&self.renewing);
        let State { edition, renewed, gatherings, .. } = *self.state();
        // Only the first headers may be refused as soon as they are given, since a helper may have kept them.
        if edition != refused
            || renewed.is_some_and(|it| gatherings > 1 && it.elapsed() < SHORTEST_LIFE)
        {
            return Ok(edition != refused);
        }
        let (pairs, expires) = self.gather()?;
        let mut headers = HeaderMap::new();
        for (name, value) in &pairs {
            let key = HeaderName::from_bytes(name.as_bytes());
            let key = key.map_err(|_| "a remote header has a name that HTTP does not allow")?;
            let mut value: HeaderValue =
                value.parse().ok().filter(|_| value.is_ascii()).ok_or_else(|| {
                    format!("the value of the remote header {key} must be one line of ASCII")
                })?;
            value.set_sensitive(true);
            headers.append(key, value);
        }
        let values =
            pairs.iter().flat_map(|(_, value)| [value, value.rsplit(' ').next().unwrap_or(value)]);
        let mut state = self.state();
        state.secrets.extend(values.filter(|it| it.len() >= SHORTEST_SECRET).map(String::from));
        state.secrets.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
        state.secrets.dedup();
        let is_new = headers != state.headers || renewed.is_none();
        (state.headers, state.renewed, state.expires) = (headers, Some(Instant::now()), expires);
        state.edition += u32::from(is_new);
        state.gatherings += 1;
        Ok(is_new)
    }

    /// Hides the secrets in a message of the server, which may quote them.
    pub fn hide(&self, text: &str) -> String {
        let state = self.state();
        state.secrets.iter().fold(text.to_owned(), |text, secret| text.replace(secret, "[hidden]"))
    }

    /// Completes "hint: …", for a server that has refused them.
    pub fn advice(&self) -> String {
        match &*self.settings {
            Settings { address: Address::S3(..), bucket, .. } => match bucket.keys {
                Keys::Anonymous => "set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY".into(),
                _ => "the keys may be wrong or have expired, or may not be for this bucket".into(),
            },
            Settings { credential_helper: Some(helper), .. } => {
                format!("what {} gives may have expired; log in again", helper.display())
            }
            Settings { token_file: Some(file), .. } => {
                format!("the token in {} may have expired; put a new one there", file.display())
            }
            Settings { headers, .. } if !headers.is_empty() => {
                "a key or token in remote.headers may have expired".into()
            }
            _ => "set remote.token-file, remote.credential-helper or remote.headers".into(),
        }
    }

    fn gather(&self) -> Result<(Pairs, Option<SystemTime>), String> {
        let (mut pairs, mut expires) = (self.settings.headers.clone(), None);
        if let Some(file) = &self.settings.token_file {
            let bytes = std::fs::read(file).map_err(|error| error.to_string());
            let text = bytes
                .and_then(|bytes| hone_base::text::decode(&bytes))
                .map_err(|error| format!("cannot read the token in {}: {error}", file.display()))?;
            match text.trim() {
                "" => return Err(format!("{} holds no token", file.display())),
                token => {
                    let token = token.strip_prefix("Bearer ").unwrap_or(token);
                    pairs.push(("authorization".into(), format!("Bearer {token}")));
                }
            }
        }
        if let Some(helper) = &self.settings.credential_helper {
            let address = &self.settings.address;
            let method = if matches!(address, Address::Grpc(_)) { FIRST_METHOD } else { "" };
            let answer = ask(helper, &format!("{address}{method}"))
                .map_err(|reason| format!("the credential helper {} {reason}", helper.display()))?;
            let time = answer.expires.and_then(|it| chrono::DateTime::parse_from_rfc3339(&it).ok());
            expires = time.map(SystemTime::from);
            for (name, values) in answer.headers {
                pairs.retain(|(other, _)| !other.eq_ignore_ascii_case(&name));
                pairs.extend(values.into_iter().map(|value| (name.clone(), value)));
            }
        }
        Ok((pairs, expires))
    }

    fn state(&self) -> MutexGuard<'_, State> {
        lock(&self.state)
    }
}

/// Nothing that the helper prints is repeated, since any of it may be secret.
fn ask(helper: &Path, uri: &str) -> Result<Answer, String> {
    let mut command = Command::new(helper);
    command.arg("get").stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
    let mut child = command.spawn().map_err(|error| format!("cannot be run: {error}"))?;
    // The helper need not read its input, so a failed write is no error.
    let _ = child.stdin.take().map(|mut it| writeln!(it, "{}", serde_json::json!({ "uri": uri })));
    let output = child.wait_with_output().map_err(|error| format!("cannot be run: {error}"))?;
    if !output.status.success() {
        let status = output.status;
        return Err(format!("failed with {status}; run it with the argument `get` to see why"));
    }
    serde_json::from_slice(&output.stdout)
        .map_err(|_| r#"did not print {"headers": {"NAME": ["VALUE"]}}"#.into())
}

/// In the form of a UUID.
pub fn unique_name() -> String {
    use std::hash::BuildHasher;
    let [a, b] = [0, 1].map(|it| std::hash::RandomState::new().hash_one(it));
    let text = format!("{a:016x}{b:016x}");
    format!("{}-{}-4{}-8{}-{}", &text[..8], &text[8..12], &text[13..16], &text[17..20], &text[20..])
}
