//! Sends the notices that wait in a ledger. What Slack does not accept stays for the next sweep.

use super::messages::{Delivery, Subject};
use super::records::StoreError;
use super::session::Session;
use super::try_each;
use crate::domain::fetched::FaultKind;
use crate::domain::finding::Finding;
use crate::domain::history::Event;
use crate::domain::kinds::LedgerKind;
use crate::domain::notice::{News, Notice};
use crate::domain::time::WEEK;
use crate::domain::told::Told;

const WRITES_AT_ONCE: usize = 8;
/// Slack's codes for a message that it will never take.
const MALFORMED: [&str; 2] = ["invalid_blocks", "invalid_blocks_format"];

impl Session<'_> {
    /// An undo also sends other policies' news, so that an owner hears of an action before hearing of its undoing.
    pub async fn flush_outbox(&mut self, is_undo: bool) -> Result<(), StoreError> {
        let (run, now) = (self.run, self.run.clock.now());
        let Some(slack) = self.slack else {
            // Another policy's sweep queued these, not knowing that this one has no Slack.
            let is_ours = |notice: &Notice| notice.policy.as_ref() == Some(&run.policy_source);
            self.lease.ledger.outbox.retain(|notice| !is_ours(notice) || now - notice.at < WEEK);
            return Ok(());
        };
        // Each recipient's news comes together, and in its own order.
        self.lease.ledger.outbox.sort_by_cached_key(|notice| slack.recipient(&notice.finding));
        // `None` for one that is left for the policy whose news it is.
        let subject_of = |notice: &Notice| match notice.news {
            News::Warning { .. } | News::Flagged => Some(Subject::Warnings),
            _ if is_undo || now - notice.at > LedgerKind::of(notice.finding.resource).patience() => Some(Subject::News),
            _ => (!run.is_anothers(notice.policy.as_deref())).then_some(Subject::News),
        };
        let mut subjects = Vec::from_iter(self.lease.ledger.outbox.iter().map(subject_of));
        let mut kept = 0;
        while let Some(subject) = subjects.get(kept).copied() {
            let alike = subjects[kept..].iter().take_while(|own| **own == subject).count();
            let Some(subject) = subject else {
                kept += alike;
                continue;
            };
            let waiting = &self.lease.ledger.outbox[kept..kept + alike];
            let size = slack.fit(waiting);
            let message = waiting[..size].to_vec();
            let delivery = self.send(slack, subject, |_| message.clone()).await?;
            let is_done = match &delivery {
                Delivery::Tried(Ok(_)) => true,
                Delivery::Tried(Err(fault)) => {
                    self.problem(None, format!("a notice was not delivered: {fault}"));
                    if fault.kind != FaultKind::Refused {
                        break;
                    }
                    // One channel's refusal must not block the others, and a message that is itself at fault is dropped.
                    MALFORMED.contains(&fault.code.as_str())
                }
                Delivery::Paused | Delivery::OutOfTime => false,
            };
            if is_done {
                subjects.drain(kept..kept + size);
                self.lease.ledger.outbox.drain(kept..kept + size);
                self.lease.save().await?;
            } else {
                kept += size;
            }
            if let Delivery::Tried(Ok(told)) = delivery {
                self.record_telling(&told, message).await;
            }
        }
        Ok(())
    }

    /// The message has gone, and no decision reads this, so a failure is only logged. A run's checkpoints share one.
    async fn record_telling(&self, told: &Told, mut message: Vec<Notice>) {
        message.dedup_by(|a, b| a.finding.run.is_some() && a.finding.run == b.finding.run);
        let record = async |Notice { news, finding, .. }| {
            let finding = Finding { told: Some(Box::new(told.clone())), ..finding };
            self.record(Event::Told { about: news.topic().to_owned() }, &finding).await
        };
        if let Err(error) = try_each(message, WRITES_AT_ONCE, record).await {
            tracing::warn!("the history will not show who was told: {error}");
        }
    }
}
