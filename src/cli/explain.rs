//! `explain`.

use std::collections::BTreeSet;

use super::{Finish, Finished, locate, terminal};
use crate::domain::target::Target;
use crate::engine::records::history;
use crate::setup::{Settings, Setup};
use crate::{engine, report};

pub async fn explain(settings: Settings, target: &Target) -> Finished {
    let mut setup = Setup::from_settings(settings).await?;
    let (store, note) = setup.optional_store().await?;
    let mut scope = locate::find(&setup, target).await?;
    // Without the policy that lists them, only the history knows which other account it is in.
    if let Some(store) = store.as_deref().filter(|_| scope.is_none() && !setup.has_members()) {
        let records = history::of_resource(store, &target.id).await.unwrap_or_default();
        let accounts: BTreeSet<String> = records.into_iter().map(|record| record.finding.account).collect();
        setup.settings.accounts = accounts.into_iter().filter(|account| *account != setup.caller.account).collect();
        if setup.has_members() {
            scope = locate::find(&setup, target).await?;
        }
    }
    let territory = match &scope {
        Some(scope) => setup.territory_around(scope).await?,
        None => engine::Territory::default(),
    };
    let run = setup.run(store.as_deref(), territory);
    let explanation = engine::explain::explain(&run, scope.as_ref(), target).await;
    if scope.is_none() && explanation.history.is_empty() && explanation.problems.is_empty() {
        return Err(locate::not_found(&setup, target));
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
