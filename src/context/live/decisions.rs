//! What each decision does to a context.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::{Context, FlushState, SinceCompaction, Summary};
use crate::context::Group;
use crate::log::{Decision, Logged, Mark, Message, Reason, Seq, Verdict};

impl Context {
    /// Applies the next decision. If that brings back messages that are not live, the context
    /// [is outdated](Self::is_outdated) afterwards. A new setup takes effect through [`Self::set_fixed`].
    pub fn apply(&mut self, logged: Logged) {
        self.head.last_decision = logged.no;
        self.is_outdated |= self.brings_back_messages(&logged.decision);
        let floor_before = self.floors();
        let first_edited = match &logged.decision {
            Decision::Shortening { edits, .. } => edits.iter().map(|edit| edit.seq).min(),
            Decision::Recall(recall) => Some(recall.seq),
            _ => None,
        };
        let changes_groups = self.apply_to_messages(&logged.decision);
        let may_leave_messages_behind =
            matches!(logged.decision, Decision::Compaction(_) | Decision::Mark { mark: Mark::Normal, .. });
        self.take_note(logged);
        if may_leave_messages_behind {
            self.forget_compacted();
        }
        if changes_groups || may_leave_messages_behind || floor_before != self.floors() {
            self.rebuild();
        } else if let Some(seq) = first_edited {
            self.forget_view_from(self.groups.list.iter().position(|group| group.last_seq() >= seq).unwrap_or(0));
        }
    }

    /// Whether it lacks messages that have become live again, so that it has to be loaded from the store.
    pub fn is_outdated(&self) -> bool {
        self.is_outdated
    }

    fn brings_back_messages(&self, decision: &Decision) -> bool {
        match decision {
            Decision::Void { .. } => true,
            Decision::Compaction(compaction) => compaction.first_kept < self.first_kept(),
            Decision::Mark { seqs, mark: Mark::Pinned | Mark::Normal } => {
                seqs.iter().any(|&seq| self.message(seq).is_none())
            }
            _ => false,
        }
    }

    /// Carries out a mark or a rewind. Returns whether the groups have to be built again.
    fn apply_to_messages(&mut self, decision: &Decision) -> bool {
        match decision {
            Decision::Mark { seqs, mark: Mark::Pinned } => {
                self.pinned.extend(seqs);
                seqs.iter().any(|&seq| self.pin_may_change_view(seq))
            }
            Decision::Mark { seqs, mark } => {
                let seqs: BTreeSet<Seq> = seqs.iter().copied().collect();
                self.pinned.retain(|seq| !seqs.contains(seq));
                self.messages.retain(|message| *mark == Mark::Normal || !seqs.contains(&message.seq));
                true
            }
            Decision::Rewind { to } => {
                self.pinned.retain(|seq| seq <= to);
                self.messages.retain(|message| message.seq <= *to);
                true
            }
            _ => false,
        }
    }

    /// A pin undoes the shortening of its group, and lets a result answer a call that stayed before the summary.
    fn pin_may_change_view(&self, seq: Seq) -> bool {
        let is_shortened =
            |message: &Arc<Message>| self.edits.range((message.seq, 0)..(message.seq + 1, 0)).next().is_some();
        let mut before_summary = self.groups().iter().take_while(|group| group.first_seq() < self.first_kept());
        let has_result = self.message(seq).is_some_and(|message| message.parts().iter().any(|part| part.is_result()));
        (!self.edits.is_empty() && self.groups_with(seq).flat_map(Group::messages).any(is_shortened))
            || (has_result && before_summary.any(|group| group.calls.iter().any(|call| call.result.is_none())))
    }

    pub(super) fn take_note(&mut self, Logged { no, after_seq, time_ms, decision }: Logged) {
        let first_changed = match &decision {
            Decision::Compaction(_) | Decision::Void { .. } => Some(0),
            Decision::Mark { seqs, mark } if *mark != Mark::Pinned => seqs.iter().copied().min(),
            Decision::Shortening { edits, .. } => edits.iter().map(|edit| edit.seq).min(),
            _ => None,
        };
        if let Some(first) = first_changed {
            self.stale_citations.retain(|earlier| *earlier.start() < first);
            self.stale_citations.push(first..=after_seq);
        }
        match decision {
            Decision::Compaction(compaction) => {
                // Falling back to a digest does not mend the summariser, so its pause goes on.
                let fell_back = matches!(compaction.reason, Some(Reason::Timeout | Reason::SummarizerFailed));
                let failures = if fell_back { std::mem::take(&mut self.since_compaction.failures) } else { Vec::new() };
                self.edits.extend(compaction.kept_edits.iter().map(|edit| ((edit.seq, edit.part), edit.clone())));
                self.recalls.clear();
                self.summary = Some(Summary { no, time_ms, compaction });
                self.since_compaction = SinceCompaction { failures, ..SinceCompaction::default() };
            }
            Decision::Void { .. } => (self.since_compaction, self.recalls) = Default::default(),
            Decision::Recall(recall) => drop(self.recalls.insert(recall.seq, recall)),
            Decision::Draft(draft) => {
                (self.since_compaction.draft, self.since_compaction.failures) = (Some(draft), Vec::new())
            }
            Decision::Mark { mark: Mark::Pinned, .. } => {}
            Decision::Mark { seqs, .. } => {
                self.recalls.retain(|_, recall| recall.passages.iter().all(|passage| !seqs.contains(&passage.seq)));
                self.drop_draft_covering(seqs.into_iter().min().unwrap_or(Seq::MAX));
            }
            Decision::Rewind { to } => self.drop_draft_covering(to + 1),
            Decision::Shortening { edits, .. } => {
                self.edits.extend(edits.into_iter().map(|edit| ((edit.seq, edit.part), edit)))
            }
            Decision::Rewrite(rewrite) => self.rewrites.push((no, after_seq, rewrite)),
            Decision::Usage(report) if report.verdict == Verdict::Trusted => {
                (self.trusted, self.doubted) = (Some(report), None)
            }
            Decision::Usage(report) => self.doubted = Some(report),
            Decision::Failure(failure) => self.since_compaction.failures.push((time_ms, failure)),
            Decision::ProviderError { made_room: true, .. } => {
                self.recoveries = (after_seq, self.recoveries_since(after_seq) + 1)
            }
            Decision::Flush { cycle, is_unfinished, .. }
                if cycle == self.summary.as_ref().map(|summary| summary.no) =>
            {
                self.since_compaction.flush = if is_unfinished { FlushState::Started } else { FlushState::Finished };
            }
            Decision::Flush { .. } => {}
            Decision::Limits(limits) => self.limits = limits,
            // Another model may well have a summariser that works.
            Decision::Setup(_) => self.since_compaction.failures.clear(),
            Decision::ProviderError { .. } => {}
        }
    }

    fn drop_draft_covering(&mut self, seq: Seq) {
        self.since_compaction.draft.take_if(|draft| seq <= draft.narrative.rests_on());
    }

    fn forget_compacted(&mut self) {
        let Some(Summary { compaction, .. }) = &self.summary else { return };
        let stays = |seq: Seq| {
            seq >= compaction.first_kept || compaction.kept.binary_search(&seq).is_ok() || self.pinned.contains(&seq)
        };
        self.messages.retain(|message| stays(message.seq));
        let newest_rewrite = self.rewrites.last().map(|&(no, ..)| no);
        self.rewrites
            .retain(|&(no, after_seq, _)| after_seq + 1 >= compaction.first_kept || Some(no) == newest_rewrite);
    }
}
