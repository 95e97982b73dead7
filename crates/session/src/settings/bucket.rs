//! The endpoint, the region and the keys of an `s3://` address, from hone's settings and Amazon's.

use super::Sources;
use anyhow::{Context, Result, anyhow, bail, ensure};
use hone_project::variables::outer;
use hone_remote::{Address, Keys};
use std::path::PathBuf;

const ENDPOINT: &str = "remote.endpoint";
const METADATA: &str = "remote.metadata-keys";
const KEY_ID: &str = "AWS_ACCESS_KEY_ID";
const SECRET: &str = "AWS_SECRET_ACCESS_KEY";
const SESSION_TOKEN: &str = "AWS_SESSION_TOKEN";
const STS: &str = "AWS_ENDPOINT_URL_STS";
const WEB_IDENTITY: [&str; 4] =
    ["AWS_WEB_IDENTITY_TOKEN_FILE", "AWS_ROLE_ARN", "AWS_ROLE_SESSION_NAME", STS];
const CONTAINER: [&str; 3] = [
    "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI",
    "AWS_CONTAINER_CREDENTIALS_FULL_URI",
    "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE",
];

impl Sources {
    /// `None` is Amazon's.
    pub(super) fn endpoint(&self) -> Result<Option<Address>> {
        let names = ["AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "AWS_ENDPOINT"];
        let Some((text, name)) = self.text(ENDPOINT).or_else(|| self.first_variable(&names)) else {
            return Ok(None);
        };
        match Address::parse(text.trim()) {
            Ok(address @ Address::Http(..)) => Ok(Some(address)),
            Err(reason) if text.starts_with("http") => Err(anyhow!("{name} {reason}")),
            _ => bail!("{name} must start with https:// or http://"),
        }
    }

    /// It becomes a part of a host's name.
    pub(super) fn region(&self) -> Result<Option<String>> {
        let of_amazon = || self.first_variable(&["AWS_REGION", "AWS_DEFAULT_REGION"]);
        match self.text("remote.region").or_else(of_amazon) {
            Some((text, name))
                if text.contains(|it: char| !it.is_ascii_alphanumeric() && it != '-') =>
            {
                bail!("{name} is '{text}', but must be a region such as eu-west-1")
            }
            region => Ok(region.map(|it| it.0)),
        }
    }

    /// The user's keys, whether or not they may go to this bucket.
    pub(super) fn keys(&self) -> Result<Keys> {
        let variable = |name: &str| self.users_variable(name);
        let all = |names: &[&'static str]| {
            names.iter().filter_map(|&name| Some((name, variable(name)?))).collect()
        };
        if let Some(keys) = given(variable)? {
            return Ok(keys);
        } else if WEB_IDENTITY[..2].iter().all(|it| variable(it).is_some()) {
            let is_safe = |it: String| Address::parse(&it).is_ok_and(|it| !it.is_exposed());
            ensure!(variable(STS).is_none_or(is_safe), "{STS} must start with https://");
            return Ok(Keys::Service(all(&WEB_IDENTITY)));
        } else if self.only(true, |it| it.is_users).optional_switch(METADATA)? == Some(true) {
            return Ok(Keys::Service(all(&CONTAINER)));
        }
        let usual = || Some(PathBuf::from(variable("HOME")?).join(".aws/credentials"));
        let file = variable("AWS_SHARED_CREDENTIALS_FILE").map(PathBuf::from).or_else(usual);
        let Some(file) = file.filter(|it| it.is_file()) else { return Ok(Keys::Anonymous) };
        // The parser's error may quote a key.
        let mut profiles = configparser::ini::Ini::new_cs();
        let text = std::fs::read(&file).ok().and_then(|it| hone_base::text::decode(&it).ok());
        text.and_then(|it| profiles.read(it).ok())
            .with_context(|| format!("cannot read {}", file.display()))?;
        let profile = variable("AWS_PROFILE").unwrap_or("default".into());
        let keys = given(|name| profiles.get(&profile, &name.to_lowercase()));
        Ok(keys.with_context(|| format!("in {}", file.display()))?.unwrap_or_default())
    }

    /// As the user set it. A project's preset may have changed it since.
    pub(super) fn users_variable(&self, name: &str) -> Option<String> {
        let value = outer(name, &self.environment)?.to_string_lossy().trim().to_owned();
        (!value.is_empty()).then_some(value)
    }

    /// Its value and its name.
    pub(super) fn first_variable(&self, names: &[&str]) -> Option<(String, String)> {
        names.iter().find_map(|&name| Some((self.users_variable(name)?, name.into())))
    }
}

fn given(value: impl Fn(&str) -> Option<String>) -> Result<Option<Keys>> {
    match (value(KEY_ID), value(SECRET)) {
        (Some(id), Some(secret)) => {
            Ok(Some(Keys::Given { id, secret, session_token: value(SESSION_TOKEN) }))
        }
        (None, None) => Ok(None),
        _ => bail!("a bucket needs both {KEY_ID} and {SECRET}"),
    }
}
