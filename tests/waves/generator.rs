//! Random AMDGPU functions as the allocator takes them: tuples that are used in parts, divergent branches and
//! loops, calls, whole-wave code and stack objects.

use std::fmt::Write;

#[derive(Clone, Copy)]
pub struct Chip {
    pub cpu: &'static str,
    pub features: &'static str,
    pub wave_size: usize,
    pub has_flat_scratch: bool,
}

const fn chip(cpu: &'static str, features: &'static str, wave_size: usize, has_flat_scratch: bool) -> Chip {
    Chip { cpu, features, wave_size, has_flat_scratch }
}

pub const CHIPS: [Chip; 9] = [
    chip("gfx803", "", 64, false),
    chip("gfx900", "", 64, false),
    chip("gfx1030", "", 32, false),
    chip("gfx1100", "", 32, true),
    chip("gfx1201", "", 32, true),
    chip("gfx908", "", 64, false),
    chip("gfx90a", "", 64, false),
    chip("gfx900", "+enable-flat-scratch", 64, true),
    chip("gfx1010", "+enable-flat-scratch,+wavefrontsize64", 64, true),
];

pub const RESOURCE: &str = "$sgpr0_sgpr1_sgpr2_sgpr3";

/// A register with the words that have been defined.
struct Variable {
    number: usize,
    class: String,
    size: usize,
    words: Vec<usize>,
}

impl Variable {
    fn word(&self, word: usize) -> String {
        if self.size == 1 { self.whole() } else { format!("%{}.sub{word}:{}", self.number, self.class) }
    }

    fn whole(&self) -> String {
        format!("%{}:{}", self.number, self.class)
    }
}

struct Generator {
    random: fastrand::Rng,
    chip: Chip,
    scalars: Vec<Variable>,
    vectors: Vec<Variable>,
    /// The size of each stack object.
    objects: Vec<usize>,
    may_call: bool,
    has_called: bool,
    registers: usize,
    blocks: usize,
    body: String,
}

/// `text` for a function named `f` on `chip`; `body` follows its other fields.
pub fn module(chip: Chip, is_kernel: bool, attributes: &str, fields: &str, body: &str) -> String {
    let Chip { cpu, features, .. } = chip;
    let (convention, arguments) = match is_kernel {
        true => (
            "amdgpu_kernel ",
            format!(
                "  isEntryFunction: true\n  argumentInfo:\n    privateSegmentBuffer: {{ reg: '{RESOURCE}' }}\n    \
             flatScratchInit: {{ reg: '$sgpr4_sgpr5' }}\n    privateSegmentWaveByteOffset: {{ reg: '$sgpr7' }}\n"
            ),
        ),
        false => ("", "  frameOffsetReg: '$sgpr33'\n".into()),
    };
    let resource = if chip.has_flat_scratch { String::new() } else { format!("  scratchRSrcReg: '{RESOURCE}'\n") };
    format!(
        "--- |\n  target triple = \"amdgcn-amd-amdhsa\"\n  declare void @g()\n  \
         define {convention}void @f() \"target-cpu\"=\"{cpu}\" \"target-features\"=\"{features}\" {attributes} {{ ret void }}\n...\n\
         ---\nname: f\ntracksRegLiveness: true\n{fields}machineFunctionInfo:\n  stackPtrOffsetReg: '$sgpr32'\n{resource}{arguments}\
         body: |\n{body}...\n"
    )
}

