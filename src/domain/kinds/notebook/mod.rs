//! Verdicts and guards for SageMaker notebook instances. With gpusweep-agent on it, one is judged as an instance is.

pub mod data;
mod guards;
pub mod operation;
mod replay;
mod saving;
mod start;
mod stop;
#[cfg(test)]
mod tests;

use std::mem::take;

use self::data::{Notebook, Status};
use self::stop::StopNotebook;
use super::definition::is_sagemaker_name;
use super::estate::Estate;
use super::instance::{self, bill, idle, off_hours, overdue};
use super::judge::{Assessment, Bill, Facts, Judged, Nightly, Subject, not_running};
use super::{ConditionDefinition, Definition, IdSyntax, LedgerKind, OperationSpec, Platform, RuleKey, TypeNames};
use crate::domain::catalog;
use crate::domain::finding::{Advice, AdviceCode};
use crate::domain::kind::Kind;
use crate::domain::off_hours::why_not_now;
use crate::domain::policy::{Action, Condition, Identity, Rule};
use crate::domain::prices::Price;
use crate::domain::scope::Scope;
use crate::domain::target::Target;
use crate::domain::time::{Span, Time};

const IDLE_KEYS: &[RuleKey] = &[RuleKey::Floor, RuleKey::BusyHost, RuleKey::LocalDisk, RuleKey::GpuMemory];

pub const DEFINITION: Definition = Definition {
    id: IdSyntax::QualifiedName(is_sagemaker_name),
    platform: Platform::Aws,
    ledger: LedgerKind::Compute,
    made_of: None,
    conditions: &[
        ConditionDefinition::idle(&[Action::Stop], Span::hours(6), IDLE_KEYS),
        ConditionDefinition::off_hours(&[Action::Stop], IDLE_KEYS),
        ConditionDefinition { when: Condition::Overdue, remedies: &[Action::Stop], window: None, keys: &[] },
    ],
    default_grace: Span::hours(2),
    types: TypeNames::SageMaker,
    console_page: Some("sagemaker/home?region={region}#/notebook-instances/{id}"),
    most_tags: 50,
    is_tagged_in_parts: false,
    has_repeatable_calls: false,
    verdict_version: 0,
    judge: judge_all,
    is_fetched: |estate| estate.notebooks.is_fetched(),
    speaks_for: |estate, _| estate.notebooks.known().is_some(),
    absorb: |estate, part| estate.notebooks = take(&mut part.notebooks),
    identities: |estate, see| {
        estate.notebooks().iter().for_each(|it| see(Identity::by_name(&estate.scope, it.name(), None)))
    },
    plots: |estate, name| {
        estate.notebooks().iter().filter(|it| it.name() == name).flat_map(|it| it.machine.plots("")).collect()
    },
    live: Some(saving::live),
    note_unused: None,
    counted_instances: None,
    replay: Some(replay::REPLAY),
};

impl Estate {
    pub fn notebooks(&self) -> &[Notebook] {
        self.notebooks.items()
    }
}

