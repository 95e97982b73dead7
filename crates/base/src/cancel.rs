//! Tells work on another thread, or a call to a server, to stop.

use std::future::poll_fn;
use std::sync::{Arc, Mutex, MutexGuard};
use std::task::{Poll, Waker};

#[derive(Clone, Default)]
pub struct Cancel(Arc<Mutex<(bool, Vec<Waker>)>>);

impl Cancel {
    pub fn cancel(&self) {
        let mut state = self.state();
        state.0 = true;
        state.1.drain(..).for_each(Waker::wake);
    }

    pub fn is_cancelled(&self) -> bool {
        self.state().0
    }

    pub async fn cancelled(&self) {
        poll_fn(|context| {
            let mut state = self.state();
            if !state.1.iter().any(|known| known.will_wake(context.waker())) {
                state.1.push(context.waker().clone());
            }
            if state.0 { Poll::Ready(()) } else { Poll::Pending }
        })
        .await
    }

    fn state(&self) -> MutexGuard<'_, (bool, Vec<Waker>)> {
        crate::lock(&self.0)
    }
}
