//! Locking a mutex.

use std::sync::{Mutex, MutexGuard, PoisonError};

/// Ignores poisoning: a panic on any thread ends the program.
pub fn lock<T: ?Sized>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
