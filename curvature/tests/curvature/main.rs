//! The measurements against PyTorch's dense float64 answers, closed forms and each other.

mod bounds;
mod foreign;
mod hard_cases;
mod oracles;
mod regression;
mod support;
mod theorems;
mod traces;
mod transformers;
