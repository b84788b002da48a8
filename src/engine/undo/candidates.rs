//! Finds the actions that an id, a run or an S3 address stands for, and says what undoing each would do.

use std::collections::{BTreeMap, BTreeSet};

use crate::domain::finding::Finding;
use crate::domain::kinds::{LedgerKind, OperationSpec};
use crate::domain::ledger::Ledger;
use crate::domain::progress::Conclusion;
use crate::domain::s3::S3Address;
use crate::domain::scope::Scope;
use crate::domain::summary::{Summary, actions};
use crate::domain::target::Target;
use crate::domain::time::Time;
use crate::engine::ports::Store;
use crate::engine::records::index::{self, Ledgers};
use crate::engine::records::{StoreError, history, ledger};
use crate::engine::{Run, each, try_each};

const AT_ONCE: usize = 32;

/// An action that `undo` was asked about.
pub struct Candidate {
    pub finding: Finding,
    pub acted_at: Time,
    /// Any later action on the resource is undone first.
    pub operation: String,
    /// What undoing it will do, or why there is nothing to do.
    pub prospect: Result<String, Obstacle>,
    /// Every operation on the resource, oldest first.
    pub(super) history: Vec<Summary>,
    /// The serial of the ledger, if `history` is known to be whole up to that save.
    pub(super) as_of: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Obstacle {
    #[error("another run's action on it is the latest")]
    Superseded,
    #[error("it is already undone")]
    AlreadyUndone,
    #[error("its nightly stop is over")]
    AlreadyWoken,
    #[error("it cannot be undone: its bucket kept no versions")]
    Irreversible,
}

/// The operations on some resources, and the ledgers that were read just before them, if any were.
#[derive(Default)]
pub(super) struct Histories {
    pub by_resource: BTreeMap<(Scope, Target), Vec<Summary>>,
    ledgers: Ledgers,
}

/// For a resource's id, its latest action that is not yet undone. For a run's, each action of that run.
pub async fn candidates(store: &dyn Store, subject: &str) -> Result<Vec<Candidate>, StoreError> {
    let run_id = Run::is_id(subject).then_some(subject);
    let Histories { by_resource, ledgers: earlier } = if run_id.is_some() || S3Address::is_meant(subject) {
        Histories::of_group(store, subject).await?
    } else {
        Histories::of_ids(store, &BTreeSet::from([subject])).await?
    };
    let wanted =
        BTreeSet::from_iter(by_resource.keys().map(|(scope, target)| (scope.clone(), LedgerKind::of(target.kind))));
    let read = async |(scope, ledger_kind): &(Scope, LedgerKind)| match earlier.get(&ledger::key(scope, *ledger_kind)) {
        Some(ledger) => Ok((ledger.clone(), Some(ledger.serial))),
        None => ledger::read(store, scope, *ledger_kind).await.map(|ledger| (ledger, None)),
    };
    let ledgers = try_each(&wanted, AT_ONCE, read).await?;
    let ledgers: BTreeMap<_, _> = wanted.into_iter().zip(ledgers).collect();
    let found = each(by_resource, AT_ONCE, async |((scope, target), history): ((Scope, Target), Vec<Summary>)| {
        let (ledger, as_of) = &ledgers[&(scope, LedgerKind::of(target.kind))];
        let Some((chosen, plan)) = choose(&history, ledger, &target, run_id) else { return Ok(None) };
        let (finding, prospect) = describe(store, chosen, plan).await?;
        let (acted_at, operation) = (chosen.began_at, chosen.operation.clone());
        Ok(Some(Candidate { finding, acted_at, operation, prospect, history, as_of: *as_of }))
    });
    found.await.into_iter().filter_map(Result::transpose).collect()
}

enum Plan<'a> {
    CallOff,
    /// The `later` actions are reversed first.
    Reverse {
        later: Vec<&'a Summary>,
    },
    Nothing(Obstacle),
}

