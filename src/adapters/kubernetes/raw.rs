//! The few fields that are read of each object, and their conversion. A page of pods is large, and the rest is skipped.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::domain::kinds::Platform;
use crate::domain::kinds::workload::accelerators::Accelerators;
use crate::domain::kinds::workload::data::PodState;
use crate::domain::kinds::workload::gitops::ARGO_TRACKING_ID;
use crate::domain::kinds::workload::objects::{Address, Budget, ListedNode, ListedPod, NodePool, Object, Requirement};
use crate::domain::kinds::workload::switch::{Field, Setting};
use crate::domain::kinds::workload::types::Type;
use crate::domain::tags::{LONGEST_VALUE, OURS, Tags};
use crate::domain::time::Time;

type Texts = BTreeMap<String, String>;

#[derive(Deserialize)]
#[serde(bound = "Spec: Deserialize<'de> + Default, Status: Deserialize<'de> + Default")]
pub struct Raw<Spec = IgnoredAny, Status = IgnoredAny> {
    pub metadata: Metadata,
    #[serde(default)]
    spec: Spec,
    #[serde(default)]
    status: Status,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Metadata {
    pub name: String,
    #[serde(default)]
    pub namespace: String,
    uid: String,
    resource_version: String,
    #[serde(default)]
    generation: i64,
    creation_timestamp: Time,
    deletion_timestamp: Option<IgnoredAny>,
    #[serde(default)]
    labels: Texts,
    #[serde(default)]
    annotations: Texts,
    #[serde(default)]
    owner_references: Vec<OwnerReference>,
    #[serde(default)]
    managed_fields: Vec<Manager>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct OwnerReference {
    api_version: String,
    kind: String,
    name: String,
    uid: String,
    controller: Option<bool>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Manager {
    manager: String,
}

impl Metadata {
    /// An annotation that is long, or is a document, a command or an address, is a tool's own state and can hold a secret.
    pub fn tags(&self) -> Tags {
        let respelt = |texts: &Texts| {
            let all = texts.iter().map(|(key, value)| (Platform::Kubernetes.read_key(key), value));
            Tags::from_iter(all.filter(|(key, value)| {
                let is_plain = value.len() <= LONGEST_VALUE && !value.contains(['=', '{', '[', '"', '\n']);
                (is_plain && !value.contains("://")) || key.starts_with(OURS) || key == ARGO_TRACKING_ID
            }))
        };
        respelt(&self.annotations).joined(&respelt(&self.labels))
    }

    fn into_object(self, of_type: &Type) -> Object {
        let tags = self.tags();
        let owner = self.owner_references.into_iter().min_by_key(|owner| owner.controller != Some(true));
        let address = |api_version, kind, name| Address {
            of_type: Type { api_version, kind },
            namespace: self.namespace.clone(),
            name,
        };
        Object {
            is_controlled: owner.as_ref().is_some_and(|owner| owner.controller == Some(true)),
            owner: owner.map(|owner| (address(owner.api_version, owner.kind, owner.name), owner.uid)),
            address: address(of_type.api_version.clone(), of_type.kind.clone(), self.name),
            uid: self.uid,
            resource_version: self.resource_version,
            generation: self.generation,
            created_at: self.creation_timestamp,
            is_being_deleted: self.deletion_timestamp.is_some(),
            tags,
            is_applied_by_argo: self.managed_fields.iter().any(|fields| fields.manager.starts_with("argocd-")),
            setting: None,
            is_rolling_out: false,
            deletes_claims: (false, false),
            scales: None,
        }
    }
}

pub type RawOwner = Raw<OwnerSpec, OwnerStatus>;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct OwnerSpec {
    replicas: Option<u32>,
    suspend: Option<bool>,
    run_policy: Option<RunPolicy>,
    persistent_volume_claim_retention_policy: Option<Texts>,
    volume_claim_templates: Option<Vec<IgnoredAny>>,
    scale_target_ref: Option<Texts>,
    update_strategy: Option<UpdateStrategy>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct UpdateStrategy {
    r#type: String,
    rolling_update: RollingUpdate,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct RollingUpdate {
    partition: u32,
}

#[derive(Deserialize)]
struct RunPolicy {
    suspend: Option<bool>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct OwnerStatus {
    observed_generation: i64,
    replicas: u32,
    updated_replicas: u32,
}

impl RawOwner {
    pub fn into_object(self, of_type: &Type) -> Object {
        let Self { metadata, spec, status } = self;
        let (field, replicas) = (of_type.known().and_then(|known| known.switch), spec.replicas.unwrap_or(1));
        let setting = field.map(|field| match field {
            Field::Replicas => Setting::Replicas(replicas),
            Field::Suspend => Setting::Suspend(spec.suspend),
            Field::RunPolicy => Setting::RunPolicy(spec.run_policy.and_then(|policy| policy.suspend)),
            Field::NotebookStop | Field::KserveStop | Field::KedaPause => {
                Setting::Annotation(field, metadata.annotations.get(field.annotation()).cloned())
            }
        });
        let has_rollouts = of_type.api_version.starts_with("apps/") && field.is_some();
        // A StatefulSet can be told to leave some of its pods, or all of them, as they are.
        let left = spec.update_strategy.map_or(0, |strategy| match strategy.r#type.as_str() {
            "OnDelete" => u32::MAX,
            _ => strategy.rolling_update.partition,
        });
        let is_behind = status.observed_generation < metadata.generation
            || status.updated_replicas < replicas.max(status.replicas).saturating_sub(left);
        let has_claims = spec.volume_claim_templates.is_some_and(|claims| !claims.is_empty());
        let retention = spec.persistent_volume_claim_retention_policy.filter(|_| has_claims).unwrap_or_default();
        let deletes = |when| retention.get(when).is_some_and(|policy| policy == "Delete");
        let target =
            |mut it: Texts| Some((it.remove("kind").unwrap_or_else(|| "Deployment".to_owned()), it.remove("name")?));
        Object {
            setting,
            is_rolling_out: has_rollouts && is_behind,
            deletes_claims: (deletes("whenScaled"), deletes("whenDeleted")),
            scales: spec.scale_target_ref.and_then(target),
            ..metadata.into_object(of_type)
        }
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PodSpec {
    node_name: Option<String>,
    containers: Vec<Container>,
    init_containers: Vec<Container>,
    volumes: Vec<Volume>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Container {
    resources: Resources,
    restart_policy: String,
}

/// An accelerator's request, if it is given at all, must equal its limit.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Resources {
    limits: Texts,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Volume {
    name: String,
    empty_dir: Option<IgnoredAny>,
    ephemeral: Option<IgnoredAny>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PodStatus {
    phase: String,
    start_time: Option<Time>,
}

impl Raw<PodSpec, PodStatus> {
    pub fn into_pod(self, of_type: &Type) -> ListedPod {
        let Self { metadata, spec, status } = self;
        let object = metadata.into_object(of_type);
        // An init container that always restarts runs beside the others. The rest run one at a time, before them.
        let (sidecars, earlier): (Vec<_>, Vec<_>) =
            spec.init_containers.iter().partition(|it| it.restart_policy == "Always");
        let together = accelerators(spec.containers.iter().chain(sidecars).flat_map(|it| &it.resources.limits));
        let named = |is_meant: fn(&Volume) -> bool| {
            spec.volumes.iter().filter(|it| is_meant(it)).map(|it| it.name.clone()).collect()
        };
        ListedPod {
            state: match status.phase.as_str() {
                _ if object.is_being_deleted => PodState::Terminating,
                "Running" => PodState::Running,
                _ => PodState::Pending,
            },
            started_at: status.start_time.unwrap_or(object.created_at),
            requests: earlier
                .into_iter()
                .map(|it| accelerators(&it.resources.limits))
                .fold(together, Accelerators::max),
            empty_dirs: named(|volume| volume.empty_dir.is_some()),
            ephemeral_volumes: named(|volume| volume.ephemeral.is_some()),
            node: spec.node_name,
            object,
        }
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct NodeSpec {
    #[serde(rename = "providerID")]
    provider_id: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct NodeStatus {
    allocatable: Texts,
    capacity: Texts,
    addresses: Vec<Texts>,
}

impl Raw<NodeSpec, NodeStatus> {
    pub fn into_node(self) -> ListedNode {
        let Self { metadata, spec, status: NodeStatus { allocatable, capacity, addresses } } = self;
        ListedNode {
            tags: metadata.tags(),
            name: metadata.name,
            created_at: metadata.creation_timestamp,
            provider_id: spec.provider_id,
            addresses: addresses.into_iter().filter_map(|mut entry| entry.remove("address")).collect(),
            allocatable: accelerators(&allocatable),
            vcpus: capacity
                .get("cpu")
                .or(allocatable.get("cpu"))
                .and_then(|it| quantity(it))
                .map(|cores| cores.ceil() as u32),
        }
    }
}

fn accelerators<'a>(resources: impl IntoIterator<Item = (&'a String, &'a String)>) -> Accelerators {
    // One whose count cannot be read is still held.
    resources.into_iter().map(|(name, count)| (name.as_str(), quantity(count).unwrap_or(1.0))).collect()
}

/// Of cores or devices, as the API server writes it: `8`, `3920m` or `1k`.
fn quantity(text: &str) -> Option<f64> {
    let scaled =
        [("m", 1e-3), ("k", 1e3)].into_iter().find_map(|(unit, scale)| Some((text.strip_suffix(unit)?, scale)));
    let (number, scale) = scaled.unwrap_or((text, 1.0));
    Some(number.parse::<f64>().ok().filter(|number| number.is_finite())? * scale)
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ApplicationSpec {
    sync_policy: Option<SyncPolicy>,
}

#[derive(Deserialize)]
struct SyncPolicy {
    automated: Option<Automated>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Automated {
    self_heal: Option<bool>,
    enabled: Option<bool>,
}

impl Raw<ApplicationSpec> {
    /// Its name, and whether it heals itself.
    pub fn into_application(self) -> (String, bool) {
        let automated = self.spec.sync_policy.and_then(|policy| policy.automated);
        (self.metadata.name, automated.is_some_and(|it| it.self_heal == Some(true) && it.enabled != Some(false)))
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct NodePoolSpec {
    replicas: Option<IgnoredAny>,
    disruption: Disruption,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Disruption {
    consolidate_after: String,
    consolidation_policy: String,
    budgets: Vec<NodeBudget>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct NodeBudget {
    nodes: String,
    schedule: Option<IgnoredAny>,
    reasons: Vec<String>,
}

impl Raw<NodePoolSpec> {
    pub fn into_node_pool(self) -> (String, NodePool) {
        let NodePoolSpec { replicas, disruption } = self.spec;
        let allows_none = |NodeBudget { nodes, schedule, reasons }: &NodeBudget| {
            nodes.trim_end_matches('%') == "0"
                && schedule.is_none()
                && (reasons.is_empty() || reasons.iter().any(|it| it == "Empty"))
        };
        let pool = NodePool {
            is_static: replicas.is_some(),
            never_consolidates: disruption.consolidate_after == "Never",
            needs_empty_nodes: disruption.consolidation_policy == "WhenEmpty",
            allows_no_disruption: disruption.budgets.iter().any(allows_none),
        };
        (self.metadata.name, pool)
    }
}

#[derive(Default, Deserialize)]
pub struct BudgetSpec {
    selector: Option<Selector>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Selector {
    match_labels: Texts,
    match_expressions: Vec<Expression>,
}

#[derive(Deserialize)]
struct Expression {
    key: String,
    operator: String,
    values: Option<Vec<String>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct BudgetStatus {
    disruptions_allowed: i64,
}

impl Raw<BudgetSpec, BudgetStatus> {
    /// `None` if it allows an eviction, or selects no pod.
    pub fn into_exhausted_budget(self) -> Option<Budget> {
        let Selector { match_labels, match_expressions } =
            self.spec.selector.filter(|_| self.status.disruptions_allowed == 0)?;
        let labels = match_labels.into_iter().map(|(key, value)| Requirement {
            key,
            values: Some(vec![value]),
            is_negated: false,
        });
        let expressions = match_expressions.into_iter().map(|Expression { key, operator, values }| Requirement {
            key,
            values: values.filter(|values| !values.is_empty()),
            is_negated: ["NotIn", "DoesNotExist"].contains(&operator.as_str()),
        });
        Some(Budget {
            namespace: self.metadata.namespace,
            name: self.metadata.name,
            selector: labels.chain(expressions).collect(),
        })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_stateful_set_rolls_out_until_the_pods_above_its_partition_are_updated() {
        let is_rolling_out = |updated: u32| {
            let raw = json!({
                "metadata": { "name": "s", "uid": "u", "resourceVersion": "1", "creationTimestamp": "2026-03-01T00:00:00Z" },
                "spec": { "replicas": 5, "updateStrategy": { "rollingUpdate": { "partition": 3 } } },
                "status": { "replicas": 5, "updatedReplicas": updated },
            });
            let of_type = Type { api_version: "apps/v1".to_owned(), kind: "StatefulSet".to_owned() };
            serde_json::from_str::<RawOwner>(&raw.to_string()).unwrap().into_object(&of_type).is_rolling_out
        };
        assert_eq!([1, 2].map(is_rolling_out), [true, false]);
    }
}
