//! Verdicts and guards for SageMaker endpoints.

pub mod blueprint;
mod change;
mod chart;
pub mod data;
mod delete;
mod guards;
mod idle;
pub mod operation;
mod oversized;
pub mod raw;
mod replay;
mod restore;
mod saving;
pub mod scaling;
#[cfg(test)]
mod tests;
mod usage;
pub mod zero;

use std::mem::take;

use self::blueprint::Blueprint;
use self::data::{Detail, Endpoint, EndpointSignal};
use self::delete::DeleteEndpoint;
use self::zero::{Before, ScaleToZero};
use super::estate::Estate;
use super::judge::{Assessment, Bill, Facts, Judged, Subject};
use super::{
    ConditionDefinition, Definition, IdSyntax, LedgerKind, OperationSpec, Platform, RuleKey, TypeNames, WindowLimits,
};
use crate::domain::catalog::{self, Shape};
use crate::domain::energy::Load;
use crate::domain::finding::{HoldCode, Loss};
use crate::domain::format::fleet;
use crate::domain::kind::Kind;
use crate::domain::policy::{Action, Condition, Hosting, Identity, Rule};
use crate::domain::scope::Scope;
use crate::domain::target::Target;
use crate::domain::time::{DAY, Span};

pub const DEFINITION: Definition = Definition {
    id: IdSyntax::Name,
    platform: Platform::Aws,
    ledger: LedgerKind::Compute,
    made_of: None,
    conditions: &[
        ConditionDefinition {
            when: Condition::Idle,
            remedies: &[Action::Delete, Action::ScaleToZero],
            window: Some(WindowLimits::of_metrics(Span::days(8))),
            keys: &[RuleKey::Floor, RuleKey::Hosting],
        },
        ConditionDefinition {
            when: Condition::Oversized,
            remedies: &[Action::Downsize],
            window: Some(WindowLimits::of_metrics(Span::days(14))),
            keys: &[RuleKey::Floor, RuleKey::Hosting, RuleKey::Sizing],
        },
    ],
    default_grace: Span::hours(24),
    types: TypeNames::SageMaker,
    console_page: None,
    most_tags: 50,
    is_tagged_in_parts: false,
    has_repeatable_calls: false,
    verdict_version: 0,
    judge: judge_all,
    is_fetched: |estate| estate.endpoints.is_fetched(),
    speaks_for: |estate, name| {
        estate.endpoints.known().is_some_and(|all| !all.iter().any(|it| it.name == name && it.detail.known().is_none()))
    },
    absorb: |estate, part| estate.endpoints = take(&mut part.endpoints),
    identities: |estate, see| {
        estate.endpoints().iter().for_each(|it| see(Identity::by_name(&estate.scope, &it.name, None)))
    },
    plots: chart::plots,
    live: Some(saving::live),
    note_unused: None,
    counted_instances: None,
    replay: Some(replay::REPLAY),
};

impl Estate {
    pub fn endpoints(&self) -> &[Endpoint] {
        self.endpoints.items()
    }
}

const SERVERLESS: &str = "serverless";

