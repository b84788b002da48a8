//! Checks one rule's values and fills in its defaults.

use std::collections::BTreeMap;

use strum::VariantArray;

use super::field::{Field, List};
use super::file::{self, LocalDisk};
use super::yaml::{Mistake, Position};
use super::{lists, mistyped, tag_match};
use crate::domain::format::either;
use crate::domain::hours::GraceUnit;
use crate::domain::kind::Kind;
use crate::domain::kinds::{ConditionDefinition, RuleKey, TypeNames, WindowLimits, definition};
use crate::domain::policy::name_pattern::NamePattern;
use crate::domain::policy::{Action, Condition, GpuMemory, HostLimits, Hosting, Rule, Selector, Spared, values};
use crate::domain::s3::S3Address;
use crate::domain::tags::{STATUS, Tags, same_text};
use crate::domain::time::Span;

const DEFAULT_FLOOR: f64 = 5.0;
const DEFAULT_HEADROOM: f64 = 20.0;
const DEFAULT_NOTICE: (Span, GraceUnit) = (Span::hours(2), GraceUnit::WorkingHours);
const DEFAULT_HOOKS_WITHIN: Span = Span::minutes(30);
const LONGEST_HOOKS: Span = Span::hours(6);
const LONGEST_SAVE_TO: usize = 512;
const DEFAULT_KEEP_LAST: usize = 3;
const DEFAULT_KEEP_SNAPSHOT: Span = Span::days(30);

pub fn rule(given: &file::Rule, place: Position) -> Result<Rule, Mistake> {
    let lacks = |key: &str, example: &str| place.mistake(format!("this rule has no `{key}`: add `{key}: {example}`"));
    let name = given.name.read(values::name)?.ok_or_else(|| lacks("name", "idle-gpus"))?;
    let resource = given
        .resource
        .read(|text| values::choice(text, Kind::VARIANTS))?
        .ok_or_else(|| lacks("resource", "instance"))?;
    let kind = definition(resource);
    let conditions = either(kind.conditions.iter().map(|known| known.when));
    let condition = given.when.read(|text| {
        let known = kind.conditions.iter().find(|known| same_text(&known.when.to_string(), text));
        known.ok_or_else(|| format!("`{text}` is not a condition of `{resource}`: use {conditions}"))
    })?;
    let condition = condition.ok_or_else(|| lacks("when", &conditions))?;
    let ConditionDefinition { when, remedies, window: limits, keys } = *condition;
    let tagging = kind.id.is_taken_by_commands().then_some(Action::Tag);
    let actions = [&[Action::Report, Action::Notify], tagging.as_slice(), remedies].concat();
    let action = given.action.read(|text| {
        values::choice(text, &actions)
            .map_err(|_| format!("`{text}` is not an action for `{resource}` when `{when}`: use {}", either(&actions)))
    })?;
    let action = action.unwrap_or(Action::Report);
    refuse_pointless_keys(given, resource, condition, action)?;

    if (when, action) == (Condition::OffHours, Action::Notify) {
        let remedy = either(remedies);
        let message = format!(
            "this would message owners every night: use `action: {remedy}`, which tells each once, or `report`"
        );
        return Err(given.action.place().unwrap_or(place).mistake(message));
    }

    // A grace is allowed on a rule that only reports, so that switching it on is a one-word edit.
    let usual = if when == Condition::OffHours { DEFAULT_NOTICE } else { (kind.default_grace, GraceUnit::Elapsed) };
    let grace = given.grace.read(GraceUnit::parse)?.unwrap_or(usual);
    let (grace, grace_unit) = if action.reclaims() { grace } else { (Span::ZERO, GraceUnit::Elapsed) };
    let under = given.under.read_each(values::folder)?.unwrap_or_default();
    if keys.contains(&RuleKey::Retention) && under.is_empty() {
        return Err(lacks("under", "[\"s3://my-bucket/experiments/\"]"));
    }
    let local_disk = given.local_disk.read(|text| match values::choice(text, LocalDisk::VARIANTS)? {
        LocalDisk::DiscardCaches | LocalDisk::Save if !keys.contains(&RuleKey::BeforeStop) => {
            Err(format!("`{text}` is not available for `{resource}`: use keep or discard"))
        }
        choice => Ok(choice),
    })?;
    let save_to = given.save_to.read(|text| save_to(text, local_disk))?;
    if local_disk == Some(LocalDisk::Save) && save_to.is_none() {
        return Err(lacks("save_to", "s3://my-bucket/disks/"));
    }
    let runs_hooks = given.before_stop.or(false)?;
    let hooks_within = given.before_stop_timeout.read(|text| match values::positive_span(text)? {
        _ if !runs_hooks => Err("this does nothing by itself: add `before_stop: true`, or remove it".to_owned()),
        span if span > LONGEST_HOOKS => Err(format!("`{text}` is too long: give at most {LONGEST_HOOKS}")),
        span => Ok(span),
    })?;
    let host = HostLimits::default();
    Ok(Rule {
        name,
        resource,
        select: given.select.section(selector)?,
        when,
        window: match limits {
            Some(limits) => given.window.read(|text| window(text, limits))?.unwrap_or(limits.default),
            None => Span::ZERO,
        },
        action,
        grace,
        dry_run: given.dry_run.or(false)?,
        set_tags: set_tags(&given.set_tags, resource)?,
        floor: given.floor.read(values::percent)?.unwrap_or(DEFAULT_FLOOR),
        host: HostLimits {
            vcpus: given.busy_cpu.read(values::vcpus)?.unwrap_or(host.vcpus),
            bytes_a_minute: given.busy_network.read(values::bytes)?.unwrap_or(host.bytes_a_minute),
            share: given.busy_share.read(values::percent)?.unwrap_or(host.share),
        },
        discards_local_disk: local_disk == Some(LocalDisk::Discard),
        discards_caches: local_disk == Some(LocalDisk::DiscardCaches),
        has_ignored_keep: local_disk == Some(LocalDisk::Keep) && when == Condition::Overdue,
        save_to,
        before_stop: runs_hooks.then(|| hooks_within.unwrap_or(DEFAULT_HOOKS_WITHIN)),
        headroom: given.headroom.read(values::headroom)?.unwrap_or(DEFAULT_HEADROOM),
        to: given.to.read(|text| values::known_type(text, kind.types == TypeNames::SageMaker))?,
        keep_snapshot: given.keep_snapshot.read(values::positive_span)?.unwrap_or(DEFAULT_KEEP_SNAPSHOT),
        under,
        keep_last: given.keep_last.read(values::at_least_one)?.unwrap_or(DEFAULT_KEEP_LAST),
        allow_irreversible: given.allow_irreversible.or(false)?,
        name_pattern: given.name_pattern.read_each(NamePattern::parse)?.unwrap_or_default(),
        grace_unit,
        gpu_memory: given
            .gpu_memory
            .read(|text| values::choice(text, GpuMemory::VARIANTS))?
            .unwrap_or(GpuMemory::Discard),
        wakes: given.wake.or(true)?,
        exclude: given.exclude.section(exclusions)?,
    })
}

