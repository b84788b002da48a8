//! `explain`.

use std::collections::BTreeSet;

use super::{Finish, Finished, locate, terminal};
use crate::adapters::clock::WallClock;
use crate::domain::kinds::Named;
use crate::domain::target::Target;
use crate::engine::ports::Clock;
use crate::engine::records::history;
use crate::setup::{Failure, Settings, Setup};
use crate::{engine, report};

pub async fn explain(settings: Settings, named: &Named) -> Finished {
    let mut setup = Setup::with_stacks_policy(settings).await?;
    let (store, note) = setup.optional_store().await?;
    let mut found = locate::find(&setup, named).await?;
    let gone = match store.as_deref().filter(|_| found.is_none()) {
        Some(store) => locate::by_past_name(&setup, store, named).await?,
        None => None,
    };
    let named = gone.as_ref().unwrap_or(named);
    let (given, mut is_outside) = (setup.settings.clone(), false);
    // Only the history knows of an account that the policy does not list, or of a namesake that is gone.
    let mut past = Vec::new();
    if let Some(store) = store.as_deref().filter(|_| found.is_none() || named.kinds.len() > 1) {
        let (records, _) = history::latest(store, &named.id, WallClock.now()).await.unwrap_or_default();
        past.extend(records.into_iter().map(|record| (record.finding.scope(), record.finding.resource)));
        past.retain(|(place, kind)| given.allows(place) && named.kinds.contains(kind));
    }
    if store.is_some() && found.is_none() && given.accounts.is_empty() && !named.is_in_a_cluster() {
        let accounts: BTreeSet<String> = past.iter().map(|(place, _)| place.account.clone()).collect();
        setup.settings.accounts = accounts.difference(&setup.named_accounts().await?).cloned().collect();
        is_outside = !setup.settings.accounts.is_empty();
        if is_outside {
            found = locate::find(&setup, named).await?;
        }
    }
    let kinds = found.iter().map(|(_, target)| target.kind).chain(past.iter().map(|(_, kind)| *kind));
    named.require_one_kind(kinds.clone()).map_err(Failure::Usage)?;
    let kind = kinds.chain(named.kinds.iter().copied()).next().ok_or_else(|| locate::not_found(&setup, named))?;
    let (scope, target) = found.unzip();
    let target = &target.unwrap_or_else(|| Target::new(kind, &named.id));
    let scope_set = match &scope {
        Some(scope) if is_outside => engine::ScopeSet { scopes: vec![scope.clone()], ..engine::ScopeSet::default() },
        Some(scope) => setup.scope_set_around(scope).await?,
        None => engine::ScopeSet::default(),
    };
    let run = setup.run(store.as_deref(), scope_set);
    let explanation = engine::explain::explain(&run, scope.as_ref(), target, |place| given.allows(place)).await;
    if scope.is_none() && explanation.history.is_empty() && explanation.problems.is_empty() {
        return Err(locate::not_found(&setup, named));
    }
    terminal::print(&report::explain::render(&explanation, terminal::width()))?;
    if setup.settings.policy.is_none() {
        terminal::complain(
            "note",
            "no policy is set, so the built-in audit judged it: give --policy for your own rules' verdicts",
        );
    }
    if store.is_none() {
        terminal::complain(
            "note",
            note.as_deref().unwrap_or("no store is set, so any history is not shown: give --state"),
        );
    }
    Ok(Finish::complete_if(explanation.problems.is_empty()))
}
