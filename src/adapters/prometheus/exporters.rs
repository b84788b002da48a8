//! The names and labels under which each exporter publishes.

use std::collections::BTreeSet;

use super::api::{Labels, Row};
use crate::domain::kinds::instance::signals::{Signal, Source};
use crate::engine::observe::instance::hosts::Machine;

pub struct Exporter {
    pub source: Source,
    /// The label by which its series are asked for, which stays the same from pod to pod.
    pub key: &'static str,
    pub numbering: Numbering,
    /// The metrics that show which devices there are, each with whether its 0 can be believed alone.
    pub listed_by: &'static [(&'static str, bool)],
    /// Labels that only a card which is split or shared has.
    pub sharing_labels: &'static [&'static str],
    pub sharing: Option<Sharing>,
    /// Each with the factor that gives the signal's unit. Of several for one signal, the highest counts.
    pub metrics: &'static [(Signal, &'static str, f64)],
}

pub enum Numbering {
    Label(&'static str),
    /// The value of the metric that lists it.
    ValueOf(&'static str),
    /// This label numbers the cores across all of the machine's devices.
    Cores(&'static str),
}

/// Another way to tell that a card is split or shared.
pub enum Sharing {
    /// This metric has a series for each of several pods at once.
    SeveralPods(&'static str),
    Nonzero(&'static str),
}

/// The label of a MIG slice, each of which reports its own memory.
pub const SLICE: &str = "GPU_I_ID";
const MIB_A_BYTE: f64 = 1.0 / 1_048_576.0;

pub const EXPORTERS: [Exporter; 3] = [
    Exporter {
        source: Source::DcgmExporter,
        key: "UUID",
        numbering: Numbering::Label("gpu"),
        // The engine's activity has read a sixth of the utilization, and has stuck at 0 under load.
        listed_by: &[("DCGM_FI_DEV_GPU_UTIL", true), ("DCGM_FI_PROF_GR_ENGINE_ACTIVE", false)],
        sharing_labels: &[SLICE, "vgpu"],
        sharing: Some(Sharing::SeveralPods("DCGM_FI_DEV_GPU_UTIL")),
        metrics: &[
            (Signal::Utilization, "DCGM_FI_DEV_GPU_UTIL", 1.0),
            (Signal::Utilization, "DCGM_FI_PROF_GR_ENGINE_ACTIVE", 100.0),
            (Signal::PowerWatts, "DCGM_FI_DEV_POWER_USAGE", 1.0),
            (Signal::Video, "DCGM_FI_DEV_ENC_UTIL", 1.0),
            (Signal::Video, "DCGM_FI_DEV_DEC_UTIL", 1.0),
            (Signal::MemoryUsedMib, "DCGM_FI_DEV_FB_USED", 1.0),
            (Signal::MemoryBus, "DCGM_FI_DEV_MEM_COPY_UTIL", 1.0),
        ],
    },
    Exporter {
        source: Source::NvidiaGpuExporter,
        key: "uuid",
        numbering: Numbering::ValueOf("nvidia_smi_index"),
        listed_by: &[("nvidia_smi_index", true), ("nvidia_smi_utilization_gpu_ratio", true)],
        sharing_labels: &[],
        sharing: Some(Sharing::Nonzero("nvidia_smi_mig_mode_current")),
        metrics: &[
            (Signal::Utilization, "nvidia_smi_utilization_gpu_ratio", 100.0),
            (Signal::PowerWatts, "nvidia_smi_power_draw_watts", 1.0),
            (Signal::Video, "nvidia_smi_utilization_encoder_ratio", 100.0),
            (Signal::Video, "nvidia_smi_utilization_decoder_ratio", 100.0),
            (Signal::MemoryUsedMib, "nvidia_smi_memory_used_bytes", MIB_A_BYTE),
            (Signal::MemoryBus, "nvidia_smi_utilization_memory_ratio", 100.0),
        ],
    },
    Exporter {
        source: Source::NeuronMonitor,
        key: "instance_id",
        numbering: Numbering::Cores("neuroncore"),
        listed_by: &[("neuroncore_utilization_ratio", true)],
        sharing_labels: &[],
        sharing: None,
        metrics: &[(Signal::Utilization, "neuroncore_utilization_ratio", 100.0)],
    },
];

impl Exporter {
    pub fn names_of(&self, signal: Signal) -> impl Iterator<Item = (&'static str, f64)> {
        self.metrics.iter().filter(move |(own, ..)| *own == signal).map(|(_, name, factor)| (*name, *factor))
    }

    /// Each of its signals once, with the first name that gives it.
    pub fn signals(&self) -> impl Iterator<Item = (Signal, &'static str)> {
        self.metrics.chunk_by(|a, b| a.0 == b.0).flat_map(<[_]>::first).map(|(signal, name, _)| (*signal, *name))
    }

    /// Those that tell its devices apart, and show which are shared.
    pub fn labels(&self) -> impl Iterator<Item = &'static str> {
        let number = match self.numbering {
            Numbering::Label(label) | Numbering::Cores(label) => Some(label),
            Numbering::ValueOf(_) => None,
        };
        [self.key].into_iter().chain(number).chain(self.sharing_labels.iter().copied())
    }

    /// A device's number, if this row of `metric` gives it.
    pub fn number_in(&self, metric: &str, Row { labels, values }: &Row) -> Option<String> {
        match self.numbering {
            Numbering::Label(label) | Numbering::Cores(label) => labels.get(label).cloned(),
            Numbering::ValueOf(own) => values.first().filter(|_| own == metric).map(|(_, number)| number.0.to_string()),
        }
    }

    pub fn core_label(&self) -> Option<&'static str> {
        if let Numbering::Cores(label) = self.numbering { Some(label) } else { None }
    }

    pub fn shows_sharing(&self, labels: &Labels) -> bool {
        self.sharing_labels.iter().any(|label| labels.contains_key(*label))
    }

    /// The devices, and their cores, that one key stands for, from the `numbers` that its series have had.
    pub fn devices_of(
        &self,
        key: &str,
        numbers: &BTreeSet<String>,
        machine: &Machine,
    ) -> Vec<(String, Option<String>)> {
        if self.core_label().is_none() {
            // A card that has had two numbers is still one card, and must not pass for two.
            let number = numbers.first().filter(|_| numbers.len() == 1).map_or(key, String::as_str);
            return vec![(number.to_owned(), None)];
        }
        let cores = Vec::from_iter(numbers.iter().filter_map(|text| Some((text, text.parse::<u32>().ok()?))));
        let reported = cores.iter().map(|(_, core)| *core).max().unwrap_or(0).saturating_add(1);
        // Trainium2 shows its eight cores as four or as eight, by a setting.
        let fewest =
            if ["inf2", "trn1"].iter().any(|family| machine.instance_type.starts_with(family)) { 2 } else { 4 };
        let cores_a_device = reported.div_ceil(machine.accelerators.max(1)).max(fewest);
        cores.into_iter().map(|(text, core)| ((core / cores_a_device).to_string(), Some(text.clone()))).collect()
    }
}
