//! Seeded random streams. candle's CPU generator cannot be seeded, so every draw is made on the host.

pub use rand_chacha::ChaCha8Rng as Stream;

use rand::SeedableRng;

/// The stream for one `purpose` (its first 16 bytes count) and one `index`, such as an epoch or a sample.
///
/// Streams that differ in any of the three are independent, so one use never shifts another's draws.
pub fn stream(seed: u64, purpose: &str, index: u64) -> Stream {
    let mut key = [0; 32];
    let bytes = seed.to_le_bytes().into_iter().chain(index.to_le_bytes()).chain(purpose.bytes());
    key.iter_mut().zip(bytes).for_each(|(slot, byte)| *slot = byte);
    Stream::from_seed(key)
}
