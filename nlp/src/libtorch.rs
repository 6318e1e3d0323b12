//! The second engine: `rust-bert`'s own layers, in 32-bit floats on libtorch.

use std::path::Path;
use std::sync::{Mutex, PoisonError};

use ndarray::Array2;
use rust_bert::bert::{BertConfig, BertEmbedding, BertEmbeddings, BertModel};
use rust_bert::roberta::RobertaEmbeddings;
use tch::nn::VarStore;
use tch::{Device, Tensor};

use crate::Failure;
use crate::encoder::Encoder;
use crate::weights::Weights;

/// Tensors may be sent between threads, but not shared.
struct Torch<E: BertEmbedding>(Mutex<BertModel<E>>);

pub(crate) fn load(folder: &Path, weights: &Weights, has_head: bool) -> Result<Box<dyn Encoder>, Failure> {
    let config: BertConfig = serde_json::from_slice(&std::fs::read(folder.join("config.json"))?)?;
    let mut store = VarStore::new(Device::Cpu);
    let root = if has_head { store.root() / &weights.config.model_type } else { store.root() };
    let encoder: Box<dyn Encoder> = match &*weights.config.model_type {
        "roberta" => Box::new(Torch(Mutex::new(BertModel::<RobertaEmbeddings>::new_with_optional_pooler(
            root, &config, false,
        )))),
        _ => Box::new(Torch(Mutex::new(BertModel::<BertEmbeddings>::new_with_optional_pooler(
            root, &config, false,
        )))),
    };
    store.load(folder.join("model.safetensors"))?;
    Ok(encoder)
}

impl<E: BertEmbedding + Send> Encoder for Torch<E> {
    fn encode(&self, ids: &[u32]) -> Result<Array2<f32>, Failure> {
        let input = Tensor::from_slice(&ids.iter().copied().map(i64::from).collect::<Vec<_>>()).unsqueeze(0);
        let model = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let output =
            tch::no_grad(|| model.forward_t(Some(&input), None, None, None, None, None, None, false))?;
        let states = Vec::<f32>::try_from(output.hidden_state.flatten(0, -1))?;
        Ok(Array2::from_shape_vec((ids.len(), states.len() / ids.len()), states)?)
    }
}
