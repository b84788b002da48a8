//! Starting a notebook that gpusweep stopped. An undo that fails is run again by a person, and a wake keeps trying.

use serde::{Deserialize, Serialize};

use super::data::{Notebook, Status};
use super::operation::{Call, Next, Seen, Situation};
use crate::domain::kinds::OperationSpec;
use crate::domain::kinds::instance::wake::Wake;
use crate::domain::kinds::operation::{Effects, Leaves, Saves, Steps, Urgency};
use crate::domain::progress::{Journal, SETTLING};
use crate::domain::series::Window;
use crate::domain::tags::stopped_at;
use crate::domain::time::{Span, Time, WEEK};

const START: &str = "start";
/// Begins the journal's note that a start was accepted, and failed. Its reason follows, since the next start erases that.
const HAS_FAILED: &str = "start-failed: ";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StartNotebook {
    /// Its last start before we stopped it.
    pub launched_at: Time,
    pub is_wake: bool,
    /// The night after the hours that a wake is for. If it is that late, it waits for the next hours.
    pub next_night: Option<Window>,
}

impl Steps for StartNotebook {
    type Seen = Seen;
    type Call = Call;

    fn next(&self, situation: Situation<'_>) -> Next {
        let Situation { journal, seen, run_id, now, .. } = situation;
        let Some(notebook) = seen.notebook.as_ref().filter(|it| it.status != Status::Deleting) else {
            let why = "it has been deleted, and cannot be started";
            return if self.is_wake { Next::abandoned(why, false) } else { Next::failed(why, false) };
        };
        let (ours, is_accepted) = (journal.may_have_happened(START), journal.accepted_at(START).is_some());
        let failure =
            || format!("SageMaker could not start it ({})", notebook.failure.as_deref().unwrap_or("no reason given"));
        let is_new = journal.accepted_at(START).is_some_and(|at| notebook.machine.launched_at >= at);
        match notebook.status {
            // The stop changed its `launched_at`, so this read is from before the stop.
            Status::InService if notebook.machine.launched_at == self.launched_at && situation.has_just_begun() => {
                Next::wait("SageMaker does not yet show it stopped")
            }
            Status::InService if ours => Next::done("it is in service", true),
            Status::InService => Next::done("it was already in service", false),
            Status::Stopped if !journal.is_settling(START, now) && (is_accepted || was_stopped_by_hand(notebook)) => {
                Next::abandoned(
                    "someone has changed it, or started and stopped it, since, so it is left as they left it",
                    false,
                )
            }
            Status::Failed if is_accepted && (is_new || !journal.is_settling(START, now)) => match self.is_wake {
                false => Next::failed(format!("{}; run undo again to retry", failure()), false),
                true if journal.is_by(START, run_id) => Next::Stuck(failure()),
                true if journal.noted(HAS_FAILED).is_none() => Next::Note(format!("{HAS_FAILED}{}", failure())),
                true => self.start(notebook, situation),
            },
            Status::Pending if let Some(why) = journal.noted(HAS_FAILED).filter(|_| journal.is_by(START, run_id)) => {
                Next::Stuck(why.to_owned())
            }
            status if !notebook.can_be_started() => Next::wait(format!("it is {status}")),
            _ if journal.is_settling(START, now) => Next::wait("SageMaker has accepted the start"),
            _ => match journal.refusal(START) {
                Some(fault) if !self.is_wake => Next::failed(format!("{fault}; run undo again to retry"), false),
                Some(fault) if journal.is_by(START, run_id) => Next::Stuck(fault.message.clone()),
                _ => self.start(notebook, situation),
            },
        }
    }

    fn effects(&self, journal: &Journal) -> Effects {
        let undo = Effects::of_restoring(journal, Leaves::InService, Urgency::Urgent);
        if self.is_wake { Effects { saving: Saves::EndsAsPlanned, urgency: Urgency::Routine, ..undo } } else { undo }
    }

    fn reversal(&self, _: &str, _: bool) -> Option<OperationSpec> {
        None
    }

    fn hurry(&mut self) {
        self.next_night = None;
    }

    fn describe(&self) -> String {
        "start it".to_owned()
    }

    fn patience_for(&self, _: &Next, _: &Journal) -> Option<Span> {
        self.is_wake.then_some(WEEK)
    }
}

impl StartNotebook {
    fn start(&self, notebook: &Notebook, Situation { id, now, .. }: Situation<'_>) -> Next {
        let timer = notebook.tags.known().and_then(|tags| tags.stop_at()).filter(|_| self.is_wake);
        let instead = Wake { launched_at: self.launched_at, next_night: self.next_night }.instead(timer, now);
        instead.unwrap_or_else(|| Next::Restore(START.to_owned(), Call::Start { name: id.to_owned() }))
    }
}

/// Whether it was stopped again after the time in our status tag. Without that tag, the stop is taken for ours.
fn was_stopped_by_hand(notebook: &Notebook) -> bool {
    notebook.tags.known().and_then(stopped_at).is_some_and(|at| notebook.stop_began_after() > Some(at + SETTLING))
}
