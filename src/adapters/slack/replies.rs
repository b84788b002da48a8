//! What came of a press, said under the message that had the button.

use serde_json::json;
use tokio::time::Instant;

use super::blocks::{code, moment, prose, section};
use super::buttons::Press;
use crate::domain::fetched::Fault;
use crate::domain::hours::ALWAYS;
use crate::domain::kinds::{definition, spelling};
use crate::domain::tags::{HOURS, to_type};
use crate::engine::press::{Answer, Request};

impl Press {
    pub async fn answer(&self, result: &Result<Answer, Fault>, give_up_at: Instant) -> Result<(), Fault> {
        let Some(channel) = &self.reply_to else { return Ok(()) };
        let text = self.reply(result);
        // By default a reply replaces the message, and with it every other resource's warning.
        let message = json!({ "replace_original": false, "response_type": "in_channel", "text": text, "blocks": [section(&text)] });
        super::post(channel, &message, give_up_at).await
    }

    fn reply(&self, result: &Result<Answer, Fault>) -> String {
        let (who, what) = (format!("<@{}>", self.user_id), code(&self.target.id));
        let run = |verb: &str, more: &str| {
            code(&format!("gpusweep {verb} {}{more}{}", spelling(&self.target), self.scope.region_flag()))
        };
        let is_for_tonight = matches!(self.request, Request::LeaveOnTonight(_));
        match result {
            Ok(Answer::KeptUntil { at, is_running: true }) => {
                format!(":zzz: {who} is keeping {what} until {}.", moment(*at))
            }
            Ok(Answer::KeptUntil { at, .. })
                if is_for_tonight && definition(self.target.kind).console_page.is_some() =>
            {
                format!(
                    ":warning: {who}, {what} is already off. Press *Start now*, and it stays on until {}.",
                    moment(*at)
                )
            }
            Ok(Answer::KeptUntil { .. }) => {
                format!(":warning: {who}, {what} has already been stopped. To get it back: {}", run("undo", ""))
            }
            Ok(Answer::AlreadyKeptUntil(at)) => {
                format!(":zzz: {who}, {what} is already kept for longer, until {}.", moment(*at))
            }
            Ok(Answer::AlreadyHeld) => {
                format!(":zzz: {who}, {what} is already held by a snooze tag that is not a time, which stays.")
            }
            Ok(Answer::OptedOut) => format!(
                ":sunny: {who} has opted {what} out of nightly stops. To opt in again, remove or change its {} tag.",
                code(HOURS)
            ),
            Ok(Answer::Starting) => format!(":arrow_forward: {who} is starting {what}. That takes a minute or two."),
            Ok(Answer::AlreadyOn) => format!(":arrow_forward: {who}, {what} is already on."),
            Ok(Answer::StillStopping) => format!(":warning: {who}, {what} is still stopping. Press again in a minute."),
            Ok(Answer::NotOurs) => format!(
                ":warning: {who}, this button starts only what gpusweep stopped, and {what} is not marked so. Run {}",
                run("start", "")
            ),
            Ok(Answer::Gone) => {
                format!(":warning: {who}, {what} no longer exists. If gpusweep removed it: {}", run("undo", ""))
            }
            Err(fault) => {
                let (failure, by_hand) = match &self.request {
                    Request::Snooze(length) => ("be kept", format!("run {}", run("snooze", &format!(" {length}")))),
                    Request::LeaveOnTonight(_) => ("be kept", format!("run {}", run("snooze", " 1d"))),
                    Request::Start => ("be starting", format!("run {}", run("start", ""))),
                    Request::OptOut => {
                        ("be opted out", format!("add a tag with {}", to_type(&code(HOURS), &code(ALWAYS))))
                    }
                };
                format!(
                    ":rotating_light: {who}, {what} *may not {failure}*: {}. Press again, or {by_hand}",
                    prose(&fault.message)
                )
            }
        }
    }
}
