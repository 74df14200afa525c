//! What this process holds for each session: the queue of its changes, and a bounded cache of its live context.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use indexmap::IndexMap;
use lru::LruCache;
use parking_lot::Mutex;
use tokio::sync::{OwnedMutexGuard, watch};

use super::{Engine, clock_ms};
use crate::context::{Context, Fixed};
use crate::message::json::Raw;
use crate::policy::replies::LastPrompt;
use crate::store::SessionKey;

const CACHE_BYTES: usize = 64 << 20;
const CACHE_SESSIONS: usize = 1024;
/// A few sessions of screenshots would fill the cache, and then push each other out at every turn. So media has an
/// allowance of its own, but only for as long as its session is in use.
const IN_USE_FOR: Duration = Duration::from_mins(5);
/// Beside a message's JSON and the text read from it, its parts, group and item take about this much.
const BYTES_PER_MESSAGE: usize = 1024;
/// About what a message's keys, ids and escapes take. The rest of its JSON that is not text counts as media.
const JSON_BYTES_PER_MESSAGE: usize = 256;

/// One session's place in the cache.
#[derive(Default)]
pub(super) struct Slot {
    pub name: String,
    queue: Arc<tokio::sync::Mutex<()>>,
    /// True while the change at the head of the queue waits for a model. Reads may then pass it.
    stalled: watch::Sender<bool>,
    pub cached: tokio::sync::Mutex<Option<Cached>>,
    /// A summary is being written ahead of time.
    pub drafting: AtomicBool,
    /// A memory flush is running.
    pub flushing: AtomicBool,
    /// This process created the session, so it is not one of many that each resume it for one turn.
    pub created_here: AtomicBool,
    /// This process has stored a reply that ended one of the session's turns.
    pub saw_turn_end: AtomicBool,
    weight: Weight,
}

/// The memory that one session, or the whole cache, takes.
#[derive(Default)]
struct Weight {
    bytes: AtomicUsize,
    /// Not included in `bytes`.
    media_bytes: AtomicUsize,
}

pub(super) struct Cached {
    pub key: SessionKey,
    /// How often the store had failed when this was read.
    pub store_failures: u64,
    pub context: Context,
    pub last_prompt: Option<LastPrompt>,
}

/// One operation's hold on a session.
pub(super) struct Access {
    pub slot: Arc<Slot>,
    pub lender: Option<Lender>,
    /// The setup that this operation sees in place of the session's own.
    pub other_model: Option<Arc<Fixed>>,
    fixed_now_ms: Option<u64>,
    _place_in_queue: Option<OwnedMutexGuard<()>>,
}

/// A host's request whose model may write a summary, for as long as the host waits for this operation.
pub(super) struct Lender {
    /// The host's name for the request, which goes back to it with each `summarizer.send`.
    pub id: String,
    /// The request's top-level fields other than its messages.
    pub fields: IndexMap<String, Raw>,
    /// The request has a cache marker for its messages, and not only for its system prompt or tools.
    pub marks_messages: bool,
}

impl Access {
    pub fn now_ms(&self) -> u64 {
        self.fixed_now_ms.unwrap_or_else(clock_ms)
    }

    /// The same session for work in the background, which holds up no change.
    pub fn detached(&self) -> Access {
        Access {
            slot: self.slot.clone(),
            lender: None,
            other_model: None,
            fixed_now_ms: self.fixed_now_ms,
            _place_in_queue: None,
        }
    }

    /// Lets reads pass this change while it waits for a model.
    pub fn stall(&self) -> impl Drop + Send + '_ {
        self.slot.stalled.send_replace(true);
        scopeguard::guard((), |()| self.slot.stalled.send_modify(|stalled| *stalled = false))
    }
}

impl Engine {
    /// Waits for the session's earlier changes, and holds up its later ones.
    pub(super) async fn for_change(&self, session_id: &str, fixed_now_ms: Option<u64>) -> Access {
        let slot = self.slots.get(session_id);
        Access {
            _place_in_queue: Some(slot.queue.clone().lock_owned().await),
            slot,
            lender: None,
            other_model: None,
            fixed_now_ms,
        }
    }

