//! The channels to a server: over TCP, a Unix socket or a proxy's tunnel.

use crate::credentials::unique_name;
use crate::link::{Lane, Link, root_cause};
use crate::settings::read_pem;
use crate::wire::api;
use crate::{Address, RemoteError, Settings};
use hone_base::lock;
use http::HeaderMap;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::legacy::connect::proxy::Tunnel;
use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use prost::Message;
use std::sync::{Arc, Mutex};
use std::time::Duration;
use tonic::metadata::{BinaryMetadataValue, MetadataMap};
use tonic::transport::{Certificate, Channel, ClientTlsConfig, Endpoint, Identity};
use tonic::{Request, Status};

/// What most servers allow on one connection.
const STREAMS_IN_A_CHANNEL: usize = 100;
const REQUEST_METADATA: &str = "build.bazel.remote.execution.v2.requestmetadata-bin";
/// Servers drop a client that sends pings of its own, so the kernel keeps the connection alive.
const KEEP_ALIVE: Option<Duration> = Some(Duration::from_secs(15));
pub const LARGEST_MESSAGE: usize = 64 << 20;

pub struct Connection {
    pub link: Arc<Link>,
    endpoint: Endpoint,
    proxy: Option<Intercept>,
    /// Names hone and this build, for the server's own pages.
    about: BinaryMetadataValue,
    shared: Channel,
    /// For executions, which hold a stream each. A channel's count of references is its load.
    pool: Mutex<Vec<Arc<Channel>>>,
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
            .max_decoding_message_size($crate::server::connection::LARGEST_MESSAGE)
    };
}
pub(crate) use service;

impl Connection {
    /// Call it within a Tokio runtime. It does not connect until the first call.
    pub fn new(link: Arc<Link>) -> Result<Self, String> {
        let endpoint = endpoint(&link.settings)?;
        let proxy = proxy_for(&link.settings, &endpoint)?;
        let tool_version = env!("CARGO_PKG_VERSION").into();
        let about = api::RequestMetadata {
            tool_details: Some(api::ToolDetails { tool_name: "hone".into(), tool_version }),
            tool_invocation_id: unique_name(),
            ..Default::default()
        };
        let about = BinaryMetadataValue::from_bytes(&about.encode_to_vec());
        let shared = open(&endpoint, proxy.as_ref());
        Ok(Self { link, endpoint, proxy, about, shared, pool: Mutex::default() })
    }

    pub fn instance(&self) -> String {
        self.link.settings.instance.clone()
    }

    /// The name of a stream.
    pub fn resource(&self, rest: &str) -> String {
        match &self.link.settings.instance[..] {
            "" => rest.to_owned(),
            instance => format!("{instance}/{rest}"),
        }
    }

    /// As [`Link::call`].
    pub async fn call<T, F>(
        &self,
        lane: Lane,
        bytes: u64,
        mut attempt: impl FnMut(Call) -> F,
    ) -> Result<Result<T, Status>, RemoteError>
    where
        F: Future<Output = Result<T, Status>>,
    {
        self.link.call(lane, bytes, |headers| attempt(self.on(&self.shared, headers))).await
    }

    pub fn on(&self, channel: &Channel, headers: HeaderMap) -> Call {
        let mut headers = MetadataMap::from_headers(headers);
        headers.insert_bin(REQUEST_METADATA, self.about.clone());
        Call { channel: channel.clone(), headers }
    }

    /// A channel with a spare stream, which is reserved for as long as the channel is held.
    pub fn lease(&self) -> Arc<Channel> {
        let mut pool = lock(&self.pool);
        if let Some(channel) = pool.iter().find(|it| Arc::strong_count(it) <= STREAMS_IN_A_CHANNEL)
        {
            return channel.clone();
        }
        let channel = Arc::new(open(&self.endpoint, self.proxy.as_ref()));
        pool.push(channel.clone());
        channel
    }
}

fn open(endpoint: &Endpoint, proxy: Option<&Intercept>) -> Channel {
    let Some(proxy) = proxy else { return endpoint.connect_lazy() };
    let mut connector = HttpConnector::new();
    connector.set_nodelay(true);
    connector.set_keepalive(KEEP_ALIVE);
    let mut tunnel = Tunnel::new(proxy.uri().clone(), connector);
    if let Some(password) = proxy.basic_auth() {
        tunnel = tunnel.with_auth(password.clone());
    }
    endpoint.connect_with_connector_lazy(tunnel)
}

fn proxy_for(settings: &Settings, endpoint: &Endpoint) -> Result<Option<Intercept>, String> {
    let proxies = &settings.proxies;
    let matcher = Matcher::builder()
        .http(proxies.http.clone().unwrap_or_default())
        .https(proxies.https.clone().unwrap_or_default())
        .no(proxies.all_exceptions());
    let matcher = matcher.build_strict().map_err(|_| "a proxy's variable holds no URL")?;
    match settings.address.host().and_then(|_| matcher.intercept(endpoint.uri())) {
        Some(proxy) if proxy.uri().scheme_str() != Some("http") => Err(format!(
            "{} cannot be reached through a proxy whose address does not start with http://",
            settings.address.title()
        )),
        proxy => Ok(proxy),
    }
}

fn endpoint(settings: &Settings) -> Result<Endpoint, String> {
    let url = match &settings.address {
        Address::Grpc(host) => host.url(),
        socket => socket.to_string(),
    };
    let endpoint = Endpoint::from_shared(url)
        .map_err(|error| error.to_string())?
        .tcp_keepalive(KEEP_ALIVE)
        .tcp_keepalive_interval(Some(Duration::from_secs(5)))
        .initial_stream_window_size(8 << 20)
        .initial_connection_window_size(32 << 20);
    if !settings.is_secure() {
        return Ok(endpoint);
    }
    let mut tls = match &settings.ca_file {
        Some(file) => ClientTlsConfig::new().ca_certificate(Certificate::from_pem(read_pem(file)?)),
        None => ClientTlsConfig::new().with_native_roots(),
    };
    if let Some((certificate, key)) = &settings.identity {
        tls = tls.identity(Identity::from_pem(read_pem(certificate)?, read_pem(key)?));
    }
    endpoint.tls_config(tls).map_err(|error| format!("cannot set up TLS: {}", root_cause(&error)))
}
