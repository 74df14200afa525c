//! Splits a file into JSON records, one at a time: its lines, the items of its array, or its indented objects.

use std::collections::VecDeque;
use std::io::{self, BufRead, BufReader, Read};

use encoding_rs_io::DecodeReaderBytesBuilder;
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::fields::Fields;
use super::input::{Input, unreadable};
use crate::api::Result;
use crate::message::json::mend_surrogates;

/// This is enough for the line of an export that holds the largest message which a host can send.
const LARGEST_RECORD_MIB: usize = 130;
const LARGEST_RECORD: usize = LARGEST_RECORD_MIB << 20;

/// How far a job is: in bytes for an import, in entries for an export.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Progress {
    pub done: u64,
    pub total: u64,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Layout {
    /// Each line is a record.
    Lines,
    /// An array of records, or records that are each spread over several lines.
    Bracketed,
}

impl Layout {
    pub fn of(input: &Input) -> Result<Layout> {
        let lines = || Records::new(input, Layout::Lines);
        let first_byte = lines().skip_to(|byte| !byte.is_ascii_whitespace()).map_err(unreadable)?;
        if first_byte == Some(b'[') {
            return Ok(Layout::Bracketed);
        }
        let is_spread = match lines().next().transpose()? {
            Some(line) if line.bytes.trim_ascii() == b"{" => true,
            // The first line is either damaged, or the start of an object that goes on in later lines.
            Some(line) if first_byte == Some(b'{') && line.json().is_err() => {
                IgnoredAny::deserialize(&mut serde_json::Deserializer::from_reader(lines().text)).is_ok()
            }
            _ => false,
        };
        Ok(if is_spread { Layout::Bracketed } else { Layout::Lines })
    }
}

/// A place between two records.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub(super) struct Position {
    /// How many bytes come before it, counted in UTF-8 and without a byte order mark.
    pub offset: u64,
    pub line: u64,
    /// How many records come before it.
    pub index: usize,
}

impl Position {
    pub const START: Position = Position { offset: 0, line: 1, index: 0 };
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

/// One pass over the records of a file, or of several files that continue each other.
pub(super) struct Records {
    input: Input,
    following: VecDeque<Input>,
    layout: Layout,
    text: Box<dyn BufRead + Send + Sync>,
    position: Position,
}

impl Records {
    pub fn new(input: &Input, layout: Layout) -> Records {
        Records::from(input, layout, Position::START)
    }

    pub fn from(input: &Input, layout: Layout, position: Position) -> Records {
        let bytes = input.bytes_from(position.offset);
        // A byte order mark at the start tells UTF-16, which PowerShell writes when output is redirected.
        let decoded: Box<dyn Read + Send + Sync> = match position.offset {
            0 => Box::new(DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bytes)),
            _ => Box::new(bytes),
        };
        let text = Box::new(BufReader::with_capacity(64 << 10, decoded));
        Records { input: input.clone(), following: VecDeque::new(), layout, text, position }
    }

    /// The records of the `earlier` files, and then those of `input`. Their indexes run on from file to file.
    pub fn after(earlier: &[Input], input: &Input, layout: Layout) -> Records {
        let mut inputs: VecDeque<Input> = earlier.iter().chain([input]).cloned().collect();
        let first = inputs.pop_front().expect("`input` is among them");
        Records { following: inputs, ..Records::new(&first, layout) }
    }

    pub fn position(&self) -> Position {
        self.position
    }

    /// Whether the last record came from one of the earlier files.
    pub fn is_in_earlier_file(&self) -> bool {
        !self.following.is_empty()
    }

    pub fn progress(&self) -> Progress {
        Progress { done: self.input.position(), total: self.input.length }
    }

    /// Moves on to the first byte that `find` finds, and returns that byte, or None at the end of the file. The bytes
    /// on the way are given to `passed`, piece by piece.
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
            self.position.line += memchr::memchr_iter(b'\n', &buffer[..end]).count() as u64;
            self.position.offset += end as u64;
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
        let layout = self.layout;
        let is_between =
            |byte: u8| byte.is_ascii_whitespace() || (layout == Layout::Bracketed && b"[,]".contains(&byte));
        while self.skip_to(|byte| !is_between(byte))?.is_none() {
            let Some(next_file) = self.following.pop_front() else { return Ok(None) };
            let start = Position { index: self.position.index, ..Position::START };
            *self =
                Records { following: std::mem::take(&mut self.following), ..Records::from(&next_file, layout, start) };
        }
        let (line, mut bytes, mut nesting) = (self.position.line, Vec::new(), Nesting::default());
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
        self.position.index += 1;
        Ok(Some(Record { index: self.position.index - 1, line, bytes }))
    }
}

impl Iterator for Records {
    type Item = Result<Record>;

    fn next(&mut self) -> Option<Result<Record>> {
        self.next_record().map_err(unreadable).transpose()
    }
}

/// Finds where a JSON value ends without parsing it, so that a damaged value does not take the next one with it.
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
            // A JSON string cannot hold a line break, so this string has lost its closing quote.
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
