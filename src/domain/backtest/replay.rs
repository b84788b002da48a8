//! One scope's sweeps, step by step: the real judge, planner and ledger, on the estate as it was at each.

use std::cell::LazyCell;
use std::cmp::Ordering;
use std::collections::{BTreeMap, BTreeSet};
use std::iter::successors;
use std::ops::Range;
use std::sync::Arc;

use rayon::iter::Either;
use rayon::prelude::*;

use super::history::ResourceHistory;
use super::member::{Member, ReplayLog};
use super::skip::{self, GroupState, GroupTimes, Need};
use super::{STEP, ScopeHistory, replayable};
use crate::domain::entries::Entry;
use crate::domain::finding::HoldCode;
use crate::domain::kinds::estate::Estate;
use crate::domain::kinds::judge::{Facts, Judged, judge};
use crate::domain::kinds::operation::Operation;
use crate::domain::kinds::replay::{ActivityIndex, AsOfView};
use crate::domain::ledger::Ledger;
use crate::domain::plan::{Step, consent, limit, plan, warning_of};
use crate::domain::policy::{Policy, Rule, RuleFilter};
use crate::domain::progress::{Conclusion, Ending, Journal, Progress};
use crate::domain::series::query_start;
use crate::domain::time::Time;

/// Resources that are judged together, because one can hold another.
struct Group {
    members: Range<usize>,
    /// Each rule that acts on a member, by its place in the policy, and every member's activity under it.
    activity: Vec<(usize, Vec<Arc<ActivityIndex>>)>,
    times: GroupTimes,
    /// Until then, the work of its members leaves nothing to look at.
    busy_until: Option<Time>,
}

struct Sweeps<'a> {
    policy: &'a Policy,
    skips: bool,
    has_nights: bool,
    members: Vec<Member<'a>>,
    groups: Vec<Group>,
    /// Between steps it has no entries: each member keeps its own, so that a step copies only those that it judges.
    ledger: Ledger,
    estate: Estate,
}

/// What `policy` does to each of the scope's resources, in their order.
pub fn replay(scope: &ScopeHistory<'_>, policy: &Policy) -> Vec<ReplayLog> {
    let first_step = scope.period.start.floor(STEP) + STEP;
    let steps = || successors(Some(first_step), |now| Some(*now + STEP)).take_while(|now| *now <= scope.period.end);
    // Groups affect one another only through the daily limits. So each is first replayed alone, on any core, and only
    // those that come near an action are replayed again together.
    let (alone, together): (Vec<_>, Vec<_>) = peers(&scope.histories).into_par_iter().partition_map(|positions| {
        let mut sweeps = Sweeps::new(scope, policy, std::slice::from_ref(&positions));
        let needs_no_room = |now| !(sweeps.step(now) && sweeps.members.iter().any(Member::may_need_room));
        if scope.skips && steps().all(needs_no_room) {
            Either::Left(Vec::from_iter(positions.into_iter().zip(sweeps.into_logs())))
        } else {
            Either::Right(positions)
        }
    });
    let mut sweeps = Sweeps::new(scope, policy, &together);
    for now in steps() {
        sweeps.step(now);
    }
    let logs = together.into_iter().flatten().zip(sweeps.into_logs()).chain(alone.into_iter().flatten());
    BTreeMap::from_iter(logs).into_values().collect()
}

