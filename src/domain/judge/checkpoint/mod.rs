//! The `stale` condition and the guards for checkpoints.

mod bucket;
pub mod retention;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use serde_json::{Value, json};

use self::retention::Latest;
use super::{Assessment, Bill, Facts, Judged, Subject};
use crate::domain::checkpoint::{Checkpoint, Run, Tree, is_marker};
use crate::domain::energy::Draw;
use crate::domain::fetched::Fetched;
use crate::domain::operation::Work;
use crate::domain::operation::prune::Prune;
use crate::domain::policy::{Kind, Rule};
use crate::domain::s3::S3Address;
use crate::domain::target::Target;
use crate::domain::words::bytes;

/// What one rule makes of a run as a whole.
struct RunView<'a> {
    latest: Latest<'a>,
    pointed_at: Result<Vec<(&'a str, &'a str)>, String>,
}

pub fn judge_all(facts: Facts<'_>) -> Vec<Judged<'_>> {
    // Sized at the start: growing would double the largest allocation of a sweep.
    let runs = || facts.estate.trees().iter().flat_map(|tree| tree.runs.iter().map(move |run| (tree, run)));
    let mut judged =
        Vec::with_capacity(runs().map(|(_, run)| run.checkpoints.len()).sum::<usize>() + facts.estate.trees().len());
    runs().for_each(|(tree, run)| judged.extend(judge_run(facts, tree, run)));
    judged.extend(facts.estate.trees().iter().flat_map(|tree| bucket::uploads(facts, tree)));
    judged
}

pub fn covers(rule: &Rule, address: &S3Address) -> bool {
    rule.under.iter().any(|prefix| prefix.holds(address))
}

pub fn judge_run<'a>(facts: Facts<'a>, tree: &'a Tree, run: &'a Run) -> Vec<Judged<'a>> {
    let view = |rule: &'a Rule| {
        let latest = Latest::of(run, rule.keep_last);
        (rule.name.as_str(), RunView { pointed_at: retention::pointed_at(run, &latest), latest })
    };
    let views: BTreeMap<_, _> = facts.rules().filter(|rule| rule.resource == Kind::Checkpoint).map(view).collect();
    let mut judged = Vec::new();
    for checkpoint in &run.checkpoints {
        let address = tree.address(run, checkpoint);
        let subject = Subject {
            target: Target::new(Kind::Checkpoint, address.to_string()),
            name: Some(checkpoint.name.clone()),
            resource_type: checkpoint.layout.clone(),
            tags: if checkpoint.tags.is_fetched() { checkpoint.tags.get() } else { tree.bucket.tags.get() },
            since: Some(checkpoint.tally.newest),
            in_service: true,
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
                Some(view) => {
                    assess(facts, tree, run, checkpoint, view, rule).with_evidence(evidence(facts, checkpoint))
                }
                None => Assessment::clear("the rule covers only a part of it"),
            }
        }));
    }
    let address = tree.root.with_key(format!("{}{}", run.folder, run.pattern)).to_string();
    judged.iter_mut().for_each(|judged| judged.finding.run = Some(address.clone()));
    judged
}

fn assess(
    facts: Facts<'_>,
    tree: &Tree,
    run: &Run,
    checkpoint: &Checkpoint,
    view: &RunView<'_>,
    rule: &Rule,
) -> Assessment {
    if let Err(why) = tree.listing.get() {
        return Assessment::unknown(format!("the listing of {} was cut short: {why}", tree.root));
    }
    let address = tree.address(run, checkpoint);
    let is_being_deleted = facts.ledger.open_operation(&Target::new(Kind::Checkpoint, address.to_string())).is_some();
    if let Some(reason) =
        retention::plain_reason(tree, run, checkpoint, &view.latest, rule, facts.now, is_being_deleted)
    {
        return Assessment::clear(reason);
    }
    let needed = view.pointed_at.as_ref().map_err(String::clone);
    match needed.and_then(|pointed_at| retention::needed_by(&address, checkpoint, pointed_at, &facts.estate.references))
    {
        Ok(Some(reason)) => return Assessment::clear(reason),
        Err(why) => return Assessment::unknown(why),
        Ok(None) => {}
    }
    let age = (facts.now - checkpoint.tally.newest).roughly();
    let mut assessment = Assessment::flagged(format!(
        "its {} were last written {age} ago, and nothing names it",
        bytes(checkpoint.tally.total_bytes() as f64)
    ));
    assessment.monthly_saving_usd = checkpoint.tally.price(facts.tariff()).map(|price| price.monthly_usd);
    bucket::weigh(&tree.bucket, &address, rule, &mut assessment);
    assessment.work = prune(tree, checkpoint).map(Work::Prune);
    assessment
}

/// `None` in a sweep, which keeps no objects. The reread before acting does.
fn prune(tree: &Tree, checkpoint: &Checkpoint) -> Option<Prune> {
    if checkpoint.members.len() as u64 != checkpoint.tally.objects {
        return None;
    }
    let (markers, rest) = checkpoint.members.iter().cloned().partition(|member| is_marker(&member.key));
    Some(Prune {
        bucket: tree.root.bucket.clone(),
        markers,
        rest,
        versioned: tree.bucket.keeps_versions == Fetched::Known(true),
    })
}

fn evidence(facts: Facts<'_>, checkpoint: &Checkpoint) -> Value {
    let tally = &checkpoint.tally;
    let classes = tally.bytes.iter().map(|(class, size)| {
        (class.clone(), json!({ "bytes": size, "monthly_usd": facts.tariff().objects(class, *size).map(|price| price.monthly_usd) }))
    });
    json!({
        "step": checkpoint.step.last(),
        "objects": tally.objects,
        "bytes": tally.total_bytes(),
        "newest_object_at": tally.newest,
        "storage_classes": classes.collect::<Value>(),
    })
}
