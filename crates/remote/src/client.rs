//! The engine's [`Remote`]. Its threads block on work that one thread of this client drives.

use crate::link::{Lane, Link};
use crate::plain::PlainCache;
use crate::server::Server;
use crate::standing::Noticeboard;
use crate::{
    Blob, Download, Freshness, Input, InputFile, Policy, Remote, RemoteError, RemoteMode, Request,
    Response, Settings, SharedResult, Upload,
};
use futures_util::{StreamExt, TryStreamExt, stream};
use hone_base::{Cancel, Digest, lock};
use hone_store::{FileDigests, Store};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, SystemTime};
use tokio::runtime::Runtime;
use tokio::sync::{OnceCell, Semaphore, watch};

const MAX_SHARES: usize = 64;
const MAX_DOWNLOADS: usize = 1024;

pub struct Client {
    state: Arc<State>,
    runtime: OnceLock<Result<Runtime, String>>,
}

struct State {
    link: Arc<Link>,
    noticeboard: Noticeboard,
    backend: OnceCell<Result<Backend, RemoteError>>,
    background: Background,
    shares: Semaphore,
    agent: OnceLock<Result<InputFile, RemoteError>>,
}

pub enum Backend {
    Server(Box<Server>),
    Plain(Box<PlainCache>),
}

/// The tasks that a build waits for at its end.
#[derive(Clone, Default)]
pub struct Background(Arc<watch::Sender<usize>>);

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

impl Backend {
    pub async fn look_up(&self, key: Digest) -> Result<Vec<SharedResult>, RemoteError> {
        match self {
            Self::Server(server) => server.look_up(key).await,
            Self::Plain(cache) => cache.look_up(key).await,
        }
    }

    pub async fn share(
        &self,
        key: Digest,
        result: SharedResult,
        files: Vec<Upload>,
        is_new: bool,
    ) -> Result<(), RemoteError> {
        match self {
            Self::Server(server) => server.share(key, result, files, is_new).await,
            Self::Plain(cache) => cache.share(key, result, files, is_new).await,
        }
    }

    async fn download(&self, download: &Download) -> Result<(), RemoteError> {
        match self {
            Self::Server(server) => server.download(download).await,
            Self::Plain(cache) => cache.download(download).await,
        }
    }

    pub fn server(&self) -> Option<&Server> {
        if let Self::Server(server) = self { Some(server) } else { None }
    }
}

impl Client {
    /// `store` remembers the agent's digest, and the server's standing, from one process to the next.
    pub fn new(settings: Settings, store: Option<Arc<Store>>) -> Self {
        Self::with_noticeboard(settings, Noticeboard::new(store, false))
    }

    fn with_noticeboard(settings: Settings, noticeboard: Noticeboard) -> Self {
        let (backend, background, agent) = Default::default();
        let (link, shares) = (Arc::new(Link::new(settings)), Semaphore::new(MAX_SHARES));
        let state = State { link, noticeboard, backend, background, shares, agent };
        Self { state: Arc::new(state), runtime: OnceLock::new() }
    }

    pub fn settings(&self) -> &Settings {
        &self.state.link.settings
    }

    /// For one of many processes, such as a launcher: what others of its `group` have learned of
    /// the server since `time` counts here too. A build is in group 0.
    pub fn join_others(&self, time: SystemTime, group: u32) {
        *lock(&self.state.noticeboard.scope) = (time, group);
    }

