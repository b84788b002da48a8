//! One source that speaks PromQL, as the metrics of a scope's instances.

use std::collections::BTreeMap;
use std::rc::Rc;

use tokio::sync::OnceCell;

use super::api::Api;
use super::exporters::EXPORTERS;
use super::inventory::{Device, Inventory, Place, Search};
use super::readings::{Question, Reader, Target};
use crate::domain::fetched::{Fault, Fetched};
use crate::domain::kinds::instance::data::{CORE, Metric};
use crate::domain::kinds::instance::signals::Signal;
use crate::domain::series::{MetricId, Series, Window};
use crate::domain::time::Time;
use crate::engine::observe::instance::gpu_metrics::Found;
use crate::engine::observe::instance::hosts::Hosts;
use crate::engine::observe::metrics::{Faults, Wanted, fill};

/// The dimensions under which a metric's id says which device it is of.
const DEVICE: &str = "gpu";
pub const KEY: &str = "key";

pub struct PrometheusGpus<'a> {
    api: Api<'a>,
    hosts: Rc<Hosts>,
    /// Where devices are looked for.
    window: Window,
    inventory: OnceCell<Result<Inventory, Fault>>,
}

impl<'a> PrometheusGpus<'a> {
    pub fn new(api: Api<'a>, hosts: Rc<Hosts>, window: Window) -> Self {
        Self { api, hosts, window, inventory: OnceCell::new() }
    }

    pub fn owns(&self, id: &MetricId) -> bool {
        id.namespace == self.api.name
    }

    pub async fn find(&self, wanted: &dyn Fn(Signal) -> bool) -> Found {
        if !EXPORTERS.iter().flat_map(|exporter| exporter.signals()).any(|(signal, _)| wanted(signal)) {
            return Found::default();
        }
        self.found(self.inventory(None).await, wanted)
    }

    /// Only the cards that were `known` are looked for, since an action must not wait for a list of all the others.
    pub async fn find_again(&self, known: &[&Metric]) -> Found {
        let mut only: BTreeMap<usize, Vec<&str>> = BTreeMap::new();
        for metric in known.iter().filter(|metric| self.owns(&metric.id) && metric.signal == Signal::Utilization) {
            let keys = metric.id.dimensions.iter().filter(|(name, _)| name == KEY).map(|(_, key)| key.as_str());
            only.entry(identify(&metric.id).map_or(0, |(exporter, _)| exporter)).or_default().extend(keys);
        }
        self.found(self.inventory(Some(&only)).await, &|_| true)
    }

    pub async fn read(&self, mut all: Vec<Wanted<'_>>, now: Time) -> Faults {
        if all.is_empty() {
            return Faults::new();
        }
        let inventory = match self.inventory(None).await {
            Ok(inventory) => inventory,
            Err(fault) => return fill(all.iter_mut(), Err(fault.clone())),
        };
        let mut by_question: BTreeMap<Question, Vec<Target<'_>>> = BTreeMap::new();
        for mut wanted in all {
            let (id, stat, lookback) = (&wanted.query.metric, wanted.query.stat, wanted.lookback);
            let listed = identify(id).and_then(|(exporter, signal)| {
                let (device, core) = (id.dimension(DEVICE)?.to_owned(), id.dimension(CORE).map(str::to_owned));
                let place = Place { owner: wanted.owner.to_owned(), exporter, device, core };
                Some((Question { exporter, signal, stat, lookback }, inventory.devices.get_key_value(&place)?))
            });
            // Its place says all that the id did, and thousands of these wait their turn.
            wanted.query.metric = MetricId::default();
            match listed {
                Some((question, (place, device))) => {
                    by_question.entry(question).or_default().push(Target { place, device, wanted })
                }
                None => *wanted.into = Fetched::Known(Series::empty(lookback.start, lookback.period)),
            }
        }
        Reader { api: &self.api, inventory, hosts: &self.hosts, now }.read(by_question).await
    }

    async fn inventory(&self, only: Option<&BTreeMap<usize, Vec<&str>>>) -> Result<&Inventory, &Fault> {
        let search = Search { api: &self.api, hosts: &self.hosts, window: self.window, only };
        self.inventory.get_or_init(|| search.run()).await.as_ref()
    }

    fn found(&self, inventory: Result<&Inventory, &Fault>, wanted: &dyn Fn(Signal) -> bool) -> Found {
        let inventory = match inventory {
            Ok(inventory) => inventory,
            Err(fault) => return Found { outages: vec![fault.clone()], ..Found::default() },
        };
        let mut found = Found { namesakes: inventory.namesakes.clone(), ..Found::default() };
        for (place, device) in &inventory.devices {
            let signals = EXPORTERS[place.exporter].signals().filter(|(signal, _)| wanted(*signal));
            let metrics = signals.map(|(signal, name)| self.metric(place, device, signal, name));
            found.series.entry(place.owner.clone()).or_default().extend(metrics);
        }
        found
    }

    fn metric(&self, place: &Place, device: &Device, signal: Signal, name: &str) -> Metric {
        let mut dimensions = vec![(DEVICE, place.device.as_str())];
        dimensions.extend(place.core.as_deref().map(|core| (CORE, core)));
        if signal == Signal::Utilization {
            dimensions.extend((!device.is_only_named).then_some(("InstanceId", place.owner.as_str())));
            dimensions.extend(device.keys.iter().map(|key| (KEY, key.as_str())));
        }
        let (id, source) = (MetricId::new(&self.api.name, name, &dimensions), EXPORTERS[place.exporter].source);
        let needs_power = device.needs_power && signal == Signal::Utilization;
        Metric { needs_power, ..Metric::new(id, source, signal, Some(place.device.clone())) }
    }
}

/// The position of its exporter, and its signal.
pub fn identify(id: &MetricId) -> Option<(usize, Signal)> {
    EXPORTERS.iter().enumerate().find_map(|(position, exporter)| {
        exporter.signals().find(|(_, name)| *name == id.name).map(|(signal, _)| (position, signal))
    })
}
