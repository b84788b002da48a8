//! The kill switch, for everything that shares a store or for some accounts and regions.

use serde::{Deserialize, Serialize};

use super::finding::{Hold, HoldCode};
use super::plan::STALE_AFTER_DUE;
use super::scope::Scope;
use super::time::{DAY, Span, Time};

/// After a pause this long, owners no longer expect what they were warned of.
const LONG: Span = DAY;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PauseState {
    /// Whether anything is paused. A release that knows no narrower pause then pauses everything.
    paused: bool,
    at: Time,
    by: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pauses: Vec<Pause>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Pause {
    #[serde(flatten)]
    pub area: Area,
    pub at: Time,
    pub by: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// When it ends by itself.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub until: Option<Time>,
    /// A long one is remembered after its end, until the warnings that it outlasted have expired.
    pub resumed_at: Option<Time>,
}

/// A pause or a resume, for the history.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Switched {
    pub paused: bool,
    #[serde(flatten)]
    pub pause: Pause,
}

/// What Slack should hear.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum PauseNews {
    Began(Pause),
    GoesOn(Pause),
    Ended(Area),
}

/// The pauses that Slack knows of, and when it last heard.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Announced {
    pub pauses: Vec<Pause>,
    pub at: Option<Time>,
}

/// `None` is every one.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Area {
    pub account: Option<String>,
    pub region: Option<String>,
}

impl Area {
    /// Each of `accounts` in each of `regions`. An empty list narrows nothing.
    pub fn all(accounts: &[String], regions: &[String]) -> Vec<Self> {
        let or_every =
            |given: &[String]| if given.is_empty() { vec![None] } else { given.iter().cloned().map(Some).collect() };
        let in_account = |account: Option<String>| {
            or_every(regions).into_iter().map(move |region| Self { account: account.clone(), region })
        };
        or_every(accounts).into_iter().flat_map(in_account).collect()
    }

    pub fn contains(&self, other: &Self) -> bool {
        (self.account.is_none() || self.account == other.account)
            && (self.region.is_none() || self.region == other.region)
    }

    pub fn overlaps(&self, other: &Self) -> bool {
        let meet = |own: &Option<String>, theirs: &Option<String>| own.is_none() || theirs.is_none() || own == theirs;
        meet(&self.account, &other.account) && meet(&self.region, &other.region)
    }

    /// Such as ` in eu-west-1 of account 123456789012`, and nothing for everywhere.
    pub fn in_words(&self) -> String {
        let account = self.account.as_ref().map(|id| format!("account {id}"));
        let parts = Vec::from_iter(self.region.clone().into_iter().chain(account));
        if parts.is_empty() { String::new() } else { format!(" in {}", parts.join(" of ")) }
    }

    fn covers(&self, Scope { account, region }: &Scope) -> bool {
        self.contains(&Self { account: Some(account.clone()), region: Some(region.clone()) })
    }
}

impl Announced {
    /// A pause that goes on is told of again each day.
    pub fn news(&self, in_force: &[Pause], now: Time) -> Vec<PauseNews> {
        let is_time = self.at.is_some_and(|at| now - at >= DAY);
        let of_one = |pause: &Pause| match self.pauses.contains(pause) {
            true => is_time.then(|| PauseNews::GoesOn(pause.clone())),
            false => Some(PauseNews::Began(pause.clone())),
        };
        let ended = self.pauses.iter().filter(|told| in_force.iter().all(|pause| !pause.area.contains(&told.area)));
        in_force.iter().filter_map(of_one).chain(ended.map(|pause| PauseNews::Ended(pause.area.clone()))).collect()
    }
}

impl Pause {
    pub fn new(area: Area, at: Time, by: &str) -> Self {
        Self { area, at, by: by.to_owned(), reason: None, until: None, resumed_at: None }
    }

    /// Its end and its reason, to follow other words.
    pub fn terms(&self) -> String {
        let until = self.until.map(|until| format!(", until {}", until.friendly())).unwrap_or_default();
        format!("{until}{}", self.reason.as_ref().map(|reason| format!(" ({reason})")).unwrap_or_default())
    }

    fn ended_at(&self, now: Time) -> Option<Time> {
        self.resumed_at.or(self.until.filter(|until| *until <= now))
    }

