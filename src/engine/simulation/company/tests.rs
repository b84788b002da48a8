use std::io::Write;

use strum::VariantArray;

use super::inventory::{Inventory, Row};
use super::score::Score;
use super::site::Harm;
use super::{RECOMMENDED, live};
use crate::domain::time::{DAY, WEEK};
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

fn a_day_of_a_small_company(rule: &str) -> Score {
    let score = live(&format!("version: 1\nrules: [{{name: r, resource: instance, when: idle, {rule}}}]"), 3000.0, DAY);
    assert_eq!(score.errors.first(), None);
    score
}

#[test]
fn a_policy_that_only_reports_reclaims_nothing_and_harms_nobody() {
    let score = a_day_of_a_small_company("action: report");
    let (idle_usd, share) = score.reclaimed(|_| true);
    assert!(idle_usd > 300.0 && share.abs() < 1e-9 && score.harm.is_empty(), "{score}");
}

#[test]
fn a_reckless_policy_is_seen_to_save_money_and_to_do_harm() {
    let score = a_day_of_a_small_company("for: 10m, action: stop, grace: 0s, local_disk: discard, busy_cpu: 64");
    assert!(score.reclaimed(|row| row == Row::Daily).1 > 0.1, "{score}");
    for harm in [Harm::Interrupted, Harm::FilesLost, Harm::OffOutOfHours] {
        assert!(score.count(harm, NOW) > 0, "{harm}: {score}");
    }
}

#[test]
#[ignore = "it takes minutes: run `make company`"]
fn five_weeks_of_the_whole_company() {
    let policy = std::env::var("GPUSWEEP_COMPANY_POLICY").ok().filter(|path| !path.is_empty());
    let policy = policy.map_or(RECOMMENDED.to_owned(), |path| std::fs::read_to_string(path).unwrap());
    let score = live(&policy, IDLE_USD, WEEK.times(WEEKS));
    writeln!(std::io::stdout(), "{score}").unwrap();
    assert_eq!(score.errors.first(), None);
    assert_eq!([Harm::Interrupted, Harm::FilesLost].map(|harm| score.count(harm, NOW)), [0, 0]);
}