pub fn judge_all(facts: Facts<'_>) -> Vec<Judged<'_>> {
    let judge = |endpoint| {
        facts.apply_rules(&subject(facts, endpoint), |rule| fits(rule, endpoint), |rule| assess(facts, endpoint, rule))
    };
    facts.estate.endpoints().iter().flat_map(judge).collect()
}

/// With its tags unreadable, any rule might select it.
pub fn selects(rule: &Rule, scope: &Scope, endpoint: &Endpoint) -> bool {
    rule.resource == Kind::Endpoint
        && fits(rule, endpoint)
        && rule.takes(Identity::by_name(scope, &endpoint.name, endpoint.tags.known()))
}

/// One whose types are unknown fits every rule, so that it is reported and not dropped.
pub fn fits(rule: &Rule, endpoint: &Endpoint) -> bool {
    let Some(detail) = endpoint.detail.known().filter(|detail| detail.config.is_some()) else { return true };
    let hosting = match (detail.may_have_components(), detail.is_async()) {
        (true, _) => Hosting::Components,
        (false, true) => Hosting::Asynchronous,
        (false, false) => Hosting::RealTime,
    };
    if !rule.select.hosting.is_empty() && !rule.select.hosting.contains(&hosting) {
        return false;
    }
    let mut types = detail.fleet().map(|(name, _)| name.as_str()).peekable();
    match types.peek() {
        None => rule.select.matches_type(SERVERLESS),
        Some(_) if rule.select.types.is_empty() => types.any(catalog::is_accelerated),
        Some(_) => types.any(|name| rule.select.matches_type(name)),
    }
}

fn subject<'a>(facts: Facts<'_>, endpoint: &'a Endpoint) -> Subject<'a> {
    let detail = endpoint.detail.known();
    let with_config = detail.filter(|detail| detail.config.is_some());
    let shape =
        |detail: &Detail| if detail.fleet().next().is_some() { fleet(detail.fleet()) } else { SERVERLESS.to_owned() };
    Subject {
        target: Target::new(Kind::Endpoint, &endpoint.name),
        name: Some(endpoint.name.clone()),
        resource_type: with_config.map(shape),
        tags: endpoint.tags.get(),
        since: detail.map(|detail| detail.modified_at),
        readings: Some(endpoint),
        in_service: detail.is_none_or(|detail| !detail.is_being_deleted()),
        bill: with_config.map(|detail| bill(facts, endpoint, detail)).unwrap_or_default(),
    }
}

fn bill(facts: Facts<'_>, endpoint: &Endpoint, detail: &Detail) -> Bill {
    // SageMaker's percentages are sums over an instance's GPUs or cores.
    let mean = |signal, units: fn(&Shape) -> f64| {
        let (mut sum, mut weight) = (0.0, 0.0);
        for variant in &detail.variants {
            let Some(shape) = variant.fleet.first().and_then(|(name, _)| catalog::shape(name)) else { continue };
            let Ok(Some(series)) = endpoint.series(signal, Some(&variant.name)) else { continue };
            let shares = series.since(facts.now - DAY).map(|(_, percent)| percent / units(shape));
            for percent in shares.filter(|percent| (0.0..=110.0).contains(percent)) {
                let counted = units(shape) * f64::from(variant.count());
                (sum, weight) = (sum + percent * counted, weight + counted);
            }
        }
        (weight > 0.0).then(|| sum / weight)
    };
    let (cards, cores) = (|shape: &Shape| shape.cards.ceil(), |shape: &Shape| f64::from(shape.vcpus));
    let load = Load {
        gpu_percent: mean(EndpointSignal::GpuMean, cards).or_else(|| mean(EndpointSignal::Gpu, cards)),
        gpu_watts: None,
        cpu_percent: mean(EndpointSignal::CpuMean, cores).or_else(|| mean(EndpointSignal::Cpu, cores)),
    };
    Bill::of_fleet(facts.tariff(), &detail.fleet().cloned().collect::<Vec<_>>(), load)
}

fn assess(facts: Facts<'_>, endpoint: &Endpoint, rule: &Rule) -> Assessment {
    let detail = match endpoint.detail.get() {
        Ok(detail) => detail,
        Err(why) => return Assessment::unknown(format!("it could not be described: {why}")),
    };
    if !detail.is_in_service() {
        return Assessment::clear(format!("it is {}, and only an endpoint in service is judged", detail.status));
    }
    if detail.config.is_none() {
        return Assessment::unknown(format!(
            "its config {} has been deleted, so neither its kind nor its types can be read",
            detail.config_name
        ));
    }
    if detail.instance_count() == 0 {
        let why = if detail.fleet().next().is_none() { "serverless" } else { "scaled to zero" };
        return Assessment::clear(format!("it is {why}, and has no instances to pay for while idle"));
    }
    let mut assessment = match rule.when {
        Condition::Idle => idle::assess(endpoint, detail, rule, facts.now),
        Condition::Oversized => return oversized::assess(facts, endpoint, detail, rule),
        Condition::OffHours | Condition::Overdue | Condition::Orphaned | Condition::Stale | Condition::Billing => {
            Assessment::not_its_condition(rule.when)
        }
    };
    if !assessment.is_flagged() {
        return assessment;
    }
    assessment.monthly_saving_usd = if detail.is_prepaid() {
        Some(0.0)
    } else {
        facts.tariff().fleet(detail.fleet()).map(|price| price.monthly_usd)
    };
    let modified_at = detail.modified_at;
    if rule.action == Action::ScaleToZero {
        let is_under_way = facts.ledger.open_operation(&Target::new(Kind::Endpoint, &endpoint.name)).is_some();
        assessment.guards = guards::before_scaling_to_zero(endpoint, detail, is_under_way);
        assessment.loses = vec![zero::loss(detail)];
        assessment.spec =
            Before::of(endpoint).map(|before| OperationSpec::ScaleToZero(ScaleToZero { modified_at, before }));
    } else {
        assessment.guards = guards::before_deleting(endpoint);
        assessment.guards.extend(guards::dependants(endpoint, |_| true));
        assessment.advice.extend(guards::scale_to_zero(endpoint, detail));
        assessment.loses = vec![Loss::Other("every request to it, until it is recreated".to_owned())];
        assessment.spec = Blueprint::of(endpoint)
            .map(|blueprint| OperationSpec::DeleteEndpoint(DeleteEndpoint { modified_at, blueprint }));
    }
    for hold in assessment.guards.iter_mut().filter(|hold| hold.code == HoldCode::Stack) {
        hold.lever = format!("{}: {}", hold.lever, guards::change_in_code(endpoint, detail));
    }
    assessment
}
