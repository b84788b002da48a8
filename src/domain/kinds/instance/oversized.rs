//! The `oversized` condition: in use, and a cheaper shape holds its peaks.

use serde_json::json;

use super::data::Instance;
use super::peers::Clusters;
use super::resize::Resize;
use super::signals::Signal;
use super::{accelerators, busy, guards, idle, missing, profile};
use crate::domain::catalog;
use crate::domain::downsize::Downsize;
use crate::domain::finding::{AdviceCode, Hold, HoldCode, Loss};
use crate::domain::format::{count, gibibytes, round};
use crate::domain::kinds::OperationSpec;
use crate::domain::kinds::judge::{Assessment, Facts};
use crate::domain::kinds::managers::Change;
use crate::domain::policy::{Action, Rule};
use crate::domain::sizing::{Question, Ranking, Workload, advice};
use crate::domain::time::Span;

/// A resize is a stop and a start, so it waits for this much quiet.
pub const QUIET_FIRST: Span = Span::hours(1);

pub fn assess(facts: Facts<'_>, instance: &Instance, rule: &Rule, clusters: &Clusters<'_>) -> Assessment {
    let now = facts.now;
    let peaks = instance.seen_by(|metric| &metric.long_peaks);
    let sources = accelerators::readings(&peaks, Signal::Utilization);
    let expected = match idle::readable(&peaks, now - rule.window) {
        Ok(expected) => expected,
        Err(why) => return Assessment::unknown(why),
    };
    if sources.is_empty() {
        return missing::assess(instance, "it publishes no metrics for each GPU");
    }
    if instance.launched_at > now - rule.window {
        return Assessment::too_recent("started", now - instance.launched_at, rule.window);
    }
    let covers = |readings: &accelerators::Readings<'_>| {
        let window = readings.window(rule.window, now);
        if readings.needs_power() {
            return Err("its GPUs' use can read too low to size by, as under MIG or time slicing".to_owned());
        }
        readings.cover(expected, window, now).map(|_| window)
    };
    let Some(window) = sources.iter().find_map(|readings| covers(readings).ok()) else {
        let shortfalls = Vec::from_iter(sources.iter().filter_map(|readings| covers(readings).err()));
        return missing::assess(instance, &shortfalls.join("; "));
    };
    let Some(sized) = catalog::shape(&instance.instance_type).zip(instance.spec.known()) else {
        return Assessment::unknown(format!(
            "{} is not in the catalog, so nothing can be compared with it",
            instance.instance_type
        ));
    };
    let workload = profile::workload(facts, instance, &peaks, window, sized, rule);
    let mut assessment = choose(facts, instance, rule, &workload);
    if assessment.is_flagged() {
        guard(facts, instance, rule, clusters, &mut assessment);
    }
    assessment
}

fn choose(facts: Facts<'_>, instance: &Instance, rule: &Rule, workload: &Workload<'_>) -> Assessment {
    let mut advice = advice::all(workload);
    let has = |code| advice.iter().any(|advice| advice.code == code);
    let mut evidence =
        json!({ "window_start": workload.from, "profile": workload.profile, "headroom_percent": rule.headroom });
    let offered =
        facts.estate.offerings.get(&instance.setup.zone).map_or(Err("it was not fetched"), |offered| offered.get());
    let assessment = match offered {
        _ if workload.gpu_peak < rule.floor => {
            Assessment::clear(format!("its GPUs did no work in {}, which is a matter for an idle rule", rule.window))
        }
        _ if has(AdviceCode::PossiblyHung) => {
            Assessment::clear("its job may have hung, so its figures say nothing of its needs")
        }
        _ if has(AdviceCode::DataLoaderBound) => {
            Assessment::clear("its CPU holds its GPU back, so a smaller type would be slower still")
        }
        Err(why) => {
            Assessment::unknown(format!("the types offered in {} could not be read: {why}", instance.setup.zone))
        }
        Ok(offered) => {
            let Workload { shape, tariff, profile, headroom, .. } = *workload;
            let ranking = Question {
                current: shape,
                tariff,
                profile,
                headroom,
                to: rule.to.as_deref(),
                is_offered: &|name| offered.contains(name),
            }
            .rank();
            advice.extend(ranking.advice(1));
            evidence["runners_up"] = ranking.runners_up().into();
            verdict(instance, rule, workload, &ranking)
        }
    };
    Assessment { advice, ..assessment.with_evidence(evidence) }
}

fn verdict(instance: &Instance, rule: &Rule, workload: &Workload<'_>, ranking: &Ranking) -> Assessment {
    let profile = workload.profile;
    let needs = [
        Some(count(profile.gpus_in_use as usize, "GPU")),
        profile.vram_mib.map(|mib| format!("{} of VRAM", gibibytes(mib))),
        profile.vcpus.map(|vcpus| format!("{} vCPUs", round(vcpus, 1))),
        profile.ram_gib.map(|gib| format!("{} GiB of RAM", round(gib, 1))),
    ];
    let needs = format!(
        "over {} it needed at most {}",
        rule.window,
        needs.into_iter().flatten().collect::<Vec<_>>().join(", ")
    );
    let Some(target) = ranking.target() else {
        return match ranking.unproven() {
            Some(candidate) => {
                Assessment::unknown(format!("{needs}; {} may fit, but {}", candidate.shape.name, candidate.why_not()))
            }
            None => Assessment::clear(format!("{needs}, and no cheaper type that the rule allows holds that")),
        };
    };
    let to = &target.shape.name;
    Assessment {
        target_type: Some(to.clone()),
        change: Some(Downsize::ToType(to.clone())),
        monthly_saving_usd: if instance.setup.prepaid().is_some() { Some(0.0) } else { target.monthly_saving_usd },
        // Types are compared at their prices for Linux on shared hardware.
        is_saving_estimated: instance.setup.has_own_price(),
        spec: Some(OperationSpec::Resize(Resize::new(&instance.instance_type, to, instance.launched_at))),
        ..Assessment::flagged(format!("{needs}, which {to} holds with {}% to spare", rule.headroom))
    }
}

fn guard(facts: Facts<'_>, instance: &Instance, rule: &Rule, clusters: &Clusters<'_>, assessment: &mut Assessment) {
    let now = facts.now;
    assessment.guards.extend(guards::doubt_about_disk(&instance.tags, rule));
    assessment.guards.extend(guards::cannot_stop(facts.estate, instance, Change::Resize));
    assessment.guards.extend(guards::local_disk(instance, rule, now));
    assessment.guards.extend(guards::gpu_memory(instance, rule, now));
    if instance.setup.spot && !assessment.guards.iter().any(|guard| guard.code == HoldCode::Spot) {
        assessment.guards.push(Hold::new(
            HoldCode::Spot,
            "a spot instance's type cannot be changed",
            "request a smaller one",
        ));
    }
    assessment.loses = guards::losses(instance, now);
    assessment.loses.push(Loss::Other("its running processes, as it is stopped and started".to_owned()));
    if rule.action != Action::Downsize {
        return;
    }
    assessment.guards.extend(guards::cannot_start_again(instance));

    let last_hour = idle::assess_over(instance, rule.floor, QUIET_FIRST, now);
    if !last_hour.is_flagged() {
        assessment.delays.push(Hold::new(
            HoldCode::BusyGpu,
            format!("its last hour is not shown idle: {}", last_hour.reason),
            "wait: it is resized once its GPUs have been quiet for an hour",
        ));
    }
    assessment.delays.extend(busy::check(instance, &rule.host, QUIET_FIRST, now).holds);
    assessment.delays.extend(clusters.busy_peers(instance, rule, QUIET_FIRST, now));
}
