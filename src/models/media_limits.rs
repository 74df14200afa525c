//! What providers take in one request, beside tokens.

use super::{ModelName, Vendor, limits, traits};

const MB: usize = 1_000_000;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct MediaLimits {
    pub request_bytes: usize,
    pub images: usize,
    pub image_bytes: usize,
    /// In pixels.
    pub longest_side: u32,
    /// With more images than `few_images`, each may only be this long.
    pub longest_side_of_many: u32,
    pub few_images: usize,
}

impl MediaLimits {
    pub const NONE: MediaLimits = MediaLimits {
        request_bytes: usize::MAX,
        images: usize::MAX,
        image_bytes: usize::MAX,
        longest_side: u32::MAX,
        longest_side_of_many: u32::MAX,
        few_images: usize::MAX,
    };

    /// The highest limits that the model's vendor publishes. If a gateway has lower ones, its error says so, and
    /// `context.recover` then follows those.
    pub fn of(model: &ModelName) -> MediaLimits {
        match traits(model).vendor {
            Vendor::Anthropic => MediaLimits {
                request_bytes: 32 * MB,
                images: if limits(model).is_some_and(|limits| limits.input <= 200_000) { 100 } else { 600 },
                longest_side: 8000,
                longest_side_of_many: 2000,
                few_images: 20,
                ..MediaLimits::NONE
            },
            Vendor::OpenAi => MediaLimits { images: 1500, ..MediaLimits::NONE },
            Vendor::Google => MediaLimits { request_bytes: 100 * MB, images: 3600, ..MediaLimits::NONE },
            Vendor::Other => MediaLimits::NONE,
        }
    }

    pub fn longest_side_among(&self, images: usize) -> u32 {
        if images > self.few_images { self.longest_side_of_many } else { self.longest_side }
    }
}
