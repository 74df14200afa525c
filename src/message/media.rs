//! Images, documents and recordings, known by the measure that providers bill: pixels, pages or length.

use std::fmt;

use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;

/// No page index is this large; a stream that inflates past it is a bomb.
const LARGEST_PDF_STREAM_BYTES: usize = 16 << 20;
/// A JPEG states its size after its metadata, which may hold a thumbnail and a colour profile.
const IMAGE_HEADER_CHARACTERS: [usize; 3] = [128, 128 << 10, 4 << 20];

/// Sizes are unknown for media given by URL or file id.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Media {
    Image {
        pixels: Option<(u32, u32)>,
        low_detail: bool,
    },
    Pdf {
        pages: Option<u32>,
    },
    /// Sound or video.
    Recording {
        bytes: Option<usize>,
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
        let bytes = data.map(|data| data.len() / 4 * 3);
        match mime.split('/').next() {
            Some("image") => Media::Image { pixels: data.and_then(pixels), low_detail: false },
            Some("audio" | "video") => Media::Recording { bytes },
            _ if mime.contains("pdf") => Media::Pdf { pages: data.and_then(pages) },
            _ => Media::File { bytes },
        }
    }

    pub(super) fn with_detail(self, detail: &serde_json::Value) -> Media {
        match self {
            Media::Image { pixels, .. } => Media::Image { pixels, low_detail: detail == "low" },
            other => other,
        }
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
            Media::File { .. } => formatter.write_str("file"),
        }
    }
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
