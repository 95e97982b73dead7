//! The settings under `[remote]`.

use super::credentials::{CA, CERTIFICATE, Grant, HEADERS, HELPER, KEY, TOKEN, grant};
use super::{Sources, ninja_program, variable_for};
use anyhow::{Result, anyhow, bail};
use hone_remote::{
    Address, BucketSettings, Policy, Proxies, RemoteMode, Settings as RemoteSettings,
};
use std::path::PathBuf;
use std::time::Duration;

const DEFAULT_JOBS: usize = 200;
/// Each remote job has a thread that waits for it.
const MAX_JOBS: usize = 10_000;

impl Sources {
    pub(super) fn remote(&self) -> Result<Option<RemoteSettings>> {
        let mode = self.parsed("remote.mode", "cache, hybrid or remote", |text| match text {
            "cache" => Some(RemoteMode::Cache),
            "hybrid" => Some(RemoteMode::Hybrid),
            "remote" => Some(RemoteMode::Remote),
            _ => None,
        })?;
        let mode = mode.unwrap_or(RemoteMode::Hybrid);
        let jobs = |text: &str| text.parse().ok().filter(|jobs| (1..=MAX_JOBS).contains(jobs));
        let seconds = |text: &str| text.parse().ok().filter(|it| (1..=86_400).contains(it));
        let seconds = self.parsed("remote.timeout", "a number of seconds, up to a day", seconds)?;
        let each = [
            self.only(true, |_| false),
            self.only(false, |it| it.is_users),
            self.only(false, |it| !it.is_users),
        ];
        let private_files = each.iter().flat_map(|sources| {
            [TOKEN, HELPER, KEY].into_iter().filter_map(|it| sources.file(it)?.canonicalize().ok())
        });
        let jobs = self.parsed("remote.jobs", "a number from 1 to 10000", jobs)?;
        let default_seconds = if mode == RemoteMode::Remote { 60 } else { 5 };
        let mut policy = Policy {
            mode,
            jobs: jobs.unwrap_or(DEFAULT_JOBS),
            runs_links: self.switch("remote.links")?,
            is_read_only: self.optional_switch("remote.read-only")?.unwrap_or(false),
            patience: Duration::from_secs(seconds.unwrap_or(default_seconds)),
            head_start: Duration::from_secs(1),
            private_files: private_files.collect(),
        };
        let (platform, _) = (self.pairs("remote.platform")?, self.pairs(HEADERS)?);
        // The settings above are checked even with no server, so that a mistake shows before one is named.
        let Some((address, name)) = self.text("remote.address").filter(|it| it.0.trim() != "off")
        else {
            return Ok(None);
        };
        let address =
            Address::parse(address.trim()).map_err(|reason| anyhow!("{name} {reason}"))?;
        if address.is_plain() {
            if mode == RemoteMode::Remote {
                bail!("remote.mode is remote, but {name} names a plain cache, which runs nothing");
            }
            policy.mode = RemoteMode::Cache;
        }
        let (endpoint, region) = match address {
            Address::S3(..) => (self.endpoint()?, self.region()?),
            _ => (None, None),
        };
        let grant = grant(self, &address, endpoint.as_ref())?;
        let ca_file = self.only(true, |it| it.is_users || !grant.has_credentials()).file(CA);
        let Grant { sources: granted, keys, withheld } = grant;
        let identity = match (granted.file(CERTIFICATE), granted.file(KEY)) {
            (Some(certificate), Some(key)) => Some((certificate, key)),
            (None, None) => None,
            _ => bail!("mutual TLS needs both {CERTIFICATE} and {KEY}"),
        };
        let host = endpoint.as_ref().unwrap_or(&address).host();
        if host.is_some_and(|it| !it.is_secure) && (identity.is_some() || self.file(CA).is_some()) {
            let scheme = if address.is_plain() { "https" } else { "grpcs" };
            let name = if endpoint.is_some() { "the endpoint" } else { &name };
            bail!("{name} must start with {scheme}://, since certificates are set");
        }
        Ok(Some(RemoteSettings {
            instance: self.text("remote.instance").map(|it| it.0).unwrap_or_default(),
            platform,
            headers: granted.pairs(HEADERS)?,
            token_file: granted.file(TOKEN),
            credential_helper: granted.file(HELPER),
            ca_file,
            identity,
            bucket: BucketSettings { endpoint, region, keys },
            proxies: self.proxies(&address),
            withheld,
            agent: ninja_program(&self.environment)?,
            ..RemoteSettings::new(address, policy)
        }))
    }

    fn proxies(&self, address: &Address) -> Proxies {
        let usual = Proxies::from_variables(|name| self.users_variable(name));
        match self.users_variable("grpc_proxy").filter(|_| !address.is_plain()) {
            Some(proxy) => Proxies { http: Some(proxy.clone()), https: Some(proxy), ..usual },
            None => usual,
        }
    }

    pub(super) fn downloads_all(&self) -> Result<bool> {
        let parse = |text: &str| ["needed", "all"].contains(&text).then_some(text == "all");
        Ok(self.parsed("remote.download", "needed or all", parse)?.unwrap_or(false))
    }

    pub(super) fn remote_paths(&self) -> Vec<(String, PathBuf)> {
        let keys = [TOKEN, HELPER, CA, CERTIFICATE, KEY].into_iter();
        keys.filter_map(|key| Some((variable_for(key), self.file(key)?))).collect()
    }

    /// Relative to the file that has the setting. A helper with a bare name is found on `PATH`.
    fn file(&self, key: &str) -> Option<PathBuf> {
        let (given, directory) = self.path_as_given(key)?;
        let is_bare = key == HELPER && given.components().count() == 1;
        let found = is_bare.then(|| hone_cc::find_program(&given, &self.environment)).flatten();
        std::path::absolute(found.unwrap_or_else(|| directory.join(given))).ok()
    }

    /// A table in a file comes as lines, so that its values may hold commas. None is repeated in
    /// an error, since it may be secret.
    fn pairs(&self, key: &str) -> Result<Vec<(String, String)>> {
        let Some((text, name)) = self.text(key) else { return Ok(Vec::new()) };
        let pair = |entry: &str| match entry.split_once('=') {
            Some((name, value)) if !name.trim().is_empty() => {
                Ok((name.trim().into(), value.trim().into()))
            }
            _ => bail!("{name} must be a list such as NAME=VALUE,NAME=VALUE"),
        };
        let entries = text.split(if text.contains('\n') { '\n' } else { ',' });
        entries.filter(|entry| !entry.trim().is_empty()).map(pair).collect()
    }
}