/// The function takes `$sgpr6` and `$vgpr0`.
pub fn function(chip: Chip, is_kernel: bool, seed: u64) -> String {
    let mut random = fastrand::Rng::with_seed(seed);
    let objects = (0..random.usize(0..3)).map(|_| [8, 64, 6000][random.usize(..3)]).collect();
    let scalars = Vec::new();
    let vectors = Vec::new();
    let body = "  bb.0:\n    liveins: $sgpr6, $vgpr0\n".into();
    let mut generator = Generator {
        may_call: random.bool(),
        random,
        chip,
        scalars,
        vectors,
        objects,
        has_called: false,
        registers: 0,
        blocks: 1,
        body,
    };
    generator.define_variables();
    generator.statements(3);
    for index in 0..generator.vectors.len() {
        generator.observe_vector(index);
    }
    for index in 0..generator.scalars.len() {
        generator.observe_scalar(index);
    }
    let result = generator.vector();
    generator.line(if is_kernel {
        "S_ENDPGM 0".into()
    } else {
        format!("$vgpr0 = COPY {result}\n    SI_RETURN implicit $vgpr0")
    });
    let Generator { mut random, objects, has_called, body, .. } = generator;
    let object = |(id, size)| format!("{{ id: {id}, size: {size}, alignment: {} }}", [4, 16, 128][random.usize(..3)]);
    let objects: Vec<String> = objects.iter().enumerate().map(object).collect();
    let fields = format!(
        "frameInfo: {{ hasCalls: {has_called}, adjustsStack: {has_called} }}\nstack: [ {} ]\n",
        objects.join(", ")
    );
    let attributes = [
        "",
        "\"amdgpu-num-vgpr\"=\"24\"",
        "\"amdgpu-num-vgpr\"=\"48\" \"amdgpu-num-sgpr\"=\"48\"",
        "\"frame-pointer\"=\"all\"",
    ];
    module(chip, is_kernel, attributes[random.usize(..attributes.len())], &fields, &body)
}

impl Generator {
    fn line(&mut self, text: String) {
        writeln!(self.body, "    {text}").unwrap();
    }

    fn new_register(&mut self, class: &str) -> String {
        self.registers += 1;
        format!("%{}:{class}", self.registers - 1)
    }

    fn new_label(&mut self) -> usize {
        self.blocks += 1;
        self.blocks - 1
    }

    fn start_block(&mut self, label: usize) {
        writeln!(self.body, "  bb.{label}:").unwrap();
    }

    fn define_variables(&mut self) {
        let scalar = self.new_register("sreg_32");
        let vector = self.new_register("vgpr_32");
        self.line(format!("{scalar} = COPY $sgpr6\n    {vector} = COPY $vgpr0"));
        let counts = [4, 12, 45].map(|count| self.random.usize(1..=count));
        for index in 0..counts[self.random.usize(..3)] * 2 {
            let is_vector = index % 2 == 0;
            let size = [1, 1, 1, 2, 4, 8][self.random.usize(..6)];
            let aligned = if self.chip.cpu == "gfx90a" { "_align2" } else { "" };
            let class = match (is_vector, size) {
                (true, 1) => "vgpr_32".into(),
                (true, _) => format!("vreg_{}{aligned}", size * 32),
                (false, _) => format!("sgpr_{}", size * 32),
            };
            let is_full = self.random.bool();
            let words = (0..size).filter(|&word| is_full || word == size / 2 || self.random.bool()).collect();
            let variable = Variable { number: self.registers, class, size, words };
            self.registers += 1;
            for (position, &word) in variable.words.iter().enumerate() {
                let fresh = if position == 0 && size > 1 { "undef " } else { "" };
                let number = self.random.u16(..);
                let value = match (is_vector, self.random.u8(..5)) {
                    (true, 0) => format!("V_MOV_B32_e32 {number}, implicit $exec"),
                    (true, _) => format!("V_ADD_U32_e32 {number}, {vector}, implicit $exec"),
                    (false, 0) => format!("S_MOV_B32 {number}"),
                    (false, _) => format!("S_XOR_B32 {scalar}, {number}, implicit-def dead $scc"),
                };
                self.line(format!("{fresh}{} = {value}", variable.word(word)));
            }
            (if is_vector { &mut self.vectors } else { &mut self.scalars }).push(variable);
        }
        for object in 0..self.objects.len() {
            for offset in [0, self.objects[object] - 4] {
                self.access(object, offset, Some(vector.clone()));
            }
        }
    }

    fn pick(random: &mut fastrand::Rng, variables: &[Variable]) -> String {
        let variable = &variables[random.usize(..variables.len())];
        variable.word(variable.words[random.usize(..variable.words.len())])
    }

    fn vector(&mut self) -> String {
        Self::pick(&mut self.random, &self.vectors)
    }

    fn scalar(&mut self) -> String {
        Self::pick(&mut self.random, &self.scalars)
    }

    fn store(&mut self, width: &str, value: &str) {
        self.line(format!(
            "GLOBAL_STORE_DWORD{width} undef $vgpr0_vgpr1, {value}, 0, 0, implicit $exec :: (store (s32), addrspace 1)"
        ));
    }

