// passes: simplify
// applies: recover_relu
func.func @clamps(%x: tensor<16xf32>) -> (tensor<16xf32>, tensor<16xf32>) {
  %zero = arith.constant dense<0.0> : tensor<f32>
  %one = arith.constant dense<1.0> : tensor<f32>
  %low = arith.constant dense<-1.0> : tensor<f32>
  %six = arith.constant dense<6.0> : tensor<f32>
  %a = "tfl.maximum"(%x, %zero) : (tensor<16xf32>, tensor<f32>) -> tensor<16xf32>
  %relu6 = "tfl.minimum"(%a, %six) : (tensor<16xf32>, tensor<f32>) -> tensor<16xf32>
  %b = "tfl.minimum"(%x, %one) : (tensor<16xf32>, tensor<f32>) -> tensor<16xf32>
  %unit = "tfl.maximum"(%b, %low) : (tensor<16xf32>, tensor<f32>) -> tensor<16xf32>
  return %relu6, %unit : tensor<16xf32>, tensor<16xf32>
}
// expect:
//   func.func @clamps(%arg0: tensor<16xf32>) -> (tensor<16xf32>, tensor<16xf32>) {
//     %0 = "tfl.relu6"(%arg0) : (tensor<16xf32>) -> tensor<16xf32>
//     %1 = "tfl.relu_n1_to_1"(%arg0) : (tensor<16xf32>) -> tensor<16xf32>
//     return %0, %1 : tensor<16xf32>, tensor<16xf32>
//   }

// -----
// passes: simplify
// declines: recover_relu "no ReLU has its range"
// declines: recover_relu "widens"
func.func @other_clamps(%x: tensor<16xf32>) -> (tensor<16xf32>, tensor<1x16xf32>) {
  %low = arith.constant dense<-1.0> : tensor<f32>
  %zero = arith.constant dense<0.0> : tensor<f32>
  %wide = arith.constant dense<[[0.0]]> : tensor<1x1xf32>
  %a = "tfl.maximum"(%x, %zero) : (tensor<16xf32>, tensor<f32>) -> tensor<16xf32>
  %crossed = "tfl.minimum"(%a, %low) : (tensor<16xf32>, tensor<f32>) -> tensor<16xf32>
  %b = "tfl.maximum"(%x, %wide) : (tensor<16xf32>, tensor<1x1xf32>) -> tensor<1x16xf32>
  return %crossed, %b : tensor<16xf32>, tensor<1x16xf32>
}
// expect:
//   func.func @other_clamps(%arg0: tensor<16xf32>) -> (tensor<16xf32>, tensor<1x16xf32>) {
//     %cst = arith.constant dense<-1.000000e+00> : tensor<f32>
//     %cst_0 = arith.constant dense<0.000000e+00> : tensor<1x1xf32>
//     %0 = "tfl.relu"(%arg0) : (tensor<16xf32>) -> tensor<16xf32>
//     %1 = "tfl.minimum"(%0, %cst) : (tensor<16xf32>, tensor<f32>) -> tensor<16xf32>
//     %2 = "tfl.maximum"(%arg0, %cst_0) : (tensor<16xf32>, tensor<1x1xf32>) -> tensor<1x16xf32>
//     return %1, %2 : tensor<16xf32>, tensor<1x16xf32>
//   }

// -----
// passes: simplify
// applies: recover_prelu
func.func @prelu(%x: tensor<4x2xf32>) -> tensor<4x2xf32> {
  %slopes = arith.constant dense<[1.0, -2.0]> : tensor<2xf32>
  %positive = "tfl.relu"(%x) : (tensor<4x2xf32>) -> tensor<4x2xf32>
  %negated = "tfl.neg"(%x) : (tensor<4x2xf32>) -> tensor<4x2xf32>
  %negative = "tfl.relu"(%negated) : (tensor<4x2xf32>) -> tensor<4x2xf32>
  %scaled = "tfl.mul"(%negative, %slopes) : (tensor<4x2xf32>, tensor<2xf32>) -> tensor<4x2xf32>
  %y = "tfl.add"(%positive, %scaled) : (tensor<4x2xf32>, tensor<4x2xf32>) -> tensor<4x2xf32>
  return %y : tensor<4x2xf32>
}
// expect:
//   func.func @prelu(%arg0: tensor<4x2xf32>) -> tensor<4x2xf32> {
//     %cst = arith.constant dense<[-1.000000e+00, 2.000000e+00]> : tensor<2xf32>
//     %0 = "tfl.prelu"(%arg0, %cst) : (tensor<4x2xf32>, tensor<2xf32>) -> tensor<4x2xf32>
//     return %0 : tensor<4x2xf32>
//   }

