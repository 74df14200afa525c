//! Messages in each provider's shape, read into parts that the rest of compactd shares.

pub mod arguments;
mod body;
mod cache_markers;
mod content;
mod dialect;
mod edit;
mod embedded;
mod formats;
pub mod json;
mod media;
mod part;

pub use body::{Body, Split};
pub use content::{ContentHash, content_hash, prefix_hashes, same_message};
pub use dialect::{Alternation, ByReasoning, Clearing, Dialect, RequestOptions, Rules, ServerEdits, SystemPlace, Tool};
use dialect::{shortened_arguments, tool_list};
pub use edit::{Change, apply_changes, join_texts, merge, part_after};
pub use formats::{BodyShape, Format};
pub use media::Media;
pub use part::{Kind, Need, Parsed, Part, Place, Placement, Role, Seal, Waits};

pub use cache_markers::{CacheMarker, copy_cache_markers, may_have_cache_marker, strip_cache_markers};
