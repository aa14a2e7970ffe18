//! Typed views of ops, and the [`op!`](crate::op) macro that declares them.
//!
//! A view is a plain struct. The type of each field says where it is kept in the generic op: see [`Field`].

use smallvec::{SmallVec, smallvec};
use smol_str::SmolStr;

use crate::{
    Attribute, DType, ElementType, Eval, FieldDef, Infer, Module, NewOp, OpDef, OpId, OpResult, Region, Shape, Tensor,
    TensorType, Type, Value, ensure, op_error,
};

/// The types of an op's results.
pub type Types = SmallVec<[TensorType; 1]>;

/// An op, or a family of ops that have the same fields, as a struct.
pub trait OpView: Sized + 'static {
    /// Its fields, in order.
    const FIELDS: &[FieldDef];

    /// The definition of each op of the family.
    fn defs() -> &'static [OpDef];
    /// Reads an op that belongs to this view.
    fn read(module: &Module, op: OpId) -> OpResult<Self>;
    /// The generic op, without result types.
    fn write(&self) -> NewOp;
    /// Checks the op, and gives its result types.
    fn infer(&self, cx: &Infer) -> OpResult<Types>;

    /// What is known of the elements of an integer result that holds sizes.
    fn sizes(&self, _: &Infer) -> Option<Shape> {
        None
    }

    /// Computes the results from the operands alone.
    fn eval(&self, _: &Eval) -> OpResult<Vec<Tensor>> {
        Err(op_error!("its results do not follow from its operands alone"))
    }
}

