//! A BERT or RoBERTa model's configuration and tensors, as the hub stores them.

use std::collections::BTreeMap;
use std::path::Path;

use ndarray::{Array1, Array2};
use safetensors::{Dtype, SafeTensors};
use serde::Deserialize;

use crate::Failure;

#[derive(Clone, Deserialize)]
pub(crate) struct Config {
    pub model_type: String,
    pub hidden_size: usize,
    pub num_attention_heads: usize,
    pub num_hidden_layers: usize,
    pub layer_norm_eps: f32,
    #[serde(default)]
    pub id2label: BTreeMap<usize, String>,
}

pub(crate) struct Weights {
    pub config: Config,
    file: Vec<u8>,
}

impl Weights {
    pub fn read(folder: &Path) -> Result<Self, Failure> {
        let config = serde_json::from_slice(&std::fs::read(folder.join("config.json"))?)?;
        Ok(Self { config, file: std::fs::read(folder.join("model.safetensors"))? })
    }

    pub fn vector(&self, name: &str) -> Result<Array1<f32>, Failure> {
        Ok(self.tensor(name)?.1.into())
    }

    pub fn matrix(&self, name: &str) -> Result<Array2<f32>, Failure> {
        let (shape, values) = self.tensor(name)?;
        let [rows, columns] = shape[..] else { return Err(format!("{name} is not a matrix").into()) };
        Ok(Array2::from_shape_vec((rows, columns), values)?)
    }

    /// A tensor by its name, with or without the model's own prefix.
    fn tensor(&self, name: &str) -> Result<(Vec<usize>, Vec<f32>), Failure> {
        let tensors = SafeTensors::deserialize(&self.file)?;
        let tensor = tensors
            .tensor(&format!("{}.{name}", self.config.model_type))
            .or_else(|_| tensors.tensor(name))?;
        if tensor.dtype() != Dtype::F32 {
            return Err(format!("{name} is not in 32-bit floats").into());
        }
        Ok((
            tensor.shape().to_vec(),
            tensor.data().as_chunks().0.iter().copied().map(f32::from_le_bytes).collect(),
        ))
    }
}
