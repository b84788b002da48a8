//! The `off-hours` condition: outside its owner's hours, and idle by the usual test.

use super::data::Instance;
use super::peers::Clusters;
use super::signals::Signal;
use super::{accelerators, bill, guards, idle, scheduled_job, worked_until};
use crate::domain::hours::WorkingHours;
use crate::domain::kind::Kind;
use crate::domain::kinds::judge::{Assessment, Facts, Judged, Nightly};
use crate::domain::kinds::managers::{self, Change};
use crate::domain::off_hours::{self, MOST_UNUSED_WAKES};
use crate::domain::policy::Rule;
use crate::domain::series::Window;
use crate::domain::target::Target;
use crate::domain::time::{Span, Time};

/// Booting loads drivers and starts services, which reads as work and shows no person.
const BOOT: Span = Span::minutes(20);

pub fn assess(instance: &Instance, rule: &Rule, hours: &WorkingHours, now: Time) -> Assessment {
    match off_hours::why_not_now(hours, instance.launched_at, now) {
        Some(reason) => Assessment::clear(reason),
        None => idle::assess(instance, rule, now),
    }
}

/// Adds the terms of its nightly stop to an assessment that is otherwise complete.
pub fn add_terms(
    facts: Facts<'_>,
    instance: &Instance,
    rule: &Rule,
    hours: &WorkingHours,
    clusters: &Clusters<'_>,
    assessment: &mut Assessment,
) {
    if assessment.is_flagged() {
        assessment.guards.extend(guards::cannot_wake(instance, rule));
        assessment.guards.extend(scheduled_job::hold(instance, hours, facts.now));
    }
    let (loses, stays_on_while) = guards::usual_terms(instance, rule);
    let nightly = Nightly {
        unused_wakes: if assessment.is_flagged() {
            unused_with_its_cluster(facts, instance, rule, clusters)
        } else {
            0
        },
        monthly_usd: bill::saved_by_a_stop(facts, instance),
        is_watched: instance.metrics_source(facts.now).is_some(),
        is_always_held: guards::cannot_stop(facts.estate, instance, Change::Stop)
            .iter()
            .any(|hold| hold.code.follows_from_settings()),
        loses,
        stays_on_while,
    };
    nightly.add_to(assessment, facts, rule, hours);
}

/// Only a wake whose whole day was watched can be shown unused. `own` is what it started, and `peers` work with those.
pub fn unused_wakes(facts: Facts<'_>, target: &Target, rule: &Rule, own: &[&Instance], peers: &[&Instance]) -> u32 {
    let Some(started_at) = own.iter().map(|machine| machine.launched_at).max() else { return 0 };
    let was_watched = |machine: &&Instance| {
        let expected = machine.spec.known().map_or(u32::MAX, |spec| spec.accelerators);
        let day = Window { start: started_at + BOOT, end: facts.now };
        let sources = accelerators::readings(machine, Signal::Utilization);
        expected == 0 || sources.iter().any(|readings| readings.cover(expected, day, facts.now).is_ok())
    };
    let has_worked =
        |machine: &&Instance| worked_until(machine, rule) > Some(started_at.max(machine.launched_at) + BOOT);
    let is_unused = || {
        facts.now - started_at <= rule.lookback()
            && own.iter().all(was_watched)
            && !own.iter().chain(peers).any(has_worked)
    };
    let woken = facts.ledger.entry(target).and_then(|entry| entry.woken);
    woken
        .filter(|woken| woken.covers(started_at) && is_unused())
        .map_or(0, |woken| woken.unused_before.saturating_add(1))
}

/// A cluster's head is used when its workers are.
fn unused_with_its_cluster(facts: Facts<'_>, instance: &Instance, rule: &Rule, clusters: &Clusters<'_>) -> u32 {
    let peers = Vec::from_iter(clusters.members_with([instance].into_iter()));
    let unused = unused_wakes(facts, &Target::new(Kind::Instance, &instance.id), rule, &[instance], &peers);
    // A member that was stopped first has no readings here, but its wake shows that the cluster is still in use.
    let will_be_woken = |other: &Instance| {
        other.id != instance.id
            && other.clusters().any(|cluster| instance.clusters().any(|own| own == cluster))
            && facts.ledger.entry(&Target::new(Kind::Instance, &other.id)).is_some_and(|entry| entry.wake.is_some())
    };
    let stays_with_its_cluster = unused >= MOST_UNUSED_WAKES && facts.estate.instances().iter().any(will_be_woken);
    if stays_with_its_cluster { MOST_UNUSED_WAKES - 1 } else { unused }
}

/// Whether its standing notice is due, but for guards that take a call to check.
pub fn awaits_notice(facts: Facts<'_>, judged: &Judged<'_>, change: Change) -> bool {
    let Judged { rule, subject, hours, .. } = judged;
    let is_free = |tags| !facts.spares(subject) && managers::holds(tags, change).is_empty();
    rule.needs_consent()
        && judged.consent(facts).is_none()
        && hours.as_ref().is_some_and(|hours| hours.contains(facts.now) && !hours.is_always())
        && subject.tags.is_ok_and(is_free)
}
