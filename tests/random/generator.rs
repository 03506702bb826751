//! Seeded random SSA functions: any control flow, irreducible loops included, with calls, ties, tuples and early clobbers.

use fastrand::Rng;
use std::fmt::Write;
use std::mem::take;

/// Instruction templates. `D` is the result, `A` and `B` are sources, `T` a new register and `N` a small number.
#[derive(Clone, Copy)]
pub struct Dialect {
    pub triple: &'static str,
    pub features: &'static str,
    class: &'static str,
    arguments: [&'static str; 2],
    constant: &'static str,
    /// The last is a call.
    operations: &'static [&'static str],
    branch: &'static str,
    jump: &'static str,
    ret: &'static str,
    halves: Option<Halves>,
}

/// Some PHIs join only the low halves of their inputs, whose copies clear the upper half of a register.
#[derive(Clone, Copy)]
struct Halves {
    class: &'static str,
    index: &'static str,
    widening: &'static str,
}

pub const DIALECTS: [Dialect; 3] = [
    Dialect {
        triple: "riscv64",
        features: "",
        class: "gpr",
        arguments: ["$x10", "$x11"],
        constant: "<D> = ADDI $x0, <N>",
        operations: &[
            "<D> = ADD <A>, <B>",
            "<D> = XOR <A>, <B>",
            "<D> = ADDI <A>, <N>",
            "<D> = COPY <A>",
            "<D> = ADDI %stack.0, <N>",
            "<D> = LD <A>, 8 :: (load (s64))",
            "SD <A>, <B>, 0 :: (store (s64))\n<D> = COPY $x0",
            "early-clobber <D>, dead early-clobber <T>:gpr = PseudoAtomicLoadNand64 <A>, <B>, 7",
            "ADJCALLSTACKDOWN 0, 0, implicit-def $x2, implicit $x2\n$x10 = COPY <A>\n$x11 = COPY <B>\n\
             PseudoCALL target-flags(riscv-call) &g, csr_ilp32_lp64, implicit-def dead $x1, implicit $x10, implicit $x11, implicit-def $x10\n\
             ADJCALLSTACKUP 0, 0, implicit-def $x2, implicit $x2\n<D> = COPY $x10",
        ],
        branch: "BLT <A>, <B>, <L>",
        jump: "PseudoBR",
        ret: "$x10 = COPY <A>\nPseudoRET implicit $x10",
        halves: None,
    },
    Dialect {
        triple: "aarch64",
        features: "",
        class: "gpr64common",
        arguments: ["$x0", "$x1"],
        constant: "<D> = MOVi64imm <N>",
        operations: &[
            "<D> = ADDXrr <A>, <B>",
            "<D> = ADDXri <A>, <N>, 0",
            "<D> = COPY <A>",
            "<D> = MOVKXi <A>, <N>, 16",
            "<D> = LDRXui <A>, 1 :: (load (s64))",
            "<T>:gpr32 = ADDWrr <A>.sub_32, <B>.sub_32\n<D> = SUBREG_TO_REG 0, <T>, %subreg.sub_32",
            "early-clobber <D> = STRXpre <A>, <B>, 8 :: (store (s64))",
            "<T>:dd = LD1Twov1d <A> :: (load (s128))\n<D> = COPY <T>.dsub1\nST1Twov1d <T>, <B> :: (store (s128))",
            "ADJCALLSTACKDOWN 0, 0, implicit-def $sp, implicit $sp\n$x0 = COPY <A>\n$x1 = COPY <B>\n\
             BL &g, csr_aarch64_aapcs, implicit-def dead $lr, implicit $sp, implicit $x0, implicit $x1, implicit-def $x0\n\
             ADJCALLSTACKUP 0, 0, implicit-def $sp, implicit $sp\n<D> = COPY $x0",
        ],
        branch: "$xzr = SUBSXrr <A>, <B>, implicit-def $nzcv\nBcc 11, <L>, implicit $nzcv",
        jump: "B",
        ret: "$x0 = COPY <A>\nRET_ReallyLR implicit $x0",
        halves: Some(Halves {
            class: "gpr32",
            index: "sub_32",
            widening: "<T>:gpr32 = ADDWrr <A>, <A>\n<D> = SUBREG_TO_REG 0, <T>, %subreg.sub_32",
        }),
    },
    Dialect {
        triple: "x86_64",
        features: "",
        class: "gr64_nosp",
        arguments: ["$rdi", "$rsi"],
        constant: "<T>:gr32 = MOV32r0 implicit-def dead $eflags\n<D> = SUBREG_TO_REG 0, <T>, %subreg.sub_32bit",
        operations: &[
            "<D> = ADD64rr <A>, <B>, implicit-def dead $eflags",
            "<D> = SUB64rr <A>, <B>, implicit-def dead $eflags",
            "<D> = XOR64rr <A>, <B>, implicit-def dead $eflags",
            "<D> = ADD64ri32 <A>, <N>, implicit-def dead $eflags",
            "<D> = COPY <A>",
            "<D> = MOV64rm <A>, 1, $noreg, 8, $noreg :: (load (s64))",
            "MOV64mr <A>, 1, $noreg, 0, $noreg, <B> :: (store (s64))\n<D> = MOV64ri <N>",
            "CMP64rr <A>, <B>, implicit-def $eflags\n<D> = CMOV64rr <A>, <B>, 4, implicit $eflags",
            "TEST64rr <A>, <A>, implicit-def $eflags\n<T>:gr8 = SETCCr 4, implicit $eflags\n<D> = INSERT_SUBREG <B>, <T>, %subreg.sub_8bit",
            "<T>:gr8 = COPY <B>.sub_8bit\n$cl = COPY <T>\n<D> = SHL64rCL <A>, implicit-def dead $eflags, implicit $cl",
            "ADJCALLSTACKDOWN64 0, 0, 0, implicit-def $rsp, implicit-def dead $eflags, implicit-def $ssp, implicit $rsp, implicit $ssp\n\
             $rdi = COPY <A>\nCALL64pcrel32 &g, csr_64, implicit $rsp, implicit $ssp, implicit $rdi, implicit-def $rax\n\
             ADJCALLSTACKUP64 0, 0, implicit-def $rsp, implicit-def dead $eflags, implicit-def $ssp, implicit $rsp, implicit $ssp\n<D> = COPY $rax",
        ],
        branch: "CMP64rr <A>, <B>, implicit-def $eflags\nJCC_1 <L>, 12, implicit $eflags",
        jump: "JMP_1",
        ret: "$rax = COPY <A>\nRET 0, $rax",
        halves: Some(Halves {
            class: "gr32",
            index: "sub_32bit",
            widening: "<T>:gr32 = MOV32rr <A>\n<D> = SUBREG_TO_REG 0, <T>, %subreg.sub_32bit",
        }),
    },
];

