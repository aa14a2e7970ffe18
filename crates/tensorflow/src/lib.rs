//! Reads TensorFlow models and lowers them to the core ops.
