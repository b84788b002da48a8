//! The `orphaned` condition and the guards for EBS volumes.

pub mod data;
mod delete;
pub mod operation;
mod price;
mod restore;
mod snapshot;

use std::mem::take;

use serde_json::json;

use self::data::Volume;
use self::delete::DeleteVolume;
pub use self::snapshot::SafetySnapshot;
use super::estate::Estate;
use super::judge::{Assessment, Bill, Facts, Judged, Subject};
use super::managers::{self, Change};
use super::{
    ConditionDefinition, Definition, IdSyntax, LedgerKind, OperationSpec, Platform, RuleKey, TypeNames, WindowLimits,
};
use crate::domain::energy::Draw;
use crate::domain::entries::Entries;
use crate::domain::finding::{Advice, AdviceCode, Hold, HoldCode, Loss};
use crate::domain::format::{dollars, round};
use crate::domain::kind::Kind;
use crate::domain::policy::{Action, Condition, Identity, Rule};
use crate::domain::prices::PriceSource;
use crate::domain::tags::STATUS;
use crate::domain::target::Target;
use crate::domain::time::{Span, Time};

pub const DEFINITION: Definition = Definition {
    id: IdSyntax::Hex("vol-"),
    platform: Platform::Aws,
    ledger: LedgerKind::Storage,
    made_of: None,
    conditions: &[ConditionDefinition {
        when: Condition::Orphaned,
        remedies: &[Action::Delete],
        window: Some(WindowLimits { shortest: Span::ZERO, ..WindowLimits::of_metrics(Span::days(14)) }),
        keys: &[RuleKey::KeepSnapshot],
    }],
    default_grace: Span::days(7),
    types: TypeNames::Unlisted,
    console_page: None,
    most_tags: 50,
    is_tagged_in_parts: false,
    has_repeatable_calls: false,
    verdict_version: 0,
    judge: judge_all,
    is_fetched: |estate| estate.volumes.is_fetched(),
    speaks_for: |estate, _| estate.volumes.known().is_some(),
    absorb: |estate, part| estate.volumes = take(&mut part.volumes),
    identities: |estate, see| {
        estate.volumes().iter().for_each(|it| see(Identity::by_tags(&estate.scope, &it.id, &it.tags)))
    },
    plots: |_, _| Vec::new(),
    live: None,
    note_unused: Some(note_unused),
    counted_instances: None,
    replay: None,
};

impl Estate {
    pub fn volumes(&self) -> &[Volume] {
        self.volumes.items()
    }
}

