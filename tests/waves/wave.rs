//! An interpreter for one wave, lane by lane. It knows the instructions that mirtool emits and those that
//! the generator writes, with virtual or physical registers, and panics on any other.

use std::collections::HashMap;

pub type Lanes = [u32; 64];

/// Where the objects of code without a frame lie, this far apart.
const UNPLACED: u32 = 1 << 20;
const MOST_STEPS: usize = 200_000;

struct Instruction<'a> {
    line: &'a str,
    results: Vec<&'a str>,
    opcode: &'a str,
    sources: Vec<&'a str>,
}

/// The explicit operands of a list, without their flags.
fn operands(list: &str) -> Vec<&str> {
    let explicit = list.split(", ").filter(|operand| !operand.is_empty() && !operand.starts_with("implicit"));
    explicit.filter_map(|operand| operand.split(' ').next_back()).collect()
}

fn parse(line: &str) -> Instruction<'_> {
    let code = line.split(" :: ").next().unwrap_or(line);
    let (results, rest) = code.split_once(" = ").unwrap_or(("", code));
    let rest = rest.trim_start_matches("frame-setup ").trim_start_matches("frame-destroy ");
    let (opcode, sources) = rest.split_once(' ').unwrap_or((rest, ""));
    Instruction {
        line,
        results: operands(results),
        opcode: opcode.trim_end_matches("_term"),
        sources: operands(sources),
    }
}

/// The 32-bit registers that an operand names. Those of vector registers start with `v` or `a`.
fn words(operand: &str) -> Vec<String> {
    if let Some((name, class)) = operand.split_once(':') {
        let (number, parts) = name.split_once('.').unwrap_or((name, ""));
        let count = class.split('_').find_map(|part| part.parse::<usize>().ok()).expect("a class names its width") / 32;
        let all = (0..count).map(|word| format!("sub{word}"));
        let parts: Vec<String> =
            if parts.is_empty() { all.collect() } else { parts.split('_').map(str::to_owned).collect() };
        return parts.iter().map(|part| format!("{}{number}.{part}", &class[..1])).collect();
    }
    match &operand[1..] {
        pair @ ("exec" | "vcc") => ["lo", "hi"].map(|half| format!("${pair}_{half}")).into(),
        name if name[1..].starts_with("gpr") => name.split('_').map(str::to_owned).collect(),
        _ => vec![operand.to_owned()],
    }
}

#[derive(Clone)]
pub struct Wave {
    pub size: usize,
    /// What one byte of a lane's stack counts as in SP.
    pub scale: u32,
    /// No offset of an access is this large.
    pub reach: u64,
    pub registers: HashMap<String, Lanes>,
    stack: HashMap<(usize, u32), u32>,
    /// The lowest and highest byte of the stack that the function itself has touched.
    pub touched: Option<(u32, u32)>,
    /// What each lane has stored to global memory.
    pub output: Vec<(usize, u32)>,
}

impl Wave {
    pub fn new(size: usize, scale: u32) -> Self {
        Wave {
            size,
            scale,
            reach: 4096,
            registers: HashMap::new(),
            stack: HashMap::new(),
            touched: None,
            output: Vec::new(),
        }
    }

    /// A register that was never written holds rubbish that differs from any other's.
    pub fn word(&self, name: &str) -> Lanes {
        let seed = name.bytes().fold(7u32, |hash, byte| hash.wrapping_mul(0x0100_0193) ^ u32::from(byte));
        let spread = u32::from(name.starts_with(['v', 'a']));
        self.registers
            .get(name)
            .copied()
            .unwrap_or_else(|| std::array::from_fn(|lane| seed.wrapping_add(lane as u32 * 977 * spread)))
    }

    fn read(&self, operand: &str) -> Vec<Lanes> {
        let number = match operand.strip_prefix("%stack.") {
            Some(object) => Some(i64::from(UNPLACED) * (1 + object.parse::<i64>().unwrap())),
            None => operand.parse::<i64>().ok(),
        };
        match number {
            Some(number) => vec![[number as u32; 64], [(number >> 32) as u32; 64]],
            None => words(operand).iter().map(|word| self.word(word)).collect(),
        }
    }

    pub fn scalar(&self, operand: &str) -> u64 {
        self.read(operand).iter().take(2).rev().fold(0, |value, word| value << 32 | u64::from(word[0]))
    }

    pub fn set_scalar(&mut self, operand: &str, value: u64) {
        self.write(operand, &[[value as u32; 64], [(value >> 32) as u32; 64]]);
    }

    pub fn active(&self) -> Vec<usize> {
        let mask = self.scalar("$exec");
        (0..self.size).filter(|lane| mask >> lane & 1 != 0).collect()
    }

    /// Vector registers change only in the lanes that are on.
    fn write(&mut self, operand: &str, values: &[Lanes]) {
        for (name, value) in words(operand).into_iter().zip(values) {
            let mut merged = *value;
            if name.starts_with(['v', 'a']) {
                merged = self.word(&name);
                for lane in self.active() {
                    merged[lane] = value[lane];
                }
            }
            self.registers.insert(name, merged);
        }
    }

