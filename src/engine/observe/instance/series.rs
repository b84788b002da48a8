//! Which instances' series to read, how far back, and in which pass.

use std::collections::BTreeMap;

use super::gpu_metrics::{Found, GpuMetrics};
use crate::domain::fetched::{Fault, Fetched};
use crate::domain::kind::Kind;
use crate::domain::kinds::estate::Estate;
use crate::domain::kinds::instance::data::{Instance, Metric};
use crate::domain::kinds::instance::peers::Clusters;
use crate::domain::kinds::instance::signals::Signal;
use crate::domain::kinds::instance::{QUIET_FIRST, selects};
use crate::domain::policy::{Condition, Rule};
use crate::domain::series::{BUCKET, Stat};
use crate::domain::tags::{Tags, TimeTag};
use crate::domain::time::Span;
use crate::engine::observe::metrics::{self, Lookback, Wanted};
use crate::engine::observe::ports::Query;
use crate::engine::observe::{Focus, ObserveRequest};

/// Past this many, a listing of the scope takes fewer calls than asking for each.
pub const MOST_ASKED_BY_ID: usize = 20;

/// Past this many, each metric's listing takes several pages, one after another.
const ACCELERATORS_A_PAGE: u32 = 500;

/// The longest window that each instance's metrics must cover, by its id.
type Needs = BTreeMap<String, Span>;

/// The members of the groups that are to be judged, by id.
pub type Members<'a> = BTreeMap<String, Membership<'a>>;

#[derive(Clone)]
pub struct Membership<'a> {
    pub group: &'a str,
    /// The group's, as are the rules.
    pub tags: &'a Tags,
    pub rules: Vec<&'a Rule>,
}

/// The instances that a rule selects, alone or by their group, and that `wanted` accepts; and their peers.
pub fn needs(
    request: ObserveRequest<'_>,
    instances: &[Instance],
    members: &Members<'_>,
    wanted: impl Fn(&Instance, &Rule) -> bool,
) -> Needs {
    let clusters = Clusters::of(instances);
    let mut needs = Needs::new();
    for rule in request.rules(Kind::Instance).chain(request.rules(Kind::Group)) {
        let length = match rule.when {
            Condition::Idle | Condition::OffHours => rule.lookback(),
            // Sizing reads its own long history, and a timer needs only what a stop would lose.
            Condition::Oversized | Condition::Overdue => QUIET_FIRST,
            Condition::Orphaned | Condition::Stale | Condition::Billing => continue,
        };
        let is_due = |instance: &Instance| {
            rule.when != Condition::Overdue
                || matches!(instance.tags.stop_at(), Some(TimeTag::At(at)) if at <= request.now)
        };
        let is_selected = |instance: &Instance| match members.get(&instance.id) {
            Some(member) => member.rules.iter().any(|own| own.name == rule.name),
            None => {
                selects(rule, request.scope, instance)
                    || (rule.resource == Kind::Instance && request.is_capture() && instance.is_accelerated())
            }
        };
        let chosen = Vec::from_iter(instances.iter().filter(|it| is_selected(it) && is_due(it) && wanted(it, rule)));
        for instance in clusters.members_with(chosen.iter().copied()).chain(chosen.iter().copied()) {
            let warned = members.get(&instance.id).map_or(instance.id.as_str(), |member| member.group);
            let window = needs.entry(instance.id.clone()).or_insert(length);
            *window = length.max(*window).max(request.back_to_warning(warned, rule));
        }
    }
    needs
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Pass {
    Utilization,
    Detail,
}

impl Pass {
    fn reads(self, signal: Signal) -> bool {
        (signal == Signal::Utilization) == (self == Self::Utilization)
    }

    fn lists(self, signal: Signal, request: ObserveRequest<'_>) -> bool {
        let sizes = || request.rules(Kind::Instance).any(|rule| rule.when == Condition::Oversized);
        self.reads(signal) && (!signal.only_informs_sizing() || sizes())
    }
}

/// Which of the second pass's series are listed during the first.
#[derive(Clone, Copy, Default)]
pub enum Ahead {
    #[default]
    Nothing,
    /// The load needs these, even of the busy.
    Power,
    /// A large fleet is almost sure to have a quiet instance, and its listings are slow.
    All,
}

/// Series that a pass need not list again.
#[derive(Default)]
pub struct ListedAhead {
    ahead: Ahead,
    pub found: Found,
}

impl Ahead {
    pub fn of<'a>(instances: impl Iterator<Item = &'a Instance>) -> Self {
        let accelerators: u32 = instances.filter_map(|it| it.spec.known()).map(|spec| spec.accelerators).sum();
        if accelerators > ACCELERATORS_A_PAGE { Self::All } else { Self::Power }
    }

    pub async fn list(self, gpu_metrics: &dyn GpuMetrics, request: ObserveRequest<'_>) -> Result<ListedAhead, Fault> {
        let found = gpu_metrics.find(&|signal| self.covers(signal) && Pass::Detail.lists(signal, request)).await?;
        Ok(ListedAhead { ahead: self, found })
    }

    fn covers(self, signal: Signal) -> bool {
        match self {
            Self::Nothing => false,
            Self::Power => signal == Signal::PowerWatts,
            Self::All => true,
        }
    }
}

