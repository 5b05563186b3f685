//! Reading bytes that may be gzipped, and whose declared length may be wrong.

use std::fs::File;
use std::io::{self, BufReader, Read};
use std::path::Path;

use flate2::read::MultiGzDecoder;
use lip_autodiff::files::Format;

use crate::error::Fault;

/// A file's content, gzipped or not. Browsers unpack some downloads and keep the `.gz`, so its name does not count.
pub(super) fn open(path: &Path) -> Result<Box<dyn Read>, Fault> {
    let file = File::open(path)?;
    Ok(match Format::of(path)? {
        Format::Gzip => Box::new(MultiGzDecoder::new(file)),
        _ => Box::new(BufReader::new(file)),
    })
}

pub(super) fn next<const N: usize>(source: &mut impl Read) -> Result<[u8; N], Fault> {
    let mut bytes = [0; N];
    source.read_exact(&mut bytes).map_err(damaged)?;
    Ok(bytes)
}

/// The rest of `source`, which must be an array of this shape with `size` bytes for each value.
///
/// Memory grows with what arrives, not with what a header declares.
pub(super) fn array(source: impl Read, dims: &[usize], size: usize) -> Result<Vec<u8>, Fault> {
    let declared = lip_autodiff::files::value_count(dims)? * size;
    let mut bytes = Vec::new();
    let found = source.take(declared as u64 + 1).read_to_end(&mut bytes).map_err(damaged)?;
    if found != declared {
        let fault = if found < declared { "it is cut short" } else { "it is too long" };
        return Err(format!("{fault} for its shape {dims:?}").into());
    }
    Ok(bytes)
}

pub(super) fn damaged(cause: impl Into<io::Error>) -> Fault {
    format!("it is cut short or damaged ({})", cause.into()).into()
}
