//! The headers of each call. Their values are secret, and are kept out of every message.

use crate::Settings;
use crate::wire::api;
use hone_base::lock;
use prost::Message;
use serde::Deserialize;
use std::collections::BTreeMap;
use std::io::Write;
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};
use tonic::metadata::{MetadataKey, MetadataMap, MetadataValue};

const REQUEST_METADATA: &str = "build.bazel.remote.execution.v2.requestmetadata-bin";
/// Many calls are refused at once when a token expires, and one renewal serves them all.
const SHORTEST_LIFE: Duration = Duration::from_secs(1);
/// A shorter value is a word such as "on", which a message may well need.
const SHORTEST_SECRET: usize = 4;

pub struct Credentials {
    settings: Arc<Settings>,
    invocation: String,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    headers: MetadataMap,
    /// Counts the changes of the headers.
    edition: u32,
    renewed: Option<Instant>,
    /// The values to hide, expired ones too, the longest first.
    secrets: Vec<String>,
}

/// What a credential helper answers, in the protocol that Bazel uses.
#[derive(Deserialize)]
struct Answer {
    #[serde(default)]
    headers: BTreeMap<String, Vec<String>>,
}

impl Credentials {
    pub fn load(settings: Arc<Settings>) -> Result<Self, String> {
        let credentials = Self { settings, invocation: unique_name(), state: Mutex::default() };
        credentials.renew(0).map(|_| credentials)
    }

    pub fn headers(&self) -> (MetadataMap, u32) {
        let state = self.state();
        (state.headers.clone(), state.edition)
    }

    /// Asks the file and the helper again. Returns whether there are newer headers than `refused`.
    pub fn renew(&self, refused: u32) -> Result<bool, String> {
        let mut state = self.state();
        if state.edition != refused
            || state.renewed.is_some_and(|it| refused > 1 && it.elapsed() < SHORTEST_LIFE)
        {
            return Ok(state.edition != refused);
        }
        let pairs = self.gather()?;
        let mut headers = MetadataMap::new();
        for (name, value) in &pairs {
            let key = MetadataKey::from_bytes(name.to_ascii_lowercase().as_bytes());
            let key = key.map_err(|_| "a remote header has a name that HTTP does not allow")?;
            let mut value: MetadataValue<_> =
                value.parse().ok().filter(|_| value.is_ascii()).ok_or_else(|| {
                    format!("the value of the remote header {key} must be one line of ASCII")
                })?;
            value.set_sensitive(true);
            headers.append(key, value);
        }
        let tool_version = env!("CARGO_PKG_VERSION").into();
        let tool = api::ToolDetails { tool_name: "hone".into(), tool_version };
        let about = api::RequestMetadata {
            tool_details: Some(tool),
            tool_invocation_id: self.invocation.clone(),
            ..Default::default()
        };
        headers.insert_bin(REQUEST_METADATA, MetadataValue::from_bytes(&about.encode_to_vec()));
        let values =
            pairs.iter().flat_map(|(_, value)| [value, value.rsplit(' ').next().unwrap_or(value)]);
        state.secrets.extend(values.filter(|it| it.len() >= SHORTEST_SECRET).map(String::from));
        state.secrets.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
        let is_new = headers.as_ref() != state.headers.as_ref();
        (state.headers, state.renewed) = (headers, Some(Instant::now()));
        state.edition += u32::from(is_new);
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

    fn gather(&self) -> Result<Vec<(String, String)>, String> {
        let mut pairs = self.settings.headers.clone();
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
            let answer = ask(helper, &self.settings.address.url())
                .map_err(|reason| format!("the credential helper {} {reason}", helper.display()))?;
            for (name, values) in answer.headers {
                pairs.retain(|(other, _)| !other.eq_ignore_ascii_case(&name));
                pairs.extend(values.into_iter().map(|value| (name.clone(), value)));
            }
        }
        Ok(pairs)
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
