//! What happened in a period, and who did it: the history's records, people's presses and commands, and restarts.

use std::collections::{HashMap, HashSet};

use serde::Serialize;

use super::attribution::{By, Owned};
use super::brief::{Brief, BriefEvent as Event};
use super::kind::Kind;
use super::kinds::kind_by_form;
use super::kinds::saving::SavingEnded;
use super::pause::Switched;
use super::press::{Effect, Pressed};
use super::progress::{Conclusion, SETTLING};
use super::report::SCHEMA;
use super::series::Window;
use super::summary::Summary;
use super::tags::same_text;
use super::time::Time;
use super::told::{Route, Told};

/// Who does what no person asked for.
const SWEEP: &str = "a sweep";
const BY_SOMEONE_ELSE: &str = "someone outside gpusweep";
pub const BROUGHT_BACK: &str = "restarted or brought back outside gpusweep; CloudTrail says by whom";

#[derive(Debug, Serialize)]
pub struct Timeline {
    pub schema: u32,
    pub generated_at: Time,
    pub since: Time,
    pub until: Time,
    /// Oldest first, as are the pauses.
    pub events: Vec<Entry>,
    pub pauses: Vec<Switched>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Entry {
    pub at: Time,
    pub event: What,
    pub id: String,
    pub resource: Kind,
    pub account: String,
    pub region: String,
    pub name: Option<String>,
    pub team: Option<String>,
    pub owner: Option<String>,
    pub rule: Option<String>,
    pub action: Option<String>,
    pub text: String,
    pub by: String,
    /// For a message: to whom it went, and how.
    pub to: Option<String>,
    pub route: Option<Route>,
    pub run_id: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum What {
    Warned,
    Notified,
    Withdrawn,
    Told,
    /// An action, an undo or a wake that has not ended in the period.
    Began,
    Acted,
    Undone,
    Woken,
    Failed,
    CalledOff,
    Snoozed,
    Started,
    OptedOut,
    TimerSet,
    Restarted,
}

/// All that the store has of a period. Records from before it may be among them.
pub struct Sources<'a> {
    pub records: Vec<Brief>,
    pub presses: Vec<Pressed>,
    pub pauses: Vec<Switched>,
    /// Every operation, oldest first.
    pub operations: &'a [Summary],
    pub ended_savings: &'a [SavingEnded],
}

impl Timeline {
    pub fn of(
        Sources { mut records, presses, mut pauses, operations, ended_savings }: Sources<'_>,
        period: Window,
        now: Time,
    ) -> Self {
        let is_within = |at: Time| period.start <= at && at <= period.end;
        records.sort_by_key(|record| (record.at, record.serial));
        let ends = records.iter().filter(|record| is_within(record.at)).filter_map(|record| match &record.event {
            Event::Ended { operation, .. } => Some((operation, &record.id)),
            _ => None,
        });
        let (ended, mut begun, mut events) = (HashSet::<_>::from_iter(ends), HashMap::new(), Vec::new());
        for record in &records {
            let id = &record.id;
            let began = match &record.event {
                Event::Began { operation, .. } => {
                    begun.insert((operation, id), record);
                    if ended.contains(&(operation, id)) {
                        continue;
                    }
                    Some(record)
                }
                Event::Ended { operation, .. } => begun.get(&(operation, id)).copied(),
                _ => None,
            };
            events.push(Entry::of_record(record, began));
        }
        events.extend(restarts(operations, ended_savings, &presses).map(|(action, at)| Entry::of_restart(action, at)));
        let pressed = Vec::from_iter(presses.iter().map(|pressed| Entry::of_press(pressed, &events, operations)));
        events.extend(pressed);
        events.retain(|entry| is_within(entry.at));
        events.sort_by_key(|entry| entry.at);
        pauses.retain(|switched| is_within(switched.pause.at));
        Self { schema: SCHEMA, generated_at: now, since: period.start, until: period.end, events, pauses }
    }

    pub fn narrow_to(&mut self, team: &str) {
        self.events.retain(|entry| entry.team.as_ref().is_some_and(|own| same_text(own, team)));
    }
}

/// The actions that were taken back by no undo, wake, button or command of gpusweep's, each with when.
pub fn restarts<'a>(
    operations: &'a [Summary],
    ended: &'a [SavingEnded],
    presses: &[Pressed],
) -> impl Iterator<Item = (&'a Summary, Time)> {
    let ended = HashMap::<_, _>::from_iter(ended.iter().filter(|it| it.reversed).map(|it| (&it.operation, it.at)));
    let (mut next, mut found) = (HashMap::new(), Vec::new());
    for summary in operations.iter().rev() {
        let later: Option<&Summary> =
            next.insert((&summary.id, &summary.account, &summary.region, summary.resource), summary);
        let Some(at) = ended.get(&summary.operation).copied().filter(|_| summary.state_after.is_some()) else {
            continue;
        };
        let is_ours = later.is_some_and(|later| !later.is_action() && later.end.is_none_or(|end| end.changed));
        let until = later.map_or(at + SETTLING, |later| later.began_at.max(at + SETTLING));
        let is_start = |it: &Pressed| {
            it.effect == Effect::Start && it.id == summary.id && (summary.began_at..=until).contains(&it.at)
        };
        if !is_ours && !presses.iter().any(is_start) {
            found.push((summary, at));
        }
    }
    found.into_iter().rev()
}

