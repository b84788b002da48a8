//! The kill switch.

use super::{StoreError, encode, load, load_since, load_whole, save, update};
use crate::domain::finding::{Hold, HoldCode};
use crate::domain::pause::{Announced, PauseState, Switched};
use crate::domain::scope::Scope;
use crate::domain::time::Time;
use crate::engine::Run;
use crate::engine::ports::Store;

const KEY: &str = "pause.json";
const PAST: &str = "pauses/";
/// A sweeper may write here, and never the switch itself.
const ANNOUNCED: &str = "ledger/pauses-announced.json";

pub async fn read(store: &dyn Store) -> Result<PauseState, StoreError> {
    Ok(load_whole(store, KEY).await?.map(|(pauses, _)| pauses).unwrap_or_default())
}

pub async fn global_hold(store: &dyn Store, scope: &Scope, now: Time) -> Result<Option<Hold>, StoreError> {
    Ok(read(store).await?.global_hold(scope, now))
}

/// The hold that a store which cannot be trusted puts on everything.
pub fn no_ledger_hold(error: &StoreError) -> Hold {
    Hold::new(HoldCode::NoLedger, "gpusweep's store cannot be used", error.to_string())
}

/// Returns the switch as it is afterwards, and what `change` made of it.
pub async fn change<T>(
    store: &dyn Store,
    change: impl Fn(&mut PauseState) -> T,
) -> Result<(PauseState, T), StoreError> {
    update(store, KEY, change).await
}

pub async fn record(store: &dyn Store, switched: &Switched) -> Result<(), StoreError> {
    save(store, &format!("{PAST}{}.json", Run::new_id(switched.pause.at)), &encode(switched), None).await.map(drop)
}

pub async fn since(store: &dyn Store, since: Time) -> Result<Vec<Switched>, StoreError> {
    load_since(store, PAST, since).await
}

/// With its revision.
pub async fn announced(store: &dyn Store) -> Result<(Announced, Option<String>), StoreError> {
    let (announced, revision) = load(store, ANNOUNCED).await?.unzip();
    Ok((announced.unwrap_or_default(), revision))
}

/// Returns the new revision, or `None` if another sweep has written first.
pub async fn set_announced(
    store: &dyn Store,
    announced: &Announced,
    revision: Option<&str>,
) -> Result<Option<String>, StoreError> {
    save(store, ANNOUNCED, &encode(announced), revision).await
}
