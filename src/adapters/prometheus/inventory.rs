//! Which devices a source has series for, and whose they are.

use std::collections::{BTreeMap, BTreeSet};

use super::api::{Api, Labels, Row, Times};
use super::exporters::{EXPORTERS, Exporter, Sharing};
use super::owners::{self, Clusters, Owner, POD_LABELS};
use super::selection::Selection;
use crate::domain::fetched::Fault;
use crate::domain::series::Window;
use crate::domain::time::Span;
use crate::engine::observe::instance::hosts::Hosts;

/// How often the window is sampled, to find a card that was shared earlier in it.
const BETWEEN_LOOKS: Span = Span::minutes(15);

/// An instance's device, or one core of it, as one exporter sees it.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    pub owner: String,
    /// Its position in [`EXPORTERS`].
    pub exporter: usize,
    pub device: String,
    pub core: Option<String>,
}

#[derive(Default)]
pub struct Device {
    /// The values of its exporter's key. An instance gets other cards each time that it starts.
    pub keys: BTreeSet<String>,
    pub needs_power: bool,
    /// Whether only a name ties it to its instance.
    pub is_only_named: bool,
    /// Whether only a pod does.
    pub needs_pods: bool,
}

#[derive(Default)]
pub struct Inventory {
    pub devices: BTreeMap<Place, Device>,
    pub namesakes: BTreeMap<String, String>,
    pub clusters: Clusters,
}

/// One set of labels that a device has had.
struct Sighting {
    exporter: usize,
    labels: Labels,
    number: Option<String>,
    is_believed: bool,
    has_pods: bool,
}

pub struct Search<'a> {
    pub api: &'a Api<'a>,
    pub hosts: &'a Hosts,
    pub window: Window,
    /// For each exporter, the only keys to look for.
    pub only: Option<&'a BTreeMap<usize, Vec<&'a str>>>,
}

