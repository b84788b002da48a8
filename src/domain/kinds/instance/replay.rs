//! An instance in a backtest.

use super::data::{Instance, Metric, State};
use super::missing::MissingMetrics;
use super::signals::Signal;
use super::{accelerators, busy, guards, idle, selects};
use crate::domain::fetched::Fetched;
use crate::domain::kind::Kind;
use crate::domain::kinds::estate::Estate;
use crate::domain::kinds::replay::{AsOfView, Indexer, Outline, Recorded, Replay};
use crate::domain::policy::Rule;
use crate::domain::prices::Tariff;
use crate::domain::scope::Scope;
use crate::domain::series::{BUCKET, Stat};
use crate::domain::target::Target;
use crate::domain::time::Span;

pub const REPLAY: Replay = Replay {
    resources: |estate| estate.instances().iter().map(|instance| instance as &dyn Recorded).collect(),
    clear: |estate| estate.instances = Fetched::Known(Vec::new()),
    period: |_| BUCKET,
    windows: [Span::hours(3), Span::hours(6), Span::hours(12)],
    graces: [Span::hours(1), Span::hours(2)],
    tunes_floor: true,
};

impl Recorded for Instance {
    fn outline(&self) -> Outline<'_> {
        let series = |wanted: fn(Signal) -> bool| {
            let metrics = self.metrics.known().into_iter().flatten().filter(|metric| wanted(metric.signal));
            metrics.filter_map(|metric| metric.values.known()).collect()
        };
        Outline {
            target: Target::new(Kind::Instance, &self.id),
            name: self.tags.name(),
            resource_type: Some(self.instance_type.clone()),
            tags: Some(&self.tags),
            clusters: self.clusters().collect(),
            is_accelerated: self.is_accelerated(),
            judged_series: series(|signal| signal == Signal::Utilization),
            all_series: series(Signal::shows_idleness),
            latest_start: Some(self.launched_at),
            is_up: self.is_billed(),
        }
    }

    fn is_selected_by(&self, rule: &Rule, scope: &Scope) -> bool {
        selects(rule, scope, self)
    }

    fn monthly_usd(&self, tariff: Tariff<'_>) -> Option<f64> {
        tariff.instance(self).map(|price| price.monthly_usd)
    }

    fn index(&self, rule: &Rule, indexer: &mut Indexer) {
        index_machine(self, rule, indexer);
        guards::index_local_disk(self, indexer);
    }

    fn add_to(&self, estate: &mut Estate, view: AsOfView) {
        if let Fetched::Known(instances) = &mut estate.instances {
            instances.push(as_of(self, view));
        }
    }
}

/// What every machine is judged by: its accelerators and its host.
pub fn index_machine(machine: &Instance, rule: &Rule, indexer: &mut Indexer) {
    idle::index(machine, rule.floor, indexer);
    accelerators::index(machine, indexer);
    busy::index(machine, &rule.host, indexer);
}

pub fn as_of(full: &Instance, view: AsOfView) -> Instance {
    let read = |metric: &Metric| Metric {
        id: metric.id.clone(),
        source: metric.source,
        signal: metric.signal,
        device: metric.device.clone(),
        needs_power: metric.needs_power,
        values: view.of(&metric.values, metric.signal.stat()),
        samples: view.of(&metric.samples, Stat::SampleCount),
        lows: view.of(&metric.lows, Stat::Minimum),
        long_peaks: Fetched::NotFetched,
        long_means: Fetched::NotFetched,
    };
    let metrics = match &full.metrics {
        Fetched::Known(all) => {
            Fetched::Known(all.iter().filter(|metric| metric.signal.shows_idleness()).map(read).collect())
        }
        unread => unread.clone(),
    };
    Instance {
        id: full.id.clone(),
        instance_type: full.instance_type.clone(),
        state: State::Running,
        launched_at: view.since,
        tags: full.tags.clone(),
        setup: full.setup.clone(),
        spec: full.spec.clone(),
        stop_protection: full.stop_protection.clone(),
        spot_can_stop: full.spot_can_stop.clone(),
        fleet_replaces_it: full.fleet_replaces_it.clone(),
        nameless_termination_at: None,
        unusable_keys: full.unusable_keys.clone(),
        metrics,
        missing: MissingMetrics::default(),
        work_starts: full.work_starts.clone(),
        load: full.load,
    }
}