fn choose<'a>(
    history: &'a [Summary],
    ledger: &Ledger,
    target: &Target,
    run_id: Option<&str>,
) -> Option<(&'a Summary, Plan<'a>)> {
    let is_meant = |summary: &Summary| run_id.is_none_or(|run_id| summary.run_id() == run_id);
    let mut open = ledger.view().open_operation(target).into_iter().chain(ledger.reserved.get(&target.id));
    let open = open.find_map(|open| history.iter().find(|own| own.operation == open.id && own.is_action()));
    if let Some(open) = open.filter(|open| is_meant(open)) {
        return Some((open, Plan::CallOff));
    }
    let all = actions(history);
    let those = |is_undone| {
        Vec::from_iter(all.iter().filter(|action| action.is_undone == is_undone).map(|action| action.summary))
    };
    let (undone, standing) = (those(true), those(false));
    // A later action, even one that is still open, shows that what had been stopped or deleted was back.
    if let Some(place) = standing.iter().position(|own| is_meant(own) && !(open.is_some() && own.ends_service)) {
        let later = open.into_iter().chain(standing[..place].iter().copied()).collect();
        return Some((standing[place], Plan::Reverse { later }));
    }
    match undone.iter().find(|summary| is_meant(summary)) {
        Some(summary) if summary.planned_until.is_some() => Some((summary, Plan::Nothing(Obstacle::AlreadyWoken))),
        Some(summary) => Some((summary, Plan::Nothing(Obstacle::AlreadyUndone))),
        None => Some((open.or(standing.first().or(undone.first()).copied())?, Plan::Nothing(Obstacle::Superseded))),
    }
}

async fn describe(
    store: &dyn Store,
    chosen: &Summary,
    plan: Plan<'_>,
) -> Result<(Finding, Result<String, Obstacle>), StoreError> {
    let (last, finding) = reversal(store, chosen).await?;
    let prospect = match plan {
        Plan::CallOff => Ok("call off what is under way, and reverse what was done".to_owned()),
        Plan::Nothing(obstacle) => Err(obstacle),
        Plan::Reverse { later } => {
            let mut steps = Vec::new();
            for summary in later {
                steps.push(reversal(store, summary).await?.0);
            }
            let steps: Option<Vec<_>> =
                steps.iter().chain([&last]).map(|spec| spec.as_ref().map(OperationSpec::describe)).collect();
            steps.map(|steps| steps.join(", and then ")).ok_or(Obstacle::Irreversible)
        }
    };
    Ok((finding, prospect))
}

/// The work that takes an action back, if there is any, and the finding that led to the action.
pub(super) async fn reversal(
    store: &dyn Store,
    action: &Summary,
) -> Result<(Option<OperationSpec>, Finding), StoreError> {
    let (spec, finding) = history::beginning(store, &action.id, &action.operation).await?;
    Ok((spec.reversal(&action.operation, action.has_concluded(Conclusion::Failed)), finding))
}

impl Histories {
    /// From the resources' own records, unless those are too many and there is an index.
    pub async fn of_ids(store: &dyn Store, ids: &BTreeSet<&str>) -> Result<Self, StoreError> {
        let (mut found, mut long) = (Vec::new(), Vec::new());
        for (id, short) in ids.iter().zip(each(ids, AT_ONCE, |id| history::of_resource_if_short(store, id)).await) {
            match short? {
                Some(history) => found.extend(history),
                None => long.push(id),
            }
        }
        if !long.is_empty()
            && let Some((index, ledgers)) = index::read(store).await
        {
            return Ok(Self::among(index.operations, ids, ledgers));
        }
        for id in long {
            found.extend(history::of_resource(store, id).await?);
        }
        Ok(Self::among(found, ids, Ledgers::new()))
    }

    /// Of the resources that a run acted on, or of the checkpoint, training run or folder at an S3 address.
    async fn of_group(store: &dyn Store, subject: &str) -> Result<Self, StoreError> {
        let folder = format!("{}/", subject.trim_end_matches('/'));
        let is_member = |summary: &Summary| {
            let Summary { id, run, .. } = summary;
            let is_under = id == subject || run.as_deref() == Some(subject) || id.starts_with(&folder);
            summary.is_action() && (is_under || summary.run_id() == subject)
        };
        let (operations, ledgers) = match index::read(store).await {
            Some((index, ledgers)) => (index.operations, Some(ledgers)),
            None if Run::is_id(subject) => (history::begun_by(store, subject).await?, None),
            None => (history::begun_under(store, subject).await?, None),
        };
        let members = operations.iter().filter(|summary| is_member(summary));
        let members = BTreeSet::from_iter(members.map(|summary| (summary.scope(), summary.target())));
        let ids = members.iter().map(|(_, target)| target.id.as_str()).collect();
        let mut histories = match ledgers {
            Some(ledgers) => Self::among(operations, &ids, ledgers),
            None => Self::of_ids(store, &ids).await?,
        };
        histories.by_resource.retain(|resource, _| members.contains(resource));
        Ok(histories)
    }

    fn among(operations: Vec<Summary>, ids: &BTreeSet<&str>, ledgers: Ledgers) -> Self {
        let mut histories = Self { ledgers, ..Self::default() };
        for summary in operations.into_iter().filter(|summary| ids.contains(summary.id.as_str())) {
            histories.by_resource.entry((summary.scope(), summary.target())).or_default().push(summary);
        }
        histories
    }
}
