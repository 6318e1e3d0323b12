//! Builds BERT's layers as an ONNX graph with 8-bit matrix products.
//!
//! Each token's row is scaled by its own largest value before it is quantised. With one scale for
//! all rows, the few tokens that have huge activations would flatten the others.

use ndarray::{Array1, Axis};
use prost::Message;

use crate::Failure;
use crate::onnx::{self, Attribute, FLOAT, INT8, INT64, Node, Port, Tensor, UINT8};
use crate::weights::Weights;

/// The graph from summed embeddings to the last layer's states: of the first token alone, if `first_only`.
pub(crate) fn build(weights: &Weights, first_only: bool) -> Result<Vec<u8>, Failure> {
    let mut builder = Builder { weights, graph: onnx::Graph::default() };
    let mut states = builder.normalise("input", "embeddings.LayerNorm")?;
    let layers = weights.config.num_hidden_layers;
    for layer in 0..layers {
        states =
            builder.layer(&states, &format!("encoder.layer.{layer}"), first_only && layer + 1 == layers)?;
    }
    let graph = onnx::Graph {
        inputs: vec![Port { name: "input".into() }],
        outputs: vec![Port { name: states }],
        ..builder.graph
    };
    Ok(onnx::Model { ir_version: 9, graph: Some(graph), opsets: vec![onnx::Opset { version: 20 }] }
        .encode_to_vec())
}

/// The largest quantised weight. Without VNNI, x86 adds pairs of products in 16 bits, which 127 would overflow.
fn weight_range() -> f32 {
    #[cfg(target_arch = "x86_64")]
    if !is_x86_feature_detected!("avx512vnni") {
        return 63.0;
    }
    127.0
}

/// Each method adds nodes, and returns the name of the value that they work out.
struct Builder<'a> {
    weights: &'a Weights,
    graph: onnx::Graph,
}

/// Rows in 8 bits, and the scale of each.
struct Quantised {
    rows: String,
    scales: String,
}

