//! Calls to a server or a plain cache: their patience, what is tried again, and when to give up.
//!
//! A call that fails costs only what it was for. Several in a row close their lane, and leave the
//! others open. Only a server that cannot be reached closes them all.

mod complaints;

pub use complaints::root_cause;

use crate::credentials::Credentials;
use crate::standing::Standing;
use crate::{RemoteError, RemoteMode, Settings};
use hone_base::lock;
use http::HeaderMap;
use std::hash::BuildHasher;
use std::pin::pin;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant};
use tokio::time::{sleep, timeout};

/// A call may take this many times the patience, however many others are answered meanwhile.
const LONGEST_CALL: u32 = 6;
const LONGEST_LOOK_UP: u32 = 2;
const SLOWEST_BYTES_A_SECOND: u64 = 512 << 10;
/// A larger transfer is a stream, and shows its progress.
const LARGEST_UNSEEN: u64 = 4 << 20;
const FIRST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);
/// How often one call is made again, if the server answers only with errors.
const MAX_ERRORS: u32 = 4;
/// Faults and slow answers in a row are a lane's debt, and this much closes it. It stands for the whole patience.
const MOST_DEBT: u32 = 600;
/// With more bytes, or among more calls, a call may be slow by no fault of the server.
const LARGEST_SMALL_CALL: u64 = 64 << 10;
const MOST_CALLS_IN_A_LULL: usize = 8;
/// Calls that fail within so long of each other have one cause, and count once.
const ONE_BURST: Duration = Duration::from_millis(250);

#[derive(Clone, Copy, PartialEq)]
pub enum Lane {
    LookUp,
    Download,
    Upload,
    /// Adding results, which many servers leave to their workers.
    Update,
    Execute,
}

/// What a failure says of making the call again.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Outlook {
    /// No answer came.
    Unreachable,
    /// The server has too much to do, and may have said when to come back.
    Busy(Option<Duration>),
    Passing,
    /// Newer credentials may help.
    Denied,
    Final,
}

pub trait Failure {
    fn outlook(&self) -> Outlook;

    /// It may quote secrets.
    fn cause(&self) -> String;

    /// Completes "hint: …".
    fn hint(&self, link: &Link) -> Option<String>;
}

pub struct Link {
    pub settings: Arc<Settings>,
    pub credentials: Arc<Credentials>,
    last_alive: Mutex<Instant>,
    has_answered: AtomicBool,
    /// Since when someone waits for the uploads. Until then a cache that stalls them holds nothing up.
    awaited: Mutex<Option<Instant>>,
    /// Why no more calls are made.
    closed: OnceLock<String>,
    lanes: [LaneState; 5],
    /// The first warning, and whether it has been taken.
    warning: (OnceLock<String>, AtomicBool),
}

#[derive(Default)]
struct LaneState {
    closed: OnceLock<String>,
    /// Its debt since the last prompt success, and when that last grew.
    debt: Mutex<(u32, Option<Instant>)>,
    /// Each call in flight holds a reference.
    calls: Arc<()>,
    /// The server has asked for no calls before then.
    resumes: Mutex<Option<Instant>>,
}

/// The tries that one call has had.
#[derive(Default)]
pub struct Retry {
    since: Option<Instant>,
    errors: u32,
    pause: Duration,
}

impl Link {
    pub fn new(settings: Settings) -> Self {
        let settings = Arc::new(settings);
        let credentials = Arc::new(Credentials::new(settings.clone()));
        let (has_answered, awaited, closed, lanes, warning) = Default::default();
        let last_alive = Instant::now().into();
        Self { settings, credentials, last_alive, has_answered, awaited, closed, lanes, warning }
    }