    pub fn hold(&self) -> Hold {
        let Area { account, region } = &self.area;
        let flags = account
            .iter()
            .map(|id| format!(" --account {id}"))
            .chain(region.iter().map(|name| format!(" --region {name}")));
        let (area, at) = (self.area.in_words(), self.at.friendly());
        let detail = format!("sweeps{area} were paused at {at} by {}{}", self.by, self.terms());
        Hold::new(HoldCode::Paused, detail, format!("run gpusweep resume{}", flags.collect::<String>()))
    }
}

impl Default for PauseState {
    fn default() -> Self {
        Self { paused: false, at: Time::from_unix(0), by: String::new(), pauses: Vec::new() }
    }
}

impl PauseState {
    pub fn in_force(&self, now: Time) -> Vec<Pause> {
        let listed = Vec::from_iter(self.pauses.iter().filter(|pause| pause.resumed_at.is_none()));
        if self.paused && listed.is_empty() {
            return vec![Pause::new(Area::default(), self.at, &self.by)];
        }
        listed.into_iter().filter(|pause| pause.ended_at(now).is_none()).cloned().collect()
    }

    /// The hold that a pause puts on everything in `scope`, if there is one.
    pub fn global_hold(&self, scope: &Scope, now: Time) -> Option<Hold> {
        self.in_force(now).iter().find(|pause| pause.area.covers(scope)).map(Pause::hold)
    }

    pub fn end_of_long_pause(&self, scope: &Scope, now: Time) -> Option<Time> {
        let own = self.pauses.iter().filter(|pause| pause.area.covers(scope));
        own.filter_map(|pause| pause.ended_at(now).filter(|ended| *ended - pause.at >= LONG)).max()
    }

    /// A pause of the same area takes any end or reason that is given. Returns whether anything changed.
    pub fn pause(&mut self, new: &Pause) -> bool {
        let (mut in_force, has_terms) = (self.in_force(new.at), new.until.is_some() || new.reason.is_some());
        let outlasts = |old: &Pause| old.until.is_none_or(|until| new.until.is_some_and(|own| own <= until));
        if let Some(old) = in_force.iter_mut().find(|old| old.area == new.area && (has_terms || old.until.is_some())) {
            // Only to give a reason is not to ask for no end.
            let until = if new.reason.is_some() { new.until.or(old.until) } else { new.until };
            *old = Pause { at: old.at, reason: new.reason.clone().or(old.reason.take()), until, ..new.clone() };
        } else if in_force.iter().any(|old| old.area.contains(&new.area) && outlasts(old)) {
            return false;
        } else {
            in_force.push(new.clone());
        }
        self.set(in_force, new.at, &new.by);
        true
    }

    /// Lifts the pauses that lie within `area`, and never a wider one. Returns whether there were any.
    pub fn resume(&mut self, Pause { area, at, by, .. }: &Pause) -> bool {
        let (lifted, left): (Vec<_>, Vec<_>) =
            self.in_force(*at).into_iter().partition(|pause| area.contains(&pause.area));
        if !lifted.is_empty() {
            self.pauses.extend(lifted.iter().map(|pause| Pause { resumed_at: Some(*at), ..pause.clone() }));
            self.set(left, *at, by);
        }
        !lifted.is_empty()
    }

    /// Lifts this very pause, and no other.
    pub fn lift(&mut self, pause: &Pause, now: Time) {
        let left = self.in_force(now).into_iter().filter(|other| other != pause).collect();
        self.set(left, now, &pause.by);
    }

    fn set(&mut self, in_force: Vec<Pause>, at: Time, by: &str) {
        let remembered = |pause: &Pause| {
            let ended =
                pause.ended_at(at).filter(|ended| *ended - pause.at >= LONG && at - *ended <= STALE_AFTER_DUE)?;
            Some(Pause { resumed_at: Some(ended), ..Pause::new(pause.area.clone(), pause.at, &pause.by) })
        };
        self.pauses = self.pauses.iter().filter_map(remembered).collect();
        (self.paused, self.at, self.by) = (!in_force.is_empty(), at, by.to_owned());
        self.pauses.extend(in_force);
    }
}
