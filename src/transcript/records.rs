//! Splits a file into JSON records, one at a time: its lines, the items of its array, or its indented objects.

use std::io::{self, BufRead, BufReader, Cursor, Read, Seek, SeekFrom};
use std::sync::Arc;

use encoding_rs_io::DecodeReaderBytesBuilder;
use parking_lot::Mutex;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;

use super::fields::Fields;
use crate::api::{Error, Result};
use crate::message::json::mend_surrogates;

/// Enough for an export of the largest message that a host can send.
const LARGEST_RECORD_MIB: usize = 130;
const LARGEST_RECORD: usize = LARGEST_RECORD_MIB << 20;

/// The bytes of a transcript. They are read more than once.
pub trait Source: Read + Seek + Send + 'static {}

impl<T: Read + Seek + Send + 'static> Source for T {}

/// How far a job is: in bytes for an import, in entries for an export.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Progress {
    pub done: u64,
    pub total: u64,
}

#[derive(Clone, Copy, PartialEq)]
enum Layout {
    Lines,
    /// An array of records, or records that are spread over lines.
    Bracketed,
}

/// A file, as long as it was when it was opened.
#[derive(Clone)]
pub(super) struct Input {
    source: Arc<Mutex<dyn Source>>,
    length: u64,
    layout: Layout,
}

impl Input {
    pub fn new(mut source: impl Source) -> Result<Input> {
        let length = source.seek(SeekFrom::End(0)).map_err(unreadable)?;
        let lines = Input { source: Arc::new(Mutex::new(source)), length, layout: Layout::Lines };
        let bracketed = Input { layout: Layout::Bracketed, ..lines.clone() };
        let opening = lines.records()?.skip_to(|byte| !byte.is_ascii_whitespace()).map_err(unreadable)?;
        if opening == Some(b'[') {
            return Ok(bracketed);
        }
        let is_spread = match lines.records()?.next().transpose()? {
            Some(line) if line.bytes.trim_ascii() == b"{" => true,
            Some(line) if opening == Some(b'{') && line.json().is_err() => {
                IgnoredAny::deserialize(&mut serde_json::Deserializer::from_reader(lines.records()?.text)).is_ok()
            }
            _ => false,
        };
        Ok(if is_spread { bracketed } else { lines })
    }

    /// A JSON array inside a record, which starts on line `line` of the file.
    pub fn of_array(array: &str, line: u64) -> Result<Input> {
        let padded = "\n".repeat(line.saturating_sub(1) as usize) + array;
        Input::new(Cursor::new(padded))
    }

    /// Starts a pass over the file, which ends any earlier one.
    pub fn records(&self) -> Result<Records> {
        self.source.lock().rewind().map_err(unreadable)?;
        let bytes = self.clone().take(self.length);
        let text = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bytes);
        Ok(Records { input: self.clone(), text: Box::new(BufReader::with_capacity(64 << 10, text)), line: 1, index: 0 })
    }
}

impl Read for Input {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.source.lock().read(buffer)
    }
}

fn unreadable(error: io::Error) -> Error {
    Error::invalid_param("path", format!("cannot be read: {error}"))
}

pub(super) struct Record {
    /// How many records come before it.
    pub index: usize,
    /// The line that it starts on.
    pub line: u64,
    bytes: Vec<u8>,
}

impl Record {
    pub fn text(&self) -> std::result::Result<&str, String> {
        if self.bytes.len() > LARGEST_RECORD {
            return Err(format!("larger than {LARGEST_RECORD_MIB} MiB"));
        }
        str::from_utf8(&self.bytes).map_err(|_| "not valid UTF-8".to_owned())
    }

    pub fn json(&self) -> std::result::Result<&RawValue, String> {
        serde_json::from_str(self.text()?).map_err(describe)
    }

    pub fn fields(&self) -> std::result::Result<Fields<'_>, String> {
        serde_json::from_str(self.text()?).map_err(describe)
    }
}

fn describe(error: serde_json::Error) -> String {
    match error.classify() {
        serde_json::error::Category::Eof => "cut off before its end",
        serde_json::error::Category::Data => "not a JSON object",
        _ => "not valid JSON",
    }
    .to_owned()
}

pub(super) struct Records {
    input: Input,
    text: Box<dyn BufRead + Send>,
    line: u64,
    index: usize,
}

impl Records {
    pub fn progress(&self) -> Progress {
        let total = self.input.length;
        Progress { done: self.input.source.lock().stream_position().unwrap_or(0).min(total), total }
    }

    /// Passes on all that comes before the position that `find` gives, and returns the byte there.
    fn advance(
        &mut self,
        mut find: impl FnMut(&[u8]) -> Option<usize>,
        mut passed: impl FnMut(&[u8]),
    ) -> io::Result<Option<u8>> {
        loop {
            let buffer = self.text.fill_buf()?;
            let end = find(buffer).unwrap_or(buffer.len());
            let found = buffer.get(end).copied();
            passed(&buffer[..end]);
            self.line += memchr::memchr_iter(b'\n', &buffer[..end]).count() as u64;
            self.text.consume(end);
            if found.is_some() || end == 0 {
                return Ok(found);
            }
        }
    }

    fn skip_to(&mut self, wanted: impl Fn(u8) -> bool) -> io::Result<Option<u8>> {
        self.advance(|buffer| buffer.iter().position(|&byte| wanted(byte)), |_| {})
    }

    fn next_record(&mut self) -> io::Result<Option<Record>> {
        let layout = self.input.layout;
        let is_between =
            |byte: u8| byte.is_ascii_whitespace() || (layout == Layout::Bracketed && b"[,]".contains(&byte));
        if self.skip_to(|byte| !is_between(byte))?.is_none() {
            return Ok(None);
        }
        let (line, mut bytes, mut nesting) = (self.line, Vec::new(), Nesting::default());
        let find_end = |buffer: &[u8]| match layout {
            Layout::Lines => memchr::memchr(b'\n', buffer),
            Layout::Bracketed => buffer.iter().position(|&byte| nesting.is_past_value(byte)),
        };
        self.advance(find_end, |piece| {
            if bytes.len() <= LARGEST_RECORD {
                bytes.extend_from_slice(piece);
            }
        })?;
        if bytes.len() <= LARGEST_RECORD {
            bytes.truncate(bytes.trim_ascii_end().len());
            mend_surrogates(&mut bytes);
        }
        self.index += 1;
        Ok(Some(Record { index: self.index - 1, line, bytes }))
    }
}

impl Iterator for Records {
    type Item = Result<Record>;

    fn next(&mut self) -> Option<Result<Record>> {
        self.next_record().map_err(unreadable).transpose()
    }
}

/// Finds where a JSON value ends without parsing it, so that a damaged one does not take the next with it.
#[derive(Default)]
struct Nesting {
    depth: usize,
    in_string: bool,
    escaped: bool,
    closed: bool,
}

impl Nesting {
    fn is_past_value(&mut self, byte: u8) -> bool {
        if self.closed {
            return true;
        }
        let escaped = std::mem::take(&mut self.escaped);
        match byte {
            // No string holds a line break, so this one has lost its closing quote.
            b'\n' if self.in_string => self.in_string = false,
            _ if escaped => {}
            b'\\' if self.in_string => self.escaped = true,
            b'"' => self.in_string = !self.in_string,
            _ if self.in_string => {}
            b',' | b']' | b'\n' if self.depth == 0 => return true,
            b'{' | b'[' => self.depth += 1,
            b'}' | b']' => {
                self.depth = self.depth.saturating_sub(1);
                self.closed = self.depth == 0;
            }
            _ => {}
        }
        false
    }
}
