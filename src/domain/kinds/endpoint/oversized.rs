//! The `oversized` condition: each variant could do with fewer instances, or a cheaper type.

use serde_json::{Value, json};

use super::blueprint::Blueprint;
use super::change::ChangeEndpoint;
use super::data::{Detail, Endpoint, EndpointSignal, Variant};
use super::guards;
use super::usage::Usage;
use crate::domain::catalog::{self, HOURS_A_MONTH};
use crate::domain::downsize::{Downsize, PartChange};
use crate::domain::finding::{Advice, HoldCode};
use crate::domain::format::round;
use crate::domain::kinds::OperationSpec;
use crate::domain::kinds::judge::{Assessment, Facts};
use crate::domain::policy::{Action, Rule};
use crate::domain::sizing::{Profile, Question, Workload, advice};

/// What one variant could be instead.
struct Smaller {
    variant: String,
    instance_type: String,
    count: u32,
    change: PartChange,
    monthly_saving_usd: f64,
    /// A type that the rule does not name is only reported.
    is_allowed: bool,
}

pub fn assess(facts: Facts<'_>, endpoint: &Endpoint, detail: &Detail, rule: &Rule) -> Assessment {
    let usage = Usage::of(endpoint, detail, rule.window, facts.now);
    let mut evidence = usage.evidence();
    if detail.modified_at > usage.window.start {
        return Assessment::too_recent("was changed", facts.now - detail.modified_at, rule.window)
            .with_evidence(evidence);
    }
    if let Some(why) = usage.blind_spot().or_else(|| usage.coverage_gap()) {
        return Assessment::unknown(why).with_evidence(evidence);
    }
    if usage.requests() == 0.0 {
        return Assessment::clear(format!("it took no request in {}, which is a matter for an idle rule", rule.window))
            .with_evidence(evidence);
    }
    let spent = facts
        .tariff()
        .fleet(detail.fleet())
        .map(|price| price.monthly_usd / HOURS_A_MONTH * rule.window.as_seconds() as f64 / 3600.0);
    evidence["inferences_per_usd"] =
        json!(spent.filter(|spent| *spent > 0.0).map(|spent| round(usage.requests() / spent, 1)));
    evidence["mean_model_latency_ms"] = json!(usage.mean_latency_ms());

    let (mut options, mut advice, mut sized) = (Vec::new(), Vec::new(), Vec::new());
    for variant in usage.running() {
        let Some(workload) = workload(facts, endpoint, &usage, variant, rule) else { continue };
        advice.extend(advice::all(&workload));
        options.extend(smaller(variant, rule, &workload, &mut advice, &mut sized));
    }
    let is_all_sized = sized.len() == usage.running().count();
    evidence["sizing"] = sized.into();
    let assessment = match options.is_empty() {
        true if !is_all_sized => {
            Assessment::unknown("its GPU use, or its type's shape, is not known for the whole window")
        }
        true => Assessment::clear(format!("over {} it needed what it has", rule.window)),
        false => flag(endpoint, detail, rule, options),
    };
    Assessment { advice, ..assessment.with_evidence(evidence) }
}

fn workload<'a>(
    facts: Facts<'a>,
    endpoint: &Endpoint,
    usage: &Usage<'_>,
    variant: &Variant,
    rule: &Rule,
) -> Option<Workload<'a>> {
    let [(name, count)] = variant.fleet.as_slice() else { return None };
    let (shape, from) = (catalog::shape(name).filter(|shape| shape.cards > 0.0)?, usage.window.start);
    let covering =
        |signal| usage.series(signal, variant).filter(|series| series.covers(usage.window, facts.now).is_ok());
    let share = |signal, most: f64| {
        covering(signal)?.peak(from).map(|percent| percent / 100.0).filter(|share| *share <= most * 1.1)
    };
    let each = |signal, units: f64| covering(signal).map(|series| series.map(|sum| Some(sum / units)));
    let (cards, vcpus) = (shape.cards.ceil(), f64::from(shape.vcpus));
    let gpu_load = share(EndpointSignal::Gpu, cards)?;
    let profile = Profile {
        gpus_in_use: 1,
        gpu_load,
        vram_mib: share(EndpointSignal::GpuMemory, cards).zip(shape.vram_mib).map(|(cards, each)| cards * each),
        vram_is_summed: true,
        vcpus: share(EndpointSignal::Cpu, vcpus),
        ram_gib: share(EndpointSignal::Memory, 1.0).map(|share| share * shape.ram_gib),
    };
    Some(Workload {
        shape,
        count: *count,
        tariff: facts.tariff(),
        profile,
        headroom: rule.headroom,
        floor: rule.floor,
        from,
        length: rule.window,
        // A sum under the floor shows that no one GPU reached it.
        gpu_peak: gpu_load * 100.0,
        gpu: each(EndpointSignal::GpuMean, cards),
        cpu: each(EndpointSignal::CpuMean, vcpus),
        memory_bus: None,
        watts: None,
        requests: usage.series(EndpointSignal::Requests, variant),
        is_inference: true,
        is_auto_scaled: endpoint.scaling.known().is_some_and(|scaling| scaling.governs(&variant.name)),
    })
}

