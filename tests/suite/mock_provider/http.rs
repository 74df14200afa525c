//! As much HTTP/1.1 as the mocks need: one request for each connection.

use std::collections::HashMap;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpStream};

use serde_json::Value;

pub struct Message {
    pub first_line: Vec<String>,
    pub headers: HashMap<String, String>,
    pub body: Vec<u8>,
}

/// Reads a request or a response.
pub fn read(stream: &TcpStream) -> io::Result<Message> {
    let mut reader = BufReader::new(stream);
    let head: Vec<String> = (&mut reader).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let (first_line, header_lines) = head.split_first().ok_or(io::ErrorKind::UnexpectedEof)?;
    let headers: HashMap<_, _> = (header_lines.iter().filter_map(|line| line.split_once(':')))
        .map(|(name, value)| (name.to_lowercase(), value.trim().to_owned()))
        .collect();
    let mut body = vec![0; headers.get("content-length").map_or(0, |length| length.parse().unwrap())];
    reader.read_exact(&mut body)?;
    let mut has_more_chunks = headers.contains_key("transfer-encoding");
    while has_more_chunks {
        let mut size = String::new();
        reader.read_line(&mut size)?;
        let size = usize::from_str_radix(size.trim(), 16).map_err(io::Error::other)?;
        let mut chunk = vec![0; size + "\r\n".len()];
        reader.read_exact(&mut chunk)?;
        body.extend(&chunk[..size]);
        has_more_chunks = size > 0;
    }
    Ok(Message { first_line: first_line.split(' ').map(String::from).collect(), headers, body })
}

pub fn post(address: SocketAddr, path: &str, headers: &[(&str, String)], body: &Value) -> (u16, String) {
    let mut stream = TcpStream::connect(address).unwrap();
    let (headers, body) = (header_lines(headers), body.to_string());
    let head = format!("POST {path} HTTP/1.1\r\n{headers}content-type: application/json\r\n");
    stream.write_all(format!("{head}content-length: {}\r\n\r\n{body}", body.len()).as_bytes()).unwrap();
    let response = read(&stream).unwrap();
    (response.first_line[1].parse().unwrap(), String::from_utf8(response.body).unwrap())
}

fn header_lines(headers: &[(impl AsRef<str>, String)]) -> String {
    headers.iter().map(|(name, value)| format!("{}: {value}\r\n", name.as_ref())).collect()
}

fn head(status: u16, content_type: &str) -> String {
    format!("HTTP/1.1 {status} Mock\r\nconnection: close\r\ncontent-type: {content_type}\r\n")
}

pub fn respond(
    mut stream: &TcpStream,
    status: u16,
    content_type: &str,
    headers: &[(String, String)],
    body: &str,
) -> io::Result<()> {
    let head = head(status, content_type) + &header_lines(headers);
    stream.write_all(format!("{head}content-length: {}\r\n\r\n{body}", body.len()).as_bytes())
}

pub fn begin_chunks(mut stream: &TcpStream, status: u16, content_type: &str) -> io::Result<()> {
    stream.write_all((head(status, content_type) + "transfer-encoding: chunked\r\n\r\n").as_bytes())
}

/// Sends the text as two chunks, cut wherever its middle falls, so that a client must put events and characters
/// together again.
pub fn send_chunks(mut stream: &TcpStream, text: &str) -> io::Result<()> {
    let (first, second) = text.as_bytes().split_at(text.len() / 2);
    for half in [first, second].into_iter().filter(|half| !half.is_empty()) {
        stream.write_all(&[format!("{:x}\r\n", half.len()).as_bytes(), half, b"\r\n"].concat())?;
    }
    Ok(())
}

pub fn end_chunks(mut stream: &TcpStream) -> io::Result<()> {
    stream.write_all(b"0\r\n\r\n")
}
