//! An operation in brief: all that `savings` needs of it, and all that `undo` needs to choose what to take back.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::ops::Not;

use serde::{Deserialize, Serialize};

use super::attribution::{By, Owned};
use super::finding::Finding;
use super::history::{Event, Record};
use super::kind::Kind;
use super::kinds::operation::{Effects, Saves};
use super::kinds::saving::StateAfterAction;
use super::kinds::{OperationSpec, namespace_of};
use super::off_hours::WAKE_LEAD;
use super::policy::{Action, Condition};
use super::prices::PriceSource;
use super::progress::{Conclusion, Ending, Journal, SETTLING};
use super::scope::Scope;
use super::standing::share_at_stake;
use super::target::Target;
use super::time::{Span, Time};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Summary {
    pub operation: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub undoes: Option<String>,
    pub account: String,
    pub region: String,
    pub resource: Kind,
    pub id: String,
    /// Its name, where that is not its id.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// The training run that a checkpoint belongs to.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub run: Option<String>,
    /// Its team, project, owner and use case.
    pub labels: [Option<String>; 4],
    pub began_at: Time,
    /// `None` while it is open.
    pub end: Option<End>,
    #[serde(default, skip_serializing_if = "Not::not")]
    pub ends_service: bool,
    /// The latest start of the instance that it stopped or resized.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub launched_at: Option<Time>,
    #[serde(rename = "relief", default, skip_serializing_if = "Option::is_none")]
    pub state_after: Option<StateAfterAction>,
    /// Old versions go on billing until a lifecycle rule expires them, which gpusweep does not see.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub is_deferred: bool,
    #[serde(default, skip_serializing_if = "Not::not")]
    pub is_wake: bool,
    /// For a nightly stop, when it was meant to end. A start from then on takes nothing back.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub planned_until: Option<Time>,
    /// What it saves in a month for as long as it stands, as are the next two.
    pub usd: Option<f64>,
    pub kwh: f64,
    pub co2e_kg: f64,
    /// `None` in a summary that an earlier release wrote.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub terms: Option<Box<Terms>>,
}

/// What an audit of its saving needs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Terms {
    pub when: Condition,
    pub action: Action,
    #[serde(rename = "type")]
    pub resource_type: Option<String>,
    pub price_source: Option<PriceSource>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub commitment_share: Option<f64>,
    /// For a deletion that keeps a snapshot: for how long, and what it saves in a month once that has gone.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub after_snapshot: Option<(Span, f64)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct End {
    pub at: Time,
    pub conclusion: Conclusion,
    pub changed: bool,
    /// For a wake that had to be tried again, when it last was.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub last_tried_at: Option<Time>,
}

/// An action that changed something.
#[derive(Clone, Copy, Debug)]
pub struct PastAction<'a> {
    pub summary: &'a Summary,
    pub is_undone: bool,
}

impl Summary {
    pub fn begun(operation: &str, spec: &OperationSpec, finding: &Finding, undoes: Option<&String>, at: Time) -> Self {
        let effects = spec.effects(&Journal::default());
        let (is_wake, Effects { leaves, saving, launched_at, keeps_snapshot_for, .. }) = (effects.is_wake(), effects);
        let share = if finding.off_hours.is_some() { 1.0 } else { share_at_stake(finding) };
        let at_stake = |monthly: Option<f64>| monthly.unwrap_or(0.0) * share;
        let nightly = finding.off_hours.as_ref().filter(|_| undoes.is_none() && !is_wake);
        Self {
            operation: operation.to_owned(),
            undoes: undoes.cloned(),
            account: finding.account.clone(),
            region: finding.region.clone(),
            resource: finding.resource,
            id: finding.id.clone(),
            name: finding.name.clone().filter(|name| finding.run.is_none() && *name != finding.id),
            run: finding.run.clone(),
            labels: [&finding.team, &finding.project, &finding.owner, &finding.use_case].map(Clone::clone),
            began_at: at,
            end: None,
            ends_service: leaves.is_out_of_service(),
            launched_at,
            is_deferred: matches!(saving, Saves::Deferred),
            state_after: saving.state_after(),
            is_wake,
            planned_until: nightly.map(|terms| terms.hours_begin_at - WAKE_LEAD),
            usd: finding.saving_while_it_stands(),
            kwh: at_stake(finding.monthly_kwh),
            co2e_kg: at_stake(finding.monthly_co2e_kg),
            terms: (undoes.is_none() && !is_wake).then(|| {
                Box::new(Terms {
                    when: finding.when,
                    action: finding.action,
                    resource_type: finding.resource_type.clone(),
                    price_source: finding.price_source,
                    commitment_share: finding.commitment_share,
                    // What saves nothing with its snapshot may be prepaid, and save nothing without.
                    after_snapshot: keeps_snapshot_for
                        .zip(finding.monthly_cost_usd)
                        .filter(|_| finding.monthly_saving_usd > Some(0.0)),
                })
            }),
        }
    }

    pub fn ended(self, end: Option<End>) -> Self {
        let is_late = |at: &Time| self.is_wake && *at > self.began_at + SETTLING;
        Self { end: end.map(|end| End { last_tried_at: end.last_tried_at.filter(is_late), ..end }), ..self }
    }

