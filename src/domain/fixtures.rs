//! A policy, an estate and a ledger to judge and plan over, at a fixed time.

use proptest::test_runner::{Config, RngSeed};

use super::fetched::Fetched;
use super::finding::{Finding, Hold};
use super::kinds::estate::Estate;
use super::kinds::instance::data::Instance;
use super::kinds::judge::{Facts, judge};
use super::ledger::Ledger;
use super::plan::{Plan, plan};
use super::policy::{Policy, RuleFilter};
use super::scope::Scope;
use super::time::Time;
use crate::sample::NOW;

pub const STOP_AT_ONCE: &str = "{name: r, resource: instance, when: idle, action: stop, grace: 0s}";

pub struct Scene {
    pub policy: Policy,
    pub estate: Estate,
    pub ledger: Ledger,
    pub only: RuleFilter,
    pub global_hold: Option<Hold>,
    pub now: Time,
}

pub fn scope() -> Scope {
    Scope { account: "123456789012".to_owned(), region: "us-east-1".to_owned() }
}

/// `rules` are YAML flow mappings, separated by commas. Owners keep the usual hours, in UTC.
pub fn policy(rules: &str) -> Policy {
    let clusters = if rules.contains("workload") { "clusters: [{name: ml, kubeconfig: ml.yaml}]" } else { "" };
    Policy::parse(format!("version: 1\nowners: {{timezone: UTC}}\n{clusters}\nrules: [{rules}]").as_bytes(), "test")
        .unwrap()
}

/// The same cases on every run.
pub fn seeded() -> Config {
    Config { cases: 128, rng_seed: RngSeed::Fixed(20_260_302), failure_persistence: None, ..Config::default() }
}

impl Scene {
    pub fn new(rules: &str) -> Self {
        Self {
            policy: policy(rules),
            estate: Estate::new(scope(), NOW),
            ledger: Ledger::default(),
            only: RuleFilter::default(),
            global_hold: None,
            now: NOW,
        }
    }

    pub fn with(mut self, instances: impl IntoIterator<Item = Instance>) -> Self {
        self.estate.instances = Fetched::Known(instances.into_iter().collect());
        self
    }

    pub fn facts(&self) -> Facts<'_> {
        Facts {
            estate: &self.estate,
            policy: &self.policy,
            only: &self.only,
            ledger: self.ledger.view(),
            now: self.now,
        }
    }

    pub fn plan(&self) -> Plan<'_> {
        plan(self.facts(), judge(self.facts()), self.global_hold.as_ref())
    }

    pub fn findings(&self) -> Vec<Finding> {
        self.plan().items.into_iter().map(|item| item.judged.finding).collect()
    }

    pub fn first(&self) -> Finding {
        self.findings().remove(0)
    }
}