/// The same processors with scalable vectors as the values, on other systems, and in 32 bits.
pub const VARIANTS: [Dialect; 7] = [
    Dialect {
        features: "+sve2",
        class: "zpr",
        arguments: ["$z0", "$z1"],
        constant: "<D> = DUP_ZI_H 0, 0, implicit $vg",
        operations: &[
            "<D> = ADD_ZZZ_D <A>, <B>",
            "<D> = COPY <A>",
            "<T>:ppr_3b = PTRUE_D 31, implicit $vg\n<D> = MUL_ZPmZ_D <T>, <A>, <B>",
            "<T>:zpr2 = REG_SEQUENCE <A>, %subreg.zsub0, <B>, %subreg.zsub1\n<D> = TBL_ZZZZ_D <T>, <A>",
            "ADJCALLSTACKDOWN 0, 0, implicit-def $sp, implicit $sp\n$z0 = COPY <A>\n\
             BL &g, csr_aarch64_aapcs, implicit-def dead $lr, implicit $sp, implicit $z0, implicit-def $z0\n\
             ADJCALLSTACKUP 0, 0, implicit-def $sp, implicit $sp\n<D> = COPY $z0",
        ],
        branch: "<T>:gpr64 = COPY <A>.dsub\nCBZX <T>, <L>",
        ret: "$z0 = COPY <A>\nRET_ReallyLR implicit $z0",
        halves: None,
        ..DIALECTS[1]
    },
    Dialect {
        triple: "i686-linux-gnu",
        class: "gr32_abcd",
        arguments: ["$eax", "$edx"],
        constant: "<D> = MOV32r0 implicit-def dead $eflags",
        operations: &[
            "<D> = ADD32rr <A>, <B>, implicit-def dead $eflags",
            "<T>:gr32 = COPY <A>\n<D> = SUB32rr <T>, <B>, implicit-def dead $eflags",
            "<T>:gr8 = XOR8rr <A>.sub_8bit, <B>.sub_8bit, implicit-def dead $eflags\n<D> = MOVZX32rr8 <T>",
            "<D> = MOV32rm <A>, 1, $noreg, 8, $noreg :: (load (s32))",
            "ADJCALLSTACKDOWN32 4, 0, 4, implicit-def $esp, implicit-def dead $eflags, implicit-def $ssp, implicit $esp, implicit $ssp\n\
             PUSH32r <A>, implicit-def $esp, implicit $esp :: (store (s32) into stack)\n\
             CALLpcrel32 &g, csr_32, implicit $esp, implicit $ssp, implicit-def $eax\n\
             ADJCALLSTACKUP32 4, 4, implicit-def $esp, implicit-def dead $eflags, implicit-def $ssp, implicit $esp, implicit $ssp\n<D> = COPY $eax",
        ],
        branch: "CMP32rr <A>, <B>, implicit-def $eflags\nJCC_1 <L>, 12, implicit $eflags",
        ret: "$eax = COPY <A>\nRET 0, $eax",
        halves: None,
        ..DIALECTS[2]
    },
    Dialect { features: "+zcmp", ..DIALECTS[0] },
    Dialect { features: "+save-restore", ..DIALECTS[0] },
    Dialect { triple: "arm64-apple-macos", ..DIALECTS[1] },
    Dialect { triple: "x86_64-apple-macos", ..DIALECTS[2] },
    Dialect { triple: "x86_64-pc-windows-msvc", arguments: ["$rcx", "$rdx"], ..DIALECTS[2] },
];

