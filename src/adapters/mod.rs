//! The ports, implemented on AWS, Kubernetes, Prometheus, Slack, the file system and the wall clock.

#[cfg(feature = "agent")]
pub mod aws;
pub mod capture_file;
pub mod clock;
pub mod cloudwatch_gpus;
#[cfg(feature = "aws")]
mod container_insights;
pub mod environment;
pub mod files;
pub mod folder_store;
#[cfg(feature = "aws")]
mod http_client;
#[cfg(feature = "aws")]
mod kubernetes;
#[cfg(feature = "aws")]
pub mod prometheus;
#[cfg(feature = "aws")]
pub mod slack;
#[cfg(test)]
#[cfg(feature = "aws")]
mod store_contract;
