//! What a call allocates once its plan is made.

#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

use tensmith_ir::{Module, Tensor, text};
use tensmith_runtime::{Options, Session};

thread_local! {
    /// The allocations of this thread, and their bytes.
    static ALLOCATED: Cell<[usize; 2]> = const { Cell::new([0; 2]) };
}

struct Counting;

// SAFETY: It passes every call on to the system's allocator.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let [count, bytes] = ALLOCATED.get();
        ALLOCATED.set([count + 1, bytes + layout.size()]);
        // SAFETY: The contract is the same.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, start: *mut u8, layout: Layout) {
        // SAFETY: The contract is the same.
        unsafe { System.dealloc(start, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

fn allocated<T>(work: impl FnOnce() -> T) -> ([usize; 2], T) {
    ALLOCATED.set([0; 2]);
    let result = work();
    (ALLOCATED.get(), result)
}

/// What the second of two calls allocates, and its results.
fn steady_call(source: &str, threads: usize, inputs: &[Tensor]) -> ([usize; 2], Vec<Tensor>) {
    let module: Module = text::parse(source, &[tensmith_ops::dialect]).unwrap();
    let main = module.function("main").unwrap();
    let mut session = Session::new(module, Options { threads, ..Options::default() }).unwrap();
    session.run(main, inputs).unwrap();
    allocated(|| session.run(main, inputs).unwrap())
}

#[test]
fn a_call_allocates_just_its_results() {
    let source = r#"
        !image = tensor<1x96x96x16xf32>
        !bytes = tensor<1x96x96x16x!quant.uniform<i8:f32, 0.5:3>>
        !filter = tensor<16x3x3x16x!quant.uniform<i8:f32, 0.01>>
        !means = tensor<1x96x96x1xf32>
        func.func @main(%x: !image) -> !image {
          %dense = arith.constant dense<0.5> : tensor<16x3x3x16xf32>
          %apart = arith.constant dense<0.5> : tensor<1x3x3x16xf32>
          %narrow = "arith.constant"() {value = dense<3> : tensor<16x3x3x16xi8>} : () -> !filter
          %last = arith.constant dense<3> : tensor<1xi32>
          %swap = arith.constant dense<[0, 2, 1, 3]> : tensor<4xi32>
          %a = "tfl.conv_2d"(%x, %dense) {WINDOW} : (!image, tensor<16x3x3x16xf32>) -> !image
          %b = "tfl.depthwise_conv_2d"(%a, %apart) {WINDOW, depth_multiplier = 1 : i32}
            : (!image, tensor<1x3x3x16xf32>) -> !image
          %c = "tfl.max_pool_2d"(%b) {WINDOW, filter_height = 3 : i32, filter_width = 3 : i32} : (!image) -> !image
          %d = "tfl.quantize"(%c) {qtype = !bytes} : (!image) -> !bytes
          %e = "tfl.conv_2d"(%d, %narrow) {WINDOW} : (!bytes, !filter) -> !bytes
          %f = "tfl.tanh"(%e) : (!bytes) -> !bytes
          %g = "tfl.softmax"(%f) : (!bytes) -> !bytes
          %h = "tfl.dequantize"(%g) : (!bytes) -> !image
          %i = "tfl.conv_2d"(%h, %narrow) {WINDOW} : (!image, !filter) -> !image
          %j = "tfl.mean"(%i, %last) {keep_dims = true} : (!image, tensor<1xi32>) -> !means
          %k = "tfl.sub"(%i, %j) : (!image, !means) -> !image
          %l = "tfl.transpose"(%k, %swap) : (!image, tensor<4xi32>) -> !image
          return %l : !image
        }"#;
    let source = source.replace("WINDOW", r#"padding = "SAME", stride_h = 1 : i32, stride_w = 1 : i32"#);
    let image = Tensor::from_vec(&[1, 96, 96, 16], vec![0.25_f32; 96 * 96 * 16]);
    for threads in [1, 2] {
        let (actual, results) = steady_call(&source, threads, std::slice::from_ref(&image));
        let copy = |it: &Tensor| Tensor::from_bytes(it.dtype(), it.shape(), it.bytes().to_vec().into());
        assert_eq!(
            actual,
            allocated(|| results.iter().map(copy).collect::<Result<Vec<_>, _>>()).0,
            "{threads} threads"
        );
    }
}

#[test]
fn a_turn_of_a_loop_allocates_nothing() {
    let source = r#"func.func @main(%x: tensor<1x2xf32>, %turns: tensor<i32>) -> tensor<1x2xf32> {
          %zero = arith.constant dense<0> : tensor<i32>
          %one = arith.constant dense<1> : tensor<i32>
          %swap = arith.constant dense<[[0.0, 1.0], [1.0, 0.0]]> : tensor<2x2xf32>
          %end:2 = "tfl.while"(%zero, %x) ({
          ^bb0(%i: tensor<i32>, %y: tensor<1x2xf32>):
            %more = "tfl.not_equal"(%i, %turns) : (tensor<i32>, tensor<i32>) -> tensor<i1>
            "tfl.yield"(%more) : (tensor<i1>) -> ()
          }, {
          ^bb0(%i: tensor<i32>, %y: tensor<1x2xf32>):
            %next = "tfl.add"(%i, %one) : (tensor<i32>, tensor<i32>) -> tensor<i32>
            %swapped = "tfl.fully_connected"(%y, %swap) : (tensor<1x2xf32>, tensor<2x2xf32>) -> tensor<1x2xf32>
            %squashed = "tfl.tanh"(%swapped) : (tensor<1x2xf32>) -> tensor<1x2xf32>
            %gated = "tfl.mul"(%squashed, %y) : (tensor<1x2xf32>, tensor<1x2xf32>) -> tensor<1x2xf32>
            "tfl.yield"(%next, %gated) : (tensor<i32>, tensor<1x2xf32>) -> ()
          }) : (tensor<i32>, tensor<1x2xf32>) -> (tensor<i32>, tensor<1x2xf32>)
          return %end#1 : tensor<1x2xf32>
        }"#;
    let [few, many] = [1, 100]
        .map(|turns| steady_call(source, 1, &[Tensor::from_vec(&[1, 2], vec![1_f32, 2.0]), Tensor::scalar(turns)]).0);
    assert_eq!(few, many);
}
