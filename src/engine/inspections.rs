//! Asks machines whether they can get ready to stop. One sweep asks, and a later one reads the answer into the ledger.

use super::each;
use super::records::StoreError;
use super::session::Session;
use crate::domain::fetched::{FaultKind, UNREACHABLE_HOST};
use crate::domain::finding::Outcome;
use crate::domain::host::{Inspection, Reply};
use crate::domain::plan::Item;
use crate::domain::time::HOUR;

/// Systems Manager allows a few calls a second.
const READS_AT_ONCE: usize = 3;

impl Session<'_> {
    pub async fn read_inspections(&mut self) {
        let entries = self.lease.ledger.resources.all_mut();
        let all = entries.flat_map(|(_, id, entry)| entry.inspections.values_mut().map(move |it| (id, it)));
        let (cloud, now) = (self.cloud, self.run.clock.now());
        let read = async |(id, inspection): (&String, &mut Inspection)| {
            let reply = cloud.host_reply(id, inspection.command.as_deref()?).await;
            (inspection.reply, inspection.read_at) = match reply {
                Ok(Reply::Awaited) if now - inspection.asked_at < HOUR => return None,
                Ok(Reply::Awaited) => (Reply::Lost("it did not answer within an hour".to_owned()), Some(now)),
                Ok(reply) => (reply, Some(now)),
                Err(fault) => return Some(self.scope.problem(Some(id), fault)),
            };
            None
        };
        let failures = each(all.filter(|(_, it)| it.reply == Reply::Awaited), READS_AT_ONCE, read).await;
        self.problems.extend(failures.into_iter().flatten());
    }

    /// A machine is asked only when nothing else holds it. Asking twice does no harm, so nothing is saved first.
    pub async fn ask_for_inspections(&mut self, items: &[Item<'_>]) -> Result<(), StoreError> {
        let mut has_asked = false;
        for judged in items.iter().map(|item| &item.judged) {
            let (finding, rule) = (&judged.finding, judged.rule);
            let is_due = finding.outcome == Outcome::Held
                && finding.guards.len() == 1
                && rule.action.reclaims()
                && !rule.dry_run;
            let Some(call) = judged.inspection.as_ref().filter(|_| is_due && self.has_time_for(&finding.id)) else {
                continue;
            };
            let (command, reply) = match self.actor.call(call).await {
                Ok(command) => (command, Reply::Awaited),
                Err(fault) => {
                    if fault.code != UNREACHABLE_HOST {
                        self.problem(Some(&finding.id), &fault);
                    }
                    if fault.kind != FaultKind::Refused {
                        continue;
                    }
                    (None, Reply::Lost(fault.message))
                }
            };
            let inspection = Inspection {
                settings: rule.fingerprint(),
                asked_at: self.run.clock.now(),
                read_at: None,
                command,
                reply,
            };
            self.lease.ledger.entry_mut(&judged.subject.target).inspections.insert(rule.name.clone(), inspection);
            has_asked = true;
        }
        if has_asked { self.lease.save().await } else { Ok(()) }
    }
}
