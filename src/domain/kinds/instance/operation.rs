//! What the operations on instances call, and what they look at.

use std::collections::BTreeSet;

use super::data::Instance;
pub use super::resize::Resize;
pub use super::start::Start;
pub use super::stop::Stop;
pub use super::wake::Wake;
use crate::domain::host::{Question, Reply};
use crate::domain::kinds::operation;

pub type Next = operation::Next<Call>;
pub type Situation<'a> = operation::Situation<'a, Seen>;

#[derive(Clone, Debug, PartialEq)]
pub enum Call {
    StopInstance { id: String },
    StartInstance { id: String },
    ChangeInstanceType { id: String, to: String },
    AskHost { id: String, question: Question },
}

#[derive(Debug, Default)]
pub struct Seen {
    /// `None` means that it does not exist.
    pub instance: Option<Instance>,
    /// The types that its zone offers. They are read only for a wake that finds no capacity.
    pub offered: Option<BTreeSet<String>>,
    /// The machine's reply to the operation's latest question, while it gets ready to stop.
    pub reply: Reply,
}
