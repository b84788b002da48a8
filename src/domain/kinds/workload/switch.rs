//! The setting by which an owner pauses its pods.

use serde::{Deserialize, Serialize};

use super::objects::Address;
use crate::domain::format::shell_word;
use crate::domain::time::Time;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Field {
    Replicas,
    /// `spec.suspend`.
    Suspend,
    /// `spec.runPolicy.suspend`.
    RunPolicy,
    NotebookStop,
    KserveStop,
    KedaPause,
}

/// A field with its value. `None` is a field that is not set.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Setting {
    Replicas(u32),
    Suspend(Option<bool>),
    RunPolicy(Option<bool>),
    Annotation(Field, Option<String>),
}

/// One object's switch, as it was seen.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Switch {
    pub address: Address,
    pub uid: String,
    /// It rises with each change to the object's spec, and not with its status.
    pub generation: i64,
    pub setting: Setting,
}

impl Field {
    /// Empty for a field of the spec.
    pub fn annotation(self) -> &'static str {
        match self {
            Self::NotebookStop => "kubeflow-resource-stopped",
            Self::KserveStop => "serving.kserve.io/stop",
            Self::KedaPause => "autoscaling.keda.sh/paused-replicas",
            Self::Replicas | Self::Suspend | Self::RunPolicy => "",
        }
    }
}

impl Setting {
    pub fn is_off(&self) -> bool {
        match self {
            Self::Replicas(count) => *count == 0,
            Self::Suspend(flag) | Self::RunPolicy(flag) => *flag == Some(true),
            Self::Annotation(_, None) => false,
            Self::Annotation(Field::KserveStop, Some(value)) => value.eq_ignore_ascii_case("true"),
            Self::Annotation(Field::KedaPause, Some(value)) => value == "0",
            Self::Annotation(_, Some(_)) => true,
        }
    }

    pub fn switched_off(&self, now: Time) -> Self {
        match self {
            Self::Replicas(_) => Self::Replicas(0),
            Self::Suspend(_) => Self::Suspend(Some(true)),
            Self::RunPolicy(_) => Self::RunPolicy(Some(true)),
            Self::Annotation(field @ Field::KserveStop, _) => Self::Annotation(*field, Some("true".to_owned())),
            Self::Annotation(field @ Field::KedaPause, _) => Self::Annotation(*field, Some("0".to_owned())),
            Self::Annotation(field, _) => Self::Annotation(*field, Some(now.to_string())),
        }
    }

    /// As someone would write it in a manifest.
    pub fn in_words(&self) -> String {
        match self {
            Self::Replicas(count) => format!("spec.replicas: {count}"),
            Self::Suspend(flag) => format!("spec.suspend: {}", flag.unwrap_or(false)),
            Self::RunPolicy(flag) => format!("spec.runPolicy.suspend: {}", flag.unwrap_or(false)),
            Self::Annotation(field, Some(value)) => format!("the annotation {}: \"{value}\"", field.annotation()),
            Self::Annotation(field, None) => format!("no annotation {}", field.annotation()),
        }
    }
}

impl Switch {
    /// The command that gives it this setting again.
    pub fn kubectl(&self) -> String {
        let patch = |spec: String| ("patch", format!("--type=merge -p '{{\"spec\":{spec}}}'"));
        let suspend = |flag: &Option<bool>| format!("{{\"suspend\":{}}}", flag.unwrap_or(false));
        let (verb, rest) = match &self.setting {
            Setting::Replicas(count) => ("scale", format!("--replicas={count}")),
            Setting::Suspend(flag) => patch(suspend(flag)),
            Setting::RunPolicy(flag) => patch(format!("{{\"runPolicy\":{}}}", suspend(flag))),
            Setting::Annotation(field, None) => ("annotate", format!("{}-", field.annotation())),
            Setting::Annotation(field, Some(value)) => {
                ("annotate", format!("--overwrite {}", shell_word(&format!("{}={value}", field.annotation()))))
            }
        };
        format!("{} {rest}", self.address.kubectl(verb))
    }
}
