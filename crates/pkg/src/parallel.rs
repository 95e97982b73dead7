//! Working on many recipes at once.

use hone_base::lock;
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
                lock(&results).insert(index, result);
            }
        }
    };
    let cores = std::thread::available_parallelism().map_or(1, usize::from).min(16);
    std::thread::scope(|scope| {
        for _ in 0..cores.min(items.len()) {
            let worker = || hone_starlark::with_deep_stack(drain);
            drop(std::thread::Builder::new().spawn_scoped(scope, worker));
        }
    });
    // Does the work here if no thread could be started.
    drain();
    results.into_inner().unwrap_or_else(PoisonError::into_inner).into_values().collect()
}
