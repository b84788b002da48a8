//! Finds the account and region of a resource that an owner knows only by its id.

use std::collections::BTreeSet;

use futures::future::join;

use crate::domain::format::either;
use crate::domain::kind::Kind;
use crate::domain::kinds::instance::data::State;
use crate::domain::kinds::workload::id::cluster_of;
use crate::domain::kinds::{Named, spelling};
use crate::domain::policy::Regions;
use crate::domain::scope::{Problem, Scope};
use crate::domain::summary::Summary;
use crate::domain::tags::{Tags, same_text};
use crate::domain::target::Target;
use crate::engine::observe::ports::VolumeFilter;
use crate::engine::ports::{Cloud, Store};
use crate::engine::records::{history, index};
use crate::engine::{ScopeSet, each, explain};
use crate::setup::{Failure, Setup};

const ACCOUNTS_AT_ONCE: usize = 8;
const SCOPES_AT_ONCE: usize = 32;

/// Asks the likely regions first, and all the others only if it is in none of them. `None` if it is nowhere.
pub async fn find(setup: &Setup, target: &Named) -> Result<Option<(Scope, Target)>, Failure> {
    if target.is_in_a_cluster() {
        return in_cluster(setup, target).await;
    }
    // A bare name means first what the given policy has rules for. A role that was fitted to it may see no other kind.
    let has_rule =
        |kind: &Kind| setup.settings.policy.is_none() || setup.policy.rules.iter().any(|rule| rule.resource == *kind);
    let (ruled, others): (Vec<_>, Vec<_>) = target.kinds.iter().copied().partition(has_rule);
    for kinds in [ruled, others].into_iter().filter(|kinds| !kinds.is_empty()) {
        if let Some(found) = by_id(setup, &Named { kinds, ..target.clone() }).await? {
            return Ok(Some(found));
        }
    }
    if target.may_be_tag { by_name_tag(setup, &target.id).await } else { Ok(None) }
}

/// Its id names its cluster, and the policy says where that is.
async fn in_cluster(setup: &Setup, target: &Named) -> Result<Option<(Scope, Target)>, Failure> {
    let name = cluster_of(&target.id);
    let (_, scope) = setup.clusters().find(|(cluster, _)| cluster.name == name).ok_or_else(|| {
        Failure::Usage(format!("the policy has no cluster `{name}`: give --policy the one that names it, and check any --region or --account"))
    })?;
    setup.aws.enter(&scope.account).await.map_err(Failure::CannotRun)?;
    let (mut found, problems) = explain::locate(&setup.run(None, ScopeSet::default()), &[scope], target).await;
    problems.first().map_or(Ok(found.pop()), |problem| {
        Err(Failure::CannotRun(format!("the cluster {name} could not be asked: {}", problem.message)))
    })
}

/// A name need not be unique, so every region is asked. A role that may list only one of the two kinds is no failure.
async fn by_name_tag(setup: &Setup, name: &str) -> Result<Option<(Scope, Target)>, Failure> {
    let (scopes, _) = everywhere(setup).await?;
    let has_name = |tags: &Tags| tags.name().is_some_and(|own| same_text(&own, name));
    let look = async |scope: &Scope| {
        let cloud = setup.aws.observer(scope);
        let (instances, volumes) = join(cloud.instances(None), cloud.volumes(VolumeFilter::All)).await;
        let instances =
            instances.into_iter().flatten().filter(|it| it.state != State::Terminated && has_name(&it.tags));
        let volumes = volumes.into_iter().flatten().filter(|it| has_name(&it.tags));
        let mut found = Vec::from_iter(instances.map(|it| Target::new(Kind::Instance, it.id)));
        // A launch gives an instance's name to its disks too.
        let has_instance = !found.is_empty();
        let volumes = volumes.filter(|it| !has_instance || it.is_unattached());
        found.extend(volumes.map(|it| Target::new(Kind::Volume, it.id)));
        Vec::from_iter(found.into_iter().map(|target| (scope.clone(), target)))
    };
    let mut found = each(&scopes, SCOPES_AT_ONCE, look).await.concat();
    if found.len() > 1 {
        let line = |(scope, it): &(Scope, Target)| format!("\n  {}  in {} of {}", it.id, scope.region, scope.account);
        let lines = String::from_iter(found.iter().map(line));
        return Err(Failure::Usage(format!("{} resources are named {name}: give the id of one{lines}", found.len())));
    }
    Ok(found.pop())
}

/// The resource that had this `Name` tag when it was last acted on, if the history has no such id.
pub async fn by_past_name(setup: &Setup, store: &dyn Store, named: &Named) -> Result<Option<Named>, Failure> {
    if !named.may_be_tag || history::of_resource_if_short(store, &named.id).await?.is_none_or(|own| !own.is_empty()) {
        return Ok(None);
    }
    let mut past = index::read_or_make(store).await?.operations;
    past.retain(|it| {
        it.name.as_ref().is_some_and(|own| same_text(own, &named.id)) && setup.settings.allows(&it.scope())
    });
    let mut targets = BTreeSet::from_iter(past.iter().map(Summary::target));
    if targets.len() > 1 {
        let ids = either(targets.iter().map(spelling));
        return Err(Failure::Usage(format!("more than one resource has been named {}: give {ids}", named.id)));
    }
    Ok(targets.pop_first().map(|Target { kind, id }| Named { id, kinds: vec![kind], may_be_tag: false }))
}

