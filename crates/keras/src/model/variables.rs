//! The variables that each class of layer makes, in the order in which it makes them. Files store them by position.

use super::{Item, Layer};

/// A variable that a layer has.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Variable {
    /// The attribute of the inner layer that holds it, if the layer builds one that its config does not describe.
    pub part: Option<&'static str>,
    pub name: &'static str,
    pub role: Role,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Role {
    /// Gradients change it, unless the layer is frozen.
    Parameter,
    /// They never do.
    Statistic,
    /// It belongs to a sublayer.
    Alias,
}

impl Layer {
    /// Its own variables, without those of its sublayers.
    pub fn variables(&self) -> Vec<Variable> {
        let mut list = List::default();
        let has_bias = self.flag("use_bias", true);
        match &*self.class {
            "Dense" | "Conv1D" | "Conv2D" | "Conv3D" | "Conv1DTranspose" | "Conv2DTranspose" | "Conv3DTranspose"
            | "DepthwiseConv1D" | "DepthwiseConv2D" | "LocallyConnected1D" | "LocallyConnected2D" => {
                list.add("kernel", true).add("bias", has_bias)
            }
            "SeparableConv1D" | "SeparableConv2D" => {
                list.add("depthwise_kernel", true).add("pointwise_kernel", true).add("bias", has_bias)
            }
            "EinsumDense" => list.add("kernel", true).add("bias", *self.option("bias_axes") != Item::None),
            "Embedding" => list.add("embeddings", true),
            "PReLU" => list.add("alpha", true),
            "applications.LayerScale" => list.add("gamma", true),

            "BatchNormalization" => {
                list.add("gamma", self.flag("scale", true)).add("beta", self.flag("center", true));
                list.statistics(&["moving_mean", "moving_variance"], true);
                list.statistics(&["moving_stddev", "renorm_mean", "renorm_stddev"], self.flag("renorm", false))
            }
            "GroupNormalization" | "LayerNormalization" => {
                let only_scales = self.flag("rms_scaling", false);
                list.add("gamma", self.flag("scale", true) || only_scales);
                list.add("beta", self.flag("center", true) && !only_scales)
            }
            "RMSNormalization" => list.add("scale", true),
            "Normalization" => list.statistics(&["mean", "variance", "count"], *self.option("mean") == Item::None),
            "SpectralNormalization" => list.push("kernel", Role::Alias).statistics(&["vector_u"], true),

            "AdditiveAttention" => list.add("scale", self.flag("use_scale", true)),
            "Attention" => {
                list.add("scale", self.flag("use_scale", false));
                list.add("concat_score_weight", self.option("score_mode").as_text() == Some("concat"))
            }
            "GroupedQueryAttention" | "GroupQueryAttention" | "MultiHeadAttention" => {
                let has_gate = self.flag("use_gate", false);
                let parts = ["query_dense", "key_dense", "gate_dense", "value_dense", "output_dense"];
                for part in parts.into_iter().filter(|&part| has_gate || part != "gate_dense") {
                    list.within(part).add("kernel", true).add("bias", has_bias);
                }
                &mut list
            }

            "GRUCell" | "LSTMCell" | "SimpleRNNCell" => list.cell(has_bias),
            "ConvLSTM1D" | "ConvLSTM2D" | "ConvLSTM3D" | "GRU" | "LSTM" | "SimpleRNN" => {
                list.within("cell").cell(has_bias)
            }
            _ => &mut list,
        };
        list.variables
    }
}

#[derive(Default)]
struct List {
    variables: Vec<Variable>,
    part: Option<&'static str>,
}

impl List {
    fn within(&mut self, part: &'static str) -> &mut Self {
        self.part = Some(part);
        self
    }

    fn push(&mut self, name: &'static str, role: Role) -> &mut Self {
        self.variables.push(Variable { part: self.part, name, role });
        self
    }

    fn add(&mut self, name: &'static str, exists: bool) -> &mut Self {
        if exists { self.push(name, Role::Parameter) } else { self }
    }

    fn statistics(&mut self, names: &[&'static str], exist: bool) -> &mut Self {
        names.iter().filter(|_| exist).fold(self, |list, name| list.push(name, Role::Statistic))
    }

    fn cell(&mut self, has_bias: bool) -> &mut Self {
        self.add("kernel", true).add("recurrent_kernel", true).add("bias", has_bias)
    }
}
