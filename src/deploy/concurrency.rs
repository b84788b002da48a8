//! Fits the buttons' reserved concurrency to the account, since Lambda's refusal would roll the stack back.

use super::template::Parameters;
use super::{Deployer, is_denied, usage};
use crate::setup::Failure;

pub const NAME: &str = "ButtonsConcurrency";
/// Lambda keeps this much of an account's quota unreserved, or all of a smaller one. New accounts get 10.
const KEPT_UNRESERVED: u32 = 100;

fn reserved(parameters: &Parameters) -> u32 {
    let has_buttons = !parameters.get("SlackSigningSecretParameter").is_empty();
    parameters.get(NAME).parse().ok().filter(|_| has_buttons).unwrap_or(0)
}

impl Deployer<'_> {
    pub(super) async fn fit_concurrency(
        &self,
        parameters: &mut Parameters,
        before: &Parameters,
        was_asked_for: bool,
    ) -> Result<(), Failure> {
        let (wanted, already) = (reserved(parameters), reserved(before));
        if wanted <= already {
            return Ok(());
        }
        let room = match self.aws.unreserved_concurrency().await {
            Err(fault) if is_denied(&fault) => {
                let fix = format!("if the stack rolls back for want of concurrency, give --set {NAME}=0");
                self.console
                    .note(&format!("you may not call lambda:GetAccountSettings, so the quota is unchecked: {fix}"));
                return Ok(());
            }
            unreserved => already.saturating_add(unreserved?.saturating_sub(KEPT_UNRESERVED)),
        };
        if wanted > room {
            let cause =
                format!("Lambda lets this account reserve {room} concurrent executions for the buttons, not {wanted}");
            let quota = "raise the quota \"Concurrent executions\"";
            if was_asked_for {
                return Err(usage(format!("{cause}: {quota}, or give --set {NAME}={room}")));
            }
            let limit = if room > 0 { format!("serves {room} at once") } else { "has no limit of its own".to_owned() };
            self.console.note(&format!("{cause}, so their URL {limit}. To change that, {quota} and set {NAME}."));
            parameters.set(NAME, room);
        }
        Ok(())
    }
}