pub fn judge_all(facts: Facts<'_>) -> Vec<Judged<'_>> {
    let judge = |notebook| {
        let subject = subject(facts, notebook);
        facts.apply_rules(&subject, |rule| fits(rule, notebook), |rule| assess(facts, &subject, notebook, rule))
    };
    facts.estate.notebooks().iter().flat_map(judge).collect()
}

/// With its tags unreadable, any rule might select it.
pub fn selects(rule: &Rule, scope: &Scope, notebook: &Notebook) -> bool {
    rule.resource == Kind::Notebook
        && fits(rule, notebook)
        && rule.takes(Identity::by_name(scope, notebook.name(), notebook.tags.known()))
}

/// Whether a `notebook` rule gives it a finding, which also depends on its cost.
pub fn has_rule(facts: Facts<'_>, notebook: &Notebook) -> bool {
    facts.rules_for(&subject(facts, notebook), |rule| fits(rule, notebook)).next().is_some()
}

pub fn fits(rule: &Rule, Notebook { machine, .. }: &Notebook) -> bool {
    catalog::is_accelerated(&machine.instance_type) && rule.select.matches_type(&machine.instance_type)
}

fn subject<'a>(facts: Facts<'_>, notebook: &'a Notebook) -> Subject<'a> {
    let (machine, in_service) = (&notebook.machine, notebook.is_billed());
    let bill = bill::of(facts, machine, in_service);
    Subject {
        target: Target::new(Kind::Notebook, notebook.name()),
        name: Some(notebook.name().to_owned()),
        resource_type: Some(machine.instance_type.clone()),
        tags: notebook.tags.get(),
        since: Some(machine.launched_at),
        in_service,
        // It is priced as an endpoint of the same type.
        bill: Bill { price: bill.price.map(Price::as_estimate), is_flexible: false, ..bill },
        readings: Some(machine),
    }
}

fn assess(facts: Facts<'_>, subject: &Subject<'_>, notebook: &Notebook, rule: &Rule) -> Assessment {
    if notebook.status != Status::InService {
        return not_running(facts, &subject.target, notebook.status);
    }
    let tags = match subject.tags {
        Ok(tags) => tags,
        Err(why) => return Assessment::unknown(format!("its tags could not be read: {why}")),
    };
    let machine = &notebook.machine;
    let with_stop = |mut assessment: Assessment| {
        if assessment.is_flagged() {
            if rule.when != Condition::Overdue {
                instance::add_host_guards(machine, rule, facts.now, &mut assessment);
            }
            assessment.guards.extend(guards::before_stopping(notebook, tags, rule, facts.now));
            assessment.loses = guards::losses(notebook, facts.now);
            assessment.monthly_saving_usd = subject.bill.monthly_usd();
            assessment.spec = Some(OperationSpec::StopNotebook(StopNotebook { launched_at: machine.launched_at }));
        }
        assessment
    };
    let idle = || with_stop(idleness(notebook, rule, facts.now));
    match rule.when {
        Condition::Overdue => with_stop(overdue::assess(tags, machine.launched_at, facts.now)),
        Condition::Idle => idle(),
        Condition::OffHours => {
            let Some(hours) = facts.hours(rule, tags) else {
                return Assessment::unknown("its owner's time zone is not known");
            };
            let mut assessment =
                why_not_now(&hours, machine.launched_at, facts.now).map_or_else(idle, Assessment::clear);
            let unused_wakes = || off_hours::unused_wakes(facts, &subject.target, rule, &[machine], &[]);
            let (loses, stays_on_while) = guards::usual_terms(notebook, tags, rule);
            let is_watched = subject.bill.metrics_source.is_some();
            let nightly = Nightly {
                unused_wakes: if assessment.is_flagged() { unused_wakes() } else { 0 },
                monthly_usd: subject.bill.monthly_usd(),
                is_watched,
                // Most notebooks have no agent, and their owners would be told of stops that never come.
                is_always_held: !is_watched,
                loses,
                stays_on_while,
            };
            nightly.add_to(&mut assessment, facts, rule, &hours);
            assessment
        }
        Condition::Oversized | Condition::Orphaned | Condition::Stale | Condition::Billing => {
            Assessment::not_its_condition(rule.when)
        }
    }
}

fn idleness(notebook: &Notebook, rule: &Rule, now: Time) -> Assessment {
    let mut assessment = idle::assess_over(&notebook.machine, rule.floor, rule.window, now);
    if assessment.unmonitored {
        let text = format!(
            "AWS publishes no metrics for a notebook: give it the lifecycle script that runs gpusweep-agent \
             (docs/agent.md). Until then only its owner's timer stops it: gpusweep timer notebook/{} 8h.",
            notebook.name()
        );
        assessment.advice = vec![Advice::new(AdviceCode::MonitorGpus, text)];
    }
    assessment
}
