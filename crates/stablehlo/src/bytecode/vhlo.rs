//! From the ops of `vhlo` to those of `stablehlo`. A versioned op spells out every default, and has the fields of each
//! record as attributes of its own.

use tensmith_ir::view::AttributeValue;
use tensmith_ir::{Attribute, Attributes, SmolStr, Type};

use super::Result;
use super::entries::unknown;
use crate::ReadError::Damaged;
use crate::attributes::{ConvAxes, DotAxes, IndexAxes, array, member};

const CONVOLUTION: &str = "batch_group_count feature_group_count input_batch_dimension input_feature_dimension \
    input_spatial_dimensions kernel_input_feature_dimension kernel_output_feature_dimension kernel_spatial_dimensions \
    lhs_dilation output_batch_dimension output_feature_dimension output_spatial_dimensions precision_config \
    rhs_dilation window_reversal window_strides";
const DOT: &str =
    "lhs_batching_dimensions lhs_contracting_dimensions rhs_batching_dimensions rhs_contracting_dimensions";
/// How exactly an accelerator is to multiply. A product in the operands' own type is at least as exact.
const DOT_ALGORITHM: &str = "accumulation_type allow_imprecise_accumulation lhs_component_count lhs_precision_type \
    num_primitive_operations rhs_component_count rhs_precision_type";
const GATHER: &str = "collapsed_slice_dims index_vector_dim indices_are_sorted offset_dims start_index_map";
const GATHER_BATCH: &str = "operand_batching_dims start_indices_batching_dims";
const SCATTER: &str = "index_vector_dim indices_are_sorted inserted_window_dims scatter_dims_to_operand_dims \
    unique_indices update_window_dims";
const CUSTOM_CALL: &str = "api_version backend_config call_target_name called_computations has_side_effect \
    operand_layouts output_operand_aliases result_layouts";

/// Ops, and the names of their own attributes.
const PROPERTIES: &[(&str, &[&str])] = &[
    ("batch_norm_grad_v1 batch_norm_inference_v1 batch_norm_training_v1", &["epsilon feature_index"]),
    ("broadcast_in_dim_v1", &["broadcast_dimensions"]),
    ("broadcast_v1", &["broadcast_sizes"]),
    ("call_v1", &["callee"]),
    ("cholesky_v1", &["lower"]),
    ("compare_v1", &["compare_type comparison_direction"]),
    ("composite_v1 composite_v2", &["composite_attributes decomposition name version"]),
    ("concatenate_v1 get_dimension_size_v1 set_dimension_size_v1", &["dimension"]),
    ("constant_v1", &["value"]),
    ("convolution_v1 dynamic_conv_v1", &[CONVOLUTION, "padding"]),
    ("custom_call_v1", &[CUSTOM_CALL]),
    ("dot_general_v1", &[DOT, "precision_config"]),
    ("dot_general_v2", &[DOT, DOT_ALGORITHM, "precision_config"]),
    ("dot_v1", &["precision_config"]),
    ("dynamic_broadcast_in_dim_v1", &["broadcast_dimensions known_expanding_dimensions known_nonexpanding_dimensions"]),
    ("dynamic_conv_v2", &[CONVOLUTION]),
    ("dynamic_gather_v1", &[GATHER]),
    ("dynamic_gather_v2", &[GATHER, GATHER_BATCH]),
    ("dynamic_iota_v1 iota_v1", &["iota_dimension"]),
    ("dynamic_slice_v1", &["slice_sizes"]),
    ("fft_v1", &["fft_length fft_type"]),
    ("func_v1", &["arg_attrs function_type res_attrs sym_name sym_visibility"]),
    ("gather_v1", &[GATHER, "slice_sizes"]),
    ("gather_v2", &[GATHER, GATHER_BATCH, "slice_sizes"]),
    ("get_tuple_element_v1", &["index"]),
    ("map_v1 reduce_v1 reverse_v1", &["dimensions"]),
    ("pad_v1", &["edge_padding_high edge_padding_low interior_padding"]),
    ("reduce_precision_v1", &["exponent_bits mantissa_bits"]),
    ("reduce_window_v1", &["base_dilations padding window_dilations window_dimensions window_strides"]),
    ("rng_bit_generator_v1", &["rng_algorithm"]),
    ("rng_v1", &["rng_distribution"]),
    ("scatter_v1", &[SCATTER]),
    ("scatter_v2", &[SCATTER, "input_batching_dims scatter_indices_batching_dims"]),
    ("select_and_scatter_v1", &["padding window_dimensions window_strides"]),
    ("slice_v1", &["limit_indices start_indices strides"]),
    ("sort_v1", &["dimension is_stable"]),
    ("transpose_v1", &["permutation"]),
    ("triangular_solve_v1", &["left_side lower transpose_a unit_diagonal"]),
];

