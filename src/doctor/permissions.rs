//! Each permission that the policy needs, as IAM's simulator sees it.

use std::collections::BTreeSet;

use super::{Questions, Status, Verdict};
use crate::adapters::aws;
use crate::domain::access::{self, Request, Role, Statement};
use crate::domain::fetched::Fault;
use crate::domain::s3::S3Address;
use crate::domain::words::count;
use crate::engine::ports::Store;
use crate::engine::{Territory, each};
use crate::setup::{Settings, Setup, member_role};

/// IAM throttles at a few calls a second.
const CALLS_AT_ONCE: usize = 3;

#[derive(Default)]
struct Tally {
    allowed: usize,
    /// In words, for each role that lacks any.
    lacking: Vec<String>,
    lacks_only_optional: bool,
    unchecked: Vec<String>,
}

pub async fn check(setup: &Setup, territory: &Territory, store: Option<&dyn Store>, questions: &Questions) -> Verdict {
    let state = store.map(|store| store.address("")).or(setup.settings.state.clone());
    let settings = Settings { state, ..setup.settings.clone() };
    let mut tally = Tally { lacks_only_optional: true, ..Tally::default() };
    let home = &setup.caller.account;
    for account in [home].into_iter().chain(territory.accounts().into_iter().filter(|account| *account != home)) {
        let role = if account == home { Role::Sweeper } else { Role::Member };
        let request = match settings.request(&setup.policy, questions.access, role) {
            Ok(request) => request,
            Err(failure) => return Verdict::failed(failure.to_string(), "correct that setting"),
        };
        let statements = needed(request, setup, territory, account);
        match simulate(setup, account, &statements, questions).await {
            Ok((principal, refused)) => tally.add(&principal, &statements, &refused),
            Err(fault) if fault.code == "NoSuchEntity" => {
                return Verdict::failed(fault.message, "give --role-arn the ARN of a role in this account");
            }
            Err(fault) => tally.unchecked.push(format!("those in {account} could not be checked ({fault})")),
        }
    }
    tally.verdict(questions)
}

/// Those of `account`. KMS keys have policies of their own, which only the dry run tries.
fn needed(request: Request<'_>, setup: &Setup, territory: &Territory, account: &str) -> Vec<Statement> {
    let mut policy = setup.policy.clone();
    let is_own = |folder: &S3Address| territory.may_own(account, &folder.bucket);
    policy.rules.iter_mut().for_each(|rule| rule.under.retain(is_own));
    let request = Request {
        policy: &policy,
        partition: setup.caller.partition().to_owned(),
        accounts: vec![account.to_owned()],
        kms_keys: Some(Vec::new()),
        ..request
    };
    let mut statements = access::statements(&aws::grants(), &request);
    // The `accounts` check has really assumed each role.
    statements.retain(|statement| !statement.denies && !statement.actions.contains(&"sts:AssumeRole"));
    statements
}

/// The principal, and what it is refused of each statement.
pub async fn simulate(
    setup: &Setup,
    account: &str,
    statements: &[Statement],
    questions: &Questions,
) -> Result<(String, Vec<BTreeSet<String>>), Fault> {
    let caller = &setup.caller;
    let session_role = caller.arn.split_once(":assumed-role/").and_then(|(_, rest)| rest.split('/').next());
    let principal = match (&questions.role_arn, session_role) {
        // The role that was asked about assumes the policy's, whichever a person is told to use.
        (Some(_), _) if account != caller.account => setup.aws.role_arn(account, &setup.policy.accounts.role).await?,
        (None, _) if account != caller.account => {
            let role = member_role(&setup.policy.accounts).unwrap_or_default();
            setup.aws.role_arn(account, &role).await?
        }
        (Some(arn), _) => arn.clone(),
        (None, Some(role)) => setup.aws.role_arn(account, role).await?,
        (None, None) => caller.arn.clone(),
    };
    // The first shows whether simulating is allowed at all.
    let (first, rest) = statements.split_at(statements.len().min(1));
    let mut refused = Vec::new();
    for batch in [first, rest] {
        for answer in each(batch, CALLS_AT_ONCE, |statement| setup.aws.refused(account, &principal, statement)).await {
            refused.push(answer?);
        }
    }
    Ok((principal, refused))
}

impl Tally {
    fn add(&mut self, principal: &str, statements: &[Statement], refused: &[BTreeSet<String>]) {
        let lacking: BTreeSet<&str> = refused.iter().flatten().map(String::as_str).collect();
        let needed: BTreeSet<&str> = statements.iter().flat_map(|statement| statement.actions.clone()).collect();
        self.allowed += needed.difference(&lacking).count();
        self.lacks_only_optional &=
            statements.iter().zip(refused).all(|(statement, own)| own.is_empty() || statement.is_optional);
        if !lacking.is_empty() {
            self.lacking.push(format!("{principal} lacks {}", Vec::from_iter(lacking).join(", ")));
        }
    }

    fn verdict(self, Questions { access, .. }: &Questions) -> Verdict {
        if !self.lacking.is_empty() {
            let status = if self.lacks_only_optional { Status::Warning } else { Status::Failed };
            let fix =
                format!("attach what `gpusweep iam --access {access}` prints; in a member account, add --role member");
            return Verdict(status, [self.lacking, self.unchecked].concat().join("; "), Some(fix));
        }
        if !self.unchecked.is_empty() {
            return Verdict::warning(
                self.unchecked.join("; "),
                "allow iam:GetRole and iam:SimulatePrincipalPolicy to whoever runs doctor",
            );
        }
        Verdict::ok(format!("IAM allows the {} that `{access}` needs", count(self.allowed, "action")))
    }
}
