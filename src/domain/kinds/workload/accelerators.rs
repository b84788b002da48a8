//! The accelerators that a pod requests or a node offers, and the share of a node that a pod holds.

use std::collections::BTreeMap;

const NVIDIA: &str = "nvidia.com/";
const OTHERS: [&str; 5] = [
    "amd.com/gpu",
    "aws.amazon.com/neuron",
    "aws.amazon.com/neuroncore",
    "aws.amazon.com/neurondevice",
    "habana.ai/gaudi",
];
/// MIG's profiles count a card's compute in sevenths.
const SLICES_A_CARD: f64 = 7.0;

/// How many of each, by the resource's name.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Accelerators(BTreeMap<String, f64>);

impl<'a> FromIterator<(&'a str, f64)> for Accelerators {
    /// Adds up those of one name, and leaves out every other resource.
    fn from_iter<I: IntoIterator<Item = (&'a str, f64)>>(resources: I) -> Self {
        let mut all = BTreeMap::new();
        for (name, count) in resources.into_iter().filter(|(name, count)| *count > 0.0 && size(name).is_some()) {
            *all.entry(name.to_owned()).or_default() += count;
        }
        Self(all)
    }
}

impl Accelerators {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Cards, slices and cores each count as one.
    pub fn count(&self) -> u32 {
        self.0.values().sum::<f64>().ceil() as u32
    }

    /// The larger of each.
    pub fn max(mut self, other: Self) -> Self {
        for (name, count) in other.0 {
            self.0.entry(name).and_modify(|own| *own = own.max(count)).or_insert(count);
        }
        self
    }

    /// From 0 to 1. `None` if the node no longer offers what they are.
    pub fn share_of(&self, node: &Self) -> Option<f64> {
        let offered = |name: &str| {
            // NVIDIA's names divide a node's cards between them. Each of Neuron's counts all of its devices.
            let alike =
                node.0.iter().filter(|(own, _)| *own == name || (own.starts_with(NVIDIA) && name.starts_with(NVIDIA)));
            Some(alike.filter_map(|(own, count)| Some(size(own)? * count)).sum::<f64>()).filter(|all| *all > 0.0)
        };
        let shares = self.0.iter().map(|(name, count)| Some(size(name)? * count / offered(name)?));
        shares.sum::<Option<f64>>().map(|share| share.min(1.0))
    }

    /// Whether a node with this many cards offers parts of them, by MIG or time slicing.
    pub fn are_parts_of(&self, cards: u32) -> bool {
        let nvidias = || self.0.iter().filter(|(name, _)| name.starts_with(NVIDIA));
        nvidias().any(|(name, count)| name != "nvidia.com/gpu" || *count > f64::from(cards))
    }
}

/// As a fraction of a whole card. `None` for what is no accelerator.
fn size(name: &str) -> Option<f64> {
    match name.strip_prefix(NVIDIA) {
        Some("gpu" | "gpu.shared") => Some(1.0),
        Some(rest) => Some(rest.strip_prefix("mig-")?.split_once('g')?.0.parse().unwrap_or(1.0) / SLICES_A_CARD),
        None => OTHERS.contains(&name).then_some(1.0),
    }
}
