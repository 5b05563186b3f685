//! A generated pair of languages, for experiments that need no download.

use std::collections::HashSet;

use lip_autodiff::random;
use rand::RngExt;

use super::{Corpus, Pair};
use crate::{Error, Result};

/// Words of each kind: nouns, adjectives and verbs.
const WORDS_OF_A_KIND: usize = 8;
/// Well below the 41,472 sentences of the grammar, so that drawing new ones stays quick.
const MOST_SENTENCES: usize = 20_000;

impl Corpus {
    /// Distinct sentences "subject verb object" whose nouns may have an adjective before them. The translation has
    /// its own words, puts adjectives after their nouns, and puts the verb last.
    ///
    /// In the training split, each translated word is replaced by another with probability `noise`.
    pub fn toy(train: usize, test: usize, noise: f64) -> Result<Self> {
        Error::require((0.0..=1.0).contains(&noise), "the noise", noise, "a share from 0 to 1, such as 0.2")?;
        let count = train.saturating_add(test);
        let fits = train > 0 && test > 0 && count <= MOST_SENTENCES;
        Error::require(
            fits,
            "the number of toy sentences",
            count as f64,
            &format!("at most {MOST_SENTENCES}, with some in each split"),
        )?;
        let [mut grammar, mut errors] =
            ["toy sentences", "toy noise"].map(|purpose| random::stream(0, purpose, 0));
        let (mut seen, mut pairs) = (HashSet::new(), Vec::<Pair>::new());
        while pairs.len() < count {
            let mut draw = |kind: usize, share: f64| {
                let word = kind * WORDS_OF_A_KIND + grammar.random_range(0..WORDS_OF_A_KIND);
                grammar.random_bool(share).then_some(word)
            };
            let ([subject, object], [first, second], verb) =
                ([draw(0, 1.0), draw(0, 1.0)], [draw(1, 0.7), draw(1, 0.7)], draw(2, 1.0));
            let source = [first, subject, verb, second, object];
            if !seen.insert(source) {
                continue;
            }
            let (words, is_noisy) = (3 * WORDS_OF_A_KIND, pairs.len() >= test);
            let target = [subject, first, object, second, verb].map(|word| {
                let (is_wrong, step) = (errors.random::<f64>() < noise, errors.random_range(1..words));
                word.map(|word| if is_noisy && is_wrong { (word + step) % words } else { word })
            });
            pairs.push([spell(source, "ptkmns", "aeio"), spell(target, "bdglrv", "uyäö")]);
        }
        Ok(Self { train: pairs.split_off(test), test: pairs })
    }
}

/// Each word is a consonant and a vowel.
fn spell(words: [Option<usize>; 5], consonants: &str, vowels: &str) -> String {
    let syllables: Vec<String> =
        consonants.chars().flat_map(|c| vowels.chars().map(move |v| format!("{c}{v}"))).collect();
    words.into_iter().flatten().map(|word| syllables[word].as_str()).collect::<Vec<_>>().join(" ")
}
