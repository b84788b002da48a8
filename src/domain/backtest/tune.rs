//! Tries a grid of settings for one rule, chooses on the earlier part of the history, and reports on the later.

use rayon::prelude::*;
use serde::Serialize;
use serde_json::json;

use super::replay::replay;
use super::results::{Figures, Setting};
use super::{STEP, ScopeHistory, replay_of};
use crate::domain::format::{count, dollars, either};
use crate::domain::hours::GraceUnit;
use crate::domain::policy::{GpuMemory, HostLimits, Lists, Policy, Rule};
use crate::domain::series::Window;
use crate::domain::time::{Span, Time};

/// Work follows the clock, so each part must hold whole days to say anything of the next.
const LEAST_TO_CHOOSE_ON: Span = Span::days(2);
const LEAST_TO_CHECK_ON: Span = Span::days(1);
/// With no regret in fewer stops than this, one stop in three could still be a regret (at 95% confidence).
const FEW_STOPS: usize = 8;
const OFF_HOURS_WINDOWS: [Span; 3] = [Span::minutes(30), Span::hours(1), Span::hours(2)];
const MOST_SETTINGS: usize = 200;

#[derive(Clone, Debug)]
pub struct Grid {
    /// The tuned rule's place in the policy.
    place: usize,
    pub floors: Vec<f64>,
    pub windows: Vec<Span>,
    /// In working time, if the rule's own is. With none, its own is the only one tried.
    pub graces: Vec<Span>,
    pub max_regrets: usize,
    /// The tuned rule as the policy has it, which the rule to paste must keep to.
    written: Rule,
}

#[derive(Debug, Serialize)]
pub struct Tuning {
    pub rule: String,
    pub max_regrets: usize,
    /// Settings are chosen on what came before, and checked on what came after.
    pub split_at: Time,
    pub enough_history: bool,
    pub trials: Vec<Trial>,
    /// `None` if there is too little history, or no setting saves anything within `max_regrets` and today's cost to people.
    pub chosen: Option<Trial>,
    /// The chosen rule, ready for a policy's `rules`.
    pub chosen_rule: Option<String>,
    /// What the result means, in sentences.
    pub conclusion: Vec<String>,
}

/// The figures of the tuned rule's resources under one setting. Another rule's stops of them count, as they move with it.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Trial {
    #[serde(flatten)]
    pub setting: Setting,
    /// Whether the policy has this setting now.
    pub current: bool,
    pub earlier: Figures,
    pub later: Figures,
}

impl Grid {
    /// The usual settings for the rule `name`, or else for the first that acts, instances before endpoints.
    pub fn new(policy: &Policy, name: Option<&str>) -> Result<Self, String> {
        let acting = || policy.rules.iter().enumerate().filter(|(_, rule)| rule.action.reclaims());
        let named = acting().filter(|(_, rule)| name.is_none_or(|name| rule.name == name.trim()));
        let Some((place, rule)) = named.min_by_key(|(_, rule)| rule.resource) else {
            return Err(match name.filter(|_| acting().next().is_some()) {
                Some(name) => format!(
                    "no idle rule named `{name}` stops or deletes: use {}",
                    either(acting().map(|(_, rule)| &rule.name))
                ),
                None => "no idle rule of the policy acts, so there is none to tune: give one `action: stop`".to_owned(),
            });
        };
        let (windows, graces) = match replay_of(rule.resource) {
            // A standing notice is given once, so its grace is worth next to nothing.
            _ if rule.needs_consent() => (OFF_HOURS_WINDOWS.into(), Vec::new()),
            Some(kind) if rule.grace_unit == GraceUnit::WorkingDays => (kind.windows.into(), Vec::new()),
            kind => kind.map(|kind| (kind.windows.into(), kind.graces.into())).unwrap_or_default(),
        };
        Ok(Self { place, floors: vec![2.0, 5.0], windows, graces, max_regrets: 0, written: rule.clone() })
    }

    /// `given` is the policy before `replayed` made `policy` of it.
    pub fn keep_as_written(&mut self, policy: &Policy, given: &Policy) {
        let replayed = &policy.rules[self.place];
        if let Some(written) = given.rules.iter().find(|rule| rule.name == replayed.name) {
            // The built-in audit's rules are given these two to be replayed.
            self.written = Rule { action: replayed.action, grace: replayed.grace, ..written.clone() };
        }
    }

    pub fn check_size(&self) -> Result<(), String> {
        match self.floors.len().saturating_mul(self.windows.len()).saturating_mul(self.graces.len().max(1)) {
            size if size > MOST_SETTINGS => Err(format!("the grid has {size} settings: give at most {MOST_SETTINGS}")),
            _ => Ok(()),
        }
    }

