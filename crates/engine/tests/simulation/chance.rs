//! Seeded choices.

use hone_base::checksum;

pub struct Chance(pub u64);

impl Chance {
    /// Choices about one `subject` that do not depend on which thread comes first.
    pub fn about(seed: u64, subject: &[u8]) -> Self {
        Self(seed ^ checksum(subject))
    }

    pub fn next(&mut self) -> u64 {
        self.0 = checksum(&self.0.to_le_bytes());
        self.0
    }

    pub fn below(&mut self, limit: usize) -> usize {
        (self.next() % limit as u64) as usize
    }

    pub fn one_in(&mut self, count: usize) -> bool {
        self.below(count) == 0
    }

    pub fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())]
    }
}
