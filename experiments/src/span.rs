//! Whole numbers and ranges of them, as users write widths and seeds.

use std::collections::BTreeSet;
use std::str::FromStr;

use anyhow::{Context, Result, ensure};

use crate::sweep::MOST_RUNS;

/// The most values in one range, which is far above any real use.
pub const LONGEST_RANGE: u64 = 10_000;

/// `7`, or `1-8` with both ends included.
#[derive(Clone, Debug, PartialEq)]
pub struct Span(pub std::ops::RangeInclusive<u64>);

impl FromStr for Span {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let (first, last) = text.split_once('-').unwrap_or((text, text));
        let number = |text: &str| {
            text.trim().parse::<u64>().ok().context("write a whole number, or a range such as 1-8")
        };
        let (first, last) = (number(first)?, number(last)?);
        ensure!(
            first <= last && last - first < LONGEST_RANGE,
            "a range must rise, by less than {LONGEST_RANGE}"
        );
        Ok(Self(first..=last))
    }
}

/// The distinct numbers of some spans, in order.
pub fn numbers(spans: &[Span]) -> Result<Vec<u64>> {
    let numbers: Vec<u64> = spans.iter().flat_map(|span| span.0.clone()).take(MOST_RUNS + 1).collect();
    ensure!(numbers.len() <= MOST_RUNS, "the ranges have more than the limit of {MOST_RUNS} numbers");
    Ok(BTreeSet::from_iter(numbers).into_iter().collect())
}

pub fn widths(spans: &[Span]) -> Result<Vec<usize>> {
    let widths = numbers(spans)?;
    ensure!(!widths.contains(&0), "a width must be at least 1");
    Ok(widths.into_iter().map(|width| width as usize).collect())
}
