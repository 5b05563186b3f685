//! Translation: parallel text, its tokens, length-bucketed batches and their training loop.
//!
//! ```
//! use lip_models::Transformer;
//! use lip_training::text::{Corpus, TextSettings, TextTrainer, Vocabulary};
//!
//! let corpus = Corpus::toy(200, 20, /* noise */ 0.1)?;
//! let vocabulary = Vocabulary::learn(&corpus.train, /* merges */ 100)?;
//! let pairs = vocabulary.encode_pairs(&corpus.train)?;
//!
//! let network = Transformer { depth: 1, heads: 2, ..Transformer::new(16, vocabulary.size()) }.build(0)?;
//! let settings = TextSettings { rate: 5e-3, warmup_steps: 5, batch_tokens: 512, ..TextSettings::default() };
//! let mut trainer = TextTrainer::new(network, &pairs, settings)?;
//! let first = trainer.step()?;
//! let later = (0..30).try_fold(first, |_, _| trainer.step())?;
//! assert!(later.loss < first.loss);
//! println!("{}", vocabulary.translate(trainer.network(), &corpus.test[0][0])?);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod corpus;
mod files;
mod pairs;
mod toy;
mod trainer;
mod vocabulary;

pub use corpus::{Corpus, Pair};
pub use pairs::Pairs;
pub use trainer::{TextSettings, TextTrainer};
pub use vocabulary::Vocabulary;

/// The token that ends a sentence. The decoder also starts from it.
const END: u32 = 1;
