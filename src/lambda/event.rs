//! What an invocation's event may ask for. It can never make a sweep take more than the policy does.

use serde_json::Value;

use crate::domain::policy::RuleFilter;
use crate::domain::scope::Scope;
use crate::engine::Run;

#[derive(Debug, Default, PartialEq)]
pub struct SweepRequest {
    pub dry_run: bool,
    pub only: RuleFilter,
}

#[derive(Debug, PartialEq)]
pub enum Step {
    Whole(SweepRequest),
    Plan(SweepRequest),
    Scope {
        run_id: String,
        scope: Scope,
        dry_run: bool,
    },
    Merge {
        run_id: String,
    },
    /// Brings back what is owed there, before gpusweep is switched off.
    WindDown(Scope),
}

impl Step {
    /// An event that names a step is never taken for a whole sweep, whatever is wrong with it.
    pub fn read(event: &Value) -> Result<Self, String> {
        let event = unwrap_text(event);
        let own = SweepRequest::read(&event)?;
        let run_id = || {
            let id = event["run_id"].as_str().filter(|id| Run::is_id(id)).map(str::to_owned);
            id.ok_or_else(|| {
                format!("the event's `run_id` is {}: pass the one that the `plan` step gave", event["run_id"])
            })
        };
        let scope = || {
            serde_json::from_value(event["scope"].clone())
                .map_err(|_| "the event's `scope` needs an `account` and a `region`".to_owned())
        };
        match &event["step"] {
            Value::Null => Ok(Self::Whole(own)),
            step if step == "plan" => {
                let request = SweepRequest::read(&event["request"])?;
                Ok(Self::Plan(SweepRequest { dry_run: own.dry_run || request.dry_run, ..request }))
            }
            step if step == "scope" => Ok(Self::Scope { scope: scope()?, run_id: run_id()?, dry_run: own.dry_run }),
            step if step == "wind-down" && own.dry_run => Err("`wind-down` has no dry run: leave one out".to_owned()),
            step if step == "wind-down" => scope().map(Self::WindDown),
            step if step == "merge" => Ok(Self::Merge { run_id: run_id()? }),
            step => Err(format!("the event's `step` is {step}: use plan, scope, merge or wind-down")),
        }
    }
}

impl SweepRequest {
    /// Reads a bare object, or the `detail` of an EventBridge event, which Scheduler can send as a string.
    pub fn read(event: &Value) -> Result<Self, String> {
        let event = unwrap_text(event);
        let detail = unwrap_text(&event["detail"]);
        let fields = |name: &'static str| [&event[name], &detail[name]].into_iter().filter(|value| !value.is_null());
        // Anything but a plain no is a wish for a dry run, however it is spelled.
        let dry_run = ["dry_run", "dryRun", "dry-run"]
            .into_iter()
            .flat_map(fields)
            .any(|value| value != false && value != "false");
        let words = match fields("only").next() {
            None => Vec::new(),
            Some(Value::String(text)) => text.split(',').map(str::to_owned).collect(),
            Some(list) => serde_json::from_value(list.clone())
                .map_err(|_| "the event's `only` must be a list, such as [\"instance\"]")?,
        };
        Ok(Self { dry_run, only: RuleFilter::parse(&words).map_err(|why| format!("the event's `only`: {why}"))? })
    }
}

/// A deployment's first sweep leaves the digest to the schedules.
pub fn wants_digest(event: &Value) -> bool {
    unwrap_text(event)["digest"] != false
}

fn unwrap_text(value: &Value) -> Value {
    value.as_str().and_then(|text| serde_json::from_str(text).ok()).unwrap_or_else(|| value.clone())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_schedules_own_event_asks_for_nothing() {
        for event in [
            json!({ "source": "aws.events", "detail": {} }),
            json!({ "detail": "{}" }),
            json!(null),
            json!("tick"),
            json!([1]),
        ] {
            assert_eq!(SweepRequest::read(&event), Ok(SweepRequest::default()), "{event}");
        }
    }

    #[test]
    fn any_wish_for_a_dry_run_is_honoured() {
        for event in [
            json!({ "dry_run": true }),
            json!({ "dry_run": "yes" }),
            json!({ "dry_run": false, "detail": "{\"dry_run\": true}" }),
        ] {
            assert!(SweepRequest::read(&event).unwrap().dry_run, "{event}");
        }
    }

    #[test]
    fn an_unknown_kind_is_refused_rather_than_sweeping_everything() {
        assert!(SweepRequest::read(&json!({ "only": ["instances"] })).is_err());
        assert!(SweepRequest::read(&json!({ "only": 3 })).is_err());
    }
}
