//! What a machine must do before its stop, and whether that is worth it. Only the machine knows what is on its disk, so it is asked first.

use super::data::{Instance, Metric};
use super::guards;
use super::operation::Call as InstanceCall;
use super::signals::Signal;
use crate::domain::catalog::{self, HOURS_A_MONTH};
use crate::domain::fetched::Fetched;
use crate::domain::finding::{Hold, HoldCode, Loss};
use crate::domain::format::{bytes, dollars, round};
use crate::domain::host::{Contents, Disk, DiskCopy, Inspection, Preparation, Question, Reply, Step};
use crate::domain::kind::Kind;
use crate::domain::kinds::judge::{Assessment, Facts};
use crate::domain::kinds::{Call, OperationSpec};
use crate::domain::off_hours::LAST_STOP_LEAD;
use crate::domain::policy::{Condition, Rule};
use crate::domain::region::partition;
use crate::domain::series::{BUCKET, Series, Window};
use crate::domain::target::Target;
use crate::domain::time::{DAY, HOUR, Span, Time};

const LONGEST_SAVE: Span = Span::hours(6);
/// 100 MB a second, until the machine has timed a restore of its own. The smallest GPU types sustain more.
const SECONDS_A_GB: f64 = 10.0;
const FILES_A_SECOND: f64 = 2000.0;
/// A GB is about 250 objects, each written once and read once.
const REQUESTS_USD_A_GB: f64 = 0.0014;
const NIGHTS_A_MONTH: f64 = 22.0;
/// Of a local disk's size, once it has a file system.
const USABLE_SHARE: f64 = 0.9;

/// What the rule asks of this machine's local disks.
pub fn disk(instance: &Instance, rule: &Rule) -> Disk {
    let has_none = instance.spec.known().is_some_and(|spec| spec.local_disk_gb == 0);
    if has_none { Disk::Ignore } else { asked_of(instance, rule) }
}

fn asked_of(instance: &Instance, rule: &Rule) -> Disk {
    match rule.save_to {
        _ if rule.discards_local_disk || instance.tags.discards_local_disk() => Disk::Ignore,
        Some(_) => Disk::Save,
        None if rule.discards_caches => Disk::Caches,
        // An owner who set a timer has asked for the stop, whatever is on disk.
        None if rule.when == Condition::Overdue => Disk::Ignore,
        None => Disk::Empty,
    }
}

/// Adds to an assessment whose guards, losses, saving and operation are otherwise complete.
pub fn add(facts: Facts<'_>, instance: &Instance, rule: &Rule, assessment: &mut Assessment) {
    if !assessment.is_flagged() || !rule.asks_hosts() {
        return;
    }
    let (disk, target) = (disk(instance, rule), Target::new(Kind::Instance, &instance.id));
    let local_data = guards::local_data(instance, facts.now);
    let scope = &facts.estate.scope;
    let arn =
        format!("arn:{}:ec2:{}:{}:instance/{}", partition(&scope.region), scope.region, scope.account, instance.id);
    let prepare = |disk| {
        let save_to = rule.save_to.as_ref().filter(|_| disk == Disk::Save).map(|folder| format!("{folder}{arn}/"));
        Preparation { disk, save_to, hooks_within: rule.before_stop, save_within: LONGEST_SAVE, stop_by: None }
    };
    // An undo is a stop too, of the new type, with whatever has been put on its disk by then.
    if let Some(OperationSpec::Resize(resize)) = &mut assessment.spec {
        let has_disk = catalog::shape(&resize.to).is_none_or(|shape| shape.local_disk_gb > 0);
        let disk = Some(asked_of(instance, rule)).filter(|disk| has_disk && *disk != Disk::Empty);
        let preparation = prepare(disk.unwrap_or(Disk::Ignore));
        resize.before_undo =
            (preparation.disk != Disk::Ignore || rule.before_stop.is_some()).then(|| Box::new(preparation));
    }
    // A hook can write to a disk that was empty.
    if rule.before_stop.is_none() && (disk == Disk::Ignore || local_data.is_none()) {
        return;
    }
    let mut preparation = prepare(disk);
    if matches!(disk, Disk::Caches | Disk::Save) {
        assessment.loses.retain(|loss| Some(loss) != local_data.clone().map(Loss::Other).as_ref());
    }

    let entry = facts.ledger.entry(&target);
    if let Some(declined) = entry.and_then(|entry| entry.declined.as_ref()).filter(|it| facts.now < it.retry_at()) {
        let lever = format!("mend that on the machine; it is asked again after {}", declined.retry_at().friendly());
        assessment.guards.push(Hold::new(
            HoldCode::BeforeStop,
            format!("its last stop was called off: {}", declined.why),
            lever,
        ));
    } else if facts.ledger.open_operation(&target).is_none() {
        let since = instance.launched_at.max(assessment.worked_until.unwrap_or(instance.launched_at));
        let inspection = entry.and_then(|entry| entry.inspections.get(&rule.name));
        match inspection.filter(|it| is_still_valid(it, rule, disk, since, facts.now)).map(|it| &it.reply) {
            Some(reply @ Reply::Answered(answer)) if reply.objection(disk).is_none() => {
                let contents = answer.contents.clone().unwrap_or_default();
                weigh(facts, instance, rule, &contents, &mut preparation, assessment);
            }
            reply => {
                assessment.guards.push(without_an_answer(reply.and_then(|reply| reply.objection(disk)), rule));
                let question = Question::new(Step::Inspect, &preparation, "0".to_owned(), facts.now);
                let call = Call::Instance(InstanceCall::AskHost { id: instance.id.clone(), question });
                assessment.inspection = reply.is_none().then(|| Box::new(call));
            }
        }
    }
    match &mut assessment.spec {
        Some(OperationSpec::Stop(stop)) => stop.preparation = Some(preparation),
        Some(OperationSpec::Resize(resize)) => resize.preparation = Some(preparation),
        _ => {}
    }
}

