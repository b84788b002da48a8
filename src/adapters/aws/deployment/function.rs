//! The deployed function, and the account's room for it.

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::adapters::aws::Aws;
use crate::adapters::aws::sdk::incomplete;
use crate::domain::fetched::Fault;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct FunctionError {
    error_message: String,
}

impl Aws {
    /// Waits for its answer.
    pub async fn invoke<T: DeserializeOwned>(&self, function: &str, event: &Value) -> Result<T, Fault> {
        let home = self.home_for_long_calls();
        let call = client!(aws_sdk_lambda, &home.config).invoke().function_name(function);
        let reply = home.caller.send("Invoke", call.payload(event.to_string().into_bytes().into()).send()).await?;
        let payload = reply.payload.map(|payload| payload.into_inner()).unwrap_or_default();
        if let Some(kind) = reply.function_error {
            let why = serde_json::from_slice(&payload).map_or(kind, |error: FunctionError| error.error_message);
            return Err(Fault::refused(format!("the function failed: {why}")));
        }
        serde_json::from_slice(&payload)
            .map_err(|error| Fault::unanswered(format!("the function's answer cannot be read: {error}")))
    }

    pub async fn unreserved_concurrency(&self) -> Result<u32, Fault> {
        let home = self.home();
        let call = client!(aws_sdk_lambda, &home.config).get_account_settings();
        let limits = home.caller.send("GetAccountSettings", call.send()).await?.account_limit;
        let unreserved = limits.and_then(|limits| limits.unreserved_concurrent_executions?.try_into().ok());
        unreserved.ok_or_else(|| incomplete("GetAccountSettings", "the unreserved concurrency"))
    }
}
