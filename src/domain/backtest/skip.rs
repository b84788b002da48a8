//! Which steps can be left unjudged, because the judge's answer there could change nothing.
//!
//! Nothing here can warn or stop: only the judge and the planner do. Each guard says beside its own code how long it surely
//! lasts, and one that says nothing is judged again. A property test compares the result with judging at every step.

use std::cell::LazyCell;

use super::member::{Acting, LastVerdict, Member};
use super::replay_of;
use crate::domain::finding::{HoldCode, Verdict};
use crate::domain::kinds::replay::{ActivityIndex, Replay};
use crate::domain::plan::STALE_AFTER_DUE;
use crate::domain::policy::Rule;
use crate::domain::time::{Span, Time};

#[derive(Clone, Copy)]
pub enum Need {
    Nothing,
    /// It has worked since its warning, so the verdict would be `clear` and the warning is void.
    Clearing,
    /// It is due, and surely still flagged and unheld. Only the limit is in question.
    Room,
    Judging,
}

/// What is true of a whole group of peers at one step, under one rule.
#[derive(Clone, Copy)]
pub struct GroupState {
    /// When it was last judged, unless a member has started or stopped since.
    judged_at: Option<Time>,
    /// No reading since then could end a member's idleness or add a hold.
    is_unchallenged: bool,
    /// No series in the window has begun, ended or crossed a limit, so every verdict is as it was.
    is_steady: bool,
    /// A member of the group's one cluster is surely not shown idle, which holds all the others.
    has_busy_peer: bool,
}

/// When a group was last judged, and when one of its members last started or stopped.
#[derive(Clone, Copy)]
pub struct GroupTimes {
    pub looked_at: Option<Time>,
    pub moved_at: Time,
    pub is_one_cluster: bool,
}

impl GroupState {
    pub fn of<'a>(
        group: impl Iterator<Item = (&'a Member<'a>, &'a ActivityIndex)>,
        times: GroupTimes,
        rule: &Rule,
        now: Time,
    ) -> Self {
        let judged_at = times.looked_at.filter(|at| times.moved_at <= *at);
        let mut unchallenged_from = judged_at;
        let lag = replay_of(rule.resource).map_or(Span::ZERO, Replay::lag);
        let mut steady_from = times.looked_at.map(|at| at - (rule.window + lag)).filter(|from| times.moved_at <= *from);
        let mut has_busy_peer = false;
        for (member, activity) in group {
            let Some(since) = member.since else { continue };
            unchallenged_from.take_if(|from| activity.doubts.any(*from, now) || activity.host.any(*from, now));
            steady_from.take_if(|from| activity.changes.any(*from, now));
            has_busy_peer |= times.is_one_cluster
                && (activity.surely_holds(HoldCode::BusyHost, rule, now)
                    || (member.history.outline.is_accelerated && is_not_idle(member, activity, since, rule, now)));
        }
        Self {
            judged_at,
            is_unchallenged: unchallenged_from.is_some(),
            is_steady: steady_from.is_some(),
            has_busy_peer,
        }
    }
}

/// Most steps are settled without the group's state, which is the dearer part.
pub fn need(
    member: &Member<'_>,
    acting: &Acting<'_>,
    activity: &ActivityIndex,
    state: &LazyCell<GroupState, impl FnOnce() -> GroupState>,
    now: Time,
) -> Need {
    let rule = acting.rule;
    let (warning, is_deferred) = (member.warning(rule), member.entry.deferred.contains_key(&rule.name));
    let is_in_hours = rule.counts_working_time() && member.history.is_in_hours(now) == Some(true);
    let Some(since) = member.since else {
        return if warning.is_some() || is_deferred { Need::Judging } else { Need::Nothing };
    };
    if warning.is_some() && activity.work.any(now - rule.window, now) {
        return Need::Clearing;
    }
    let last = acting.last_verdict.as_ref().filter(|last| last.since == Some(since));
    let was_ready = last
        .is_some_and(|last| last.verdict == Verdict::Flagged && last.holds.iter().all(|code| *code == HoldCode::Limit));
    if is_deferred {
        let still_waits = was_ready && state.is_unchallenged && !is_in_hours;
        return if still_waits { Need::Nothing } else { Need::Judging };
    }
    if rule.needs_consent() && is_in_hours {
        let has_consent = member.entry.consents.iter().any(|it| it.rule == rule.name && !it.has_lapsed(now));
        let gets_none =
            last.is_some_and(|last| !last.may_get_notice && last.held_until.is_none_or(|until| now < until));
        return if has_consent || gets_none { Need::Nothing } else { Need::Judging };
    }
    if was_ready && state.is_unchallenged && !rule.needs_consent() {
        return match warning.and_then(|warning| warning.due_at) {
            Some(due) if now - due > STALE_AFTER_DUE => Need::Judging,
            Some(due) if now < due => Need::Nothing,
            None if rule.grace > Span::ZERO => Need::Judging,
            _ => Need::Room,
        };
    }
    let lasts = |code: &HoldCode| {
        code.follows_from_settings()
            || activity.surely_holds(*code, rule, now)
            || (*code == HoldCode::BusyPeer && state.has_busy_peer)
    };
    // The result lists every guard that ever held it, so a step that could add one is judged though it is held anyway.
    let has_met = |code| member.log.holds.contains(&code);
    let adds_no_guard = |from| {
        !activity.doubts.any(from, now)
            && (has_met(HoldCode::BusyHost) || !activity.host.any(from, now))
            && (has_met(HoldCode::BusyPeer) || member.history.outline.clusters.is_empty())
    };
    let is_still_held = |last: &LastVerdict| {
        last.verdict == Verdict::Flagged
            && (Some(now) < last.held_until || last.holds.iter().any(lasts))
            && (state.is_unchallenged || state.judged_at.is_some_and(adds_no_guard))
    };
    let is_as_before = |last: &LastVerdict| {
        // The hour alone can end the `clear` of an `off-hours` rule.
        let rests_on_readings = !rule.needs_consent() || last.verdict != Verdict::Clear;
        !was_ready && last.held_until.is_none() && rests_on_readings && state.is_steady
    };
    let is_left_alone = warning.is_none()
        && (is_not_idle(member, activity, since, rule, now)
            || last.is_some_and(|last| is_still_held(last) || is_as_before(last)));
    if is_left_alone { Need::Nothing } else { Need::Judging }
}

/// Until when its recent work alone leaves it needing nothing.
pub fn busy_until(member: &Member<'_>, activity: &ActivityIndex, rule: &Rule, now: Time) -> Option<Time> {
    let is_left_alone = member.entry.warnings.is_empty() && member.entry.deferred.is_empty() && !rule.needs_consent();
    activity.work.last(now - rule.window, now).filter(|_| is_left_alone).map(|worked_at| worked_at + rule.window)
}

/// Whether it started within the window, worked in it, or has stopped publishing. If not, only the judge can tell.
fn is_not_idle(member: &Member<'_>, activity: &ActivityIndex, since: Time, rule: &Rule, now: Time) -> bool {
    let start = now - rule.window;
    since > start || activity.work.any(start, now) || !member.history.seen.any(now - activity.lag, now)
}