/// An answer lasts until the machine works or restarts, and a day at most. One that failed is tried again sooner.
fn is_still_valid(inspection: &Inspection, rule: &Rule, disk: Disk, since: Time, now: Time) -> bool {
    let lasts = if inspection.reply.objection(disk).is_some() { HOUR } else { DAY };
    inspection.settings == rule.fingerprint()
        && inspection.asked_at >= since.min(now - BUCKET)
        && now - inspection.read_at.unwrap_or(inspection.asked_at) < lasts
}

fn without_an_answer(objection: Option<&str>, rule: &Rule) -> Hold {
    match objection {
        Some(why) => {
            let lever = "see docs/before-stop.md#what-a-machine-needs; it is asked again within the hour";
            Hold::new(HoldCode::BeforeStop, format!("it cannot get ready to stop: {why}"), lever)
        }
        None => {
            let lever = match rule.action.reclaims() && !rule.dry_run {
                true => "wait: a sweep with --apply asks it through Systems Manager, and the next reads the answer",
                false => "it is asked once the rule acts; until then, run sudo gpusweep-host inspect on it",
            };
            Hold::new(HoldCode::Uninspected, "it has not yet said whether it can get ready to stop", lever)
        }
    }
}

fn weigh(
    facts: Facts<'_>,
    instance: &Instance,
    rule: &Rule,
    contents: &Contents,
    preparation: &mut Preparation,
    assessment: &mut Assessment,
) {
    let mut hold = |detail: String, lever: &str| assessment.guards.push(Hold::new(HoldCode::LocalDisk, detail, lever));
    if contents.files > 0 && preparation.disk != Disk::Save {
        hold(
            format!("a stop erases {}", contents.in_words()),
            "move or delete those, or set local_disk: save in the rule",
        );
    }
    if let Some(folder) = rule.save_to.as_ref().filter(|_| preparation.disk == Disk::Save && contents.files > 0) {
        const LEVER: &str = "move or delete its largest files, or let its owner discard the disk";
        let gb = contents.bytes as f64 / 1e9;
        let seconds = gb * contents.seconds_a_gb.unwrap_or(SECONDS_A_GB) + contents.files as f64 / FILES_A_SECOND;
        let seconds = Span::seconds(seconds.ceil().min(1e9) as i64);
        let storage = facts.tariff().objects("STANDARD", contents.bytes).map_or(0.0, |price| price.monthly_usd);
        // It runs on while it saves, and starts early to restore.
        let runs_a_month = if assessment.off_hours.is_some() { NIGHTS_A_MONTH } else { 1.0 };
        let hourly = facts.tariff().instance(instance).map_or(0.0, |price| price.monthly_usd) / HOURS_A_MONTH;
        let each_time = gb * REQUESTS_USD_A_GB + 2.0 * hourly * seconds.as_seconds() as f64 / 3600.0;
        let cost = round(storage + each_time * runs_a_month, 2);

        let stop_by = assessment.off_hours.as_ref().map(|terms| terms.hours_begin_at - LAST_STOP_LEAD - seconds);
        let room =
            assessment.target_type.as_deref().and_then(catalog::shape).map(|shape| (shape, shape.local_disk_gb as f64));
        let what = contents.in_words();
        if seconds > LONGEST_SAVE {
            hold(
                format!(
                    "saving its disk would take about {}, and {LONGEST_SAVE} is allowed: {what}",
                    seconds.roughly()
                ),
                LEVER,
            );
        } else if let Some(saving) = assessment.monthly_saving_usd.filter(|saving| cost > *saving) {
            hold(
                format!("saving its disk would cost {} a month, to save {}: {what}", dollars(cost), dollars(saving)),
                LEVER,
            );
        } else if stop_by.is_some_and(|latest| facts.now + seconds > latest) {
            let time = seconds.roughly();
            hold(
                format!("its files take about {time} each way, and could not be back for its owner's hours: {what}"),
                LEVER,
            );
        } else if let Some((shape, _)) = room.filter(|(_, size)| gb > size * USABLE_SHARE) {
            hold(format!("the local disk of a {} has no room for {what}", shape.name), LEVER);
        } else {
            assessment.monthly_saving_usd = assessment.monthly_saving_usd.map(|saving| round(saving - cost, 2));
            preparation.stop_by = stop_by;
            preparation.save_within = stop_by.map_or(LONGEST_SAVE, |latest| LONGEST_SAVE.min(latest - facts.now));
            let Contents { bytes, files, .. } = *contents;
            assessment.disk_copy =
                Some(Box::new(DiskCopy { to: folder.to_string(), bytes, files, seconds, monthly_cost_usd: cost }));
        }
    }
    let caches =
        format!("{} of caches on its local disk, which can be fetched again", bytes(contents.cache_bytes as f64));
    assessment.loses.extend((contents.cache_bytes > 0).then_some(Loss::Other(caches)));
}

