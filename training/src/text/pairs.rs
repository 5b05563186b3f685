//! Sentence pairs as tokens, and their batches.

use lip_autodiff::Device;
use lip_autodiff::tokens::{LABELS, LONGEST, PADDING, PREVIOUS, SOURCE, TokenLoss};
use sha2::{Digest, Sha256};

use super::END;
use crate::order::shuffled;
use crate::{Error, Network, Result, Tensor};

/// The tokens that are measured together. It only bounds the memory.
const MEASURED_TOKENS: usize = 1 << 14;

/// At least one pair of a source's and a target's tokens.
#[derive(Clone, Debug, PartialEq)]
pub struct Pairs(Vec<[Vec<u32>; 2]>);

impl Pairs {
    /// Each sentence has from 1 to [`LONGEST`] tokens, without padding.
    pub fn new(pairs: Vec<[Vec<u32>; 2]>) -> Result<Self> {
        Error::require(!pairs.is_empty(), "the number of sentence pairs", 0.0, "at least 1")?;
        let range = format!("from 1 to {LONGEST} tokens");
        for length in pairs.iter().flatten().map(Vec::len) {
            Error::require((1..=LONGEST).contains(&length), "a sentence's length", length as f64, &range)?;
        }
        Ok(Self(pairs))
    }

    /// The number of pairs.
    pub fn count(&self) -> usize {
        self.0.len()
    }

    /// A copy of the pairs at these indices.
    pub fn select(&self, pairs: &[usize]) -> Result<Self> {
        let missing = |&sample| lip_autodiff::Error::SampleRange { sample, count: self.count() };
        Self::new(
            pairs
                .iter()
                .map(|pair| self.0.get(*pair).cloned().ok_or_else(|| missing(pair)))
                .collect::<Result<_, _>>()?,
        )
    }

    /// The SHA-256 of the tokens, in hexadecimal.
    pub fn fingerprint(&self) -> String {
        let mut hash = Sha256::new();
        for tokens in self.0.iter().flatten() {
            hash.update((tokens.len() as u32).to_le_bytes());
            hash.update(bytemuck::cast_slice(tokens));
        }
        hex::encode(hash.finalize())
    }

    /// All pairs in batches of about one length, each with at most `tokens` positions or else a single pair.
    /// A batch has its pairs' indices and the tensor that [`TokenLoss`] takes.
    pub fn batches(&self, tokens: usize) -> Result<Vec<(Vec<usize>, Tensor)>> {
        let length = |pair: usize| self.0[pair][0].len().max(self.0[pair][1].len());
        // Shuffled first, so that the order of a file decides nothing.
        let mut order = shuffled(self.count(), 0, "pairs of one length");
        order.sort_by_key(|&pair| length(pair));
        let mut batches: Vec<Vec<usize>> = Vec::new();
        for pair in order {
            match batches.last_mut() {
                Some(batch) if (batch.len() + 1) * length(pair) <= tokens => batch.push(pair),
                _ => batches.push(vec![pair]),
            }
        }
        let tensor =
            |pairs: &[usize]| batch(pairs.iter().map(|&pair| self.0[pair].each_ref().map(Vec::as_slice)));
        batches.into_iter().map(|pairs| tensor(&pairs).map(|tensor| (pairs, tensor))).collect()
    }

    /// What `measure` finds for each pair of a batch, over all pairs and in their order.
    ///
    /// For example, `pairs.measure(&network, 0.1, |loss| loss.totals())` scores every sentence.
    pub fn measure<T>(
        &self,
        network: &Network,
        smoothing: f64,
        measure: impl Fn(&TokenLoss) -> lip_autodiff::Result<Vec<T>>,
    ) -> Result<Vec<T>> {
        let mut found = Vec::new();
        for (pairs, batch) in self.batches(MEASURED_TOKENS)? {
            found.extend(pairs.into_iter().zip(measure(&TokenLoss::new(network, &batch, smoothing)?)?));
        }
        found.sort_by_key(|&(pair, _)| pair);
        Ok(found.into_iter().map(|(_, value)| value).collect())
    }
}

pub(super) fn batch<'a>(pairs: impl IntoIterator<Item = [&'a [u32]; 2], IntoIter: Clone>) -> Result<Tensor> {
    let pairs = pairs.into_iter();
    let (count, length) =
        (pairs.clone().count(), pairs.clone().flatten().map(<[u32]>::len).max().unwrap_or(1));
    let mut tokens = vec![PADDING; count * 3 * length];
    for (rows, [source, target]) in tokens.chunks_mut(3 * length).zip(pairs) {
        let previous = [&[END], &target[..target.len() - 1]].concat();
        for (sequence, tokens) in [(SOURCE, source), (PREVIOUS, &previous), (LABELS, target)] {
            rows[sequence * length..][..tokens.len()].copy_from_slice(tokens);
        }
    }
    Ok(Tensor::from_vec(tokens, (count, 3, 1, length), &Device::Cpu)?)
}