    /// A new client, which waits no longer than `limit` for a server that may fail.
    #[must_use]
    pub fn hurried(&self, limit: Duration) -> Self {
        let mut settings = self.settings().clone();
        let is_hurried =
            settings.policy.mode != RemoteMode::Remote && limit < settings.policy.patience;
        settings.policy.patience = if is_hurried { limit } else { settings.policy.patience };
        let store = self.state.noticeboard.store.clone();
        Self::with_noticeboard(settings, Noticeboard::new(store, is_hurried))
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
    pub(crate) fn with_backend<T>(
        &self,
        cancel: &Cancel,
        work: impl AsyncFnOnce(&Backend) -> Result<T, RemoteError>,
    ) -> Result<T, RemoteError> {
        let result = self.runtime()?.block_on(async {
            let backend = unless_cancelled(cancel, self.state.backend()).await?;
            unless_cancelled(cancel, work(backend)).await
        });
        if let (Err(RemoteError::Server(message)), false) =
            (&result, self.policy().mode == RemoteMode::Remote)
        {
            self.warn(message.clone());
        }
        result
    }

    fn server(&self) -> Option<&Server> {
        self.state.backend.get()?.as_ref().ok()?.server()
    }

    fn agent(&self) -> Result<InputFile, RemoteError> {
        let file = &self.settings().agent;
        let find = || {
            let digests = FileDigests::new(self.state.noticeboard.store.clone());
            let (digest, stamp) = digests.of(file).map_err(|error| {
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
    async fn backend(&self) -> Result<&Backend, RemoteError> {
        let connected = self.backend.get_or_init(|| self.connect()).await;
        let backend = connected.as_ref().map_err(RemoteError::clone)?;
        self.link.check_whole().map(|()| backend)
    }

    async fn connect(&self) -> Result<Backend, RemoteError> {
        self.exchange_standing();
        let link = self.link.clone();
        Ok(match link.settings.address.is_plain() {
            true => Backend::Plain(PlainCache::open(link)?.into()),
            false => Backend::Server(Server::connect(link, self.background.clone()).await?.into()),
        })
    }

    /// In remote mode a failure is an error, which each process has to find for itself.
    fn exchange_standing(&self) {
        if self.link.settings.policy.mode != RemoteMode::Remote {
            self.noticeboard.exchange(&self.link);
        }
    }

    async fn share(&self, key: Digest, result: SharedResult, files: Vec<Upload>, is_new: bool) {
        let _turn = self.shares.acquire().await;
        let shared = async {
            let backend = self.backend().await?;
            if backend.server().is_some_and(Server::leaves_results_to_workers) {
                return Ok(());
            }
            let lanes = [Lane::LookUp, Lane::Update, Lane::Upload];
            lanes.into_iter().try_for_each(|lane| self.link.check(lane))?;
            backend.share(key, result, files, is_new).await
        };
        // In this mode a server that is down gives an error, which says the same.
        if let Err(RemoteError::Server(message)) = shared.await
            && (self.link.check_whole().is_ok()
                || self.link.settings.policy.mode != RemoteMode::Remote)
        {
            self.link.warn(message);
        }
    }
}

impl Remote for Client {
    fn policy(&self) -> &Policy {
        &self.settings().policy
    }

    fn look_up(&self, key: Digest, cancel: &Cancel) -> Result<Vec<SharedResult>, RemoteError> {
        match self.with_backend(cancel, async |backend| backend.look_up(key).await) {
            // The workers may be well, though the cache is not.
            Err(RemoteError::Unfit(_)) => Ok(Vec::new()),
            Err(RemoteError::Server(message)) if self.state.link.check_whole().is_ok() => {
                self.warn(message);
                Ok(Vec::new())
            }
            found => found,
        }
    }

    fn share(&self, key: Digest, result: SharedResult, files: Vec<Upload>, is_new: bool) {
        if let Ok(runtime) = self.runtime() {
            let (_entered, state) = (runtime.enter(), self.state.clone());
            self.state
                .background
                .spawn(async move { state.share(key, result, files, is_new).await });
        }
    }

    fn fetch(&self, wanted: &[Download], cancel: &Cancel) -> Result<(), RemoteError> {
        self.with_backend(cancel, async |backend| {
            let downloads = stream::iter(wanted).map(|download| backend.download(download));
            downloads.buffer_unordered(MAX_DOWNLOADS).try_collect().await
        })
    }

    fn keep(&self, blobs: &[Blob], cancel: &Cancel) -> Result<(), RemoteError> {
        self.with_backend(cancel, async |backend| match backend {
            Backend::Server(server) => server.keep(blobs).await,
            // It never has an output deferred to it.
            Backend::Plain(_) => blobs.is_empty().then_some(()).ok_or(RemoteError::Gone),
        })
    }

    fn executes(&self) -> bool {
        let (link, lanes) = (&self.state.link, [Lane::Execute, Lane::Upload, Lane::Download]);
        lanes.into_iter().all(|lane| link.check(lane).is_ok())
            && !self.settings().address.is_plain()
            && (self.state.backend.get().is_none()
                || self.server().is_some_and(|it| it.capabilities.executes))
    }

    fn has_only_workers_results(&self) -> bool {
        let link = &self.state.link;
        self.server().is_some_and(|it| it.capabilities.executes)
            && link.check(Lane::Update).is_err()
            && link.check(Lane::LookUp).is_ok()
    }

    fn execute(
        &self,
        request: &Request,
        inputs: &[Input],
        freshness: Freshness,
        cancel: &Cancel,
    ) -> Result<Response, RemoteError> {
        let link = &self.state.link;
        let result = self.with_backend(cancel, async |backend| {
            let Some(server) = backend.server().filter(|it| it.capabilities.executes) else {
                let what = "is only a cache\nhint: set HONE_REMOTE_MODE=cache";
                return Err(RemoteError::Server(link.message(what)));
            };
            let trial = self.settings().longest_action;
            let limit = trial.or(request.patience).unwrap_or(Duration::MAX);
            let run = server.execute(request, inputs, self.agent()?, freshness);
            tokio::time::timeout(limit, run).await.unwrap_or_else(|_| {
                let hint =
                    "check that the cluster has workers, and that remote.platform matches one";
                Err(match trial {
                    Some(it) => RemoteError::Server(format!(
                        "no worker ran an action within {} s\nhint: {hint}",
                        it.as_secs()
                    )),
                    None => RemoteError::Unfit("a worker took too much of its time limit".into()),
                })
            })
        });
        if let Err(RemoteError::Server(message)) = &result {
            link.close_lane(Lane::Execute, message.clone());
        }
        result
    }

    fn stop_executing(&self, reason: String) {
        self.state.link.close_lane(Lane::Execute, reason.clone());
        if self.policy().mode != RemoteMode::Remote {
            self.warn(reason);
        }
    }

    fn warn(&self, warning: String) {
        self.state.link.warn(warning);
    }

    fn take_warning(&self) -> Option<String> {
        let link = &self.state.link;
        link.has_warning().then(|| self.state.exchange_standing())?;
        link.take_warning().inspect(|_| self.state.exchange_standing())
    }

    fn settle(&self, patience: Duration) -> bool {
        let Some(Ok(runtime)) = self.runtime.get() else { return true };
        let mut count = self.state.background.0.subscribe();
        self.state.exchange_standing();
        self.state.link.set_awaited(true);
        let is_over = runtime.block_on(async {
            tokio::time::timeout(patience, count.wait_for(|it| *it == 0)).await.is_ok()
        });
        self.state.link.set_awaited(!is_over);
        self.state.exchange_standing();
        match self.state.backend.get().filter(|_| is_over) {
            Some(Ok(Backend::Server(server))) => server.forget_look_ups(),
            Some(Ok(Backend::Plain(cache))) => cache.finish(),
            _ => {}
        }
        is_over
    }
}

impl Drop for Client {
    /// A thread may be stuck in a credential helper, in looking up a name, or on a shared folder.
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
