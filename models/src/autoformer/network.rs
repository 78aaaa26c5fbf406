//! The network, written once for every backend.

use super::config::{Config, decoder_layer, encoder_layer};
use crate::ops::{Linear, Ops};
use crate::weights::Shapes;
use crate::{Blueprint, Result};

pub struct Network<B: Ops> {
    /// [3 + exogenous columns, hidden_size]
    encoder_embedding: B::Tensor,
    encoder: Vec<EncoderLayer<B>>,
    encoder_gain: B::Tensor,
    decoder_embedding: B::Tensor,
    decoder: Vec<DecoderLayer<B>>,
    decoder_gain: B::Tensor,
    projection: Linear<B>,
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

impl Blueprint for Config {
    type On<B: Ops> = Network<B>;

    fn shapes(&self) -> Result<Shapes> {
        self.tensor_shapes()
    }

    /// The layer norms' biases are not read, because `norm` cancels them.
    fn build<B: Ops>(&self, ops: &B, parameter: impl Fn(&str) -> B::Tensor) -> Network<B> {
        let config = self;
        let embedding = |side: &str| {
            let taps =
                ops.ring_kernel(&parameter(&format!("{side}.value_embedding.tokenConv.weight")));
            let exogenous =
                || ops.transpose(&parameter(&format!("{side}.temporal_embedding.embed.weight")));
            if config.exogenous().is_empty() { taps } else { ops.stack(&taps, &exogenous()) }
        };
        let (encoder_embedding, decoder_embedding) =
            (embedding("enc_embedding"), embedding("dec_embedding"));
        let attention = |layer: &str, name: &str, embedding: Option<&B::Tensor>| {
            AutoCorrelation::fold(ops, embedding, |part| {
                parameter(&format!("{layer}.{name}.{part}"))
            })
        };
        let feed_forward = |layer: &str| FeedForward {
            inner: ops.transpose(&parameter(&format!("{layer}.conv1.weight"))),
            outer: ops.transpose(&parameter(&format!("{layer}.conv2.weight"))),
        };
        let encoder =
            (0..config.encoder_layers).map(encoder_layer).enumerate().map(|(index, layer)| {
                EncoderLayer {
                    attention: attention(
                        &layer,
                        "attention",
                        (index == 0).then_some(&encoder_embedding),
                    ),
                    feed_forward: feed_forward(&layer),
                }
            });
        let decoder =
            (0..config.decoder_layers).map(decoder_layer).enumerate().map(|(index, layer)| {
                DecoderLayer {
                    self_attention: attention(
                        &layer,
                        "self_attention",
                        (index == 0).then_some(&decoder_embedding),
                    ),
                    cross_attention: attention(&layer, "cross_attention", None),
                    feed_forward: feed_forward(&layer),
                    trend_kernel: ops
                        .ring_kernel(&parameter(&format!("{layer}.projection.weight"))),
                }
            });
        Network {
            encoder: encoder.collect(),
            encoder_gain: parameter("encoder.norm.layernorm.weight"),
            decoder: decoder.collect(),
            decoder_gain: parameter("decoder.norm.layernorm.weight"),
            projection: Linear::named(ops, "decoder.projection", &parameter),
            encoder_embedding,
            decoder_embedding,
        }
    }

    /// The inputs of a [`super::Window`] -> [h, outputs]
    fn forward<B: Ops>(&self, ops: &B, network: &Network<B>, inputs: &[B::Tensor]) -> B::Tensor {
        let (past, ahead, level) = (&inputs[0], &inputs[1], &inputs[2]);
        let (history, overlap, window) =
            (self.input_size, self.overlap(), self.moving_average_window);
        let length = overlap + self.h;

        let mut x = ops.dropout(ops.matmul(past, &network.encoder_embedding));
        for (index, layer) in network.encoder.iter().enumerate() {
            let source = if index == 0 { past } else { &x };
            x = ops.seasonal(
                &ops.add(layer.attention.forward(ops, self, source, source, history), &x),
                window,
            );
            x = ops.seasonal(&ops.add(layer.feed_forward.forward(ops, self, &x), &x), window);
        }
        let encoded = ops.norm(x, &network.encoder_gain);

        let mut x = ops.dropout(ops.matmul(ahead, &network.decoder_embedding));
        let mut trends = Vec::new();
        for (index, layer) in network.decoder.iter().enumerate() {
            let (source, first, second, third);
            source = if index == 0 { ahead } else { &x };
            (x, first) = ops.split(
                &ops.add(layer.self_attention.forward(ops, self, source, source, length), &x),
                window,
            );
            (x, second) = ops.split(
                &ops.add(layer.cross_attention.forward(ops, self, &x, &encoded, length), &x),
                window,
            );
            (x, third) = ops.split(&ops.add(layer.feed_forward.forward(ops, self, &x), &x), window);
            trends.push(ops.ring(&ops.add(ops.add(first, &second), &third), &layer.trend_kernel));
        }
        let seasonal = network.projection.forward(ops, &ops.norm(x, &network.decoder_gain));
        let total = trends.iter().fold(seasonal, |sum, trend| ops.add(sum, trend));
        ops.add(ops.rows(&total, overlap..length), level)
    }
}

struct FeedForward<B: Ops> {
    inner: B::Tensor,
    outer: B::Tensor,
}

impl<B: Ops> FeedForward<B> {
    fn forward(&self, ops: &B, config: &Config, x: &B::Tensor) -> B::Tensor {
        let hidden = ops.dropout(ops.activate(ops.matmul(x, &self.inner), config.activation));
        ops.dropout(ops.matmul(&hidden, &self.outer))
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
    ///
    /// A first layer's input is an `embedding` of only a few columns. With that folded in too, it
    /// attends among those columns, at a fraction of the cost.
    fn fold(ops: &B, embedding: Option<&B::Tensor>, parameter: impl Fn(&str) -> B::Tensor) -> Self {
        let embedding = embedding.map(|embedding| ops.transpose(embedding));
        let weight = |role: &str| {
            let weight = parameter(&format!("{role}_projection.weight"));
            embedding.as_ref().map(|embedding| ops.matmul(&weight, embedding)).unwrap_or(weight)
        };
        let followed_by = |role: &str, next: B::Tensor| Linear {
            weight: ops.transposed_matmul(&weight(role), &next),
            bias: ops.matmul(&parameter(&format!("{role}_projection.bias")), &next),
        };
        Self {
            key: followed_by("key", weight("query")),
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
        let values = ops.resize(self.value.forward(ops, memory), length);
        let scale = 1.0 / config.attention_width() as f32;
        ops.dropout(ops.add(
            ops.correlate([x, &keys, &values], scale, config.lag_count(length)),
            &self.output_bias,
        ))
    }
}
