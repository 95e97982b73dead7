//! The engine's [`Remote`]. Its threads block on work that one thread of this client drives.

use crate::connection::{Capabilities, Connection};
use crate::credentials::Credentials;
use crate::download::Downloads;
use crate::tree::Trees;
use crate::upload::{Source, Uploads};
use crate::{
    Blob, Download, Input, InputFile, Policy, Remote, RemoteError, RemoteMode, Request, Response,
    Settings, SharedResult,
};
use foldhash::HashMap;
use futures_util::{StreamExt, TryStreamExt, stream};
use hone_base::{Cancel, Digest, lock};
use hone_store::FileDigests;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;
use tokio::runtime::Runtime;
use tokio::sync::{OnceCell, Semaphore, watch};

const MAX_SHARES: usize = 64;
const MAX_DOWNLOADS: usize = 1024;

pub struct Client {
    state: Arc<State>,
    runtime: OnceLock<Result<Runtime, String>>,
}

struct State {
    settings: Arc<Settings>,
    digests: FileDigests,
    server: OnceCell<Result<Server, RemoteError>>,
    background: Background,
    shares: Semaphore,
    stops_sharing: AtomicBool,
    stops_executing: AtomicBool,
    warning: Arc<Warning>,
    agent: OnceLock<Result<InputFile, RemoteError>>,
}

/// The candidates under a key, the newest first, each by its id.
pub type Listing = Vec<(Digest, Blob)>;

/// A server that has answered.
pub struct Server {
    pub connection: Arc<Connection>,
    pub capabilities: Capabilities,
    pub uploads: Arc<Uploads>,
    pub downloads: Downloads,
    pub trees: Trees,
    /// What look-ups have found under each key, kept so that a new result can be added to it.
    pub listings: Mutex<HashMap<Digest, Listing>>,
    pub background: Background,
}

/// The tasks that a build waits for at its end.
#[derive(Clone, Default)]
pub struct Background(Arc<watch::Sender<usize>>);

/// The first warning, and whether it has been taken.
#[derive(Default)]
struct Warning(OnceLock<String>, AtomicBool);

impl Background {
    pub fn spawn(&self, work: impl Future<Output = ()> + Send + 'static) {
        let count = self.0.clone();
        count.send_modify(|count| *count += 1);
        tokio::spawn(async move {
            work.await;
            count.send_modify(|count| *count -= 1);
        });
    }
}

impl Client {
    /// `digests` remembers the agent's digest from one build to the next.
    pub fn new(settings: Settings, digests: FileDigests) -> Self {
        let (server, background, stops_sharing, stops_executing, warning, agent) =
            Default::default();
        let (settings, shares) = (Arc::new(settings), Semaphore::new(MAX_SHARES));
        let state = State {
            settings,
            digests,
            server,
            background,
            shares,
            stops_sharing,
            stops_executing,
            warning,
            agent,
        };
        Self { state: Arc::new(state), runtime: OnceLock::new() }
    }

    pub fn settings(&self) -> &Settings {
        &self.state.settings
    }

    fn runtime(&self) -> Result<&Runtime, RemoteError> {
        let start =
            || tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build();
        let runtime = self
            .runtime
            .get_or_init(|| start().map_err(|it| format!("cannot start a thread: {it}")));
        runtime.as_ref().map_err(|message| RemoteError::Server(message.clone()))
    }

    /// Warns of a failure of the server, where that is no error.
    pub(crate) fn with_server<T>(
        &self,
        cancel: &Cancel,
        work: impl AsyncFnOnce(&Server) -> Result<T, RemoteError>,
    ) -> Result<T, RemoteError> {
        let result = self.runtime()?.block_on(async {
            let server = unless_cancelled(cancel, self.state.server()).await?;
            unless_cancelled(cancel, work(server)).await
        });
        if let (Err(RemoteError::Server(message)), false) =
            (&result, self.policy().mode == RemoteMode::Remote)
        {
            self.warn(message.clone());
        }
        result
    }

    fn agent(&self) -> Result<InputFile, RemoteError> {
        let file = &self.state.settings.agent;
        let find = || {
            let (digest, stamp) = self.state.digests.of(file).map_err(|error| {
                let file = file.display();
                RemoteError::Server(format!(
                    "cannot read {file}, which runs on the workers: {error}"
                ))
            })?;
            let blob = Blob { digest, size: stamp.size };
            Ok(InputFile { blob, is_executable: true, source: Some(file.clone()) })
        };
        self.state.agent.get_or_init(find).clone()
    }
}

impl State {
    async fn server(&self) -> Result<&Server, RemoteError> {
        let connected = self.server.get_or_init(|| self.connect()).await;
        let server = connected.as_ref().map_err(RemoteError::clone)?;
        server.connection.check().map(|()| server)
    }

    async fn connect(&self) -> Result<Server, RemoteError> {
        let settings = self.settings.clone();
        let loading = tokio::task::spawn_blocking(move || Credentials::load(settings));
        let credentials =
            match tokio::time::timeout(self.settings.policy.patience * 2, loading).await {
                Ok(Ok(credentials)) => credentials,
                _ => Err("the credential helper did not answer in time (remote.timeout)".into()),
            };
        let connection = credentials.and_then(|it| Connection::new(self.settings.clone(), it));
        let connection = Arc::new(connection.map_err(RemoteError::Server)?);
        let (capabilities, warning) = (connection.capabilities().await?, self.warning.clone());
        let warn = Box::new(move |it| warning.give(it));
        Ok(Server {
            uploads: Uploads::start(connection.clone(), &capabilities),
            downloads: Downloads::start(connection.clone(), &capabilities, warn),
            trees: Trees::default(),
            listings: Mutex::default(),
            background: self.background.clone(),
            connection,
            capabilities,
        })
    }

