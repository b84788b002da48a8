//! `deploy` and `undeploy`.

use std::path::PathBuf;

use clap::Args;

#[cfg(feature = "aws")]
pub use self::run::{deploy, undeploy};

#[cfg(feature = "aws")]
mod run;
#[cfg(feature = "aws")]
mod words;

/// CloudFormation's limit.
const LONGEST_NAME: usize = 128;

#[derive(Args)]
pub struct Deploy {
    #[command(flatten)]
    target: Target,
    /// One of the stack's parameters; any that is not given keeps its value
    #[arg(long = "set", value_name = "NAME=VALUE", num_args = 1..)]
    settings: Vec<String>,
    /// The function [default: gpusweep-lambda.zip, beside this command]
    #[arg(long, value_name = "FILE")]
    zip: Option<PathBuf>,
    /// The agent's archive, for InstallAgent [default: gpusweep-agent.tar.gz, beside this command]
    #[arg(long, value_name = "FILE")]
    agent: Option<PathBuf>,
    /// Do not ask first
    #[arg(long, short)]
    yes: bool,
}

#[derive(Args)]
pub struct Target {
    /// The stack's name
    #[arg(long, value_name = "NAME", default_value = "gpusweep", value_parser = stack_name)]
    stack: String,
    /// Switch off even if a machine that is owed a start, or is part-way through a change, cannot be brought back
    #[arg(long)]
    force: bool,
}

fn stack_name(text: &str) -> Result<String, String> {
    let is_one = text.len() <= LONGEST_NAME
        && text.starts_with(|c: char| c.is_ascii_alphabetic())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '-');
    let rule =
        || format!("a stack's name has up to {LONGEST_NAME} letters, digits and hyphens, and begins with a letter");
    is_one.then(|| text.to_owned()).ok_or_else(rule)
}
