//! The write-once record of what gpusweep did and why. `explain` and `undo` read it.

use serde::{Deserialize, Serialize};

use super::finding::Finding;
use super::kinds::OperationSpec;
use super::progress::{Ending, Journal};
use super::time::Time;
use super::told::Told;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Record {
    pub at: Time,
    pub run_id: String,
    /// The ledger's serial then, which orders the records of one second.
    pub serial: u64,
    /// Whose credentials the run had.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub by: Option<String>,
    pub event: Event,
    /// The evidence as it stood.
    pub finding: Finding,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Event {
    Warned {
        due_at: Time,
    },
    Notified,
    /// A warning was voided.
    Withdrawn,
    /// News other than a warning was delivered. The finding says to whom.
    Told {
        about: String,
    },
    /// Saved before the operation's first call. `spec` holds all that undoing it needs.
    Began {
        operation: String,
        #[serde(rename = "work")]
        spec: Box<OperationSpec>,
        undoes: Option<String>,
    },
    Ended {
        operation: String,
        ending: Ending,
        journal: Journal,
    },
}

impl Record {
    /// For a record of a message.
    pub fn told(&self) -> Option<&Told> {
        let is_message = matches!(self.event, Event::Warned { .. } | Event::Notified | Event::Told { .. });
        self.finding.told.as_deref().filter(|_| is_message)
    }

    pub fn in_words(&self) -> String {
        let Self { run_id, event, finding, .. } = self;
        let Finding { reason, rule, .. } = finding;
        let text = match event {
            Event::Warned { due_at } if finding.off_hours.is_some() => {
                format!("standing notice of nightly stops, from {} [{rule}]", due_at.friendly())
            }
            Event::Began { spec, .. } if spec.effects(&Journal::default()).is_wake() => {
                format!("began to {} [{rule}]", spec.describe())
            }
            Event::Warned { due_at } => {
                format!(
                    "warned that it would be {} after {}: {reason} [{rule}]",
                    finding.action.participle(),
                    due_at.friendly()
                )
            }
            Event::Notified => format!("owner notified: {reason} [{rule}]"),
            Event::Withdrawn => format!("warning withdrawn: {}", finding.why_withdrawn()),
            Event::Told { about } => format!("news of {about}"),
            Event::Began { spec, undoes: None, .. } => {
                format!("began to {}: {reason} [{rule}, run {run_id}]", spec.describe())
            }
            Event::Began { spec, .. } => format!("undo began, to {}", spec.describe()),
            Event::Ended { ending, .. } => format!("{}: {}", ending.outcome(), ending.note),
        };
        self.told().map(|told| format!("{text}, {told}")).unwrap_or(text)
    }
}
