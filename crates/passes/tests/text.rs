//! Runs the cases in the `.mlir` files of this folder, which lines of `// -----` part.
//!
//! A case is MLIR text with directives, which are comments that start with a lowercase word and a colon:
//!
//! - `passes: NAME...` runs these passes.
//! - `applies: RULE...` needs each rule to apply, and `declines: RULE "REASON"` needs it to decline so.
//! - `fails: "CAUSE"` needs a pass to fail so.
//! - `numerics: unchecked` is for ops that the reference evaluator cannot run. All other cases must keep their results.
//! - `expect:` comes last, with `unchanged` or with the printed result below it. `UPDATE_EXPECT=1` writes it anew.

mod common;

use std::fs;
use std::path::PathBuf;

use tensmith_ir::rewrite::{Decline, Remark};
use tensmith_ir::{Effects, OpDef, Role, text};
use tensmith_passes::{ALL, Pass, Work};

const SEPARATOR: &str = "\n// -----\n";
const EXPECT: &str = "// expect:";

/// A dialect of which passes know only roles and effects. Any other op of it is unknown, and may do anything.
static OTHER: [OpDef; 7] = [
    OpDef::new("other.call", Role::Call { callee: "f" }, Effects::Unknown),
    OpDef::new("other.case", Role::Branch, Effects::Pure),
    OpDef::new("other.loop", Role::Loop, Effects::Pure),
    OpDef::new("other.yield", Role::Terminator, Effects::Pure),
    OpDef::new("other.pure", Role::Plain, Effects::Pure),
    OpDef::new("other.read", Role::Plain, Effects::Reads),
    OpDef::new("other.write", Role::Plain, Effects::Writes),
];

#[derive(Default)]
struct Case<'t> {
    /// All that is ahead of the expected text.
    input: &'t str,
    passes: Vec<&'static Pass>,
    applies: Vec<&'t str>,
    declines: Vec<(&'t str, &'t str)>,
    fails: Option<&'t str>,
    is_unchecked: bool,
}

impl<'t> Case<'t> {
    fn read(text: &'t str) -> Result<Self, String> {
        let mut case = Self { input: text.split_once(EXPECT).map_or(text, |(input, _)| input), ..Self::default() };
        let comments = case.input.lines().filter_map(|line| line.trim().strip_prefix("//")?.trim().split_once(':'));
        for (key, value) in comments.filter(|(key, _)| key.bytes().all(|byte| byte.is_ascii_lowercase())) {
            match (key, &value.trim().split('"').collect::<Vec<_>>()[..]) {
                ("passes", [names]) => {
                    let find = |name| ALL.iter().find(|pass| pass.name == name).ok_or(format!("no pass `{name}`"));
                    case.passes = names.split(' ').map(find).collect::<Result<_, _>>()?;
                }
                ("applies", [rules]) => case.applies.extend(rules.split(' ')),
                ("declines", [rule, reason, ""]) => case.declines.push((rule.trim(), reason)),
                ("fails", ["", cause, ""]) => case.fails = Some(cause),
                ("numerics", ["unchecked"]) => case.is_unchecked = true,
                _ => return Err(format!("unknown directive `{key}:{value}`")),
            }
        }
        if case.passes.is_empty() { Err("it names no pass".into()) } else { Ok(case) }
    }

    /// Checks the directives, and gives the case's text as it ought to be.
    fn run(&self) -> Result<String, String> {
        let other = |name: &str| OTHER.iter().find(|def| def.name == name);
        let before = text::parse(self.input, &[tensmith_ops::dialect, other]).map_err(|error| error.to_string())?;
        let mut after = before.clone();
        let remarks = match (common::run(&mut after, self.passes.iter().copied()), self.fails) {
            (Ok(remarks), None) => remarks,
            (Ok(_), Some(_)) => return Err("no pass failed".into()),
            (Err(fault), Some(cause)) if fault.to_string().contains(cause) => return Ok(self.input.into()),
            (Err(fault), _) => return Err(fault.to_string()),
        };
        self.check_remarks(&remarks)?;
        if !self.is_unchecked {
            common::compare_results(&before, &after, &remarks)?;
        }
        let printed = after.to_string();
        if printed == before.to_string() {
            return Ok(format!("{}{EXPECT} unchanged\n", self.input));
        }
        let functions = printed.lines().filter(|line| line.starts_with(' '));
        Ok(functions.fold(format!("{}{EXPECT}\n", self.input), |text, line| text + "// " + line + "\n"))
    }

