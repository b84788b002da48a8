//! Whether an endpoint is still deleted, smaller or at zero.

use std::collections::BTreeMap;

use super::data::{Detail, Variant};
use crate::domain::kinds::estate::Estate;
use crate::domain::kinds::saving::{Live, OpenSaving, Standing, StateAfterAction};
use crate::domain::time::{Span, Time};

/// One that stays awake for longer is in use again.
const LONGEST_PAUSE: Span = Span::days(30);

pub fn live(estate: &Estate) -> Box<dyn Live + '_> {
    Box::new(BTreeMap::from_iter(estate.endpoints().iter().filter_map(|it| Some((&it.name, it.detail.known()?)))))
}

impl Live for BTreeMap<&String, &Detail> {
    fn standing(&self, saving: &OpenSaving, now: Time) -> Standing {
        match (&saving.state_after, self.get(&saving.target.id)) {
            (StateAfterAction::EndpointDeleted, Some(live)) if !live.is_being_deleted() => {
                Standing::Back(Some(live.modified_at))
            }
            (StateAfterAction::EndpointDeleted, _) => Standing::Stands,
            (StateAfterAction::EndpointChanged { to }, Some(live)) if is_no_larger(live, to) => Standing::Stands,
            (StateAfterAction::EndpointChanged { .. }, Some(live)) => Standing::Back(Some(live.modified_at)),
            // One that is newer has been made under its name since.
            (StateAfterAction::EndpointAtZero, Some(live)) if live.created_at <= Some(saving.confirmed_at) => {
                at_zero(saving, live, now)
            }
            _ => Standing::Gone,
        }
    }
}

/// A wake pauses the saving, and does not end it. Each change that auto scaling makes moves `modified_at`.
fn at_zero(saving: &OpenSaving, live: &Detail, now: Time) -> Standing {
    if live.instance_count() > 0 {
        let may_sleep = !saving.is_being_reversed && now - saving.confirmed_at < LONGEST_PAUSE;
        return if may_sleep { Standing::Paused } else { Standing::Gone };
    }
    let moved_at = Some(live.modified_at.min(now)).filter(|at| *at > saving.confirmed_at);
    moved_at.or(saving.is_paused.then_some(now)).map_or(Standing::Stands, Standing::StandsAgain)
}

fn is_no_larger(live: &Detail, planned: &[Variant]) -> bool {
    live.variants.iter().all(|variant| {
        let allowed = || planned.iter().filter(|plan| plan.name == variant.name).flat_map(|plan| &plan.fleet);
        variant.fleet.iter().all(|(name, count)| allowed().any(|(own, most)| own == name && count <= most))
    })
}
