//! Answers Slack's requests to the function's URL. Nothing but the secret is read before the signature is checked.

use std::cell::{OnceCell, RefCell};
use std::time::Duration;

use base64::Engine;
use serde_json::{Value, json};
use tokio::time::{Instant, timeout_at};

use crate::adapters::aws::{Aws, Identity, S3Store};
use crate::adapters::clock::WallClock;
use crate::adapters::environment::variable;
use crate::adapters::slack::Signature;
use crate::adapters::slack::buttons::{LARGEST_REQUEST, Press};
use crate::domain::fetched::Fault;
use crate::domain::kinds::{Platform, definition};
use crate::domain::policy::accounts::Accounts;
use crate::domain::press::{Effect, Pressed};
use crate::domain::s3::S3Address;
use crate::engine::ports::{ActorFactory, Clock, Cloud};
use crate::engine::press::{self, Answer};
use crate::engine::records::presses;
use crate::setup;
use crate::setup::Settings;
use crate::setup::slack::{SIGNING_SECRET, secret};

/// Slack waits three seconds, of which a cold start and the network take some.
const ANSWER_WITHIN: Duration = Duration::from_millis(2600);
const KEPT_FOR_REPLYING: Duration = Duration::from_millis(500);
/// So that strangers' requests cannot use up Parameter Store's quota, and a new secret is still soon in use.
const SECRET_KEPT_FOR: Duration = Duration::from_mins(5);

#[derive(Default)]
pub struct Buttons {
    secret: RefCell<Option<(String, Instant)>>,
    /// Kept from press to press, and with it the members' credentials.
    with_members: OnceCell<Result<Aws, Fault>>,
}

/// An HTTP status, and a reason that is safe to show to anyone.
type Refusal = (u16, &'static str);

pub fn is_request(event: &Value) -> bool {
    event["requestContext"].is_object() || event["headers"].is_object()
}

impl Buttons {
    pub async fn answer(&self, aws: &Aws, request: &Value, function_arn: &str) -> Value {
        let give_up_at = Instant::now() + ANSWER_WITHIN;
        let with_members = self.with_members.get_or_init(|| reach_members(aws, function_arn));
        let aws = with_members.as_ref().unwrap_or(aws).with_time_left(ANSWER_WITHIN, KEPT_FOR_REPLYING);
        let (status, text) = match self.read(&aws, request).await {
            Ok(press) => {
                if let Some(press) = press {
                    let _ = timeout_at(
                        give_up_at,
                        honour(&aws, with_members.as_ref().err(), function_arn, &press, give_up_at),
                    )
                    .await;
                }
                (200, "")
            }
            Err((status, why)) => {
                tracing::warn!(status, "a request was refused: {why}");
                (status, why)
            }
        };
        json!({ "statusCode": status, "headers": { "content-type": "text/plain" }, "body": text })
    }

    async fn read(&self, aws: &Aws, request: &Value) -> Result<Option<Press>, Refusal> {
        const UNSIGNED: Refusal = (401, "it is not signed, or not lately");
        const TOO_LARGE: Refusal = (413, "it is over the limit of 256 KiB");
        variable(SIGNING_SECRET).ok_or((404, "buttons are off"))?;
        let text = request["body"].as_str().unwrap_or_default();
        let body = match request["isBase64Encoded"] == true {
            _ if text.len() > 2 * LARGEST_REQUEST => return Err(TOO_LARGE),
            true => base64::prelude::BASE64_STANDARD.decode(text).map_err(|_| UNSIGNED)?,
            false => text.into(),
        };
        if body.len() > LARGEST_REQUEST {
            return Err(TOO_LARGE);
        }
        let header = |wanted: &str| {
            let found = request["headers"].as_object()?.iter().find(|(name, _)| name.eq_ignore_ascii_case(wanted));
            found?.1.as_str()
        };
        let (timestamp, signature) =
            header("x-slack-request-timestamp").zip(header("x-slack-signature")).ok_or(UNSIGNED)?;
        let signature = Signature::read(timestamp, signature, WallClock.now()).ok_or(UNSIGNED)?;
        if !signature.vouches_for(&body, &self.secret(aws).await?) {
            return Err(UNSIGNED);
        }
        Press::parse(&body).map_err(|why| (400, why))
    }

    async fn secret(&self, aws: &Aws) -> Result<String, Refusal> {
        if let Some((kept, _)) =
            self.secret.borrow().as_ref().filter(|(_, read_at)| read_at.elapsed() < SECRET_KEPT_FOR)
        {
            return Ok(kept.clone());
        }
        let read = secret(aws, SIGNING_SECRET).await.inspect_err(|failure| tracing::error!("{failure}"));
        let read = read.ok().flatten().ok_or((500, "the signing secret could not be read"))?;
        self.secret.replace(Some((read.clone(), Instant::now())));
        Ok(read)
    }
}

/// The function's own ARN says as much of the caller as STS would, and takes no time.
fn reach_members(aws: &Aws, function_arn: &str) -> Result<Aws, Fault> {
    let role = setup::member_role(&Accounts::default()).map_err(|failure| Fault::refused(failure.to_string()))?;
    let account = account_of(function_arn).to_owned();
    Ok(aws.clone().with_members(Identity { account, arn: function_arn.to_owned() }, role))
}

fn account_of(arn: &str) -> &str {
    arn.split(':').nth(4).unwrap_or_default()
}

async fn honour(aws: &Aws, unusable: Option<&Fault>, function_arn: &str, press: &Press, give_up_at: Instant) {
    let Press { scope, target, user_id, user_name, request, .. } = press;
    let now = WallClock.now();
    let result = async {
        unusable.cloned().map_or(Ok(()), Err)?;
        let aws = match definition(target.kind).platform {
            Platform::Aws => aws,
            Platform::Kubernetes => &setup::with_policys_clusters(aws, account_of(function_arn))
                .await
                .map_err(|failure| Fault::refused(failure.to_string()))?,
        };
        aws.enter(&scope.account).await.map_err(Fault::refused)?;
        press::press(&*aws.observer(scope), &*aws.actor(scope), target, request, now).await
    };
    let result = result.await;
    tracing::info!(
        user_id,
        user_name,
        id = target.id,
        account = scope.account,
        region = scope.region,
        "a button was pressed: {result:?}"
    );
    let record = async {
        let (effect, until) = match result {
            Ok(Answer::KeptUntil { at, .. } | Answer::AlreadyKeptUntil(at)) => (Effect::Snooze, at),
            Ok(Answer::Starting) => (Effect::Start, now),
            Ok(Answer::OptedOut) => (Effect::OptOut, now),
            _ => return Ok(()),
        };
        let Some(state) = Settings::default().or_environment().state else { return Ok(()) };
        let (id, scope, user_id, user_name) = (target.id.clone(), scope.clone(), user_id.clone(), user_name.clone());
        let store = S3Store::open(aws, &S3Address::parse(state.trim())?).await;
        presses::write(
            &store,
            &Pressed {
                at: now,
                id,
                kind: Some(target.kind),
                scope,
                user_id,
                user_name,
                until,
                effect,
                is_command: false,
            },
        )
        .await
        .map_err(|error| error.to_string())
    };
    let (recorded, answered) = futures::join!(record, press.answer(&result, give_up_at));
    for why in recorded.err().into_iter().chain(answered.err().map(|fault| fault.message)) {
        tracing::warn!("{why}");
    }
}