// -----
// passes: simplify
// declines: recover_prelu "widen"
func.func @prelu_with_wider_slopes(%x: tensor<4x1xf32>) -> tensor<4x2xf32> {
  %slopes = arith.constant dense<[1.0, -2.0]> : tensor<2xf32>
  %positive = "tfl.relu"(%x) : (tensor<4x1xf32>) -> tensor<4x1xf32>
  %negated = "tfl.neg"(%x) : (tensor<4x1xf32>) -> tensor<4x1xf32>
  %negative = "tfl.relu"(%negated) : (tensor<4x1xf32>) -> tensor<4x1xf32>
  %scaled = "tfl.mul"(%negative, %slopes) : (tensor<4x1xf32>, tensor<2xf32>) -> tensor<4x2xf32>
  %y = "tfl.sub"(%positive, %scaled) : (tensor<4x1xf32>, tensor<4x2xf32>) -> tensor<4x2xf32>
  return %y : tensor<4x2xf32>
}
// expect: unchanged

// -----
// passes: simplify
// applies: recover_hard_swish
func.func @hard_swish(%x: tensor<16xf32>) -> tensor<16xf32> {
  %three = arith.constant dense<3.0> : tensor<f32>
  %six = arith.constant dense<6.0> : tensor<f32>
  %shifted = "tfl.add"(%x, %three) : (tensor<16xf32>, tensor<f32>) -> tensor<16xf32>
  %gate = "tfl.relu6"(%shifted) : (tensor<16xf32>) -> tensor<16xf32>
  %unit = "tfl.div"(%gate, %six) : (tensor<16xf32>, tensor<f32>) -> tensor<16xf32>
  %y = "tfl.mul"(%unit, %x) : (tensor<16xf32>, tensor<16xf32>) -> tensor<16xf32>
  return %y : tensor<16xf32>
}
// expect:
//   func.func @hard_swish(%arg0: tensor<16xf32>) -> tensor<16xf32> {
//     %0 = "tfl.hard_swish"(%arg0) : (tensor<16xf32>) -> tensor<16xf32>
//     return %0 : tensor<16xf32>
//   }

// -----
// passes: simplify
// declines: recover_hard_swish "not the formula's"
func.func @nearly_hard_swish(%x: tensor<16xf32>) -> tensor<16xf32> {
  %three = arith.constant dense<3.0> : tensor<f32>
  %sixth = arith.constant dense<0.167> : tensor<f32>
  %shifted = "tfl.add"(%x, %three) : (tensor<16xf32>, tensor<f32>) -> tensor<16xf32>
  %gate = "tfl.relu6"(%shifted) : (tensor<16xf32>) -> tensor<16xf32>
  %gated = "tfl.mul"(%x, %gate) : (tensor<16xf32>, tensor<16xf32>) -> tensor<16xf32>
  %y = "tfl.mul"(%gated, %sixth) : (tensor<16xf32>, tensor<f32>) -> tensor<16xf32>
  return %y : tensor<16xf32>
}
// expect: unchanged

// -----
// passes: simplify
func.func @gate_of_another_value_or_wider(%x: tensor<16xf32>, %other: tensor<16xf32>) -> (tensor<16xf32>, tensor<1x16xf32>) {
  %three = arith.constant dense<3.0> : tensor<f32>
  %wide = arith.constant dense<[[6.0]]> : tensor<1x1xf32>
  %six = arith.constant dense<6.0> : tensor<f32>
  %shifted = "tfl.add"(%x, %three) : (tensor<16xf32>, tensor<f32>) -> tensor<16xf32>
  %gate = "tfl.relu6"(%shifted) : (tensor<16xf32>) -> tensor<16xf32>
  %a = "tfl.mul"(%other, %gate) : (tensor<16xf32>, tensor<16xf32>) -> tensor<16xf32>
  %y = "tfl.div"(%a, %six) : (tensor<16xf32>, tensor<f32>) -> tensor<16xf32>
  %b = "tfl.mul"(%x, %gate) : (tensor<16xf32>, tensor<16xf32>) -> tensor<16xf32>
  %z = "tfl.div"(%b, %wide) : (tensor<16xf32>, tensor<1x1xf32>) -> tensor<1x16xf32>
  return %y, %z : tensor<16xf32>, tensor<1x16xf32>
}
// expect: unchanged

