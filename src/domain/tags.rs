//! Resource tags, and what owners say through them.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::time::Time;

/// Begins the key of each of gpusweep's tags.
pub const OURS: &str = "gpusweep:";
pub const KEEP: &str = "gpusweep:keep";
pub const SNOOZE_UNTIL: &str = "gpusweep:snooze-until";
pub const STOP_AT: &str = "gpusweep:stop-at";
pub const LOCAL_DISK: &str = "gpusweep:local-disk";
pub const FLEXIBLE: &str = "gpusweep:flexible";
pub const HOURS: &str = "gpusweep:hours";
pub const TIMEZONE: &str = "gpusweep:timezone";
pub const STATUS: &str = "gpusweep:status";

/// Begins the status of what gpusweep has stopped. IAM lets Slack's buttons start only that, so it cannot be reworded.
pub const STOPPED: &str = "stopped by gpusweep at ";
pub const STOPPED_PATTERN: &str = "stopped by gpusweep at *";

pub const SNAPSHOT_OF: &str = "gpusweep:snapshot-of";
pub const OPERATION: &str = "gpusweep:operation";

/// The values that switch one of our tags off.
pub const OFF: [&str; 3] = ["false", "no", "0"];

pub const LONGEST_KEY: usize = 128;
pub const LONGEST_VALUE: usize = 256;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tags(pub BTreeMap<String, String>);

/// A tag that should hold a time.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum TimeTag {
    At(Time),
    Unreadable(String),
}

impl Tags {
    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(key, value)| (key.as_str(), value.as_str()))
    }

    pub fn exact(&self, key: &str) -> Option<&str> {
        self.0.get(key).map(String::as_str)
    }

    /// The values under `key` in any letter case. AWS lets `Env` and `env` sit side by side.
    pub fn values<'a>(&'a self, key: &'a str) -> impl Iterator<Item = &'a str> {
        self.iter().filter(move |(own, _)| same_text(own, key)).map(|(_, value)| value)
    }

    /// The first value that is not blank under any of `keys`.
    pub fn first_of(&self, keys: &[String]) -> Option<String> {
        keys.iter().flat_map(|key| self.values(key)).map(str::trim).find(|value| !value.is_empty()).map(str::to_owned)
    }

    pub fn name(&self) -> Option<String> {
        self.first_of(&["name".to_owned()])
    }

    /// The keep tag as the owner spelled it, if it is in force.
    pub fn keep(&self) -> Option<&str> {
        self.near(KEEP).find(|(_, value)| !is_off(value)).map(|(key, _)| key)
    }

    /// Whether its owner says that its work could move, if they say.
    pub fn flexible(&self) -> Option<bool> {
        self.values(FLEXIBLE).next().map(|value| !is_off(value))
    }

    pub fn snoozes(&self) -> impl Iterator<Item = TimeTag> {
        self.near(SNOOZE_UNTIL).map(|(_, value)| TimeTag::read(value))
    }

    /// Whether its owner has asked, by a keep tag or a snooze, that it be left alone now.
    pub fn spare(&self, now: Time) -> bool {
        self.keep().is_some() || self.snoozes().any(|snooze| !matches!(snooze, TimeTag::At(until) if until <= now))
    }

    /// These tags and `other`'s. Where the two differ under one key, both values stay, so that neither hides a protection.
    pub fn joined(mut self, other: &Self) -> Self {
        for (key, value) in other.iter() {
            // Keys are compared without their surrounding space.
            let mut spelling = key.to_owned();
            while self.exact(&spelling).is_some_and(|own| own != value) && spelling.len() < key.len() + 8 {
                spelling.push(' ');
            }
            self.0.insert(spelling, value.to_owned());
        }
        self
    }

    pub fn stop_at(&self) -> Option<TimeTag> {
        self.exact(STOP_AT).or_else(|| self.values(STOP_AT).next()).map(TimeTag::read)
    }

    pub fn discards_local_disk(&self) -> bool {
        self.values(LOCAL_DISK).any(|value| same_text(value, "discard"))
    }

    /// Those that count against AWS's limit and can be written back: all but `aws:` ones.
    pub fn users(&self) -> Self {
        self.iter().filter(|(key, _)| !key.starts_with("aws:")).collect()
    }

    /// Near misses count only for tags that spare a resource, never for those that consent to a loss.
    fn near(&self, key: &'static str) -> impl Iterator<Item = (&str, &str)> {
        self.iter().filter(move |(own, _)| letters(own).eq(letters(key)))
    }
}

