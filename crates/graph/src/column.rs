//! An array whose start may be mapped from a snapshot and whose end grows in memory.

use hone_base::Mapping;
use std::ops::Range;
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout};

pub(crate) trait Plain: FromBytes + IntoBytes + Immutable + KnownLayout + Copy {}
impl<T: FromBytes + IntoBytes + Immutable + KnownLayout + Copy> Plain for T {}

pub(crate) struct Column<T> {
    mapped: Option<Mapping>,
    mapped_len: usize,
    added: Vec<T>,
}

impl<T> Default for Column<T> {
    fn default() -> Self {
        Vec::new().into()
    }
}

impl<T> From<Vec<T>> for Column<T> {
    fn from(added: Vec<T>) -> Self {
        Self { mapped: None, mapped_len: 0, added }
    }
}

impl<T: Plain> Column<T> {
    pub fn mapped(mapping: Mapping) -> Option<Self> {
        let mapped_len = <[T]>::ref_from_bytes(&mapping).ok()?.len();
        Some(Self { mapped: Some(mapping), mapped_len, added: Vec::new() })
    }

    pub fn len(&self) -> usize {
        self.mapped_len + self.added.len()
    }

    /// A range that one call of `extend` returned, or a part of it.
    #[inline]
    pub fn slice(&self, range: Range<usize>) -> &[T] {
        match range.start.checked_sub(self.mapped_len) {
            Some(start) => &self.added[start..start + range.len()],
            None => &self.start()[range],
        }
    }

    #[inline]
    pub fn get(&self, index: usize) -> &T {
        &self.slice(index..index + 1)[0]
    }

    pub fn get_mut(&mut self, index: usize) -> &mut T {
        match (index.checked_sub(self.mapped_len), &mut self.mapped) {
            (None, Some(mapping)) => &mut <[T]>::mut_from_bytes(mapping).unwrap_or_default()[index],
            _ => &mut self.added[index - self.mapped_len],
        }
    }

    /// Appends `items` and returns the index of the first.
    pub fn extend(&mut self, items: &[T]) -> usize {
        let start = self.len();
        self.added.extend_from_slice(items);
        start
    }

    /// All items, in two parts.
    pub fn bytes(&self) -> [&[u8]; 2] {
        [self.start().as_bytes(), self.added.as_bytes()]
    }

    #[inline]
    fn start(&self) -> &[T] {
        let mapped = self.mapped.as_ref();
        mapped.and_then(|mapping| <[T]>::ref_from_bytes(mapping).ok()).unwrap_or_default()
    }
}