    fn check_remarks(&self, remarks: &[Remark]) -> Result<(), String> {
        let outcomes = |rule| remarks.iter().filter(move |remark| remark.rule == rule).map(|remark| &remark.declined);
        let complain =
            |rule, wish: &str| format!("`{rule}` must {wish}, but gave {:?}", Vec::from_iter(outcomes(rule)));
        if let Some(rule) = self.applies.iter().find(|rule| !outcomes(**rule).any(Option::is_none)) {
            return Err(complain(*rule, "apply"));
        }
        for &(rule, reason) in &self.declines {
            if !outcomes(rule).any(|found| matches!(found, Some(Decline::Because(why)) if why.contains(reason))) {
                return Err(complain(rule, &format!("decline with \"{reason}\"")));
            }
        }
        Ok(())
    }
}

fn files() -> Vec<(PathBuf, String)> {
    let entries = fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests")).unwrap();
    let paths = entries.map(|entry| entry.unwrap().path()).filter(|path| path.extension() == Some("mlir".as_ref()));
    paths.map(|path| (path.clone(), fs::read_to_string(path).unwrap())).collect()
}

#[test]
fn cases_give_what_they_expect() {
    let (updates, mut failures) = (std::env::var_os("UPDATE_EXPECT").is_some(), Vec::new());
    for (path, text) in files() {
        let (mut line, mut updated) = (1, Vec::new());
        for case in text.split(SEPARATOR) {
            let (outcome, place) = (Case::read(case).and_then(|case| case.run()), format!("{}:{line}", path.display()));
            match &outcome {
                Ok(found) if updates || found == case => {}
                Ok(found) => failures.push(format!("{place}: if this is right, set UPDATE_EXPECT=1:\n{found}")),
                Err(cause) => failures.push(format!("{place}: {cause}")),
            }
            updated.push(outcome.unwrap_or(case.into()));
            line += [case, SEPARATOR].concat().matches('\n').count();
        }
        if updates {
            // Moved into place, since another test may be reading the file.
            let draft = path.with_extension("draft");
            fs::write(&draft, updated.join(SEPARATOR)).and_then(|()| fs::rename(draft, path)).unwrap();
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

#[test]
fn every_pass_has_a_case_and_every_rule_both_applies_and_declines() {
    let files = files();
    let cases: Vec<Case> = files.iter().flat_map(|(_, text)| text.split(SEPARATOR)).flat_map(Case::read).collect();
    let mut missing = Vec::new();
    for pass in ALL {
        if !cases.iter().flat_map(|case| &case.passes).any(|run| run.name == pass.name) {
            missing.push(format!("passes: {}", pass.name));
        }
        let Work::Rules(rules) = pass.work else { continue };
        for name in rules.iter().copied().flatten().map(|rule| rule.name) {
            if !cases.iter().any(|case| case.applies.contains(&name)) {
                missing.push(format!("applies: {name}"));
            }
            if !cases.iter().flat_map(|case| &case.declines).any(|&(rule, _)| rule == name) {
                missing.push(format!("declines: {name}"));
            }
        }
    }
    assert!(missing.is_empty(), "no case has {missing:#?}");
}

#[test]
fn a_case_fails_unless_its_directives_are_known_and_hold() {
    let function = "func.func @f(%x: tensor<2xf32>) -> tensor<2xf32> { return %x : tensor<2xf32> }";
    for (directive, complaint) in [
        ("aplies: fuse_bias", "unknown directive"),
        ("passes: fuze", "no pass `fuze`"),
        ("applies: fuse_bias", "must apply"),
        ("declines: fuse_bias \"widens\"", "must decline"),
        ("fails: \"calls itself\"", "no pass failed"),
    ] {
        let found = Case::read(&format!("// passes: fuse\n// {directive}\n{function}")).and_then(|case| case.run());
        assert!(found.as_ref().is_err_and(|found| found.contains(complaint)), "{directive}: {found:?}");
    }
}
