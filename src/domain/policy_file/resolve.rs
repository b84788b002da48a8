//! Checks a policy file's values and fills in the defaults.

use strum::VariantArray;

use super::field::{Field, List};
use super::file::{self, PolicyFile, PricesFrom};
use super::resolve_rule::rule;
use super::yaml::{Mistake, Position};
use super::{accounts, clusters, lists, metrics, owners, tag_match};
use crate::domain::kinds::{Platform, definition};
use crate::domain::policy::{Attribution, Condition, Policy, Prices, Regions, Rule, Spared, TagMatch, WarnBy, values};
use crate::domain::region;
use crate::domain::tags::same_text;

const DEFAULT_MAX_ACTIONS: usize = 25;
const DEFAULT_MAX_OFF_HOURS: usize = 500;

pub fn policy(file: PolicyFile) -> Result<Policy, Mistake> {
    let version = file.version.read(|text| match text.trim() {
        "1" | "1.0" => Ok(()),
        other => {
            Err(format!("this gpusweep reads policy version 1, not `{other}`: write `version: 1`, or upgrade gpusweep"))
        }
    })?;
    version.ok_or_else(|| Position::START.mistake("the policy has no version: add `version: 1` at the top"))?;

    let (protect, limits) = (file.protect.or_empty()?, file.limits.or_empty()?);
    let (notify, prices) = (file.notify.or_empty()?, file.prices.or_empty()?);
    let (owners, clusters) = (owners::resolve(&file.owners)?, clusters::resolve(&file.clusters)?);
    Ok(Policy {
        accounts: accounts::resolve(&file.accounts)?,
        regions: regions(&file.regions)?,
        protect: Spared {
            tags: tag_match::sparing(&protect.tags)?.unwrap_or_else(TagMatch::production),
            lists: lists::resolve([&protect.ids, &protect.names, &protect.accounts, &protect.regions])?,
        },
        max_actions: limits.max_actions.read(values::whole_number)?.unwrap_or(DEFAULT_MAX_ACTIONS),
        max_off_hours: limits.max_off_hours.read(values::whole_number)?.unwrap_or(DEFAULT_MAX_OFF_HOURS),
        warn_by: notify.warn_by.read(|text| values::choice(text, WarnBy::VARIANTS))?.unwrap_or(WarnBy::Slack),
        team_webhooks: notify.teams.read_by_name("team", |text| values::secret(text, "a webhook's URL"))?,
        metrics: file.metrics.section(metrics::resolve)?,
        attribution: attribution(&file.attribution.or_empty()?)?,
        prices: Prices {
            discount: prices.discount.read(values::discount)?.unwrap_or(0.0),
            live: prices.live.or(true)?,
            is_billed: prices.from.read(|text| values::choice(text, PricesFrom::VARIANTS))?
                == Some(PricesFrom::CostExplorer),
        },
        rules: rules(&file.rules, owners.zone.is_some(), !clusters.is_empty())?,
        owners,
        clusters,
    })
}

fn regions(field: &Field<List>) -> Result<Regions, Mistake> {
    let read = |text: &str| if same_text(text, "all") { Ok(None) } else { region::parse(text).map(Some) };
    let Some(names) = field.read_each(read)? else { return Ok(Regions::Callers) };
    match names.as_slice() {
        [None] => Ok(Regions::All),
        _ => names.into_iter().collect::<Option<_>>().map(Regions::Listed).ok_or_else(|| {
            field
                .place()
                .unwrap_or(Position::START)
                .mistake("`all` stands alone: write `regions: all`, or list only region codes")
        }),
    }
}

fn attribution(given: &file::Attribution) -> Result<Attribution, Mistake> {
    let keys = |field: &Field<List>, default: &str| {
        Ok(field.read_each(values::name)?.unwrap_or_else(|| vec![default.to_owned()]))
    };
    Ok(Attribution {
        team: keys(&given.team, "team")?,
        project: keys(&given.project, "project")?,
        owner: keys(&given.owner, "owner")?,
        use_case: keys(&given.use_case, "use-case")?,
    })
}

fn rules(field: &Field<Vec<Field<file::Rule>>>, has_zone: bool, has_clusters: bool) -> Result<Vec<Rule>, Mistake> {
    let mut rules: Vec<Rule> = Vec::new();
    // Each is taken out once it has been checked as an exception.
    let mut selects: Vec<Option<&Field<file::Select>>> = Vec::new();
    for (given, place) in field.items()? {
        let rule = rule(given, place)?;
        if rules.iter().any(|earlier| same_text(&earlier.name, &rule.name)) {
            let message = format!("an earlier rule is also named `{}`: give each rule its own name", rule.name);
            return Err(given.name.place().unwrap_or(place).mistake(message));
        }
        if rule.counts_working_time() && !has_zone {
            let key = if rule.when == Condition::OffHours { given.when.place() } else { given.grace.place() };
            let fix = "add `owners: { timezone: Europe/London }`, with your own zone";
            return Err(key.unwrap_or(place).mistake(format!("working hours need a time zone: {fix}")));
        }
        if definition(rule.resource).platform == Platform::Kubernetes && !has_clusters {
            let fix = "add `clusters: [{ name: ml, eks: NAME, region: us-east-1 }]`, with your own cluster";
            return Err(given.resource.place().unwrap_or(place).mistake(format!("the policy names no cluster: {fix}")));
        }
        // An earlier rule is an exception to this one, so what it selects is spared.
        for (earlier, select) in rules.iter().zip(&mut selects) {
            let is_exception = rule.action.reclaims() && (earlier.resource, earlier.when) == (rule.resource, rule.when);
            if let Some(select) = select.take_if(|_| is_exception) {
                select.section(|select| tag_match::sparing(&select.tags))?;
            }
        }
        selects.push(Some(&given.select));
        rules.push(rule);
    }
    if rules.is_empty() {
        return Err(field
            .place()
            .unwrap_or(Position::START)
            .mistake("the policy has no rules: add at least one under `rules`"));
    }
    Ok(rules)
}
