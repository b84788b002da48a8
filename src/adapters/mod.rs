//! The ports, implemented on AWS, Slack, the file system and the wall clock.

pub mod aws;
pub mod capture_file;
pub mod clock;
pub mod environment;
pub mod files;
pub mod folder_store;
pub mod slack;
#[cfg(test)]
mod store_contract;