/// The names of an op's own attributes, in the order in which they are stored, if anything here reads them.
pub fn property_names(op: &str) -> Option<Vec<&'static str>> {
    let op = op.strip_prefix("vhlo.")?;
    let (_, groups) = PROPERTIES.iter().find(|(ops, _)| ops.split(' ').any(|own| own == op))?;
    let mut names: Vec<_> = groups.iter().flat_map(|group| group.split(' ')).collect();
    names.sort_unstable();
    Some(names)
}

/// The name and the attributes of the op that a versioned one stands for. Any other op stays as it is.
pub fn unversioned(name: &str, mut attributes: Attributes) -> Result<(SmolStr, Attributes)> {
    let Some((op, _version)) = name.strip_prefix("vhlo.").and_then(|op| op.rsplit_once("_v")) else {
        return Ok((name.into(), attributes));
    };
    gather_record(op, &mut attributes).ok_or(Damaged("the axes of an op are not valid"))?;
    DOT_ALGORITHM.split(' ').for_each(|name| _ = attributes.remove(name));
    let attributes = attributes.iter().filter_map(|(name, value)| Some((name, respelt(name, value)?))).collect();
    Ok((format!("{}.{op}", if matches!(op, "func" | "call") { "func" } else { "stablehlo" }).into(), attributes))
}

/// Moves the attributes that name axes into the op's record.
fn gather_record(op: &str, attributes: &mut Attributes) -> Option<()> {
    let rest = std::cell::RefCell::new(&mut *attributes);
    let fields = |name: &str| {
        let Some(field) = rest.borrow_mut().remove(name) else { return Some(Vec::new()) };
        field
            .as_ints()
            .or(field.as_int().map(|axis| vec![axis]))?
            .into_iter()
            .map(|axis| axis.try_into().ok())
            .collect()
    };
    let (name, record) = match op {
        "convolution" | "dynamic_conv" => ("dimension_numbers", ConvAxes::from_fields(&fields)?.to_attribute()),
        "dot_general" => ("dot_dimension_numbers", DotAxes::from_fields(&fields)?.to_attribute()),
        "gather" | "dynamic_gather" => ("dimension_numbers", IndexAxes::from_fields(false, &fields)?.to_attribute()),
        "scatter" => ("scatter_dimension_numbers", IndexAxes::from_fields(true, &fields)?.to_attribute()),
        _ => return Some(()),
    };
    attributes.set(name, record);
    Some(())
}

/// An attribute as `stablehlo` has it, unless that leaves it out.
fn respelt(name: &str, value: &Attribute) -> Option<Attribute> {
    let symbol = |name: &Attribute| name.as_str().map_or_else(|| name.clone(), |name| Attribute::Symbol(name.into()));
    Some(match (name, value) {
        ("value" | "padding", _) => value.clone(),
        (_, Attribute::List(entries)) if entries.iter().all(|entry| *entry == unknown()) => return None,
        (_, Attribute::String(text)) if text.is_empty() => return None,
        (_, Attribute::Type(ty)) if **ty == Type::None => return None,
        _ if *value == unknown() || *value == member("comparison_type", "NOTYPE") => return None,
        ("callee" | "decomposition", _) => symbol(value),
        ("called_computations", Attribute::List(names)) => Attribute::List(names.iter().map(symbol).collect()),
        ("window_reversal", Attribute::Dense(flags)) => Attribute::Array(flags.dtype(), value.as_ints()?.into()),
        (_, Attribute::Dense(_)) if !name.contains('.') => array(value.as_ints()?),
        _ => value.clone(),
    })
}
