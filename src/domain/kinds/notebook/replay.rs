//! A notebook in a backtest.

use super::data::{Notebook, Status};
use super::selects;
use crate::domain::fetched::Fetched;
use crate::domain::kind::Kind;
use crate::domain::kinds::estate::Estate;
use crate::domain::kinds::instance::replay::{self, as_of};
use crate::domain::kinds::instance::signals::Signal;
use crate::domain::kinds::replay::{AsOfView, Indexer, Outline, Recorded, Replay, sign};
use crate::domain::policy::Rule;
use crate::domain::prices::Tariff;
use crate::domain::scope::Scope;
use crate::domain::target::Target;

pub const REPLAY: Replay = Replay {
    resources: |estate| estate.notebooks().iter().map(|notebook| notebook as &dyn Recorded).collect(),
    clear: |estate| estate.notebooks = Fetched::Known(Vec::new()),
    ..replay::REPLAY
};

impl Recorded for Notebook {
    fn outline(&self) -> Outline<'_> {
        let (target, name) = (Target::new(Kind::Notebook, self.name()), Some(self.name().to_owned()));
        Outline { target, name, tags: self.tags.known(), ..self.machine.outline() }
    }

    fn is_selected_by(&self, rule: &Rule, scope: &Scope) -> bool {
        selects(rule, scope, self)
    }

    fn monthly_usd(&self, tariff: Tariff<'_>) -> Option<f64> {
        Some(tariff.machine(&self.machine.instance_type)?.monthly_usd)
    }

    fn index(&self, rule: &Rule, indexer: &mut Indexer) {
        replay::index_machine(&self.machine, rule, indexer);
        let disks = self.machine.signals(Signal::LocalDiskUsedBytes).filter_map(|metric| metric.values.known());
        disks.for_each(|series| indexer.follow(series, sign));
    }

    fn add_to(&self, estate: &mut Estate, view: AsOfView) {
        if let Fetched::Known(notebooks) = &mut estate.notebooks {
            notebooks.push(Self {
                arn: self.arn.clone(),
                status: Status::InService,
                failure: None,
                platform: self.platform.clone(),
                tags: self.tags.clone(),
                machine: as_of(&self.machine, view),
            });
        }
    }
}
