//! One resource in a replay: where the simulation has left it, and what was done to it.

use std::collections::BTreeSet;

use super::STEP;
use super::history::{ResourceHistory, start_within};
use crate::domain::entries::{Entry, Warning, Woken};
use crate::domain::finding::{HoldCode, Loss, Verdict};
use crate::domain::kinds::judge::{Facts, Judged, held_until};
use crate::domain::off_hours::{WAKE_LEAD, WakePlan};
use crate::domain::plan::limit::Claim;
use crate::domain::policy::{Policy, Rule};
use crate::domain::series::Window;
use crate::domain::time::{Span, Time};

pub struct Member<'a> {
    pub history: &'a ResourceHistory<'a>,
    /// The rules that can act on it: at most one for each condition.
    pub acting: Vec<Acting<'a>>,
    /// The rule, as the policy gave it, that says what counts as its work.
    pub work_rule: Option<&'a Rule>,
    /// How finely a sweep reads it, and how far back.
    pub period: Span,
    pub lookback: Span,
    /// Its part of the ledger.
    pub entry: Entry,
    /// Its latest start, real or simulated. `None` while it is off.
    pub since: Option<Time>,
    pub log: ReplayLog,
}

pub struct Acting<'a> {
    /// The rule's place in the policy.
    pub place: usize,
    pub rule: &'a Rule,
    pub last_verdict: Option<LastVerdict>,
}

/// What the judge last made of it.
pub struct LastVerdict {
    pub since: Option<Time>,
    pub verdict: Verdict,
    pub holds: Vec<HoldCode>,
    /// When its last snooze or cooldown runs out, if one was in force.
    pub held_until: Option<Time>,
    pub may_get_notice: bool,
    pub monthly_cost_usd: Option<f64>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct ReplayLog {
    /// When each warning was given, and its rule's place.
    pub warnings: Vec<(Time, usize)>,
    pub outages: Vec<Outage>,
    pub holds: BTreeSet<HoldCode>,
}

/// A simulated stop.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Outage {
    /// Its rule's.
    pub place: usize,
    /// Until work appeared, it was woken, its owner really stopped it, or the history ends.
    pub off: Window,
    /// The bucket in which work next appeared, unless it had been woken by then.
    pub work_at: Option<Time>,
    /// What the ledger keeps of the wake, if one ended it.
    pub woken: Option<Woken>,
    pub ended_a_session: bool,
    /// What a whole month of it would save.
    pub monthly_saving_usd: Option<f64>,
}

impl<'a> Member<'a> {
    /// `given` is the policy before any setting of it was tuned.
    pub fn new(history: &'a ResourceHistory<'a>, policy: &'a Policy, given: &'a Policy) -> Self {
        let acting = history.rules(policy).into_iter().filter(|(_, rule)| rule.action.reclaims());
        let of_kind = || policy.rules.iter().filter(|rule| rule.resource == history.outline.target.kind);
        let shortest = of_kind().filter(|rule| history.is_selected_by(rule)).map(|rule| rule.window).min();
        Self {
            history,
            acting: acting.map(|(place, rule)| Acting { place, rule, last_verdict: None }).collect(),
            work_rule: history.rules(given).first().map(|(_, rule)| *rule),
            period: (history.kind.period)(shortest.unwrap_or(Span::ZERO)),
            lookback: of_kind().filter(|rule| rule.action.reclaims()).map(Rule::lookback).max().unwrap_or(Span::ZERO),
            entry: Entry::default(),
            since: None,
            log: ReplayLog::default(),
        }
    }

