//! Verdicts and guards for Auto Scaling groups. A member is judged as any instance is, and counted under its group.

pub mod data;
mod guards;
mod idle;
pub mod operation;
mod processes;
mod replay;
mod restore;
mod saving;
mod scale_down;
#[cfg(test)]
mod tests;
mod traffic;

use std::collections::BTreeMap;
use std::mem::take;

use self::data::Group;
pub use self::idle::members_in;
pub use self::restore::Before;
use self::scale_down::ScaleDown;
use super::estate::Estate;
use super::instance::peers::Clusters;
use super::instance::{bill, off_hours};
use super::judge::{Assessment, Bill, Facts, Judged, Nightly, Subject, not_running};
use super::{ConditionDefinition, Definition, IdSyntax, LedgerKind, OperationSpec, Platform, RuleKey, TypeNames};
use crate::domain::format::{fleet, round};
use crate::domain::hours::WorkingHours;
use crate::domain::kind::Kind;
use crate::domain::off_hours::why_not_now;
use crate::domain::policy::{Action, Condition, Identity, Rule};
use crate::domain::scope::Scope;
use crate::domain::target::Target;
use crate::domain::time::Span;

const KEYS: &[RuleKey] = &[RuleKey::Floor, RuleKey::BusyHost, RuleKey::LocalDisk, RuleKey::GpuMemory];

pub const DEFINITION: Definition = Definition {
    id: IdSyntax::QualifiedName(|name| {
        (1..=255).contains(&name.chars().count()) && !name.contains(|c: char| c == ':' || c.is_control())
    }),
    platform: Platform::Aws,
    ledger: LedgerKind::Compute,
    made_of: Some(Kind::Instance),
    conditions: &[
        ConditionDefinition::idle(&[Action::ScaleDown], Span::days(3), KEYS),
        ConditionDefinition::off_hours(&[Action::ScaleDown], KEYS),
    ],
    default_grace: Span::hours(24),
    types: TypeNames::Catalog,
    console_page: None,
    most_tags: 50,
    is_tagged_in_parts: false,
    has_repeatable_calls: false,
    verdict_version: 0,
    judge: judge_all,
    is_fetched: |estate| estate.groups.is_fetched(),
    speaks_for: |estate, name| {
        let is_unread = |group: &Group| group.name == name && group.instances.known().is_none();
        estate.groups.known().is_some_and(|all| !all.iter().any(is_unread))
    },
    absorb: |estate, part| estate.groups = take(&mut part.groups),
    identities: |estate, see| {
        estate.groups().iter().for_each(|it| see(Identity::by_name(&estate.scope, &it.name, None)))
    },
    plots: |estate, name| {
        let members = estate.groups().iter().filter(|group| group.name == name).flat_map(Group::running);
        members.flat_map(|member| member.plots(&format!(" on {}", member.id))).collect()
    },
    live: Some(saving::live),
    note_unused: None,
    counted_instances: None,
    replay: Some(replay::REPLAY),
};

impl Estate {
    pub fn groups(&self) -> &[Group] {
        self.groups.items()
    }
}

