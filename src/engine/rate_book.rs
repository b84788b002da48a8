//! A run's rates from the bill. Each question costs a cent, so a region is asked about once a day.

use std::collections::BTreeMap;

use futures::lock::Mutex;

use super::ports::{Billing, Store};
use super::price_book::Quote;
use super::records::rates::RateCache;
use crate::domain::billed::{self, Commitment, Purchase};
use crate::domain::fetched::Fault;
use crate::domain::series::Window;
use crate::domain::time::{DAY, Span, Time};

/// Long enough to hold a type that runs only some days, and short enough to follow a new commitment.
const DAYS: Span = Span::days(14);

pub struct RateBook<'a> {
    billing: &'a dyn Billing,
    store: Option<&'a dyn Store>,
    /// Locked while it is filled, so that accounts which share a region ask once between them.
    known: Mutex<Known>,
}

#[derive(Default)]
struct Known {
    regions: BTreeMap<String, RateCache>,
    /// `Some(None)` once their use has been asked for and not given.
    plans: Option<Option<Commitment>>,
    /// After one, nothing more is asked in this run.
    failure: Option<Fault>,
}

impl<'a> RateBook<'a> {
    pub fn new(billing: &'a dyn Billing, store: Option<&'a dyn Store>) -> Self {
        Self { billing, store, known: Mutex::default() }
    }

    pub async fn quote(&self, region: &str, now: Time) -> Quote {
        let mut known = self.known.lock().await;
        if !known.regions.contains_key(region) {
            let mut cache = RateCache::load(self.store, region).await;
            if !cache.is_fresh(now) && known.failure.is_none() {
                known.failure = self.ask(region, &mut cache, &mut known.plans, now).await.err();
            }
            known.regions.insert(region.to_owned(), cache);
        }
        let rates = known.regions.get(region).filter(|cache| cache.is_fresh(now)).map(|cache| cache.rates.clone());
        let why = match (&rates, &known.failure) {
            (None, Some(fault)) => Some(format!("Cost Explorer could not be read ({fault})")),
            (Some(rates), _) if !rates.is_empty() => None,
            _ => Some(format!("Cost Explorer has no running hours in {region}")),
        };
        let note = why.map(|why| format!("Instances are at list prices, as {why}."));
        Quote { billed: rates.unwrap_or_default(), note, ..Quote::default() }
    }

    async fn ask(
        &self,
        region: &str,
        cache: &mut RateCache,
        plans: &mut Option<Option<Commitment>>,
        now: Time,
    ) -> Result<(), Fault> {
        // The bill lags by about a day.
        let end = now.floor(DAY) - DAY;
        let days = Window { start: end - DAYS, end };
        let usage = self.billing.usage(region, days).await?;
        if plans.is_none() && usage.iter().any(|it| it.purchase == Purchase::SavingsPlan) {
            *plans = Some(self.billing.savings_plans(days).await.ok());
        }
        cache.replace(self.store, region, billed::rates(&usage, plans.flatten()), now).await;
        Ok(())
    }
}
