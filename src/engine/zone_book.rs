//! Owners' time zones. Slack answers about 50 look-ups a minute, so each is asked for once a day and kept in the store.

use std::collections::{BTreeMap, BTreeSet};

use async_trait::async_trait;

use super::observe::zones::Zones;
use super::ports::{Directory, Store};
use super::records::zones::{Entry, ZoneCache};
use crate::domain::fetched::Fetched;
use crate::domain::scope::Scope;
use crate::domain::time::{DAY, Time};

/// With no directory, only what an earlier sweep left in the store is known.
#[derive(Clone, Copy, Default)]
pub struct ZoneBook<'a> {
    pub directory: Option<&'a dyn Directory>,
    pub store: Option<&'a dyn Store>,
}

#[async_trait(?Send)]
impl Zones for ZoneBook<'_> {
    async fn of(&self, scope: &Scope, emails: BTreeSet<String>, now: Time) -> BTreeMap<String, Fetched<String>> {
        let mut cache = ZoneCache::load(self.store, scope, now).await;
        let with_age = emails.iter().map(|email| (cache.zones.get(email).map(|known| known.fetched_at), email));
        let mut outdated = Vec::from_iter(with_age.filter(|(at, _)| at.is_none_or(|at| now - at >= DAY)));
        // Those with no answer at all come first, since Slack may stop answering part-way.
        outdated.sort();
        let (mut failure, mut has_news) = (None, false);
        for (_, email) in outdated {
            let Some(directory) = self.directory else { break };
            match directory.timezone(email).await {
                Ok(timezone) => drop(cache.zones.insert(email.clone(), Entry { timezone, fetched_at: now })),
                Err(fault) => {
                    failure = Some(fault.message);
                    break;
                }
            }
            has_news = true;
        }
        if has_news {
            cache.save(self.store, scope).await;
        }
        let answer = |email: String| match cache.zones.get(&email) {
            Some(known) => Some((email, Fetched::Known(known.timezone.clone()?))),
            None => Some((email, Fetched::Failed(failure.clone()?))),
        };
        emails.into_iter().filter_map(answer).collect()
    }
}