    async fn share(&self, key: Digest, result: SharedResult, files: Vec<(Blob, PathBuf)>) {
        let _turn = self.shares.acquire().await;
        if !self.stops_sharing.load(Ordering::Relaxed)
            && let Err(RemoteError::Server(message)) =
                async { self.server().await?.share(key, result, files).await }.await
        {
            self.stops_sharing.store(true, Ordering::Relaxed);
            let hint =
                "\nhint: HONE_REMOTE_READ_ONLY=on reads the remote cache, and never writes to it";
            let is_alive = self.server().await.is_ok();
            // In this mode a server that is down gives an error, which says the same.
            if is_alive || self.settings.policy.mode != RemoteMode::Remote {
                self.warning.give(message + if is_alive { hint } else { "" });
            }
        }
    }
}

impl Warning {
    fn give(&self, warning: String) {
        self.0.get_or_init(|| warning);
    }
}

impl Remote for Client {
    fn policy(&self) -> &Policy {
        &self.state.settings.policy
    }

    fn look_up(&self, key: Digest, cancel: &Cancel) -> Result<Vec<SharedResult>, RemoteError> {
        self.with_server(cancel, async |server| server.look_up(key).await)
    }

    fn share(&self, key: Digest, result: SharedResult, files: Vec<(Blob, PathBuf)>) {
        if let Ok(runtime) = self.runtime() {
            let (_entered, state) = (runtime.enter(), self.state.clone());
            self.state.background.spawn(async move { state.share(key, result, files).await });
        }
    }

    fn fetch(&self, wanted: &[Download], cancel: &Cancel) -> Result<(), RemoteError> {
        self.with_server(cancel, async |server| {
            let downloads = stream::iter(wanted).map(|download| server.downloads.file(download));
            let result = downloads.buffer_unordered(MAX_DOWNLOADS).try_collect().await;
            let blobs = wanted.iter().map(|download| download.blob);
            match result {
                Ok(()) => server.uploads.note_present(blobs),
                Err(_) => server.uploads.doubt(blobs),
            }
            result
        })
    }

    fn keep(&self, blobs: &[Blob], cancel: &Cancel) -> Result<(), RemoteError> {
        let blobs = blobs.iter().map(|&blob| (blob, Source::Nowhere)).collect();
        self.with_server(cancel, async |server| server.uploads.ensure(blobs).await)
    }

    fn executes(&self) -> bool {
        let is_able =
            |server: &Server| server.capabilities.executes && server.connection.check().is_ok();
        !self.state.stops_executing.load(Ordering::Relaxed)
            && self.state.server.get().is_none_or(|server| server.as_ref().is_ok_and(is_able))
    }

    fn execute(
        &self,
        request: &Request,
        inputs: &[Input],
        is_fresh: bool,
        cancel: &Cancel,
    ) -> Result<Response, RemoteError> {
        let result = self.with_server(cancel, async |server| match server.capabilities.executes {
            true => {
                let limit = self.settings().longest_action.unwrap_or(Duration::MAX);
                let run = tokio::time::timeout(limit, server.execute(request, inputs, self.agent()?, is_fresh));
                run.await.unwrap_or_else(|_| {
                    let hint = "hint: check that the cluster has workers, and that remote.platform matches one";
                    Err(RemoteError::Server(format!("no worker ran an action within {} s\n{hint}", limit.as_secs())))
                })
            }
            false => Err(RemoteError::Server(format!(
                "the remote server {} is only a cache\nhint: set HONE_REMOTE_MODE=cache",
                self.state.settings.address
            ))),
        });
        self.state
            .stops_executing
            .fetch_or(matches!(result, Err(RemoteError::Server(_))), Ordering::Relaxed);
        result
    }

    fn stop_executing(&self, reason: String) {
        self.state.stops_executing.store(true, Ordering::Relaxed);
        if self.policy().mode != RemoteMode::Remote {
            self.warn(reason);
        }
    }

    fn warn(&self, warning: String) {
        self.state.warning.give(warning);
    }

    fn take_warning(&self) -> Option<String> {
        let Warning(text, is_taken) = &*self.state.warning;
        text.get().filter(|_| !is_taken.swap(true, Ordering::Relaxed)).cloned()
    }

    fn settle(&self, patience: Duration) -> bool {
        let Some(Ok(runtime)) = self.runtime.get() else { return true };
        let mut count = self.state.background.0.subscribe();
        let is_over = runtime.block_on(async {
            tokio::time::timeout(patience, count.wait_for(|it| *it == 0)).await.is_ok()
        });
        if let (true, Some(Ok(server))) = (is_over, self.state.server.get()) {
            lock(&server.listings).clear();
        }
        is_over
    }
}

impl Drop for Client {
    /// A thread may be stuck in a credential helper, or in looking up a name.
    fn drop(&mut self) {
        self.runtime.take().into_iter().flatten().for_each(Runtime::shutdown_background);
    }
}

async fn unless_cancelled<T>(
    cancel: &Cancel,
    work: impl Future<Output = Result<T, RemoteError>>,
) -> Result<T, RemoteError> {
    tokio::select! {
        biased;
        () = cancel.cancelled() => Err(RemoteError::Cancelled),
        result = work => result,
    }
}
