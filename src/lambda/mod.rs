//! The function. An invocation is a sweep, one step of a fanned-out sweep, a wind-down, or the press of a button in Slack.

mod buttons;
mod conclusion;
mod event;
mod fan_out;
mod metrics;
mod weekly;
mod wind_down;

use std::process::ExitCode;
use std::time::{Duration, SystemTime};

use lambda_runtime::{Diagnostic, LambdaEvent, service_fn};
use serde_json::Value;

use self::buttons::Buttons;
use self::event::{Step, SweepRequest};
use crate::adapters::aws::Aws;
use crate::adapters::clock::WallClock;
use crate::adapters::environment::{is_on, variable};
use crate::domain::format::abridge;
use crate::domain::policy::RuleFilter;
use crate::domain::s3::S3Address;
use crate::domain::time::{Span, Time};
use crate::engine::ports::{Clock, Store};
use crate::setup;
use crate::setup::{Failure, Settings, Setup, sweeping};

const KEPT_FOR_SAVING: Duration = Duration::from_secs(20);

/// What every kind of sweeping invocation works with.
struct Invocation {
    setup: Setup,
    store: Box<dyn Store>,
    deadline: Time,
    sends_digest: bool,
}

pub fn main() -> ExitCode {
    crate::logging::as_json();
    match serve() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            tracing::error!("{error}");
            ExitCode::FAILURE
        }
    }
}

fn serve() -> Result<(), lambda_runtime::Error> {
    // The runtime library panics without these.
    for name in [
        "AWS_LAMBDA_RUNTIME_API",
        "AWS_LAMBDA_FUNCTION_NAME",
        "AWS_LAMBDA_FUNCTION_MEMORY_SIZE",
        "AWS_LAMBDA_FUNCTION_VERSION",
    ] {
        variable(name)
            .ok_or_else(|| format!("{name} is not set: this program runs inside AWS Lambda. Use gpusweep elsewhere"))?;
    }
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        let (aws, buttons) = (setup::connect().await?, Buttons::default());
        lambda_runtime::run(service_fn(async |event| invoke(&aws, &buttons, event).await.map_err(diagnose))).await
    })
}

fn diagnose(failure: Failure) -> Diagnostic {
    let message = failure.to_string().lines().map(abridge).collect::<Vec<_>>().join("\n");
    tracing::error!("{message}");
    let error_type = if matches!(failure, Failure::Usage(_)) { "BadConfiguration" } else { "CannotRun" };
    Diagnostic { error_type: error_type.to_owned(), error_message: message }
}

async fn invoke(aws: &Aws, buttons: &Buttons, event: LambdaEvent<Value>) -> Result<Value, Failure> {
    if buttons::is_request(&event.payload) {
        return Ok(buttons.answer(aws, &event.payload, &event.context.invoked_function_arn).await);
    }
    let left = event.context.deadline().duration_since(SystemTime::now()).unwrap_or_default();
    let deadline = WallClock.now() + Span::seconds(i64::try_from(left.as_secs()).unwrap_or(0));
    let step = Step::read(&event.payload).map_err(Failure::Usage)?;
    let settings = Settings::default().or_environment();
    let policy = settings.local_policy()?;
    if settings.state.as_deref().is_some_and(|state| !S3Address::is_meant(state)) {
        return Err(Failure::Usage(
            "a function's disk does not outlive it: set GPUSWEEP_STATE to s3://BUCKET/PREFIX".to_owned(),
        ));
    }
    let aws = aws.with_time_left(left, KEPT_FOR_SAVING);
    let setup = match Setup::new(aws.clone(), settings.clone(), policy).await {
        // Bringing a machine back takes only the ledger.
        Err(_) if matches!(step, Step::WindDown(_)) => Setup::new(aws, settings, Some(setup::audit()?)).await?,
        setup => setup?,
    };
    let sends_digest = event::wants_digest(&event.payload);
    let invocation = Invocation { store: setup.required_store().await?, setup, deadline, sends_digest };
    match step {
        Step::Whole(SweepRequest { dry_run, only }) => {
            let report = invocation.setup.sweep(invocation.options(&only, !dry_run)?).await?;
            let (report, reply) = invocation.conclude(report, &only).await;
            conclusion::publish(&report, &only);
            Ok(reply)
        }
        Step::Plan(sweep) => invocation.plan(&sweep).await,
        Step::Scope { run_id, scope, dry_run } => invocation.sweep_scope(run_id, scope, dry_run).await,
        Step::Merge { run_id } => invocation.merge(run_id).await,
        Step::WindDown(scope) => invocation.wind_down(&scope).await,
    }
}

impl Invocation {
    /// An event can force a dry run. Only the function's own setting lets it act.
    fn options<'a>(&'a self, only: &'a RuleFilter, may_apply: bool) -> Result<sweeping::SweepOptions<'a>, Failure> {
        let apply = may_apply && is_on("GPUSWEEP_APPLY");
        if apply {
            setup::check_can_apply(&self.setup.policy, only)?;
        }
        Ok(sweeping::SweepOptions {
            only,
            store: Some(&*self.store),
            apply,
            deadline: Some(self.deadline),
            interrupt: None,
        })
    }
}