    /// Makes a call that moves some `bytes`, until it gets an answer. The inner error is an answer
    /// too, for the caller to judge.
    pub async fn call<T, E: Failure, F>(
        &self,
        lane: Lane,
        bytes: u64,
        attempt: impl FnMut(HeaderMap) -> F,
    ) -> Result<Result<T, E>, RemoteError>
    where
        F: Future<Output = Result<T, E>>,
    {
        let (state, started) = (&self.lanes[lane as usize], Instant::now());
        let (_in_flight, mut tries) =
            (state.calls.clone(), pin!(self.try_often(lane, bytes, attempt)));
        let answer = loop {
            if let Ok(answer) = timeout(ONE_BURST, &mut tries).await {
                break answer?;
            }
            let debt = lock(&state.debt).0;
            if debt > 0 && debt + self.delay(lane, bytes, started).unwrap_or(0) >= MOST_DEBT {
                let message = self.message("is slow, so the build no longer waits for it");
                return Err(RemoteError::Server(self.close_lane(lane, message)));
            }
        };
        match self.delay(lane, bytes, started) {
            Some(delay) => {
                let (debt, last) = &mut *lock(&state.debt);
                (*debt, *last) =
                    ((*debt + delay).min(MOST_DEBT * 2 / 3).max(*debt), Some(Instant::now()));
            }
            None if answer.is_ok() => self.note_success(lane),
            None => {}
        }
        Ok(answer)
    }

    /// The debt for how long a call has held a build up, if it is slow.
    fn delay(&self, lane: Lane, bytes: u64, started: Instant) -> Option<u32> {
        let (state, policy) = (&self.lanes[lane as usize], &self.settings.policy);
        (policy.mode != RemoteMode::Remote && bytes <= LARGEST_SMALL_CALL).then_some(())?;
        let since = match lane {
            Lane::LookUp if Arc::strong_count(&state.calls) <= MOST_CALLS_IN_A_LULL => started,
            Lane::Upload | Lane::Update => started.max((*lock(&self.awaited))?),
            _ => return None,
        };
        (since.elapsed() > policy.patience / 5).then_some(())?;
        let uncounted = lock(&state.debt).1.map_or(since, |it| it.max(since)).elapsed();
        Some((uncounted.div_duration_f32(policy.patience).min(1.0) * MOST_DEBT as f32) as u32)
    }

    async fn try_often<T, E: Failure, F: Future<Output = Result<T, E>>>(
        &self,
        lane: Lane,
        bytes: u64,
        mut attempt: impl FnMut(HeaderMap) -> F,
    ) -> Result<Result<T, E>, RemoteError> {
        let mut retry = Retry::default();
        loop {
            let (headers, edition) = self.begin(lane).await?;
            let failure = match self.patiently(lane, bytes, attempt(headers)).await? {
                Ok(answer) => {
                    self.note_alive();
                    return Ok(Ok(answer));
                }
                Err(failure) => failure,
            };
            if !self.should_retry(lane, &failure, edition, &mut retry).await? {
                return Ok(Err(failure));
            }
        }
    }

    /// The headers for one try at a call, and the edition of its credentials.
    pub async fn begin(&self, lane: Lane) -> Result<(HeaderMap, u32), RemoteError> {
        self.check(lane)?;
        if lock(&self.lanes[lane as usize].resumes).is_some_and(|it| it > Instant::now()) {
            return Err(RemoteError::Unfit("the server has asked for a pause".into()));
        }
        if let Some(edition) = self.credentials.expired_edition() {
            self.renew(edition).await?;
        }
        Ok(self.credentials.headers())
    }

    async fn renew(&self, edition: u32) -> Result<bool, RemoteError> {
        let credentials = self.credentials.clone();
        let renewal = tokio::task::spawn_blocking(move || credentials.renew(edition));
        let renewed = match timeout(self.settings.policy.patience * 2, renewal).await {
            Ok(Ok(renewed)) => renewed,
            _ => Err("the credential helper did not answer in time (remote.timeout)".into()),
        };
        renewed.map_err(|message| self.close(message))
    }

