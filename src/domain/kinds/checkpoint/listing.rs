//! Turns a stream of objects into runs of checkpoints. It keeps a summary for each folder, and never the objects.

use std::collections::{BTreeMap, BTreeSet};

use super::counter::Counter;
use super::data::{Checkpoint, KEEP_OBJECT, Object, Pointer, Run, StatedStep, Tally, folders_above, split_key};
use super::layouts::{self, Contents, Layout, Sign, Signs};
use super::names::{self, FileGroup, Part};
use super::pointers::{self, Role};
use crate::domain::fetched::Fetched;
use crate::domain::policy::name_pattern::NamePattern;

/// Where in a checkpoint's folder its frameworks keep their state and their scores.
const POINTER_FOLDERS: [&str; 3] = ["", "checkpoint/", "metrics/"];

#[derive(Default)]
pub struct Listing {
    root: String,
    /// Each of the rules' patterns, with a folder that it applies under.
    patterns: Vec<(String, NamePattern)>,
    /// Those that are, or lie in, a folder with a step in its name.
    folders: BTreeMap<String, Summary>,
    /// Loose files that may be checkpoints, by their folder and group name.
    groups: BTreeMap<String, Summary>,
    /// What a folder's other files say of the checkpoints in it.
    beside: BTreeMap<String, Signs>,
    /// Each pointer's file name and size, by its folder.
    pointers: BTreeMap<String, Vec<(String, u64)>>,
    kept_folders: Vec<String>,
    expected: BTreeSet<String>,
}

struct Summary {
    tally: Tally,
    first_key: String,
    signs: Signs,
    parts: Vec<Part>,
    /// For each set of shards that says how many it has: that total, their common name, and how many were seen.
    shards: Vec<((u32, String), u32)>,
    shard_numbers: u64,
}

/// A checkpoint's folder, with all that is under it.
struct Unit {
    summary: Summary,
    contents: Contents,
    is_torn: bool,
}

impl Listing {
    /// Folders at or above `root` are never checkpoints, whatever their names.
    pub fn new(root: &str, patterns: Vec<(String, NamePattern)>) -> Self {
        Self { root: root.to_owned(), patterns, ..Self::default() }
    }

    /// Says that `path` was a checkpoint. One that is partly deleted no longer shows that by itself.
    pub fn expect(&mut self, path: &str) {
        self.expected.insert(format!("{path}/"));
    }

    /// Objects can come in any order.
    pub fn add(&mut self, object: &Object) {
        let (folder, file) = split_key(&object.key);
        if is_keep_object(file) {
            self.kept_folders.push(folder.to_owned());
        }
        let (group, signs) = (self.group(folder, file), Signs::of(file));
        if group.is_none() && pointers::is_pointer(&object.key, object.size) {
            push_tightly(self.pointers.entry(folder.to_owned()).or_default(), (file.to_owned(), object.size));
        }
        if signs.for_siblings() != Signs::default() {
            // torchtune keeps its state in a folder of its own, beside the epochs.
            let owner = folder.strip_suffix("recipe_state/").filter(|parent| split_key(parent).1.is_empty());
            self.beside.entry(owner.unwrap_or(folder).to_owned()).or_default().add(signs.for_siblings());
        }
        if !folder.starts_with(&self.root) {
            return;
        }
        let may_be_checkpoint = |path| names::bare_step(name_of(path)).is_some() || self.has_step(path);
        if self.folders.contains_key(folder) || self.folders_under_root(folder).any(may_be_checkpoint) {
            record(&mut self.folders, folder, object).signs.add(signs);
        }
        if let Some(group) = group {
            let summary = record(&mut self.groups, &format!("{folder}{}", group.name), object);
            summary.shard_numbers = summary.shard_numbers.wrapping_add(names::shard_mark(file));
            if !summary.parts.contains(&group.part) {
                summary.parts.push(group.part);
            }
        }
    }

