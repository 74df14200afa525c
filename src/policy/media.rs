//! Keeps a request within a provider's limits on bytes and images, which no count of tokens shows.

use super::shorten::{Candidate, candidates, shortening};
use crate::context::{Context, Meter};
use crate::log::{Decision, ShorteningCause};
use crate::message::Media;
use crate::models::MediaLimits;

/// Each removal costs the provider's cache, so it goes this far below a limit, and leaves room for the next turns.
const TARGET_PERCENT: usize = 70;

/// Takes out the images that are too large, and then the oldest media, until the request is within `limits`.
pub fn trim(context: &Context, meter: &Meter, limits: &MediaLimits) -> Option<Decision> {
    let load = context.view().load();
    let longest_side = limits.longest_side_among(load.images);
    let (too_many, too_heavy) = (load.images > limits.images, load.bytes > limits.request_bytes);
    if !too_many && !too_heavy && load.longest_side <= longest_side && limits.image_bytes == usize::MAX {
        return None;
    }
    let mut images_over = if too_many { load.images - limits.images * TARGET_PERCENT / 100 } else { 0 };
    let mut bytes_over = if too_heavy { load.bytes - limits.request_bytes / 100 * TARGET_PERCENT } else { 0 };
    // Large images are refused only among many, so it is enough to have fewer.
    if load.longest_side > longest_side && longest_side < limits.longest_side {
        images_over = images_over.max(load.images - limits.few_images * TARGET_PERCENT / 100);
    }
    let is_oversized = |media: &Media| {
        media.longest_side() > limits.longest_side
            || matches!(media, Media::Image { bytes, .. } if *bytes > limits.image_bytes)
    };
    let mut edits = Vec::new();
    for candidate in candidates(context, meter, 0).iter().filter(|candidate| shows_media(context, candidate)) {
        let is_surplus = bytes_over > 0 || (images_over > 0 && candidate.portion.images > 0);
        if is_surplus || candidate.message.parts()[candidate.part].media.iter().any(is_oversized) {
            images_over = images_over.saturating_sub(candidate.portion.images);
            bytes_over = bytes_over.saturating_sub(candidate.bytes());
            edits.push(candidate.edit(candidate.text(), "", 0));
        }
    }
    shortening(ShorteningCause::Media, edits)
}

/// The bytes of the largest image that could be taken out.
pub fn heaviest_image(context: &Context, meter: &Meter) -> usize {
    let all = candidates(context, meter, 0);
    let media = all
        .iter()
        .filter(|candidate| shows_media(context, candidate))
        .flat_map(|candidate| &candidate.message.parts()[candidate.part].media);
    media.map(|media| if let Media::Image { bytes, .. } = media { *bytes } else { 0 }).max().unwrap_or(0)
}

fn shows_media(context: &Context, candidate: &Candidate) -> bool {
    let part = &candidate.message.parts()[candidate.part];
    !part.media.is_empty()
        && part.kind != crate::message::Kind::Opaque
        && !context.edits.contains_key(&(candidate.message.seq, candidate.part))
}
