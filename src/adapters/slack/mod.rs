//! Slack. A message goes to its owner, or else to its team's channel, or else to the default one.

mod blocks;
mod bot;
pub mod buttons;
mod digest;
mod endpoint;
mod messages;
mod nights;
mod pauses;
mod replies;
mod signature;
mod titles;
mod weekly;

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use async_trait::async_trait;
use serde_json::{Value, json};
use tokio::time::Instant;

pub use self::bot::Bot;
pub use self::endpoint::Endpoint;
pub use self::messages::Style;
pub use self::signature::Signature;
pub use self::weekly::Week;
use crate::domain::attribution::View;
use crate::domain::fetched::Fault;
use crate::domain::finding::Finding;
use crate::domain::format::shorten;
use crate::domain::notice::Notice;
use crate::domain::pause::PauseNews;
use crate::domain::policy::owners::Owners;
use crate::domain::report::Report;
use crate::domain::told::{self, MessageId, Told};
use crate::engine::ports::Notify;

/// For one message, by every route and with its retries. It fits in the time that a sweep keeps in hand for each step.
const PATIENCE: Duration = Duration::from_secs(32);
/// The parts of that after which a direct message, and then a team's channel, give way to the next route.
const DIRECT_PATIENCE: Duration = Duration::from_secs(8);
const TEAM_PATIENCE: Duration = Duration::from_secs(22);

pub struct Slack {
    channel: Endpoint,
    /// By team, in lower case.
    teams: BTreeMap<String, Endpoint>,
    bot: Option<Bot>,
    owners: Owners,
    style: Style,
    /// Routes that failed, though another may have carried the message.
    notes: RefCell<BTreeSet<String>>,
}

#[derive(PartialEq)]
struct Route<'a> {
    email: Option<String>,
    team: Option<&'a String>,
}

impl Slack {
    pub fn new(
        channel: Endpoint,
        teams: BTreeMap<String, Endpoint>,
        bot: Option<Bot>,
        owners: Owners,
        style: Style,
    ) -> Self {
        Self { channel, teams, bot, owners, style, notes: RefCell::default() }
    }

    pub fn note(&self, note: String) {
        self.notes.borrow_mut().insert(note);
    }

    pub fn take_notes(&self) -> Vec<String> {
        self.notes.take().into_iter().collect()
    }

    pub fn channels(&self) -> usize {
        1 + self.teams.len()
    }

    /// What is wrong with the token and, if it `posts` a test message, with each webhook.
    pub async fn check(&self, posts: bool) -> Vec<String> {
        let mut troubles = Vec::new();
        if let Some(bot) = &self.bot {
            let checked = bot.check(Instant::now() + DIRECT_PATIENCE).await;
            troubles.extend(checked.err().map(|fault| format!("The bot token does not work: {fault}.")));
        }
        let message = json!({ "text": "This is a test from gpusweep doctor. Nothing needs doing." });
        let teams = self.teams.iter().map(|(team, channel)| (format!("The webhook of {team}"), channel));
        for (name, channel) in
            [("The default webhook".to_owned(), &self.channel)].into_iter().chain(teams).filter(|_| posts)
        {
            let posted = post(channel, &message, Instant::now() + PATIENCE).await;
            troubles.extend(posted.err().map(|fault| format!("{name} does not work: {fault}.")));
        }
        troubles
    }

    pub async fn announce(&self, news: &[PauseNews]) -> Result<(), Fault> {
        post(&self.channel, &pauses::message(news), Instant::now() + DIRECT_PATIENCE).await
    }

    pub async fn send_weekly(&self, week: &Week<'_>) -> Result<(), Fault> {
        post(&self.channel, &weekly::message(week), Instant::now() + PATIENCE).await
    }

