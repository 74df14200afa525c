//! Finds or creates the session that a request belongs to, and stores what is new in the request.

use std::sync::atomic::Ordering::Relaxed;

use super::replicas::Replicas;
use super::request::Request;
use crate::api::Result;
use crate::context::{Cursor, Landmark, Rewriting};
use crate::engine::cache::Access;
use crate::engine::matching::{CarriedMarks, follow, longest_known};
use crate::engine::ops::append::store_messages;
use crate::engine::ops::fork::create_branch;
use crate::engine::ops::open::{checked, create_session, ensure_setup, new_session_id};
use crate::engine::session::Session;
use crate::engine::{Engine, clock_ms};
use crate::log::{Decision, DecisionNo, Head, Message, Rewrite, RewriteCause, read_parts};
use crate::message::{Part, Role};
use crate::policy::fitting;
use crate::policy::replies::AboutReply;
use crate::store::Transaction;
use crate::threads::slow;

/// The stored conversation that shares the longest start with a request.
#[derive(Debug, PartialEq)]
pub struct Found {
    pub name: String,
    pub common: Landmark,
    /// The conversation ends where the common start does.
    pub is_continued: bool,
}

/// A session that ends where the request's new messages begin.
pub struct Place {
    pub access: Access,
    common: Landmark,
    /// The last prompt for the common start was this session's.
    is_continued: bool,
    marks: CarriedMarks,
}

/// A session that holds just the request's messages.
pub struct Stored<'a> {
    pub access: Access,
    pub head: Head,
    pub replicas: Replicas<'a>,
}

pub fn find(store: &Transaction, request: &Request) -> Result<Option<Found>> {
    let Some((length, holder)) = longest_known(store, &request.prefixes, Some(request.scope()))? else {
        return Ok(None);
    };
    // A host may go back from our output to its originals, whose hashes are not known from there on.
    let common = follow(store, holder.key, request.history(), Landmark { length, seq: holder.seq })?;
    Ok(Some(Found { name: holder.name, common, is_continued: store.head(holder.key)?.last_seq == common.seq }))
}

impl Engine {
    /// Waits for the turn of the conversation that a request continues or branches from, if there is one.
    pub(super) async fn queue_for(&self, request: &Request<'_>) -> Result<Option<(Access, Found)>> {
        let mut found = self.store.read(|store| find(store, request)).await?;
        while let Some(earlier) = found {
            let access = self.for_change(&earlier.name, request.params.now_ms).await;
            found = self.store.read(|store| find(store, request)).await?;
            if let Some(found) = found.take_if(|found| found.name == earlier.name) {
                return Ok(Some((access, found)));
            }
        }
        Ok(None)
    }

    /// The conversation itself, or a new branch of it. None if the two have too little in common for a branch.
    pub(super) async fn place_in(&self, request: &Request<'_>, access: Access, found: &Found) -> Result<Option<Place>> {
        let common = found.common;
        if found.is_continued {
            return Ok(Some(Place { access, common, is_continued: true, marks: CarriedMarks::default() }));
        }
        if !self.read(&access, |session| is_worth_branching(session, request, common)).await? {
            return Ok(None);
        }
        let branch = self.for_new_session(request).await;
        let fork = |session: &mut Session| {
            let key = create_branch(session, &branch.slot.name, common.seq)?;
            session.store.set_scope(key, request.scope())?;
            session.marks_after(common.seq)
        };
        let marks = slow(self.write(&access, fork)).await?;
        Ok(Some(Place { access: branch, common, is_continued: false, marks }))
    }

    /// A new, empty conversation.
    pub(super) async fn new_place(&self, request: &Request<'_>) -> Result<Place> {
        let access = self.for_new_session(request).await;
        let (setup, now_ms) = (checked(request.setup.clone(), &self.config)?, access.now_ms());
        let create = |store: &Transaction| {
            let key = create_session(store, Some(&access.slot.name), setup, now_ms)?;
            store.set_scope(key, request.scope())
        };
        self.store.write(create).await?;
        Ok(Place { access, common: Landmark::default(), is_continued: false, marks: CarriedMarks::default() })
    }

    async fn for_new_session(&self, request: &Request<'_>) -> Access {
        let access = self.for_change(&format!("fit-{}", new_session_id()), request.params.now_ms).await;
        access.slot.created_here.store(true, Relaxed);
        access
    }

