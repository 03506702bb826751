//! Live intervals, whole and by lane, against a search of the paths ahead; and the numbering under them.

use super::{function, parse, reached};
use crate::analysis::{DefUse, IntervalBuilder, LiveIntervals, Numbering, Side};
use crate::mir::{Block, Function, Inst, VReg};
use fastrand::Rng;

/// Whether some path from `inst` reads `reg` before it writes it.
fn is_needed(function: &Function, inst: Inst, reg: VReg) -> bool {
    let first_mention = |insts: &mut dyn Iterator<Item = Inst>| {
        insts.map(|inst| function.instr(inst)).find(|instr| instr.mentions(reg)).map(|instr| instr.reads(reg))
    };
    let on_entry = |block| first_mention(&mut function.insts(block));
    first_mention(&mut [inst].into_iter().chain(function.following(inst))).unwrap_or_else(|| {
        let ahead =
            reached(function, function.successors(function.block_of(inst)), |block| on_entry(block) != Some(false));
        ahead.into_iter().any(|block| on_entry(block) == Some(true))
    })
}

#[test]
fn a_register_is_live_where_some_path_needs_it() {
    for seed in 0..300 {
        let function = function(seed);
        let numbering = Numbering::new(&function);
        let def_use = DefUse::new(&function);
        let mut builder = IntervalBuilder::default();
        for reg in function.vregs.keys() {
            let interval = builder.build(&function, &numbering, reg, &def_use[reg], false);
            for inst in function.all_insts() {
                assert_eq!(
                    interval.whole.is_live_at(numbering.of(inst)),
                    is_needed(&function, inst, reg),
                    "seed {seed}"
                );
            }
        }
    }
}

/// Removes, repeats or delays one addition, within its block.
fn edit_at_random(function: &mut Function, rng: &mut Rng) {
    let additions: Vec<Inst> = function.all_insts().filter(|&inst| function.opcode_name(inst) == "ADDI").collect();
    let Some(inst) = rng.choice(additions) else { return };
    let end = function.before_terminators(function.block_of(inst));
    match rng.u8(..3) {
        0 => function.remove(inst),
        1 => _ = function.insert(end, function.instr(inst).duplicate()),
        _ => function.move_to(inst, end),
    }
}

#[test]
fn an_interval_that_is_carried_over_an_edit_equals_one_built_afresh() {
    let mut carried = 0;
    let mut dropped = 0;
    for seed in 0..300 {
        let mut function = function(seed);
        let mut intervals = LiveIntervals::new(&function);
        for reg in function.vregs.keys() {
            intervals.of(&function, reg);
        }
        edit_at_random(&mut function, &mut Rng::with_seed(seed));
        intervals.update(&function, DefUse::new(&function));
        let mut fresh = LiveIntervals::new(&function);
        for reg in function.vregs.keys() {
            if let Some(interval) = intervals.known.take(reg) {
                assert_eq!(&interval, fresh.of(&function, reg), "seed {seed}");
                carried += 1;
            } else {
                dropped += 1;
            }
        }
    }
    assert!(carried > 100 && dropped > 100, "{carried} carried, {dropped} dropped");
}

/// The ways to name a tuple of four words, each with the words that it stands for, as bits.
const PARTS: [(&str, u8); 8] = [
    (".sub0", 0b0001),
    (".sub1", 0b0010),
    (".sub2", 0b0100),
    (".sub3", 0b1000),
    (".sub0_sub1", 0b0011),
    (".sub1_sub2", 0b0110),
    (".sub1_sub2_sub3", 0b1110),
    ("", ALL_WORDS),
];
const ALL_WORDS: u8 = 0b1111;

/// What one instruction does to the words of the tuple.
#[derive(Clone, Copy, Default)]
struct Effect {
    read: u8,
    /// Written, or left undefined.
    ended: u8,
}

/// An instruction that may read one part of `%0`, and may write another.
fn tuple_instruction(rng: &mut Rng) -> (String, Effect) {
    let mut text = String::from("S_NOP 0");
    let mut effect = Effect::default();
    if rng.bool() {
        let (part, words) = rng.choice(PARTS).unwrap();
        let is_undef = words != ALL_WORDS && rng.u8(..4) == 0;
        text += &format!(", implicit-def {}%0{part}", if is_undef { "undef " } else { "" });
        effect.ended = if is_undef { ALL_WORDS } else { words };
    }
    if rng.bool() {
        let (part, words) = rng.choice(PARTS).unwrap();
        let is_undef = rng.u8(..6) == 0;
        text += &format!(", implicit {}%0{part}", if is_undef { "undef " } else { "" });
        effect.read = if is_undef { 0 } else { words };
    }
    (text, effect)
}

