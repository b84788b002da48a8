//! The parameters that fit the stack's role to a policy, and what in a policy the function could never use.

use std::collections::BTreeSet;

use url::{Host, Url};

use super::template::Parameters;
use super::{before_stop, usage};
use crate::adapters::aws::Identity;
use crate::domain::access::{cluster_accounts, parameter_name, written_tag_keys};
use crate::domain::policy::metrics::Prometheus;
use crate::domain::policy::{Policy, RuleFilter, Secret};
use crate::setup::Failure;
use crate::setup::slack::rule_that_needs_slack;

const SECRETS: [&str; 3] = ["SlackWebhookParameter", "SlackBotTokenParameter", "SlackSigningSecretParameter"];
const PRIVATE_SUFFIXES: [&str; 3] = [".internal", ".local", ".svc"];

pub fn to_policy(parameters: &mut Parameters, policy: &Policy, caller: &Identity, region: &str) {
    let (partition, account) = (caller.partition(), &caller.account);
    let folders = policy.rules.iter().flat_map(|rule| &rule.under);
    parameters.set_list("CheckpointBuckets", folders.map(|it| format!("arn:{partition}:s3:::{}", it.bucket)));
    parameters.set_list("TagKeys", written_tag_keys(policy));

    let has_members = !policy.accounts.include.is_empty() || cluster_accounts(policy).any(|id| id != account);
    parameters.set("ManyAccounts", has_members);
    if has_members {
        parameters.set("MemberRole", &policy.accounts.role);
    }

    let arn = |name: &String| match name.starts_with("arn:") {
        true => name.clone(),
        false => {
            format!("arn:{partition}:ssm:{region}:{account}:parameter/{}", parameter_name(name).trim_start_matches('/'))
        }
    };
    parameters.set_list("PrometheusWorkspaces", policy.prometheus().filter_map(Prometheus::workspace));
    parameters.set_list("PrometheusTokens", in_ssm(policy.prometheus().filter_map(Prometheus::token)).map(arn));
    before_stop::fit(parameters, policy, partition);
}

/// The SSM parameters that every sweep would fail without.
pub fn secrets(parameters: &Parameters, policy: &Policy) -> BTreeSet<String> {
    let named = in_ssm(policy.team_webhooks.values().chain(policy.prometheus().filter_map(Prometheus::token)));
    let all = named.filter(|name| !name.starts_with("arn:")).map(|name| parameter_name(name));
    all.chain(SECRETS.map(|name| parameters.get(name))).filter(|name| !name.is_empty()).map(str::to_owned).collect()
}

pub fn check(parameters: &Parameters, policy: &Policy) -> Result<(), Failure> {
    if let Some(cluster) = policy.clusters.iter().find(|cluster| !cluster.is_eks()) {
        return Err(usage(format!(
            "the function has no kubeconfig, so it cannot reach the cluster {}: give it `eks: NAME` and `region`, \
             or move it to a policy that you run with the command",
            cluster.name
        )));
    }
    let (role, path) = (parameters.get("MemberRole"), parameters.get("SlackTeamsPath"));
    if role.contains('/') {
        return Err(usage(format!(
            "member.yaml makes no role with a path, so the stack cannot use {role}: take the path out of \
             accounts.role, or give --set MemberRole=NAME with each --policy"
        )));
    }
    if let Some(name) = in_ssm(policy.team_webhooks.values()).find(|name| !name.starts_with(&format!("{path}/"))) {
        return Err(usage(format!(
            "the role can read teams' webhooks only under {path}, and not {name}: move it there, or give \
             --set SlackTeamsPath=PATH"
        )));
    }
    let has_subnets = !parameters.list("SubnetIds").is_empty();
    if has_subnets == parameters.list("SecurityGroupIds").is_empty() {
        return Err(usage("SubnetIds and SecurityGroupIds go together: give both, or make both blank"));
    }
    policy.prometheus().try_for_each(|source| match source {
        Prometheus::Server { url, token } => check_server(url, token.as_ref(), has_subnets),
        Prometheus::CloudWatch | Prometheus::Workspace { .. } => Ok(()),
    })
}

/// Whether its sweeps would have no way to warn owners, which a dry run does not show.
pub fn note_on_slack(parameters: &Parameters, policy: &Policy) -> Option<String> {
    let is_mute = parameters.is_on("Apply") && parameters.get("SlackWebhookParameter").is_empty();
    let rule = rule_that_needs_slack(policy, RuleFilter::ALL).filter(|_| is_mute)?;
    Some(format!(
        "rule `{}` must tell owners, so its sweeps will fail: give --set SlackWebhookParameter=/NAME, or put \
         `notify: {{ warn_by: tag }}` in the policy",
        rule.name
    ))
}

fn check_server(url: &Url, token: Option<&Secret>, has_subnets: bool) -> Result<(), Failure> {
    if let Some(Secret::Variable(name)) = token {
        return Err(usage(format!(
            "the function has no variable for the Prometheus token env:{name}: put it in an SSM SecureString, and \
             write ssm:/NAME in its place"
        )));
    }
    let Some(host) = url.host() else { return Ok(()) };
    let (is_loopback, is_private) = match host {
        Host::Ipv4(address) => (address.is_loopback(), address.is_private()),
        Host::Ipv6(address) => (address.is_loopback(), address.is_unique_local()),
        Host::Domain(name) => {
            (name == "localhost", !name.contains('.') || PRIVATE_SUFFIXES.iter().any(|end| name.ends_with(end)))
        }
    };
    if is_loopback {
        Err(usage(format!("the function cannot reach a Prometheus at {host}: give its address in your VPC")))
    } else if is_private && !has_subnets {
        let fix = "give --set SubnetIds=ID,ID --set SecurityGroupIds=ID";
        Err(usage(format!("{host} is private, and the function is in no VPC: {fix}")))
    } else {
        Ok(())
    }
}

fn in_ssm<'a>(secrets: impl Iterator<Item = &'a Secret>) -> impl Iterator<Item = &'a String> {
    secrets.filter_map(|secret| if let Secret::Parameter(name) = secret { Some(name) } else { None })
}
