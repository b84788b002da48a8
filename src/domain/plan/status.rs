//! The `gpusweep:status` tag: what it says, and when it is written or removed.

use super::{Item, Step};
use crate::domain::entries::Entries;
use crate::domain::finding::{HoldCode, Outcome, Verdict};
use crate::domain::hours::ALWAYS;
use crate::domain::kind::Kind;
use crate::domain::kinds::definition;
use crate::domain::kinds::judge::{Facts, Judged, Subject};
use crate::domain::notice::unprotected_production;
use crate::domain::policy::{Action, Condition, Rule, WarnBy};
use crate::domain::tags::{HOURS, KEEP, LONGEST_VALUE, STATUS, STOPPED, Tags, legal_value, to_type};
use crate::domain::target::Target;
use crate::domain::time::Time;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TagChange {
    pub target: Target,
    /// `None` removes the status.
    pub set: Option<Tags>,
}

/// A warning or a notice can have more to say about its own resource than its rule does.
pub fn warning_text(judged: &Judged<'_>, due_at: Option<Time>) -> String {
    let remark = unprotected_production(&judged.finding).map_or("", |_| " - production is no longer protected");
    let doubt = if judged.finding.is_likely_idle() { "likely " } else { "" };
    legal_value(&format!("{doubt}{}", text(judged.rule, due_at, judged.finding.will_or_may(), remark)))
}

/// The same from sweep to sweep, so that the tag is written once.
fn text(rule: &Rule, due_at: Option<Time>, will: &str, remark: &str) -> String {
    let found = match rule.when {
        Condition::Overdue => "past its shutdown timer".to_owned(),
        Condition::OffHours if due_at.is_some() => {
            format!("{will} be {} when idle for {} outside working hours", rule.action.participle(), rule.window)
        }
        Condition::OffHours => format!("idle for {} outside working hours", rule.window),
        when => format!("{when} for {}", rule.window),
    };
    let platform = definition(rule.resource).platform;
    let next = due_at.map_or_else(String::new, |due| {
        if rule.needs_consent() {
            let opt_out = to_type(HOURS, ALWAYS);
            let then = if rule.wakes { " and started before them" } else { "" };
            return format!("{then} from {due}{remark} - to opt out add a tag with {opt_out}");
        }
        format!(
            " - will be {} after {due}{remark} - to keep it add a {} with {}",
            rule.action.participle(),
            platform.tag_noun(),
            to_type(&platform.respell(KEEP), "true")
        )
    });
    legal_value(&format!("{found}{next}{}", signature(rule)))
}

/// Comes before the rule's name, at the end of every status. Tags already written hold it, so it cannot be reworded.
const SIGNED: &str = " - rule";

fn signature(rule: &Rule) -> String {
    format!("{SIGNED} {}", rule.name)
}

/// Only the signature is read, so the words before it are free to change. A full tag has only the start of it.
fn is_signed_by(status: &str, rule: &Rule) -> bool {
    // The cut can also take a character's four bytes, or three and the space before them.
    let may_be_cut = status.len() + 4 >= LONGEST_VALUE;
    let whole = legal_value(&signature(rule));
    let mut shown = status.match_indices(SIGNED).map(|(at, _)| status[at..].trim_start());
    shown.any(|shown| shown == whole || (may_be_cut && whole.starts_with(shown)))
}

pub fn stopped_text(action: Action, at: Time) -> String {
    legal_value(&match action {
        Action::ScaleDown | Action::Suspend => {
            format!("{} by gpusweep at {at} - run gpusweep undo to get it back", action.participle())
        }
        _ => format!("{STOPPED}{at} - start it to get it back"),
    })
}

/// On a checkpoint the tag goes on every object, and can set off a lifecycle rule, so it is no courtesy there.
pub fn shows_warnings(kind: Kind, warn_by: WarnBy) -> bool {
    definition(kind).id.is_taken_by_commands() && (!definition(kind).is_tagged_in_parts || warn_by == WarnBy::Tag)
}

/// Whether the status and `more` fit. No tag of the owner's is ever removed to make room.
pub fn has_room(subject: &Subject<'_>, more: &Tags) -> bool {
    // A checkpoint's tags include its bucket's, so room is checked object by object, as they are written.
    definition(subject.target.kind).is_tagged_in_parts
        || subject.tags.is_ok_and(|tags| {
            let new = more.iter().map(|(key, _)| key).chain([STATUS]).filter(|key| tags.exact(key).is_none());
            tags.users().0.len() + new.count() <= definition(subject.target.kind).most_tags
        })
}

