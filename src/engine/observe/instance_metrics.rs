//! Which instances' series to read, how far back, and in which pass.

use std::collections::BTreeMap;

use super::metrics::{self, Reach, Wanted};
use super::{Brief, Focus, discovery};
use crate::domain::estate::Estate;
use crate::domain::estate::gpu_metrics::{Signal, host_metrics};
use crate::domain::estate::instance::Instance;
use crate::domain::fetched::Fetched;
use crate::domain::judge::instance::peers::Clusters;
use crate::domain::judge::instance::{QUIET_FIRST, selects};
use crate::domain::plan::STALE_AFTER_DUE;
use crate::domain::policy::{Condition, Kind, Rule};
use crate::domain::series::{BUCKET, Stat};
use crate::domain::tags::TimeTag;
use crate::domain::target::Target;
use crate::domain::time::{DAY, Span};
use crate::engine::ports::{Observe, Query};

/// Past this many, a listing of the scope takes fewer calls than asking for each.
pub const MOST_ASKED_BY_ID: usize = 20;

/// The longest window that each instance's metrics must cover, by its id.
type Needs = BTreeMap<String, Span>;

/// The instances that a rule selects and `wanted` accepts, and their peers.
pub fn needs(brief: Brief<'_>, instances: &[Instance], wanted: impl Fn(&Instance, &Rule) -> bool) -> Needs {
    let clusters = Clusters::of(instances);
    let mut needs = Needs::new();
    for rule in brief.rules(Kind::Instance) {
        // Sizing reads its own long history, and a timer needs only what a stop would lose.
        let length = if rule.when == Condition::Idle { rule.window } else { QUIET_FIRST };
        let is_due = |instance: &Instance| {
            rule.when != Condition::Overdue
                || matches!(instance.tags.stop_at(), Some(TimeTag::At(at)) if at <= brief.now)
        };
        let is_selected = |instance| selects(rule, instance) || (brief.is_capture() && instance.is_accelerated());
        let chosen: Vec<&Instance> = instances
            .iter()
            .filter(|instance| is_selected(instance) && is_due(instance) && wanted(instance, rule))
            .collect();
        for instance in clusters.members_with(chosen.iter().copied()).chain(chosen.iter().copied()) {
            let window = needs.entry(instance.id.clone()).or_insert(length);
            *window = length.max(*window).max(back_to_warning(brief, instance, rule));
        }
    }
    needs
}

/// After a gap in the sweeps, a warning can be older than the window, and any work since it must still be seen.
fn back_to_warning(brief: Brief<'_>, instance: &Instance, rule: &Rule) -> Span {
    let warning = brief.ledger.warning(&Target::new(Kind::Instance, &instance.id), &rule.name);
    let standing = warning.filter(|warning| warning.due_at.is_some_and(|due| brief.now - due <= STALE_AFTER_DUE));
    let age = standing.map(|warning| brief.now - warning.delivered_at);
    // In whole days, so that many instances still share a call.
    let age = age.filter(|age| rule.when == Condition::Idle && *age > rule.window);
    age.map_or(Span::ZERO, |age| Span::days((age.as_seconds() / DAY.as_seconds() + 1).min(62)))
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
}

pub async fn read_metrics(
    cloud: &dyn Observe,
    brief: Brief<'_>,
    instances: &mut [Instance],
    needs: &Needs,
    pass: Pass,
    estate: &mut Estate,
) {
    if needs.is_empty() {
        return;
    }
    discover(cloud, brief, instances, needs, pass, estate).await;
    let mut wanted = Vec::new();
    for instance in instances {
        let (Some(window), Fetched::Known(metrics)) = (needs.get(&instance.id), &mut instance.metrics) else {
            continue;
        };
        let (owner, reach) = (instance.id.as_str(), Reach::new(*window, BUCKET, brief.now));
        if pass == Pass::Detail {
            metrics.extend(host_metrics(owner));
        }
        for metric in metrics {
            if pass == Pass::Detail && metric.signal == Signal::Utilization && metric.device.is_some() {
                wanted.push(Wanted {
                    owner,
                    query: Query { metric: metric.id.clone(), stat: Stat::SampleCount },
                    reach,
                    into: &mut metric.samples,
                });
            } else if pass.reads(metric.signal) && !metric.signal.only_informs_sizing() {
                wanted.push(Wanted {
                    owner,
                    query: Query { metric: metric.id.clone(), stat: metric.signal.stat() },
                    reach,
                    into: &mut metric.values,
                });
            }
        }
    }
    let faults = metrics::read(cloud, wanted, brief.now).await;
    metrics::note(estate, faults);
}

async fn discover(
    cloud: &dyn Observe,
    brief: Brief<'_>,
    instances: &mut [Instance],
    needs: &Needs,
    pass: Pass,
    estate: &mut Estate,
) {
    let sizes = brief.rules(Kind::Instance).any(|rule| rule.when == Condition::Oversized);
    let found = match brief.focus {
        // Asking by instance finds every signal at once, so the second pass has nothing to add.
        Focus::Resources { earlier: Some(earlier), .. } if needs.len() <= MOST_ASKED_BY_ID => match pass {
            Pass::Utilization => {
                discovery::by_instance(cloud, instances, &needs.keys().cloned().collect(), earlier).await
            }
            Pass::Detail => return,
        },
        _ => {
            discovery::by_name(cloud, instances, |known| {
                pass.reads(known.signal) && (sizes || !known.signal.only_informs_sizing())
            })
            .await
        }
    };
    let mut found = estate.note(None, found);
    for instance in instances.iter_mut().filter(|instance| needs.contains_key(&instance.id)) {
        match (&mut found, &mut instance.metrics) {
            (Fetched::Known(found), Fetched::Known(metrics)) => {
                metrics.extend(found.remove(&instance.id).unwrap_or_default())
            }
            (Fetched::Known(found), Fetched::NotFetched) => {
                instance.metrics = Fetched::Known(found.remove(&instance.id).unwrap_or_default())
            }
            (Fetched::Failed(why), metrics) => *metrics = Fetched::Failed(why.clone()),
            _ => {}
        }
    }
}
