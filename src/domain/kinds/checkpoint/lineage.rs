//! Which checkpoints are proven to be superseded: a later, complete one continues the same training.

use std::collections::BTreeMap;

use super::counter::Counter;
use super::data::{Checkpoint, Run, StatedStep};
use super::layouts::Layout;
use crate::domain::policy::Rule;
use crate::domain::time::Span;

/// Objects that are copied to S3 together arrive in any order, so times this close say nothing of which came first.
const UPLOADED_TOGETHER: Span = Span::minutes(1);

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Standing {
    Incomplete,
    FinalModel,
    /// Why not, and what would settle it.
    Unproven(String, Remedy),
    /// Among the last `keep_last` of its training.
    Last,
    Superseded,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Remedy {
    StateThePattern,
    LookAtIt,
}

/// What one rule makes of each of a run's checkpoints, in their order.
pub struct Lineage {
    pub standings: Vec<Standing>,
}

struct Link<'a> {
    position: usize,
    checkpoint: &'a Checkpoint,
    counter: Counter,
}

impl Lineage {
    pub fn of(run: &Run, rule: &Rule) -> Self {
        let mut standings = vec![Standing::Last; run.checkpoints.len()];
        let mut series: BTreeMap<_, Vec<Link<'_>>> = BTreeMap::new();
        for (position, checkpoint) in run.checkpoints.iter().enumerate() {
            match counter(checkpoint, rule) {
                Ok(counter) => {
                    let key = (counter.rest.clone(), checkpoint.layout, checkpoint.shard_numbers);
                    series.entry(key).or_default().push(Link { position, checkpoint, counter });
                }
                Err(standing) => standings[position] = standing,
            }
        }
        let has_rivals = series.len() > 1;
        for links in series.values_mut() {
            sort_by_writing(links);
            let lone = match links.len() {
                1 if !has_rivals => Standing::Last,
                1 => Standing::Unproven(
                    "its siblings differ from it in more than their step, so each may be a separate model".to_owned(),
                    Remedy::StateThePattern,
                ),
                _ => Standing::Unproven(
                    "its step and its time of writing do not rise together with its siblings'".to_owned(),
                    Remedy::LookAtIt,
                ),
            };
            // Where the steps fall back, training began again or another run wrote here. Each keeps its own last.
            for training in links.chunk_by(Link::is_continued_by) {
                if let [only] = training {
                    standings[only.position] = lone.clone();
                }
                superseded(training, rule.keep_last)
                    .iter()
                    .for_each(|link| standings[link.position] = Standing::Superseded);
            }
        }
        Self { standings }
    }

    /// Those that the proof rests on.
    pub fn last<'a>(&self, run: &'a Run) -> impl Iterator<Item = &'a Checkpoint> {
        let all = run.checkpoints.iter().zip(&self.standings);
        all.filter_map(|(checkpoint, standing)| (*standing == Standing::Last).then_some(checkpoint))
    }

    /// For a checkpoint that gpusweep has begun to delete, and that is incomplete by its doing.
    pub fn has_successor(&self, run: &Run, begun: &Checkpoint, rule: &Rule) -> bool {
        self.last(run).any(|later| {
            let as_it_was = Checkpoint { layout: later.layout, stated_step: StatedStep::None, ..begun.clone() };
            let both = counter(&as_it_was, rule).ok().zip(counter(later, rule).ok());
            both.is_some_and(|(own, later)| own.rest == later.rest && own.precedes(&later))
        })
    }
}

impl Link<'_> {
    fn is_continued_by(&self, next: &Self) -> bool {
        let agrees = match (self.checkpoint.stated_step, next.checkpoint.stated_step) {
            (StatedStep::Is(own), StatedStep::Is(later)) => own < later,
            _ => true,
        };
        agrees && self.counter.precedes(&next.counter)
    }
}

fn counter(checkpoint: &Checkpoint, rule: &Rule) -> Result<Counter, Standing> {
    let layout = checkpoint.layout.ok_or(Standing::Incomplete)?;
    if layout == Layout::FinalModel {
        return Err(Standing::FinalModel);
    }
    let stated = Counter::stated_by(rule, &checkpoint.name);
    let counter = stated.map_or_else(|| Counter::of(&checkpoint.name, layout), Ok);
    let counter = counter.map_err(|why| Standing::Unproven(why.to_owned(), Remedy::StateThePattern))?;
    match checkpoint.stated_step {
        // Ray counts its checkpoints, and not their steps.
        StatedStep::Is(step) if layout != Layout::Ray && counter.step.last() != Some(&step) => {
            let why = format!("its trainer_state.json is of step {step}, which its name does not say");
            Err(Standing::Unproven(why, Remedy::LookAtIt))
        }
        _ => Ok(counter),
    }
}

fn sort_by_writing(links: &mut [Link<'_>]) {
    let written = |link: &Link<'_>| link.checkpoint.tally.newest;
    links.sort_by_key(written);
    for upload in links.chunk_by_mut(|earlier, later| written(later) - written(earlier) <= UPLOADED_TOGETHER) {
        upload.sort_by(|a, b| a.counter.step.cmp(&b.counter.step));
    }
}

/// Those before the last `keep_last`. One with fewer objects than the one before may lack a rank, so it does not count.
fn superseded<'a, 'b>(training: &'a [Link<'b>], keep_last: usize) -> &'a [Link<'b>] {
    let objects = |place: usize| training[place].checkpoint.tally.objects;
    let mut whole = (0..training.len()).rev().filter(|place| *place == 0 || objects(*place) >= objects(place - 1));
    &training[..whole.nth(keep_last.saturating_sub(1)).unwrap_or(0)]
}
