//! Messages in each provider's shape, read into parts that the rest of compactd shares.

pub mod arguments;
mod cache_markers;
mod dialect;
mod edit;
mod formats;
pub mod json;
mod media;
mod part;

use dialect::tool_list;
pub use dialect::{ByReasoning, Clearing, Dialect, RequestOptions, Rules, ServerEdits, SystemPlace, Tool};
pub use edit::{Change, apply_changes, merge, same_message};
pub use formats::Format;
pub use media::Media;
pub use part::{Kind, Parsed, Part, Place, Role, Seal};

pub use cache_markers::{CacheMarker, may_have_cache_marker, strip_cache_markers};
