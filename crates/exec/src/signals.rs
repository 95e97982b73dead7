//! Hearing Ctrl-C and its kin while a build runs.

use rustix::process::Signal as Raw;
use signal_hook::iterator::{Handle, Signals};
use std::io;
use std::thread;

const INTERRUPTING: [Raw; 3] = [Raw::INT, Raw::TERM, Raw::HUP];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Signal(pub(crate) Raw);

impl Signal {
    pub const INTERRUPT: Self = Self(Raw::INT);
    pub const KILL: Self = Self(Raw::KILL);

    pub(crate) fn interrupting(number: i32) -> Option<Self> {
        INTERRUPTING.into_iter().find(|signal| signal.as_raw() == number).map(Self)
    }
}

/// While this lives, an interrupting signal calls a function and does not end the process.
pub struct SignalWatch(Handle);

mod default_action {
    use std::sync::atomic::{AtomicBool, Ordering};
    use std::sync::{Arc, OnceLock};

    /// A handler cannot be removed again, so one stays that ends the process when nobody watches.
    pub fn set(enabled: bool) {
        static ENABLED: OnceLock<Arc<AtomicBool>> = OnceLock::new();
        let flag = ENABLED.get_or_init(|| {
            let flag = Arc::new(AtomicBool::new(enabled));
            for signal in super::INTERRUPTING {
                let _ =
                    signal_hook::flag::register_conditional_default(signal.as_raw(), flag.clone());
            }
            flag
        });
        flag.store(enabled, Ordering::SeqCst);
    }
}

impl SignalWatch {
    pub fn start(heard: impl Fn(Signal) + Send + 'static) -> io::Result<Self> {
        let mut signals = Signals::new(INTERRUPTING.map(Raw::as_raw))?;
        let watch = Self(signals.handle());
        default_action::set(false);
        thread::Builder::new()
            .spawn(move || signals.forever().filter_map(Signal::interrupting).for_each(heard))?;
        Ok(watch)
    }
}

impl Drop for SignalWatch {
    fn drop(&mut self) {
        default_action::set(true);
        self.0.close();
    }
}
