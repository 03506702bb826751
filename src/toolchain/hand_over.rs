//! The points of llc's pipeline at which mirtool takes code and gives it back.

/// A stretch of llc's pipeline, and the passes of mirtool's that replace it.
#[derive(Clone, Copy)]
pub struct Stretch {
    pub stop_before: &'static str,
    pub passes: &'static str,
    pub start_after: &'static str,
}

/// One architecture's pipeline.
#[derive(Clone, Copy)]
pub struct HandOver {
    /// The run of `greedy` that takes the ordinary registers, and the last rewriter.
    allocation: [&'static str; 2],
    /// The feature with which llc allocates some registers in a round of their own, before that.
    first_round: Option<&'static str>,
    /// What each run of llc needs, if it is to resume from text.
    pub flags: &'static [&'static str],
}

/// The outliner relies on state that text does not keep, and may crash without it.
const NO_OUTLINER: &str = "-enable-machine-outliner=never";

impl HandOver {
    pub fn of(triple: &str) -> Option<HandOver> {
        let (allocation, flags): (_, &[&str]) = match crate::isa::architecture_of(triple)? {
            "riscv" => (["greedy,1", "virtregrewriter,1"], &[NO_OUTLINER]),
            "aarch64" => (["greedy", "virtregrewriter"], &[NO_OUTLINER]),
            "x86" => (["greedy", "virtregrewriter"], &[NO_OUTLINER]),
            // Text does not keep what earlier functions are known to clobber.
            _ => (["greedy", "virtregrewriter,2"], &["-enable-ipra=0"]),
        };
        let first_round = triple.starts_with("riscv").then_some("+zve32x");
        Some(HandOver { allocation, first_round, flags })
    }

    /// The ways through, best first, for a subtarget that `has` some features. Between two rounds llc holds
    /// debug values outside the code, so only a stop before the first keeps them.
    pub fn routes(&self, has: impl Fn(&str) -> bool, has_debug_info: bool) -> Vec<Vec<Stretch>> {
        let mut routes = vec![vec![self.late()], self.in_pieces().into()];
        if self.first_round.is_some_and(|feature| has_debug_info || has(feature)) {
            for route in &mut routes {
                route.insert(
                    0,
                    Stretch { stop_before: "greedy", passes: "greedy<first>", start_after: "virtregrewriter" },
                );
            }
        }
        routes
    }

    /// From allocation to frames. The code comes out best when llc has scheduled it first.
    pub fn late(&self) -> Stretch {
        Stretch {
            stop_before: self.allocation[0],
            passes: "greedy,postra-sink,shrink-wrap,pei",
            start_after: "prologepilog",
        }
    }

    /// The same, with a turn for llc's own passes between allocation and frames.
    fn in_pieces(&self) -> [Stretch; 2] {
        let [stop_before, start_after] = self.allocation;
        [
            Stretch { stop_before, passes: "greedy", start_after },
            Stretch {
                stop_before: "postra-machine-sink",
                passes: "postra-sink,shrink-wrap,pei",
                start_after: "prologepilog",
            },
        ]
    }
}
