//! The attributes that belong to an op's definition upstream, and so are printed apart, in `<{...}>`.
//!
//! MLIR reads an attribute in either place, so an op that is missing here only looks different.

/// Whether `attribute` is a property of the op called `op`.
pub fn is_property(op: &str, attribute: &str) -> bool {
    let listed: &[&str] = match op {
        "tf.Const" => &["value"],
        "tf.Cast" => &["Truncate"],
        "tf.Print" => &["first_n", "message", "summarize"],

        "tf.If" => &["else_branch", "is_stateless", "then_branch"],
        "tf.IfRegion" => &["_else_func_name", "_then_func_name", "is_stateless"],
        "tf.Case" | "tf.CaseRegion" => &["branches", "is_stateless"],
        "tf.While" | "tf.WhileRegion" => &["body", "cond", "is_stateless", "parallel_iterations", "shape_invariant"],
        "tf.PartitionedCall" | "tf.StatefulPartitionedCall" => &["config", "config_proto", "executor_type", "f"],
        "tfl.while" | "tfl.if" => &["is_stateless"],

        "tf.VarHandleOp" => &["container", "shared_name"],
        "tf.StackV2" => &["elem_type", "stack_name"],
        "tf.TensorListSetItem" => &["resize_if_index_out_of_bounds"],
        "tf.TensorListStack" => &["num_elements"],

        "tf_device.launch" => &["device"],
        "tf._TPUDeviceOrdinalPlaceholder" => &["logical_core"],
        "tf._XlaHostComputeMlir" => &["host_mlir_module", "manual_sharding", "recv_key", "send_key"],
        "tf._XlaRecvAtHost" | "tf._XlaRecvAtHostV2" | "tf._XlaSendFromHost" | "tf._XlaSendFromHostV2" => {
            &["device_ordinal", "device_type", "key"]
        }
        "tf.XlaSpmdFullToShardShape" | "tf.XlaSpmdShardToFullShape" => {
            &["dim", "full_shape", "manual_sharding", "unspecified_dims"]
        }

        // What others have attached to one of these is marked by a dialect or an underscore.
        _ => return op.starts_with("tfl.") && !attribute.contains('.') && !attribute.starts_with('_'),
    };
    listed.contains(&attribute)
}
