//! A workload's id: `CLUSTER/NAMESPACE/KIND/NAME`.

use super::objects::Address;
use super::types::Known;
use crate::domain::kinds::names::UNREQUESTED;

/// In place of a namespace, for the GPUs of a node that no pod requests. No namespace can have this name.
const NO_NAMESPACE: &str = "-";
const LONGEST_PART: usize = 253;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Id<'a> {
    pub cluster: &'a str,
    pub namespace: &'a str,
    pub kind: &'a str,
    pub name: &'a str,
}

pub fn of(cluster: &str, Address { of_type, namespace, name }: &Address) -> String {
    format!("{cluster}/{namespace}/{}/{name}", of_type.word()).to_lowercase()
}

pub fn of_node(cluster: &str, node: &str) -> String {
    format!("{cluster}/{NO_NAMESPACE}/node/{node}").to_lowercase()
}

pub fn cluster_of(id: &str) -> &str {
    id.split('/').next().unwrap_or_default()
}

pub fn namespace(id: &str) -> Option<&str> {
    Id::parse(id).map(|id| if id.is_node() { UNREQUESTED } else { id.namespace })
}

/// People write `Deployment`. Other capitals are left alone, since a group's name can hold slashes too.
pub fn read(text: &str) -> Option<String> {
    let lower = text.to_lowercase();
    let is_ours = Id::parse(&lower).is_some_and(|id| lower == text || Known::named(id.kind).is_some());
    is_ours.then_some(lower)
}

impl<'a> Id<'a> {
    pub fn parse(text: &'a str) -> Option<Self> {
        let is_part = |part: &&str| {
            (1..=LONGEST_PART).contains(&part.len())
                && !part.starts_with('.')
                && part.bytes().all(|b| b.is_ascii_lowercase() || b.is_ascii_digit() || b"-._".contains(&b))
        };
        let parts = Vec::from_iter(text.split('/'));
        let [cluster, namespace, kind, name] = *parts.as_slice() else { return None };
        parts.iter().all(is_part).then_some(Self { cluster, namespace, kind, name })
    }

    pub fn is_node(self) -> bool {
        self.namespace == NO_NAMESPACE
    }

    /// Where its object may be, if it is of a type that gpusweep reads.
    pub fn addresses(self) -> impl Iterator<Item = Address> {
        let types = Known::named(self.kind).into_iter().flat_map(Known::types);
        types.map(move |of_type| Address { of_type, namespace: self.namespace.to_owned(), name: self.name.to_owned() })
    }
}
