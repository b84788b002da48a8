//! Observes instances in three passes, so that a busy GPU costs little more than its one series of peaks:
//! utilization for all, the other metrics for the quiet, and a call apiece for the flagged.

pub mod gpu_metrics;
pub mod guards;
mod history;
pub mod hosts;
pub mod load;
pub mod series;
pub mod sizing;
mod unmonitored;
mod work_starts;

use std::collections::BTreeSet;

use async_trait::async_trait;

use self::gpu_metrics::GpuMetrics;
use self::guards::look_up;
use self::hosts::Hosts;
use self::series::{Ahead, ListedAhead, MOST_ASKED_BY_ID, Members, Pass, needs, read_metrics};
pub use super::ports::Instances as Port;
use super::ports::Observe;
use super::{Focus, LOOK_UPS_AT_ONCE, Lookback, ObserveRequest, Observer, Stopped, Tagged, flagged_ids, prices, zones};
use crate::domain::fetched::{Fault, Fetched};
use crate::domain::kind::Kind;
use crate::domain::kinds::estate::Estate;
use crate::domain::kinds::instance::data::{Instance, Spec, State};
use crate::domain::kinds::instance::off_hours::awaits_notice;
use crate::domain::kinds::instance::operation::{self, Wake};
use crate::domain::kinds::instance::scheduled_job;
use crate::domain::kinds::instance::start::fell_back;
use crate::domain::kinds::instance::{before_stop, is_quiet, judge_all, preparing, selects};
use crate::domain::kinds::judge::{Facts, Judged, zone_owner};
use crate::domain::kinds::managers::Change;
use crate::domain::kinds::operation::Operation;
use crate::domain::kinds::{Call, Seen};
use crate::domain::off_hours::why_not_now;
use crate::domain::policy::{Condition, Rule};
use crate::domain::scope::Scope;
use crate::domain::series::{BUCKET, Window};
use crate::domain::target::Target;
use crate::domain::time::{DAY, Time};
use crate::engine::each;

const TYPES_A_CALL: usize = 100;
/// The most values that an EC2 filter takes.
const IDS_A_CALL: usize = 200;

pub struct KindObserver;

#[async_trait(?Send)]
impl Observer for KindObserver {
    async fn observe(&self, cloud: &dyn Observe, request: ObserveRequest<'_>, estate: &mut Estate) {
        // The groups' observer then reads them all, so that none is listed or paid for twice.
        if !request.wants(Kind::Group) {
            read(cloud, request, &Members::new(), estate).await;
        }
    }

    async fn read_history(
        &self,
        cloud: &dyn Observe,
        request: ObserveRequest<'_>,
        lookback: Lookback,
        estate: &mut Estate,
    ) {
        history::read(cloud, request, lookback, estate).await;
    }

    async fn exists(&self, cloud: &dyn Observe, _: &Scope, id: &str) -> Result<bool, Fault> {
        Ok(instance(cloud, id).await?.is_some())
    }

    async fn tags(&self, cloud: &dyn Observe, id: &str) -> Result<Option<Tagged>, Fault> {
        let Some(found) = instance(cloud, id).await? else { return Ok(None) };
        let stopped = matches!(found.state, State::Stopping | State::Stopped).then(|| Stopped {
            is_still_stopping: found.state == State::Stopping,
            changed_at: found.setup.stopped_at.max(Some(found.launched_at)).filter(|_| !fell_back(&found)),
            start: Call::Instance(operation::Call::StartInstance { id: id.to_owned() }),
        });
        Ok(Some(Tagged { is_running: found.is_running(), stopped, tags: found.tags }))
    }

    async fn see(&self, cloud: &dyn Observe, operation: &Operation, seen: &mut Seen) -> Result<(), Fault> {
        let (seen, progress) = (&mut seen.instance, &operation.progress);
        seen.instance = instance(cloud, &progress.target.id).await?;
        if let Some(found) =
            seen.instance.as_ref().filter(|_| progress.is_wake && Wake::lacks_capacity(&progress.journal))
        {
            seen.offered = cloud.offerings(&found.setup.zone).await.ok();
        }
        if let Some(command) =
            preparing::awaited(&progress.journal).filter(|_| seen.instance.as_ref().is_some_and(Instance::is_running))
        {
            seen.reply = cloud.host_reply(&progress.target.id, command).await?;
        }
        Ok(())
    }

