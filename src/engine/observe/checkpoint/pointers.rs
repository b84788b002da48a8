//! Reads the small files of each run in which a checkpoint could go: first the steps that they state, then the pointers.

use std::collections::BTreeMap;

use crate::domain::fetched::Fault;
use crate::domain::kind::Kind;
use crate::domain::kinds::checkpoint::data::{Pointer, Run, StatedStep, Tree};
use crate::domain::kinds::checkpoint::lineage::{Lineage, Standing};
use crate::domain::kinds::checkpoint::pointers::{self, Role};
use crate::domain::kinds::checkpoint::retention::{heeded, plain_reason};
use crate::domain::kinds::checkpoint::stale::covers;
use crate::domain::kinds::checkpoint::trainer_state;
use crate::domain::kinds::estate::Estate;
use crate::domain::s3::S3Address;
use crate::engine::each;
use crate::engine::observe::ports::Observe;
use crate::engine::observe::{ObserveRequest, metrics};

const SMALL_READS_AT_ONCE: usize = 32;
/// Each can be 16 MiB.
const LARGE_READS_AT_ONCE: usize = 4;
const LARGEST_SMALL_READ: u64 = 256 << 10;

/// Returns whether any run could lose a checkpoint.
pub async fn read(cloud: &dyn Observe, request: ObserveRequest<'_>, tree: &mut Tree, estate: &mut Estate) -> bool {
    let wanted: Vec<bool> =
        tree.runs.iter().map(|run| request.is_thorough() || could_lose_one(request, tree, run)).collect();
    let mut runs =
        Vec::from_iter(tree.runs.iter_mut().zip(wanted).filter_map(|(run, is_wanted)| is_wanted.then_some(run)));
    read_steps(cloud, &tree.root, &mut runs, estate).await;
    read_pointers(cloud, request, &tree.root, &mut runs, estate).await;
    !runs.is_empty()
}

fn could_lose_one(request: ObserveRequest<'_>, tree: &Tree, run: &Run) -> bool {
    request.rules(Kind::Checkpoint).any(|rule| {
        run.checkpoints.iter().zip(Lineage::of(run, rule).standings).any(|(checkpoint, standing)| {
            standing == Standing::Superseded
                && covers(rule, &tree.address(run, checkpoint))
                && plain_reason(tree, run, checkpoint, rule, request.now).is_none()
        })
    })
}

async fn read_steps(cloud: &dyn Observe, root: &S3Address, runs: &mut [&mut Run], estate: &mut Estate) {
    let states = runs.iter_mut().flat_map(|run| {
        let is_state = |pointer: &&Pointer| Role::of(&pointer.key) == Role::TrainerState;
        let by_name = run.pointers.iter().filter(is_state).filter_map(|state| Some((state.within.as_ref()?, state)));
        let by_name = BTreeMap::from_iter(by_name);
        run.checkpoints.iter_mut().filter_map(move |it| Some((*by_name.get(&it.name)?, &mut it.stated_step)))
    });
    let read = async |(state, into): (&Pointer, &mut StatedStep)| {
        let address = root.with_key(&state.key);
        let step = stated_step(cloud, &address).await;
        *into = *step.as_ref().unwrap_or(&StatedStep::Unreadable);
        Some((address.to_string(), step.err()?))
    };
    metrics::note(estate, each(states, SMALL_READS_AT_ONCE, read).await.into_iter().flatten().collect());
}

async fn stated_step(cloud: &dyn Observe, address: &S3Address) -> Result<StatedStep, Fault> {
    for limit in [trainer_state::HEAD, pointers::LARGEST] {
        let Some(bytes) = cloud.read_object(address, limit).await? else { break };
        match trainer_state::step(&bytes) {
            Some(step) => return Ok(step),
            None if bytes.len() > limit => {}
            None if pointers::read(&address.key, &bytes).is_ok() => return Ok(StatedStep::None),
            None => break,
        }
    }
    Ok(StatedStep::Unreadable)
}

async fn read_pointers(
    cloud: &dyn Observe,
    request: ObserveRequest<'_>,
    root: &S3Address,
    runs: &mut [&mut Run],
    estate: &mut Estate,
) {
    let mut wanted: BTreeMap<String, u64> = BTreeMap::new();
    for (run, rule) in runs.iter().flat_map(|run| request.rules(Kind::Checkpoint).map(move |rule| (run, rule))) {
        wanted.extend(heeded(run, &Lineage::of(run, rule)).map(|pointer| (pointer.key.clone(), pointer.size)));
    }
    let read = async |(key, size): (String, u64)| {
        let too_large = || Ok(Err(format!("it is over the limit of {} MiB", pointers::LARGEST >> 20)));
        if size > pointers::LARGEST as u64 {
            return (key, too_large());
        }
        let text = match cloud.read_object(&root.with_key(&key), pointers::LARGEST).await {
            Ok(Some(bytes)) if bytes.len() > pointers::LARGEST => too_large(),
            Ok(Some(bytes)) => Ok(pointers::read(&key, &bytes)),
            Ok(None) => Ok(Err("it vanished while the run was being read".to_owned())),
            Err(fault) => Err(fault),
        };
        (key, text)
    };
    let (small, large): (Vec<_>, Vec<_>) = wanted.into_iter().partition(|(_, size)| *size <= LARGEST_SMALL_READ);
    let (small, large) =
        futures::join!(each(small, SMALL_READS_AT_ONCE, &read), each(large, LARGE_READS_AT_ONCE, &read));
    let mut texts = BTreeMap::new();
    for (key, result) in small.into_iter().chain(large) {
        let text = result.unwrap_or_else(|fault| {
            estate.note_fault(Some(&root.with_key(&key).to_string()), &fault);
            Err(fault.message)
        });
        texts.insert(key, text);
    }
    for pointer in runs.iter_mut().flat_map(|run| &mut run.pointers) {
        if let Some(text) = texts.get(&pointer.key) {
            pointer.set(text);
        }
    }
}
