//! The calls behind `deploy` and `undeploy`. A person makes them with their own rights, so they have no grants.

mod account;
mod code_bucket;
mod function;
mod stack_sets;
mod stacks;

use std::collections::BTreeMap;
use std::time::Duration;

use aws_config::timeout::TimeoutConfig;
use aws_sdk_cloudformation::types::Parameter;

pub use self::account::TaggedInstance;
pub use self::code_bucket::CodeBucket;
pub use self::stack_sets::{SetDefinition, StackSet, StackSets};
pub use self::stacks::{ChangeSet, Effect, ResourceChange, Stack};
use super::{Aws, Regional};

/// Longer than the function can run, and enough to upload it over a slow line.
const LONG_CALL: Duration = Duration::from_mins(15);

impl Aws {
    fn home_for_long_calls(&self) -> Regional {
        let mut home = self.home();
        let timeouts = TimeoutConfig::builder().connect_timeout(Duration::from_secs(5)).build();
        home.config = home.config.to_builder().timeout_config(timeouts).build();
        home.caller.timeout = LONG_CALL;
        home
    }
}

fn to_sdk(parameters: &BTreeMap<String, String>) -> Option<Vec<Parameter>> {
    let one = |(name, value)| Parameter::builder().parameter_key(name).parameter_value(value).build();
    Some(parameters.iter().map(one).collect())
}

fn from_sdk(parameters: Option<Vec<Parameter>>) -> BTreeMap<String, String> {
    let pair = |it: Parameter| Some((it.parameter_key?, it.parameter_value.unwrap_or_default()));
    parameters.into_iter().flatten().filter_map(pair).collect()
}

/// One of the SDK's optional enums or strings, as AWS spells it.
fn text(value: Option<impl ToString>) -> String {
    value.map(|value| value.to_string()).unwrap_or_default()
}
