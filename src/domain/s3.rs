//! Addresses in S3.

use std::fmt;

use serde::{Deserialize, Serialize};

const LONGEST_KEY: usize = 1024;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct S3Address {
    pub bucket: String,
    /// A key or a prefix. It can be empty.
    pub key: String,
}

impl S3Address {
    pub fn is_meant(text: &str) -> bool {
        text.trim_start().get(..3).is_some_and(|scheme| scheme.eq_ignore_ascii_case("s3:"))
    }

    pub fn parse(text: &str) -> Result<Self, String> {
        let (scheme, path) = text.trim_start().split_once("://").unwrap_or_default();
        let (bucket, key) = path.split_once('/').unwrap_or((path, ""));
        let is_bucket =
            (3..=255).contains(&bucket.len()) && bucket.chars().all(|c| c.is_ascii_alphanumeric() || "-._".contains(c));
        if !scheme.eq_ignore_ascii_case("s3") || !is_bucket {
            return Err(format!("`{text}` is not an S3 address: write it like s3://my-bucket/prefix/"));
        }
        if key.len() > LONGEST_KEY {
            return Err(format!("`{text}` is over S3's limit of 1,024 bytes for a key: shorten it"));
        }
        Ok(Self { bucket: bucket.to_owned(), key: key.to_owned() })
    }

    /// With a closing slash, so that `exp` does not cover `exp-other`.
    pub fn as_folder(&self) -> Self {
        let slash = if self.key.is_empty() || self.key.ends_with('/') { "" } else { "/" };
        self.with_key(format!("{}{slash}", self.key))
    }

    /// What has the name `rest` in this folder.
    pub fn join(&self, rest: &str) -> Self {
        self.with_key(format!("{}{rest}", self.key))
    }

    /// Whether `other` is at or under this folder.
    pub fn holds(&self, other: &Self) -> bool {
        self.bucket == other.bucket && other.key.starts_with(&self.key)
    }

    /// Every address in a setting's text: the whole of it, as `s3://` or `https://`, or any word in it.
    pub fn find_in(text: &str) -> Vec<Self> {
        let words = text.split([' ', '"', '\'', ',', '\n']).filter_map(|word| word.get(word.find("s3://")?..));
        let parsed = [text].into_iter().chain(words).filter_map(|text| Self::parse(text).ok());
        let mut found = Vec::from_iter(parsed.chain(Self::from_url(text)));
        found.dedup();
        found
    }

    fn from_url(text: &str) -> Option<Self> {
        let (host, path) =
            text.strip_prefix("https://")?.split_once('/').filter(|(host, _)| host.contains(".amazonaws."))?;
        // Decodes the path as the value of a form, in which `+` and `&` would otherwise have meanings.
        let form = format!("={}", path.replace('+', "%2B").replace('&', "%26"));
        let (_, path) = url::form_urlencoded::parse(form.as_bytes()).next()?;
        match host.rfind(".s3") {
            Some(end) => Self::parse(&format!("s3://{}/{path}", &host[..end])).ok(),
            None => Self::parse(&format!("s3://{path}")).ok().filter(|_| host.starts_with("s3")),
        }
    }

    pub fn with_key(&self, key: impl Into<String>) -> Self {
        Self { bucket: self.bucket.clone(), key: key.into() }
    }
}

impl fmt::Display for S3Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "s3://{}/{}", self.bucket, self.key)
    }
}
