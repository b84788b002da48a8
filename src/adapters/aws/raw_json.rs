//! Endpoint configs and scaling settings are saved and sent back as JSON, just as the service wrote them.
//!
//! The SDK's types cannot be stored, and a field-by-field copy would drop whatever AWS adds next.

use std::error::Error;
use std::sync::{Arc, Mutex, PoisonError};

use aws_smithy_runtime_api::box_error::BoxError;
use aws_smithy_runtime_api::client::interceptors::Intercept;
use aws_smithy_runtime_api::client::interceptors::context::AfterDeserializationInterceptorContextRef;
use aws_smithy_runtime_api::client::orchestrator::HttpRequest;
use aws_smithy_runtime_api::client::runtime_components::RuntimeComponents;
use aws_smithy_types::config_bag::ConfigBag;
use aws_smithy_types::error::metadata::ProvideErrorMetadata;
use serde_json::Value;

use super::Regional;
use super::sdk::{Reply, incomplete};
use crate::domain::fetched::Fault;

/// Keeps the body of the last reply to the call that it is attached to.
#[derive(Clone, Debug, Default)]
pub struct RawReply(Arc<Mutex<Option<Value>>>);

impl RawReply {
    pub fn take(&self, action: &str) -> Result<Value, Fault> {
        let body = self.0.lock().unwrap_or_else(PoisonError::into_inner).take();
        body.filter(Value::is_object).ok_or_else(|| incomplete(action, "a JSON body"))
    }
}

impl Intercept for RawReply {
    fn name(&self) -> &'static str {
        "RawReply"
    }

    fn read_after_deserialization(
        &self,
        context: &AfterDeserializationInterceptorContextRef<'_>,
        _: &RuntimeComponents,
        _: &mut ConfigBag,
    ) -> Result<(), BoxError> {
        *self.0.lock().unwrap_or_else(PoisonError::into_inner) =
            context.response().body().bytes().and_then(|bytes| serde_json::from_slice(bytes).ok());
        Ok(())
    }
}

impl Regional {
    /// As [`Self::paced`], with the reply as it was written. `call` must attach the interceptor that it is given.
    pub async fn paced_raw<T, E, F>(&self, action: &str, call: impl Fn(RawReply) -> F) -> Result<Value, Fault>
    where
        E: ProvideErrorMetadata + Error + 'static,
        F: Future<Output = Reply<T, E>>,
    {
        let raw = RawReply::default();
        self.paced(action, || call(raw.clone())).await?;
        raw.take(action)
    }
}

/// Puts `body` in place of the one that the SDK made, before the request is signed.
pub fn with_body(body: &Value) -> impl Fn(&mut HttpRequest) + Send + Sync + 'static {
    let text = body.to_string();
    move |request| {
        request.headers_mut().insert("content-length", text.len().to_string());
        *request.body_mut() = text.clone().into();
    }
}

/// `reply` without its nulls and the fields that only a reply can have.
pub fn as_request(reply: &Value, read_only: &[&str]) -> Value {
    match reply {
        Value::Object(fields) => {
            let kept = fields.iter().filter(|(name, value)| !value.is_null() && !read_only.contains(&name.as_str()));
            kept.map(|(name, value)| (name.clone(), as_request(value, &[]))).collect()
        }
        Value::Array(items) => items.iter().map(|item| as_request(item, &[])).collect(),
        scalar => scalar.clone(),
    }
}

/// Empty unless `list` is an array.
pub fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}
