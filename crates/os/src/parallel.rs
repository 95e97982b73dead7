//! Sharing out many look-ups of files between the cores.

use crate::machine;
use std::sync::Mutex;
use std::thread;

/// Enough look-ups to pay for starting a thread, and few enough to share the work evenly.
pub(crate) const CHUNK: usize = 1024;
const MAX_THREADS: usize = 16;

/// Gives `fill` each item with its index, and a `Memory` that belongs to the thread.
pub fn fill_in_parallel<T: Send, Memory: Default>(
    items: &mut [T],
    fill: impl Fn(&mut Memory, usize, &mut T) + Sync,
) {
    let count = items.len();
    let chunks = Mutex::new(items.chunks_mut(CHUNK).enumerate());
    let work = || {
        let mut memory = Memory::default();
        while let Some((number, chunk)) = chunks.lock().ok().and_then(|mut chunks| chunks.next()) {
            for (offset, item) in chunk.iter_mut().enumerate() {
                fill(&mut memory, number * CHUNK + offset, item);
            }
        }
    };
    let threads =
        if count < 2 * CHUNK { 1 } else { machine::cores().min(MAX_THREADS).min(count / CHUNK) };
    thread::scope(|scope| {
        for _ in 1..threads {
            // This thread does the share of any that cannot start.
            let _ = thread::Builder::new().spawn_scoped(scope, work);
        }
        work();
    });
}
