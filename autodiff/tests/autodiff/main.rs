//! The passes against identities, finite differences and each other.

mod bad_input;
mod hard_cases;
mod properties;
mod support;
mod tokens;
