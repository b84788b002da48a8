//! Finds work that was left open in an account or a region that the policy no longer covers.

use std::collections::{BTreeMap, BTreeSet};

use strum::VariantArray;

use super::each;
use super::ports::Store;
use super::records::{StoreError, ledger};
use crate::domain::kinds::LedgerKind;
use crate::domain::ledger::Ledger;
use crate::domain::scope::Scope;
use crate::domain::time::{DAY, Time, WEEK};

const READS_AT_ONCE: usize = 16;

/// Each scope that `is_left_out` and has such work, with the ids of its resources. A bad ledger spoils only itself.
pub async fn find(
    store: &dyn Store,
    policy_source: &str,
    now: Time,
    is_left_out: impl Fn(&Scope) -> bool,
) -> (BTreeMap<Scope, Vec<String>>, Vec<StoreError>) {
    let (mut found, mut errors) = (BTreeMap::<_, Vec<_>>::new(), Vec::new());
    let scopes = ledger::scopes(store).await.map_err(|error| errors.push(error)).unwrap_or_default();
    let left_out = scopes.iter().filter(|scope| is_left_out(scope));
    let wanted = Vec::from_iter(left_out.flat_map(|scope| LedgerKind::VARIANTS.iter().map(move |kind| (scope, *kind))));
    let ledgers = each(&wanted, READS_AT_ONCE, |(scope, ledger_kind)| ledger::read(store, scope, *ledger_kind)).await;
    for ((scope, ledger_kind), ledger) in wanted.into_iter().zip(ledgers) {
        let ids = ledger.map(|ledger| abandoned(&ledger, ledger_kind, policy_source, now));
        for id in ids.map_err(|error| errors.push(error)).unwrap_or_default() {
            found.entry(scope.clone()).or_default().push(id);
        }
    }
    (found, errors)
}

/// Another policy may well be sweeping there, so its work counts only once it has lain for longer than its schedule allows.
fn abandoned(ledger: &Ledger, ledger_kind: LedgerKind, policy_source: &str, now: Time) -> BTreeSet<String> {
    let is_ours = |source: Option<&String>, at: Time| {
        source.is_none_or(|source| source == policy_source) || now - at > ledger_kind.patience()
    };
    let open = ledger.operations.iter().chain(ledger.reserved.values());
    let open = open.filter(|open| is_ours(open.policy.as_ref(), open.last_call_at()));
    let overdue = ledger.snapshots.iter().filter(|safety| now - safety.expires_at > DAY);
    // After a week no Slack is going to take it, and an account that is closed would be an error for ever.
    let untold = ledger.outbox.iter().filter(|news| is_ours(news.policy.as_ref(), news.at) && now - news.at < WEEK);
    let wakes = ledger.resources.due_wakes(now).filter(|(_, wake)| is_ours(wake.policy.as_ref(), wake.due_at()));
    let ids = open.map(|open| &open.target.id).chain(overdue.map(|safety| &safety.id));
    ids.chain(untold.map(|news| &news.finding.id)).cloned().chain(wakes.map(|(target, _)| target.id)).collect()
}
