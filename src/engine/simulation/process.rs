//! One run of gpusweep, with troubles of its own. It reaches the accounts, the store and Slack through them.

use std::cell::{Cell, RefCell, RefMut};
use std::collections::BTreeMap;
use std::fmt;
use std::future::poll_fn;
use std::task::Poll;

use async_trait::async_trait;
use futures::future::{Either, select};
use tokio::sync::watch;

use super::Sim;
use super::teams::Team;
use super::world::{BUCKET, World};
use crate::domain::fetched::Fault;
use crate::domain::policy::RuleFilter;
use crate::domain::scope::Scope;
use crate::domain::time::{Span, Time};
use crate::engine::observe::ports::Observe;
use crate::engine::ports::{Act, ActorFactory, Clock, Cloud};
use crate::engine::{Effectors, Messages, PriceBook, Run, ScopeSet, ZoneBook};

/// Longer than a lease.
pub const SLOW_LOOK: Span = Span::minutes(8);

#[derive(Clone, Copy, Debug, Default)]
pub struct Luck {
    /// The share of calls that fail, before or after they take effect.
    pub fault_rate: f64,
    /// The share of calls that take a second.
    pub slow_share: f64,
    pub looks_slowly: bool,
    pub has_slow_slack: bool,
    pub time_limit: Option<Span>,
    pub mishap: Option<Mishap>,
    /// How many calls come before the mishap.
    pub calls: u32,
    /// Whether those are counted from its first reread, so that the mishap falls among its actions.
    pub counts_from_reread: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mishap {
    Crash,
    Interrupt,
    /// Meanwhile, the owner of what it last looked at goes back to work.
    Suspension(Span),
}

pub struct Process<'a> {
    pub sim: &'a Sim,
    pub team: &'a Team,
    pub luck: Luck,
    pub id: String,
    /// Whether it is one of a fan-out's, which take turns at Slack.
    pub is_shared: bool,
    pub is_undo: bool,
    pub began_at: Time,
    pub interrupted_at: Cell<Option<Time>>,
    pub last_reread: RefCell<Option<(Scope, Vec<String>)>>,
    /// How often it has saved each ledger.
    pub saves: RefCell<BTreeMap<String, usize>>,
    /// Its messages, and its calls on anything but checkpoints.
    pub other_work: Cell<usize>,
    calls: Cell<u32>,
    is_dead: Cell<bool>,
    wakes_at: Cell<Time>,
    interrupt: watch::Sender<bool>,
}

/// A process's way into one account.
pub struct Access<'a> {
    pub process: &'a Process<'a>,
    scope: Scope,
    is_slow: Cell<bool>,
}

impl fmt::Display for Process<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Luck { fault_rate, mishap, time_limit, .. } = self.luck;
        write!(out, "{} of {} (faults {fault_rate}, {mishap:?}, limit {time_limit:?})", self.id, self.team.name)
    }
}

impl Luck {
    /// Whether nothing stops it from recording all that it does.
    pub fn is_sound(&self) -> bool {
        self.fault_rate == 0.0 && self.mishap.is_none() && self.time_limit.is_none()
    }
}

impl<'a> Process<'a> {
    pub fn new(sim: &'a Sim, team: &'a Team, luck: Luck) -> Self {
        let number = sim.processes.replace(sim.processes.get() + 1);
        Self {
            sim,
            team,
            luck,
            id: format!("{}-{number:06x}", sim.now().format("%Y%m%dT%H%M%SZ")),
            is_shared: false,
            is_undo: false,
            began_at: sim.now(),
            interrupted_at: Cell::new(None),
            last_reread: RefCell::default(),
            saves: RefCell::default(),
            other_work: Cell::new(0),
            calls: Cell::new(0),
            is_dead: Cell::new(false),
            wakes_at: Cell::new(sim.now()),
            interrupt: watch::Sender::new(false),
        }
    }

    pub fn shared(self) -> Self {
        Self { is_shared: true, ..self }
    }

    pub fn undoing(self) -> Self {
        Self { is_undo: true, ..self }
    }

