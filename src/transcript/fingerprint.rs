//! Hashes that show whether a file is still the one that a bookmark was made in.

use std::io::{self, BufRead, BufReader, Read};

use xxhash_rust::xxh3::{Xxh3, xxh3_64};

use super::input::{Input, unreadable};
use crate::api::Result;

/// A first line that is longer than this is known by its start.
const MOST_FIRST_LINE_BYTES: u64 = 4096;

/// A quick way to find the bookmarks that may belong to a file whose session is not known yet.
pub fn hash_first_line(input: &Input) -> Result<u64> {
    let mut line = Vec::new();
    BufReader::new(input.bytes_from(0).take(MOST_FIRST_LINE_BYTES)).read_until(b'\n', &mut line).map_err(unreadable)?;
    Ok(xxh3_64(&line))
}

/// The hashes of the file's first `start_length` bytes and of the whole file, from one pass.
pub(super) fn hash_start_and_whole(input: &Input, start_length: u64) -> Result<(u64, u64)> {
    let (mut hasher, mut bytes) = (Xxh3::new(), input.bytes_from(0));
    add_to_hash(&mut hasher, bytes.by_ref().take(start_length)).map_err(unreadable)?;
    let start = hasher.digest();
    add_to_hash(&mut hasher, bytes).map_err(unreadable)?;
    Ok((start, hasher.digest()))
}

fn add_to_hash(hasher: &mut Xxh3, mut bytes: impl Read) -> io::Result<()> {
    let mut buffer = vec![0; 128 << 10];
    loop {
        match bytes.read(&mut buffer)? {
            0 => return Ok(()),
            length => hasher.update(&buffer[..length]),
        }
    }
}
