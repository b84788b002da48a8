//! Observes Auto Scaling groups: one listing, their members with the other instances, and then their load balancers.

use std::collections::BTreeSet;
use std::mem::take;

use async_trait::async_trait;

pub use self::Groups as Port;
use super::instance::series::{Members, Membership};
use super::instance::{self, guards};
use super::metrics::{self, Wanted};
use super::ports::{Observe, Query};
use super::{LOOK_UPS_AT_ONCE, Lookback, ObserveRequest, Observer, Tagged, zones};
use crate::domain::fetched::{Fault, Fetched};
use crate::domain::finding::Verdict;
use crate::domain::kind::Kind;
use crate::domain::kinds::Seen;
use crate::domain::kinds::estate::Estate;
use crate::domain::kinds::group::data::{Group, TrafficMetric, TrafficSource};
use crate::domain::kinds::group::{judge_all, selects};
use crate::domain::kinds::instance::off_hours::awaits_notice;
use crate::domain::kinds::judge::{Judged, zone_owner};
use crate::domain::kinds::managers::Change;
use crate::domain::kinds::operation::Operation;
use crate::domain::policy::Rule;
use crate::domain::scope::Scope;
use crate::domain::series::BUCKET;
use crate::domain::target::Target;
use crate::engine::each;

#[async_trait(?Send)]
pub trait Groups {
    /// Those with these names, or else all, with nothing fetched of their members or traffic.
    async fn groups(&self, names: Option<&[String]>) -> Result<Vec<Group>, Fault>;
    /// The names of its launch hooks whose default result is to terminate the instance.
    async fn abandoning_hooks(&self, group: &str) -> Result<Vec<String>, Fault>;
    /// The series that show a source's requests, with nothing read yet. None if they cannot be counted.
    async fn traffic_metrics(&self, source: &str) -> Result<Vec<TrafficMetric>, Fault>;
}

pub struct KindObserver;

#[async_trait(?Send)]
impl Observer for KindObserver {
    async fn observe(&self, cloud: &dyn Observe, request: ObserveRequest<'_>, estate: &mut Estate) {
        let mut listed = request.listed(cloud.groups(request.ids(Kind::Group).as_deref()).await, estate);
        let mut groups = listed.known_mut().map(take).unwrap_or_default();
        let has_saving = |group: &Group| {
            request.ledger.open_savings.iter().any(|open| open.target == Target::new(Kind::Group, &group.name))
        };
        groups.retain(|group| rules(request, group).next().is_some() || has_saving(group));
        groups.sort_by_key(|group| !request.was_missed(&group.name));
        let with_hours = groups.iter().filter(|group| rules(request, group).any(Rule::counts_working_time));
        zones::read(request, with_hours.filter_map(|it| zone_owner(request.policy, &it.tags)).collect(), estate).await;

        let members: Members<'_> = groups.iter().flat_map(|group| memberships(request, group)).collect();
        if request.wants(Kind::Instance) || !members.is_empty() {
            instance::read(cloud, request, &members, estate).await;
        }
        for group in &mut groups {
            match &mut estate.instances {
                Fetched::Known(all) => group.take_instances(all),
                Fetched::Failed(why) => group.instances = Fetched::Failed(why.clone()),
                Fetched::NotFetched => group.take_instances(&mut Vec::new()),
            }
        }
        read_traffic(cloud, request, &mut groups, estate).await;
        let Fetched::Known(_) = listed else { return estate.groups = listed };
        estate.groups = Fetched::Known(groups);
        look_up(cloud, request, estate).await;
    }

    async fn read_history(
        &self,
        cloud: &dyn Observe,
        request: ObserveRequest<'_>,
        lookback: Lookback,
        estate: &mut Estate,
    ) {
        let wanted = estate.groups.known_mut().into_iter().flatten().flat_map(|group| traffic_series(group, lookback));
        let faults = metrics::read(cloud, wanted.collect(), request.now).await;
        metrics::note(estate, faults);
    }

    async fn exists(&self, cloud: &dyn Observe, _: &Scope, id: &str) -> Result<bool, Fault> {
        Ok(group(cloud, id).await?.is_some())
    }

    async fn tags(&self, cloud: &dyn Observe, id: &str) -> Result<Option<Tagged>, Fault> {
        Ok(group(cloud, id).await?.map(|found| Tagged {
            is_running: found.desired > 0,
            stopped: None,
            tags: found.tags,
        }))
    }