/// The positions of the resources that are linked through clusters, directly or not.
fn peers(histories: &[ResourceHistory<'_>]) -> Vec<Vec<usize>> {
    let mut clusters: BTreeMap<_, Vec<usize>> = BTreeMap::new();
    for (position, history) in histories.iter().enumerate() {
        history.outline.clusters.iter().for_each(|cluster| clusters.entry(cluster).or_default().push(position));
    }
    let (mut groups, mut placed) = (Vec::new(), BTreeSet::new());
    for first in 0..histories.len() {
        let (mut group, mut found) = (Vec::new(), vec![first]);
        while let Some(position) = found.pop() {
            if placed.insert(position) {
                group.push(position);
                found
                    .extend(histories[position].outline.clusters.iter().filter_map(|id| clusters.remove(id)).flatten());
            }
        }
        groups.extend((!group.is_empty()).then_some(group));
    }
    groups
}

impl Group {
    fn new(members: &[Member<'_>], own: Range<usize>, scope: &ScopeHistory<'_>) -> Self {
        let members = &members[own.clone()];
        let histories = || members.iter().map(|member| member.history);
        let acting = members.iter().flat_map(|member| &member.acting);
        let rules: BTreeMap<usize, &Rule> = acting.map(|acting| (acting.place, acting.rule)).collect();
        let activity = |rule| histories().map(|history| history.activity(rule)).collect();
        let mut clusters = histories().take(1).flat_map(|history| &history.outline.clusters);
        let is_one_cluster =
            clusters.any(|cluster| histories().all(|history| history.outline.clusters.contains(cluster)));
        Self {
            members: own,
            activity: rules.into_iter().map(|(place, rule)| (place, activity(rule))).collect(),
            times: GroupTimes { looked_at: None, moved_at: scope.lookback.start, is_one_cluster },
            busy_until: None,
        }
    }
}

impl<'a> Sweeps<'a> {
    /// `peers` has each group's positions in the scope.
    fn new(scope: &'a ScopeHistory<'a>, policy: &'a Policy, peers: &[Vec<usize>]) -> Self {
        let (mut members, mut groups) = (Vec::new(), Vec::new());
        for positions in peers {
            let first = members.len();
            members.extend(positions.iter().map(|at| Member::new(&scope.histories[*at], policy, scope.policy)));
            groups.push(Group::new(&members, first..members.len(), scope));
        }
        groups.retain(|group| !group.activity.is_empty());
        let (has_nights, estate) = (policy.rules.iter().any(Rule::needs_consent), scope.empty_estate.clone());
        Self { policy, skips: scope.skips, has_nights, members, groups, ledger: Ledger::default(), estate }
    }

    fn into_logs(self) -> impl Iterator<Item = ReplayLog> {
        self.members.into_iter().map(|member| member.log)
    }

    /// Returns whether anything was judged.
    fn step(&mut self, now: Time) -> bool {
        let to_judge = self.groups_to_judge(now);
        if !to_judge.is_empty() {
            self.sweep(&to_judge, now);
        }
        !to_judge.is_empty()
    }

    /// Moves every resource on to `now`, and picks the groups whose judging could change anything.
    fn groups_to_judge(&mut self, now: Time) -> BTreeSet<usize> {
        let (mut to_judge, mut due, mut cleared) = (BTreeSet::new(), Vec::new(), Vec::new());
        let Self { policy, skips, has_nights, .. } = *self;
        for (number, group) in self.groups.iter_mut().enumerate().filter(|(_, group)| group.busy_until < Some(now)) {
            let members = &mut self.members[group.members.clone()];
            for member in &mut *members {
                if member.advance(now) {
                    group.times.moved_at = member.since.map_or(now, |since| since.max(group.times.moved_at));
                }
            }
            let each_rule = group.activity.iter().flat_map(|(place, activity)| {
                let own = members.iter().zip(activity);
                own.map(|(member, activity)| skip::busy_until(member, activity, &policy.rules[*place], now))
            });
            group.busy_until = each_rule.min().flatten().filter(|_| skips);
            for (place, activity) in group.activity.iter().filter(|_| group.busy_until.is_none()) {
                let all = || members.iter().zip(activity.iter().map(Arc::as_ref));
                let state = LazyCell::new(|| GroupState::of(all(), group.times, &policy.rules[*place], now));
                for (position, (member, activity)) in group.members.clone().zip(all()) {
                    let Some(acting) = member.acting(*place) else { continue };
                    match if skips { skip::need(member, acting, activity, &state, now) } else { Need::Judging } {
                        Need::Nothing => {}
                        Need::Clearing => cleared.push((position, *place)),
                        // A nightly stop may take its place, and leave its room to another.
                        Need::Room if !has_nights => due.push((position, *place, number)),
                        Need::Room | Need::Judging => drop(to_judge.insert(number)),
                    }
                }
            }
        }
        cleared.into_iter().for_each(|(position, place)| self.members[position].clear(place));
        self.admit(due, &mut to_judge, now);
        to_judge
    }

    /// The planner gives the day's room to the costliest, so no more of those that are due can get any than it has.
    fn admit(&mut self, mut due: Vec<(usize, usize, usize)>, to_judge: &mut BTreeSet<usize>, now: Time) {
        let room = limit::room(self.policy, self.ledger.view(), now);
        if (1..due.len()).contains(&room) {
            due.select_nth_unstable_by(room, |a, b| {
                let [a, b] = [a, b].map(|(position, place, _)| self.members[*position].claim(*place));
                a.zip(b).map_or(Ordering::Equal, |(a, b)| a.order(&b))
            });
        }
        for (rank, (position, _, group)) in due.into_iter().enumerate() {
            if rank < room {
                to_judge.insert(group);
            } else {
                self.members[position].log.holds.insert(HoldCode::Limit);
            }
        }
    }

    fn sweep(&mut self, to_judge: &BTreeSet<usize>, now: Time) {
        replayable().for_each(|kind| (kind.clear)(&mut self.estate));
        self.estate.observed_at = now;
        let mut positions = BTreeMap::new();
        for group in to_judge {
            self.groups[*group].times.looked_at = Some(now);
            for position in self.groups[*group].members.clone() {
                let member = &mut self.members[position];
                positions.insert(&member.history.outline.target, (position, *group));
                if member.entry != Entry::default() {
                    *self.ledger.entry_mut(&member.history.outline.target) = std::mem::take(&mut member.entry);
                }
                if let Some(view) = view(member, now) {
                    member.history.resource.add_to(&mut self.estate, view);
                }
            }
        }

        let facts =
            Facts { estate: &self.estate, policy: self.policy, only: RuleFilter::ALL, ledger: self.ledger.view(), now };
        let plan = plan(facts, judge(facts), None);
        let mut ledger = Ledger { resources: plan.entries, begun: self.ledger.begun.clone(), ..Ledger::default() };
        ledger.forget_old(now);
        for item in plan.items.into_iter().filter(|item| item.judged.owned_by.is_none()) {
            let Some(&(position, group)) = positions.get(&item.judged.subject.target) else { continue };
            let member = &mut self.members[position];
            let Some(place) = member.note(facts, &item.judged) else { continue };
            match item.step {
                Some(Step::Warn) => {
                    consent::keep(&mut ledger.resources, &item.judged, warning_of(&item.judged, now));
                    member.log.warnings.push((now, place));
                }
                Some(Step::Act) => {
                    let group = &self.members[self.groups[group].members.clone()];
                    let work_at = self.members[position].next_wanted(group, now);
                    self.members[position].stop(&item.judged, place, now, work_at);
                    record_action(item.judged, &mut ledger, now);
                }
                _ => {}
            }
        }
        for (target, (position, _)) in positions {
            let entry = ledger.resources.0.get_mut(&target.kind).and_then(|entries| entries.remove(&target.id));
            self.members[position].entry = entry.unwrap_or_default();
        }
        self.ledger = ledger;
    }
}

/// The queries that a sweep would make. `None` while it is off, which leaves it out and so voids its warning.
fn view(Member { since, lookback, period, log, .. }: &Member<'_>, now: Time) -> Option<AsOfView> {
    let off = log.outages.last().map(|outage| outage.off);
    Some(AsOfView { now, since: (*since)?, start: query_start(*lookback, *period, now), period: *period, off })
}

/// An operation that begins and succeeds at once.
fn record_action(judged: Judged<'_>, ledger: &mut Ledger, now: Time) {
    let Judged { finding, rule, subject, spec: Some(spec), .. } = judged else { return };
    let progress = Progress {
        id: finding.id.clone(),
        target: subject.target,
        rule: rule.name.clone(),
        settings: rule.fingerprint(),
        policy: None,
        begun_at: now,
        journal: Journal::default(),
        is_wake: false,
    };
    let operation = Operation { progress, spec: *spec, finding, undoes: None };
    ledger.begin(&operation);
    ledger.end(&operation, &Ending { conclusion: Conclusion::Done, note: String::new(), changed: true }, now);
}
