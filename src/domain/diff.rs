//! What an edit of a policy would change, on one estate.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::finding::{Finding, Verdict};
use super::format::round;
use super::kind::Kind;
use super::kinds::estate::Estate;
use super::kinds::judge::{Facts, Judged, judge};
use super::ledger::Ledger;
use super::policy::{Action, Condition, Policy, Regions, RuleFilter};
use super::report::SCHEMA;
use super::scope::{Problem, Scope};
use super::target::Target;
use super::time::Time;

#[derive(Debug, Serialize)]
pub struct Diff {
    pub schema: u32,
    pub generated_at: Time,
    pub complete: bool,
    pub errors: Vec<Problem>,
    pub notes: Vec<String>,
    pub totals: BTreeMap<Effect, Total>,
    /// By effect, and within it the most dollars first.
    pub changes: Vec<Change>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, strum::Display, strum::VariantArray)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Effect {
    NewlyActedOn,
    NoLongerProtected,
    NoLongerActedOn,
    WarnedAgain,
}

#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Total {
    pub resources: usize,
    pub monthly_usd: f64,
}

#[derive(Debug, Serialize)]
pub struct Change {
    pub change: Effect,
    pub id: String,
    pub name: Option<String>,
    pub resource: Kind,
    pub account: String,
    pub region: String,
    pub team: Option<String>,
    pub rule: String,
    pub action: Action,
    /// What the action saves. For a lost protection, what the resource costs.
    pub monthly_usd: Option<f64>,
    pub why: String,
    /// How many checkpoints of a run it stands for, and otherwise 1.
    pub count: usize,
}

/// A policy, and the accounts and regions that it sweeps. `None` is all that were observed.
#[derive(Clone, Copy)]
pub struct Side<'a> {
    pub policy: &'a Policy,
    pub scopes: Option<&'a [Scope]>,
}

/// What one policy makes of one resource.
type Verdicts<'a> = Vec<Judged<'a>>;

