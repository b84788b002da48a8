//! A group is scaled down only if each member could be stopped, and could then be put back in service.

use std::collections::BTreeMap;

use super::data::{Group, Lifecycle};
use super::traffic;
use crate::domain::finding::{Hold, HoldCode, Loss};
use crate::domain::kind::Kind;
use crate::domain::kinds::instance::data::Instance;
use crate::domain::kinds::instance::peers::Clusters;
use crate::domain::kinds::instance::{self, guards};
use crate::domain::kinds::judge::{Assessment, Facts, gave_way, protections};
use crate::domain::kinds::managers::{self, Change};
use crate::domain::policy::{Condition, Rule};
use crate::domain::tags::{HOURS, TIMEZONE, same_text};
use crate::domain::target::Target;

const REQUESTS: &str = "every request that its load balancer gets, until it is back";
/// The members whose losses a warning lists.
const MEMBERS_SHOWN: usize = 3;

/// Adds to a flagged assessment what holds the group, what it would lose, and when it last worked.
pub fn add(facts: Facts<'_>, group: &Group, rule: &Rule, clusters: &Clusters<'_>, assessment: &mut Assessment) {
    let mut by_code: BTreeMap<HoldCode, Vec<(&Instance, Hold)>> = BTreeMap::new();
    let (mut losses, mut ends_a_session) = (Vec::new(), false);
    assessment.worked_until = traffic::worked_until(group);
    for member in group.running() {
        let mut own = of_member(facts, member, rule, clusters);
        own.guards.extend(other_hours(group, member, rule));
        own.guards.into_iter().for_each(|hold| by_code.entry(hold.code).or_default().push((member, hold)));
        assessment.worked_until = assessment.worked_until.max(own.worked_until);
        ends_a_session |= own.loses.contains(&Loss::LoadedSession);
        let words = Vec::from_iter(own.loses.iter().filter(|it| **it != Loss::LoadedSession).map(Loss::to_string));
        losses.extend((!words.is_empty()).then(|| format!("on {}, {}", member.id, words.join(" and "))));
    }

    assessment.guards = of_settings(group);
    assessment.guards.extend(on_standby(facts, group));
    // The group's own tags say more of who runs it than its members' do.
    if assessment.guards.iter().any(|hold| hold.controller.is_some()) {
        by_code.retain(|_, all| all.iter().all(|(_, hold)| hold.controller.is_none()));
    }
    assessment.guards.extend(by_code.into_values().filter_map(|mut all| {
        all.dedup_by_key(|(member, _)| &member.id);
        let more = if all.len() > 1 { format!(" and {} more", all.len() - 1) } else { String::new() };
        let (member, hold) = all.into_iter().next()?;
        Some(Hold { detail: format!("on its member {}{more}, {}", member.id, hold.detail), ..hold })
    }));
    for hold in assessment.guards.iter_mut().filter(|hold| hold.controller.is_some()) {
        hold.lever.insert_str(0, "if its members can be terminated, with all on their disks, ");
    }

    if losses.len() > MEMBERS_SHOWN {
        let more = losses.drain(MEMBERS_SHOWN..).count();
        losses.push(format!("the like on {more} more"));
    }
    losses.extend((!group.traffic_sources.is_empty()).then(|| REQUESTS.to_owned()));
    assessment.loses =
        losses.into_iter().map(Loss::Other).chain(ends_a_session.then_some(Loss::LoadedSession)).collect();
}

/// What would hold one member's stop, and what it would lose.
pub fn of_member(facts: Facts<'_>, member: &Instance, rule: &Rule, clusters: &Clusters<'_>) -> Assessment {
    let mut own = Assessment::flagged("");
    instance::add_guards(facts, member, rule, clusters, Change::Group, &mut own);
    own.guards.extend(protections(facts, &instance::subject(facts, member), rule));
    own.guards.extend(guards::cannot_wake(member, rule));
    own
}

