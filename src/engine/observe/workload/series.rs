//! Reads pods' metrics in two passes, so that a busy GPU costs only its one series of peaks.

use std::collections::BTreeMap;

use super::ports::PodMetrics;
use crate::domain::fetched::{Fault, Fetched};
use crate::domain::kinds::instance::data::{Instance, Metric};
use crate::domain::kinds::instance::is_quiet;
use crate::domain::kinds::instance::signals::Signal;
use crate::domain::kinds::workload::data::{Cluster, Pod, PodState, Workload};
use crate::domain::kinds::workload::devices::Devices;
use crate::domain::series::{BUCKET, Stat, Window};
use crate::domain::time::{Span, Time};
use crate::engine::observe::instance::series::idle_series;
use crate::engine::observe::metrics::{Faults, Lookback};

/// What to read of one workload.
pub struct Need {
    pub lookback: Lookback,
    /// The floor and the window of each rule that judges it. `None` to read everything, however busy it is.
    pub tests: Option<Vec<(f64, Span)>>,
}

/// `needs` are by id.
pub async fn read(
    source: Option<&dyn PodMetrics>,
    cluster: &mut Cluster,
    needs: &BTreeMap<String, Need>,
    now: Time,
) -> Faults {
    let found = match source.filter(|_| !needs.is_empty()) {
        Some(source) => source.devices(cluster, now).await,
        None => Ok(Vec::new()),
    };
    let Cluster { workloads, nodes, name, .. } = cluster;
    let all = workloads.known_mut().into_iter().flatten();
    let mut chosen = Vec::from_iter(all.filter_map(|workload| Some((needs.get(&workload.id)?, workload))));
    let devices = Devices::new(found.as_deref().unwrap_or_default(), nodes);
    for (_, Workload { address, pods, .. }) in &mut chosen {
        for pod in pods.iter_mut().filter(|pod| pod.state == PodState::Running) {
            pod.machine.metrics = found.as_ref().map(|_| Vec::new()).map_err(Fault::clone).into();
            if pod.has_gpus() && found.is_ok() {
                devices.assign(&address.namespace, pod);
            }
        }
    }
    let source = match (source, found) {
        (Some(source), Ok(_)) => source,
        (_, found) => return Vec::from_iter(found.err().map(|fault| (name.clone(), fault))),
    };

    let mut faults = read_pass(source, &mut chosen, true, now).await;
    for (need, Workload { id, address, pods, .. }) in &mut chosen {
        let is_open = |pod: &Pod| {
            need.tests
                .as_ref()
                .is_none_or(|tests| tests.iter().any(|(floor, window)| is_quiet(&pod.machine, *floor, *window, now)))
        };
        let are_all_open = pods.iter().filter(|pod| pod.has_gpus() && pod.state == PodState::Running).all(is_open);
        for pod in pods.iter_mut().filter(|pod| pod.state == PodState::Running) {
            let is_settled = pod.has_gpus() && !is_open(pod);
            let of_host = if are_all_open { source.of_host(&address.namespace, pod).await } else { Ok(Vec::new()) };
            match (of_host, pod.machine.metrics.known_mut()) {
                (Ok(_), Some(metrics)) if is_settled => {
                    metrics.retain(|metric| metric.values.is_fetched());
                    // So that the second pass has nothing left to read of them.
                    metrics.iter_mut().for_each(|metric| metric.samples = Fetched::Failed("it is in use".to_owned()));
                }
                (Ok(of_host), Some(metrics)) => metrics.extend(of_host),
                (Err(fault), _) => faults.push((id.clone(), fault)),
                (_, None) => {}
            }
        }
    }
    faults.extend(read_pass(source, &mut chosen, false, now).await);
    faults
}

async fn read_pass(
    source: &dyn PodMetrics,
    chosen: &mut [(&Need, &mut Workload)],
    is_first: bool,
    now: Time,
) -> Faults {
    let wanted = chosen.iter_mut().flat_map(|(need, workload)| {
        let (Workload { id, pods, .. }, lookback) = (&mut **workload, need.lookback);
        let (id, all) = (id.as_str(), pods.iter_mut().filter_map(|pod| pod.machine.metrics.known_mut()));
        all.flat_map(move |metrics| idle_series(id, metrics, lookback))
    });
    let wanted = wanted.filter(|(signal, wanted)| {
        wanted.into.is_not_fetched()
            && (!is_first || (*signal, wanted.query.stat) == (Signal::Utilization, Stat::Maximum))
    });
    let faults = source.read(wanted.map(|(_, wanted)| wanted).collect(), now).await;
    chosen
        .iter_mut()
        .flat_map(|(_, workload)| &mut workload.pods)
        .for_each(|pod| forget_before_start(&mut pod.machine));
    faults
}

/// Before a pod started, its GPU and its name may have been another pod's.
fn forget_before_start(machine: &mut Instance) {
    let end = machine.launched_at.floor(BUCKET);
    for Metric { values, samples, lows, .. } in machine.metrics.known_mut().into_iter().flatten() {
        for series in
            [values, samples, lows].into_iter().filter_map(Fetched::known_mut).filter(|series| series.start < end)
        {
            series.erase(Window { start: series.start, end });
        }
    }
}
