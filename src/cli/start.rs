//! `start`.

use std::fmt::Display;

use super::record::record;
use super::{Finish, Finished, locate, terminal};
use crate::domain::fetched::Fault;
use crate::domain::format::{shell_word, shorten};
use crate::domain::kind::Kind;
use crate::domain::kinds::instance::data::{Instance, State};
use crate::domain::kinds::instance::{operation, start, wake};
use crate::domain::kinds::{Call, Named, notebook, parse_name};
use crate::domain::press::Effect;
use crate::domain::scope::Scope;
use crate::domain::tags::{LONGEST_VALUE, same_text};
use crate::domain::target::Target;
use crate::engine::ports::{ActorFactory, Cloud};
use crate::engine::{each, observe};
use crate::setup::{Failure, Settings, Setup};

const SCOPES_AT_ONCE: usize = 32;

pub async fn start(settings: Settings, subject: &str) -> Finished {
    if subject.is_empty() || subject.chars().count() > LONGEST_VALUE {
        return Err(Failure::Usage(format!("give an instance's id, or its name of 1 to {LONGEST_VALUE} characters")));
    }
    let setup = Setup::with_any_policy(settings).await?;
    let named = parse_name(subject).ok();
    let (scope, instance) = match &named {
        Some(named) if named.kinds == [Kind::Instance] => by_id(&setup, named).await?,
        Some(named) if named.kinds == [Kind::Notebook] => {
            return start_notebook(&setup, locate::require(&setup, named).await?).await;
        }
        Some(named) if named.kinds == [Kind::Group] && subject != named.id => {
            return Err(Failure::Usage(format!(
                "a group is started from its record: run gpusweep undo {}",
                shell_word(subject)
            )));
        }
        _ => match (by_name(&setup, subject).await, notebook_named(&setup, named).await?) {
            (Ok((_, instance)), Some((_, notebook))) => {
                let both = format!("give {} or {notebook}", instance.id);
                return Err(Failure::Usage(format!("an instance and a notebook are named {subject}: {both}")));
            }
            (Err(NoOneInstance::None(_)), Some(notebook)) => return start_notebook(&setup, notebook).await,
            (Err(NoOneInstance::None(failure) | NoOneInstance::Several(failure)), _) => return Err(failure),
            (Ok(only), None) => only,
        },
    };
    let what = describe(&scope, &instance);
    match instance.state {
        State::Pending | State::Running => terminal::say(&format!("{what} is already {}.", instance.state))?,
        State::Stopping | State::Terminated => {
            return Err(Failure::CannotRun(format!("{what} is still stopping: run this again in a minute")));
        }
        State::Stopped => {
            let call = Call::Instance(operation::Call::StartInstance { id: instance.id.clone() });
            if let Err(fault) = setup.aws.actor(&scope).call(&call).await {
                let why = explain(&setup, &scope, &instance, &fault).await;
                return Err(Failure::CannotRun(format!("{what} could not be started: {why}")));
            }
            terminal::say(&format!("{what} is starting. That takes a minute or two."))?;
            record(&setup, &scope, &Target::new(Kind::Instance, &instance.id), Effect::Start, None).await;
        }
    }
    Ok(Finish::Complete)
}

/// Whoever may start instances may have no right to look for notebooks, which is then no failure.
async fn notebook_named(setup: &Setup, named: Option<Named>) -> Result<Option<(Scope, Target)>, Failure> {
    let Some(named) = named.filter(|named| named.kinds.contains(&Kind::Notebook)) else { return Ok(None) };
    match locate::find(setup, &Named { kinds: vec![Kind::Notebook], may_be_tag: false, ..named }).await {
        Err(Failure::CannotRun(_)) => Ok(None),
        found => found,
    }
}

