//! Direct messages and members' time zones, through Slack's Web API.

use std::cell::RefCell;
use std::collections::BTreeMap;

use reqwest::RequestBuilder;
use reqwest::header::CONTENT_TYPE;
use serde_json::Value;
use tokio::time::Instant;

use super::endpoint::{Endpoint, until};
use crate::domain::fetched::{Fault, FaultKind};
use crate::domain::format::shorten;
use crate::domain::told::MessageId;

pub struct Bot {
    token: String,
    look_up: Endpoint,
    post: Endpoint,
    update: Endpoint,
    test: Endpoint,
    /// By email. `None` is nobody in the workspace.
    members: RefCell<BTreeMap<String, Option<Member>>>,
    /// After a refusal of the app itself, or a silence, the channel takes the rest of the run's messages at once.
    failure: RefCell<Option<Fault>>,
}

#[derive(Clone)]
struct Member {
    id: String,
    timezone: Option<String>,
}

impl Bot {
    pub fn new(api: &Endpoint, token: &str) -> Self {
        Self {
            token: token.trim().to_owned(),
            look_up: api.method("users.lookupByEmail").unpaced(),
            post: api.method("chat.postMessage"),
            update: api.method("chat.update"),
            test: api.method("auth.test"),
            members: RefCell::default(),
            failure: RefCell::default(),
        }
    }

    /// `None` if no member has that email, and otherwise Slack's reply.
    pub(super) async fn send(&self, email: &str, message: &Value, give_up_at: Instant) -> Result<Option<Value>, Fault> {
        let send = async {
            let Some(member) = self.member(email, give_up_at).await? else { return Ok(None) };
            let mut message = message.clone();
            message["channel"] = member.id.into();
            self.post.post(|request| self.json(request, &message), give_up_at).await.map(Some)
        };
        self.unless_failed(send, give_up_at).await
    }

    pub(super) async fn update(&self, id: &MessageId, mut message: Value, give_up_at: Instant) -> Result<(), Fault> {
        (message["channel"], message["ts"]) = (id.channel.as_str().into(), id.ts.as_str().into());
        let call = self.update.post(|request| self.json(request, &message), give_up_at);
        self.unless_failed(call, give_up_at).await.map(drop)
    }

    fn json(&self, request: RequestBuilder, message: &Value) -> RequestBuilder {
        let request = request.bearer_auth(&self.token).header(CONTENT_TYPE, "application/json; charset=utf-8");
        request.body(message.to_string())
    }

    /// The name of the member's time zone.
    pub async fn timezone(&self, email: &str, give_up_at: Instant) -> Result<Option<String>, Fault> {
        Ok(self.unless_failed(self.member(email, give_up_at), give_up_at).await?.and_then(|member| member.timezone))
    }

    async fn unless_failed<T>(
        &self,
        call: impl Future<Output = Result<T, Fault>>,
        give_up_at: Instant,
    ) -> Result<T, Fault> {
        if let Some(fault) = self.failure.borrow().clone() {
            return Err(fault);
        }
        let result = until(give_up_at, call).await;
        let is_general = |fault: &&Fault| {
            fault.kind != FaultKind::Refused || ["auth", "token", "scope"].iter().any(|word| fault.code.contains(word))
        };
        if let Some(fault) = result.as_ref().err().filter(is_general) {
            self.failure.replace(Some(fault.clone()));
        }
        result
    }

    pub(super) async fn pace(&self) {
        self.post.pace().await;
    }

    pub(super) async fn check(&self, give_up_at: Instant) -> Result<(), Fault> {
        self.test.post(|request| self.form(request, &[]), give_up_at).await.map(drop)
    }

    async fn member(&self, email: &str, give_up_at: Instant) -> Result<Option<Member>, Fault> {
        if let Some(known) = self.members.borrow().get(email) {
            return Ok(known.clone());
        }
        let member = match self.look_up.post(|request| self.form(request, &[("email", email)]), give_up_at).await {
            Err(fault) if fault.code == "users_not_found" => None,
            // One who has left would never read it, and their grace would run all the same.
            reply => Some(&reply?["user"]).filter(|user| user["deleted"] != true).and_then(|user| {
                let timezone = user["tz"].as_str().filter(|name| !name.is_empty()).map(|name| shorten(name, 64));
                Some(Member { id: user["id"].as_str()?.to_owned(), timezone })
            }),
        };
        self.members.borrow_mut().insert(email.to_owned(), member.clone());
        Ok(member)
    }

    fn form(&self, request: RequestBuilder, fields: &[(&str, &str)]) -> RequestBuilder {
        let body = url::form_urlencoded::Serializer::new(String::new()).extend_pairs(fields).finish();
        request.bearer_auth(&self.token).header(CONTENT_TYPE, "application/x-www-form-urlencoded").body(body)
    }
}
