//! A run's prices from the Price List: each is asked for once a week, and kept in the store between.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use async_trait::async_trait;
use futures::future::OptionFuture;
use futures::lock::Mutex;

use super::each;
use super::ports::{PriceList, Store};
use super::rate_book::RateBook;
use super::records::prices::{Entry, PriceCache};
use crate::domain::billed::Rate;
use crate::domain::fetched::Fault;
use crate::domain::kinds::estate::Estate;
use crate::domain::prices::Product;
use crate::domain::time::Time;

/// The Price List allows about five calls a second, after a burst of ten.
const CALLS_AT_ONCE: usize = 4;

/// The default asks nobody, and so leaves every price to the catalog.
#[derive(Default)]
pub struct PriceBook<'a> {
    list: Option<&'a dyn PriceList>,
    store: Option<&'a dyn Store>,
    /// By region. Locked while it is filled, so that accounts which share a region ask once between them.
    caches: RefCell<BTreeMap<String, Rc<Mutex<Option<PriceCache>>>>>,
    /// The first failure, after which nothing more is asked: a sweep does not wait long for what it can do without.
    failure: RefCell<Option<Fault>>,
    rates: Option<RateBook<'a>>,
}

#[derive(Default)]
pub struct Quote {
    /// By [`Product::key`].
    pub listed: BTreeMap<String, f64>,
    pub billed: BTreeMap<String, Rate>,
    pub note: Option<String>,
}

impl<'a> PriceBook<'a> {
    pub fn new(list: &'a dyn PriceList, store: Option<&'a dyn Store>) -> Self {
        Self { list: Some(list), store, ..Self::default() }
    }

    pub fn with_rates(self, rates: Option<RateBook<'a>>) -> Self {
        Self { rates, ..self }
    }
}

/// The prices that observing needs.
#[async_trait(?Send)]
pub trait Quotes {
    async fn quote(&self, region: &str, products: BTreeSet<Product>, now: Time) -> Quote;
    /// The rates of the bill, if the policy asks for them.
    async fn billed(&self, region: &str, now: Time) -> Quote;
}

#[async_trait(?Send)]
impl Quotes for PriceBook<'_> {
    async fn billed(&self, region: &str, now: Time) -> Quote {
        OptionFuture::from(self.rates.as_ref().map(|rates| rates.quote(region, now))).await.unwrap_or_default()
    }

    async fn quote(&self, region: &str, products: BTreeSet<Product>, now: Time) -> Quote {
        let Some(list) = self.list.filter(|list| !products.is_empty() && list.covers(region)) else {
            return Quote::default();
        };
        let lock = Rc::clone(self.caches.borrow_mut().entry(region.to_owned()).or_default());
        let mut held = lock.lock().await;
        let cache = match &mut *held {
            Some(cache) => cache,
            empty => empty.insert(PriceCache::load(self.store, region, now).await),
        };

        let lacking = products.iter().filter(|product| !cache.prices.contains_key(&product.key()));
        let ask = async |product: &Product| {
            if self.failure.borrow().is_some() {
                return None;
            }
            let answer = list.prices(product, Some(region)).await;
            let usd = answer.map_err(|fault| self.failure.replace(Some(fault))).ok()?.remove(region);
            Some((product.key(), Entry { usd, fetched_at: now }))
        };
        let answers = each(lacking, CALLS_AT_ONCE, ask).await;
        let is_whole = answers.iter().all(Option::is_some);
        if answers.iter().any(Option::is_some) {
            cache.prices.extend(answers.into_iter().flatten());
            cache.save(self.store, region).await;
        }
        let listed =
            products.iter().filter_map(|product| Some((product.key(), cache.prices.get(&product.key())?.usd?)));
        let note =
            |fault: &Fault| format!("Some prices are the bundled catalog's, as the Price List gave none ({fault}).");
        Quote {
            listed: listed.collect(),
            note: self.failure.borrow().as_ref().filter(|_| !is_whole).map(note),
            ..Quote::default()
        }
    }
}

impl Quote {
    pub fn add_to(self, estate: &mut Estate) {
        estate.prices.listed.extend(self.listed);
        estate.prices.billed.extend(self.billed);
        estate.notes.extend(self.note);
    }
}