pub async fn read_metrics(
    gpu_metrics: &dyn GpuMetrics,
    request: ObserveRequest<'_>,
    instances: &mut [Instance],
    needs: &Needs,
    pass: Pass,
    listed: ListedAhead,
    estate: &mut Estate,
) {
    if needs.is_empty() {
        return;
    }
    discover(gpu_metrics, request, instances, needs, pass, listed, estate).await;
    let mut wanted = Vec::new();
    for instance in instances {
        let (Some(window), Fetched::Known(metrics)) = (needs.get(&instance.id), &mut instance.metrics) else {
            continue;
        };
        let (owner, lookback) = (instance.id.as_str(), Lookback::new(*window, BUCKET, request.now));
        if pass == Pass::Detail {
            metrics.extend(gpu_metrics.of_host(owner, &instance.spec));
        }
        let is_read_now = |wanted: &(Signal, Wanted<'_>)| match wanted.1.query.stat {
            Stat::SampleCount => pass == Pass::Detail,
            _ => pass.reads(wanted.0),
        };
        wanted.extend(idle_series(owner, metrics, lookback).filter(is_read_now).map(|(_, wanted)| wanted));
    }
    metrics::note(estate, gpu_metrics.read(wanted, request.now).await);
}

/// Every series that the idle condition and its guards read, with its signal.
pub fn idle_series<'a>(
    owner: &'a str,
    metrics: &'a mut [Metric],
    lookback: Lookback,
) -> impl Iterator<Item = (Signal, Wanted<'a>)> {
    metrics.iter_mut().filter(|metric| metric.signal.shows_idleness()).flat_map(move |metric| {
        let Metric { id, signal, device, values, samples, lows, .. } = metric;
        let second = match signal {
            _ if device.is_none() => None,
            Signal::Utilization => Some((Stat::SampleCount, samples)),
            Signal::MemoryUsedMib => Some((Stat::Minimum, lows)),
            _ => None,
        };
        let all = [(signal.stat(), values)].into_iter().chain(second);
        all.map(move |(stat, into)| {
            (*signal, Wanted { owner, query: Query { metric: id.clone(), stat }, lookback, into })
        })
    })
}

async fn discover(
    gpu_metrics: &dyn GpuMetrics,
    request: ObserveRequest<'_>,
    instances: &mut [Instance],
    needs: &Needs,
    pass: Pass,
    ListedAhead { ahead, mut found }: ListedAhead,
    estate: &mut Estate,
) {
    let found = match request.focus {
        // Asking by instance finds every signal at once, so the second pass has nothing to add.
        Focus::Resources { earlier: Some(earlier), .. } if needs.len() <= MOST_ASKED_BY_ID => match pass {
            Pass::Utilization => {
                let known = earlier.instances_and_members().filter(|instance| needs.contains_key(&instance.id));
                let known: Vec<&Metric> = known.filter_map(|instance| instance.metrics.known()).flatten().collect();
                gpu_metrics.find_again(&Vec::from_iter(needs.keys().map(String::as_str)), &known).await
            }
            Pass::Detail => return,
        },
        _ => gpu_metrics.find(&|signal| pass.lists(signal, request) && !ahead.covers(signal)).await.map(|rest| {
            found.absorb(rest);
            found
        }),
    };
    add_found(found, instances.iter_mut().filter(|instance| needs.contains_key(&instance.id)), estate);
}

/// Gives each instance its series, or the reason that it may lack some.
pub fn add_found<'a>(
    found: Result<Found, Fault>,
    instances: impl Iterator<Item = &'a mut Instance>,
    estate: &mut Estate,
) {
    let mut found = match found {
        Ok(found) => found,
        Err(fault) => {
            instances.for_each(|instance| instance.metrics = Fetched::Failed(fault.message.clone()));
            return estate.note_fault(None, &fault);
        }
    };
    for outage in &found.outages {
        // Each pass hears of it.
        if !estate.problems.iter().any(|problem| problem.message == outage.message) {
            estate.note_fault(None, outage);
        }
    }
    for instance in instances {
        let own = found.series.remove(&instance.id).unwrap_or_default();
        match &mut instance.metrics {
            Fetched::Known(metrics) => metrics.extend(own),
            Fetched::NotFetched => instance.metrics = Fetched::Known(own),
            Fetched::Failed(_) => {}
        }
        instance.missing.outage = found.outages.first().map(ToString::to_string);
        instance.missing.namesake = found.namesakes.remove(&instance.id);
    }
}
