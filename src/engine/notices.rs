//! Tells owners. A clock starts only when its warning has been delivered.

use futures::{StreamExt, TryStreamExt, stream};

use super::each;
use super::messages::{Delivery, Subject};
use super::records::StoreError;
use super::session::Session;
use crate::domain::entries::Warning;
use crate::domain::fetched::Fault;
use crate::domain::finding::{AdviceCode, Outcome};
use crate::domain::history::Event;
use crate::domain::kinds::judge::Judged;
use crate::domain::ledger::Unsent;
use crate::domain::notice::{News, Notice};
use crate::domain::plan::{Item, Step, consent, status, warning_of};
use crate::domain::policy::{Identity, WarnBy};
use crate::domain::tags::{STATUS, Tags};
use crate::domain::time::{DAY, Time};
use crate::domain::told::{Route, Told};

const WRITES_AT_ONCE: usize = 8;
/// Tags written between two saves of the ledger.
const TAG_BATCH: usize = 40;

impl Session<'_> {
    pub async fn deliver(&mut self, items: &mut [Item<'_>]) -> Result<(), StoreError> {
        let to_tell = items.iter_mut().filter(|item| matches!(item.step, Some(Step::Warn | Step::Notify)));
        let mut to_tell: Vec<&mut Judged<'_>> = to_tell.map(|item| &mut item.judged).collect();
        if to_tell.is_empty() {
            return Ok(());
        }
        to_tell.sort_by_cached_key(|Judged { finding, .. }| {
            [&finding.run, &finding.team, &finding.owner].map(Clone::clone)
        });
        if let Some(slack) = self.slack {
            to_tell.sort_by_cached_key(|judged| slack.recipient(&judged.finding));
        }
        match self.run.policy.warn_by {
            WarnBy::Slack => {
                let delivered = self.deliver_by_slack(&mut to_tell).await;
                self.lease.ledger.unsent.clear();
                delivered
            }
            WarnBy::Tag => self.deliver_by_tag(&mut to_tell).await,
        }
    }

    async fn deliver_by_slack(&mut self, mut left: &mut [&mut Judged<'_>]) -> Result<(), StoreError> {
        let Some(slack) = self.slack else { return Ok(()) };
        let mut notices: Vec<Notice> = left.iter().map(|judged| notice(judged, self.run.clock.now())).collect();
        let unsent = |judged: &&mut Judged<'_>| Unsent {
            target: judged.subject.target.clone(),
            rule: judged.rule.name.clone(),
            warning: self.warning_of(judged, self.run.clock.now()),
        };
        self.lease.ledger.unsent = left.iter().map(unsent).collect();
        self.lease.save().await?;
        while !left.is_empty() {
            let size = slack.fit(&notices);
            let compose = |now| left[..size].iter().map(|judged| notice(judged, now)).collect();
            let result = match self.send(slack, Subject::Warnings, compose).await? {
                Delivery::Tried(result) => result,
                Delivery::Paused => break,
                Delivery::OutOfTime => {
                    self.have_time_for_all(left);
                    break;
                }
            };
            notices.drain(..size);
            self.lease.ledger.unsent.drain(..size);
            let (batch, rest) = left.split_at_mut(size);
            left = rest;
            let now = result.as_ref().map_or_else(|_| self.run.clock.now(), |told| told.at);
            let sent = Vec::from_iter(batch.iter().map(|judged| notice(judged, now)));
            self.settle(batch, &vec![result.clone(); size]).await?;
            self.keep_for_revision(result.as_ref().ok(), sent).await;
            if result.is_ok() {
                // The warning stands without its tag, and the next sweep writes any that is missing.
                let with_room = batch.iter().filter(|judged| {
                    status::shows_warnings(judged.rule.resource, WarnBy::Slack)
                        && status::has_room(&judged.subject, &Tags::default())
                });
                each(with_room, WRITES_AT_ONCE, |judged| self.write_status(judged, now)).await;
            }
        }
        Ok(())
    }

    async fn deliver_by_tag(&mut self, all: &mut [&mut Judged<'_>]) -> Result<(), StoreError> {
        for batch in all.chunks_mut(TAG_BATCH) {
            if !self.have_time_for_all(batch) {
                continue;
            }
            if self.global_hold().await?.is_some() {
                break;
            }
            let write = async |judged: &&mut Judged<'_>| {
                self.write_status(judged, self.run.clock.now()).await?;
                Ok(Told::by(Route::StatusTag, self.run.clock.now()))
            };
            let results = each(batch.iter(), WRITES_AT_ONCE, write).await;
            if self.slack.is_some() {
                let delivered = batch
                    .iter()
                    .zip(&results)
                    .filter_map(|(judged, told)| Some(notice(judged, told.as_ref().ok()?.at)));
                self.lease.ledger.outbox.extend(delivered);
            }
            self.settle(batch, &results).await?;
        }
        Ok(())
    }

    /// If not, the next sweep takes each of them first.
    fn have_time_for_all(&mut self, batch: &[&mut Judged<'_>]) -> bool {
        self.run.has_time_to_act()
            || batch.iter().filter(|judged| self.has_time_for(&judged.finding.id)).count() == batch.len()
    }

    async fn write_status(&self, judged: &Judged<'_>, delivered_at: Time) -> Result<(), Fault> {
        let text = status::warning_text(judged, judged.due_at(delivered_at));
        self.actor.tag(&judged.subject.target, &Tags::from_iter([(STATUS, text)])).await
    }

    fn warning_of(&self, judged: &Judged<'_>, delivered_at: Time) -> Warning {
        let (policy, policy_settings) = (Some(self.run.policy_source.clone()), Some(self.policy_settings.clone()));
        Warning { policy, policy_settings, ..warning_of(judged, delivered_at) }
    }

    /// Starts the clock of each that was delivered, and reports each that was not.
    async fn settle(
        &mut self,
        batch: &mut [&mut Judged<'_>],
        results: &[Result<Told, Fault>],
    ) -> Result<(), StoreError> {
        let mut events = Vec::new();
        for (judged, result) in batch.iter_mut().zip(results) {
            let delivered_at = match result {
                Ok(told) => judged.finding.told.insert(Box::new(told.clone())).at,
                Err(fault) => {
                    let note = format!("its owner could not be told, so no clock has started: {fault}");
                    self.problem(None, format!("a notice was not delivered: {fault}"));
                    judged.finding.conclude(Outcome::Failed, note);
                    continue;
                }
            };
            let warning = self.warning_of(judged, delivered_at);
            let due_at = warning.due_at;
            consent::keep(&mut self.lease.ledger.resources, judged, warning);
            let finding = &mut judged.finding;
            (finding.outcome, finding.due_at, finding.note) =
                (if due_at.is_some() { Outcome::Warned } else { Outcome::Done }, due_at, None);
            events.push((due_at.map_or(Event::Notified, |due_at| Event::Warned { due_at }), &*finding));
        }
        self.lease.save().await?;
        stream::iter(events)
            .map(|(event, finding)| self.record(event, finding))
            .buffer_unordered(WRITES_AT_ONCE)
            .try_collect()
            .await
    }

    /// What gpusweep will not act on, but its owner should hear of: a job that may have hung, once a day, and waste
    /// that only its controller can end, once a month.
    pub async fn advise(&mut self, items: &[Item<'_>]) -> Result<(), StoreError> {
        let now = self.run.clock.now();
        for judged @ Judged { finding, rule, subject, .. } in items.iter().map(|item| &item.judged) {
            let entry = self.lease.ledger.view().entry(&subject.target);
            let was_advised = entry.and_then(|entry| entry.advised_at).is_some_and(|at| now - at < DAY);
            let news = match finding.advice.iter().find(|advice| advice.code == AdviceCode::PossiblyHung) {
                Some(advice) if !was_advised => News::Advice(advice.text.clone()),
                None if judged.awaits_its_controller() && entry.is_none_or(|it| it.lever_told_at.is_none()) => {
                    News::Flagged
                }
                _ => continue,
            };
            let (id, name) = (&subject.target.id, subject.name.as_deref());
            let is_spared =
                self.run.policy.spares(Identity { scope: self.scope, id, name, tags: subject.tags.ok() }, now);
            if self.slack.is_some() && !rule.only_looks() && !is_spared && self.global_hold().await?.is_none() {
                let entry = self.lease.ledger.entry_mut(&subject.target);
                *(if news == News::Flagged { &mut entry.lever_told_at } else { &mut entry.advised_at }) = Some(now);
                self.lease.ledger.outbox.push(Notice::new(now, news, finding.clone()));
            }
        }
        Ok(())
    }
}

fn notice(judged: &Judged<'_>, now: Time) -> Notice {
    let news = judged.due_at(now).map_or(News::Flagged, |due_at| News::Warning { due_at });
    Notice::new(now, news, judged.finding.clone())
}
