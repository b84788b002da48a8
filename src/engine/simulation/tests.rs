//! `GPUSWEEP_SIMULATION_SEEDS` is how many seeds to run, and `GPUSWEEP_SIMULATION_FIRST` the first of them.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Write;
use std::sync::Mutex;
use std::thread;

use futures::future::join;

use super::auditor::{Auditor, GRACE};
use super::contest::Contest;
use super::process::{Luck, Mishap, Process};
use super::seasons::Seasons;
use super::teams::{Edit, TEAMS, Team};
use super::workweek::Workweek;
use super::world::{SMALL, World};
use super::{Sim, seeds};
use crate::domain::fixtures::scope;
use crate::domain::policy::Policy;
use crate::domain::time::{HOUR, Span};

/// After so many seeds have failed, no more are begun.
const ENOUGH_FAILURES: usize = 12;

fn broken(auditor: &Auditor) -> Vec<String> {
    auditor
        .violations
        .iter()
        .map(|((promise, what), story)| format!("{promise:?} is broken: {what}: {story}"))
        .collect()
}

/// Lives through each seed, and returns how often each thing happened.
fn no_promise_is_broken(usual_seeds: u64, live: fn(u64) -> Auditor) -> BTreeMap<&'static str, usize> {
    let first = std::env::var("GPUSWEEP_SIMULATION_FIRST").map_or(0, |seed| seed.parse().unwrap());
    let (left, failures, counts) =
        (Mutex::new(first..first + seeds(usual_seeds)), Mutex::new(vec![]), Mutex::new(BTreeMap::new()));
    let next = || left.lock().unwrap().next().filter(|_| failures.lock().unwrap().len() < ENOUGH_FAILURES);
    let work = || {
        while let Some(seed) = next() {
            let auditor = live(seed);
            if !auditor.violations.is_empty() {
                let told = broken(&auditor).into_iter().map(|breach| format!("seed {seed}: {breach}\n"));
                failures.lock().unwrap().push(String::from_iter(told));
            }
            for (what, count) in auditor.counts {
                *counts.lock().unwrap().entry(what).or_insert(0) += count;
            }
        }
    };
    thread::scope(|threads| {
        (0..thread::available_parallelism().unwrap().get()).for_each(|_| drop(threads.spawn(work)))
    });

    let (failures, counts) = (failures.into_inner().unwrap(), counts.into_inner().unwrap());
    writeln!(std::io::stdout(), "{counts:?}").unwrap();
    assert!(failures.is_empty(), "{}", failures.join("\n"));
    counts
}

#[test]
fn ninety_days_of_trouble_break_no_promise() {
    let counts = no_promise_is_broken(4, |seed| Seasons::new(seed, |_| {}).live(3));
    let calls = ["stop", "change type", "delete endpoint", "delete volume", "prune", "expire snapshot", "refused stop"];
    let undoing = ["start", "restore endpoint", "restore volume", "restore checkpoint"];
    for what in [&calls[..], &undoing, &["interrupt", "pause", "held by the limit", "index"]].concat() {
        assert!(counts.contains_key(what), "no seed came to {what}");
    }
}

#[test]
fn a_week_of_troubled_nights_loses_no_wake() {
    let counts = no_promise_is_broken(6, |seed| Workweek::new(seed).live());
    for what in ["nightly stop", "wake", "wake in a pause", "left off"] {
        assert!(counts.contains_key(what), "no seed came to {what}");
    }
}

#[test]
fn a_contest_for_groups_notebooks_and_endpoints_breaks_no_promise() {
    let counts = no_promise_is_broken(3, |seed| Contest::new(seed).live());
    let taking = ["standby", "stop member", "stop notebook", "allow zero", "nightly stop"];
    let giving = ["brought back by undo", "brought back by a sweep", "start failed notebook", "owed wake", "gave way"];
    for what in [taking, giving].concat() {
        assert!(counts.contains_key(what), "no seed came to {what}");
    }
}

#[test]
fn an_action_and_its_undo_break_no_promise_whichever_calls_fail() {
    let counts = no_promise_is_broken(24, |seed| Contest::new(seed).skirmish());
    for what in ["stop member", "allow zero", "brought back by undo"] {
        assert!(counts.contains_key(what), "no seed came to {what}");
    }
}

fn one_idle_instance() -> (Sim, Team) {
    let mut world = World::new(scope(), 0);
    world.add_instance("i-0", SMALL, &TEAMS);
    (Sim::new(0, vec![world]), Team::new(TEAMS[0], Edit::NoStorageRules, vec![scope()]))
}

#[test]
fn a_process_that_is_suspended_at_any_point_acts_on_no_old_look() {
    let mut stops = BTreeSet::new();
    for calls in 0..25 {
        let (sim, team) = one_idle_instance();
        let mishap = Some(Mishap::Suspension(HOUR));
        sim.timeline.run(Box::pin(async {
            sim.sweep(&Process::new(&sim, &team, Luck::default())).await;
            sim.wait(GRACE + HOUR).await;
            sim.sweep(&Process::new(&sim, &team, Luck { mishap, calls, counts_from_reread: true, ..Luck::default() }))
                .await;
        }));
        assert_eq!(broken(&sim.auditor()), [""; 0], "after {calls} calls");
        stops.insert(sim.auditor().counts.contains_key("stop"));
    }
    assert_eq!(stops.len(), 2, "the suspension came both before and after the stop");
}

#[test]
fn a_sweep_that_looks_for_longer_than_a_lease_keeps_it_and_acts() {
    let (sim, team) = one_idle_instance();
    let (slow, rival) = sim.timeline.run(Box::pin(async {
        sim.sweep(&Process::new(&sim, &team, Luck::default())).await;
        sim.wait(GRACE + HOUR).await;
        let rival = async {
            sim.wait(Span::minutes(6)).await;
            sim.sweep(&Process::new(&sim, &team, Luck::default())).await
        };
        join(sim.sweep(&Process::new(&sim, &team, Luck { looks_slowly: true, ..Luck::default() })), rival).await
    }));
    assert!(slow.unwrap().complete && rival.unwrap().notes[0].contains("holds the lease"));
    assert_eq!(sim.auditor().counts["stop"], 1);
}

#[test]
fn the_auditor_catches_a_broken_rule() {
    let is_caught = |breach: &str, slack_lies, sabotage: fn(&mut Policy)| {
        (1..=4).any(|seed| {
            let mut seasons = Seasons::new(seed, sabotage);
            seasons.sim.slack_lies = slack_lies;
            seasons.live(1).violations.keys().any(|(_, what)| what.contains(breach))
        })
    };
    assert!(is_caught("its grace", false, |policy| policy.rules[0].grace = Span::minutes(5)));
    assert!(is_caught("delivered warning", true, |_| {}));
    assert!(is_caught("the limit", false, |policy| policy.max_actions = 25));
    assert!(is_caught("waste was left", false, |policy| policy.rules[0].dry_run = true));
}
