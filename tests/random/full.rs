//! Seeded inline assembly whose operands take every register of a file, in classes that overlap.
//!
//! A colouring is drawn first and the operands are derived from it, so each function can be allocated.

use fastrand::Rng;
use std::fmt::Write;

/// A register class. Registers go by their position in the file; a tuple takes `width` of them from its first on.
struct Class {
    name: &'static str,
    /// LLVM's number, which an operand's flag word holds.
    number: u32,
    width: usize,
    /// The first register of each member, a bit each.
    members: u32,
    /// A class of which an input may be a copy, with the sub-register index if it is of a part.
    source: (&'static str, &'static str),
}

pub struct File {
    pub triple: &'static str,
    registers: &'static str,
    /// The first holds every register.
    classes: &'static [Class],
    ret: &'static str,
}

const fn class(
    name: &'static str,
    number: u32,
    width: usize,
    members: u32,
    source: (&'static str, &'static str),
) -> Class {
    Class { name, number, width, members, source }
}

pub const FILES: [File; 3] = [
    File {
        triple: "riscv64",
        registers: "x1 x5 x6 x7 x8 x9 x10 x11 x12 x13 x14 x15 x16 x17 x18 x19 x20 x21 x22 x23 x24 x25 x26 x27 x28 x29 x30 x31",
        classes: &[
            class("gpr", 7, 1, 0xfff_ffff, ("sr07", "")),
            class("gprjalr", 17, 1, 0xfff_fffc, ("gpr", "")),
            class("gprtc", 22, 1, 0xf00_3fcc, ("gprc", "")),
            class("gprc", 27, 1, 0x000_0ff0, ("gpr", "")),
            class("sr07", 29, 1, 0x00f_c030, ("gprc", "")),
        ],
        ret: "PseudoRET",
    },
    File {
        triple: "aarch64",
        registers: "q0 q1 q2 q3 q4 q5 q6 q7 q8 q9 q10 q11 q12 q13 q14 q15 q16 q17 q18 q19 q20 q21 q22 q23 q24 q25 q26 q27 q28 q29 q30 q31",
        classes: &[
            class("fpr128", 91, 1, 0xffff_ffff, ("qq", ".qsub1")),
            class("fpr128_lo", 93, 1, 0xffff, ("fpr128", "")),
            class("fpr128_0to7", 97, 1, 0xff, ("fpr128", "")),
            class("fpr64", 55, 1, 0xffff_ffff, ("fpr128_lo", ".dsub")),
            class("fpr64_lo", 64, 1, 0xffff, ("fpr128", ".dsub")),
            class("qq", 127, 2, 0x7fff_ffff, ("qq", "")),
            class("ddd", 109, 3, 0x3fff_ffff, ("ddd", "")),
            class("qqqq", 296, 4, 0x1fff_ffff, ("qqqq", "")),
        ],
        ret: "RET_ReallyLR",
    },
    File {
        triple: "x86_64",
        registers: "rax rcx rdx rbx rsi rdi rbp r8 r9 r10 r11 r12 r13 r14 r15",
        classes: &[
            class("gr64", 72, 1, 0x7fff, ("gr64_abcd", "")),
            class("gr64_abcd", 103, 1, 0x000f, ("gr64", "")),
            class("gr64_norex", 83, 1, 0x007f, ("gr64_tc", "")),
            class("gr64_tc", 82, 1, 0x05b7, ("gr64", "")),
            class("gr32", 35, 1, 0x7fff, ("gr64_nosp", ".sub_32bit")),
            class("gr32_ad", 51, 1, 0x0005, ("gr32", "")),
            class("gr32_sidi", 58, 1, 0x0030, ("gr64_nosp", ".sub_32bit")),
            class("gr8", 0, 1, 0x7fff, ("gr32_abcd", ".sub_8bit")),
            class("gr8_abcd_l", 5, 1, 0x000f, ("gr64_nosp", ".sub_8bit")),
        ],
        ret: "RET 0",
    },
];

/// The low bits of a flag word: the kind of operand, and that it is one register.
const USE: u32 = 9;
const DEF: u32 = 10;
const EARLY_DEF: u32 = 11;
const CLOBBER: u32 = 12;
const TIED_USE: u32 = 1 << 31 | USE;
const ASM: &str = "INLINEASM &\"\", 1";

struct Output {
    text: String,
    /// The input that is tied to it.
    tied: Option<usize>,
}

/// One instruction, with the code before and after it.
struct Builder<'a> {
    rng: &'a mut Rng,
    file: &'a File,
    last_vreg: usize,
    /// The registers that no input, and that no output, has yet.
    free: [u32; 2],
    outputs: Vec<Output>,
    inputs: Vec<String>,
    clobbers: Vec<String>,
    before: Vec<String>,
    after: Vec<String>,
    /// Copies to and from named registers, which lie next to the instruction.
    copies_in: String,
    copies_out: String,
}

fn flag(kind: u32, class: &Class) -> u32 {
    (class.number + 1) << 16 | kind
}

impl<'a> Builder<'a> {
    fn fresh(&mut self) -> usize {
        self.last_vreg += 1;
        self.last_vreg
    }

