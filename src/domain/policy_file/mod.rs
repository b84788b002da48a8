//! From a policy file's bytes to a checked policy, with located errors, warnings and the schema.

mod accounts;
mod clusters;
mod field;
mod file;
mod lint;
mod lists;
mod metrics;
mod mistyped;
mod owners;
mod resolve;
mod resolve_rule;
mod tag_match;
#[cfg(test)]
mod tests;
mod yaml;

pub use self::yaml::{LARGEST_FILE, PolicyError};
use super::policy::Policy;

/// The report-only policy of a sweep that is given none.
pub const AUDIT: &str = include_str!("../../../policies/audit.yaml");

impl Policy {
    /// Reads a policy file's bytes. `origin` names the file in errors.
    pub fn parse(bytes: &[u8], origin: &str) -> Result<Self, PolicyError> {
        let text = yaml::decode(bytes).map_err(|mistake| mistake.located(origin, ""))?;
        yaml::read(&text).and_then(resolve::policy).map_err(|mistake| mistake.located(origin, &text))
    }

    pub fn json_schema() -> serde_json::Value {
        schemars::generate::SchemaSettings::draft07().into_generator().into_root_schema_for::<file::PolicyFile>().into()
    }
}