/// The rule's type if it fits; or else fewer instances; or else, to report, a smaller type of the family.
fn smaller(
    variant: &Variant,
    rule: &Rule,
    workload: &Workload<'_>,
    advice: &mut Vec<Advice>,
    sized: &mut Vec<Value>,
) -> Option<Smaller> {
    let Workload { shape, tariff, profile, headroom, count, .. } = *workload;
    let ranking =
        Question { current: shape, tariff, profile, headroom, to: rule.to.as_deref(), is_offered: &|_| true }.rank();
    advice.extend(ranking.advice(count));
    sized.push(json!({ "variant": variant.name, "profile": profile, "runners_up": ranking.runners_up() }));
    let name = &variant.name;
    let retyped = ranking.target().and_then(|target| {
        let (to, saving) = (&target.shape.name, target.monthly_saving_usd? * f64::from(count));
        Some(Smaller {
            variant: name.clone(),
            instance_type: to.clone(),
            count,
            change: PartChange::Type { name: name.clone(), to: to.clone() },
            monthly_saving_usd: saving,
            is_allowed: rule.to.is_some(),
        })
    });
    // Every instance holds the whole model, so only the GPU and CPU load moves onto the ones that are left.
    let busiest = profile.vcpus.map(|vcpus| (vcpus / f64::from(shape.vcpus)).max(profile.gpu_load / shape.cards));
    let needed =
        busiest.map(|share| ((share * f64::from(count) * (1.0 + headroom / 100.0) - 1e-9).ceil() as u32).max(1));
    let fewer = needed.filter(|needed| *needed < count && !workload.is_auto_scaled).zip(tariff.monthly_usd(shape)).map(
        |(needed, each)| Smaller {
            variant: name.clone(),
            instance_type: shape.name.clone(),
            count: needed,
            change: PartChange::Count { name: name.clone(), from: count, to: needed },
            monthly_saving_usd: each * f64::from(count - needed),
            is_allowed: true,
        },
    );
    if rule.to.is_some() { retyped.or(fewer) } else { fewer.or(retyped) }
}

fn flag(endpoint: &Endpoint, detail: &Detail, rule: &Rule, mut options: Vec<Smaller>) -> Assessment {
    let is_actionable = options.iter().any(|option| option.is_allowed);
    options.retain(|option| option.is_allowed == is_actionable);
    let parts: Vec<_> = options.iter().map(|option| option.change.clone()).collect();
    let change = PartChange::list(&parts);
    let mut guards = guards::before_deleting(endpoint);
    let retyped = options.iter().find(|option| matches!(option.change, PartChange::Type { .. }));
    if retyped.is_none() {
        // A change of count builds nothing anew, and leaves scaling alone.
        guards.retain(|guard| guard.code != HoldCode::CannotRebuild);
    }
    let shapes: Vec<_> =
        options.iter().map(|option| (option.variant.as_str(), option.instance_type.as_str(), option.count)).collect();
    let spec = Blueprint::of(endpoint)
        .filter(|_| is_actionable)
        .map(|from| OperationSpec::ChangeEndpoint(ChangeEndpoint::new(from, &shapes, detail.modified_at)));
    let saving = round(options.iter().map(|option| option.monthly_saving_usd).sum(), 2);
    Assessment {
        guards,
        target_type: retyped.or(options.first()).map(|option| option.instance_type.clone()),
        monthly_saving_usd: Some(if detail.is_prepaid() { 0.0 } else { saving }),
        change: is_actionable.then_some(Downsize::Parts(parts)),
        only_reported: (!is_actionable && rule.action == Action::Downsize)
            .then_some("an endpoint's type changes only to the rule's `to`"),
        spec,
        ..Assessment::flagged(format!(
            "its peaks over {}, with {}% to spare, allow moving variant {change}",
            rule.window, rule.headroom
        ))
    }
}
