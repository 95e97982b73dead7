//! How to reach a shared cache, and how to be let in.

use crate::{Address, Policy, Proxies};
use std::path::{Path, PathBuf};
use std::time::Duration;

/// It has no `Debug`, since headers and keys are secret.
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
    pub bucket: BucketSettings,
    pub proxies: Proxies,
    /// Which credentials the server does not get, and how to have them sent.
    pub withheld: Option<String>,
    /// The program that takes [`crate::AGENT_FLAG`].
    pub agent: PathBuf,
    /// For a trial, which must end even if no worker takes it, and for which any fault is an error.
    pub longest_action: Option<Duration>,
}

/// For an `s3://` address.
#[derive(Clone, Default)]
pub struct BucketSettings {
    /// `None` is Amazon's.
    pub endpoint: Option<Address>,
    pub region: Option<String>,
    pub keys: Keys,
}

#[derive(Clone, Default)]
pub enum Keys {
    /// Requests are not signed.
    #[default]
    Anonymous,
    Given {
        id: String,
        secret: String,
        session_token: Option<String>,
    },
    /// A service hands keys out. These are its settings, named as Amazon's variables are.
    /// With none, it is the metadata service of the cloud that this machine is in.
    Service(Vec<(&'static str, String)>),
}

impl Settings {
    /// With no credentials.
    pub fn new(address: Address, policy: Policy) -> Self {
        Self {
            address,
            policy,
            instance: String::new(),
            platform: Vec::new(),
            headers: Vec::new(),
            token_file: None,
            credential_helper: None,
            ca_file: None,
            identity: None,
            bucket: BucketSettings::default(),
            proxies: Proxies::default(),
            withheld: None,
            agent: PathBuf::new(),
            longest_action: None,
        }
    }

    /// Whether calls to it go over TLS.
    pub fn is_secure(&self) -> bool {
        match (&self.address, &self.bucket.endpoint) {
            (Address::S3(..), None) => true,
            (_, Some(address)) | (address, None) => address.host().is_some_and(|it| it.is_secure),
        }
    }
}

/// The content of a file of certificates or keys, from its first block on.
pub fn read_pem(file: &Path) -> Result<Vec<u8>, String> {
    let text = std::fs::read(file).map_err(|it| format!("cannot read {}: {it}", file.display()))?;
    let start = text.windows(10).position(|it| it == b"-----BEGIN");
    start
        .map(|start| text[start..].to_vec())
        .ok_or(format!("{} is not in the PEM format", file.display()))
}