    /// Waits for the session's earlier changes, unless one of them is waiting for a model.
    pub(super) async fn for_reading(&self, session_id: &str, fixed_now_ms: Option<u64>) -> Access {
        let slot = self.slots.get(session_id);
        let mut stalled = slot.stalled.subscribe();
        let place = tokio::select! {
            biased;
            place = slot.queue.clone().lock_owned() => Some(place),
            _ = stalled.wait_for(|&stalled| stalled) => None,
        };
        Access { slot, lender: None, other_model: None, fixed_now_ms, _place_in_queue: place }
    }
}

pub(super) struct Slots {
    /// Each with the time of its last use.
    by_name: Mutex<LruCache<String, (Arc<Slot>, Instant)>>,
    weight: Weight,
    most_media_bytes: usize,
}

impl Slots {
    pub fn new(most_media_bytes: usize) -> Slots {
        Slots { by_name: Mutex::new(LruCache::unbounded()), weight: Weight::default(), most_media_bytes }
    }

    pub fn get(&self, name: &str) -> Arc<Slot> {
        tracing::Span::current().record("session", name);
        let (mut by_name, now) = (self.by_name.lock(), Instant::now());
        let new = || {
            // The host may send a name of any length, so it counts too: once in the slot, and once as its key.
            self.weight.bytes.fetch_add(2 * name.len(), Relaxed);
            (Arc::new(Slot { name: name.to_owned(), ..Slot::default() }), now)
        };
        let (slot, last_use) = by_name.get_or_insert_mut_ref(name, new);
        *last_use = now;
        let slot = slot.clone();
        while self.exceeds(0) || by_name.len() > CACHE_SESSIONS {
            let oldest_idle = by_name.iter().rev().find(|(_, (slot, _))| Arc::strong_count(slot) == 1);
            let Some((name, (_, last_use))) = oldest_idle else { break };
            let has_room = by_name.len() <= CACHE_SESSIONS && !self.exceeds(self.most_media_bytes);
            if has_room && now - *last_use < IN_USE_FOR {
                break;
            }
            let name = name.clone();
            let Some((evicted, _)) = by_name.pop(&name) else { break };
            self.weigh(&evicted, None);
            self.weight.bytes.fetch_sub(2 * name.len(), Relaxed);
        }
        slot
    }

    /// Whether the cache is too full, if `free_media_bytes` of its media do not count.
    fn exceeds(&self, free_media_bytes: usize) -> bool {
        let Weight { bytes, media_bytes } = &self.weight;
        bytes.load(Relaxed) + media_bytes.load(Relaxed).saturating_sub(free_media_bytes) > CACHE_BYTES
    }

    /// Records how much a slot holds now.
    pub fn weigh(&self, slot: &Slot, context: Option<&Context>) {
        let bytes = context.map_or(0, |context| {
            let messages = 2 * context.text_bytes + BYTES_PER_MESSAGE * context.messages.len();
            let written =
                context.fixed.size.text + context.compaction().map_or(0, |compaction| compaction.summary_tokens);
            let files: usize = context.fixed.setup.files.iter().map(|file| file.content.len()).sum();
            messages + files + 24 * written as usize
        });
        let media_bytes = context.map_or(0, |context| {
            context.json_bytes.saturating_sub(context.text_bytes + JSON_BYTES_PER_MESSAGE * context.messages.len())
        });
        let update = |total: &AtomicUsize, own: &AtomicUsize, new: usize| {
            total.fetch_add(new, Relaxed);
            total.fetch_sub(own.swap(new, Relaxed), Relaxed);
        };
        update(&self.weight.bytes, &slot.weight.bytes, bytes);
        update(&self.weight.media_bytes, &slot.weight.media_bytes, media_bytes);
    }

    /// Drops the context of a session that was deleted. An operation that is using it drops it itself, when it finds
    /// the session gone.
    pub fn forget(&self, name: &str) {
        let slot = self.by_name.lock().peek(name).map(|(slot, _)| slot.clone());
        if let Some(slot) = slot
            && let Ok(mut cached) = slot.cached.try_lock()
        {
            *cached = None;
            self.weigh(&slot, None);
        }
    }
}