async fn by_id(setup: &Setup, target: &Named) -> Result<Option<(Scope, Target)>, Failure> {
    let given = &setup.settings.regions;
    let run = setup.run(None, ScopeSet::default());
    let (accounts, mut problems) = setup.accounts().await?;
    let likely: BTreeSet<String> = match &setup.policy.regions {
        _ if !given.is_empty() => given.iter().cloned().collect(),
        Regions::Listed(names) => names.iter().cloned().chain(setup.aws.region()).collect(),
        _ => setup.aws.region().into_iter().collect(),
    };
    let first: Vec<Scope> =
        accounts.iter().flat_map(|account| likely.iter().map(|region| scope(account, region))).collect();
    let (mut found, more) = explain::locate(&run, &first, target).await;
    problems.extend(more);
    if found.is_empty() && given.is_empty() {
        let mut others = enabled(setup, &accounts, &mut problems).await;
        others.retain(|scope| !likely.contains(&scope.region));
        let unnamed_regions = others.iter().map(|scope| scope.region.clone()).collect();
        let run = setup.run(None, ScopeSet { unnamed_regions, ..ScopeSet::default() });
        let (elsewhere, more) = explain::locate(&run, &others, target).await;
        found = elsewhere;
        problems.extend(more);
    }
    target.require_one_kind(found.iter().map(|(_, target)| target.kind)).map_err(Failure::Usage)?;
    match (found.as_slice(), problems.first()) {
        ([], None) => Ok(None),
        ([], Some(problem)) => Err(not_answered(setup, &target.id, problem)),
        ([only], _) => Ok(Some(only.clone())),
        (several, _) => {
            let accounts: BTreeSet<_> = several.iter().map(|(scope, _)| &scope.account).collect();
            let (what, choices) = match accounts.len() {
                1 => ("region", either(several.iter().map(|(scope, _)| &scope.region))),
                _ => ("account", either(accounts)),
            };
            Err(Failure::Usage(format!("more than one {what} has {}: give --{what} {choices}", target.id)))
        }
    }
}

/// Every enabled region of every account, as far as `--region` and `--account` let them in.
pub async fn everywhere(setup: &Setup) -> Result<(Vec<Scope>, Vec<Problem>), Failure> {
    let (accounts, mut problems) = setup.accounts().await?;
    let scopes = match setup.settings.regions.as_slice() {
        [] => enabled(setup, &accounts, &mut problems).await,
        given => accounts.iter().flat_map(|account| given.iter().map(|region| scope(account, region))).collect(),
    };
    Ok((scopes, problems))
}

async fn enabled(setup: &Setup, accounts: &[String], problems: &mut Vec<Problem>) -> Vec<Scope> {
    let mut scopes = Vec::new();
    for (account, regions) in
        accounts.iter().zip(each(accounts, ACCOUNTS_AT_ONCE, |id| setup.aws.enabled_regions(id)).await)
    {
        let regions = regions.map_err(|fault| problems.push(Problem::of_account(account, fault))).unwrap_or_default();
        scopes.extend(regions.iter().map(|region| scope(account, region)));
    }
    scopes
}

fn scope(account: &str, region: &str) -> Scope {
    Scope { account: account.to_owned(), region: region.to_owned() }
}

pub fn not_answered(setup: &Setup, subject: &str, problem: &Problem) -> Failure {
    Failure::CannotRun(format!(
        "{subject} was not found, but not every region answered ({problem}). Name its region with --region{}",
        if setup.has_members() { ", and its account with --account" } else { "" }
    ))
}

pub async fn require(setup: &Setup, target: &Named) -> Result<(Scope, Target), Failure> {
    find(setup, target).await?.ok_or_else(|| not_found(setup, target))
}

pub fn not_found(setup: &Setup, target: &Named) -> Failure {
    if target.is_in_a_cluster() {
        return Failure::Usage(format!(
            "there is no {}: give the id of its top owner, as a report shows it",
            target.id
        ));
    }
    let given = &setup.settings.regions;
    let regions = if given.is_empty() { "any enabled region".to_owned() } else { either(given) };
    Failure::Usage(format!(
        "no {} {} was found in {regions} of {}: check the id, and which account you are signed in to",
        if target.may_be_tag { "resource with the id or the name".to_owned() } else { either(&target.kinds) },
        target.id,
        searched_accounts(setup)
    ))
}

pub fn searched_accounts(setup: &Setup) -> String {
    match setup.settings.accounts.as_slice() {
        [] if setup.caller.is_nobody() => "the policy's clusters".to_owned(),
        [] if setup.has_members() => "the policy's accounts".to_owned(),
        [] => format!("account {}", setup.caller.account),
        given => format!("account {}", either(given)),
    }
}
