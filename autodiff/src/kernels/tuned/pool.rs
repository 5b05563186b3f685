//! Pooling and its adjoint. Both gather, so that each result is written once, whatever the overlap.

#![allow(unsafe_code, reason = "averages index without bounds checks, after one check per pixel")]

use super::buffer::{Image, Vectors};
use super::sheets::BySheet;
use super::simd::{Isa, Lanes, Vector, vectorised};
use super::writer::Writer;
use crate::kernels::{Flow, Gate, Sink};
use crate::{Geometry, Link, Shape, Window};

pub(super) struct PoolPlan {
    geometry: Geometry,
    forward: Gather,
    back: Gather,
}

/// What each written pixel of a sheet comes from.
struct Gather {
    links: Vec<Vec<Link>>,
    /// If all have equally many links: where their other ends start.
    sources: Option<BySheet<usize>>,
}

impl PoolPlan {
    pub fn new(mut geometry: Geometry, sheets: usize) -> Self {
        if geometry.window == Window::tiling(1) {
            // A copy is as well one pixel with many channels.
            geometry.input = Shape::new(geometry.input.size(), 1, 1);
            geometry.output = geometry.input;
        }
        let gather = |read: Shape, written: Shape, ends: fn(&Link) -> (usize, usize)| {
            let mut links = vec![Vec::new(); written.pixels()];
            geometry.links().for_each(|link| links[ends(&link).1].push(link));
            let starts: Vec<_> = links.iter().flatten().map(|link| ends(link).0 * read.channels).collect();
            let is_even = links.iter().all(|own| own.len() == links[0].len());
            let sources =
                is_even.then(|| BySheet::new(&starts, sheets, |start, sheet| start + sheet * read.size()));
            Gather { links, sources }
        };
        let Geometry { input, output, .. } = geometry;
        Self {
            geometry,
            forward: gather(input, output, |link| (link.input, link.output)),
            back: gather(output, input, |link| (link.output, link.input)),
        }
    }

    /// For each output, the tap of its first maximum, or of a NaN. The lanes hold integers.
    fn winners<'a, S: Isa>(&self, simd: S, activation: &Image<S>, to: &'a mut Vectors<S>) -> &'a [Vector<S>] {
        let Geometry { input, output, .. } = self.geometry;
        let (channels, winners) = (input.channels, to.sized(activation.sheets * output.size()));
        vectorised!(simd, {
            for (activation, winners) in
                activation.values.chunks(input.size()).zip(winners.chunks_mut(output.size()))
            {
                for (links, winners) in self.forward.links.iter().zip(winners.chunks_mut(channels)) {
                    for (channel, winner) in winners.iter_mut().enumerate() {
                        let mut best = simd.splat_f32s(f32::NEG_INFINITY);
                        let mut tap = simd.splat_u32s(links[0].tap as u32);
                        for link in links {
                            let value = activation[link.input * channels + channel];
                            let is_nan = simd.not_m32s(simd.equal_f32s(value, value));
                            let wins = simd.or_m32s(simd.greater_than_f32s(value, best), is_nan);
                            best = simd.select_f32s(wins, value, best);
                            tap = simd.select_u32s(wins, simd.splat_u32s(link.tap as u32), tap);
                        }
                        *winner = simd.transmute_f32s_u32s(tap);
                    }
                }
            }
        });
        winners
    }

    pub fn apply<S: Isa>(
        &self,
        simd: S,
        maxima_of: Option<&Image<S>>,
        flow: Flow,
        from: &Image<S>,
        sink: Sink<'_, Image<S>>,
        spare: &mut Vectors<S>,
    ) {
        let winners = maxima_of.map(|activation| self.winners(simd, activation, spare));
        let Geometry { input, output, window } = self.geometry;
        let (Gather { links, sources }, read, written) =
            if flow == Flow::Forward { (&self.forward, input, output) } else { (&self.back, output, input) };
        let (channels, share, sheets) = (input.channels, 1.0 / window.taps() as f32, from.sheets);
        // The convolution before a halved image does the averaging, and its readers apply the mask.
        if from.is_halved {
            let writer = Writer::stacked(simd, sink, output.size(), sheets);
            return average::<S, 1>(&[0], 1, writer.room(), 1.0, &from.values, writer);
        }
        if let (Gate::Where(activation @ Image { is_halved: true, .. }), Flow::Back) = (sink.gate, flow) {
            sink.to.off.clone_from(&activation.off);
            let writer = Writer::halving(simd, Sink { gate: Gate::Open, ..sink }, input.size(), sheets, true);
            return average::<S, 1>(&[0], 1, writer.room(), share, &from.values, writer);
        }
        let writer = Writer::stacked(simd, sink, written.size(), sheets);
        match (winners, sources.as_ref().map(|sources| sources.of(sheets)), links[0].len()) {
            (None, Some(sources), 1) => average::<S, 1>(sources, 1, channels, share, &from.values, writer),
            (None, Some(sources), 4) => average::<S, 4>(sources, 4, channels, share, &from.values, writer),
            (None, Some(sources), count @ 1..) => {
                average::<S, 0>(sources, count, channels, share, &from.values, writer)
            }
            _ => vectorised!(simd, {
                let (writer, zero, mut at) = (writer, Lanes::zero(simd), 0);
                for (sheet, from) in from.values.chunks(read.size()).take(sheets).enumerate() {
                    let winners = winners.map(|winners| &winners[sheet * output.size()..]);
                    for links in links {
                        for channel in 0..channels {
                            let mut sum = zero;
                            for link in links {
                                let source = if flow == Flow::Forward { link.input } else { link.output };
                                let mut value = from[source * channels + channel];
                                if let Some(winners) = winners {
                                    let winner =
                                        simd.transmute_u32s_f32s(winners[link.output * channels + channel]);
                                    let won = simd.equal_u32s(winner, simd.splat_u32s(link.tap as u32));
                                    value = simd.select_f32s(won, value, zero.1);
                                }
                                sum = sum + Lanes(simd, value);
                            }
                            writer.put(at, [if winners.is_some() { sum } else { sum * share }]);
                            at += 1;
                        }
                    }
                }
            }),
        }
    }
}

/// `share` times the sum of each pixel's `count` sources. Unless N is zero, it is that count as a constant.
fn average<S: Isa, const N: usize>(
    sources: &[usize],
    count: usize,
    channels: usize,
    share: f32,
    from: &[Vector<S>],
    writer: Writer<'_, S>,
) {
    let simd = writer.simd;
    assert!(sources.len() / count * channels <= writer.room() && channels <= from.len());
    vectorised!(simd, {
        let (count, channels, share, from) = (if N == 0 { count } else { N }, channels, share, from);
        writer.specialised(
            #[inline(always)]
            |writer| {
                let mut at = 0;
                for sources in sources.chunks_exact(count) {
                    for &source in sources {
                        assert!(source <= from.len() - channels);
                    }
                    for channel in 0..channels {
                        // SAFETY: each source has its channels, and the writer has room, as asserted.
                        unsafe {
                            let mut sum = Lanes(simd, *from.get_unchecked(sources[0] + channel));
                            for source in &sources[1..] {
                                sum = sum + Lanes(simd, *from.get_unchecked(source + channel));
                            }
                            writer.put_tile([at], [[sum * share]]);
                        }
                        at += 1;
                    }
                }
            },
        );
    });
}