impl Builder<'_> {
    fn layer(&mut self, states: &str, name: &str, first_only: bool) -> Result<String, Failure> {
        let hidden = self.weights.config.hidden_size as i64;
        let heads = self.weights.config.num_attention_heads as i64;
        let all = self.quantise(states);
        let first = self.integers(&[0]);
        // A classifier reads only the first token, so the last layer need work out no other.
        let mut queries = states.to_owned();
        let mut only_first = None;
        if first_only {
            queries = self.node("Gather", [states, &first], None);
            only_first = Some(self.quantise(&queries));
        }
        let mut by_head = |input, part, order: [i64; 3], factor| {
            let projected = self.linear(input, &format!("{name}.attention.self.{part}"), factor)?;
            let split = self.reshape(&projected, &[-1, heads, hidden / heads]);
            Ok::<_, Failure>(self.transpose(&split, order))
        };
        let scale = (heads as f32 / hidden as f32).sqrt();
        let query = by_head(only_first.as_ref().unwrap_or(&all), "query", [1, 0, 2], scale)?;
        let key = by_head(&all, "key", [1, 2, 0], 1.0)?;
        let value = by_head(&all, "value", [1, 0, 2], 1.0)?;
        let scores = self.node("MatMul", [&query, &key], None);
        let attention = self.node("Softmax", [&scores], None);
        let mixed = self.node("MatMul", [&attention, &value], None);
        let by_token = self.transpose(&mixed, [1, 0, 2]);
        let joined = self.reshape(&by_token, &[-1, hidden]);
        let attended = self.output(&joined, &queries, &format!("{name}.attention.output"))?;

        let quantised = self.quantise(&attended);
        let widened = self.linear(&quantised, &format!("{name}.intermediate.dense"), 1.0)?;
        let activated = self.node("Gelu", [&widened], None);
        self.output(&activated, &attended, &format!("{name}.output"))
    }

    fn output(&mut self, input: &str, residual: &str, name: &str) -> Result<String, Failure> {
        let quantised = self.quantise(input);
        let projected = self.linear(&quantised, &format!("{name}.dense"), 1.0)?;
        let sum = self.node("Add", [&projected, residual], None);
        self.normalise(&sum, &format!("{name}.LayerNorm"))
    }

    fn normalise(&mut self, input: &str, name: &str) -> Result<String, Failure> {
        let scale = self.floats(&self.weights.vector(&format!("{name}.weight"))?);
        let shift = self.floats(&self.weights.vector(&format!("{name}.bias"))?);
        let epsilon = Attribute {
            name: "epsilon".into(),
            float: Some(self.weights.config.layer_norm_eps),
            ..Attribute::default()
        };
        Ok(self.node("LayerNormalization", [input, &scale, &shift], Some(epsilon)))
    }

    fn quantise(&mut self, input: &str) -> Quantised {
        let magnitudes = self.node("Abs", [input], None);
        let last_axis = self.integers(&[-1]);
        let scales = self.node("ReduceMax", [&magnitudes, &last_axis], None);
        let unit = self.node("Div", [input, &scales], None);
        let step = self.constant(FLOAT, &[], (1.0_f32 / 127.0).to_le_bytes().into());
        let zero = self.zero_point();
        Quantised { rows: self.node("QuantizeLinear", [&unit, &step, &zero], None), scales }
    }

    /// `factor × (input × weightᵀ + bias)`.
    fn linear(&mut self, input: &Quantised, name: &str, factor: f32) -> Result<String, Failure> {
        let weight = self.weights.matrix(&format!("{name}.weight"))?;
        let steps = weight.map_axis(Axis(1), |row| {
            row.fold(f32::MIN_POSITIVE, |most, value| most.max(value.abs())) / weight_range()
        });
        let rounded = (&weight / &steps.view().insert_axis(Axis(1)))
            .mapv(|value| (value + 0.5_f32.copysign(value)) as i8 as u8);
        let shape = [weight.ncols() as i64, weight.nrows() as i64];
        let rounded = self.constant(INT8, &shape, rounded.t().iter().copied().collect());
        let zero = self.zero_point();
        let product = self.node("MatMulInteger", [&input.rows, &rounded, &zero], None);
        let to_float = Attribute { name: "to".into(), int: Some(FLOAT.into()), ..Attribute::default() };
        let product = self.node("Cast", [&product], Some(to_float));
        // Undo the scaling of each input row, and then that of each weight column.
        let steps = self.floats(&(steps * factor / 127.0));
        let by_row = self.node("Mul", [&product, &input.scales], None);
        let by_column = self.node("Mul", [&by_row, &steps], None);
        let bias = self.floats(&(self.weights.vector(&format!("{name}.bias"))? * factor));
        Ok(self.node("Add", [&by_column, &bias], None))
    }

    fn reshape(&mut self, input: &str, shape: &[i64]) -> String {
        let shape = self.integers(shape);
        self.node("Reshape", [input, &shape], None)
    }

    fn transpose(&mut self, input: &str, order: [i64; 3]) -> String {
        self.node(
            "Transpose",
            [input],
            Some(Attribute { name: "perm".into(), ints: order.into(), ..Attribute::default() }),
        )
    }

    fn node<const N: usize>(
        &mut self,
        operator: &str,
        inputs: [&str; N],
        attribute: Option<Attribute>,
    ) -> String {
        let output = format!("v{}", self.graph.nodes.len());
        self.graph.nodes.push(Node {
            inputs: inputs.map(str::to_owned).into(),
            outputs: vec![output.clone()],
            operator: operator.into(),
            attributes: Vec::from_iter(attribute),
        });
        output
    }

    fn zero_point(&mut self) -> String {
        self.constant(UINT8, &[], vec![128])
    }

    fn floats(&mut self, values: &Array1<f32>) -> String {
        self.constant(
            FLOAT,
            &[values.len() as i64],
            values.iter().flat_map(|value| value.to_le_bytes()).collect(),
        )
    }

    fn integers(&mut self, values: &[i64]) -> String {
        self.constant(
            INT64,
            &[values.len() as i64],
            values.iter().flat_map(|value| value.to_le_bytes()).collect(),
        )
    }

    fn constant(&mut self, data_type: i32, shape: &[i64], data: Vec<u8>) -> String {
        let name = format!("c{}", self.graph.constants.len());
        self.graph.constants.push(Tensor { shape: shape.into(), data_type, name: name.clone(), data });
        name
    }
}
