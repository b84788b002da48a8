//! Expires gpusweep's own safety snapshots. It deletes only those that the ledger lists and that carry our tag.

use super::observe::snapshot_deletions;
use super::records::StoreError;
use super::session::Session;
use crate::domain::fetched::Fault;
use crate::domain::kinds::SafetySnapshot;
use crate::domain::policy::Identity;

impl Session<'_> {
    pub async fn expire_snapshots(&mut self) -> Result<(), StoreError> {
        let (ledger, now) = (&self.lease.ledger, self.run.clock.now());
        let is_due = |safety: &&SafetySnapshot| {
            let target = safety.target();
            safety.expires_at <= now
                && self.only.has_kind(target.kind)
                && ledger.view().open_operation(&target).is_none()
        };
        let due: Vec<_> = ledger.snapshots.iter().filter(is_due).cloned().collect();
        for safety in due {
            if !self.has_time_for(&safety.id) || self.global_hold().await?.is_some() {
                break;
            }
            // Proves that the lease is still ours.
            self.lease.save().await?;
            match self.expire(&safety).await {
                Ok(true) => self.lease.ledger.snapshots.retain(|listed| *listed != safety),
                Ok(false) => {}
                Err(fault) => self.problem(Some(&safety.id), format!("its snapshot could not be expired: {fault}")),
            }
        }
        Ok(())
    }

    /// Whether gpusweep is finished with it.
    async fn expire(&self, safety: &SafetySnapshot) -> Result<bool, Fault> {
        let mut is_finished = true;
        for (snapshot, deletion) in snapshot_deletions(self.cloud, safety).await? {
            let identity = Identity::by_tags(self.scope, &snapshot.id, &snapshot.tags);
            if self.run.policy.spares(identity, self.run.clock.now()) {
                is_finished = false;
                continue;
            }
            tracing::info!(region = self.scope.region, id = snapshot.id, "expire-snapshot");
            match self.actor.call(&deletion).await {
                // An image has been made from it, so it is now its owner's.
                Err(fault) if fault.code == "InvalidSnapshot.InUse" || fault.code.ends_with(".NotFound") => {}
                result => drop(result?),
            }
        }
        Ok(is_finished)
    }
}
