//! EC2 and EBS. Here are the filters and tags that all their calls share.

pub mod changes;
pub mod instances;
pub mod resizing;
pub mod volumes;

use aws_sdk_ec2::types::{self as sdk, Filter};

use crate::domain::tags::Tags;

pub fn without_retries() -> aws_sdk_ec2::config::Builder {
    aws_sdk_ec2::Config::builder().retry_config(aws_config::retry::RetryConfig::disabled())
}

pub fn filter(name: &str, values: &[impl ToString]) -> Filter {
    Filter::builder().name(name).set_values(Some(values.iter().map(ToString::to_string).collect())).build()
}

pub fn tags(raw: &[sdk::Tag]) -> Tags {
    raw.iter().filter_map(|tag| Some((tag.key()?, tag.value().unwrap_or_default()))).collect()
}

pub fn sdk_tags(tags: &Tags) -> Vec<sdk::Tag> {
    tags.iter().map(|(key, value)| sdk::Tag::builder().key(key).value(value).build()).collect()
}

pub fn operator(raw: Option<&sdk::OperatorResponse>) -> Option<String> {
    raw.filter(|operator| operator.managed() == Some(true))
        .map(|operator| operator.principal().unwrap_or("an AWS service").to_owned())
}
