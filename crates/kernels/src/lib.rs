//! SIMD and portable kernels on plain slices.
