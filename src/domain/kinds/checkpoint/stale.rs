//! The `stale` condition and the guards for checkpoints.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::bucket;
use super::data::{Checkpoint, KEEP_OBJECT, Run, StatedStep, Tree, is_marker};
use super::lineage::{Lineage, Remedy, Standing};
use super::prune::Prune;
use super::retention::{self, Pointed};
use super::summary::{Contents, Stored};
use crate::domain::energy::Draw;
use crate::domain::entries::LedgerView;
use crate::domain::fetched::Fetched;
use crate::domain::finding::{Advice, AdviceCode, Loss};
use crate::domain::format::bytes;
use crate::domain::kind::Kind;
use crate::domain::kinds::OperationSpec;
use crate::domain::kinds::estate::Estate;
use crate::domain::kinds::judge::{Assessment, Bill, Facts, Judged, Subject};
use crate::domain::policy::{Condition, Policy, Rule, RuleFilter};
use crate::domain::s3::S3Address;
use crate::domain::target::Target;
use crate::domain::time::Time;

/// What one rule makes of a run as a whole.
struct RunView {
    lineage: Lineage,
    pointed: Result<Pointed, String>,
}

/// Lightning, for one, keeps its scores inside each checkpoint's pickle.
const BEST_UNTOLD: &str = "which of its run's checkpoints is the best cannot be told from here";

pub fn judge_all(facts: Facts<'_>) -> Vec<Judged<'_>> {
    // Sized at the start: growing would double the largest allocation of a sweep.
    let checkpoints: usize = facts.estate.runs().map(|(_, run)| run.checkpoints.len()).sum();
    let mut judged = Vec::with_capacity(checkpoints + facts.estate.trees().len());
    facts.estate.runs().for_each(|(tree, run)| judged.extend(judge_run(facts, tree, run)));
    judged.extend(facts.estate.trees().iter().flat_map(|tree| bucket::uploads(facts, tree)));
    judged
}

pub fn covers(rule: &Rule, address: &S3Address) -> bool {
    rule.under.iter().any(|prefix| prefix.holds(address))
}

fn judge_run<'a>(facts: Facts<'a>, tree: &'a Tree, run: &'a Run) -> Vec<Judged<'a>> {
    let view = |rule: &'a Rule| {
        let lineage = Lineage::of(run, rule);
        (rule.name.as_str(), RunView { pointed: Pointed::of(run, &lineage), lineage })
    };
    let views: BTreeMap<_, _> = facts.rules().filter(|rule| rule.resource == Kind::Checkpoint).map(view).collect();
    let mut judged = Vec::new();
    for (position, checkpoint) in run.checkpoints.iter().enumerate() {
        let address = tree.address(run, checkpoint);
        let subject = Subject {
            target: Target::new(Kind::Checkpoint, address.to_string()),
            name: Some(checkpoint.name.clone()),
            resource_type: checkpoint.layout.map(|layout| layout.to_string()),
            tags: if checkpoint.tags.is_fetched() { checkpoint.tags.get() } else { tree.bucket.tags.get() },
            since: Some(checkpoint.tally.newest),
            in_service: true,
            readings: None,
            bill: Bill {
                price: checkpoint.tally.price(facts.tariff()),
                draw: Some(Draw::of_objects(&checkpoint.tally.bytes)),
                ..Bill::default()
            },
        };
        // A rule for a prefix inside the checkpoint takes part, so that an exception there still protects the whole.
        let fits =
            |rule: &Rule| covers(rule, &address) || rule.under.iter().any(|prefix| address.as_folder().holds(prefix));
        judged.extend(facts.apply_rules(&subject, fits, |rule| {
            match views.get(rule.name.as_str()).filter(|_| covers(rule, &address)) {
                Some(view) => assess(facts, tree, run, position, view, rule).with_evidence(evidence(facts, checkpoint)),
                None => Assessment::clear("the rule covers only a part of it"),
            }
        }));
    }
    let address = tree.root.with_key(format!("{}{}", run.folder, run.pattern)).to_string();
    judged.iter_mut().for_each(|judged| judged.finding.run = Some(address.clone()));
    judged
}

