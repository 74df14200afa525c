//! The layout of the hash table that gives each token's rank. `build.rs` fills it, and the tokenizer reads it straight
//! from the binary.
//!
//! The table does not hold the tokens themselves. A slot has the upper 46 bits of a token's hash, and its rank in the
//! lower 18. Other bytes match a slot by chance about once in 10^13 look-ups, which could change a count by one.

use xxhash_rust::xxh3::xxh3_64;

const RANK_BITS: u32 = 18;
pub const RANK_MASK: u64 = (1 << RANK_BITS) - 1;
pub const SLOTS: usize = 1 << RANK_BITS;

/// A number in little-endian order.
pub type Slot = [u8; 8];
pub const EMPTY_SLOT: Slot = [0; 8];

/// Returns the index of a token's slot with its rank or, if it is no token, the index of the slot that it would take.
pub fn look_up(table: &[Slot], token: &[u8]) -> (usize, Option<u32>) {
    let hash = xxh3_64(token);
    let mut index = hash as usize % SLOTS;
    while table[index] != EMPTY_SLOT {
        let entry = u64::from_le_bytes(table[index]);
        if entry & !RANK_MASK == hash & !RANK_MASK {
            return (index, Some((entry & RANK_MASK) as u32));
        }
        index = (index + 1) % SLOTS;
    }
    (index, None)
}
