//! `undo`.

use std::collections::{BTreeMap, BTreeSet};

use futures::future::OptionFuture;

use super::{Finish, Finished, locate, signals, terminal};
use crate::domain::finding::{Finding, Outcome};
use crate::domain::format::either;
use crate::domain::kinds::{LedgerKind, Platform, definition, parse_any_name};
use crate::domain::scope::Scope;
use crate::engine::ports::Notify;
use crate::engine::undo::{self, Candidate};
use crate::engine::{Effectors, Run, ScopeSet, each};
use crate::setup::{Failure, Settings, Setup};

const LEDGERS_AT_ONCE: usize = 16;

pub async fn undo(settings: Settings, subject: &str, yes: bool) -> Finished {
    let named = (!Run::is_id(subject)).then(|| parse_any_name(subject)).transpose().map_err(Failure::Usage)?;
    let setup = Setup::with_any_policy(settings).await?;
    let store = setup.required_store().await?;
    let renamed = OptionFuture::from(named.as_ref().map(|named| locate::by_past_name(&setup, &*store, named))).await;
    let named = renamed.transpose()?.flatten().or(named);
    let subject = named.as_ref().map_or(subject, |named| &named.id).to_owned();
    let mut candidates = undo::candidates(&*store, &subject).await?;
    let needs_clusters = candidates.iter().any(|it| definition(it.finding.resource).platform == Platform::Kubernetes);
    let setup = if needs_clusters { setup.knowing_clusters().await? } else { setup };
    // A run is undone wherever it acted. A name can mean something else in an account that was not asked about.
    let is_reachable = |account: &String| {
        setup.has_members() || Run::is_id(&subject) || needs_clusters || *account == setup.caller.account
    };
    candidates
        .retain(|Candidate { finding, .. }| is_reachable(&finding.account) && setup.settings.allows(&finding.scope()));
    if let Some(named) = &named {
        candidates.retain(|candidate| named.kinds.contains(&candidate.finding.resource));
        named
            .require_one_kind(candidates.iter().map(|candidate| candidate.finding.resource))
            .map_err(Failure::Usage)?;
    }
    let accounts: BTreeSet<&String> = candidates.iter().map(|candidate| &candidate.finding.account).collect();
    if accounts.len() > 1 && !Run::is_id(&subject) {
        return Err(Failure::Usage(format!(
            "more than one account has had {subject}: give --account {}",
            either(accounts)
        )));
    }
    if candidates.is_empty() {
        return Err(Failure::Usage(format!(
            "{} has no record of an action for {subject} in {}: check the id, the store and --account",
            store.address(""),
            locate::searched_accounts(&setup)
        )));
    }
    for Candidate { finding, acted_at, prospect, .. } in &candidates {
        let what = format!(
            "{} in {}, whose {} began at {}",
            finding.label(),
            place(&setup, finding),
            finding.action,
            acted_at.friendly()
        );
        terminal::say(&prospect.as_ref().map_or_else(
            |why| format!("{what}: nothing to do, as {why}."),
            |plan| format!("{what}: undo will {plan}."),
        ))?;
    }
    let mut all_went_well = !candidates.iter().any(|candidate| candidate.prospect == Err(undo::Obstacle::Irreversible));
    candidates.retain(|candidate| candidate.prospect.is_ok());
    if candidates.is_empty() {
        return Ok(Finish::complete_if(all_went_well));
    }
    if !yes && !terminal::confirm("Go ahead?") {
        return Err(Failure::Usage("nothing was changed: answer y, or give --yes".to_owned()));
    }

    let slack = setup.slack().await.unwrap_or_else(|failure| {
        terminal::complain("warning", &format!("Slack will not hear of this: {failure}"));
        None
    });
    let effectors = Effectors { actors: &setup.aws, slack: slack.as_ref().map(|slack| slack as &dyn Notify) };
    let run = Run {
        effectors: Some(effectors),
        interrupt: Some(signals::catch()?),
        ..setup.run(Some(&*store), ScopeSet::default())
    };
    let mut by_ledger: BTreeMap<_, Vec<&Candidate>> = BTreeMap::new();
    for candidate in &candidates {
        by_ledger
            .entry((candidate.finding.scope(), LedgerKind::of(candidate.finding.resource)))
            .or_default()
            .push(candidate);
    }
    let undo_all = async |((scope, ledger_kind), own): (&(Scope, LedgerKind), &Vec<&Candidate>)| {
        setup.aws.enter(&scope.account).await?;
        undo::undo(&run, scope, *ledger_kind, own).await.map_err(|error| error.to_string())
    };
    let results = each(&by_ledger, LEDGERS_AT_ONCE, undo_all).await;
    let results = by_ledger.values().zip(results).flat_map(|(own, results)| {
        own.iter().zip(match results {
            Ok(all) => all.into_iter().map(|undone| (undone.outcome, undone.note)).collect(),
            Err(why) => vec![(Outcome::Failed, why); own.len()],
        })
    });
    for (Candidate { finding, .. }, (outcome, note)) in results {
        let id = if is_account_obvious(&setup, finding) {
            finding.id.clone()
        } else {
            format!("{} in {}", finding.id, finding.account)
        };
        match outcome {
            Outcome::Done => terminal::say(&format!("{id}: done, {note}."))?,
            Outcome::Started => terminal::say(&format!(
                "{id}: started, {note}. The next sweep with --apply, or undo again, sees it through."
            ))?,
            _ => {
                all_went_well = false;
                terminal::complain("error", &format!("{id} was not undone: {note}"));
            }
        }
    }
    Ok(Finish::complete_if(all_went_well))
}

/// Whether a message need not name its account.
fn is_account_obvious(setup: &Setup, finding: &Finding) -> bool {
    (!setup.has_members() && finding.account == setup.caller.account) || finding.scope().is_cluster()
}

fn place(setup: &Setup, finding: &Finding) -> String {
    if is_account_obvious(setup, finding) {
        finding.region.clone()
    } else {
        format!("{} of {}", finding.region, finding.account)
    }
}