    /// The rule's own setting is always among them.
    fn settings(&self, rule: &Rule) -> Vec<Setting> {
        let mut settings = vec![Setting::of(rule)];
        let unit =
            |grace| if grace == Span::ZERO { GraceUnit::Elapsed } else { rule.grace_unit.min(GraceUnit::WorkingHours) };
        let mut graces = Vec::from_iter(self.graces.iter().map(|grace| (*grace, unit(*grace))));
        graces.extend(graces.is_empty().then_some((rule.grace, rule.grace_unit)));
        for floor in &self.floors {
            for window in &self.windows {
                let tried =
                    |&(grace, grace_unit)| Rule { floor: *floor, window: *window, grace, grace_unit, ..rule.clone() };
                settings.extend(graces.iter().map(|grace| Setting::of(&tried(grace))));
            }
        }
        settings.sort_by(|a, b| {
            let floor = |setting: &Setting| setting.floor_percent.unwrap_or(0.0);
            (a.for_seconds, a.grace_seconds).cmp(&(b.for_seconds, b.grace_seconds)).then(floor(b).total_cmp(&floor(a)))
        });
        settings.dedup();
        settings
    }
}

pub(super) fn tune(
    scopes: &[ScopeHistory<'_>],
    policy: &Policy,
    grid: &Grid,
    regret_within: Span,
    period: Window,
) -> Tuning {
    let rule = &policy.rules[grid.place];
    let split_at = (period.end - Span::seconds((period.end - period.start).as_seconds() / 3)).floor(STEP);
    let parts = [Window { start: period.start, end: split_at }, Window { start: split_at, end: period.end }];
    let is_its_own =
        |history: &super::ResourceHistory<'_>| history.rules(policy).iter().any(|(place, _)| *place == grid.place);
    let trial = |setting: Setting| {
        let mut tried = policy.clone();
        tried.rules[grid.place] = setting.applied_to(rule);
        // No step sees what follows it, so one replay serves both parts.
        let logs = scopes.iter().flat_map(|scope| scope.histories.iter().zip(replay(scope, &tried)));
        let logs: Vec<_> = logs.filter(|(history, _)| is_its_own(history)).collect();
        let [earlier, later] = parts
            .map(|part| logs.iter().map(|(history, log)| Figures::of(history, log, None, regret_within, part)).sum());
        Trial { setting, current: setting == Setting::of(rule), earlier, later }
    };
    let trials: Vec<Trial> = grid.settings(rule).into_par_iter().map(trial).collect();

    let [earlier_seen, later_seen] = parts.map(|part| {
        let own = scopes.iter().flat_map(|scope| &scope.histories).filter(|history| is_its_own(history));
        let best = own.map(|history| history.share_seen(part)).fold(0.0, f64::max);
        Span::seconds((best * (part.end - part.start).as_seconds() as f64) as i64)
    });
    // A tenth may be missing, as in any window.
    let has = |seen: Span, least: Span| seen.times(10) >= least.times(9);
    let enough_history = has(earlier_seen, LEAST_TO_CHOOSE_ON) && has(later_seen, LEAST_TO_CHECK_ON);
    let chosen = choose(&trials, grid.max_regrets).filter(|_| enough_history);
    let conclusion = match chosen {
        Some(chosen) => conclude(&chosen, &trials, rule, grid.max_regrets),
        None if enough_history => vec![format!(
            "No setting saves anything in the earlier part with at most {}, and no more cost to people than today's.",
            count(grid.max_regrets, "regret")
        )],
        None => vec![format!(
            "There is too little history to tell: choosing needs {LEAST_TO_CHOOSE_ON} of readings and checking \
             {LEAST_TO_CHECK_ON} more, and there are {} and {}. Give more --days, or wait for more metrics.",
            earlier_seen.roughly(),
            later_seen.roughly()
        )],
    };
    Tuning {
        rule: rule.name.clone(),
        max_regrets: grid.max_regrets,
        split_at,
        enough_history,
        chosen_rule: chosen.map(|chosen| as_yaml(&chosen.setting.applied_to(&grid.written))),
        trials,
        chosen,
        conclusion,
    }
}

/// Of those that save the same: the one with the fewest regrets, then today's, and then the most patient, which comes last.
fn choose(trials: &[Trial], max_regrets: usize) -> Option<Trial> {
    let current = trials.iter().find(|trial| trial.current)?.earlier;
    let allowed = trials.iter().filter(|Trial { earlier, .. }| {
        earlier.regrets <= max_regrets && earlier.hours_saved > 0.0 && earlier.is_no_harder_on_people(&current)
    });
    let merit = |Trial { earlier, current, .. }: &Trial| {
        (earlier.saved_usd, earlier.hours_saved, -(earlier.regrets as f64), *current)
    };
    allowed.max_by(|a, b| merit(a).partial_cmp(&merit(b)).unwrap_or(std::cmp::Ordering::Equal)).copied()
}

fn conclude(chosen: &Trial, trials: &[Trial], rule: &Rule, max_regrets: usize) -> Vec<String> {
    let Trial { earlier, later, .. } = chosen;
    let result = |figures: &Figures| {
        let (stops, regrets) = (count(figures.stops, "stop"), count(figures.regrets, "regret"));
        format!("{} with {stops} and {regrets}", dollars(figures.saved_usd))
    };
    let mut sentences = vec![format!(
        "Of those with at most {}, it saved most in the earlier part: {}. In the later part, which had no say in the choice, it saved {}.",
        count(max_regrets, "regret"),
        result(earlier),
        result(later)
    )];
    if trials.iter().any(|other| other.earlier.regrets <= max_regrets && other.earlier.saved_usd > earlier.saved_usd) {
        let costs = "more warnings outside hours, times found off or sessions ended";
        sentences.push(format!("Those that saved more were passed over for {costs} than today's setting."));
    }
    if trials.iter().any(|other| other.current && !later.is_no_harder_on_people(&other.later)) {
        sentences.push("In the later part it cost people more than today's setting did.".to_owned());
    }
    if later.regrets > max_regrets {
        sentences.push("That is more regrets than were allowed, so the choice did not hold up.".to_owned());
    }
    if earlier.stops + later.stops < FEW_STOPS {
        sentences.push("So few stops say little about how often it would be regretted.".to_owned());
    }
    if chosen.setting.applied_to(rule).is_hasty() {
        sentences.push("gpusweep check will warn that it acts in under five hours.".to_owned());
    }
    sentences
}

fn as_keys(Lists { ids, names, accounts, regions }: &Lists) -> impl Iterator<Item = String> {
    let all = [("ids", ids), ("names", names), ("accounts", accounts), ("regions", regions)];
    all.into_iter().filter(|(_, list)| !list.is_empty()).map(|(key, list)| format!("{key}: {}", json!(list)))
}

/// Users' text is written as JSON, which YAML reads as the same text.
fn as_yaml(rule: &Rule) -> String {
    let (select, exclude, host, usual) = (&rule.select, &rule.exclude, rule.host, HostLimits::default());
    let selectors = [
        (!select.tags.0.is_empty()).then(|| format!("tags: {}", json!(select.tags))),
        (!select.missing_tags.is_empty()).then(|| format!("missing_tags: {}", json!(select.missing_tags))),
        (!select.types.is_empty()).then(|| format!("types: {}", json!(select.types))),
        (!select.hosting.is_empty()).then(|| format!("hosting: {}", json!(select.hosting))),
    ];
    let least = select.min_monthly_cost.map(|usd| format!("min_monthly_cost: {usd}"));
    let selectors =
        selectors.into_iter().flatten().chain(as_keys(&select.lists)).chain(least).collect::<Vec<_>>().join(", ");
    let excluded_tags = (!exclude.tags.0.is_empty()).then(|| format!("tags: {}", json!(exclude.tags)));
    let excluded = excluded_tags.into_iter().chain(as_keys(&exclude.lists)).collect::<Vec<_>>().join(", ");
    let lines = [
        Some(format!("name: {}", json!(rule.name))),
        Some(format!("resource: {}", rule.resource)),
        (!selectors.is_empty()).then(|| format!("select: {{ {selectors} }}")),
        (!excluded.is_empty()).then(|| format!("exclude: {{ {excluded} }}")),
        Some(format!("when: {}", rule.when)),
        Setting::of(rule).floor_percent.map(|floor| format!("floor: {floor}%")),
        Some(format!("for: {}", rule.window)),
        Some(format!("action: {}", rule.action)),
        Some(format!("grace: {}", rule.grace_in_words())),
        (host.vcpus != usual.vcpus).then(|| format!("busy_cpu: {}", host.vcpus)),
        (host.bytes_a_minute != usual.bytes_a_minute).then(|| format!("busy_network: {}B", host.bytes_a_minute)),
        (host.share != usual.share).then(|| format!("busy_share: {}%", host.share)),
        rule.dry_run.then(|| "dry_run: true".to_owned()),
        rule.discards_local_disk.then(|| "local_disk: discard".to_owned()),
        rule.discards_caches.then(|| "local_disk: discard-caches".to_owned()),
        rule.save_to.as_ref().map(|folder| format!("local_disk: save\n  save_to: {folder}")),
        rule.before_stop.map(|within| format!("before_stop: true\n  before_stop_timeout: {within}")),
        (rule.gpu_memory == GpuMemory::Keep).then(|| "gpu_memory: keep".to_owned()),
        (!rule.wakes).then(|| "wake: false".to_owned()),
    ];
    format!("- {}\n", lines.into_iter().flatten().collect::<Vec<_>>().join("\n  "))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn trial(hours: i64, saved_usd: f64, current: bool) -> Trial {
        let (for_seconds, grace_seconds) = (Span::hours(hours), Span::ZERO);
        let setting = Setting { floor_percent: None, for_seconds, grace_seconds, grace_unit: GraceUnit::Elapsed };
        let figures = Figures { saved_usd, hours_saved: 1.0, ..Figures::default() };
        Trial { setting, current, earlier: figures, later: figures }
    }

    #[test]
    fn a_tie_keeps_the_current_setting() {
        let tied = [trial(1, 10.0, false), trial(2, 10.0, true), trial(3, 10.0, false)];
        assert_eq!(choose(&tied, 0), Some(tied[1]));
        let better = trial(4, 11.0, false);
        assert_eq!(choose(&[tied[1], better], 0), Some(better));
    }
}