struct Phi {
    start: String,
    is_half: bool,
    inputs: Vec<String>,
}

struct Generator<'a> {
    rng: Rng,
    dialect: &'a Dialect,
    registers: usize,
}

impl Generator<'_> {
    fn fresh(&mut self) -> usize {
        self.registers += 1;
        self.registers
    }

    /// Fills in `template`, and returns its text and its result.
    fn instantiate(&mut self, template: &str, available: &[usize]) -> (String, usize) {
        let result = self.fresh();
        let temporary = self.fresh();
        let mut text = template
            .replace("<D>", &format!("%{result}:{}", self.dialect.class))
            .replace("<T>", &format!("%{temporary}"));
        for source in ["<A>", "<B>"] {
            text = text.replace(source, &format!("%{}", self.rng.choice(available).unwrap_or(&0)));
        }
        (text.replace("<N>", &self.rng.u32(..200).to_string()) + "\n", result)
    }

    /// A PHI that has no inputs yet, and the code that makes its value `available`.
    fn phi(&mut self, available: &mut Vec<usize>) -> (Phi, String) {
        let result = self.fresh();
        let dialect = self.dialect;
        let halves = dialect.halves.as_ref().filter(|_| self.rng.u8(..3) == 0);
        let (code, value) =
            halves.map_or((String::new(), result), |halves| self.instantiate(halves.widening, &[result]));
        available.push(value);
        let class = halves.map_or(dialect.class, |halves| halves.class);
        (Phi { start: format!("%{result}:{class} = PHI"), is_half: halves.is_some(), inputs: Vec::new() }, code)
    }

    /// Gives `phi` an input from `pred`, and returns the code that this takes there.
    fn feed(&mut self, phi: &mut Phi, pred: usize, available: &[usize]) -> String {
        // The latest values are favoured, so that PHIs share them.
        let choices = if self.rng.bool() { &available[available.len() - 2..] } else { available };
        let whole = *self.rng.choice(choices).unwrap();
        let half = self.fresh();
        let halves = self.dialect.halves.as_ref().filter(|_| phi.is_half);
        phi.inputs.push(format!("%{}, %bb.{pred}", if phi.is_half { half } else { whole }));
        halves.map_or(String::new(), |Halves { class, index, .. }| format!("%{half}:{class} = COPY %{whole}.{index}\n"))
    }

    fn straight_line(&mut self, available: &mut Vec<usize>, length: usize) -> String {
        let mut text = String::new();
        for _ in 0..length {
            let template = if self.rng.u8(..6) == 0 {
                self.dialect.constant
            } else {
                self.rng.choice(self.dialect.operations).unwrap()
            };
            let (code, result) = self.instantiate(template, available);
            text += &code;
            available.push(result);
        }
        text
    }

    /// The `successors` line, with random weights.
    fn edges(&mut self, targets: &[usize]) -> String {
        let weighted: Vec<String> = targets.iter().map(|to| format!("%bb.{to}({})", self.rng.u32(1..20))).collect();
        format!("successors: {}\n", weighted.join(", "))
    }

    /// Code that an `asm goto` or a call may leave early, for a side block. Both ways lead to the rest of `block`.
    fn detour(&mut self, block: usize, available: &mut Vec<usize>, length: usize) -> String {
        let Dialect { jump, operations, .. } = *self.dialect;
        let before = self.straight_line(available, length);
        let side = SIDE + block;
        let (exit, mark, label) = if self.rng.bool() {
            let goto =
                format!("INLINEASM_BR &\"\", 1, 10, def <D>, 2147483657, <A>(tied-def 3), 9, <B>, 13, %bb.{side}");
            let (goto, result) = self.instantiate(&goto, available);
            available.push(result);
            (goto, "inlineasm-br-indirect-target", "")
        } else {
            (self.instantiate(operations.last().unwrap(), available).0, "landing-pad", "EH_LABEL <mcsymbol >\n")
        };
        let [after, aside] = [(); 2].map(|()| self.straight_line(&mut available.clone(), length));
        // Instruction selection puts no call after an exit.
        let after = if after.contains("ADJCALLSTACK") { "" } else { &after };
        let onwards = format!("{jump} %bb.{}\n", REST + block);
        format!("{before}{exit}{after}{onwards}bb.{side} ({mark}):\n{label}{aside}{onwards}")
    }
}