    /// The runs, and the folders that hold a keep object.
    pub fn finish(mut self) -> (Vec<Run>, Vec<String>) {
        let (folders, ambiguous) = (self.checkpoint_folders(), self.namesakes());
        let unit_of = |key: &str| folders_above(key).find_map(|folder| folders.get(folder));
        let mut units: BTreeMap<&String, Unit> = BTreeMap::new();
        for (folder, summary) in std::mem::take(&mut self.folders) {
            let Some(path) = unit_of(&folder) else { continue };
            let signs = summary.signs;
            let is_torn =
                signs.is_unfinished() || summary.lacks_shards() || names::is_temporary(&folder[self.root.len()..]);
            let unit = match units.remove(path) {
                Some(unit) => Unit { summary: unit.summary.joined(summary), ..unit },
                None => Unit { summary, contents: Contents::default(), is_torn },
            };
            let unit = units.entry(path).or_insert(unit);
            unit.contents.add(&folder[path.len()..], signs);
            unit.is_torn |= is_torn;
        }

        let mut runs: BTreeMap<(String, String), Vec<Checkpoint>> = BTreeMap::new();
        for (folder, Unit { summary, contents, is_torn }) in units {
            let path = &folder[..folder.len() - 1];
            let (parent, name) = split_key(path);
            let layout = match contents.recognise(name, self.beside(path)) {
                Some(known) if known.layout == Layout::FinalModel => Some(known.layout),
                Some(known) => Some(known.layout).filter(|_| known.is_complete && !is_torn),
                None => contents.plain_layout(self.stated(parent, name).is_some()).filter(|_| !is_torn),
            };
            let layout = layout.filter(|_| !ambiguous.contains(folder) && summary.tally.total_bytes() > 0);
            self.place(&mut runs, path, layout, summary).holds_best = contents.holds_best();
        }
        for (path, summary) in std::mem::take(&mut self.groups) {
            if unit_of(&path).is_none() && !ambiguous.contains(&format!("{path}/")) {
                let layout = summary.layout_of_files(split_key(&path).1, self.beside(&path));
                self.place(&mut runs, &path, layout, summary);
            }
        }
        // A lone `model_500.pt` is a model, and there is nothing to settle about it.
        runs.retain(|(folder, _), own| {
            own.len() > 1 || own.iter().any(|only| self.is_clearly_a_checkpoint(folder, only))
        });
        let runs = runs.into_iter().map(|((folder, pattern), checkpoints)| self.run(folder, pattern, checkpoints));
        (runs.collect(), self.kept_folders)
    }

    /// The checkpoint that a loose file may be, or be part of.
    fn group(&self, folder: &str, file: &str) -> Option<FileGroup> {
        let is_stated = |name: &str| self.stated(folder, name).is_some();
        let Some(group) = names::file_group(file) else {
            return is_stated(file).then(|| FileGroup { name: file.to_owned(), part: Part::Weights });
        };
        let name = &group.name;
        (has_known_step(name) || names::has_unlabelled_number(name) || is_stated(name)).then_some(group)
    }

    fn stated(&self, folder: &str, name: &str) -> Option<Counter> {
        let mut applying = self.patterns.iter().filter(|(under, _)| folder.starts_with(under));
        applying.find_map(|(_, pattern)| pattern.counter(name))
    }

    fn has_step(&self, folder: &str) -> bool {
        let (parent, name) = split_key(folder.strip_suffix('/').unwrap_or(folder));
        has_known_step(name) || self.stated(parent, name).is_some()
    }

    fn is_clearly_a_checkpoint(&self, folder: &str, checkpoint: &Checkpoint) -> bool {
        checkpoint.layout != Some(Layout::File) || self.has_step(&format!("{folder}{}", checkpoint.name))
    }

