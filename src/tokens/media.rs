//! What providers bill for media, from their published formulas.

use crate::message::Media;
use crate::models::{ImagePricing, Traits};

/// We cannot measure media that is given by a link, so it is taken to have these usual sizes.
const USUAL_PIXELS: (u32, u32) = (1280, 960);
const USUAL_RECORDING_SECONDS: u32 = 65;
const USUAL_FILE_BYTES: usize = 8 << 10;
const RECORDING_TOKENS_PER_SECOND: u64 = 32;

pub fn media_tokens(media: Media, traits: &Traits) -> u64 {
    match media {
        Media::Image { pixels, low_detail, .. } => {
            image_tokens(pixels.unwrap_or(USUAL_PIXELS), low_detail, traits.images)
        }
        Media::Pdf { pages } => u64::from(pages.unwrap_or(1)) * u64::from(traits.pdf_page_tokens),
        Media::Recording { seconds } => {
            u64::from(seconds.unwrap_or(USUAL_RECORDING_SECONDS)) * RECORDING_TOKENS_PER_SECOND
        }
        Media::Encrypted { bytes } => (bytes / 4) as u64,
        Media::File { bytes } => (bytes.unwrap_or(USUAL_FILE_BYTES) / 4) as u64 + 1,
    }
}

fn image_tokens((width, height): (u32, u32), low_detail: bool, pricing: ImagePricing) -> u64 {
    let (long, short) = (f64::from(width.max(height)), f64::from(width.min(height)));
    let squares = |shrink: f64, side: f64| (long * shrink / side).ceil() * (short * shrink / side).ceil();
    let tokens = match pricing {
        ImagePricing::Flat(tokens) => tokens.into(),
        ImagePricing::Tiles { base, .. } if low_detail => base.into(),
        ImagePricing::Tiles { base, per_tile } => {
            let shrink = (2048.0 / long).min(768.0 / short).min(1.0);
            f64::from(base) + f64::from(per_tile) * squares(shrink, 512.0)
        }
        ImagePricing::Patches { side, longest_edge, most, multiplier } => {
            let shrink = (f64::from(longest_edge) / long).min(1.0);
            squares(shrink, side.into()).min(most.into()) * multiplier
        }
        ImagePricing::GeminiTiles => 258.0 * squares((3072.0 / long).min(1.0), 768.0),
    };
    tokens.ceil() as u64
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::models::{ModelName, traits};

    #[test]
    fn images_cost_what_the_formulas_give() {
        let cases = [
            ("openai/gpt-4o", (1024, 1024), false, 85 + 4 * 170),
            ("openai/gpt-4o", (2048, 4096), false, 85 + 6 * 170),
            ("openai/gpt-4o", (4096, 8192), true, 85),
            ("anthropic/claude-sonnet-4-5", (1000, 1000), false, 36 * 36),
            ("anthropic/claude-sonnet-4-5", (8000, 8000), false, 1568),
            ("google/gemini-2.5-flash", (1000, 700), false, 2 * 258),
            ("google/gemini-3-pro-preview", (1000, 700), false, 1120),
        ];
        for (model, pixels, low_detail, tokens) in cases {
            let traits = traits(&ModelName::parse(model).unwrap());
            assert_eq!(
                media_tokens(Media::Image { pixels: Some(pixels), low_detail, bytes: 0 }, &traits),
                tokens,
                "{model} {pixels:?}"
            );
        }
    }
}