/// What the machine did to get ready is not its owner's work. GPU use, memory that grows, and typing still are.
pub fn discount_own_work(instance: &mut Instance, window: Window) {
    let Fetched::Known(metrics) = &mut instance.metrics else { return };
    for metric in metrics {
        match metric.signal {
            Signal::CpuPercent | Signal::NetworkInBytes | Signal::NetworkOutBytes | Signal::DiskBytes => {
                change(&mut metric.values, window, |value| value, |_| 0.0)
            }
            Signal::MemoryUsedMib => discount_freed_memory(metric, window),
            _ => {}
        }
    }
}

/// A hook may end the process that held it. The earlier readings are lowered to match, so that the latest stay true.
fn discount_freed_memory(metric: &mut Metric, window: Window) {
    let Some(peaks) = metric.values.known() else { return };
    let before = peaks.since(peaks.start).rfind(|(at, _)| *at + peaks.period <= window.start);
    let after = peaks.since(window.end).find(|(at, _)| *at >= window.end);
    let after = after.or_else(|| metric.lows.known().unwrap_or(peaks).newest());
    let Some(((_, before), (_, after))) = before.zip(after) else { return };
    let freed = (before - after).max(0.0);
    for read in [&mut metric.values, &mut metric.lows] {
        change(read, window, |mib| (mib - freed).max(0.0), |mib| mib.max(before) - freed);
    }
}

/// Changes the readings from before `window`, and those of the periods that it touches.
fn change(read: &mut Fetched<Series>, window: Window, earlier: impl Fn(f64) -> f64, within: impl Fn(f64) -> f64) {
    let Fetched::Known(series) = read else { return };
    let changed = |(index, value): (usize, Option<f64>)| match series.start + series.period.times(index) {
        at if at + series.period <= window.start => value.map(&earlier),
        at if at < window.end => value.map(&within),
        _ => value,
    };
    series.values = series.values.iter().enumerate().map(changed).collect();
}