    fn observe_vector(&mut self, index: usize) {
        let variable = &self.vectors[index];
        match variable.size {
            size @ (2 | 4) if variable.words.len() == size => self.store(&format!("X{size}"), &variable.whole()),
            _ => {
                for word in variable.words.iter().map(|&word| variable.word(word)).collect::<Vec<_>>().iter() {
                    self.store("", word);
                }
            }
        }
    }

    fn observe_scalar(&mut self, index: usize) {
        for word in self.scalars[index].words.clone() {
            let copy = self.new_register("vgpr_32");
            let source = self.scalars[index].word(word);
            self.line(format!("{copy} = COPY {source}"));
            self.store("", &copy);
        }
    }

    /// Stores `value` to an object, or loads a variable from it; by a pointer if the offset is far, and now and then anyway.
    fn access(&mut self, object: usize, offset: usize, value: Option<String>) {
        let mut base = format!("%stack.{object}");
        let mut offset = offset;
        let mut is_pointer = false;
        if offset > 2000 || self.random.bool() {
            let start = self.pointer_to(&base);
            let pointer = self.new_register("vgpr_32");
            self.line(format!("{pointer} = V_ADD_U32_e32 {offset}, {start}, implicit $exec"));
            base = pointer;
            offset = 0;
            is_pointer = true;
        }
        let (family, form, rest) = match self.chip.has_flat_scratch {
            true => (
                "SCRATCH",
                if is_pointer { "" } else { "_SADDR" },
                format!("{offset}, 0, implicit $exec, implicit $flat_scr"),
            ),
            false => ("BUFFER", "_OFFEN", format!("{RESOURCE}, 0, {offset}, 0, 0, implicit $exec")),
        };
        let line = match value {
            Some(value) => format!("{family}_STORE_DWORD{form} {value}, {base}, {rest} :: (store (s32), addrspace 5)"),
            None => {
                format!("{} = {family}_LOAD_DWORD{form} {base}, {rest} :: (load (s32), addrspace 5)", self.vector())
            }
        };
        self.line(line);
    }

    /// The address of an object in a VGPR, formed while SCC is live.
    fn pointer_to(&mut self, object: &str) -> String {
        let pointer = self.new_register("vgpr_32");
        let scalar = self.new_register("sreg_32");
        let zero = self.new_register("vgpr_32");
        let [a, b, chosen] = [(); 3].map(|()| self.scalar());
        self.line(format!("S_CMP_LT_U32 {a}, {b}, implicit-def $scc"));
        let line = match self.random.u8(..3) {
            0 => format!("{pointer} = V_MOV_B32_e32 {object}, implicit $exec"),
            1 => format!("{scalar} = S_MOV_B32 {object}\n    {pointer} = COPY {scalar}"),
            _ => format!(
                "{zero} = V_MOV_B32_e32 0, implicit $exec\n    {pointer} = V_XOR_B32_e32 {object}, {zero}, implicit $exec"
            ),
        };
        self.line(line);
        self.line(format!("{chosen} = S_CSELECT_B32 {a}, {b}, implicit $scc"));
        pointer
    }

    fn statements(&mut self, depth: u8) {
        for _ in 0..self.random.usize(2..9) {
            let [to, a, b] = [(); 3].map(|()| self.vector());
            let [s, t, u] = [(); 3].map(|()| self.scalar());
            match self.random.u8(..16) {
                0 | 1 if depth > 0 => self.divergent_branch(depth - 1),
                2 if depth > 0 => self.divergent_loop(depth - 1),
                3 if depth > 0 => {
                    let then = self.new_label();
                    let join = self.new_label();
                    self.line(format!(
                        "S_CMP_LT_U32 {s}, {t}, implicit-def $scc\n    S_CBRANCH_SCC1 %bb.{join}, implicit $scc"
                    ));
                    self.start_block(then);
                    self.statements(depth - 1);
                    self.start_block(join);
                }
                4 if self.may_call => self.call(&to, &a),
                5 | 6 if !self.objects.is_empty() => {
                    let object = self.random.usize(..self.objects.len());
                    let offset = self.random.usize(..2) * (self.objects[object] - 4);
                    let value = self.random.bool().then_some(a);
                    self.access(object, offset, value);
                }
                7 if depth == 3 => self.whole_wave(&s, &t),
                8 => self.store("", &a),
                9..=11 => self.line(format!("{s} = S_ADD_U32 {t}, {u}, implicit-def dead $scc")),
                12 => self.line(format!("{to} = V_XOR_B32_e32 {s}, {a}, implicit $exec")),
                13 => self.line(format!("{to} = COPY {a}")),
                _ => self.line(format!("{to} = V_ADD_U32_e32 {a}, {b}, implicit $exec")),
            }
        }
    }

