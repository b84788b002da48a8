//! Checks a set-up from end to end, and changes nothing.

mod clusters;
pub mod coverage;
mod keys;
mod permissions;
mod records;
mod slack;
mod sweep;

use serde::Serialize;

use self::coverage::Coverage;
use crate::domain::access::Access;
use crate::domain::fetched::SignInError;
use crate::domain::format::{count, sample, shell_word};
use crate::domain::report::SCHEMA;
use crate::domain::s3::S3Address;
use crate::domain::scope::Problem;
use crate::engine::{self, ScopeSet};
use crate::setup::{Failure, Settings, Setup};

pub const CREDENTIALS: &str = "credentials";

pub struct Questions {
    pub access: Access,
    /// Whose permissions to check, in place of the caller's.
    pub role_arn: Option<String>,
    pub posts: bool,
}

#[derive(Debug, Serialize)]
pub struct Diagnosis {
    pub schema: u32,
    pub healthy: bool,
    pub checks: Vec<Check>,
}

#[derive(Debug, Serialize)]
pub struct Check {
    pub name: &'static str,
    pub status: Status,
    pub detail: String,
    pub fix: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub coverage: Option<Coverage>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Status {
    Ok,
    Warning,
    Failed,
}

/// A check's result, before it has its name.
struct Verdict(Status, String, Option<String>);

impl Verdict {
    fn ok(detail: impl Into<String>) -> Self {
        Self(Status::Ok, detail.into(), None)
    }

    fn warning(detail: impl Into<String>, fix: impl Into<String>) -> Self {
        Self(Status::Warning, detail.into(), Some(fix.into()))
    }

    fn failed(detail: impl Into<String>, fix: impl Into<String>) -> Self {
        Self(Status::Failed, detail.into(), Some(fix.into()))
    }

    fn of(self, name: &'static str) -> Check {
        Check { name, status: self.0, detail: self.1, fix: self.2, coverage: None }
    }
}

pub async fn examine(settings: Settings, questions: &Questions) -> Result<Diagnosis, Failure> {
    let checks = checks(settings, questions).await?;
    Ok(Diagnosis { schema: SCHEMA, healthy: checks.iter().all(|check| check.status != Status::Failed), checks })
}

async fn checks(settings: Settings, questions: &Questions) -> Result<Vec<Check>, Failure> {
    let (setup, policy) = match Setup::from_settings(settings.clone()).await {
        Ok(setup) => {
            let verdict = policy(&setup);
            (setup, verdict)
        }
        Err(failure) => match Setup::from_settings(Settings { policy: None, ..settings }).await {
            Ok(setup) => {
                let fix = "correct it, and try it with gpusweep check. The checks below use the built-in audit";
                (setup, Verdict::failed(failure.to_string(), fix))
            }
            Err(Failure::SignIn(SignInError { cause, fix })) => {
                return Ok(vec![Verdict::failed(cause, fix).of(CREDENTIALS)]);
            }
            Err(other) => return Err(other),
        },
    };

    let (scope_set, accounts) = scope_set(&setup).await;
    let (store, store_check) = records::store(&setup, questions.access).await;
    let store = store.as_deref();
    // With no store, the dry run cannot so much as cache a price.
    let run = setup.run(None, ScopeSet { problems: Vec::new(), ..scope_set.clone() });
    let (permissions, report, slack, last_sweep) = futures::join!(
        permissions::check(&setup, &scope_set, store, questions),
        engine::sweep::sweep(&run),
        slack::check(&setup, questions),
        records::last_sweep(store),
    );
    let keys = keys::check(&setup, &report, questions).await;
    let clusters = if setup.policy.clusters.is_empty() {
        Vec::new()
    } else {
        clusters::check(&setup, &scope_set, questions).await
    };
    let caller = match setup.caller.is_nobody() {
        true => "there are none for AWS, and this policy needs none".to_owned(),
        false => format!("signed in as {}", setup.caller.arn),
    };
    let checks = [
        Verdict::ok(caller).of(CREDENTIALS),
        policy.of("policy"),
        accounts.of("accounts"),
        permissions.of("permissions"),
        sweep::reading(&report, &setup.settings).of("reading"),
        keys.of("kms-keys"),
        store_check.of("store"),
        slack.of("slack"),
        last_sweep.of("last-sweep"),
    ];
    let clusters = clusters.into_iter().map(|verdict| verdict.of("clusters"));
    Ok(checks.into_iter().chain(clusters).chain([coverage::check(&report, &setup.policy.metrics)]).collect())
}

/// The command that prints the permissions for this very set-up. With no flags it would print the audit's.
fn iam_command(settings: &Settings, store: Option<&str>, access: Access) -> String {
    let flags = (settings.policy.as_deref().map(|policy| ("policy", policy)).into_iter())
        .chain(store.filter(|store| S3Address::is_meant(store)).map(|store| ("state", store)))
        .chain(settings.regions.iter().map(|region| ("region", region.as_str())));
    let flags = String::from_iter(flags.map(|(name, value)| format!(" --{name} {}", shell_word(value))));
    format!("`gpusweep iam --access {access}{flags}`")
}

fn policy(setup: &Setup) -> Verdict {
    let source = setup.settings.policy.as_deref().unwrap_or("the built-in audit");
    match setup.policy.warnings().as_slice() {
        [] => Verdict::ok(format!("{source} has {}", count(setup.policy.rules.len(), "rule"))),
        warnings => Verdict::warning(warnings.join("; "), format!("edit {source}")),
    }
}

async fn scope_set(setup: &Setup) -> (ScopeSet, Verdict) {
    let scope_set = match setup.scope_set().await {
        Ok(scope_set) => scope_set,
        Err(failure) => {
            let fix = "check `accounts` and `regions` in the policy, and the permissions below";
            return (ScopeSet::default(), Verdict::failed(failure.to_string(), fix));
        }
    };
    let verdict = if scope_set.problems.is_empty() {
        Verdict::ok(scope_set.in_words())
    } else {
        let fix =
            "deploy infra/member.yaml to each account with a StackSet, or leave the account out with accounts.exclude";
        Verdict::failed(sample(scope_set.problems.iter().map(Problem::to_string)), fix)
    };
    (scope_set, verdict)
}
