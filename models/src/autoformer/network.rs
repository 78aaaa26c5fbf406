//! The network, written once for every backend.

use super::config::{Config, decoder_layer, encoder_layer};
use crate::ops::Ops;

pub struct Network<B: Ops> {
    config: Config,
    encoder_embedding: Embedding<B>,
    encoder: Vec<EncoderLayer<B>>,
    encoder_gain: B::Tensor,
    decoder_embedding: Embedding<B>,
    decoder: Vec<DecoderLayer<B>>,
    decoder_gain: B::Tensor,
    projection: Linear<B>,
}

/// The network's scaled input.
pub struct Window<T> {
    /// [input_size, 1]
    pub target: T,
    /// [overlap + h, 1], from [`decoder_start`]
    pub decoder_start: T,
    /// [input_size + h, columns]
    pub exogenous: Option<T>,
}

/// The seasonal part of the target's last rows, and then zeros for the horizon.
///
/// It sums differences from each row itself, so that it is exactly zero wherever the target is
/// flat. A thin series often has nothing else here, and rounding residue would choose the lags.
pub fn decoder_start(config: &Config, target: &[f32]) -> Vec<f32> {
    let (window, last) = (config.moving_average_window, target.len() - 1);
    let seasonal = (target.len() - config.overlap()..=last).map(|t| {
        let around = (t..t + window).map(|u| target[u.saturating_sub(window / 2).min(last)]);
        around.map(|value| target[t] - value).sum::<f32>() / window as f32
    });
    seasonal.chain(std::iter::repeat_n(0.0, config.h)).collect()
}

struct EncoderLayer<B: Ops> {
    attention: AutoCorrelation<B>,
    feed_forward: FeedForward<B>,
}

struct DecoderLayer<B: Ops> {
    self_attention: AutoCorrelation<B>,
    cross_attention: AutoCorrelation<B>,
    feed_forward: FeedForward<B>,
    trend_kernel: B::Tensor,
}

impl<B: Ops> Network<B> {
    /// `parameter` gives a stored tensor as a matrix of its first dimension by all the others;
    /// a vector is one row. The layer norms' biases are not read, because `norm` cancels them.
    pub fn new(ops: &B, config: &Config, parameter: impl Fn(&str) -> B::Tensor) -> Self {
        let embedding = |side: &str| Embedding {
            kernel: ops
                .ring_kernel(&parameter(&format!("{side}.value_embedding.tokenConv.weight"))),
            exogenous: (!config.exogenous().is_empty()).then(|| {
                ops.transpose(&parameter(&format!("{side}.temporal_embedding.embed.weight")))
            }),
        };
        let attention = |layer: &str, name: &str| {
            AutoCorrelation::fold(ops, |part| parameter(&format!("{layer}.{name}.{part}")))
        };
        let feed_forward = |layer: &str| FeedForward {
            inner: ops.transpose(&parameter(&format!("{layer}.conv1.weight"))),
            outer: ops.transpose(&parameter(&format!("{layer}.conv2.weight"))),
        };
        let encoder = (0..config.encoder_layers).map(encoder_layer).map(|layer| EncoderLayer {
            attention: attention(&layer, "attention"),
            feed_forward: feed_forward(&layer),
        });
        let decoder = (0..config.decoder_layers).map(decoder_layer).map(|layer| DecoderLayer {
            self_attention: attention(&layer, "self_attention"),
            cross_attention: attention(&layer, "cross_attention"),
            feed_forward: feed_forward(&layer),
            trend_kernel: ops.ring_kernel(&parameter(&format!("{layer}.projection.weight"))),
        });
        Self {
            config: config.clone(),
            encoder_embedding: embedding("enc_embedding"),
            encoder: encoder.collect(),
            encoder_gain: parameter("encoder.norm.layernorm.weight"),
            decoder_embedding: embedding("dec_embedding"),
            decoder: decoder.collect(),
            decoder_gain: parameter("decoder.norm.layernorm.weight"),
            projection: Linear {
                weight: ops.transpose(&parameter("decoder.projection.weight")),
                bias: parameter("decoder.projection.bias"),
            },
        }
    }