    /// Takes a member of some class that starts at `first`, on the given sides of the instruction.
    fn take(&mut self, first: usize, sides: &[usize]) -> &'a Class {
        let mask = |class: &Class| ((1 << class.width) - 1) << first;
        let fits = |class: &&Class| {
            class.members >> first & 1 != 0 && sides.iter().all(|&side| self.free[side] & mask(class) == mask(class))
        };
        let classes: Vec<&Class> = self.file.classes.iter().filter(fits).collect();
        let class = *self.rng.choice(&classes).unwrap();
        for &side in sides {
            self.free[side] &= !mask(class);
        }
        class
    }

    /// A value of `class` from before the instruction, which may live on after it.
    fn value(&mut self, class: &Class) -> usize {
        let origin = self.fresh();
        let value = self.fresh();
        let (from, part) = if self.rng.bool() { class.source } else { (class.name, "") };
        self.before
            .push(format!("{ASM}, {DEF}, def %{origin}:{from}\n%{value}:{} = COPY %{origin}{part}\n", class.name));
        if self.rng.u8(..3) == 0 {
            self.after.push(format!("{ASM}, {USE}, %{origin}\n"));
        }
        value
    }

    fn input(&mut self, class: &Class) -> usize {
        let value = self.value(class);
        self.inputs.push(format!("{}, %{value}", flag(USE, class)));
        value
    }

    fn output(&mut self, class: &Class, kind: u32, tied: Option<usize>) {
        let result = self.fresh();
        let early = if kind == EARLY_DEF { "early-clobber " } else { "" };
        self.outputs.push(Output { text: format!("{}, def {early}%{result}:{}", flag(kind, class), class.name), tied });
        if self.rng.u8(..8) > 0 {
            self.after.push(format!("{ASM}, {USE}, %{result}\n"));
        }
    }

    /// Gives the register at `position` one operand that has it on both sides.
    fn fill_throughout(&mut self, position: usize, name: &str) {
        if self.rng.u8(..4) == 0 {
            self.free = self.free.map(|free| free & !(1 << position));
            self.clobbers.push(format!("{CLOBBER}, implicit-def dead early-clobber ${name}"));
            return;
        }
        let class = self.take(position, &[0, 1]);
        let (kind, tied) = match self.rng.u8(..8) {
            0..3 => (EARLY_DEF, None),
            3 => (EARLY_DEF, Some(self.value(class))),
            4 => (DEF, Some(self.input(class))),
            _ => (DEF, Some(self.value(class))),
        };
        self.output(class, kind, tied);
    }

    fn fill_side(&mut self, position: usize, name: &str, side: usize) {
        if self.rng.u8(..10) > 0 {
            let class = self.take(position, &[side]);
            if side == 0 {
                self.input(class);
            } else {
                self.output(class, DEF, None);
            }
            return;
        }
        self.free[side] &= !(1 << position);
        let class = &self.file.classes[0];
        if side == 0 {
            let value = self.value(class);
            _ = writeln!(self.copies_in, "${name} = COPY %{value}");
            self.inputs.push(format!("{USE}, ${name}"));
        } else {
            let result = self.fresh();
            _ = writeln!(self.copies_out, "%{result}:{} = COPY ${name}", class.name);
            self.outputs.push(Output { text: format!("{DEF}, implicit-def ${name}"), tied: None });
            self.after.push(format!("{ASM}, {USE}, %{result}\n"));
        }
    }

    fn fill(&mut self) {
        let share_throughout = self.rng.f32();
        for (position, name) in self.file.registers.split(' ').enumerate() {
            if (self.free[0] & self.free[1]) >> position & 1 != 0 && self.rng.f32() < share_throughout {
                self.fill_throughout(position, name);
            }
            for side in 0..2 {
                if self.free[side] >> position & 1 != 0 {
                    self.fill_side(position, name, side);
                }
            }
        }
    }

    fn finish(mut self) -> String {
        self.rng.shuffle(&mut self.outputs);
        for (group, output) in (0u32..).zip(&self.outputs) {
            if let Some(value) = output.tied {
                self.inputs.push(format!("{}, %{value}(tied-def {})", group << 16 | TIED_USE, 2 * group + 3));
            }
        }
        for list in [&mut self.inputs, &mut self.before, &mut self.after] {
            self.rng.shuffle(list);
        }
        let outputs = self.outputs.into_iter().map(|output| output.text);
        let operands: Vec<String> = outputs.chain(self.inputs).chain(self.clobbers).collect();
        let instruction = format!("{ASM}, {}\n", operands.join(", "));
        [self.before.concat(), self.copies_in, instruction, self.copies_out, self.after.concat()].concat()
    }
}

fn full_instruction(rng: &mut Rng, file: &File) -> String {
    let mut builder = Builder {
        rng,
        file,
        last_vreg: 0,
        free: [u32::MAX; 2],
        outputs: Vec::new(),
        inputs: Vec::new(),
        clobbers: Vec::new(),
        before: Vec::new(),
        after: Vec::new(),
        copies_in: String::new(),
        copies_out: String::new(),
    };
    builder.fill();
    builder.finish()
}

/// One full instruction. In half of the functions, its operands come from other blocks and go to others.
pub fn function(file: &File, seed: u64) -> String {
    let mut rng = Rng::with_seed(seed);
    let code = full_instruction(&mut rng, file);
    let has_blocks = rng.bool();
    let mut text = format!("name: seed{seed}\ntracksRegLiveness: true\nbody: |\n  bb.0:\n");
    let mut block = 0;
    for line in code.lines() {
        // No named register is live before an instruction of one operand.
        let has_one_operand = line.starts_with(ASM) && line.matches(',').count() == 3;
        if has_blocks && has_one_operand && rng.u8(..8) == 0 {
            block += 1;
            _ = writeln!(text, "  bb.{block}:");
        }
        _ = writeln!(text, "    {line}");
    }
    format!("{text}    {}\n", file.ret)
}
