//! Images, documents and recordings, known by the measure that providers bill: pixels, pages or length.

use std::fmt;

use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;

/// No PDF's index of pages is this large. The limit keeps a crafted file from inflating until it fills the memory.
const LARGEST_PDF_STREAM_BYTES: usize = 16 << 20;
/// How much base64 is decoded, in turn, to find an image's size. A JPEG states its size only after its metadata, which
/// may hold a thumbnail and a colour profile.
const IMAGE_HEADER_CHARACTERS: [usize; 3] = [128, 128 << 10, 4 << 20];

/// Sizes are unknown for media given by URL or file id.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Media {
    Image {
        pixels: Option<(u32, u32)>,
        low_detail: bool,
        /// The length of its base64 in the request, or 0 if it is given by a link.
        bytes: usize,
    },
    Pdf {
        pages: Option<u32>,
    },
    /// Sound or video.
    Recording {
        seconds: Option<u32>,
    },
    /// Text that only the provider can read.
    Encrypted {
        bytes: usize,
    },
    File {
        bytes: Option<usize>,
    },
}

impl Media {
    /// `source` is base64, a data URL, a link, or empty. A data URL's own type wins over `mime`.
    pub(super) fn new(mime: &str, source: &str) -> Media {
        let (mime, data) = match source.strip_prefix("data:").and_then(|url| url.split_once(',')) {
            Some((mime, data)) => (mime, Some(data)),
            None => (mime, Some(source).filter(|data| !data.is_empty() && !crate::text::head(data, 16).contains(':'))),
        };
        let bytes = data.map(decoded_bytes);
        match mime.split('/').next() {
            Some("image") => {
                Media::Image { pixels: data.and_then(pixels), low_detail: false, bytes: data.map_or(0, str::len) }
            }
            Some("audio" | "video") => Media::Recording { seconds: data.map(|data| seconds(mime, data)) },
            _ if mime.contains("pdf") => Media::Pdf { pages: data.and_then(pages) },
            _ => Media::File { bytes },
        }
    }

    pub(super) fn with_detail(self, detail: &serde_json::Value) -> Media {
        match self {
            Media::Image { pixels, bytes, .. } => Media::Image { pixels, bytes, low_detail: detail == "low" },
            other => other,
        }
    }

    /// Returns the longer side in pixels, or 0 if this is not an image of a known size.
    pub fn longest_side(&self) -> u32 {
        if let Media::Image { pixels: Some((width, height)), .. } = *self { width.max(height) } else { 0 }
    }

    pub fn is_image(&self) -> bool {
        matches!(self, Media::Image { .. })
    }
}

impl fmt::Display for Media {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Media::Image { pixels: Some((width, height)), .. } => write!(formatter, "image, {width}×{height}"),
            Media::Image { .. } => formatter.write_str("image"),
            Media::Pdf { pages: Some(pages) } => write!(formatter, "PDF, {pages} pages"),
            Media::Pdf { .. } => formatter.write_str("PDF"),
            Media::Recording { .. } => formatter.write_str("recording"),
            Media::Encrypted { .. } => formatter.write_str("encrypted text"),
            Media::File { .. } => formatter.write_str("file"),
        }
    }
}

pub(super) fn decoded_bytes(base64: &str) -> usize {
    base64.len() / 4 * 3
}

/// Decodes up to `limit` characters. Google's SDKs write the URL-safe alphabet, and some encoders wrap lines.
fn decode(data: &str, limit: usize) -> Option<Vec<u8>> {
    let standard = data.bytes().filter_map(|byte| match byte {
        b'-' => Some(b'+'),
        b'_' => Some(b'/'),
        b'=' | b'\r' | b'\n' => None,
        other => Some(other),
    });
    STANDARD_NO_PAD.decode(standard.take(limit).collect::<Vec<_>>()).ok()
}

fn pixels(data: &str) -> Option<(u32, u32)> {
    let size = IMAGE_HEADER_CHARACTERS.iter().find_map(|&limit| imagesize::blob_size(&decode(data, limit)?).ok())?;
    Some((size.width.try_into().ok()?, size.height.try_into().ok()?)).filter(|&(width, height)| width > 0 && height > 0)
}

fn pages(data: &str) -> Option<u32> {
    let options = lopdf::LoadOptions { max_decompressed_size: Some(LARGEST_PDF_STREAM_BYTES), ..Default::default() };
    let document = lopdf::Document::load_mem_with_options(&decode(data, usize::MAX)?, options).ok()?;
    document.page_iter().count().try_into().ok().filter(|&pages| pages > 0)
}

/// A recording's length. A WAV file states its bytes per second, and others are taken to have those of a common MP3.
fn seconds(mime: &str, data: &str) -> u32 {
    const MP3_BYTES_PER_SECOND: u32 = 16_000;
    /// Raw sound, at the 24 kHz and 16 bits that speech models use.
    const PCM_BYTES_PER_SECOND: u32 = 48_000;
    let header = decode(data, 48).filter(|header| header.starts_with(b"RIFF"));
    let stated_rate = header.and_then(|header| Some(u32::from_le_bytes(*header.get(28..)?.first_chunk()?)));
    let usual_rate = if mime.contains("pcm") { PCM_BYTES_PER_SECOND } else { MP3_BYTES_PER_SECOND };
    let bytes = u32::try_from(decoded_bytes(data)).unwrap_or(u32::MAX);
    bytes.div_ceil(stated_rate.filter(|&rate| rate > 0).unwrap_or(usual_rate))
}
