//! Lays one target's facts out as the records and pools of `src/machine/records.rs`.

use crate::records::*;
use crate::source::{self, read};
use std::collections::{HashMap, HashSet};
use std::path::Path;

#[derive(Default)]
pub struct Tables {
    pub text: String,
    pub halves: Vec<u16>,
    pub words: Vec<u64>,
    pub regs: Vec<RegRecord>,
    pub subregs: Vec<SubRegRecord>,
    pub classes: Vec<ClassRecord>,
    pub opcodes: Vec<OpcodeRecord>,
    pub shapes: Vec<ShapeRecord>,
    pub operands: Vec<OperandRecord>,
    pub modes: Vec<ModeRecord>,
    pub lists: Vec<ListRecord>,
    pub masks: Vec<ListRecord>,
    pub mask_units: Vec<Span>,
    pub vocabulary: Vec<ListRecord>,
    pub folds: Vec<FoldRecord>,
    pub commutes: Vec<CommuteRecord>,
    shared_halves: HashMap<Vec<u16>, Span>,
    shared_words: HashMap<Vec<u64>, Span>,
}

fn append<T: Copy>(pool: &mut Vec<T>, items: &[T]) -> Span {
    pool.extend_from_slice(items);
    Span { start: (pool.len() - items.len()) as u32, len: items.len() as u32 }
}

/// Groups (parent, child) pairs into runs of consecutive parents whose children are evenly spaced.
fn sub_register_runs(parents: &[u16], children: &[u16]) -> Vec<u16> {
    let mut runs: Vec<[u16; 4]> = Vec::new();
    for (&parent, &child) in parents.iter().zip(children) {
        if let Some([first, count, first_child, step]) = runs.last_mut().filter(|run| run[0] + run[1] == parent) {
            if *count == 1 {
                *step = child.wrapping_sub(*first_child);
            }
            if first_child.wrapping_add((parent - *first).wrapping_mul(*step)) == child {
                *count += 1;
                continue;
            }
        }
        runs.push([parent, 1, child, 0]);
    }
    runs.concat()
}

impl Tables {
    pub fn load(folder: &Path) -> Self {
        let mut tables = Tables::default();
        tables.add_registers(folder);
        tables.add_sub_registers(folder);
        tables.add_classes(folder);
        tables.add_opcodes(folder);
        tables.add_modes(folder);
        tables.size_registers();
        tables.add_named_lists(folder);
        if folder.join("rewrites.jsonl").exists() {
            tables.add_rewrites(folder);
        }
        tables
    }

    pub fn name_of(&self, span: Span) -> &str {
        &self.text[span.start as usize..][..span.len as usize]
    }

    pub fn units(&self, reg: u16) -> &[u16] {
        let span = self.regs[usize::from(reg)].units;
        &self.halves[span.start as usize..][..span.len as usize]
    }

    /// The lanes of all parts of `reg`. LLVM's class masks leave out parts that only some members have.
    fn part_lanes(&self, reg: u16) -> u64 {
        let lanes = &self.words[self.regs[usize::from(reg)].unit_lanes as usize..][..self.units(reg).len()];
        lanes.iter().filter(|&&mask| mask != u64::MAX).fold(0, |all, mask| all | mask)
    }

    /// An open-addressing hash table from each name to its position.
    pub fn index(&self, names: impl ExactSizeIterator<Item = Span>) -> Vec<u16> {
        let mut buckets = vec![NO_ENTRY; (names.len() * 2).next_power_of_two()];
        for (position, name) in names.enumerate() {
            let mut bucket = first_bucket(self.name_of(name).as_bytes(), buckets.len());
            while buckets[bucket] != NO_ENTRY {
                bucket = (bucket + 1) % buckets.len();
            }
            buckets[bucket] = position as u16;
        }
        buckets
    }

    fn name(&mut self, name: &str) -> Span {
        self.text.push_str(name);
        Span { start: (self.text.len() - name.len()) as u32, len: name.len() as u32 }
    }

    fn list(&mut self, items: Vec<u16>) -> Span {
        *self.shared_halves.entry(items).or_insert_with_key(|items| append(&mut self.halves, items))
    }

    fn wide_list(&mut self, items: Vec<u64>) -> Span {
        *self.shared_words.entry(items).or_insert_with_key(|items| append(&mut self.words, items))
    }

    fn bit_set(&mut self, members: &[u16]) -> Span {
        let mut words = vec![0; members.iter().max().map_or(0, |&last| usize::from(last) / 64 + 1)];
        for &member in members {
            words[usize::from(member) / 64] |= 1 << (member % 64);
        }
        self.wide_list(words)
    }

    fn add_registers(&mut self, folder: &Path) {
        let lane_lists: Vec<Span> = read(folder, "unit-lanes").into_iter().map(|lanes| self.wide_list(lanes)).collect();
        let registers = read::<source::Register>(folder, "registers");
        let artificial =
            registers.iter().filter(|&(.., flags)| flags & ARTIFICIAL != 0).map(|(_, units, ..)| units.expand());
        let artificial: HashSet<u16> = artificial.filter(|units| units.len() == 1).flatten().collect();
        for (name, units, lanes, encoding, flags) in registers {
            let name = self.name(&name.to_lowercase());
            let units = units.expand();
            let word = units.first().map_or(0, |unit| unit / 64);
            let is_compact = units.iter().all(|unit| unit / 64 == word);
            let bits = units.iter().fold(0, |bits, unit| bits | 1 << (unit % 64));
            let real_units = self.list(units.iter().copied().filter(|unit| !artificial.contains(unit)).collect());
            let units = self.list(units);
            self.regs.push(RegRecord {
                unit_bits: if is_compact { bits } else { 0 },
                unit_word: word.into(),
                name,
                units,
                real_units,
                unit_lanes: lane_lists[lanes].start,
                encoding,
                flags,
                class: NO_ENTRY.into(),
            });
        }
    }

