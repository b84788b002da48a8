//! Reasons why a stop would fail, backfire, save nothing or destroy something.

use super::data::{Instance, Prepaid};
use super::signals::Signal;
use super::{accelerators, before_stop};
use crate::domain::finding::{Hold, HoldCode, Loss};
use crate::domain::format::{bytes, gibibytes};
use crate::domain::host::Disk;
use crate::domain::kinds::estate::Estate;
use crate::domain::kinds::managers::{self, Change};
use crate::domain::kinds::replay::{Indexer, sign};
use crate::domain::policy::{Condition, GpuMemory, Rule};
use crate::domain::tags::{LOCAL_DISK, Tags, same_text};
use crate::domain::time::Time;

/// The driver keeps less than this of a GPU's memory for itself.
pub const DRIVERS_OWN_MIB: f64 = 100.0;
/// More than a bare CUDA context or a desktop takes, so someone has loaded something.
pub const LOADED_MIB: f64 = 1024.0;

pub fn cannot_stop(estate: &Estate, instance: &Instance, change: Change) -> Vec<Hold> {
    let setup = &instance.setup;
    let mut holds = managed(estate, instance, change);
    if setup.spot {
        holds.extend(match instance.spot_can_stop.get() {
            Ok(true) => None,
            Ok(false) => Some(Hold::new(
                HoldCode::Spot,
                "it is a spot instance whose request does not let it stop",
                "its owner can terminate it",
            )),
            Err(why) => Some(Hold::unreadable("its spot request", why)),
        });
    }
    holds.extend(match instance.stop_protection.get() {
        Ok(false) => None,
        Ok(true) => {
            Some(Hold::new(HoldCode::StopProtection, "it has stop protection", "its owner can switch that off"))
        }
        Err(why) => Some(Hold::unreadable("its stop protection", why)),
    });
    if setup.instance_store_root {
        holds.push(Hold::new(
            HoldCode::InstanceStoreRoot,
            "it boots from instance store, so it cannot stop",
            "its owner can terminate it",
        ));
    }
    holds.extend(setup.prepaid().map(|prepaid| {
        let (place, lever) = match prepaid {
            Prepaid::Reservation(id) => {
                (format!("in reserved capacity ({id})"), "give the capacity other work, or cancel the reservation")
            }
            Prepaid::Host => ("on a Dedicated Host".to_owned(), "give the host other work, or empty it and release it"),
            Prepaid::Outpost => ("on an Outpost".to_owned(), "give the capacity other work"),
        };
        Hold::new(HoldCode::ReservedCapacity, format!("it sits {place}, which bills whether it runs or not"), lever)
    }));
    holds
}

/// A tag says most about who runs it. Karpenter and Auto Scaling, for example, launch through fleets.
fn managed(estate: &Estate, instance: &Instance, change: Change) -> Vec<Hold> {
    let mut holds = managers::holds(&instance.tags, change);
    let fleet = || in_fleet(instance).filter(|_| change != Change::Group);
    if holds.iter().all(|hold| hold.code != HoldCode::Managed) {
        let operator = instance.setup.operator.as_deref().map(managers::operated_by);
        holds.extend(operator.or_else(|| in_cluster(estate, instance)).or_else(fleet));
    }
    holds
}

/// A node can join a cluster without any of the usual tags.
fn in_cluster(estate: &Estate, instance: &Instance) -> Option<Hold> {
    let cluster = estate.clusters().iter().find(|cluster| cluster.instance_ids.contains(&instance.id))?;
    let detail = format!("it is a node of the Kubernetes cluster {}", cluster.name);
    Some(Hold::new(HoldCode::Managed, detail, "scale its node group down").set_in("a Kubernetes cluster"))
}

fn in_fleet(instance: &Instance) -> Option<Hold> {
    let fleet = instance.fleet()?.id();
    let effect = match instance.fleet_replaces_it.known() {
        Some(false) => return None,
        Some(true) => "which would replace it",
        None => "which could not be described, and may replace it",
    };
    let detail = format!("it belongs to the fleet {fleet}, {effect}");
    Some(Hold::new(HoldCode::Managed, detail, "lower the fleet's target capacity").set_in("EC2 Fleet"))
}