    pub fn run(&mut self, mir: &str) {
        let body = mir.split_once("\nbody:").expect("a function has a body").1;
        let is_code = |line: &&str| {
            !line.is_empty() && !["successors:", "liveins:", "...", "|"].iter().any(|start| line.starts_with(start))
        };
        let lines: Vec<&str> = body.lines().map(str::trim).filter(is_code).collect();
        let mut next = 0;
        for _ in 0..MOST_STEPS {
            let instruction = parse(lines[next]);
            let is_taken = match instruction.opcode {
                "SI_RETURN" | "S_ENDPGM" => return,
                "S_BRANCH" => true,
                "S_CBRANCH_SCC0" | "S_CBRANCH_SCC1" => (self.scalar("$scc") != 0) == instruction.opcode.ends_with('1'),
                "S_CBRANCH_EXECZ" | "S_CBRANCH_EXECNZ" => {
                    self.active().is_empty() == instruction.opcode.ends_with("CZ")
                }
                _ => {
                    self.execute(&instruction);
                    false
                }
            };
            let label = || format!("{}:", &instruction.sources[0][1..]);
            next = if is_taken { lines.iter().position(|&line| line == label()).unwrap() } else { next + 1 };
        }
        panic!("the function does not end");
    }

    fn execute(&mut self, instruction: &Instruction) {
        let Instruction { results, opcode, sources, .. } = instruction;
        let exec = if self.size == 32 { "$exec_lo" } else { "$exec" };
        match *opcode {
            "IMPLICIT_DEF" | "KILL" | "ADJCALLSTACKUP" | "ADJCALLSTACKDOWN" => {}
            _ if opcode.starts_with("bb.") => {}
            "COPY"
            | "S_MOV_B32"
            | "S_MOV_B64"
            | "EXIT_STRICT_WWM"
            | "V_MOV_B32_e32"
            | "V_ACCVGPR_READ_B32_e64"
            | "V_ACCVGPR_WRITE_B32_e64" => self.write(results[0], &self.read(sources[0])),
            "ENTER_STRICT_WWM" | "S_OR_SAVEEXEC_B32" | "S_OR_SAVEEXEC_B64" | "S_XOR_SAVEEXEC_B32"
            | "S_XOR_SAVEEXEC_B64" => {
                let old = self.scalar(exec);
                let other = self.scalar(sources[0]);
                self.set_scalar(results[0], old);
                self.set_scalar(exec, if opcode.starts_with("S_XOR") { old ^ other } else { old | other });
                self.set_scalar("$scc", u64::from(!self.active().is_empty()));
            }
            "SI_SPILL_S32_TO_VGPR" => {
                let name = words(results[0]).remove(0);
                let lane = self.scalar(sources[1]) as usize;
                let mut lanes = self.word(&name);
                lanes[..self.size][lane] = self.scalar(sources[0]) as u32;
                self.registers.insert(name, lanes);
            }
            "SI_RESTORE_S32_FROM_VGPR" | "V_READLANE_B32" | "V_READFIRSTLANE_B32" => {
                let lane = sources.get(1).map_or_else(|| self.active()[0], |lane| self.scalar(lane) as usize);
                self.set_scalar(results[0], self.read(sources[0])[0][lane].into());
            }
            "S_SETREG_B32" => self.set_scalar(
                if sources[1] == "-2028" { "$flat_scr_lo" } else { "$flat_scr_hi" },
                self.scalar(sources[0]),
            ),
            "SI_CALL" => self.call(),
            _ if opcode.starts_with("GLOBAL_STORE") => {
                let values = self.read(sources[1]);
                self.output.extend(
                    self.active()
                        .into_iter()
                        .flat_map(|lane| values.iter().map(move |word| (lane, word[lane])))
                        .collect::<Vec<_>>(),
                );
            }
            _ if opcode.starts_with("BUFFER_") || opcode.starts_with("SCRATCH_") => self.access(instruction),
            _ if opcode.starts_with("V_") => self.vector_operation(instruction),
            _ => self.scalar_operation(instruction),
        }
    }

    fn vector_operation(&mut self, Instruction { line, results, opcode, sources }: &Instruction) {
        let [a, b] = [0, 1].map(|index| self.read(sources[index])[0]);
        let operation: fn(u32, u32) -> u32 = match opcode.trim_end_matches("_e32").trim_end_matches("_e64") {
            "V_ADD_U32" => u32::wrapping_add,
            "V_ADD_CO_U32" => {
                let carries = |mask: u64, lane: usize| mask | u64::from(a[lane].checked_add(b[lane]).is_none()) << lane;
                self.set_scalar("$vcc", self.active().into_iter().fold(0, carries));
                u32::wrapping_add
            }
            "V_XOR_B32" => |a, b| a ^ b,
            "V_AND_B32" => |a, b| a & b,
            "V_LSHRREV_B32" => |a, b| b >> a,
            "V_CMP_LT_U32" => {
                let mask = self.active().into_iter().fold(0, |mask, lane| mask | u64::from(a[lane] < b[lane]) << lane);
                return self.set_scalar(results[0], mask);
            }
            _ => panic!("unknown instruction: {line}"),
        };
        self.write(results[0], &[std::array::from_fn(|lane| operation(a[lane], b[lane]))]);
    }

