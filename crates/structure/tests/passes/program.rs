//! Random programs of `tf` ops on vectors, with variables, branches and loops.

use std::fmt::Write;

use fastrand::Rng;

/// Two conditions and the variables, of which `%v2` is `%v0` again.
pub const PRELUDE: &str = r#"
  %zero = "tf.Const"() {value = dense<0> : !i} : () -> !i
  %one = "tf.Const"() {value = dense<1> : !i} : () -> !i
  %two = "tf.Const"() {value = dense<2> : !i} : () -> !i
  %largest = "tf.ArgMax"(%x, %zero) : (!t, !i) -> !i
  %p0 = "tf.Equal"(%largest, %two) : (!i, !i) -> !b
  %p1 = "tf.LogicalNot"(%p0) : (!b) -> !b
  %v0 = "tf.VarHandleOp"() {shared_name = "a", initial_value = dense<0.25> : !t} : () -> !v
  %v1 = "tf.VarHandleOp"() {shared_name = "b", initial_value = dense<-0.5> : !t} : () -> !v
  %v2 = "tf.VarHandleOp"() {shared_name = "a", initial_value = dense<0.25> : !t} : () -> !v
"#;

pub struct Program {
    rng: Rng,
    pub text: String,
    count: usize,
}

impl Program {
    pub fn new(seed: u64) -> Self {
        Self { rng: Rng::with_seed(seed), text: String::new(), count: 0 }
    }

    /// A `main` whose result depends on its last values and on its variables. Regions nest up to `depth`.
    pub fn main(seed: u64, depth: usize) -> String {
        let mut program = Self::new(seed);
        let last = program.block(vec!["%x".into()], 14, depth);
        let Self { text, .. } = program;
        format!(
            r#"func.func @main(%x: !t) -> (!t, !t, !t) {{ {PRELUDE} {text}
              %a = "tf.ReadVariableOp"(%v0) : (!v) -> !t
              %b = "tf.ReadVariableOp"(%v1) : (!v) -> !t
              return {last}, %a, %b : !t, !t, !t
            }}"#
        )
    }

    /// Adds so many ops on `values`, and gives the last value.
    pub fn block(&mut self, mut values: Vec<String>, length: usize, depth: usize) -> String {
        for _ in 0..length {
            let [a, b] = [(); 2].map(|()| self.rng.choice(&values[values.len().saturating_sub(4)..]).unwrap().clone());
            let (variable, mut name) = (self.rng.usize(..3), format!("%r{}", self.count));
            self.count += 1;
            match self.rng.usize(..if depth == 0 { 6 } else { 10 }) {
                0 => self.line(format!(r#"{name} = "tf.Tanh"({a}) : (!t) -> !t"#)),
                1 => self.line(format!(r#"{name} = "tf.Sub"({a}, {b}) : (!t, !t) -> !t"#)),
                2 | 3 => self.line(format!(r#"{name} = "tf.ReadVariableOp"(%v{variable}) : (!v) -> !t"#)),
                kind @ (4 | 5) => {
                    let op = ["AssignVariableOp", "AssignAddVariableOp"][kind - 4];
                    self.line(format!(r#""tf.{op}"(%v{variable}, {a}) : (!v, !t) -> ()"#));
                    continue;
                }
                6 => {
                    self.while_loop(&name, &a, &values, depth - 1);
                    name += "#1";
                }
                _ => self.branch(&name, &values, depth - 1),
            }
            values.push(name);
        }
        values.pop().unwrap()
    }

    fn branch(&mut self, name: &str, values: &[String], depth: usize) {
        let condition = self.rng.usize(..2);
        self.line(format!(r#"{name} = "tf.IfRegion"(%p{condition}) ({{"#));
        for end in ["}, {", "}) {is_stateless = false} : (!b) -> !t"] {
            let length = self.rng.usize(..3);
            let last = self.block(values.to_vec(), length, depth);
            self.line(format!(r#""tf.Yield"({last}) : (!t) -> () {end}"#));
        }
    }

    fn while_loop(&mut self, name: &str, start: &str, values: &[String], depth: usize) {
        let arguments = format!("^bb0({name}i: !i, {name}t: !t):");
        self.line(format!(
            r#"{name}:2 = "tf.WhileRegion"(%zero, {start}) ({{ {arguments}
                 {name}c = "tf.Less"({name}i, %two) : (!i, !i) -> !b
                 "tf.Yield"({name}c) : (!b) -> ()
               }}, {{ {arguments}
                 {name}n = "tf.AddV2"({name}i, %one) : (!i, !i) -> !i"#
        ));
        let last = self.block([values, &[format!("{name}t")]].concat(), 3, depth);
        self.line(format!(
            r#""tf.Yield"({name}n, {last}) : (!i, !t) -> () }}) {{is_stateless = false}} : (!i, !t) -> (!i, !t)"#
        ));
    }

    fn line(&mut self, line: String) {
        writeln!(self.text, "{line}").unwrap();
    }
}
