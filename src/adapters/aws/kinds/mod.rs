//! Every call that changes a swept resource starts here, in its kind's file, beside the permissions that the kind needs.

mod checkpoint;
mod endpoint;
mod group;
mod instance;
mod notebook;
mod other;
mod volume;
mod workload;

use async_trait::async_trait;

use super::Regional;
use crate::domain::access::Grant;
use crate::domain::fetched::Fault;
use crate::domain::kind::{Kind, with_kinds};
use crate::domain::kinds::Call;
use crate::domain::tags::Tags;
use crate::domain::target::Target;
use crate::engine::ports::Act;

pub struct Actor {
    /// Clients that never retry.
    pub once: Regional,
    /// For tags, which can be written twice without harm.
    pub retrying: Regional,
}

pub struct Permissions {
    pub grants: &'static [&'static [Grant]],
    /// The actions that IAM must deny on a resource that is tagged to be kept.
    pub destructive: &'static [&'static str],
    /// Those that could take that tag off.
    pub tagging: &'static [&'static str],
}

macro_rules! join_adapters {
    ($($kind:ident($module:ident): $operations:tt;)+) => {
        pub fn permissions(kind: Kind) -> Permissions {
            match kind { $(Kind::$kind => $module::PERMISSIONS,)+ }
        }

        #[async_trait(?Send)]
        impl Act for Actor {
            async fn call(&self, call: &Call) -> Result<Option<String>, Fault> {
                match call { $(Call::$kind(call) => $module::call(self, call).await,)+ }
            }

            async fn tag(&self, Target { kind, id }: &Target, tags: &Tags) -> Result<(), Fault> {
                match kind { $(Kind::$kind => $module::tag(&self.retrying, id, tags).await,)+ }
            }

            async fn untag(&self, Target { kind, id }: &Target, key: &str) -> Result<(), Fault> {
                match kind { $(Kind::$kind => $module::untag(&self.retrying, id, key).await,)+ }
            }
        }
    };
}

with_kinds!(join_adapters);
