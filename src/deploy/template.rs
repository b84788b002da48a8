//! The templates that the command carries, their parameters, and the values that `--set` may give them.

use std::collections::{BTreeMap, BTreeSet};

use regex_lite::Regex;
use serde::Deserialize;

use super::usage;
use crate::domain::format::either;
use crate::domain::policy::values::suggestion;
use crate::setup::Failure;

pub const STACK: &str = include_str!("../../infra/template.yaml");
pub const MEMBER: &str = include_str!("../../infra/member.yaml");
/// Before the name of a parameter that the members have of their own. Their others follow the stack's.
pub const FOR_MEMBERS: &str = "Member.";
const MEMBERS_OWN: [&str; 4] = ["AgentRoles", "KmsKeys", "OperatorAccess", "OperatorRoleArns"];
/// CloudFormation's limit.
const LONGEST_VALUE: usize = 4096;
const SET_ELSEWHERE: [(&str, &str); 7] = [
    ("AgentArchive", "the agent's archive"),
    ("AgentSha256", "the agent's archive"),
    ("Architecture", "the zip"),
    ("CodeKey", "the zip"),
    ("Policy", "--policy"),
    ("SaveBuckets", "SaveFolders"),
    ("SavePrefixes", "SaveFolders"),
];

/// By name, as CloudFormation takes them.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Parameters(pub BTreeMap<String, String>);

/// What `--set` gave.
#[derive(Debug, Default)]
pub struct Settings {
    pub stack: Parameters,
    pub members: Parameters,
}

/// A template's parameters.
pub struct Declared(BTreeMap<String, Declaration>);

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Declaration {
    r#type: Type,
    #[serde(default)]
    default: String,
    #[serde(default)]
    allowed_values: Vec<String>,
    allowed_pattern: Option<String>,
    #[serde(default)]
    constraint_description: String,
}

#[derive(Deserialize, PartialEq)]
enum Type {
    String,
    Number,
    CommaDelimitedList,
}

impl Parameters {
    pub fn get(&self, name: &str) -> &str {
        self.0.get(name).map_or("", String::as_str)
    }

    pub fn has(&self, name: &str) -> bool {
        self.0.contains_key(name)
    }

    pub fn is_on(&self, name: &str) -> bool {
        self.get(name) == "true"
    }

    pub fn list(&self, name: &str) -> BTreeSet<String> {
        self.get(name).split(',').map(str::trim).filter(|item| !item.is_empty()).map(str::to_owned).collect()
    }

    pub fn set(&mut self, name: &str, value: impl ToString) {
        self.0.insert(name.to_owned(), value.to_string());
    }

    pub fn set_list(&mut self, name: &str, items: impl IntoIterator<Item = impl ToString>) {
        self.set(name, joined(items));
    }

    pub fn overlay(&mut self, other: &Self) {
        self.0.extend(other.0.clone());
    }

    /// Each that differs, with its old value and its new one.
    pub fn changes_from<'a>(&'a self, old: &'a Self) -> impl Iterator<Item = (&'a str, &'a str, &'a str)> {
        self.0.iter().map(|(name, new)| (name.as_str(), old.get(name), new.as_str())).filter(|(_, old, new)| old != new)
    }
}

/// In order, and each once.
pub fn joined(items: impl IntoIterator<Item = impl ToString>) -> String {
    Vec::from_iter(BTreeSet::from_iter(items.into_iter().map(|item| item.to_string()))).join(",")
}

impl Declared {
    pub fn of(template: &str) -> Result<Self, Failure> {
        // The other sections are full of CloudFormation's own tags.
        let section = template.split_once("\nParameters:\n").and_then(|(_, rest)| rest.split_once("\nConditions:\n"));
        let parsed = serde_saphyr::from_str(section.unwrap_or_default().0);
        parsed.map(Self).map_err(|error| Failure::CannotRun(format!("the built-in template cannot be read: {error}")))
    }

    /// The deployed value of each, or else its default.
    pub fn keeping(&self, deployed: Option<&BTreeMap<String, String>>) -> Parameters {
        let kept = |name| deployed.and_then(|deployed| deployed.get(name));
        Parameters(self.0.iter().map(|(name, it)| (name.clone(), kept(name).unwrap_or(&it.default).clone())).collect())
    }