    pub fn run(&'a self, only: &'a RuleFilter, leftovers: Vec<Scope>) -> Run<'a> {
        let bucket_owner = self.sim.accounts.last().map(|(scope, _)| (BUCKET.to_owned(), scope.account.clone()));
        Run {
            id: self.id.clone(),
            policy: &self.team.policy,
            policy_source: self.team.name.to_owned(),
            by: self.team.name.to_owned(),
            only,
            scope_set: ScopeSet {
                scopes: self.team.scopes.clone(),
                leftovers,
                bucket_owners: Some(bucket_owner.into_iter().collect()),
                ..ScopeSet::default()
            },
            prices: PriceBook::default(),
            zones: ZoneBook::default(),
            cloud: self,
            store: Some(self),
            clock: self,
            deadline: self.luck.time_limit.map(|limit| self.began_at + limit),
            interrupt: Some(self.interrupt.subscribe()),
            messages: if self.is_shared { Messages::shared() } else { Messages::default() },
            effectors: Some(Effectors { actors: self, slack: Some(self) }),
        }
    }

    /// `None` if it crashed, or was killed at its deadline. Its work is then dropped where it stands.
    pub async fn live<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        let mut work = Box::pin(work);
        let until_death = poll_fn(|context| match work.as_mut().poll(context) {
            Poll::Pending if self.is_dead.get() => Poll::Ready(None),
            polled => polled.map(Some),
        });
        let Some(limit) = self.luck.time_limit else { return until_death.await };
        match select(until_death, Box::pin(self.sim.timeline.until(self.began_at + limit))).await {
            Either::Left((result, _)) => result,
            Either::Right(_) => None,
        }
    }

    pub fn was_suspended(&self) -> bool {
        self.wakes_at.get() > self.began_at
    }

    /// The call takes effect at once, since nothing can help between a last check and its call. Its reply takes time.
    pub async fn call<T>(&self, effect: impl AsyncFnOnce() -> T) -> Result<T, Fault> {
        if self.is_dead.get() {
            return std::future::pending().await;
        }
        let result = if self.sim.chance(self.luck.fault_rate) {
            Err(self.sim.fault())
        } else {
            let result = effect().await;
            if self.sim.chance(self.luck.fault_rate) {
                Err(Fault::unanswered("the reply was lost"))
            } else {
                Ok(result)
            }
        };
        self.meet_mishap_if_due();
        self.sleep(Span::seconds(self.sim.chance(self.luck.slow_share).into())).await;
        result
    }

    fn meet_mishap_if_due(&self) {
        let is_counting = !self.luck.counts_from_reread || self.last_reread.borrow().is_some();
        if !is_counting || self.calls.replace(self.calls.get() + 1) != self.luck.calls {
            return;
        }
        match self.luck.mishap {
            None => {}
            Some(Mishap::Crash) => self.is_dead.set(true),
            Some(Mishap::Interrupt) => {
                self.interrupted_at.set(Some(self.sim.now()));
                self.interrupt.send_replace(true);
            }
            Some(Mishap::Suspension(length)) => {
                self.wakes_at.set(self.sim.now() + length);
                if let Some((scope, ids)) = &*self.last_reread.borrow() {
                    let mut world = self.sim.world(scope);
                    ids.iter().for_each(|id| world.take_up(id));
                }
            }
        }
    }

    fn access(&'a self, scope: &Scope, is_slow: bool) -> Box<Access<'a>> {
        Box::new(Access { process: self, scope: scope.clone(), is_slow: Cell::new(is_slow) })
    }
}

impl Access<'_> {
    pub async fn call_with<T>(&self, effect: impl FnOnce(&mut World) -> T) -> Result<T, Fault> {
        if self.is_slow.take() {
            self.process.sleep(SLOW_LOOK).await;
        }
        self.process.call(async || effect(&mut self.world())).await
    }

    pub fn world(&self) -> RefMut<'_, World> {
        self.process.sim.world(&self.scope)
    }
}

impl Cloud for Process<'_> {
    fn observer(&self, scope: &Scope) -> Box<dyn Observe + '_> {
        self.access(scope, false)
    }

    fn observer_before_acting(&self, scope: &Scope) -> Box<dyn Observe + '_> {
        self.access(scope, self.luck.looks_slowly)
    }
}

impl ActorFactory for Process<'_> {
    fn actor(&self, scope: &Scope) -> Box<dyn Act + '_> {
        self.access(scope, false)
    }
}

#[async_trait(?Send)]
impl Clock for Process<'_> {
    fn now(&self) -> Time {
        self.sim.now()
    }

    async fn sleep(&self, length: Span) {
        self.sim.wait(length).await;
        self.sim.timeline.until(self.wakes_at.get()).await;
        if self.is_dead.get() {
            std::future::pending::<()>().await;
        }
    }

    async fn timer(&self, length: Span) {
        self.sleep(length).await;
    }
}
