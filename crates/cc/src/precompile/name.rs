//! Names, by their hashes.

use crate::word_list::is_one_of;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Name(u64);

impl Name {
    pub fn of(word: &[u8]) -> Self {
        Self(hone_base::checksum(word))
    }
}

/// Whether a name that follows `word` is used there, and not declared.
pub fn precedes_use(word: &[u8]) -> bool {
    is_one_of(word, KEYWORDS)
}

const KEYWORDS: &str = "return else do new delete throw case sizeof goto const volatile static \
    extern inline constexpr typename typedef using virtual mutable friend explicit struct operator \
    public private protected and or not xor co_return co_await co_yield";