    /// No error repeats a value, which could be a secret.
    pub fn check(&self, parameters: &Parameters) -> Result<(), Failure> {
        let problem =
            |(name, value): (&String, &String)| Some(format!("{name} {}", self.0.get(name)?.objection(value)?));
        parameters.0.iter().find_map(problem).map_or(Ok(()), |why| Err(usage(why)))
    }
}

impl Declaration {
    fn objection(&self, value: &str) -> Option<String> {
        let items = if self.r#type == Type::CommaDelimitedList {
            value.split(',').map(str::trim).collect()
        } else {
            vec![value]
        };
        let pattern = self.allowed_pattern.as_deref().and_then(|pattern| Regex::new(pattern).ok());
        if value.len() > LONGEST_VALUE {
            Some("is over CloudFormation's limit of 4,096 bytes".to_owned())
        } else if !self.allowed_values.is_empty() && !self.allowed_values.iter().any(|allowed| allowed == value) {
            Some(format!("takes {}", either(&self.allowed_values)))
        } else if self.r#type == Type::Number && value.parse::<u32>().is_err() {
            Some("takes a whole number".to_owned())
        } else {
            let is_refused = pattern.is_some_and(|pattern| !items.iter().all(|item| pattern.is_match(item)));
            is_refused.then(|| self.constraint_description.clone())
        }
    }
}

impl Settings {
    pub fn parse(words: &[String]) -> Result<Self, Failure> {
        let (declared, mut settings) = (Declared::of(STACK)?, Self::default());
        let members = MEMBERS_OWN.map(|name| format!("{FOR_MEMBERS}{name}"));
        for word in words {
            let is_name = |name: &str| !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '.');
            let pair = word.split_once('=').filter(|(name, _)| is_name(name));
            let (name, value) = pair.ok_or_else(|| usage("--set takes NAME=VALUE, such as --set RetentionDays=30"))?;
            if let Some((_, source)) = SET_ELSEWHERE.iter().find(|(other, _)| *other == name) {
                return Err(usage(format!("{name} follows from {source}: leave it out of --set")));
            }
            match name.strip_prefix(FOR_MEMBERS) {
                Some(own) if MEMBERS_OWN.contains(&own) => settings.members.set(own, value),
                Some(_) => {
                    let own = either(&members);
                    return Err(usage(format!("{name} cannot be set: the members follow the stack, except in {own}")));
                }
                None if declared.0.contains_key(name) => settings.stack.set(name, value),
                None => {
                    let known = Vec::from_iter(declared.0.keys().chain(&members));
                    return Err(usage(format!("the stack has no parameter {name}: {}", suggestion(name, &known))));
                }
            }
        }
        declared.check(&settings.stack)?;
        Declared::of(MEMBER)?.check(&settings.members)?;
        Ok(settings)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn refusal(word: &str) -> String {
        Settings::parse(&[word.to_owned()]).unwrap_err().to_string()
    }

    #[test]
    fn every_pattern_is_understood_and_explained_and_admits_its_default() {
        for declared in [STACK, MEMBER].map(|template| Declared::of(template).unwrap()) {
            assert!(declared.0.len() > 10);
            for (name, it) in &declared.0 {
                let is_sound = |pattern: &String| Regex::new(pattern).is_ok() && !it.constraint_description.is_empty();
                assert!(it.allowed_pattern.as_ref().is_none_or(is_sound), "{name}");
                assert!(it.objection(&it.default).is_none() || name == "SweeperRoleArn", "{name}");
            }
        }
    }

    #[test]
    fn a_value_may_hold_equals_signs_and_commas_and_the_last_one_wins() {
        let words = ["TagKeys=x", "TagKeys=a=b,c", "Member.OperatorAccess=operate"].map(str::to_owned);
        let settings = Settings::parse(&words).unwrap();
        assert_eq!((settings.stack.get("TagKeys"), settings.members.get("OperatorAccess")), ("a=b,c", "operate"));
    }

    #[test]
    fn a_wrong_value_is_explained_and_never_repeated() {
        assert_eq!(refusal("Apply=yes"), "Apply takes false or true");
        assert_eq!(refusal("ButtonsConcurrency=-1"), "ButtonsConcurrency takes a whole number");
        assert!(refusal(&format!("TagKeys={}", "x".repeat(4097))).contains("4,096"));
        assert!(refusal("Member.Apply=true").contains("follow the stack"));
        for word in ["SlackBotTokenParameter=xoxb-hunter2", "PrometheusTokens=,hunter2", "https://x/hunter2?a=b"] {
            assert!(!refusal(word).contains("hunter2"), "{word}");
        }
    }
}
