//! Fetching one file: whole or not at all, and once however many processes want it.

use std::fs::{self, File, TryLockError};
use std::io::{self, Read, Seek};
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use atomic_write_file::AtomicWriteFile;
use digest_io::IoWrapper;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use md5::{Digest, Md5};
use ureq::tls::{RootCerts, TlsConfig};
use ureq::{Agent, Proxy};

use crate::progress::say;

/// How long a server may stay silent.
const PATIENCE: Duration = Duration::from_secs(60);
/// The most bytes in one file. ViT-H's weights have 2.5 billion.
const MOST_BYTES: u64 = 1 << 34;

pub struct Downloader(Agent);

impl Downloader {
    pub fn new() -> Self {
        Self::with(PATIENCE, Proxy::try_from_env())
    }

    pub(super) fn with(patience: Duration, proxy: Option<Proxy>) -> Self {
        #[allow(deprecated, reason = "ring builds in seconds, where the other provider takes minutes")]
        let tls = TlsConfig::builder()
            .root_certs(RootCerts::PlatformVerifier)
            .unversioned_rustls_crypto_provider(rustls::crypto::ring::default_provider().into());
        let config = Agent::config_builder()
            .tls_config(tls.build())
            .proxy(proxy)
            .timeout_resolve(Some(patience))
            .timeout_connect(Some(patience))
            .timeout_per_read(Some(patience));
        Self(config.build().into())
    }

    /// Puts the file at `path`, unless it is there. Either way it must have the checksum, if one is given.
    pub fn fetch(&self, url: &str, path: &Path, md5: Option<&str>) -> Result<()> {
        let _turn = if path.exists() { None } else { wait_for_turn(path)? };
        if path.exists() {
            let check = || check(File::open(path)?, md5);
            return check()
                .with_context(|| format!("delete {}, which is not the published file", path.display()));
        }
        remove_abandoned_parts(path);
        say(format_args!("fetching {url} to {}", path.display()));
        self.save(url, path, md5).with_context(|| format!("cannot fetch {url}"))
    }

    fn save(&self, url: &str, path: &Path, md5: Option<&str>) -> Result<()> {
        let body = self.0.get(url).call()?.into_body();
        let length = body.content_length();
        ensure!(length.unwrap_or(0) <= MOST_BYTES, "it is past the limit of {MOST_BYTES} bytes");
        let bar = length.map_or_else(ProgressBar::no_length, ProgressBar::new);
        let style = ProgressStyle::with_template("{wide_bar} {bytes} of {total_bytes}, {eta} left")?;
        let bar = bar.with_style(style).with_finish(ProgressFinish::AndClear);
        let mut file = AtomicWriteFile::options().read(true).open(path)?;
        io::copy(&mut bar.wrap_read(body.into_with_config().limit(MOST_BYTES).reader()), &mut file)
            .with_context(|| format!("it stopped after {} bytes", bar.position()))?;
        file.rewind()?;
        check(&mut file, md5)?;
        Ok(file.commit()?)
    }
}

fn check(mut content: impl Read, md5: Option<&str>) -> Result<()> {
    let Some(expected) = md5 else { return Ok(()) };
    let mut hash = IoWrapper(Md5::new());
    io::copy(&mut content, &mut hash)?;
    let found = hex::encode(hash.0.finalize());
    ensure!(found == expected, "its MD5 checksum is {found}, but should be {expected}");
    Ok(())
}

/// Waits until no other process fetches this file.
///
/// The lock only saves transfers, since each process writes a part of its own. So a file system may lack locks.
fn wait_for_turn(path: &Path) -> Result<Option<File>> {
    let open = || {
        path.parent().map_or(Ok(()), fs::create_dir_all)?;
        File::create(path.with_file_name(hidden_name(path) + "-lock"))
    };
    let lock = open().with_context(|| format!("cannot write {}", path.display()))?;
    if let Err(TryLockError::WouldBlock) = lock.try_lock() {
        say(format_args!("waiting for another process that fetches {}", path.display()));
        return Ok(lock.lock().ok().map(|()| lock));
    }
    Ok(Some(lock))
}

/// A killed download leaves its part as `.NAME.RANDOM`. One that is still going on has written of late.
fn remove_abandoned_parts(path: &Path) {
    let start = hidden_name(path) + ".";
    for entry in path.parent().into_iter().flat_map(fs::read_dir).flatten().flatten() {
        let age =
            entry.metadata().and_then(|about| about.modified()).ok().and_then(|time| time.elapsed().ok());
        if entry.file_name().to_string_lossy().starts_with(&start)
            && age.is_some_and(|age| age > 10 * PATIENCE)
        {
            _ = fs::remove_file(entry.path());
        }
    }
}

fn hidden_name(path: &Path) -> String {
    format!(".{}", path.file_name().unwrap_or_default().to_string_lossy())
}
