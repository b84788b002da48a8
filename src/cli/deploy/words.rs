//! What `deploy` says of its plan, and of the first sweep.

use std::collections::BTreeMap;

use crate::deploy::{FirstSweep, Parameters, Plan, Step};
use crate::domain::format::{count, dollars, shell_word};

/// The parameters that only name an upload, and what each stands for.
const UPLOADS: [(&str, &str); 3] =
    [("AgentArchive", "the agent"), ("CodeKey", "the function's code"), ("Policy", "the policy")];

pub fn mode(plan: &Plan) -> &'static str {
    if plan.parameters.is_on("Apply") { "It warns and acts." } else { "It is a dry run." }
}

pub fn plan(plan: &Plan, name: &str, place: &str) -> Vec<String> {
    let mut lines = Vec::new();
    match &plan.step {
        Step::Create { .. } => {
            lines.push(format!("This makes the stack {name} in {place}:"));
            lines.push(
                "  A function with its role and schedules, a bucket for its records, alarms and a dashboard".to_owned(),
            );
        }
        Step::Update(_, preview) => {
            lines.push(format!("This updates the stack {name} in {place}:"));
            let mut by_effect = BTreeMap::<_, Vec<_>>::new();
            preview.changes.iter().for_each(|it| by_effect.entry(it.effect).or_default().push(it.resource.as_str()));
            lines.extend(by_effect.iter().map(|(effect, resources)| format!("  {effect} {}", resources.join(", "))));
        }
        Step::Keep(_) => lines.push(format!("The stack {name} in {place} stays as it is.")),
    }
    lines.extend(changes(&plan.before, &plan.parameters, plan.step.stack().is_none()));
    if let Some(set) = plan.members.as_ref().filter(|_| plan.changes_members()) {
        let wanted = set.wanted(&plan.parameters, &plan.outputs());
        lines.push(format!(
            "It {} the members' StackSet {}:",
            if set.deployed.is_some() { "updates" } else { "makes" },
            set.name
        ));
        if !set.additions.is_empty() {
            lines.push(format!("  Gives the role to {}", set.new_accounts()));
        }
        if set.has_outdated {
            lines.push("  Tries again in the accounts where it failed".to_owned());
        }
        if set.deployed.as_ref().is_some_and(|it| it.template != wanted.template) {
            lines.push("  Gives the role this release's permissions".to_owned());
        }
        if set.deployed.as_ref().is_none_or(|it| it.deploys_automatically != wanted.deploys_automatically) {
            let when = if wanted.deploys_automatically { "by itself" } else { "at the next deployment" };
            lines.push(format!("  An account that joins later gets the role {when}"));
        }
        lines.extend(changes(&set.before, &Parameters(wanted.parameters), set.deployed.is_none()));
    }
    lines.push(match plan.parameters.get("Policy") {
        "" => "It has no policy, so it runs the built-in audit, which only reports.".to_owned(),
        _ if plan.parameters.is_on("Apply") => "Its sweeps will warn and act.".to_owned(),
        _ => "Its sweeps will be dry runs, until you give --set Apply=true.".to_owned(),
    });
    lines
}

fn changes(before: &Parameters, after: &Parameters, is_new: bool) -> Vec<String> {
    let shown = |value: &str| if value.is_empty() { "blank".to_owned() } else { value.to_owned() };
    let line = |(name, old, new): (&str, &str, &str)| match UPLOADS.iter().find(|(upload, _)| *upload == name) {
        _ if name == "AgentSha256" || (is_new && new.is_empty()) => None,
        Some((_, what)) if new.contains(after.get("CodeBucket")) || name == "CodeKey" => {
            Some(format!("  {} {what}", if old.is_empty() { "Uploads" } else { "Replaces" }))
        }
        _ if is_new || old.is_empty() => Some(format!("  {name}: {}", shown(new))),
        _ => Some(format!("  {name}: {} (was {old})", shown(new))),
    };
    let mut lines = Vec::from_iter(after.changes_from(before).filter_map(line));
    // The uploads come first.
    lines.sort_by_key(|line| line.contains(':'));
    lines
}

pub fn first_sweep(FirstSweep { errors, findings, totals, page }: &FirstSweep) -> Vec<String> {
    let reclaimable = dollars(totals.reclaimable_monthly_usd);
    let mut lines =
        vec![format!("  It has {}, and {reclaimable} a month can be reclaimed.", count(*findings, "finding"))];
    if *errors > 0 {
        lines.push(format!("  It is incomplete: its report lists {}.", count(*errors, "error")));
    }
    lines.extend(page.iter().map(|page| format!("  To read its report: aws s3 cp {} report.html", shell_word(page))));
    lines
}
