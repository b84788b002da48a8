//! The buttons on a message, and the requests that Slack sends when one is pressed.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Endpoint;
use crate::domain::finding::Finding;
use crate::domain::format::shorten;
use crate::domain::hours::{Week, Zone};
use crate::domain::kind::Kind;
use crate::domain::kinds::workload::id::cluster_of;
use crate::domain::kinds::{Platform, definition};
use crate::domain::policy::Condition;
use crate::domain::policy::accounts::account_id;
use crate::domain::policy::owners::Owners;
use crate::domain::region;
use crate::domain::scope::{NO_ACCOUNT, Scope};
use crate::domain::target::Target;
use crate::domain::time::{DAY, WEEK};
use crate::engine::press::Request;

/// A request holds the whole message that was pressed, percent-encoded.
pub const LARGEST_REQUEST: usize = 256 << 10;

/// An action's id and its label. Messages outlive releases, so the ids stay.
pub(super) type Button = (&'static str, &'static str);

pub(super) const ON_A_WARNING: &[Button] = &[("keep-day", "Keep for a day"), ("keep-week", "Keep for a week")];
pub(super) const ON_A_STANDING_NOTICE: &[Button] =
    &[("start", "Start now"), ("leave-on", "Leave on tonight"), ("opt-out", "Opt out")];
/// For what takes more than one call to start.
pub(super) const ON_A_NOTICE_WITH_NO_START: &[Button] = ON_A_STANDING_NOTICE.split_at(1).1;
pub(super) const ON_A_STOP: &[Button] = &[("start", "Start")];

/// A button's value. These names stay too.
#[derive(Serialize, Deserialize)]
struct ButtonValue {
    account: String,
    region: String,
    kind: Kind,
    id: String,
    /// Its owner's zone and hours. The function behind the buttons has no policy to find them in.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    hours: Option<(String, String)>,
}

pub struct Press {
    pub scope: Scope,
    pub target: Target,
    pub request: Request,
    pub user_id: String,
    pub user_name: Option<String>,
    pub(super) reply_to: Option<Endpoint>,
}

pub(super) fn block(finding: &Finding, buttons: &[Button]) -> Value {
    let button = |(action, label): &Button| {
        let (Scope { account, region }, Target { kind, id }) = (finding.scope(), finding.target());
        let terms = finding.off_hours.as_ref().filter(|_| *action == "leave-on");
        let hours = terms.map(|terms| (terms.timezone.clone(), terms.hours.clone()));
        let value = json!(ButtonValue { account, region, kind, id, hours }).to_string();
        json!({ "type": "button", "action_id": action, "text": { "type": "plain_text", "text": label }, "value": value })
    };
    json!({ "type": "actions", "elements": Value::from_iter(buttons.iter().map(button)) })
}

impl Press {
    /// `Ok(None)` for a request that is Slack's, but no press of our buttons.
    pub fn parse(body: &[u8]) -> Result<Option<Self>, &'static str> {
        const NO_RESOURCE: &str = "its button names no resource";
        let field =
            |wanted: &str| url::form_urlencoded::parse(body).find(|(name, _)| name == wanted).map(|(_, value)| value);
        if field("ssl_check").is_some() {
            return Ok(None);
        }
        let payload: Value = serde_json::from_str(&field("payload").ok_or("it has no payload")?)
            .map_err(|_| "its payload is not JSON")?;
        if payload["type"].as_str().ok_or("its payload has no type")? != "block_actions" {
            return Ok(None);
        }
        let action = &payload["actions"][0];
        let pressed = action["action_id"].as_str().ok_or("it names no action")?;
        let value = action["value"].as_str().and_then(|value| serde_json::from_str::<ButtonValue>(value).ok());
        let value = value.ok_or(NO_RESOURCE)?;
        let has_nights = definition(value.kind).condition(Condition::OffHours).is_some();
        let request = match pressed {
            "keep-day" => Request::Snooze(DAY),
            "keep-week" => Request::Snooze(WEEK),
            "start" if definition(value.kind).console_page.is_some() => Request::Start,
            "leave-on" if has_nights => Request::LeaveOnTonight(value.owners().ok_or("its button names no hours")?),
            "opt-out" if has_nights => Request::OptOut,
            _ => return Err("it names no button of gpusweep's"),
        };
        let (scope, target) = value.checked().ok_or(NO_RESOURCE)?;
        let user = &payload["user"];
        let is_id = |id: &&str| (1..=32).contains(&id.len()) && id.bytes().all(|b| b.is_ascii_alphanumeric());
        Ok(Some(Self {
            scope,
            target,
            request,
            user_id: user["id"].as_str().filter(is_id).ok_or("it does not say who pressed")?.to_owned(),
            user_name: user["username"].as_str().or(user["name"].as_str()).map(|name| shorten(name, 80)),
            reply_to: payload["response_url"].as_str().and_then(|url| Endpoint::parse(url).ok()),
        }))
    }
}

impl ButtonValue {
    fn checked(self) -> Option<(Scope, Target)> {
        let kind = definition(self.kind);
        // A button writes one tag.
        let is_sound = kind.id.read(self.id.trim()).is_some_and(|id| id.is_ok()) && !kind.is_tagged_in_parts;
        let is_own_scope = kind.platform == Platform::Kubernetes && self.account == NO_ACCOUNT;
        let scope = if is_own_scope {
            Scope::of_cluster(cluster_of(&self.id))
        } else {
            Scope {
                account: account_id(&self.account).ok()?,
                region: region::is_well_formed(&self.region).then_some(self.region)?,
            }
        };
        is_sound.then(|| (scope, Target::new(self.kind, self.id.trim())))
    }

    fn owners(&self) -> Option<Box<Owners>> {
        let (zone, hours) = self.hours.as_ref()?;
        Some(Box::new(Owners { zone: Zone::parse(zone).ok(), week: Week::from_stored(hours)?, ..Owners::default() }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::adapters::slack::Signature;
    use crate::domain::time::Time;

    #[test]
    fn a_mangled_payload_is_refused_or_names_one_resource() {
        let value = r#"{"account":"123456789012","region":"us-east-1","kind":"instance","id":"i-0123456789abcdef0","hours":["UTC","Mon 9-18"]}"#;
        let [keep, leave_on] = ["keep-day", "leave-on"].map(|action| {
            let actions = json!([{ "action_id": action, "value": value }]);
            format!("payload={}", json!({ "type": "block_actions", "user": { "id": "U1" }, "actions": actions }))
        });
        let mut accepted = 0;
        crate::fuzz::mutations(&[&keep, &leave_on, "ssl_check=1&v0=00"], |text| {
            assert!(Signature::read(text, text, Time::from_unix(0)).is_none());
            if let Ok(Some(press)) = Press::parse(text.as_bytes()) {
                accepted += 1;
                assert!(region::is_well_formed(&press.scope.region) && press.scope.account.len() == 12);
                assert!(
                    press.target.id.chars().chain(press.user_id.chars()).all(|c| c.is_ascii_alphanumeric() || c == '-')
                );
            }
        });
        assert!(accepted > 0);
    }
}
