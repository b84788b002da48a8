//! Something to tell an owner.

use serde::{Deserialize, Serialize};

use super::finding::{Advice, AdviceCode, Finding};
use super::progress::Ending;
use super::time::Time;

/// The advice that it is tagged as production and is not protected, which every message to the resource's owner repeats.
pub fn unprotected_production(finding: &Finding) -> Option<&Advice> {
    finding.advice.iter().find(|advice| advice.code == AdviceCode::UnprotectedProduction)
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Notice {
    pub at: Time,
    pub news: News,
    pub finding: Finding,
    /// Where the policy that should send it is kept, as a digest.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub policy: Option<String>,
    /// When its action can no longer be undone, if there is such a time.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub undo_until: Option<Time>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum News {
    /// The action comes no sooner than this. Under an `off-hours` rule it is the standing notice.
    Warning {
        due_at: Time,
    },
    /// A `notify` rule flagged it, or only its controller can reclaim it. Nothing more will happen.
    Flagged,
    /// Something for its owner to look at.
    Advice(String),
    /// A resize has taken it down, and a later sweep will bring it up.
    Underway(String),
    /// Something else has put back what gpusweep took away. It says what is left as gpusweep left it.
    GaveWay(String),
    Ended(Ending),
    Undone(Ending),
    /// A wake has failed, or has worked at last.
    Woken(Ending),
    /// In place of a warning that no longer stands, with the reason.
    Withdrawn(String),
    /// In place of a warning whose action the limit holds.
    PutOff,
}

impl News {
    /// As in "its owner was told of the outcome".
    pub fn topic(&self) -> &'static str {
        match self {
            Self::Warning { .. } => "the warning",
            Self::Flagged => "the finding",
            Self::Advice(_) => "the advice",
            Self::Underway(_) => "the resize",
            Self::GaveWay(_) => "the capacity that came back",
            Self::Ended(_) => "the outcome",
            Self::Undone(_) => "the undo",
            Self::Woken(_) => "the wake",
            Self::Withdrawn(_) => "the withdrawal",
            Self::PutOff => "the delay",
        }
    }
}

impl Notice {
    pub fn new(at: Time, news: News, finding: Finding) -> Self {
        Self { at, news, finding, policy: None, undo_until: None }
    }
}