impl Diff {
    /// `ledgers` are those of each estate's scope. Without them, any warning may have been given.
    pub fn of(estates: &[Estate], ledgers: Option<&[Ledger]>, [old, new]: [Side<'_>; 2], at: Time) -> Self {
        let (mut changes, mut errors, none) = (Vec::new(), Vec::new(), Ledger::default());
        for (place, estate) in estates.iter().enumerate() {
            let ledger = ledgers.and_then(|all| all.get(place));
            let facts = |policy| Facts {
                estate,
                policy,
                only: RuleFilter::ALL,
                ledger: ledger.unwrap_or(&none).view(),
                now: estate.observed_at,
            };
            let mut both: BTreeMap<Target, [Verdicts<'_>; 2]> = BTreeMap::new();
            let mut kinds = BTreeSet::new();
            for (which, side) in [old, new].into_iter().enumerate().filter(|(_, side)| side.sweeps(&estate.scope)) {
                for judged in judge(facts(side.policy)) {
                    both.entry(judged.subject.target.clone()).or_default()[which].push(judged);
                }
                kinds.extend(side.policy.rules.iter().map(|rule| rule.resource));
            }
            errors.extend(kinds.into_iter().filter(|kind| !estate.has_tried(*kind)).map(|kind| estate.lacks(kind)));
            for verdicts in both.values() {
                compare(verdicts, [facts(old.policy), facts(new.policy)], ledger.is_some(), &mut changes);
            }
            errors.extend(estate.problems.iter().cloned());
        }
        errors.dedup();
        let changes = by_run(changes);
        let (mut totals, mut counted) = (BTreeMap::<_, Total>::new(), BTreeSet::new());
        // A machine under a nightly rule and an idle one counts once, at the larger saving, which comes first.
        for it in &changes {
            if counted.insert((it.change, &it.account, &it.region, it.resource, &it.id)) {
                let total = totals.entry(it.change).or_default();
                total.resources += it.count;
                total.monthly_usd = round(total.monthly_usd + it.monthly_usd.unwrap_or(0.0), 2);
            }
        }
        Self {
            schema: SCHEMA,
            generated_at: at,
            complete: errors.is_empty(),
            errors,
            notes: Vec::new(),
            totals,
            changes,
        }
    }
}

impl Side<'_> {
    fn sweeps(&self, scope: &Scope) -> bool {
        match (self.scopes, &self.policy.regions) {
            (Some(scopes), _) => scopes.contains(scope),
            (None, Regions::Listed(names)) => names.contains(&scope.region),
            (None, _) => true,
        }
    }
}

fn compare(
    [old, new]: &[Verdicts<'_>; 2],
    [before, after]: [Facts<'_>; 2],
    has_ledger: bool,
    changes: &mut Vec<Change>,
) {
    let (acted, acts) = (acting(old), acting(new));
    let mut add = |effect, judged: &Judged<'_>, why: String| changes.push(Change::new(effect, &judged.finding, why));
    for judged in acts.values() {
        match acted.get(&(judged.rule.when, judged.rule.action.to_string())) {
            None => add(
                Effect::NewlyActedOn,
                judged,
                format!("{}; until now, {}", why_acted_on(judged), why_not(old, judged)),
            ),
            Some(earlier) if is_warned_again(earlier, judged, before, has_ledger) => {
                add(Effect::WarnedAgain, judged, "its rule has changed, so its grace starts afresh".to_owned());
            }
            Some(_) => {}
        }
    }
    for (_, judged) in acted.iter().filter(|(key, _)| !acts.contains_key(*key)) {
        add(Effect::NoLongerActedOn, judged, why_not(new, judged));
    }
    // It matters even of what is busy today, which the new policy will take once it is idle.
    let exposed = new.iter().find(|judged| may_act(judged)).or(new.first());
    if let Some(judged) = exposed.filter(|judged| !after.policy.protect.covers(after.identity(&judged.subject))) {
        let (identity, protect) = (before.identity(&judged.subject), &before.policy.protect);
        let by_tag = identity.tags.and_then(|tags| protect.tags.any(tags)).map(|(key, value)| format!("{key}={value}"));
        if let Some(what) = by_tag.or_else(|| protect.lists.any(identity).map(|(_, entry)| entry.clone())) {
            add(Effect::NoLongerProtected, judged, format!("the old policy protects {what}, and the new one does not"));
        }
    }
}

fn may_act(judged: &Judged<'_>) -> bool {
    judged.rule.action.reclaims() && !judged.rule.dry_run && judged.owned_by.is_none() && judged.only_reported.is_none()
}

/// An `off-hours` rule flags nothing by day, and still takes what it would stop tonight.
fn acting<'b, 'a>(verdicts: &'b Verdicts<'a>) -> BTreeMap<(Condition, String), &'b Judged<'a>> {
    let is_due = |judged: &&Judged<'_>| match judged.finding.verdict {
        Verdict::Flagged => judged.finding.holds.is_empty(),
        _ => judged.rule.needs_consent() && judged.may_get_notice,
    };
    let all = verdicts.iter().filter(|judged| may_act(judged)).filter(is_due);
    all.map(|judged| ((judged.rule.when, judged.rule.action.to_string()), judged)).collect()
}

fn is_warned_again(old: &Judged<'_>, new: &Judged<'_>, facts: Facts<'_>, has_ledger: bool) -> bool {
    let (is_standing, target) = (old.rule.needs_consent(), &old.subject.target);
    let is_void = old.rule.fingerprint() != new.rule.fingerprint() || (!is_standing && old.rule.name != new.rule.name);
    let was_warned =
        facts.ledger.warning(target, &old.rule.name).is_some() || facts.ledger.consent(target, old.rule).is_some();
    is_void && (was_warned || !has_ledger) && (is_standing || new.rule.grace.as_seconds() > 0)
}

fn why_acted_on(judged: &Judged<'_>) -> String {
    match judged.finding.verdict {
        Verdict::Flagged => judged.finding.reason.clone(),
        _ => "it would be taken on each idle night".to_owned(),
    }
}

/// Why these verdicts do not do to a resource what `other` does.
fn why_not(verdicts: &Verdicts<'_>, other: &Judged<'_>) -> String {
    let Some(Judged { finding, rule, .. }) = verdicts.iter().find(|judged| judged.rule.when == other.rule.when) else {
        return "no rule selects it for that".to_owned();
    };
    let hold = finding.guards.iter().find(|guard| finding.holds.contains(&guard.code));
    match hold {
        _ if rule.dry_run => format!("the rule `{}` is a dry run", rule.name),
        _ if rule.action != other.rule.action => format!("the action of the rule `{}` is {}", rule.name, rule.action),
        Some(hold) => hold.detail.clone(),
        None => finding.reason.clone(),
    }
}

impl Change {
    fn new(change: Effect, finding: &Finding, why: String) -> Self {
        let nightly = finding.off_hours.as_ref().and_then(|terms| terms.monthly_saving_usd);
        Self {
            change,
            id: finding.counts_as().0.to_owned(),
            name: finding.name.clone().filter(|_| finding.run.is_none()),
            resource: finding.resource,
            account: finding.account.clone(),
            region: finding.region.clone(),
            team: finding.team.clone(),
            rule: finding.rule.clone(),
            action: finding.action,
            monthly_usd: if change == Effect::NoLongerProtected {
                finding.monthly_cost_usd
            } else {
                finding.monthly_saving_usd.or(nightly)
            },
            why,
            count: 1,
        }
    }
}

/// The checkpoints of one run become one change.
fn by_run(mut changes: Vec<Change>) -> Vec<Change> {
    let key =
        |it: &Change| (it.change, it.account.clone(), it.region.clone(), it.resource, it.id.clone(), it.rule.clone());
    changes.sort_by_cached_key(key);
    changes.dedup_by(|next, kept| {
        let is_same = key(next) == key(kept);
        if is_same {
            kept.count += 1;
            kept.monthly_usd = kept.monthly_usd.zip(next.monthly_usd).map(|(sum, more)| sum + more);
        }
        is_same
    });
    changes.iter_mut().for_each(|change| change.monthly_usd = change.monthly_usd.map(|usd| round(usd, 2)));
    changes.sort_by(|a, b| {
        a.change.cmp(&b.change).then(b.monthly_usd.unwrap_or(0.0).total_cmp(&a.monthly_usd.unwrap_or(0.0)))
    });
    changes
}