pub fn local_disk(instance: &Instance, rule: &Rule, now: Time) -> Option<Hold> {
    if before_stop::disk(instance, rule) != Disk::Empty {
        return None;
    }
    let lever = format!(
        "have gpusweep-agent show it empty, set local_disk: discard, discard-caches or save in the rule, or tag it with the key {LOCAL_DISK} and the value discard"
    );
    Some(Hold::new(HoldCode::LocalDisk, format!("a stop erases {}", local_data(instance, now)?), lever))
}

/// For a backtest: [`local_disk`] goes on holding until a fresh reading shows the disk empty.
pub fn index_local_disk(instance: &Instance, indexer: &mut Indexer) {
    let all = || instance.signals(Signal::LocalDiskUsedBytes).filter_map(|metric| metric.values.known());
    all().for_each(|series| indexer.follow(series, sign));
    let (empty, lag) =
        (Vec::from_iter(all().map(|series| indexer.buckets_where(series, |used| used == 0.0))), indexer.lag);
    indexer.add_guard(HoldCode::LocalDisk, move |_, now| !empty.iter().any(|empty| empty.any(now - lag, now)));
}

/// What its local disks may hold. `None` if it has none, or they are shown to be empty.
pub fn local_data(instance: &Instance, now: Time) -> Option<String> {
    let size = instance.spec.known().map(|spec| spec.local_disk_gb);
    let used = instance.highest(Signal::LocalDiskUsedBytes).ok().flatten().and_then(|series| series.current(now));
    match (size, used) {
        (Some(0), _) | (_, Some((_, 0.0))) => None,
        (_, Some((_, used))) if used > 0.0 => Some(format!("the {} on its local NVMe disk", bytes(used))),
        (Some(size), _) => Some(format!("whatever is on its {size} GB of local NVMe disk")),
        (None, _) => Some("whatever is on any local NVMe disk".to_owned()),
    }
}

/// For what gpusweep means to start again itself.
pub fn cannot_start_again(instance: &Instance) -> Vec<Hold> {
    let lever = "enable the key, and let the sweeper use kms:DescribeKey and kms:CreateGrant on it, directly as well as through EC2";
    let hold = |key| Hold::new(HoldCode::KmsKey, format!("it could stop but not start again: {key}"), lever);
    match instance.unusable_keys.get() {
        Ok(keys) => keys.iter().map(hold).collect(),
        Err(why) => vec![Hold::unreadable("whether its disks' keys would let it start again", why)],
    }
}

/// Only a capture that was made under another policy lacks its keys, and nothing acts on a capture.
pub fn cannot_wake(instance: &Instance, rule: &Rule) -> Vec<Hold> {
    if rule.owes_wakes() && instance.unusable_keys.is_fetched() { cannot_start_again(instance) } else { Vec::new() }
}

pub fn gpu_memory(instance: &Instance, rule: &Rule, now: Time) -> Option<Hold> {
    let (detail, lever) = match (rule.gpu_memory, gpu_memory_mib(instance, now)) {
        (GpuMemory::Discard, _) => return None,
        (GpuMemory::Keep, Some(mib)) if mib < LOADED_MIB => return None,
        (GpuMemory::Keep, Some(mib)) => {
            (format!("a session has {} of GPU memory in use", gibibytes(mib)), "its owner can end that session")
        }
        (GpuMemory::Keep, None) => (
            "its GPU memory has no fresh reading, so a session may be loaded".to_owned(),
            "publish each GPU's memory, or remove gpu_memory: keep from the rule",
        ),
    };
    Some(Hold::new(HoldCode::GpuMemory, detail, lever))
}

/// In use on all its GPUs together, by the source that shows most. `None` if there is no fresh reading.
fn gpu_memory_mib(instance: &Instance, now: Time) -> Option<f64> {
    let sums = accelerators::readings(instance, Signal::MemoryUsedMib).into_iter().filter_map(|readings| {
        let current = readings.units.iter().filter_map(|unit| unit.peaks.current(now));
        current.map(|(_, mib)| mib).filter(|mib| Signal::MemoryUsedMib.is_plausible(*mib)).reduce(|sum, mib| sum + mib)
    });
    sums.reduce(f64::max)
}

