//! Observes checkpoints: the listing first, and then pointers, references and tags only where something looks stale.

pub mod objects;
mod pointers;
mod references;

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};

use async_trait::async_trait;

pub use super::ports::Objects as Port;
use super::ports::{ObjectQuery, Observe};
use super::{Focus, Lookback, ObserveRequest, Observer, Tagged, metrics};
use crate::domain::fetched::{Fault, FaultKind, Fetched};
use crate::domain::kind::Kind;
use crate::domain::kinds::checkpoint::data::{
    Checkpoint, KEEP_OBJECT, Member, Object, Tree, folders_above, is_member, member_prefix, split_key,
};
use crate::domain::kinds::checkpoint::listing::Listing;
use crate::domain::kinds::checkpoint::stale::covers;
use crate::domain::kinds::estate::Estate;
use crate::domain::kinds::operation::Operation;
use crate::domain::kinds::{OperationSpec, Seen};
use crate::domain::policy::name_pattern::NamePattern;
use crate::domain::policy::{Action, Rule};
use crate::domain::prices::Product;
use crate::domain::s3::S3Address;
use crate::domain::scope::Scope;
use crate::domain::tags::Tags;
use crate::engine::each;

const READS_AT_ONCE: usize = 32;

pub struct KindObserver;

#[async_trait(?Send)]
impl Observer for KindObserver {
    async fn observe(&self, cloud: &dyn Observe, request: ObserveRequest<'_>, estate: &mut Estate) {
        let targets = request
            .ids(Kind::Checkpoint)
            .map(|ids| ids.iter().filter_map(|id| S3Address::parse(id).ok()).collect::<Vec<_>>());
        let mut roots = roots(request);
        roots.retain(|root| targets.as_ref().is_none_or(|targets| targets.iter().any(|target| root.holds(target))));
        roots.sort_by_key(|root| !request.was_missed(&root.to_string()));
        let (mut trees, mut looks_stale) = (Vec::new(), false);
        for root in roots {
            if !is_swept_here(cloud, request, &root, estate).await {
                continue;
            }
            let targets: Option<Vec<&S3Address>> =
                targets.as_ref().map(|targets| targets.iter().filter(|target| root.holds(target)).collect());
            let mut tree = list(cloud, request, &root, targets.as_deref(), estate).await;
            if tree.listing.known().is_some() {
                looks_stale |= pointers::read(cloud, request, &mut tree, estate).await;
                read_tags(cloud, request, &mut tree, targets.is_some(), estate).await;
            }
            trees.push(tree);
        }
        request.quote(trees.first().map(|_| Product::StandardObjects)).await.add_to(estate);
        estate.trees = Fetched::Known(trees);
        if looks_stale {
            let found = references::read(cloud, request).await;
            let is_reported =
                request.scope_set.closed_accounts.first().is_some_and(|it| request.scope_set.problems.contains(it));
            estate.references = if is_reported { found.into() } else { estate.note(None, found) };
        }
    }

