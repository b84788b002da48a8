//! EC2 and EBS. Here are the ARNs, filters and tags that all their calls share.

pub mod changes;
pub mod instances;
pub mod resizing;
pub mod volumes;

use aws_sdk_ec2::types::{self as sdk, Filter};

use crate::domain::tags::Tags;

pub const INSTANCES: &str = "arn:{partition}:ec2:{region}:{account}:instance/*";
const VOLUMES: &str = "arn:{partition}:ec2:{region}:{account}:volume/*";
const SNAPSHOTS: &str = "arn:{partition}:ec2:{region}:*:snapshot/*";

pub fn filter(name: &str, values: &[impl ToString]) -> Filter {
    Filter::builder().name(name).set_values(Some(values.iter().map(ToString::to_string).collect())).build()
}

pub fn tags(raw: &[sdk::Tag]) -> Tags {
    raw.iter().filter_map(|tag| Some((tag.key()?, tag.value().unwrap_or_default()))).collect()
}

fn sdk_tags(tags: &Tags) -> Vec<sdk::Tag> {
    tags.iter().map(|(key, value)| sdk::Tag::builder().key(key).value(value).build()).collect()
}

fn operator(raw: Option<&sdk::OperatorResponse>) -> Option<String> {
    raw.filter(|operator| operator.managed() == Some(true))
        .map(|operator| operator.principal().unwrap_or("an AWS service").to_owned())
}

/// EC2 can give a blank for what is not there.
fn text(value: Option<&str>) -> Option<String> {
    value.filter(|text| !text.is_empty()).map(str::to_owned)
}
