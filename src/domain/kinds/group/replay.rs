//! A group in a backtest, and its chart. It is replayed with the members that it has today.

use super::data::{Group, Lifecycle, Member, TrafficMetric, TrafficSource};
use super::{selects, shape, traffic};
use crate::domain::chart::{Chart, Charted};
use crate::domain::fetched::Fetched;
use crate::domain::kind::Kind;
use crate::domain::kinds::estate::Estate;
use crate::domain::kinds::instance::chart;
use crate::domain::kinds::instance::replay::as_of;
use crate::domain::kinds::replay::{AsOfView, Indexer, Outline, Recorded, Replay};
use crate::domain::policy::Rule;
use crate::domain::prices::Tariff;
use crate::domain::scope::Scope;
use crate::domain::series::BUCKET;
use crate::domain::target::Target;
use crate::domain::time::{Span, Time};

pub const REPLAY: Replay = Replay {
    resources: |estate| estate.groups().iter().map(|group| group as &dyn Recorded).collect(),
    clear: |estate| estate.groups = Fetched::Known(Vec::new()),
    period: |_| BUCKET,
    windows: [Span::days(1), Span::days(2), Span::days(3)],
    graces: [Span::hours(12), Span::hours(24)],
    tunes_floor: true,
};

impl Recorded for Group {
    fn outline(&self) -> Outline<'_> {
        let members = || self.running().map(Recorded::outline);
        Outline {
            target: Target::new(Kind::Group, &self.name),
            name: Some(self.name.clone()),
            resource_type: shape(self),
            tags: Some(&self.tags),
            clusters: members().flat_map(|member| member.clusters).collect(),
            is_accelerated: true,
            judged_series: members().flat_map(|member| member.judged_series).collect(),
            all_series: members().flat_map(|member| member.all_series).collect(),
            latest_start: self.since(),
            is_up: self.since().is_some(),
        }
    }

    fn is_selected_by(&self, rule: &Rule, scope: &Scope) -> bool {
        selects(rule, scope, self)
    }

    fn monthly_usd(&self, tariff: Tariff<'_>) -> Option<f64> {
        self.running().map(|member| member.monthly_usd(tariff)).sum()
    }

    fn index(&self, rule: &Rule, indexer: &mut Indexer) {
        self.running().for_each(|member| member.index(rule, indexer));
        traffic::index(self, indexer);
    }

    fn add_to(&self, estate: &mut Estate, view: AsOfView) {
        let Fetched::Known(groups) = &mut estate.groups else { return };
        let read = |metric: &TrafficMetric| TrafficMetric {
            id: metric.id.clone(),
            signal: metric.signal,
            values: view.of(&metric.values, metric.signal.stat()),
        };
        let source = |TrafficSource { id, metrics }: &TrafficSource| TrafficSource {
            id: id.clone(),
            metrics: metrics
                .known()
                .map_or_else(|| metrics.clone(), |all| Fetched::Known(all.iter().map(read).collect())),
        };
        let running = self.members.iter().filter(|member| self.running().any(|instance| instance.id == member.id));
        let members = Vec::from_iter(running.map(|it| Member { lifecycle: Lifecycle::InService, ..it.clone() }));
        groups.push(Self {
            name: self.name.clone(),
            tags: self.tags.clone(),
            desired: u32::try_from(members.len()).unwrap_or(u32::MAX),
            members,
            suspended: self.suspended.clone(),
            operator: self.operator.clone(),
            traffic_sources: self.traffic_sources.iter().map(source).collect(),
            instances: Fetched::Known(self.running().map(|member| as_of(member, view)).collect()),
            abandoning_hooks: self.abandoning_hooks.clone(),
            ..*self
        });
    }
}

impl Charted for Group {
    fn chart(&self, rule: &Rule, now: Time) -> Option<Chart> {
        chart::of_each("member", self.running(), rule, now)
    }
}