    fn add_sub_registers(&mut self, folder: &Path) {
        self.subregs.push(SubRegRecord { lanes: u64::MAX, ..Default::default() });
        for index in read::<source::SubReg>(folder, "subregs") {
            let record = SubRegRecord {
                lanes: index.lanes,
                name: self.name(&index.name),
                rotations: self.wide_list(index.rotations.concat()),
                runs: self.list(sub_register_runs(&index.parents.expand(), &index.children.expand())),
                inner: self.list(index.inner.expand()),
                composed: self.list(index.composed.expand()),
            };
            self.subregs.push(record);
        }
    }

    fn add_classes(&mut self, folder: &Path) {
        for class in read::<source::Class>(folder, "classes") {
            let record =
                ClassRecord {
                    lanes: class.members.expand().into_iter().fold(class.lanes, |lanes, reg| {
                        if class.lanes == 1 { 1 } else { lanes | self.part_lanes(reg) }
                    }),
                    name: self.name(&class.name.to_lowercase()),
                    display_name: self.name(&class.name),
                    members: self.list(class.members.expand()),
                    member_bits: self.bit_set(&class.members.expand()),
                    subclass_bits: self.bit_set(&class.subclasses.expand()),
                    pressure_sets: self.list(class.pressure.expand()),
                    priority: class.priority,
                    flags: class.flags,
                    target_flags: class.target,
                    weight: class.weight,
                };
            self.classes.push(record);
        }
    }

    fn add_opcodes(&mut self, folder: &Path) {
        let mut operand_lists = Vec::new();
        for list in read::<Vec<(i16, u16, i16, u16)>>(folder, "operands") {
            let records: Vec<_> = list
                .into_iter()
                .map(|(class, kind, tied_to, flags)| OperandRecord { class, kind, tied_to, flags })
                .collect();
            operand_lists.push(append(&mut self.operands, &records));
        }
        for (flags, target_flags, defs, operands, implicit_defs, implicit_uses) in
            read::<source::Shape>(folder, "shapes")
        {
            let implicit_defs = self.list(implicit_defs.expand());
            let implicit_uses = self.list(implicit_uses.expand());
            let operands = operand_lists[operands];
            self.shapes.push(ShapeRecord { flags, target_flags, operands, implicit_defs, implicit_uses, defs });
        }
        for (name, shape) in read::<(String, u32)>(folder, "opcodes") {
            let name = self.name(&name);
            self.opcodes.push(OpcodeRecord { name, shape });
        }
    }

    fn add_modes(&mut self, folder: &Path) {
        for mode in read::<source::Mode>(folder, "modes") {
            let mut orders: Vec<_> =
                self.classes.iter().map(|class| ListRecord { name: class.name, items: class.members }).collect();
            for (class, order) in &mode.orders {
                orders[*class].items = self.list(order.expand());
            }
            let conventions = mode.callee_saved.iter();
            let saved: Vec<_> = conventions
                .map(|(name, regs)| ListRecord { name: self.name(name), items: self.list(regs.expand()) })
                .collect();
            let record = ModeRecord {
                name: self.name(&mode.name),
                operand_classes: self.list(mode.operand_classes.expand()),
                class_bits: self.list(mode.class_bits.expand()),
                spill_sizes: self.list(mode.spill_sizes.expand()),
                spill_alignments: self.list(mode.spill_alignments.expand()),
                widest_classes: self.list(mode.widest_classes.expand()),
                costs: self.list(mode.costs.expand()),
                cfi_registers: self.list(mode.cfi_registers.expand()),
                subreg_offsets: self.list(mode.subreg_offsets.expand()),
                subreg_bits: self.list(mode.subreg_bits.expand()),
                pressure_limits: self.list(mode.pressure_limits.expand()),
                orders: append(&mut self.lists, &orders),
                callee_saved: append(&mut self.lists, &saved),
            };
            self.modes.push(record);
        }
    }

    fn size_registers(&mut self) {
        let list = |span: Span| &self.halves[span.start as usize..][..span.len as usize];
        let bits = list(self.modes[0].class_bits);
        for (class, record) in self.classes.iter().enumerate() {
            for &member in list(record.members) {
                let known = &mut self.regs[usize::from(member)].class;
                if bits.get(*known as usize).is_none_or(|&size| size < bits[class]) {
                    *known = class as u32;
                }
            }
        }
    }

    fn add_named_lists(&mut self, folder: &Path) {
        for (name, preserved) in read::<(String, source::Runs)>(folder, "masks") {
            let record = ListRecord { name: self.name(&name.to_lowercase()), items: self.bit_set(&preserved.expand()) };
            self.masks.push(record);
            let units: Vec<u16> = preserved.expand().into_iter().flat_map(|reg| self.units(reg).to_vec()).collect();
            let units = self.bit_set(&units);
            self.mask_units.push(units);
        }
        let mut topics = read::<(String, Vec<String>)>(folder, "words");
        topics.sort();
        for (topic, words) in topics {
            let record = ListRecord { name: self.name(&topic), items: self.name(&words.join(" ")) };
            self.vocabulary.push(record);
        }
    }

    fn add_rewrites(&mut self, folder: &Path) {
        for (opcode, folds, commutes) in read::<source::Rewrites>(folder, "rewrites") {
            for (operand, folded, alignment) in folds {
                self.folds.push(FoldRecord { opcode, operand, folded, alignment });
            }
            for (first, second, commuted) in commutes {
                self.commutes.push(CommuteRecord { opcode, first, second, commuted });
            }
        }
    }
}