fn assess(facts: Facts<'_>, tree: &Tree, run: &Run, position: usize, view: &RunView, rule: &Rule) -> Assessment {
    // Each is named, so that a new condition does not compile until it is placed here.
    match rule.when {
        Condition::Stale => {}
        Condition::Idle
        | Condition::OffHours
        | Condition::Oversized
        | Condition::Overdue
        | Condition::Orphaned
        | Condition::Billing => return Assessment::not_its_condition(rule.when),
    }
    if let Err(why) = tree.listing.get() {
        return Assessment::unknown(format!("the listing of {} was cut short: {why}", tree.root));
    }
    let checkpoint = &run.checkpoints[position];
    let address = tree.address(run, checkpoint);
    let is_being_deleted = facts.ledger.open_operation(&Target::new(Kind::Checkpoint, address.to_string())).is_some();
    let standing = match &view.lineage.standings[position] {
        _ if is_being_deleted && view.lineage.has_successor(run, checkpoint, rule) => &Standing::Superseded,
        standing => standing,
    };
    match (standing, retention::plain_reason(tree, run, checkpoint, rule, facts.now)) {
        (Standing::Incomplete, _) => {
            return Assessment::clear("it is not complete by any known layout, so it is neither deleted nor counted");
        }
        (Standing::FinalModel, _) => return Assessment::clear("it holds what only a finished training writes"),
        (Standing::Last, _) => return Assessment::clear(format!("it is among its run's last {}", rule.keep_last)),
        (_, Some(reason)) => return Assessment::clear(reason),
        (Standing::Unproven(why, remedy), None) => return unproven(why, *remedy),
        (Standing::Superseded, None) => {}
    }
    if run.checkpoints.iter().any(|checkpoint| checkpoint.stated_step == StatedStep::Unread) {
        return Assessment::unknown("the steps that its run's checkpoints state were not read");
    }
    let pointed = match &view.pointed {
        Ok(pointed) => pointed,
        Err(why) => return Assessment::unknown(why),
    };
    if checkpoint.stated_step == StatedStep::Unreadable {
        return unproven("the step in its trainer_state.json could not be read", Remedy::LookAtIt);
    }
    if let Some(last) = view.lineage.last(run).find(|last| last.stated_step == StatedStep::Unreadable) {
        return Assessment::unknown(format!("the step in the trainer_state.json of {} could not be read", last.name));
    }
    if let Some(reason) = pointed.reason(checkpoint) {
        return Assessment::clear(reason);
    }
    match retention::needed_by(&address, &facts.estate.references) {
        Ok(Some(reason)) => return Assessment::clear(reason),
        Err(why) => return Assessment::unknown(why),
        Ok(None) => {}
    }
    let (size, age) = (bytes(checkpoint.tally.total_bytes() as f64), (facts.now - checkpoint.tally.newest).roughly());
    let mut assessment = Assessment::flagged(format!(
        "its {size} were last written {age} ago, a later checkpoint continues its training, and nothing names it"
    ));
    if !pointed.tells_the_best {
        assessment.reason = format!("{}; {BEST_UNTOLD}", assessment.reason);
        assessment.loses.push(Loss::Other(format!("perhaps the best model, as {BEST_UNTOLD}")));
    }
    assessment.monthly_saving_usd = checkpoint.tally.price(facts.tariff()).map(|price| price.monthly_usd);
    bucket::add_versioning(&tree.bucket, &address, rule, &mut assessment);
    assessment.spec = prune(tree, checkpoint).map(OperationSpec::Prune);
    assessment
}

fn unproven(why: &str, remedy: Remedy) -> Assessment {
    let (settle, advice) = match remedy {
        Remedy::StateThePattern => (
            "a name_pattern in the rule would settle it",
            "If these are one training's checkpoints, give the rule a name_pattern: their name, with {step} in \
             place of the counter (docs/storage.md).",
        ),
        Remedy::LookAtIt => {
            ("only its owner can settle it", "Ask its owner, and delete it by hand if it is not needed.")
        }
    };
    let advice = format!("{advice} A {KEEP_OBJECT} in its folder says that it is to stay.");
    Assessment {
        advice: vec![Advice::new(AdviceCode::UnprovenCheckpoint, advice)],
        ..Assessment::unknown(format!("it is not proven to be superseded: {why}; {settle}"))
    }
}

/// `None` in a sweep, which keeps no objects. The reread before acting does.
fn prune(tree: &Tree, checkpoint: &Checkpoint) -> Option<Prune> {
    if checkpoint.members.len() as u64 != checkpoint.tally.objects {
        return None;
    }
    let (markers, rest) = checkpoint.members.iter().cloned().partition(|member| is_marker(&member.key));
    let versioned = tree.bucket.keeps_versions == Fetched::Known(true);
    Some(Prune { bucket: tree.root.bucket.clone(), markers, rest, versioned })
}

fn evidence(facts: Facts<'_>, checkpoint: &Checkpoint) -> Value {
    let tally = &checkpoint.tally;
    let classes = tally.bytes.iter().map(|(class, bytes)| {
        let monthly_usd = facts.tariff().objects(class, *bytes).map(|price| price.monthly_usd);
        (class.clone(), Stored { bytes: *bytes, monthly_usd })
    });
    json!(Contents {
        step: checkpoint.step.last().copied(),
        objects: tally.objects,
        bytes: tally.total_bytes(),
        newest_object_at: tally.newest,
        storage_classes: classes.collect()
    })
}

/// Judges the runs of checkpoints one at a time, and keeps in `estate` only those that `keep` accepts.
pub fn retain_runs(
    estate: &mut Estate,
    (policy, only, ledger, now): (&Policy, &RuleFilter, LedgerView<'_>, Time),
    mut keep: impl FnMut(Facts<'_>, Vec<Judged<'_>>) -> bool,
) {
    let Fetched::Known(mut trees) = std::mem::take(&mut estate.trees) else { return };
    for tree in &mut trees {
        let (facts, mut runs) = (Facts { estate, policy, only, ledger, now }, std::mem::take(&mut tree.runs));
        runs.retain(|run| keep(facts, judge_run(facts, tree, run)));
        tree.runs = runs;
    }
    estate.trees = Fetched::Known(trees);
}
