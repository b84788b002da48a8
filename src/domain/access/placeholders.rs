//! What each word in braces stands for in a grant. `deploy` sets the stack's parameters from the same lists.

use std::collections::BTreeSet;

use super::{MOST_REGIONS_IN_ARNS, Request};
use crate::domain::kinds::objects_read_above;
use crate::domain::policy::accounts::Members;
use crate::domain::policy::clusters::{Cluster, Reach};
use crate::domain::policy::metrics::Prometheus;
use crate::domain::policy::{Action, Policy, Rule, WarnBy};
use crate::domain::region::partition;
use crate::domain::s3::S3Address;
use crate::domain::tags::STATUS;

/// Every text that `patterns` stand for, each once.
pub fn fill(patterns: &[&str], request: &Request<'_>) -> Vec<String> {
    let mut all = Vec::new();
    for text in patterns.iter().flat_map(|pattern| expand(pattern, request)) {
        if !all.contains(&text) {
            all.push(text);
        }
    }
    all
}

fn expand(pattern: &str, request: &Request<'_>) -> Vec<String> {
    let Some((before, (word, after))) =
        pattern.split_once('{').and_then(|(before, rest)| Some((before, rest.split_once('}')?)))
    else {
        return vec![pattern.to_owned()];
    };
    let endings = expand(after, request);
    values(word, request)
        .iter()
        .flat_map(|value| endings.iter().map(move |ending| format!("{before}{value}{ending}")))
        .collect()
}

fn values(word: &str, request: &Request<'_>) -> Vec<String> {
    let Request { policy, partition, .. } = request;
    let or_any = |names: &[String]| if names.is_empty() { vec!["*".to_owned()] } else { names.to_vec() };
    let bucket = |address: &S3Address| format!("arn:{partition}:s3:::{}", address.bucket);
    let object = |address: &S3Address| format!("{}/{}", bucket(address), literal(&address.key));
    let folders = || policy.rules.iter().flat_map(|rule| &rule.under);
    let copies = || policy.rules.iter().filter_map(|rule| rule.save_to.as_ref());
    // Settings and stores are mostly under AWS's own keys, which need no grant, so these get only the keys that are named.
    let named_keys = |is_needed: bool| request.kms_keys.clone().filter(|_| is_needed).unwrap_or_default();
    match word {
        "partition" => vec![partition.clone()],
        "account" => or_any(&request.accounts),
        "region" if request.regions.len() > MOST_REGIONS_IN_ARNS => or_any(&[]),
        "region" => or_any(&request.regions),
        "key" => request.kms_keys.clone().unwrap_or_else(|| expand("arn:{partition}:kms:{region}:*:key/*", request)),
        "object-key" => named_keys(!request.objects.is_empty()),
        "parameter-key" => named_keys(!request.parameters.is_empty()),
        "store-key" => named_keys(request.store.is_some()),
        "bucket" => folders().map(bucket).collect(),
        "folder" => folders().map(object).collect(),
        "pruned-folder" => policy
            .rules
            .iter()
            .filter(|rule| rule.action.reclaims() && !rule.dry_run)
            .flat_map(|rule| &rule.under)
            .map(object)
            .collect(),
        "tagged-folder" => {
            let tags =
                |rule: &&Rule| !rule.only_looks() && (rule.action == Action::Tag || policy.warn_by == WarnBy::Tag);
            policy.rules.iter().filter(tags).flat_map(|rule| &rule.under).map(object).collect()
        }
        "above-folder" => folders().flat_map(objects_read_above).map(|(outer, names)| object(&outer) + names).collect(),
        "store-bucket" => request.store.iter().map(bucket).collect(),
        "store" => request.store.iter().map(|store| object(&store.as_folder())).collect(),
        "object" => request.objects.iter().map(object).collect(),
        "parameter" => request.parameters.iter().flat_map(|name| parameter(name, request)).collect(),
        "copy-bucket" => copies().map(bucket).collect(),
        "copy-folder" => copies().map(object).collect(),
        "copy-prefix" => copies().map(|folder| folder.key.clone()).collect(),
        "copy-key" => named_keys(copies().next().is_some()),
        // IAM fills this in from the credentials, so one policy serves every instance and none can name another.
        "own-instance" => vec!["${ec2:SourceInstanceARN}".to_owned()],
        "workspace" => policy.prometheus().filter_map(Prometheus::workspace).cloned().collect(),
        "cluster" => policy.clusters.iter().flat_map(|cluster| eks_arns(cluster, request)).collect(),
        "member" => {
            let own = request.accounts.first().filter(|_| request.accounts.len() == 1);
            let ids = member_accounts(policy, own).unwrap_or_else(|| ["*".to_owned()].into());
            ids.iter().map(|id| format!("arn:{partition}:iam::{id}:role/{}", request.member_role)).collect()
        }
        "tag" => [STATUS.to_owned()].into_iter().chain(written_tag_keys(policy).cloned()).collect(),
        _ => Vec::new(),
    }
}

/// A parameter is read in the caller's own region, which need not be one that is swept.
fn parameter(name: &str, request: &Request<'_>) -> Vec<String> {
    if name.starts_with("arn:") {
        return vec![name.to_owned()];
    }
    let path = literal(parameter_name(name).trim_start_matches('/'));
    expand("arn:{partition}:ssm:*:{account}:parameter/", request).into_iter().map(|start| start + &path).collect()
}

/// Without the version or the label that may follow a colon, which is no part of its ARN.
pub fn parameter_name(name: &str) -> &str {
    name.split(':').next().unwrap_or(name).trim()
}

/// The accounts that a sweep from `own` enters. `None` if the policy names a unit or the organization.
pub fn member_accounts(policy: &Policy, own: Option<&String>) -> Option<BTreeSet<String>> {
    let included = policy.accounts.include.iter().filter(|members| !policy.accounts.exclude.contains(members));
    let id = |members: &Members| if let Members::Account(id) = members { Some(id.clone()) } else { None };
    let listed: Vec<String> = included.map(id).collect::<Option<_>>()?;
    Some(listed.into_iter().chain(cluster_accounts(policy).cloned()).filter(|id| Some(id) != own).collect())
}

/// Those that its clusters' ARNs name.
pub fn cluster_accounts(policy: &Policy) -> impl Iterator<Item = &String> {
    policy.clusters.iter().filter_map(|cluster| match &cluster.reach {
        Reach::Eks { account, .. } => account.as_ref(),
        Reach::Kubeconfig { .. } => None,
    })
}

/// The keys of `set_tags` that a sweep can write.
pub fn written_tag_keys(policy: &Policy) -> impl Iterator<Item = &String> {
    policy.rules.iter().filter(|rule| !rule.only_looks()).flat_map(|rule| rule.set_tags.0.keys())
}

fn eks_arns(cluster: &Cluster, request: &Request<'_>) -> Vec<String> {
    let Reach::Eks { name, region, account } = &cluster.reach else { return Vec::new() };
    let account = account.as_deref().unwrap_or("{account}");
    expand(&format!("arn:{}:eks:{region}:{account}:cluster/{name}", partition(region)), request)
}

/// IAM's way to write the characters that would otherwise match others.
fn literal(text: &str) -> String {
    text.chars().map(|c| if "*?$".contains(c) { format!("${{{c}}}") } else { c.to_string() }).collect()
}
