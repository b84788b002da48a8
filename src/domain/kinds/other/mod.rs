//! GPU spend whose use cannot be measured or stopped from here: its age, its cost, and what its owner can do.
//! That is Studio apps, HyperPod clusters, unused reservations and the notebooks that no rule selects.

pub mod data;

/// It is never changed.
pub mod operation {
    pub type Call = std::convert::Infallible;
    pub type Seen = ();
}

use std::mem::take;

use serde_json::json;

use self::data::{OtherSpend, SpendKind};
use super::judge::{Assessment, Bill, Facts, Judged, Subject};
use super::{ConditionDefinition, Definition, IdSyntax, LedgerKind, Platform, TypeNames, notebook};
use crate::domain::energy::Load;
use crate::domain::finding::{Advice, AdviceCode};
use crate::domain::format::{fleet, shell_word};
use crate::domain::kind::Kind;
use crate::domain::policy::{Condition, Identity, Rule};
use crate::domain::prices::Price;
use crate::domain::target::Target;
use crate::domain::time::Span;

pub const DEFINITION: Definition = Definition {
    id: IdSyntax::None,
    platform: Platform::Aws,
    ledger: LedgerKind::Compute,
    made_of: None,
    conditions: &[ConditionDefinition { when: Condition::Billing, remedies: &[], window: None, keys: &[] }],
    default_grace: Span::ZERO,
    types: TypeNames::Catalog,
    console_page: None,
    most_tags: 50,
    is_tagged_in_parts: false,
    has_repeatable_calls: false,
    verdict_version: 0,
    judge: judge_all,
    is_fetched: |estate| estate.other.is_fetched(),
    speaks_for: |estate, _| estate.other.known().is_some(),
    absorb: |estate, part| estate.other = take(&mut part.other),
    identities: |estate, see| {
        estate.other.items().iter().for_each(|it| see(Identity::by_tags(&estate.scope, &it.id, &it.tags)))
    },
    plots: |_, _| Vec::new(),
    live: None,
    note_unused: None,
    counted_instances: None,
    replay: None,
};

pub fn judge_all(facts: Facts<'_>) -> Vec<Judged<'_>> {
    let mut judged = Vec::new();
    for spend in facts.estate.other.items().iter().filter(|spend| !has_own_rule(facts, spend)) {
        let subject = Subject {
            target: Target::new(Kind::Other, &spend.id),
            name: spend.tags.name(),
            resource_type: Some(fleet(&spend.fleet)),
            tags: Ok(&spend.tags),
            since: spend.since,
            in_service: true,
            readings: None,
            bill: bill(facts, spend),
        };
        let fits = |rule: &Rule| spend.fleet.iter().any(|(name, _)| rule.select.matches_type(name));
        judged.extend(facts.apply_rules(&subject, fits, |_| assess(facts, spend)));
    }
    judged
}

/// Whether it is counted as a notebook instead.
fn has_own_rule(facts: Facts<'_>, spend: &OtherSpend) -> bool {
    let mut notebooks = facts.estate.notebooks().iter().filter(|notebook| notebook.name() == spend.id);
    spend.place == SpendKind::NotebookInstance && notebooks.any(|own| notebook::has_rule(facts, own))
}

fn bill(facts: Facts<'_>, spend: &OtherSpend) -> Bill {
    if spend.place == SpendKind::CapacityReservation {
        let at_rest = Load { gpu_percent: Some(0.0), cpu_percent: Some(0.0), gpu_watts: None };
        return Bill::of_fleet(facts.tariff(), &spend.fleet, at_rest);
    }
    let bill = Bill::of_fleet(facts.tariff(), &spend.fleet, Load::default());
    // These are priced as endpoints of the same type.
    Bill { price: bill.price.map(Price::as_estimate), ..bill }
}

fn assess(facts: Facts<'_>, spend: &OtherSpend) -> Assessment {
    let region = &facts.estate.scope.region;
    let (what, code, lever) = match spend.place {
        SpendKind::NotebookInstance => (
            "publishes no metrics",
            AdviceCode::StopNotebook,
            "Stop it, or add a rule for `notebook`. A stop keeps only /home/ec2-user/SageMaker.".to_owned(),
        ),
        SpendKind::StudioApp => (
            "publishes no metrics",
            AdviceCode::StudioIdleShutdown,
            match ["JupyterLab", "CodeEditor"].iter().any(|kind| spend.id.split('/').nth(2) == Some(kind)) {
                true => "Turn on idle shutdown for its domain or space, or delete the app, whose files stay",
                false => "Delete the app, whose files stay",
            }
            .to_owned()
                + &delete_app(spend, region),
        ),
        SpendKind::HyperpodCluster => (
            "bills for every node, busy or not",
            AdviceCode::ShrinkHyperpod,
            format!(
                "Turn on auto scaling, or remove the nodes that are not needed, which loses their root disks. \
                 list-cluster-nodes gives their ids: \
                 aws sagemaker batch-delete-cluster-nodes --cluster-name {} --node-ids ID --region {region}",
                shell_word(&spend.id)
            ),
        ),
        SpendKind::CapacityReservation => (
            "bills for capacity that no instance uses",
            AdviceCode::CancelReservation,
            "Launch into it, lower its count, or cancel it. A Capacity Block is prepaid, and can only be used."
                .to_owned(),
        ),
    };
    let age = spend.since.map(|since| facts.now - since);
    let aged = age.map(|age| format!(", {} old,", age.roughly())).unwrap_or_default();
    let reason = format!("this {}{aged} {what}", spend.place);
    let hours = age.map(|age| age.as_seconds() / 3600);
    let evidence = json!({ "place": spend.place, "since": spend.since, "age_hours": hours });
    Assessment { advice: vec![Advice::new(code, lever)], ..Assessment::unknown(reason).with_evidence(evidence) }
}

/// The command, as the end of a sentence. Only an app in a user's profile has an `owner`; any other is in a space.
fn delete_app(spend: &OtherSpend, region: &str) -> String {
    let holder = if spend.tags.exact("owner").is_some() { "user-profile-name" } else { "space-name" };
    match Vec::from_iter(spend.id.split('/').map(shell_word)).as_slice() {
        [domain, place, kind, name] => {
            format!(
                ": aws sagemaker delete-app --domain-id {domain} --{holder} {place} --app-type {kind} --app-name {name} --region {region}"
            )
        }
        _ => ".".to_owned(),
    }
}
