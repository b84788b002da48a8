//! The policy file as it is typed. Doc comments here become the JSON Schema's descriptions.

use std::collections::BTreeMap;

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::Deserialize;
use strum::VariantArray;

use super::field::{Field, List, ListOr, Word};
use crate::domain::kind::Kind;
use crate::domain::policy::{Action, Condition, GpuMemory, WarnBy};

pub type TagValues = BTreeMap<Word, Field<List>>;

/// Which resources gpusweep looks at, what counts as waste, and what it does about it.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, expecting = "a policy, with `version` and `rules`")]
#[schemars(title = "gpusweep policy", extend("required" = ["version", "rules"]))]
pub struct PolicyFile {
    /// The version of this format: 1. Required.
    #[schemars(extend("enum" = [1, "1"]))]
    pub version: Field<String>,
    /// Account ids, OU ids, or `organization`. Default: the caller's account.
    pub accounts: Field<ListOr<Accounts>>,
    /// Region codes, or `all` for every enabled region. Default: the caller's region. `--region` overrides it.
    pub regions: Field<List>,
    /// What no rule may act on. Any one match is enough.
    pub protect: Field<Protect>,
    /// Bounds on how much gpusweep does.
    pub limits: Field<Limits>,
    /// How owners are told.
    pub notify: Field<Notify>,
    /// When owners work, and how an owner tag reaches its person.
    pub owners: Field<Owners>,
    /// Where GPU metrics come from, beyond the names that gpusweep finds in CloudWatch by itself.
    pub metrics: Field<Metrics>,
    /// Up to 100 Kubernetes clusters, for the `workload` rules. Each has a `name`, and either `eks` with `region` or `kubeconfig` with an optional `context`. `prometheus` and `prometheus_token` say where its metrics are.
    pub clusters: Field<Vec<Field<Cluster>>>,
    /// The tag keys that say whose a resource is. Of several, the first one present wins.
    pub attribution: Field<Attribution>,
    /// How dollars are worked out.
    pub prices: Field<Prices>,
    /// The rules, exceptions first: a rule acts only on what no earlier rule with its `resource` and `when` selects.
    pub rules: Field<Vec<Field<Rule>>>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Protect {
    /// Any one match protects. Replaces the default: `env` or `environment` is `prod` or `production`. A key or value
    /// that looks like a mistyped list is refused, unless `!!str` comes before it.
    pub tags: Field<TagValues>,
    /// Up to 1,000 ids, as a report shows them. An `s3://` folder stands for every checkpoint in it.
    pub ids: Field<List>,
    /// Up to 1,000 names, as a report shows them, in any letter case and with `*` and `?`.
    pub names: Field<List>,
    /// Up to 1,000 accounts' ids.
    pub accounts: Field<List>,
    /// Region codes.
    pub regions: Field<List>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Exclude {
    /// Any key with one of its values.
    pub tags: Field<TagValues>,
    /// Up to 1,000 ids, as a report shows them. An `s3://` folder stands for every checkpoint in it.
    pub ids: Field<List>,
    /// Up to 1,000 names, as a report shows them, in any letter case and with `*` and `?`.
    pub names: Field<List>,
    /// Up to 1,000 accounts' ids.
    pub accounts: Field<List>,
    /// Region codes.
    pub regions: Field<List>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Limits {
    /// Operations begun in any 24 hours, for each account and region. Compute and storage count apart, and the costliest
    /// go first. Warnings and tags do not count. Default: 25.
    pub max_actions: Field<String>,
    /// The same for the stops of `off-hours` rules, which count here alone. No limit holds a wake. Default: 500.
    pub max_off_hours: Field<String>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Owners {
    /// Such as Europe/London. A `gpusweep:timezone` tag, or the owner's zone in Slack, comes first. Required by `off-hours` and by a working grace.
    pub timezone: Field<String>,
    /// One or more ranges, such as Mon-Fri 9am-6pm, with at most 8 in a day. A `gpusweep:hours` tag comes first. Default: Mon-Fri 09:00-18:00.
    pub hours: Field<List>,
    /// Up to 500 dates on which nobody works, such as 2027-01-01.
    pub holidays: Field<List>,
    /// Completes an owner tag that is only a user name: with example.com, `jdoe` is `jdoe@example.com`.
    pub email_domain: Field<String>,
    /// The email address for each owner tag's value that `email_domain` would get wrong.
    pub aliases: Field<BTreeMap<String, Field<String>>>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Metrics {
    /// Up to 10 CloudWatch metrics of your own that give a GPU's use, from 0 to 100. Each has `namespace`, `name` and, to tell an instance's GPUs apart, `gpu_dimension`.
    pub cloudwatch: Field<Vec<Field<OwnName>>>,
    /// Up to 10 sources of dcgm-exporter's, nvidia_gpu_exporter's or neuron-monitor's series. Each has a `url`, and may have a `token`.
    pub prometheus: Field<Vec<Field<Prometheus>>>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(extend("required" = ["namespace", "name"]))]
pub struct OwnName {
    /// As CloudWatch's console shows it. Required.
    pub namespace: Field<String>,
    /// The metric's name. Required.
    pub name: Field<String>,
    /// The dimension that tells an instance's GPUs apart. Without it, only an instance with one GPU can be shown idle.
    pub gpu_dimension: Field<String>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(extend("required" = ["url"]))]
pub struct Prometheus {
    /// A server's address, a Managed Prometheus workspace's ARN, or `cloudwatch` for its PromQL. Required.
    pub url: Field<String>,
    /// Where a server's bearer token is kept: `ssm:NAME` or `env:VARIABLE`.
    pub token: Field<String>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(extend("required" = ["name"]))]
pub struct Cluster {
    /// Begins its workloads' ids. Up to 63 letters, digits and hyphens. Required.
    pub name: Field<String>,
    /// Its name in EKS, or its ARN if it is in another account. Give this or `kubeconfig`.
    pub eks: Field<String>,
    /// The region of an `eks` cluster that is given by name.
    pub region: Field<String>,
    /// A kubeconfig's path, from the policy's folder.
    pub kubeconfig: Field<String>,
    /// The context to use, if the kubeconfig has several.
    pub context: Field<String>,
    /// A server's address, a Managed Prometheus workspace's ARN, or `cloudwatch` for its PromQL. Default: for `eks`, Container Insights.
    pub prometheus: Field<String>,
    /// Where that server's bearer token is kept: `ssm:NAME` or `env:VARIABLE`.
    pub prometheus_token: Field<String>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Notify {
    /// What starts a warning's clock: Slack accepting it, or the `gpusweep:status` tag being written. Default: slack.
    #[schemars(schema_with = "words::<WarnBy>")]
    pub warn_by: Field<String>,
    /// Where each team's webhook is kept: `ssm:NAME` or `env:VARIABLE`. Other teams use GPUSWEEP_SLACK_WEBHOOK.
    pub teams: Field<BTreeMap<String, Field<String>>>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(extend("required" = ["include"]))]
pub struct Accounts {
    /// Account ids, OU ids, or `organization`.
    pub include: Field<List>,
    /// Account ids and OU ids to leave out.
    pub exclude: Field<List>,
    /// The role to assume in each. Default: gpusweep-member.
    pub role: Field<String>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Prices {
    /// `cost-explorer` prices instances at what their types were billed in the last 14 days. Default: list.
    #[schemars(schema_with = "words::<PricesFrom>")]
    pub from: Field<String>,
    /// What you pay less than list prices, such as 15%. It does not apply to spot or billed prices. Default: 0%.
    pub discount: Field<String>,
    /// `false` uses the bundled catalog alone, and never asks AWS for a list price. Default: true.
    pub live: Field<bool>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Attribution {
    /// Default: team.
    pub team: Field<List>,
    /// Default: project.
    pub project: Field<List>,
    /// Default: owner.
    pub owner: Field<List>,
    /// Default: use-case.
    pub use_case: Field<List>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(extend("required" = ["name", "resource", "when"]))]
pub struct Rule {
    /// Shown in reports and warnings. Unique within the policy. Required.
    pub name: Field<String>,
    /// The kind of resource. Required.
    #[schemars(schema_with = "words::<Kind>")]
    pub resource: Field<String>,
    /// Narrows the rule. Every key must match.
    pub select: Field<Select>,
    /// Leaves resources to the later rules. Any one match is enough.
    pub exclude: Field<Exclude>,
    /// What counts as waste. Required.
    #[schemars(schema_with = "words::<Condition>")]
    pub when: Field<String>,
    /// How long the condition must have held, such as 6h or 14d. At least 5m for compute. At most 62d for an idle
    /// instance, group, notebook or workload, and otherwise 450d, except for checkpoints.
    #[serde(rename = "for")]
    pub window: Field<String>,
    /// What to do. Default: report.
    #[schemars(schema_with = "words::<Action>")]
    pub action: Field<String>,
    /// The time between the warning and the action. `0s` acts at once and tells afterwards. `2 working hours` or `1 working day` counts only the owner's hours, and its warning waits for them.
    pub grace: Field<String>,
    /// Whether an `off-hours` rule starts what it stopped, before its owner's hours. Default: true.
    pub wake: Field<bool>,
    /// Keeps this rule from acting, even under `--apply`.
    pub dry_run: Field<bool>,
    /// Tags that `action: tag` writes beside `gpusweep:status`. They are never removed.
    pub set_tags: Field<BTreeMap<String, Field<String>>>,
    /// An accelerator whose peak reaches this is in use. Default: 5%.
    pub floor: Field<String>,
    /// A host that uses this many vCPUs is busy. Default: 0.75.
    pub busy_cpu: Field<String>,
    /// A host that moves this much in a minute, in and out together, is busy. Default: 5MB.
    pub busy_network: Field<String>,
    /// How much of the window must be busy to hold an instance. The latest reading always counts. Default: 4%.
    pub busy_share: Field<String>,
    /// What a stop may do to local NVMe disks: `discard` erases them, `discard-caches` only if they hold nothing but caches, and `save` copies the rest to `save_to` first. Default: keep, except that an `overdue` stop erases them.
    #[schemars(schema_with = "words::<LocalDisk>")]
    pub local_disk: Field<String>,
    /// The S3 folder for `local_disk: save`, such as s3://my-scratch/disks/. Up to 512 letters, digits and `.-_/`.
    pub save_to: Field<String>,
    /// Runs the machine's executables in /etc/gpusweep/before-stop.d first. One that fails calls the stop off.
    pub before_stop: Field<bool>,
    /// How long they have in all. At most 6h. Default: 30m.
    pub before_stop_timeout: Field<String>,
    /// `keep` holds an instance that has 1 GiB or more of GPU memory in use. Default: discard.
    #[schemars(schema_with = "words::<GpuMemory>")]
    pub gpu_memory: Field<String>,
    /// How much more than its peak a smaller shape must hold. Default: 20%.
    pub headroom: Field<String>,
    /// The one type to downsize to. Default: for an instance, the cheapest of its family that fits; an endpoint keeps its type.
    pub to: Field<String>,
    /// How long the snapshot of a deleted volume is kept. Default: 30d.
    pub keep_snapshot: Field<String>,
    /// The S3 folders that hold checkpoints, such as s3://ml-runs/experiments/. Required for checkpoints.
    pub under: Field<List>,
    /// How many of each run's last complete checkpoints always stay. Default: 3. At least 1.
    pub keep_last: Field<String>,
    /// Lets checkpoints be deleted from a bucket that keeps no versions, where `undo` cannot bring them back.
    pub allow_irreversible: Field<bool>,
    /// How your checkpoints are named, where the names alone do not show it, such as "model_*_{step}.pt". `{step}` is the counter, `*` is the same within a run, and `{any}` may vary.
    pub name_pattern: Field<List>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Select {
    /// Each key must have one of its values, in any letter case. `"*"` is any value; there are no partial wildcards.
    pub tags: Field<TagValues>,
    /// Each of these keys must be absent or blank.
    pub missing_tags: Field<List>,
    /// The type must match one of these patterns, with `*` and `?`: `g5.*`, `ml.g5.*`, `gp2`. Not for checkpoints.
    pub types: Field<List>,
    /// Up to 1,000 ids, as a report shows them. An `s3://` folder stands for every checkpoint in it.
    pub ids: Field<List>,
    /// Up to 1,000 names, as a report shows them, in any letter case and with `*` and `?`.
    pub names: Field<List>,
    /// Up to 1,000 accounts' ids.
    pub accounts: Field<List>,
    /// Region codes.
    pub regions: Field<List>,
    /// The least that it must cost, in dollars a month. What has no known price is never reclaimed by such a rule.
    pub min_monthly_cost: Field<String>,
    /// For endpoints, any of `real-time`, `asynchronous` and `components`. Only the last two can scale to zero.
    pub hosting: Field<List>,
}

#[derive(Clone, Copy, PartialEq, Eq, strum::Display, VariantArray)]
#[strum(serialize_all = "kebab-case")]
pub enum LocalDisk {
    Keep,
    Discard,
    DiscardCaches,
    Save,
}

#[derive(Clone, Copy, PartialEq, Eq, strum::Display, VariantArray)]
#[strum(serialize_all = "kebab-case")]
pub enum PricesFrom {
    List,
    CostExplorer,
}

fn words<T: VariantArray + ToString>(_: &mut SchemaGenerator) -> Schema {
    schemars::json_schema!({ "enum": T::VARIANTS.iter().map(ToString::to_string).collect::<Vec<_>>() })
}
