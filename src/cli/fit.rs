//! `fit`: which type to launch, from the bundled catalog. It needs no account.

use clap::{ArgGroup, Args};

use super::output::TableOrJson;
use super::{Finish, Finished, terminal};
use crate::domain::catalog::{self, Shape};
use crate::domain::format::{bytes, dollars};
use crate::domain::policy::values;
use crate::domain::sizing::estimate::{self, Choice, Purpose};
use crate::setup::{Failure, Settings};

const SHOWN: usize = 10;

#[derive(Args)]
#[command(group(ArgGroup::new("need").required(true).multiple(true)))]
pub struct Fit {
    /// The GPU memory needed, such as 30GB
    #[arg(long, group = "need", value_name = "SIZE", value_parser = values::bytes, conflicts_with = "params")]
    vram: Option<f64>,
    /// The model's parameters, such as 7B or 350M
    #[arg(long, group = "need", value_name = "COUNT", value_parser = parameters)]
    params: Option<f64>,
    /// What the model is for
    #[arg(long = "for", value_enum, default_value = "inference", ignore_case = true, requires = "params")]
    purpose: Purpose,
    /// The bits of each weight
    #[arg(long, default_value = "16", value_parser = ["16", "8", "4"], requires = "params")]
    precision: String,
    /// How long the whole job takes on a type, such as g5.xlarge=30; give it again for more
    #[arg(long, group = "need", value_name = "TYPE=HOURS", value_parser = timing)]
    hours: Vec<(&'static Shape, f64)>,
    /// The ranking's format
    #[arg(long, value_enum, default_value = "table", ignore_case = true)]
    format: TableOrJson,
}

pub fn fit(settings: &Settings, args: &Fit) -> Finished {
    let region = match settings.regions.as_slice() {
        [] => "us-east-1",
        [region] => region,
        _ => return Err(Failure::Usage("fit ranks one region at a time: give one --region".to_owned())),
    };
    let need = args
        .vram
        .or(args.params.map(|count| estimate::vram_bytes(count, args.purpose, args.precision.parse().unwrap_or(16))));
    let mut choices = match need {
        Some(need) if args.hours.is_empty() => estimate::by_vram(need, region),
        _ => estimate::by_job_cost(&args.hours, need.unwrap_or(0.0), region),
    };
    if args.format == TableOrJson::Json {
        return terminal::print(&format!(
            "{:#}\n",
            serde_json::json!({ "region": region, "vram_bytes": need, "types": choices })
        ))
        .map(|()| Finish::Complete);
    }
    if let Some(need) = need {
        let basis = if args.params.is_some() { ", a rough figure that allows 20% for activations" } else { "" };
        terminal::say(&format!("Need: {} of GPU memory{basis}.", bytes(need)))?;
    }
    if choices.is_empty() {
        return terminal::say(&format!("No type with a known price in {region} holds that on one machine."))
            .map(|()| Finish::Complete);
    }
    for (shape, _) in args.hours.iter().filter(|(shape, _)| !choices.iter().any(|choice| choice.name == shape.name)) {
        terminal::complain("note", &format!("{} is left out: it has too little GPU memory", shape.name));
    }
    choices.truncate(SHOWN.max(args.hours.len()));
    choices.iter().try_for_each(|choice| terminal::say(&line(choice)))?;
    terminal::say(&format!("On-demand list prices in {region}.")).map(|()| Finish::Complete)
}

fn line(choice: &Choice) -> String {
    let cards = format!("{} x {}", choice.gpus, choice.card.trim_start_matches("NVIDIA "));
    let hourly = choice.hourly_usd.map_or_else(|| "no price".to_owned(), |price| format!("${price:.2}/h"));
    let job = choice.hours.zip(choice.job_usd).map(|(hours, cost)| format!("  {} for {hours}h", dollars(cost)));
    let last = job.unwrap_or_else(|| if choice.needs_sharding { "  sharded".to_owned() } else { String::new() });
    format!("  {:<17}{cards:<24}{:>7} GiB{hourly:>11}{last}", choice.name, choice.vram_gib)
}

fn parameters(text: &str) -> Result<f64, String> {
    let upper = text.trim().to_uppercase();
    let scaled = [('M', 1e6), ('B', 1e9), ('T', 1e12)]
        .into_iter()
        .find_map(|(unit, size)| Some(upper.strip_suffix(unit)?.trim().parse::<f64>().ok()? * size));
    scaled
        .or(upper.parse().ok())
        .filter(|count| (1e5..1e15).contains(count))
        .ok_or_else(|| "give a number of parameters with its unit, such as 7B or 350M".to_owned())
}

fn timing(text: &str) -> Result<(&'static Shape, f64), String> {
    let (name, hours) = text.split_once('=').ok_or("write it as TYPE=HOURS, such as g5.xlarge=30")?;
    let shape = catalog::shape(&name.trim().to_lowercase())
        .ok_or_else(|| format!("`{name}` is not in the catalog: give a type such as g5.xlarge"))?;
    let hours = hours.trim().trim_end_matches('h').parse().ok().filter(|hours: &f64| *hours > 0.0 && *hours < 1e7);
    Ok((shape, hours.ok_or("give the hours as a number above zero, such as 30 or 1.5")?))
}