fn name_team_and_owner(action: &Summary) -> [Option<String>; 3] {
    [action.name.as_deref(), action.label_by(By::Team), action.label_by(By::Owner)].map(|it| it.map(str::to_owned))
}

impl Entry {
    fn new(at: Time, event: What, (id, resource): (&str, Kind), scope: [&String; 2], text: &str, by: &str) -> Self {
        let ([account, region], [id, text, by]) = (scope.map(String::clone), [id, text, by].map(str::to_owned));
        let [name, team, owner, rule, action, to, run_id] = Default::default();
        Self {
            at,
            event,
            id,
            resource,
            account,
            region,
            name,
            team,
            owner,
            rule,
            action,
            text,
            by,
            to,
            route: None,
            run_id,
        }
    }

    fn of_restart(action: &Summary, at: Time) -> Self {
        let Summary { id, resource, account, region, .. } = action;
        let entry = Self::new(at, What::Restarted, (id, *resource), [account, region], BROUGHT_BACK, BY_SOMEONE_ELSE);
        let [name, team, owner] = name_team_and_owner(action);
        Self { name, team, owner, ..entry }
    }

    /// `began` is the record of its operation's beginning.
    fn of_record(record: &Brief, began: Option<&Brief>) -> Self {
        let Brief { at, event, text, scope, action, .. } = record;
        let (is_undo, is_wake) = match began.map(|began| &began.event) {
            Some(Event::Began { is_undo, is_wake, .. }) => (*is_undo, *is_wake),
            _ => (false, false),
        };
        let deed = if is_undo {
            "undo".to_owned()
        } else if is_wake {
            "wake".to_owned()
        } else {
            action.to_string()
        };
        let (what, text) = match event {
            Event::Warned => (What::Warned, text.clone()),
            Event::Notified => (What::Notified, text.clone()),
            Event::Withdrawn => (What::Withdrawn, text.clone()),
            Event::Told => (What::Told, text.clone()),
            Event::Began { .. } => (What::Began, text.clone()),
            Event::Ended { ending, .. } => match ending.conclusion {
                Conclusion::Done if is_undo => (What::Undone, format!("undone: {}", ending.note)),
                Conclusion::Done if is_wake => (What::Woken, format!("woken: {}", ending.note)),
                Conclusion::Done => (What::Acted, format!("{}: {text}", action.participle())),
                Conclusion::Failed => (What::Failed, format!("the {deed} failed: {}", ending.note)),
                Conclusion::Abandoned => (What::CalledOff, format!("the {deed} was called off: {}", ending.note)),
            },
        };
        // An undo is a person's, though a sweep may see it through.
        let by = match (is_undo, began.unwrap_or(record).by.as_ref()) {
            (true, by) => by.map_or("someone", String::as_str).to_owned(),
            (false, Some(by)) => format!("{SWEEP}, as {by}"),
            (false, None) => SWEEP.to_owned(),
        };
        let told = record.told.as_ref();
        Self {
            name: record.name.clone(),
            team: record.team.clone(),
            owner: record.owner.clone(),
            rule: Some(record.rule.clone()),
            action: Some(deed),
            to: told.map(|Told { to, route, .. }| to.clone().unwrap_or_else(|| route.to_string().replace('-', " "))),
            route: told.map(|told| told.route),
            run_id: Some(record.run_id.clone()),
            ..Self::new(*at, what, (&record.id, record.resource), [&scope.account, &scope.region], &text, &by)
        }
    }

    /// A press names only an id, so whose it is comes from what else is known of it.
    fn of_press(pressed: &Pressed, events: &[Self], operations: &[Summary]) -> Self {
        let Pressed { at, id, kind, scope, effect, .. } = pressed;
        let is_own = |own: &String, resource, place: [&String; 2]| {
            own == id && kind.is_none_or(|kind| kind == resource) && place == [&scope.account, &scope.region]
        };
        let event = events.iter().rfind(|it| is_own(&it.id, it.resource, [&it.account, &it.region]));
        let known = event.map(|it| (it.resource, [&it.name, &it.team, &it.owner].map(Clone::clone))).or_else(|| {
            let action = operations.iter().rfind(|it| is_own(&it.id, it.resource, [&it.account, &it.region]))?;
            Some((action.resource, name_team_and_owner(action)))
        });
        let resource = kind.or(known.as_ref().map(|(kind, _)| *kind)).unwrap_or_else(|| kind_by_form(id));
        let [name, team, owner] = known.map(|(_, labels)| labels).unwrap_or_default();
        let what = match effect {
            Effect::Snooze => What::Snoozed,
            Effect::Start => What::Started,
            Effect::OptOut => What::OptedOut,
            Effect::Timer => What::TimerSet,
        };
        let entry =
            Self::new(*at, what, (id, resource), [&scope.account, &scope.region], &pressed.deed(), &pressed.who());
        Self { name, team, owner, ..entry }
    }
}
