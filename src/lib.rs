//! gpusweep finds GPU capacity and ML storage on AWS that is paid for and not used, proves it, tells the owner,
//! and reclaims it.
//!
//! This library exists to share code between the binaries. Its interface is theirs: commands, policies and reports.

mod adapters;
#[cfg(unix)]
mod agent;
mod cli;
mod demo;
mod doctor;
mod domain;
mod engine;
#[cfg(test)]
mod fuzz;
mod lambda;
mod logging;
mod report;
mod setup;

#[cfg(unix)]
#[doc(hidden)]
pub use self::agent::main as agent_main;
#[doc(hidden)]
pub use self::{cli::main as cli_main, lambda::main as lambda_main};
