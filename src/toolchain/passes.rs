//! llc's machine passes: their names, and the order in which a given llc runs them.

use super::program::Program;
use super::tools::capture;
use anyhow::{Result, ensure};
use std::path::Path;

/// The stretch that mirtool covers, in order, with the passes that all targets have there.
pub const STRETCH: [&str; 26] = [
    "machine-sink",
    "peephole-opt",
    "dead-mi-elimination",
    "detect-dead-lanes",
    "init-undef",
    "processimpdefs",
    "unreachable-mbb-elimination",
    "livevars",
    "phi-node-elimination",
    "twoaddressinstruction",
    "liveintervals",
    "register-coalescer",
    "rename-independent-subregs",
    "machine-scheduler",
    "virtregmap",
    "greedy",
    "virtregrewriter",
    "regallocscoringpass",
    "stack-slot-coloring",
    "machine-cp",
    "machinelicm",
    "removeredundantdebugvalues",
    "fixup-statepoint-caller-saved",
    "postra-machine-sink",
    "shrink-wrap",
    "prologepilog",
];

const OTHERS: &str = "block-placement branch-folder branch-relaxation break-false-deps cfi-fixup cfi-instr-inserter \
    early-ifcvt early-machinelicm early-tailduplication expand-isel-pseudos fentry-insert finalize-isel funclet-layout \
    if-converter implicit-null-checks instruction-select irtranslator kcfi legalizer live-debug-values livedebugvalues \
    livedebugvars localizer localstackalloc lrshrink machine-combiner machine-cse machine-latecleanup machine-outliner \
    mir-canonicalizer mir-debugify mir-namer mir-strip-debug opt-phis patchable-function pipeliner post-RA-hazard-rec \
    post-RA-sched post-ra-pseudos postmisched postrapseudos process-imp-defs regallocbasic regallocfast regbankselect \
    remove-loads-into-fake-uses remove-redundant-debug-values stack-coloring stack-frame-layout stackmap-liveness \
    tailduplication tileconfig tilepreconfig unpack-mi-bundles xray-instrumentation";

const TARGET_PREFIXES: [&str; 6] = ["aarch64-", "amdgpu-", "gcn-", "riscv-", "si-", "x86-"];

/// Whether llc has a machine pass called `name`, as far as the name tells.
pub fn is_llcs(name: &str) -> bool {
    let name = name.split('<').next().unwrap_or_default();
    STRETCH.contains(&name)
        || OTHERS.split(' ').any(|known| known == name)
        || TARGET_PREFIXES.iter().any(|prefix| name.starts_with(prefix))
}

/// One run of a pass.
#[derive(Debug, PartialEq, Eq)]
pub struct PassRun {
    pub name: String,
    /// How many runs of it come earlier.
    pub instance: usize,
}

impl PassRun {
    /// As `-stop-after` takes it.
    pub fn spelled(&self) -> String {
        if self.instance == 0 { self.name.clone() } else { format!("{},{}", self.name, self.instance) }
    }
}

/// The machine passes that llc runs on `program`, for `triple`. They do not depend on the code, so an empty function
/// shows them.
pub fn pipeline_of(program: &Program, triple: &str, scratch: &Path) -> Result<Vec<PassRun>> {
    let stub = scratch.join("empty.ll");
    std::fs::write(&stub, format!("target triple = \"{triple}\"\ndefine void @f() {{\n  ret void\n}}\n"))?;
    let output = capture(program.llc()?.args(["-print-after-all", "-filetype=null"]).arg(stub))?;
    let runs = read_dumps(&String::from_utf8_lossy(&output.stderr));
    ensure!(!runs.is_empty(), "llc -print-after-all shows no machine pass");
    Ok(runs)
}

/// The heading of a dump ends with the pass's name in parentheses. Only a machine pass's starts with `#`.
fn read_dumps(dumps: &str) -> Vec<PassRun> {
    let mut runs: Vec<PassRun> = Vec::new();
    for heading in dumps.lines().filter(|line| line.starts_with("# *** IR Dump After ")) {
        let Some((_, rest)) = heading.rsplit_once('(') else { continue };
        let name = rest.split(')').next().unwrap_or_default();
        // llc cannot stop at these, and none changes the code.
        if !["slotindexes", "regallocscoringpass"].contains(&name) && !name.ends_with("-asm-printer") {
            let instance = runs.iter().filter(|run| run.name == name).count();
            runs.push(PassRun { name: name.into(), instance });
        }
    }
    runs
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn runs_of_one_pass_are_numbered() {
        let dumps = "*** IR Dump After Verifier (verify) ***\n# *** IR Dump After A (b) C (machine-cp) ***:\n\
                     # *** IR Dump After Numbering (slotindexes) ***:\n# *** IR Dump After A (machine-cp) ***:\n";
        assert_eq!(read_dumps(dumps).iter().map(PassRun::spelled).collect::<Vec<_>>(), ["machine-cp", "machine-cp,1"]);
    }
}