    async fn see(&self, cloud: &dyn Observe, operation: &Operation, seen: &mut Seen) -> Result<(), Fault> {
        seen.group.group = with_members(cloud, std::slice::from_ref(&operation.progress.target.id)).await?.pop();
        Ok(())
    }

    async fn look_again(&self, cloud: &dyn Observe, ids: Vec<String>, estate: &mut Estate) -> Result<(), Fault> {
        estate.groups = Fetched::Known(with_members(cloud, &ids).await?);
        Ok(())
    }
}

/// Those that select it. A capture is for other policies too.
fn rules<'a>(request: ObserveRequest<'a>, group: &Group) -> impl Iterator<Item = &'a Rule> {
    request
        .rules(Kind::Group)
        .filter(move |rule| selects(rule, request.scope, group) || (request.is_capture() && group.is_accelerated()))
}

fn memberships<'a>(request: ObserveRequest<'a>, group: &'a Group) -> impl Iterator<Item = (String, Membership<'a>)> {
    let membership = Membership { group: &group.name, tags: &group.tags, rules: rules(request, group).collect() };
    group.members.iter().map(move |member| (member.id.clone(), membership.clone()))
}

async fn group(cloud: &dyn Observe, name: &str) -> Result<Option<Group>, Fault> {
    Ok(cloud.groups(Some(&[name.to_owned()])).await?.pop())
}

async fn with_members(cloud: &dyn Observe, names: &[String]) -> Result<Vec<Group>, Fault> {
    let mut groups = cloud.groups(Some(names)).await?;
    let ids = Vec::from_iter(groups.iter().flat_map(|group| &group.members).map(|member| member.id.clone()));
    let mut instances = instance::by_ids(cloud, &ids).await?;
    groups.iter_mut().for_each(|group| group.take_instances(&mut instances));
    Ok(groups)
}

async fn read_traffic(cloud: &dyn Observe, request: ObserveRequest<'_>, groups: &mut [Group], estate: &mut Estate) {
    let mut wanted = Vec::new();
    for group in groups.iter_mut().filter(|group| group.since().is_some()) {
        let length = |rule: &Rule| rule.lookback().max(request.back_to_warning(&group.name, rule));
        let Some(length) = rules(request, group).map(length).max() else { continue };
        let ids = group.traffic_sources.iter().map(|source| source.id.as_str());
        let found = each(ids, LOOK_UPS_AT_ONCE, |id| cloud.traffic_metrics(id)).await;
        for (source, found) in group.traffic_sources.iter_mut().zip(found) {
            source.metrics = estate.note(Some(&group.name), found);
        }
        wanted.extend(traffic_series(group, Lookback::new(length, BUCKET, request.now)));
    }
    let faults = metrics::read(cloud, wanted, request.now).await;
    metrics::note(estate, faults);
}

fn traffic_series(
    Group { name, traffic_sources, .. }: &mut Group,
    lookback: Lookback,
) -> impl Iterator<Item = Wanted<'_>> {
    let (owner, all) = (name.as_str(), traffic_sources.iter_mut());
    all.filter_map(|TrafficSource { metrics, .. }| metrics.known_mut()).flatten().map(move |metric| Wanted {
        owner,
        query: Query { metric: metric.id.clone(), stat: metric.signal.stat() },
        lookback,
        into: &mut metric.values,
    })
}

/// For the flagged, and those whose standing notice is due: one that could never be scaled down gets none.
async fn look_up(cloud: &dyn Observe, request: ObserveRequest<'_>, estate: &mut Estate) {
    let facts = request.facts(estate);
    let matters =
        |judged: &Judged<'_>| judged.finding.verdict == Verdict::Flagged || awaits_notice(facts, judged, Change::Group);
    let names = BTreeSet::from_iter(judge_all(facts).into_iter().filter(matters).map(|judged| judged.finding.id));
    let Fetched::Known(mut groups) = take(&mut estate.groups) else { return };
    for group in groups.iter_mut().filter(|group| names.contains(&group.name) || request.is_capture()) {
        group.abandoning_hooks = estate.note(Some(&group.name), cloud.abandoning_hooks(&group.name).await);
        let wakes = rules(request, group).any(Rule::restarts);
        let running = group.instances.known_mut().into_iter().flatten().filter(|instance| instance.is_running());
        guards::look_up(cloud, running.collect(), |_| wakes, estate).await;
    }
    estate.groups = Fetched::Known(groups);
}
