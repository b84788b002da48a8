//! Numbers and lists as they appear in sentences.

use sha2::{Digest, Sha256};

/// Whole dollars, or cents below ten dollars.
pub fn dollars(amount: f64) -> String {
    let (sign, size) = (if amount < 0.0 { "-" } else { "" }, amount.abs());
    if size < 10.0 && size != 0.0 { format!("{sign}${size:.2}") } else { format!("{sign}${}", whole(size)) }
}

/// A whole number with thousands separators.
pub fn whole(value: f64) -> String {
    let digits = format!("{:.0}", value.abs());
    let mut text = String::from(if value < 0.0 { "-" } else { "" });
    for (place, digit) in digits.chars().enumerate() {
        if place > 0 && (digits.len() - place) % 3 == 0 {
            text.push(',');
        }
        text.push(digit);
    }
    text
}

/// At most `places` decimals.
pub fn round(value: f64, places: i32) -> f64 {
    let scale = 10_f64.powi(places);
    // Adding zero turns the -0 that an empty sum gives into 0.
    (value * scale).round() / scale + 0.0
}

/// Rounded down, so that a peak just under the floor never reads as the floor itself.
pub fn percent(value: f64) -> String {
    format!("{}%", (value * 10.0 + 1e-9).floor() / 10.0)
}

pub fn bytes(count: f64) -> String {
    let units = [(1e12, "TB"), (1e9, "GB"), (1e6, "MB"), (1e3, "kB")];
    let (size, unit) = units.into_iter().find(|(size, _)| count >= *size).unwrap_or((1.0, "B"));
    format!("{} {unit}", round(count / size, 1))
}

pub fn gibibytes(mib: f64) -> String {
    format!("{} GiB", round(mib / 1024.0, 1))
}

/// `1 GPU`, `8 GPUs`.
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// `2 x ml.g5.xlarge, ml.g6.xlarge`.
pub fn fleet<'a>(fleet: impl IntoIterator<Item = &'a (String, u32)>) -> String {
    let each =
        fleet.into_iter().map(|(name, count)| if *count == 1 { name.clone() } else { format!("{count} x {name}") });
    each.collect::<Vec<_>>().join(", ")
}

/// Its name and id, or its id alone if that is its name or a path that ends in it.
pub fn name_and_id(name: Option<&str>, id: &str) -> String {
    let is_in_id = |name: &&str| id.strip_suffix(name).is_some_and(|rest| rest.is_empty() || rest.ends_with('/'));
    name.filter(|name| !is_in_id(name)).map_or_else(|| id.to_owned(), |name| format!("{name} ({id})"))
}

/// `a, b, c and 7 more`.
pub fn sample<T: ToString>(items: impl IntoIterator<Item = T>) -> String {
    let mut items = items.into_iter();
    let shown = items.by_ref().take(3).map(|item| item.to_string()).collect::<Vec<_>>().join(", ");
    match items.count() {
        0 => shown,
        more => format!("{shown} and {more} more"),
    }
}

/// `a, b or c`.
pub fn either<T: ToString>(items: impl IntoIterator<Item = T>) -> String {
    let items: Vec<String> = items.into_iter().map(|item| item.to_string()).collect();
    match items.split_last() {
        Some((last, rest)) if !rest.is_empty() => format!("{} or {last}", rest.join(", ")),
        _ => items.concat(),
    }
}

/// `text`, cut to `most` characters with an ellipsis.
pub fn shorten(text: &str, most: usize) -> String {
    if text.chars().count() <= most {
        return text.to_owned();
    }
    text.chars().take(most.saturating_sub(1)).chain(['…']).collect()
}

/// An error's line, without the middle of whatever huge input it quotes. Its cause and its fix are at the ends.
pub fn abridge(line: &str) -> String {
    const KEPT: usize = 600;
    if line.len() <= 2 * KEPT {
        return line.to_owned();
    }
    format!("{}…{}", &line[..line.floor_char_boundary(KEPT)], &line[line.ceil_char_boundary(line.len() - KEPT)..])
}

/// `text` with nothing in it that could move a terminal's cursor, restyle it or reorder a line.
pub fn printable(text: &str) -> String {
    let is_direction_mark =
        |c| matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{2028}' | '\u{2029}');
    let shown = |c: char| match c {
        '\n' | '\r' | '\t' => ' ',
        c if c.is_control() || is_direction_mark(c) => '\u{fffd}',
        c => c,
    };
    text.chars().map(shown).collect()
}

/// `text` as one word of a shell command.
pub fn shell_word(text: &str) -> String {
    if text.chars().all(|c| c.is_ascii_alphanumeric() || "-_./:=@+".contains(c)) {
        text.to_owned()
    } else {
        format!("'{}'", text.replace('\'', r"'\''"))
    }
}

/// A short hash that stays the same from release to release.
pub fn digest(content: impl AsRef<[u8]>) -> String {
    hex::encode(&Sha256::digest(content)[..8])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn dollars_are_grouped_in_thousands() {
        assert_eq!([0.0, 3.456, 734.38, 1_234_567.8].map(dollars), ["$0", "$3.46", "$734", "$1,234,568"]);
        assert_eq!([-3.5, -1234.0].map(dollars), ["-$3.50", "-$1,234"]);
    }

    #[test]
    fn a_name_is_left_out_only_where_the_id_shows_it() {
        assert_eq!(name_and_id(Some("db"), "i-01db"), "db (i-01db)");
        assert_eq!(name_and_id(Some("train"), "ml/research/job/train"), "ml/research/job/train");
        assert_eq!([Some("api"), None].map(|name| name_and_id(name, "api")), ["api", "api"]);
    }

    #[test]
    fn a_peak_under_the_floor_never_reads_as_the_floor() {
        assert_eq!([4.99, 5.0, 1.3].map(percent), ["4.9%", "5%", "1.3%"]);
    }
}
