//! The binaries, run as users run them.

mod descent;
mod figures;
mod lip;
mod support;
