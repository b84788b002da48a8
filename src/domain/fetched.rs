//! The result of asking AWS for something.

use serde::{Deserialize, Serialize};

/// The code of a refusal that says only that one machine cannot be sent a command.
pub const UNREACHABLE_HOST: &str = "UnreachableHost";

/// A call that did not give what was asked for.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[error("{message}")]
pub struct Fault {
    pub kind: FaultKind,
    /// The service's error code, where it gave one.
    pub code: String,
    pub message: String,
    /// Whether a service control policy refused it, which no change to the role could mend.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub by_organization: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum FaultKind {
    /// The service said no, and changed nothing.
    Refused,
    /// The service said "not so fast", and changed nothing.
    Throttled,
    /// No clear answer came, so the call may or may not have taken effect.
    Unanswered,
    /// The sweep's deadline came first.
    OutOfTime,
}

impl Fault {
    pub fn new(kind: FaultKind, code: impl Into<String>, message: impl Into<String>) -> Self {
        Self { kind, code: code.into(), message: message.into(), by_organization: false }
    }

    pub fn refused(message: impl Into<String>) -> Self {
        Self::new(FaultKind::Refused, "", message)
    }

    pub fn unanswered(message: impl Into<String>) -> Self {
        Self::new(FaultKind::Unanswered, "", message)
    }
}

/// Its message names the call and the resource.
impl From<Fault> for String {
    fn from(fault: Fault) -> Self {
        fault.message
    }
}

/// Why AWS does not know who is calling.
#[derive(Debug, thiserror::Error)]
#[error("{cause}: {fix}")]
pub struct SignInError {
    pub cause: String,
    pub fix: &'static str,
}

impl SignInError {
    pub fn new(cause: impl Into<String>, fix: &'static str) -> Self {
        Self { cause: cause.into(), fix }
    }
}

/// A field that can fail to load. Only `Known` may count in favour of an action.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[expect(clippy::enum_variant_names, reason = "captures store these names")]
pub enum Fetched<T> {
    Known(T),
    Failed(String),
    #[default]
    NotFetched,
}

impl<T> Fetched<T> {
    pub fn known(&self) -> Option<&T> {
        self.get().ok()
    }

    pub fn known_mut(&mut self) -> Option<&mut T> {
        if let Self::Known(value) = self { Some(value) } else { None }
    }

    /// The value, or why there is none.
    pub fn get(&self) -> Result<&T, &str> {
        match self {
            Self::Known(value) => Ok(value),
            Self::Failed(why) => Err(why),
            Self::NotFetched => Err("it was not fetched"),
        }
    }

    pub fn is_fetched(&self) -> bool {
        !self.is_not_fetched()
    }

    pub fn is_not_fetched(&self) -> bool {
        matches!(self, Self::NotFetched)
    }
}

impl<T> Fetched<Vec<T>> {
    /// Empty unless it is known.
    pub fn items(&self) -> &[T] {
        self.known().map_or(&[], Vec::as_slice)
    }
}

impl<T> From<Result<T, Fault>> for Fetched<T> {
    fn from(result: Result<T, Fault>) -> Self {
        result.map_or_else(|fault| Self::Failed(fault.message), Self::Known)
    }
}
