//! The command line's grammar and help.

use clap::{Args, Parser, Subcommand};

use crate::domain::kinds::{Named, parse_any_name};
use crate::domain::policy::accounts::account_id;
use crate::domain::policy::values::positive_span;
use crate::domain::region;
use crate::domain::time::Span;
use crate::setup::Settings;

const EXAMPLES: &str = "\
Examples:
  gpusweep demo                               see a report, with no AWS account
  gpusweep sweep                              audit every region; changes nothing
  gpusweep sweep --policy policy.yaml --apply --state s3://bucket/gpusweep
  gpusweep snooze i-0123456789abcdef0 3d      keep a machine that was warned

Exit status: 0 complete, 1 could not run, 2 bad usage or policy, 3 finished with errors.";

/// Finds GPUs and ML storage on AWS that are paid for and not used, proves it, tells the owner, and reclaims them.
#[derive(Parser)]
#[command(name = "gpusweep", version, after_help = EXAMPLES)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
    #[command(flatten)]
    pub common: Common,
}

#[derive(Args)]
#[command(next_help_heading = "Common options")]
pub struct Common {
    /// A policy file, s3://BUCKET/KEY or ssm:NAME [env: GPUSWEEP_POLICY] [default: a report-only audit; for explain and timer, the stack's]
    #[arg(long, global = true, value_name = "FILE")]
    policy: Option<String>,
    /// The store: a folder or s3://BUCKET/PREFIX [env: GPUSWEEP_STATE] [default: the SSM parameter /gpusweep/state]
    #[arg(long, global = true, value_name = "STORE")]
    state: Option<String>,
    /// An account, in place of the policy's; give it again for more
    #[arg(long = "account", global = true, value_name = "ID", value_delimiter = ',', value_parser = account_id)]
    accounts: Vec<String>,
    /// A region, in place of the policy's; give it again for more
    #[arg(long = "region", global = true, value_name = "REGION", value_delimiter = ',', value_parser = region::parse)]
    regions: Vec<String>,
    /// Print no progress
    #[arg(long, short, global = true)]
    pub quiet: bool,
}

