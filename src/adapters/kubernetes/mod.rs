//! Kubernetes' API: what is read of a cluster, and where. No type of `kube`'s leaves this module.

mod changes;
mod client;
mod raw;
pub mod rights;

use std::collections::BTreeMap;

use async_trait::async_trait;
use serde::de::DeserializeOwned;

pub use self::client::{Client, Connection, Credentials, SignIn};
use self::client::{JSON, NOT_FOUND, ONLY_METADATA};
use self::raw::{Raw, RawOwner};
use crate::domain::fetched::Fault;
use crate::domain::kinds::workload::objects::{Address, Budget, ListedNode, ListedPod, NodePool, Object};
use crate::domain::kinds::workload::types::{POD, Type};
use crate::domain::tags::Tags;
use crate::engine::observe::workload::ports::Kubernetes;

/// A type's group, version and plural.
type Listed<'a> = (&'a str, &'a str, &'a str);

// What is listed beside the types of owner.
const NODES: Listed<'_> = ("", "v1", "nodes");
const NAMESPACES: Listed<'_> = ("", "v1", "namespaces");
const APPLICATIONS: Listed<'_> = ("argoproj.io", "v1alpha1", "applications");
const NODE_POOLS: Listed<'_> = ("karpenter.sh", "v1", "nodepools");
const BUDGETS: Listed<'_> = ("policy", "v1", "poddisruptionbudgets");

#[async_trait(?Send)]
impl Kubernetes for Client<'_> {
    async fn pods(&self, namespace: Option<&str>, node: Option<&str>) -> Result<Vec<ListedPod>, Fault> {
        let of_type = POD.at("v1");
        let on_node = node.map(|node| format!(",spec.nodeName={node}")).unwrap_or_default();
        let fields = format!("status.phase!=Succeeded,status.phase!=Failed{on_node}");
        self.list(&collection(&of_type, namespace)?, &fields, JSON, |raw: Raw<_, _>| Some(raw.into_pod(&of_type))).await
    }

    async fn nodes(&self) -> Result<Vec<ListedNode>, Fault> {
        self.list(&path_of(NODES, None), "", JSON, |raw: Raw<_, _>| Some(raw.into_node())).await
    }

    async fn namespaces(&self, only: Option<&str>) -> Result<BTreeMap<String, Tags>, Fault> {
        let fields = only.map(|name| format!("metadata.name={name}")).unwrap_or_default();
        let named = |Raw { metadata, .. }: Raw| Some((metadata.name.clone(), metadata.tags()));
        Ok(self.list(&path_of(NAMESPACES, None), &fields, JSON, named).await?.into_iter().collect())
    }

    async fn objects(
        &self,
        of_type: &Type,
        namespace: Option<&str>,
        is_kept: &dyn for<'n> Fn(&'n str) -> bool,
    ) -> Result<Vec<Object>, Fault> {
        let accept = if of_type.known().is_some_and(|known| known.switch.is_some()) { JSON } else { ONLY_METADATA };
        let keep = |raw: RawOwner| is_kept(&raw.metadata.namespace).then(|| raw.into_object(of_type));
        self.if_installed(&collection(of_type, namespace)?, accept, keep).await
    }

    async fn object(&self, address: &Address) -> Result<Option<Object>, Fault> {
        match self.get::<RawOwner>(&path(address)?, JSON).await {
            Err(fault) if fault.code == NOT_FOUND => Ok(None),
            found => Ok(Some(found?.into_object(&address.of_type))),
        }
    }

    async fn applications(&self) -> Result<BTreeMap<String, bool>, Fault> {
        let mut all =
            self.if_installed(&path_of(APPLICATIONS, None), JSON, |raw: Raw<_>| Some(raw.into_application())).await?;
        // Of two with one name, in different namespaces, the one that heals itself counts.
        all.sort();
        Ok(all.into_iter().collect())
    }

    async fn node_pools(&self) -> Result<BTreeMap<String, NodePool>, Fault> {
        let keep = |raw: Raw<_>| Some(raw.into_node_pool());
        Ok(self.if_installed(&path_of(NODE_POOLS, None), JSON, keep).await?.into_iter().collect())
    }

    async fn exhausted_budgets(&self) -> Result<Vec<Budget>, Fault> {
        self.if_installed(&path_of(BUDGETS, None), JSON, Raw::into_exhausted_budget).await
    }
}

impl Client<'_> {
    async fn if_installed<T: DeserializeOwned, U>(
        &self,
        path: &str,
        accept: &str,
        keep: impl Fn(T) -> Option<U>,
    ) -> Result<Vec<U>, Fault> {
        match self.list(path, "", accept, keep).await {
            Err(fault) if fault.code == NOT_FOUND => Ok(Vec::new()),
            listed => listed,
        }
    }
}

fn path_of((group, version, plural): Listed<'_>, namespace: Option<&str>) -> String {
    let root = if group.is_empty() { "api".to_owned() } else { format!("apis/{group}") };
    let within = namespace.map(|name| format!("/namespaces/{}", segment(name))).unwrap_or_default();
    format!("/{root}/{version}{within}/{plural}")
}

fn collection(of_type: &Type, namespace: Option<&str>) -> Result<String, Fault> {
    let known = of_type.known().ok_or_else(|| Fault::refused(format!("gpusweep does not read a {}", of_type.kind)))?;
    Ok(path_of((known.group, of_type.group_and_version().1, known.plural), namespace))
}

fn path(Address { of_type, namespace, name }: &Address) -> Result<String, Fault> {
    Ok(format!("{}/{}", collection(of_type, Some(namespace))?, segment(name)))
}

fn segment(name: &str) -> String {
    url::form_urlencoded::byte_serialize(name.as_bytes()).collect()
}
