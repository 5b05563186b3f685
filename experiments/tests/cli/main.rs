//! The binaries, run as users run them.

mod figures;
mod lip;
mod support;
