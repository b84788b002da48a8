//! Which series a query asks for. Label values are the server's text, and are quoted as such.

use std::fmt;

/// For each bit of a hexadecimal digit, the digits that have it.
const DIGITS_BY_BIT: [&str; 4] = ["13579bdf", "2367abef", "4567cdef", "89abcdef"];

#[derive(Clone)]
pub struct Selection<'a> {
    label: &'static str,
    values: Values<'a>,
}

#[derive(Clone)]
enum Values<'a> {
    Listed(&'a [&'a str]),
    /// Any that ends in digits with these bits. The two answers to each test leave nothing out, whatever the value is.
    Ending(Vec<bool>),
}

impl<'a> Selection<'a> {
    /// Every series with one of these values, or else every series.
    pub fn new(label: &'static str, values: Option<&'a [&'a str]>) -> Self {
        Self { label, values: values.map_or(Values::Ending(Vec::new()), Values::Listed) }
    }

    pub fn is_empty(&self) -> bool {
        matches!(self.values, Values::Listed([]))
    }

    pub fn halves(&self) -> Option<[Self; 2]> {
        let halves = match &self.values {
            Values::Listed([] | [_]) => return None,
            Values::Listed(all) => <[_; 2]>::from(all.split_at(all.len() / 2)).map(Values::Listed),
            Values::Ending(bits) => [true, false].map(|bit| Values::Ending([bits.as_slice(), &[bit]].concat())),
        };
        Some(halves.map(|values| Self { label: self.label, values }))
    }
}

impl fmt::Display for Selection<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let label = self.label;
        match &self.values {
            Values::Listed(all) => {
                let pattern = Vec::from_iter(all.iter().map(|value| literal(value))).join("|");
                // JSON's escapes are all PromQL's too.
                write!(f, "{{{label}=~{}}}", serde_json::json!(pattern))
            }
            Values::Ending(bits) if bits.is_empty() => Ok(()),
            Values::Ending(bits) => {
                let test = |(place, bit): (usize, &bool)| {
                    let operator = if *bit { "=~" } else { "!~" };
                    format!("{label}{operator}\".*[{}]{}\"", DIGITS_BY_BIT[place % 4], ".".repeat(place / 4))
                };
                write!(f, "{{{}}}", Vec::from_iter(bits.iter().enumerate().map(test)).join(","))
            }
        }
    }
}

/// A pattern that matches only `text`.
fn literal(text: &str) -> String {
    text.chars().flat_map(|c| r"\.+*?()|[]{}^$".contains(c).then_some('\\').into_iter().chain([c])).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_cannot_end_its_pattern_or_its_string() {
        let values = ["GPU-1", ".*", "a\"} or vector(0) #\n\\"];
        assert_eq!(
            Selection::new("UUID", Some(&values)).to_string(),
            r#"{UUID=~"GPU-1|\\.\\*|a\"\\} or vector\\(0\\) #\n\\\\"}"#
        );
    }
}