pub fn judge_all(facts: Facts<'_>) -> Vec<Judged<'_>> {
    let mut judged = Vec::new();
    for volume in facts.estate.volumes() {
        let subject = Subject {
            target: Target::new(Kind::Volume, &volume.id),
            name: volume.tags.name(),
            resource_type: Some(format!("{} GiB {}", volume.spec.size_gib, volume.spec.volume_type)),
            tags: Ok(&volume.tags),
            since: unattached_since(facts, volume),
            in_service: true,
            readings: None,
            bill: Bill {
                price: facts.tariff().volume(&volume.spec),
                draw: Some(Draw::of_volume(&volume.spec)),
                ..Bill::default()
            },
        };
        let mut own = facts.apply_rules(&subject, |rule| fits(rule, volume), |rule| assess(facts, volume, rule));
        if let Some(tags) = &volume.host_tags {
            own.iter_mut().for_each(|judged| judged.finding.fill_labels(tags, &facts.policy.attribution));
        }
        judged.extend(own);
    }
    judged
}

pub fn fits(rule: &Rule, volume: &Volume) -> bool {
    rule.select.matches_type(&volume.spec.volume_type)
}

/// AWS records no detach time, so the clock runs from our own first sighting, or from any later sign of use.
fn unattached_since(facts: Facts<'_>, volume: &Volume) -> Option<Time> {
    let sighted = facts.ledger.entry(&Target::new(Kind::Volume, &volume.id)).and_then(|entry| entry.unused_since);
    let attached = volume.activity.known().and_then(|activity| activity.last_attached_at);
    Some(sighted.unwrap_or(facts.now)).max(attached).filter(|_| volume.is_unattached())
}

fn assess(facts: Facts<'_>, volume: &Volume, rule: &Rule) -> Assessment {
    // Each is named, so that a new condition does not compile until it is placed here.
    match rule.when {
        Condition::Orphaned => {}
        Condition::Idle
        | Condition::OffHours
        | Condition::Oversized
        | Condition::Overdue
        | Condition::Stale
        | Condition::Billing => return Assessment::not_its_condition(rule.when),
    }
    let (now, price) = (facts.now, facts.tariff().volume(&volume.spec));
    let cost = price.map(|price| price.monthly_usd);
    let Some(since) = unattached_since(facts, volume) else {
        let reason = if volume.attached_to.is_empty() {
            format!("it is {}", volume.state)
        } else {
            format!("it is attached to {}", volume.attached_to.join(", "))
        };
        return Assessment {
            advice: stopped_host(volume, rule, cost, now).into_iter().collect(),
            ..Assessment::clear(reason)
        };
    };
    let activity = match volume.activity.get() {
        Ok(activity) if activity.looked_from <= now - rule.window => activity,
        Ok(activity) => {
            return Assessment::unknown(format!("its I/O was fetched only from {}", activity.looked_from.friendly()));
        }
        Err(why) => return Assessment::unknown(format!("its I/O could not be read: {why}")),
    };
    let snapshot_usd = facts.tariff().snapshot_usd(&volume.spec);
    let evidence = json!({
        "unattached_since": since,
        "last_io_at": activity.last_io_at,
        "size_gib": volume.spec.size_gib,
        "snapshot_monthly_usd": snapshot_usd,
        "price_source": match price.map(|price| price.source) {
            Some(PriceSource::Estimate) if facts.tariff().is_regional(&volume.spec) => "estimate from the us-east-1 list price",
            Some(PriceSource::Estimate) => "estimate from a region's list price",
            _ => "list price",
        },
    });
    if let Some(at) = activity.last_io_at.filter(|at| *at > now - rule.window) {
        return Assessment::clear(format!("it is unattached, but was read or written {} ago", (now - at).roughly()))
            .with_evidence(evidence);
    }
    let deletion = facts.ledger.open_operation(&Target::new(Kind::Volume, &volume.id));
    if deletion.is_some_and(|open| activity.last_attached_at > Some(open.begun_at)) {
        return Assessment::clear("it has been attached since its snapshot began").with_evidence(evidence);
    }
    let mut tags = volume.tags.users();
    tags.0.remove(STATUS);
    Assessment {
        guards: guards(volume, rule, since, now),
        loses: vec![Loss::Other(format!("its id; its data stays in a snapshot for {}", rule.keep_snapshot))],
        monthly_saving_usd: match volume.spec.outpost {
            Some(_) => Some(0.0),
            None => cost.map(|cost| round((cost - snapshot_usd).max(0.0), 2)),
        },
        spec: Some(OperationSpec::DeleteVolume(DeleteVolume {
            spec: volume.spec.clone(),
            tags,
            keep_snapshot: rule.keep_snapshot,
        })),
        ..Assessment::flagged(format!("it is unattached, with no I/O in {}", rule.window)).with_evidence(evidence)
    }
}

fn guards(volume: &Volume, rule: &Rule, since: Time, now: Time) -> Vec<Hold> {
    let mut holds = managers::holds(&volume.tags, Change::Volume);
    holds.extend(volume.operator.as_deref().map(managers::operated_by));
    if volume.spec.outpost.is_some() {
        let detail = "it is on an Outpost, whose storage bills whether it is used or not";
        holds.push(Hold::new(HoldCode::ReservedCapacity, detail, "its owner can delete it, to make room"));
    }
    if rule.action == Action::Delete && now - since < rule.window {
        let detail = format!(
            "gpusweep has seen it unattached for {} of the {} that it needs",
            (now - since).roughly(),
            rule.window
        );
        let lever = "wait: only sweeps with --apply record how long it has been unattached";
        holds.push(Hold::new(HoldCode::NewlyUnattached, detail, lever));
    }
    holds
}

/// Stopping an instance does not stop the bill for its disks.
fn stopped_host(volume: &Volume, rule: &Rule, cost: Option<f64>, now: Time) -> Option<Advice> {
    let host =
        volume.stopped_host.as_ref().filter(|host| now - host.stopped_at.unwrap_or(host.launched_at) >= rule.window)?;
    let how_long = match host.stopped_at {
        Some(at) => format!("has been stopped for {}", (now - at).roughly()),
        None => format!("is stopped, and was last started {} ago", (now - host.launched_at).roughly()),
    };
    let bill = cost.map(|cost| format!(" {} a month", dollars(cost))).unwrap_or_default();
    let text = format!(
        "{} ({}) {how_long}, and this disk still bills{bill}. Make an image of the instance, and terminate it.",
        host.id, host.instance_type
    );
    Some(Advice {
        evidence: json!({ "instance": host.id, "stopped_at": host.stopped_at }),
        monthly_saving_usd: cost,
        ..Advice::new(AdviceCode::StoppedInstanceDisk, text)
    })
}

/// Starts, restarts or ends the clock of each volume.
fn note_unused(facts: Facts<'_>, entries: &mut Entries) {
    let Some(volumes) = facts.estate.volumes.known() else { return };
    let entries = entries.0.entry(Kind::Volume).or_default();
    entries.values_mut().for_each(|entry| entry.unused_since = None);
    for volume in volumes {
        if let Some(since) = unattached_since(facts, volume) {
            entries.entry(volume.id.clone()).or_default().unused_since = Some(since);
        }
    }
}
