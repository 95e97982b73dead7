//! Stands between hone and a real server, keeps what hone sends, and may meddle.

use super::any_call::{Bytes, Replies, serve};
use super::server::{Server, settings};
use futures_util::{FutureExt, StreamExt, stream};
use prost::Message;
use std::sync::{Arc, Mutex};
use tokio::runtime::Runtime;
use tonic::transport::Endpoint;
use tonic::{Code, Request, Status};

pub use bazel_remote_apis::build::bazel::remote::execution::v2 as api;
pub use bazel_remote_apis::google::bytestream;

/// A call that is refused with this is never answered.
pub const SILENCE: Code = Code::OutOfRange;

/// Each is given the method's short name.
pub trait Meddler: Send + Sync + 'static {
    fn request(&self, _method: &str, _messages: &mut Vec<Vec<u8>>) -> Result<(), Status> {
        Ok(())
    }

    /// `request` is the first message as hone sent it, and `index` counts the replies to it.
    fn reply(
        &self,
        _method: &str,
        _request: &[u8],
        _index: usize,
        _reply: &mut Vec<u8>,
    ) -> Result<(), Status> {
        Ok(())
    }
}

impl Meddler for () {}

pub struct OnRequest<F>(pub F);

impl<F: Fn(&str) -> Result<(), Status> + Send + Sync + 'static> Meddler for OnRequest<F> {
    fn request(&self, method: &str, _: &mut Vec<Vec<u8>>) -> Result<(), Status> {
        self.0(method)
    }
}

type Calls = Vec<(String, Vec<Vec<u8>>)>;

pub struct Proxy {
    _runtime: Runtime,
    pub port: u16,
    calls: Arc<Mutex<Calls>>,
}

impl Proxy {
    pub fn to(server: &Server, meddler: impl Meddler) -> Self {
        let (runtime, calls) = (Runtime::new().unwrap(), Arc::new(Mutex::new(Calls::new())));
        let entered = runtime.enter();
        let channel = Endpoint::from_shared(format!("http://127.0.0.1:{}", server.port))
            .unwrap()
            .connect_lazy();
        let (log, meddler) = (calls.clone(), Arc::new(meddler));
        let port = serve(move |path, mut messages| {
            let (method, meddler) = (path.rsplit('/').next().unwrap().to_owned(), meddler.clone());
            let (mut client, first) = (
                tonic::client::Grpc::new(channel.clone()),
                messages.first().cloned().unwrap_or_default(),
            );
            log.lock().unwrap().push((method.clone(), messages.clone()));
            let forward = async move {
                match meddler.request(&method, &mut messages) {
                    Err(status) if status.code() == SILENCE => std::future::pending().await,
                    result => result?,
                }
                client.ready().await.map_err(|it| Status::unavailable(it.to_string()))?;
                let replies = client
                    .streaming(Request::new(stream::iter(messages)), path.parse().unwrap(), Bytes)
                    .await?;
                let meddle = move |(index, reply): (usize, Result<Vec<u8>, Status>)| {
                    let mut reply = reply?;
                    meddler.reply(&method, &first, index, &mut reply).map(|()| reply)
                };
                Ok::<Replies, _>(replies.into_inner().enumerate().map(meddle).boxed())
            };
            forward.boxed()
        });
        drop(entered);
        Self { _runtime: runtime, port: port.unwrap(), calls }
    }

    pub fn mode(&self, mode: &str) -> String {
        settings(self.port, mode)
    }

    /// The first message of each call of a method.
    pub fn calls<M: Message + Default>(&self, method: &str) -> Vec<M> {
        let calls = self.calls.lock().unwrap();
        let wanted = calls.iter().filter(|call| call.0 == method);
        wanted.filter_map(|call| Some(M::decode(&call.1.first()?[..]).unwrap())).collect()
    }

    pub fn count(&self, method: &str) -> usize {
        self.calls.lock().unwrap().iter().filter(|call| call.0 == method).count()
    }

    /// The small blobs that have been sent.
    pub fn uploads(&self) -> Vec<api::batch_update_blobs_request::Request> {
        let batches = self.calls::<api::BatchUpdateBlobsRequest>("BatchUpdateBlobs");
        batches.into_iter().flat_map(|batch| batch.requests).collect()
    }
}

pub fn edit<M: Message + Default>(bytes: &mut Vec<u8>, change: impl FnOnce(&mut M)) {
    let mut message = M::decode(&bytes[..]).unwrap();
    change(&mut message);
    *bytes = message.encode_to_vec();
}

/// As the engine has it, for what no build would do.
pub fn client(port: u16) -> hone_remote::Client {
    use hone_remote::{Policy, RemoteMode};
    let (patience, private_files) = (std::time::Duration::from_secs(100), Vec::new());
    let policy = Policy {
        mode: RemoteMode::Remote,
        jobs: 1,
        runs_links: true,
        is_read_only: false,
        patience,
        head_start: std::time::Duration::from_secs(1),
        private_files,
    };
    let address = hone_remote::Address::parse(&format!("grpc://127.0.0.1:{port}")).unwrap();
    hone_remote::Client::new(hone_remote::Settings::new(address, policy), None)
}
