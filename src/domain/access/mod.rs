//! The IAM policy that a sweep policy needs, from the permissions that are declared beside each call.

mod grant;
mod placeholders;

use serde_json::{Map, Value, json};

pub use self::grant::{Access, Grant, Need, Role, Test};
pub use self::placeholders::{cluster_accounts, member_accounts, parameter_name, written_tag_keys};
use super::policy::Policy;
use super::s3::S3Address;

/// A condition names more regions than this in fewer characters than ARNs can.
const MOST_REGIONS_IN_ARNS: usize = 1;
/// The characters, spaces apart, that IAM takes in all of a role's inline policies, and in one managed policy.
pub const INLINE_LIMIT: usize = 10_240;
const MANAGED_LIMIT: usize = 6144;

/// Whose policy is wanted, and all that its resources are made from.
pub struct Request<'a> {
    pub policy: &'a Policy,
    pub access: Access,
    pub role: Role,
    pub partition: String,
    /// The role's own. Empty for any.
    pub accounts: Vec<String>,
    /// Empty for any.
    pub regions: Vec<String>,
    /// `None` for any.
    pub kms_keys: Option<Vec<String>>,
    pub store: Option<S3Address>,
    /// The SSM parameters and S3 objects that hold settings.
    pub parameters: Vec<String>,
    pub objects: Vec<S3Address>,
    pub member_role: String,
}

#[derive(Debug, PartialEq)]
pub struct Statement {
    pub sid: &'static str,
    pub denies: bool,
    pub is_optional: bool,
    pub actions: Vec<&'static str>,
    pub resources: Vec<String>,
    /// Each an operator, a key, and its values.
    pub tests: Vec<(&'static str, &'static str, Vec<String>)>,
}

pub fn statements(grants: &[Grant], request: &Request<'_>) -> Vec<Statement> {
    let is_wanted = |grant: &&Grant| {
        grant.access <= request.access
            && grant.roles.contains(&request.role)
            && (grant.needs.is_empty() || grant.needs.iter().any(|need| need.arises_from(request.policy)))
    };
    let (mut denials, mut all): (Vec<_>, Vec<_>) = grants
        .iter()
        .filter(is_wanted)
        .filter_map(|grant| statement(grant, request))
        .partition(|statement| statement.denies);
    // What is not allowed needs no denying, and a policy reads better without it.
    for denial in &mut denials {
        denial.actions.retain(|action| all.iter().any(|allowed| allowed.actions.contains(action)));
    }
    all.extend(denials.into_iter().filter(|denial| !denial.actions.is_empty()));
    all
}

fn statement(grant: &Grant, request: &Request<'_>) -> Option<Statement> {
    let fill = |patterns: &[&str]| placeholders::fill(patterns, request);
    let mut tests: Vec<_> = grant.tests.iter().map(|(operator, key, values)| (*operator, *key, fill(values))).collect();
    let names_regions = grant.resources.iter().any(|pattern| pattern.contains("{region}"));
    if !request.regions.is_empty()
        && (grant.resources.is_empty() || (names_regions && request.regions.len() > MOST_REGIONS_IN_ARNS))
    {
        tests.push(("StringEquals", "aws:RequestedRegion", request.regions.clone()));
    }
    let resources = if grant.resources.is_empty() { vec!["*".to_owned()] } else { fill(grant.resources) };
    let Grant { sid, denies, is_optional, actions, .. } = *grant;
    (!resources.is_empty()).then(|| Statement { sid, denies, is_optional, actions: actions.to_vec(), resources, tests })
}

/// The same statements, as policies that each fit in a managed one.
pub fn split(statements: Vec<Statement>) -> Vec<Vec<Statement>> {
    let mut parts: Vec<Vec<Statement>> = Vec::new();
    for statement in statements {
        let more = size(std::slice::from_ref(&statement));
        match parts.last_mut().filter(|part| size(part) + more <= MANAGED_LIMIT) {
            Some(part) => part.push(statement),
            None => parts.push(vec![statement]),
        }
    }
    parts
}

pub fn size(statements: &[Statement]) -> usize {
    document(statements).to_string().chars().count()
}

pub fn document(statements: &[Statement]) -> Value {
    let as_json = |statement: &Statement| {
        let mut condition = Map::new();
        for (operator, key, values) in &statement.tests {
            let tests = condition.entry(*operator).or_insert_with(|| json!({}));
            tests[key] = if let [only] = values.as_slice() { json!(only) } else { json!(values) };
        }
        let mut json = json!({
            "Sid": statement.sid,
            "Effect": if statement.denies { "Deny" } else { "Allow" },
            "Action": statement.actions,
            "Resource": statement.resources,
        });
        if !condition.is_empty() {
            json["Condition"] = condition.into();
        }
        json
    };
    json!({ "Version": "2012-10-17", "Statement": statements.iter().map(as_json).collect::<Value>() })
}
