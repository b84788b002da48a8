//! The one list of the kinds of resource. Rules, findings and stored records carry their names, and `kinds` says what each is.

use serde::{Deserialize, Serialize};
use strum::VariantArray;

/// Hands every kind, with its modules' name and its operations, to a macro that makes one layer's table of them.
/// A kind that lacks its module in any layer then does not compile.
macro_rules! with_kinds {
    ($make:ident) => {
        $make! {
            Instance(instance): [Stop, Start, Wake, Resize];
            Endpoint(endpoint): [ChangeEndpoint, DeleteEndpoint, RestoreEndpoint, ScaleToZero, RestoreScaling];
            Volume(volume): [DeleteVolume, RestoreVolume];
            Checkpoint(checkpoint): [Prune, Unprune];
            Other(other): [];
            Group(group): [ScaleDown, RestoreGroup];
            Notebook(notebook): [StopNotebook, StartNotebook];
            Workload(workload): [Suspend, Resume];
        }
    };
}

pub(crate) use with_kinds;

macro_rules! names {
    ($($kind:ident($module:ident): $operations:tt;)+) => {
        #[derive(
            Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, strum::Display, VariantArray,
        )]
        #[serde(rename_all = "lowercase")]
        #[strum(serialize_all = "lowercase")]
        pub enum Kind {
            $($kind,)+
        }
    };
}

with_kinds!(names);
