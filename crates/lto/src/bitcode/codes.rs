//! LLVM's magic numbers, and its numbers for blocks and for the records of a module.

pub const MAGIC: &[u8] = b"BC\xc0\xde";
/// Bitcode for Apple's targets comes inside a header with this magic number.
pub const WRAPPER_MAGIC: &[u8] = b"\xde\xc0\x17\x0b";

pub const MODULE_BLOCK: u64 = 8;
pub const CONSTANTS_BLOCK: u64 = 11;
pub const FUNCTION_BLOCK: u64 = 12;
pub const IDENTIFICATION_BLOCK: u64 = 13;
pub const NAMES_BLOCK: u64 = 14;
pub const METADATA_BLOCK: u64 = 15;
pub const THIN_SUMMARY_BLOCK: u64 = 20;
pub const STRING_TABLE_BLOCK: u64 = 23;
pub const SYMBOL_TABLE_BLOCK: u64 = 25;
pub const TRIPLE_RECORD: u64 = 2;
pub const ASSEMBLY_RECORD: u64 = 4;
pub const VARIABLE_RECORD: u64 = 7;
pub const FUNCTION_RECORD: u64 = 8;
pub const ALIAS_RECORD: u64 = 14;
pub const IFUNC_RECORD: u64 = 18;
pub const HASH_RECORD: u64 = 17;