    /// Returns [h, outputs].
    pub fn forward(&self, ops: &B, window: &Window<B::Tensor>) -> B::Tensor {
        let (config, target, exogenous) = (&self.config, &window.target, window.exogenous.as_ref());
        let (history, overlap) = (config.input_size, config.overlap());
        let length = overlap + config.h;
        let split = |x: B::Tensor| ops.split(&x, config.moving_average_window);

        let known = exogenous.map(|columns| ops.rows(columns, 0..history));
        let mut encoded = self.encoder_embedding.forward(ops, target, known);
        for layer in &self.encoder {
            let attended = layer.attention.forward(ops, config, &encoded, &encoded, history);
            (encoded, _) = split(ops.add(attended, &encoded));
            (encoded, _) =
                split(ops.add(layer.feed_forward.forward(ops, config, &encoded), &encoded));
        }
        let encoded = ops.norm(encoded, &self.encoder_gain);

        let ahead =
            exogenous.map(|columns| ops.rows(columns, history - overlap..history + config.h));
        let mut x = self.decoder_embedding.forward(ops, &window.decoder_start, ahead);
        let mut trends = Vec::new();
        for layer in &self.decoder {
            let (first, second, third);
            (x, first) =
                split(ops.add(layer.self_attention.forward(ops, config, &x, &x, length), &x));
            let attended = layer.cross_attention.forward(ops, config, &x, &encoded, length);
            (x, second) = split(ops.add(attended, &x));
            (x, third) = split(ops.add(layer.feed_forward.forward(ops, config, &x), &x));
            trends.push(ops.ring(&ops.add(ops.add(first, &second), &third), &layer.trend_kernel));
        }
        let seasonal = self.projection.forward(ops, &ops.norm(x, &self.decoder_gain));
        let total = trends.iter().fold(seasonal, |sum, trend| ops.add(sum, trend));
        ops.add(ops.rows(&total, overlap..length), &ops.mean(target))
    }

    /// The matrices that hold nearly all of the network's memory.
    pub fn parameters(&self) -> impl Iterator<Item = &B::Tensor> {
        let attentions = (self.encoder.iter().map(|layer| &layer.attention))
            .chain(self.decoder.iter().flat_map(|l| [&l.self_attention, &l.cross_attention]));
        let feed_forwards = (self.encoder.iter().map(|layer| &layer.feed_forward))
            .chain(self.decoder.iter().map(|layer| &layer.feed_forward));
        let embeddings = [&self.encoder_embedding, &self.decoder_embedding];
        (attentions.flat_map(|a| [&a.key, &a.value]).chain([&self.projection]))
            .flat_map(|linear| [&linear.weight, &linear.bias])
            .chain(feed_forwards.flat_map(|f| [&f.inner, &f.outer]))
            .chain(embeddings.into_iter().flat_map(|e| e.exogenous.iter().chain([&e.kernel])))
            .chain(self.decoder.iter().map(|layer| &layer.trend_kernel))
    }
}

struct Linear<B: Ops> {
    /// [in, out]
    weight: B::Tensor,
    bias: B::Tensor,
}

impl<B: Ops> Linear<B> {
    fn forward(&self, ops: &B, x: &B::Tensor) -> B::Tensor {
        ops.add(ops.matmul(x, &self.weight), &self.bias)
    }
}

struct Embedding<B: Ops> {
    kernel: B::Tensor,
    exogenous: Option<B::Tensor>,
}

impl<B: Ops> Embedding<B> {
    fn forward(&self, ops: &B, target: &B::Tensor, exogenous: Option<B::Tensor>) -> B::Tensor {
        let embedded = ops.ring(target, &self.kernel);
        match exogenous.zip(self.exogenous.as_ref()) {
            Some((columns, weight)) => ops.add(embedded, &ops.matmul(&columns, weight)),
            None => embedded,
        }
    }
}

struct FeedForward<B: Ops> {
    inner: B::Tensor,
    outer: B::Tensor,
}

impl<B: Ops> FeedForward<B> {
    fn forward(&self, ops: &B, config: &Config, x: &B::Tensor) -> B::Tensor {
        ops.matmul(&ops.activate(ops.matmul(x, &self.inner), config.activation), &self.outer)
    }
}

/// Attention by lags, with its four projections folded into two.
struct AutoCorrelation<B: Ops> {
    key: Linear<B>,
    value: Linear<B>,
    output_bias: B::Tensor,
}

impl<B: Ops> AutoCorrelation<B> {
    /// Query folds into key, and output into value. The query's bias adds the same amount to
    /// every lag's score, so it drops out.
    fn fold(ops: &B, parameter: impl Fn(&str) -> B::Tensor) -> Self {
        let followed_by = |role: &str, next: B::Tensor| Linear {
            weight: ops.transposed_matmul(&parameter(&format!("{role}_projection.weight")), &next),
            bias: ops.matmul(&parameter(&format!("{role}_projection.bias")), &next),
        };
        Self {
            key: followed_by("key", parameter("query_projection.weight")),
            value: followed_by("value", ops.transpose(&parameter("out_projection.weight"))),
            output_bias: parameter("out_projection.bias"),
        }
    }

    /// Attends from `x`, which has `length` rows, to `memory`.
    fn forward(
        &self,
        ops: &B,
        config: &Config,
        x: &B::Tensor,
        memory: &B::Tensor,
        length: usize,
    ) -> B::Tensor {
        // Resized after the projections: appended rows carry no bias.
        let keys = ops.resize(self.key.forward(ops, memory), length);
        let scores = ops.lag_scores(x, &keys, 1.0 / config.attention_width() as f32);
        let values = ops.resize(self.value.forward(ops, memory), length);
        ops.add(ops.mix_lags(&values, &scores, config.lag_count(length)), &self.output_bias)
    }
}
