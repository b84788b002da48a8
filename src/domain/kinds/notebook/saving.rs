//! Whether a notebook is still stopped.

use std::collections::BTreeMap;

use super::data::{Notebook, Status};
use crate::domain::kinds::estate::Estate;
use crate::domain::kinds::saving::{Live, OpenSaving, Standing};
use crate::domain::time::Time;

pub fn live(estate: &Estate) -> Box<dyn Live + '_> {
    Box::new(BTreeMap::from_iter(estate.notebooks().iter().map(|notebook| (&notebook.machine.id, notebook))))
}

impl Live for BTreeMap<&String, &Notebook> {
    fn standing(&self, saving: &OpenSaving, _: Time) -> Standing {
        match self.get(&saving.target.id) {
            Some(now) if now.is_billed() => Standing::Back(Some(now.machine.launched_at)),
            Some(now) if now.status == Status::Stopped && now.machine.launched_at > saving.confirmed_at => {
                Standing::Back(None)
            }
            Some(_) => Standing::Stands,
            None => Standing::Gone,
        }
    }
}
