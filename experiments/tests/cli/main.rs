//! The binaries, run as users run them.

mod descent;
mod downloads;
mod figures;
#[cfg(feature = "cuda")]
mod gpu;
mod lip;
#[cfg(feature = "pretrained")]
mod pretrained;
mod released_store;
mod resilience;
mod server;
#[cfg(unix)]
mod slurm;
mod support;
mod sweeps;