/// A key that would do nothing is refused: its author believes that it does something.
fn refuse_pointless_keys(
    given: &file::Rule,
    resource: Kind,
    condition: &ConditionDefinition,
    action: Action,
) -> Result<(), Mistake> {
    // Every key is named, so that a new one cannot be left out of the list below.
    let file::Rule {
        name: _,
        resource: _,
        when: _,
        action: _,
        grace: _,
        dry_run: _,
        exclude: _,
        select,
        window,
        set_tags,
        floor,
        busy_cpu,
        busy_network,
        busy_share,
        local_disk,
        save_to,
        before_stop,
        before_stop_timeout,
        gpu_memory,
        wake,
        headroom,
        to,
        keep_snapshot,
        under,
        keep_last,
        allow_irreversible,
        name_pattern,
    } = given;
    let (when, takes) = (condition.when, |key| condition.keys.contains(&key));
    let keys = [
        ("for", window.place(), condition.window.is_some()),
        ("floor", floor.place(), takes(RuleKey::Floor)),
        ("headroom", headroom.place(), takes(RuleKey::Sizing)),
        ("to", to.place(), takes(RuleKey::Sizing)),
        ("set_tags", set_tags.place(), matches!(action, Action::Tag | Action::Report)),
        ("busy_cpu", busy_cpu.place(), takes(RuleKey::BusyHost)),
        ("busy_network", busy_network.place(), takes(RuleKey::BusyHost)),
        ("busy_share", busy_share.place(), takes(RuleKey::BusyHost)),
        ("local_disk", local_disk.place(), takes(RuleKey::LocalDisk)),
        ("save_to", save_to.place(), takes(RuleKey::BeforeStop)),
        ("before_stop", before_stop.place(), takes(RuleKey::BeforeStop)),
        ("before_stop_timeout", before_stop_timeout.place(), takes(RuleKey::BeforeStop)),
        ("gpu_memory", gpu_memory.place(), takes(RuleKey::GpuMemory)),
        ("wake", wake.place(), when == Condition::OffHours),
        ("keep_snapshot", keep_snapshot.place(), takes(RuleKey::KeepSnapshot)),
        ("under", under.place(), takes(RuleKey::Retention)),
        ("keep_last", keep_last.place(), takes(RuleKey::Retention)),
        ("name_pattern", name_pattern.place(), takes(RuleKey::Retention)),
        ("allow_irreversible", allow_irreversible.place(), takes(RuleKey::Retention)),
        ("hosting", select.section(|select| Ok(select.hosting.place()))?, takes(RuleKey::Hosting)),
        ("types", select.section(|select| Ok(select.types.place()))?, definition(resource).types != TypeNames::None),
    ];
    for (key, place, applies) in keys {
        if let Some(place) = place.filter(|_| !applies) {
            return Err(place.mistake(format!(
                "`{key}` does nothing in a rule for `{resource}`, `{when}` and `{action}`: remove it"
            )));
        }
    }
    Ok(())
}

