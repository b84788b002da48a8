//! Which warnings still stand.

use std::collections::BTreeSet;

use strum::VariantArray;

use super::{Item, Step, consent, status};
use crate::domain::entries::{About, Entries, Warning};
use crate::domain::finding::{Outcome, Verdict};
use crate::domain::kind::Kind;
use crate::domain::kinds::definition;
use crate::domain::kinds::judge::{Facts, Judged};
use crate::domain::policy::Condition;
use crate::domain::tags::{Tags, TimeTag};
use crate::domain::target::Target;
use crate::domain::time::{Span, Time};

/// An owner has forgotten a warning by then, so it is sent afresh.
pub const STALE_AFTER_DUE: Span = Span::days(3);

/// What the ledger keeps of a warning or a notice, once it has been delivered.
pub fn warning_of(judged: &Judged<'_>, delivered_at: Time) -> Warning {
    let (due_at, finding) = (judged.due_at(delivered_at), &judged.finding);
    Warning {
        settings: judged.rule.fingerprint(),
        policy: None,
        policy_settings: None,
        since: judged.subject.since,
        change: finding.change.clone(),
        verdict_version: definition(judged.rule.resource).verdict_version,
        delivered_at,
        due_at,
        status: status::warning_text(judged, due_at),
        about: finding.run.is_none().then(|| {
            Box::new(About {
                name: finding.name.clone(),
                team: finding.team.clone(),
                owner: finding.owner.clone(),
                action: finding.action,
                monthly_saving_usd: finding.monthly_saving_usd,
                told: finding.told.as_deref().cloned(),
                is_put_off: false,
            })
        }),
    }
}

pub fn standing<'a>(facts: Facts<'a>, judged: &Judged<'_>) -> Option<&'a Warning> {
    let Judged { finding, rule, subject, owned_by, .. } = judged;
    let warning = facts.ledger.warning(&subject.target, &rule.name)?;
    // The owner may have objected, and the objection have run out, between two sweeps.
    let timer = subject.tags.ok().and_then(Tags::stop_at).filter(|_| rule.when == Condition::Overdue);
    let mut put_off = subject.tags.into_iter().flat_map(Tags::snoozes).chain(timer);

    let is_void = finding.verdict == Verdict::Clear
        || judged.worked_since(warning)
        || warning.settings != rule.fingerprint()
        || (warning.due_at.is_some() && warning.verdict_version != definition(rule.resource).verdict_version)
        || subject.since.is_some_and(|since| warning.since != Some(since))
        || (finding.verdict == Verdict::Flagged && warning.due_at.is_some() && warning.change != finding.change)
        || (owned_by.is_some() && rule.action.reclaims())
        || finding.holds.iter().any(|code| code.voids_warning())
        || put_off.any(|time| matches!(time, TimeTag::At(until) if until > warning.delivered_at))
        || warning.due_at.is_some_and(|due| facts.now - due > STALE_AFTER_DUE);
    (!is_void).then_some(warning)
}

/// What fell due by the end of a long pause is warned of afresh.
pub fn drop_those_due_by(entries: &mut Entries, resumed_at: Time) {
    for (_, _, entry) in entries.all_mut() {
        entry.warnings.retain(|_, warning| warning.due_at.is_none_or(|due| due > resumed_at));
    }
}

/// There is one status tag, and a warning given by it must stay on show for its whole grace. Others wait their turn.
pub fn one_on_show(entries: &Entries, items: &mut [Item<'_>], now: Time) {
    let mut claimed = BTreeSet::new();
    for step in [Step::Warn, Step::Notify] {
        for item in items.iter_mut().filter(|item| item.step == Some(step) && !item.judged.rule.dry_run) {
            let target = &item.judged.subject.target;
            // A standing notice's grace can last a weekend, and an owner's own timer must not wait for it.
            let until = if item.judged.rule.when == Condition::Overdue { now + Span::LONGEST } else { now };
            let mut standing = entries.get(target).into_iter().flat_map(|entry| entry.notices(until));
            if standing.any(|warning| warning.due_at > Some(now))
                || (step == Step::Warn && !claimed.insert(target.clone()))
                || (step == Step::Notify && claimed.contains(target))
            {
                item.step = None;
                item.judged.finding.conclude(Outcome::None, "another rule's warning is on its status tag");
            }
        }
    }
}

/// Drops the warnings that are void, or whose resource is gone. Those of a rule that was not run are left alone.
pub fn tidy(facts: Facts<'_>, items: &[Item<'_>]) -> Entries {
    let key = |item: &Item<'_>| (item.judged.subject.target.clone(), item.judged.rule.name.clone());
    let standing: BTreeSet<_> = items.iter().filter(|item| !item.withdraws).map(key).collect();
    let mut all = facts.ledger.entries.clone();
    for (kind, id, entry) in all.all_mut() {
        let target = Target::new(kind, id);
        if facts.estate.speaks_for(&target) {
            entry.warnings.retain(|name, _| {
                let rule = facts.policy.rules.iter().find(|rule| rule.name == *name && rule.resource == kind);
                let is_swept = rule.is_some_and(|rule| facts.only.admits(rule));
                !is_swept || standing.contains(&(target.clone(), name.clone()))
            });
        }
    }
    for note_unused in Kind::VARIANTS.iter().filter_map(|kind| definition(*kind).note_unused) {
        note_unused(facts, &mut all);
    }
    consent::update(facts, items, &mut all);
    all.forget_old(facts.now);
    all
}
