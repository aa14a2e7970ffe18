//! The searches, which try candidates on samples set aside: for the best tuning, and for the cheapest mix of modes.

use rayon::prelude::*;
use rustc_hash::FxHashMap;
use tensmith_ir::Module;

use crate::draft::{Draft, Tuning};
use crate::flow::Kind;
use crate::modes::Modes;
use crate::{Effort, Error, Judge, Mode, Recipe, Report, Result, Rule, Samples};

/// A candidate must gain this much to replace the best so far: less may be chance.
const LEAST_GAIN_DB: f64 = 0.3;
/// How far past a least SQNR the search aims, so that other samples reach it too.
const MARGIN_DB: f64 = 0.5;
/// How many runs of layers have their noise measured.
const MOST_PARTS: usize = 48;

pub fn search(draft: Draft, samples: Option<&dyn Samples>, judge: &Judge) -> Result<(Module, Report)> {
    let (options, is_thorough) = (draft.options, draft.options.effort == Effort::High);
    let draft = if is_thorough { best_tuning(draft, judge)? } else { draft };
    let finish = |draft: &Draft| {
        let plain = Candidate::new(draft, None, judge)?;
        let compensated = is_thorough.then(|| Candidate::new(draft, samples, judge)).transpose()?;
        Ok::<_, Error>(compensated.filter(|compensated| compensated.db > plain.db).unwrap_or(plain))
    };
    let mut best = finish(&draft)?;
    if let Some(goal) = options.min_sqnr.filter(|&goal| best.db < goal + MARGIN_DB) {
        best = finish(&Draft { recipe: cheapest_mix(&draft, goal, judge)?, ..draft })?;
    }
    Ok((best.module, best.report))
}

struct Candidate {
    module: Module,
    report: Report,
    db: f64,
}

impl Candidate {
    /// Each is equalized anew: stretching changes a clamp's results, which a layer that is left in float must keep.
    fn new(draft: &Draft, samples: Option<&dyn Samples>, judge: &Judge) -> Result<Self> {
        let (module, report) = draft.equalized().quantize(samples)?;
        Ok(Self { db: judge(&module)?, module, report })
    }
}

/// Changes one setting at a time, and keeps what gains.
fn best_tuning<'a>(mut best: Draft<'a>, judge: &Judge) -> Result<Draft<'a>> {
    let changes: [fn(Tuning) -> Tuning; 7] = [
        |tuning| Tuning { stretch_cost: tuning.stretch_cost / 8.0, ..tuning },
        |tuning| Tuning { stretch_cost: tuning.stretch_cost / 8.0, ..tuning },
        |tuning| Tuning { stretch_cost: tuning.stretch_cost * 64.0, ..tuning },
        |tuning| Tuning { clip_penalty: tuning.clip_penalty / 8.0, ..tuning },
        |tuning| Tuning { clip_penalty: tuning.clip_penalty / 8.0, ..tuning },
        |tuning| Tuning { clip_penalty: tuning.clip_penalty * 64.0, ..tuning },
        |tuning| Tuning { corrects_bias: false, ..tuning },
    ];
    let mut best_db = Candidate::new(&best, None, judge)?.db;
    for change in changes {
        let tuned = Draft { tuning: change(best.tuning), ..best.clone() };
        let db = Candidate::new(&tuned, None, judge)?.db;
        if db > best_db + LEAST_GAIN_DB {
            (best_db, best) = (db, tuned);
        }
    }
    Ok(best)
}

/// Layers that follow each other, and get one mode.
struct Part {
    layers: Vec<String>,
    /// Its share of the model's multiplications and results.
    cost: f64,
    /// In the outputs, as a share of their signal, with this part alone quantized.
    noise: f64,
}

/// The modes that a layer can be given, from the narrowest, with about what each costs beside `int8`.
fn ladder(draft: &Draft) -> Vec<(Mode, f64)> {
    let all = [(Mode::Int8, 1.0), (Mode::Int16, 2.0), (Mode::Float, 4.0)].into_iter();
    let allowed = all.filter(|&(mode, _)| mode != Mode::Float || !draft.options.integer_only);
    allowed.skip_while(|&(mode, _)| mode != draft.options.recipe.mode).collect()
}

