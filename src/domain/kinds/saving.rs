//! Whether what an action did to some compute still stands. An owner can take it back without telling us.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use strum::VariantArray;

use super::definition;
use super::endpoint::data::Variant;
use super::estate::Estate;
use super::group::Before;
use super::workload::operation::Held;
use crate::domain::kind::Kind;
use crate::domain::target::Target;
use crate::domain::time::Time;

/// The state in which an action left its resource.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum StateAfterAction {
    Stopped { launched_at: Time },
    Resized { to: String },
    EndpointDeleted,
    EndpointChanged { to: Vec<Variant> },
    EndpointAtZero,
    ScaledDown(Before),
    NotebookStopped,
    Suspended(Held),
}

/// An action whose saving goes on. Each sweep checks that its resource is still as the action left it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct OpenSaving {
    pub operation: String,
    pub target: Target,
    #[serde(rename = "relief")]
    pub state_after: StateAfterAction,
    /// When it was last seen to stand.
    pub confirmed_at: Time,
    /// Whether an undo or a wake of ours has begun on its resource, which then explains its end.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_being_reversed: bool,
    /// Whether a sweep has seen it woken since it was last seen to stand.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_paused: bool,
    /// For one that becomes real by parts: how much of it has, from 0 to 1.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub share: Option<f64>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SavingEnded {
    pub operation: String,
    pub at: Time,
    /// Whether the resource came back, rather than went away.
    pub reversed: bool,
    /// If it only paused, as an endpoint's does while a request has woken it: when it went on.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub resumed_at: Option<Time>,
    /// If it only grew, as a workload's does when a node goes: how much of it is real from then on, from 0 to 1.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub share: Option<f64>,
}

/// One kind's resources as they are now.
pub trait Live {
    fn standing(&self, saving: &OpenSaving, now: Time) -> Standing;
}

/// Every kind's resources as they are now.
pub struct LiveResources<'a>(BTreeMap<Kind, Box<dyn Live + 'a>>);

pub enum Standing {
    Stands,
    /// It stands, but may not have between when it last did and this time.
    StandsAgain(Time),
    /// It stands, and from this time on this much of it is real.
    Grown {
        at: Time,
        share: f64,
    },
    /// It stands, and only this much of it can still become real.
    Narrowed(StateAfterAction),
    /// It does not, and may again by itself, as an endpoint does that a request has woken.
    Paused,
    /// Its resource went away, at a time that AWS does not give.
    Gone,
    /// Its resource came back, at this time if AWS gives one.
    Back(Option<Time>),
    /// The same, but something brought it back that would do so again. The text is for its owner.
    PutBack(Option<Time>, String),
}

impl StateAfterAction {
    /// How much of its saving is real at once, from 0 to 1.
    pub fn first_share(&self) -> f64 {
        if matches!(self, Self::Suspended(_)) { 0.0 } else { 1.0 }
    }

    /// Whether it leaves the resource off, and still there.
    pub fn is_stop(&self) -> bool {
        !matches!(
            self,
            Self::Resized { .. } | Self::EndpointDeleted | Self::EndpointChanged { .. } | Self::EndpointAtZero
        )
    }
}

impl<'a> LiveResources<'a> {
    pub fn of(estate: &'a Estate) -> Self {
        Self(Kind::VARIANTS.iter().filter_map(|kind| Some((*kind, definition(*kind).live?(estate)))).collect())
    }

    pub fn standing(&self, saving: &OpenSaving, now: Time) -> Standing {
        self.0.get(&saving.target.kind).map_or(Standing::Stands, |live| live.standing(saving, now))
    }
}

impl OpenSaving {
    pub fn new(operation: String, target: Target, state_after: StateAfterAction, confirmed_at: Time) -> Self {
        Self { operation, target, state_after, confirmed_at, is_being_reversed: false, is_paused: false, share: None }
    }

    /// What there is to record of it. Where AWS does not say when it ended, it ended when it was last seen to stand.
    pub fn change(&self, standing: &Standing) -> Option<SavingEnded> {
        let ended = |at: Option<Time>, reversed| {
            let at = at.unwrap_or(self.confirmed_at).max(self.confirmed_at);
            SavingEnded { operation: self.operation.clone(), at, reversed, resumed_at: None, share: None }
        };
        Some(match *standing {
            Standing::Stands | Standing::Narrowed(_) => return None,
            Standing::StandsAgain(at) => SavingEnded { resumed_at: Some(at), ..ended(None, false) },
            Standing::Grown { at, share } => SavingEnded { share: Some(share), ..ended(Some(at), false) },
            Standing::Paused | Standing::Gone => ended(None, false),
            Standing::Back(at) | Standing::PutBack(at, _) => ended(at, true),
        })
    }
}
