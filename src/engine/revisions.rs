//! Keeps a direct message true: a warning in it that is withdrawn, or put off, is changed in place.

use super::messages::TIME_TO_TELL;
use super::records::sent;
use super::session::Session;
use crate::domain::finding::{Finding, HoldCode};
use crate::domain::notice::{News, Notice};
use crate::domain::plan::{Item, Plan};
use crate::domain::told::{MessageId, Told};

/// What one warning in a message should now say.
pub struct Revision {
    message: MessageId,
    notice: Notice,
}

impl Session<'_> {
    /// A sent message cannot be read back from Slack, so what it said is kept. If that fails, it is never edited.
    pub async fn keep_for_revision(&self, told: Option<&Told>, notices: Vec<Notice>) {
        let can_change = notices.iter().any(|it| it.finding.run.is_none() && matches!(it.news, News::Warning { .. }));
        if let Some(message) = told.and_then(|told| told.message.as_ref()).filter(|_| can_change)
            && let Err(error) = sent::write(self.store, message, notices, None).await
        {
            tracing::warn!("a direct message cannot be kept up to date: {error}");
        }
    }

    /// For a warning that the ledger still has.
    pub fn withdrawal(&self, finding: &Finding) -> Option<Revision> {
        self.revision(finding, News::Withdrawn(finding.why_withdrawn().to_owned()))
    }

    /// Those that `plan` calls for. It notes in the plan's entries each that is put off, so that it is said once.
    pub fn revisions_for(&self, plan: &mut Plan<'_>) -> Vec<Revision> {
        let mut all = Vec::new();
        for Item { judged, withdraws, .. } in &plan.items {
            let finding = &judged.finding;
            if *withdraws {
                all.extend(self.withdrawal(finding));
            } else if finding.holds == [HoldCode::Limit] {
                let warning =
                    plan.entries.get_mut(&judged.subject.target).and_then(|it| it.warnings.get_mut(&finding.rule));
                let about = warning.and_then(|warning| warning.about.as_mut());
                if about.is_some_and(|about| !std::mem::replace(&mut about.is_put_off, true)) {
                    all.extend(self.revision(finding, News::PutOff));
                }
            }
        }
        all
    }

    fn revision(&self, finding: &Finding, news: News) -> Option<Revision> {
        let warning = self.lease.ledger.view().warning(&finding.target(), &finding.rule)?;
        let message = warning.told().filter(|_| warning.due_at.is_some())?.message.clone()?;
        Some(Revision { message, notice: Notice::new(self.run.clock.now(), news, finding.clone()) })
    }

    /// Each is a courtesy that is tried once, after all that matters more.
    pub async fn revise(&mut self, mut revisions: Vec<Revision>) {
        let Some(slack) = self.slack else { return };
        revisions.sort_by(|a, b| a.message.ts.cmp(&b.message.ts));
        for own in revisions.chunk_by(|a, b| a.message == b.message) {
            let (Some(Revision { message, .. }), store) = (own.first(), self.store) else { continue };
            let revise = async {
                let Some((mut notices, revision)) = sent::read(store, message).await? else { return Ok(()) };
                for old in &mut notices {
                    let key = |notice: &Notice| (notice.finding.target(), notice.finding.rule.clone());
                    if let Some(new) = own.iter().find(|new| key(&new.notice) == key(old)) {
                        *old = new.notice.clone();
                    }
                }
                slack.revise(message, &notices).await?;
                sent::write(store, message, notices, Some(&revision)).await?;
                Ok::<(), Box<dyn std::error::Error>>(())
            };
            if self.run.has_left(TIME_TO_TELL)
                && let Err(error) = self.lease.hold_during(revise).await
            {
                tracing::warn!("a direct message could not be brought up to date: {error}");
            }
        }
    }
}
