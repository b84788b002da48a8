//! Several policies can share a ledger. Each leaves the others' warnings alone, until those expire.

use std::collections::BTreeSet;

use super::STALE_AFTER_DUE;
use crate::domain::entries::Warning;
use crate::domain::ledger::Ledger;
use crate::domain::policy::Policy;
use crate::domain::time::{Span, Time};

/// A notice is never due, so this is how long one outlives its rule.
const NOTICE_LASTS: Span = Span::days(30);

/// Leaves under each rule's name only that rule's warning. A namesake's goes under the name and its source.
///
/// Other settings from the same `source` are an edit and not a namesake, and the planner voids that warning.
/// A copy of the policy that is kept elsewhere shares its warnings.
pub fn set_apart(ledger: &mut Ledger, policy: &Policy, source: &str, now: Time) {
    let own = BTreeSet::from_iter(policy.rules.iter().map(|rule| (rule.resource, rule.name.as_str())));
    let whole = policy.fingerprint();
    let has_expired = |warning: &Warning| {
        warning.due_at.map_or(warning.delivered_at + NOTICE_LASTS, |due| due + STALE_AFTER_DUE) < now
    };
    for (kind, _, entry) in ledger.resources.all_mut() {
        for (key, warning) in std::mem::take(&mut entry.warnings) {
            let name = warning.rule_name(&key);
            let is_ours = warning.policy.as_ref().is_none_or(|theirs| theirs == source)
                || warning.policy_settings.as_ref() == Some(&whole);
            let key = match own.contains(&(kind, name)) {
                true if is_ours => name.to_owned(),
                _ if has_expired(&warning) => continue,
                true => format!("{name}@{}", warning.policy.as_deref().unwrap_or_default()),
                false => key,
            };
            entry.warnings.insert(key, warning);
        }
    }
}