    fn call(&mut self, result: &str, argument: &str) {
        let marker = "0, 0, implicit-def dead $scc, implicit-def $sgpr32, implicit $sgpr32";
        let resource = if self.chip.has_flat_scratch { String::new() } else { format!(", implicit {RESOURCE}") };
        self.has_called = true;
        self.line(format!("ADJCALLSTACKUP {marker}\n    $vgpr0 = COPY {argument}"));
        self.line(format!("dead $sgpr30_sgpr31 = SI_CALL undef $sgpr8_sgpr9, @g, csr_amdgpu{resource}, implicit $vgpr0, implicit-def $vgpr0"));
        self.line(format!("{result} = COPY $vgpr0\n    ADJCALLSTACKDOWN {marker}"));
    }

    /// The mask, the suffix of the opcodes for it, and a new register that can hold it.
    fn mask(&mut self) -> (&'static str, &'static str, String) {
        match self.chip.wave_size {
            32 => ("$exec_lo", "B32", self.new_register("sreg_32_xm0_xexec")),
            _ => ("$exec", "B64", self.new_register("sreg_64_xexec")),
        }
    }

    /// Sends a scalar through a lane that may be off.
    fn whole_wave(&mut self, to: &str, from: &str) {
        let (exec, _, saved) = self.mask();
        let spread = self.new_register("vgpr_32");
        let lane = self.random.usize(..32);
        let value = self.new_register("sgpr_32");
        self.line(format!("{saved} = ENTER_STRICT_WWM -1, implicit-def $exec, implicit-def dead $scc, implicit $exec"));
        self.line(format!("{spread} = V_MOV_B32_e32 {from}, implicit $exec\n    {exec} = EXIT_STRICT_WWM {saved}"));
        self.line(format!("{value} = V_READLANE_B32 {spread}, {lane}\n    {to} = COPY {value}"));
    }

    /// The lanes in which a few bits of some variable are below a random limit.
    fn condition(&mut self) -> String {
        let (.., condition) = self.mask();
        let bits = self.new_register("vgpr_32");
        let source = self.vector();
        let limit = self.random.u8(1..7);
        self.line(format!("{bits} = V_AND_B32_e32 7, {source}, implicit $exec"));
        self.line(format!("{condition} = V_CMP_LT_U32_e64 {bits}, {limit}, implicit $exec"));
        condition
    }

    fn divergent_branch(&mut self, depth: u8) {
        let condition = self.condition();
        let (exec, bits, saved) = self.mask();
        let then = self.new_label();
        let join = self.new_label();
        self.line(format!("{saved} = COPY {exec}\n    {exec} = S_MOV_{bits}_term {condition}\n    S_CBRANCH_EXECZ %bb.{join}, implicit $exec"));
        self.start_block(then);
        self.statements(depth);
        self.start_block(join);
        self.line(format!("{exec} = S_OR_{bits} {exec}, {saved}, implicit-def dead $scc"));
    }

    /// Each lane goes round one to four times.
    fn divergent_loop(&mut self, depth: u8) {
        let (exec, bits, saved) = self.mask();
        let (.., done) = self.mask();
        let counter = self.new_register("vgpr_32");
        let source = self.vector();
        let head = self.new_label();
        let exit = self.new_label();
        self.line(format!("{counter} = V_AND_B32_e32 3, {source}, implicit $exec\n    {saved} = COPY {exec}"));
        self.start_block(head);
        self.statements(depth);
        self.line(format!("{done} = V_CMP_LT_U32_e64 {counter}, 1, implicit $exec\n    {counter} = V_ADD_U32_e32 -1, {counter}, implicit $exec"));
        self.line(format!("{exec} = S_ANDN2_{bits}_term {exec}, {done}, implicit-def dead $scc\n    S_CBRANCH_EXECNZ %bb.{head}, implicit $exec"));
        self.start_block(exit);
        self.line(format!("{exec} = S_OR_{bits} {exec}, {saved}, implicit-def dead $scc"));
    }
}