    async fn look_again(&self, cloud: &dyn Observe, ids: Vec<String>, estate: &mut Estate) -> Result<(), Fault> {
        estate.instances = Fetched::Known(by_ids(cloud, &ids).await?);
        Ok(())
    }
}

/// The instances that a rule selects, and the `members` of groups. Those are left for their groups to look up.
pub async fn read(cloud: &dyn Observe, request: ObserveRequest<'_>, members: &Members<'_>, estate: &mut Estate) {
    let mut instances = match list(cloud, request, members).await {
        Ok(instances) => instances,
        Err(fault) => {
            estate.instances = request.listed(Err(fault), estate);
            return;
        }
    };
    describe_types(cloud, &mut instances, estate).await;
    // The terminated stay for now, since a series that names only a host may be theirs.
    instances.retain(|it| it.is_accelerated() || it.clusters().next().is_some() || members.contains_key(&it.id));
    note_nameless_terminations(&mut instances, request.now);
    instances.sort_by_key(|instance| !request.was_missed(&instance.id));

    let has_hours = |instance: &&Instance| {
        request.rules(Kind::Instance).any(|rule| rule.counts_working_time() && selects(rule, request.scope, instance))
    };
    let owners = instances.iter().filter(has_hours).filter_map(|it| zone_owner(request.policy, &it.tags));
    zones::read(request, owners.collect(), estate).await;

    let focus: Option<BTreeSet<String>> = request.ids(Kind::Instance).map(BTreeSet::from_iter);
    let is_in_focus = |it: &Instance| {
        it.is_running() && (focus.as_ref().is_none_or(|ids| ids.contains(&it.id)) || members.contains_key(&it.id))
    };
    let selected = needs(request, &instances, members, |instance, _| is_in_focus(instance));
    let is_billed = |instance: &&Instance| {
        let is_selected =
            request.is_thorough() || request.rules(Kind::Instance).any(|rule| selects(rule, request.scope, instance));
        ((is_selected && instance.is_accelerated()) || members.contains_key(&instance.id)) && is_in_focus(instance)
    };
    let prices = prices::Wanted::of(request, instances.iter().filter(is_billed));
    // A reread decides, and reports nothing.
    let reads_load = !selected.is_empty() && !matches!(request.focus, Focus::Resources { earlier: Some(_), .. });
    let hosts = Hosts::among_others(&instances, request, estate).await;
    let gpu_metrics = &*cloud.gpu_metrics(hosts, Window::ending(request.now, DAY));
    let is_loaded = |instance: &&Instance| reads_load && selected.contains_key(&instance.id);
    let ahead = if reads_load { Ahead::of(instances.iter().filter(is_loaded)) } else { Ahead::Nothing };
    // Utilization goes first, since its series are read while the others are still being listed.
    let none = ListedAhead::default();
    let utilization = read_metrics(gpu_metrics, request, &mut instances, &selected, Pass::Utilization, none, estate);
    let ((), listed, priced) =
        futures::join!(utilization, ahead.list(gpu_metrics, request), prices.read(cloud, request));
    estate.absorb(priced);
    let unlisted = listed.as_ref().err().cloned();
    let listed = listed.unwrap_or_default();
    let queries = instances.iter().filter(is_loaded).map(|it| load::LoadQueries::of(it, &listed.found)).collect();
    let facts = request.facts(estate);
    let may_be_flagged = |instance: &Instance, rule: &Rule| {
        // A member keeps its group's hours.
        let tags = members.get(&instance.id).map_or(&instance.tags, |member| member.tags);
        let hours = facts.hours(rule, tags).filter(|_| rule.when == Condition::OffHours);
        hours.is_none_or(|hours| why_not_now(&hours, instance.launched_at, request.now).is_none())
    };
    let quiet = needs(request, &instances, members, |instance, rule| {
        is_in_focus(instance)
            && (request.is_thorough()
                || !rule.when.tests_idleness()
                || ((!instance.is_accelerated() || is_quiet(instance, rule.floor, rule.window, request.now))
                    && may_be_flagged(instance, rule)))
    });
    let evidence = async {
        read_metrics(gpu_metrics, request, &mut instances, &quiet, Pass::Detail, listed, estate).await;
        for instance in &mut instances {
            let target = Target::new(Kind::Instance, &instance.id);
            for window in request.ledger.view().preparations(&target, request.now) {
                before_stop::discount_own_work(instance, window);
            }
        }
        let reported =
            instances.iter_mut().filter(|instance| reads_load && instance.is_accelerated() && is_in_focus(instance));
        if let Err(fault) = unmonitored::look_into(gpu_metrics, request, reported).await {
            estate.notes.push(format!("Less is said of the unmonitored instances: {fault}."));
        }
        let is_alone = |it: &Instance| is_in_focus(it) && !members.contains_key(&it.id);
        let alone = instances.iter_mut().filter(|it| is_alone(it)).collect();
        sizing::read_history(cloud, gpu_metrics, request, alone, estate).await;

        instances.retain(|instance| instance.state != State::Terminated);
        let in_focus = instances.iter().filter(|it| it.is_accelerated() && is_alone(it)).map(|it| it.id.clone());
        let in_focus: BTreeSet<String> = in_focus.collect();
        estate.instances = Fetched::Known(instances);
        look_up_flagged(cloud, gpu_metrics, request, in_focus, estate).await;
    };
    // No verdict rests on the load, so it takes its turn after the evidence, and the look-ups do not wait for it.
    let ((), (mut loads, fault)) = futures::join!(evidence, load::read(gpu_metrics, queries, request.now));
    estate.notes.extend(
        fault.or(unlisted).map(|fault| format!("Some use and energy is worked out from peaks, not means: {fault}.")),
    );
    for instance in estate.instances.known_mut().into_iter().flatten() {
        instance.load = loads.remove(&instance.id).unwrap_or_default();
    }
}

