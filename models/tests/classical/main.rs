//! Least squares, random features and trees, against closed forms and other ways to the same numbers.

mod bad_input;
mod features;
mod gaussian;
mod least_squares;
mod support;
mod trees;
