//! `diff`.

use std::path::PathBuf;

use clap::Args;

use super::capture::{or_remote, read_capture};
use super::output::Output;
use super::{Finished, terminal};
use crate::domain::diff::{self, Side};
use crate::domain::format::sample;
use crate::domain::kinds::could_be_id_of;
use crate::domain::ledger::Ledger;
use crate::domain::policy::{Policy, RuleFilter};
use crate::domain::scope::{Problem, Scope};
use crate::engine::offline::{self, Capture};
use crate::engine::ports::Store;
use crate::engine::records::ledger;
use crate::report::Format;
#[cfg(feature = "aws")]
use crate::setup::Setup;
use crate::setup::{Failure, Settings};

#[derive(Args)]
pub struct Diff {
    /// The policy as it is: a file, s3://BUCKET/KEY or ssm:NAME
    #[arg(value_name = "OLD")]
    old: String,
    /// The policy as it would be
    #[arg(value_name = "NEW")]
    new: String,
    /// Judge a capture, instead of AWS
    #[arg(long, value_name = "FILE")]
    from: Option<PathBuf>,
    #[command(flatten)]
    output: Output,
}

/// Everything that either policy sweeps, read once.
struct Observed {
    policies: [Policy; 2],
    /// Those of each policy, where they are known.
    scopes: [Option<Vec<Scope>>; 2],
    capture: Capture,
    ledgers: Option<Vec<Ledger>>,
}

pub async fn diff(settings: Settings, args: &Diff) -> Finished {
    args.output.check()?;
    let [old, new] = [&args.old, &args.new].map(|policy| Settings { policy: Some(policy.clone()), ..settings.clone() });
    // Refused before anything reaches for AWS. Each is read once, since it can be a pipe.
    let (first, second) = (old.local_policy()?, new.local_policy()?);
    let observed = match &args.from {
        Some(path) => {
            let policies = [or_remote(first, &old).await?, or_remote(second, &new).await?];
            Observed { policies, scopes: [None, None], capture: read_capture(&settings, path)?, ledgers: None }
        }
        None => with_aws!({
            let aws = crate::setup::connect().await?;
            live(Setup::new(aws.clone(), old, first).await?, Setup::new(aws, new, second).await?).await?
        }),
    };
    emit(observed, &args.output)
}

/// As a table, of the estate as it is now.
#[cfg(feature = "aws")]
pub async fn print(old: Setup, new: Setup) -> Finished {
    let mut observed = live(old, new).await?;
    // Members trust the function, and seldom whoever deploys it.
    let is_closed = |problem: &mut Problem| problem.account.is_some() && problem.region.is_none();
    let closed = sample(observed.capture.problems.extract_if(.., is_closed).filter_map(|problem| problem.account));
    if !closed.is_empty() {
        terminal::complain(
            "note",
            &format!("the diff leaves out the accounts that you cannot enter yourself: {closed}"),
        );
    }
    emit(observed, &Output { format: Format::Table, out: None })
}

fn emit(Observed { policies, scopes, capture, ledgers }: Observed, output: &Output) -> Finished {
    let sides = [0, 1].map(|side| Side { policy: &policies[side], scopes: scopes[side].as_deref() });
    let mut diff = diff::Diff::of(&capture.estates, ledgers.as_deref(), sides, capture.captured_at);
    diff.errors.extend(capture.problems);
    diff.complete = diff.errors.is_empty();
    let new = &policies[1];
    let matched = capture.estates.iter().flat_map(|estate| estate.matched(new)).collect();
    let warnings = [new.warnings(), new.unmatched(&matched, RuleFilter::ALL, could_be_id_of)].concat();
    diff.notes.extend(warnings.iter().map(|warning| format!("In the new policy, {warning}.")));
    if ledgers.is_none() && diff.totals.contains_key(&diff::Effect::WarnedAgain) {
        diff.notes
            .push("No store was read, so each that the old policy acts on is taken to have been warned.".to_owned());
    }
    output.emit_sheet(&diff, &diff.errors, false)
}

#[cfg(feature = "aws")]
async fn live(old: Setup, mut new: Setup) -> Result<Observed, Failure> {
    let (before, mut scope_set) = (old.scope_set().await?, new.scope_set().await?);
    let scopes = [before.swept(), scope_set.swept()];
    for scope in scopes[0].iter().filter(|scope| !scopes[1].contains(scope)) {
        match new.aws.enter(&scope.account).await {
            Ok(()) if before.only_for_clusters.contains(scope) => scope_set.only_for_clusters.push(scope.clone()),
            Ok(()) => scope_set.scopes.push(scope.clone()),
            Err(why) => scope_set.problems.push(scope.problem(None, why)),
        }
    }
    let policies = [old.policy.clone(), new.policy.clone()];
    new.policy.rules.extend(old.policy.rules);
    let capture = offline::capture(&new.run(None, scope_set), None).await;
    let (store, note) = new.optional_store().await?;
    note.inspect(|note| terminal::complain("note", note));
    let ledgers = match store {
        Some(store) => Some(ledgers(&*store, &capture).await?),
        None => None,
    };
    Ok(Observed { policies, scopes: scopes.map(Some), capture, ledgers })
}

async fn ledgers(store: &dyn Store, capture: &Capture) -> Result<Vec<Ledger>, Failure> {
    let mut all = Vec::new();
    for estate in &capture.estates {
        all.push(ledger::read_both(store, &estate.scope).await?);
    }
    Ok(all)
}
