//! Splits the input into messages: one a line, or each after a `Content-Length` header.

use std::io::{self, BufRead, BufReader, Read};

pub const LARGEST_FRAME_BYTES: u64 = 128 << 20;
const LONGEST_HEADER_BYTES: u64 = 8 << 10;
/// This much of each end of a frame that is too large is kept, to look for its id.
const END_BYTES: usize = 1024;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Framing {
    Lines,
    Headers,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Frame {
    Message(Vec<u8>),
    /// Its first bytes. [`Frames::skip_rest`] must follow.
    TooLarge(Vec<u8>),
    BadHeader,
}

impl Framing {
    pub fn wrap(self, mut message: String) -> Vec<u8> {
        match self {
            Framing::Lines => message.push('\n'),
            Framing::Headers => message.insert_str(0, &format!("Content-Length: {}\r\n\r\n", message.len())),
        }
        message.into_bytes()
    }
}

pub struct Frames<R> {
    input: BufReader<R>,
    pub framing: Framing,
    /// What is left of a frame that is too large. A line also ends at its newline.
    unread: u64,
}

impl<R: Read> Frames<R> {
    /// Takes the framing from the first message. None if the input ends first.
    pub fn start(mut input: BufReader<R>) -> io::Result<Option<Frames<R>>> {
        let framing = loop {
            match input.fill_buf()?.first() {
                None => return Ok(None),
                Some(b'{' | b'[') => break Framing::Lines,
                // Some runtimes on Windows open a stream with a byte-order mark.
                Some(b' ' | b'\t' | b'\r' | b'\n' | 0xEF | 0xBB | 0xBF) => input.consume(1),
                Some(_) => break Framing::Headers,
            }
        };
        Ok(Some(Frames { input, framing, unread: 0 }))
    }

    /// None at the end of the input, or after a failed read: either way the host is gone.
    pub fn next(&mut self, before_waiting: impl Fn()) -> Option<Frame> {
        let mut input = Watched { input: &mut self.input, before_waiting };
        let frame = match self.framing {
            Framing::Lines => read_line(&mut input, &mut self.unread),
            Framing::Headers => read_headers(&mut input, &mut self.unread),
        };
        frame.ok().flatten()
    }

    /// Skips the rest of a frame that is too large, and returns its last bytes.
    pub fn skip_rest(&mut self) -> Vec<u8> {
        let (mut rest, mut end) = ((&mut self.input).take(self.unread), Vec::new());
        while (&mut rest).take(1 << 20).read_until(b'\n', &mut end).is_ok_and(|length| length > 0) {
            end.drain(..end.len().saturating_sub(END_BYTES));
            if self.framing == Framing::Lines && end.ends_with(b"\n") {
                break;
            }
        }
        end
    }
}

/// An input that tells when it has run dry, before it waits for more.
struct Watched<'a, R, F> {
    input: &'a mut BufReader<R>,
    before_waiting: F,
}

impl<R: Read, F: Fn()> Watched<'_, R, F> {
    fn watch(&mut self) -> &mut BufReader<R> {
        if self.input.buffer().is_empty() {
            (self.before_waiting)();
        }
        self.input
    }
}

impl<R: Read, F: Fn()> Read for Watched<'_, R, F> {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        self.watch().read(bytes)
    }
}

impl<R: Read, F: Fn()> BufRead for Watched<'_, R, F> {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        self.watch().fill_buf()
    }

    fn consume(&mut self, length: usize) {
        self.input.consume(length);
    }
}

fn read_line(input: &mut impl BufRead, unread: &mut u64) -> io::Result<Option<Frame>> {
    loop {
        let mut line = Vec::new();
        let length = input.take(LARGEST_FRAME_BYTES + 1).read_until(b'\n', &mut line)? as u64;
        if length == 0 {
            return Ok(None);
        }
        if length > LARGEST_FRAME_BYTES && !line.ends_with(b"\n") {
            *unread = u64::MAX;
            return Ok(Some(Frame::TooLarge(line[..END_BYTES].to_vec())));
        }
        if !line.trim_ascii().is_empty() {
            return Ok(Some(Frame::Message(line)));
        }
    }
}

fn read_headers(input: &mut impl BufRead, unread: &mut u64) -> io::Result<Option<Frame>> {
    const NAME: &str = "content-length:";
    let mut length = None;
    loop {
        let mut line = Vec::new();
        if input.take(LONGEST_HEADER_BYTES).read_until(b'\n', &mut line)? == 0 {
            return Ok(None);
        }
        let line = String::from_utf8_lossy(&line).to_ascii_lowercase();
        // After a bad frame, the next header follows that frame's body on the same line.
        match (line.rfind(NAME), line.trim()) {
            (Some(at), _) => match line[at + NAME.len()..].trim().parse::<u64>() {
                Ok(bytes) => length = Some(bytes),
                Err(_) => return Ok(Some(Frame::BadHeader)),
            },
            (None, "") if length.is_some() => break,
            (None, "") => {}
            (None, header)
                if header
                    .split_once(':')
                    .is_some_and(|(name, _)| name.bytes().all(|byte| byte.is_ascii_alphabetic() || byte == b'-')) => {}
            (None, _) => return Ok(Some(Frame::BadHeader)),
        }
    }
    let length = length.unwrap_or(0);
    // Memory grows with the bytes that arrive, not with what the header claims.
    let mut body = Vec::new();
    if length > LARGEST_FRAME_BYTES {
        *unread = length - input.take(END_BYTES as u64).read_to_end(&mut body)? as u64;
        return Ok(Some(Frame::TooLarge(body)));
    }
    let is_whole = input.take(length).read_to_end(&mut body)? as u64 == length;
    Ok(is_whole.then_some(Frame::Message(body)))
}