/// What is added to a block's number for the side block of its detour, and for the part that follows the detour.
const SIDE: usize = 100;
const REST: usize = 200;

#[derive(Clone, Copy)]
struct Shape {
    /// The entry block, and each other one, has fewer operations than these.
    lengths: [usize; 2],
    /// Each block but the entry starts with a detour, and each conditional branch is an `asm goto`.
    has_early_exits: bool,
}

/// Each block leads to the next and maybe to one other; the last returns.
pub fn control_flow(rng: &mut Rng) -> Vec<Vec<usize>> {
    let count = rng.usize(2..12);
    let other =
        |rng: &mut Rng, block: usize| Some(rng.usize(1..count)).filter(|&other| other != block + 1 && rng.u8(..4) != 0);
    (0..count)
        .map(
            |block| {
                if block + 1 == count { vec![] } else { other(rng, block).into_iter().chain([block + 1]).collect() }
            },
        )
        .collect()
}

pub fn function(dialect: &Dialect, seed: u64) -> String {
    function_of_shape(dialect, seed, Shape { lengths: [24, 10], has_early_exits: false })
}

/// Control may leave most blocks before their end, for a label or a landing pad.
pub fn with_early_exits(dialect: &Dialect, seed: u64) -> String {
    let lengths = if seed.is_multiple_of(2) { [24, 5] } else { [4, 2] };
    function_of_shape(dialect, seed, Shape { lengths, has_early_exits: true })
}

/// Little but PHIs, so that many registers hold one value and the coalescer has most to decide.
pub fn web_of_copies(dialect: &Dialect, seed: u64) -> String {
    function_of_shape(dialect, seed, Shape { lengths: [2, 2], has_early_exits: false })
}

