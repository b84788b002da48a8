//! Pointer files. They hold the training machine's paths, so they are matched by a checkpoint's name alone.

use std::collections::BTreeSet;

use super::{Checkpoint, split_key};

/// A `trainer_state.json` holds the whole training log, which can reach megabytes.
pub const LARGEST: usize = 16 << 20;
pub const TRAINER_STATE: &str = "trainer_state.json";
/// A `last.ckpt` this small is a link that was uploaded as text, and not a model.
const LARGEST_LINK: u64 = 1024;

/// Patterns that match every name which `is_pointer` accepts.
pub const NAMES: [&str; 5] = ["latest*", "last*", "best*", "checkpoint", TRAINER_STATE];

pub fn is_pointer(file: &str, size: u64) -> bool {
    let (stem, extension) = file.split_once('.').unwrap_or((file, ""));
    let is_named_so = ["latest", "last", "best"]
        .iter()
        .any(|word| stem == *word || stem.strip_prefix(word).is_some_and(|rest| rest.starts_with(['_', '-'])));
    let is_text = matches!(extension, "" | "txt" | "json") || size <= LARGEST_LINK;
    (is_named_so && is_text) || [TRAINER_STATE, "checkpoint", "latest_train_state.pt"].contains(&file)
}

/// The names that a pointer holds, or why it cannot be trusted to have given them all.
pub fn read(key: &str, bytes: &[u8]) -> Result<Vec<String>, String> {
    let (_, file) = split_key(key);
    let text = std::str::from_utf8(bytes)
        .ok()
        .filter(|text| !text.contains('\0'))
        .map(|text| text.trim_start_matches('\u{feff}').trim());
    let may_be_a_model = super::names::file_group(&format!("step1{file}")).is_some() && file != "latest_train_state.pt";
    match text {
        _ if file == "latest_train_state.pt" => Err("it is a PyTorch archive, which gpusweep cannot read".to_owned()),
        None | Some("") if may_be_a_model => Ok(Vec::new()),
        None => Err("it is not text".to_owned()),
        Some("") => Err("it is empty".to_owned()),
        Some(text) if file == TRAINER_STATE => best_model(text),
        Some(text) => Ok(words(text)),
    }
}

fn best_model(text: &str) -> Result<Vec<String>, String> {
    #[derive(serde::Deserialize)]
    struct State {
        best_model_checkpoint: Option<String>,
    }
    // Python writes a diverged loss as a bare NaN or Infinity, which is not JSON.
    let json =
        [": NaN", ": Infinity", ": -Infinity"].iter().fold(text.to_owned(), |text, word| text.replace(word, ": null"));
    let state: State = serde_json::from_str(&json).map_err(|error| format!("it is not a trainer's state: {error}"))?;
    Ok(state.best_model_checkpoint.and_then(|path| last_part(&path)).into_iter().collect())
}

/// Every path part in the text, whole and word by word. A stray one can only keep more.
fn words(text: &str) -> Vec<String> {
    let parts = text.split(['\n', '"', '\'', '/', '\\']).map(str::trim);
    let words = parts.flat_map(|part| part.split([' ', '\t', ',', ':', '{', '}', '[', ']']).chain([part]));
    let unique: BTreeSet<&str> = words.filter(|word| word.bytes().any(|b| b.is_ascii_digit())).collect();
    unique.into_iter().map(str::to_owned).collect()
}

fn last_part(path: &str) -> Option<String> {
    path.split(['/', '\\']).rfind(|part| !part.is_empty()).map(str::to_owned)
}

/// Megatron and Orbax point by number; the others by name, with or without its extension.
pub fn points_at(word: &str, checkpoint: &Checkpoint) -> bool {
    let is_name = checkpoint.name.strip_prefix(word).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'));
    let is_part = super::names::file_group(word).is_some_and(|group| group.name == checkpoint.name);
    is_name || is_part || word.parse().is_ok_and(|step: u64| checkpoint.step.last() == Some(&step))
}
