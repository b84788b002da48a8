//! Builds an estate in stages, fetching only what the policy can use.

pub mod checkpoint;
mod endpoint;
pub mod group;
pub mod instance;
pub mod metrics;
pub mod notebook;
mod other;
pub mod ports;
mod prices;
pub mod training;
mod volume;
pub mod workload;
pub mod zones;

use std::collections::BTreeSet;

use async_trait::async_trait;
use strum::VariantArray;

pub use self::metrics::Lookback;
use self::ports::Metrics;
pub use self::volume::snapshot_deletions;
use self::zones::Zones;
use super::ports::Cloud;
use super::price_book::Quotes;
use super::{ScopeSet, each};
use crate::domain::fetched::{Fault, Fetched};
use crate::domain::finding::Verdict;
use crate::domain::kind::{Kind, with_kinds};
use crate::domain::kinds::estate::Estate;
use crate::domain::kinds::judge::{Facts, Judged, zone_owner};
use crate::domain::kinds::operation::Operation;
use crate::domain::kinds::{Call, OperationSpec, Seen, definition};
use crate::domain::ledger::Ledger;
use crate::domain::plan::STALE_AFTER_DUE;
use crate::domain::policy::{Condition, Policy, Rule, RuleFilter};
use crate::domain::progress::PREPARE;
use crate::domain::scope::Scope;
use crate::domain::tags::Tags;
use crate::domain::target::Target;
use crate::domain::time::{DAY, Span, Time};

/// EC2 refills its bucket at 20 Describe calls a second; more at once would only be throttled.
const LOOK_UPS_AT_ONCE: usize = 10;

/// What to observe, and how much of it.
#[derive(Clone, Copy)]
pub struct ObserveRequest<'a> {
    pub scope: &'a Scope,
    /// For the look-ups that reach into other accounts.
    pub cloud: &'a dyn Cloud,
    pub scope_set: &'a ScopeSet,
    pub prices: &'a dyn Quotes,
    pub zones: &'a dyn Zones,
    pub policy: &'a Policy,
    pub only: &'a RuleFilter,
    pub ledger: &'a Ledger,
    pub now: Time,
    pub focus: Focus<'a>,
}

#[derive(Clone, Copy)]
pub enum Focus<'a> {
    /// The whole scope. Per-resource look-ups are made for the flagged, starting with `first`.
    Sweep { first: &'a BTreeSet<String> },
    /// The whole scope with every look-up, so that another policy can judge the result.
    Capture,
    /// These resources and their peers, with every look-up. `earlier` saves finding their series again.
    Resources { targets: &'a [Target], earlier: Option<&'a Estate> },
}

/// How one kind is read.
#[async_trait(?Send)]
pub trait Observer {
    /// Fills in its part of `estate`, fetching only what the policy can use.
    async fn observe(&self, cloud: &dyn Observe, request: ObserveRequest<'_>, estate: &mut Estate);
    /// Adds enough history for a backtest to an estate that was observed for a capture.
    async fn read_history(
        &self,
        cloud: &dyn Observe,
        request: ObserveRequest<'_>,
        lookback: Lookback,
        estate: &mut Estate,
    );
    async fn exists(&self, cloud: &dyn Observe, scope: &Scope, id: &str) -> Result<bool, Fault>;
    /// For a button in Slack. `None` if it is gone, or its kind has no buttons.
    async fn tags(&self, cloud: &dyn Observe, id: &str) -> Result<Option<Tagged>, Fault>;
    /// What an operation needs to see to choose its next step.
    async fn see(&self, cloud: &dyn Observe, operation: &Operation, seen: &mut Seen) -> Result<(), Fault>;
    /// Brings an undo up to date with what the owner has changed since the action, which may have failed.
    async fn update_reversal(
        &self,
        _cloud: &dyn Observe,
        _id: &str,
        _spec: &mut OperationSpec,
        _has_failed: bool,
    ) -> Result<(), Fault> {
        Ok(())
    }
    /// Puts the bare state of these resources in `estate`, if their owners can end a saving without `undo`.
    async fn look_again(&self, cloud: &dyn Observe, ids: Vec<String>, estate: &mut Estate) -> Result<(), Fault>;
}

pub struct Tagged {
    pub tags: Tags,
    pub is_running: bool,
    /// `Some` if it is stopped, or stopping, and can be started.
    pub stopped: Option<Stopped>,
}

pub struct Stopped {
    pub is_still_stopping: bool,
    /// The latest time at which someone started or stopped it.
    pub changed_at: Option<Time>,
    pub start: Call,
}

macro_rules! join_observers {
    ($($kind:ident($module:ident): $operations:tt;)+) => {
        /// Read-only access to one scope. Every listing is complete, or an error.
        pub trait Observe: Metrics $(+ $module::Port)+ {}

        impl<T: Metrics $(+ $module::Port)+> Observe for T {}

        pub fn observer(kind: Kind) -> &'static dyn Observer {
            match kind { $(Kind::$kind => &$module::KindObserver,)+ }
        }
    };
}

