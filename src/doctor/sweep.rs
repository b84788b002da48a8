//! What a real dry run shows.

use super::Verdict;
use crate::domain::format::{count, sample};
use crate::domain::report::Report;
use crate::domain::scope::Problem;

pub fn reading(report: &Report) -> Verdict {
    if report.regions.is_empty() && report.clusters.is_empty() {
        return Verdict::failed("there was nowhere to look", "mend the accounts check first");
    }
    if report.complete {
        return Verdict::ok(format!("a dry run read {}", count(report.totals.resources, "resource")));
    }
    let fix = "mend what is named. For a refusal, attach what `gpusweep iam --access read` prints, or take a region that is denied out of `regions`";
    Verdict::failed(sample(report.errors.iter().map(Problem::to_string)), fix)
}
