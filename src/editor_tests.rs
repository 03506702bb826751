//! Holds the editor against rebuilding from scratch, under an allocator that decides by chance. It uses only what
//! [`crate::regalloc`] offers to any allocator, and the checker must prove what comes out.

#[allow(dead_code)]
#[path = "../tests/random/generator.rs"]
mod generator;

use crate::Options;
use crate::analysis::{EdgeBundles, Side};
use crate::check::check;
use crate::context::{Context, Log};
use crate::mir::{Instr, RegOperand, VReg};
use crate::pipeline::input::Input;
use crate::regalloc::split::{SpillMode, SplitPlan};
use crate::regalloc::{Editor, rounds, spill};
use fastrand::Rng;

/// Each edge bundle gets a piece by chance, so that the blocks agree along their edges.
fn random_plan(editor: &Editor, reg: VReg, rng: &mut Rng) -> SplitPlan {
    let function = editor.function();
    let mut plan = SplitPlan::default();
    let pieces = [0, plan.add_piece(), plan.add_piece()];
    let bundles = EdgeBundles::new(function, &editor.flow().frequency);
    let chosen: Vec<_> = (0..bundles.count()).map(|_| pieces[rng.usize(..3)]).collect();
    for block in function.blocks() {
        let [start, end] = bundles.around(block);
        plan.enter(block, chosen[start as usize]);
        for &inst in editor.insts_of(reg).iter().filter(|&&inst| function.block_of(inst) == block) {
            if rng.u8(..4) == 0 {
                plan.switch(function.before(inst), pieces[rng.usize(..3)]);
            }
        }
        plan.switch(function.end_of(block), chosen[end as usize]);
    }
    plan
}

/// Hands `reg` through a chain of copies before one of its reads, each copy in the gap that the last one left.
fn crowd(editor: &mut Editor, reg: VReg) -> Vec<VReg> {
    let function = editor.function();
    let only_reads = |&&inst: &&_| function.instr(inst).reads(reg) && !function.instr(inst).writes(reg);
    let Some(&user) = editor.insts_of(reg).iter().find(only_reads) else { return Vec::new() };
    let mut chain = vec![reg];
    for _ in 0..20 {
        let last = chain[chain.len() - 1];
        chain.push(editor.edit(|edit| {
            let next = edit.new_register_like(last);
            let place = edit.place_before(user);
            edit.insert(place, Instr::copy(RegOperand::write(next), RegOperand::read(last)), Side::Previous);
            edit.rename(user, last, next);
            next
        }));
    }
    chain.split_off(1)
}

/// Takes a free register, or else one whose holders can all be spilled.
fn place(editor: &mut Editor, reg: VReg, products: &mut [VReg], waiting: &mut Vec<VReg>) {
    let probe = editor.probe(reg);
    let free = editor.order(reg).iter().copied().find(|&candidate| probe.is_free(candidate));
    let can_be_cleared = |&candidate: &_| {
        !probe.is_blocked(candidate) && probe.all_interferers(candidate).iter().all(|other| !products.contains(other))
    };
    let chosen = free.or_else(|| editor.order(reg).iter().copied().find(can_be_cleared)).expect("a register");
    for victim in probe.all_interferers(chosen) {
        editor.unassign(victim);
        waiting.push(victim);
    }
    editor.assign(reg, chosen);
}

fn allocate_by_chance(editor: &mut Editor, rng: &mut Rng) {
    let mut waiting: Vec<VReg> = editor.take_initial().into_iter().map(|(reg, _)| reg).collect();
    let mut products = Vec::new();
    let mut edits_left = 30;
    while !waiting.is_empty() {
        let reg = waiting.swap_remove(rng.usize(..waiting.len()));
        if !editor.needs_register(reg) {
            continue;
        }
        let choice = if edits_left > 0 { rng.u8(..12) } else { u8::MAX };
        let has_room = editor.order(reg).iter().any(|&candidate| editor.probe(reg).is_free(candidate));
        if products.contains(&reg) || choice > 5 && has_room {
            place(editor, reg, &mut products, &mut waiting);
            continue;
        }
        if choice < 3 {
            let mode = [SpillMode::Partition, SpillMode::Size, SpillMode::Speed][usize::from(choice)];
            let siblings = random_plan(editor, reg, rng).apply(editor, reg, mode);
            waiting.extend(siblings.into_iter().map(|(sibling, _)| sibling));
        } else if choice == 3 {
            waiting.extend(crowd(editor, reg));
            waiting.push(reg);
        } else {
            let mut made = spill::rematerialise(editor, reg);
            made.extend(spill::to_slot(editor, reg).unwrap());
            waiting.extend(&made);
            products.extend(made);
        }
        if edits_left > 0 {
            edits_left -= 1;
            editor.assert_invariants();
        }
    }
    spill::hoist_stores(editor);
    editor.assert_invariants();
}

#[test]
fn random_edits_keep_the_editor_true_and_the_code_right() {
    let mut renumberings = 0;
    for dialect in &generator::DIALECTS {
        for seed in 0..25 {
            let mut options = Options::new("phi-elim,two-address,coalesce").unwrap();
            options.set_triple(dialect.triple);
            let source = crate::run(&generator::function(dialect, seed), &options).unwrap().to_string();
            let input = Input::new(&source, &options.target).unwrap();
            let loaded = input.load(0).unwrap();
            let mut function = loaded.function.clone();
            let mut cx = Context {
                backend: loaded.target.backend().unwrap(),
                settings: &options.settings,
                policies: &options.policies,
                flows: &Default::default(),
                ir: None,
                frames_follow: false,
                traced: &[],
                show: &|_, _| String::new(),
                log: &mut Log::default(),
            };
            let mut rng = Rng::with_seed(seed);
            let allocator = |editor: &mut Editor| {
                allocate_by_chance(editor, &mut rng);
                renumberings += editor.epoch();
                Ok(())
            };
            rounds::allocate(&mut function, &mut cx, None, usize::MAX, usize::MAX, allocator).unwrap();
            let verdict = check(&loaded.function, &function, &*loaded.target, None).values;
            assert!(verdict.is_ok(), "{} seed {seed}: {verdict:?}", dialect.triple);
        }
    }
    assert!(renumberings > 20, "the points were spread only {renumberings} times");
}
