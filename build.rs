//! Copies tiktoken-rs's o200k vocabulary into a flat file. Each entry is a token's rank in three bytes, its length in
//! one, and then its bytes.
//!
//! The crate's own loader also builds a decoder and a sorted copy, which counting never uses. Reading this file
//! instead saves most of its start-up time and memory.

use std::hash::BuildHasher;
use std::path::Path;

const ORDINARY_TOKENS: u32 = 199_998;
/// The size of the hash table that holds that many.
const BUCKETS: u64 = 1 << 18;

fn main() {
    let encoding = tiktoken_rs::o200k_base().expect("tiktoken-rs ships o200k");
    let token = |rank| (rank, encoding.decode_bytes(&[rank]).expect("every rank has a token"));
    let mut tokens: Vec<(u32, Vec<u8>)> = (0..ORDINARY_TOKENS).map(token).collect();
    // In this order they fill the table from front to back, which is far quicker. Any order gives the same counts.
    tokens.sort_by_cached_key(|(_, token)| rustc_hash::FxBuildHasher.hash_one(token) % BUCKETS);
    let mut vocabulary = Vec::new();
    for (rank, token) in tokens {
        vocabulary.extend(&rank.to_le_bytes()[..3]);
        vocabulary.push(u8::try_from(token.len()).expect("no token is longer than 255 bytes"));
        vocabulary.extend(token);
    }
    let folder = std::env::var_os("OUT_DIR").expect("cargo sets OUT_DIR");
    std::fs::write(Path::new(&folder).join("o200k.bin"), vocabulary).expect("OUT_DIR is writable");
    println!("cargo::rerun-if-changed=build.rs");
}