/// Noise from separate layers adds up. So this measures each part's, orders the steps up the ladder by the noise that
/// they remove for their cost, and finds by trial how many of them the goal takes.
fn cheapest_mix(draft: &Draft, goal: f64, judge: &Judge) -> Result<Recipe> {
    let (ladder, options) = (ladder(draft), draft.options);
    // A part is measured among floats, which the result may not have.
    let lenient = crate::Options { integer_only: false, input_type: None, output_type: None, ..options.clone() };
    let noise = |layers: &[String], mode: Mode| {
        let recipe =
            Recipe { mode: Mode::Float, inputs: options.recipe.inputs.clone(), rules: rules(layers, mode).collect() };
        let alone = Draft { options: &lenient, recipe, ..draft.clone() };
        Ok::<_, Error>(10f64.powf(-Candidate::new(&alone, None, judge)?.db / 10.0))
    };
    let parts = split(draft, |layers| noise(layers, ladder[0].0))?;
    let steps_of = |(index, part): (usize, &Part)| {
        let mut from = (part.noise, ladder[0].1);
        let mut steps = Vec::new();
        for (rung, &(mode, cost)) in ladder.iter().enumerate().skip(1) {
            let to = if mode == Mode::Float { 0.0 } else { noise(&part.layers, mode)? };
            // A step that removes little is skipped on the way to a later one that removes more.
            let (skipping, stepping) = ((part.noise - to) / (cost - ladder[0].1), (from.0 - to) / (cost - from.1));
            steps.push((skipping.min(stepping) / part.cost, index, rung));
            from = (to, cost);
        }
        Ok(steps)
    };
    let mut steps: Vec<_> = parts.par_iter().enumerate().map(steps_of).collect::<Result<Vec<_>>>()?.concat();
    steps.sort_by(|a, b| b.0.total_cmp(&a.0));
    let recipe_after = |count: usize| {
        let mut recipe = options.recipe.clone();
        for (index, part) in parts.iter().enumerate() {
            let rung = steps[..count].iter().filter(|step| step.1 == index).map(|step| step.2).max();
            recipe.rules.extend(rung.into_iter().flat_map(|rung| rules(&part.layers, ladder[rung].0)));
        }
        recipe
    };
    let reached =
        |count| Candidate::new(&Draft { recipe: recipe_after(count), ..draft.clone() }, None, judge).map(|it| it.db);
    let (mut too_few, mut enough) = (0, steps.len());
    if let Some(best) = Some(reached(enough)?).filter(|&best| best < goal) {
        return Err(Error::Usage(format!(
            "no mix of modes reaches {goal} dB: the widest that the options allow gives {best:.1} dB; lower \
             `--min-sqnr`, or drop `--integer-only`, `--io-type` or rules of the recipe"
        )));
    }
    while enough - too_few > 1 {
        let middle = too_few.midpoint(enough);
        *(if reached(middle)? >= goal + MARGIN_DB { &mut enough } else { &mut too_few }) = middle;
    }
    Ok(recipe_after(enough))
}

fn rules(layers: &[String], mode: Mode) -> impl Iterator<Item = Rule> {
    layers.iter().map(move |layer| Rule { layer: Some(layer.clone()), op: None, mode })
}

/// The layers that the search may change, with the noisiest runs of them halved again and again.
fn split(draft: &Draft, noise: impl Fn(&[String]) -> Result<f64> + Sync) -> Result<Vec<Part>> {
    let (layers, costs) = free_layers(draft);
    let part = |range: std::ops::Range<usize>| {
        let (layers, cost) = (layers[range.clone()].to_vec(), costs[range.clone()].iter().sum());
        Ok::<_, Error>((range, Part { noise: noise(&layers)?, layers, cost }))
    };
    let mut parts = vec![part(0..layers.len())?];
    while parts.len() < MOST_PARTS {
        let stake = |at: &usize| parts[*at].1.noise * parts[*at].1.cost;
        let divisible = (0..parts.len()).filter(|&at| parts[at].0.len() > 1);
        let Some(at) = divisible.max_by(|a, b| stake(a).total_cmp(&stake(b))) else { break };
        let (start, end) = (parts[at].0.start, parts[at].0.end);
        let (first, second) = rayon::join(|| part(start..start.midpoint(end)), || part(start.midpoint(end)..end));
        parts.splice(at..=at, [first?, second?]);
    }
    Ok(parts.into_iter().map(|(_, part)| part).collect())
}

/// The names of the layers that round and that no rule matches, in order, and about what each costs.
fn free_layers(draft: &Draft) -> (Vec<String>, Vec<f64>) {
    let (Draft { module, flow, .. }, modes) = (draft, Modes::new(draft));
    let (mut places, mut layers) = (FxHashMap::default(), Vec::new());
    for (id, node) in flow.nodes.iter().enumerate() {
        if node.kind != Kind::Op || node.moves() || modes.of(id) == Mode::Float || modes.is_ruled(id) {
            continue;
        }
        let place = *places.entry(module[node.op].location().to_string()).or_insert_with_key(|layer| {
            layers.push((layer.clone(), 0.0));
            layers.len() - 1
        });
        // Moving an element through memory takes about as long as some multiplications do.
        let types = node.values().filter_map(|value| module.tensor_type(value));
        let elements = types.map(|ty| ty.shape.iter().filter_map(|size| size.fixed()).product::<i64>());
        layers[place].1 += 1.0 + draft.work(id) + 8.0 * elements.sum::<i64>() as f64;
    }
    layers.into_iter().unzip()
}
