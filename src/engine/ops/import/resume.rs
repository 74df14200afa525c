//! Saves where an import stopped, and goes on from there when the same file has grown.

use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::api::{Result, SkippedLines};
use crate::engine::Engine;
use crate::log::{DecisionNo, Head, Seq};
use crate::store::{SessionKey, Transaction};
use crate::transcript::{self, Bookmark, Input, Overrides, Transcript};

/// A bookmark in a file, with what the import had come to when it reached that bookmark.
#[derive(Serialize, Deserialize)]
pub(super) struct SavedPlace {
    bookmark: Bookmark,
    /// The last message and decision of the session that the steps before the bookmark account for.
    last_seq: Seq,
    last_decision: DecisionNo,
    /// Kept so that the result lists the same lines whether or not the file was read from its start.
    skipped: Vec<SkippedLines>,
}

/// How far an earlier import got, for a transcript that goes on from there.
pub(super) struct Resumed {
    pub key: SessionKey,
    /// The session's last decision when the bookmark was looked up.
    last_decision: DecisionNo,
    pub matched: Head,
    pub skipped: Vec<SkippedLines>,
    /// How long the file was then.
    pub length: u64,
}

impl SavedPlace {
    pub fn new(bookmark: Bookmark, matched: Head, skipped: Vec<SkippedLines>) -> SavedPlace {
        SavedPlace { bookmark, last_seq: matched.last_seq, last_decision: matched.last_decision, skipped }
    }

    pub fn length(&self) -> u64 {
        self.bookmark.length()
    }
}

impl Resumed {
    /// Whether no other process has deleted or rewound the session since the bookmark was looked up.
    pub fn still_applies(&self, store: &Transaction, session: Option<SessionKey>) -> Result<bool> {
        Ok(session == Some(self.key) && !store.was_rewound_after(self.key, self.last_decision)?)
    }
}

impl Engine {
    /// Reads the input from the bookmark of the session that it belongs to, or from its start if no bookmark fits.
    pub(super) async fn open_transcript(
        &self,
        input: &Input,
        path: Option<&Path>,
        session_id: Option<&str>,
        overrides: &Overrides,
    ) -> Result<(Transcript, Option<Resumed>)> {
        // Looking for a bookmark would create the store, even for a file that is then refused.
        if self.store.path().exists() {
            let first_line_hash = transcript::hash_first_line(input)?;
            let candidates = self.store.read(|store| store.bookmarked_sessions(first_line_hash, session_id)).await?;
            for (key, name) in candidates {
                let saved = self.store.read(|store| store.bookmark::<SavedPlace>(key)).await?;
                let Some((place, saved_at)) = saved else { continue };
                let matched = Head { last_seq: place.last_seq, last_decision: place.last_decision };
                let length = place.length();
                if let Some(transcript) = Transcript::resume(input, place.bookmark, overrides)?
                    && (session_id.is_some() || transcript.id == name)
                {
                    let resumed = Resumed { key, last_decision: saved_at, matched, skipped: place.skipped, length };
                    return Ok((transcript, Some(resumed)));
                }
            }
        }
        Ok((Transcript::read(input, path, overrides)?, None))
    }
}
