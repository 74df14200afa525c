//! Unpacks the logs that Codex compresses with zstd.

use std::fs::File;
use std::io::{self, Read, Seek};

/// A small file can unpack to enough to fill the disk. So the unpacked size is limited to a fixed amount, plus a
/// multiple of the packed size that is far above what the text of a conversation reaches.
const FREE_UNPACKED_BYTES: u64 = 64 << 20;
const MOST_UNPACKED_PER_PACKED_BYTE: u64 = 200;

#[derive(PartialEq)]
pub(super) enum Compression {
    Zstd,
    Gzip,
}

/// Tells from a file's first bytes whether it is compressed, and leaves the file at its start.
pub(super) fn detect(source: &mut (impl Read + Seek)) -> io::Result<Option<Compression>> {
    let mut magic = Vec::new();
    source.rewind()?;
    source.by_ref().take(4).read_to_end(&mut magic)?;
    source.rewind()?;
    Ok(match magic[..] {
        // The second pattern is a frame of metadata, which some tools write before the data.
        [0x28, 0xB5, 0x2F, 0xFD] | [0x50..=0x5F, 0x2A, 0x4D, 0x18] => Some(Compression::Zstd),
        [0x1F, 0x8B, ..] => Some(Compression::Gzip),
        _ => None,
    })
}

/// Unpacks into a nameless temporary file, because a transcript is read more than once.
pub(super) fn unpack_zstd(packed: impl Read, packed_bytes: u64) -> Result<File, String> {
    let limit = FREE_UNPACKED_BYTES.saturating_add(packed_bytes.saturating_mul(MOST_UNPACKED_PER_PACKED_BYTE));
    let unpack = || {
        let mut file = tempfile::tempfile()?;
        let bytes = io::copy(&mut zstd::Decoder::new(packed)?.take(limit), &mut file)?;
        io::Result::Ok((file, bytes))
    };
    match unpack() {
        Ok((file, bytes)) if bytes < limit => Ok(file),
        Ok(_) => Err(format!(
            "This zstd file of {packed_bytes} bytes unpacks to more than {} MiB, which is too much for a log of \
             that size. If you trust it, unpack it with `zstd -d` first",
            limit >> 20
        )),
        Err(error) => Err(format!("This file is compressed with zstd, and could not be unpacked: {error}")),
    }
}
