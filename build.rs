//! Turns tiktoken-rs's o200k encoding into two tables that the binary uses as they are: its vocabulary as a hash table,
//! and its pattern as a compiled automaton.
//!
//! Building these at run time would be most of a process's start-up time, and a third of its memory.

#[path = "src/tokens/vocabulary.rs"]
mod vocabulary;

use std::env;
use std::path::PathBuf;

use regex_automata::dfa::{StartKind, dense};
use xxhash_rust::xxh3::xxh3_64;

const ORDINARY_TOKENS: u32 = 199_998;

fn main() {
    let folder = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    std::fs::write(folder.join("o200k.ranks"), ranks()).expect("OUT_DIR is writable");
    std::fs::write(folder.join("o200k.pattern"), pattern()).expect("OUT_DIR is writable");
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rerun-if-changed=src/tokens/vocabulary.rs");
}

fn ranks() -> Vec<u8> {
    let encoding = tiktoken_rs::o200k_base().expect("tiktoken-rs ships o200k");
    let mut table = vec![vocabulary::EMPTY_SLOT; vocabulary::SLOTS];
    for rank in 0..ORDINARY_TOKENS {
        let token = encoding.decode_bytes(&[rank]).expect("every rank has a token");
        let (free_slot, None) = vocabulary::look_up(&table, &token) else { panic!("two tokens have the same hash") };
        table[free_slot] = (xxh3_64(&token) & !vocabulary::RANK_MASK | u64::from(rank)).to_le_bytes();
    }
    table.concat()
}

/// An automaton cannot look ahead, so the pattern's one look-ahead is left out, and the tokenizer does its work.
fn pattern() -> Vec<u8> {
    let pattern = tiktoken_rs::O200K_BASE_PAT_STR.replace(r"\s+(?!\S)|", "");
    let config = dense::Config::new().start_kind(StartKind::Anchored).accelerate(false).minimize(true);
    let automaton = dense::Builder::new().configure(config).build(&pattern).expect("the o200k pattern compiles");
    let is_big_endian = env::var("CARGO_CFG_TARGET_ENDIAN").is_ok_and(|order| order == "big");
    let (bytes, padding) =
        if is_big_endian { automaton.to_bytes_big_endian() } else { automaton.to_bytes_little_endian() };
    bytes[padding..].to_vec()
}
