//! Readers, label noise and the loop.

mod readers;
mod runs;
mod text;