/// A function of one tuple, with the effects of its instructions in layout order.
fn tuple_function(seed: u64) -> (Function, Vec<Effect>) {
    let mut rng = Rng::with_seed(seed);
    let count = rng.usize(2..8);
    let mut text = String::from("name: f\nbody: |\n  bb.0:\n    %0:vreg_128 = IMPLICIT_DEF\n");
    let mut effects = vec![Effect { read: 0, ended: ALL_WORDS }];
    for block in 1..count {
        text += &format!("  bb.{block}:\n");
        for _ in 0..rng.usize(..4) {
            let (instruction, effect) = tuple_instruction(&mut rng);
            text += &format!("    {instruction}\n");
            effects.push(effect);
        }
        if rng.bool() {
            text += &format!("    S_CBRANCH_SCC1 %bb.{}, implicit undef $scc\n", rng.usize(1..=count));
            effects.push(Effect::default());
        }
    }
    text += &format!("  bb.{count}:\n    S_ENDPGM 0\n");
    effects.push(Effect::default());
    (parse("amdgcn-amd-amdhsa", &text), effects)
}

/// The words that some path from each instruction reads before it ends their values.
fn needed_words(function: &Function, effects: &[Effect]) -> Vec<u8> {
    let insts: Vec<Inst> = function.all_insts().collect();
    assert_eq!(insts.len(), effects.len());
    let mut needed = vec![0; insts.len()];
    loop {
        let before = needed.clone();
        let needed_at = |inst| before[insts.iter().position(|&other| other == inst).unwrap()];
        for (position, &inst) in insts.iter().enumerate() {
            let after = match function.next(inst) {
                Some(next) => needed_at(next),
                None => words_needed_after(function, function.block_of(inst), &needed_at),
            };
            needed[position] = effects[position].read | (after & !effects[position].ended);
        }
        if needed == before {
            return needed;
        }
    }
}

/// Empty blocks only fall through, so the recursion ends.
fn words_needed_after(function: &Function, block: Block, needed_at: &impl Fn(Inst) -> u8) -> u8 {
    let on_entry = |next| function.first(next).map_or_else(|| words_needed_after(function, next, needed_at), needed_at);
    function.successors(block).map(on_entry).fold(0, |all, words| all | words)
}

#[test]
fn a_lane_is_live_where_some_path_needs_it() {
    let mut divided = 0;
    for seed in 0..300 {
        let (function, effects) = tuple_function(seed);
        let machine = function.machine;
        let numbering = Numbering::new(&function);
        let reg = function.vregs.keys().next().unwrap();
        let interval = IntervalBuilder::default().build(&function, &numbering, reg, &DefUse::new(&function)[reg], true);
        divided += usize::from(interval.parts.len() > 1);
        for (inst, needed) in function.all_insts().zip(needed_words(&function, &effects)) {
            let point = numbering.of(inst);
            for word in 0..4 {
                let lanes = machine.subreg_lanes(machine.subreg_named(&format!("sub{word}")).unwrap());
                assert_eq!(interval.ranges().filter(|(group, _)| group.meets(lanes)).count(), 1, "seed {seed}");
                assert_eq!(interval.live_lanes(point).covers(lanes), needed & (1 << word) != 0, "seed {seed}");
            }
            assert!(needed == 0 || interval.whole.is_live_at(point), "seed {seed}");
        }
    }
    assert!(divided > 200);
}

#[test]
fn points_stay_in_order_however_many_instructions_go_into_one_gap() {
    let mut function = function(0);
    let mut numbering = Numbering::new(&function);
    let mut rng = Rng::with_seed(0);
    let mut last = function.first(function.entry()).unwrap();
    for _ in 0..500 {
        if numbering.is_nearly_full() {
            _ = numbering.spread(&function);
        }
        let place = if rng.bool() { function.before(last) } else { function.after(last) };
        last = function.insert(place, function.instr(last).to_instr());
        numbering.insert(&function, last, if rng.bool() { Side::Next } else { Side::Previous });
        assert!(function.all_insts().map(|inst| numbering.of(inst)).is_sorted_by(|a, b| a.dead() < *b));
    }
}
