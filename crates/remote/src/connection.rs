//! Calls to the server: their channels, their patience, and what is tried again.

use crate::credentials::Credentials;
use crate::wire::{self, api};
use crate::{RemoteError, RemoteMode, Settings};
use api::capabilities_client::CapabilitiesClient;
use hone_base::lock;
use std::error::Error;
use std::path::Path;
use std::pin::pin;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant};
use tokio::time::{sleep, timeout};
use tonic::metadata::MetadataMap;
use tonic::transport::{Certificate, Channel, ClientTlsConfig, Endpoint, Identity};
use tonic::{Code, Request, Status};

/// What most servers allow on one connection.
const STREAMS_IN_A_CHANNEL: usize = 100;
/// A call may take this many times the patience, however many others are answered meanwhile.
const LONGEST_CALL: u32 = 6;
const SLOWEST_BYTES_A_SECOND: u64 = 512 << 10;
const FIRST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);
/// For a server that answers, but only with errors.
const MAX_ERRORS: u32 = 4;
pub const LARGEST_MESSAGE: usize = 64 << 20;

pub struct Connection {
    pub settings: Arc<Settings>,
    credentials: Arc<Credentials>,
    endpoint: Endpoint,
    shared: Channel,
    /// For executions, which hold a stream each. A channel's count of references is its load.
    pool: Mutex<Vec<Arc<Channel>>>,
    last_alive: Mutex<Instant>,
    has_answered: AtomicBool,
    /// Why no more calls are made.
    broken: OnceLock<String>,
}

#[derive(Clone, Copy)]
pub struct Capabilities {
    pub largest_batch: u64,
    pub compresses_streams: bool,
    pub compresses_batches: bool,
    pub executes: bool,
    pub version: Option<(i32, i32)>,
}

/// One try at a call.
pub struct Call {
    pub channel: Channel,
    headers: MetadataMap,
}

impl Call {
    pub fn request<T>(&self, message: T) -> Request<T> {
        Request::from_parts(self.headers.clone(), Default::default(), message)
    }
}

/// Makes a generated client for a call.
macro_rules! service {
    ($client:ident, $channel:expr) => {
        $client::new($channel.clone())
            .max_decoding_message_size($crate::connection::LARGEST_MESSAGE)
    };
}
pub(crate) use service;

impl Connection {
    /// Call it within a Tokio runtime. It does not connect until the first call.
    pub fn new(settings: Arc<Settings>, credentials: Credentials) -> Result<Self, String> {
        let endpoint = endpoint(&settings)?;
        let (pool, has_answered, broken) = Default::default();
        let (shared, last_alive) = (endpoint.connect_lazy(), Instant::now().into());
        let credentials = Arc::new(credentials);
        Ok(Self { settings, credentials, endpoint, shared, pool, last_alive, has_answered, broken })
    }

    pub async fn capabilities(&self) -> Result<Capabilities, RemoteError> {
        let ask = |call: Call| async move {
            let request = api::GetCapabilitiesRequest { instance_name: self.instance() };
            service!(CapabilitiesClient, call.channel).get_capabilities(call.request(request)).await
        };
        let answer = self.call(0, ask).await?;
        let answer = answer.map_err(|it| self.fail("say what it can do", &it))?.into_inner();
        let cache = answer.cache_capabilities.unwrap_or_default();
        let sha256 = api::digest_function::Value::Sha256 as i32;
        if !cache.digest_functions.is_empty() && !cache.digest_functions.contains(&sha256) {
            return Err(self.give_up("does not take SHA-256, the only digest that hone uses"));
        }
        let advertised = u64::try_from(cache.max_batch_total_size_bytes).ok().filter(|&it| it > 0);
        let version = answer.high_api_version.map(|it| (it.major, it.minor));
        Ok(Capabilities {
            largest_batch: advertised.map_or(wire::LARGEST_BATCH, |it| it.min(wire::LARGEST_BATCH)),
            compresses_streams: cache.supported_compressors.contains(&wire::ZSTD),
            compresses_batches: cache.supported_batch_update_compressors.contains(&wire::ZSTD),
            executes: answer.execution_capabilities.is_some_and(|it| it.exec_enabled),
            version,
        })
    }

    pub fn instance(&self) -> String {
        self.settings.instance.clone()
    }

    /// The name of a stream.
    pub fn resource(&self, rest: &str) -> String {
        match &self.settings.instance[..] {
            "" => rest.to_owned(),
            instance => format!("{instance}/{rest}"),
        }
    }

