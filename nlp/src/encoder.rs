//! From token ids to the last layer's states, and the default engine for that.

use ndarray::{Array1, Array2, Axis, s};
use rten_tensor::prelude::*;
use rten_tensor::{NdTensor, NdTensorView};

use crate::weights::Weights;
use crate::{Failure, graph};

pub(crate) trait Encoder: Send + Sync {
    /// A row for each token; an encoder that was built for it may give only the first.
    fn encode(&self, ids: &[u32]) -> Result<Array2<f32>, Failure>;
}

pub(crate) struct Rten {
    words: Array2<f32>,
    positions: Array2<f32>,
    layers: rten::Model,
}

impl Rten {
    pub fn new(weights: &Weights, first_only: bool) -> Result<Self, Failure> {
        let table = |name| weights.matrix(&format!("embeddings.{name}_embeddings.weight"));
        // RoBERTa counts positions from 2.
        let first_position = if weights.config.model_type == "roberta" { 2 } else { 0 };
        // Every token is of the first type, so its row is added once, here.
        let first_type: Array1<f32> = table("token_type")?.row(0).to_owned();
        let positions = &table("position")?.slice(s![first_position.., ..]) + first_type;
        let layers = rten::ModelOptions::with_all_ops()
            .prepack_weights(true)
            .load(graph::build(weights, first_only)?)?;
        Ok(Self { words: table("word")?, positions, layers })
    }
}

impl Encoder for Rten {
    fn encode(&self, ids: &[u32]) -> Result<Array2<f32>, Failure> {
        let ids: Vec<_> = ids.iter().map(|&id| id as usize).collect();
        if ids.len() > self.positions.nrows() || ids.iter().any(|&id| id >= self.words.nrows()) {
            return Err("the tokenizer does not belong to these weights".into());
        }
        let input = self.words.select(Axis(0), &ids) + self.positions.slice(s![..ids.len(), ..]);
        let input = input.as_standard_layout();
        let input = NdTensorView::from_data(
            [input.nrows(), input.ncols()],
            input.as_slice().ok_or("not contiguous")?,
        );
        let states: NdTensor<f32, 2> = self.layers.run_one(input.into(), None)?.try_into()?;
        Ok(Array2::from_shape_vec(states.shape(), states.into_data())?)
    }
}
