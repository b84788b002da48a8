//! Checks a policy file's values and fills in the defaults.

use std::collections::BTreeMap;

use strum::VariantArray;

use super::clusters;
use super::field::{Field, List};
use super::file::{self, PolicyFile, PricesFrom};
use super::resolve_rule::rule;
use super::yaml::{Mistake, Position};
use super::{accounts, lists, metrics, owners, tag_match};
use crate::domain::kinds::{Platform, definition};
use crate::domain::policy::{
    Attribution, Condition, Policy, Prices, Regions, Rule, Secret, Spared, TagMatch, WarnBy, values,
};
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

    let protect = section(&file.protect, |protect| tag_match::sparing(&protect.tags))?;
    let protected =
        section(&file.protect, |it| lists::resolve([&it.ids, &it.names, &it.accounts, &it.regions]).map(Some))?;
    let max_actions = section(&file.limits, |limits| limits.max_actions.read(|text| values::whole_number(text)))?;
    let warn_by = section(&file.notify, |notify| notify.warn_by.read(|text| values::choice(text, WarnBy::VARIANTS)))?;
    let max_off_hours = section(&file.limits, |limits| limits.max_off_hours.read(|text| values::whole_number(text)))?;
    let from = section(&file.prices, |prices| prices.from.read(|text| values::choice(text, PricesFrom::VARIANTS)))?;
    let (owners, clusters) = (owners::resolve(&file.owners)?, clusters::resolve(&file.clusters)?);
    Ok(Policy {
        accounts: accounts::resolve(&file.accounts)?,
        regions: regions(&file.regions)?,
        protect: Spared { tags: protect.unwrap_or_else(TagMatch::production), lists: protected.unwrap_or_default() },
        max_actions: max_actions.unwrap_or(DEFAULT_MAX_ACTIONS),
        max_off_hours: max_off_hours.unwrap_or(DEFAULT_MAX_OFF_HOURS),
        warn_by: warn_by.unwrap_or(WarnBy::Slack),
        team_webhooks: section(&file.notify, |notify| team_webhooks(&notify.teams).map(Some))?.unwrap_or_default(),
        metrics: metrics::resolve(&file.metrics)?,
        attribution: attribution(&file.attribution)?,
        prices: Prices {
            discount: section(&file.prices, |prices| prices.discount.read(|text| values::discount(text)))?
                .unwrap_or(0.0),
            live: section(&file.prices, |prices| prices.live.read(|flag| Ok(*flag)))?.unwrap_or(true),
            is_billed: from == Some(PricesFrom::CostExplorer),
        },
        rules: rules(&file.rules, owners.zone.is_some(), !clusters.is_empty())?,
        owners,
        clusters,
    })
}

pub fn section<T, U>(
    field: &Field<T>,
    read: impl FnOnce(&T) -> Result<Option<U>, Mistake>,
) -> Result<Option<U>, Mistake> {
    field.get()?.map_or(Ok(None), |(section, _)| read(section))
}

fn team_webhooks(field: &Field<BTreeMap<String, Field<String>>>) -> Result<BTreeMap<String, Secret>, Mistake> {
    let mut webhooks = BTreeMap::new();
    for (team, webhook) in field.get()?.into_iter().flat_map(|(teams, _)| teams) {
        let Some((text, place)) = webhook.get()? else { continue };
        let read = || Ok((values::name(team)?.to_lowercase(), values::secret(text, "a webhook's URL")?));
        let (team, secret) = read().map_err(|message: String| place.mistake(message))?;
        if webhooks.insert(team.clone(), secret).is_some() {
            return Err(place.mistake(format!("duplicate team `{team}`: teams match in any letter case, so keep one")));
        }
    }
    Ok(webhooks)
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

fn attribution(field: &Field<file::Attribution>) -> Result<Attribution, Mistake> {
    let absent = file::Attribution::default();
    let given = field.get()?.map_or(&absent, |(given, _)| given);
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
    for item in field.get()?.into_iter().flat_map(|(items, _)| items) {
        let Some((given, place)) = item.get()? else { continue };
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
            if rule.action.reclaims() && (earlier.resource, earlier.when) == (rule.resource, rule.when) {
                select.take().map_or(Ok(None), |select| section(select, |select| tag_match::sparing(&select.tags)))?;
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