impl Search<'_> {
    pub async fn run(&self) -> Result<Inventory, Fault> {
        let (mut seen, mut shared, mut clusters) = (Vec::new(), BTreeSet::new(), Clusters::default());
        for (position, exporter) in EXPORTERS.iter().enumerate() {
            let keys = self.only.map(|only| only.get(&position).map_or(&[][..], Vec::as_slice));
            let sightings = self.sightings(position, keys, false).await?;
            if !sightings.is_empty() {
                shared.extend(self.shared(exporter, keys).await?);
            }
            seen.extend(sightings);
        }
        if seen.iter().any(|sighting| owners::by_id(&sighting.labels).is_none()) {
            clusters.machines_by_node = self.pairs("kube_node_info", "node", "provider_id", None).await?;
        }
        // Pods lead to nodes, which is of use only in a source that knows clusters.
        if !clusters.machines_by_node.is_empty() {
            self.add_pods(&mut seen, &mut clusters).await?;
        }
        Ok(self.sort(seen, &shared, clusters))
    }

    async fn sightings(&self, position: usize, keys: Option<&[&str]>, has_pods: bool) -> Result<Vec<Sighting>, Fault> {
        let exporter = &EXPORTERS[position];
        let by = owners::labels_to_keep(self.api.dialect, has_pods, exporter.labels());
        let (selection, mut all) = (Selection::new(exporter.key, keys), Vec::new());
        for (name, is_believed) in exporter.listed_by {
            let mut take = |row: Row| {
                let (number, labels) = (exporter.number_in(name, &row), row.labels);
                all.push(Sighting { exporter: position, labels, number, is_believed: *is_believed, has_pods });
            };
            self.api.highest(name, &by, &selection, self.window, &mut take).await?;
        }
        Ok(all)
    }

    /// The keys of the cards that are split or shared, and that no label shows to be.
    async fn shared(&self, exporter: &Exporter, keys: Option<&[&str]>) -> Result<Vec<String>, Fault> {
        let (key, pods, mut shared) = (exporter.key, POD_LABELS.join(","), Vec::new());
        let Some(sharing) = &exporter.sharing else { return Ok(shared) };
        let query = |braces: &str| match sharing {
            Sharing::SeveralPods(name) => format!("count by ({key}) (count by ({key},{pods}) ({name}{braces})) > 1"),
            Sharing::Nonzero(name) => format!("max by ({key}) ({name}{braces}) > 0"),
        };
        let (selection, Window { start, end }) = (Selection::new(key, keys), self.window);
        self.api.ask(&query, &selection, Times::At(end), &mut |mut row| shared.extend(row.labels.remove(key))).await?;
        // One pod that follows another overlaps it for a few minutes, so it takes two looks in a row.
        let is_next = |pair: &[(f64, _)]| pair[1].0 - pair[0].0 < 1.5 * BETWEEN_LOOKS.as_seconds() as f64;
        let mut take =
            |mut row: Row| shared.extend(row.labels.remove(key).filter(|_| row.values.windows(2).any(is_next)));
        let earlier = Window { start: start.floor(BETWEEN_LOOKS), end: end.floor(BETWEEN_LOOKS) };
        self.api.ask(&query, &selection, Times::Each(earlier, BETWEEN_LOOKS), &mut take).await?;
        Ok(shared)
    }

    async fn add_pods(&self, seen: &mut Vec<Sighting>, clusters: &mut Clusters) -> Result<(), Fault> {
        let is_unknown = |it: &&Sighting| owners::find(&it.labels, clusters, self.hosts) == Owner::Unknown;
        let mut with_pods = Vec::new();
        for position in 0..EXPORTERS.len() {
            let unknown = seen.iter().filter(|it| it.exporter == position).filter(is_unknown);
            let keys = Vec::from_iter(BTreeSet::from_iter(unknown.filter_map(Sighting::key)));
            with_pods.extend(self.sightings(position, Some(&keys), true).await?);
        }
        let pods = Vec::from_iter(BTreeSet::from_iter(with_pods.iter().flat_map(|it| owners::pod_names(&it.labels))));
        clusters.nodes_by_pod = self.pairs("kube_pod_info", "pod", "node", Some(&pods)).await?;
        seen.extend(with_pods);
        Ok(())
    }

    /// From one label of an `info` metric to another, whose last part is kept.
    async fn pairs(
        &self,
        name: &str,
        from: &'static str,
        to: &'static str,
        only: Option<&[&str]>,
    ) -> Result<BTreeMap<String, BTreeSet<String>>, Fault> {
        let mut pairs: BTreeMap<String, BTreeSet<String>> = BTreeMap::new();
        let mut take = |Row { labels, .. }: Row| {
            // A scrape that adds a label of the same name moves the exporter's own aside.
            let own = |label| labels.get(&format!("exported_{label}")).or(labels.get(label));
            if let Some((key, value)) = own(from).zip(own(to).and_then(|value| value.rsplit('/').next())) {
                pairs.entry(key.clone()).or_default().insert(value.to_owned());
            }
        };
        let by = format!("{from},exported_{from},{to},exported_{to}");
        let asked_by = if only.is_some() { vec![from, "exported_pod"] } else { vec![to] };
        for label in asked_by {
            self.api.highest(name, &by, &Selection::new(label, only), self.window, &mut take).await?;
        }
        Ok(pairs)
    }

    fn sort(&self, seen: Vec<Sighting>, shared: &BTreeSet<String>, clusters: Clusters) -> Inventory {
        let mut inventory = Inventory { clusters, ..Inventory::default() };
        let mut by_card: BTreeMap<_, Vec<(&Sighting, bool)>> = BTreeMap::new();
        for sighting in &seen {
            let (owner, is_named) = match owners::find(&sighting.labels, &inventory.clusters, self.hosts) {
                Owner::Sure(id) => (id, false),
                Owner::Named(id) => (id, true),
                Owner::Doubtful(ids, why) => {
                    inventory.namesakes.extend(ids.into_iter().map(|id| (id, why.clone())));
                    continue;
                }
                Owner::Other | Owner::Unknown => continue,
            };
            let Some(key) = sighting.key() else { continue };
            by_card.entry((owner, sighting.exporter, key)).or_default().push((sighting, is_named));
        }
        for ((owner, position, key), sightings) in by_card {
            let (exporter, all) = (&EXPORTERS[position], || sightings.iter().map(|(sighting, _)| sighting));
            let Some(machine) = self.hosts.machine(&owner) else { continue };
            let is_split = all().any(|it| exporter.shows_sharing(&it.labels));
            let numbers = all().filter_map(|it| it.number.clone()).collect();
            for (device, core) in exporter.devices_of(key, &numbers, machine) {
                let place = Place { owner: owner.clone(), exporter: position, device, core };
                let device = inventory.devices.entry(place).or_default();
                device.keys.insert(key.to_owned());
                device.needs_power |= is_split || shared.contains(key) || !all().any(|it| it.is_believed);
                device.is_only_named |= sightings.iter().any(|(_, is_named)| *is_named);
                device.needs_pods |= all().any(|it| it.has_pods);
            }
        }
        inventory
    }
}

impl Sighting {
    fn key(&self) -> Option<&str> {
        self.labels.get(EXPORTERS[self.exporter].key).map(String::as_str)
    }
}
