//! Fetching a model's files from Hugging Face into the user's cache folder.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use lip_models::pretrained::{CONFIGURATION, PREPROCESSOR, WEIGHTS};

use crate::download::Downloader;

/// The folder with the model's files. Those that are in the cache are not asked for again.
pub fn fetch(name: &str) -> Result<PathBuf> {
    let is_word = |word: &str| {
        !word.starts_with('.')
            && !word.is_empty()
            && word.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
    };
    let is_name = name.split_once('/').is_some_and(|(owner, model)| is_word(owner) && is_word(model));
    ensure!(is_name, "{name} is neither a folder nor a Hugging Face name such as timm/resnet18.a1_in1k");
    let folder =
        dirs::cache_dir().context("there is no cache folder for downloads")?.join("lip/models").join(name);
    // The weights come last, so a folder that has them is whole.
    if folder.join(WEIGHTS).exists() {
        return Ok(folder);
    }
    let endpoint = std::env::var("HF_ENDPOINT").unwrap_or("https://huggingface.co".into());
    let downloader = Downloader::new();
    for file in [CONFIGURATION, PREPROCESSOR, WEIGHTS] {
        match downloader.fetch(&format!("{endpoint}/{name}/resolve/main/{file}"), &folder.join(file), None) {
            Err(error)
                if file == PREPROCESSOR
                    && matches!(error.downcast_ref(), Some(ureq::Error::StatusCode(404))) => {}
            fetched => fetched.with_context(|| {
                let advice = format!("Without a connection, put the model's files in {}", folder.display());
                format!("there is no folder {name}. {advice}. The download failed")
            })?,
        }
    }
    Ok(folder)
}
