//! `snooze` and `timer`, which write a time into one of the owner's tags.

use super::args::Timed;
use super::record::record;
use super::{Finish, Finished, locate, terminal};
use crate::adapters::clock::WallClock;
use crate::domain::fetched::{Fault, Fetched};
use crate::domain::host::Disk;
use crate::domain::kind::Kind;
use crate::domain::kinds::instance::data::Instance;
use crate::domain::kinds::instance::{before_stop, selects};
use crate::domain::kinds::{definition, notebook};
use crate::domain::policy::{Action, Condition, Rule};
use crate::domain::press::Effect;
use crate::domain::scope::Scope;
use crate::domain::tags::{SNOOZE_UNTIL, STOP_AT, Tags};
use crate::domain::target::Target;
use crate::domain::time::{Span, Time};
use crate::engine::observe;
use crate::engine::observe::ports::Observe;
use crate::engine::ports::{ActorFactory, Clock, Cloud};
use crate::setup::{Failure, Settings, Setup};

pub async fn snooze(settings: Settings, timed: &Timed) -> Finished {
    let setup = Setup::with_any_policy(settings).await?;
    let setup = if timed.target.is_in_a_cluster() { setup.knowing_clusters().await? } else { setup };
    let (scope, target) = locate::require(&setup, &timed.target).await?;
    let before = observe::observer(target.kind).tags(&*setup.aws.observer(&scope), &target.id).await;
    let until = write_time(&setup, &scope, &target, timed.duration, SNOOZE_UNTIL).await?;
    terminal::say(&format!(
        "{} in {} is snoozed until {}. After that, any warning starts afresh.",
        target.id,
        scope.region,
        until.friendly()
    ))?;
    let replaced = before.ok().flatten().and_then(|found| Some(found.tags.exact(SNOOZE_UNTIL)?.to_owned()));
    match replaced.map(|text| Time::parse_lenient(&text).ok_or(text)) {
        Some(Ok(old)) if old > until => {
            terminal::say(&format!("That replaces a longer snooze, until {}, and so shortens it.", old.friendly()))?;
        }
        Some(Ok(old)) if old > WallClock.now() => {
            terminal::say(&format!("That replaces a snooze until {}.", old.friendly()))?
        }
        Some(Err(text)) => {
            terminal::say(&format!("That replaces `{text}`, which is not a time, and held it with no end."))?
        }
        _ => {}
    }
    record(&setup, &scope, &target, Effect::Snooze, Some(until)).await;
    Ok(Finish::Complete)
}

pub async fn timer(settings: Settings, timed: &Timed) -> Finished {
    let mut named = timed.target.clone();
    named.kinds.retain(|kind| definition(*kind).condition(Condition::Overdue).is_some());
    let neither = || format!("only an instance or a notebook can have a shutdown timer, and {} is neither", named.id);
    if named.kinds.is_empty() && !named.may_be_tag {
        return Err(Failure::Usage(neither()));
    }
    let setup = Setup::with_stacks_policy(settings).await?;
    let (scope, target) = match locate::find(&setup, &named).await? {
        Some((_, target)) if definition(target.kind).condition(Condition::Overdue).is_none() => {
            return Err(Failure::Usage(neither()));
        }
        Some(found) => found,
        None if timed.target.kinds.len() > 1 => return Err(Failure::Usage(neither())),
        None => return Err(locate::not_found(&setup, &named)),
    };
    let id = &target.id;
    let stops = |rule: &&Rule| rule.when == Condition::Overdue && rule.action == Action::Stop && !rule.dry_run;
    let (cloud, rules) = (setup.aws.observer(&scope), setup.policy.rules.iter().filter(stops));
    let found = match target.kind {
        Kind::Notebook => of_notebook(&*cloud, &scope, id, rules).await?,
        _ => of_instance(&*cloud, &scope, id, rules).await?,
    };
    let Timeable { machine, is_selected, loss } = found.ok_or_else(|| locate::not_found(&setup, &named))?;
    if !machine.is_accelerated() {
        return Err(Failure::Usage(format!(
            "{id} is a {}, which has no accelerator, so no sweep would honour its timer",
            machine.instance_type
        )));
    }

    let at = write_time(&setup, &scope, &target, timed.duration, STOP_AT).await?;
    terminal::say(&format!(
        "{id} in {} is overdue from {}. An `overdue` rule then stops it after its grace, busy or not.",
        scope.region,
        at.friendly()
    ))?;
    record(&setup, &scope, &target, Effect::Timer, Some(at)).await;
    loss.as_deref().map_or(Ok(()), terminal::say)?;
    if setup.settings.policy.is_some() && !is_selected {
        terminal::complain(
            "warning",
            &format!("the policy has no `overdue` rule that would stop this {}", target.kind),
        );
    }
    if let Some(key) = machine.tags.keep() {
        terminal::complain("warning", &format!("it is tagged {key}, which overrides the timer"));
    }
    for (key, correction) in setup.policy.misspelt_tags(&machine.tags) {
        let fix = format!("remove it, or replace it with {correction}");
        terminal::complain("warning", &format!("its tag `{key}` cannot be read, and so overrides the timer: {fix}"));
    }
    Ok(Finish::Complete)
}