async fn look_up_flagged(
    cloud: &dyn Observe,
    gpu_metrics: &dyn GpuMetrics,
    request: ObserveRequest<'_>,
    in_focus: BTreeSet<String>,
    estate: &mut Estate,
) {
    let flagged = if request.is_capture() { in_focus } else { &to_look_up(request.facts(estate)) & &in_focus };
    let Fetched::Known(mut instances) = std::mem::take(&mut estate.instances) else { return };
    let may_restart = |instance: &Instance| {
        let is_selected = |rule| selects(rule, request.scope, instance) || request.is_capture();
        request.rules(Kind::Instance).any(|rule| rule.restarts() && is_selected(rule))
    };
    look_up(cloud, instances.iter_mut().filter(|it| flagged.contains(&it.id)).collect(), may_restart, estate).await;
    estate.instances = Fetched::Known(instances);
    if !flagged.is_empty() && has_nightly_rule(request) {
        read_work_starts(gpu_metrics, request, estate).await;
    }
}

fn has_nightly_rule(request: ObserveRequest<'_>) -> bool {
    request.rules(Kind::Instance).any(|rule| rule.when == Condition::OffHours)
}

/// Of those that nothing else keeps on tonight. One that is stopped each night has no earlier night to show.
async fn read_work_starts(gpu_metrics: &dyn GpuMetrics, request: ObserveRequest<'_>, estate: &mut Estate) {
    let has_earlier_nights = |it: &Instance| it.is_running() && request.now - it.launched_at > DAY.times(2);
    if !estate.instances().iter().any(has_earlier_nights) {
        return;
    }
    let is_free = |it: &Judged<'_>| {
        it.rule.when == Condition::OffHours && !it.finding.guards.iter().any(|hold| hold.code.voids_warning())
    };
    let free = flagged_ids(judge_all(request.facts(estate)).into_iter().filter(is_free).collect());
    let Fetched::Known(mut instances) = std::mem::take(&mut estate.instances) else { return };
    let chosen = instances.iter_mut().filter(|it| free.contains(&it.id) && has_earlier_nights(it));
    let lookback = Lookback::new(scheduled_job::LOOKBACK, BUCKET, request.now);
    work_starts::read(gpu_metrics, chosen.collect(), lookback, request.now, estate).await;
    estate.instances = Fetched::Known(instances);
}

