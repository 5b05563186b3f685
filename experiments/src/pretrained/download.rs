//! Fetching a model's files from Hugging Face into the user's cache folder.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use atomic_write_file::AtomicWriteFile;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use lip_models::pretrained::{CONFIGURATION, PREPROCESSOR, WEIGHTS};
use ureq::Agent;
use ureq::tls::{RootCerts, TlsConfig};

use crate::store::make_folder;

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
    #[allow(deprecated, reason = "ring builds in seconds, where the other provider takes minutes")]
    let tls = TlsConfig::builder()
        .root_certs(RootCerts::PlatformVerifier)
        .unversioned_rustls_crypto_provider(rustls::crypto::ring::default_provider().into());
    let agent: Agent = Agent::config_builder()
        .tls_config(tls.build())
        .timeout_connect(Some(Duration::from_secs(30)))
        .build()
        .into();
    for file in [CONFIGURATION, PREPROCESSOR, WEIGHTS] {
        let (url, path) = (format!("{endpoint}/{name}/resolve/main/{file}"), folder.join(file));
        match agent.get(&url).call() {
            Err(ureq::Error::StatusCode(404)) if file == PREPROCESSOR => {}
            Err(error) => bail!(
                "there is no folder {name}, and {url} cannot be fetched ({error}). Without a connection, put the model's files in {}",
                folder.display()
            ),
            Ok(response) => save(response.into_body(), &path)
                .with_context(|| format!("cannot fetch {url} to {}", path.display()))?,
        }
    }
    Ok(folder)
}

/// Writes the whole body, or nothing.
fn save(body: ureq::Body, path: &Path) -> Result<()> {
    path.parent().map_or(Ok(()), make_folder)?;
    let style = ProgressStyle::with_template("fetching {wide_bar} {bytes} of {total_bytes}, {eta} left")?;
    let bar = ProgressBar::new(body.content_length().unwrap_or(0))
        .with_style(style)
        .with_finish(ProgressFinish::AndClear);
    let mut file = AtomicWriteFile::open(path)?;
    std::io::copy(&mut bar.wrap_read(body.into_reader()), &mut file)?;
    Ok(file.commit()?)
}
