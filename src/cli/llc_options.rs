//! The options that the main command takes because llc does, so that a RUN line needs only the tool's name changed.

use super::arguments::{self, bare, is_set, option, switch, word};
use crate::pipeline::Error;
use crate::pipeline::selection::{Point, passes_between};
use crate::pipeline::table::Pass;
use clap::{Arg, ArgMatches};

/// The value of an option that has no bearing.
#[derive(Clone, Copy)]
enum Takes {
    Boolean,
    Word,
    OneOf(&'static [&'static str]),
}

use Takes::{Boolean, OneOf, Word};

/// The options of llc's that have no bearing on mirtool's passes, by the reason.
const WITHOUT_BEARING: [(&str, &[(&str, Takes)]); 6] = [
    (
        "They act in instruction selection, which the input is past",
        &[
            ("relocation-model", OneOf(&["static", "pic", "dynamic-no-pic", "ropi", "rwpi", "ropi-rwpi"])),
            ("code-model", OneOf(&["tiny", "small", "kernel", "medium", "large"])),
            ("float-abi", Word),
            ("fp-contract", Word),
            ("enable-unsafe-fp-math", Boolean),
            ("fast-isel", Boolean),
            ("global-isel", Boolean),
            ("global-isel-abort", Word),
            ("emulated-tls", Boolean),
            ("tailcallopt", Boolean),
            ("exception-model", Word),
            ("disable-tail-calls", Boolean),
            ("riscv-v-vector-bits-min", Word),
            ("riscv-v-vector-bits-max", Word),
            ("aarch64-sve-vector-bits-min", Word),
            ("aarch64-sve-vector-bits-max", Word),
            ("amdgpu-ir-lower-kernel-arguments", Boolean),
        ],
    ),
    (
        "They act on assembly and object files",
        &[
            ("asm-verbose", Boolean),
            ("show-mc-encoding", Boolean),
            ("function-sections", Boolean),
            ("data-sections", Boolean),
            ("no-integrated-as", Boolean),
            ("riscv-no-aliases", Boolean),
            ("x86-asm-syntax", Word),
            ("aarch64-neon-syntax", Word),
            ("stack-size-section", Boolean),
        ],
    ),
    (
        "They act in passes that mirtool does not run",
        &[
            ("disable-copyprop", Boolean),
            ("disable-branch-fold", Boolean),
            ("disable-block-placement", Boolean),
            ("disable-machine-licm", Boolean),
            ("disable-postra-machine-licm", Boolean),
            ("disable-machine-cse", Boolean),
            ("disable-peephole", Boolean),
            ("disable-post-ra", Boolean),
            ("enable-misched", Boolean),
            ("enable-post-misched", Boolean),
            ("enable-tail-merge", Boolean),
            ("enable-machine-outliner", Boolean),
            ("enable-ipra", Boolean),
            ("no-x86-call-frame-opt", Boolean),
            ("debugify-and-strip-all-safe", Boolean),
        ],
    ),
    (
        "mirtool keeps the debug information and call-site records that the input has",
        &[
            ("debug-entry-values", Boolean),
            ("emit-call-site-info", Boolean),
            ("experimental-debug-variable-locations", Boolean),
        ],
    ),
    (
        "They choose among ways in which llc itself works; mirtool's result is right under each",
        &[
            ("enable-new-pm", Boolean),
            ("early-live-intervals", Boolean),
            ("enable-subreg-liveness", Boolean),
            ("no-phi-elim-live-out-early-exit", Boolean),
            ("optimize-regalloc", Boolean),
            ("homogeneous-prolog-epilog", Boolean),
            ("aarch64-stack-hazard-size", Word),
            ("aarch64-enable-zpr-predicate-spills", Boolean),
            ("amdgpu-use-amdgpu-trackers", Boolean),
            ("disable-verify", Boolean),
            ("verify-machine-dom-info", Boolean),
        ],
    ),
    (
        "The greedy allocator is the only one",
        &[
            ("regalloc", OneOf(&["greedy", "default"])),
            ("sgpr-regalloc", OneOf(&["greedy", "default"])),
            ("wwm-regalloc", OneOf(&["greedy", "default"])),
            ("vgpr-regalloc", OneOf(&["greedy", "default"])),
        ],
    ),
];

