//! One scope's ledger under lease, with the means to act on that scope.

use std::collections::BTreeSet;

use super::observe::ports::Observe;
use super::ports::{Act, Notify, Store};
use super::records::ledger::{self, Acquired, Leased};
use super::records::{StoreError, history, pause};
use super::revisions::Revision;
use super::{Effectors, Run};
use crate::domain::finding::{Finding, Hold};
use crate::domain::history::{Event, Record};
use crate::domain::kinds::LedgerKind;
use crate::domain::kinds::operation::Operation;
use crate::domain::policy::RuleFilter;
use crate::domain::scope::{Problem, Scope};

pub struct Session<'a> {
    pub run: &'a Run<'a>,
    pub scope: &'a Scope,
    /// The run's filter, narrowed to this ledger's kinds.
    pub only: &'a RuleFilter,
    pub cloud: &'a dyn Observe,
    pub actor: Box<dyn Act + 'a>,
    pub slack: Option<&'a dyn Notify>,
    pub store: &'a dyn Store,
    pub lease: Leased<'a>,
    /// The policy's fingerprint, which every warning carries.
    pub policy_settings: String,
    pub problems: Vec<Problem>,
    /// Resources whose step was left for the next sweep, for lack of time.
    pub missed: BTreeSet<String>,
    /// Whether to wait for a machine that is starting. An undo's first pass starts them all, and waits for none.
    pub waits: bool,
    /// What it has started for their owners' hours.
    pub woken: Vec<String>,
    /// The wakes that it has begun, whose machines are still on their way up.
    pub starting: Vec<Operation>,
    /// The changes that its direct messages are owed.
    pub revisions: Vec<Revision>,
}

impl Run<'_> {
    /// Does `work` under a ledger's lease, and gives its problems. A dry run does nothing, nor does one that finds the lease held.
    pub(super) async fn under_lease(
        &self,
        store: &dyn Store,
        scope: &Scope,
        ledger_kind: LedgerKind,
        work: impl AsyncFnOnce(&mut Session<'_>) -> Result<(), StoreError>,
    ) -> Result<Vec<Problem>, StoreError> {
        let Some(effectors) = self.effectors else { return Ok(Vec::new()) };
        let Acquired::Ours(lease) = ledger::acquire(store, self.clock, scope, ledger_kind, &self.id).await? else {
            return Ok(Vec::new());
        };
        let cloud = self.cloud.observer(scope);
        let mut session = Session::new(self, effectors, scope, self.only, &*cloud, lease);
        Box::pin(work(&mut session)).await.and(session.lease.release().await)?;
        Ok(session.problems)
    }
}

impl<'a> Session<'a> {
    pub fn new(
        run: &'a Run<'a>,
        effectors: Effectors<'a>,
        scope: &'a Scope,
        only: &'a RuleFilter,
        cloud: &'a dyn Observe,
        lease: Leased<'a>,
    ) -> Self {
        let (actor, store) = (effectors.actors.actor(scope), lease.store);
        Self {
            run,
            scope,
            only,
            cloud,
            actor,
            slack: effectors.slack,
            store,
            lease,
            policy_settings: run.policy.fingerprint(),
            problems: Vec::new(),
            missed: BTreeSet::new(),
            waits: true,
            woken: Vec::new(),
            starting: Vec::new(),
            revisions: Vec::new(),
        }
    }

    pub fn problem(&mut self, id: Option<&str>, message: impl ToString) {
        self.problems.push(self.scope.problem(id, message));
    }

    /// Whether there is time to start something on `id`. If not, the next sweep takes it first.
    pub fn has_time_for(&mut self, id: &str) -> bool {
        let has_time = self.run.has_time_to_act();
        if !has_time {
            if self.missed.is_empty() && !self.run.is_interrupted() {
                self.problem(None, "the sweep ran out of time, and left some steps for the next one");
            }
            self.missed.insert(id.to_owned());
        }
        has_time
    }

    /// Reads the pause switch afresh.
    pub async fn global_hold(&self) -> Result<Option<Hold>, StoreError> {
        pause::global_hold(self.store, self.scope, self.run.clock.now()).await
    }

    pub async fn record(&self, event: Event, finding: &Finding) -> Result<(), StoreError> {
        let record = Record {
            at: self.run.clock.now(),
            run_id: self.run.id.clone(),
            serial: self.lease.ledger.serial,
            by: Some(self.run.by.clone()),
            event,
            finding: finding.clone(),
        };
        history::write(self.store, &record).await
    }
}
