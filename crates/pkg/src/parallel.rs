//! Working on many recipes at once.

use crate::language;
use std::collections::BTreeMap;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, PoisonError};

/// The results, in the order of `items`. Each thread has the stack that Starlark needs.
pub fn in_parallel<T: Sync, R: Send>(items: &[T], work: impl Fn(&T) -> Option<R> + Sync) -> Vec<R> {
    let (next, results) = (AtomicUsize::new(0), Mutex::new(BTreeMap::new()));
    let drain = || {
        while let index = next.fetch_add(1, Ordering::Relaxed)
            && let Some(item) = items.get(index)
        {
            if let Some(result) = work(item) {
                results.lock().unwrap_or_else(PoisonError::into_inner).insert(index, result);
            }
        }
    };
    let cores = std::thread::available_parallelism().map_or(1, usize::from).min(16);
    std::thread::scope(|scope| {
        (0..cores.min(items.len())).for_each(|_| drop(language::spawn_deep(scope, drain)));
    });
    // All is done, unless no thread could be started.
    drain();
    results.into_inner().unwrap_or_else(PoisonError::into_inner).into_values().collect()
}
