//! What an instance's metrics measure, and who publishes them.

use serde::{Deserialize, Serialize};

use crate::domain::series::{Series, Stat};
use crate::domain::time::Time;

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, strum::Display, strum::IntoStaticStr,
)]
#[serde(rename_all = "kebab-case")]
pub enum Source {
    #[strum(to_string = "gpusweep-agent")]
    GpusweepAgent,
    #[strum(to_string = "the CloudWatch agent")]
    CloudwatchAgent,
    #[strum(to_string = "the CloudWatch agent on Windows")]
    CloudwatchAgentOnWindows,
    #[strum(to_string = "dcgm-exporter")]
    DcgmExporter,
    #[strum(to_string = "nvidia_gpu_exporter")]
    NvidiaGpuExporter,
    #[strum(to_string = "neuron-monitor")]
    NeuronMonitor,
    #[strum(to_string = "gpumon")]
    Gpumon,
    #[strum(to_string = "Container Insights")]
    ContainerInsights,
    #[strum(to_string = "a metric that the policy names")]
    OwnName,
    #[strum(to_string = "EC2")]
    Ec2,
    #[strum(to_string = "cAdvisor")]
    Cadvisor,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Signal {
    /// Percent of the time that the accelerator ran anything.
    Utilization,
    PowerWatts,
    /// Encoder or decoder use, as a percentage or a count of sessions.
    Video,
    MemoryUsedMib,
    /// Percent of the time that its memory was read or written. It says nothing of how full that is.
    MemoryBus,
    HostMemoryMib,
    HostMemoryPercent,
    LocalDiskUsedBytes,
    TerminalInput,
    CpuPercent,
    NetworkInBytes,
    NetworkOutBytes,
    /// Read from or written to EBS or a local disk. Neither network metric counts these.
    DiskBytes,
    /// EC2's own reading of a GPU's power, as a fraction or in percent: its scale is unsettled.
    PowerShare,
}

/// One value that our agent publishes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Reading {
    pub at: Time,
    pub name: &'static str,
    /// `None` for a figure of the whole host.
    pub gpu: Option<u32>,
    pub value: f64,
}

impl Signal {
    pub fn stat(self) -> Stat {
        match self {
            Self::CpuPercent => Stat::Average,
            Self::NetworkInBytes | Self::NetworkOutBytes | Self::DiskBytes => Stat::Sum,
            _ => Stat::Maximum,
        }
    }

    pub fn only_informs_sizing(self) -> bool {
        matches!(self, Self::MemoryBus | Self::HostMemoryMib | Self::HostMemoryPercent)
    }

    /// Whether the idle condition or one of its guards reads it.
    pub fn shows_idleness(self) -> bool {
        !self.only_informs_sizing()
    }

    pub fn informs_sizing(self) -> bool {
        self.only_informs_sizing()
            || matches!(
                self,
                Self::Utilization | Self::PowerWatts | Self::Video | Self::MemoryUsedMib | Self::CpuPercent
            )
    }

    pub fn has_useful_mean(self) -> bool {
        matches!(self, Self::Utilization | Self::MemoryBus | Self::CpuPercent)
    }

    /// The mean of the plausible readings of `all` since `from`.
    pub fn mean<'a>(self, all: impl Iterator<Item = &'a Series>, from: Time) -> Option<f64> {
        let values = all.flat_map(|series| series.since(from)).map(|(_, value)| value);
        let plausible = values.filter(|value| self.is_plausible(*value));
        let (sum, count) = plausible.fold((0.0, 0.0), |(sum, count), value| (sum + value, count + 1.0));
        (count > 0.0).then(|| sum / count)
    }

    /// Whether a sensor could really give `value`. Drivers have reported 9.2e18 percent.
    pub fn is_plausible(self, value: f64) -> bool {
        let most = match self {
            Self::Utilization | Self::MemoryBus | Self::HostMemoryPercent => 100.0,
            // The hypervisor's own figure can overshoot a little, as can a card's power.
            Self::CpuPercent | Self::PowerShare => 110.0,
            Self::PowerWatts | Self::Video => 10_000.0,
            Self::MemoryUsedMib | Self::HostMemoryMib => 1e8,
            Self::TerminalInput => 1.0,
            Self::LocalDiskUsedBytes | Self::NetworkInBytes | Self::NetworkOutBytes | Self::DiskBytes => 1e16,
        };
        (0.0..=most).contains(&value)
    }
}
