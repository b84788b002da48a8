//! Suggestions from a workload's measurements. Each is given only where its data is there, and none is acted on.

use std::collections::BTreeSet;

use serde_json::json;

use super::Profile;
use super::workload::{STEADY, Workload};
use crate::domain::catalog::{self, Shape};
use crate::domain::finding::{Advice, AdviceCode};
use crate::domain::format::{dollars, gibibytes, percent, round};
use crate::domain::prices::Tariff;
use crate::domain::time::{Span, Time};

/// On an H100, a hung NCCL job was seen to draw 22% of the card's maximum. Real work draws well over this share.
const HUNG_POWER_SHARE: f64 = 0.35;
const HUNG_AFTER: Span = Span::hours(3);

pub fn all(workload: &Workload<'_>) -> Vec<Advice> {
    let rows = [
        hung,
        data_loader,
        vram_near_full,
        cpu_only,
        serving_hardware,
        inferentia,
        quantize,
        memory_bound,
        auto_scale,
        purchase,
    ];
    rows.into_iter().filter_map(|row| row(workload)).collect()
}

fn hung(load: &Workload<'_>) -> Option<Advice> {
    let (gpu, watts, most) = (load.gpu.as_ref()?, load.watts.as_ref()?, catalog::card(&load.shape.card)?.limit_watts);
    let is_spinning = |(at, value): &(Time, f64)| {
        *value >= 95.0 && watts.at(*at).is_some_and(|drawn| drawn <= most * HUNG_POWER_SHARE)
    };
    let spinning: Vec<_> = gpu.since(load.from).rev().take_while(is_spinning).collect();
    let (since, _) = *spinning.last()?;
    let (length, drawn) = (gpu.period.times(spinning.len()), watts.peak(since)?);
    let text = format!(
        "Its GPUs have read near 100% for {length} while drawing at most {drawn:.0} W of {most:.0} W. A job that hangs in a collective call looks like this: check that it still makes progress."
    );
    let evidence = json!({ "since": since, "peak_watts": drawn });
    (length >= HUNG_AFTER).then(|| load.advise(AdviceCode::PossiblyHung, text, evidence, None))
}

fn data_loader(load: &Workload<'_>) -> Option<Advice> {
    let (gpu, cpu) = (load.gpu.as_ref()?, load.cpu.as_ref()?);
    let working: Vec<_> = gpu.since(load.from).filter(|(_, value)| *value >= 1.0).collect();
    let starved =
        working.iter().filter(|(at, value)| *value < 40.0 && cpu.at(*at).is_some_and(|cpu| cpu >= 85.0)).count();
    if !load.uses_gpu() || load.is_inference || starved < 3 || starved * 2 < working.len() {
        return None;
    }
    let cores_a_gpu = |shape: &Shape| f64::from(shape.vcpus) / shape.cards;
    let roomier = load.cheapest(&load.profile, |shape| {
        shape.family() == load.shape.family() && cores_a_gpu(shape) > cores_a_gpu(load.shape)
    });
    let or_move = roomier
        .map(|shape| format!(", or move to {}, which has more cores for each GPU", shape.name))
        .unwrap_or_default();
    let text = format!(
        "Its CPU is saturated while its GPU waits, so the data loader is the limit. Preprocess ahead of time or on the GPU{or_move}."
    );
    let roomier = roomier.map(|shape| &shape.name);
    let evidence = json!({ "starved_periods": starved, "working_periods": working.len(), "type": roomier });
    Some(load.advise(AdviceCode::DataLoaderBound, text, evidence, None))
}

fn vram_near_full(load: &Workload<'_>) -> Option<Advice> {
    let room = if load.profile.vram_is_summed { load.shape.total_vram_mib() } else { load.shape.vram_mib? };
    let used = load.profile.vram_mib.filter(|used| room > 0.0 && *used >= 0.9 * room)?;
    let next =
        load.cheapest(&load.profile, |shape| shape.can_replace(load.shape) && shape.vram_mib > load.shape.vram_mib);
    let step_up = next
        .map(|shape| format!(" The next size is {} ({} a card).", shape.name, gibibytes(shape.vram_mib.unwrap_or(0.0))))
        .unwrap_or_default();
    let text = format!(
        "VRAM peaked at {} of {}, so it risks running out.{step_up} TensorFlow, JAX and vLLM reserve nearly all of it by default, and so look full whatever they need.",
        gibibytes(used),
        gibibytes(room)
    );
    let evidence = json!({ "peak_vram_mib": used.round(), "vram_mib": room, "type": next.map(|shape| &shape.name) });
    Some(load.advise(AdviceCode::VramNearFull, text, evidence, None))
}

