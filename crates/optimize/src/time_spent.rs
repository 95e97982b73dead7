//! Where a variant spends its time, from samples. It tells what no profile can make faster.

use crate::elf::Binary;
use crate::runtime::is_cxx_library;
use crate::samples::Recording;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

/// Samples in each second of a core's time.
pub const FREQUENCY: u64 = 2000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Place {
    /// With the project's libraries.
    Program,
    Allocator,
    CxxLibrary,
    /// All of it but the allocator.
    CLibrary,
    Kernel,
    Other,
}

/// The samples in each place.
#[derive(Default, Serialize, Deserialize)]
pub struct TimeSpent(BTreeMap<Place, u64>);

impl Place {
    pub fn words(self) -> &'static str {
        match self {
            Self::Program => "the program",
            Self::Allocator => "the allocator",
            Self::CxxLibrary => "the C++ library",
            Self::CLibrary => "the rest of the C library",
            Self::Kernel => "the kernel",
            Self::Other => "other programs and libraries",
        }
    }
}

impl TimeSpent {
    /// `own` are the program and the project's libraries. Few users may sample the kernel, so its time is given.
    pub fn add(&mut self, recording: &Recording, own: &[PathBuf], in_kernel: Duration) {
        let mut add = |place, count| *self.0.entry(place).or_default() += count;
        add(Place::Kernel, (in_kernel.as_secs_f64() * FREQUENCY as f64) as u64);
        for (file, samples) in &recording.files {
            let name = file.file_name().unwrap_or_default().to_string_lossy();
            let place = match &*name {
                _ if own.iter().any(|it| it.file_name() == file.file_name()) => Place::Program,
                name if is_cxx_library(name) => Place::CxxLibrary,
                name if name.starts_with("lib") && name.contains("malloc") => Place::Allocator,
                name if name.starts_with("libc.so") || name.starts_with("libc-") => Place::CLibrary,
                _ => Place::Other,
            };
            let allocating = if place == Place::CLibrary { in_allocator(file, samples) } else { 0 };
            add(Place::Allocator, allocating);
            add(place, samples.values().sum::<u64>() - allocating);
        }
    }

    /// The largest first.
    pub fn shares(&self) -> Vec<(Place, f64)> {
        let places = self.0.iter().filter(|it| *it.1 > 0);
        let mut shares: Vec<_> =
            places.map(|(&place, &count)| (place, count as f64 / self.total() as f64)).collect();
        shares.sort_by(|a, b| b.1.total_cmp(&a.1));
        shares
    }

    /// Whether a place has a tenth of the time, and more of it than starting a process takes.
    pub fn is_notable(&self, place: Place) -> bool {
        self.0.get(&place).is_some_and(|&it| 10 * it >= self.total() && it >= FREQUENCY / 50)
    }

    fn total(&self) -> u64 {
        self.0.values().sum()
    }
}

/// The C library is stripped, but the static functions of its allocator lie before the exported ones.
fn in_allocator(library: &Path, samples: &BTreeMap<u64, u64>) -> u64 {
    let Ok(binary) = Binary::read(library) else { return 0 };
    let functions = binary.exported_functions();
    let allocates = |name: &str| {
        ["malloc", "calloc", "realloc", "memalign", "morecore"].iter().any(|it| name.contains(it))
            || ["free", "cfree", "__libc_free", "aligned_alloc"].contains(&name)
    };
    let is_inside = |offset: u64| {
        let next = binary
            .address_of(offset)
            .map(|address| functions.partition_point(|it| it.0 <= address));
        next.and_then(|it| functions.get(it)).is_some_and(|it| allocates(&it.1))
    };
    samples.iter().filter(|it| is_inside(*it.0)).map(|it| it.1).sum()
}
