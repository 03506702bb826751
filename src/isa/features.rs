//! The features of a subtarget: those of its CPU, then each `+feature` and `-feature` in turn.

use super::Subtarget;
use crate::machine::Facts;
use std::collections::BTreeSet;

#[derive(Clone)]
pub struct Features {
    facts: &'static Facts,
    enabled: BTreeSet<String>,
}

impl Features {
    /// Unknown CPUs and features are ignored, as other versions of LLVM name others.
    pub fn new(facts: &'static Facts, subtarget: &Subtarget, default_cpu: &str) -> Self {
        let cpu = if matches!(subtarget.cpu.as_str(), "" | "generic") { default_cpu } else { &subtarget.cpu };
        let mut features = Features { facts, enabled: BTreeSet::new() };
        for feature in facts.words(&format!("cpu={cpu}")).into_iter().flatten() {
            features.enable(feature);
        }
        for change in subtarget.features.split(',').filter(|change| !change.is_empty()) {
            match change.strip_prefix('-') {
                Some(feature) => features.disable(feature),
                None => features.enable(change.trim_start_matches('+')),
            }
        }
        features
    }

    fn implied_by(&self, feature: &str) -> impl Iterator<Item = &'static str> + use<> {
        self.facts.words(&format!("+{feature}")).into_iter().flatten()
    }

    fn enable(&mut self, feature: &str) {
        if self.enabled.insert(feature.to_owned()) {
            for implied in self.implied_by(feature) {
                self.enable(implied);
            }
        }
    }

    fn disable(&mut self, feature: &str) {
        if self.enabled.remove(feature) {
            let dependants: Vec<String> = self
                .enabled
                .iter()
                .filter(|other| self.implied_by(other).any(|implied| implied == feature))
                .cloned()
                .collect();
            for dependant in dependants.iter() {
                self.disable(dependant);
            }
        }
    }

    pub fn has(&self, feature: &str) -> bool {
        self.enabled.contains(feature)
    }

    /// The names of the registers that `+reserve-NAME` takes from the compiler.
    pub fn reserved_names(&self) -> impl Iterator<Item = &str> {
        self.enabled.iter().filter_map(|feature| feature.strip_prefix("reserve-"))
    }
}