/// Declares an op: its typed view, and its [`OpDef`].
///
/// ```text
/// op! {
///     /// Multiplies `input` by the transpose of `weights`, and adds `bias`.
///     FullyConnected = "tfl.fully_connected" {
///         input: Value,
///         weights: Value,
///         bias: Option<Value>,
///         keep_dims as "keep_num_dims": bool = false,
///     }
///     infer: infer_fully_connected,
///     eval: eval_fully_connected,
/// }
/// ```
///
/// `Name, Kind { A = "d.a", B = "d.b" } { fields }` declares a family, whose view gains a field `kind: Kind`. After
/// `infer` may come `sizes`, `eval`, and then `facts: { effects: .., role: .., folds: .. }`, for an op that is not a
/// plain, pure one that folds.
#[macro_export]
macro_rules! op {
    ($(#[$doc:meta])* $view:ident = $name:literal { $($fields:tt)* } $($logic:tt)*) => {
        $crate::op!(@view $(#[$doc])* $view [] [$name] { $($fields)* } $($logic)*);
    };
    (
        $(#[$doc:meta])*
        $view:ident, $family:ident { $($(#[$kind_doc:meta])* $kind:ident = $name:literal),+ $(,)? }
        { $($fields:tt)* } $($logic:tt)*
    ) => {
        #[doc = concat!("Which op a [`", stringify!($view), "`] is.")]
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum $family {
            $($(#[$kind_doc])* #[doc = concat!("`", $name, "`")] $kind),+
        }

        impl $family {
            /// Every op of the family.
            pub const ALL: &[Self] = &[$(Self::$kind),+];

            /// The op's definition.
            pub fn def(self) -> &'static $crate::OpDef {
                &<$view as $crate::OpView>::defs()[self as usize]
            }
        }

        $crate::op!(@view $(#[$doc])* $view [kind: $family] [$($name),+] { $($fields)* } $($logic)*);
    };
    (
        @view $(#[$doc:meta])* $view:ident [$($kind:ident: $family:ident)?] [$($name:literal),+]
        { $($(#[$field_doc:meta])* $field:ident $(as $key:literal)?: $type:ty $(= $default:expr)?),* $(,)? }
        infer: $infer:expr,
        $(sizes: $sizes:expr,)?
        $(eval: $eval:expr,)?
        $(facts: { $($fact:ident: $setting:expr),+ $(,)? },)?
    ) => {
        $(#[$doc])*
        #[derive(Clone, Debug)]
        #[allow(missing_docs)]
        pub struct $view {
            $(pub $kind: $family,)?
            $($(#[$field_doc])* pub $field: $type,)*
        }

        impl $crate::OpView for $view {
            const FIELDS: &[$crate::FieldDef] = &[$($crate::FieldDef {
                name: stringify!($field),
                key: [$($key,)? stringify!($field)][0],
                ty: stringify!($type),
                has_default: !stringify!($($default)?).is_empty(),
            }),*];

            fn defs() -> &'static [$crate::OpDef] {
                const FACTS: $crate::OpDef = $crate::OpDef {
                    $($($fact: $setting,)+)?
                    ..$crate::OpDef::new("", $crate::Role::Plain, $crate::Effects::Pure)
                };
                static DEFS: &[$crate::OpDef] = &$crate::view::family::<$view, _>([$($name),+], &FACTS);
                DEFS
            }

            fn read(module: &$crate::Module, op: $crate::OpId) -> $crate::OpResult<Self> {
                let mut reader = $crate::view::Reader::new(module, op);
                let view = Self {
                    $($kind: $family::ALL[reader.kind()],)?
                    $($field: reader.field([$($key,)? stringify!($field)][0], None $(.or(Some($default)))?)?,)*
                };
                reader.finish().map(|()| view)
            }

            fn write(&self) -> $crate::NewOp {
                let mut op = $crate::NewOp::new(&Self::defs()[0 $(+ self.$kind as usize)?]);
                $($crate::view::Field::write(&self.$field, [$($key,)? stringify!($field)][0], &mut op);)*
                op
            }

            fn infer(&self, cx: &$crate::Infer) -> $crate::OpResult<$crate::view::Types> {
                let infer: fn(&$crate::Infer, &Self) -> $crate::OpResult<_> = $infer;
                infer(cx, self).map($crate::view::Results::into_list)
            }

            $(fn sizes(&self, cx: &$crate::Infer) -> Option<$crate::Shape> {
                let sizes: fn(&$crate::Infer, &Self) -> _ = $sizes;
                sizes(cx, self)
            })?

            $(fn eval(&self, cx: &$crate::Eval) -> $crate::OpResult<Vec<$crate::Tensor>> {
                let eval: fn(&$crate::Eval, &Self) -> $crate::OpResult<_> = $eval;
                eval(cx, self).map(|results| $crate::view::Results::into_list(results).into_vec())
            })?
        }
    };
}

/// The definitions of the ops that `V` views.
pub const fn family<V: OpView, const N: usize>(names: [&'static str; N], facts: &OpDef) -> [OpDef; N] {
    let mut defs = [const { OpDef::new("", crate::Role::Plain, crate::Effects::Pure) }; N];
    let mut kind = 0;
    while kind < N {
        let semantics = crate::Semantics {
            view: std::any::TypeId::of::<V>(),
            kind,
            fields: V::FIELDS,
            infer: |cx, op| V::read(cx.module(), op)?.infer(cx),
            sizes: |cx, op| V::read(cx.module(), op).ok()?.sizes(cx),
            eval: |cx, op| V::read(cx.module(), op)?.eval(cx),
        };
        defs[kind] = OpDef { name: names[kind], semantics: Some(semantics), ..*facts };
        kind += 1;
    }
    defs
}

/// One result or several, so that the logic of an op with one result can return just that.
pub trait Results<T> {
    /// The results as a list.
    fn into_list(self) -> SmallVec<[T; 1]>;
}

impl Results<TensorType> for TensorType {
    fn into_list(self) -> Types {
        smallvec![self]
    }
}

impl Results<Tensor> for Tensor {
    fn into_list(self) -> SmallVec<[Tensor; 1]> {
        smallvec![self]
    }
}

impl<T> Results<T> for Vec<T> {
    fn into_list(self) -> SmallVec<[T; 1]> {
        self.into()
    }
}

/// Hands out the parts of a generic op, field by field.
pub struct Reader<'a> {
    module: &'a Module,
    op: OpId,
    operands: std::slice::Iter<'a, Value>,
    regions: std::slice::Iter<'a, Region>,
}

impl<'a> Reader<'a> {
    /// Starts at the first operand and region.
    pub fn new(module: &'a Module, op: OpId) -> Self {
        Self { module, op, operands: module[op].operands().iter(), regions: module[op].regions().iter() }
    }

    /// Which member of its family the op is.
    pub fn kind(&self) -> usize {
        self.module[self.op].def().semantics.as_ref().map_or(0, |semantics| semantics.kind)
    }

    /// Reads the next field.
    pub fn field<F: Field>(&mut self, key: &'static str, default: Option<F>) -> OpResult<F> {
        F::read(key, self)?.or(default).ok_or_else(|| op_error!("it has no `{key}`"))
    }

    /// Checks that the fields took every operand and region.
    pub fn finish(self) -> OpResult<()> {
        ensure!(self.operands.len() == 0, "it has {} operands too many", self.operands.len());
        ensure!(self.regions.len() == 0, "it has {} regions too many", self.regions.len());
        Ok(())
    }
}

/// A field of a view.
///
/// `Value` is the next operand, `Option<Value>` a last operand that may be absent, `Vec<Value>` all remaining operands
/// and `Region` the next region. [`ElementType`] is the element type of the first result. An [`AttributeValue`] is the
/// attribute under the field's key, and `[i32; N]` the attributes under `N` keys with spaces between them.
pub trait Field: Sized {
    /// Reads the field, or gives `None` if the op lacks it.
    fn read(key: &'static str, reader: &mut Reader) -> OpResult<Option<Self>>;
    /// Adds the field to `op`.
    fn write(&self, key: &'static str, op: &mut NewOp);
}

impl Field for Value {
    fn read(_: &'static str, reader: &mut Reader) -> OpResult<Option<Self>> {
        Ok(reader.operands.next().copied().filter(|&value| *reader.module.ty(value) != Type::None))
    }

    fn write(&self, _: &'static str, op: &mut NewOp) {
        op.operands.push(*self);
    }
}

impl<F: Field> Field for Option<F> {
    fn read(key: &'static str, reader: &mut Reader) -> OpResult<Option<Self>> {
        F::read(key, reader).map(Some)
    }

    fn write(&self, key: &'static str, op: &mut NewOp) {
        if let Some(field) = self {
            field.write(key, op);
        }
    }
}

impl Field for Vec<Value> {
    fn read(_: &'static str, reader: &mut Reader) -> OpResult<Option<Self>> {
        Ok(Some(reader.operands.by_ref().copied().collect()))
    }

    fn write(&self, _: &'static str, op: &mut NewOp) {
        op.operands.extend_from_slice(self);
    }
}

impl Field for Region {
    fn read(_: &'static str, reader: &mut Reader) -> OpResult<Option<Self>> {
        Ok(reader.regions.next().copied())
    }

    fn write(&self, _: &'static str, op: &mut NewOp) {
        op.regions.push(*self);
    }
}

impl Field for ElementType {
    fn read(_: &'static str, reader: &mut Reader) -> OpResult<Option<Self>> {
        Ok(reader.module[reader.op].results().first().and_then(|&result| reader.module.ty(result).element().cloned()))
    }

    // Inference carries it into the result's type.
    fn write(&self, _: &'static str, _: &mut NewOp) {}
}

impl<const N: usize> Field for [i32; N] {
    fn read(keys: &'static str, reader: &mut Reader) -> OpResult<Option<Self>> {
        let ints: Option<Vec<i32>> = keys.split(' ').map(|key| i32::read(key, reader)).collect::<OpResult<_>>()?;
        Ok(ints.and_then(|ints| ints.try_into().ok()))
    }

    fn write(&self, keys: &'static str, op: &mut NewOp) {
        keys.split(' ').zip(self).for_each(|(key, int)| int.write(key, op));
    }
}

/// A Rust value that is kept as one attribute.
pub trait AttributeValue: Sized {
    /// The value, or `None` if the attribute is of another kind.
    fn from_attribute(attribute: &Attribute) -> Option<Self>;
    /// The attribute.
    fn to_attribute(&self) -> Attribute;
}

impl<A: AttributeValue> Field for A {
    fn read(key: &'static str, reader: &mut Reader) -> OpResult<Option<Self>> {
        let parse = |found| Self::from_attribute(found).ok_or_else(|| op_error!("its `{key}` is not valid"));
        reader.module[reader.op].attributes().get(key).map(parse).transpose()
    }

    fn write(&self, key: &'static str, op: &mut NewOp) {
        op.attributes.set(SmolStr::new_static(key), self.to_attribute());
    }
}

macro_rules! attribute_values {
    ($($type:ty: $read:expr, $write:expr;)+) => {$(
        impl AttributeValue for $type {
            fn from_attribute(attribute: &Attribute) -> Option<Self> {
                let read: fn(&Attribute) -> Option<Self> = $read;
                read(attribute)
            }

            fn to_attribute(&self) -> Attribute {
                let write: fn(&Self) -> Attribute = $write;
                write(self)
            }
        }
    )+};
}

attribute_values! {
    // Some formats keep a boolean as an integer.
    bool: |found| found.as_bool().or(found.as_int().map(|int| int != 0)), |&flag| Attribute::Bool(flag);
    i32: |found| found.as_int()?.try_into().ok(), |&int| Attribute::Int(int.into(), DType::I32);
    i64: Attribute::as_int, |&int| Attribute::Int(int, DType::I64);
    f32: |found| Some(found.as_float()? as f32), |&real| Attribute::float(real.into(), DType::F32);
    SmolStr: |found| found.as_str().map(Into::into), |text| Attribute::String(text.clone());
    Tensor: |found| found.as_tensor().cloned(), |tensor| Attribute::Dense(tensor.clone());
    DType: |found| found.as_type()?.element()?.plain(), |&dtype| Attribute::Type(Type::Scalar(dtype.into()).into());
}

impl<A: AttributeValue> AttributeValue for Vec<A> {
    fn from_attribute(attribute: &Attribute) -> Option<Self> {
        attribute.as_list()?.iter().map(A::from_attribute).collect()
    }

    fn to_attribute(&self) -> Attribute {
        Attribute::List(self.iter().map(A::to_attribute).collect())
    }
}
