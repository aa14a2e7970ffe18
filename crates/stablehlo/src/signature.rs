//! What a module says of itself: JAX's conventions for its entry point, and ours for its host.

use rustc_hash::FxHashSet;
use tensmith_ir::{Attribute, Attributes, Builder, DType, Function, Module, Signature, SmolStr, Tensor, Value};

const HOST_CHECKSUM: &str = "tensmith.host_checksum";

/// The checksum of the file with the host's part, if a module is the device's.
pub fn host_checksum(module: &Module) -> Option<i64> {
    module[module.root()].attributes().get(HOST_CHECKSUM)?.as_int()
}

/// Marks a module as the device's part of a pair.
pub fn set_host_checksum(module: &mut Module, checksum: i64) {
    module.attributes_mut(module.root()).set(HOST_CHECKSUM, Attribute::Int(checksum, DType::I64));
}

/// The attributes of one of a function's arguments or results.
fn annotations<'m>(module: &'m Module, function: Function, list: &str, index: usize) -> Option<&'m Attributes> {
    module[function.op].attributes().get(list)?.as_list()?.get(index)?.as_dict()
}

/// A module that was exported for several platforms takes the index of one first. This fixes it to the CPU's, if that
/// is among the `platforms`, and to the first otherwise.
pub fn choose_platform(module: &mut Module, platforms: &[impl AsRef<str>]) {
    let Some(main) = module.function("main") else { return };
    let constant = annotations(module, main, "arg_attrs", 0).and_then(|own| own.get("jax.global_constant")?.as_str());
    let is_taken = platforms.len() > 1 || constant == Some("_platform_index");
    let ends = module.arguments(main.body).first().copied().zip(module.ops(main.body).next());
    let Some((argument, first)) = ends.filter(|_| is_taken) else { return };
    let index = platforms.iter().position(|platform| platform.as_ref().eq_ignore_ascii_case("cpu")).unwrap_or(0);
    let dtype = module.ty(argument).element().and_then(|element| element.plain()).filter(|dtype| dtype.is_integer());
    let index = Tensor::from_ints(dtype.unwrap_or(DType::I32), &[], [index as i128]);
    let index = Builder::before(module, first).constant(index);
    module.replace_uses(argument, index);
    module.remove_argument(main.body, 0);
    if let Some(Attribute::List(each)) = module.attributes_mut(main.op).remove("arg_attrs") {
        module.attributes_mut(main.op).set("arg_attrs", Attribute::List(each.iter().skip(1).cloned().collect()));
    }
}

/// Gives a `main` that JAX wrote a signature, with the names of the Python function's arguments and results.
pub fn name_entry_point(module: &mut Module, key: &str) {
    choose_platform(module, &[""; 0]);
    let is_jax = module[module.root()].attributes().get("mhlo.num_partitions").is_some();
    let Some(main) = module.function("main").filter(|main| is_jax && main.signature(module).is_none()) else { return };
    let inputs = module.arguments(main.body).iter().map(|&argument| argument_path(module, argument));
    let outputs = (0..module.yielded(main.body).len()).map(|index| {
        let path = annotations(module, main, "res_attrs", index)?.get("jax.result_info")?.as_str()?;
        Some(path.strip_prefix("result").unwrap_or(path))
    });
    let signature = Signature { key: key.into(), inputs: names(inputs, "input"), outputs: names(outputs, "output") };
    main.set_signatures(module, &[signature]);
}

/// With symbolic sizes, `main` only checks them, and the names are those of the function that it calls.
fn argument_path(module: &Module, argument: Value) -> Option<&str> {
    let passed = module.uses(argument).iter().filter_map(|at| {
        let callee = module.function(module.callee(at.op).filter(|name| name.starts_with("_wrapped_jax_export"))?)?;
        module.arguments(callee.body).get(at.operand as usize).copied()
    });
    [argument].into_iter().chain(passed).find_map(|value| module.argument_location(value)?.name())
}

/// `batch['ids'][0]` becomes `batch_ids_0`. What has no name of its own goes by its position.
fn names<'a>(paths: impl Iterator<Item = Option<&'a str>>, unnamed: &str) -> Vec<SmolStr> {
    let mut taken = FxHashSet::default();
    let name = |(index, path): (usize, Option<&str>)| {
        let words = path.unwrap_or_default().split(|letter: char| !letter.is_alphanumeric() && letter != '_');
        let mut name = words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join("_");
        if !name.starts_with(|first: char| !first.is_numeric()) || name.starts_with("args_") {
            name = format!("{unnamed}_{index}");
        }
        while !taken.insert(name.clone()) {
            name.push('_');
        }
        name.into()
    };
    paths.enumerate().map(name).collect()
}
