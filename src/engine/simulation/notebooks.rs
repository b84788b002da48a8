//! Notebook instances, which take minutes over each change, and whose starts can be accepted and then fail.

use async_trait::async_trait;

use super::lagging::Lagging;
use super::process::Access;
use super::world::World;
use crate::adapters::cloudwatch_gpus::names::notebook_metrics;
use crate::domain::fetched::{Fault, Fetched};
use crate::domain::kinds::instance::data::Metric;
use crate::domain::kinds::notebook::data::{Notebook, Status};
use crate::domain::kinds::notebook::operation::Call;
use crate::domain::time::{Span, Time};
use crate::engine::observe::notebook::Notebooks;

pub struct HostedNotebook {
    /// Its status, and when that last changed.
    pub state: Lagging<(Status, Time)>,
    /// When its start or its stop will end.
    settles_at: Time,
}

impl HostedNotebook {
    pub fn status(&self) -> Status {
        self.state.0
    }
}

impl World {
    pub fn add_notebook(&mut self, name: &str) {
        let state = Lagging::new((Status::InService, self.now - Span::days(9)));
        self.notebooks.insert(name.to_owned(), HostedNotebook { state, settles_at: self.now });
    }

    /// `Err` has the code of a refusal.
    pub fn change_notebook(&mut self, call: &Call) -> Result<(), &'static str> {
        let (Call::Stop { name } | Call::Start { name }) = call;
        let (status, longest) = match (call, self.notebooks[name].status()) {
            (Call::Stop { .. }, Status::InService) => (Status::Stopping, Span::minutes(12)),
            (Call::Start { .. }, _) if self.chance_in_a_storm(0.1) || !self.finds_capacity(name) => {
                return Err("ResourceLimitExceeded");
            }
            (Call::Start { .. }, Status::Stopped | Status::Failed) => (Status::Pending, Span::minutes(50)),
            _ => return Err("ValidationException"),
        };
        let settles_at = self.now + Span::minutes(1) + self.transition(Span::minutes(4), longest);
        let own = self.notebooks.get_mut(name).unwrap();
        *own.state.change(self.is_stormy, &mut self.rng, self.now) = (status, self.now);
        own.settles_at = settles_at;
        Ok(())
    }

    /// As its owner, if it is at rest. Returns whether it is now as they want it.
    pub fn set_notebook(&mut self, name: &str, wanted: Status) -> bool {
        let own = self.notebooks.get_mut(name).unwrap();
        if ![wanted, Status::Pending, Status::Stopping].contains(&own.status()) {
            own.state.live = (wanted, self.now);
        }
        own.status() == wanted
    }

    pub(super) fn settle_notebooks(&mut self) {
        for own in self.notebooks.values_mut().filter(|own| own.settles_at <= self.now) {
            let status = match own.status() {
                Status::Pending if self.is_stormy && self.rng.f64() < 0.35 => Status::Failed,
                Status::Pending => Status::InService,
                Status::Stopping => Status::Stopped,
                _ => continue,
            };
            own.state.live = (status, own.settles_at);
        }
    }

    fn describe_notebook(&mut self, name: &str) -> Notebook {
        let (status, modified_at) = self.notebooks[name].state.read(&mut self.rng, self.now);
        Notebook::new(name, format!("arn:notebook-instance/{name}"), "ml.g5.xlarge", status, modified_at)
    }
}

#[async_trait(?Send)]
impl Notebooks for Access<'_> {
    async fn notebooks(&self) -> Result<Vec<Notebook>, Fault> {
        self.call_with(|world| {
            Vec::from_iter(world.notebooks.keys().cloned()).iter().map(|name| world.describe_notebook(name)).collect()
        })
        .await
    }

    async fn notebook(&self, name: &str) -> Result<Option<Notebook>, Fault> {
        self.call_with(|world| {
            self.process.last_reread.replace(Some((world.scope.clone(), vec![name.to_owned()])));
            Some(Notebook { platform: Fetched::Known(None), ..world.describe_notebook(name) })
        })
        .await
    }

    fn notebook_metrics(&self, name: &str, gpus: u32) -> Vec<Metric> {
        notebook_metrics(name, gpus)
    }
}
