//! What to run, for which target, and what to say about it.

use super::Error;
use super::selection::{passes_named, unknown};
use super::table::{Pass, knobs};
use crate::context::policies::{Candidate, Policies};
use crate::knobs::Settings;
use crate::mir::Function;
use crate::text::Style;
use std::panic::RefUnwindSafe;
use std::sync::Arc;

/// The values of `-frame-pointer`.
pub(crate) const FRAME_POINTER_POLICIES: [&str; 5] = ["all", "non-leaf", "non-leaf-no-reserve", "reserved", "none"];

/// Choices of the command line that stand in for, or override, what the IR module says.
#[derive(Clone, Default)]
pub(crate) struct TargetChoice {
    pub triple: Option<String>,
    pub architecture: Option<String>,
    pub cpu: Option<String>,
    pub features: Vec<String>,
    pub abi: Option<String>,
    pub frame_pointer: Option<String>,
}

impl TargetChoice {
    /// What llc's `flags` say of the target.
    pub fn from_llc_flags(flags: &[String]) -> Self {
        let values = |name: &'static str| {
            flags.iter().enumerate().filter_map(move |(position, flag)| {
                match flag.trim_start_matches('-').strip_prefix(name)? {
                    "" => flags.get(position + 1).cloned(),
                    rest => rest.strip_prefix('=').map(String::from),
                }
            })
        };
        TargetChoice {
            triple: values("mtriple").next_back(),
            architecture: values("march").next_back(),
            cpu: values("mcpu").next_back(),
            features: values("mattr").filter(|list| !list.is_empty()).collect(),
            abi: values("target-abi").next_back(),
            frame_pointer: values("frame-pointer").next_back(),
        }
    }

    /// The same choices, for llc or for mirtool.
    pub fn as_flags(&self) -> Vec<String> {
        let features = (!self.features.is_empty()).then(|| self.features.join(","));
        let choices = [
            ("mtriple", &self.triple),
            ("march", &self.architecture),
            ("mcpu", &self.cpu),
            ("mattr", &features),
            ("target-abi", &self.abi),
            ("frame-pointer", &self.frame_pointer),
        ];
        choices.iter().filter_map(|(name, value)| Some(format!("-{name}={}", value.as_ref()?))).collect()
    }
}

/// Which states of a function go to the log.
#[derive(Clone, Default)]
pub(crate) struct Dumps {
    pub before: Vec<&'static Pass>,
    pub after: Vec<&'static Pass>,
    pub changes: bool,
    /// Empty for all.
    pub functions: Vec<String>,
}

impl Dumps {
    pub fn watches(&self, function: &Function) -> bool {
        self.functions.is_empty() || self.functions.contains(&function.name)
    }
}

/// A pipeline of passes, with its target and knobs.
#[derive(Clone, Default)]
pub struct Options {
    pub(crate) passes: Vec<&'static Pass>,
    pub(crate) target: TargetChoice,
    pub(crate) settings: Settings,
    pub(crate) policies: Policies,
    pub(crate) style: Style,
    pub(crate) dumps: Dumps,
    pub(crate) traced: Vec<String>,
    pub(crate) makes_remarks: bool,
    pub(crate) verifies_each_pass: bool,
    pub(crate) verifies_coalescing: bool,
    /// How many runs of optional passes take place, if not all.
    pub(crate) bisect_limit: Option<usize>,
    pub(crate) proves_each_pass: bool,
    /// Zero for one a core.
    pub(crate) threads: usize,
}

/// Whether the runs of `pass` count towards the bisect limit.
pub(super) fn is_optional(pass: &Pass) -> bool {
    ["sink", "cleanup", "postra-sink", "shrink-wrap"].contains(&pass.names[0])
}

impl Options {
    /// `passes` is a comma-separated list, as for `-passes`.
    pub fn new(passes: &str) -> Result<Self, Error> {
        Ok(Options { passes: passes_named(passes)?, ..Options::default() })
    }

    /// What is left of the bisect limit when the function with this `number` has its turn.
    pub(crate) fn bisect_limit_at(&self, number: usize) -> Option<usize> {
        let runs_each = self.passes.iter().filter(|pass| is_optional(pass)).count();
        Some(self.bisect_limit?.saturating_sub(number * runs_each))
    }

    /// Overrides the module's target triple, as `-mtriple` does.
    pub fn set_triple(&mut self, triple: &str) {
        self.target.triple = Some(triple.to_owned());
    }

    /// Overrides the triple's architecture, as `-march` does.
    pub fn set_architecture(&mut self, architecture: &str) {
        self.target.architecture = Some(architecture.to_owned());
    }

    /// The CPU of functions that name none, as for `-mcpu`.
    pub fn set_cpu(&mut self, cpu: &str) {
        self.target.cpu = Some(cpu.to_owned());
    }

    /// Turns features on or off, as `-mattr` does: `"+zba,-c"`.
    pub fn add_features(&mut self, features: &str) {
        self.target.features.extend(features.split(',').map(str::to_owned));
    }

    /// Overrides the module's ABI, as `-target-abi` does.
    pub fn set_abi(&mut self, abi: &str) {
        self.target.abi = Some(abi.to_owned());
    }

    /// The frame pointers of functions that do not say, as for `-frame-pointer`.
    pub fn set_frame_pointer(&mut self, policy: &str) -> Result<(), Error> {
        if !FRAME_POINTER_POLICIES.contains(&policy) {
            return Err(unknown("frame-pointer policy", policy, FRAME_POINTER_POLICIES.into_iter()));
        }
        self.target.frame_pointer = Some(policy.to_owned());
        Ok(())
    }

    /// How many functions to work on at once, as for `-j`. Zero is one a core.
    pub fn set_threads(&mut self, threads: usize) {
        self.threads = threads;
    }

    /// Has `greedy` take intervals from the highest priority down. Those that wait to be split still come last.
    pub fn set_priority(&mut self, priority: impl Fn(&Candidate) -> f32 + Send + Sync + RefUnwindSafe + 'static) {
        self.policies.priority = Some(Arc::new(priority));
    }

    /// Has `greedy` ask `allows(evictor, victim)` before it takes a register away. An interval that cannot be spilled
    /// evicts without asking.
    pub fn set_eviction(
        &mut self,
        allows: impl Fn(&Candidate, &Candidate) -> bool + Send + Sync + RefUnwindSafe + 'static,
    ) {
        self.policies.eviction = Some(Arc::new(allows));
    }

    /// Has `greedy` ask for the weight of each interval that can be spilled. The lighter give way. A weight is held
    /// between zero and `f32::MAX`.
    pub fn set_spill_weight(&mut self, weight: impl Fn(&Candidate) -> f32 + Send + Sync + RefUnwindSafe + 'static) {
        self.policies.spill_weight = Some(Arc::new(weight));
    }

    /// Sets a knob by its command-line name, less the dash.
    pub fn set_knob(&mut self, name: &str, value: &str) -> Result<(), Error> {
        let knob = knobs()
            .find(|knob| knob.name == name)
            .ok_or_else(|| unknown("knob", name, knobs().map(|knob| knob.name)))?;
        self.settings.set(knob, knob.parse(value).map_err(|complaint| Error::Usage(format!("-{name}: {complaint}")))?);
        Ok(())
    }

    /// Has every pass's result verified, and proved to compute what its input did.
    pub fn check_each_pass(&mut self) {
        self.verifies_each_pass = true;
        self.proves_each_pass = true;
    }

    pub(crate) fn transforms(&self) -> bool {
        self.passes.iter().any(|pass| pass.transforms())
    }
}
