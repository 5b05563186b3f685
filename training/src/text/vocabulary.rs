//! Between text and tokens: a byte-pair encoding that both languages share.

use std::collections::HashSet;

use lip_autodiff::tokens::{LONGEST, PADDING, TokenLoss};
use tokenizers::models::bpe::{BPE, BpeTrainer};
use tokenizers::{AddedToken, Model, Trainer};

use super::{END, Pair, Pairs};
use crate::{Error, Network, Result};

/// Padding, the end of a sentence, and an unknown character. No word can spell them, as words split at `<`.
const SPECIAL: [&str; 3] = ["<pad>", "<end>", "<?>"];
/// Stands for the space before a word.
const SPACE: char = '▁';
const MOST_MERGES: usize = 1 << 20;

/// A byte-pair encoding.
#[derive(Clone, Debug)]
pub struct Vocabulary(BPE);

impl Vocabulary {
    /// Learns up to this many merges from both sides of the pairs. The same text gives the same tokens.
    pub fn learn(pairs: &[Pair], merges: usize) -> Result<Self> {
        Error::require(
            merges <= MOST_MERGES,
            "the number of merges",
            merges as f64,
            &format!("at most {MOST_MERGES}"),
        )?;
        let sentences = pairs.iter().flatten();
        let alphabet: HashSet<char> = sentences
            .clone()
            .flat_map(|text| text.chars())
            .filter(|c| !c.is_whitespace())
            .chain([SPACE])
            .collect();
        let mut trainer = BpeTrainer::builder()
            .show_progress(false)
            .vocab_size(SPECIAL.len() + alphabet.len() + merges)
            .special_tokens(SPECIAL.map(|token| AddedToken::from(token, true)).into())
            .build();
        let mut model = BPE::builder().unk_token(SPECIAL[2].into()).build().map_err(Error::Tokeniser)?;
        trainer.feed(sentences, |sentence| Ok(words(sentence))).map_err(Error::Tokeniser)?;
        trainer.train(&mut model).map_err(Error::Tokeniser)?;
        Ok(Self(model))
    }

    /// The number of tokens.
    pub fn size(&self) -> usize {
        self.0.get_vocab_size()
    }

    /// A sentence's tokens, with the one that ends it.
    pub fn encode(&self, sentence: &str) -> Result<Vec<u32>> {
        let mut tokens = Vec::new();
        for word in words(sentence) {
            tokens
                .extend(self.0.tokenize(&word).map_err(Error::Tokeniser)?.into_iter().map(|token| token.id));
        }
        Ok(tokens.into_iter().chain([END]).collect())
    }

    /// The text of the tokens before the first that ends a sentence.
    pub fn decode(&self, tokens: &[u32]) -> String {
        let pieces =
            tokens.iter().take_while(|&&token| token != END).filter_map(|&token| self.0.id_to_token(token));
        pieces.collect::<String>().replace(SPACE, " ").trim_start().into()
    }

    /// The tokens of the pairs, without those in which a sentence has over [`LONGEST`] tokens.
    pub fn encode_pairs(&self, pairs: &[Pair]) -> Result<Pairs> {
        let encoded = pairs.iter().map(|[source, target]| Ok([self.encode(source)?, self.encode(target)?]));
        let mut encoded = encoded.collect::<Result<Vec<_>>>()?;
        encoded.retain(|pair| pair.iter().all(|tokens| tokens.len() <= LONGEST));
        Pairs::new(encoded)
    }

    /// The greedy translation: the likeliest token each time, until the sentence ends or is twice the source's length.
    pub fn translate(&self, network: &Network, sentence: &str) -> Result<String> {
        let source = self.encode(sentence)?;
        let mut target = Vec::new();
        while target.last() != Some(&END) && target.len() < LONGEST.min(2 * source.len() + 8) {
            let batch = super::pairs::batch([[&source[..], &[&target[..], &[PADDING]].concat()]])?;
            target.push(TokenLoss::new(network, &batch, 0.0)?.predictions()?[0][target.len()]);
        }
        Ok(self.decode(&target))
    }
}

/// The pieces within which tokens may merge: runs of letters and digits, and other characters one by one.
fn words(sentence: &str) -> Vec<String> {
    let mut words = Vec::new();
    for word in sentence.split_whitespace() {
        let characters: Vec<char> = word.chars().collect();
        for (index, run) in characters.chunk_by(|a, b| a.is_alphanumeric() && b.is_alphanumeric()).enumerate()
        {
            words.push((index == 0).then_some(&SPACE).into_iter().chain(run).collect());
        }
    }
    words
}
