//! `session.list`, and what the command line looks up without loading a session.

use std::sync::Arc;

use crate::api::{CheckResult, Damage, Error, ListParams, ListResult, Result};
use crate::engine::Engine;
use crate::log::{DecisionNo, Logged};
use crate::store::{Filter, Position, Transaction};
use crate::threads::slow;

const PAGE_DECISIONS: u64 = 256;

impl Engine {
    pub async fn list(self: &Arc<Self>, params: ListParams) -> Result<ListResult> {
        let limit = params.limit.unwrap_or(u64::MAX);
        if limit == 0 {
            return Err(Error::invalid_param("limit", "must be 1 or more"));
        }
        let after = params.cursor.as_deref().map(str::parse::<Position>).transpose();
        let after = after.map_err(|()| Error::invalid_param("cursor", "must be the `next` of an earlier list"))?;
        let filter = Filter { prefix: params.prefix.as_deref().unwrap_or_default(), scope: params.scope.as_deref() };
        // One session more than was asked for shows whether there is a next page.
        let mut page =
            slow(self.store.read(|store| store.list_sessions(&filter, after, limit.saturating_add(1)))).await?;
        let has_more = page.len() as u64 > limit;
        page.truncate(page.len() - usize::from(has_more));
        let next = page.last().filter(|_| has_more).map(|last| last.position.to_string());
        Ok(ListResult { sessions: page.into_iter().filter_map(|listed| listed.info).collect(), next })
    }

    pub async fn count_sessions(&self) -> Result<u64> {
        slow(self.store.read(|store| store.count_sessions())).await
    }

    pub async fn ids_starting_with(&self, prefix: &str) -> Result<Vec<String>> {
        self.store.read(|store| store.names_starting_with(prefix)).await
    }

    /// A page of the decisions that follow number `no`, which is empty at the log's end.
    pub async fn outlines_after(&self, session_id: &str, no: DecisionNo) -> Result<Vec<Logged>> {
        self.store
            .read(|store| {
                let key = store.find_session(session_id)?.ok_or_else(|| Error::session_not_found(session_id))?;
                store.outlines_after(key, no, PAGE_DECISIONS)
            })
            .await
    }

    /// Reads the whole store, and reports what is damaged. Each session is read in a transaction of its own, so that
    /// damage which stops the reading of one leaves the others to be checked.
    pub async fn check(&self) -> CheckResult {
        let mut damage = Vec::new();
        let mut report = |session_id: Option<&String>, findings: Result<Vec<String>>| {
            let findings = findings.unwrap_or_else(|error| vec![error.message]);
            damage.extend(findings.into_iter().map(|text| Damage { session_id: session_id.cloned(), text }));
        };
        report(None, self.store.read(|store| store.check_file()).await);
        // If the sessions cannot even be listed, the check of the file has said why.
        let names = self.ids_starting_with("").await.unwrap_or_default();
        for name in &names {
            let check = |store: &Transaction| match store.find_session(name)? {
                Some(key) => store.check_session(key),
                None => Ok(Vec::new()),
            };
            report(Some(name), self.store.read(check).await);
        }
        CheckResult { sessions: names.len() as u64, damage }
    }
}