// -----
// passes: simplify
// applies: recover_gelu
func.func @gelu(%x: tensor<16xf32>) -> tensor<16xf32> {
  %half = arith.constant dense<0.5> : tensor<f32>
  %one = arith.constant dense<1.0> : tensor<f32>
  %root = arith.constant dense<1.4142135> : tensor<f32>
  %scaled = "tfl.div"(%x, %root) : (tensor<16xf32>, tensor<f32>) -> tensor<16xf32>
  %gate = "core.erf"(%scaled) : (tensor<16xf32>) -> tensor<16xf32>
  %sum = "tfl.add"(%gate, %one) : (tensor<16xf32>, tensor<f32>) -> tensor<16xf32>
  %halved = "tfl.mul"(%x, %half) : (tensor<16xf32>, tensor<f32>) -> tensor<16xf32>
  %y = "tfl.mul"(%halved, %sum) : (tensor<16xf32>, tensor<16xf32>) -> tensor<16xf32>
  return %y : tensor<16xf32>
}
// expect:
//   func.func @gelu(%arg0: tensor<16xf32>) -> tensor<16xf32> {
//     %0 = "tfl.gelu"(%arg0) <{approximate = false}> : (tensor<16xf32>) -> tensor<16xf32>
//     return %0 : tensor<16xf32>
//   }

// -----
// passes: simplify
// applies: recover_gelu
func.func @gelu_by_tanh(%x: tensor<16xf32>) -> tensor<16xf32> {
  %half = arith.constant dense<0.5> : tensor<f32>
  %one = arith.constant dense<1.0> : tensor<f32>
  %three = arith.constant dense<3.0> : tensor<f32>
  %small = arith.constant dense<0.044715> : tensor<f32>
  %factor = arith.constant dense<0.7978846> : tensor<f32>
  %cube = "tfl.pow"(%x, %three) : (tensor<16xf32>, tensor<f32>) -> tensor<16xf32>
  %term = "tfl.mul"(%cube, %small) : (tensor<16xf32>, tensor<f32>) -> tensor<16xf32>
  %inner = "tfl.add"(%x, %term) : (tensor<16xf32>, tensor<16xf32>) -> tensor<16xf32>
  %scaled = "tfl.mul"(%inner, %factor) : (tensor<16xf32>, tensor<f32>) -> tensor<16xf32>
  %gate = "tfl.tanh"(%scaled) : (tensor<16xf32>) -> tensor<16xf32>
  %sum = "tfl.add"(%gate, %one) : (tensor<16xf32>, tensor<f32>) -> tensor<16xf32>
  %unit = "tfl.mul"(%sum, %half) : (tensor<16xf32>, tensor<f32>) -> tensor<16xf32>
  %y = "tfl.mul"(%x, %unit) : (tensor<16xf32>, tensor<16xf32>) -> tensor<16xf32>
  return %y : tensor<16xf32>
}
// expect:
//   func.func @gelu_by_tanh(%arg0: tensor<16xf32>) -> tensor<16xf32> {
//     %0 = "tfl.gelu"(%arg0) <{approximate = true}> : (tensor<16xf32>) -> tensor<16xf32>
//     return %0 : tensor<16xf32>
//   }

// -----
// passes: simplify
// declines: recover_gelu "not the formula's"
func.func @gelu_without_its_root(%x: tensor<16xf32>) -> tensor<16xf32> {
  %half = arith.constant dense<0.5> : tensor<f32>
  %one = arith.constant dense<1.0> : tensor<f32>
  %gate = "core.erf"(%x) : (tensor<16xf32>) -> tensor<16xf32>
  %sum = "tfl.add"(%gate, %one) : (tensor<16xf32>, tensor<f32>) -> tensor<16xf32>
  %halved = "tfl.mul"(%x, %half) : (tensor<16xf32>, tensor<f32>) -> tensor<16xf32>
  %y = "tfl.mul"(%halved, %sum) : (tensor<16xf32>, tensor<16xf32>) -> tensor<16xf32>
  return %y : tensor<16xf32>
}
// expect: unchanged
