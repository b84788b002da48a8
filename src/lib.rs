//! gpusweep finds GPU capacity and ML storage on AWS that is paid for and not used, proves it, tells the owner,
//! and reclaims it.
//!
//! This library exists to share code between the binaries. Its interface is theirs: commands, policies and reports.

// Without AWS much of the engine has no caller. The full build still reports what is really unused.
#![cfg_attr(not(feature = "aws"), allow(dead_code, unused_imports, unused_variables, unreachable_code))]
#![cfg_attr(not(feature = "aws"), allow(clippy::diverging_sub_expression))]

/// Evaluates `$work`, or in a build without AWS returns the error that says how to get it.
macro_rules! with_aws {
    ($work:expr) => {
        cfg_select! {
            feature = "aws" => $work,
            _ => return Err(crate::setup::Failure::built_without_aws()),
        }
    };
}

mod adapters;
#[cfg(all(unix, feature = "agent"))]
mod agent;
mod cli;
mod demo;
#[cfg(feature = "aws")]
mod deploy;
#[cfg(feature = "aws")]
mod doctor;
mod domain;
mod engine;
#[cfg(test)]
mod fuzz;
#[cfg(all(target_os = "linux", feature = "aws"))]
mod host;
#[cfg(feature = "aws")]
mod lambda;
mod logging;
mod report;
#[cfg(all(unix, feature = "agent"))]
mod runtime;
mod sample;
mod setup;

#[cfg(all(unix, feature = "agent"))]
#[doc(hidden)]
pub use self::agent::main as agent_main;
#[doc(hidden)]
pub use self::cli::main as cli_main;
#[cfg(all(target_os = "linux", feature = "aws"))]
#[doc(hidden)]
pub use self::host::main as host_main;
#[cfg(feature = "aws")]
#[doc(hidden)]
pub use self::lambda::main as lambda_main;