    /// One that failed, or was called off, with nothing changed neither saves anything nor leaves anything to undo.
    pub fn matters(&self) -> bool {
        self.end.is_none_or(|end| end.changed || end.conclusion == Conclusion::Done)
    }

    /// Whether it does not matter, but ended so long after it began that `history` would not find its end by name.
    pub fn is_fruitless_and_late(&self) -> bool {
        !self.matters() && self.end.is_some_and(|end| end.at > self.began_at + SETTLING)
    }

    /// Whether a rule's finding began it.
    pub fn is_action(&self) -> bool {
        self.undoes.is_none() && !self.is_wake
    }

    pub fn has_concluded(&self, conclusion: Conclusion) -> bool {
        self.end.is_some_and(|end| end.conclusion == conclusion)
    }

    /// An operation's id starts with its run's, and ends with the ledger's serial.
    pub fn run_id(&self) -> &str {
        self.operation.split('.').next().unwrap_or_default()
    }

    fn serial(&self) -> Option<u64> {
        self.operation.rsplit('.').next()?.parse().ok()
    }

    pub fn scope(&self) -> Scope {
        Scope { account: self.account.clone(), region: self.region.clone() }
    }

    pub fn target(&self) -> Target {
        Target::new(self.resource, &self.id)
    }
}

impl End {
    pub fn of(ending: &Ending, journal: &Journal, at: Time) -> Self {
        Self { at, conclusion: ending.conclusion, changed: ending.changed, last_tried_at: journal.last_call_at() }
    }
}

impl Owned for Summary {
    fn label_by(&self, by: By) -> Option<&str> {
        let [team, project, owner, use_case] = &self.labels;
        match by {
            By::Team => team.as_deref(),
            By::Project => project.as_deref(),
            By::Owner => owner.as_deref(),
            By::UseCase => use_case.as_deref(),
            By::Account => Some(&self.account),
            By::Region => Some(&self.region),
            By::Namespace => namespace_of(self.resource, &self.id),
            By::Resource => Some(self.run.as_ref().unwrap_or(&self.id)),
        }
    }
}

/// Makes summaries of records that come one at a time, in any order, so that a long history is never held whole.
#[derive(Default)]
pub struct Summarizer {
    begun: Vec<Summary>,
    /// By operation and resource, since a run's two ledgers in one scope can give their operations the same id.
    ends: BTreeMap<(String, String), End>,
}

impl Summarizer {
    pub fn add(&mut self, Record { at, event, finding, .. }: Record) {
        match event {
            Event::Began { operation, spec, undoes } => {
                self.begun.push(Summary::begun(&operation, &spec, &finding, undoes.as_ref(), at));
            }
            Event::Ended { operation, ending, journal } => {
                self.ends.insert((operation, finding.id), End::of(&ending, &journal, at));
            }
            Event::Warned { .. } | Event::Notified | Event::Withdrawn | Event::Told { .. } => {}
        }
    }

    /// Those that are wanted, oldest first.
    pub fn finish(self, is_wanted: fn(&Summary) -> bool) -> Vec<Summary> {
        let with_end = |summary: Summary| {
            let end = self.ends.get(&(summary.operation.clone(), summary.id.clone())).copied();
            summary.ended(end)
        };
        in_order(self.begun.into_iter().map(with_end).filter(is_wanted).collect())
    }
}

/// Oldest first, and each operation once. Of two summaries of one, the later in `summaries` stays.
pub fn in_order(mut summaries: Vec<Summary>) -> Vec<Summary> {
    let is_kept: Vec<bool> = {
        let mut seen = HashSet::new();
        summaries.iter().rev().map(|summary| seen.insert((&summary.operation, &summary.id))).collect()
    };
    let mut is_kept = is_kept.into_iter().rev();
    summaries.retain(|_| is_kept.next() == Some(true));
    summaries.sort_by_cached_key(|summary| (summary.began_at, summary.serial()));
    summaries
}

/// The actions on one resource that an undo steps back through, newest first. `past` is oldest first.
pub fn actions(past: &[Summary]) -> Vec<PastAction<'_>> {
    let done = past.iter().filter(|summary| summary.has_concluded(Conclusion::Done));
    let undone: BTreeSet<&String> = done.filter_map(|summary| summary.undoes.as_ref()).collect();
    let (mut actions, mut is_woken) = (Vec::new(), false);
    for summary in past.iter().rev() {
        is_woken |= summary.is_wake && summary.has_concluded(Conclusion::Done);
        if !(summary.is_action() && summary.end.is_some_and(|end| end.changed)) {
            continue;
        }
        // A stop that its wake has ended leaves nothing to undo.
        let is_woken = std::mem::take(&mut is_woken) && summary.planned_until.is_some();
        let is_undone = is_woken || undone.contains(&summary.operation);
        // A later action shows that someone had brought it back. If it had been deleted, that was a new one.
        if actions.is_empty() || is_undone || !summary.ends_service {
            actions.push(PastAction { summary, is_undone });
        } else if !summary.state_after.as_ref().is_some_and(StateAfterAction::is_stop) {
            break;
        }
    }
    actions
}
