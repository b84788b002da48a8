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

    /// Things that are legal, but probably not what the author meant.
    pub fn warnings(&self) -> Vec<String> {
        lint::warnings(self)
    }

    /// Those of the cautions that may leave something unprotected, which every report repeats.
    pub fn doubts_about_protection(&self) -> Vec<String> {
        lint::possible_lists(self).map(|doubt| format!("{doubt}.")).collect()
    }

    /// Things that the author may well mean, but should think about once.
    pub fn cautions(&self) -> Vec<String> {
        lint::cautions(self)
    }

    /// The warning that `protect.tags` has replaced the default protection of production with less.
    pub fn unprotected_production(&self) -> Option<String> {
        lint::unprotected_production(self)
    }

    pub fn json_schema() -> serde_json::Value {
        schemars::generate::SchemaSettings::draft07().into_generator().into_root_schema_for::<file::PolicyFile>().into()
    }
}