#[derive(Subcommand)]
pub enum Command {
    /// Sweep an invented estate, with no account and no network
    #[command(
        after_help = "Examples:\n  gpusweep demo\n  gpusweep demo --format html --out report.html\n  gpusweep demo --backtest"
    )]
    Demo(super::demo::Demo),
    /// Write a commented policy to start from
    #[command(after_help = "Example:\n  gpusweep init policy.yaml")]
    Init(super::init::Init),
    /// Validate policies, offline
    #[command(after_help = "Example:\n  gpusweep check policies/*.yaml")]
    Check {
        /// Policy files
        #[arg(required = true, value_name = "FILE")]
        files: Vec<String>,
    },
    /// Print the IAM policy that a sweep policy needs; --account names the role's own account
    #[command(after_help = "Example:\n  gpusweep iam --policy policy.yaml --access act --state s3://bucket/gpusweep")]
    Iam(super::iam::Iam),
    /// Check credentials, permissions, the store, Slack and metrics, without changing anything
    #[command(after_help = "Example:\n  gpusweep doctor --policy policy.yaml --access act")]
    Doctor(super::doctor::Doctor),
    /// Find waste, and with --apply do what the policy says about it
    #[command(after_help = "Examples:\n  gpusweep sweep --by project --format html --out report.html\n  \
        gpusweep sweep --policy policy.yaml --apply --state s3://bucket/gpusweep")]
    Sweep(super::sweep::Sweep),
    /// Make or update the stack that sweeps on a schedule, after showing what will change
    #[command(
        after_help = "Examples:\n  gpusweep deploy --policy policy.yaml --region us-east-1   # the stack's region\n  \
        gpusweep deploy --set Apply=true   # keeps the stack's policy, whatever GPUSWEEP_POLICY says"
    )]
    Deploy(super::deploy::Deploy),
    /// Bring back what is off for the night, then delete the stack; the store stays
    #[command(after_help = "Example:\n  gpusweep undeploy")]
    Undeploy(super::deploy::Target),
    /// Replay a policy over past metrics: what it would have saved, and whom it would have interrupted
    #[command(
        after_help = "Examples:\n  gpusweep backtest --policy policy.yaml --days 30\n  gpusweep backtest --policy policy.yaml --tune"
    )]
    Backtest(super::backtest::Backtest),
    /// Save the estate, so that `sweep --from` and `backtest --from` can judge it offline
    #[command(after_help = "Example:\n  gpusweep capture --days 14 --out estate.json")]
    Capture(super::capture::Capture),
    /// List what an edit of a policy would change; it changes nothing
    #[command(after_help = "Examples:\n  gpusweep diff policy.yaml edited.yaml\n  \
        gpusweep diff policy.yaml edited.yaml --from estate.json --format markdown")]
    Diff(super::diff::Diff),
    /// Show, from the store alone, what is paused, due, under way and stopped
    #[command(after_help = "Example:\n  gpusweep status --state s3://bucket/gpusweep")]
    Status(super::status::Status),
    /// List the warnings, actions, undos, messages and presses of a period, from the store alone
    #[command(
        after_help = "Examples:\n  gpusweep history --since 12h\n  gpusweep history --team research --format csv"
    )]
    History(super::history::History),
    /// Show one resource's verdict, guards, readings and history
    #[command(after_help = "Example:\n  gpusweep explain i-0123456789abcdef0")]
    Explain {
        /// An id, a name or an s3:// address, as a report shows it; KIND/NAME where two kinds have the name
        #[arg(value_name = "ID", value_parser = parse_any_name)]
        target: Named,
    },
    /// Reverse the last action on a resource, or every action of a run
    #[command(
        after_help = "Examples:\n  gpusweep undo i-0123456789abcdef0\n  gpusweep undo 20260302T090000Z-1a2b3c --yes"
    )]
    Undo {
        /// A resource, or a run's id as its report gives it
        #[arg(value_name = "ID|RUN")]
        subject: String,
        /// Do not ask first
        #[arg(long, short)]
        yes: bool,
    },
    /// Start a stopped instance or notebook; it needs no store and no policy
    #[command(after_help = "Examples:\n  gpusweep start i-0123456789abcdef0\n  gpusweep start my-notebook")]
    Start {
        /// An instance's id, its Name tag in any letter case, or a notebook's name
        #[arg(value_name = "ID|NAME")]
        subject: String,
    },
    /// Keep gpusweep away from a resource for a while
    #[command(after_help = "Example:\n  gpusweep snooze i-0123456789abcdef0 3d")]
    Snooze(Timed),
    /// Have an instance or a notebook stopped after a while, busy or not
    #[command(after_help = "Example:\n  gpusweep timer i-0123456789abcdef0 8h")]
    Timer(Timed),
    /// Stop the sweeps that share the store from warning or acting: all, or those of --account and --region
    #[command(after_help = "Example:\n  gpusweep pause --for 4h --reason launch --state s3://bucket/gpusweep")]
    Pause(super::pause::Terms),
    /// End every pause, or those within --account and --region
    #[command(after_help = "Example:\n  gpusweep resume --state s3://bucket/gpusweep")]
    Resume,
    /// Show what actions have really saved, by team and month, or by resource
    #[command(after_help = "Examples:\n  gpusweep savings --by project --format csv\n  \
        gpusweep savings --since 30d --by resource --format csv")]
    Savings(super::savings::Savings),
    /// Show the idle dollars spent and saved, by week
    #[command(after_help = "Example:\n  gpusweep trend --format html --out trend.html")]
    Trend(super::trend::Trend),
    /// Show the cost, use and carbon of recent SageMaker training jobs
    #[command(after_help = "Example:\n  gpusweep runs --days 30 --team research")]
    Runs(super::runs::Runs),
    /// Rank the instance types that fit a model or a job, before launching anything
    #[command(after_help = "Example:\n  gpusweep fit --params 7B --for inference")]
    Fit(super::fit::Fit),
    /// Print the bundled catalog with today's prices from the Price List
    #[command(after_help = "Example:\n  gpusweep prices --out src/domain/catalog/prices.csv")]
    Prices(super::prices::Prices),
    /// Print the policy format's JSON Schema, for editors
    #[command(after_help = "Example:\n  gpusweep schema > policy.schema.json")]
    Schema,
    /// Print a script that completes commands and flags in a shell
    #[command(after_help = "Example:\n  source <(gpusweep completions bash)")]
    Completions {
        /// The shell to write it for
        shell: clap_complete::Shell,
    },
}

#[derive(Args)]
pub struct Timed {
    /// The resource, as a report shows it
    #[arg(value_name = "ID", value_parser = parse_any_name)]
    pub target: Named,
    /// Counted from now, such as 8h or 3d
    #[arg(value_parser = positive_span, allow_hyphen_values = true)]
    pub duration: Span,
}

impl Common {
    pub fn flags(self) -> Settings {
        Settings { policy: self.policy, state: self.state, accounts: self.accounts, regions: self.regions }
    }
}