    /// Stores the request's `new` messages and its setup. Returns nothing if another process has taken the place.
    pub(super) async fn store_at<'a>(
        &'a self,
        place: Place,
        request: &'a Request<'_>,
        new: Vec<Message>,
    ) -> Result<Option<Stored<'a>>> {
        let Place { access, common, is_continued, marks } = place;
        let mut replicas = Replicas::ask(self, &access, request, common.length).await?;
        if !marks.is_empty() {
            replicas.leave();
        }
        let store = |session: &mut Session| {
            if session.context.head.last_seq != common.seq {
                return Ok(None);
            }
            // An earlier prompt for the same messages had this session's decisions, but maybe none that a branch inherits.
            let already_sent = if is_continued { session.context.head.last_decision } else { 0 };
            let is_repeated = new.is_empty();
            if !is_continued {
                // The messages are capped for the request's window, which need not be that of the branch's origin.
                ensure_setup(session, request.setup.clone())?;
            }
            if !new.is_empty() {
                add_messages(session, request, new, is_continued, replicas.are_in_touch())?;
                session.restore_marks(marks, common.seq + 1)?;
            }
            replicas.adopt(session)?;
            ensure_setup(session, request.setup.clone())?;
            if is_repeated {
                note_second_prompt(session, already_sent)?;
            }
            let added = (session.context.head.last_seq - common.seq) as usize;
            let seqs = (1..=session.context.head.last_seq).rev();
            for (&hash, seq) in request.prefixes.iter().rev().zip(seqs).take(added.max(1)) {
                session.store.insert_prefix(session.key, hash, seq)?;
            }
            session.remember_output(&request.owner)?;
            session.store.note_use(session.key, clock_ms())?;
            Ok(Some(session.context.head))
        };
        Ok(self.write(&access, store).await?.map(|head| Stored { access, head, replicas }))
    }
}

/// Logs that messages which were fitted before now get another prompt, if it was rewritten after `already_sent`.
fn note_second_prompt(session: &mut Session, already_sent: DecisionNo) -> Result<()> {
    match session.context.rewrites.last() {
        Some(&(no, after_seq, rewrite)) if no > already_sent && after_seq == session.context.head.last_seq => {
            session.log(Decision::Rewrite(Rewrite { is_second_prompt: true, ..rewrite }))
        }
        _ => Ok(()),
    }
}

fn is_worth_branching(session: &Session, request: &Request, common: Landmark) -> Result<bool> {
    let history = request.history();
    // Our summary needs the log that it stands for, and marks have to hold in the branch too.
    let needs_the_log = request.opens_with_summary() || !session.store.marks_after(session.key, 0)?.is_empty();
    let is_reply = |json| read_parts(request.setup.format, json).is_ok_and(|parsed| parsed.role == Role::Assistant);
    let common_bytes = history[..common.length].iter().map(|json| json.get().len()).sum();
    let is_long = session.measures().1.map_or(true, |budget| fitting::is_worth_branching(common_bytes, &budget));
    // Only the log knows the setup that a signature was made for. A reply in common shows that it is this chat's log.
    let is_signed = |json| read_parts(request.setup.format, json).is_ok_and(|it| it.parts.iter().any(Part::is_signed));
    let has_bound_signatures = || {
        session.context.fixed.traits.binds_reasoning
            && history[..common.length].iter().copied().any(is_reply)
            && history.iter().copied().any(is_signed)
    };
    Ok(needs_the_log || (is_long && history.iter().copied().any(is_reply)) || has_bound_signatures())
}

/// If `is_shared`, other replicas made the prompts that this one has missed, and their decisions are adopted next.
fn add_messages(
    session: &mut Session,
    request: &Request,
    mut new: Vec<Message>,
    is_continued: bool,
    is_shared: bool,
) -> Result<()> {
    let reply_length = if is_continued { fitting::reply_length(&new) } else { 0 };
    let first_new = request.contents.len() - new.len();
    let last_unprompted = fitting::last_signed(&new).filter(|&index| index >= reply_length && !is_shared);
    let mut rest = new.split_off(reply_length);
    if !new.is_empty() {
        // Subagents may send the same messages under different system prompts. A reply does not say which it answers.
        let is_ambiguous = session.context.has_two_prompts();
        let answered = session.last_prompt.filter(|prompt| !prompt.answered && !is_ambiguous);
        let about = AboutReply {
            usage: answered.and_then(|prompt| prompt.usage),
            prompt: is_ambiguous.then_some(Cursor::UNKNOWN),
            // The provider's cache was last used when the messages before the reply were stored.
            asked_ms: session.context.messages.last().map(|message| message.time_ms),
            ..AboutReply::default()
        };
        store_messages(session, new, about)?;
    }
    if let Some(last_reply) = rest.iter().rposition(|message| is_shared && message.role() == Role::Assistant) {
        let missed = rest.drain(..=last_reply).collect();
        store_messages(session, missed, AboutReply { recorded: true, ..AboutReply::default() })?;
    }
    if !rest.is_empty() {
        store_messages(session, rest, AboutReply::default())?;
    }
    // We did not make the prompts behind the other replies. Their signatures hold only if nothing before them changes.
    if let Some(index) = last_unprompted.filter(|_| session.context.fixed.traits.binds_reasoning)
        && !session.output_contents().starts_with(&request.contents[..=first_new + index])
    {
        session.log_rewrite(Rewriting::of(RewriteCause::StaleReply))?;
    }
    Ok(())
}
