//! Finding Slack's secrets. No error repeats one.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::time::Duration;

use async_trait::async_trait;
use tokio::sync::OnceCell;
use tokio::time::Instant;

use super::connected::required_parameter;
use super::{Failure, Setup};
use crate::adapters::aws::Aws;
use crate::adapters::environment::{is_on, variable};
use crate::adapters::slack::{Bot, Endpoint, Slack, Style};
use crate::domain::fetched::Fault;
use crate::domain::policy::{Action, Policy, Rule, RuleFilter, Secret, WarnBy};
use crate::domain::s3::S3Address;
use crate::domain::time::Span;
use crate::engine::each;
use crate::engine::ports::Directory;

pub const WEBHOOK: &str = "GPUSWEEP_SLACK_WEBHOOK";
pub const BOT_TOKEN: &str = "GPUSWEEP_SLACK_BOT_TOKEN";
pub const SIGNING_SECRET: &str = "GPUSWEEP_SLACK_SIGNING_SECRET";
const API: &str = "GPUSWEEP_SLACK_API";
const BUTTONS: &str = "GPUSWEEP_SLACK_BUTTONS";
const DEFAULT_API: &str = "https://slack.com/api/";
const PARAMETERS_AT_ONCE: usize = 4;
/// The most that one run spends on finding owners' zones. The next run asks for the rest.
const LOOK_UPS_TAKE: Duration = Duration::from_secs(25);

/// The variable's value, or that of the parameter which it names.
pub async fn secret(aws: &Aws, name: &str) -> Result<Option<String>, Failure> {
    let Some(setting) = variable(name) else { return Ok(None) };
    let value = match setting.trim().strip_prefix("ssm:") {
        Some(parameter) if looks_secret(parameter) => {
            return Err(Failure::Usage(format!("{name}: `ssm:` takes a parameter's name, not a URL or a token")));
        }
        Some(parameter) => required_parameter(aws, parameter).await?,
        None => setting,
    };
    Ok(Some(value.trim().to_owned()))
}

impl Setup {
    /// Only the default webhook must work. Any other route that cannot be set up falls back to it, with a note.
    pub async fn slack(&self) -> Result<Option<Slack>, Failure> {
        let Some(url) = secret(&self.aws, WEBHOOK).await? else { return Ok(None) };
        let channel = Endpoint::parse(&url).map_err(|why| Failure::Usage(format!("{WEBHOOK} {why}")))?;
        let api = api()?;
        let mut notes = Vec::new();
        let token = secret(&self.aws, BOT_TOKEN).await.unwrap_or_else(|failure| {
            notes.push(format!("No direct message is sent: {failure}."));
            None
        });
        let (named, mut teams) = (&self.policy.team_webhooks, BTreeMap::new());
        for (team, webhook) in
            named.keys().zip(each(named.values(), PARAMETERS_AT_ONCE, |kept| self.team_webhook(kept)).await)
        {
            match webhook {
                Ok(webhook) => drop(teams.insert(team.clone(), webhook)),
                Err(why) => notes.push(format!("The default webhook stands in for that of {team}: {why}.")),
            }
        }
        let in_full = |state: &String| {
            std::path::absolute(state).map_or_else(|_| state.clone(), |path| path.display().to_string())
        };
        let store = self
            .settings
            .state
            .as_ref()
            .map(|state| if S3Address::is_meant(state) { state.clone() } else { in_full(state) });
        let style = Style { has_buttons: is_on(BUTTONS), names_accounts: self.has_members(), store, is_brief: false };
        let slack =
            Slack::new(channel, teams, token.map(|token| Bot::new(&api, &token)), self.policy.owners.clone(), style);
        notes.into_iter().for_each(|note| slack.note(note));
        Ok(Some(slack))
    }

    async fn team_webhook(&self, kept: &Secret) -> Result<Endpoint, String> {
        let (name, url) = match kept {
            Secret::Parameter(name) => (name, required_parameter(&self.aws, name).await.map(Some)),
            Secret::Variable(name) => (name, secret(&self.aws, name).await),
        };
        let url = url.map_err(|failure| failure.to_string())?.ok_or_else(|| format!("{name} is not set"))?;
        Endpoint::parse(&url).map_err(|why| format!("{name} {why}"))
    }
}

fn api() -> Result<Endpoint, Failure> {
    let api = Endpoint::parse(variable(API).as_deref().unwrap_or(DEFAULT_API));
    api.map_err(|why| Failure::Usage(format!("{API} {why}")))
}

/// Slack's members, for their time zones. A dry run has this too, so it is kept apart from what sends messages.
pub struct SlackDirectory {
    aws: Aws,
    /// Made on first use, with what is left of its time.
    bot: OnceCell<(Result<Bot, Fault>, Cell<Duration>)>,
}

impl SlackDirectory {
    /// `None` without a bot token.
    pub fn new(aws: &Aws) -> Option<Self> {
        variable(BOT_TOKEN).map(|_| Self { aws: aws.clone(), bot: OnceCell::new() })
    }

    async fn sign_in(&self) -> Result<Bot, Failure> {
        Ok(Bot::new(&api()?, &secret(&self.aws, BOT_TOKEN).await?.unwrap_or_default()))
    }
}

#[async_trait(?Send)]
impl Directory for SlackDirectory {
    async fn timezone(&self, email: &str) -> Result<Option<String>, Fault> {
        let sign_in = async || {
            (self.sign_in().await.map_err(|failure| Fault::refused(failure.to_string())), Cell::new(LOOK_UPS_TAKE))
        };
        let (bot, time_left) = self.bot.get_or_init(sign_in).await;
        let give_up_at = Instant::now() + time_left.get();
        let zone = bot.as_ref().map_err(Clone::clone)?.timezone(email, give_up_at).await;
        time_left.set(time_left.get().min(give_up_at.saturating_duration_since(Instant::now())));
        zone
    }
}

/// The first rule that cannot act without Slack.
pub fn rule_that_needs_slack<'a>(policy: &'a Policy, only: &'a RuleFilter) -> Option<&'a Rule> {
    let tells = |rule: &&Rule| {
        !rule.dry_run && (rule.grace > Span::ZERO || rule.needs_consent() || rule.action == Action::Notify)
    };
    only.rules(policy).find(tells).filter(|_| policy.warn_by == WarnBy::Slack)
}

/// Refuses to apply a policy whose warnings or notices would reach nobody.
pub fn check_can_apply(policy: &Policy, only: &RuleFilter) -> Result<(), Failure> {
    let Some(rule) = rule_that_needs_slack(policy, only).filter(|_| variable(WEBHOOK).is_none()) else { return Ok(()) };
    let when = if rule.action.reclaims() {
        format!(" before its grace of {} can start", rule.grace_in_words())
    } else {
        String::new()
    };
    Err(Failure::Usage(format!(
        "rule `{}` must tell owners{when}, and has no way to: set {WEBHOOK}, or put `notify: {{ warn_by: tag }}` in the policy",
        rule.name
    )))
}

/// What is typed after `ssm:` can be the secret itself, by mistake, and a parameter's name is shown.
pub(super) fn looks_secret(parameter: &str) -> bool {
    parameter.contains("://") || parameter.starts_with("xox")
}