    /// Waits before it returns `true`. `false` means that the failure is the server's answer.
    pub async fn should_retry(
        &self,
        lane: Lane,
        failure: &impl Failure,
        edition: u32,
        retry: &mut Retry,
    ) -> Result<bool, RemoteError> {
        let (outlook, policy) = (failure.outlook(), &self.settings.policy);
        if outlook != Outlook::Unreachable {
            self.note_alive();
        }
        let since = *retry.since.get_or_insert_with(Instant::now);
        let (waited, is_alive) = (since.elapsed(), *lock(&self.last_alive) > since);
        let is_read = matches!(lane, Lane::LookUp | Lane::Download);
        retry.errors += 1;
        retry.pause = (retry.pause * 2).clamp(FIRST_PAUSE, LONGEST_PAUSE);
        // Calls that fail together would otherwise come back together.
        let chance = (std::hash::RandomState::new().hash_one(()) % 50) as u32;
        let mut pause = retry.pause * (75 + chance) / 100;
        // A server that has answered before may be restarting, and is worth waiting for.
        let limit = match (self.has_answered(), policy.mode) {
            (false, _) => FIRST_PAUSE * 4,
            (true, RemoteMode::Remote) => policy.patience,
            (true, _) => policy.patience / 2,
        };
        match outlook {
            Outlook::Denied if retry.errors <= MAX_ERRORS => return self.renew(edition).await,
            Outlook::Passing if retry.errors <= MAX_ERRORS => {}
            Outlook::Busy(None) if waited <= limit => {}
            Outlook::Busy(Some(asked)) if waited.saturating_add(asked) <= policy.patience => {
                pause = asked + pause / 4
            }
            Outlook::Busy(Some(asked)) => {
                *lock(&self.lanes[lane as usize].resumes) = Instant::now().checked_add(asked);
                return Ok(false);
            }
            Outlook::Unreachable if waited <= limit => {}
            // A server may drop one call, or one kind, such as an upload that is too large.
            Outlook::Unreachable if is_alive || (!is_read && self.has_answered()) => {
                return Ok(false);
            }
            Outlook::Unreachable => {
                let cause = self.describe(failure) + &self.hint(failure);
                return Err(self.give_up(&format!("cannot be reached: {cause}")));
            }
            _ => return Ok(false),
        }
        sleep(pause).await;
        Ok(true)
    }

    /// Gives up on a call that keeps silent.
    async fn patiently<T>(
        &self,
        lane: Lane,
        bytes: u64,
        work: impl Future<Output = T>,
    ) -> Result<T, RemoteError> {
        let (started, mut work) = (Instant::now(), pin!(work));
        let patience = self.settings.policy.patience;
        let allowed = Duration::from_millis(bytes.saturating_mul(1000) / SLOWEST_BYTES_A_SECOND);
        let longest = if lane == Lane::LookUp { LONGEST_LOOK_UP } else { LONGEST_CALL };
        let leeway = if bytes <= LARGEST_UNSEEN { allowed } else { Duration::ZERO };
        loop {
            match timeout((patience / 4).min(LONGEST_PAUSE), &mut work).await {
                Ok(result) => return Ok(result),
                Err(_) => self.check(lane)?,
            }
            let silence = started.max(*lock(&self.last_alive)).elapsed();
            let may_linger = matches!(lane, Lane::Upload | Lane::Update)
                && self.settings.policy.mode != RemoteMode::Remote
                && lock(&self.awaited).is_none();
            if (silence > patience + leeway && !may_linger)
                || started.elapsed() > patience * longest + allowed * 4
            {
                let seconds = patience.as_secs_f32();
                let what = format!("did not answer within {seconds} s (remote.timeout)");
                // Each silence is a long wait, so two are enough.
                return Err(match self.has_answered() {
                    true => self.count_fault(lane, MOST_DEBT / 2, self.message(&what)),
                    false => self.give_up(&what),
                });
            }
        }
    }

    /// Records that the server is alive: it has answered, or a stream has moved.
    pub fn note_alive(&self) {
        *lock(&self.last_alive) = Instant::now();
        self.has_answered.store(true, Ordering::Relaxed);
    }

    pub fn note_success(&self, lane: Lane) {
        self.note_alive();
        *lock(&self.lanes[lane as usize].debt) = (0, None);
    }