/// The flagged, and those whose standing notice is due: one that could never be stopped gets none.
fn to_look_up(facts: Facts<'_>) -> BTreeSet<String> {
    let (awaiting, others): (Vec<_>, _) =
        judge_all(facts).into_iter().partition(|judged| awaits_notice(facts, judged, Change::Stop));
    awaiting.into_iter().map(|judged| judged.finding.id).chain(flagged_ids(others)).collect()
}

/// A reread asks by id where that finds all it needs. A cluster's members can only be found by listing.
async fn list(cloud: &dyn Observe, request: ObserveRequest<'_>, members: &Members<'_>) -> Result<Vec<Instance>, Fault> {
    let (Focus::Resources { earlier: Some(earlier), .. }, Some(ids)) = (request.focus, request.ids(Kind::Instance))
    else {
        return cloud.instances(None).await;
    };
    let ids = Vec::from_iter(ids.into_iter().chain(members.keys().cloned()));
    let targets = earlier.instances_and_members().filter(|instance| ids.contains(&instance.id));
    let hostnames: BTreeSet<_> = targets.filter_map(|instance| instance.setup.hostname.as_ref()).collect();
    let namesakes = earlier
        .instances_and_members()
        .filter(|instance| instance.setup.hostname.as_ref().is_some_and(|name| hostnames.contains(name)));
    let ids: BTreeSet<String> = namesakes.map(|instance| instance.id.clone()).chain(ids).collect();
    if ids.len() <= MOST_ASKED_BY_ID {
        let found = cloud.instances(Some(&Vec::from_iter(ids))).await?;
        if found.iter().all(|instance| instance.clusters().next().is_none()) {
            return Ok(found);
        }
    }
    cloud.instances(None).await
}

/// EC2 forgets an instance's host name as it is terminated, so any other may have shared it.
fn note_nameless_terminations(instances: &mut [Instance], now: Time) {
    let is_nameless = |instance: &&Instance| {
        instance.state == State::Terminated && instance.is_accelerated() && instance.setup.hostname.is_none()
    };
    let latest = instances.iter().filter(is_nameless).map(|gone| gone.setup.stopped_at.unwrap_or(now)).max();
    instances.iter_mut().for_each(|instance| instance.nameless_termination_at = latest);
}

async fn describe_types(cloud: &dyn Observe, instances: &mut [Instance], estate: &mut Estate) {
    let present = Vec::from_iter(instances.iter_mut().filter(|instance| instance.state != State::Terminated));
    let types = Vec::from_iter(present.iter().map(|instance| instance.instance_type.clone()).collect::<BTreeSet<_>>());
    let replies = each(types.chunks(TYPES_A_CALL), LOOK_UPS_AT_ONCE, |batch| cloud.specs(batch)).await;
    for instance in present {
        let name = &instance.instance_type;
        let unknown = || Fault::refused(format!("neither DescribeInstanceTypes nor the catalog knows {name}"));
        let spec = match &replies[types.partition_point(|other| other < name) / TYPES_A_CALL] {
            Ok(found) => found.get(name).cloned().or_else(|| Spec::from_catalog(name)).ok_or_else(unknown),
            Err(fault) => Err(fault.clone()),
        };
        // An undescribed type matters only if its name says that it has accelerators, and they bill.
        instance.spec =
            if instance.is_accelerated() && instance.is_running() { estate.note(None, spec) } else { spec.into() };
    }
}

/// Those that have not been terminated.
pub async fn by_ids(cloud: &dyn Observe, ids: &[String]) -> Result<Vec<Instance>, Fault> {
    let mut live = Vec::new();
    for found in each(ids.chunks(IDS_A_CALL), LOOK_UPS_AT_ONCE, |ids| cloud.instances(Some(ids))).await {
        live.extend(found?.into_iter().filter(|instance| instance.state != State::Terminated));
    }
    Ok(live)
}

/// `None` once it is terminated, though EC2 lists it for another hour.
pub async fn instance(cloud: &dyn Observe, id: &str) -> Result<Option<Instance>, Fault> {
    let found = cloud.instances(Some(&[id.to_owned()])).await?;
    Ok(found.into_iter().find(|instance| instance.id == id && instance.state != State::Terminated))
}