async fn start_notebook(setup: &Setup, (scope, target): (Scope, Target)) -> Finished {
    let name = target.id.clone();
    let what = format!("The notebook {name} in {}", scope.region);
    let cannot = |why: &dyn Display| Failure::CannotRun(format!("{what} could not be started: {why}"));
    let found = setup.aws.observer(&scope).notebook(&name).await.map_err(|fault| cannot(&fault))?;
    match found.ok_or_else(|| cannot(&"it no longer exists"))? {
        notebook if notebook.is_billed() => terminal::say(&format!("{what} is already {}.", notebook.status))?,
        notebook if notebook.can_be_started() => {
            let call = Call::Notebook(notebook::operation::Call::Start { name });
            setup.aws.actor(&scope).call(&call).await.map_err(|fault| cannot(&fault))?;
            terminal::say(&format!("{what} is starting. That takes a few minutes."))?;
            record(setup, &scope, &target, Effect::Start, None).await;
        }
        notebook => return Err(cannot(&format!("it is {}; run this again in a few minutes", notebook.status))),
    }
    Ok(Finish::Complete)
}

enum NoOneInstance {
    None(Failure),
    Several(Failure),
}

async fn by_id(setup: &Setup, target: &Named) -> Result<(Scope, Instance), Failure> {
    let (scope, _) = locate::require(setup, target).await?;
    let found = observe::instance::instance(&*setup.aws.observer(&scope), &target.id).await?;
    Ok((scope, found.ok_or_else(|| locate::not_found(setup, target))?))
}

/// A name need not be unique, so every region is asked.
async fn by_name(setup: &Setup, name: &str) -> Result<(Scope, Instance), NoOneInstance> {
    let (scopes, mut problems) = locate::everywhere(setup).await.map_err(NoOneInstance::None)?;
    let list = async |scope| (scope, setup.aws.observer(scope).instances(None).await);
    let mut found = Vec::new();
    for (scope, listed) in each(&scopes, SCOPES_AT_ONCE, list).await {
        let is_named = |it: &Instance| it.tags.name().is_some_and(|own| same_text(&own, name));
        match listed {
            Ok(all) => found.extend(all.into_iter().filter(is_named).map(|instance| (scope.clone(), instance))),
            Err(fault) if fault.by_organization => {}
            Err(fault) => problems.push(scope.problem(None, fault)),
        }
    }
    found.retain(|(_, instance)| instance.state != State::Terminated);
    if found.len() > 1 {
        let line = |(scope, it): &(Scope, Instance)| {
            format!("\n  {}  {}, {}, in {} of {}", it.id, it.instance_type, it.state, scope.region, scope.account)
        };
        let lines = String::from_iter(found.iter().map(line));
        let why = format!("{} instances are named {name}: give the id of one{lines}", found.len());
        return Err(NoOneInstance::Several(Failure::Usage(why)));
    }
    match (found.pop(), problems.first()) {
        (Some(only), problem) => {
            problem.inspect(|problem| terminal::complain("warning", &format!("not every region answered: {problem}")));
            Ok(only)
        }
        (None, Some(problem)) => Err(NoOneInstance::None(locate::not_answered(setup, name, problem))),
        (None, None) => Err(NoOneInstance::None(locate::not_found(
            setup,
            &Named { id: format!("named {name}"), kinds: vec![Kind::Instance, Kind::Notebook], may_be_tag: false },
        ))),
    }
}

async fn explain(setup: &Setup, scope: &Scope, instance: &Instance, fault: &Fault) -> String {
    let mut why = start::refusal(fault, &instance.instance_type);
    if start::is_for_capacity(&fault.code) {
        let offered = setup.aws.observer(scope).offerings(&instance.setup.zone).await.ok();
        why += &wake::other_types(&instance.instance_type, offered.as_ref());
    }
    why
}

fn describe(scope: &Scope, instance: &Instance) -> String {
    let name = instance.tags.name().map(|name| format!("{} ({})", shorten(&name, 80), instance.id));
    format!("{} in {}", name.as_ref().unwrap_or(&instance.id), scope.region)
}
