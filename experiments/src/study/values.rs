//! The values of a study file's keys.

use std::fmt::Display;
use std::str::FromStr;

use lip_training::Optimiser;
use serde::de::Error;
use serde::{Deserialize, Deserializer};
use toml::Value;

const LONGEST_LIST: usize = 10_000;

/// One value or a list of them, each read as on the command line. Repeats are dropped.
#[derive(Clone, Debug)]
pub struct Many<T>(pub Vec<T>);

impl<'de, T: FromStr<Err: Display> + PartialEq> Deserialize<'de> for Many<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let items = match Value::deserialize(deserializer)? {
            Value::Array(items) => items,
            single => vec![single],
        };
        if !(1..=LONGEST_LIST).contains(&items.len()) {
            return Err(D::Error::custom(format!("a list must have from 1 to {LONGEST_LIST} values")));
        }
        let mut values = Vec::new();
        for item in items {
            let text = match &item {
                Value::String(text) => text.trim().into(),
                // This writes 1e3 as a whole number.
                Value::Float(number) => number.to_string(),
                Value::Integer(_) | Value::Boolean(_) => item.to_string(),
                _ => return Err(D::Error::custom(format!("{item} is not a single value"))),
            };
            let value =
                text.parse().map_err(|error| D::Error::custom(format!("cannot use {item}: {error}")))?;
            if !values.contains(&value) {
                values.push(value);
            }
        }
        Ok(Self(values))
    }
}

/// An optimiser by its name.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Rule(pub Optimiser);

impl FromStr for Rule {
    type Err = &'static str;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        let rules = [Self(Optimiser::Sgd), Self(Optimiser::ADAM)];
        rules.into_iter().find(|rule| rule.name().eq_ignore_ascii_case(name)).ok_or("write sgd or adam")
    }
}

impl Rule {
    pub fn name(self) -> &'static str {
        if self.0 == Optimiser::Sgd { "sgd" } else { "adam" }
    }
}