    fn folders_under_root<'a>(&self, key: &'a str) -> impl Iterator<Item = &'a str> + use<'a> {
        let root = self.root.len();
        folders_above(key).filter(move |folder| folder.len() > root)
    }

    fn beside(&self, path: &str) -> Signs {
        self.beside.get(split_key(path).0).copied().unwrap_or_default()
    }

    /// The folders that share a file group's name. One address would find both, so neither counts as complete.
    fn namesakes(&self) -> BTreeSet<String> {
        let is_folder = |name: &String| under(&self.folders, name).next().is_some();
        self.groups.keys().map(|path| format!("{path}/")).filter(is_folder).collect()
    }

    /// Each folder that is a checkpoint.
    ///
    /// An experiment's folder can have a step in its name too, so one that holds checkpoints is not counted.
    fn checkpoint_folders(&self) -> BTreeSet<String> {
        let is_candidate = |folder: &&str| {
            let is_orbax = self.expected.contains(*folder)
                || names::is_temporary(name_of(folder))
                || self.folders.get(*folder).is_some_and(|summary| summary.signs.has(Sign::OrbaxMarker));
            (is_orbax && names::bare_step(name_of(folder)).is_some()) || self.has_step(folder)
        };
        let candidates: BTreeSet<&str> =
            self.folders.keys().flat_map(|folder| self.folders_under_root(folder)).filter(is_candidate).collect();
        let is_checkpoint = |folder: &&&str| {
            let mut inner = candidates.range(**folder..).skip(1).take_while(|inner| inner.starts_with(**folder));
            let is_part = |inner: &&str| {
                layouts::may_wrap_deepspeed(name_of(folder)) && names::form(name_of(inner)) == "global_step*"
            };
            let holds_no_other = inner.next().is_none_or(|first| is_part(first) && inner.next().is_none());
            holds_no_other && (self.expected.contains(**folder) || !self.holds_loose_checkpoints(folder))
        };
        candidates.iter().filter(is_checkpoint).map(|folder| (*folder).to_owned()).collect()
    }

    /// Whether `folder` has several files with steps in their names, or one and no layout that it could be part of.
    fn holds_loose_checkpoints(&self, folder: &str) -> bool {
        let loose = under(&self.groups, folder).filter(|(path, _)| self.has_step(path)).count();
        if loose != 1 {
            return loose > 1;
        }
        let mut contents = Contents::default();
        under(&self.folders, folder).for_each(|(path, summary)| contents.add(&path[folder.len()..], summary.signs));
        let path = &folder[..folder.len() - 1];
        contents.recognise(name_of(folder), self.beside(path)).is_none()
    }

    fn place<'a>(
        &self,
        runs: &'a mut BTreeMap<(String, String), Vec<Checkpoint>>,
        path: &str,
        layout: Option<Layout>,
        summary: Summary,
    ) -> &'a mut Checkpoint {
        let (folder, name) = split_key(path);
        let (pattern, step) = match self.stated(folder, name) {
            Some(Counter { rest, step }) => (rest, step),
            None => {
                let counter = layout.and_then(|layout| Counter::of(name, layout).ok());
                let unproven = || names::bare_step(name).map_or_else(|| names::labelled(name), |step| vec![step]);
                (names::pattern(name), counter.map_or_else(unproven, |counter| counter.step))
            }
        };
        let checkpoint = Checkpoint {
            name: name.to_owned(),
            step,
            layout,
            tally: summary.tally,
            shard_numbers: summary.shard_numbers,
            stated_step: StatedStep::None,
            holds_best: false,
            anchor: summary.first_key,
            tags: Fetched::NotFetched,
            members: Vec::new(),
        };
        push_tightly(runs.entry((folder.to_owned(), pattern)).or_default(), checkpoint)
    }

    fn run(&self, folder: String, pattern: String, mut checkpoints: Vec<Checkpoint>) -> Run {
        checkpoints.sort_by(|a, b| (&a.step, &a.name).cmp(&(&b.step, &b.name)));
        checkpoints.shrink_to_fit();
        let is_rays = checkpoints.iter().any(|checkpoint| checkpoint.layout == Some(Layout::Ray));
        // `exp/latest` can point into `exp/checkpoints/`.
        let nearby = Vec::from_iter(folders_above(&folder)).into_iter().rev().take(2);
        let has_best_copy = nearby.clone().any(|folder| self.beside(folder).has(Sign::BestWeights));
        let mut pointers: Vec<Pointer> = nearby.flat_map(|folder| self.pointers_in(folder, None)).collect();
        pointers.retain(|pointer| match Role::of(&pointer.key) {
            Role::RayScores => is_rays && split_key(&pointer.key).0 == folder,
            role => role != Role::OrbaxScores,
        });
        for checkpoint in &mut checkpoints {
            let folders = POINTER_FOLDERS.map(|inner| format!("{folder}{}/{inner}", checkpoint.name));
            let own = folders.iter().flat_map(|folder| self.pointers_in(folder, Some(&checkpoint.name)));
            // A `latest` in there points at one of the checkpoint's own parts.
            let own = Vec::from_iter(own.filter(|it| !matches!(Role::of(&it.key), Role::Latest | Role::RayScores)));
            if own.iter().any(|pointer| Role::of(&pointer.key) == Role::TrainerState) {
                checkpoint.stated_step = StatedStep::Unread;
            }
            pointers.extend(own);
        }
        pointers.shrink_to_fit();
        Run { folder, pattern, checkpoints, pointers, has_best_copy }
    }

    fn pointers_in(&self, folder: &str, within: Option<&String>) -> Vec<Pointer> {
        let pointer = |(file, size): &(String, u64)| Pointer {
            key: format!("{folder}{file}"),
            size: *size,
            within: within.cloned(),
            names: Fetched::NotFetched,
            scores: Vec::new(),
        };
        self.pointers.get(folder).into_iter().flatten().map(pointer).collect()
    }
}

