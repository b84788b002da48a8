//! What a real dry run shows.

use super::{Verdict, iam_command};
use crate::domain::access::Access;
use crate::domain::format::{count, sample};
use crate::domain::report::Report;
use crate::domain::scope::Problem;
use crate::setup::Settings;

pub fn reading(report: &Report, settings: &Settings) -> Verdict {
    if report.regions.is_empty() && report.clusters.is_empty() {
        return Verdict::failed("there was nowhere to look", "mend the accounts check first");
    }
    if report.complete {
        return Verdict::ok(format!("a dry run read {}", count(report.totals.resources, "resource")));
    }
    let iam = iam_command(settings, None, Access::Read);
    let fix = format!(
        "mend what is named. For a refusal, attach what {iam} prints, or take a region that is denied out of `regions`"
    );
    Verdict::failed(sample(report.errors.iter().map(Problem::to_string)), fix)
}
