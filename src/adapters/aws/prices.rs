//! List prices and spot prices.

use std::collections::BTreeMap;
use std::time::Duration;

use async_trait::async_trait;
use aws_config::retry::RetryConfig;
use aws_sdk_pricing::types::{Filter, FilterType};
use serde_json::Value;

use super::ec2::instances::PLAIN_LINUX;
use super::{Aws, Regional, ec2};
use crate::adapters::aws::sdk::date_time;
use crate::domain::access::{Access, Grant, Need};
use crate::domain::fetched::Fault;
use crate::domain::kind::Kind;
use crate::domain::prices::{Product, SpotPrices};
use crate::domain::region::partition;
use crate::domain::time::Time;
use crate::engine::ports::PriceList;

pub const GRANTS: &[Grant] = &[
    Grant::new("ReadPrices", Access::Read, &["pricing:GetProducts"])
        .on(&["*"])
        .needed_by(&[Need::LivePrices])
        .at_home()
        .optional(),
    Grant::new("ReadSpotPrices", Access::Read, &["ec2:DescribeSpotPriceHistory"])
        .needed_by(&[Need::Pricing(Kind::Instance), Need::Pricing(Kind::Workload)])
        .optional(),
];

/// One of the three regions that serve the Price List.
const SERVED_FROM: &str = "us-east-1";
/// The catalog is there to fall back on, so a sweep gives up on a price sooner than on anything else.
const PATIENCE: Duration = Duration::from_secs(8);
const TRIES: u32 = 4;

#[async_trait(?Send)]
impl PriceList for Aws {
    /// GovCloud has no Price List of its own, and China's is not in dollars.
    fn covers(&self, region: &str) -> bool {
        partition(region) == "aws"
    }

    async fn prices(&self, product: &Product, region: Option<&str>) -> Result<BTreeMap<String, f64>, Fault> {
        let (service, terms) = terms(product);
        let filters = terms.into_iter().chain(region.map(|region| ("regionCode", region))).map(|(field, value)| {
            let filter = Filter::builder().r#type(FilterType::TermMatch).field(field).value(value).build();
            filter.map_err(|error| Fault::refused(error.to_string()))
        });
        let mut caller = self.caller(self.read_until);
        caller.timeout = caller.timeout.min(PATIENCE);
        let client = self.pricing.get_or_init(|| {
            let retries =
                RetryConfig::standard().with_max_attempts(TRIES).with_initial_backoff(Duration::from_millis(150));
            let config = self.regional(SERVED_FROM, None).config.into_builder().retry_config(retries);
            client!(aws_sdk_pricing, &config.build())
        });
        let call = client.get_products().service_code(service).set_filters(Some(filters.collect::<Result<_, _>>()?));
        let mut prices: BTreeMap<String, f64> = BTreeMap::new();
        let mut take = |item: &String| {
            if let Some((own_region, usd)) = price(item, region) {
                prices.entry(own_region).and_modify(|lowest| *lowest = lowest.min(usd)).or_insert(usd);
            }
        };
        match caller.pages("GetProducts", all_pages!(call), |page| page.price_list().iter().for_each(&mut take)).await {
            // These are about this one product, so they must not end the asking for the others.
            Err(fault) if ["InvalidParameterException", "NotFoundException"].contains(&&*fault.code) => Ok(prices),
            result => result.map(|()| prices),
        }
    }
}

fn terms(product: &Product) -> (&'static str, Vec<(&'static str, &str)>) {
    let sagemaker = |name, component| ("AmazonSageMaker", vec![("instanceName", name), ("component", component)]);
    match product {
        Product::Compute(name) if name.starts_with("ml.") => sagemaker(name.as_str(), "Hosting"),
        Product::Training(name) => sagemaker(name.as_str(), "Training"),
        Product::Compute(name) => (
            "AmazonEC2",
            vec![
                ("instanceType", name),
                ("operatingSystem", "Linux"),
                ("tenancy", "Shared"),
                ("preInstalledSw", "NA"),
                ("capacitystatus", "Used"),
                ("marketoption", "OnDemand"),
            ],
        ),
        // Windows has several products, which differ only in their billing code.
        Product::Instance { name, licence, tenancy } => (
            "AmazonEC2",
            vec![
                ("instanceType", name),
                ("operation", licence.as_deref().unwrap_or(PLAIN_LINUX)),
                ("tenancy", tenancy.into()),
                ("capacitystatus", "Used"),
                ("marketoption", "OnDemand"),
            ],
        ),
        Product::Volume(name) => ("AmazonEC2", vec![("productFamily", "Storage"), ("volumeApiName", name)]),
        Product::StandardObjects => ("AmazonS3", vec![("storageClass", "General Purpose"), ("volumeType", "Standard")]),
    }
}

/// An item's region, and its first tier on demand. A price of nothing is a placeholder, and never a price.
fn price(item: &str, asked_region: Option<&str>) -> Option<(String, f64)> {
    let item: Value = serde_json::from_str(item).ok()?;
    let region = item["product"]["attributes"]["regionCode"].as_str().or(asked_region)?;
    let terms = item["terms"]["OnDemand"].as_object()?.values();
    let tiers = terms.filter_map(|term| term["priceDimensions"].as_object()).flat_map(serde_json::Map::values);
    let first_tiers = tiers.filter(|tier| tier["beginRange"].as_str().is_none_or(|begin| begin.parse() == Ok(0.0)));
    let mut dollars = first_tiers.filter_map(|tier| tier["pricePerUnit"]["USD"].as_str().and_then(positive));
    Some((region.to_owned(), dollars.next()?))
}

fn positive(text: &str) -> Option<f64> {
    text.parse().ok().filter(|usd: &f64| *usd > 0.0 && *usd < 1e6)
}

impl Regional {
    /// From a start time of now, the history is each zone's current price.
    pub(super) async fn read_spot_prices(&self, types: &[String], at: Time) -> Result<SpotPrices, Fault> {
        let call = (self.ec2().describe_spot_price_history().product_descriptions("Linux/UNIX"))
            // A filter, unlike a list of types, is not refused whole for one that is retired.
            .filters(ec2::filter("instance-type", types))
            .start_time(date_time(at));
        let history = self
            .caller
            .list("DescribeSpotPriceHistory", all_pages!(call), |page| page.spot_price_history.unwrap_or_default());
        let mut history: Vec<_> = history.await?;
        history.sort_by_key(|change| change.timestamp);
        let mut prices = SpotPrices::new();
        for change in history {
            if let (Some(zone), Some(name), Some(usd)) =
                (change.availability_zone(), change.instance_type(), change.spot_price().and_then(positive))
            {
                prices.entry(zone.to_owned()).or_default().insert(name.as_str().to_owned(), usd);
            }
        }
        Ok(prices)
    }
}