/// Grows the list by an eighth at a time. There is one for each checkpoint or run, so doubling would waste a lot.
fn push_tightly<T>(list: &mut Vec<T>, item: T) -> &mut T {
    if list.len() == list.capacity() {
        list.reserve_exact(list.len() / 8 + 1);
    }
    list.push_mut(item)
}

/// In any spelling, such as `gpusweep_keep.txt`: an attempt to protect must not fail for a dot or a dash.
fn is_keep_object(file: &str) -> bool {
    let mut letters = file.bytes().filter(u8::is_ascii_alphabetic).map(|letter| letter.to_ascii_lowercase());
    KEEP_OBJECT.bytes().filter(u8::is_ascii_alphabetic).all(|letter| letters.next() == Some(letter))
}

fn has_known_step(name: &str) -> bool {
    names::numbers(name).any(|number| number.is_labelled()) || layouts::is_composers(name)
}

fn name_of(folder: &str) -> &str {
    split_key(folder.strip_suffix('/').unwrap_or(folder)).1
}

fn under<'a>(all: &'a BTreeMap<String, Summary>, folder: &'a str) -> impl Iterator<Item = (&'a String, &'a Summary)> {
    all.range(folder.to_owned()..).take_while(move |(path, _)| path.starts_with(folder))
}

fn record<'a>(summaries: &'a mut BTreeMap<String, Summary>, path: &str, object: &Object) -> &'a mut Summary {
    let blank = || Summary {
        tally: Tally { objects: 0, newest: object.modified_at, bytes: Vec::with_capacity(1) },
        first_key: object.key.clone(),
        signs: Signs::default(),
        parts: Vec::new(),
        shards: Vec::new(),
        shard_numbers: 0,
    };
    let summary = summaries.entry(path.to_owned()).or_insert_with(blank);
    summary.tally.add(&Tally::of(object));
    if object.key < summary.first_key {
        summary.first_key.clone_from(&object.key);
    }
    if let Some(set) = names::shard_total(split_key(&object.key).1) {
        match summary.shards.iter_mut().find(|(own, _)| *own == set) {
            Some((_, seen)) => *seen += 1,
            None => _ = push_tightly(&mut summary.shards, (set, 1)),
        }
    }
    summary
}

impl Summary {
    fn joined(mut self, other: Self) -> Self {
        self.tally.add(&other.tally);
        Self { first_key: self.first_key.min(other.first_key), ..self }
    }

    fn lacks_shards(&self) -> bool {
        self.shards.iter().any(|((total, _), seen)| seen % total != 0)
    }

    fn layout_of_files(&self, name: &str, beside: Signs) -> Option<Layout> {
        let has = |part| self.parts.contains(&part);
        let layout = if has(Part::TensorFlowIndex) && has(Part::TensorFlowData) {
            Some(Layout::TensorFlow)
        } else {
            has(Part::Weights).then(|| layouts::of_file(name, beside))
        };
        // An empty file is a placeholder or a failed upload, and must not count as one of the last good ones.
        layout.filter(|_| !self.lacks_shards() && self.tally.total_bytes() > 0)
    }
}
