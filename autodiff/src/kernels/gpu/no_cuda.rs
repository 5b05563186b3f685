//! What a build without the `cuda` feature answers in place of `cuda/`.

use super::Driver;
use crate::{Device, Error, Result};

pub(crate) fn count() -> Result<usize> {
    Err(Error::NoCuda)
}

pub(crate) fn open(_: usize) -> Result<Device> {
    Err(Error::NoCuda)
}

pub(crate) fn name(_: &Device) -> Result<String> {
    Err(Error::NoCuda)
}

pub(crate) fn free_bytes(_: &Device) -> Result<usize> {
    Err(Error::NoCuda)
}

pub(super) fn connect(_: &Device) -> Result<Box<dyn Driver>> {
    Err(Error::NoCuda)
}
