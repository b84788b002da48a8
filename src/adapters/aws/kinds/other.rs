//! The permissions, calls and tags of what is only listed.

use super::{Actor, Permissions};
use crate::adapters::aws::{Regional, other_spend};
use crate::domain::fetched::Fault;
use crate::domain::kinds::other::operation::Call;
use crate::domain::tags::Tags;

pub const PERMISSIONS: Permissions = Permissions { grants: &[other_spend::GRANTS], destructive: &[], tagging: &[] };

pub async fn call(_: &Actor, call: &Call) -> Result<Option<String>, Fault> {
    match *call {}
}

pub async fn tag(aws: &Regional, id: &str, _: &Tags) -> Result<(), Fault> {
    untag(aws, id, "").await
}

pub async fn untag(_: &Regional, id: &str, _: &str) -> Result<(), Fault> {
    Err(Fault::refused(format!("gpusweep only lists {id}, and does not change it")))
}
