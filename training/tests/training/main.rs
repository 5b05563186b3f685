//! Readers, label noise and the loop.

mod options;
mod readers;
mod runs;
mod text;
