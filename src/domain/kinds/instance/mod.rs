//! Verdicts and guards for EC2 instances.

pub mod accelerators;
pub mod before_stop;
pub mod bill;
pub mod busy;
pub mod chart;
pub mod data;
pub mod guards;
pub mod idle;
pub mod likely_idle;
pub mod missing;
pub mod off_hours;
pub mod operation;
pub mod overdue;
mod oversized;
pub mod peers;
mod persistence;
pub mod preparing;
mod price;
mod profile;
pub mod replay;
mod resize;
mod saving;
pub mod scheduled_job;
pub mod signals;
pub mod start;
pub mod stop;
#[cfg(test)]
mod tests;
pub mod wake;

use std::mem::take;

use self::data::Instance;
pub use self::idle::is_quiet;
pub use self::oversized::QUIET_FIRST;
use self::peers::Clusters;
use self::stop::Stop;
use super::estate::Estate;
use super::group::{self, data::Group};
use super::judge::{Assessment, Facts, Judged, Subject, not_running};
use super::managers::Change;
use super::{
    ConditionDefinition, Definition, IdSyntax, LedgerKind, OperationSpec, Platform, RuleKey, TypeNames, WindowLimits,
};
use crate::domain::kind::Kind;
use crate::domain::placement;
use crate::domain::policy::{Action, Condition, Identity, Rule};
use crate::domain::scope::Scope;
use crate::domain::target::Target;
use crate::domain::time::{Span, Time};

const IDLE_KEYS: &[RuleKey] =
    &[RuleKey::Floor, RuleKey::BusyHost, RuleKey::LocalDisk, RuleKey::BeforeStop, RuleKey::GpuMemory];

pub const DEFINITION: Definition = Definition {
    id: IdSyntax::Hex("i-"),
    platform: Platform::Aws,
    ledger: LedgerKind::Compute,
    made_of: None,
    conditions: &[
        ConditionDefinition::idle(&[Action::Stop], Span::hours(6), IDLE_KEYS),
        ConditionDefinition::off_hours(&[Action::Stop], IDLE_KEYS),
        ConditionDefinition {
            when: Condition::Oversized,
            remedies: &[Action::Downsize],
            window: Some(WindowLimits::of_metrics(Span::days(14))),
            keys: &[
                RuleKey::Floor,
                RuleKey::Sizing,
                RuleKey::BusyHost,
                RuleKey::LocalDisk,
                RuleKey::BeforeStop,
                RuleKey::GpuMemory,
            ],
        },
        ConditionDefinition {
            when: Condition::Overdue,
            remedies: &[Action::Stop],
            window: None,
            keys: &[RuleKey::LocalDisk, RuleKey::BeforeStop, RuleKey::GpuMemory],
        },
    ],
    default_grace: Span::hours(2),
    types: TypeNames::Catalog,
    console_page: Some("ec2/home?region={region}#InstanceDetails:instanceId={id}"),
    most_tags: 50,
    is_tagged_in_parts: false,
    has_repeatable_calls: false,
    verdict_version: 0,
    judge: judge_all,
    is_fetched: |estate| estate.instances.is_fetched(),
    speaks_for: |estate, _| estate.instances.known().is_some(),
    absorb: |estate, part| {
        (estate.instances, estate.offerings) = (take(&mut part.instances), take(&mut part.offerings))
    },
    identities: |estate, see| {
        estate.instances_and_members().for_each(|it| see(Identity::by_tags(&estate.scope, &it.id, &it.tags)))
    },
    plots: |estate, id| estate.instances().iter().filter(|it| it.id == id).flat_map(|it| it.plots("")).collect(),
    live: Some(saving::live),
    note_unused: None,
    counted_instances: None,
    replay: Some(replay::REPLAY),
};

impl Estate {
    pub fn instances(&self) -> &[Instance] {
        self.instances.items()
    }

    pub fn instances_and_members(&self) -> impl Iterator<Item = &Instance> {
        self.instances().iter().chain(self.groups().iter().flat_map(Group::instances))
    }
}

