//! Puts the view together: the system messages that open it, the summary, and then each group.

use super::Context;
use crate::context::render::Renderer;
use crate::context::view::LazyView;
use crate::context::{Group, Item, Topic, View};
use crate::message::{self, Kind, Placement, Role};
use crate::tokens::Size;

impl Context {
    /// Returns how many groups of system messages open the view, and the index of the group that the summary precedes.
    fn opening(&self) -> (usize, usize) {
        // The summary follows the system messages that open the conversation. It goes before one that the provider
        // accepts only after a user's turn.
        let first_kept = self.first_kept();
        let may_lead =
            |group: &&Group| !(group.carries_state() && group.lead[0].parsed.placement == Placement::BeforeReply);
        let leading = self.groups.list[..self.leading_groups()].iter().take_while(may_lead).count();
        (leading, self.groups.list[..leading].partition_point(|group| group.first_seq() < first_kept))
    }

    /// Drops the view from group `first` on. It is rendered again when it is next needed.
    pub(super) fn forget_view_from(&mut self, first: usize) {
        let (leading, summary_at) = self.opening();
        if first <= summary_at || first < leading {
            self.view = LazyView::default();
        } else {
            self.view.reopen().truncate_to_group(first);
        }
    }

    pub(super) fn render_rest(&self, mut view: View) -> View {
        let (first_kept, (leading, summary_at)) = (self.first_kept(), self.opening());
        if view.group_count() == 0 {
            view = self.view_of_setup();
        }
        let hidden = if self.opens_with_providers_summary() { first_kept } else { 0 };
        let renderer = Renderer {
            fixed: &self.fixed,
            edits: &self.edits,
            pinned: &self.pinned,
            rules: self.rules(),
            floors: self.floors(),
            stale_citations: &self.stale_citations,
        };
        for index in view.group_count()..=self.groups.list.len() {
            if index == summary_at {
                self.summary_item().into_iter().for_each(|summary| view.push(summary));
            }
            let Some(group) = self.groups.list.get(index) else { break };
            let previous = view.last_speaker().filter(|_| index >= leading);
            let recall = self.recalls.get(&group.first_seq()).filter(|recall| !recall.passages.is_empty());
            let mut items = match recall {
                _ if group.first_seq() < hidden => Vec::new(),
                _ if index < leading && self.fixed.setup.opening.is_some() && !group.carries_state() => Vec::new(),
                Some(recall) => renderer.after_recall(recall, group, previous),
                None => renderer.group(group, previous),
            };
            if renderer.rules.takes_one_system_message
                && index < leading
                && !group.carries_state()
                && let (Some(last), [next]) = (view.items().last(), items.as_slice())
                && let Some(joined) = message::join_texts(self.fixed.dialect(), &last.json, &next.json)
            {
                view.join_to_last(items.remove(0), joined);
            }
            view.push_group(items);
        }
        view
    }

    /// A view with only the system messages that the setup has.
    fn view_of_setup(&self) -> View {
        let mut view = View::new(self.fixed.traits.keeps_old_reasoning);
        for json in self.fixed.system_message.iter().chain(&self.fixed.opening) {
            let item = Item {
                json: json.clone(),
                role: Role::System,
                portions: Vec::new(),
                opens_turn: false,
                is_cut_short: false,
                placement: Placement::ByRole,
            };
            let last = view.items().last().filter(|_| self.rules().takes_one_system_message);
            match last.and_then(|last| message::join_texts(self.fixed.dialect(), &last.json, json)) {
                Some(joined) => view.join_to_last(item, joined),
                None => view.push(item),
            }
        }
        view
    }

    fn summary_item(&self) -> Option<Item> {
        let compaction = self.compaction().filter(|compaction| !compaction.summary.is_empty())?;
        Some(Item::written(
            &self.fixed,
            &compaction.summary,
            None,
            Topic::Summary,
            Size::of_text(compaction.summary_tokens),
        ))
    }

    /// Whether the first kept message is a provider's summary that may have nothing before it.
    fn opens_with_providers_summary(&self) -> bool {
        let first = self.message(self.first_kept());
        first.is_some_and(|message| {
            message.parts().iter().any(|part| part.kind == Kind::ProviderSummary { replaces: true })
        })
    }
}
