//! A run's Slack messages go one at a time, so that the pause switch and the deadline are checked just before each.

use std::pin::pin;

use futures::future::{Either, select};
use tokio::sync::Mutex;

use super::TIME_TO_ACT;
use super::ports::Notify;
use super::records::{StoreError, turns};
use super::session::Session;
use crate::domain::fetched::{Fault, FaultKind};
use crate::domain::notice::Notice;
use crate::domain::time::{Span, Time};
use crate::domain::told::Told;

/// Less than an action needs, so that a sweep which acts to its last moment can still say what it did.
pub const TIME_TO_TELL: Span = Span::seconds(20);
/// A message that Slack has not taken by this long before the deadline is given up, to save the ledger and the report.
const TIME_TO_SAVE: Span = Span::seconds(12);
/// After this many in a row, Slack is down: the rest would only wait out their retries.
const MOST_SILENCES: u32 = 2;

#[derive(Default)]
pub struct Messages {
    /// How many in a row Slack has not answered. Whoever holds the lock has the turn.
    silences: Mutex<u32>,
    /// Whether other processes are sending too.
    is_shared: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Subject {
    /// What is to come. A pause stops these.
    Warnings,
    /// What has happened.
    News,
}

pub enum Delivery {
    Tried(Result<Told, Fault>),
    Paused,
    OutOfTime,
}

impl Messages {
    pub fn shared() -> Self {
        Self { is_shared: true, ..Self::default() }
    }
}

impl Session<'_> {
    /// `compose` is called last, so that the time that a message promises is not from before a long queue.
    pub async fn send(
        &mut self,
        slack: &dyn Notify,
        subject: Subject,
        compose: impl Fn(Time) -> Vec<Notice>,
    ) -> Result<Delivery, StoreError> {
        let (run, store) = (self.run, self.store);
        let has_time = || run.has_left(if subject == Subject::Warnings { TIME_TO_ACT } else { TIME_TO_TELL });
        let mut silences = self.lease.hold_during(run.messages.silences.lock()).await;
        if *silences >= MOST_SILENCES {
            return Ok(Delivery::Tried(Err(Fault::unanswered("Slack is not accepting messages"))));
        }
        let wait_for_a_turn = async {
            if has_time() {
                slack.pace(&compose(run.clock.now())).await;
            }
            if has_time() && run.messages.is_shared {
                // Without a turn it goes anyway, and Slack's own Retry-After paces it.
                let _ = turns::wait_for_one(store, run.clock).await;
            }
        };
        self.lease.hold_during(wait_for_a_turn).await;
        if !has_time() {
            return Ok(Delivery::OutOfTime);
        }
        // A rival that took the lease while this process was suspended has sent the message itself.
        loop {
            self.lease.renew().await?;
            if subject == Subject::Warnings && self.global_hold().await?.is_some() {
                return Ok(Delivery::Paused);
            }
            if !self.lease.has_run_out() {
                break;
            }
        }
        let (message, too_late) = (compose(run.clock.now()), pin!(run.until_left(TIME_TO_SAVE)));
        let result = match self.lease.hold_during(select(slack.send(&message), too_late)).await {
            Either::Left((result, _)) => result.map(|told| Told { at: run.clock.now(), ..told }),
            Either::Right(_) => Err(Fault::unanswered("Slack did not answer in time")),
        };
        let is_silence = result.as_ref().is_err_and(|fault| fault.kind != FaultKind::Refused);
        *silences = if is_silence { *silences + 1 } else { 0 };
        Ok(Delivery::Tried(result))
    }
}
