//! Each kind of resource has a folder here, with its data, verdicts, guards, operations and words.
//! Code outside this module knows a kind only by its [`Definition`] and its operations.

pub mod checkpoint;
mod definition;
pub mod endpoint;
pub mod estate;
pub mod gpu_memory;
pub mod group;
pub mod instance;
mod join;
pub mod judge;
pub mod managers;
mod names;
pub mod notebook;
pub mod operation;
pub mod other;
mod overlap;
pub mod replay;
pub mod saving;
pub mod volume;
pub mod workload;

pub use self::checkpoint::data::objects_read_above;
pub use self::checkpoint::stale::retain_runs;
pub use self::checkpoint::summary::of_run as summarize_run;
pub use self::definition::{
    ConditionDefinition, Definition, IdSyntax, LedgerKind, Platform, RuleKey, TypeNames, WindowLimits,
};
use self::join::join_kinds;
pub use self::judge::undo_by_hand;
pub use self::names::{
    Named, could_be_id_of, is_unrequested, kind_by_form, namespace_of, parse_any_name, parse_name, plain_id, spelling,
};
use self::operation::{Effects, Next, Operation, Steps};
pub use self::overlap::Overlap;
pub use self::volume::SafetySnapshot;
use super::kind::{Kind, with_kinds};
use super::progress::Journal;
use super::time::Time;

with_kinds!(join_kinds);
