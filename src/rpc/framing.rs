//! Splits the input into messages: one a line, or each after a `Content-Length` header.

use std::io::{self, BufRead, Read};

pub const LARGEST_FRAME_BYTES: u64 = 128 << 20;
const LONGEST_HEADER_BYTES: u64 = 8 << 10;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Framing {
    Lines,
    Headers,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Frame {
    Message(Vec<u8>),
    /// It was skipped. These are its first bytes, which may hold its id.
    TooLarge(Vec<u8>),
    BadHeader,
}

impl Framing {
    /// Looks at the first message, without taking it. None if the input ends first.
    pub fn detect(input: &mut impl BufRead) -> io::Result<Option<Framing>> {
        loop {
            match input.fill_buf()?.first() {
                None => return Ok(None),
                Some(b'{' | b'[') => return Ok(Some(Framing::Lines)),
                // Some runtimes on Windows open a stream with a byte-order mark.
                Some(b' ' | b'\t' | b'\r' | b'\n' | 0xEF | 0xBB | 0xBF) => input.consume(1),
                Some(_) => return Ok(Some(Framing::Headers)),
            }
        }
    }

    /// None at the end of the input.
    pub fn read(self, input: &mut impl BufRead) -> io::Result<Option<Frame>> {
        match self {
            Framing::Lines => read_line(input),
            Framing::Headers => read_headers(input),
        }
    }

    pub fn wrap(self, message: String) -> Vec<u8> {
        match self {
            Framing::Lines => message + "\n",
            Framing::Headers => format!("Content-Length: {}\r\n\r\n{message}", message.len()),
        }
        .into_bytes()
    }
}

fn read_line(input: &mut impl BufRead) -> io::Result<Option<Frame>> {
    loop {
        let mut line = Vec::new();
        let length = input.take(LARGEST_FRAME_BYTES + 1).read_until(b'\n', &mut line)? as u64;
        if length == 0 {
            return Ok(None);
        }
        if length > LARGEST_FRAME_BYTES && !line.ends_with(b"\n") {
            let start = line[..LONGEST_HEADER_BYTES as usize].to_vec();
            drop(line);
            input.skip_until(b'\n')?;
            return Ok(Some(Frame::TooLarge(start)));
        }
        if !line.trim_ascii().is_empty() {
            return Ok(Some(Frame::Message(line)));
        }
    }
}

fn read_headers(input: &mut impl BufRead) -> io::Result<Option<Frame>> {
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
        input.take(LONGEST_HEADER_BYTES).read_to_end(&mut body)?;
        io::copy(&mut input.take(length - LONGEST_HEADER_BYTES), &mut io::sink())?;
        return Ok(Some(Frame::TooLarge(body)));
    }
    let is_whole = input.take(length).read_to_end(&mut body)? as u64 == length;
    Ok(is_whole.then_some(Frame::Message(body)))
}