    /// Makes a call that moves some `bytes`, until it gets an answer. The inner error is an answer
    /// too, for the caller to judge. After the outer one, no call is made again.
    pub async fn call<T, F>(
        &self,
        bytes: u64,
        mut attempt: impl FnMut(Call) -> F,
    ) -> Result<Result<T, Status>, RemoteError>
    where
        F: Future<Output = Result<T, Status>>,
    {
        let mut retry = Retry::default();
        loop {
            let (call, edition) = self.begin(self.shared.clone())?;
            let status = match self.patiently(bytes, attempt(call)).await? {
                Ok(answer) => {
                    self.note_alive();
                    return Ok(Ok(answer));
                }
                Err(status) => status,
            };
            if !self.should_retry(&status, edition, &mut retry).await? {
                return Ok(Err(status));
            }
        }
    }

    /// Also returns the edition of its credentials.
    pub fn begin(&self, channel: Channel) -> Result<(Call, u32), RemoteError> {
        self.check()?;
        let (headers, edition) = self.credentials.headers();
        Ok((Call { channel, headers }, edition))
    }

    /// Waits before it returns `true`. `false` means that the status is the server's answer.
    pub async fn should_retry(
        &self,
        status: &Status,
        edition: u32,
        retry: &mut Retry,
    ) -> Result<bool, RemoteError> {
        // Only an error of the transport has a source.
        let is_unreachable = status.code() == Code::Unavailable || status.source().is_some();
        use Code::{Aborted, Cancelled, DeadlineExceeded, ResourceExhausted, Unknown};
        let is_transient = matches!(
            status.code(),
            Unknown | Aborted | ResourceExhausted | Cancelled | DeadlineExceeded
        );
        if status.code() == Code::Unauthenticated {
            let credentials = self.credentials.clone();
            let renewed = tokio::task::spawn_blocking(move || credentials.renew(edition));
            retry.errors += 1;
            return match self.patiently(0, renewed).await? {
                Ok(Ok(true)) if retry.errors <= MAX_ERRORS => Ok(true),
                Ok(Err(message)) => {
                    Err(RemoteError::Server(self.broken.get_or_init(|| message).clone()))
                }
                _ => Err(self.refusal(status)),
            };
        } else if !is_unreachable {
            self.note_alive();
            retry.errors += 1;
            if !is_transient || retry.errors > MAX_ERRORS {
                return Ok(false);
            }
        }
        // A server that has answered before may be restarting, and is worth waiting for.
        let policy = &self.settings.policy;
        let limit = match (self.has_answered.load(Ordering::Relaxed), policy.mode) {
            (false, _) => FIRST_PAUSE * 4,
            (true, RemoteMode::Remote) => policy.patience,
            (true, _) => policy.patience / 2,
        };
        if is_unreachable && retry.since.get_or_insert_with(Instant::now).elapsed() > limit {
            let (cause, advice) = (self.describe(status), self.advice(status));
            return Err(self.give_up(&format!("cannot be reached: {cause}{advice}")));
        }
        retry.pause = (retry.pause * 2).clamp(FIRST_PAUSE, LONGEST_PAUSE);
        sleep(retry.pause).await;
        Ok(true)
    }

    /// Gives up on a server that keeps silent.
    pub async fn patiently<T>(
        &self,
        bytes: u64,
        work: impl Future<Output = T>,
    ) -> Result<T, RemoteError> {
        let (started, mut work) = (Instant::now(), pin!(work));
        let patience = self.settings.policy.patience;
        let allowed = Duration::from_millis(bytes * 1000 / SLOWEST_BYTES_A_SECOND);
        loop {
            match timeout(patience / 4, &mut work).await {
                Ok(result) => return Ok(result),
                Err(_) => self.check()?,
            }
            let silence = started.max(*lock(&self.last_alive)).elapsed();
            // A stream shows its progress. A batch cannot, so it gets the time that its size needs.
            let leeway = if bytes <= wire::LARGEST_BATCH { allowed } else { Duration::ZERO };
            if silence > patience + leeway
                || started.elapsed() > patience * LONGEST_CALL + allowed * 4
            {
                let seconds = patience.as_secs_f32();
                return Err(
                    self.give_up(&format!("did not answer within {seconds} s (remote.timeout)"))
                );
            }
        }
    }

    /// Records that the server is alive: it has answered, or a stream has moved.
    pub fn note_alive(&self) {
        *lock(&self.last_alive) = Instant::now();
        self.has_answered.store(true, Ordering::Relaxed);
    }

    /// A channel with a spare stream, which is reserved for as long as the channel is held.
    pub fn lease(&self) -> Arc<Channel> {
        let mut pool = lock(&self.pool);
        if let Some(channel) = pool.iter().find(|it| Arc::strong_count(it) <= STREAMS_IN_A_CHANNEL)
        {
            return channel.clone();
        }
        let channel = Arc::new(self.endpoint.connect_lazy());
        pool.push(channel.clone());
        channel
    }