/// The tag writes that bring each resource in line with its findings. A `tag` step with nothing to write is done.
pub fn changes(facts: Facts<'_>, entries: &Entries, items: &mut [Item<'_>]) -> Vec<TagChange> {
    let resources = items.chunk_by_mut(|a, b| a.judged.subject.target == b.judged.subject.target);
    resources.filter_map(|items| change(facts, entries, items)).collect()
}

fn change(facts: Facts<'_>, entries: &Entries, items: &mut [Item<'_>]) -> Option<TagChange> {
    let subject = items.first()?.judged.subject.clone();
    let tags = subject.tags.ok()?;
    let live = || items.iter().filter(|item| !item.judged.rule.only_looks());
    if facts.ledger.open_operation(&subject.target).is_some()
        || (live().next().is_none() && !items.iter().any(|item| item.withdraws))
    {
        return None;
    }
    let taggers: Vec<&Rule> = live().filter(|item| item.step == Some(Step::Tag)).map(|item| item.judged.rule).collect();
    let warnings = entries
        .get(&subject.target)
        .into_iter()
        .flat_map(|entry| entry.notices(facts.now))
        // The warning of a rule that was not run is still in the ledger, though a keep tag has made it void.
        .filter(|_| shows_warnings(subject.target.kind, facts.policy.warn_by) && !facts.spares(&subject));
    let warned = warnings
        .max_by_key(|warning| (warning.due_at.is_some(), warning.delivered_at))
        .map(|warning| warning.status.clone());
    let warned = warned.or_else(|| taggers.first().map(|rule| text(rule, None, "will", "")));
    let Some(status) = warned.or_else(|| lasting_notice(facts, entries, &subject, items)) else {
        let is_outdated = is_outdated(facts, &subject, tags.exact(STATUS)?, items);
        return is_outdated.then_some(TagChange { target: subject.target, set: None });
    };

    // Reversed, so that the earlier rule's value wins.
    let wanted: Tags =
        taggers.iter().rev().flat_map(|rule| rule.set_tags.iter()).chain([(STATUS, status.as_str())]).collect();
    let missing: Tags = wanted.iter().filter(|(key, value)| tags.exact(key) != Some(value)).collect();
    if missing.0.is_empty() {
        for item in items.iter_mut().filter(|item| item.step == Some(Step::Tag) && !item.judged.rule.dry_run) {
            item.step = None;
            item.judged.finding.conclude(Outcome::Done, "it is already tagged");
        }
        return None;
    }
    (!taggers.is_empty() || has_room(&subject, &missing))
        .then_some(TagChange { target: subject.target, set: Some(missing) })
}

/// Where the tag is an owner's only channel, a standing notice is put back on it after each wake.
fn lasting_notice(facts: Facts<'_>, entries: &Entries, subject: &Subject<'_>, items: &[Item<'_>]) -> Option<String> {
    let is_spared = facts.spares(subject);
    let is_shown = facts.policy.warn_by == WarnBy::Tag && subject.in_service && !is_spared;
    let is_in_force = |settings: &String| {
        items.iter().map(|item| &item.judged).any(|Judged { rule, hours, .. }| {
            hours.as_ref().is_some_and(|hours| !hours.is_always()) && rule.fingerprint() == *settings
        })
    };
    let mut notices = entries.get(&subject.target).filter(|_| is_shown)?.standing_notices();
    notices.find(|notice| is_in_force(&notice.settings)).map(|notice| notice.status.clone())
}

fn is_outdated(facts: Facts<'_>, subject: &Subject<'_>, status: &str, items: &[Item<'_>]) -> bool {
    // A step that is coming writes its own status.
    if items.iter().any(|item| item.step.is_some() && !item.judged.rule.dry_run) {
        return false;
    }
    if items.iter().any(|item| item.withdraws) {
        return true;
    }
    let is_unswept_rules = facts.policy.rules.iter().any(|rule| !facts.only.admits(rule) && is_signed_by(status, rule));
    let is_unsettled = |item: &Item<'_>| {
        item.judged.finding.verdict == Verdict::Unknown || item.judged.finding.holds.contains(&HoldCode::Protected)
    };
    subject.in_service && !is_unswept_rules && !items.iter().any(is_unsettled)
}
