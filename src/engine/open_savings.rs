//! Each sweep notes which of its past actions still stand, so that `savings` counts only what was seen.

use super::records::{ended_savings, history};
use super::session::Session;
use crate::domain::kinds::estate::Estate;
use crate::domain::kinds::saving::{LiveResources, OpenSaving, Standing};
use crate::domain::ledger::Logged;
use crate::domain::notice::{News, Notice};
use crate::domain::time::{Span, Time};

impl Session<'_> {
    /// The end of a saving that cannot be recorded is found again by the next sweep, and stands in the way of nothing.
    pub async fn check_open_savings(&mut self, estate: &Estate) {
        let seen = LiveResources::of(estate);
        let mut standing = Vec::new();
        for mut saving in self.lease.ledger.open_savings.clone() {
            if !estate.speaks_for(&saving.target) || self.stays_open(&mut saving, &seen, estate.observed_at).await {
                standing.push(saving);
            }
        }
        self.lease.ledger.open_savings = standing;
    }

    async fn stays_open(&mut self, saving: &mut OpenSaving, seen: &LiveResources<'_>, now: Time) -> bool {
        let standing = seen.standing(saving, now);
        match &standing {
            Standing::Paused => {
                saving.is_paused = true;
                return true;
            }
            Standing::Narrowed(left) => {
                saving.state_after = left.clone();
                return true;
            }
            Standing::PutBack(_, why) if !self.give_way(saving, why).await => return true,
            _ => {}
        }
        if let Some(record) = saving.change(&standing) {
            match ended_savings::write(self.store, self.scope, record).await {
                Ok(record) => {
                    saving.share = record.share.or(saving.share);
                    self.lease.ledger.add_to_log(Logged::SavingEnded(record));
                }
                Err(error) => {
                    self.problem(Some(&saving.target.id), error);
                    return true;
                }
            }
        }
        (saving.confirmed_at, saving.is_paused) = (now, false);
        matches!(standing, Standing::Stands | Standing::StandsAgain(_) | Standing::Grown { .. })
    }

    /// Returns false if its owner cannot be told yet. For a day, the next sweep then tries again.
    async fn give_way(&mut self, saving: &OpenSaving, why: &str) -> bool {
        let OpenSaving { operation, target, confirmed_at, .. } = saving;
        let now = self.run.clock.now();
        let mut notice = None;
        if self.slack.is_some() {
            match history::beginning(self.store, &target.id, operation).await {
                Ok((_, finding)) => notice = Some(Notice::new(now, News::GaveWay(why.to_owned()), finding)),
                Err(error) => {
                    self.problem(Some(&target.id), format!("its owner could not be told that {why}: {error}"));
                    if now - *confirmed_at < Span::days(1) {
                        return false;
                    }
                }
            }
        }
        if self.lease.ledger.give_way(target, now) {
            self.lease.ledger.outbox.extend(notice);
        }
        true
    }
}
