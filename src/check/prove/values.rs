//! Decides whether two programs, whose stacks have been resolved, do the same.

use super::aliases::Aliases;
use super::blame::Blame;
use super::effects::{Pairing, UNPAIRED};
use super::equality::{Failure, Prover};
use super::execute::{Demand, execute};
use super::finding::{Doubt, Finding};
use super::fingerprints::Fingerprints;
use super::graph::Graph;
use super::keys::Keys;
use super::product::Product;
use super::steps::{Effect, Program};
use super::storage::Storage;
use super::{AFTER, BEFORE, idle_branches, traps};
use crate::ir::Source;

pub fn compare(
    mut programs: [Program; 2],
    storage: &Storage,
    keys: &Keys,
    ir: Option<&dyn Source>,
    pairs: &mut Option<Vec<[u32; 2]>>,
) -> Result<(), Doubt> {
    let Err(doubt) = compare_as_they_are(&programs, storage, keys, ir, pairs) else { return Ok(()) };
    if idle_branches::decision_count(&programs[BEFORE]) == idle_branches::decision_count(&programs[AFTER]) {
        return Err(doubt);
    }
    // With a branch more or less, the graphs may have been paired amiss.
    if programs.each_mut().map(idle_branches::remove).contains(&true) {
        return compare_as_they_are(&programs, storage, keys, ir, pairs);
    }
    Err(doubt)
}

fn compare_as_they_are(
    programs: &[Program; 2],
    storage: &Storage,
    keys: &Keys,
    ir: Option<&dyn Source>,
    pairs: &mut Option<Vec<[u32; 2]>>,
) -> Result<(), Doubt> {
    let aliases = &Aliases::new(programs[BEFORE].function, ir);
    let product = Product::new(programs)?;
    let mut graph = Graph::new(programs);
    let traces = [BEFORE, AFTER].map(|side| execute(&mut graph, &product, storage, side));
    let prints = Fingerprints::new(&graph, &product, keys);
    let mut pairing =
        Pairing { graph: &graph, prints: &prints, aliases, keys, partners: vec![UNPAIRED; graph.nodes.len()] };
    for station in 0..product.stations.len() as u32 {
        pairing.station(&traces, station).map_err(|doubt| doubt.only_if(product.is_one_to_one))?;
    }
    let partners = pairing.partners;
    let mut prover = Prover::new((graph, prints, partners), &product, keys, aliases, &traces);
    // Other differences mean something only once the graphs are known to be paired rightly.
    let mut effects = traces[BEFORE].effects.clone();
    if !product.is_one_to_one {
        effects.sort_by_key(|&node| prover.graph.step_of(node).is_some_and(|step| step.effect() != Effect::Decision));
    }
    for old in effects {
        if let Err(failure) = prover.prove_effect([old, prover.partners[old as usize]]) {
            let is_decision = prover.graph.step_of(old).is_some_and(|step| step.effect() == Effect::Decision);
            return Err(Blame::new(&prover, storage).doubt(failure).only_if(product.is_one_to_one || !is_decision));
        }
    }
    for demand in &traces[AFTER].demands {
        if let Err(failure) = prover.prove_values(demand.values.map(|value| prover.graph.value(value).into())) {
            return Err(unmet(&prover, storage, demand, failure));
        }
    }
    if let Some(pairs) = pairs {
        *pairs = prover.matched_instructions();
    }
    traps::check(&mut prover)
}

fn unmet(prover: &Prover, storage: &Storage, demand: &Demand, failure: Failure) -> Doubt {
    let program = &prover.graph.programs[AFTER];
    let after = program.source_of(&program.steps[demand.step as usize]);
    let reworded = |mut finding: Box<Finding>| {
        if let Some(expected) = &mut finding.expected {
            expected.at = None;
        }
        Box::new(Finding { message: demand.complaint.into(), before: None, after, ..*finding })
    };
    match Blame::new(prover, storage).doubt(failure) {
        Doubt::Wrong(finding) => Doubt::Wrong(reworded(finding)),
        Doubt::Unsupported(finding) => Doubt::Unsupported(reworded(finding)),
    }
}
