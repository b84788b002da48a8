//! Every permission that this module's calls need, and those that nothing of gpusweep's may ever have.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use strum::VariantArray;

use super::kinds::{self, Permissions};
use super::{account, cloudwatch, cost_explorer, members, organization, prices, s3, sagemaker, simulator};
use crate::domain::access::{Access, Grant, Test};
use crate::domain::fetched::Fault;
use crate::domain::hours::ALWAYS;
use crate::domain::kind::Kind;
use crate::domain::tags::{HOURS, KEEP, OFF, SNOOZE_UNTIL, STATUS, STOP_AT, STOPPED_PATTERN};

/// `ForAllValues` holds of a call that names no key, and such a DeleteTags removes them all.
const NAMES_A_TAG: Test = ("Null", "aws:TagKeys", &["false"]);
/// gpusweep's own tags, and those of the policy's `set_tags`.
pub const ONLY_MARKS: &[Test] = &[("ForAllValues:StringLike", "aws:TagKeys", &["{tag}"]), NAMES_A_TAG];
pub const ONLY_STATUS: &[Test] = &[("ForAllValues:StringEquals", "aws:TagKeys", &[STATUS]), NAMES_A_TAG];
pub const ONLY_SNOOZE: &[Test] = &[("ForAllValues:StringEquals", "aws:TagKeys", &[SNOOZE_UNTIL]), NAMES_A_TAG];
pub const ONLY_SNOOZE_OR_TIMER: &[Test] =
    &[("ForAllValues:StringEquals", "aws:TagKeys", &[SNOOZE_UNTIL, STOP_AT]), NAMES_A_TAG];
pub const OPTS_OUT: &[Test] = &[
    ("ForAllValues:StringEquals", "aws:TagKeys", &[HOURS]),
    ("StringEquals", "aws:RequestTag/gpusweep:hours", &[ALWAYS]),
];
/// The buttons' role cannot write this status, so it can start only what a sweep has marked.
pub const WAS_STOPPED: Test = ("StringLike", "aws:ResourceTag/gpusweep:status", &[STOPPED_PATTERN]);
pub const THROUGH_S3: Test = ("StringLike", "kms:ViaService", &["s3.*"]);

const KEEP_KEY: &str = "aws:ResourceTag/gpusweep:keep";
const HAS_KEEP: Test = ("Null", KEEP_KEY, &["false"]);
const KEEP_IS_ON: Test = ("StringNotEqualsIgnoreCase", KEEP_KEY, &OFF);

/// Adds the fix to a refusal that comes from a key, which S3 and SSM name only in their message.
pub fn with_fix_for_key(fault: Fault) -> Fault {
    if !["kms:Decrypt", "kms:GenerateDataKey"].iter().any(|action| fault.message.contains(action)) {
        return fault;
    }
    Fault { message: format!("{fault}. Give that key to `gpusweep iam --kms-key`, or the stack's KmsKeys"), ..fault }
}

pub fn grants() -> Vec<Grant> {
    static DESTRUCTIVE: LazyLock<Vec<&str>> = LazyLock::new(|| of_every_kind(|kind| kind.destructive));
    static TAGGING: LazyLock<Vec<&str>> = LazyLock::new(|| of_every_kind(|kind| kind.tagging));
    const NAMES_KEEP: Test = ("ForAnyValue:StringEqualsIgnoreCase", "aws:TagKeys", &[KEEP]);
    let deny = |sid, actions, tests| Grant::new(sid, Access::Act, actions).on(&["*"]).only_if(tests).denied();
    let denials = [
        deny("NeverTouchKept", &DESTRUCTIVE, &[HAS_KEEP, KEEP_IS_ON]),
        deny("NeverUnkeep", &TAGGING, &[HAS_KEEP, KEEP_IS_ON, NAMES_KEEP]),
    ];
    let first =
        [account::GRANTS, s3::GRANTS, members::GRANTS, organization::GRANTS, s3::store::GRANTS, cloudwatch::GRANTS];
    let of_kinds = Kind::VARIANTS.iter().flat_map(|kind| kinds::permissions(*kind).grants).copied();
    let last = [prices::GRANTS, cost_explorer::GRANTS, sagemaker::training::GRANTS, simulator::GRANTS];
    first.into_iter().chain(of_kinds).chain(last).flatten().copied().chain(denials).collect()
}

fn of_every_kind(actions: fn(Permissions) -> &'static [&'static str]) -> Vec<&'static str> {
    let all = Kind::VARIANTS.iter().flat_map(|kind| actions(kinds::permissions(*kind)));
    Vec::from_iter(BTreeSet::from_iter(all.copied()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_grant_has_its_own_name_and_spells_out_its_actions() {
        let all = grants();
        let names: BTreeSet<_> = all.iter().map(|grant| grant.sid).collect();
        assert_eq!(names.len(), all.len());
        assert!(all.iter().flat_map(|grant| grant.actions).all(|action| !action.contains(['*', '?'])));
    }
}
