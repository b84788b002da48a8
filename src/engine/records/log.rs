//! The pages of a ledger's log. They keep the ledger small, and only the last is ever rewritten.

use serde::{Deserialize, Serialize};

use super::{StoreError, encode, load_one, load_whole, save};
use crate::domain::ledger::{Log, Logged};
use crate::engine::ports::Store;
use crate::engine::try_each;

const ENTRIES_A_PAGE: usize = 500;
/// Fewer cost less in the ledger than the calls that would file them.
const LEAST_TO_FILE: usize = 16;
const PAGES_AT_ONCE: usize = 32;
/// A ledger that counts more is damaged, and would have its reader ask for pages without end.
const MOST_ENTRIES: usize = 10_000_000;

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Page {
    entries: Vec<Logged>,
}

fn key(ledger_key: &str, log: &Log, page: usize) -> String {
    format!("{}-log/{}.{page}.json", ledger_key.trim_end_matches(".json"), log.id)
}

pub fn is_worth_filing(log: &Log) -> bool {
    log.recent.len() >= LEAST_TO_FILE
}

/// False if a page is not what the ledger says, as when either is an earlier copy. The log must then begin afresh.
pub async fn file(store: &dyn Store, ledger_key: &str, log: &mut Log) -> Result<bool, StoreError> {
    while !log.recent.is_empty() {
        let (key, place) = (key(ledger_key, log, log.filed / ENTRIES_A_PAGE), log.filed % ENTRIES_A_PAGE);
        let (page, revision) = match load_whole::<Page>(store, &key).await {
            Err(StoreError::Corrupt { .. }) => return Ok(false),
            loaded => loaded?.unzip(),
        };
        let mut page = page.unwrap_or_default();
        let batch = &log.recent[..log.recent.len().min(ENTRIES_A_PAGE - place)];
        // A sweep that died may have filed some of them already.
        let Some(left) = page.entries.get(place..).and_then(|filed| batch.strip_prefix(filed)) else {
            return Ok(false);
        };
        page.entries.extend_from_slice(left);
        if !left.is_empty() && save(store, &key, &encode(&page), revision.as_deref()).await?.is_none() {
            return Err(StoreError::Overtaken { address: store.address(&key) });
        }
        let count = batch.len();
        log.filed = log.filed.saturating_add(log.recent.drain(..count).len());
    }
    Ok(true)
}

/// Its entries after the first `known`, or `None` if some are missing.
pub async fn after(
    store: &dyn Store,
    ledger_key: &str,
    log: &Log,
    known: usize,
) -> Result<Option<Vec<Logged>>, StoreError> {
    if log.filed > MOST_ENTRIES {
        return Ok(None);
    }
    let first = known / ENTRIES_A_PAGE;
    let numbers = first..if known < log.filed { log.filed.div_ceil(ENTRIES_A_PAGE) } else { first };
    let read = async |number| load_one::<Page>(store, &key(ledger_key, log, number)).await;
    let filed = try_each(numbers, PAGES_AT_ONCE, read).await?.into_iter().flatten().flat_map(|page| page.entries);
    let wanted = log.filed.saturating_sub(known);
    let mut entries = Vec::from_iter(filed.skip(known % ENTRIES_A_PAGE).take(wanted));
    let recent = log.recent.get(known.saturating_sub(log.filed)..).filter(|_| entries.len() == wanted);
    Ok(recent.map(|recent| {
        entries.extend_from_slice(recent);
        entries
    }))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::kinds::saving::SavingEnded;
    use crate::engine::simulation::MemoryStore;
    use crate::sample::NOW;

    const LEDGER: &str = "ledger/a/r/compute.json";

    fn entries(numbers: std::ops::Range<usize>) -> Vec<Logged> {
        numbers
            .map(|number| {
                Logged::SavingEnded(SavingEnded {
                    operation: number.to_string(),
                    at: NOW,
                    reversed: true,
                    resumed_at: None,
                    share: None,
                })
            })
            .collect()
    }

    async fn filed(store: &MemoryStore, count: usize) -> Log {
        let mut log = Log { recent: entries(0..count), ..Log::new("one".to_owned()) };
        assert!(file(store, LEDGER, &mut log).await.unwrap());
        log
    }

    #[tokio::test]
    async fn it_gives_what_follows_any_place_across_its_pages() {
        let store = MemoryStore::default();
        let mut log = filed(&store, 480).await;
        log.recent = entries(480..1000);
        assert!(file(&store, LEDGER, &mut log).await.unwrap());
        log.recent = entries(1000..1003);
        for known in [0, 1, 499, 500, 501, 999, 1000, 1002, 1003] {
            assert_eq!(after(&store, LEDGER, &log, known).await.unwrap(), Some(entries(known..1003)), "{known}");
        }
        assert_eq!(after(&store, LEDGER, &log, 1004).await.unwrap(), None, "the ledger is an earlier copy");
    }

    #[tokio::test]
    async fn what_a_dead_sweep_had_filed_is_not_filed_twice() {
        let store = MemoryStore::default();
        filed(&store, 510).await;
        let log = filed(&store, 530).await;
        assert_eq!(after(&store, LEDGER, &log, 0).await.unwrap(), Some(entries(0..530)));
    }

    #[tokio::test]
    async fn a_page_that_is_missing_or_differs_is_noticed() {
        let store = MemoryStore::default();
        let log = filed(&store, 510).await;
        let mut other = Log { recent: entries(7..30), ..Log::new(log.id.clone()) };
        assert!(!file(&store, LEDGER, &mut other).await.unwrap());
        store.remove(&key(LEDGER, &log, 0));
        assert_eq!(after(&store, LEDGER, &log, 0).await.unwrap(), None);
    }
}