    pub fn acting(&self, place: usize) -> Option<&Acting<'a>> {
        self.acting.iter().find(|acting| acting.place == place)
    }

    pub fn warning(&self, rule: &Rule) -> Option<&Warning> {
        self.entry.warnings.get(&rule.name)
    }

    /// Whether it has been warned, stopped, or held by a daily limit. Until then, the limits make no difference to it.
    pub fn may_need_room(&self) -> bool {
        !self.log.warnings.is_empty() || !self.log.outages.is_empty() || self.log.holds.contains(&HoldCode::Limit)
    }

    /// As of the last step at which it was judged.
    pub fn claim(&self, place: usize) -> Option<Claim<'_>> {
        let Acting { rule, last_verdict, .. } = self.acting(place)?;
        Some(Claim {
            rule,
            entry: Some(&self.entry),
            monthly_cost_usd: last_verdict.as_ref()?.monthly_cost_usd,
            id: &self.history.outline.target.id,
        })
    }

    /// Moves on to `now`. Returns whether it has started or stopped since the last step.
    pub fn advance(&mut self, now: Time) -> bool {
        let really = self.history.run_at(now).map(|run| run.start);
        let since = match self.log.outages.last() {
            Some(outage) if now <= outage.off.end => None,
            Some(Outage { woken: Some(woken), .. }) => {
                if self.entry.wake.take().is_some() {
                    self.entry.woken = Some(*woken);
                }
                really.map(|start| start.max(woken.at))
            }
            // Its owner started it again for that work.
            Some(outage) if outage.is_found_off() => really.map(|start| start.max(start_within(outage.off.end))),
            _ => really,
        };
        std::mem::replace(&mut self.since, since) != since
    }

    pub fn clear(&mut self, place: usize) {
        for acting in self.acting.iter_mut().filter(|acting| acting.place == place) {
            self.entry.warnings.remove(&acting.rule.name);
            acting.last_verdict = None;
        }
    }

    /// Returns the rule's place, if it can act on this one. If not, it was judged only for its peers' sake.
    pub fn note(&mut self, facts: Facts<'_>, judged: &Judged<'_>) -> Option<usize> {
        let Judged { finding, subject, rule, may_get_notice, .. } = judged;
        let acting = self.acting.iter_mut().find(|acting| std::ptr::eq(acting.rule, *rule))?;
        self.log.holds.extend(&finding.holds);
        acting.last_verdict = Some(LastVerdict {
            since: self.since,
            verdict: finding.verdict,
            holds: finding.holds.clone(),
            held_until: held_until(facts, subject)
                .filter(|_| finding.verdict == Verdict::Flagged || rule.needs_consent()),
            may_get_notice: *may_get_notice,
            monthly_cost_usd: finding.monthly_cost_usd,
        });
        Some(acting.place)
    }

    /// When work next appears on it or on a peer, since a cluster's job needs all its nodes.
    ///
    /// This is the only use of what came later. It ends a stop, and no decision before that end can see it.
    pub fn next_wanted(&self, group: &[Self], now: Time) -> Option<Time> {
        let clusters = &self.history.outline.clusters;
        let peers = group.iter().filter(|peer| {
            peer.history.outline.target == self.history.outline.target
                || peer.history.outline.clusters.iter().any(|id| clusters.contains(id))
        });
        peers
            .filter_map(|peer| peer.history.activity(peer.work_rule.or(self.work_rule)?).wanted.since(now).next())
            .min()
    }

    pub fn stop(&mut self, Judged { finding, .. }: &Judged<'_>, place: usize, now: Time, work_at: Option<Time>) {
        let runs_until = self.history.runs_until(now);
        let end = work_at.map_or(runs_until, |work_at| work_at.min(runs_until));
        let owed = finding.off_hours.as_ref().filter(|terms| terms.wake == WakePlan::Owed);
        let woken = owed.map(|terms| Woken {
            // The first sweep at which it is due.
            at: (terms.hours_begin_at - WAKE_LEAD - Span::seconds(1)).floor(STEP) + STEP,
            unused_before: terms.unused_wakes,
        });
        let woken = woken.filter(|woken| woken.at <= end);
        self.log.outages.push(Outage {
            place,
            off: Window { start: now, end: woken.map_or(end, |woken| woken.at) },
            work_at: work_at.filter(|_| woken.is_none()),
            woken,
            ended_a_session: finding.loses.contains(&Loss::LoadedSession),
            monthly_saving_usd: finding.saving_while_it_stands(),
        });
    }
}

impl Outage {
    /// Whether it ended because someone wanted the machine.
    pub fn is_found_off(&self) -> bool {
        self.work_at == Some(self.off.end)
    }
}
