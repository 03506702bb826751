//! The build script: turns each `src/isa/*/facts` folder into static tables.

#[path = "../../src/machine/records.rs"]
mod records;
mod source;
mod tables;

use bytemuck::Pod;
use std::path::{Path, PathBuf};
use std::{env, fs, io};
use tables::Tables;

/// Writes a table's bytes, and returns the field initialiser that embeds them.
fn embed<T: Pod>(out: &Path, isa: &str, field: &str, table: &[T]) -> io::Result<String> {
    let file = format!("{isa}.{field}.bin");
    fs::write(out.join(&file), bytemuck::cast_slice(table))?;
    Ok(format!("{field}: &bytemuck::must_cast::<_, [_; {}]>(*include_bytes!({file:?})),\n", table.len()))
}

fn write_facts(out: &Path, isa: &str, tables: &Tables) -> io::Result<()> {
    fs::write(out.join(format!("{isa}.txt")), &tables.text)?;
    let mut fields = format!("text: include_str!(\"{isa}.txt\"),\n");
    macro_rules! embed_all {
        ($($field:ident)*) => { $(fields += &embed(out, isa, stringify!($field), &tables.$field)?;)* };
    }
    embed_all!(halves words regs subregs classes opcodes shapes operands modes lists masks mask_units vocabulary folds commutes);
    fields += &embed(out, isa, "reg_index", &tables.index(tables.regs.iter().map(|reg| reg.name)))?;
    fields += &embed(out, isa, "subreg_index", &tables.index(tables.subregs.iter().map(|index| index.name)))?;
    fields += &embed(out, isa, "class_index", &tables.index(tables.classes.iter().map(|class| class.name)))?;
    fields += &embed(out, isa, "opcode_index", &tables.index(tables.opcodes.iter().map(|opcode| opcode.name)))?;
    let unit_count = (0..tables.regs.len() as u16).flat_map(|reg| tables.units(reg)).max().map_or(0, |last| last + 1);
    fs::write(out.join(format!("{isa}.rs")), format!("crate::machine::Facts {{\nunit_count: {unit_count},\n{fields}}}"))
}

/// LLVM numbers its target-independent opcodes first, and alike on every target.
fn write_common_opcodes(out: &Path, tables: &Tables) -> io::Result<()> {
    let names = tables.opcodes.iter().map(|opcode| tables.name_of(opcode.name)).take_while(|&name| name != "G_STORE");
    let wanted = names.enumerate().filter(|&(_, name)| name == "G_PHI" || !name.starts_with("G_"));
    let constants: String =
        wanted.map(|(number, name)| format!("pub const {name}: Opcode = Opcode({number});\n")).collect();
    fs::write(out.join("common_opcodes.rs"), format!("#[allow(dead_code)]\nimpl Opcode {{\n{constants}}}"))
}

fn main() -> io::Result<()> {
    let is_little = env::var("CARGO_CFG_TARGET_ENDIAN").is_ok_and(|endian| endian == "little");
    assert_eq!(is_little, cfg!(target_endian = "little"), "the tables are written in the build machine's byte order");
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    for isa in ["riscv", "aarch64", "x86", "amdgpu"] {
        let folder = format!("src/isa/{isa}/facts");
        println!("cargo::rerun-if-changed={folder}");
        let tables = Tables::load(Path::new(&folder));
        write_facts(&out, isa, &tables)?;
        write_common_opcodes(&out, &tables)?;
    }
    Ok(())
}
