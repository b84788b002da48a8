//! Each permission that the policy needs, as IAM's simulator sees it.

use std::collections::BTreeSet;

use super::{Questions, Status, Verdict, iam_command};
use crate::adapters::aws;
use crate::domain::access::{self, Access, Request, Role, Statement};
use crate::domain::fetched::Fault;
use crate::domain::format::count;
use crate::domain::s3::S3Address;
use crate::engine::ports::Store;
use crate::engine::{ScopeSet, each};
use crate::setup::{Settings, Setup, member_role};

/// IAM throttles at a few calls a second.
const CALLS_AT_ONCE: usize = 3;

/// The actions of one statement that are refused.
type Answer = Result<BTreeSet<String>, Fault>;

#[derive(Default)]
struct Tally {
    allowed: usize,
    /// In words, for each role that lacks any.
    lacking: Vec<String>,
    lacks_only_optional: bool,
    unchecked: Vec<String>,
    /// Whether no simulation worked at all, as opposed to that of one statement.
    is_shut_out: bool,
}

pub async fn check(setup: &Setup, scope_set: &ScopeSet, store: Option<&dyn Store>, questions: &Questions) -> Verdict {
    if setup.caller.is_nobody() {
        return Verdict::ok("this policy needs none in AWS");
    }
    let state = store.map(|store| store.address("")).or(setup.settings.state.clone());
    let settings = Settings { state, ..setup.settings.clone() };
    let mut tally = Tally { lacks_only_optional: true, ..Tally::default() };
    let home = &setup.caller.account;
    let caller = &setup.caller.arn;
    if questions.role_arn.is_none() && (caller.ends_with(":root") || caller.contains(":federated-user/")) {
        return Verdict::warning(
            format!("IAM can simulate only users and roles, and you are {caller}"),
            "give --role-arn the role that will run gpusweep",
        );
    }
    for account in [home].into_iter().chain(scope_set.accounts().into_iter().filter(|account| *account != home)) {
        let role = if account == home { Role::Sweeper } else { Role::Member };
        let request = match settings.request(&setup.policy, questions.access, role) {
            Ok(request) => request,
            Err(failure) => return Verdict::failed(failure.to_string(), "correct that setting"),
        };
        let statements = needed(request, setup, scope_set, account);
        match simulate(setup, account, &statements, questions).await {
            Ok((principal, answers)) => tally.add(&principal, &statements, &answers),
            Err(fault) if fault.code == "NoSuchEntity" => {
                return Verdict::failed(fault.message, "give --role-arn the ARN of a role in this account");
            }
            Err(fault) => {
                tally.is_shut_out = true;
                tally.unchecked.push(format!("the permissions in account {account} could not be checked ({fault})"));
            }
        }
    }
    tally.verdict(questions.access, &iam_command(&settings, settings.state.as_deref(), questions.access))
}

/// Those of `account`. KMS keys have policies of their own, which only the dry run tries.
fn needed(request: Request<'_>, setup: &Setup, scope_set: &ScopeSet, account: &str) -> Vec<Statement> {
    let mut policy = setup.policy.clone();
    let is_own = |folder: &S3Address| scope_set.may_own(account, &folder.bucket);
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

/// The principal, and an answer for each statement.
pub async fn simulate(
    setup: &Setup,
    account: &str,
    statements: &[Statement],
    questions: &Questions,
) -> Result<(String, Vec<Answer>), Fault> {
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
    let ask = |statement| setup.aws.refused(account, &principal, statement);
    // The first shows whether simulating is allowed at all.
    let mut answers = Vec::new();
    if let Some((first, rest)) = statements.split_first() {
        answers.push(Ok(ask(first).await?));
        answers.extend(each(rest, CALLS_AT_ONCE, ask).await);
    }
    Ok((principal, answers))
}

impl Tally {
    fn add(&mut self, principal: &str, statements: &[Statement], answers: &[Answer]) {
        let (mut allowed, mut refusals, mut unanswered) = (BTreeSet::new(), Vec::new(), Vec::new());
        for (statement, answer) in statements.iter().zip(answers) {
            match answer {
                Ok(refused) => {
                    allowed.extend(statement.actions.iter().copied().filter(|action| !refused.contains(*action)));
                    refusals.extend(refused.iter().map(|action| (action.as_str(), statement.sid)));
                    self.lacks_only_optional &= refused.is_empty() || statement.is_optional;
                }
                Err(fault) => unanswered.push((statement.sid, fault)),
            }
        }
        self.allowed += allowed.len();
        // Where the role has an action for other resources, only the statement's name says what is missing.
        let name = |(action, sid): (&str, &str)| match allowed.contains(action) {
            true => format!("{action} (in {sid})"),
            false => action.to_owned(),
        };
        let lacking: BTreeSet<String> = refusals.into_iter().map(name).collect();
        if !lacking.is_empty() {
            self.lacking.push(format!("{principal} lacks {}", Vec::from_iter(lacking).join(", ")));
        }
        if let Some((_, fault)) = unanswered.first() {
            let sids: Vec<&str> = unanswered.iter().map(|(sid, _)| *sid).collect();
            self.unchecked.push(format!("{} could not be checked for {principal} ({fault})", sids.join(", ")));
        }
    }

    fn verdict(self, access: Access, iam: &str) -> Verdict {
        if !self.lacking.is_empty() {
            let status = if self.lacks_only_optional { Status::Warning } else { Status::Failed };
            let fix = format!("attach what {iam} prints; in a member account, add --role member");
            return Verdict(status, [self.lacking, self.unchecked].concat().join("; "), Some(fix));
        }
        if !self.unchecked.is_empty() {
            let fix = match self.is_shut_out {
                true => "allow iam:GetRole and iam:SimulatePrincipalPolicy to whoever runs doctor. Without them, the reading check still finds any read that is refused".to_owned(),
                false => format!("run doctor again, or compare the role with {iam}"),
            };
            return Verdict::warning(self.unchecked.join("; "), fix);
        }
        Verdict::ok(format!("IAM allows the {} that `{access}` needs", count(self.allowed, "action")))
    }
}
