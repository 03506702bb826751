//! Tables of accesses, with what LLVM's language reference says of them.

use crate::analysis::Aliases;
use crate::ir::Source;
use crate::mir::{Function, Inst};
use crate::pipeline::Options;
use crate::pipeline::input::Input;

const MODULE: &str = "
  @g = global [4 x i32] zeroinitializer
  @h = global i32 0
  @other_name = alias i32, ptr @g

  define void @f(ptr %p, ptr %q, ptr noalias %only, i64 %n) {
    %a = alloca [4 x i32]
    %b = alloca i32
    %a1 = getelementptr inbounds [4 x i32], ptr %a, i64 0, i64 1
    %an = getelementptr i32, ptr %a, i64 %n
    %an1 = getelementptr i32, ptr %an, i64 1
    %p4 = getelementptr i8, ptr %p, i64 4
    %loaded = load ptr, ptr %p
    ret void
  }
";

const FRAME: &str = "stack: [{ id: 0, size: 16 }, { id: 1, size: 16, type: spill-slot }]";

/// Puts `question` to a function of the two instructions, with or without its IR.
fn ask(code: [&str; 2], has_ir: bool, question: impl Fn(&Aliases, &Function, [Inst; 2]) -> bool) -> bool {
    let [first, second] = code;
    let text = format!("--- |{MODULE}...\n---\nname: f\n{FRAME}\nbody: |\n  bb.0:\n    {first}\n    {second}\n");
    let mut options = Options::default();
    options.target.triple = Some("riscv64".into());
    let input = Input::new(&text, &options.target).unwrap();
    let loaded = input.load(0).unwrap();
    let ir = (input.module.as_ref().unwrap(), loaded.definition.as_ref().unwrap());
    let aliases = Aliases::new(if has_ir { Some(&ir as &dyn Source) } else { None });
    let insts: Vec<Inst> = loaded.function.all_insts().collect();
    question(&aliases, &loaded.function, [insts[0], insts[1]])
}

fn may_clobber(writer: &str, load: &str, has_ir: bool) -> bool {
    ask([writer, load], has_ir, |aliases, function, [writer, load]| aliases.may_clobber(function, writer, load))
}

/// An access is a size and a place, such as `("(s32)", "%ir.p + 4")`.
fn store((size, place): (&str, &str)) -> String {
    format!("SW $x10, $x11, 0 :: (store {size} into {place})")
}

fn load((size, place): (&str, &str)) -> String {
    format!("$x10 = LW $x11, 0 :: (load {size} from {place})")
}

fn word(place: &str) -> (&str, &str) {
    ("(s32)", place)
}

#[derive(Clone, Copy, PartialEq)]
enum Apart {
    Never,
    ByOperands,
    ByIr,
}

