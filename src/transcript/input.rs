//! The bytes of a transcript, which are read in several passes.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::Path;
use std::sync::Arc;

use parking_lot::Mutex;

use super::compressed::{self, Compression};
use crate::api::{Error, ErrorKind, Result};

/// Where a transcript's bytes come from: a file, or text in memory.
pub trait Source: Read + Seek + Send + 'static {}

impl<T: Read + Seek + Send + 'static> Source for T {}

/// Opens a transcript's file. A pipe is copied to a temporary file, because it can be read only once.
pub fn open_file(path: &Path) -> Result<File> {
    let open = || {
        let file = File::open(path)?;
        if file.metadata()?.is_file() { Ok(file) } else { spool(file) }
    };
    open().map_err(|error| Error::invalid_param("path", format!("cannot read {}: {error}", path.display())))
}

/// Copies a stream, such as stdin, to a nameless temporary file that can be read more than once.
pub fn spool(mut stream: impl Read) -> io::Result<File> {
    let mut file = tempfile::tempfile()?;
    io::copy(&mut stream, &mut file)?;
    file.rewind().map(|()| file)
}

/// A source, unpacked if it was compressed. What an agent appends to it after it was opened is not read.
#[derive(Clone)]
pub struct Input {
    source: Arc<Mutex<dyn Source>>,
    pub(super) length: u64,
}

impl Input {
    pub fn new(mut source: impl Source) -> Result<Input> {
        let length = source.seek(SeekFrom::End(0)).map_err(unreadable)?;
        match compressed::detect(&mut source).map_err(unreadable)? {
            None => Ok(Input { source: Arc::new(Mutex::new(source)), length }),
            Some(Compression::Gzip) => Err(unusable("This file is compressed with gzip. Unpack it first")),
            Some(Compression::Zstd) => {
                let mut unpacked = compressed::unpack_zstd(source, length).map_err(unusable)?;
                let length = unpacked.stream_position().map_err(unreadable)?;
                Ok(Input { source: Arc::new(Mutex::new(unpacked)), length })
            }
        }
    }

    /// The same source, as if it ended after `length` bytes.
    pub(super) fn cut_to(&self, length: u64) -> Input {
        Input { source: self.source.clone(), length: length.min(self.length) }
    }

    /// Starts a pass at byte `offset`. Passes do not disturb each other.
    pub(super) fn bytes_from(&self, offset: u64) -> Pass {
        Pass { input: self.clone(), offset }
    }

    /// Whether the byte before `offset` is a line break.
    pub(super) fn is_line_start(&self, offset: u64) -> bool {
        let mut byte = [0];
        offset > 0 && self.bytes_from(offset - 1).read_exact(&mut byte).is_ok() && byte == *b"\n"
    }

    /// How many bytes the newest pass has read.
    pub(super) fn position(&self) -> u64 {
        self.source.lock().stream_position().unwrap_or(0).min(self.length)
    }
}

pub(super) struct Pass {
    input: Input,
    offset: u64,
}

impl Read for Pass {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let mut source = self.input.source.lock();
        source.seek(SeekFrom::Start(self.offset))?;
        let bytes = (&mut *source).take(self.input.length.saturating_sub(self.offset)).read(buffer)?;
        self.offset += bytes as u64;
        Ok(bytes)
    }
}

pub(super) fn unreadable(error: io::Error) -> Error {
    Error::invalid_param("path", format!("cannot be read: {error}"))
}

/// The error for a file that cannot be imported at all.
pub fn unusable(problem: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::InvalidMessage, format!("{problem}."))
}
