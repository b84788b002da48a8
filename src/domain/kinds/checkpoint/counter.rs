//! Which number in a checkpoint's name counts its training's progress, by its framework, the rule or its own label.

use super::layouts::Layout;
use super::names::{self, Number, STEP_WORDS, form, numbers};
use crate::domain::policy::Rule;
use crate::domain::policy::name_pattern::NamePattern;

/// Before a label, these make its number a setting of the training: `max_step_500`, `num_epoch_3`.
const SETTINGS: [&str; 25] = [
    "max",
    "min",
    "num",
    "n",
    "total",
    "warmup",
    "start",
    "from",
    "resume",
    "stop",
    "save",
    "log",
    "every",
    "per",
    "decay",
    "lr",
    "accum",
    "accumulation",
    "grad",
    "freeze",
    "time",
    "sampling",
    "inference",
    "ddim",
    "horizon",
];
/// A folder whose name has any other word, such as `sft-epoch3`, may be an experiment's.
const PLAIN_FOLDER_WORDS: [&str; 4] = ["global", "model", "dist", "v"];

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Counter {
    /// All of the name that must be the same for two checkpoints to be of one run.
    pub rest: String,
    /// The epoch, if the name gives it too, and then the count.
    pub step: Vec<u64>,
}

impl Counter {
    /// An error says why the name proves nothing.
    pub fn of(name: &str, layout: Layout) -> Result<Self, &'static str> {
        let is_plain_word = |word| names::is_among(word, &STEP_WORDS) || names::is_among(word, &PLAIN_FOLDER_WORDS);
        let all_numbers = || Some(Self { rest: form(name), step: whole_numbers(numbers(name))? });
        let own = match layout {
            Layout::File | Layout::TensorFlow => return Self::by_label(name),
            Layout::Weights | Layout::FinalModel => {
                return Err("no known framework wrote it, and a final model looks the same");
            }
            Layout::HuggingFace if form(name) != "checkpoint-*" => {
                return Err(
                    "the Trainer names its checkpoints checkpoint-N, so this may be an experiment's own folder",
                );
            }
            Layout::Composer | Layout::Fairseq | Layout::Detectron2 => all_numbers(),
            Layout::Orbax if numbers(name).any(|number| number.is_date()) => return Err("its name may be a date"),
            Layout::Orbax if names::bare_step(name).is_some() => all_numbers(),
            Layout::Ray => all_numbers().map(Self::with_time_as_one_number),
            _ if names::words(name).all(is_plain_word) => return Self::by_label(name),
            _ => return Err("no framework names a checkpoint's folder so, and it may be an experiment's own"),
        };
        own.ok_or(TOO_LARGE)
    }

    /// By the first of the rule's name patterns that `name` fits.
    pub fn stated_by(rule: &Rule, name: &str) -> Option<Self> {
        rule.name_pattern.iter().find_map(|pattern| pattern.counter(name))
    }

    /// Whether `later` can follow this in one training.
    pub fn precedes(&self, later: &Self) -> bool {
        self.step.iter().zip(&later.step).all(|(own, theirs)| own <= theirs) && self.step.last() < later.step.last()
    }

    fn by_label(name: &str) -> Result<Self, &'static str> {
        let name = names::without_version(name);
        let is_counter = |number: &Number<'_>| {
            let is_ambiguous = number.is_followed_by_a_number() || number.shares_its_label() || number.is_date();
            number.is_labelled() && !is_ambiguous && !names::is_among(number.qualifier(), &SETTINGS)
        };
        let mut counters: Vec<_> = numbers(&name).filter(is_counter).collect();
        let is_epoch = |number: &Number<'_>| number.follows(&["epoch"]);
        let is_update = |number: &Number<'_>| number.follows(&["step", "globalstep", "iter", "iteration"]);
        // An epoch rises with its steps. Of any other labelled numbers only one can be the count, so the rest must not vary.
        match counters.as_slice() {
            [] => return Err("its name does not say which number, if any, counts its steps"),
            [first, second] if is_epoch(first) && is_update(second) => {}
            [first, second] if is_update(first) && is_epoch(second) => counters.reverse(),
            _ => drop(counters.drain(..counters.len() - 1)),
        }
        let rest = names::replace_numbers(&name, |number| counters.iter().any(|counter| counter.start == number.start));
        Ok(Self { rest, step: whole_numbers(counters.into_iter()).ok_or(TOO_LARGE)? })
    }

    /// Ray Train 2 names a checkpoint for its time: year, month, day, hour, minute, second and microsecond.
    fn with_time_as_one_number(self) -> Self {
        let [date_and_time @ .., microseconds] = self.step.as_slice() else { return self };
        let seconds = date_and_time.iter().fold(0_u64, |sum, part| sum.saturating_mul(100).saturating_add(*part));
        let count =
            if seconds == 0 { *microseconds } else { seconds.saturating_mul(1000).saturating_add(microseconds / 1000) };
        Self { step: vec![count], ..self }
    }
}

const TOO_LARGE: &str = "a number in its name is too large to be a step";

fn whole_numbers<'a>(numbers: impl Iterator<Item = Number<'a>>) -> Option<Vec<u64>> {
    numbers.map(|number| number.digits.parse().ok()).collect()
}

impl NamePattern {
    /// `None` if `name` does not fit, or fits with more than one number as its step.
    pub fn counter(&self, name: &str) -> Option<Counter> {
        let mut fits = numbers(name).filter_map(|number| {
            let rest = self.fit(&name[..number.start], number.after)?;
            Some(Counter { rest, step: vec![number.digits.parse().ok()?] })
        });
        fits.next().filter(|_| fits.next().is_none())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(name: &str) -> Option<(String, Vec<u64>)> {
        Counter::of(name, Layout::File).ok().map(|counter| (counter.rest, counter.step))
    }

    #[test]
    fn only_the_labelled_counter_may_vary() {
        let cases: [(&str, &str, &[u64]); 8] = [
            ("ckpt_1200.pt", "ckpt_*.pt", &[1200]),
            ("net_b0_1_epoch12.pth", "net_b0_1_epoch*.pth", &[12]),
            ("epoch=3-step=400-v1.ckpt", "epoch=*-step=*.ckpt", &[3, 400]),
            ("style-epoch10-v2.ckpt", "style-epoch*-v2.ckpt", &[10]),
            ("resnet50-epoch_5.pt", "resnet50-epoch_*.pt", &[5]),
            ("step_20000000.pt", "step_*.pt", &[20_000_000]),
            ("ckpt2_epoch7.pt", "ckpt2_epoch*.pt", &[7]),
            ("max_step_900_iter_50.pt", "max_step_900_iter_*.pt", &[50]),
        ];
        for (name, rest, step) in cases {
            assert_eq!(read(name), Some((rest.to_owned(), step.to_vec())), "{name}");
        }
    }

    #[test]
    fn a_label_with_two_numbers_a_date_a_unit_or_a_setting_labels_nothing() {
        for name in [
            "epoch_2_100.pt",
            "net_100epoch_2.pt",
            "net_3-epoch_42.pt",
            "ckpt_20250301.pt",
            "ckpt_1798352400.pt",
            "time_step_24.h5",
            "ckpt-1.5.pt",
            "step_500_7b.pt",
            "ckpt_7b.pt",
            "num_epoch_3.pt",
            "model_500.pt",
        ] {
            assert_eq!(read(name), None, "{name}");
        }
    }
}