impl<K: Into<String>, V: Into<String>> FromIterator<(K, V)> for Tags {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(pairs: I) -> Self {
        Self(pairs.into_iter().map(|(key, value)| (key.into(), value.into())).collect())
    }
}

impl TimeTag {
    fn read(value: &str) -> Self {
        Time::parse_lenient(value).map_or_else(|| Self::Unreadable(value.to_owned()), Self::At)
    }
}

/// When gpusweep had stopped a resource with these tags.
pub fn stopped_at(tags: &Tags) -> Option<Time> {
    Time::parse_lenient(tags.exact(STATUS)?.strip_prefix(STOPPED)?.split(' ').next()?)
}

/// Its letters and digits, in lower case.
pub(super) fn letters(text: &str) -> impl Iterator<Item = char> {
    text.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase)
}

/// A tag for someone to add. Shown as `key=value`, the whole of it gets typed into the box for the key.
pub fn to_type(key: &str, value: &str) -> String {
    format!("the key {key} and the value {value}")
}

fn is_off(value: &str) -> bool {
    OFF.iter().any(|off| same_text(value, off))
}

/// Equal but for letter case and surrounding space.
pub fn same_text(a: &str, b: &str) -> bool {
    if a.is_ascii() && b.is_ascii() {
        return a.trim().eq_ignore_ascii_case(b.trim());
    }
    a.trim().chars().flat_map(char::to_lowercase).eq(b.trim().chars().flat_map(char::to_lowercase))
}

/// Whether every service that we tag accepts `c`. SageMaker and S3 are the strict ones.
pub fn is_legal(c: char) -> bool {
    c.is_alphanumeric() || " _.:/=+-@".contains(c)
}

/// `text` as a tag value that every service accepts.
pub fn legal_value(text: &str) -> String {
    let spelled = text.replace('%', " pct").replace('$', "USD ");
    let spaced: String = spelled.chars().map(|c| if is_legal(c) { c } else { ' ' }).collect();
    let mut value = spaced.split_whitespace().collect::<Vec<_>>().join(" ");
    value.truncate(value.floor_char_boundary(LONGEST_VALUE));
    value.trim_end().to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn near_misses_of_the_keep_tag_protect() {
        for key in ["gpusweep:keep", "GpuSweep:Keep", " gpusweep: keep ", "gpusweep-keep", "gpusweep_keep"] {
            assert_eq!(Tags::from_iter([(key, "")]).keep(), Some(key));
        }
    }

    #[test]
    fn only_false_no_and_zero_switch_keep_off() {
        for (value, kept) in [("false", false), (" NO ", false), ("0", false), ("off", true), ("true", true)] {
            assert_eq!(Tags::from_iter([(KEEP, value)]).keep().is_some(), kept, "{value}");
        }
        assert!(Tags::from_iter([(KEEP, "false"), ("gpusweep-keep", "yes")]).keep().is_some());
    }

    #[test]
    fn a_near_miss_is_not_consent_to_lose_a_disk() {
        assert!(Tags::from_iter([(LOCAL_DISK, "Discard")]).discards_local_disk());
        assert!(!Tags::from_iter([("gpusweep-local-disk", "discard")]).discards_local_disk());
    }

    #[test]
    fn status_text_is_made_legal() {
        assert_eq!(legal_value("peak 0%, costs $734"), "peak 0 pct costs USD 734");
        assert!(legal_value(&"é".repeat(300)).len() <= LONGEST_VALUE);
    }
}