struct Timeable {
    machine: Instance,
    /// By a rule that would honour its timer.
    is_selected: bool,
    /// What its owner should know of the stop.
    loss: Option<String>,
}

async fn of_instance(
    cloud: &dyn Observe,
    scope: &Scope,
    id: &str,
    mut rules: impl Iterator<Item = &Rule>,
) -> Result<Option<Timeable>, Fault> {
    let Some(mut machine) = observe::instance::instance(cloud, id).await? else { return Ok(None) };
    let mut specs = cloud.specs(std::slice::from_ref(&machine.instance_type)).await.unwrap_or_default();
    machine.spec = specs.remove(&machine.instance_type).map(Fetched::Known).unwrap_or_default();
    let disk = rules.find(|rule| selects(rule, scope, &machine)).map(|rule| before_stop::disk(&machine, rule));
    let loss = match machine.spec.known().map(|spec| spec.local_disk_gb) {
        Some(0) => None,
        _ if disk == Some(Disk::Save) => Some("Its local NVMe disk is saved first, apart from its caches.".to_owned()),
        _ if disk == Some(Disk::Caches) => {
            Some("It is stopped only if its local NVMe disk holds just caches.".to_owned())
        }
        Some(size) => {
            Some(format!("That stop will erase its {size} GB local NVMe disk: copy off what you need first."))
        }
        None => Some("That stop will erase any local NVMe disk: copy off what you need first.".to_owned()),
    };
    Ok(Some(Timeable { machine, is_selected: disk.is_some(), loss }))
}

async fn of_notebook(
    cloud: &dyn Observe,
    scope: &Scope,
    name: &str,
    mut rules: impl Iterator<Item = &Rule>,
) -> Result<Option<Timeable>, Fault> {
    let Some(mut found) = cloud.notebook(name).await? else { return Ok(None) };
    let tags = cloud.sagemaker_tags(&found.arn).await?;
    found.tags = Fetched::Known(tags.clone());
    let is_selected = rules.any(|rule| notebook::selects(rule, scope, &found));
    let loss = "That stop will erase all that is outside /home/ec2-user/SageMaker: move what you need there first.";
    Ok(Some(Timeable { machine: Instance { tags, ..found.machine }, is_selected, loss: Some(loss.to_owned()) }))
}

async fn write_time(setup: &Setup, scope: &Scope, target: &Target, from_now: Span, key: &str) -> Result<Time, Failure> {
    let at = WallClock.now() + from_now;
    let written = setup.aws.actor(scope).tag(target, &Tags::from_iter([(key, at.to_string())])).await;
    written
        .map(|()| at)
        .map_err(|fault| Failure::CannotRun(format!("{} could not be tagged {key}: {fault}", target.id)))
}
