//! Reading a ledger, and holding its lease.

use std::collections::BTreeSet;
use std::pin::pin;

use futures::future::{Either, select};

use super::{READS_AT_ONCE, StoreError, encode, folders, get, load_whole, log, save};
use crate::domain::kinds::LedgerKind;
use crate::domain::ledger::{Lease, Ledger, Log};
use crate::domain::scope::Scope;
use crate::domain::time::{Span, Time};
use crate::engine::ports::{Clock, Store};
use crate::engine::try_each;

/// Well under the 15 minutes between sweeps, so that a killed sweep costs no turn. Every save renews it.
///
/// A call is preceded by a conditional save, which a sweep that was overtaken loses. Only reserved operations rest on the time.
const LEASE: Span = Span::minutes(5);
const RENEW_AFTER: Span = Span::minutes(1);

/// A ledger whose lease this run holds.
pub struct Leased<'a> {
    pub ledger: Ledger,
    pub store: &'a dyn Store,
    clock: &'a dyn Clock,
    key: String,
    run_id: String,
    revision: Option<String>,
    renewed_at: Time,
    /// The last write, if it failed or was dropped in a way that leaves open whether it landed.
    in_doubt: Option<Vec<u8>>,
}

pub enum Acquired<'a> {
    Ours(Leased<'a>),
    /// Another run holds the lease. The ledger is as it last saved it.
    Theirs(Ledger),
}

pub fn key(scope: &Scope, ledger_kind: LedgerKind) -> String {
    format!("ledger/{}/{}/{ledger_kind}.json", scope.account, scope.region)
}

pub async fn read(store: &dyn Store, scope: &Scope, ledger_kind: LedgerKind) -> Result<Ledger, StoreError> {
    Ok(load_whole(store, &key(scope, ledger_kind)).await?.map(|(ledger, _)| ledger).unwrap_or_default())
}

/// Every scope that has a ledger.
pub async fn scopes(store: &dyn Store) -> Result<BTreeSet<Scope>, StoreError> {
    let of_account = async |account: String| {
        let regions = folders(store, &format!("ledger/{account}/")).await?;
        Ok(Vec::from_iter(regions.into_iter().map(|region| Scope { account: account.clone(), region })))
    };
    Ok(try_each(folders(store, "ledger/").await?, READS_AT_ONCE, of_account).await?.into_iter().flatten().collect())
}

/// What a decision may read of both of a scope's ledgers, as one. It is never saved.
pub async fn read_both(store: &dyn Store, scope: &Scope) -> Result<Ledger, StoreError> {
    let (mut both, storage) =
        futures::try_join!(read(store, scope, LedgerKind::Compute), read(store, scope, LedgerKind::Storage))?;
    both.resources.0.extend(storage.resources.0);
    both.operations.extend(storage.operations);
    both.open_savings.extend(storage.open_savings);
    both.snapshots.extend(storage.snapshots);
    Ok(both)
}

pub async fn acquire<'a>(
    store: &'a dyn Store,
    clock: &'a dyn Clock,
    scope: &Scope,
    ledger_kind: LedgerKind,
    run_id: &str,
) -> Result<Acquired<'a>, StoreError> {
    let key = key(scope, ledger_kind);
    let (ledger, revision) = load_whole::<Ledger>(store, &key).await?.unzip();
    let ledger = ledger.unwrap_or_default();
    if ledger.lease.as_ref().is_some_and(|lease| lease.until > clock.now() && lease.run_id != run_id) {
        return Ok(Acquired::Theirs(ledger));
    }
    let mut leased = Leased {
        ledger,
        store,
        clock,
        key,
        run_id: run_id.to_owned(),
        revision,
        renewed_at: clock.now(),
        in_doubt: None,
    };
    leased.ledger.unsent.clear();
    if leased.ledger.log.is_none() {
        leased.begin_log();
    }
    match leased.save().await {
        Ok(()) => Ok(Acquired::Ours(leased)),
        Err(StoreError::Overtaken { .. }) => Ok(Acquired::Theirs(leased.ledger)),
        Err(error) => {
            // The lease may have been written all the same. If this fails too, it runs out by itself.
            let _ = leased.release().await;
            Err(error)
        }
    }
}

