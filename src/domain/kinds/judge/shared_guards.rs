//! The guards that every kind shares: what its owner and the policy have asked for.

use super::owners_hours::doubt_about_zone;
use super::{Facts, Subject};
use crate::domain::finding::{Advice, AdviceCode, Hold, HoldCode};
use crate::domain::kinds::spelling;
use crate::domain::policy::{Action, Rule, TagMatch};
use crate::domain::tags::{KEEP, SNOOZE_UNTIL, STOP_AT, Tags, TimeTag};
use crate::domain::target::Target;
use crate::domain::time::{DAY, Time, WEEK};

const HOW_TO_WRITE_A_TIME: &str =
    "write it like 2026-03-01, 2026-03-01T18:00:00Z or 2026-03-01 18:00 Europe/Paris, or remove it";

/// Protection and snoozes. They bind every action, tags and notices included.
pub fn protections(facts: Facts<'_>, subject: &Subject<'_>, rule: &Rule) -> Vec<Hold> {
    let tags = match subject.tags {
        Ok(tags) => tags,
        Err(why) => return vec![Hold::unreadable("its tags", why)],
    };
    let mut holds = Vec::new();
    if let Some(key) = tags.keep() {
        let lever = if key.eq_ignore_ascii_case(KEEP) {
            "its owner can remove that tag".to_owned()
        } else {
            format!("its owner can remove that tag, or spell it {KEEP} so that IAM enforces it too")
        };
        holds.push(Hold::new(HoldCode::Protected, format!("it is tagged {key}"), lever));
    }
    holds.extend(facts.policy.misspelt_tags(tags).map(|(key, correction)| {
        let detail = format!("its tag `{key}` looks like one of gpusweep's, but cannot be read");
        Hold::new(HoldCode::Protected, detail, format!("remove it, or replace it with {correction}"))
    }));
    if let Some(TimeTag::Unreadable(text)) = tags.stop_at() {
        let detail = format!("its {STOP_AT} tag says `{text}`, which is not a time");
        holds.push(Hold::new(HoldCode::Protected, detail, HOW_TO_WRITE_A_TIME));
    }
    holds.extend(
        facts
            .policy
            .owners
            .unreadable_tags(tags)
            .map(|(key, why)| Hold::new(HoldCode::Protected, format!("its {key} tag cannot be read"), why)),
    );
    if rule.counts_working_time() {
        holds.extend(doubt_about_zone(facts, tags));
    }
    if let Some((key, value)) = facts.policy.protect.tags.any(tags) {
        holds.push(Hold::new(
            HoldCode::Protected,
            format!("the policy protects {key}={value}"),
            "change the tag, or protect.tags in the policy",
        ));
    }
    holds.extend(facts.policy.protect.lists.any(facts.identity(subject)).map(|(key, entry)| {
        Hold::new(
            HoldCode::Protected,
            format!("the policy protects {entry}"),
            format!("change protect.{key} in the policy"),
        )
    }));
    holds.extend(tags.snoozes().filter_map(|snooze| match snooze {
        TimeTag::At(until) if until <= facts.now => None,
        TimeTag::At(until) => Some(Hold::new(
            HoldCode::Snoozed,
            format!("it is snoozed until {}", until.friendly()),
            format!("wait, or remove {SNOOZE_UNTIL}"),
        )),
        TimeTag::Unreadable(text) => Some(Hold::new(
            HoldCode::Snoozed,
            format!("its {SNOOZE_UNTIL} tag says `{text}`, which is not a time"),
            HOW_TO_WRITE_A_TIME,
        )),
    }));
    holds
}

/// The owner of a resource that is tagged as production may be counting on a protection that the policy has replaced.
pub fn lost_protection(facts: Facts<'_>, subject: &Subject<'_>, rule: &Rule) -> Option<Advice> {
    let tags = subject
        .tags
        .ok()
        .filter(|_| rule.action.reclaims() && !facts.policy.protect.covers(facts.identity(subject)))?;
    TagMatch::production().any(tags).map(|(key, value)| {
        let text = format!(
            "It is tagged {key}={value}, but production is no longer protected: the policy's protect.tags replaces \
             the default."
        );
        Advice::new(AdviceCode::UnprotectedProduction, text)
    })
}

/// An owner who takes a resource back has shown that they want it, and is left alone for a day.
pub fn restore_cooldown(facts: Facts<'_>, subject: &Subject<'_>) -> Option<Hold> {
    let until = cooldown_end(facts, subject).filter(|_| subject.in_service)?;
    (facts.now < until).then(|| {
        let lever = format!("wait until {}", until.friendly());
        Hold::new(
            HoldCode::RecentlyRestored,
            "someone undid gpusweep's last action on it, so it is left alone for a day",
            lever,
        )
    })
}

fn cooldown_end(facts: Facts<'_>, subject: &Subject<'_>) -> Option<Time> {
    Some(facts.ledger.taken_back_at(&subject.target, subject.since)? + DAY)
}

/// Whatever put its capacity back would do so again. A snooze that is set afterwards says when to try once more.
pub fn gave_way(facts: Facts<'_>, target: &Target, tags: Option<&Tags>) -> Option<Hold> {
    let at = facts.ledger.entry(target)?.gave_way_at?;
    let mut snoozes = tags.into_iter().flat_map(Tags::snoozes);
    (!snoozes.any(|snooze| matches!(snooze, TimeTag::At(until) if until > at))).then(|| {
        let detail = format!("something put its capacity back at {}, so gpusweep leaves it alone", at.friendly());
        let lever =
            format!("change what did that, and then have it tried again with gpusweep snooze {} 1h", spelling(target));
        Hold::new(HoldCode::GaveWay, detail, lever)
    })
}

/// When the last snooze or cooldown on it runs out, if one is in force. A backtest skips to then.
pub fn held_until(facts: Facts<'_>, subject: &Subject<'_>) -> Option<Time> {
    let end = |snooze| if let TimeTag::At(until) = snooze { until } else { Time::from_unix(i64::MAX) };
    let snoozes = subject.tags.into_iter().flat_map(Tags::snoozes).map(end);
    snoozes.chain(cooldown_end(facts, subject)).max().filter(|until| *until > facts.now)
}

/// A downsize that failed interrupted its owner for nothing, and is not tried again for a week.
pub fn failure_cooldown(facts: Facts<'_>, subject: &Subject<'_>, rule: &Rule) -> Option<Hold> {
    let until = facts.ledger.entry(&subject.target)?.downsize_failed_at? + WEEK;
    let lever = || format!("wait until {}", until.friendly());
    (rule.action == Action::Downsize && facts.now < until)
        .then(|| Hold::new(HoldCode::RecentlyFailed, "its last downsize failed", lever()))
}