#[test]
fn two_accesses_are_apart_only_by_offset_or_by_object() {
    use Apart::*;
    let table = [
        // One base.
        (word("%ir.p"), word("%ir.p"), Never),
        (word("%ir.p"), word("%ir.p + 3"), Never),
        (word("%ir.p"), word("%ir.p + 4"), ByOperands),
        (word("%ir.p"), word("%ir.p - 4"), ByOperands),
        (("(s64)", "%ir.p"), word("%ir.p + 4"), Never),
        (("unknown-size", "%ir.p"), word("%ir.p + 64"), Never),
        (("(<vscale x 1 x s32>)", "%ir.p"), word("%ir.p + 4"), Never),
        (word("%stack.0"), word("%stack.0 + 2"), Never),
        (word("%stack.0"), word("%stack.0 + 4"), ByOperands),
        // No IR pointer reaches a spill slot or the constant pool.
        (word("%stack.1"), word("%ir.loaded"), ByOperands),
        (word("constant-pool"), word("%ir.loaded"), ByOperands),
        (word("%stack.0"), word("%ir.loaded"), Never),
        (word("unknown-address"), word("%ir.a"), Never),
        // Distances through getelementptr.
        (word("%ir.p"), word("%ir.p4"), ByIr),
        (word("%ir.p + 4"), word("%ir.p4"), Never),
        (word("%ir.a"), word("%ir.a1"), ByIr),
        (("(s64)", "%ir.a"), word("%ir.a1"), Never),
        (word("%ir.a"), word("%ir.an"), Never),
        (word("%ir.a"), word("%ir.an1"), Never),
        (word("%ir.an"), word("%ir.an1"), ByIr),
        (word("@g"), word("`ptr getelementptr (i8, ptr @g, i64 4)`"), ByIr),
        (word("@g + 4"), word("`ptr getelementptr (i8, ptr @g, i64 4)`"), Never),
        // Objects.
        (word("@g"), word("@h"), ByIr),
        (word("@g"), word("@other_name"), Never),
        (word("@g"), word("%ir.a"), ByIr),
        (word("@g"), word("%ir.only"), ByIr),
        (word("@g"), word("%ir.p"), Never),
        (word("%ir.an"), word("%ir.b"), ByIr),
        (word("%ir.a"), word("%ir.p"), ByIr),
        (word("%ir.a"), word("%ir.only"), ByIr),
        (word("%ir.p"), word("%ir.q"), Never),
        (word("%ir.p4"), word("%ir.only"), ByIr),
        (word("%ir.loaded"), word("%ir.p"), Never),
        (word("%ir.loaded"), word("@g"), Never),
    ];
    for (a, b, apart) in table {
        for (written, read) in [(a, b), (b, a)] {
            let answer = |has_ir| may_clobber(&store(written), &load(read), has_ir);
            assert_eq!(answer(true), apart == Never, "{written:?} and {read:?}");
            assert_eq!(answer(false), apart != ByOperands, "{written:?} and {read:?}, without IR");
        }
    }
}

#[test]
fn calls_and_ordered_or_undescribed_accesses_clobber_any_load() {
    let described = load(word("@g"));
    let table = [
        ("PseudoCALL target-flags(riscv-call) &h, csr_ilp32_lp64", true),
        ("SW $x10, $x11, 0", true),
        ("SW $x10, $x11, 0 :: (volatile store (s32) into @h)", true),
        ("SW $x10, $x11, 0 :: (store release (s32) into @h)", true),
        ("$x12 = LW $x11, 0 :: (load acquire (s32) from @h)", true),
        ("SW $x10, $x11, 0 :: (store (s32) into @h), (store (s32) into @g)", true),
        ("SW $x10, $x11, 0 :: (store (s32) into @h)", false),
        ("$x12 = LW $x11, 0 :: (load (s32) from @g)", false),
        ("$x12 = ADDI $x11, 1", false),
    ];
    for (writer, expected) in table {
        assert_eq!(may_clobber(writer, &described, true), expected, "{writer}");
    }
    assert!(may_clobber(&store(word("@h")), "$x10 = LW $x11, 0", true));
}

#[test]
fn only_globals_arguments_and_constants_are_known_to_be_off_the_stack() {
    let may_touch_stack = |instruction: &str| {
        ask([instruction, "PseudoRET"], true, |aliases, function, [inst, _]| aliases.may_touch_stack(function, inst))
    };
    for place in ["@g", "%ir.p", "%ir.p4", "%ir.only", "constant-pool"] {
        assert!(!may_touch_stack(&load(word(place))), "{place}");
    }
    for place in ["%ir.a", "%ir.an1", "%ir.loaded", "%stack.0", "%stack.1", "unknown-address"] {
        assert!(may_touch_stack(&load(word(place))) && may_touch_stack(&store(word(place))), "{place}");
    }
    assert!(may_touch_stack("$x10 = LW $x11, 0"));
    assert!(may_touch_stack("$x10 = LW $x11, 0 :: (load (s32) from @g), (load (s32) from %ir.a)"));
    assert!(!may_touch_stack("$x10 = ADDI $x11, 1"));
}
