//! What the operations on endpoints call, and what they look at.

use std::collections::BTreeMap;

use super::blueprint::{Capacity, ScalingPart};
pub use super::change::ChangeEndpoint;
use super::data::{Copies, Detail, Scaling};
pub use super::delete::DeleteEndpoint;
use super::raw::{Config, ScalingRequest};
pub use super::restore::RestoreEndpoint;
use super::zero::WakeAlarm;
pub use super::zero::{RestoreScaling, ScaleToZero};
use crate::domain::kinds::operation;
use crate::domain::tags::Tags;

pub type Next = operation::Next<Call>;
pub type Situation<'a> = operation::Situation<'a, Seen>;

#[derive(Clone, Debug, PartialEq)]
pub enum Call {
    UpdateEndpoint { name: String, config_name: String },
    RemoveScaling { target: ScalingRequest },
    DeleteEndpoint { name: String },
    CreateEndpoint { name: String, config_name: String, tags: Tags },
    CreateEndpointConfig { name: String, config: Config },
    SetCapacity { endpoint: String, changes: Vec<Capacity> },
    PutScaling { part: ScalingPart, request: ScalingRequest },
    DeletePolicy { policy: ScalingRequest },
    PutAlarm(WakeAlarm),
    DeleteAlarm { name: String },
}

/// `None` means that it does not exist.
#[derive(Debug, Default)]
pub struct Seen {
    pub endpoint: Option<Detail>,
    pub tags: Tags,
    /// Of the configs that the operation names, those that exist.
    pub configs: BTreeMap<String, Config>,
    pub missing_models: Vec<String>,
    /// Read only while some of it has still to be changed or put back.
    pub scaling: Option<Scaling>,
    /// By component.
    pub copies: BTreeMap<String, Copies>,
    /// Of the alarms that the operation names, what each that is enabled runs.
    pub alarm_actions: BTreeMap<String, Vec<String>>,
}

impl Seen {
    /// The endpoint, unless it is gone or is being deleted.
    pub(super) fn live(&self) -> Option<&Detail> {
        self.endpoint.as_ref().filter(|live| !live.is_being_deleted())
    }
}