    fn route(&self, finding: &Finding) -> Route<'_> {
        let email = finding.owner.as_deref().filter(|_| self.bot.is_some()).and_then(|owner| self.owners.email(owner));
        let team = finding.team.as_ref().and_then(|team| self.teams.get_key_value(&team.to_lowercase()));
        Route { email, team: team.map(|(team, _)| team) }
    }

    async fn post_to_team(&self, team: &str, message: &Value, give_up_at: Instant) -> Result<(), Fault> {
        let channel = self.teams.get(team).unwrap_or(&self.channel);
        let posted = endpoint::until(give_up_at, post(channel, message, give_up_at)).await;
        posted.inspect_err(|fault| {
            self.note(format!("The webhook of {team} failed, so the default one stands in: {fault}."))
        })
    }
}

async fn post(channel: &Endpoint, message: &Value, give_up_at: Instant) -> Result<(), Fault> {
    channel.post(|request| request.json(message), give_up_at).await.map(drop)
}

#[async_trait(?Send)]
impl Notify for Slack {
    fn recipient(&self, finding: &Finding) -> String {
        let Route { email, team } = self.route(finding);
        format!("{} {}", team.map_or("", String::as_str), email.unwrap_or_default())
    }

    fn fit(&self, notices: &[Notice]) -> usize {
        let mut routes = notices.iter().map(|notice| self.route(&notice.finding));
        let first = routes.next();
        let fitting = messages::fit(notices, &self.style);
        fitting.min(1 + routes.take(fitting).take_while(|route| Some(route) == first.as_ref()).count())
    }

    async fn pace(&self, notices: &[Notice]) {
        let Some(Route { email, team }) = notices.first().map(|notice| self.route(&notice.finding)) else { return };
        if let Some((bot, _)) = self.bot.as_ref().zip(email) {
            bot.pace().await;
        }
        team.and_then(|team| self.teams.get(team)).unwrap_or(&self.channel).pace().await;
    }

    async fn send(&self, notices: &[Notice]) -> Result<Told, Fault> {
        let first = notices.first().ok_or_else(|| Fault::refused("there is nothing to say"))?;
        let (Route { email, team }, by) = (self.route(&first.finding), |route| Told::by(route, first.at));
        let (message, began) = (messages::notices(notices, &self.style), Instant::now());
        if let Some((bot, email)) = self.bot.as_ref().zip(email) {
            match bot.send(&email, &message, began + DIRECT_PATIENCE).await {
                Ok(Some(reply)) => {
                    let text = |field: &str| reply[field].as_str().map(|text| shorten(text, 64));
                    let message = text("channel").zip(text("ts")).map(|(channel, ts)| MessageId { channel, ts });
                    return Ok(Told { to: Some(email), message, ..by(told::Route::DirectMessage) });
                }
                Ok(None) => {}
                Err(fault) => self.note(format!("Direct messages went to a channel instead: {fault}.")),
            }
        }
        if let Some(team) = team
            && self.post_to_team(team, &message, began + TEAM_PATIENCE).await.is_ok()
        {
            return Ok(Told { to: Some(team.clone()), ..by(told::Route::TeamChannel) });
        }
        post(&self.channel, &message, began + PATIENCE).await.map(|()| by(told::Route::DefaultChannel))
    }

    async fn revise(&self, message: &MessageId, notices: &[Notice]) -> Result<(), Fault> {
        let bot = self.bot.as_ref().ok_or_else(|| Fault::refused("there is no bot token"))?;
        bot.update(message, messages::notices(notices, &self.style), Instant::now() + DIRECT_PATIENCE).await
    }

    async fn send_digest(&self, report: &Report, saved_at: Option<&str>) -> Result<(), Fault> {
        post(&self.channel, &digest::message(report, saved_at), Instant::now() + PATIENCE).await?;
        let to_team = async |team: &String| {
            let own = report.clone().seen_as(&View { team: Some(team.clone()), ..View::default() });
            let message = (own.totals.resources > 0).then(|| digest::message(&own, saved_at));
            drop(own);
            // The whole digest has reached the default channel, so a failure is only noted.
            self.post_to_team(team, &message?, Instant::now() + DIRECT_PATIENCE).await.ok()
        };
        futures::future::join_all(self.teams.keys().map(to_team)).await;
        Ok(())
    }
}