fn cpu_only(load: &Workload<'_>) -> Option<Advice> {
    let works_on_cpu = load.share(&load.cpu, |cpu| cpu * f64::from(load.shape.vcpus) / 100.0 >= 0.75) >= STEADY / 2.0;
    if load.uses_gpu() || !(load.has_steady_traffic() || works_on_cpu) {
        return None;
    }
    let needs = Profile {
        gpus_in_use: 0,
        gpu_load: 0.0,
        vram_mib: None,
        vcpus: Some(load.profile.vcpus?),
        ram_gib: Some(load.profile.ram_gib?),
        ..load.profile
    };
    let fitting = catalog::shapes().filter(|shape| {
        shape.cards == 0.0 && shape.arch == load.shape.arch && needs.outgrows(shape, load.headroom).is_none()
    });
    // The catalog prices CPU types for EC2 in us-east-1 alone, which still puts them in order.
    let shape = Tariff::bundled("us-east-1").cheapest(fitting)?;
    let name = format!("{}{}", if load.shape.is_ml() { "ml." } else { "" }, shape.name);
    let text = format!(
        "It works steadily while its GPU peaks at {}. Try it on {name}, which holds its CPU and RAM.",
        percent(load.gpu_peak)
    );
    let evidence = json!({ "type": name, "peak_gpu_percent": round(load.gpu_peak, 1) });
    Some(load.advise(AdviceCode::CpuOnly, text, evidence, catalog::shape(&name)))
}

fn serving_hardware(load: &Workload<'_>) -> Option<Advice> {
    if load.profile.vram_mib.is_none()
        || !(load.is_inference && load.uses_gpu() && load.shape.family().starts_with('p'))
    {
        return None;
    }
    let shape = load.cheapest(&load.profile, |shape| shape.family().starts_with('g') && load.would_save_on(shape))?;
    let text = format!(
        "This is inference on hardware built for training. {} ({}) holds it; check its latency first.",
        shape.name, shape.card
    );
    Some(load.advise(AdviceCode::ServingHardware, text, json!({ "type": shape.name }), Some(shape)))
}

fn inferentia(load: &Workload<'_>) -> Option<Advice> {
    let is_steady_on_nvidia = load.has_steady_traffic() && load.uses_gpu() && load.shape.card.starts_with("NVIDIA");
    if load.profile.vram_mib.is_none() || !is_steady_on_nvidia {
        return None;
    }
    let shape = load.cheapest(&load.profile, |shape| shape.family() == "inf2")?;
    let text = format!(
        "Steady inference may suit Inferentia, once the model is compiled for Neuron. Load-test {0} with: aws sagemaker create-inference-recommendations-job \
         --job-name try-inferentia --job-type Advanced --role-arn ROLE --input-config 'ModelName=MODEL,EndpointConfigurations=[{{InstanceType={0}}}]'.",
        shape.name
    );
    Some(load.advise(AdviceCode::Inferentia, text, json!({ "type": shape.name }), Some(shape)))
}

fn quantize(load: &Workload<'_>) -> Option<Advice> {
    let vram =
        load.profile.vram_mib.filter(|_| load.uses_gpu() && load.mean(&load.gpu).is_some_and(|mean| mean < 60.0))?;
    let cheaper_at = |share: f64| {
        load.cheapest(&Profile { vram_mib: Some(vram * share), ..load.profile }, |shape| load.would_save_on(shape))
    };
    if cheaper_at(1.0).is_some() {
        return None;
    }
    let (at_8, at_4) = (cheaper_at(0.5), cheaper_at(0.25));
    let (bits, shape) = at_8.map(|shape| (8, shape)).or(at_4.map(|shape| (4, shape)))?;
    let text = format!(
        "Only its {} of VRAM keeps it on this tier. If that is mostly 16-bit weights, {bits}-bit ones would fit {}.",
        gibibytes(vram),
        shape.name
    );
    let evidence = json!({ "at_8_bits": at_8.map(|shape| &shape.name), "at_4_bits": at_4.map(|shape| &shape.name) });
    Some(load.advise(AdviceCode::Quantize, text, evidence, Some(shape)))
}

