//! Plans, shows, asks and deploys.

use std::path::PathBuf;

use super::{Deploy, Target, words};
use crate::cli::{Finish, Finished, diff, terminal};
use crate::deploy::{self, Console, Deployer, Plan, Request};
use crate::domain::policy::Policy;
use crate::setup::{Failure, Settings};

struct Terminal;

impl Console for Terminal {
    /// Output that cannot be written must not stop a deployment half-way.
    fn say(&self, line: &str) {
        let _ = terminal::say(line);
    }

    fn note(&self, text: &str) {
        terminal::complain("note", text);
    }
}

/// `flags` hold nothing from the environment: a variable that is set for sweeps must not change the stack's policy.
pub async fn deploy(flags: Settings, args: &Deploy) -> Finished {
    let request = Request {
        policy: flags.policy.clone().filter(|source| !source.trim().is_empty()),
        settings: deploy::Settings::parse(&args.settings)?,
        zip: args.zip.clone().unwrap_or_else(|| beside_the_command("gpusweep-lambda.zip")),
        agent: args.agent.clone().unwrap_or_else(|| beside_the_command("gpusweep-agent.tar.gz")),
    };
    let local = request.read()?;
    let deployer = connect(&flags, &args.target).await?;
    let mut plan = deployer.plan(&request, local).await?;
    let (changes, mode) = (plan.changes_anything(), words::mode(&plan));
    if changes {
        show(&deployer, &plan, &request).await;
        if !args.yes && !terminal::confirm("Go ahead?") {
            deployer.abandon(&plan).await;
            return Err(Failure::Usage("nothing was changed: answer y, or give --yes".to_owned()));
        }
    }
    let deployed = deployer.carry_out(&mut plan, args.target.force).await?;
    Terminal.say(&format!("{} {mode}", if changes { "Deployed." } else { "Nothing had changed." }));
    deployed.stack.outputs.iter().for_each(|(name, value)| Terminal.say(&format!("  {name}: {value}")));
    deployed.failures.iter().for_each(|failure| terminal::complain("error", failure));
    if !changes {
        return Ok(Finish::Complete);
    }
    Terminal.say("Running a first sweep, as a dry run");
    let has_swept = match deployer.first_sweep(&deployed.stack).await {
        Ok(sweep) => {
            sweep.iter().flat_map(words::first_sweep).for_each(|line| Terminal.say(&line));
            true
        }
        Err(why) => {
            terminal::complain("error", &format!("the stack is deployed, but its first sweep did not run: {why}"));
            false
        }
    };
    Ok(Finish::complete_if(has_swept && deployed.failures.is_empty()))
}

pub async fn undeploy(flags: Settings, target: &Target) -> Finished {
    connect(&flags, target).await?.remove(target.force).await.map(|()| Finish::Complete)
}

async fn connect<'a>(flags: &Settings, target: &'a Target) -> Result<Deployer<'a>, Failure> {
    if flags.state.is_some() || !flags.accounts.is_empty() || flags.regions.len() > 1 {
        return Err(Failure::Usage(
            "the stack is in your own account and one region, and makes its own store: leave out --state and \
             --account, and give --region at most once"
                .to_owned(),
        ));
    }
    Deployer::connect(&target.stack, flags.regions.first().map(String::as_str), &Terminal).await
}

fn beside_the_command(name: &str) -> PathBuf {
    std::env::current_exe().and_then(std::fs::canonicalize).unwrap_or_default().with_file_name(name)
}

async fn show(deployer: &Deployer<'_>, plan: &Plan, request: &Request) {
    if plan.parameters.get("Policy") != plan.before.get("Policy")
        && let Err(why) = show_diff(deployer, plan, request).await
    {
        Terminal.note(&format!("what the new policy changes cannot be shown: {why}"));
    }
    words::plan(plan, deployer.stack_name, &deployer.place()).iter().for_each(|line| Terminal.say(line));
    if let Some((stack, extent)) = plan.stops_acting()
        && let Ok(Some(owed)) = deployer.owed(stack, extent).await
    {
        Terminal.say(&format!("First it brings back what is off for the night, or part-way through a change: {owed}."));
    }
}

/// With the caller's own rights, which may reach less than the stack's.
async fn show_diff(deployer: &Deployer<'_>, plan: &Plan, request: &Request) -> Result<(), Failure> {
    let address = plan.before.get("Policy");
    let old = match plan.step.stack() {
        Some(_) => deployer.policy_at(address).await?,
        None => Policy { rules: Vec::new(), ..plan.policy.clone() },
    };
    if old == plan.policy {
        return Ok(());
    }
    let settings = |policy| Settings { policy, state: plan.outputs().remove("Store"), ..Settings::default() };
    let new = deployer.setup(settings(request.policy.clone()), plan.policy.clone())?;
    diff::print(deployer.setup(settings(Some(address.to_owned())), old)?, new).await?;
    terminal::print("\n")
}
