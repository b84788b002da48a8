//! Checks gpusweep's promises from outside, by what owners, AWS and Slack saw. It shares no logic with the engine.

mod calls;
mod messages;
mod nights;
mod outcomes;
mod scaled;

use std::collections::{BTreeMap, BTreeSet};

use self::nights::Owed;
pub use self::nights::hours_begin;
use self::scaled::Scaled;
use super::world::World;
use crate::domain::policy::Action;
use crate::domain::scope::Scope;
use crate::domain::time::{DAY, Span, Time};

pub const WINDOW: Span = Span::hours(6);
pub const GRACE: Span = Span::hours(2);
pub const KEEP_SNAPSHOT: Span = Span::days(2);
pub const MAX_ACTIONS: usize = 3;
/// What an owner did this lately may have come after the last look, or not yet be in the metrics.
const UNSEEN: Span = Span::minutes(15);
/// How many of a resource's events are shown with a broken promise.
const STORY: usize = 30;

/// The eight of docs/operating.md, after the one that underlies them: a warning, its grace, the limit and the guards.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Promise {
    Safety,
    FreshLook,
    Finishing,
    Undo,
    SharedStore,
    Telling,
    Jitter,
    Cost,
    Wake,
}

#[derive(Default)]
pub struct Auditor {
    /// The first breach of each kind, with what led up to it.
    pub violations: BTreeMap<(Promise, &'static str), String>,
    /// How often each thing happened, to show that the run exercised it.
    pub counts: BTreeMap<&'static str, usize>,
    pub pasts: BTreeMap<(Scope, String), Past>,
    pub digests: usize,
    pub edited_at: BTreeMap<&'static str, Time>,
    /// The last moment at which the store is known to have been full.
    pub full_until: Option<Time>,
    paused_at: BTreeMap<Scope, Time>,
    /// When each message of a fan-out arrived.
    turns: Vec<Time>,
}

/// What has happened to one resource.
#[derive(Default)]
pub struct Past {
    pub warnings: Vec<Warned>,
    taken: Option<Taking>,
    /// Whether someone has asked for an undo since it was last taken.
    undo_was_asked: bool,
    /// When something other than its owner last gave a reason to warn of it afresh.
    changed_at: Option<Time>,
    told_at: Option<Time>,
    /// The news that a sound process has delivered, which nobody has cause to repeat.
    news: BTreeSet<String>,
    refused_at: Vec<Time>,
    snapshot_at: Option<Time>,
    owed: Owed,
    scaled: Scaled,
    story: Vec<String>,
}

pub struct Warned {
    pub at: Time,
    action: Action,
    team: &'static str,
    is_recorded: bool,
    /// A standing notice names no one stop, so a long pause does not void it.
    is_standing: bool,
}

struct Taking {
    at: Time,
    run_id: String,
    /// Whether it was stopped only in order to change its type.
    is_to_come_back: bool,
}

impl Auditor {
    pub fn count(&mut self, what: &'static str) {
        *self.counts.entry(what).or_default() += 1;
    }

    pub fn past(&mut self, scope: &Scope, id: &str) -> &mut Past {
        self.pasts.entry((scope.clone(), id.to_owned())).or_default()
    }

    /// Each resource's scope and id, and the run that last took it.
    pub fn taken_since(&self, since: Time) -> Vec<(Scope, String, String)> {
        let taken = self.pasts.iter().filter_map(|(resource, past)| Some((resource, past.taken.as_ref()?)));
        let lately = taken.filter(|(_, taking)| taking.at >= since);
        lately.map(|((scope, id), taking)| (scope.clone(), id.clone(), taking.run_id.clone())).collect()
    }

    fn note(&mut self, world: &World, id: &str, event: String) {
        let state = world.sketch(id).map(|sketch| format!(" [{sketch}]"));
        self.past(&world.scope, id).story.push(format!("{}{} {event}", world.now, state.unwrap_or_default()));
    }

    pub fn require(&mut self, holds: bool, promise: Promise, otherwise: &'static str, detail: impl FnOnce() -> String) {
        if !holds {
            self.violations.entry((promise, otherwise)).or_insert_with(detail);
        }
    }

    fn require_of(&mut self, world: &World, id: &str, holds: bool, promise: Promise, otherwise: &'static str) {
        if !holds {
            let story = &self.past(&world.scope, id).story;
            let story = story[story.len().saturating_sub(STORY)..].join("\n");
            let (account, touched_at) = (&world.scope.account, world.touched_at.get(id).map(Time::to_string));
            let detail = format!("{id} in {account} at {}, last touched {touched_at:?}\n{story}", world.now);
            self.require(false, promise, otherwise, || detail);
        }
    }

    pub fn see_pause(&mut self, scope: &Scope, now: Time) {
        self.count("pause");
        self.paused_at.entry(scope.clone()).or_insert(now);
    }

    /// What fell due in a long pause has to be warned of afresh.
    pub fn see_resume(&mut self, scope: &Scope, now: Time) {
        let Some(began_at) = self.paused_at.remove(scope).filter(|at| now - *at >= DAY) else { return };
        self.count("long pause");
        for (_, past) in self.pasts.iter_mut().filter(|((own, _), _)| own == scope) {
            past.warnings.retain(|warned| {
                warned.is_standing || !(began_at + UNSEEN..now - UNSEEN).contains(&(warned.at + GRACE))
            });
            past.changed_at = Some(now);
        }
    }

    fn is_paused_for(&self, world: &World, at_least: Span) -> bool {
        self.paused_at.get(&world.scope).is_some_and(|at| world.now - *at > at_least)
    }
}
