//! Copies tiktoken-rs's o200k vocabulary into a flat file: each token's length in one byte, then its bytes.
//!
//! The crate's own loader also builds a decoder and a sorted copy, which counting never uses. Reading this file
//! instead saves most of its start-up time and memory.

use std::path::Path;

fn main() {
    const ORDINARY_TOKENS: u32 = 199_998;
    let encoding = tiktoken_rs::o200k_base().expect("tiktoken-rs ships o200k");
    let mut vocabulary = Vec::new();
    for rank in 0..ORDINARY_TOKENS {
        let token = encoding.decode_bytes(&[rank]).expect("every rank has a token");
        vocabulary.push(u8::try_from(token.len()).expect("no token is longer than 255 bytes"));
        vocabulary.extend(token);
    }
    let folder = std::env::var_os("OUT_DIR").expect("cargo sets OUT_DIR");
    std::fs::write(Path::new(&folder).join("o200k.bin"), vocabulary).expect("OUT_DIR is writable");
    println!("cargo::rerun-if-changed=build.rs");
}
