//! What earlier releases stored must open whole. `tests/formats/` keeps a sample of each version.

use std::fs;
use std::path::{Path, PathBuf};

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::digest::LastDigest;
use super::fan_out::{Claim, Merged, RunPlan, ScopeResult};
use super::index::{Checked, Index};
use super::log::Page;
use super::missed::Missed;
use super::prices::PriceCache;
use super::rates::RateCache;
use super::sent::Sent;
use super::turns::Turn;
use super::weekly::LastWeekly;
use super::zones::ZoneCache;
use super::{StoreError, days, decode};
use crate::domain::history::Record;
use crate::domain::kind::with_kinds;
use crate::domain::kinds::saving::SavingEnded;
use crate::domain::ledger::Ledger;
use crate::domain::pause::{Announced, PauseState, Switched};
use crate::domain::press::Pressed;
use crate::domain::report::Report;
use crate::domain::scope::Scope;
use crate::domain::trend::Tally;
use crate::engine::offline::Capture;

/// Whether all that `old` says is in `new`, which may say more.
fn holds_all(new: &Value, old: &Value) -> bool {
    match (new, old) {
        (Value::Object(_), Value::Object(old)) => {
            old.iter().all(|(key, value)| key == "version" || holds_all(&new[key], value))
        }
        (Value::Array(new), Value::Array(old)) => {
            new.len() == old.len() && new.iter().zip(old).all(|(new, old)| holds_all(new, old))
        }
        _ => new == old,
    }
}

/// It also sees that the same document under the next version is refused.
fn reopened<T: DeserializeOwned + Serialize>(bytes: &[u8]) -> Value {
    let mut newer: Value = serde_json::from_slice(bytes).unwrap();
    newer["version"] = 2.into();
    assert_eq!(
        decode::<T>(newer.to_string().as_bytes(), "sample").err().unwrap().to_string(),
        "sample has version 2, from a newer gpusweep; this one reads version 1. Upgrade gpusweep"
    );
    serde_json::to_value(decode::<T>(bytes, "sample").unwrap()).unwrap()
}

fn samples() -> Vec<PathBuf> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/formats/v1");
    fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect()
}

#[test]
fn every_sample_of_version_1_opens_whole_and_is_refused_under_a_newer_one() {
    assert!(samples().len() > 10);
    for path in samples() {
        let bytes = fs::read(&path).unwrap();
        let new = match path.file_stem().unwrap().to_str().unwrap().split('-').next().unwrap() {
            "ledger" => reopened::<Ledger>(&bytes),
            "history" => reopened::<Record>(&bytes),
            "capture" => reopened::<Capture>(&bytes),
            "pause" => reopened::<PauseState>(&bytes),
            "announced" => reopened::<Announced>(&bytes),
            "missed" => reopened::<Missed>(&bytes),
            "digest" => reopened::<LastDigest>(&bytes),
            "prices" => reopened::<PriceCache>(&bytes),
            "lapse" => reopened::<SavingEnded>(&bytes),
            "zones" => reopened::<ZoneCache>(&bytes),
            "press" => reopened::<Pressed>(&bytes),
            "plan" => reopened::<RunPlan>(&bytes),
            "claim" => reopened::<Claim>(&bytes),
            "result" => reopened::<ScopeResult>(&bytes),
            "merged" => reopened::<Merged>(&bytes),
            "turn" => reopened::<Turn>(&bytes),
            "index" => reopened::<Index>(&bytes),
            "checked" => reopened::<Checked>(&bytes),
            "log" => reopened::<Page>(&bytes),
            "day" => reopened::<days::Page>(&bytes),
            "days" => reopened::<days::Covered>(&bytes),
            "rates" => reopened::<RateCache>(&bytes),
            "sent" => reopened::<Sent>(&bytes),
            "switched" => reopened::<Switched>(&bytes),
            "trend" => reopened::<Tally>(&bytes),
            "weekly" => reopened::<LastWeekly>(&bytes),
            "report" => serde_json::to_value(serde_json::from_slice::<Report>(&bytes).unwrap()).unwrap(),
            "scopes" => serde_json::to_value(serde_json::from_slice::<Vec<Scope>>(&bytes).unwrap()).unwrap(),
            other => panic!("no reader for a sample of {other}"),
        };
        assert!(holds_all(&new, &serde_json::from_slice(&bytes).unwrap()), "{}", path.display());
    }
}

#[test]
fn every_operation_has_a_sample() {
    macro_rules! names {
        ($($kind:ident($module:ident): [$($operation:ident),*];)+) => { [$($(stringify!($operation),)*)+] };
    }
    let mut sampled = Vec::new();
    for path in samples() {
        let sample: Value = serde_json::from_slice(&fs::read(path).unwrap()).unwrap();
        let work = sample["event"]["began"]["work"].as_object();
        sampled.extend(work.into_iter().flatten().map(|(name, _)| name.replace('-', "")));
    }
    let names = {
        with_kinds! { names }
    };
    for name in names {
        assert!(sampled.contains(&name.to_lowercase()), "tests/formats/v1 has no record that begins a {name}");
    }
}

#[test]
fn a_newer_document_is_told_from_a_corrupt_one() {
    assert!(matches!(
        decode::<Ledger>(br#"{"version": 2, "lease": "changed"}"#, "x"),
        Err(StoreError::Newer { version: 2, .. })
    ));
    for corrupt in ["", "{}", r#"{"version": 1}"#, r#"{"version": 1, "serial": 1, "lea"#] {
        assert!(matches!(decode::<Ledger>(corrupt.as_bytes(), "x"), Err(StoreError::Corrupt { .. })), "{corrupt}");
    }
}
