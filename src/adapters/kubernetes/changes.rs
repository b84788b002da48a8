//! The only two writes: a switch, and gpusweep's own annotations. Nothing is ever deleted.

use std::collections::BTreeMap;

use serde_json::json;

use super::client::{Client, NOT_FOUND};
use super::path;
use crate::domain::fetched::Fault;
use crate::domain::kinds::Platform;
use crate::domain::kinds::workload::data::Pod;
use crate::domain::kinds::workload::id::Id;
use crate::domain::kinds::workload::objects::Address;
use crate::domain::kinds::workload::operation::Call;
use crate::domain::kinds::workload::switch::Setting;
use crate::domain::kinds::workload::types::{Known, POD};
use crate::domain::kinds::workload::why_untouchable;
use crate::engine::observe::workload::listing;

impl Client<'_> {
    /// The API server refuses it with a conflict unless the object is as it was just seen.
    pub async fn set_switch(&self, Call { address, resource_version, setting, .. }: &Call) -> Result<(), Fault> {
        let (part, mut patch) = match setting {
            Setting::Replicas(count) => ("/scale", json!({ "spec": { "replicas": count } })),
            // KubeRay resumes only for `false`, and not when the field is removed.
            Setting::Suspend(flag) => ("", json!({ "spec": { "suspend": flag.unwrap_or(false) } })),
            Setting::RunPolicy(flag) => ("", json!({ "spec": { "runPolicy": { "suspend": flag.unwrap_or(false) } } })),
            Setting::Annotation(field, value) => {
                ("", json!({ "metadata": { "annotations": { field.annotation(): value } } }))
            }
        };
        patch["metadata"]["resourceVersion"] = json!(resource_version);
        self.merge_patch(&format!("{}{part}", path(address)?), &patch).await
    }

    /// On the workload's owner, or on its pods where that would restart them or cannot be done. `None` removes one.
    pub async fn annotate<'a>(
        &self,
        id: &str,
        changes: impl Iterator<Item = (&'a str, Option<&'a str>)>,
    ) -> Result<(), Fault> {
        let parts = Id::parse(id).filter(|id| !id.is_node());
        let parts = parts.ok_or_else(|| Fault::refused("gpusweep only reports it, and does not change it"))?;
        why_untouchable(parts.namespace, parts.kind).map_or(Ok(()), |why| Err(Fault::refused(why)))?;
        let annotations = BTreeMap::from_iter(changes.map(|(key, value)| (Platform::Kubernetes.respell(key), value)));
        let patch = json!({ "metadata": { "annotations": annotations } });

        let mut carriers = Vec::from_iter(parts.addresses());
        if !Known::named(parts.kind).is_some_and(Known::takes_annotations) {
            let pods = listing::one(self, id).await?.map(|workload| workload.pods).unwrap_or_default();
            let namespace = || parts.namespace.to_owned();
            let address =
                |pod: &Pod| Address { of_type: POD.at("v1"), namespace: namespace(), name: pod.name().to_owned() };
            carriers = pods.iter().map(address).collect();
        }
        let mut is_written = annotations.values().all(Option::is_none);
        for address in &carriers {
            match self.merge_patch(&path(address)?, &patch).await {
                Err(fault) if fault.code == NOT_FOUND => {}
                result => is_written = result.map(|()| true)?,
            }
        }
        is_written.then_some(()).ok_or_else(|| Fault::refused("it is gone, or has no pod to carry the annotation"))
    }
}
