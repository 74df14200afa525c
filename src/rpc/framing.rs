//! Splits the input into messages. A host sends either one message on each line, or a `Content-Length` header before
//! each message.

use std::io::{self, BufRead, BufReader, Read};

pub const LARGEST_FRAME_BYTES: u64 = 128 << 20;
const LONGEST_HEADER_BYTES: u64 = 8 << 10;
/// Of a frame that is too large we keep this many bytes from the start and from the end, to look for its id there.
const KEPT_BYTES: usize = 1024;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Framing {
    Lines,
    Headers,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Frame {
    Message(Vec<u8>),
    /// The first bytes of a message that is over the limit. The caller must call [`Frames::skip_rest`] next.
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
    /// How many bytes of a frame that is too large are still unread. The length of a line is not known ahead, so for
    /// a line this is `u64::MAX`, and skipping stops at the newline.
    unread: u64,
}

impl<R: Read> Frames<R> {
    /// Tells the framing from the first byte that is not white space. Returns `None` if the input ends before that.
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

    /// Returns the next frame, or `None` if the input has ended or cannot be read. Both mean that the host is gone.
    ///
    /// `before_waiting` is called before each read that may block.
    pub fn next(&mut self, before_waiting: impl Fn()) -> Option<Frame> {
        let mut input = NotifyingReader { input: &mut self.input, before_waiting };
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
            end.drain(..end.len().saturating_sub(KEPT_BYTES));
            if self.framing == Framing::Lines && end.ends_with(b"\n") {
                break;
            }
        }
        end
    }
}

/// A reader that calls `before_waiting` whenever its buffer is empty, because the next read may then block.
struct NotifyingReader<'a, R, F> {
    input: &'a mut BufReader<R>,
    before_waiting: F,
}

impl<R: Read, F: Fn()> NotifyingReader<'_, R, F> {
    fn notify_if_empty(&mut self) -> &mut BufReader<R> {
        if self.input.buffer().is_empty() {
            (self.before_waiting)();
        }
        self.input
    }
}

impl<R: Read, F: Fn()> Read for NotifyingReader<'_, R, F> {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        self.notify_if_empty().read(bytes)
    }
}

impl<R: Read, F: Fn()> BufRead for NotifyingReader<'_, R, F> {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        self.notify_if_empty().fill_buf()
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
            return Ok(Some(Frame::TooLarge(line[..KEPT_BYTES].to_vec())));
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
        // The name is looked for anywhere in the line. A body does not end with a newline, so after a bad frame the
        // next header is on the same line as that frame's body.
        match (line.rfind(NAME), line.trim()) {
            (Some(at), _) => match line[at + NAME.len()..].trim().parse::<u64>() {
                Ok(bytes) => length = Some(bytes),
                Err(_) => return Ok(Some(Frame::BadHeader)),
            },
            (None, "") if length.is_some() => break,
            (None, "") => {}
            (None, other) if is_header(other) => {}
            (None, _) => return Ok(Some(Frame::BadHeader)),
        }
    }
    let length = length.unwrap_or(0);
    // The buffer grows as bytes arrive, so that a wrong length in the header cannot make us allocate that much.
    let mut body = Vec::new();
    if length > LARGEST_FRAME_BYTES {
        *unread = length - input.take(KEPT_BYTES as u64).read_to_end(&mut body)? as u64;
        return Ok(Some(Frame::TooLarge(body)));
    }
    let is_whole = input.take(length).read_to_end(&mut body)? as u64 == length;
    Ok(is_whole.then_some(Frame::Message(body)))
}

/// Whether a line has the form of a header, such as `Content-Type: application/json`.
fn is_header(line: &str) -> bool {
    line.split_once(':').is_some_and(|(name, _)| name.bytes().all(|byte| byte.is_ascii_alphabetic() || byte == b'-'))
}