pub fn judge_all(facts: Facts<'_>) -> Vec<Judged<'_>> {
    let clusters = Clusters::of(facts.estate.instances_and_members());
    let judge = |instance| {
        let mut judged = facts.apply_rules(
            &subject(facts, instance),
            |rule| fits(rule, instance),
            |rule| {
                let mut assessment = assess(facts, instance, rule, &clusters);
                before_stop::add(facts, instance, rule, &mut assessment);
                missing::offer_lookalike(instance, &facts.policy.metrics, assessment)
            },
        );
        for finding in judged.iter_mut().map(|judged| &mut judged.finding).filter(|finding| finding.flexible) {
            finding.advice.extend(placement::better_regions(finding, &instance.instance_type));
        }
        judged
    };
    // A group can cost too little for its rule, and a capture can hold groups that this policy has no rule for.
    let unselected = facts.estate.groups().iter().filter(|it| !group::has_rule(facts, it));
    facts.estate.instances().iter().chain(unselected.flat_map(Group::instances)).flat_map(judge).collect()
}

pub fn selects(rule: &Rule, scope: &Scope, instance: &Instance) -> bool {
    rule.resource == Kind::Instance
        && fits(rule, instance)
        && rule.takes(Identity::by_tags(scope, &instance.id, &instance.tags))
}

fn fits(rule: &Rule, instance: &Instance) -> bool {
    instance.is_accelerated() && rule.select.matches_type(&instance.instance_type)
}

pub fn subject<'a>(facts: Facts<'_>, instance: &'a Instance) -> Subject<'a> {
    let in_service = instance.is_billed();
    Subject {
        target: Target::new(Kind::Instance, &instance.id),
        name: instance.tags.name(),
        resource_type: Some(instance.instance_type.clone()),
        tags: Ok(&instance.tags),
        since: Some(instance.launched_at),
        in_service,
        bill: bill::of(facts, instance, in_service),
        readings: Some(instance),
    }
}

fn assess(facts: Facts<'_>, instance: &Instance, rule: &Rule, clusters: &Clusters<'_>) -> Assessment {
    if !instance.is_running() {
        return not_running(facts, &Target::new(Kind::Instance, &instance.id), instance.state);
    }
    let guarded = |assessment| with_stop(facts, instance, rule, clusters, assessment);
    match rule.when {
        Condition::Overdue => guarded(overdue::assess(&instance.tags, instance.launched_at, facts.now)),
        Condition::Oversized => {
            let mut assessment = oversized::assess(facts, instance, rule, clusters);
            assessment.monthly_saving_usd =
                assessment.monthly_saving_usd.map(|usd| bill::as_billed(facts, instance, usd));
            assessment
        }
        Condition::Idle => guarded(idle::assess(instance, rule, facts.now)),
        Condition::OffHours => {
            let Some(hours) = facts.hours(rule, &instance.tags) else {
                return Assessment::unknown("its owner's time zone is not known");
            };
            let mut assessment = guarded(off_hours::assess(instance, rule, &hours, facts.now));
            off_hours::add_terms(facts, instance, rule, &hours, clusters, &mut assessment);
            assessment
        }
        Condition::Orphaned | Condition::Stale | Condition::Billing => Assessment::not_its_condition(rule.when),
    }
}

/// Adds to a flagged assessment the stop, and what holds it.
fn with_stop(
    facts: Facts<'_>,
    instance: &Instance,
    rule: &Rule,
    clusters: &Clusters<'_>,
    mut assessment: Assessment,
) -> Assessment {
    if assessment.is_flagged() {
        add_guards(facts, instance, rule, clusters, Change::Stop, &mut assessment);
        assessment.monthly_saving_usd = bill::saved_by_a_stop(facts, instance);
        assessment.spec = Some(OperationSpec::Stop(Stop { launched_at: instance.launched_at, preparation: None }));
    }
    assessment
}

/// What holds its stop, alone or with its group, and what that would lose.
pub fn add_guards(
    facts: Facts<'_>,
    instance: &Instance,
    rule: &Rule,
    clusters: &Clusters<'_>,
    change: Change,
    assessment: &mut Assessment,
) {
    assessment.guards.extend(guards::doubt_about_disk(&instance.tags, rule));
    // An owner who set a timer has asked for the stop, whatever is running or on disk.
    if rule.when != Condition::Overdue {
        add_host_guards(instance, rule, facts.now, assessment);
        assessment.guards.extend(clusters.busy_peers(instance, rule, rule.window, facts.now));
        assessment.guards.extend(guards::local_disk(instance, rule, facts.now));
    }
    assessment.guards.extend(guards::cannot_stop(facts.estate, instance, change));
    assessment.guards.extend(guards::gpu_memory(instance, rule, facts.now));
    assessment.loses = guards::losses(instance, facts.now);
}

/// For any machine whose GPUs are shown idle: whether its host is too, and when either last worked.
pub fn add_host_guards(machine: &Instance, rule: &Rule, now: Time, assessment: &mut Assessment) {
    assessment.worked_until = worked_until(machine, rule);
    assessment.draw = bill::draw_since(machine, now - rule.window);
    let host = busy::check(machine, &rule.host, rule.window, now);
    assessment.evidence["host"] = host.evidence;
    assessment.guards.extend(host.holds);
}

/// When its accelerators or its host last worked.
pub fn worked_until(machine: &Instance, rule: &Rule) -> Option<Time> {
    idle::worked_until(machine, rule.floor).max(busy::worked_until(machine, &rule.host))
}
