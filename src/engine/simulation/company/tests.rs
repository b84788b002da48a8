use std::io::Write;

use strum::VariantArray;

use super::inventory::{Inventory, Row};
use super::site::Harm;
use super::{RECOMMENDED, live};
use crate::domain::time::WEEK;
use crate::sample::NOW;

/// A week's. It makes about 300 GPUs.
const IDLE_USD: f64 = 33_000.0;
const WEEKS: usize = 5;

#[test]
fn the_company_has_about_300_gpus_and_each_row_its_share() {
    let inventory = Inventory::new(IDLE_USD, NOW + WEEK.times(WEEKS));
    let gpus: u32 = inventory.assets().filter(|asset| asset.row != Row::Prepaid).map(|asset| asset.gpus).sum();
    assert!((280..=320).contains(&gpus), "{gpus}");
    for row in Row::VARIANTS {
        let share = inventory.weekly_usd(*row) / IDLE_USD;
        assert!((row.share()..row.share() + 0.03).contains(&share), "{row}: {share}");
    }
}

#[test]
#[ignore = "it takes minutes: run `make company`"]
fn five_weeks_of_the_whole_company() {
    let policy = std::env::var("GPUSWEEP_COMPANY_POLICY").ok().filter(|path| !path.is_empty());
    let policy = policy.map_or(RECOMMENDED.to_owned(), |path| std::fs::read_to_string(path).unwrap());
    let score = live(&policy, IDLE_USD, WEEKS);
    writeln!(std::io::stdout(), "{score}").unwrap();
    assert_eq!(score.errors.first(), None);
    let worst = Vec::from_iter(score.harm.iter().filter(|(_, harm, _)| *harm <= Harm::FilesLost).take(20));
    assert!(worst.is_empty(), "{worst:#?}");
}
