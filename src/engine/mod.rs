//! The pipeline (observe, judge, plan, apply, report) and the ports that it runs on.

mod apply;
mod concurrency;
mod driver;
pub mod explain;
mod inspections;
mod interrupt;
pub mod leftovers;
mod messages;
mod notices;
pub mod observe;
pub mod offline;
mod open_savings;
mod outbox;
pub mod paging;
pub mod ports;
pub mod press;
mod price_book;
pub mod progress;
mod quiet_runs;
mod rate_book;
pub mod records;
mod reread;
mod reservations;
mod revisions;
pub mod savings;
mod scope_set;
mod session;
#[cfg(test)]
pub mod simulation;
mod snapshots;
pub mod status;
pub mod sweep;
pub mod timeline;
pub mod training;
pub mod trend;
pub mod undo;
pub mod wakes;
pub mod wind_down;
mod zone_book;

pub use self::concurrency::{each, try_each};
pub use self::interrupt::Interrupt;
pub use self::messages::Messages;
use self::observe::{Focus, ObserveRequest};
use self::ports::{ActorFactory, Clock, Cloud, Notify, Store};
pub use self::price_book::PriceBook;
pub use self::rate_book::RateBook;
pub use self::scope_set::ScopeSet;
pub use self::zone_book::ZoneBook;
use crate::domain::ledger::Ledger;
use crate::domain::pause::PauseState;
use crate::domain::plan::{self, other_policies};
use crate::domain::policy::{Policy, RuleFilter};
use crate::domain::scope::Scope;
use crate::domain::time::{Span, Time};

/// Enough to reread a resource, make a call and record the result.
pub const TIME_TO_ACT: Span = Span::seconds(45);

/// One run of the pipeline: its policy and scopes, and its ports.
pub struct Run<'a> {
    pub id: String,
    pub policy: &'a Policy,
    /// A digest of where the policy is kept, which tells an edit from another team's policy.
    pub policy_source: String,
    /// Whose credentials it has, for the history.
    pub by: String,
    pub only: &'a RuleFilter,
    pub scope_set: ScopeSet,
    pub prices: PriceBook<'a>,
    pub zones: ZoneBook<'a>,
    pub cloud: &'a dyn Cloud,
    pub store: Option<&'a dyn Store>,
    pub clock: &'a dyn Clock,
    /// When the process will be killed.
    pub deadline: Option<Time>,
    pub interrupt: Option<Interrupt>,
    pub messages: Messages,
    /// `None` in a dry run, which therefore has nothing to act with.
    pub effectors: Option<Effectors<'a>>,
}

#[derive(Clone, Copy)]
pub struct Effectors<'a> {
    pub actors: &'a dyn ActorFactory,
    pub slack: Option<&'a dyn Notify>,
}

impl Run<'_> {
    /// Sorts by time, and is safe in a file name.
    pub fn new_id(now: Time) -> String {
        format!("{}-{:06x}", records::stamp(now), fastrand::u32(..1 << 24))
    }

    pub fn is_id(text: &str) -> bool {
        let has_form = |(c, form): (char, char)| if form == '0' { c.is_ascii_hexdigit() } else { c == form };
        const FORM: &str = "00000000T000000Z-000000";
        text.len() == FORM.len() && text.chars().zip(FORM.chars()).all(has_form)
    }

    /// A request to observe `scope` now.
    fn request<'b>(
        &'b self,
        scope: &'b Scope,
        only: &'b RuleFilter,
        ledger: &'b Ledger,
        focus: Focus<'b>,
    ) -> ObserveRequest<'b> {
        let (scope_set, prices, policy, now) = (&self.scope_set, &self.prices, self.policy, self.clock.now());
        ObserveRequest {
            scope,
            cloud: self.cloud,
            scope_set,
            prices,
            zones: &self.zones,
            policy,
            only,
            ledger,
            now,
            focus,
        }
    }

    /// Leaves in `ledger`, under this policy's rules, only the warnings that this run may act on.
    fn sort_warnings(&self, ledger: &mut Ledger, scope: &Scope, pauses: &PauseState) {
        other_policies::set_apart(ledger, self.policy, &self.policy_source, self.clock.now());
        if let Some(resumed_at) = pauses.end_of_long_pause(scope, self.clock.now()) {
            plan::drop_those_due_by(&mut ledger.resources, resumed_at);
        }
    }

    /// Whether something in a ledger is from a policy that is kept elsewhere.
    fn is_anothers(&self, policy_source: Option<&str>) -> bool {
        policy_source.is_some_and(|source| source != self.policy_source)
    }

    fn has_time_to_act(&self) -> bool {
        self.has_left(TIME_TO_ACT)
    }

    /// Ends when only `time` is left, and so never if there is no deadline.
    async fn until_left(&self, time: Span) {
        match self.deadline {
            Some(deadline) => self.clock.timer(deadline - time - self.clock.now()).await,
            None => std::future::pending().await,
        }
    }

    fn has_left(&self, time: Span) -> bool {
        !self.is_interrupted() && self.deadline.is_none_or(|deadline| deadline - self.clock.now() >= time)
    }
}
