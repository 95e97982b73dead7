//! Lets only so many threads do a thing at once.

use hone_base::lock;
use std::sync::{Condvar, Mutex, PoisonError};

pub struct Semaphore {
    free: Mutex<usize>,
    opened: Condvar,
}

impl Semaphore {
    pub fn new(width: usize) -> Self {
        Self { free: width.into(), opened: Condvar::new() }
    }

    pub fn pass<T>(&self, work: impl FnOnce() -> T) -> T {
        let waited = self.opened.wait_while(lock(&self.free), |free| *free == 0);
        *waited.unwrap_or_else(PoisonError::into_inner) -= 1;
        let result = work();
        *lock(&self.free) += 1;
        self.opened.notify_one();
        result
    }
}
