//! What is behind `savings`: the history, what sweeps have seen since, and one more look at what may still stand.

use std::collections::BTreeMap;

use super::ports::Store;
use super::records::{StoreError, history, lapses, ledger};
use super::{Run, each};
use crate::domain::attribution::View;
use crate::domain::estate::instance::State;
use crate::domain::estate::{Problem, Scope};
use crate::domain::fetched::Fault;
use crate::domain::ledger::Book;
use crate::domain::policy::Kind;
use crate::domain::savings::{self, Relief, Saving, Savings, Sighting, Watch};

const SCOPES_AT_ONCE: usize = 8;
/// The most values that an EC2 filter takes.
const IDS_A_CALL: usize = 200;

/// Of the scopes that `is_wanted`.
pub async fn savings(
    run: &Run<'_>,
    store: &dyn Store,
    view: &View,
    is_wanted: impl Fn(&Scope) -> bool,
) -> Result<Savings, StoreError> {
    let mut records = history::operations(store).await?;
    records.retain(|record| is_wanted(&record.finding.scope()));
    let mut savings = savings::from_history(&records);
    let mut by_scope: BTreeMap<Scope, Vec<&mut Saving<'_>>> = BTreeMap::new();
    savings.iter_mut().for_each(|saving| by_scope.entry(saving.began.finding.scope()).or_default().push(saving));
    let problems = each(by_scope, SCOPES_AT_ONCE, async |(scope, own)| find_ends(run, store, &scope, own).await).await;
    let problems = problems.into_iter().collect::<Result<Vec<_>, _>>()?;
    Ok(Savings::of(&savings, view, problems.into_iter().flatten().collect(), run.clock.now()))
}

async fn find_ends(
    run: &Run<'_>,
    store: &dyn Store,
    scope: &Scope,
    savings: Vec<&mut Saving<'_>>,
) -> Result<Option<Problem>, StoreError> {
    let lapses = lapses::of_scope(store, scope).await?;
    let lapses: BTreeMap<&str, _> = lapses.iter().map(|lapse| (lapse.operation.as_str(), lapse)).collect();
    let watched = ledger::read(store, scope, Book::Compute).await?.watches;
    let mut open = Vec::new();
    for saving in savings {
        if let Some(lapse) = lapses.get(saving.operation) {
            saving.end(lapse.at, lapse.reversed);
        } else if let Some(relief) = Relief::of(saving.work).filter(|_| saving.until.is_none()) {
            let kept = watched.iter().find(|watch| watch.operation == saving.operation);
            let confirmed_at = kept.map_or(saving.from, |watch| watch.confirmed_at);
            let (operation, target) = (saving.operation.to_owned(), saving.began.finding.target());
            open.push((Watch { operation, target, relief, confirmed_at }, saving));
        }
    }
    let Err(fault) = look_again(run, scope, &mut open).await else { return Ok(None) };
    open.into_iter().for_each(|(watch, saving)| saving.end(watch.confirmed_at, false));
    Ok(Some(scope.problem(None, format!("savings count only up to the last sweep: {fault}"))))
}

async fn look_again(run: &Run<'_>, scope: &Scope, open: &mut [(Watch, &mut Saving<'_>)]) -> Result<(), Fault> {
    let cloud = run.cloud.observer(scope);
    let targets = open.iter().map(|(watch, _)| &watch.target);
    let ids: Vec<String> =
        targets.filter(|target| target.kind == Kind::Instance).map(|target| target.id.clone()).collect();
    let mut instances = BTreeMap::new();
    for ids in ids.chunks(IDS_A_CALL) {
        let live = cloud.instances(Some(ids)).await?.into_iter().filter(|instance| instance.state != State::Terminated);
        instances.extend(live.map(|instance| (instance.id.clone(), instance)));
    }
    for (watch, saving) in open {
        let id = &watch.target.id;
        let endpoint = if watch.target.kind == Kind::Endpoint { cloud.endpoint(id).await? } else { None };
        if let Some(lapse) = watch.lapse(Sighting { instance: instances.get(id), endpoint: endpoint.as_ref() }) {
            saving.end(lapse.at, lapse.reversed);
        }
    }
    Ok(())
}
