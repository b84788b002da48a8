//! What the steps of a fanned-out run leave for each other, so that their payloads hold keys and not findings.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{StoreError, encode, load_one, save};
use crate::domain::report::{Gathered, SweepCost};
use crate::domain::scope::Scope;
use crate::domain::time::Time;
use crate::engine::ScopeSet;
use crate::engine::ports::Store;

#[derive(Serialize, Deserialize)]
pub struct RunPlan {
    pub began_at: Time,
    pub apply: bool,
    pub only: Vec<String>,
    #[serde(rename = "territory")]
    pub scope_set: ScopeSet,
    /// A digest of the policy that gave those scopes.
    #[serde(default)]
    pub policy: String,
    pub cost: SweepCost,
}

#[derive(Serialize, Deserialize)]
pub struct ScopeResult {
    pub applied: bool,
    pub cost: SweepCost,
    pub gathered: Gathered,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Claim {
    /// Tells a claim from a rival's, should the reply to its write be lost.
    nonce: u32,
}

/// What the merge answered.
#[derive(Serialize, Deserialize)]
pub(super) struct Merged {
    reply: Value,
    nonce: u32,
}

fn key(run_id: &str, name: &str) -> String {
    format!("runs/{run_id}/{name}.json")
}

fn scope_key(run_id: &str, scope: &Scope, name: &str) -> String {
    key(run_id, &format!("{}/{}/{name}", scope.account, scope.region))
}

/// Returns the address of the list of scopes, which is a bare array because Step Functions reads it.
pub async fn save_plan(store: &dyn Store, run_id: &str, plan: &RunPlan) -> Result<String, StoreError> {
    let list = key(run_id, "scopes");
    save(store, &key(run_id, "plan"), &encode(plan), None).await?;
    save(store, &list, &serde_json::to_vec(&plan.scope_set.to_visit()).unwrap_or_default(), None).await?;
    Ok(store.address(&list))
}

pub async fn plan(store: &dyn Store, run_id: &str) -> Result<Option<RunPlan>, StoreError> {
    load_one(store, &key(run_id, "plan")).await
}

/// Whether this is the first try at `scope`. A lease is held by a run's id, so two tries would both think it theirs.
pub async fn claim(store: &dyn Store, run_id: &str, scope: &Scope) -> Result<bool, StoreError> {
    let claim = encode(&Claim { nonce: fastrand::u32(..) });
    Ok(save(store, &scope_key(run_id, scope, "claim"), &claim, None).await?.is_some())
}

pub async fn save_result(
    store: &dyn Store,
    run_id: &str,
    scope: &Scope,
    result: &ScopeResult,
) -> Result<String, StoreError> {
    let key = scope_key(run_id, scope, "result");
    save(store, &key, &encode(result), None).await?;
    Ok(store.address(&key))
}

pub async fn result(store: &dyn Store, run_id: &str, scope: &Scope) -> Result<Option<ScopeResult>, StoreError> {
    load_one(store, &scope_key(run_id, scope, "result")).await
}

pub async fn merged(store: &dyn Store, run_id: &str) -> Result<Option<Value>, StoreError> {
    Ok(load_one::<Merged>(store, &key(run_id, "merged")).await?.map(|merged| merged.reply))
}

/// Whether this is the first merge to finish.
pub async fn save_merged(store: &dyn Store, run_id: &str, reply: &Value) -> Result<bool, StoreError> {
    let merged = encode(&Merged { reply: reply.clone(), nonce: fastrand::u32(..) });
    Ok(save(store, &key(run_id, "merged"), &merged, None).await?.is_some())
}
