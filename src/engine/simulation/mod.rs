//! The real engine, through months of sweeps of invented accounts. [`seasons`], [`workweek`] and [`contest`] say what
//! happens, and [`auditor`] judges it.

mod auditor;
mod commands;
mod company;
mod contest;
mod groups;
mod lagging;
mod lives;
mod notebooks;
mod process;
mod queues;
mod reads;
mod replays;
mod seasons;
mod store;
mod teams;
mod tests;
mod timeline;
mod workweek;
mod world;
mod writes;

use std::cell::{Cell, RefCell, RefMut};

use fastrand::Rng;

use self::auditor::Auditor;
use self::process::{Luck, Mishap};
pub use self::store::MemoryStore;
use self::timeline::Timeline;
use self::world::World;
use crate::domain::fetched::{Fault, FaultKind};
use crate::domain::notice::Notice;
use crate::domain::scope::Scope;
use crate::domain::time::{Span, Time};
use crate::sample::NOW;

/// All that the processes share.
struct Sim {
    timeline: Timeline,
    accounts: Vec<(Scope, RefCell<World>)>,
    store: MemoryStore,
    auditor: RefCell<Auditor>,
    rng: RefCell<Rng>,
    processes: Cell<usize>,
    /// Says that it delivered each message, and delivers none.
    slack_lies: bool,
    /// The notices of each message that was sent. Where there is this, the auditor is shown nothing.
    inbox: Option<RefCell<Vec<Vec<Notice>>>>,
}

impl Sim {
    fn new(seed: u64, worlds: Vec<World>) -> Self {
        // The engine throws dice of its own when it waits for a turn.
        fastrand::seed(seed);
        Self {
            timeline: Timeline::new(NOW),
            accounts: worlds.into_iter().map(|world| (world.scope.clone(), RefCell::new(world))).collect(),
            store: MemoryStore::default(),
            auditor: RefCell::default(),
            rng: RefCell::new(Rng::with_seed(!seed)),
            processes: Cell::new(0),
            slack_lies: false,
            inbox: None,
        }
    }

    fn now(&self) -> Time {
        self.timeline.now()
    }

    fn scopes(&self) -> Vec<Scope> {
        self.accounts.iter().map(|(scope, _)| scope.clone()).collect()
    }

    /// The account as it is now.
    fn world(&self, scope: &Scope) -> RefMut<'_, World> {
        let mut world = self.accounts.iter().find(|(own, _)| own == scope).unwrap().1.borrow_mut();
        world.advance_to(self.now());
        world
    }

    fn auditor(&self) -> RefMut<'_, Auditor> {
        self.auditor.borrow_mut()
    }

    fn chance(&self, share: f64) -> bool {
        self.rng.borrow_mut().f64() < share
    }

    fn pick<T: Clone>(&self, choices: &[T]) -> T {
        choices[self.rng.borrow_mut().usize(..choices.len())].clone()
    }

    fn up_to(&self, longest: Span) -> Span {
        Span::seconds(self.rng.borrow_mut().i64(0..=longest.as_seconds()))
    }

    /// Of a call that had no effect.
    fn fault(&self) -> Fault {
        let kind = self.pick(&[FaultKind::Refused, FaultKind::Throttled, FaultKind::Unanswered]);
        Fault::new(kind, "Injected", "an injected fault")
    }

    /// For a process that makes about so many calls.
    fn luck(&self, calls: u32) -> Luck {
        let suspension = Mishap::Suspension(Span::minutes(20) + self.up_to(Span::hours(3)));
        let mishap = self.chance(0.45).then(|| self.pick(&[Mishap::Crash, Mishap::Interrupt, suspension]));
        let time_limit =
            (mishap.is_none() && self.chance(0.1)).then(|| Span::seconds(50) + self.up_to(Span::minutes(1)));
        let counts_from_reread = self.chance(0.6);
        Luck {
            fault_rate: self.pick(&[0.0, 0.0, 0.0, 0.0, 0.02, 0.1]),
            slow_share: self.pick(&[0.0, 0.2, 1.0]),
            looks_slowly: time_limit.is_none() && self.chance(0.15),
            has_slow_slack: self.chance(0.15),
            time_limit,
            mishap,
            calls: self.rng.borrow_mut().u32(..if counts_from_reread { 30 } else { calls }),
            counts_from_reread,
        }
    }

    async fn wait(&self, length: Span) {
        self.timeline.until(self.now() + length).await;
    }
}

fn seeds(usual: u64) -> u64 {
    std::env::var("GPUSWEEP_SIMULATION_SEEDS").map_or(usual, |count| count.parse().unwrap())
}