impl Leased<'_> {
    /// Once it returns the lease is ours, even if the process was suspended while it waited for the reply.
    pub async fn save(&mut self) -> Result<(), StoreError> {
        loop {
            let now = self.clock.now();
            self.ledger.lease = Some(Lease { run_id: self.run_id.clone(), until: now + LEASE });
            self.write().await?;
            self.renewed_at = now;
            if !self.has_run_out() {
                return Ok(());
            }
        }
    }

    /// If so, a rival may have done anything since.
    pub fn has_run_out(&self) -> bool {
        self.clock.now() - self.renewed_at >= LEASE
    }

    /// Saves only if the lease is due for renewal.
    pub async fn renew(&mut self) -> Result<(), StoreError> {
        if self.clock.now() - self.renewed_at < RENEW_AFTER { Ok(()) } else { self.save().await }
    }

    /// Renews the lease for as long as `work` takes.
    pub async fn hold_during<T>(&mut self, work: impl Future<Output = T>) -> T {
        let (mut work, clock) = (pin!(work), self.clock);
        let mut wait = (self.renewed_at + RENEW_AFTER - clock.now()).max(Span::seconds(1));
        loop {
            if let Either::Left((result, _)) = select(&mut work, clock.timer(wait)).await {
                return result;
            }
            // A failure stops nothing here: the save before the next step finds out whether the lease was lost.
            let _ = self.save().await;
            wait = RENEW_AFTER;
        }
    }

    pub async fn release(mut self) -> Result<(), StoreError> {
        // What cannot be filed stays in the ledger, where readers find it too.
        let _ = self.file_log().await;
        self.ledger.lease = None;
        self.write().await
    }

    fn begin_log(&mut self) {
        self.ledger.log = Some(Log::new(format!("{}.{}", self.run_id, self.ledger.serial)));
    }

    async fn file_log(&mut self) -> Result<(), StoreError> {
        if self.ledger.log.as_ref().is_some_and(log::is_worth_filing) {
            // Once they are saved, whoever files these entries next files the same ones in the same places.
            self.save().await?;
            if let Some(log) = &mut self.ledger.log
                && !log::file(self.store, &self.key, log).await?
            {
                self.begin_log();
            }
        }
        Ok(())
    }

    async fn write(&mut self) -> Result<(), StoreError> {
        self.settle_doubt().await?;
        self.ledger.serial = self.ledger.serial.wrapping_add(1);
        let bytes = encode(&self.ledger);
        let revision = save(self.store, &self.key, self.in_doubt.insert(bytes), self.revision.as_deref()).await?;
        self.in_doubt = None;
        self.revision = Some(revision.ok_or_else(|| StoreError::Overtaken { address: self.store.address(&self.key) })?);
        Ok(())
    }

    /// Without this, a write of our own that landed unseen would pass for a rival's, and the lease would stay held.
    async fn settle_doubt(&mut self) -> Result<(), StoreError> {
        let Some(bytes) = &self.in_doubt else { return Ok(()) };
        if let Some(ours) = get(self.store, &self.key).await?.filter(|stored| stored.bytes == *bytes) {
            self.revision = Some(ours.revision);
        }
        self.in_doubt = None;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;
    use std::task::Poll;

    use async_trait::async_trait;

    use super::*;
    use crate::domain::fetched::Fault;
    use crate::domain::fixtures::scope;
    use crate::engine::ports::{Precondition, Stored};
    use crate::engine::simulation::MemoryStore;

    /// A spoiled write lands, but its reply is lost, and so is that of the read which checks on it.
    #[derive(Default)]
    struct Flaky {
        store: MemoryStore,
        spoils_next_put: Cell<bool>,
        unheard: Cell<u32>,
    }

    impl Flaky {
        fn heard<T>(&self, reply: Result<T, Fault>) -> Result<T, Fault> {
            let unheard = self.unheard.replace(self.unheard.get().saturating_sub(1));
            if unheard > 0 { Err(Fault::unanswered("no reply")) } else { reply }
        }

        async fn lease_with_a_save_in_doubt(&self) -> Leased<'_> {
            let mut lease = self.lease(&At(0), "first").await;
            self.spoils_next_put.set(true);
            assert!(matches!(lease.save().await, Err(StoreError::Unwritable { .. })));
            lease
        }

        async fn lease<'a>(&'a self, clock: &'a At, run_id: &str) -> Leased<'a> {
            match acquire(self, clock, &scope(), LedgerKind::Compute, run_id).await.unwrap() {
                Acquired::Ours(lease) => lease,
                Acquired::Theirs(_) => panic!("the lease is held"),
            }
        }
    }

    #[async_trait(?Send)]
    impl Store for Flaky {
        fn address(&self, key: &str) -> String {
            self.store.address(key)
        }

        async fn get(&self, key: &str) -> Result<Option<Stored>, Fault> {
            self.heard(self.store.get(key).await)
        }

        async fn put(&self, key: &str, bytes: &[u8], precondition: Precondition<'_>) -> Result<Option<String>, Fault> {
            if self.spoils_next_put.take() {
                self.unheard.set(2);
            }
            self.heard(self.store.put(key, bytes, precondition).await)
        }

        async fn list(&self, folder: &str) -> Result<Vec<String>, Fault> {
            self.heard(self.store.list(folder).await)
        }
    }

    struct At(i64);

    #[async_trait(?Send)]
    impl Clock for At {
        fn now(&self) -> Time {
            Time::from_unix(self.0)
        }

        async fn sleep(&self, _: Span) {}

        async fn timer(&self, _: Span) {}
    }

    /// Moves on by as long as it is asked to wait.
    struct Quick(Cell<Time>);

    #[async_trait(?Send)]
    impl Clock for Quick {
        fn now(&self) -> Time {
            self.0.get()
        }

        async fn sleep(&self, length: Span) {
            self.0.set(self.now() + length);
        }

        async fn timer(&self, length: Span) {
            self.sleep(length).await;
        }
    }

    #[tokio::test]
    async fn a_lease_is_renewed_while_its_holder_works() {
        let (store, clock, scope) = (MemoryStore::default(), Quick(Cell::new(Time::from_unix(0))), scope());
        let take = |run_id| acquire(&store, &clock, &scope, LedgerKind::Compute, run_id);
        let Acquired::Ours(mut lease) = take("first").await.unwrap() else { panic!("the lease is held") };
        let is_over = || clock.now() > Time::from_unix(0) + LEASE.times(3);
        lease.hold_during(std::future::poll_fn(|_| if is_over() { Poll::Ready(()) } else { Poll::Pending })).await;
        assert!(matches!(take("second").await, Ok(Acquired::Theirs(_))));
    }

    #[tokio::test]
    async fn a_save_that_landed_unseen_does_not_keep_the_lease_held() {
        let store = Flaky::default();
        store.lease_with_a_save_in_doubt().await.release().await.unwrap();
        assert!(read(&store, &scope(), LedgerKind::Compute).await.unwrap().lease.is_none());
    }

    #[tokio::test]
    async fn a_lease_that_was_taken_unseen_is_given_back() {
        let store = Flaky { spoils_next_put: true.into(), ..Flaky::default() };
        assert!(acquire(&store, &At(0), &scope(), LedgerKind::Compute, "first").await.is_err());
        assert!(read(&store, &scope(), LedgerKind::Compute).await.unwrap().lease.is_none());
    }

    #[tokio::test]
    async fn a_save_in_doubt_gives_no_right_to_overwrite_a_rival() {
        let store = Flaky::default();
        let overtaken = store.lease_with_a_save_in_doubt().await;
        store.lease(&At(3600), "second").await;
        assert!(matches!(overtaken.release().await, Err(StoreError::Overtaken { .. })));
        assert_eq!(read(&store, &scope(), LedgerKind::Compute).await.unwrap().lease.unwrap().run_id, "second");
    }
}
