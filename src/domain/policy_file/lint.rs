//! Legal policies that are unlikely to do what their author wants.

use wildmatch::WildMatch;

use super::mistyped;
use crate::domain::catalog;
use crate::domain::format::either;
use crate::domain::kinds::{Platform, TypeNames, definition};
use crate::domain::policy::{Policy, Rule, Selector, TagMatch};
use crate::domain::tags::Tags;

impl Policy {
    /// Things that the author may well mean, but should think about once.
    pub fn cautions(&self) -> Vec<String> {
        let caution = |rule: &Rule| {
            format!(
                "rule `{}` can {} after only {} of idleness (`for` plus `grace`). On a production trace, rules under \
                 five hours often stop GPUs that are about to work: lengthen it, or try it with gpusweep backtest",
                rule.name,
                rule.action,
                rule.window + rule.grace
            )
        };
        self.rules.iter().filter(|rule| rule.is_hasty()).map(caution).chain(self.possible_lists()).collect()
    }

    /// The cautions that may leave something unprotected, which every report repeats.
    pub fn possible_lists(&self) -> impl Iterator<Item = String> {
        let protected =
            self.protect.tags.0.iter().flat_map(|(key, values)| values.iter().map(move |value| (key, value)));
        protected.filter_map(|(key, value)| {
            let list = mistyped::possible_list(key, value)?;
            Some(format!("protect.tags reads `{value}` as one value of `{key}`. If it is several, write {list}"))
        })
    }

    /// The warning that `protect.tags` has replaced the default protection of production with less.
    pub fn unprotected_production(&self) -> Option<String> {
        let (mut exposed, mut lines) = (Vec::new(), Vec::new());
        for (key, values) in TagMatch::production().0 {
            let is_exposed = |value: &&String| self.protect.tags.any(&Tags::from_iter([(&key, *value)])).is_none();
            let values: Vec<&str> = values.iter().filter(is_exposed).map(String::as_str).collect();
            if !values.is_empty() {
                exposed.extend(values.iter().map(|value| format!("{key}={value}")));
                lines.push(format!("`{key}: [{}]`", values.join(", ")));
            }
        }
        (!exposed.is_empty()).then(|| {
            format!(
                "production is no longer protected where it is tagged {}, because protect.tags replaces the default. \
                 To protect it, add {} to protect.tags",
                either(exposed),
                lines.join(" and ")
            )
        })
    }

    /// Things that are legal, but probably not what the author meant.
    pub fn warnings(&self) -> Vec<String> {
        let mut warnings = Vec::from_iter(self.unprotected_production());
        if !self.clusters.is_empty()
            && self.rules.iter().all(|rule| definition(rule.resource).platform != Platform::Kubernetes)
        {
            warnings.push("no rule looks at `clusters`: add one with `resource: workload`".to_owned());
        }
        for (position, rule) in self.rules.iter().enumerate() {
            if let Some(earlier) = self.rules[..position].iter().find(|earlier| hides(earlier, rule)) {
                warnings.push(format!(
                    "rule `{}` can never {}: the earlier rule `{}` selects all that it does, and so hides it. \
                     Put the narrower rule first",
                    rule.name, rule.action, earlier.name
                ));
            }
            if rule.has_ignored_keep {
                warnings.push(format!(
                    "rule `{}`: `local_disk: keep` does not hold an overdue instance, whose stop erases its disk. \
                     To keep the files, use save or discard-caches",
                    rule.name
                ));
            }
            let is_in_catalog = definition(rule.resource).types != TypeNames::Unlisted;
            for pattern in rule.select.types.iter().filter(|pattern| is_in_catalog && names_no_known_type(pattern)) {
                warnings.push(format!(
                    "rule `{}`: `{pattern}` matches no type in the catalog. A family is written like g5.*",
                    rule.name
                ));
            }
        }
        warnings
    }
}

fn hides(earlier: &Rule, later: &Rule) -> bool {
    later.action.reclaims()
        && (earlier.resource, earlier.when) == (later.resource, later.when)
        && (earlier.exclude.is_empty() || earlier.exclude == later.exclude)
        && includes(&earlier.select, &later.select)
        && later.under.iter().all(|inner| earlier.under.iter().any(|outer| outer.holds(inner)))
}

/// Whether `wide` selects everything that `narrow` does.
fn includes(wide: &Selector, narrow: &Selector) -> bool {
    let tags = wide.tags.0.iter().all(|(key, allowed)| {
        let is_allowed = |value: &String| allowed.contains(value) || allowed.iter().any(|any| any == "*");
        narrow.tags.0.get(key).is_some_and(|values| values.iter().all(is_allowed))
    });
    let any_type = ["*".to_owned()];
    let narrow_types = if narrow.types.is_empty() { &any_type[..] } else { &narrow.types };
    tags && (wide.lists.is_empty() || wide.lists == narrow.lists)
        && wide.min_monthly_cost <= narrow.min_monthly_cost
        && (wide.hosting.is_empty()
            || (!narrow.hosting.is_empty() && narrow.hosting.iter().all(|it| wide.hosting.contains(it))))
        && wide.missing_tags.iter().all(|key| narrow.missing_tags.contains(key))
        && narrow_types.iter().all(|pattern| wide.matches_type(pattern))
}

fn names_no_known_type(pattern: &str) -> bool {
    let wildcard = WildMatch::new(pattern);
    // The catalog is complete only for accelerated families.
    (catalog::is_accelerated(pattern) || !pattern.starts_with("ml."))
        && !catalog::shapes().any(|shape| wildcard.matches(&shape.name))
}