/// What the owner should know before a stop.
pub fn losses(instance: &Instance, now: Time) -> Vec<Loss> {
    let mut all = in_gpu_memory(instance, now);
    // The amount of memory comes first, and the session last.
    let place = all.len().min(1);
    all.splice(
        place..place,
        [local_data(instance, now), public_address(instance)].into_iter().flatten().map(Loss::Other),
    );
    all
}

pub fn in_gpu_memory(machine: &Instance, now: Time) -> Vec<Loss> {
    let mib = gpu_memory_mib(machine, now).unwrap_or(0.0);
    let memory = (mib >= DRIVERS_OWN_MIB).then(|| Loss::Other(format!("{} of GPU memory in use", gibibytes(mib))));
    memory.into_iter().chain((mib >= LOADED_MIB).then_some(Loss::LoadedSession)).collect()
}

/// When `gpu_memory: keep` holds a machine.
pub fn while_loaded() -> String {
    format!("{} or more of GPU memory is in use", gibibytes(LOADED_MIB))
}

/// When `local_disk: keep` holds a machine.
pub fn while_disk_is_used() -> String {
    format!("its local NVMe disk is not shown to be empty, and {LOCAL_DISK} is not discard")
}

/// When [`doubt_about_disk`] holds a machine, if it holds this one now.
pub fn while_disk_is_in_doubt(tags: &Tags, rule: &Rule) -> Option<String> {
    doubt_about_disk(tags, rule).map(|_| format!("its {LOCAL_DISK} tag says anything but discard"))
}

fn public_address(instance: &Instance) -> Option<String> {
    instance.setup.ephemeral_ip.as_ref().map(|ip| format!("its public IP {ip}, which is not Elastic"))
}

/// What any of this rule's stops may lose, and what would hold one, whatever the readings are now.
pub fn usual_terms(instance: &Instance, rule: &Rule) -> (Vec<String>, Vec<String>) {
    let (mut loses, mut holds) = (vec!["its running processes".to_owned()], Vec::new());
    match rule.gpu_memory {
        GpuMemory::Discard => loses.push("any session that is loaded in GPU memory".to_owned()),
        GpuMemory::Keep => holds.push(while_loaded()),
    }
    const CACHES: &str = "the caches on its local NVMe disk";
    match before_stop::disk(instance, rule) {
        Disk::Ignore if instance.spec.known().is_some_and(|spec| spec.local_disk_gb == 0) => {}
        Disk::Ignore => loses.push("whatever is on its local NVMe disk".to_owned()),
        Disk::Empty => holds.push(while_disk_is_used()),
        Disk::Caches => {
            loses.push(CACHES.to_owned());
            holds.push("its local NVMe disk holds anything but caches".to_owned());
        }
        Disk::Save => {
            loses.push(format!("{CACHES}, whose other files are saved and put back"));
            holds.push("its saved files could not be back for your hours".to_owned());
        }
    }
    holds.extend(rule.before_stop.map(|_| "one of its hooks objects".to_owned()));
    holds.extend(while_disk_is_in_doubt(&instance.tags, rule));
    holds.extend(cannot_wake(instance, rule).first().map(|_| "its disks' keys may not let it start again".to_owned()));
    loses.extend(public_address(instance));
    (loses, holds)
}

/// A local-disk tag that says anything but `discard` may be asking to keep the disk that this rule would erase.
pub fn doubt_about_disk(tags: &Tags, rule: &Rule) -> Option<Hold> {
    let by_rule =
        rule.discards_local_disk || rule.discards_caches || rule.save_to.is_some() || rule.when == Condition::Overdue;
    let may_erase = by_rule || tags.discards_local_disk();
    let value = tags.values(LOCAL_DISK).find(|value| may_erase && !same_text(value, "discard"))?;
    let detail = format!("its {LOCAL_DISK} tag says `{value}`, which may mean that its local disk is needed");
    Some(Hold::new(HoldCode::LocalDisk, detail, "change that tag's value to discard, or remove the tag"))
}
