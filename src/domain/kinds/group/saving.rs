//! Whether a group is still scaled down.

use std::collections::BTreeMap;

use super::data::Group;
use super::restore::left_behind;
use crate::domain::kinds::estate::Estate;
use crate::domain::kinds::saving::{Live, OpenSaving, Standing, StateAfterAction};
use crate::domain::time::Time;

pub fn live(estate: &Estate) -> Box<dyn Live + '_> {
    Box::new(BTreeMap::from_iter(estate.groups().iter().map(|group| (&group.name, group))))
}

impl Live for BTreeMap<&String, &Group> {
    fn standing(&self, saving: &OpenSaving, _: Time) -> Standing {
        let StateAfterAction::ScaledDown(before) = &saving.state_after else { return Standing::Gone };
        let Some(now) = self.get(&saving.target.id).filter(|now| before.is_of(now)) else { return Standing::Gone };
        match now.running().map(|member| member.launched_at).min() {
            None if now.desired == 0 => Standing::Stands,
            at if saving.is_being_reversed => Standing::Back(at),
            at => Standing::PutBack(at, left_behind(before, now)),
        }
    }
}