/// Each switch, with the pass that it leaves out of a stretch.
const DISABLERS: [(&str, &str); 3] = [
    ("disable-machine-sink", "machine-sink"),
    ("disable-postra-machine-sink", "postra-machine-sink"),
    ("disable-ssc", "stack-slot-coloring"),
];

pub const POINTS: [&str; 4] = ["start-before", "start-after", "stop-before", "stop-after"];

pub fn options() -> Vec<Arg> {
    let point = |name, help| option(name, "PASS", help).conflicts_with("passes");
    let mut acting = vec![
        point("start-before", "In place of -passes: run llc's pipeline from this pass on")
            .conflicts_with("start-after"),
        point("start-after", "The same, from the pass after this one"),
        point("stop-before", "End that pipeline before this pass").conflicts_with("stop-after"),
        point("stop-after", "End it after this pass"),
        Arg::new("O")
            .short('O')
            .value_name("LEVEL")
            .value_parser(["0", "1", "2", "3"])
            .help("The passes are the same at each level"),
        option("filetype", "TYPE", "null prints nothing; as in llc, the others print MIR")
            .value_parser(["asm", "obj", "null"]),
        option(
            "opt-bisect-limit",
            "N",
            "Skip the optional passes after their first N runs, a run being one pass on one function; -1 skips none",
        )
        .allow_hyphen_values(true)
        .value_parser(clap::value_parser!(i64).range(-1..)),
        switch("verify-coalescing", "Verify the input, and the result of coalesce"),
    ];
    acting.extend(DISABLERS.map(|(name, _)| switch(name, "Leave that pass out of the pipeline between two points")));
    let mut all: Vec<Arg> = acting.into_iter().map(|arg| arg.help_heading("As in llc")).collect();
    for &(name, takes) in WITHOUT_BEARING.iter().flat_map(|(_, options)| *options) {
        let arg = option(name, "VALUE", "").hide(true);
        all.push(match takes {
            Boolean => bare(arg),
            Word => arg,
            OneOf(words) => arg.value_parser(words.to_vec()),
        });
    }
    all
}

/// The table of the options without bearing, in Markdown.
pub fn reference() -> String {
    let mut table = "| Options | Why they have no bearing |\n|---|---|\n".to_owned();
    for (reason, options) in WITHOUT_BEARING {
        let names: Vec<String> = options.iter().map(|(name, _)| format!("`-{name}`")).collect();
        table += &format!("| {} | {reason} |\n", names.join(", "));
    }
    table
}

/// Whether llc would have gone on to assembly.
pub fn lacks_an_end(matches: &ArgMatches) -> bool {
    !["passes", "stop-before", "stop-after"].iter().any(|name| matches.contains_id(name)) && !prints_nothing(matches)
}

pub fn prints_nothing(matches: &ArgMatches) -> bool {
    word(matches, "filetype") == Some("null")
}

/// The passes that the command line lists, or else those between its two points.
pub fn passes(matches: &ArgMatches) -> Result<Vec<&'static Pass>, Error> {
    if matches.contains_id("passes") {
        return arguments::passes(matches, "passes");
    } else if word(matches, "O") == Some("0") {
        return Err(Error::Usage(
            "at -O0 llc runs its fast allocator, which mirtool lacks; name the passes with -run-pass".into(),
        ));
    }
    let point = |[before, after]: [&str; 2], default: Point| match (word(matches, before), word(matches, after)) {
        (Some(pass), _) => Point::new(pass, false),
        (_, Some(pass)) => Point::new(pass, true),
        _ => Ok(default),
    };
    let start = point(["start-before", "start-after"], Point::FIRST)?;
    let stop = point(["stop-before", "stop-after"], Point::LAST)?;
    let disabled: Vec<&str> =
        DISABLERS.iter().filter(|(name, _)| is_set(matches, name)).map(|(_, pass)| *pass).collect();
    passes_between(start, stop, &disabled)
}