pub fn judge_all(facts: Facts<'_>) -> Vec<Judged<'_>> {
    if facts.estate.groups().is_empty() {
        return Vec::new();
    }
    let clusters = Clusters::of(facts.estate.instances_and_members());
    let judge = |group| {
        let subject = subject(facts, group);
        facts.apply_rules(&subject, |rule| fits(rule, group), |rule| assess(facts, &subject, group, rule, &clusters))
    };
    facts.estate.groups().iter().flat_map(judge).collect()
}

/// Whether a `group` rule gives it a finding, which also depends on its cost.
pub fn has_rule(facts: Facts<'_>, group: &Group) -> bool {
    facts.rules_for(&subject(facts, group), |rule| fits(rule, group)).next().is_some()
}

pub fn selects(rule: &Rule, scope: &Scope, group: &Group) -> bool {
    rule.resource == Kind::Group
        && fits(rule, group)
        && rule.takes(Identity::by_name(scope, &group.name, Some(&group.tags)))
}

fn fits(rule: &Rule, group: &Group) -> bool {
    group.is_accelerated() && group.members.iter().any(|member| rule.select.matches_type(&member.instance_type))
}

fn subject<'a>(facts: Facts<'_>, group: &'a Group) -> Subject<'a> {
    let bills = group.running().map(|instance| bill::of(facts, instance, true));
    Subject {
        target: Target::new(Kind::Group, &group.name),
        name: Some(group.name.clone()),
        resource_type: shape(group),
        tags: Ok(&group.tags),
        since: group.since(),
        in_service: group.since().is_some(),
        bill: group.instances.known().map(|_| Bill::sum(&Vec::from_iter(bills))).unwrap_or_default(),
        readings: Some(group),
    }
}

/// The types and counts of the members that run, or of all if none does.
fn shape(group: &Group) -> Option<String> {
    let is_shown = |id: &String| group.since().is_none() || group.running().any(|instance| instance.id == *id);
    let mut counts: BTreeMap<String, u32> = BTreeMap::new();
    for member in group.members.iter().filter(|member| is_shown(&member.id)) {
        *counts.entry(member.instance_type.clone()).or_default() += 1;
    }
    (!counts.is_empty()).then(|| fleet(&Vec::from_iter(counts)))
}

fn assess(facts: Facts<'_>, subject: &Subject<'_>, group: &Group, rule: &Rule, clusters: &Clusters<'_>) -> Assessment {
    if let Err(why) = group.instances.get() {
        return Assessment::unknown(format!("its members could not be described: {why}"));
    }
    let Some(since) = subject.since else { return not_running(facts, &subject.target, "scaled down") };
    let idle =
        || with_scale_down(facts, group, rule, clusters, idle::assess(facts, &subject.target, group, rule, clusters));
    match rule.when {
        Condition::Idle => idle(),
        Condition::OffHours => {
            let Some(hours) = facts.hours(rule, &group.tags) else {
                return Assessment::unknown("its owner's time zone is not known");
            };
            let mut assessment = why_not_now(&hours, since, facts.now).map_or_else(idle, Assessment::clear);
            add_terms(facts, subject, group, rule, &hours, clusters, &mut assessment);
            assessment
        }
        Condition::Oversized | Condition::Overdue | Condition::Orphaned | Condition::Stale | Condition::Billing => {
            Assessment::not_its_condition(rule.when)
        }
    }
}

/// Adds to a flagged assessment the scale-down, and what holds it.
fn with_scale_down(
    facts: Facts<'_>,
    group: &Group,
    rule: &Rule,
    clusters: &Clusters<'_>,
    mut assessment: Assessment,
) -> Assessment {
    if assessment.is_flagged() {
        guards::add(facts, group, rule, clusters, &mut assessment);
        assessment.monthly_saving_usd = saved_by_stopping(facts, group);
        assessment.spec = Some(OperationSpec::ScaleDown(ScaleDown::of(group)));
    }
    assessment
}

fn saved_by_stopping(facts: Facts<'_>, group: &Group) -> Option<f64> {
    group.running().map(|instance| bill::saved_by_a_stop(facts, instance)).sum::<Option<f64>>().map(|usd| round(usd, 2))
}

fn add_terms(
    facts: Facts<'_>,
    Subject { target, bill, .. }: &Subject<'_>,
    group: &Group,
    rule: &Rule,
    hours: &WorkingHours,
    clusters: &Clusters<'_>,
    assessment: &mut Assessment,
) {
    let members = Vec::from_iter(group.running());
    let peers = Vec::from_iter(clusters.members_with(group.running()));
    let was_asked = || traffic::worked_until(group) > group.since();
    let is_judged_unused = assessment.is_flagged() && !was_asked();
    let (loses, stays_on_while) = guards::usual_terms(group, rule);
    let nightly = Nightly {
        unused_wakes: if is_judged_unused { off_hours::unused_wakes(facts, target, rule, &members, &peers) } else { 0 },
        monthly_usd: saved_by_stopping(facts, group),
        is_watched: bill.metrics_source.is_some(),
        is_always_held: guards::is_always_held(facts, group, rule),
        loses,
        stays_on_while,
    };
    nightly.add_to(assessment, facts, rule, hours);
}
