//! A GPU function needs the registers of its callees too: a fixed point over the calls within a file.

use super::stats::FunctionStats;
use super::waves::WaveStats;
use rustc_hash::FxHashMap;

/// Adds to the registers of each GPU function those of its callees. As llc does, it takes an unknown callee to
/// need what any function of the file does.
pub fn include_callees(functions: &mut [FunctionStats]) {
    let numbers: FxHashMap<String, usize> = functions.iter().map(|function| function.name.clone()).zip(0..).collect();
    let is_callable = |&number: &usize| functions[number].residency.as_ref().is_some_and(|own| !own.is_entry);
    let callable: Vec<usize> = (0..functions.len()).filter(is_callable).collect();
    let mut edges = Vec::new();
    for (caller, function) in functions.iter().enumerate().filter(|(_, function)| function.residency.is_some()) {
        let known = function.calls.iter().map(|call| numbers.get(call.callee.as_ref()?).copied());
        let callees = known.collect::<Option<Vec<usize>>>().unwrap_or_else(|| callable.clone());
        edges.extend(callees.into_iter().map(|callee| (caller, callee)));
    }
    let mut has_grown = true;
    while std::mem::take(&mut has_grown) {
        for &(caller, callee) in &edges {
            if let (Some(theirs), Some(own)) = (functions[callee].residency.clone(), &mut functions[caller].residency) {
                has_grown |= own.include(&theirs);
            }
        }
    }
    for function in functions {
        function.waves = function.residency.as_ref().map(WaveStats::from);
    }
}
