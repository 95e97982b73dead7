//! Catching Ctrl-C and the other interrupting signals while commands run.

use hone_base::lock;
use rustix::process::Signal as Raw;
use signal_hook::flag;
use signal_hook::low_level::pipe;
use std::io::{self, Read};
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::net::UnixStream;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread;

const INTERRUPTING: [Raw; 3] = [Raw::INT, Raw::TERM, Raw::HUP];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Signal(pub(crate) Raw);

impl Signal {
    pub const INTERRUPT: Self = Self(Raw::INT);
    pub const KILL: Self = Self(Raw::KILL);

    pub fn number(self) -> i32 {
        self.0.as_raw()
    }

    pub(crate) fn interrupting(number: i32) -> Option<Self> {
        INTERRUPTING.into_iter().find(|signal| signal.as_raw() == number).map(Self)
    }
}

pub fn signal_name(number: i32) -> String {
    signal_hook::low_level::signal_name(number).map_or(format!("signal {number}"), Into::into)
}

static OUTLASTS: AtomicBool = AtomicBool::new(false);

/// From now on this process takes no notice of the signals that are commonly sent to a whole group.
/// Its children still do, since no handler outlasts `exec`.
pub fn outlast_signals() -> io::Result<()> {
    OUTLASTS.store(true, Ordering::SeqCst);
    let all = INTERRUPTING.into_iter().chain([Raw::QUIT, Raw::USR1, Raw::USR2, Raw::ALARM]);
    all.map(|it| flag::register(it.as_raw(), Arc::default())).try_for_each(|it| it.map(drop))
}

/// Ends this process as the signal ended another, so that its parent sees the same.
pub fn die_by(number: i32) -> ! {
    use rustix::process::{Resource, Rlimit, setrlimit};
    let _ = setrlimit(Resource::Core, Rlimit { current: Some(0), maximum: Some(0) });
    let _ = signal_hook::low_level::emulate_default_handler(number);
    std::process::exit(128 + number)
}

/// While this lives, an interrupting signal calls a function and does not end the process. Any
/// number may live at once, and each is called.
pub struct SignalWatch(Listener);

type Listener = Arc<Mutex<dyn Fn(Signal) + Send>>;

/// A handler cannot be removed again, so they stay, and end the process when nobody watches.
struct Handlers {
    is_unwatched: Arc<AtomicBool>,
    descriptors: Vec<RawFd>,
    listeners: Vec<Listener>,
}

fn handlers() -> MutexGuard<'static, Option<Handlers>> {
    static HANDLERS: Mutex<Option<Handlers>> = Mutex::new(None);
    lock(&HANDLERS)
}

impl Handlers {
    fn install() -> io::Result<Self> {
        let (is_unwatched, latest) =
            (Arc::new(AtomicBool::new(true)), Arc::new(AtomicUsize::new(0)));
        let ((mut reader, writer), mut descriptors) = (UnixStream::pair()?, Vec::new());
        for signal in INTERRUPTING.map(Raw::as_raw) {
            let writer = writer.try_clone()?;
            descriptors.push(writer.as_raw_fd());
            flag::register_conditional_default(signal, is_unwatched.clone())?;
            flag::register_usize(signal, latest.clone(), signal as usize)?;
            pipe::register(signal, writer)?;
        }
        thread::Builder::new().spawn(move || {
            while reader.read_exact(&mut [0]).is_ok() {
                let signal = Signal::interrupting(latest.load(Ordering::SeqCst) as i32);
                for listener in handlers().iter().flat_map(|it| &it.listeners) {
                    if let Some((signal, on_signal)) = signal.zip(listener.lock().ok()) {
                        on_signal(signal);
                    }
                }
            }
        })?;
        Ok(Self { is_unwatched, descriptors, listeners: Vec::new() })
    }
}

impl SignalWatch {
    pub fn start(on_signal: impl Fn(Signal) + Send + 'static) -> io::Result<Self> {
        if OUTLASTS.load(Ordering::SeqCst) {
            return Ok(Self(Arc::new(Mutex::new(on_signal))));
        }
        let handlers = &mut *handlers();
        let handlers = match handlers {
            Some(handlers) => handlers,
            None => handlers.insert(Handlers::install()?),
        };
        let listener: Listener = Arc::new(Mutex::new(on_signal));
        handlers.listeners.push(listener.clone());
        handlers.is_unwatched.store(false, Ordering::SeqCst);
        Ok(Self(listener))
    }
}

impl Drop for SignalWatch {
    fn drop(&mut self) {
        if let Some(handlers) = &mut *handlers() {
            handlers.listeners.retain(|it| !Arc::ptr_eq(it, &self.0));
            handlers.is_unwatched.store(handlers.listeners.is_empty(), Ordering::SeqCst);
        }
    }
}

/// What the handlers write to, on whichever thread they run.
pub(crate) fn descriptors() -> Vec<RawFd> {
    handlers().iter().flat_map(|handlers| handlers.descriptors.clone()).collect()
}
