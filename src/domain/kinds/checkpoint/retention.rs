//! Why a checkpoint stays, though a later one may continue its training.

use std::collections::BTreeMap;

use super::counter::Counter;
use super::data::{Checkpoint, KEEP_OBJECT, Pointer, References, Run, StatedStep, Tree, is_member};
use super::lineage::{Lineage, Standing};
use super::pointers::{self, Role};
use super::{names, trainer_state};
use crate::domain::fetched::Fetched;
use crate::domain::policy::Rule;
use crate::domain::s3::S3Address;
use crate::domain::time::Time;

/// What a run's pointers say of its checkpoints.
#[derive(Default)]
pub struct Pointed {
    /// Why each stays, by its name.
    reasons: BTreeMap<String, String>,
    pub tells_the_best: bool,
}

/// Why a checkpoint stays whatever its standing, from the listing alone.
pub fn plain_reason(tree: &Tree, run: &Run, checkpoint: &Checkpoint, rule: &Rule, now: Time) -> Option<String> {
    let path = format!("{}{}/", run.folder, checkpoint.name);
    let stated = Counter::stated_by(rule, &checkpoint.name);
    let constant = stated.as_ref().map_or(&checkpoint.name, |counter| &counter.rest);
    if let Some(folder) = tree.kept_folders.iter().find(|folder| path.starts_with(*folder) || folder.starts_with(&path))
    {
        Some(format!("{} keeps it", tree.root.with_key(format!("{folder}{KEEP_OBJECT}"))))
    } else if let Some(distinction) = names::distinction(&checkpoint.name, constant) {
        Some(distinction.to_owned())
    } else if checkpoint.holds_best {
        Some("it holds a file that is named as the best".to_owned())
    } else {
        (now - checkpoint.tally.newest <= rule.window)
            .then(|| format!("it was written within the last {}", rule.window))
    }
}

/// The pointers that count. A superseded checkpoint's own state names what was best back then, so it is left out.
/// Its Orbax scores still count.
pub fn heeded<'a>(run: &'a Run, lineage: &Lineage) -> impl Iterator<Item = &'a Pointer> + use<'a> {
    let all = run.checkpoints.iter().zip(&lineage.standings);
    let is_superseded: BTreeMap<_, _> =
        all.map(|(it, standing)| (&it.name, *standing == Standing::Superseded)).collect();
    run.pointers.iter().filter(move |pointer| {
        Role::of(&pointer.key) == Role::OrbaxScores
            || pointer.within.as_ref().is_none_or(|name| is_superseded.get(name) != Some(&true))
    })
}

impl Pointed {
    /// An error if any pointer that counts could not be read.
    pub fn of(run: &Run, lineage: &Lineage) -> Result<Self, String> {
        let index = Index::of(run);
        let mut pointed = Self { tells_the_best: run.has_best_copy, ..Self::default() };
        let mut metrics: BTreeMap<&str, Vec<(f64, &Checkpoint)>> = BTreeMap::new();
        for pointer in heeded(run, lineage) {
            let key = &pointer.key;
            let words =
                pointer.names.get().map_err(|why| format!("its run's pointer {key} could not be read: {why}"))?;
            let file = key.strip_prefix(&run.folder).unwrap_or(key);
            for checkpoint in words.iter().flat_map(|word| index.named_by(word)) {
                pointed.keep(checkpoint, || format!("the pointer {file} names it"));
                pointed.tells_the_best |= Role::of(key) == Role::Best;
            }
            pointed.tells_the_best |= Role::of(key) == Role::TrainerState && !words.is_empty();
            for score in &pointer.scores {
                let scored = index.by_name.get(&score.checkpoint).into_iter().flatten();
                metrics.entry(&score.metric).or_default().extend(scored.map(|checkpoint| (score.value, *checkpoint)));
            }
        }
        for (metric, scores) in metrics {
            pointed.keep_both_ends(metric, &scores);
        }
        Ok(pointed)
    }

    pub fn reason(&self, checkpoint: &Checkpoint) -> Option<&String> {
        self.reasons.get(&checkpoint.name)
    }

    /// Whether more or less is better is not stored. Of several with one score, the latest stands for them.
    fn keep_both_ends(&mut self, metric: &str, scores: &[(f64, &Checkpoint)]) {
        for (end, sign) in [("lowest", -1.0), ("highest", 1.0)] {
            let best = scores.iter().max_by(|a, b| (sign * a.0).total_cmp(&(sign * b.0)).then(a.1.step.cmp(&b.1.step)));
            if let Some((_, checkpoint)) = best {
                self.keep(checkpoint, || format!("it has its run's {end} {metric}, which may be the best"));
                self.tells_the_best = true;
            }
        }
    }

    fn keep(&mut self, checkpoint: &Checkpoint, reason: impl FnOnce() -> String) {
        self.reasons.entry(checkpoint.name.clone()).or_insert_with(reason);
    }
}

/// A run's checkpoints, by all that a pointer may call them.
#[derive(Default)]
struct Index<'a> {
    by_name: BTreeMap<String, Vec<&'a Checkpoint>>,
    by_number: BTreeMap<u64, Vec<&'a Checkpoint>>,
}

impl<'a> Index<'a> {
    fn of(run: &'a Run) -> Self {
        let mut index = Self::default();
        for checkpoint in run.checkpoints.iter().filter(|_| !run.pointers.is_empty()) {
            let stated = if let StatedStep::Is(step) = checkpoint.stated_step { Some(step) } else { None };
            let name = &checkpoint.name;
            let stems = name.match_indices('.').map(|(dot, _)| name[..dot].to_owned());
            // Ray renames the Trainer's checkpoints, which still point at each other by their first names.
            for name in stems.chain([name.clone()]).chain(stated.map(trainer_state::folder_of)) {
                index.by_name.entry(name).or_default().push(checkpoint);
            }
            for number in checkpoint.step.iter().copied().chain(stated) {
                index.by_number.entry(number).or_default().push(checkpoint);
            }
        }
        index
    }

    /// Megatron and Orbax point by number; the others by name, with or without its extension, or by one of its files.
    fn named_by(&self, word: &str) -> impl Iterator<Item = &'a Checkpoint> {
        let group = names::file_group(word).and_then(|group| self.by_name.get(&group.name));
        let by_name = self.by_name.get(word).or(group);
        let by_number = || self.by_number.get(&pointers::number_in(word)?);
        by_name.or_else(by_number).into_iter().flatten().copied()
    }
}

/// Why a checkpoint stays, because SageMaker needs it. An error if that cannot be known.
pub fn needed_by(address: &S3Address, references: &Fetched<References>) -> Result<Option<String>, String> {
    let references = references.get().map_err(|why| format!("SageMaker's references could not be read: {why}"))?;
    let names_it = |named: &S3Address| {
        named.bucket == address.bucket
            && (named.key == address.key || named.as_folder().holds(address) || is_member(&address.key, &named.key))
    };
    Ok(references
        .iter()
        .find(|(_, named)| named.iter().any(names_it))
        .map(|(holder, _)| format!("SageMaker's {} names it", String::from(holder.clone()))))
}