with_kinds!(join_observers);

pub async fn see(cloud: &dyn Observe, operation: &Operation) -> Result<Seen, Fault> {
    let mut seen = Seen::default();
    observer(operation.progress.target.kind).see(cloud, operation, &mut seen).await.map(|()| seen)
}

pub async fn observe(cloud: &dyn Observe, request: ObserveRequest<'_>) -> Estate {
    let observe_kind = async |kind| {
        let mut part = Estate::new(request.scope.clone(), request.now);
        observer(kind).observe(cloud, request, &mut part).await;
        // A kind whose verdicts depend on the hour has read them already.
        let has_zones = definition(kind).condition(Condition::OffHours).is_some();
        if !has_zones && request.rules(kind).any(Rule::counts_working_time) {
            let judged = (definition(kind).judge)(request.facts(&part));
            let tags = judged.iter().filter(|it| it.hours.is_some()).filter_map(|it| it.subject.tags.ok());
            let emails = tags.filter_map(|tags| zone_owner(request.policy, tags)).collect();
            drop(judged);
            zones::read(request, emails, &mut part).await;
        }
        part
    };
    let is_only_for_clusters =
        request.scope.is_cluster() || request.scope_set.only_for_clusters.contains(request.scope);
    let mut estate = Estate { is_only_for_clusters, ..Estate::new(request.scope.clone(), request.now) };
    let kinds =
        Vec::from_iter(Kind::VARIANTS.iter().copied().filter(|kind| request.wants(*kind) && estate.could_hold(*kind)));
    each(kinds, Kind::VARIANTS.len(), observe_kind).await.into_iter().for_each(|part| estate.absorb(part));
    estate
}

fn flagged_ids(judged: Vec<Judged<'_>>) -> BTreeSet<String> {
    let findings = judged.into_iter().map(|judged| judged.finding);
    findings.filter(|finding| finding.verdict == Verdict::Flagged).map(|finding| finding.id).collect()
}

impl<'a> ObserveRequest<'a> {
    pub fn facts<'b>(self, estate: &'b Estate) -> Facts<'b>
    where
        'a: 'b,
    {
        Facts { estate, policy: self.policy, only: self.only, ledger: self.ledger.view(), now: self.now }
    }

    fn rules(self, kind: Kind) -> impl Iterator<Item = &'a Rule> + Clone {
        self.only.rules(self.policy).filter(move |rule| rule.resource == kind)
    }

    fn wants(self, kind: Kind) -> bool {
        self.rules(kind).next().is_some() && self.ids(kind).is_none_or(|ids| !ids.is_empty())
    }

    /// The ids of this kind that the focus is on. `None` means all.
    fn ids(self, kind: Kind) -> Option<Vec<String>> {
        let Focus::Resources { targets, .. } = self.focus else { return None };
        Some(targets.iter().filter(|target| target.kind == kind).map(|target| target.id.clone()).collect())
    }

    /// Turns a kind's listing into a field, and records why if it failed.
    fn listed<T>(self, listing: Result<T, Fault>, estate: &mut Estate) -> Fetched<T> {
        match &listing {
            Err(fault) if self.scope_set.excuses(&self.scope.region, fault) => estate.is_denied = true,
            Err(fault) => estate.note_fault(None, fault),
            Ok(_) => {}
        }
        listing.into()
    }

    /// After a gap in the sweeps, a warning can be older than the window, and any work since it must still be seen.
    /// So can the start of a save.
    fn back_to_warning(self, id: &str, rule: &Rule) -> Span {
        let (ledger, target) = (self.ledger.view(), Target::new(rule.resource, id));
        let warning = ledger.warning(&target, &rule.name);
        let standing = warning.filter(|warning| warning.due_at.is_some_and(|due| self.now - due <= STALE_AFTER_DUE));
        let age = standing.map(|warning| self.now - warning.delivered_at);
        // In whole days, so that many resources still share a call.
        let age = age.filter(|age| matches!(rule.when, Condition::Idle | Condition::Orphaned) && *age > rule.window);
        let preparing = ledger.open_operation(&target).filter(|open| open.journal.has(PREPARE));
        let age = age.max(preparing.map(|open| self.now - open.begun_at));
        age.map_or(Span::ZERO, |age| Span::days((age.as_seconds() / DAY.as_seconds() + 1).min(62)))
    }

    fn is_capture(self) -> bool {
        matches!(self.focus, Focus::Capture)
    }

    fn is_thorough(self) -> bool {
        !matches!(self.focus, Focus::Sweep { .. })
    }

    /// Whether the last sweep ran out of time before it reached `id`.
    fn was_missed(self, id: &str) -> bool {
        matches!(self.focus, Focus::Sweep { first } if first.contains(id))
    }
}