fn memory_bound(load: &Workload<'_>) -> Option<Advice> {
    let (bus, cores) =
        load.mean(&load.memory_bus).zip(load.mean(&load.gpu)).filter(|(bus, cores)| bus > cores && *bus >= 20.0)?;
    let bandwidth = |shape: &Shape| catalog::card(&shape.card)?.bandwidth_gb_s;
    let own = bandwidth(load.shape)?;
    let slower = load.cheapest(&load.profile, |shape| {
        load.would_save_on(shape) && bandwidth(shape).is_some_and(|theirs| theirs < own)
    });
    let warning = slower
        .and_then(|shape| {
            Some(format!(" The cheaper {} has only {} GB/s, and would be slower.", shape.name, bandwidth(shape)?))
        })
        .unwrap_or_default();
    let text = format!(
        "Its memory bus is busier than its cores, so compare cards by memory bandwidth: this one has {own} GB/s.{warning}"
    );
    let evidence =
        json!({ "memory_bus_percent": round(bus, 1), "gpu_percent": round(cores, 1), "bandwidth_gb_s": own });
    Some(load.advise(AdviceCode::MemoryBound, text, evidence, None))
}

fn auto_scale(load: &Workload<'_>) -> Option<Advice> {
    let requests =
        load.requests.as_ref().filter(|_| !load.is_auto_scaled && load.count >= 2 && load.length >= Span::days(3))?;
    let (mut by_hour, mut days) = ([0.0; 24], BTreeSet::new());
    for (at, count) in requests.since(load.from).filter(|(_, count)| *count > 0.0) {
        by_hour[usize::try_from(at.unix().rem_euclid(86_400) / 3600).unwrap_or(0)] += count;
        days.insert(at.floor(Span::days(1)));
    }
    let peak = by_hour.into_iter().fold(0.0, f64::max);
    let needed = by_hour.map(|requests| (f64::from(load.count) * requests / peak).ceil().max(1.0));
    let (least, mean) = (needed.into_iter().fold(f64::MAX, f64::min), needed.iter().sum::<f64>() / 24.0);
    // One busy afternoon is not a daily pattern.
    if Span::days(1).times(days.len()).as_seconds() as f64 <= STEADY * load.length.as_seconds() as f64
        || least * 2.0 > f64::from(load.count)
    {
        return None;
    }
    let saving = load.tariff.monthly_usd(load.shape).map(|each| round(each * (f64::from(load.count) - mean), 2));
    let money = saving.map(|saving| format!(" That would save about {} a month.", dollars(saving))).unwrap_or_default();
    let text = format!(
        "Its traffic peaks daily on a fixed count. Add auto scaling on InvocationsPerInstance, from {least} to {} instances.{money}",
        load.count
    );
    Some(Advice {
        monthly_saving_usd: saving,
        ..load.advise(AdviceCode::AutoScale, text, json!({ "min_instances": least, "max_instances": load.count }), None)
    })
}

fn purchase(load: &Workload<'_>) -> Option<Advice> {
    let mean =
        load.mean(&load.gpu).filter(|_| load.uses_gpu() && load.length >= Span::days(7) && hung(load).is_none())?;
    let (code, text) = match mean {
        60.0.. => (AdviceCode::Commit, "A Savings Plan or a reservation would cost less than on demand."),
        ..30.0 if !load.shape.is_ml() => (
            AdviceCode::OnDemandOrSpot,
            "Stay on demand and stop it between jobs, or use spot if the work can be interrupted.",
        ),
        ..30.0 => (AdviceCode::OnDemandOrSpot, "That is too little to commit to: stay on demand."),
        _ => return None,
    };
    let text = format!("Its GPU use averaged {} over {}. {text}", percent(mean), load.length);
    Some(load.advise(code, text, json!({ "mean_gpu_percent": round(mean, 1) }), None))
}