    async fn read_history(&self, _: &dyn Observe, _: ObserveRequest<'_>, _: Lookback, _: &mut Estate) {}

    async fn exists(&self, cloud: &dyn Observe, scope: &Scope, id: &str) -> Result<bool, Fault> {
        let address = S3Address::parse(id).map_err(Fault::refused)?;
        match cloud.bucket_region(&address.bucket).await {
            Ok(region) => Ok(region == scope.region && !objects::members(cloud, &address).await?.is_empty()),
            Err(fault) if fault.code == "NotFound" => Ok(false),
            Err(fault) => Err(fault),
        }
    }

    async fn tags(&self, _: &dyn Observe, _: &str) -> Result<Option<Tagged>, Fault> {
        Ok(None)
    }

    async fn see(&self, cloud: &dyn Observe, operation: &Operation, seen: &mut Seen) -> Result<(), Fault> {
        let address = S3Address::parse(&operation.progress.target.id).map_err(Fault::refused)?;
        if matches!(operation.spec, OperationSpec::Unprune(_)) {
            seen.checkpoint.versions = cloud.versions(&address.with_key(member_prefix(&address.key))).await?;
        } else {
            let members = objects::members(cloud, &address).await?.into_iter();
            seen.checkpoint.objects = members.map(|object| (object.key.clone(), object)).collect();
        }
        Ok(())
    }

    async fn look_again(&self, _: &dyn Observe, _: Vec<String>, _: &mut Estate) -> Result<(), Fault> {
        Ok(())
    }
}

/// The outermost of the rules' prefixes, so that no object is listed twice.
fn roots(request: ObserveRequest<'_>) -> Vec<S3Address> {
    let all: BTreeSet<&S3Address> = request.rules(Kind::Checkpoint).flat_map(|rule| &rule.under).collect();
    let is_outermost = |prefix: &&S3Address| !all.iter().any(|outer| outer != prefix && outer.holds(prefix));
    all.iter().copied().filter(is_outermost).cloned().collect()
}

/// Each pattern that the rules state in `root`'s bucket, with a folder that it applies under.
fn name_patterns(request: ObserveRequest<'_>, root: &S3Address) -> Vec<(String, NamePattern)> {
    let mut all = Vec::new();
    for rule in request.rules(Kind::Checkpoint) {
        for folder in rule.under.iter().filter(|folder| folder.bucket == root.bucket) {
            all.extend(rule.name_pattern.iter().map(|pattern| (folder.key.clone(), pattern.clone())));
        }
    }
    all
}

/// A bucket is swept once, by its owner and in its own region. The first region reports one that is swept in none.
async fn is_swept_here(
    cloud: &dyn Observe,
    request: ObserveRequest<'_>,
    root: &S3Address,
    estate: &mut Estate,
) -> bool {
    if !request.scope_set.may_own(&request.scope.account, &root.bucket) {
        return false;
    }
    let swept: Vec<&String> = request.scope_set.swept_regions(&request.scope.account).collect();
    let reports = swept.first().is_none_or(|first| **first == request.scope.region)
        || matches!(request.focus, Focus::Resources { .. });
    match cloud.bucket_region(&root.bucket).await {
        Ok(region) if region == request.scope.region => return true,
        Ok(region) if reports && !swept.contains(&&region) => {
            estate.notes.push(format!("{root} is in {region}, which is not being swept."))
        }
        Err(fault) if reports || fault.kind != FaultKind::Refused => estate.note_fault(Some(&root.to_string()), &fault),
        _ => {}
    }
    false
}

/// Lists all of `root`, or only the runs of `targets`.
async fn list(
    cloud: &dyn Observe,
    request: ObserveRequest<'_>,
    root: &S3Address,
    targets: Option<&[&S3Address]>,
    estate: &mut Estate,
) -> Tree {
    let listing = RefCell::new(Listing::new(&root.key, name_patterns(request, root)));
    targets.into_iter().flatten().for_each(|target| listing.borrow_mut().expect(&target.key));
    let members: RefCell<BTreeMap<&str, Vec<Member>>> = RefCell::default();
    let take = |object: Object| {
        listing.borrow_mut().add(&object);
        if let Some(target) = targets.into_iter().flatten().find(|target| is_member(&target.key, &object.key)) {
            members.borrow_mut().entry(&target.key).or_default().push(Member { key: object.key, etag: object.etag });
        }
    };
    let folders: BTreeSet<&str> = targets.into_iter().flatten().map(|target| split_key(&target.key).0).collect();
    let folder = folders.first().copied().filter(|_| folders.len() == 1).unwrap_or(&root.key);
    let listed = list_folder(cloud, root, folder, &take).await;

    let (mut runs, mut kept_folders) = listing.into_inner().finish();
    runs.retain(|run| targets.is_none() || folders.contains(run.folder.as_str()));
    let mut members = members.into_inner();
    for run in &mut runs {
        for checkpoint in &mut run.checkpoints {
            checkpoint.members =
                members.remove(format!("{}{}", run.folder, checkpoint.name).as_str()).unwrap_or_default();
            checkpoint.members.sort_by(|a, b| a.key.cmp(&b.key));
        }
    }
    let id = root.to_string();
    let listing = estate.note(Some(&id), listed.map(|above| kept_folders.extend(above)).map(|()| true));
    let mut tree = Tree {
        root: root.clone(),
        bucket: Default::default(),
        listing,
        runs,
        kept_folders,
        uploads: Fetched::NotFetched,
    };
    if tree.listing.known().is_some() {
        let name = &root.bucket;
        let (versions, expiry, tags) =
            futures::join!(cloud.keeps_versions(name), cloud.expires_versions_under(name), cloud.bucket_tags(name));
        tree.bucket.keeps_versions = estate.note(Some(&id), versions);
        tree.bucket.expires_versions_under = estate.note(Some(&id), expiry);
        tree.bucket.tags = estate.note(Some(&id), tags);
        if targets.is_none() {
            let uploads = cloud.uploads(root).await;
            tree.uploads = estate.note(Some(&id), uploads);
        }
    }
    tree
}

/// Lists `folder` and the files of its parent. Returns the folders above it that hold a keep object.
async fn list_folder(
    cloud: &dyn Observe,
    root: &S3Address,
    folder: &str,
    take: &dyn Fn(Object),
) -> Result<Vec<String>, Fault> {
    objects::stream(cloud, &root.with_key(folder), take).await?;
    let above: Vec<&str> = folders_above(folder).filter(|outer| *outer != folder).collect();
    if let Some(parent) = above.last() {
        let parent = root.with_key(*parent);
        objects::stretch(cloud, ObjectQuery { one_level: true, ..ObjectQuery::of(&parent) }, None, take).await?;
    }
    let mut kept = Vec::new();
    for outer in above {
        let keep_object = cloud.read_object(&root.with_key(format!("{outer}{KEEP_OBJECT}")), 0).await?;
        kept.extend(keep_object.map(|_| outer.to_owned()));
    }
    Ok(kept)
}

/// A sweep reads one object's tags for each checkpoint that a rule could touch or untag. A reread reads every object's.
async fn read_tags(
    cloud: &dyn Observe,
    request: ObserveRequest<'_>,
    tree: &mut Tree,
    is_reread: bool,
    estate: &mut Estate,
) {
    let Tree { root, bucket, runs, .. } = tree;
    let Some(bucket_tags) = bucket.tags.known() else { return };
    let mut chosen: Vec<(S3Address, &mut Checkpoint)> = Vec::new();
    for run in runs {
        for checkpoint in &mut run.checkpoints {
            let address = root.with_key(format!("{}{}", run.folder, checkpoint.name));
            let mut rules =
                request.rules(Kind::Checkpoint).filter(|rule| rule.action != Action::Report && covers(rule, &address));
            let could_act =
                |rule: &Rule| rule.action == Action::Tag || request.now - checkpoint.tally.newest > rule.window;
            let is_wanted = if is_reread { !checkpoint.members.is_empty() } else { rules.any(could_act) };
            if is_wanted {
                chosen.push((address, checkpoint));
            }
        }
    }
    let read = async |(address, checkpoint): (S3Address, &mut Checkpoint)| {
        let others = checkpoint.members.iter().map(|member| &member.key).filter(|key| **key != checkpoint.anchor);
        let keys = [&checkpoint.anchor].into_iter().chain(others);
        let replies = each(keys, READS_AT_ONCE / 4, async |key| cloud.object_tags(&address.with_key(key)).await).await;
        let all: Result<Vec<Tags>, Fault> = replies.into_iter().collect();
        let fault = all.as_ref().err().cloned();
        checkpoint.tags = all.map(|all| all.iter().fold(bucket_tags.clone(), Tags::joined)).into();
        Some((root.to_string(), fault?))
    };
    let faults = each(chosen, if is_reread { 4 } else { READS_AT_ONCE }, read).await.into_iter().flatten().collect();
    metrics::note(estate, faults);
}