fn function_of_shape(dialect: &Dialect, seed: u64, Shape { lengths, has_early_exits }: Shape) -> String {
    let mut generator = Generator { rng: Rng::with_seed(seed), dialect, registers: 1 };
    let successors = control_flow(&mut generator.rng);
    let predecessors = |block: usize| {
        successors.iter().enumerate().filter(move |(_, list)| list.contains(&block)).map(|(pred, _)| pred)
    };
    let mut everywhere = vec![0, 1];
    let length = generator.rng.usize(..lengths[0]);
    let arguments: String = dialect
        .arguments
        .iter()
        .enumerate()
        .map(|(number, reg)| format!("%{number}:{} = COPY {reg}\n", dialect.class))
        .collect();
    let mut bodies = vec![arguments + &generator.straight_line(&mut everywhere, length)];
    let mut at_end = vec![everywhere.clone()];
    let mut phis = vec![vec![]];
    let mut detours = vec![None];
    for block in 1..successors.len() {
        let mut available =
            if predecessors(block).count() == 1 { at_end[block - 1].clone() } else { everywhere.clone() };
        let count = generator.rng.usize(..5);
        let length = generator.rng.usize(..lengths[1]);
        let (own, widenings): (Vec<Phi>, String) = (0..count).map(|_| generator.phi(&mut available)).unzip();
        phis.push(own);
        let mut body = widenings;
        detours.push(has_early_exits.then(|| take(&mut body) + &generator.detour(block, &mut available, length)));
        bodies.push(body + &generator.straight_line(&mut available, length));
        at_end.push(available);
    }
    for (block, own) in phis.iter_mut().enumerate() {
        for pred in predecessors(block) {
            let last_part = if detours[pred].is_some() { REST + pred } else { pred };
            for phi in own.iter_mut() {
                bodies[pred] += &generator.feed(phi, last_part, &at_end[pred]);
            }
        }
    }
    let mut text = String::new();
    for (block, targets) in successors.iter().enumerate() {
        let is_label = has_early_exits && successors.iter().any(|list| list.len() == 2 && list[0] == block);
        let mark = if is_label { " (inlineasm-br-indirect-target)" } else { "" };
        let own_phis: String =
            phis[block].iter().map(|phi| format!("{} {}\n", phi.start, phi.inputs.join(", "))).collect();
        let edges = generator.edges(targets);
        let live_ins = if block == 0 { dialect.arguments.join(", ") } else { String::new() };
        _ = writeln!(text, "bb.{block}{mark}:");
        text += &match &detours[block] {
            Some(detour) => {
                let ways = generator.edges(&[REST + block, SIDE + block]);
                format!("{ways}{own_phis}{detour}bb.{}:\n{edges}", REST + block)
            }
            None => format!("{edges}liveins: {live_ins}\n{own_phis}"),
        };
        let branch = if has_early_exits { "INLINEASM_BR &\"\", 1, 9, <A>, 13, <L>" } else { dialect.branch };
        let ending = match targets[..] {
            [] => dialect.ret.to_owned(),
            [only] => format!("{} %bb.{only}", dialect.jump),
            [taken, next, ..] => {
                format!("{}\n{} %bb.{next}", branch.replace("<L>", &format!("%bb.{taken}")), dialect.jump)
            }
        };
        text += &(bodies[block].clone() + &generator.instantiate(&ending, &at_end[block]).0);
    }
    let header = "tracksRegLiveness: true\nframeInfo: { adjustsStack: true, hasCalls: true }\nstack: [ { id: 0, size: 1024, alignment: 8 } ]";
    format!(
        "name: seed{seed}\n{header}\nbody: |\n{}",
        text.lines().map(|line| format!("  {line}\n")).collect::<String>()
    )
}

/// `source` with a debug value before every instruction. It names the latest result of the block, if there is one.
pub fn with_debug_values(source: &str) -> String {
    let (header, body) = source.split_once("body: |\n").unwrap();
    let mut text = format!("{header}body: |\n");
    let mut latest = "$noreg";
    for line in body.lines() {
        if line.contains("bb.") && line.ends_with(':') {
            latest = "$noreg";
        } else if !["successors:", "liveins:", " = PHI ", "%bb."].iter().any(|word| line.contains(word)) {
            _ = writeln!(text, "  DBG_VALUE {latest}, $noreg, !DIExpression(), !DIExpression()");
        }
        _ = writeln!(text, "{line}");
        latest = line
            .trim()
            .split_once(':')
            .map(|(result, _)| result)
            .filter(|result| result.starts_with('%'))
            .unwrap_or(latest);
    }
    text
}