/// A group stops and wakes as one, by its own tags.
fn other_hours(group: &Group, member: &Instance, rule: &Rule) -> Option<Hold> {
    let differs = |key: &&str| member.tags.values(key).any(|own| group.tags.values(key).all(|it| !same_text(it, own)));
    let key = [HOURS, TIMEZONE].into_iter().find(differs).filter(|_| rule.when == Condition::OffHours)?;
    let detail = format!("the {key} tag is not the same as its group's");
    Some(Hold::new(HoldCode::Protected, detail, "give the group the same tag, or remove the member's"))
}

fn of_settings(group: &Group) -> Vec<Hold> {
    let mut holds = managers::holds(&group.tags, Change::Group);
    holds.extend(group.operator.as_deref().filter(|_| holds.is_empty()).map(managers::operated_by));
    if let Some(member) = group.members.iter().find(|member| member.is_protected_from_scale_in) {
        let detail = format!("its member {} is protected from scale-in, as a worker with a job is", member.id);
        holds.push(Hold::new(HoldCode::StopProtection, detail, "its owner can switch that off"));
    }
    let mut cannot = |detail: String, lever| holds.push(Hold::new(HoldCode::CannotRebuild, detail, lever));
    const BY_HAND: &str = "its owner can lower its minimum and desired capacity, which terminates its members";
    if group.has_warm_pool {
        cannot("its warm pool would launch instances in place of those on standby".to_owned(), BY_HAND);
    }
    if group.is_weighted {
        cannot("its sizes count units and not instances, so standby may not give them back".to_owned(), BY_HAND);
    }
    let needed = ["Launch"].into_iter().chain((!group.traffic_sources.is_empty()).then_some("AddToLoadBalancer"));
    for process in needed.filter(|process| group.suspended.contains(*process)) {
        cannot(format!("its {process} process is suspended, so no member could come back"), "resume that process");
    }
    for hook in group.abandoning_hooks.known().into_iter().flatten() {
        let detail = format!("its launch hook {hook} would terminate a member that came back and did not answer it");
        cannot(detail, "set that hook's default result to CONTINUE");
    }
    holds.extend(group.abandoning_hooks.get().err().map(|why| Hold::unreadable("its lifecycle hooks", why)));
    holds
}

/// People put a member on standby to work on it.
fn on_standby(facts: Facts<'_>, group: &Group) -> Option<Hold> {
    let is_ours = facts.ledger.open_operation(&Target::new(Kind::Group, &group.name)).is_some();
    let is_on_standby = |id: &str| group.member(id).is_some_and(|member| member.lifecycle == Lifecycle::Standby);
    let member = group.running().find(|instance| !is_ours && is_on_standby(&instance.id))?;
    let detail = format!("its member {} runs on standby, where someone may be working on it", member.id);
    Some(Hold::new(HoldCode::Managed, detail, "put that member back in service, or stop it"))
}

/// Whether its settings hold it every night, so that it must get no standing notice.
pub fn is_always_held(facts: Facts<'_>, group: &Group, rule: &Rule) -> bool {
    let of_members = group.running().flat_map(|member| guards::cannot_stop(facts.estate, member, Change::Group));
    of_settings(group).into_iter().chain(of_members).any(|hold| hold.code.follows_from_settings())
        || group.running().any(|member| facts.spares(&instance::subject(facts, member)))
        || group.running().any(|member| other_hours(group, member, rule).is_some())
        || gave_way(facts, &Target::new(Kind::Group, &group.name), Some(&group.tags)).is_some()
}

/// What any of this rule's scale-downs may lose, and what would hold one, whatever the readings are now.
pub fn usual_terms(group: &Group, rule: &Rule) -> (Vec<String>, Vec<String>) {
    let (mut loses, mut holds) = (Vec::new(), Vec::new());
    for (own_losses, own_holds) in group.running().take(MEMBERS_SHOWN).map(|it| guards::usual_terms(it, rule)) {
        loses.extend(Vec::from_iter(own_losses.into_iter().filter(|loss| !loses.contains(loss))));
        holds.extend(Vec::from_iter(own_holds.into_iter().filter(|hold| !holds.contains(hold))));
    }
    loses.extend((!group.traffic_sources.is_empty()).then(|| REQUESTS.to_owned()));
    (loses, holds)
}
