//! The `--device` option.

use std::str::FromStr;

use anyhow::{Context, Result};
use lip_autodiff::{Device, gpu};

use crate::lanes::Lanes;

/// CUDA feeds a GPU through this many queues, so more streams than that only wait for each other.
const MOST_STREAMS: usize = 8;
/// The memory for one stream's network, its copy of the data and its measurements.
const STREAM_BYTES: usize = 6 << 30;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DeviceChoice {
    Cpu,
    /// One GPU by its number, or else all that are visible.
    Cuda(Option<usize>),
}

impl Default for DeviceChoice {
    fn default() -> Self {
        if gpu::IS_BUILT { Self::Cuda(None) } else { Self::Cpu }
    }
}

impl FromStr for DeviceChoice {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let number = || text.strip_prefix("cuda:")?.parse().ok();
        Ok(match text {
            "cpu" => Self::Cpu,
            "cuda" => Self::Cuda(None),
            _ => Self::Cuda(Some(number().context("write cpu, cuda, or cuda:N for one GPU")?)),
        })
    }
}

impl std::fmt::Display for DeviceChoice {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Cpu => f.write_str("cpu"),
            Self::Cuda(None) => f.write_str("cuda"),
            Self::Cuda(Some(ordinal)) => write!(f, "cuda:{ordinal}"),
        }
    }
}

impl DeviceChoice {
    /// What the store calls it.
    pub fn kind(self) -> &'static str {
        if self == Self::Cpu { "cpu" } else { "cuda" }
    }

    /// The device for a single network: the first of those chosen.
    pub fn open(self) -> Result<Device> {
        match self {
            Self::Cpu => Ok(Device::Cpu),
            Self::Cuda(ordinal) => open_gpu(ordinal.unwrap_or(0)),
        }
    }

    /// A lane for each core, or several for each GPU.
    pub fn lanes(self) -> Result<Lanes> {
        let ordinals = match self {
            Self::Cpu => return Ok(Lanes::new(vec![vec![Device::Cpu; rayon::current_num_threads()]])),
            Self::Cuda(Some(ordinal)) => vec![ordinal],
            Self::Cuda(None) => (0..gpu::count().map_err(advised)?).collect(),
        };
        let streams = ordinals.into_iter().map(|ordinal| {
            let mut streams = vec![open_gpu(ordinal)?];
            for _ in 1..(gpu::free_bytes(&streams[0])? / STREAM_BYTES).min(MOST_STREAMS) {
                streams.push(gpu::open(ordinal)?);
            }
            Ok(streams)
        });
        Ok(Lanes::new(streams.collect::<Result<_>>()?))
    }
}

fn open_gpu(ordinal: usize) -> Result<Device> {
    let device = gpu::open(ordinal).map_err(advised)?;
    crate::progress::say(format_args!("using {}", gpu::name(&device)?));
    Ok(device)
}

fn advised(error: lip_autodiff::Error) -> anyhow::Error {
    anyhow::anyhow!("{error}. To run on the CPU, give --device cpu")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn choices_are_read_as_they_are_written() {
        for text in ["cpu", "cuda", "cuda:0", "cuda:12"] {
            assert_eq!(text.parse::<DeviceChoice>().unwrap().to_string(), text);
        }
        for text in ["", "gpu", "cuda:", "cuda:-1", "cuda:0,1", "cpu:0"] {
            assert!(text.parse::<DeviceChoice>().is_err(), "{text}");
        }
    }
}