    fn scalar_operation(&mut self, Instruction { line, results, opcode, sources }: &Instruction) {
        let width = if opcode.ends_with("64") { u64::MAX } else { u32::MAX.into() };
        let [a, b] = [0, 1].map(|index| self.scalar(sources[index]) & width);
        let carry = self.scalar("$scc");
        let logical = |value: u64| (value, Some(value != 0));
        let (value, flag) = match opcode.trim_end_matches("_B32").trim_end_matches("_B64") {
            "S_ADD_U32" => (a + b, Some(a + b > width)),
            "S_ADDC_U32" => (a + b + carry, Some(a + b + carry > width)),
            "S_ADD_I32" => (a + b, Some((a as i32).checked_add(b as i32).is_none())),
            "S_MUL_HI_U32" => ((a * b) >> 32, None),
            "S_AND" => logical(a & b),
            "S_ANDN2" => logical(a & !b),
            "S_OR" => logical(a | b),
            "S_XOR" => logical(a ^ b),
            "S_LSHR" => logical(a >> b),
            "S_CSELECT" => (if carry != 0 { a } else { b }, None),
            "S_BITSET0" => (b & !(1 << a), None),
            "S_BITSET1" => (b | 1 << a, None),
            "S_BITCMP1" => (0, Some(a >> b & 1 != 0)),
            "S_CMP_LT_U32" => (0, Some(a < b)),
            _ => panic!("unknown instruction: {line}"),
        };
        for result in results.iter() {
            self.set_scalar(result, value);
        }
        if let Some(flag) = flag {
            self.set_scalar("$scc", flag.into());
        }
    }

    /// The addresses of an access are those of one lane's stack, counted from the start of all scratch memory.
    fn access(&mut self, Instruction { line, results, opcode, sources }: &Instruction) {
        let (data, parts) = if results.is_empty() { (sources[0], &sources[1..]) } else { (results[0], &sources[..]) };
        let (start, terms) = match (opcode.starts_with("BUFFER_"), parts) {
            (true, [vector @ .., resource, scalar, offset, _, _]) => {
                ((self.scalar(resource) as u32).wrapping_add(self.scalar(scalar) as u32), [vector, &[offset]].concat())
            }
            (false, [terms @ .., _]) => (self.scalar("$flat_scr_lo") as u32, terms.to_vec()),
            _ => panic!("malformed access: {line}"),
        };
        assert!((0..self.reach).contains(&self.scalar(terms[terms.len() - 1])), "the offset does not fit: {line}");
        let mut values = self.read(data);
        for lane in self.active() {
            let first =
                terms.iter().fold(start / self.size as u32, |sum, term| sum.wrapping_add(self.read(term)[0][lane]));
            for (address, value) in (first..).step_by(4).zip(&mut values) {
                self.touched = Some(
                    self.touched
                        .map_or((address, address + 3), |(low, high)| (low.min(address), high.max(address + 3))),
                );
                let cell = self.stack.entry((lane, address)).or_insert(0xdead_beef);
                if results.is_empty() { *cell = value[lane] } else { value[lane] = *cell }
            }
        }
        for result in results.iter() {
            self.write(result, &values);
        }
    }

    /// The callee returns its argument plus one, and ruins all that the convention lets it: its own frame too.
    fn call(&mut self) {
        let result = self.word("vgpr0").map(|lane| lane.wrapping_add(1));
        let lost =
            (0..106).filter(|&number| !is_preserved_sgpr(number) && number > 3).map(|number| format!("$sgpr{number}"));
        let lost =
            lost.chain((0..256).filter(|&number| !is_preserved_vgpr(number)).map(|number| format!("$vgpr{number}")));
        let lost = lost.chain((0..32).map(|number| format!("$agpr{number}")));
        for name in lost.chain(["$vcc", "$sgpr30_sgpr31"].map(str::to_owned)) {
            self.set_scalar(&name, 0x0bad_0bad_0bad_0bad);
        }
        self.write("$vgpr0", &[result]);
        let start = if self.scale == 1 { self.scalar("$flat_scr_lo") } else { self.scalar("$sgpr0") } as u32;
        let top = (start / self.size as u32).wrapping_add(self.scalar("$sgpr32") as u32 / self.scale);
        self.stack.retain(|&(_, address), _| address < top || address >= UNPLACED);
    }
}

pub fn is_preserved_sgpr(number: u32) -> bool {
    (30..40).contains(&number) || number >= 48 && number % 16 < 8 || number >= 96
}

pub fn is_preserved_vgpr(number: u32) -> bool {
    number >= 40 && number % 16 >= 8
}
