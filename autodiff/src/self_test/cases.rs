//! The networks of the self-test. A new kind of layer needs only an entry in [`ALL`].

use std::sync::Arc;

use rand::RngExt;

use crate::{Conv, Device, Examples, Graph, GraphBuilder, Mask, Node, Result, Shape, Tensor, Window, random};

/// Enough for two groups of different sizes.
pub(super) const SAMPLES: usize = 7;

pub(super) struct Case {
    pub name: &'static str,
    pub in_short_form: bool,
    input: Shape,
    /// Whether it has ReLUs or maxima, which rounding could switch. Its inputs and weights are then so coarse
    /// that the forward pass is exact in float32, with many true zeros and ties.
    has_kinks: bool,
    layers: fn(&mut GraphBuilder, Node) -> Result<Node>,
}

/// Each kernel without a kink, with sides and channels that fit no vector width.
pub(super) const SMOOTH: Case = Case {
    name: "smooth",
    in_short_form: true,
    input: Shape::new(3, 7, 6),
    has_kinks: false,
    layers: |builder, x| {
        let x = builder.conv("first", x, Conv::new(9, 3).padding(1))?;
        let x = builder.conv("second", x, Conv::new(16, 3).padding(1))?;
        let x = builder.average_pool(x, Window::tiling(2))?;
        builder.dense("head", x, 5)
    },
};

pub(super) const MIXED: Case = Case {
    name: "residual",
    in_short_form: true,
    input: Shape::new(3, 8, 7),
    has_kinks: true,
    layers: |builder, x| {
        let x = builder.conv("stem", x, Conv::new(5, 3).padding(1))?;
        let x = builder.relu(x)?;
        let branch = builder.conv("branch", x, Conv::new(5, 3).padding(1))?;
        let x = builder.add(x, branch)?;
        let x = builder.relu(x)?;
        let branch = builder.conv("strided", x, Conv::new(6, 3).padding(1).stride(2))?;
        let shortcut = builder.conv("shortcut", x, Conv::new(6, 1).stride(2).without_bias())?;
        let x = builder.add(shortcut, branch)?;
        let x = builder.relu(x)?;
        let x = builder.max_pool(x, Window::tiling(2))?;
        builder.dense("head", x, 3)
    },
};

pub(super) const ACTIVATIONS: Case = Case {
    name: "activations",
    in_short_form: true,
    input: Shape::new(2, 3, 2),
    has_kinks: false,
    layers: |builder, x| {
        let x = builder.conv("stem", x, Conv::new(5, 1))?;
        let mean = Tensor::from_iter(uniform("mean", 5), &Device::Cpu)?;
        let x = builder.batch_norm("norm", x, [&mean, &mean.sqr()?], 0.1)?;
        let (left, right) = (builder.tanh(x)?, builder.silu(x)?);
        let x = builder.add(left, right)?;
        let x = builder.gelu(x)?;
        builder.dense("head", x, 3)
    },
};

pub(super) const ATTENTION: Case = Case {
    name: "attention",
    in_short_form: true,
    input: Shape::new(3, 2, 3),
    has_kinks: false,
    layers: |builder, x| {
        let x = builder.linear("patches", x, 6)?;
        let x = builder.prepend_token("token", x)?;
        let x = builder.add_positions("positions", x)?;
        let keys = builder.layer_norm("norm", x, 1e-5)?;
        let mixed = builder.attention([x, keys, x], 2, Mask::default())?;
        let first = builder.first_token(mixed)?;
        let mixed = builder.attention([first, mixed, keys], 3, Mask::default())?;
        builder.dense("head", mixed, 3)
    },
};

const OVERLAPPING: Window = Window { height: 3, width: 3, stride: 2, padding: 1 };

pub(super) const ALL: &[Case] = &[
    SMOOTH,
    MIXED,
    ACTIVATIONS,
    ATTENTION,
    Case {
        name: "dense",
        in_short_form: false,
        input: Shape::new(13, 1, 1),
        has_kinks: true,
        layers: |builder, x| {
            let x = builder.dense("hidden", x, 70)?;
            let x = builder.relu(x)?;
            builder.dense("head", x, 10)
        },
    },
    // Wide enough for cuDNN to consider Winograd's method and the tensor cores.
    Case {
        name: "wide convolution",
        in_short_form: false,
        input: Shape::new(32, 8, 8),
        has_kinks: false,
        layers: |builder, x| {
            let x = builder.conv("wide", x, Conv::new(64, 3).padding(1))?;
            builder.global_average_pool(x)
        },
    },
    // The stride leaves pixels unread, and the output is an image.
    Case {
        name: "uneven window",
        in_short_form: false,
        input: Shape::new(2, 9, 12),
        has_kinks: false,
        layers: |builder, x| {
            let window = Window { height: 2, width: 5, stride: 3, padding: 1 };
            builder.conv("uneven", x, Conv { channels: 3, window, bias: true })
        },
    },
    Case {
        name: "average pooling",
        in_short_form: false,
        input: Shape::new(1, 9, 6),
        has_kinks: false,
        layers: |builder, x| {
            let x = builder.conv("stem", x, Conv::new(6, 1))?;
            let x = builder.average_pool(x, OVERLAPPING)?;
            builder.dense("head", x, 4)
        },
    },
    Case {
        name: "max pooling",
        in_short_form: false,
        input: Shape::new(2, 9, 6),
        has_kinks: true,
        layers: |builder, x| {
            let x = builder.conv("stem", x, Conv::new(6, 3).padding(1))?;
            let x = builder.max_pool(x, OVERLAPPING)?;
            let x = builder.conv("top", x, Conv::new(5, 1))?;
            let x = builder.relu(x)?;
            builder.global_max_pool(x)
        },
    },
];

/// A case's numbers: float32, on the CPU.
pub(super) struct Draw {
    pub graph: Arc<Graph>,
    pub parameters: Tensor,
    pub examples: Examples,
}

impl Case {
    pub fn draw(&self) -> Result<Draw> {
        let (mut builder, x) = GraphBuilder::new(self.input)?;
        let output = (self.layers)(&mut builder, x)?;
        let graph = Arc::new(builder.finish(output)?);
        let coarse = |value: f32| if self.has_kinks { (2.0 * value).round() / 2.0 } else { value };
        let mut parameters: Vec<f32> = uniform("parameters", graph.parameter_count()).map(coarse).collect();
        for layer in graph.layers() {
            // A power of two near √fan_in, which keeps the activations near unit size and exact.
            let divisor = (1 << (layer.fan_in().ilog2() / 2)) as f32;
            parameters[layer.range()].iter_mut().for_each(|value| *value /= divisor);
        }
        let Shape { channels, height, width } = self.input;
        let inputs =
            Tensor::from_iter(uniform("inputs", SAMPLES * self.input.size()).map(coarse), &Device::Cpu)?;
        let labels = (0..SAMPLES).map(|sample| (sample % graph.output_count()) as u32).collect();
        let examples = Examples::new(&inputs.reshape((SAMPLES, channels, height, width))?, labels)?;
        Ok(Draw { graph, parameters: Tensor::new(parameters, &Device::Cpu)?, examples })
    }
}

/// Fixed values between −1 and 1.
pub(super) fn uniform(purpose: &str, count: usize) -> impl Iterator<Item = f32> + use<> {
    let mut stream = random::stream(0, purpose, 0);
    (0..count).map(move |_| stream.random_range(-1.0..1.0))
}
