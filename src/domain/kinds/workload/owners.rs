//! Follows each pod to its top owner, and puts a listing together as workloads.

use std::collections::{BTreeMap, BTreeSet};

use super::data::{Cluster, Pod, Workload};
use super::objects::{Address, ListedPod, Listing, Object};
use super::switch::Setting;
use super::types::{Known, REPLICA_SET};
use super::{gitops, id, nodes};
use crate::domain::fetched::Fetched;
use crate::domain::tags::{OURS, STATUS, Tags};

/// KServe's chain of owners is seven long. References can also go round in a circle.
const LONGEST_CHAIN: usize = 12;
/// By which the gang schedulers and Kueue know the pods of one job.
const POD_GROUP_KEYS: [&str; 4] = [
    "scheduling.k8s.io/group-name",
    "scheduling.x-k8s.io/pod-group",
    "pod-group.scheduling.sigs.k8s.io",
    "kueue.x-k8s.io/pod-group-name",
];

/// A top owner, with all that is under it.
struct Tree<'a> {
    address: &'a Address,
    /// `None` if it is of a type that is not read, or has gone.
    top: Option<&'a Object>,
    /// By uid.
    between: BTreeMap<&'a str, &'a Object>,
    pods: Vec<&'a ListedPod>,
    /// Whether some of it would be deleted with the top's own pods, and not made again.
    has_dependants: bool,
}

impl Listing {
    /// The workloads that request accelerators or are wanted, and the others in their pod groups.
    pub fn assemble(&self, cluster: &str) -> Cluster {
        let mut trees = self.trees(cluster);
        let is_chosen = |tree: &Tree<'_>| {
            tree.pods.iter().any(|pod| !pod.requests.is_empty()) || self.is_wanted(cluster, tree.address)
        };
        let groups =
            BTreeSet::from_iter(trees.values().filter(|it| is_chosen(it)).flat_map(|it| it.pod_groups(cluster)));
        trees.retain(|_, tree| is_chosen(tree) || !tree.pod_groups(cluster).is_disjoint(&groups));

