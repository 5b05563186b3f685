//! JSON files that carry the store's format and their own checksum, so that damage shows.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::progress::say;

const FORMAT: u64 = 2;

/// A stored file that is not as it was written.
#[derive(Debug)]
pub struct Damaged {
    pub path: PathBuf,
    pub reason: String,
}

impl std::fmt::Display for Damaged {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} is damaged: {}", self.path.display(), self.reason)
    }
}

impl std::error::Error for Damaged {}

#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    format: u64,
    #[serde(flatten)]
    content: T,
}

/// The first two lines of a file whose other lines are `rest`.
fn head(rest: &[u8]) -> String {
    format!("{{\n  \"crc32\": \"{:08x}\",\n", crc32fast::hash(rest))
}

/// `content` must be a struct.
pub fn write(path: &Path, content: &impl Serialize) -> Result<()> {
    let text = serde_json::to_string_pretty(&Versioned { format: FORMAT, content })? + "\n";
    let rest = text.trim_start_matches("{\n");
    super::write(path, (head(rest.as_bytes()) + rest).as_bytes())
}

/// `None` if there is no such file. The error may be [`Damaged`].
pub fn read<T: DeserializeOwned>(path: &Path) -> Result<Option<T>> {
    #[derive(Deserialize)]
    struct Version {
        format: u64,
    }
    let unreadable = || format!("cannot read {}", path.display());
    let bytes = match std::fs::read(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        bytes => bytes.with_context(unreadable)?,
    };
    // A later version's file must never be taken for damage and replaced.
    if let Ok(Version { format }) = serde_json::from_slice(&bytes)
        && format != FORMAT
    {
        bail!("{} is in format {format}, but this version reads format {FORMAT}", path.display());
    }
    if bytes.split_at_checked(head(&[]).len()).is_none_or(|(first, rest)| first != head(rest).as_bytes()) {
        bail!(Damaged { path: path.into(), reason: "it does not match its checksum".into() });
    }
    serde_json::from_slice(&bytes).with_context(unreadable)
}

/// Names a damaged file and treats it as missing, for a caller that will then make it again.
pub fn unless_damaged<T>(read: Result<Option<T>>) -> Result<Option<T>> {
    match read {
        Err(error) if error.is::<Damaged>() => {
            say(format_args!("{error}; computing it again"));
            Ok(None)
        }
        other => other,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn no_cut_or_changed_byte_goes_unnoticed() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("file.json");
        assert!(read::<Value>(&path).unwrap().is_none());
        write(&path, &json!({ "value": 0.25 })).unwrap();
        assert_eq!(read::<Value>(&path).unwrap().unwrap()["value"], 0.25);
        let whole = std::fs::read(&path).unwrap();
        for at in 0..whole.len() {
            let mut changed = whole.clone();
            changed[at] ^= 1;
            for bytes in [&whole[..at], &changed] {
                std::fs::write(&path, bytes).unwrap();
                let error = read::<Value>(&path).unwrap_err();
                assert!(error.is::<Damaged>() || error.to_string().contains("is in format 3"), "{error}");
            }
        }
    }
}