    pub fn set_awaited(&self, is_awaited: bool) {
        let mut awaited = lock(&self.awaited);
        *awaited = is_awaited.then(|| awaited.unwrap_or_else(Instant::now));
    }

    pub fn standing(&self) -> Standing {
        let is_closed = |it: &LaneState| self.closed.get().or(it.closed.get()).is_some();
        let debt = |it: &LaneState| if is_closed(it) { MOST_DEBT } else { lock(&it.debt).0 };
        let has_warned = self.warning.1.load(Ordering::Relaxed);
        Standing { debts: self.lanes.each_ref().map(debt), has_warned }
    }

    /// Takes over what another process has learned, where that is worse.
    pub fn adopt(&self, standing: &Standing) {
        self.warning.1.fetch_or(standing.has_warned, Ordering::Relaxed);
        for (lane, &debt) in self.lanes.iter().zip(&standing.debts) {
            let own = &mut lock(&lane.debt).0;
            *own = debt.max(*own);
            if debt >= MOST_DEBT {
                lane.closed.get_or_init(|| self.message("is slow or failing, and is left alone"));
            }
        }
    }

    pub fn has_answered(&self) -> bool {
        self.has_answered.load(Ordering::Relaxed)
    }

    /// The error says why no call at all is made.
    pub fn check_whole(&self) -> Result<(), RemoteError> {
        self.closed.get().map_or(Ok(()), |message| Err(RemoteError::Server(message.clone())))
    }

    pub fn check(&self, lane: Lane) -> Result<(), RemoteError> {
        let closed = self.closed.get().or(self.lanes[lane as usize].closed.get());
        closed.map_or(Ok(()), |message| Err(RemoteError::Server(message.clone())))
    }

    /// For a call that has failed for good. `what` completes "the server could not …".
    /// The error is `Unfit` for as long as the lane stays open.
    pub fn fault(&self, lane: Lane, what: &str, failure: &impl Failure) -> RemoteError {
        // A fault counts by the time that it has cost.
        let weight = match (failure.outlook(), lane) {
            (Outlook::Busy(None) | Outlook::Unreachable, _) => MOST_DEBT / 2,
            (_, Lane::Execute) => MOST_DEBT / 3,
            _ => MOST_DEBT / 6,
        };
        self.count_fault(lane, weight, self.complaint(lane, what, failure))
    }

    fn count_fault(&self, lane: Lane, weight: u32, message: String) -> RemoteError {
        let (debt, last) = &mut *lock(&self.lanes[lane as usize].debt);
        if last.is_none_or(|it| it.elapsed() >= ONE_BURST) {
            (*debt, *last) = (*debt + weight, Some(Instant::now()));
        }
        if *debt >= MOST_DEBT || self.settings.longest_action.is_some() {
            return RemoteError::Server(self.close_lane(lane, message));
        }
        let first_line = message.lines().next().unwrap_or_default().to_owned();
        self.warn(message);
        RemoteError::Unfit(first_line)
    }

    /// Returns why it is closed, which may be an earlier reason.
    pub fn close_lane(&self, lane: Lane, message: String) -> String {
        self.lanes[lane as usize].closed.get_or_init(|| message).clone()
    }

    /// No further call is made to the server. `what` completes "the server …".
    pub fn give_up(&self, what: &str) -> RemoteError {
        self.close(self.message(what))
    }

    pub fn close(&self, message: String) -> RemoteError {
        RemoteError::Server(self.closed.get_or_init(|| message).clone())
    }

    /// Only the first warning is kept, since one cause tends to bring many.
    pub fn warn(&self, warning: String) {
        self.warning.0.get_or_init(|| warning);
    }

    pub fn has_warning(&self) -> bool {
        self.warning.0.get().is_some() && !self.warning.1.load(Ordering::Relaxed)
    }

    pub fn take_warning(&self) -> Option<String> {
        let (text, is_taken) = &self.warning;
        text.get().filter(|_| !is_taken.swap(true, Ordering::Relaxed)).cloned()
    }
}
