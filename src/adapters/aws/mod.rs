//! AWS. No SDK type leaves this module. The agent's build has only `sdk` and `publisher`.

// First, so that the modules below can use its macro.
#[macro_use]
mod sdk;

pub mod publisher;

/// A listing for [`sdk::Caller::pages`], and the name of its token. The SDK alone would end quietly at a repeated one.
#[cfg(feature = "aws")]
macro_rules! all_pages {
    ($call:expr) => {
        all_pages!($call, next_token)
    };
    ($call:expr, $token:ident) => {
        crate::adapters::aws::sdk::Pages::new($call.into_paginator().send(), |page| page.$token())
    };
}

#[cfg(feature = "aws")]
mod account;
#[cfg(feature = "aws")]
mod allowance;
#[cfg(feature = "aws")]
mod clients;
#[cfg(feature = "aws")]
mod cloudwatch;
#[cfg(feature = "aws")]
mod clusters;
#[cfg(feature = "aws")]
mod cost_explorer;
#[cfg(feature = "aws")]
pub mod deployment;
#[cfg(feature = "aws")]
mod ec2;
#[cfg(feature = "aws")]
mod groups;
#[cfg(feature = "aws")]
mod kinds;
#[cfg(feature = "aws")]
mod members;
#[cfg(feature = "aws")]
mod metric_sources;
#[cfg(feature = "aws")]
mod organization;
#[cfg(feature = "aws")]
mod other_spend;
#[cfg(feature = "aws")]
mod pace;
#[cfg(feature = "aws")]
mod permissions;
#[cfg(feature = "aws")]
mod prices;
#[cfg(feature = "aws")]
mod raw_json;
#[cfg(feature = "aws")]
mod run_command;
#[cfg(feature = "aws")]
mod s3;
#[cfg(feature = "aws")]
mod sagemaker;
#[cfg(feature = "aws")]
mod signing;
#[cfg(feature = "aws")]
mod simulator;

#[cfg(feature = "aws")]
use self::clients::Regional;
#[cfg(feature = "aws")]
pub use self::{
    account::Identity, clients::Aws, permissions::grants, run_command::DOCUMENT_NAME, s3::copies::CopyFolder,
    s3::store::S3Store, sdk::Caller, sdk::root_cause,
};
