//! Whether an instance is still stopped, or still of the smaller type.

use std::collections::BTreeMap;

use super::data::{Instance, State};
use super::start::fell_back;
use crate::domain::kinds::estate::Estate;
use crate::domain::kinds::saving::{Live, OpenSaving, Standing, StateAfterAction};
use crate::domain::time::Time;

pub fn live(estate: &Estate) -> Box<dyn Live + '_> {
    Box::new(BTreeMap::from_iter(estate.instances_and_members().map(|instance| (&instance.id, instance))))
}

impl Live for BTreeMap<&String, &Instance> {
    fn standing(&self, saving: &OpenSaving, _: Time) -> Standing {
        let Some(now) = self.get(&saving.target.id) else { return Standing::Gone };
        match &saving.state_after {
            StateAfterAction::Resized { to } if now.instance_type != *to => Standing::Back(None),
            StateAfterAction::Resized { .. } if now.is_billed() => Standing::Stands,
            // A start that fell back moves the launch time, and ran nothing.
            StateAfterAction::Stopped { .. } if now.state == State::Stopped && fell_back(now) => Standing::Stands,
            StateAfterAction::Stopped { launched_at } if now.launched_at != *launched_at => {
                Standing::Back(Some(now.launched_at))
            }
            StateAfterAction::Stopped { .. } if matches!(now.state, State::Stopping | State::Stopped) => {
                Standing::Stands
            }
            StateAfterAction::Stopped { .. } => Standing::Back(None),
            _ => Standing::Gone,
        }
    }
}