        let mut workloads = Vec::from_iter(trees.iter().filter_map(|(uid, tree)| self.workload(cluster, uid, tree)));
        // An owner can be made again under its name while its old pods still run. The id is then the new one's.
        workloads.sort_by(|a, b| a.id.cmp(&b.id).then(b.switch.is_some().cmp(&a.switch.is_some())));
        workloads.dedup_by(|old, new| {
            let is_same = old.id == new.id;
            if is_same {
                new.pods.append(&mut old.pods);
                new.is_rolling_out = true;
            }
            is_same
        });
        Cluster {
            name: cluster.to_owned(),
            workloads: Fetched::Known(workloads),
            nodes: nodes::accelerated(self),
            node_names: self.nodes.keys().cloned().collect(),
            instance_ids: self.nodes.values().filter_map(nodes::instance_id).collect(),
        }
    }

    fn is_wanted(&self, cluster: &str, address: &Address) -> bool {
        !self.wanted.is_empty() && self.wanted.contains(&id::of(cluster, address))
    }

    /// By the top owner's uid.
    fn trees(&self, cluster: &str) -> BTreeMap<&str, Tree<'_>> {
        let new =
            |address, top| Tree { address, top, between: BTreeMap::new(), pods: Vec::new(), has_dependants: false };
        let wanted = self.owners.values().filter(|it| it.owner.is_none() && self.is_wanted(cluster, &it.address));
        let mut trees = BTreeMap::from_iter(wanted.map(|top| (top.uid.as_str(), new(&top.address, Some(top)))));
        for pod in self.pods.values() {
            // A LeaderWorkerSet's workers belong to their leader's pod.
            let owner = |object: &&Object| {
                let (_, uid) = object.owner.as_ref()?;
                self.owners.get(uid).or_else(|| Some(&self.pods.get(uid)?.object))
            };
            let chain = Vec::from_iter(std::iter::successors(Some(&pod.object), owner).take(LONGEST_CHAIN));
            let Some(last) = chain.last().copied() else { continue };
            let (uid, tree) = match &last.owner {
                Some((address, uid)) => (uid, new(address, None)),
                None => (&last.uid, new(&last.address, Some(last))),
            };
            let tree = trees.entry(uid).or_insert(tree);
            let is_under_a_pod = chain.iter().skip(1).any(|it| self.pods.contains_key(&it.uid));
            tree.has_dependants |= (is_under_a_pod && tree.address.of_type.kind != "LeaderWorkerSet")
                || chain.iter().any(|it| it.owner.is_some() && !it.is_controlled);
            let between = chain.into_iter().filter(|it| it.uid != *uid && !self.pods.contains_key(&it.uid));
            tree.between.extend(between.map(|object| (object.uid.as_str(), object)));
            tree.pods.push(pod);
        }
        trees
    }

    fn workload(&self, cluster: &str, uid: &str, tree: &Tree<'_>) -> Option<Workload> {
        let Tree { address, top, between, pods, has_dependants } = tree;
        let of_pods = || pods.iter().map(|pod| &pod.object);
        let live = top.filter(|top| !top.is_being_deleted && !has_dependants);
        let scales_it = |scaler: &&Object| {
            scaler.address.namespace == address.namespace
                && scaler
                    .scales
                    .as_ref()
                    .is_some_and(|(kind, name)| (kind, name) == (&address.of_type.kind, &address.name))
        };
        let scaler = self.scaled_objects.iter().find(scales_it);
        let switched = live.map(|top| scaler.filter(|scaler| !is_frozen(scaler)).unwrap_or(top));
        let (tags, other_tags) = self.tags(tree, scaler);
        let mut pods = Vec::from_iter(pods.iter().map(|pod| self.pod(pod)));
        pods.sort_by(|a, b| a.name().cmp(b.name()));
        Some(Workload {
            id: id::of(cluster, address),
            address: (*address).clone(),
            uid: uid.to_owned(),
            created_at: top.iter().copied().chain(of_pods()).map(|object| object.created_at).min()?,
            tags,
            other_tags,
            switch: switched.and_then(Object::switch),
            reverted_by: switched.and_then(|object| gitops::reverter(object, &self.applications)),
            is_rolling_out: top.iter().chain(between.values()).any(|object| object.is_rolling_out),
            deletes_claims: top.is_some_and(|top| top.deletes_claims.0)
                || between.values().any(|object| object.deletes_claims != (false, false)),
            pod_groups: tree.pod_groups(cluster),
            pods,
        })
    }

    /// Its own, and the others that can protect it.
    fn tags(
        &self,
        Tree { address, top, between, pods, .. }: &Tree<'_>,
        scaler: Option<&Object>,
    ) -> (Tags, Vec<(String, Tags)>) {
        let mut own = top.map(|top| top.tags.clone()).unwrap_or_default();
        let fill = |own: &mut Tags, from: &Tags| {
            let lacking =
                Vec::from_iter(from.iter().filter(|(key, _)| *key != STATUS && own.values(key).next().is_none()));
            own.0.extend(Tags::from_iter(lacking).0);
        };
        // A ReplicaSet keeps its Deployment's old annotations for ever, a keep that has been removed among them.
        let between = between.values().filter(|object| !object.address.of_type.is(&REPLICA_SET));
        let below = Vec::from_iter(between.copied().chain(pods.iter().map(|pod| &pod.object)));
        if !address.of_type.known().is_some_and(Known::takes_annotations) {
            for Object { tags, .. } in &below {
                own = own.joined(&tags.iter().filter(|(key, _)| key.starts_with(OURS)).collect());
                fill(&mut own, tags);
            }
        }
        let namespace = self.namespaces.get(&address.namespace);
        namespace.into_iter().for_each(|tags| fill(&mut own, tags));

        let named = below
            .iter()
            .copied()
            .chain(scaler)
            .map(|it| (format!("its {} {}", it.address.of_type.word(), it.address.name), &it.tags));
        let mut seen = BTreeSet::from_iter(own.iter());
        let others = named.chain(namespace.map(|tags| ("its namespace".to_owned(), tags)));
        let others =
            others.map(|(whose, tags)| (whose, Tags::from_iter(tags.iter().filter(|pair| seen.insert(*pair)))));
        let others = others.filter(|(_, tags)| !tags.0.is_empty()).collect();
        (own, others)
    }

    fn pod(&self, pod: &ListedPod) -> Pod {
        let node = pod.node.as_ref().and_then(|name| self.nodes.get(name));
        Pod {
            state: pod.state,
            requested: pod.requests.count(),
            share: pod
                .node
                .as_ref()
                .map(|name| nodes::share(name, node, node.and_then(|it| pod.requests.share_of(&it.allocatable)))),
            empty_dirs: pod.empty_dirs.clone(),
            ephemeral_volumes: pod.ephemeral_volumes.clone(),
            machine: nodes::machine(&pod.object.address.name, pod.started_at, node, pod.requests.count()),
        }
    }
}

/// A paused ScaledObject leaves the count as it finds it, so removing `paused-replicas` would not bring it back from 0.
fn is_frozen(scaler: &Object) -> bool {
    let is_false = |value: &str| ["0", "f", "false"].contains(&value.to_lowercase().as_str());
    scaler.tags.exact("autoscaling.keda.sh/paused").is_some_and(|value| !is_false(value))
        && matches!(scaler.setting, Some(Setting::Annotation(_, None)))
}

impl Tree<'_> {
    fn pod_groups(&self, cluster: &str) -> BTreeSet<String> {
        let names = self.pods.iter().flat_map(|pod| POD_GROUP_KEYS.iter().filter_map(|key| pod.object.tags.exact(key)));
        names.map(|name| format!("{cluster}/{}/{name}", self.address.namespace)).collect()
    }
}