    pub fn check(&self) -> Result<(), RemoteError> {
        self.broken.get().map_or(Ok(()), |message| Err(RemoteError::Server(message.clone())))
    }

    /// `what` completes "the server could not …".
    pub fn complaint(&self, what: &str, status: &Status) -> String {
        let address = &self.settings.address;
        format!("the remote server {address} could not {what}: {}", self.describe(status))
    }

    /// As [`Self::complaint`], and no further call is made to the server.
    pub fn fail(&self, what: &str, status: &Status) -> RemoteError {
        match status.code() {
            Code::PermissionDenied => self.refusal(status),
            _ => {
                let (cause, advice) = (self.describe(status), self.advice(status));
                self.give_up(&format!("could not {what}: {cause}{advice}"))
            }
        }
    }

    pub fn hide_secrets(&self, text: &str) -> String {
        self.credentials.hide(text)
    }

    fn refusal(&self, status: &Status) -> RemoteError {
        let advice = self.credentials.advice();
        let cause = self.describe(status);
        self.give_up(&format!("refuses hone's credentials: {cause}\nhint: {advice}"))
    }

    fn give_up(&self, what: &str) -> RemoteError {
        let withheld = self.settings.withheld.as_ref().map(|it| format!("\nnote: {it}"));
        let message = || {
            let address = &self.settings.address;
            format!("the remote server {address} {what}{}", withheld.unwrap_or_default())
        };
        RemoteError::Server(self.broken.get_or_init(message).clone())
    }

    fn describe(&self, status: &Status) -> String {
        let cause = std::iter::successors(status.source(), |&error| error.source()).last();
        self.hide_secrets(&match (cause, status.message()) {
            (Some(cause), _) => cause.to_string(),
            (None, "") => format!("{:?}", status.code()),
            (None, message) => format!("{} ({:?})", message.trim(), status.code()),
        })
    }

    /// A hint, if the server has never answered.
    fn advice(&self, status: &Status) -> &'static str {
        let (text, settings) = (self.describe(status).to_lowercase(), &self.settings);
        match status.code() {
            Code::InvalidArgument | Code::NotFound if text.contains("instance") => {
                "\nhint: check remote.instance"
            }
            _ if self.has_answered.load(Ordering::Relaxed) || status.source().is_none() => "",
            _ if text.contains("refused") || text.contains("lookup") => "",
            _ if text.contains("invalid peer certificate") => {
                "\nhint: remote.ca-file names the certificate to trust, which must be for this host"
            }
            _ if !settings.address.is_secure => {
                "\nhint: if it uses TLS, its address starts with grpcs://"
            }
            _ if settings.identity.is_none() => {
                "\nhint: it may want remote.cert-file and remote.key-file; or without TLS, its address starts with grpc://"
            }
            _ => {
                "\nhint: it may not trust remote.cert-file; or without TLS, its address starts with grpc://"
            }
        }
    }
}

#[derive(Default)]
pub struct Retry {
    since: Option<Instant>,
    errors: u32,
    pause: Duration,
}

fn endpoint(settings: &Settings) -> Result<Endpoint, String> {
    let read = |file: &Path| {
        std::fs::read(file).map_err(|it| format!("cannot read {}: {it}", file.display()))
    };
    let pem = |file: &Path| {
        let text = read(file)?;
        let start = text.windows(10).position(|it| it == b"-----BEGIN");
        start
            .map(|start| text[start..].to_vec())
            .ok_or(format!("{} is not in the PEM format", file.display()))
    };
    let endpoint =
        Endpoint::from_shared(settings.address.url()).map_err(|error| error.to_string())?;
    // Servers drop a client that sends pings of its own, so the kernel keeps the connection alive.
    let endpoint = endpoint
        .tcp_keepalive(Some(Duration::from_secs(15)))
        .tcp_keepalive_interval(Some(Duration::from_secs(5)));
    let endpoint =
        endpoint.initial_stream_window_size(8 << 20).initial_connection_window_size(32 << 20);
    if !settings.address.is_secure {
        return Ok(endpoint);
    }
    let mut tls = match &settings.ca_file {
        Some(file) => ClientTlsConfig::new().ca_certificate(Certificate::from_pem(pem(file)?)),
        None => ClientTlsConfig::new().with_native_roots(),
    };
    if let Some((certificate, key)) = &settings.identity {
        tls = tls.identity(Identity::from_pem(pem(certificate)?, pem(key)?));
    }
    endpoint.tls_config(tls).map_err(|error| {
        let cause = std::iter::successors(error.source(), |&it| it.source()).last();
        format!("cannot set up TLS: {}", cause.map_or(error.to_string(), |it| it.to_string()))
    })
}
