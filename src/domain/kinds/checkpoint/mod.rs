//! Checkpoints in S3: what their names say, which objects make one up, whether it is whole, and whether it is stale.

pub mod bucket;
pub mod counter;
pub mod data;
pub mod layouts;
pub mod lineage;
pub mod listing;
pub mod names;
pub mod operation;
pub mod pointers;
mod price;
mod prune;
pub mod retention;
pub mod scores;
pub mod stale;
pub mod summary;
#[cfg(test)]
mod tests;
pub mod trainer_state;
mod unprune;

use std::mem::take;

use self::data::{Run, Tree};
use super::estate::Estate;
use super::{ConditionDefinition, Definition, IdSyntax, LedgerKind, Platform, RuleKey, TypeNames, WindowLimits};
use crate::domain::policy::{Action, Condition, Identity};
use crate::domain::time::Span;

pub const DEFINITION: Definition = Definition {
    id: IdSyntax::S3Address,
    platform: Platform::Aws,
    ledger: LedgerKind::Storage,
    made_of: None,
    conditions: &[ConditionDefinition {
        when: Condition::Stale,
        remedies: &[Action::Delete],
        window: Some(WindowLimits { default: Span::days(30), shortest: Span::ZERO, longest: Span::LONGEST }),
        keys: &[RuleKey::Retention],
    }],
    default_grace: Span::days(7),
    types: TypeNames::None,
    console_page: None,
    most_tags: 10,
    is_tagged_in_parts: true,
    has_repeatable_calls: true,
    // A warning from version 0 rests on similar names alone, without proof, so it is sent again.
    verdict_version: 1,
    judge: stale::judge_all,
    is_fetched: |estate| estate.trees.is_fetched(),
    speaks_for: |estate, address| {
        estate.trees().iter().any(|tree| tree.listing.known().is_some() && address.starts_with(&tree.root.to_string()))
    },
    absorb: |estate, part| (estate.trees, estate.references) = (take(&mut part.trees), take(&mut part.references)),
    identities: |estate, see| {
        for (tree, run) in estate.runs() {
            for checkpoint in &run.checkpoints {
                let id = tree.address(run, checkpoint).to_string();
                see(Identity { scope: &estate.scope, id: &id, name: Some(&checkpoint.name), tags: None });
            }
        }
    },
    plots: |_, _| Vec::new(),
    live: None,
    note_unused: None,
    counted_instances: None,
    replay: None,
};

impl Estate {
    pub fn trees(&self) -> &[Tree] {
        self.trees.items()
    }

    fn runs(&self) -> impl Iterator<Item = (&Tree, &Run)> {
        self.trees().iter().flat_map(|tree| tree.runs.iter().map(move |run| (tree, run)))
    }
}