/// It is passed to a command that runs as root, so it takes only characters that no shell reads.
fn save_to(text: &str, local_disk: Option<LocalDisk>) -> Result<S3Address, String> {
    let folder = values::folder(text)?;
    let is_plain = folder.key.chars().all(|c| c.is_ascii_alphanumeric() || "._/-".contains(c))
        && folder.key.split_terminator('/').all(|part| !["", ".", ".."].contains(&part));
    if local_disk != Some(LocalDisk::Save) {
        Err("this does nothing by itself: add `local_disk: save`, or remove it".to_owned())
    } else if !is_plain || folder.to_string().len() > LONGEST_SAVE_TO {
        Err(format!(
            "this folder's name takes up to {LONGEST_SAVE_TO} letters, digits and `.-_/`, with no `//` or `..`: choose another"
        ))
    } else {
        Ok(folder)
    }
}

fn window(text: &str, WindowLimits { shortest, longest, .. }: WindowLimits) -> Result<Span, String> {
    let window = values::positive_span(text)?;
    if window < shortest {
        Err(format!("`{text}` is shorter than one reading: give at least {shortest}"))
    } else if window > longest {
        Err(format!("CloudWatch does not keep the readings for `{text}`: give at most {longest}"))
    } else {
        Ok(window)
    }
}

fn selector(given: &file::Select) -> Result<Selector, Mistake> {
    Ok(Selector {
        tags: tag_match::selecting(&given.tags)?.unwrap_or_default(),
        missing_tags: missing_tags(&given.missing_tags)?,
        types: given.types.read_each(values::type_pattern)?.unwrap_or_default(),
        lists: lists::resolve([&given.ids, &given.names, &given.accounts, &given.regions])?,
        min_monthly_cost: given.min_monthly_cost.read(values::dollars)?,
        hosting: given.hosting.read_each(|text| values::choice(text, Hosting::VARIANTS))?.unwrap_or_default(),
    })
}

fn exclusions(given: &file::Exclude) -> Result<Spared, Mistake> {
    Ok(Spared {
        tags: tag_match::sparing(&given.tags)?.unwrap_or_default(),
        lists: lists::resolve([&given.ids, &given.names, &given.accounts, &given.regions])?,
    })
}

/// Every resource lacks a mistyped key, so the rule would select them all.
fn missing_tags(field: &Field<List>) -> Result<Vec<String>, Mistake> {
    let Some((keys, place)) = field.get()? else { return Ok(Vec::new()) };
    keys.read_each_word(place, |key| {
        let name = values::name(&key.text)?;
        if !key.is_meant {
            mistyped::check_key(&name)?;
        }
        Ok(name.to_lowercase())
    })
}

fn set_tags(field: &Field<BTreeMap<String, Field<String>>>, resource: Kind) -> Result<Tags, Mistake> {
    let most = definition(resource).most_tags;
    if let Some((_, place)) = field.get()?.filter(|(tags, _)| tags.len() >= most) {
        return Err(place.mistake(format!(
            "AWS allows {most} tags on each {resource}, and {STATUS} is one of them: give at most {}",
            most - 1
        )));
    }
    let given = field.get()?.into_iter().flat_map(|(tags, _)| tags);
    given
        .map(|(key, value)| Ok((key, value.read(|text| values::writable_tag(key, text))?.unwrap_or_default())))
        .collect()
}
